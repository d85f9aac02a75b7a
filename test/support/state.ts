// For tests of stored state, and of the actions that take any resource.
import { randomBytes } from 'node:crypto';
import { api } from './api.ts';
import { confirming } from './confirming.ts';
import { faultProxy } from './fault-proxy.ts';
import { serviceAccountKubeconfig } from './namespaces.ts';
import type { KubeObject, Manifest } from './objects.ts';
import { chartsweep, type ProgramOptions } from './program.ts';

export interface StoredHistory {
  runs: { run: string; plan: string; event?: string; status: string; summary?: string; backup: string }[];
  markers: { plan: string; step: string; key: string; run: string }[];
}

export const configMap = (
  namespace: string | undefined,
  name: string,
  metadata: Manifest['metadata'] = {},
  data: Record<string, string> = { key: 'value' },
): Manifest => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace, name, ...metadata }, data });

export const uidOf = async (object: Manifest) => (await api.get(object))?.metadata.uid;

/** What `undo` promises to bring back. */
export function contentOf(object: KubeObject | undefined) {
  if (!object) return undefined;
  const { metadata, status: _, ...body } = object;
  // The Deployment controller adds this one in its own time.
  const { 'deployment.kubernetes.io/revision': _revision, ...annotations } = metadata.annotations ?? {};
  return { ...body, labels: metadata.labels, annotations };
}

export const stateOf = (namespace: string) =>
  api.list('v1', 'ConfigMap', { namespace, labelSelector: 'app.kubernetes.io/managed-by=chartsweep' });

export async function historyOf(namespace: string): Promise<StoredHistory> {
  const { code, stdout, stderr } = await chartsweep(['history', '-n', namespace, '-o', 'json']);
  if (code !== 0) throw new Error(stderr);
  return JSON.parse(stdout);
}

export const undo = (namespace: string, run: string, args: string[] = [], options?: ProgramOptions) =>
  confirming(['undo', run, '-n', namespace, '-o', 'json', '--no-wait', ...args], options);

/** A kubeconfig with no more than what `chartsweep rbac` prints for the plan. */
export async function leastPrivileged(namespace: string, plan: object, account = 'chartsweep'): Promise<string> {
  const { stdout } = await chartsweep(['rbac', '-n', namespace, '-o', 'json', '--service-account', account], { plan });
  for (const object of JSON.parse(stdout).items as Manifest[]) await api.apply(object);
  return serviceAccountKubeconfig(namespace, account);
}

/** A proxy that refuses the deletion of one object, as an admission policy might. */
export const refusingToDelete = (name: string) =>
  faultProxy({
    hook: ({ method, path }) => (method === 'DELETE' && path.endsWith(`/${name}`) ? { status: 400 } : 'pass'),
  });

/** Text that packs about as well as a dashboard's JSON does. */
export const jsonText = (characters: number) =>
  JSON.stringify(
    Array.from({ length: characters / 50 }, (_, id) => ({
      id,
      title: `panel ${randomBytes(2).toString('hex')}`,
      type: 'graph',
      x: 1,
    })),
  );
