// Which pods a StatefulSet is stuck on. The rules are those of Kubernetes' StatefulSet controller.

import type { V1ContainerStatus, V1StatefulSetSpec, V1StatefulSetStatus } from '@kubernetes/client-node';
import { builtIn, STATEFUL_SETS } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { groupBy } from '../kube/concurrently.ts';
import { controllerOf, type KubeObject, type ResourceType } from '../kube/objects.ts';
import { formatDuration } from '../util/duration.ts';
import { conditionOf, waitingReasons } from './conditions.ts';
import { isBroken, isReady, isServing, overdueMs, type Pod, troubleWith, unreadySince, whyOverdue } from './pod.ts';

export type StatefulSet = KubeObject<Partial<V1StatefulSetSpec>, V1StatefulSetStatus>;

export interface Clock {
  now: number;
  /** How long a state must have lasted to count as stuck. */
  patienceMs: number;
}

export interface StuckPod {
  pod: Pod;
  /**
   * - `outdated`: not Ready on an old revision. Deleting it frees the set.
   * - `would-return`: the same, but it would come back on the revision that it has.
   * - `terminating`: it was deleted, and does not go.
   * - `lacks-claim`: the set has a claim template that the pod was made without.
   * - `surplus`: the set has shrunk, and will not remove it.
   * - `below-partition`: not Ready, and the update that it holds up is not meant for it.
   * - `broken`: it is on the update revision, and cannot start.
   */
  cause: 'outdated' | 'would-return' | 'terminating' | 'lacks-claim' | 'surplus' | 'below-partition' | 'broken';
  /** The evidence and, unless it is `outdated`, the way out. */
  why: string;
  /** Why it is too early to act on it, or to give up. */
  notYet?: string;
}

export const SET_THE_PARTITION = 'Set spec.updateStrategy.rollingUpdate.partition to 0';

const REVISION = 'controller-revision-hash';
/** A healthy node may take this long past a grace period, to unmount volumes. */
const SLOW_END_MS = 60_000;

export const revisionOf = ({ metadata }: Pod): string | undefined => metadata.labels?.[REVISION];
export const isOrdered = ({ spec }: StatefulSet): boolean => spec?.podManagementPolicy !== 'Parallel';

/** The controller too takes the ordinal from the end of a pod's name. */
const ordinalOf = ({ metadata }: Pod): number => Number(metadata.name.split('-').at(-1));

/** Only what is looked at in a pod, so that many fit in memory. The guards read the annotations of an unready one. */
function podEssentials(pod: Pod): Pod {
  const { metadata, spec: { nodeName, terminationGracePeriodSeconds, volumes = [] } = {} } = pod;
  const conditions = ['Ready', 'PodScheduled'].flatMap((type) => conditionOf(pod, type) ?? []);
  const waiting = waitingReasons(pod).map((reason) => ({ state: { waiting: { reason } } }) as V1ContainerStatus);
  return {
    metadata: { ...metadata, annotations: isReady(pod) ? undefined : metadata.annotations, managedFields: undefined },
    spec: { nodeName, terminationGracePeriodSeconds, volumes: volumes.filter((it) => it.persistentVolumeClaim) },
    status: { conditions, containerStatuses: waiting },
  };
}

/** The pods of these sets, by their set's UID. */
export async function podsOfSets(
  reader: Reader,
  namespace: string | undefined,
  sets: KubeObject[],
): Promise<Map<string | undefined, Pod[]>> {
  if (sets.length === 0) return new Map();
  const uids = new Set<string | undefined>(sets.map(({ metadata }) => metadata.uid));
  const pods = await reader.list(builtIn('pods'), { namespace, labels: REVISION }, (pod: Pod) =>
    uids.has(controllerOf(pod)?.uid) ? podEssentials(pod) : undefined,
  );
  return groupBy(pods, (pod) => controllerOf(pod)?.uid);
}

/** The names of the pods that a set wants, lowest ordinal first. */
export function podNamesOf({ metadata, spec }: StatefulSet): string[] {
  const start = spec?.ordinals?.start ?? 0;
  return Array.from({ length: spec?.replicas ?? 1 }, (_, index) => `${metadata.name}-${start + index}`);
}

/**
 * An ordered set removes its highest pod only if that is Ready, or is the only one that is not. This gives the pods
 * that it will not remove for that reason, highest first. `leaving` are those that it no longer wants.
 */
export function unremovable(leaving: Pod[], now: number): Pod[] {
  // A terminating pod holds up the others only until it has gone.
  const unready = leaving.filter((pod) =>
    pod.metadata.deletionTimestamp ? overdueMs(pod, now) >= SLOW_END_MS : !isReady(pod),
  );
  const aboveTheLowest = unready.toSorted((a, b) => ordinalOf(b) - ordinalOf(a)).slice(0, -1);
  return aboveTheLowest.filter(({ metadata }) => !metadata.deletionTimestamp);
}

/** Whether a workload's status leaves room for one pod to hold up another, so that its pods are worth reading. */
export function mayJam({ resource }: ResourceType, object: KubeObject): boolean {
  const { replicas = 0, readyReplicas = 0 } = (object as StatefulSet).status ?? {};
  return resource === STATEFUL_SETS && isOrdered(object as StatefulSet) && replicas > Math.max(1, readyReplicas);
}

/** The pod that an ordered set's shrinking has stopped at. */
export function shrinkingStopsAt(leaving: Pod[], now: number): Pod | undefined {
  const [highest] = unremovable(leaving, now);
  return highest && leaving.every((pod) => ordinalOf(pod) <= ordinalOf(highest)) ? highest : undefined;
}

function tooYoung(since: number, what: string, { now, patienceMs }: Clock): string | undefined {
  return now - since < patienceMs ? `${what} for less than ${formatDuration(patienceMs)}` : undefined;
}

function terminating(pod: Pod, { now, patienceMs }: Clock): StuckPod | undefined {
  const overdue = overdueMs(pod, now);
  const grace = (pod.metadata as { deletionGracePeriodSeconds?: number }).deletionGracePeriodSeconds ?? 0;
  const wasReady = isReady(pod) || unreadySince(pod) >= now - overdue - grace * 1000;
  // A pod that was Ready until it was deleted is on a live node, and this is how any rollout goes.
  if (overdue <= 0 && wasReady && conditionOf(pod, 'Ready')) return undefined;
  const why = overdue > 0 || pod.metadata.finalizers?.length ? whyOverdue(pod) : 'it is Terminating';
  const notYet = overdue < Math.max(patienceMs, SLOW_END_MS) ? why : undefined;
  return { pod, cause: 'terminating', why, notYet };
}

/** The set's claim templates for which a pod has no volume. */
export function lackingTemplates(set: StatefulSet, pod: Pod): string[] {
  const claims = new Set(pod.spec?.volumes?.map((volume) => volume.persistentVolumeClaim?.claimName));
  const templates = (set.spec?.volumeClaimTemplates ?? []).map(({ metadata }) => metadata?.name ?? '');
  return templates.filter((name) => !claims.has(`${name}-${pod.metadata.name}`));
}

/** The controller tries to add the volume to the pod, which Kubernetes forbids, and gets no further. */
function lackingClaim(set: StatefulSet, pod: Pod, clock: Clock): StuckPod | undefined {
  const lacking = lackingTemplates(set, pod);
  if (lacking.length === 0) return undefined;
  const why = `it has no volume for the claim template ${lacking.join(', ')}, and none can be added to a pod, so the set updates nothing. Delete such pods one at a time, the lowest first`;
  const young = tooYoung(Date.parse(set.metadata.creationTimestamp ?? ''), 'the set has existed', clock);
  return { pod, cause: 'lacks-claim', why, notYet: young && why };
}

/** With no `rollingUpdate`, a pod whose index is below `status.currentReplicas` is made from the current revision. */
function wouldReturn({ spec, status }: StatefulSet, pod: Pod, index: number): boolean {
  if (spec?.updateStrategy?.rollingUpdate || revisionOf(pod) !== status?.currentRevision) return false;
  // A pod stops counting while it terminates. One with no node or no grace period goes at once, and may be made
  // again before that.
  const lingers = pod.spec?.nodeName && pod.spec.terminationGracePeriodSeconds !== 0;
  return index < (status?.currentReplicas ?? 0) - (lingers ? 1 : 0);
}

function unready(set: StatefulSet, pod: Pod, index: number, clock: Clock, updating: boolean): StuckPod | undefined {
  const [revision, update] = [revisionOf(pod), set.status?.updateRevision];
  const notYet = tooYoung(unreadySince(pod), 'it has been not Ready', clock);
  if (revision === update) {
    const why = `not Ready on the update revision${troubleWith(pod)}, so deleting it would not help; fix the pod template or what it needs`;
    return isBroken(pod) && !notYet ? { pod, cause: 'broken', why } : undefined;
  }
  if (index < (set.spec?.updateStrategy?.rollingUpdate?.partition ?? 0)) {
    const why = `not Ready${troubleWith(pod)}, which holds up the pods above it. It is below the partition, so mend it or lower that`;
    return updating && isOrdered(set) && !notYet ? { pod, cause: 'below-partition', why } : undefined;
  }
  const why = `not Ready on revision ${revision}, which blocks the update to ${update}`;
  if (!wouldReturn(set, pod, index)) return { pod, cause: 'outdated', why, notYet };
  const futile = `${why}. It would return on the same revision, because the set's updateStrategy has no rollingUpdate. ${SET_THE_PARTITION}`;
  // A parallel set works down to it from its highest pod.
  return { pod, cause: 'would-return', why: futile, notYet: notYet ?? (isOrdered(set) ? undefined : futile) };
}

/**
 * The pods that block a set's rolling update, lowest ordinal first. `pods` are its own, and its status must be for its
 * generation.
 */
export function findStuckPods(set: StatefulSet, pods: Pod[], clock: Clock): StuckPod[] {
  const names = podNamesOf(set);
  const byName = new Map(pods.map((pod) => [pod.metadata.name, pod]));
  const updating = names
    .slice(set.spec?.updateStrategy?.rollingUpdate?.partition ?? 0)
    .some((name) => !byName.has(name) || revisionOf(byName.get(name) as Pod) !== set.status?.updateRevision);
  const found: StuckPod[] = [];
  // An ordered set re-creates no pod above one that it cannot get past.
  let obstacle: string | undefined;
  for (const [index, name] of names.entries()) {
    const pod = byName.get(name);
    const fine = pod && isServing(pod);
    let stuck: StuckPod | undefined;
    if (pod?.metadata.deletionTimestamp) stuck = terminating(pod, clock);
    else if (pod) stuck = fine ? lackingClaim(set, pod, clock) : unready(set, pod, index, clock, updating);
    if (stuck) found.push(stuck.cause === 'outdated' ? { ...stuck, notYet: obstacle ?? stuck.notYet } : stuck);
    if (!isOrdered(set) || (fine && !stuck)) continue;
    if (stuck?.cause !== 'outdated' && !fine) obstacle ??= `it would not be re-created while ${name} is not Ready`;
    else if (fine || stuck?.notYet) obstacle ??= `${name} comes first`;
  }
  return isOrdered(set) && !obstacle && found.length === 0 ? stuckLeaving(new Set(names), pods, clock) : found;
}

/** An ordered set updates nothing until it has shrunk. */
function stuckLeaving(wanted: Set<string>, pods: Pod[], clock: Clock): StuckPod[] {
  const leaving = pods.filter(({ metadata }) => !wanted.has(metadata.name));
  const pod = shrinkingStopsAt(leaving, clock.now);
  if (!pod) return leaving.flatMap((it) => (it.metadata.deletionTimestamp && terminating(it, clock)) || []);
  const why = 'the set no longer wants it, but will not remove it while it and a lower pod are not Ready. Delete it';
  return [{ pod, cause: 'surplus', why, notYet: tooYoung(unreadySince(pod), 'it has been not Ready', clock) }];
}
