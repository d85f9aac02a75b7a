// Which watches a waiting step opens, and what it does when they end. The server is a stand-in that records them.
import { setTimeout as delay } from 'node:timers/promises';
import { expect, test } from 'vitest';
import type { PendingResource } from '../../src/change/change.ts';
import { createChangeNotifier } from '../../src/engine/step/change-notifier.ts';
import type { Api } from '../../src/kube/api.ts';
import { builtIn } from '../../src/kube/built-in.ts';
import { type Client, createServer } from '../../src/kube/client.ts';
import { nameSelector } from '../../src/kube/paths.ts';
import { ApiError } from '../../src/kube/status.ts';

const NEVER = new AbortController().signal;
const FIVE = ['a', 'b', 'c', 'd', 'e'];
const TYPES = ['configmaps', 'secrets', 'services', 'serviceaccounts', 'deployments.apps'];

function scene() {
  const watches: { path: string; ring(): void; end(): void; fail(error: Error): void }[] = [];
  const request: Api['request'] = ({ path, onData }) =>
    new Promise((resolve, fail) => {
      const answer = { metadata: {}, items: [] };
      if (!onData) return resolve({ object: answer, text: JSON.stringify(answer) } as never);
      watches.push({ path: decodeURIComponent(path), ring: onData, end: () => resolve(undefined as never), fail });
    });
  const server = createServer({ request, now: Date.now });
  const notifier = createChangeNotifier(server);
  return { watches, notifier, client: notifier.noting(server.client(NEVER)) };
}

const get = (client: Client, resource: string, name: string) =>
  client.get({ type: builtIn(resource), namespace: 'shop', name });
const list = (client: Client, resource: string) =>
  client.list(builtIn(resource), { namespace: 'shop' }, () => undefined);

function pendingResource(resource: string, name: string): PendingResource {
  const { group, kind } = builtIn(resource);
  return { group, kind, namespace: 'shop', name, reason: 'not-ready', message: '' };
}

const CHOICES: [string, (client: Client) => Promise<unknown>[], PendingResource[], RegExp][] = [
  [
    'the pods of five workloads that were read by name',
    (client) => [list(client, 'pods'), ...FIVE.map((name) => get(client, 'deployments.apps', name))],
    FIVE.map((name) => pendingResource('deployments.apps', name)),
    /\/pods\?/,
  ],
  [
    'the last of five types that were listed',
    (client) => TYPES.map((resource) => list(client, resource)),
    [pendingResource('deployments.apps', 'a')],
    /\/deployments\?/,
  ],
  [
    'the last of five types that were read by one name',
    (client) => TYPES.map((resource) => get(client, resource, 'a')),
    [pendingResource('deployments.apps', 'a')],
    /\/deployments\?/,
  ],
  [
    'the last of five names that were looked for in every namespace',
    (client) => FIVE.map((name) => client.list(builtIn('secrets'), { fields: nameSelector(name) }, () => undefined)),
    [pendingResource('secrets', 'e')],
    /metadata.name=e/,
  ],
];

test.for(CHOICES)('a step watches %s, with at most four watches', async ([, look, pendingResources, path]) => {
  const { watches, notifier, client } = scene();
  await Promise.all(look(client));
  await notifier.pause(100, pendingResources, NEVER);
  expect(watches.map((it) => it.path)).toContainEqual(expect.stringMatching(path));
  expect(watches.length).toBeLessThanOrEqual(4);
});

function waitingForOne() {
  const { watches, notifier, client } = scene();
  async function round(ms: number): Promise<void> {
    await get(client, 'secrets', 'a');
    await notifier.pause(ms, [pendingResource('secrets', 'a')], NEVER);
  }
  return { watches, notifier, round };
}

test('a watch that has stood for a while is replaced as soon as it ends, until the step is over', async () => {
  const { watches, notifier, round } = waitingForOne();
  await round(1100);
  watches[0].end();
  await delay(1100);
  expect(watches).toHaveLength(2);
  notifier.close();
  watches[1].end();
  await delay(0);
  expect(watches).toHaveLength(2);
});

test.for([
  [401, 2],
  [404, 2],
  [503, 2],
  [403, 1],
])('after a watch is answered with %i, two pauses have asked for %i', async ([status, count]) => {
  const { watches, round } = waitingForOne();
  await round(100);
  watches[0].fail(new ApiError(status, ''));
  await delay(0);
  await round(100);
  expect(watches).toHaveLength(count);
});

test('an object that never stops changing is looked at several times a second, but not at each change', async () => {
  const { watches, round } = waitingForOne();
  const stream = setInterval(() => watches[0]?.ring(), 5);
  const lengths: number[] = [];
  for (let count = 0; count < 17; count++) {
    const began = performance.now();
    await round(1000);
    lengths.push(performance.now() - began);
  }
  clearInterval(stream);
  // The shortest, since a busy machine can make any of them longer.
  const late = lengths.slice(-6);
  expect(Math.min(...late)).toBeLessThan(500);
  expect(Math.max(...late)).toBeGreaterThan(50);
});
