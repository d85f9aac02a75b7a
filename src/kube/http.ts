import http from 'node:http';
import https from 'node:https';
import { type Credentials, loadCredentials } from './credentials.ts';
import type { Connection } from './kubeconfig.ts';
import { hostOf } from './proxy.ts';

export interface HttpRequest {
  method: 'GET' | 'POST' | 'PATCH' | 'DELETE';
  path: string;
  accept?: string;
  contentType?: string;
  body?: string;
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
    path: server.pathname.replace(/\/$/, '') + path,
    method,
    agent: credentials.agent,
    auth: credentials.auth,
    headers: {
      ...credentials.headers,
      accept,
      'user-agent': 'chartsweep',
      ...(body !== undefined && { 'content-type': contentType, 'content-length': Buffer.byteLength(body) }),
    },
  });
  const answer = new Promise<HttpResponse>((resolve, reject) => {
    outgoing.on('error', reject).on('response', (incoming) => {
      const chunks: Buffer[] = [];
      incoming.on('error', reject).on('data', (chunk: Buffer) => chunks.push(chunk));
      incoming.on('end', () => {
        resolve({
          status: incoming.statusCode ?? 0,
          headers: incoming.headers,
          body: Buffer.concat(chunks).toString(),
        });
        chunks.length = 0;
      });
    });
  });
  outgoing.end(body);
  return [outgoing, answer];
}

export function httpTransport(connection: Connection): Transport {
  const server = new URL(connection.cluster.server);
  let credentials: Promise<Credentials> | undefined;

  // The limits stand outside the request, because a hung exec plugin or proxy handshake ignores its destruction.
  return (request, signal) =>
    new Promise((resolve, reject) => {
      signal.throwIfAborted();
      let outgoing: http.ClientRequest | undefined;
      let over = false;
      const finish = (): void => {
        over = true;
        clearTimeout(timer);
        signal.removeEventListener('abort', abort);
      };
      const fail = (error: unknown): void => {
        finish();
        outgoing?.destroy();
        reject(error);
      };
      const abort = (): void => fail(signal.reason);
      const stalled = (): void => fail(Object.assign(new Error('no answer in 20s'), { code: 'ETIMEDOUT' }));
      const timer = setTimeout(stalled, ATTEMPT_TIMEOUT_MS);
      signal.addEventListener('abort', abort);

      credentials ??= loadCredentials(connection);
      const used = credentials;
      const attempt = async (): Promise<void> => {
        const loaded = await used;
        if (over) return;
        const [sent, answer] = exchange(server, loaded, request);
        outgoing = sent;
        const response = await answer;
        if (response.status === 401 && credentials === used) credentials = undefined;
        finish();
        resolve(response);
      };
      attempt().catch(fail);
    });
}
