// Reads a kubeconfig's user by kubectl's rules: what it refuses, and which of several credentials it uses.

import type { OutgoingHttpHeaders } from 'node:http';
import { newUsers, type User } from '@kubernetes/client-node/dist/config_types.js';
import type { Environment } from './proxy.ts';

/** A kubeconfig's `exec` entry. */
interface ExecEntry {
  apiVersion?: string;
  command?: string;
  args?: string[] | null;
  env?: { name: string; value: string }[] | null;
  installHint?: string;
  interactiveMode?: string;
  provideClusterInfo?: boolean;
}

/** What a plugin with `provideClusterInfo` is told, in the kubeconfig's own keys. */
export interface ClusterInfo {
  caFile?: string;
  fields: Record<string, unknown>;
}

export interface Plugin extends Pick<ExecEntry, 'apiVersion' | 'installHint' | 'interactiveMode'> {
  command: string;
  args: string[];
  env: Environment;
  cluster?: ClusterInfo;
}

const VERSIONS = ['client.authentication.k8s.io/v1', 'client.authentication.k8s.io/v1beta1'];
const MODES = ['Never', 'IfAvailable', 'Always'];

/** kubectl reads YAML 1.1, which has more words for true. Only switches are read so, since a namespace may be called `no`. */
export const isOn = (value: unknown): boolean => value === true || /^(y|yes|on)$/i.test(String(value));

function pluginOf(exec: ExecEntry, locate: Locate, cluster: ClusterInfo, env: Environment): Plugin {
  const { apiVersion = '', command, installHint } = exec;
  const interactiveMode = exec.interactiveMode || 'IfAvailable';
  if (!command) throw new Error('exec has no command');
  if (!VERSIONS.includes(apiVersion)) throw new Error(`the apiVersion of exec must be ${VERSIONS.join(' or ')}`);
  if (!MODES.includes(interactiveMode)) throw new Error(`interactiveMode must be one of ${MODES.join(', ')}`);
  return {
    apiVersion,
    installHint,
    interactiveMode,
    command: (/[/\\]/.test(command) && locate(command)) || command,
    args: (exec.args ?? []).map(String),
    env: { ...env, ...Object.fromEntries((exec.env ?? []).map(({ name, value }) => [name, value ?? ''])) },
    cluster: isOn(exec.provideClusterInfo) ? cluster : undefined,
  };
}

export interface UserEntry {
  tokenFile?: string;
  as?: string;
  'as-uid'?: string;
  'as-groups'?: string[];
  'as-user-extra'?: Record<string, string[] | null>;
  exec?: ExecEntry;
}

/** Who the requests come from. */
export interface Identity {
  user: User;
  tokenFile?: string;
  plugin?: Plugin;
  impersonation: OutgoingHttpHeaders;
}

/** Resolves a path against the kubeconfig that names it. */
export type Locate = (path?: string) => string | undefined;

/** Node sends each character of a header as one byte, and the server reads UTF-8. */
const asBytes = (value: unknown): string => Buffer.from(String(value)).toString('latin1');

const asHeaderName = (key: string): string =>
  encodeURIComponent(key).replace(/[()]/g, (bracket) => (bracket === '(' ? '%28' : '%29'));

function impersonationOf(entry: UserEntry): OutgoingHttpHeaders {
  const extras = Object.entries(entry['as-user-extra'] ?? {}).map(([key, values]) => [
    `Extra-${asHeaderName(key)}`,
    values,
  ]);
  const headers = [['User', entry.as], ['Uid', entry['as-uid']], ['Group', entry['as-groups']], ...extras]
    .map(([name, value]) => [`Impersonate-${name}`, [value || []].flat().map(asBytes)] as const)
    .filter(([, values]) => values.length > 0);
  if (headers.length > 0 && !entry.as) throw new Error('as-uid, as-groups and as-user-extra need `as`, the user');
  return Object.fromEntries(headers);
}

function contradictionIn(user: User): string | undefined {
  const hasCertificate = user.certFile || user.certData;
  if (user.token && (user.username || user.password)) return 'both a token and a username or password';
  if (user.exec && user.authProvider) return 'both exec and auth-provider';
  if (user.certFile && user.certData) return 'both client-certificate and client-certificate-data';
  if (hasCertificate && user.keyFile && user.keyData) return 'both client-key and client-key-data';
  return hasCertificate && !user.keyFile && !user.keyData ? 'a client certificate with no client-key' : undefined;
}

export function identityOf(
  named: { name: string; user?: UserEntry },
  locate: Locate,
  cluster: ClusterInfo,
  env: Environment,
): Identity {
  const [user] = newUsers([named]) as [User];
  const contradiction = contradictionIn(user);
  if (contradiction) throw new Error(`user "${user.name}" has ${contradiction}`);
  const entry = named.user ?? {};
  const hasCertificate = user.certFile || user.certData;
  const plugin = entry.exec && pluginOf(entry.exec, locate, cluster, env);
  return {
    user: {
      ...user,
      certFile: locate(user.certFile),
      keyFile: hasCertificate && locate(user.keyFile),
      keyData: hasCertificate && user.keyData,
    },
    tokenFile: locate(entry.tokenFile),
    // Any credential that is written out wins, and the plugin is then never run.
    plugin: user.token || entry.tokenFile || user.username || hasCertificate ? undefined : plugin,
    impersonation: impersonationOf(entry),
  };
}
