/** Whose an object is. Only `ours` may be deleted by inference, so doubt keeps it. */
export interface Ownership {
  whose: 'ours' | 'theirs' | 'unknown';
  /** Why, in words for the report. */
  evidence: string;
  /** It is unknown only because none of the wanted objects exists to compare it with. */
  uncompared?: boolean;
}

export const ours = (evidence: string): Ownership => ({ whose: 'ours', evidence });
export const theirs = (evidence: string): Ownership => ({ whose: 'theirs', evidence });
export const unproven = (evidence: string): Ownership => ({ whose: 'unknown', evidence });
