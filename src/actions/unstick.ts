import { deletion, pendingOf, refOfTarget, resultOf, slim } from '../change/builders.ts';
import type { Change, Decision, Finding, PendingResource, Target } from '../change/change.ts';
import { checkNamesFound, select } from '../change/select.ts';
import { POD_TYPE, STATEFUL_SETS } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { controllerOf, describe } from '../kube/objects.ts';
import { keepMarkOn } from '../ownership/keep-marks.ts';
import { selectionPermissions, watchPermission } from '../rbac/permissions.ts';
import { failed, inProgress, staleness } from '../resources/conditions.ts';
import {
  isBroken,
  isReady,
  isServing,
  overdueMs,
  type Pod,
  troubleWith,
  unreadySince,
  whyOverdue,
} from '../resources/pod.ts';
import { checkSelection, maxDeletesField, namespaceOf, selectionFields } from '../resources/selection.ts';
import {
  type Clock,
  findStuckPods,
  isOrdered,
  podNamesOf,
  podsOfSets,
  revisionOf,
  SET_THE_PARTITION,
  type StatefulSet,
  type StuckPod,
} from '../resources/stuck-pods.ts';
import { parseDuration } from '../util/duration.ts';
import * as f from '../util/fields.ts';
import { listSome } from '../util/text.ts';
import { type Action, combine, unchanged } from './action.ts';

const schema = f.object({
  ...selectionFields,
  unreadyFor: f.optional(f.duration, 'How long a pod must have been not Ready. The default is 30s.'),
  ...maxDeletesField,
});

export const DEFAULT_UNREADY_FOR = '30s';

export type Selected = Target & { object: StatefulSet };

const nameOf = ({ metadata }: Pod): string => metadata.name;

/** Whether the trouble is the new template's or the partition's. No old pod is in the way, so the step only reports it. */
const isBeyondHelp = ({ cause }: StuckPod): boolean => cause === 'broken' || cause === 'below-partition';

/** A replacement that is merely slow gets until the step's timeout. One that is plainly broken ends the step. */
function awaitedReplacement(
  { object: set }: Selected,
  deleted: Change,
  pods: Pod[],
  { now, patienceMs }: Clock,
): PendingResource | undefined {
  const waiting = (message: string, isFinal = false): PendingResource =>
    pendingOf(deleted, 'replacement-not-ready', (isFinal ? failed : inProgress)(message));
  const pod = pods.find((it) => nameOf(it) === deleted.object.metadata.name);
  if (!pod) return waiting('it was deleted, and has not been replaced');
  if (pod.metadata.uid === deleted.object.metadata.uid)
    return waiting(`it was deleted, and ${overdueMs(pod, now) > 0 ? whyOverdue(pod) : 'is still terminating'}`);
  if (isReady(pod)) return undefined;
  const isOld = !set.spec?.updateStrategy?.rollingUpdate && revisionOf(pod) !== set.status?.updateRevision;
  const advice = isOld
    ? `, and is on the old revision ${revisionOf(pod)}. ${SET_THE_PARTITION}`
    : '; fix the pod template';
  const broken = isBroken(pod) && now - unreadySince(pod) >= patienceMs;
  return waiting(`its replacement is not Ready either${troubleWith(pod)}${advice}`, broken);
}

/** The deletions that would free a set, lowest ordinal first. */
export function deletionsAmong(stuck: StuckPod[], { found }: Selected): Change[] {
  return stuck
    .filter(({ cause }) => cause === 'outdated')
    .map(({ pod, why, notYet }) => ({
      ...deletion({ type: POD_TYPE, object: pod, found }, 'stuck', why),
      blockedBy: notYet ? { reason: 'blocked', ...inProgress(notYet) } : undefined,
    }));
}

const blocked = (set: Selected, why: string): Decision => ({
  ...unchanged(set, 'blocked', why),
  warnings: [`${describe(refOfTarget(set))} is blocked: ${why}.`],
});

/** For a set with no stuck pod. A pod that it lacks may have had its name taken. */
async function unblocked(reader: Reader, set: Selected, pods: Pod[]): Promise<Decision> {
  const { namespace, uid } = set.object.metadata;
  const running = new Set(pods.filter(isServing).map(nameOf));
  const awaited = podNamesOf(set.object).filter((name) => !running.has(name));
  const own = new Set(pods.map(nameOf));
  const name = awaited.find((it) => !own.has(it));
  const other = name && (await reader.get({ type: POD_TYPE, namespace, name }, { metadataOnly: true }));
  if (other && controllerOf(other)?.uid !== uid)
    return blocked(set, `pod ${name} is not its own, so it cannot make one of that name; remove that pod`);
  if (awaited.length === 0) return unchanged(set, 'not-blocked', 'no pod blocks its rollout');
  return unchanged(set, 'not-blocked', `no pod is stuck, but it still waits for ${listSome(awaited)}`);
}

/** Deletes what a deletion frees, waits for what may pass, and reports the rest. */
function decideOnStuck(set: Selected, stuck: StuckPod[]): Decision {
  const targetOf = ({ pod }: StuckPod): Target => ({ type: POD_TYPE, object: pod });
  const outdated = deletionsAmong(stuck, set);
  const markOn = ({ object }: Target): string | undefined => keepMarkOn(object, { ownOnly: set.found?.byName });
  const kept = outdated.find(markOn);
  // An ordered set gets no further than its lowest bad pod, so the old pods above that one cannot be freed.
  const changes = kept && isOrdered(set.object) ? outdated.slice(0, outdated.indexOf(kept) + 1) : outdated;
  const [lowest] = stuck;
  if (lowest && isBeyondHelp(lowest) && isOrdered(set.object) && changes.length > 0)
    return { findings: [resultOf(targetOf(lowest), 'failed', 'blocked', lowest.why)] };

  const obstacles = stuck.filter(isBeyondHelp).map(({ pod, why }) => `pod ${nameOf(pod)} is ${why}`);
  if (kept) obstacles.push(`pod ${kept.object.metadata.name} is stuck, and is marked ${markOn(kept)}`);
  const reported = obstacles.length > 0 ? blocked(set, listSome(obstacles, 1, '; ')) : {};
  const immovable = stuck.filter((it) => it.cause !== 'outdated' && !isBeyondHelp(it));
  const findings = immovable
    .filter(({ notYet }) => !notYet)
    .map((it) => resultOf(targetOf(it), it.cause === 'would-return' ? 'refused' : 'failed', 'blocked', it.why));
  // What is behind a pod that will never move is not waited for.
  if (findings.length > 0) return { ...reported, findings, changes: changes.filter(({ blockedBy }) => !blockedBy) };
  const pending = immovable.map((it) => pendingOf(targetOf(it), 'blocked', inProgress(it.notYet ?? it.why)));
  return { ...reported, changes, pending };
}

/** `pods` are the set's own, and `deleted` is what the step has deleted so far. */
export async function decideOnSet(
  reader: Reader,
  set: Selected,
  pods: Pod[],
  deleted: readonly Change[],
  clock: Clock,
): Promise<Decision> {
  const { spec, status, metadata } = set.object;
  if (spec?.updateStrategy?.type === 'OnDelete') return unchanged(set, 'on-delete', 'its update strategy is OnDelete');
  const stale = staleness(set.object, status?.updateRevision ? (status.observedGeneration ?? 0) : 0);
  if (stale) return { pending: [pendingOf(set, 'stale-status', stale)] };

  const own = deleted.filter(({ object }) => controllerOf(object)?.uid === metadata.uid);
  const pending = own.flatMap((change) => awaitedReplacement(set, change, pods, clock) ?? []);
  if (pending.length) return { pending };

  const stuck = findStuckPods(set.object, pods, clock);
  if (stuck.length === 0) return own.length ? {} : unblocked(reader, set, pods);
  const mark = keepMarkOn(set.object, { ownOnly: true });
  if (!mark) return decideOnStuck(set, stuck);
  const message = `marked ${mark}, so its stuck pods stay: ${listSome(stuck.map(({ pod }) => nameOf(pod)))}`;
  return { findings: [resultOf(set, 'kept', 'keep', message)] };
}

/** Only what is looked at in a set, so that many fit in memory. */
export function essentialsOf(set: Selected): Selected {
  const {
    replicas,
    ordinals,
    updateStrategy,
    podManagementPolicy,
    volumeClaimTemplates: claims,
  } = set.object.spec ?? {};
  const volumeClaimTemplates = claims?.map((it) => ({ metadata: { name: it.metadata?.name } }));
  const spec = { replicas, ordinals, updateStrategy, podManagementPolicy, volumeClaimTemplates };
  return { ...set, object: { metadata: slim(set.object).metadata, spec, status: set.object.status } };
}

export const unstick: Action<f.Infer<typeof schema>> = {
  description: "Delete the pods that block a StatefulSet's rolling update, one at a time.",
  schema,
  check: checkSelection,
  defaultEvents: { events: ['rollout'] },
  backups: 'required',
  limits: ({ maxDeletes }) => ({ maxDeletes }),
  permissions: [
    ...selectionPermissions([], [STATEFUL_SETS]),
    { of: ['pods'], verbs: ['get', 'list', 'delete'] },
    watchPermission(['pods'], []),
  ],

  async decide(spec, context) {
    const { reader, done } = context;
    const search = { resources: [STATEFUL_SETS], selection: spec, pick: essentialsOf };
    const { picked: sets, absent, warnings } = await select(context, search);
    const objects = sets.map(({ object }) => object);
    const podsOf = await podsOfSets(reader, namespaceOf(spec, context), objects);
    const clock = { now: reader.now(), patienceMs: parseDuration(spec.unreadyFor ?? DEFAULT_UNREADY_FOR) };
    const decisions = await concurrently(sets, (set) =>
      decideOnSet(reader, set, podsOf.get(set.object.metadata.uid) ?? [], done, clock),
    );
    const missing = checkNamesFound(absent, spec, context);
    const all = combine([...decisions, { findings: absent, warnings: [...missing, ...warnings] }]);
    // In a hook, what blocks a set may pass later in the upgrade, and is for the deployer's wait to judge.
    const findings = all.findings.map(
      (it): Finding =>
        !context.event && it.outcome === 'unchanged' && it.reason === 'blocked' ? { ...it, outcome: 'failed' } : it,
    );
    const isReplacing = all.pending.some(({ reason }) => reason === 'replacement-not-ready');
    return { ...all, findings, changes: isReplacing ? [] : all.changes, next: 'one-at-a-time' };
  },
};
