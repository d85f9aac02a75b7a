// The floor: one bare request per Deployment, 16 in flight, with no list, guard, record or verification.
// With --careful it does the least that could be undone: it lists them, saves them in a Secret, writes each on the
// condition that it is unchanged, and lists them again.
// floor.mjs get|scale|delete NAMESPACE COUNT [--careful] [--log]
import { readFileSync } from 'node:fs';
import { Agent, request } from 'node:https';
import { gzipSync } from 'node:zlib';

const [verb, namespace, count, ...flags] = process.argv.slice(2);
const setting = (key) => new RegExp(`${key}"?: *"?([^\\s",]+)`).exec(readFileSync(process.env.KUBECONFIG, 'utf8'))[1];
const [server, authorization] = [setting('server'), `Bearer ${setting('token')}`];
const agent = new Agent({ keepAlive: true, ca: Buffer.from(setting('certificate-authority-data'), 'base64') });
const deployments = `/apis/apps/v1/namespaces/${namespace}/deployments`;

/** The answer is thrown away, unless there are `chunks` to keep it in. */
const send = (method, path, body, chunks) =>
  new Promise((resolve, reject) => {
    if (flags.includes('--log')) console.error('request');
    const type = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
    const text = body && JSON.stringify(body);
    const headers = { authorization, ...(text && { 'content-type': type, 'content-length': text.length }) };
    request(server + path, { method, agent, headers }, (response) => {
      const isGood = verb === 'get' ? response.statusCode === 404 : response.statusCode < 300;
      if (chunks) response.on('data', (chunk) => chunks.push(chunk));
      response.resume().on('end', () => (isGood ? resolve() : reject(new Error(`${response.statusCode}`))));
    })
      .on('error', reject)
      .end(text);
  });

async function list() {
  const chunks = [];
  await send('GET', deployments, undefined, chunks);
  return new Map(JSON.parse(Buffer.concat(chunks)).items.map((it) => [it.metadata.name, it]));
}

const seen = flags.includes('--careful') ? await list() : undefined;
if (seen) {
  const saved = [...seen].map(([name, it]) => (verb === 'scale' ? [name, it.spec.replicas] : it));
  const data = { saved: gzipSync(JSON.stringify(saved), { level: 4 }).toString('base64') };
  await send('POST', `/api/v1/namespaces/${namespace}/secrets`, { metadata: { generateName: 'saved-' }, data });
}

function write(name) {
  const { uid, resourceVersion } = seen?.get(name).metadata ?? {};
  const [path, unchanged] = [`${deployments}/${name}`, seen && { uid, resourceVersion }];
  if (verb === 'scale') return send('PATCH', `${path}/scale`, { metadata: unchanged, spec: { replicas: 0 } });
  return send(verb.toUpperCase(), path, unchanged && { preconditions: unchanged });
}

let next = 0;
await Promise.all(
  Array.from({ length: 16 }, async () => {
    while (next < Number(count)) await write(`app-${next++}`);
  }),
);
if (seen) await list();
agent.destroy();
