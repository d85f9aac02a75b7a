import { Agent, request } from 'node:https';
import { text } from 'node:stream/consumers';
import type { Connection } from './provider.ts';

/** The API server closes a connection that is idle for 90 s, and a request sent just then is lost. So ours go sooner. */
export const KEEP_ALIVE = { keepAlive: true, timeout: 20_000 };

const agent = new Agent({ ...KEEP_ALIVE, maxSockets: 32 });

export function send(
  { server, ca, token }: Connection,
  method: string,
  path: string,
  body?: unknown,
  contentType = 'application/json',
): Promise<{ status: number; text: string }> {
  const payload = body === undefined ? '' : JSON.stringify(body);
  const headers = {
    authorization: `Bearer ${token}`,
    'content-type': contentType,
    'content-length': Buffer.byteLength(payload),
    // The server derives the default field manager from this.
    'user-agent': 'test-admin',
  };
  return new Promise((resolve, reject) => {
    request(server + path, { method, ca, agent, headers, signal: AbortSignal.timeout(60_000) }, (response) => {
      text(response).then((answer) => resolve({ status: response.statusCode ?? 0, text: answer }), reject);
    })
      .on('error', (error) => reject(Object.assign(error, { message: `${method} ${path}: ${error.message}` })))
      .end(payload);
  });
}
