import type { V1PodSpec } from '@kubernetes/client-node';
import { controllerOf, type KubeObject } from '../kube/objects.ts';
import {
  conditionOf,
  failed,
  inProgress,
  type Observed,
  type ResourceStatus,
  staleness,
  waitingReasons,
} from './conditions.ts';
import { isServerSet, type Kind, WOULD_RUN_AGAIN, withoutPaths } from './kind.ts';

export type Pod = KubeObject<Partial<V1PodSpec>, Observed['status']>;

const BROKEN = /BackOff$|^Err|Error$|^Invalid/;
/** These controllers remove a failed pod. Under any other it stays. */
const REMOVE_FAILED_PODS = ['StatefulSet', 'DaemonSet'];

export const isReady = (pod: Pick<Pod, 'status'>): boolean => conditionOf(pod, 'Ready')?.status === 'True';

export const isServing = (pod: Pod): boolean => isReady(pod) && !pod.metadata.deletionTimestamp;

export const hasEnded = ({ status }: Observed): boolean => status?.phase === 'Succeeded' || status?.phase === 'Failed';

/** One of its containers cannot start, or keeps ending. */
export const isBroken = (pod: Pod): boolean => waitingReasons(pod).some((reason) => BROKEN.test(reason));

/** Why a pod does not run, as words to add to a message. It is empty when the pod gives no reason. */
export function troubleWith(pod: Pick<Pod, 'status'>): string {
  const scheduled = conditionOf(pod, 'PodScheduled');
  const reasons = scheduled?.status === 'False' && scheduled.reason ? [scheduled.reason] : waitingReasons(pod);
  return reasons.map((reason) => ` (${reason})`).join('');
}

/** When it last stopped being Ready, or else when it was made. */
export function unreadySince(pod: Pod): number {
  return Date.parse(conditionOf(pod, 'Ready')?.lastTransitionTime ?? pod.metadata.creationTimestamp ?? '');
}

/** How long a terminating pod has outlived its grace period, which its deletion timestamp includes. */
export const overdueMs = ({ metadata }: KubeObject, now: number): number =>
  now - Date.parse(metadata.deletionTimestamp ?? '');

/** What keeps a pod that has outlived its grace period, and the way out. Such a pod is never forced. */
export function whyOverdue({ metadata: { finalizers }, spec }: Pod): string {
  if (finalizers?.length)
    return `it is Terminating and waits on the finalizers ${finalizers.join(', ')}; check the controller that should remove them`;
  const node = spec?.nodeName ? `node ${spec.nodeName}` : 'its node';
  return `it is Terminating past its grace period, so ${node} may be lost; bring that back, or delete the Node once it is surely off`;
}

function unreadyPod(pod: Observed): ResourceStatus | undefined {
  const phase = pod.status?.phase ?? 'Pending';
  if (phase === 'Succeeded' || isReady(pod)) return undefined;
  const isFinal = phase === 'Failed' && !REMOVE_FAILED_PODS.includes(controllerOf(pod)?.kind ?? '');
  return (isFinal ? failed : inProgress)(`it is ${phase} and not Ready${troubleWith(pod)}`);
}

/** What admission takes from a pod's classes. It refuses a pod that brings other values than they have now. */
function admittedFields(pod: KubeObject): string[] {
  const spec = pod.spec as V1PodSpec;
  const unlessChosen = ['priorityClassName', ...(spec.runtimeClassName ? ['nodeSelector'] : [])];
  const unchosen = pod.metadata.managedFields?.length ? unlessChosen.filter((field) => isServerSet(pod, field)) : [];
  return ['priority', 'preemptionPolicy', 'overhead', ...unchosen].filter((field) => field in spec);
}

export const pod: Kind = {
  unready: (object) => staleness(object, object.status?.observedGeneration) ?? unreadyPod(object),
  replaceable: true,
  creatable(saved) {
    const generated = admittedFields(saved).map((field) => ['spec', field]);
    // The scheduler's choice of node may no longer be a good one, or a node at all.
    const node = isServerSet(saved, 'nodeName') ? [['spec', 'nodeName']] : [];
    const object = withoutPaths(saved, [...generated, ...node, ['spec', 'ephemeralContainers']]);
    const isDebugged = (saved.spec as V1PodSpec).ephemeralContainers?.length;
    return { object, generated, without: isDebugged ? 'its ephemeral containers' : undefined };
  },
  spent: (saved) => (hasEnded(saved as Observed) ? WOULD_RUN_AGAIN : undefined),
};
