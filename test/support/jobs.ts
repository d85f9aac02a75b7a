// chartsweep's own Jobs and pods, and what they leave in the cluster.
import type { V1Container, V1Pod } from '@kubernetes/client-node';
import { api } from './api.ts';
import { unique } from './cleanup.ts';
import { kubectl } from './clients.ts';
import { images } from './cluster/provider.ts';
import { eventually } from './eventually.ts';
import { hasCondition } from './objects.ts';
import { podSpec } from './workloads.ts';

const labelSelector = 'app.kubernetes.io/name=chartsweep';
const RBAC = 'rbac.authorization.k8s.io/v1';

export const jobNames = async (namespace: string) =>
  (await api.list('batch/v1', 'Job', { namespace, labelSelector })).map(({ metadata }) => metadata.name);

/** The Jobs, accounts and roles of a namespace's releases, wherever they are. */
export async function leftovers(namespace: string): Promise<string[]> {
  const lists = await Promise.all([
    api.list('batch/v1', 'Job', { labelSelector }),
    api.list('v1', 'ServiceAccount', { labelSelector }),
    ...['Role', 'RoleBinding', 'ClusterRole', 'ClusterRoleBinding'].map((kind) =>
      api.list(RBAC, kind, { labelSelector }),
    ),
  ]);
  return lists
    .flat()
    .filter(({ metadata }) => metadata.namespace === namespace || metadata.name.endsWith(`:${namespace}`))
    .map(({ kind, metadata }) => `${kind} ${metadata.name}`);
}

/** Waits for a Job to end, and tells how, with what its newest pod said. */
export async function jobEnd(namespace: string, name: string) {
  const job = await eventually(
    async () => {
      const live = await api.get({ apiVersion: 'batch/v1', kind: 'Job', namespace, name });
      return (hasCondition(live, 'Complete') || hasCondition(live, 'Failed')) && live;
    },
    { timeout: 200_000 },
  );
  const pods = await api.list<V1Pod>('v1', 'Pod', { namespace, labelSelector: `job-name=${name}` });
  const pod = pods.sort((a, b) =>
    `${b.metadata?.creationTimestamp}`.localeCompare(`${a.metadata?.creationTimestamp}`),
  )[0];
  const { exitCode, message } = pod?.status?.containerStatuses?.[0]?.state?.terminated ?? {};
  const { stdout: log } = await kubectl(['logs', '-n', namespace, `${pod?.metadata?.name}`]);
  return { complete: hasCondition(job, 'Complete'), pods: pods.length, exitCode, message, log };
}

/** Runs the image as a bare pod, and tells how it ended. */
export async function runPod(
  namespace: string,
  container: Partial<V1Container>,
  { token = true, timeout = 90_000 } = {},
) {
  const spec = podSpec({
    pod: { restartPolicy: 'Never', automountServiceAccountToken: token },
    container: { image: images.chartsweep, ...container },
  });
  const pod = await api.create({ apiVersion: 'v1', kind: 'Pod', metadata: { namespace, name: unique('job') }, spec });
  const { exitCode, message } = await eventually(
    async () => (await api.get<V1Pod>(pod))?.status?.containerStatuses?.[0]?.state?.terminated ?? false,
    { timeout },
  );
  return { exitCode, message, log: (await kubectl(['logs', '-n', namespace, pod.metadata.name])).stdout };
}

/** Waits until none of the accounts and roles of a namespace's releases is left. */
export const rightsGone = (namespace: string) =>
  eventually(
    async () => {
      const left = (await leftovers(namespace)).filter((it) => !it.startsWith('Job '));
      if (left.length > 0) throw new Error(`Still there: ${left.join(', ')}`);
    },
    { interval: 500 },
  );
