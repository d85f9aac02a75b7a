// When a workload is ready. A built-in one is when `kubectl rollout status` would end, and kstatus would count no pod
// missing or left over. Nothing is known of a custom one's type, so it is read by the common conventions.

import type { Reader } from '../kube/client.ts';
import type { Condition } from '../kube/objects.ts';
import { unlessForbidden } from '../kube/status.ts';
import {
  causeIn,
  conditionOf,
  failed,
  inProgress,
  inWords,
  messageIn,
  missingCondition,
  type Observed,
  type ResourceStatus,
  staleness,
  trueCondition,
} from './conditions.ts';
import type { Kind } from './kind.ts';
import { ownPods, type PodOwner } from './own-pods.ts';
import { isServing } from './pod.ts';

function short(have: number | undefined, want: number, what: string): ResourceStatus | undefined {
  return (have ?? 0) < want ? inProgress(`${have ?? 0} of ${want} pods are ${what}`) : undefined;
}

function surplus(have: number | undefined, want: number | undefined, what: string): ResourceStatus | undefined {
  const count = (have ?? 0) - (want ?? 0);
  return count > 0 ? inProgress(`${count} ${what} pods are left`) : undefined;
}

/** Adds what the workload itself says is holding it up, such as a quota. */
function explained(object: Observed, unmet: ResourceStatus | undefined): ResourceStatus | undefined {
  const failure = trueCondition(object, 'ReplicaFailure');
  const cause = failure ? causeIn(failure, object) : object.spec?.paused === true && 'it is paused';
  return unmet && cause ? { ...unmet, message: `${unmet.message} (${cause})` } : unmet;
}

/** The controller keeps a missed deadline until it sees progress, so after a later write it may be about an earlier rollout. */
function isWrittenSince({ metadata: { managedFields = [] } }: Observed, { lastUpdateTime }: Condition): boolean {
  // The times are whole seconds, and the condition itself came with a write to the status.
  return managedFields.some(
    ({ time, subresource }) =>
      time && lastUpdateTime && (subresource === 'status' ? time > lastUpdateTime : time >= lastUpdateTime),
  );
}

function deploymentRollout(object: Observed): ResourceStatus | undefined {
  const { spec, status = {} } = object;
  const want = spec?.replicas ?? 1;
  const unmet =
    short(status.updatedReplicas, want, 'updated') ??
    surplus(status.replicas, status.updatedReplicas, 'old') ??
    surplus(status.replicas, want, 'surplus') ??
    short(status.availableReplicas, want, 'available');
  const progress = conditionOf(object, 'Progressing');
  if (progress?.reason !== 'ProgressDeadlineExceeded') return unmet;
  if (isWrittenSince(object, progress))
    return unmet && inProgress(`${unmet.message}, and it had ProgressDeadlineExceeded before its last change`);
  return failed(`its rollout has failed (ProgressDeadlineExceeded)${unmet ? `, and ${unmet.message}` : ''}`);
}

function statefulSetRollout({ spec, status = {} }: Observed): ResourceStatus | undefined {
  const want = spec?.replicas ?? 1;
  const { type, rollingUpdate } = spec?.updateStrategy ?? {};
  const toUpdate = type === 'OnDelete' ? 0 : want - (rollingUpdate?.partition ?? 0);
  // With no partition, a pod may return on the current revision until that has become the update revision.
  const unfinished = type !== 'OnDelete' && !rollingUpdate && status.currentRevision !== status.updateRevision;
  return (
    short(status.readyReplicas, want, 'ready') ??
    surplus(status.replicas, want, 'surplus') ??
    short(status.updatedReplicas, toUpdate, 'updated') ??
    (unfinished ? inProgress(`its update to ${status.updateRevision} has not finished`) : undefined)
  );
}

function daemonSetRollout({ spec, status = {} }: Observed): ResourceStatus | undefined {
  const want = status.desiredNumberScheduled ?? 0;
  const toUpdate = spec?.updateStrategy?.type === 'OnDelete' ? 0 : want;
  return short(status.updatedNumberScheduled, toUpdate, 'updated') ?? short(status.numberAvailable, want, 'available');
}

function replicaSetRollout({ spec, status = {} }: Observed): ResourceStatus | undefined {
  const want = spec?.replicas ?? 1;
  return (
    short(status.readyReplicas, want, 'ready') ??
    short(status.availableReplicas, want, 'available') ??
    surplus(status.replicas, want, 'surplus')
  );
}

/** Whether a workload has as many ready pods as it asks for, on whatever revision. */
export function missingPods(object: Observed): ResourceStatus | undefined {
  return explained(object, short(object.status?.readyReplicas, object.spec?.replicas ?? 1, 'ready'));
}

const rollingOut = (rollout: NonNullable<Kind['unready']>): Kind => ({
  unready: (object) => staleness(object, object.status?.observedGeneration ?? 0) ?? explained(object, rollout(object)),
});

/** The server adds `rollingUpdate` to a strategy by itself, and then rejects any other type beside it. */
const withStrategyAt = (at: string): Kind => ({
  clearedBy: (_, set) => ((set[`${at}/type`] ?? 'RollingUpdate') === 'RollingUpdate' ? [] : [`${at}/rollingUpdate`]),
});

export const WORKLOAD_KINDS: Record<string, Kind> = {
  'deployments.apps': { ...rollingOut(deploymentRollout), ...withStrategyAt('/spec/strategy') },
  'statefulsets.apps': { ...rollingOut(statefulSetRollout), ...withStrategyAt('/spec/updateStrategy') },
  'daemonsets.apps': rollingOut(daemonSetRollout),
  'replicasets.apps': rollingOut(replicaSetRollout),
  replicationcontrollers: rollingOut(replicaSetRollout),
};

/** What kstatus reads in any object: a status that is out of date, `Stalled`, and `Reconciling`. */
function unsettled(object: Observed): ResourceStatus | undefined {
  const stale = staleness(object, object.status?.observedGeneration);
  const condition = trueCondition(object, 'Stalled', 'Reconciling');
  if (stale || !condition) return stale;
  const status = trueCondition(object, 'Stalled') ? 'Failed' : 'InProgress';
  return staleness(object, condition.observedGeneration) ?? { status, message: inWords(condition, object) };
}

/** Undefined when the status has no such count. Many types leave it out at zero, and others never have it. */
function readyCountOf({ status }: Observed): number | undefined {
  return [status?.readyReplicas, status?.availableReplicas].find((count) => typeof count === 'number');
}

/** kstatus calls an object that reports nothing ready. Here it is not, since its controller may not have seen it. */
export function unreadyCustom(object: Observed): ResourceStatus | undefined {
  const [want, have] = [object.spec?.replicas, readyCountOf(object)];
  const counted = !conditionOf(object, 'Ready') && typeof want === 'number' && have !== undefined;
  return unsettled(object) ?? (counted ? short(have, want, 'ready') : missingCondition(object, 'Ready'));
}

export const ARGO_ROLLOUTS = 'rollouts.argoproj.io';

/** Argo's Rollout has no `Ready` condition, and its counts stay full on the stable revision while an update fails. */
export function unreadyRollout(object: Observed): ResourceStatus | undefined {
  const { phase, observedGeneration = 0, abort } = object.status ?? {};
  // It gives the generation as text.
  const stale = staleness(object, Number(observedGeneration));
  if (stale || phase === 'Healthy') return stale;
  if (!phase) return inProgress('it has no phase');
  // One that is Degraded by a missed deadline may still recover.
  return abort ? failed(`it is ${phase}, and its update was aborted`) : inProgress(`it is ${phase}`);
}

/** Only the fields that `unreadyAtScale` looks at, so that many objects fit in memory. */
export function readinessOf(object: Observed): Observed {
  const { name, namespace, uid, resourceVersion, generation } = object.metadata;
  const { observedGeneration, replicas, phase } = object.status ?? {};
  const conditions = ['Ready', 'Stalled', 'Reconciling']
    .flatMap((type) => conditionOf(object, type) ?? [])
    .map((it) => ({ ...it, message: messageIn(it, object) }));
  return {
    metadata: { name, namespace, uid, resourceVersion, generation },
    status: object.status && { observedGeneration, replicas, phase, readyReplicas: readyCountOf(object), conditions },
  };
}

async function countReadyPods(reader: Reader, workload: PodOwner): Promise<number | undefined> {
  const { namespace } = workload.object.metadata;
  const pods = await ownPods(reader, { namespace }, [workload], isServing).catch(unlessForbidden);
  return pods?.get(workload)?.filter(Boolean).length;
}

/**
 * Whether a scalable custom resource has `want` ready pods: by its status, or else by its pods, or else by its `Ready`
 * condition. One with no status at all has no controller that reports, so there is nothing to wait for.
 */
export async function unreadyAtScale(
  reader: Reader,
  workload: PodOwner & { object: Observed },
  want: number,
): Promise<ResourceStatus | undefined> {
  const { object } = workload;
  if (!object.status) return undefined;
  const trouble = unsettled(object);
  if (trouble || want === 0) return trouble;
  if (workload.type.resource === ARGO_ROLLOUTS && object.status.phase === 'Degraded')
    return inProgress('it is Degraded');
  const have = readyCountOf(object) ?? (workload.podSelector ? await countReadyPods(reader, workload) : undefined);
  if (have !== undefined) return short(have, want, 'ready');
  // The condition may still be the one that it had at zero.
  if (conditionOf(object, 'Ready'))
    return short(object.status.replicas ?? want, want, 'made') ?? missingCondition(object, 'Ready');
  return inProgress(`0 of ${want} pods are known to be ready; if its type never reports that, set "wait: false"`);
}
