import type { V1DaemonSetStatus, V1PodStatus, V1StatefulSetSpec, V1StatefulSetStatus } from '@kubernetes/client-node';
import type { Condition, KubeObject } from '../kube/objects.ts';
import { valuesIn } from '../kube/status.ts';
import { redact } from '../util/redact.ts';

/** Why an object is not in the awaited state. The statuses are those of kstatus; one that is current has none. */
export interface ResourceStatus {
  /** Waiting cannot change `Failed`. With `Unknown`, the object may be in that state all the same. */
  status: 'InProgress' | 'Failed' | 'Unknown';
  message: string;
}

export const inProgress = (message: string): ResourceStatus => ({ status: 'InProgress', message });
export const failed = (message: string): ResourceStatus => ({ status: 'Failed', message });
export const isFailed = ({ status }: ResourceStatus): boolean => status === 'Failed';

type WorkloadStatus = V1DaemonSetStatus & V1StatefulSetStatus & V1PodStatus;
/** `abort` is an Argo Rollout's. */
type Status = Partial<Omit<WorkloadStatus, 'conditions'>> & { conditions?: Condition[]; abort?: boolean };

type Spec = Pick<V1StatefulSetSpec, 'replicas' | 'updateStrategy'> & { paused?: boolean };

/** Any object, with the fields that say whether it is ready. */
export type Observed = KubeObject<Spec, Status>;

export function conditionOf({ status }: Pick<Observed, 'status'>, type: string): Condition | undefined {
  const conditions = Array.isArray(status?.conditions) ? status.conditions : [];
  return conditions.find((condition) => condition?.type?.toLowerCase() === type.toLowerCase());
}

/** The first of these conditions that is `True`. */
export const trueCondition = (object: Observed, ...types: string[]): Condition | undefined =>
  types.map((type) => conditionOf(object, type)).find((condition) => condition?.status === 'True');

/** A controller's message may repeat any value of its object. */
export const messageIn = ({ message }: Condition, object: KubeObject): string => redact(message, valuesIn(object));

export const causeIn = (condition: Condition, object: KubeObject): string =>
  [redact(condition.reason), messageIn(condition, object)].filter(Boolean).join(': ');

export function inWords(condition: Condition, object: KubeObject): string {
  const cause = causeIn(condition, object);
  return `${condition.type} is ${condition.status}${cause && ` (${cause})`}`;
}

/** A status that its controller has not brought up to date says nothing about the object as it is now. */
export function staleness({ metadata: { generation = 0 } }: KubeObject, observed?: number): ResourceStatus | undefined {
  if (observed === undefined || !(observed < generation)) return undefined;
  return { status: 'Unknown', message: `its status is for generation ${observed}, not ${generation}` };
}

export function missingCondition(object: Observed, type: string, wanted = 'True'): ResourceStatus | undefined {
  const condition = conditionOf(object, type);
  const stale =
    staleness(object, object.status?.observedGeneration) ?? staleness(object, condition?.observedGeneration);
  if (stale) return stale;
  if (!condition) return inProgress(`it has no ${type} condition`);
  if (String(condition.status).toLowerCase() === wanted.toLowerCase()) return undefined;
  return inProgress(inWords(condition, object));
}

export function waitingReasons({ status }: Pick<Observed, 'status'>): string[] {
  const containers = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  return [...new Set(containers.flatMap(({ state }) => state?.waiting?.reason ?? []))];
}

/** Why an object that should be gone is still there. */
export function lingering({ metadata: { deletionTimestamp, finalizers } }: KubeObject): string {
  if (!deletionTimestamp) return 'it still exists';
  if (!finalizers?.length) return 'it is still terminating';
  return `it is waiting on the finalizers ${finalizers.join(', ')}; check the controller that should remove them`;
}
