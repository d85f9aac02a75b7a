import { AsyncResource } from 'node:async_hooks';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { Agent, createServer, request as httpsRequest } from 'node:https';
import type { Socket } from 'node:net';
import { createSecureContext } from 'node:tls';
import { load } from 'js-yaml';
import { onCleanup, tempFile } from './cleanup.ts';
import { freePort } from './cluster/daemon.ts';
import { cluster } from './cluster/facts.ts';
import { kubeconfigText } from './cluster/kubeconfig.ts';
import { readPem } from './cluster/pki.ts';
import { KEEP_ALIVE } from './cluster/request.ts';
import { type Answer, deliver, type FaultHook, type ProxiedRequest, recordOf } from './faults.ts';
import { passOn } from './pass-on.ts';

export interface ProxyOptions {
  /** Whose server, user and namespace to use; the administrator's by default. The user must have a token. */
  kubeconfig?: string;
  host?: '127.0.0.1' | '::1';
  hook?: FaultHook;
}

interface Kubeconfig {
  clusters: [{ cluster: { server: string; 'certificate-authority-data': string } }];
  users: [{ user: object }];
  contexts: [{ context: { namespace?: string } }];
}

const buffer = async (stream: IncomingMessage): Promise<Buffer> => Buffer.concat(await stream.toArray());

/** A TLS proxy on loopback in front of the real API server. It buffers each answer, but passes a watch through past the hook. */
export async function faultProxy({ kubeconfig = cluster.kubeconfig, host = '127.0.0.1', hook }: ProxyOptions = {}) {
  const { clusters, users, contexts } = load(readFileSync(kubeconfig, 'utf8')) as Kubeconfig;
  const upstream = clusters[0].cluster;
  const secureContext = createSecureContext({ ca: Buffer.from(upstream['certificate-authority-data'], 'base64') });
  const agent = new Agent({ ...KEEP_ALIVE, secureContext });
  const requests: ProxiedRequest[] = [];
  const sockets = new Set<Socket>();
  const hookErrors: unknown[] = [];

  async function forward(incoming: IncomingMessage, body: Buffer): Promise<Answer> {
    // Without compression, a hook can read the answer.
    const { host: _host, 'accept-encoding': _encoding, ...headers } = incoming.headers;
    const outgoing = httpsRequest(upstream.server + incoming.url, { method: incoming.method, headers, agent });
    const [response] = (await once(outgoing.end(body), 'response')) as [IncomingMessage];
    const { 'transfer-encoding': _framing, 'content-length': _length, ...kept } = response.headers;
    return { status: response.statusCode ?? 502, headers: kept, body: await buffer(response) };
  }

  function carry(incoming: IncomingMessage, request: ProxiedRequest, response: ServerResponse): void {
    const { host: _host, ...headers } = incoming.headers;
    const outgoing = httpsRequest(upstream.server + incoming.url, { headers, agent }, (answer) => {
      Object.assign(request, { forwarded: true, status: answer.statusCode });
      passOn(answer, response);
    });
    outgoing.on('error', () => response.destroy()).end();
    proxy.watches.push(Object.assign(request, { drop: () => response.destroy() }));
  }

  async function handle(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const body = await buffer(incoming);
    const request = recordOf(incoming, body);
    if (request.query.watch) return carry(incoming, request, response);
    requests.push(request);
    let forwarded: Promise<Answer> | undefined;
    const forwardOnce = () => {
      forwarded ??= forward(incoming, body).then((answer) => {
        Object.assign(request, { forwarded: true, status: answer.status });
        return answer;
      });
      return forwarded;
    };
    try {
      const fault = await proxy.hook?.(request, forwardOnce);
      await deliver(fault ?? 'pass', request, response, forwardOnce);
    } catch (error) {
      // A lost connection is part of the game; anything else is a mistake in the test.
      if (!(error instanceof Error && 'code' in error)) hookErrors.push(error);
      throw error;
    }
  }

  const tls = { key: readPem(cluster.dir, 'server.key'), cert: readPem(cluster.dir, 'server.crt') };
  // Bound, so that what a hook creates is cleaned up with the test that made the proxy.
  const listener = AsyncResource.bind((incoming: IncomingMessage, response: ServerResponse) => {
    handle(incoming, response).catch(() => response.destroy());
  });
  const server = createServer({ ...tls, keepAliveTimeout: 0 }, listener);
  server.on('connection', (socket: Socket) => {
    proxy.connections += 1;
    sockets.add(socket.on('close', () => sockets.delete(socket)));
  });
  const port = await freePort(host);
  await once(server.listen(port, host), 'listening');
  const address = { server: `https://${host === '::1' ? '[::1]' : host}:${port}`, ca: readPem(cluster.dir, 'ca.crt') };

  const proxy = {
    ...address,
    host,
    port,
    kubeconfig: tempFile('kubeconfig', kubeconfigText(address, users[0].user, contexts[0].context.namespace)),
    /** May be replaced at any time. */
    hook,
    requests,
    watches: [] as (ProxiedRequest & { drop(): void })[],
    writes: () => requests.filter((request) => request.isWrite),
    connections: 0,
    /** Drops every connection and refuses new ones, until `start`. */
    async stop(): Promise<void> {
      const closed = new Promise((resolve) => server.close(resolve));
      for (const socket of sockets) socket.destroy();
      await closed;
    },
    async start(): Promise<void> {
      await once(server.listen(port, host), 'listening');
    },
  };
  onCleanup(async () => {
    await proxy.stop();
    agent.destroy();
    if (hookErrors.length > 0) throw hookErrors[0];
  });
  return proxy;
}

export type FaultProxy = Awaited<ReturnType<typeof faultProxy>>;
