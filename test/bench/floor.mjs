// The floor: one bare request per Deployment, 16 in flight, with no list, guard, record or verification.
// floor.mjs get|scale|delete NAMESPACE COUNT [--log]
import { readFileSync } from 'node:fs';
import { Agent, request } from 'node:https';

const [verb, namespace, count, log] = process.argv.slice(2);
const setting = (key) => new RegExp(`${key}"?: *"?([^\\s",]+)`).exec(readFileSync(process.env.KUBECONFIG, 'utf8'))[1];
const [server, token] = [setting('server'), setting('token')];
const agent = new Agent({ keepAlive: true, ca: Buffer.from(setting('certificate-authority-data'), 'base64') });
const [method, suffix, body] =
  verb === 'scale' ? ['PATCH', '/scale', '{"spec":{"replicas":0}}'] : [verb.toUpperCase(), ''];
const headers = { authorization: `Bearer ${token}`, ...(body && { 'content-type': 'application/merge-patch+json' }) };

const send = (index) =>
  new Promise((resolve, reject) => {
    const url = `${server}/apis/apps/v1/namespaces/${namespace}/deployments/app-${index}${suffix}`;
    if (log) console.error('request');
    request(url, { method, agent, headers }, (response) => {
      response
        .resume()
        .on('end', () =>
          response.statusCode === (verb === 'get' ? 404 : 200)
            ? resolve()
            : reject(new Error(`${response.statusCode}`)),
        );
    })
      .on('error', reject)
      .end(body);
  });

let next = 0;
await Promise.all(
  Array.from({ length: 16 }, async () => {
    while (next < Number(count)) await send(next++);
  }),
);
agent.destroy();
