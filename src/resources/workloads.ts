// Deployments, StatefulSets, DaemonSets and ReplicaSets. Each is ready when `kubectl rollout status` would end and
// kstatus would count no pod missing or left over.

import type { Condition } from '../kube/objects.ts';
import {
  causeIn,
  conditionOf,
  failed,
  inProgress,
  type Observed,
  type ResourceStatus,
  staleness,
  trueCondition,
} from './conditions.ts';
import type { Kind } from './kind.ts';

export function short(have: number | undefined, want: number, what: string): ResourceStatus | undefined {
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
