import type { V1ContainerStatus, V1DaemonSetStatus, V1StatefulSetSpec } from '@kubernetes/client-node';
import type { Condition, KubeObject } from './objects.ts';

/** Why an object is not in the awaited state. `hopeless` means that waiting cannot change it. */
export interface Shortfall {
  why: string;
  hopeless?: boolean;
}

interface Status extends Partial<Omit<V1DaemonSetStatus, 'conditions'>> {
  conditions?: Condition[];
  replicas?: number;
  readyReplicas?: number;
  updatedReplicas?: number;
  availableReplicas?: number;
  phase?: string;
  containerStatuses?: V1ContainerStatus[];
  initContainerStatuses?: V1ContainerStatus[];
}

export type Observed = KubeObject<Pick<V1StatefulSetSpec, 'replicas' | 'updateStrategy'>, Status>;

export function conditionOf({ status }: Observed, type: string): Condition | undefined {
  const conditions = Array.isArray(status?.conditions) ? status.conditions : [];
  return conditions.find((condition) => condition.type?.toLowerCase() === type.toLowerCase());
}

const causeIn = ({ reason, message }: Condition): string => [reason, message].filter(Boolean).join(': ');

/** A status that its controller has not brought up to date says nothing about the object as it is now. */
export function staleness({ metadata: { generation = 0 } }: KubeObject, observed?: number): Shortfall | undefined {
  if (observed === undefined || !(observed < generation)) return undefined;
  return { why: `its status is for generation ${observed}, not ${generation}` };
}

export function missingCondition(object: Observed, type: string, wanted = 'True'): Shortfall | undefined {
  const condition = conditionOf(object, type);
  const stale =
    staleness(object, object.status?.observedGeneration) ?? staleness(object, condition?.observedGeneration);
  if (stale) return stale;
  if (!condition) return { why: `it has no ${type} condition` };
  if (String(condition.status).toLowerCase() === wanted.toLowerCase()) return undefined;
  return { why: `${condition.type} is ${condition.status}${causeIn(condition) && ` (${causeIn(condition)})`}` };
}

function short(have: number | undefined, want: number, what: string): Shortfall | undefined {
  return (have ?? 0) < want ? { why: `${have ?? 0} of ${want} pods are ${what}` } : undefined;
}

export function waitingReasons({ status }: Observed): string[] {
  const containers = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  return [...new Set(containers.flatMap(({ state }) => state?.waiting?.reason ?? []))];
}

function deployment({ spec, status = {} }: Observed): Shortfall | undefined {
  const want = spec?.replicas ?? 1;
  const old = (status.replicas ?? 0) - (status.updatedReplicas ?? 0);
  return (
    short(status.updatedReplicas, want, 'updated') ??
    (old > 0 ? { why: `${old} old pods are left` } : short(status.availableReplicas, want, 'available'))
  );
}

function statefulSet({ spec, status = {} }: Observed): Shortfall | undefined {
  const want = spec?.replicas ?? 1;
  const { type, rollingUpdate } = spec?.updateStrategy ?? {};
  const toUpdate = type === 'OnDelete' ? 0 : want - (rollingUpdate?.partition ?? 0);
  return short(status.readyReplicas, want, 'ready') ?? short(status.updatedReplicas, toUpdate, 'updated');
}

function daemonSet({ spec, status = {} }: Observed): Shortfall | undefined {
  const want = status.desiredNumberScheduled ?? 0;
  const toUpdate = spec?.updateStrategy?.type === 'OnDelete' ? 0 : want;
  return short(status.updatedNumberScheduled, toUpdate, 'updated') ?? short(status.numberAvailable, want, 'available');
}

function job(object: Observed): Shortfall | undefined {
  const failed = conditionOf(object, 'Failed');
  if (failed?.status === 'True') return { why: `it has failed (${causeIn(failed)})`, hopeless: true };
  return conditionOf(object, 'Complete')?.status === 'True' ? undefined : { why: 'it has not completed' };
}

function pod(object: Observed): Shortfall | undefined {
  const phase = object.status?.phase ?? 'Pending';
  if (phase === 'Succeeded' || conditionOf(object, 'Ready')?.status === 'True') return undefined;
  return {
    why: `it is ${phase} and not Ready${waitingReasons(object)
      .map((reason) => ` (${reason})`)
      .join('')}`,
  };
}

/** Whether a workload has as many ready pods as it asks for, on whatever revision. */
export function missingPods({ spec, status }: Observed): Shortfall | undefined {
  return short(status?.readyReplicas, spec?.replicas ?? 1, 'ready');
}

const WORKLOADS: Record<string, (object: Observed) => Shortfall | undefined> = {
  'deployments.apps': deployment,
  'statefulsets.apps': statefulSet,
  'daemonsets.apps': daemonSet,
  'replicasets.apps': missingPods,
  replicationcontrollers: missingPods,
};

/** Undefined when the object is ready. */
export function unreadiness(resource: string, object: Observed): Shortfall | undefined {
  if (object.metadata.deletionTimestamp) return { why: 'it is being deleted' };
  if (resource === 'jobs.batch') return job(object);
  if (resource === 'pods') return staleness(object, object.status?.observedGeneration) ?? pod(object);
  if (resource === 'customresourcedefinitions.apiextensions.k8s.io') return missingCondition(object, 'Established');
  if (resource === 'apiservices.apiregistration.k8s.io') return missingCondition(object, 'Available');
  const workload = WORKLOADS[resource];
  if (!workload) return missingCondition(object, 'Ready');
  return staleness(object, object.status?.observedGeneration ?? 0) ?? workload(object);
}

/** Why an object that should be gone is still there. */
export function lingering({ metadata: { deletionTimestamp, finalizers } }: KubeObject): string {
  if (!deletionTimestamp) return 'it still exists';
  if (!finalizers?.length) return 'it is still terminating';
  return `it is waiting on the finalizers ${finalizers.join(', ')}; check the controller that should remove them`;
}
