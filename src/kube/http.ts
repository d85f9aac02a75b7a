import http from 'node:http';
import https from 'node:https';
import type { Cluster } from '@kubernetes/client-node/dist/config_types.js';
import { Failure } from '../util/errors.ts';
import { type Credentials, credentialStore } from './credentials.ts';
import type { Sink } from './exec-plugin.ts';
import type { Connection } from './kubeconfig.ts';
import { hostOf } from './proxy.ts';
import { isUnknownAuthority } from './trust.ts';

export interface HttpRequest {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  accept?: string;
  contentType?: string;
  body?: string;
  /** An answer of more characters is given up, with `AnswerTooLarge`. */
  maxBytes?: number;
  /** For a watch. It is called when a good answer begins and at each piece of it, none of which is kept. */
  onData?(): void;
}

export class AnswerTooLarge extends Failure {
  constructor() {
    super('too-large', 'The answer is too large.');
  }
}

export interface HttpResponse {
  status: number;
  headers: http.IncomingHttpHeaders;
  body: string;
}

/** One attempt at one request. It rejects when no whole answer arrives. */
export type Transport = (request: HttpRequest, signal: AbortSignal) => Promise<HttpResponse>;

/** Above the 10 s that an admission webhook gets by default, so that its error reaches us. */
const ATTEMPT_TIMEOUT_MS = 20_000;
const REDIRECTS = [301, 302, 303, 307, 308];
const MOST_REDIRECTS = 10;

function send(server: URL, { agent, headers }: Credentials, request: HttpRequest): http.ClientRequest {
  const { method, path, accept = 'application/json', contentType = 'application/json', body } = request;
  const outgoing = (server.protocol === 'http:' ? http : https).request({
    host: hostOf(server),
    port: server.port || undefined,
    path,
    method,
    agent,
    headers: {
      ...headers,
      accept,
      'user-agent': 'chartsweep',
      ...(body !== undefined && { 'content-type': contentType, 'content-length': Buffer.byteLength(body) }),
    },
  });
  // With a string, Node would encode the headers as UTF-8 a second time.
  return outgoing.end(body && Buffer.from(body));
}

function receive(incoming: http.IncomingMessage, request: HttpRequest): Promise<HttpResponse> {
  const { statusCode: status = 0, headers } = incoming;
  const onData = status === 200 ? request.onData : undefined;
  onData?.();
  return new Promise((resolve, reject) => {
    // As text, since buffers lie outside the heap and are freed much later.
    const chunks: string[] = [];
    let room = request.maxBytes ?? Number.POSITIVE_INFINITY;
    incoming.setEncoding('utf8').on('error', reject);
    incoming.on('data', (chunk: string) => {
      if (onData) return onData();
      room -= chunk.length;
      if (room < 0) reject(new AnswerTooLarge());
      else chunks.push(chunk);
    });
    incoming.on('end', () => resolve({ status, headers, body: chunks.splice(0).join('') }));
  });
}

/** The time limit and the signal reject by themselves, because a proxy's handshake ignores the request's destruction. */
function exchange(
  server: URL,
  credentials: Credentials,
  request: HttpRequest,
  signal: AbortSignal,
): Promise<HttpResponse> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const outgoing = send(server, credentials, request);
    const finish = (): void => {
      clearTimeout(timer);
      signal.removeEventListener('abort', abort);
    };
    const fail = (error: unknown): void => {
      finish();
      outgoing.destroy();
      reject(error);
    };
    const abort = (): void => fail(signal.reason);
    const stalled = (): void => fail(Object.assign(new Error('no answer in 20s'), { code: 'ETIMEDOUT' }));
    const timer = setTimeout(stalled, ATTEMPT_TIMEOUT_MS);
    signal.addEventListener('abort', abort);
    outgoing
      .on('error', fail)
      .on('response', (incoming) => receive(incoming, request).then(resolve, fail).then(finish));
  });
}

/** Where a request may follow its `sent`th redirect. It takes its credentials and its body along, so doubt ends it. */
function redirectTarget(
  method: string,
  from: URL,
  { status, headers }: HttpResponse,
  sent: number,
  cluster: Cluster,
): URL {
  const { location = '' } = headers;
  const refusal = (what: string, hint?: string): Failure =>
    new Failure('redirected', `The API server at ${from.origin} redirected a request ${what}`, { hint });
  if (!URL.canParse(location, from.href)) throw refusal('to an address that is not a URL.');
  const to = new URL(location, from);
  if (sent >= MOST_REDIRECTS) throw refusal(`${MOST_REDIRECTS} times in a row.`);
  const hint = "If that is the API server, make it the kubeconfig's server.";
  // HTTP would go on with a GET, whose answer would pass for that of the write.
  if (method !== 'GET' && status < 307)
    throw refusal(`to ${to.origin} with ${status}, which does not carry a ${method} along.`, hint);
  if (to.origin === from.origin) return to;
  if (to.protocol !== 'https:') throw refusal(`to ${to.origin}, which is not encrypted, so nothing was sent there.`);
  // Anyone can get a certificate from a public authority, but only the cluster's own servers have one from its own.
  if (cluster.caFile || cluster.caData) return to;
  throw refusal(`to ${to.origin}, and no certificate-authority vouches for that, so nothing was sent there.`, hint);
}

const WITHHELD =
  'The API server wants credentials. As in kubectl, none are sent to an http:// server, so use its https:// address.';

/** `err` gets what an exec plugin has to say to the user. */
export function httpTransport(connection: Connection, err: Sink): Transport {
  const server = new URL(connection.cluster.server);
  const store = credentialStore(connection, err);

  async function authenticated(to: URL, request: HttpRequest, signal: AbortSignal): Promise<HttpResponse> {
    // Outside the attempt's limit, since a person may be logging in.
    const credentials = await store.get(signal);
    const response = await exchange(to, credentials, request, signal).catch((error: unknown) => {
      if (!isUnknownAuthority(error) || !store.trustSystem(credentials)) throw error;
      return exchange(to, credentials, request, signal);
    });
    if (response.status === 401) {
      if (connection.withholds) throw new Failure('unauthorized', WITHHELD);
      store.refused(credentials);
    }
    return response;
  }

  return async (request, signal) => {
    let [to, path] = [server, server.pathname.replace(/\/$/, '') + request.path];
    for (let sent = 1; ; sent++) {
      const response = await authenticated(to, { ...request, path }, signal);
      if (!REDIRECTS.includes(response.status) || !response.headers.location) return response;
      to = redirectTarget(request.method, new URL(to.origin + path), response, sent, connection.cluster);
      path = to.pathname + to.search;
    }
  };
}
