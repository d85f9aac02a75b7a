// Keeps a connection's credentials, and loads them again when they have expired or been refused.

import { readFileSync } from 'node:fs';
import type { OutgoingHttpHeaders } from 'node:http';
import type { Agent, RequestOptions } from 'node:https';
import { isIPv6 } from 'node:net';
import { createSecureContext } from 'node:tls';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import type { User } from '@kubernetes/client-node/dist/config_types.js';
import pRetry from 'p-retry';
import { Failure, messageOf } from '../util/errors.ts';
import type { Sink } from './exec-plugin.ts';
import type { Connection } from './kubeconfig.ts';
import { systemAuthorities, verificationFor } from './trust.ts';
import type { Identity } from './users.ts';

/** What proves an identity for now. Tokens and certificates change. */
interface Proof {
  /** The Authorization header. */
  authorization?: string;
  /** A plugin's client certificate and key, as PEM. */
  cert?: string;
  key?: string;
  expiresAt?: number;
}

function bearer(token: unknown): string {
  const trimmed = String(token).trim();
  if (/[^ -~]/.test(trimmed)) throw new Error('the token has a line break or another character that no token has.');
  return `Bearer ${trimmed}`;
}

/** The file is the fresher of the two, so the token serves only when the file cannot. */
function tokenIn(file: string, token: string | undefined): string {
  try {
    const content = readFileSync(file, 'utf8').trim();
    if (!content) throw new Error(`the token file ${file} is empty.`);
    return content;
  } catch (error) {
    if (token) return token;
    throw error;
  }
}

function expiryOf(idToken: string): number {
  try {
    return JSON.parse(Buffer.from(idToken.split('.')[1] ?? '', 'base64url').toString()).exp * 1000;
  } catch {
    return Number.NaN;
  }
}

function fromProvider({ name, config }: User['authProvider']): Proof {
  if (name !== 'oidc')
    throw new Error(`the auth provider "${name}" is not supported, as in kubectl. Use an exec plugin.`);
  const token = config?.['id-token'] ?? '';
  const expiresAt = expiryOf(token);
  if (expiresAt > Date.now()) return { authorization: bearer(token), expiresAt };
  // A refresh may use up the refresh token, and only kubectl writes the new one back into the kubeconfig.
  throw new Error(
    `its oidc id-token ${expiresAt ? 'has expired' : 'is missing or unreadable'}. ` +
      'Run any kubectl command against this cluster to refresh it, or change to an exec plugin such as kubelogin.',
  );
}

async function proofOf({ user, tokenFile, plugin }: Identity, err: Sink, signal: AbortSignal): Promise<Proof> {
  if (plugin) {
    // Imported late, since the Node modules that it needs would slow every start.
    const { runPlugin } = await import('./exec-plugin.ts');
    const { token, clientCertificateData, clientKeyData, expirationTimestamp } = await runPlugin(plugin, err, signal);
    const expiresAt = expirationTimestamp ? Date.parse(expirationTimestamp) : undefined;
    return { authorization: token && bearer(token), cert: clientCertificateData, key: clientKeyData, expiresAt };
  }
  if (user.username) {
    return { authorization: `Basic ${Buffer.from(`${user.username}:${user.password ?? ''}`).toString('base64')}` };
  }
  const token = tokenFile ? tokenIn(tokenFile, user.token) : user.token;
  if (token) return { authorization: bearer(token) };
  return user.authProvider ? fromProvider(user.authProvider) : {};
}

/** How many requests are in flight at once, and so how many connections there are. */
export const CONCURRENCY = 16;

/** A failed renewal would end a run that is under way, so it gets more tries than the first login. */
const RENEWAL_RETRIES = 2;

export interface Credentials {
  agent: Agent;
  headers: OutgoingHttpHeaders;
  proof: Proof;
}

interface CredentialStore {
  get(signal: AbortSignal): Promise<Credentials>;
  /** After a 401: the next request reads the token or runs the plugin again. */
  refused(used: Credentials): void;
  /** After an unknown authority: turns to the system's store, and says whether another try can help. */
  trustSystem(used: Credentials): boolean;
}

interface Loading {
  result: Promise<Credentials>;
  waiting: number;
  stop: AbortController;
}

const base64 = (text?: string): string | undefined => text && Buffer.from(text).toString('base64');

/** The agent for HTTP proxies writes `CONNECT host:port`, where an IPv6 address needs its brackets. */
function bracketTunnels(agent: Agent): void {
  const connect = agent.createConnection.bind(agent);
  agent.createConnection = (options, done) =>
    connect(isIPv6(options.host ?? '') ? { ...options, host: `[${options.host}]` } : options, done);
}

/** An agent that keeps its connections. client-node reads the certificates and picks the agent for the proxy. */
async function agentFor({ cluster, identity: { user } }: Connection, proof: Proof): Promise<Agent> {
  const { name, certFile, keyFile } = user;
  const [certData, keyData] = [user.certData || base64(proof.cert), user.keyData || base64(proof.key)];
  const config = new KubeConfig();
  config.loadFromClusterAndUser(
    // client-node wants skipTLSVerify before it speaks plain HTTP, as `kubectl proxy` serves it.
    { ...cluster, skipTLSVerify: cluster.server.startsWith('http:') },
    { name, certFile, keyFile, certData, keyData },
  );
  const options: RequestOptions = {};
  await config.applyToHTTPSOptions(options);
  const agent = Object.assign(options.agent as Agent, { keepAlive: true, maxSockets: CONCURRENCY });
  Object.assign(agent.options, { keepAlive: true }, verificationFor(cluster));
  // Node's own name for a pool has all the certificates in it, and is built several times for each request.
  agent.getName = ({ host, port } = {}) => `${host}:${port}`;
  if (cluster.proxyUrl && !cluster.proxyUrl.startsWith('socks')) bracketTunnels(agent);
  // Node would otherwise parse the certificates again for each connection.
  if (cluster.server.startsWith('https:')) agent.options.secureContext = createSecureContext(agent.options);
  return agent;
}

export function credentialStore(connection: Connection, err: Sink): CredentialStore {
  const { cluster, identity, env } = connection;
  let current: Credentials | undefined;
  let stale = false;
  let loading: Loading | undefined;
  let trustsSystem: Agent | undefined;

  async function load(signal: AbortSignal): Promise<Credentials> {
    const retries = current ? RENEWAL_RETRIES : 0;
    try {
      const proof = await pRetry(() => proofOf(identity, err, signal), { retries, minTimeout: 250, signal });
      // Kept connections go on showing the certificate that they were made with.
      const kept = current?.proof.cert === proof.cert && !identity.user.certFile ? current?.agent : undefined;
      const { authorization } = proof;
      const headers = { ...identity.impersonation, ...(authorization && { authorization }) };
      current = { agent: kept ?? (await agentFor(connection, proof)), headers, proof };
      stale = false;
      return current;
    } catch (error) {
      const message = `Cannot load the credentials of user "${identity.user.name}": ${messageOf(error)}`;
      throw new Failure('unauthorized', message);
    }
  }

  /** Requests share one load. A plugin is ended when the last of them gives up, so that it does not outlive the run. */
  function join(signal: AbortSignal): Promise<Credentials> {
    signal.throwIfAborted();
    const stop = new AbortController();
    loading ??= { result: load(stop.signal), waiting: 0, stop };
    const shared = loading;
    shared.waiting++;
    return new Promise((resolve, reject) => {
      // A load that has failed is not kept, so the next request runs the plugin again.
      const forget = (): void => {
        signal.removeEventListener('abort', leave);
        if (loading === shared) loading = undefined;
      };
      const leave = (): void => {
        reject(signal.reason);
        if (--shared.waiting > 0) return;
        forget();
        shared.stop.abort();
      };
      signal.addEventListener('abort', leave);
      shared.result.finally(forget).then(resolve, reject);
    });
  }

  return {
    get: async (signal) =>
      !current || stale || Date.now() >= (current.proof.expiresAt ?? Infinity) ? join(signal) : current,

    refused(used) {
      stale ||= used === current;
    },

    // Reading the system's store would slow every start, so it waits until Node's own list has failed.
    trustSystem({ agent }) {
      if (cluster.caFile || cluster.caData) return false;
      if (trustsSystem !== agent) {
        agent.options.secureContext = createSecureContext({ ...agent.options, ca: systemAuthorities(env) });
        trustsSystem = agent;
      }
      return true;
    },
  };
}
