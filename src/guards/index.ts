// Judges a decision: each change by the guards in turn, and then the step as a whole.

import { refOfTarget, resultOf } from '../change/builders.ts';
import { type Change, type Decision, type Finding, isGuarded } from '../change/change.ts';
import { orphans } from '../change/writes/delete.ts';
import { describe } from '../kube/objects.ts';
import { Refusal } from '../util/errors.ts';
import type { Reason } from '../util/reasons.ts';
import { listSome } from '../util/text.ts';
import { dependentVolume, inUse, keptDependent, keptSelected, noBackup, objection } from './consequences.ts';
import { type Guard, type Policy, type Veto, type Waivable, waiver } from './guard.ts';
import { companion, controlled, foreign, helmRecord, hook, keep, protectedNamespace } from './ownership.ts';
import { volumeLoss, volumeProtection } from './volume-loss.ts';

/** The first veto stands, so whatever is kept comes before whatever would refuse it. */
const GUARDS: Guard[] = [
  keep,
  companion,
  hook,
  protectedNamespace,
  helmRecord,
  controlled,
  foreign,
  keptDependent,
  inUse,
  keptSelected,
  volumeLoss,
  dependentVolume,
  volumeProtection,
  objection,
  noBackup,
];

export interface Verdict {
  approved: Change[];
  vetoed: Finding[];
  /** Set when nothing of the step may be written. */
  refusal?: Refusal;
}

function vetoOf(change: Change, policy: Policy): Veto | undefined {
  for (const guard of isGuarded(change) ? GUARDS : []) {
    const veto = guard(change, policy);
    if (veto && !policy.allow.includes(veto.reason as Waivable)) return veto;
  }
  return undefined;
}

/** The guards that look at a step's deletions as a whole. */
function refuseDeletions(
  deletions: Change[],
  earlier: number,
  { empty }: Decision,
  { allow, maxDeletes }: Policy,
): Refusal | undefined {
  const count = earlier + deletions.length;
  if (empty && !allow.includes('empty'))
    return new Refusal('empty', `${empty}.`, { hint: `To delete every candidate (${count}), ${waiver('empty')}.` });
  if (maxDeletes === undefined || count <= maxDeletes) return undefined;
  const some = listSome(
    deletions.map((it) => describe(refOfTarget(it))),
    3,
  );
  const more = deletions.length > 3 ? ', which the report lists' : '';
  const hint = `Check that these should go: ${some}${more}. Then set "maxDeletes: ${count}".`;
  return new Refusal('too-many', `It would delete ${count} objects, and maxDeletes is ${maxDeletes}.`, { hint });
}

/** What a strict step need not stop: chartsweep's own objects, and what the release has yet to create. */
const HARMLESS: Reason[] = ['hook', 'not-deployed'];

/** A migration relies on a strict step, so what would otherwise be a warning refuses it. */
function refuseUnlessAllStop(findings: Finding[]): Refusal | undefined {
  const causes = findings
    .filter(({ outcome, reason }) => (outcome === 'kept' || outcome === 'absent') && !HARMLESS.includes(reason))
    .map((it) => (it.name === '*' && it.reason === 'not-found' ? it.message : `${describe(it)}: ${it.message}`));
  if (causes.length === 0) return undefined;
  const hint = 'Correct the step, or give it "strict: false" to go on regardless.';
  return new Refusal('strict', `It cannot stop all that it is meant to: ${listSome(causes, 5, '; ')}.`, { hint });
}

/** Leaves out the users that go too, and the claims that another of their owners holds on to. */
function givenGone(gone: ReadonlySet<string>, change: Change): Change {
  const { neighbours } = change;
  if (!neighbours) return change;
  const isGone = (uid: string): boolean => gone.has(uid);
  const users = neighbours.users.filter(({ lineage, causes }) => !lineage.some(isGone) && !causes?.every(isGone));
  // A marked one counts regardless, since the other owner may be staying for its very sake.
  const dependents = neighbours.dependents.filter(
    ({ keepMark, causes = [] }) => keepMark || causes.every((uid) => isGone(uid) || uid === change.object.metadata.uid),
  );
  return { ...change, neighbours: { ...neighbours, users, dependents } };
}

export const isKept = (change: Change, policy: Policy): boolean => vetoOf(change, policy)?.outcome === 'kept';

/** The UIDs of what the step deletes. A user that goes holds nothing back, and one that is kept keeps what it uses. */
function goneAfter(changes: Change[], policy: Policy, deleted: Change[]): Set<string> {
  if (!changes.some(({ neighbours }) => neighbours?.users.length || neighbours?.dependents.length)) return new Set();
  const earlier = deleted.filter((it) => !orphans(it));
  for (let going = changes.filter(({ op, blockedBy }) => op === 'delete' && !blockedBy); ; ) {
    const gone = new Set([...earlier, ...going].map(({ object }) => object.metadata.uid));
    const left = going.filter((it) => !isKept(givenGone(gone, it), policy));
    if (left.length === going.length) return gone;
    going = left;
  }
}

/** Judges a decision. What the step has `deleted` so far counts towards `maxDeletes`. */
export function judge(decision: Decision, policy: Policy, deleted: Change[] = []): Verdict {
  const approved: Change[] = [];
  const vetoed: Finding[] = [];
  const { changes = [] } = decision;
  const gone = goneAfter(changes, policy, deleted);
  for (const change of changes) {
    const judged = givenGone(gone, change);
    const veto = vetoOf(judged, policy);
    if (veto) vetoed.push({ ...refOfTarget(change), ...veto });
    else approved.push(judged);
  }
  const [first, ...others] = vetoed.filter(({ outcome }) => outcome === 'refused');
  if (first) {
    const more = others.length ? ` ${others.length} more are refused.` : '';
    return { approved: [], vetoed, refusal: new Refusal(first.reason, `${describe(first)}: ${first.message}${more}`) };
  }
  const notAll = decision.strict && refuseUnlessAllStop([...vetoed, ...(decision.findings ?? [])]);
  if (notAll) return { approved: [], vetoed, refusal: notAll };
  if (decision.allOrNothing && vetoed[0]) {
    const message = `it stays, since ${describe(vetoed[0])} does`;
    const halted = approved.map((change) => resultOf(change, 'kept', 'halted', message));
    return { approved: [], vetoed: [...vetoed.map((it) => ({ ...it, surprising: true })), ...halted] };
  }
  const deletions = approved.filter(({ op }) => op === 'delete');
  const refusal = deletions.length ? refuseDeletions(deletions, deleted.length, decision, policy) : undefined;
  if (!refusal) return { approved, vetoed };
  const refused = deletions.map((change) => resultOf(change, 'refused', refusal.reason, change.message));
  return { approved: [], vetoed: [...vetoed, ...refused], refusal };
}
