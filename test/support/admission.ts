import { once } from 'node:events';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { onCleanup } from './cleanup.ts';
import { freePort } from './cluster/daemon.ts';
import { cluster } from './cluster/facts.ts';
import { base64 } from './cluster/kubeconfig.ts';
import { readPem } from './cluster/pki.ts';

/** A webhook's server on loopback, which a `secondApiServer` can call. `respond` gives the review's response. */
export async function reviewServer(respond) {
  const tls = { key: readPem(cluster.dir, 'server.key'), cert: readPem(cluster.dir, 'server.crt') };
  const server = createServer(tls, async (incoming, outgoing) => {
    const { request, ...review } = await json(incoming);
    const response = { uid: request.uid, ...respond(request) };
    outgoing.setHeader('content-type', 'application/json').end(JSON.stringify({ ...review, response }));
  });
  const port = await freePort();
  onCleanup(() => server.close().closeAllConnections());
  return { url: `https://127.0.0.1:${port}/`, start: () => once(server.listen(port, '127.0.0.1'), 'listening') };
}

/** A mutating webhook's server. `patchFor` gives a JSON patch, or nothing. */
export const admissionServer = (patchFor) =>
  reviewServer((request) => {
    const patch = patchFor(request);
    return { allowed: true, ...(patch && { patchType: 'JSONPatch', patch: base64(JSON.stringify(patch)) }) };
  });
