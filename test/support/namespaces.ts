import { api } from './api.ts';
import { onCleanup, tempFile, unique } from './cleanup.ts';
import { cluster } from './cluster/facts.ts';
import { kubeconfigText } from './cluster/kubeconfig.ts';
import { rolesAreEnforced } from './enforced.ts';
import type { Manifest } from './objects.ts';

export interface NamespaceOptions {
  /** Enforce the Pod Security level `restricted`. */
  restricted?: boolean;
  labels?: Record<string, string>;
  prefix?: string;
}

// Creating it ourselves is quicker than waiting for the controller, and works while that is paused.
async function ensureServiceAccount(namespace: string, name: string): Promise<void> {
  const account: Manifest = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { namespace, name } };
  await api.create(account).catch((error) => {
    if (error.status !== 409) throw error;
  });
}

// What would get pods later, keep a controller busy, or turn up in another test's search of all namespaces.
const NOT_LEFT = [
  '/apis/apps/v1/namespaces/NAME/deployments',
  '/apis/autoscaling/v2/namespaces/NAME/horizontalpodautoscalers',
  '/api/v1/namespaces/NAME/configmaps?fieldSelector=metadata.name!=kube-root-ca.crt',
  '/api/v1/namespaces/NAME/secrets',
];

/**
 * Deleting a namespace costs some eighty requests, which is more than most tests send. So where the cluster ends with the
 * test run, one without pods is only emptied of what matters.
 */
async function dispose(name: string): Promise<void> {
  const idle = async () => (await api.list('v1', 'Pod', { namespace: name })).length === 0;
  if (process.env.CHARTSWEEP_TEST_THROWAWAY && (await idle())) {
    const paths = NOT_LEFT.map((path) => path.replace('NAME', name));
    // A test's own admission rule may still refuse.
    const results = await Promise.allSettled(paths.map((path) => api.request('DELETE', path)));
    if (results.every(({ status }) => status === 'fulfilled')) return;
  }
  await api.remove({ apiVersion: 'v1', kind: 'Namespace', name });
}

/** Creates a namespace that is disposed of after the test, and gives its name. */
export async function namespace({ restricted, labels, prefix = 'test' }: NamespaceOptions = {}): Promise<string> {
  const name = unique(prefix);
  const security = restricted ? { 'pod-security.kubernetes.io/enforce': 'restricted' } : undefined;
  const metadata = { name, labels: { ...security, ...labels } };
  await api.create({ apiVersion: 'v1', kind: 'Namespace', metadata }, { keep: true });
  onCleanup(() => dispose(name));
  await ensureServiceAccount(name, 'default');
  return name;
}

/** Creates the ServiceAccount if it is missing. The token has every right that the account has been given so far. */
export async function serviceAccountToken(namespace: string, name: string): Promise<string> {
  await Promise.all([ensureServiceAccount(namespace, name), rolesAreEnforced()]);
  const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${name}/token`;
  return (await api.request<{ status: { token: string } }>('POST', path, { spec: {} })).status.token;
}

/** The path of a kubeconfig that acts as this ServiceAccount, with its namespace as the context's. */
export async function serviceAccountKubeconfig(namespace: string, name: string): Promise<string> {
  const token = await serviceAccountToken(namespace, name);
  return tempFile('kubeconfig', kubeconfigText(cluster.admin, { token }, namespace));
}
