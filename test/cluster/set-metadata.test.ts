import { expect } from 'vitest';
import {
  api,
  createCrd,
  expectExit,
  faultProxy,
  type Manifest,
  outcomes,
  runPlan,
  runThoroughly,
  test,
} from '../support/index.ts';
import { configMap, leastPrivileged, undo } from '../support/state.ts';
import { undoThoroughly } from '../support/undo-thoroughly.ts';

const resources = ['configmaps'];
const managersOf = async (object: Manifest) =>
  (await api.get(object))?.metadata.managedFields?.map(({ manager }) => manager) ?? [];

test('sets and removes keys, leaves the others, and owns no field afterwards', async ({ ns }) => {
  const metadata = { labels: { app: 'shop', stale: 'yes' }, annotations: { note: 'old', other: 'stays' } };
  const target = await api.create(configMap(ns, 'target', metadata), { fieldManager: 'author' });
  await api.create(configMap(ns, 'done', { labels: { app: 'shop', tier: 'web' }, annotations: { note: 'new' } }));
  const bystander = await api.create(configMap(ns, 'bystander', { labels: { stale: 'yes' } }));
  const edit = { labels: { tier: 'web', stale: null }, annotations: { note: 'new' } };
  const plan = [{ setMetadata: { resources, selector: 'app=shop', ...edit } }];

  const { report } = expectExit(await runThoroughly(ns, plan, { kubeconfig: await leastPrivileged(ns, plan) }), 0);

  expect(outcomes(report)).toEqual({ target: 'patched/selected', done: 'unchanged/already-set' });
  const { labels, annotations } = (await api.get(target))?.metadata ?? {};
  expect(labels).toEqual({ app: 'shop', tier: 'web' });
  expect(annotations).toEqual({ note: 'new', other: 'stays' });
  expect(await managersOf(target)).toEqual(['author']);
  expect(await api.get(bystander)).toEqual(bystander);

  const { real, again } = await undoThoroughly(ns, report.run);
  expect([real, again]).toEqual([{ target: 'patched/reverted' }, { target: 'unchanged/already-set' }]);
  const reverted = (await api.get(target))?.metadata;
  expect({ labels: reverted?.labels, annotations: reverted?.annotations }).toEqual(metadata);
  expect(await managersOf(target)).toEqual(['author']);
});

test('works on a cluster-scoped custom resource', async ({ ns }) => {
  const { apiVersion, kind, resource } = await createCrd({ scope: 'Cluster' });
  const widget = await api.create({ apiVersion, kind, metadata: { name: 'widget' } });
  expectExit(await runThoroughly(ns, [{ setMetadata: { resources: [resource], all: true, labels: { a: 'b' } } }]), 0);
  expect((await api.get(widget))?.metadata.labels).toEqual({ a: 'b' });
});

test('undo goes back past two steps, and leaves a value that someone has changed since', async ({ ns }) => {
  const names = ['plain', 'edited'];
  for (const name of names) await api.create(configMap(ns, name, { labels: { stage: 'one' } }));
  const steps = ['two', 'three'].map((stage) => ({ setMetadata: { resources, names, labels: { stage } } }));
  const { report } = expectExit(await runPlan(ns, steps), 0);
  const edited = await api.patch(configMap(ns, 'edited'), { metadata: { labels: { stage: 'mine' } } });

  const { real } = await undoThoroughly(ns, report.run);

  expect(real).toEqual({ plain: 'patched/reverted', edited: 'unchanged/changed-since' });
  expect((await api.get(configMap(ns, 'plain')))?.metadata.labels).toEqual({ stage: 'one' });
  expect(await api.get(edited)).toEqual(edited);
});

test('undo says which keys it could not put back', async ({ ns }) => {
  const names = ['target'];
  const target = await api.create(configMap(ns, 'target'));
  await api.create({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { namespace: ns, name: 'key', annotations: { a: '1' } },
  });
  const steps = [
    { setMetadata: { resources, names, labels: { one: 'yes', two: 'yes' } } },
    { setMetadata: { resources: ['secrets'], names: ['key'], annotations: { a: '2' } }, allow: ['no-backup'] },
  ];
  const { run } = expectExit(await runPlan(ns, steps), 0).report;
  await api.patch(target, { metadata: { labels: { two: 'mine' } } });

  const { report } = expectExit(await undo(ns, run), 0);

  expect(outcomes(report)).toEqual({ target: 'patched/reverted', key: 'unchanged/no-backup' });
  expect(report.steps[0].warnings).toContainEqual(expect.stringContaining('/metadata/labels/two stays'));
  expect((await api.get(target))?.metadata.labels).toEqual({ two: 'mine' });
});

test('a retry gives up the fields that an interrupted run still owned', async ({ ns }) => {
  const target = await api.create(configMap(ns, 'target'), { fieldManager: 'author' });
  const plan = [{ setMetadata: { resources, names: ['target'], labels: { tier: 'web' } } }];
  const proxy = await faultProxy({
    hook: ({ path, body }) => (path.endsWith('/target') && body.includes('managedFields') ? { status: 400 } : 'pass'),
  });
  expectExit(await runPlan(ns, plan, proxy), 1);
  expect(await managersOf(target)).toContain('chartsweep');

  expectExit(await runThoroughly(ns, plan), 0);

  expect(await managersOf(target)).toEqual(['author']);
});
