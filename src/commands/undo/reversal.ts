import { resultOf } from '../../change/builders.ts';
import type { Change, Finding, Objection, PendingResource, Target } from '../../change/change.ts';
/** What `undo` makes of one saved object. */
export type Reversal = { change: Change } | { finding: Finding } | { pendingResource: PendingResource };

/** For a CRD that cannot have its earlier definition back. */
export function refusedFor(target: Target, { reason, message }: Objection): Reversal {
  const why = `with its earlier definition, ${message} Undo again once that is settled.`;
  return { finding: resultOf(target, 'refused', reason, why) };
}
