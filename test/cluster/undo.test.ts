import { expect } from 'vitest';
import {
  api,
  chartsweep,
  createCrd,
  deployment,
  expectExit,
  faultProxy,
  outcomes,
  podSpec,
  replicasOf,
  runArgs,
  runPlan,
  startChartsweep,
  test,
  unique,
  webhookConfiguration,
} from '../support/index.ts';
import { configMap, contentOf, historyOf, uidOf, undo } from '../support/state.ts';
import { undoThoroughly } from '../support/undo-thoroughly.ts';

const deleting = (resource: string, ...names: string[]) => ({ delete: { resources: [resource], names } });
const runOf = async (ns: string, plan: object) => expectExit(await runPlan(ns, plan), 0).report.run;

test('a pruned Deployment and a webhook configuration come back, also after a dozen idle runs', async ({ ns }) => {
  const metadata = { labels: { app: 'shop' }, annotations: { note: 'kept "as is"' } };
  const name = unique('old-hooks');
  const wanted = await api.create(deployment(ns, 'new', { ...metadata, paused: true }));
  const originals = [
    await api.create(deployment(ns, 'old', { ...metadata, replicas: 3, paused: true })),
    await api.create(webhookConfiguration('mutating', name, { ...metadata, service: { namespace: ns, name: 'hook' } })),
  ];
  const plan = [
    { prune: { selector: 'app=shop', wanted: ['new'] } },
    { deleteWebhookConfigurations: { names: [name], settle: '0s' } },
  ];
  const run = await runOf(ns, plan);
  for (let round = 0; round < 4; round++) await Promise.all([1, 2, 3].map(() => runOf(ns, plan)));
  expect((await historyOf(ns)).runs).toHaveLength(13);
  for (const original of originals) expect(await api.get(original)).toBeUndefined();

  const { real, again } = await undoThoroughly(ns, run);

  expect(real).toEqual({ old: 'restored/re-created', [name]: 'restored/re-created' });
  expect(again).toEqual({ old: 'unchanged/exists', [name]: 'unchanged/exists' });
  for (const original of originals) expect(contentOf(await api.get(original))).toEqual(contentOf(original));
  expect(await uidOf(wanted)).toBe(wanted.metadata.uid);
});

test('an object that exists again is never overwritten, even if it appears at the last moment', async ({ ns }) => {
  for (const name of ['early', 'late']) await api.create(configMap(ns, name));
  const run = await runOf(ns, [deleting('configmaps', 'early', 'late')]);
  const newer = [await api.create(configMap(ns, 'early', {}, { key: 'newer' }))];
  const proxy = await faultProxy({
    async hook({ method, path }) {
      if (method === 'POST' && path.endsWith('/configmaps'))
        newer.push(await api.create(configMap(ns, 'late', {}, { key: 'newer' })));
    },
  });

  const { report } = expectExit(await undo(ns, run, [], proxy), 0);

  expect(outcomes(report)).toEqual({ early: 'unchanged/exists', late: 'unchanged/exists' });
  expect(await Promise.all(newer.map((it) => api.get(it)))).toEqual(newer);
});

test("it releases the run's holds and no other's", async ({ ns }) => {
  const web = await api.create(deployment(ns, 'web', { replicas: 3, paused: true }));
  const other = await api.create(deployment(ns, 'other', { replicas: 2, paused: true }));
  const run = await runOf(ns, [{ scaleDown: { names: ['web'] } }]);
  await runOf(ns, [{ scaleDown: { names: ['other'] } }]);

  const { real } = await undoThoroughly(ns, run);

  expect(real.web).toMatch(/^restored/);
  expect([await replicasOf(web), await replicasOf(other)]).toEqual([3, 0]);
});

test('what was relabelled, scaled down and then deleted comes back as it was before the run', async ({ ns }) => {
  const web = await api.create(deployment(ns, 'web', { replicas: 3, paused: true, labels: { stage: 'live' } }));
  const run = await runOf(ns, [
    { setMetadata: { resources: ['deployments.apps'], names: ['web'], labels: { stage: 'retired' } } },
    { scaleDown: { names: ['web'] } },
    deleting('deployments.apps', 'web'),
  ]);

  await undoThoroughly(ns, run);

  expect(contentOf(await api.get(web))).toEqual(contentOf(web));
  expect((await chartsweep(['holds', '-n', ns])).stdout).toContain('Nothing is held');
});

test('a dependent comes back after its owner, and points at the new one', async ({ ns }) => {
  const owner = await api.create(configMap(ns, 'owner'));
  const reference = { apiVersion: 'v1', kind: 'ConfigMap', name: 'owner', uid: owner.metadata.uid };
  const dependent = await api.create(configMap(ns, 'dependent', { ownerReferences: [reference] }));
  const run = await runOf(ns, [deleting('configmaps', 'dependent'), deleting('configmaps', 'owner')]);

  const { real } = await undoThoroughly(ns, run);

  expect(real).toEqual({ owner: 'restored/re-created', dependent: 'restored/re-created' });
  expect((await api.get(dependent))?.metadata.ownerReferences).toEqual([{ ...reference, uid: await uidOf(owner) }]);
});

test('a CRD comes back before its objects', async ({ ns }) => {
  const { apiVersion, kind, resource, definition } = await createCrd();
  const widget = await api.create({ apiVersion, kind, metadata: { namespace: ns, name: 'widget' }, spec: { size: 1 } });
  const crds = 'customresourcedefinitions.apiextensions.k8s.io';
  const run = await runOf(ns, [deleting(resource, 'widget'), { ...deleting(crds, resource), allow: ['volume-loss'] }]);
  expect(await api.get(definition)).toBeUndefined();

  const { real } = await undoThoroughly(ns, run);

  expect(real).toEqual({ [resource]: 'restored/re-created', widget: 'restored/re-created' });
  expect(contentOf(await api.get(widget))).toEqual(contentOf(widget));
});

test('a Job and a Service come back, though the server filled in parts of them', async ({ ns }) => {
  const metadata = { namespace: ns, name: 'old' };
  const template = { spec: podSpec({ pod: { restartPolicy: 'Never' } }) };
  const job = await api.create({ apiVersion: 'batch/v1', kind: 'Job', metadata, spec: { suspend: true, template } });
  const service = await api.create({ apiVersion: 'v1', kind: 'Service', metadata, spec: { ports: [{ port: 80 }] } });
  const run = await runOf(ns, [{ delete: { resources: ['jobs.batch', 'services'], names: ['old'] } }]);

  await undoThoroughly(ns, run);

  expect((await api.get(job))?.spec?.suspend).toBe(true);
  expect(contentOf(await api.get(service))).toEqual(contentOf(service));
});

test('a run that was killed after its first deletion can be undone', async ({ ns }) => {
  const first = await api.create(configMap(ns, 'first'));
  const second = await api.create(configMap(ns, 'second'));
  const proxy = await faultProxy({
    async hook({ method }, forward) {
      if (method !== 'DELETE') return 'pass';
      await forward();
      killed.child.kill('SIGKILL');
      return 'stall';
    },
  });
  const plan = [deleting('configmaps', 'first'), deleting('configmaps', 'second')];
  const killed = startChartsweep(runArgs(ns), { plan, kubeconfig: proxy.kubeconfig });
  await killed.result;
  const [entry] = (await historyOf(ns)).runs;
  expect(entry).toMatchObject({ status: 'unfinished', backup: 'stored' });

  expect((await undoThoroughly(ns, entry?.run ?? '')).real).toEqual({ first: 'restored/re-created' });

  expect(contentOf(await api.get(first))).toEqual(contentOf(first));
  expect(await api.get(second)).toEqual(second);
});

test('an interrupted undo is finished by the next, which gives the fields back to their owner', async ({ ns }) => {
  const old = await api.apply(configMap(ns, 'old'), { fieldManager: 'helm' });
  const run = await runOf(ns, [deleting('configmaps', 'old')]);
  const proxy = await faultProxy({
    hook: ({ method, path }) => (method === 'PATCH' && path.endsWith('/old') ? { status: 400 } : 'pass'),
  });
  expectExit(await undo(ns, run, [], proxy), 1);

  await undoThoroughly(ns, run);

  expect((await api.get(old))?.metadata.managedFields).toEqual(old.metadata.managedFields);
});

test("what went through a step's kubeconfig comes back through it, and its backup stays at home", async ({ ns }) => {
  await api.create(configMap(ns, 'old'));
  const second = await faultProxy();
  const run = await runOf(ns, [{ ...deleting('configmaps', 'old'), kubeconfig: second.kubeconfig }]);

  const { real, writes } = await undoThoroughly(ns, run, ['--step-kubeconfig', second.kubeconfig]);

  expect([real, writes]).toEqual([{ old: 'restored/re-created' }, []]);
  expect(second.writes().map(({ method }) => method)).toEqual(['DELETE', 'POST', 'PATCH']);
});

test('history prints a stored report as the run did, and an unknown run is an error', async ({ ns }) => {
  await api.create(configMap(ns, 'old'));
  const { report } = await runPlan(ns, [deleting('configmaps', 'old')]);

  const stored = await chartsweep(['history', report.run, '-n', ns, '-o', 'json']);
  expect(stored.report).toEqual({ ...report, durationMs: expect.any(Number) });
  const row = new RegExp(`${report.run} +default +- +succeeded +stored +1 deleted`);
  expect((await chartsweep(['history', '-n', ns])).stdout).toMatch(row);
  for (const command of ['history', 'undo'])
    expect(expectExit(await chartsweep([command, 'typo', '-n', ns]), 1).stderr).toContain('no stored run "typo"');
});
