import { X509Certificate } from 'node:crypto';
import type { OutgoingHttpHeaders } from 'node:http';
import type { Agent, RequestOptions } from 'node:https';
import { isIP } from 'node:net';
import { checkServerIdentity, type PeerCertificate } from 'node:tls';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import type { User } from '@kubernetes/client-node/dist/config_types.js';
import { Failure, messageOf } from '../errors.ts';
import type { Connection } from './kubeconfig.ts';

/** How many requests are in flight at once, and so how many connections there are. */
export const CONCURRENCY = 16;

export interface Credentials {
  agent: Agent;
  headers: OutgoingHttpHeaders;
  auth?: string | null;
}

// Several Node releases reject valid certificates for IPv6 addresses (nodejs/node#64144), so OpenSSL checks those.
function checkIdentity(host: string, certificate: PeerCertificate): Error | undefined {
  const address = host.replace(/^\[|\]$/g, '');
  if (isIP(address) === 6 && new X509Certificate(certificate.raw).checkIP(address)) return undefined;
  return checkServerIdentity(host, certificate);
}

function causeOf(error: unknown, { exec }: User): string {
  if (!exec) return messageOf(error);
  // These messages would quote what the plugin printed, which may be a token.
  if (error instanceof SyntaxError || error instanceof TypeError) {
    return `the exec plugin ${exec.command} did not print an ExecCredential.`;
  }
  if (messageOf(error) === `spawn ${exec.command} ENOENT`) {
    return `the exec plugin ${exec.command} is not installed. ${exec.installHint ?? ''}`.trim();
  }
  return messageOf(error).trim() || `the exec plugin ${exec.command} failed and printed no reason.`;
}

/** Reads the token or runs the exec plugin afresh, and makes an agent that keeps its connections. */
export async function loadCredentials({ cluster, user, impersonateGroups }: Connection): Promise<Credentials> {
  // A new KubeConfig each time, since its authenticators keep a token even after the server has refused it.
  const config = new KubeConfig();
  config.loadFromClusterAndUser(cluster, user);
  const options: RequestOptions = {};
  try {
    await config.applyToHTTPSOptions(options);
  } catch (error) {
    throw new Failure('unauthorized', `Cannot load the credentials of user "${user.name}": ${causeOf(error, user)}`);
  }
  const agent = Object.assign(options.agent as Agent, { keepAlive: true, maxSockets: CONCURRENCY });
  Object.assign(agent.options, { keepAlive: true, checkServerIdentity: checkIdentity });
  const headers = { ...options.headers } as OutgoingHttpHeaders;
  if (typeof headers.Authorization === 'string') headers.Authorization = headers.Authorization.trim();
  if (impersonateGroups.length) headers['Impersonate-Group'] = impersonateGroups;
  return { agent, headers, auth: options.auth };
}
