// Where a request may follow a redirect. It takes its credentials and its body along, so doubt ends it.
import type { Cluster } from '@kubernetes/client-node/dist/config_types.js';
import { Failure } from '../util/errors.ts';

const MOST_REQUESTS = 10;

export const isRedirect = (status: number): boolean => [301, 302, 303, 307, 308].includes(status);

interface Redirect {
  method: string;
  status: number;
  location: string;
  from: URL;
  /** How many requests have been sent, this one's included. */
  sent: number;
}

export function redirectTarget({ method, status, location, from, sent }: Redirect, cluster: Cluster): URL {
  const refusal = (what: string): Failure =>
    new Failure('redirected', `The API server at ${from.origin} redirected a request ${what}`);
  if (!URL.canParse(location, from.href)) throw refusal('to an address that is not a URL.');
  const to = new URL(location, from);
  if (sent >= MOST_REQUESTS) throw refusal(`${MOST_REQUESTS} times in a row.`);
  const advice = "If that is the API server, make it the kubeconfig's server.";
  // HTTP would go on with a GET, whose answer would pass for that of the write.
  if (method !== 'GET' && status < 307) {
    throw refusal(`to ${to.origin} with ${status}, which does not carry a ${method} along. ${advice}`);
  }
  if (to.origin === from.origin) return to;
  if (to.protocol !== 'https:') throw refusal(`to ${to.origin}, which is not encrypted, so nothing was sent there.`);
  // Anyone can get a certificate from a public authority, but only the cluster's own servers have one from its own.
  if (cluster.caFile || cluster.caData) return to;
  throw refusal(`to ${to.origin}, and no certificate-authority vouches for that, so nothing was sent there. ${advice}`);
}
