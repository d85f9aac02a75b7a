// The watcher that supplies the `failure` event: what it leaves, and stand-ins for the Helm that it watches.
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { api } from './api.ts';
import { onCleanup } from './cleanup.ts';
import { cluster } from './cluster/facts.ts';
import { toolPath } from './cluster/tools.ts';
import { eventually } from './eventually.ts';
import type { Ref } from './objects.ts';
import { start } from './process.ts';
import { podSpec, replicasOf } from './workloads.ts';

const RBAC = 'rbac.authorization.k8s.io/v1';
const TYPES = [
  ['apps/v1', 'ReplicaSet'],
  ['networking.k8s.io/v1', 'NetworkPolicy'],
  ...['Pod', 'ConfigMap', 'ServiceAccount'].map((kind) => ['v1', kind]),
  ...['Role', 'RoleBinding', 'ClusterRole', 'ClusterRoleBinding'].map((kind) => [RBAC, kind]),
];

/** The objects of a namespace's watchers, wherever they are. It stops at the first type that has any. */
export async function watcherObjects(namespace: string): Promise<string[]> {
  for (const [apiVersion = '', kind = ''] of TYPES) {
    const names = (await api.list(apiVersion, kind, { labelSelector: 'app.kubernetes.io/name=chartsweep' }))
      .filter(({ metadata }) => metadata.namespace === namespace || metadata.name.endsWith(`:${namespace}`))
      .flatMap(({ metadata: { name } }) => (name.includes('-watcher-') ? `${kind} ${name}` : []));
    if (names.length > 0) return names;
  }
  return [];
}

export const watchersGone = (namespace: string) =>
  eventually(
    async () => {
      const left = await watcherObjects(namespace);
      if (left.length > 0) throw new Error(`Still there: ${left.join(', ')}`);
    },
    { timeout: 150_000, interval: 500 },
  );

export const reaches = (workload: Ref, replicas: number) =>
  eventually(async () => (await replicasOf(workload)) === replicas, { timeout: 150_000 });

/** A chart's own hook Job. With no script it is suspended, and so stays unfinished with no pod. */
export const migration = (script?: string, hook = 'pre-upgrade', policy = 'before-hook-creation') => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: {
    name: 'migration',
    labels: { app: 'migration' },
    annotations: { 'helm.sh/hook': hook, 'helm.sh/hook-delete-policy': policy },
  },
  spec: {
    backoffLimit: 0,
    suspend: script === undefined,
    template: {
      metadata: { labels: { app: 'migration' } },
      spec: podSpec({ pod: { restartPolicy: 'Never' }, container: { command: ['sh', '-c', script ?? ''] } }),
    },
  },
});

/** The API server rejects it. As a hook it fails the upgrade with no pod. */
export const rejected = (hook?: string) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: 'Not_Valid', annotations: hook ? { 'helm.sh/hook': hook } : {} },
});

/** A Helm that can be sent signals. */
export async function startHelm(major: 3 | 4, args: string[]) {
  const env = { PATH: process.env.PATH, HOME: join(cluster.dir, 'home'), KUBECONFIG: cluster.kubeconfig };
  const started = start(await toolPath(`helm${major}`), args, { env });
  onCleanup(() => started.child.kill('SIGKILL'));
  return started;
}

export const recordOf = (namespace: string, revision: number, release = 'shop') => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { namespace, name: `sh.helm.release.v1.${release}.v${revision}` },
});

/** Writes a record as Helm would. */
export function writeRecord(
  record: ReturnType<typeof recordOf>,
  status: string,
  { description = 'Preparing upgrade', hooks = [] as object[] } = {},
) {
  const release = gzipSync(JSON.stringify({ name: 'shop', info: { status, description }, hooks })).toString('base64');
  const metadata = { ...record.metadata, labels: { owner: 'helm', status } };
  return api.apply({ ...record, metadata, data: { release: Buffer.from(release).toString('base64') } });
}
