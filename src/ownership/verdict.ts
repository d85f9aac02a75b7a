import type { Release } from '../helm/marks.ts';

/** Whose an object is. Only `ours` may be deleted by inference, so doubt keeps it. */
export interface Ownership {
  whose: 'ours' | 'theirs' | 'unknown';
  /** Why, in words for the report. */
  evidence: string;
  /** It is unknown only because none of the wanted objects exists to compare it with. */
  uncompared?: boolean;
  /** Set when Helm's marks are the proof. `rewritten` says that Helm has written the object since it was created. */
  helm?: { release: Release; rewritten: boolean };
}

export const ours = (evidence: string): Ownership => ({ whose: 'ours', evidence });
export const theirs = (evidence: string): Ownership => ({ whose: 'theirs', evidence });
export const unproven = (evidence: string): Ownership => ({ whose: 'unknown', evidence });
