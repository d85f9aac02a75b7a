// What a step would hold, and what it holds by now.

import type { Change, Finding, Target } from '../change/change.ts';
import type { HoldStore } from '../state/holds.ts';

/** What a step would hold of one kind. */
export interface Taking<T extends Target = Target> {
  picked: T[];
  changes: Change[];
  absent: Finding[];
  warnings: string[];
  /** As they were before the objects were read. */
  stores: HoldStore[];
}

export const uidOf = ({ object }: Target): string => object.metadata.uid;

/** The objects that a step holds by now. Those in `written` were also changed by it. */
export function takenIn(done: readonly Change[]): { held: Set<string>; written: Set<string> } {
  const taken = done.filter(({ op }) => op === 'hold');
  return { held: new Set(taken.map(uidOf)), written: new Set(taken.filter(({ write }) => write).map(uidOf)) };
}
