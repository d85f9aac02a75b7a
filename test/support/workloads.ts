import type { V1Container, V1ObjectMeta, V1PodSpec } from '@kubernetes/client-node';
import { api } from './api.ts';
import { images } from './cluster/provider.ts';
import { eventually } from './eventually.ts';
import type { KubeObject, Manifest, Ref } from './objects.ts';

export interface WorkloadOptions
  extends Pick<V1ObjectMeta, 'labels' | 'annotations' | 'ownerReferences' | 'finalizers'> {
  replicas?: number;
  /** Merged over the workload's, the pod's and the container's fields. */
  spec?: object;
  pod?: Partial<V1PodSpec>;
  container?: Partial<V1Container>;
}

/** A pod that passes Pod Security `restricted`, idles, and stops at once. */
export function podSpec({ pod, container }: Pick<WorkloadOptions, 'pod' | 'container'> = {}): V1PodSpec {
  return {
    terminationGracePeriodSeconds: 1,
    automountServiceAccountToken: false,
    enableServiceLinks: false,
    securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
    containers: [
      {
        name: 'main',
        image: images.workload,
        imagePullPolicy: 'Never',
        securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
        ...container,
      },
    ],
    ...pod,
  };
}

function workload(kind: string, namespace: string | undefined, name: string, options: WorkloadOptions): Manifest {
  const { replicas = 1, spec, pod, container, ...metadata } = options;
  return {
    apiVersion: 'apps/v1',
    kind,
    metadata: { name, namespace, ...metadata },
    spec: {
      replicas,
      selector: { matchLabels: { workload: name } },
      template: { metadata: { labels: { ...metadata.labels, workload: name } }, spec: podSpec({ pod, container }) },
      ...spec,
    },
  };
}

/** A manifest. A `paused` Deployment never gets pods, whatever its count, and so costs next to nothing. */
export const deployment = (
  namespace: string | undefined,
  name: string,
  { paused, ...options }: WorkloadOptions & { paused?: boolean } = {},
) => workload('Deployment', namespace, name, { ...options, spec: { paused, ...options.spec } });

export const statefulSet = (namespace: string | undefined, name: string, options: WorkloadOptions = {}) =>
  workload('StatefulSet', namespace, name, { ...options, spec: { serviceName: name, ...options.spec } });

/** Waits until as many pods are ready as the workload asks for. */
export function ready(ref: Ref): Promise<KubeObject> {
  return eventually(async () => {
    const live = await api.get(ref);
    const current = live?.status?.observedGeneration === live?.metadata.generation;
    if (live && current && (live.status?.readyReplicas ?? 0) === live.spec?.replicas) return live;
    throw new Error(`${ref.kind} ${live?.metadata.name} is not ready: ${JSON.stringify(live?.status)}`);
  });
}

export const replicasOf = async (ref: Ref) => (await api.get(ref))?.spec?.replicas;

/** Waits until the workload's controller has seen its latest spec. */
export const observed = (ref: Ref) =>
  eventually(async () => {
    const live = await api.get(ref);
    // The controller may write a deleted DaemonSet's higher number to the next one of its name, and then leaves it.
    return Number(live?.status?.observedGeneration) >= Number(live?.metadata.generation);
  });

/** Waits until the controllers have written their status. Helm's `--force` fails if one does so between its read and its write. */
export const statusesWritten = (namespace: string) =>
  eventually(async () => {
    const list = (apiVersion: string, kind: string) => api.list(apiVersion, kind, { namespace });
    const counted = [...(await list('apps/v1', 'Deployment')), ...(await list('policy/v1', 'PodDisruptionBudget'))];
    return (
      counted.every(({ metadata, status }) => status?.observedGeneration === metadata.generation) &&
      (await list('batch/v1', 'Job')).every(({ status }) => Object.keys(status ?? {}).length > 0)
    );
  });
