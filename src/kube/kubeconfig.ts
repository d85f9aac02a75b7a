import { existsSync, readFileSync } from 'node:fs';
import { delimiter, dirname, join, resolve } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { type Cluster, newClusters } from '@kubernetes/client-node/dist/config_types.js';
import { CORE_SCHEMA, loadAll, mergeTag, YAMLException } from 'js-yaml';
import { codeOf, messageOf, UsageError } from '../util/errors.ts';
import { decodeText, suggest } from '../util/text.ts';
import { isMapping } from '../util/yaml.ts';
import { type Environment, proxyFor } from './proxy.ts';
import { type ClusterInfo, type Identity, identityOf, isOn, type Locate, type UserEntry } from './users.ts';

export interface Connection {
  cluster: Cluster;
  identity: Identity;
  /** The user has credentials, and the server is not one that they may be sent to. */
  withholds?: boolean;
  env: Environment;
  namespace: string;
  inCluster: boolean;
}

/** What Helm's `--kube-*` flags put in place of the kubeconfig's own settings. Empty text means none. */
export interface Overrides {
  server?: string;
  caFile?: string;
  serverName?: string;
  insecure?: boolean;
  token?: string;
  user?: string;
  groups?: string[];
}

interface ConnectionFlags {
  kubeconfig?: string;
  context?: string;
  overrides?: Overrides;
}

interface ClusterEntry {
  extensions?: { name: string; extension?: unknown }[] | null;
  [key: string]: unknown;
}

interface KubeconfigFile {
  directory: string;
  'current-context'?: string;
  clusters?: { name: string; cluster?: ClusterEntry }[];
  users?: { name: string; user?: UserEntry }[];
  contexts?: { name: string; context?: { cluster?: string; user?: string; namespace?: string } }[];
}

const TOKEN_PATH = '/var/run/secrets/kubernetes.io/serviceaccount/token';

const TOLD_TO_PLUGINS = {
  texts: ['server', 'tls-server-name', 'certificate-authority-data', 'proxy-url'],
  switches: ['insecure-skip-tls-verify', 'disable-compression'],
};

function parseFile(path: string): unknown {
  try {
    return loadAll(decodeText(readFileSync(path)), { schema: CORE_SCHEMA.withTags(mergeTag), json: true })[0] ?? {};
  } catch (error) {
    // The parser's own message quotes the file, which holds credentials.
    const cause =
      error instanceof YAMLException ? `invalid YAML on line ${(error.mark?.line ?? 0) + 1}` : codeOf(error);
    throw new UsageError(`Cannot read the kubeconfig ${path}: ${cause === 'ENOENT' ? 'no such file' : cause}.`);
  }
}

function readFile(path: string): KubeconfigFile {
  const content = parseFile(path);
  if (!isMapping(content)) throw new UsageError(`Cannot read the kubeconfig ${path}: it is not a YAML map.`);
  return { ...content, directory: dirname(resolve(path)) };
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
): { entry: NonNullable<KubeconfigFile[Section]>[number]; locate: Locate } {
  const names: string[] = [];
  for (const file of files) {
    if (!Array.isArray(file[section] ?? [])) throw new Error(`${section} must be a list`);
    const entries: NonNullable<KubeconfigFile[Section]>[number][] = file[section] ?? [];
    const [entry, twin] = entries.filter((it) => it && String(it.name) === name);
    if (twin) throw new Error(`one file has "${name}" twice among its ${section}`);
    if (entry) return { entry, locate: (path) => path && resolve(file.directory, path) };
    names.push(...entries.flatMap((it) => (it ? String(it.name) : [])));
  }
  throw new UsageError(
    `The kubeconfig has no "${name}" among its ${section}. ${names.length ? suggest(name, names) : ''}`,
  );
}

function infoOf(entry: ClusterEntry, caFile: string | undefined): ClusterInfo {
  const given = [
    ...TOLD_TO_PLUGINS.texts.filter((key) => entry[key]).map((key) => [key, entry[key]]),
    ...TOLD_TO_PLUGINS.switches.filter((key) => isOn(entry[key])).map((key) => [key, true]),
  ];
  const config = entry.extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension ?? null;
  return { caFile, fields: { ...Object.fromEntries(given), config } };
}

/** Node would pass over such an authority in silence, and its error for such a key names no field. */
function checkPem(owner: string, fields: Record<string, string | undefined>): void {
  for (const [field, data] of Object.entries(fields)) {
    if (data && !Buffer.from(String(data), 'base64').includes('-----BEGIN ')) {
      throw new Error(
        `the ${field} of ${owner} is not PEM in base64. To copy a kubeconfig whole, use "kubectl config view --raw"`,
      );
    }
  }
}

function clusterOf(given: Cluster, locate: Locate, env: Environment): Cluster {
  const { name, caFile, caData } = given;
  const address = given.server.includes('://') ? given.server : `https://${given.server}`;
  const server = URL.canParse(address) ? new URL(address) : undefined;
  if (!server || !/^https?:$/.test(server.protocol)) throw new Error(`the server of cluster "${name}" is not a URL`);
  const proxyUrl = proxyFor(server, env, given.proxyUrl);
  if (server.protocol === 'http:') return { name, server: server.href, proxyUrl, skipTLSVerify: false };
  if (caFile && caData) throw new Error(`cluster "${name}" has both certificate-authority and its -data`);
  if ((caFile || caData) && given.skipTLSVerify) {
    throw new Error(`cluster "${name}" has both a certificate authority and insecure-skip-tls-verify`);
  }
  checkPem(`cluster "${name}"`, { 'certificate-authority-data': caData });
  return { ...given, server: server.href, caFile: locate(caFile), proxyUrl };
}

/** As in client-go, a new authority or `insecure` replaces all that the file says about trust. */
function overriddenCluster(
  cluster: ClusterEntry = {},
  { server, caFile, serverName, insecure }: Overrides,
): ClusterEntry {
  const trust = {
    'certificate-authority': caFile ? resolve(caFile) : undefined,
    'certificate-authority-data': undefined,
    'insecure-skip-tls-verify': insecure,
  };
  const address = { server: server || cluster.server, 'tls-server-name': serverName || undefined };
  return { ...cluster, ...((server || serverName) && address), ...((caFile || insecure) && trust) };
}

function overriddenUser(entry: UserEntry = {}, { token, user, groups }: Overrides): UserEntry {
  return {
    ...entry,
    ...(token && { token, tokenFile: undefined }),
    ...(user && { as: user }),
    ...(groups && { 'as-groups': groups }),
  };
}

/** Stands in for a kubeconfig where the overrides name the server. */
const BLANK: KubeconfigFile = {
  directory: '.',
  'current-context': 'flags',
  contexts: [{ name: 'flags', context: { cluster: 'flags' } }],
  clusters: [{ name: 'flags' }],
};

function fromFiles(
  files: KubeconfigFile[],
  contextName: string,
  env: Environment,
  overrides: Overrides = {},
): Connection {
  const context = lookUp(files, 'contexts', contextName).entry.context ?? {};
  if (!context.cluster) throw new Error(`context "${contextName}" names no cluster`);
  const { entry: written, locate } = lookUp(files, 'clusters', String(context.cluster));
  const entry = { ...written, cluster: overriddenCluster(written.cluster, overrides) };
  const skipTLSVerify = isOn(entry.cluster?.['insecure-skip-tls-verify']);
  const cluster = clusterOf({ ...(newClusters([entry])[0] as Cluster), skipTLSVerify }, locate, env);
  const named = context.user ? lookUp(files, 'users', String(context.user)) : { entry: { name: 'anonymous' }, locate };
  const own = overriddenUser((named.entry as { user?: UserEntry }).user, overrides);
  const identity = identityOf(
    { ...named.entry, user: own },
    named.locate,
    infoOf(entry.cluster ?? {}, cluster.caFile),
    env,
  );
  const connection = { cluster, identity, env, namespace: String(context.namespace || 'default'), inCluster: false };
  const { user, tokenFile, plugin, impersonation } = identity;
  // As in kubectl, credentials are read only for a server with TLS.
  if (cluster.server.startsWith('https:')) {
    checkPem(`user "${user.name}"`, { 'client-certificate-data': user.certData, 'client-key-data': user.keyData });
    return connection;
  }
  const withholds = Boolean(user.token || user.username || user.authProvider || tokenFile || plugin);
  return { ...connection, identity: { user: { name: user.name }, impersonation }, withholds };
}

function fromPod(env: Environment): Connection {
  const config = new KubeConfig();
  config.loadFromCluster();
  const cluster = config.clusters[0] as Cluster;
  return {
    // client-node takes ports 80, 8080 and 8001 for plain HTTP, and would send the token there.
    cluster: { ...cluster, server: cluster.server.replace(/^http:/, 'https:') },
    identity: { user: { name: 'inClusterUser' }, tokenFile: TOKEN_PATH, impersonation: {} },
    env,
    namespace: config.contexts[0]?.namespace?.trim() || 'default',
    inCluster: true,
  };
}

/** Finds the cluster as kubectl does, except that it never falls back to localhost:8080. */
export function findConnection(flags: ConnectionFlags, env: Environment): Connection {
  const files = pathsOf(flags, env).map(readFile);
  if (flags.overrides?.server) files.push(BLANK);
  const context = flags.context || files.find((file) => file['current-context'])?.['current-context'];
  if (context) {
    try {
      return fromFiles(files, String(context), env, flags.overrides);
    } catch (error) {
      throw error instanceof UsageError ? error : new UsageError(`The kubeconfig is not valid: ${messageOf(error)}.`);
    }
  }
  if (files.length) throw new UsageError('The kubeconfig has no current context. Choose one with --context.');
  // kubectl would fall back on the pod's own cluster, which is not the one that was asked for.
  if (env.KUBECONFIG) throw new UsageError(`KUBECONFIG names no file that exists: ${env.KUBECONFIG}.`);
  if (env.KUBERNETES_SERVICE_HOST && existsSync(TOKEN_PATH)) {
    if (!Object.values(flags.overrides ?? {}).some(Boolean)) return fromPod(env);
    throw new UsageError("Helm's --kube-* flags need a kubeconfig or --kube-apiserver.");
  }
  throw new UsageError(
    env.KUBERNETES_SERVICE_HOST
      ? 'No cluster is configured: this pod has no service account token. Set automountServiceAccountToken: true, or pass --kubeconfig.'
      : 'No cluster is configured. Pass --kubeconfig, set KUBECONFIG, or run in a pod with a service account token.',
  );
}
