// Pods that no node runs. They cost nothing, and a test writes their status for the real controllers to act on.
import { api } from './api.ts';
import { onCleanup, unique } from './cleanup.ts';
import { eventually } from './eventually.ts';
import type { KubeObject, Manifest, Ref } from './objects.ts';
import { observed, statefulSet, type WorkloadOptions } from './workloads.ts';

export const NOWHERE = { pod: { schedulerName: 'nobody' } };

/** Waits until a workload has this many pods, and gives them in the order of their names. */
export const podsIn = (namespace: string, workload: string, count: number): Promise<KubeObject[]> =>
  eventually(async () => {
    const pods = await api.list('v1', 'Pod', { namespace, labelSelector: `workload=${workload}` });
    return pods.length === count && pods;
  });

export function setReady(pod: Ref, ready: boolean) {
  const condition = { type: 'Ready', status: ready ? 'True' : 'False', lastTransitionTime: '2020-01-01T00:00:00Z' };
  return api.patch(pod, { status: { phase: 'Running', conditions: [condition] } }, { subresource: 'status' });
}

/** Applies a StatefulSet, and waits until its controller has seen it. */
export async function applySet(namespace: string, name: string, options: WorkloadOptions = {}) {
  const set = await api.apply(statefulSet(namespace, name, { ...NOWHERE, ...options }));
  await observed(set);
  return set;
}

/** An ordered StatefulSet whose pods all started, and are now Ready or not as given. */
export async function setWithPods(namespace: string, name: string, ready: boolean[], options: WorkloadOptions = {}) {
  const set = await applySet(namespace, name, { replicas: ready.length, ...options });
  let pods: KubeObject[] = [];
  for (const index of ready.keys()) {
    pods = await podsIn(namespace, name, index + 1);
    await setReady(pods[index], true);
  }
  for (const [index, pod] of pods.entries()) if (!ready[index]) await setReady(pod, false);
  await eventually(async () => {
    const { replicas, readyReplicas = 0 } = (await api.get(set))?.status ?? {};
    return replicas === ready.length && readyReplicas === ready.filter(Boolean).length;
  });
  return { set, pods };
}

/** Binds a pod to a Node with no kubelet, where it never finishes terminating. The taint keeps other pods off. */
export async function strand(pod: KubeObject): Promise<string> {
  const name = unique('lost');
  const taints = [{ key: 'chartsweep.test/lost', effect: 'NoSchedule' }];
  await api.create({ apiVersion: 'v1', kind: 'Node', metadata: { name }, spec: { taints } });
  const binding: Manifest = {
    apiVersion: 'v1',
    kind: 'Binding',
    metadata: { name: pod.metadata.name },
    target: { name },
  };
  await api.request('POST', `/api/v1/namespaces/${pod.metadata.namespace}/pods/${pod.metadata.name}/binding`, binding);
  onCleanup(() => api.remove(pod, { gracePeriodSeconds: 0 }));
  return name;
}

/** Keeps a pod from going once it is deleted. Gives the function that lets it go. */
export async function pin(pod: Ref) {
  await api.patch(pod, { metadata: { finalizers: ['example.com/hold'] } });
  const unpin = async () => (await api.get(pod)) && api.patch(pod, { metadata: { finalizers: [] } });
  onCleanup(unpin);
  return unpin;
}
