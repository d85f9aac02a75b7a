import { api } from './api.ts';
import { tempFile, unique } from './cleanup.ts';
import { cluster } from './cluster/facts.ts';
import { kubeconfigText } from './cluster/kubeconfig.ts';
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

/** Creates a namespace that is deleted after the test, and gives its name. */
export async function namespace({ restricted, labels, prefix = 'test' }: NamespaceOptions = {}): Promise<string> {
  const name = unique(prefix);
  const security = restricted ? { 'pod-security.kubernetes.io/enforce': 'restricted' } : undefined;
  await api.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels: { ...security, ...labels } } });
  await ensureServiceAccount(name, 'default');
  return name;
}

/** Creates the ServiceAccount if it is missing. */
export async function serviceAccountToken(namespace: string, name: string): Promise<string> {
  await ensureServiceAccount(namespace, name);
  const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${name}/token`;
  return (await api.request<{ status: { token: string } }>('POST', path, { spec: {} })).status.token;
}

/** The path of a kubeconfig that acts as this ServiceAccount, with its namespace as the context's. */
export async function serviceAccountKubeconfig(namespace: string, name: string): Promise<string> {
  const token = await serviceAccountToken(namespace, name);
  return tempFile('kubeconfig', kubeconfigText(cluster.admin, { token }, namespace));
}
