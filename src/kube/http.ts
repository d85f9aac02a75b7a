import http from 'node:http';
import https from 'node:https';
import { Failure } from '../util/errors.ts';
import { type Credentials, credentialStore } from './credentials.ts';
import type { Sink } from './exec-plugin.ts';
import type { Connection } from './kubeconfig.ts';
import { hostOf } from './proxy.ts';
import { isRedirect, redirectTarget } from './redirects.ts';
import { isUnknownAuthority } from './trust.ts';

export interface HttpRequest {
  method: 'GET' | 'POST' | 'PATCH' | 'DELETE';
  path: string;
  accept?: string;
  contentType?: string;
  body?: string;
  /** A longer answer is given up, with `AnswerTooLarge`. */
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

function exchange(
  server: URL,
  credentials: Credentials,
  request: HttpRequest,
): [http.ClientRequest, Promise<HttpResponse>] {
  const { method, path, accept = 'application/json', contentType = 'application/json', body } = request;
  const outgoing = (server.protocol === 'http:' ? http : https).request({
    host: hostOf(server),
    port: server.port || undefined,
    path,
    method,
    agent: credentials.agent,
    headers: {
      ...credentials.headers,
      accept,
      'user-agent': 'chartsweep',
      ...(body !== undefined && { 'content-type': contentType, 'content-length': Buffer.byteLength(body) }),
    },
  });
  const answer = new Promise<HttpResponse>((resolve, reject) => {
    outgoing.on('error', reject).on('response', (incoming) => {
      // As text, since buffers lie outside the heap and are freed much later.
      const chunks: string[] = [];
      let room = request.maxBytes ?? Number.POSITIVE_INFINITY;
      const onData = incoming.statusCode === 200 ? request.onData : undefined;
      onData?.();
      incoming.setEncoding('utf8').on('error', reject);
      incoming.on('data', (chunk: string) => {
        if (onData) return onData();
        room -= Buffer.byteLength(chunk);
        if (room < 0) reject(new AnswerTooLarge());
        else chunks.push(chunk);
      });
      incoming.on('end', () => {
        resolve({
          status: incoming.statusCode ?? 0,
          headers: incoming.headers,
          body: chunks.join(''),
        });
        chunks.length = 0;
      });
    });
  });
  // With a string, Node would encode the headers as UTF-8 a second time.
  outgoing.end(body && Buffer.from(body));
  return [outgoing, answer];
}

/** The limits stand outside the request, because a proxy's handshake ignores its destruction. */
function exchangeInTime(
  server: URL,
  credentials: Credentials,
  request: HttpRequest,
  signal: AbortSignal,
): Promise<HttpResponse> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const [outgoing, answer] = exchange(server, credentials, request);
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
    answer.then((response) => {
      finish();
      resolve(response);
    }, fail);
  });
}

const WITHHELD =
  'The API server wants credentials. As in kubectl, none are sent to an http:// server, so use its https:// address.';

/** `err` gets what an exec plugin has to say to the user. */
export function httpTransport(connection: Connection, err: Sink): Transport {
  const server = new URL(connection.cluster.server);
  const store = credentialStore(connection, err);

  async function send(to: URL, request: HttpRequest, signal: AbortSignal): Promise<HttpResponse> {
    // Outside the attempt's limit, since a person may be logging in.
    const credentials = await store.get(signal);
    const response = await exchangeInTime(to, credentials, request, signal).catch((error: unknown) => {
      if (!isUnknownAuthority(error) || !store.trustSystem(credentials)) throw error;
      return exchangeInTime(to, credentials, request, signal);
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
      const response = await send(to, { ...request, path }, signal);
      const { status, headers } = response;
      if (!isRedirect(status) || !headers.location) return response;
      const from = new URL(to.origin + path);
      to = redirectTarget(
        { method: request.method, status, location: headers.location, from, sent },
        connection.cluster,
      );
      path = to.pathname + to.search;
    }
  };
}
