import type { Change } from '../change/change.ts';
import type { Reason } from '../util/reasons.ts';

/** The guards that a step's `allow` can waive. */
export const WAIVABLE = ['controlled', 'volume-loss', 'empty', 'foreign', 'in-use', 'no-backup'] as const;

export type Waivable = (typeof WAIVABLE)[number];

export interface Policy {
  allow: readonly Waivable[];
  protectedNamespaces: readonly string[];
  maxDeletes?: number;
}

/** `kept` passes over the object; `refused` stops the step. */
export interface Veto {
  outcome: 'kept' | 'refused';
  reason: Reason;
  message: string;
  /** Whoever selected the object would not expect it to stay, so the step warns. */
  surprising?: boolean;
}

export type Guard = (change: Change, policy: Policy) => Veto | undefined;

export const waiver = (reason: Waivable): string => `add "allow: [${reason}]" to this step`;

export function kept(reason: Reason, message: string, { surprising = false } = {}): Veto {
  return { outcome: 'kept', reason, message, ...(surprising && { surprising }) };
}

export const refused = (reason: Reason, message: string): Veto => ({ outcome: 'refused', reason, message });
