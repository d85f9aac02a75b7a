import { deletion, pendingOf, resultOf, slim } from '../change/builders.ts';
import type { Change, Decision, Finding, PendingResource, Target } from '../change/change.ts';
import { checkNamesFound, select } from '../change/select.ts';
import { builtIn } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { controllerOf, describe, refOf } from '../kube/objects.ts';
import { keepMarkOn } from '../ownership/keep-marks.ts';
import { selectionPermissions, watchPermission } from '../rbac/permissions.ts';
import { failed, inProgress, staleness } from '../resources/conditions.ts';
import { isBroken, isReady, overdueMs, type Pod, troubleWith, unreadySince, whyOverdue } from '../resources/pod.ts';
import { checkSelection, maxDeletesField, namespaceOf, selectionFields } from '../resources/selection.ts';
import {
  type Clock,
  findStuckPods,
  isOrdered,
  podNamesOf,
  podsOfSets,
  revisionOf,
  SET_THE_PARTITION,
  STATEFUL_SETS,
  type StatefulSet,
  type StuckPod,
  setEssentials,
} from '../resources/stuck-pods.ts';
import { parseDuration } from '../util/duration.ts';
import * as f from '../util/fields.ts';
import { listSome } from '../util/text.ts';
import type { Action } from './action.ts';

const schema = f.object({
  ...selectionFields,
  unreadyFor: f.optional(f.duration, 'How long a pod must have been not Ready. The default is 30s.'),
  ...maxDeletesField,
});

export const DEFAULT_UNREADY_FOR = '30s';

export type Selected = Target & { object: StatefulSet };

const PODS = builtIn('pods');

/** No old pod is in the way, so this is for the rollout to fail on, and the step only says it. */
const isElsewhere = ({ cause }: StuckPod): boolean => cause === 'broken' || cause === 'below-partition';

/** A replacement that is merely slow gets until the step's timeout. One that is plainly broken ends the step. */
function awaitedReplacement(
  { object: set }: Selected,
  deleted: Change,
  pod: Pod | undefined,
  { now, patienceMs }: Clock,
): PendingResource | undefined {
  const waiting = (message: string, isFinal = false): PendingResource =>
    pendingOf(deleted, 'replacement-not-ready', (isFinal ? failed : inProgress)(message));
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

function deletionsAmong(stuck: StuckPod[], { found }: Selected): Change[] {
  return stuck
    .filter(({ cause }) => cause === 'outdated')
    .map(({ pod, why, notYet }) => ({
      ...deletion({ type: PODS, object: pod, found }, 'stuck', why),
      blockedBy: notYet ? { reason: 'blocked', ...inProgress(notYet) } : undefined,
    }));
}

/** The deletions that would free a set, lowest ordinal first. */
export const blockersOf = (set: Selected, pods: Pod[], clock: Clock): Change[] =>
  deletionsAmong(findStuckPods(set.object, pods, clock), set);

function blocked(set: Selected, why: string): Decision {
  return {
    findings: [resultOf(set, 'unchanged', 'blocked', why)],
    warnings: [`${describe(refOf(set.type, set.object))} is blocked: ${why}.`],
  };
}

/** For a set with no stuck pod. A pod that it lacks may have had its name taken. */
async function unblocked(reader: Reader, set: Selected, pods: Pod[]): Promise<Decision> {
  const { namespace, uid } = set.object.metadata;
  const running = new Set(pods.filter((it) => isReady(it) && !it.metadata.deletionTimestamp).map(nameOf));
  const awaited = podNamesOf(set.object).filter((name) => !running.has(name));
  const own = new Set(pods.map(nameOf));
  const name = awaited.find((it) => !own.has(it));
  const other = name && (await reader.get({ type: PODS, namespace, name }, { metadataOnly: true }));
  if (other && controllerOf(other)?.uid !== uid)
    return blocked(set, `pod ${name} is not its own, so it cannot make one of that name; remove that pod`);
  const message = awaited.length
    ? `no pod is stuck, but it still waits for ${listSome(awaited)}`
    : 'no pod blocks its rollout';
  return { findings: [resultOf(set, 'unchanged', 'not-blocked', message)] };
}

const nameOf = ({ metadata }: Pod): string => metadata.name;

/** The lowest pod that the guards will keep. */
function firstKept(changes: Change[]): { index: number; why: string } | undefined {
  for (const [index, { object, found }] of changes.entries()) {
    const mark = keepMarkOn(object, { ownOnly: found?.byName });
    if (mark) return { index, why: `pod ${object.metadata.name} is stuck, and is marked ${mark}` };
  }
  return undefined;
}

/** Deletes what a deletion frees, waits for what may pass, and reports the rest. */
function decideOn(set: Selected, stuck: StuckPod[]): Decision {
  const immovable = stuck.filter((it) => it.cause !== 'outdated' && !isElsewhere(it));
  const final = immovable.filter(({ notYet }) => !notYet);
  const about = ({ pod }: StuckPod): Target => ({ type: PODS, object: pod });
  const elsewhere = stuck.filter(isElsewhere).map(({ pod, why }) => `pod ${nameOf(pod)} is ${why}`);
  const outdated = deletionsAmong(stuck, set);
  const kept = firstKept(outdated);
  const obstacles = kept ? [...elsewhere, kept.why] : elsewhere;
  // An ordered set gets no further than its lowest bad pod, so the old pods above that one cannot be freed.
  const changes = kept && isOrdered(set.object) ? outdated.slice(0, kept.index + 1) : outdated;
  const [lowest] = stuck;
  if (lowest && isElsewhere(lowest) && isOrdered(set.object) && changes.length > 0)
    return { findings: [resultOf(about(lowest), 'failed', 'blocked', lowest.why)] };
  return {
    ...(obstacles.length > 0 && blocked(set, listSome(obstacles, 1, '; '))),
    // What is behind a pod that will never move is not waited for.
    changes: final.length ? changes.filter(({ blockedBy }) => !blockedBy) : changes,
    pending: immovable.flatMap((it) =>
      it.notYet && !final.length ? pendingOf(about(it), 'blocked', inProgress(it.notYet)) : [],
    ),
    ...(final.length > 0 && {
      findings: final.map((it) =>
        resultOf(about(it), it.cause === 'would-return' ? 'refused' : 'failed', 'blocked', it.why),
      ),
    }),
  };
}

/** Undefined when no pod of the set is stuck, and none has been deleted. */
function judgeSet(set: Selected, pods: Pod[], deleted: readonly Change[], clock: Clock): Decision | undefined {
  const { spec, status, metadata } = set.object;
  if (spec?.updateStrategy?.type === 'OnDelete')
    return { findings: [resultOf(set, 'unchanged', 'on-delete', 'its update strategy is OnDelete')] };
  const stale = staleness(set.object, status?.updateRevision ? (status.observedGeneration ?? 0) : 0);
  if (stale) return { pending: [pendingOf(set, 'stale-status', stale)] };

  const own = deleted.filter(({ object }) => controllerOf(object)?.uid === metadata.uid);
  const replacementOf = ({ object }: Change): Pod | undefined =>
    pods.find((pod) => nameOf(pod) === object.metadata.name);
  const pending = own.flatMap((change) => awaitedReplacement(set, change, replacementOf(change), clock) ?? []);
  if (pending.length) return { pending };

  const stuck = findStuckPods(set.object, pods, clock);
  if (stuck.length === 0) return own.length ? {} : undefined;
  const mark = keepMarkOn(set.object, { ownOnly: true });
  if (!mark) return decideOn(set, stuck);
  const message = `marked ${mark}, so its stuck pods stay: ${listSome(stuck.map(({ pod }) => nameOf(pod)))}`;
  return { findings: [resultOf(set, 'kept', 'keep', message)] };
}

/** `pods` are the set's own, and `deleted` is what the step has deleted so far. */
export const decideOnSet = async (
  reader: Reader,
  set: Selected,
  pods: Pod[],
  deleted: readonly Change[],
  clock: Clock,
): Promise<Decision> => judgeSet(set, pods, deleted, clock) ?? unblocked(reader, set, pods);

export const essentialsOf = (set: Selected): Selected => ({
  ...set,
  object: { ...setEssentials(set.object), metadata: slim(set.object).metadata },
});

export const unstick: Action<f.Infer<typeof schema>> = {
  description: "Delete the pods that block a StatefulSet's rolling update, one at a time.",
  schema,
  check: checkSelection,
  defaultEvents: { events: ['rollout'] },
  backups: 'required',
  limits: ({ maxDeletes }) => ({ maxDeletes }),
  needs: [
    ...selectionPermissions([], [STATEFUL_SETS]),
    { of: ['pods'], verbs: ['get', 'list', 'delete'] },
    watchPermission(['pods'], []),
  ],

  async decide(spec, context) {
    const { reader, done } = context;
    const {
      picked: sets,
      absent,
      warnings,
    } = await select(context, {
      resources: [STATEFUL_SETS],
      selection: spec,
      pick: essentialsOf,
    });
    const podsOf = await podsOfSets(
      reader,
      namespaceOf(spec, context),
      sets.map(({ object }) => object),
    );
    const clock = { now: reader.now(), patienceMs: parseDuration(spec.unreadyFor ?? DEFAULT_UNREADY_FOR) };
    const decisions = await concurrently(sets, (set) =>
      decideOnSet(reader, set, podsOf.get(set.object.metadata.uid) ?? [], done, clock),
    );
    const pending = decisions.flatMap((it) => it.pending ?? []);
    const replacing = pending.some(({ reason }) => reason === 'replacement-not-ready');
    // In a hook, what blocks a set may pass later in the upgrade, and is for the deployer's wait to judge.
    const findings = decisions
      .flatMap((it) => it.findings ?? [])
      .map(
        (it): Finding =>
          !context.event && it.outcome === 'unchanged' && it.reason === 'blocked' ? { ...it, outcome: 'failed' } : it,
      );
    return {
      changes: replacing ? [] : decisions.flatMap((it) => it.changes ?? []),
      findings: [...findings, ...absent],
      warnings: [
        ...decisions.flatMap((it) => it.warnings ?? []),
        ...checkNamesFound(absent, spec, context),
        ...warnings,
      ],
      pending,
      next: 'one-at-a-time',
    };
  },
};
