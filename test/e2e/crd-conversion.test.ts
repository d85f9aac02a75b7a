// CRDs with a real conversion webhook. It runs on loopback, which only a second API server can call.
import { once } from 'node:events';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { beforeAll, expect } from 'vitest';
import { base64 } from '../support/cluster/kubeconfig.ts';
import { readPem } from '../support/cluster/pki.ts';
import { applying, CRD, version } from '../support/definitions.ts';
import {
  cluster,
  eventually,
  expectExit,
  onCleanup,
  outcomes,
  runPlan,
  secondApiServer,
  test,
  unique,
} from '../support/index.ts';
import { undo } from '../support/state.ts';

let second;
beforeAll(async () => {
  second = await secondApiServer();
});

/** v1beta1's `size` is v1's `format`, and `iban` is lost on the way to v1. */
function converted({ size, format, iban: _, ...rest }, apiVersion) {
  return { ...rest, apiVersion, [apiVersion.endsWith('/v1') ? 'format' : 'size']: size ?? format };
}

async function converter() {
  const tls = { key: readPem(cluster.dir, 'server.key'), cert: readPem(cluster.dir, 'server.crt') };
  const server = createServer(tls, async (incoming, outgoing) => {
    const { request, ...review } = await json(incoming);
    const convertedObjects = request.objects.map((it) => converted(it, request.desiredAPIVersion));
    const response = { uid: request.uid, result: { status: 'Success' }, convertedObjects };
    outgoing.setHeader('content-type', 'application/json').end(JSON.stringify({ ...review, response }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const stop = () => server.close().closeAllConnections();
  onCleanup(stop);
  const clientConfig = {
    url: `https://127.0.0.1:${server.address().port}/`,
    caBundle: base64(readPem(cluster.dir, 'ca.crt')),
  };
  return { stop, conversion: { strategy: 'Webhook', webhook: { conversionReviewVersions: ['v1'], clientConfig } } };
}

const FIELDS = ['size', 'format', 'iban', 'unused'];
const versionsWith = (fields) => [version('v1beta1', fields), version('v1', fields, { storage: false })];

async function scene(content) {
  const [ns, group, { stop, conversion }] = [unique('test'), `${unique('shop')}.test`, await converter()];
  const names = { kind: 'Order', plural: 'orders' };
  const definition = (spec) => ({
    ...CRD,
    metadata: { name: `orders.${group}` },
    spec: { group, names, scope: 'Namespaced', versions: versionsWith(FIELDS), ...spec },
  });
  await eventually(() => second.api.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: ns } }));
  await second.api.create(definition({ conversion }), { fieldManager: 'helm' });
  const order = { apiVersion: `${group}/v1beta1`, kind: 'Order', metadata: { namespace: ns, name: 'a' } };
  await eventually(() => second.api.create({ ...order, ...content }));
  const options = { kubeconfig: second.kubeconfig };
  return {
    stop,
    conversion,
    definition,
    selection: { resources: [`orders.${group}`], names: ['a'] },
    live: () => second.api.get(order),
    run: (...plan) => runPlan(ns, plan, options),
    undo: ({ report }) => undo(ns, report.run, [], options),
  };
}

test("a pointer means the preferred version's field, where a webhook renames it", async () => {
  const { selection, run, undo, live } = await scene({ size: 'S' });

  const patched = expectExit(await run({ patch: { ...selection, set: { '/format': 'L' } } }), 0);

  expect(await live()).toMatchObject({ size: 'L' });
  expectExit(await undo(patched), 0);
  expect(await live()).toMatchObject({ size: 'S' });
});

test('a label, a deletion and its undo keep a field that the webhook would drop', async () => {
  const { selection, run, undo, live } = await scene({ size: 'S', iban: 'DE1' });

  expectExit(await run({ setMetadata: { ...selection, labels: { team: 'a' } } }), 0);
  expectExit(await undo(expectExit(await run({ delete: selection }), 0)), 0);

  expect(await live()).toMatchObject({ size: 'S', iban: 'DE1', metadata: { labels: { team: 'a' } } });
});

test('a held field that the webhook renames is saved as it was before the hold', async () => {
  const { selection, run, undo, live } = await scene({ size: 'S' });
  const held = expectExit(await run({ hold: { ...selection, set: { '/format': 'none' } } }), 0);
  const deleted = expectExit(await run({ delete: selection }), 0);
  await undo(held);

  expectExit(await undo(deleted), 0);

  expect(await live()).toMatchObject({ size: 'S' });
});

test('a webhook that converts an object is not removed, and a dead one can be mended', async () => {
  const { stop, conversion, definition, run } = await scene({ size: 'S' });
  const narrower = [version('v1beta1', FIELDS), version('v1', ['size'], { storage: false })];

  const removed = expectExit(await run(applying(definition({}))), 3);
  const narrowed = expectExit(await run(applying(definition({ conversion, versions: narrower }))), 3);
  stop();
  const mended = definition({ conversion: (await converter()).conversion, versions: versionsWith([...FIELDS, 'new']) });

  expect(removed.report.steps[0].message).toMatch(/conversion webhook.*Order \S+\/a/);
  expect(narrowed.report.steps[0].message).toContain('would lose /format, which v1 lacks');
  expect(Object.values(outcomes(expectExit(await run(applying(mended)), 0).report))).toEqual(['patched/outdated']);
});
