import { existsSync, readFileSync } from 'node:fs';
import { delimiter, dirname, join, resolve } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { type Cluster, newClusters, newUsers, type User } from '@kubernetes/client-node/dist/config_types.js';
import { CORE_SCHEMA, loadAll, mergeTag, YAMLException } from 'js-yaml';
import { codeOf, messageOf, UsageError } from '../errors.ts';
import { suggest } from '../syntax/spelling.ts';
import { decodeText } from '../syntax/text.ts';
import { type Environment, proxyFor } from './proxy.ts';

export interface Connection {
  cluster: Cluster;
  user: User;
  impersonateGroups: string[];
  namespace: string;
  inCluster: boolean;
}

export interface ConnectionFlags {
  kubeconfig?: string;
  context?: string;
}

interface UserEntry {
  tokenFile?: string;
  'as-groups'?: string[];
  exec?: { apiVersion?: string; command?: string; env?: { name: string; value: string }[] | null };
}

interface KubeconfigFile {
  directory: string;
  'current-context'?: string;
  clusters?: { name: string }[];
  users?: { name: string; user?: UserEntry }[];
  contexts?: { name: string; context?: { cluster?: string; user?: string; namespace?: string } }[];
}

const TOKEN_PATH = '/var/run/secrets/kubernetes.io/serviceaccount/token';

function readFile(path: string): KubeconfigFile {
  try {
    const [content] = loadAll(decodeText(readFileSync(path)), { schema: CORE_SCHEMA.withTags(mergeTag), json: true });
    return { ...(content as object), directory: dirname(resolve(path)) };
  } catch (error) {
    // The parser's own message quotes the file, which holds credentials.
    const cause =
      error instanceof YAMLException ? `invalid YAML on line ${(error.mark?.line ?? 0) + 1}` : codeOf(error);
    throw new UsageError(`Cannot read the kubeconfig ${path}: ${cause === 'ENOENT' ? 'no such file' : cause}.`);
  }
}

function pathsOf(flags: ConnectionFlags, env: Environment): string[] {
  if (flags.kubeconfig) return [flags.kubeconfig];
  if (env.KUBECONFIG) return env.KUBECONFIG.split(delimiter).filter(existsSync);
  const home = env.HOME || env.USERPROFILE;
  return home ? [join(home, '.kube', 'config')].filter(existsSync) : [];
}

/** As in kubectl, the first file to define a name wins, and relative paths start at that file. */
function lookUp<Section extends 'clusters' | 'users' | 'contexts'>(
  files: KubeconfigFile[],
  section: Section,
  name: string,
): { entry: NonNullable<KubeconfigFile[Section]>[number]; locate: (path?: string) => string | undefined } {
  const names: string[] = [];
  for (const file of files) {
    if (!Array.isArray(file[section] ?? [])) throw new Error(`${section} must be a list`);
    for (const entry of file[section] ?? []) {
      if (String(entry.name) === name) return { entry, locate: (path) => path && resolve(file.directory, path) };
      names.push(String(entry.name));
    }
  }
  throw new UsageError(
    `The kubeconfig has no "${name}" among its ${section}. ${names.length ? suggest(name, names) : ''}`,
  );
}

function userOf(files: KubeconfigFile[], name: string | undefined): Pick<Connection, 'user' | 'impersonateGroups'> {
  if (!name) return { user: { name: 'anonymous' }, impersonateGroups: [] };
  const { entry, locate } = lookUp(files, 'users', String(name));
  const [user = { name }] = newUsers([entry]);
  const { tokenFile, exec, 'as-groups': groups } = entry.user ?? {};
  const info = { apiVersion: exec?.apiVersion, kind: 'ExecCredential', spec: { interactive: false } };
  return {
    impersonateGroups: groups ?? [],
    user: {
      ...user,
      certFile: locate(user.certFile),
      keyFile: locate(user.keyFile),
      // client-node ignores the `tokenFile` key, and does not tell a plugin which version to answer in.
      ...(tokenFile && { token: undefined, authProvider: { config: { tokenFile: locate(tokenFile) } } }),
      exec: exec && {
        ...exec,
        command: /[/\\]/.test(exec.command ?? '') ? locate(exec.command) : exec.command,
        env: [...(exec.env ?? []), { name: 'KUBERNETES_EXEC_INFO', value: JSON.stringify(info) }],
      },
    },
  };
}

function fromFiles(files: KubeconfigFile[], contextName: string, env: Environment): Connection {
  const context = lookUp(files, 'contexts', contextName).entry.context ?? {};
  if (!context.cluster) throw new Error(`context "${contextName}" names no cluster`);
  const { entry, locate } = lookUp(files, 'clusters', String(context.cluster));
  const [cluster] = newClusters([entry]) as [Cluster];
  const server = cluster.server.includes('://') ? cluster.server : `https://${cluster.server}`;
  if (!URL.canParse(server)) throw new Error(`the server of cluster "${cluster.name}" is not a URL`);
  const proxyUrl = cluster.proxyUrl || proxyFor(new URL(server), env);
  // It is not quoted, since it may hold a password.
  if (proxyUrl && !URL.canParse(proxyUrl)) throw new UsageError('The proxy in proxy-url or HTTPS_PROXY is not a URL.');
  return {
    ...userOf(files, context.user),
    cluster: {
      ...cluster,
      server,
      caFile: locate(cluster.caFile),
      proxyUrl,
      // client-node wants this before it speaks plain HTTP, as `kubectl proxy` serves it.
      skipTLSVerify: cluster.skipTLSVerify || server.startsWith('http:'),
    },
    namespace: String(context.namespace || 'default'),
    inCluster: false,
  };
}

function fromPod(): Connection {
  const config = new KubeConfig();
  config.loadFromCluster();
  return {
    cluster: config.clusters[0] as Cluster,
    user: config.users[0] as User,
    impersonateGroups: [],
    namespace: config.contexts[0]?.namespace?.trim() || 'default',
    inCluster: true,
  };
}

/** Finds the cluster as kubectl does, except that it never falls back to localhost:8080. */
export function findConnection(flags: ConnectionFlags, env: Environment): Connection {
  const files = pathsOf(flags, env).map(readFile);
  const context = flags.context || files.find((file) => file['current-context'])?.['current-context'];
  if (context) {
    try {
      return fromFiles(files, String(context), env);
    } catch (error) {
      throw error instanceof UsageError ? error : new UsageError(`The kubeconfig is not valid: ${messageOf(error)}.`);
    }
  }
  if (files.length) throw new UsageError('The kubeconfig has no current context. Choose one with --context.');
  // kubectl would fall back on the pod's own cluster, which is not the one that was asked for.
  if (env.KUBECONFIG) throw new UsageError(`KUBECONFIG names no file that exists: ${env.KUBECONFIG}.`);
  if (env.KUBERNETES_SERVICE_HOST && existsSync(TOKEN_PATH)) return fromPod();
  throw new UsageError(
    env.KUBERNETES_SERVICE_HOST
      ? 'No cluster is configured: this pod has no service account token. Set automountServiceAccountToken: true, or pass --kubeconfig.'
      : 'No cluster is configured. Pass --kubeconfig, set KUBECONFIG, or run in a pod with a service account token.',
  );
}
