// For tests of stored state, and of the actions that take any resource.
import { randomBytes } from 'node:crypto';
import { gunzipSync, gzipSync } from 'node:zlib';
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

export async function stateOf(namespace: string) {
  const options = { namespace, labelSelector: 'app.kubernetes.io/managed-by=chartsweep' };
  return (await Promise.all(['ConfigMap', 'Secret'].map((kind) => api.list('v1', kind, options)))).flat();
}

export const backupSecret = (namespace: string, slot = 0): Manifest => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { namespace, name: `chartsweep-backup-${slot}` },
});

/** Changes a small stored document in place, as anyone who may write its ConfigMap or Secret could. */
// biome-ignore lint/suspicious/noExplicitAny: a test may put anything there
export async function editState(object: Manifest, edit: (document: any) => unknown): Promise<void> {
  const encoding = object.kind === 'Secret' ? 'base64' : 'utf8';
  const { data } = (await api.get(object)) as { data?: Record<string, string> };
  const document = JSON.parse(Buffer.from(data?.['state.json'] ?? '', encoding).toString());
  edit(document);
  await api.patch(object, { data: { 'state.json': Buffer.from(JSON.stringify(document)).toString(encoding) } });
}

/** Changes each part of a run's small backup, and its items, in place. */
// biome-ignore lint/suspicious/noExplicitAny: a test may put anything there
export const editBackup = (namespace: string, run: string, edit: (items: any[], part: any) => unknown) =>
  editState(backupSecret(namespace), ({ backups }) => {
    for (const part of backups.find((it: { run: string }) => it.run === run).parts) {
      const items = JSON.parse(gunzipSync(Buffer.from(part.items, 'base64')).toString());
      edit(items, part);
      part.items = gzipSync(JSON.stringify(items)).toString('base64');
    }
  });

const unpacked = (text: string): string =>
  text.replace(/H4sI[\w+/=]+/g, (packed) => unpacked(gunzipSync(Buffer.from(packed, 'base64')).toString()));

/** The text of ConfigMaps and Secrets, with every layer of gzip and base64 taken off. */
export function textOf(objects: KubeObject[]): string {
  const decoded = objects.map(({ kind, data, ...rest }) => {
    const plain = (data as Record<string, string> | undefined)?.['state.json'];
    return kind === 'Secret' && plain ? Buffer.from(plain, 'base64').toString() : JSON.stringify({ data, ...rest });
  });
  return unpacked(decoded.join('\n'));
}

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
