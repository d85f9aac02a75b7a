// Before Helm applies a revision: deletes the objects whose update it would fail on.

import { isDeepStrictEqual } from 'node:util';
import { deletion, pendingOf, refOfTarget, resultOf, whileOnlyStatusMoves } from '../../change/builders.ts';
import type { Change, Context, Decision, Deletion, Objection, Target } from '../../change/change.ts';
import { awaitsHandBack } from '../../change/writes/create.ts';
import { describeRelease, isSameRelease, markedRelease } from '../../helm/marks.ts';
import { DAEMON_SETS, DEPLOYMENTS, JOBS, REPLICA_SETS, STATEFUL_SETS } from '../../kube/built-in.ts';
import { addressOf } from '../../kube/client.ts';
import { concurrently } from '../../kube/concurrently.ts';
import { describe, type KubeObject, refOf } from '../../kube/objects.ts';
import { unproven } from '../../ownership/index.ts';
import { inProgress, lingering, type Observed, trueCondition } from '../../resources/conditions.ts';
import {
  claimLoss,
  claimTemplatesOf,
  POD_KEEPERS,
  templatesBeyond,
  type Workload,
} from '../../resources/re-creation.ts';
import { needsRecreation, tryCreate, tryUpdate, type Verdict } from '../../upgrade/trial.ts';
import { isUnchanged } from '../../upgrade/unchanged.ts';
import { Refusal } from '../../util/errors.ts';
import { listSome } from '../../util/text.ts';
import { combine, isOpen, unchanged } from '../action.ts';
import { replacePodsWithoutClaims } from './after-apply.ts';
import { growClaims } from './claims.ts';
import { handOver, rememberSelector, selects, surges, templateLabelsOf } from './handover.ts';
import { createInterim } from './interim.ts';
import type { Entry, Revisions } from './revisions.ts';

/** An entry, with its live object and what the server says of Helm's write. */
type Tried = Entry & { live?: KubeObject; verdict?: Verdict };
type Blocked = Required<Omit<Tried, 'before'>> & Entry;

const titleOf = ({ type, next }: Entry): string => describe(refOf(type, next));

/** The deletion that makes way for another object of the name. A workload's pods stay, for `handOver`. */
export function replacement(context: Context, live: Target, message: string): Deletion {
  const cascade = POD_KEEPERS.includes(live.type.resource) ? 'orphan' : undefined;
  if (cascade) rememberSelector(context, live);
  // The object is known by its name, and comes back under it, so it does not matter who uses it.
  const change = deletion({ ...live, found: { ...live.found, byName: true } }, 'immutable', message);
  return { ...change, write: { verb: 'delete', cascade, isReplaced: true, recheck: whileOnlyStatusMoves(live) } };
}

function refuseIfInvalid(tried: Tried[]): void {
  const causes = tried.flatMap((it) =>
    (it.verdict?.rejections ?? [])
      .filter(({ reason, patchable }) => reason === 'invalid' && !patchable && !it.verdict?.unchecked)
      .map(({ message }) => `${titleOf(it)}: ${message}`),
  );
  if (causes.length === 0) return;
  const hint = 'Creating it again would not help. Correct the chart.';
  throw new Refusal('invalid', `The API server rejects ${listSome([...new Set(causes)], 3, ' ')}`, { hint });
}

/** Why it is not known that Helm's write will pass. A conflict is no doubt, since Helm may be told to force it. */
function doubtAbout({ verdict }: Tried): string | undefined {
  if (!verdict || needsRecreation(verdict)) return undefined;
  return verdict.unchecked ?? verdict.rejections.find(({ reason }) => reason === 'denied')?.message;
}

/** The workloads of its type that would adopt, and then remove, the pods that it leaves. */
function rivalsOf({ type, live }: Blocked, { earlier }: Revisions): string[] {
  const others = type.resource === DEPLOYMENTS || type.resource === DAEMON_SETS ? earlier(type) : [];
  const rivals = others.filter((it) => it.metadata.name !== live.metadata.name && selects(it, templateLabelsOf(live)));
  return rivals.map(({ metadata }) => metadata.name);
}

const othersOf = ({ type, next }: Entry, { coming }: Revisions): KubeObject[] =>
  coming(type).filter(({ metadata }) => metadata.name !== next.metadata.name);

/** Those that would adopt its pods once they have their new labels. A Deployment that surges keeps its pods from them. */
function laterRivalsOf(one: Blocked, revisions: Revisions): string[] {
  const { type, next } = one;
  const isExposed = type.resource === DAEMON_SETS || (type.resource === DEPLOYMENTS && !surges(next));
  const rivals = isExposed ? othersOf(one, revisions).filter((it) => selects(it, templateLabelsOf(next))) : [];
  return rivals.map(({ metadata }) => metadata.name);
}

/** What the new workload will do otherwise than an updated one would. */
function caveatsOf({ live, before, next }: Blocked): string[] {
  const [old = {}, wanted = {}] = [live, next].map((it) => (it as Workload).spec);
  const keepsPods = isDeepStrictEqual((before as Workload)?.spec?.template, wanted.template);
  const reclassed = [...claimTemplatesOf(live)].filter(([name, { spec }]) => {
    const now = claimTemplatesOf(next).get(name);
    return now && (now.spec?.storageClassName ?? undefined) !== spec?.storageClassName;
  });
  return [
    keepsPods &&
      (old.serviceName || '') !== (wanted.serviceName || '') &&
      'Its pods keep their DNS names until they are restarted.',
    reclassed.length > 0 && 'Its claims keep their storage class.',
  ].filter((it) => it !== false);
}

const isRunning = ({ type, live }: Blocked): boolean =>
  type.resource === JOBS && !trueCondition(live as Observed, 'Complete', 'Failed', 'Suspended');

async function replace(
  context: Context,
  one: Blocked,
  all: Blocked[],
  revisions: Revisions,
  isNamed: boolean,
): Promise<Decision> {
  const { type, live, next, verdict } = one;
  const { release = { name: '' } } = revisions.how;
  const fields = verdict.rejections.flatMap((it) => (it.reason === 'immutable' ? it.fields : []));
  const parts = new Set(fields.map(({ path }) => path.split(/[.[]/, 2).join('.')));
  const message = `${listSome([...parts])} cannot change, so Helm creates it again`;
  const rivals = rivalsOf(one, revisions);
  const staying = rivals.filter((name) => !all.some((it) => it.type === type && it.live.metadata.name === name));
  const takers = [...new Set([...staying, ...laterRivalsOf(one, revisions)])];
  const loss = POD_KEEPERS.includes(type.resource) && claimLoss(live, next);
  const objections: Objection[] = loss ? [{ reason: 'volume-loss', message: loss }] : [];
  if (takers.length > 0)
    objections.push({
      reason: 'in-use',
      message: `the selector of ${type.kind} ${listSome(takers)} matches its pods too, and would take them.`,
    });
  const marked = markedRelease(live);
  const caveats = POD_KEEPERS.includes(type.resource) ? caveatsOf(one) : [];
  const change: Change = {
    // Without `names` nobody has named it, so every keep mark counts.
    ...replacement(context, { type, object: live, found: { pinned: !isNamed } }, message),
    objections,
    ownership:
      marked && isSameRelease(marked, release)
        ? undefined
        : unproven(`it lacks the marks of Helm ${describeRelease(release)}`),
    warning: caveats.length > 0 ? `${titleOf(one)}: ${caveats.join(' ')}` : undefined,
    // Its rivals go first.
    stage: 1 + rivals.length,
  };
  return combine([await growClaims(context.reader, live, next), { changes: [change] }]);
}

/** Goes on with an object that this run, or one that was killed, has deleted. */
async function resume(context: Context, entry: Tried, revisions: Revisions): Promise<Decision> {
  const { type, live, before, next } = entry;
  if (live && awaitsHandBack(live)) return createInterim(context, entry, revisions, true);
  if (live) {
    const hasNewClaim = before && templatesBeyond(next, before).length > 0 && templatesBeyond(next, live).length === 0;
    const isDue = hasNewClaim && type.resource === STATEFUL_SETS;
    return isDue ? replacePodsWithoutClaims(context.reader, { type, object: live }) : {};
  }
  if (!before && !context.done.some(({ object }) => object.metadata.name === next.metadata.name)) return {};
  const claims = before && POD_KEEPERS.includes(type.resource) ? await growClaims(context.reader, before, next) : {};
  const handover = await handOver(context, {
    type,
    wanted: next,
    from: before && [before],
    services: revisions.services,
    others: othersOf(entry, revisions),
  });
  return combine([claims, isOpen(handover) ? handover : await createInterim(context, entry, revisions, false)]);
}

const isBlocked = (it: Tried): it is Blocked => Boolean(it.verdict && needsRecreation(it.verdict));
const isLeaving = ({ live }: Tried): boolean => Boolean(live?.metadata.deletionTimestamp);

/** Asks the server about Helm's write of each object that changes. */
async function tryAll({ reader, namespace }: Context, { entries, how }: Revisions): Promise<Tried[]> {
  const tried = await concurrently(entries, async (entry): Promise<Tried> => {
    const live = await reader.get(addressOf(entry.type, entry.next));
    if (!live || live.metadata.deletionTimestamp || isUnchanged({ ...entry, live }, how)) return { ...entry, live };
    return { ...entry, live, verdict: await tryUpdate(reader, { ...entry, live }, how) };
  });
  // Helm stops at an object that it cannot create, perhaps before it has reached those that were deleted.
  await concurrently(tried.some(isBlocked) ? tried.filter(({ live }) => !live) : [], async (it) => {
    it.verdict = await tryCreate(reader, { ...it, namespace: it.next.metadata.namespace ?? namespace }, how);
  });
  return tried;
}

/** What there is to say of an object that is not replaced. It has a warning if Helm's write is in doubt. */
function leaveAlone(it: Tried): Decision {
  const [target, doubt] = [{ type: it.type, object: it.live ?? it.next }, doubtAbout(it)];
  // A quota may still count an object that has just been deleted, so of those that are absent only a new one is judged.
  if (!it.live && (it.before || !doubt)) return {};
  if (it.live?.metadata.deletionTimestamp)
    return { pending: [pendingOf(target, 'still-present', inProgress(lingering(it.live)))] };
  if (!doubt) return unchanged(target, 'up-to-date', 'it need not be created again');
  const warning = `Nothing is re-created, since it is not known whether Helm can write ${describe(refOfTarget(target))}. ${doubt}`;
  return { findings: [resultOf(target, 'kept', 'unchecked', doubt)], warnings: [warning] };
}

async function replaceAll(context: Context, all: Blocked[], revisions: Revisions, isNamed: boolean): Promise<Decision> {
  const decision = combine(await concurrently(all, (it) => replace(context, it, all, revisions, isNamed)));
  // No workload is left without its controller while a Job is waited for.
  const running = listSome(all.filter(isRunning).map(titleOf));
  const blockedBy = running
    ? { reason: 'jobs-remain' as const, ...inProgress(`${running} has not finished`) }
    : undefined;
  return { ...decision, changes: decision.changes.map((change) => ({ ...change, blockedBy })) };
}

/** The changes that are due now. The others come up again when the step decides anew. */
function dueAmong(changes: Change[], tried: Tried[]): Decision {
  // A Deployment that is created now could adopt the ReplicaSets of another, which have yet to be handed over.
  const isHandingOver =
    changes.some(({ type }) => type.resource === REPLICA_SETS) ||
    tried.some((it) => it.type.resource === DEPLOYMENTS && isLeaving(it));
  const isTooEarly = ({ type, write }: Change): boolean =>
    isHandingOver && type.resource === DEPLOYMENTS && write?.verb === 'create';
  const due = changes.filter((it) => !isTooEarly(it));
  // Pods are replaced in turn, and after all else.
  const first = due.filter((it) => it.reason !== 'stuck');
  return first.length > 0
    ? { changes: first, allOrNothing: tried.some(isBlocked), next: 'decide-again' }
    : { changes: due, next: 'one-at-a-time' };
}

export async function decideBeforeApply(context: Context, revisions: Revisions, isNamed: boolean): Promise<Decision> {
  const tried = await tryAll(context, revisions);
  refuseIfInvalid(tried);
  const others = tried.filter((it) => !isBlocked(it));
  const left = others.map(leaveAlone);
  const isDoubtful = left.some(({ warnings }) => warnings);
  const replacing = await replaceAll(context, isDoubtful ? [] : tried.filter(isBlocked), revisions, isNamed);
  const resumed = await concurrently(others, async (it) => (isLeaving(it) ? {} : resume(context, it, revisions)));
  const decision = combine([...left, replacing, ...resumed]);
  return { ...decision, ...dueAmong(decision.changes, tried) };
}
