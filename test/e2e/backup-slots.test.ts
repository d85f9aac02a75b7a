// A backup belongs to its run, and takes no more room than it must.

import { randomBytes } from 'node:crypto';
import pMap from 'p-map';
import { expect } from 'vitest';
import { counts, idle } from '../support/app.ts';
import { enforceQuota } from '../support/enforced.ts';
import {
  api,
  chartsweep,
  createCrd,
  eventually,
  expectExit,
  faultProxy,
  namespace,
  objectWrites,
  outcomes,
  runPlan,
  runThoroughly,
  test,
} from '../support/index.ts';
import { backupSecret, configMap, editState, historyOf, stateOf, undo } from '../support/state.ts';

const resources = ['configmaps'];
const deleting = (...names) => [{ delete: { resources, names } }];
const noise = (bytes) => randomBytes(bytes).toString('base64');
const range = (length) => Array.from({ length }, (_, index) => `c${index}`);
const backupsOf = async (ns) => (await historyOf(ns)).runs.map(({ backup }) => backup);
const expectBack = async (ns, run, name) =>
  expect(outcomes(expectExit(await undo(ns, run), 0).report)).toEqual({ [name]: 'restored/re-created' });

async function sweep(ns, name) {
  await api.create(configMap(ns, name));
  return expectExit(await runPlan(ns, deleting(name)), 0).report.run;
}

test('each retry on a large object that keeps changing replaces its own copy, and expires no backup', async ({
  ns,
}) => {
  for (const name of range(3)) await sweep(ns, name);
  const busy = await api.create(configMap(ns, 'busy', {}, { key: noise(600_000) }));
  const proxy = await faultProxy({
    async hook({ method }) {
      if (method === 'DELETE') await api.patch(busy, { data: { beat: `${proxy.requests.length}` } });
    },
  });

  expect(expectExit(await runPlan(ns, deleting('busy'), proxy), 1).report.steps[0].reason).toBe('conflict');

  expect(await backupsOf(ns)).toEqual(['stored', 'stored', 'stored', 'none']);
  expect(await stateOf(ns)).toHaveLength(2);
});

test('an edit that the server rejects leaves no backup', async ({ ns }) => {
  await api.create(configMap(ns, 'a'));
  const proxy = await faultProxy({
    hook: ({ path, isWrite }) => (isWrite && path.endsWith('/a') ? { status: 400 } : 'pass'),
  });
  expectExit(await runPlan(ns, [{ setMetadata: { resources, names: ['a'], labels: { a: 'b' } } }], proxy), 1);
  expect(await backupsOf(ns)).toEqual(['none']);
});

test.for([
  ['13 others finish', async (ns) => pMap(range(13), (name) => sweep(ns, name), { concurrency: 2 })],
  [
    'its share is given to another',
    async (ns) => {
      await editState(configMap(ns, 'chartsweep-history'), ({ runs }) =>
        Object.assign(runs[0], { shares: [], expired: true }),
      );
      return [await sweep(ns, 'c0')];
    },
  ],
])(
  'a run that stalls before it writes its backup while %s harms no backup, and can be undone',
  async ([, meanwhile], { ns }) => {
    await api.create(configMap(ns, 'stalled'));
    let others;
    const proxy = await faultProxy({
      async hook({ path, isWrite }) {
        if (isWrite && path.includes('-backup-')) others ??= meanwhile(ns);
        await others;
      },
    });

    const { report } = expectExit(await runPlan(ns, deleting('stalled'), proxy), 0);

    await expectBack(ns, report.run, 'stalled');
    const runs = await others;
    for (const at of new Set([runs.length - 1, runs.length >> 1])) await expectBack(ns, runs[at], `c${at}`);
  },
);

test('five small backups take one Secret, so a quota of two leaves the application its room', async ({ ns }) => {
  await enforceQuota(ns, { secrets: '2' });
  const runs = [];
  for (const name of range(5)) {
    await api.create(idle(name, { ns }));
    runs.push(
      expectExit(await runPlan(ns, [{ delete: { resources: ['deployments.apps'], names: [name] } }]), 0).report.run,
    );
  }

  expect((await stateOf(ns)).map(({ metadata }) => metadata.name)).toEqual([
    'chartsweep-history',
    'chartsweep-backup-0',
  ]);
  await api.create({ apiVersion: 'v1', kind: 'Secret', metadata: { namespace: ns, name: 'the-applications' } });
  for (const [index, run] of runs.entries()) await expectBack(ns, run, `c${index}`);
});

test.for([0, 1])('a run that is cut off after %i writes loses none of the backups in its slot', async (at, { ns }) => {
  const runs = [await sweep(ns, 'c0'), await sweep(ns, 'c1')];
  await api.create(configMap(ns, 'cut-off'));
  const proxy = await faultProxy({
    hook: ({ isWrite }) => (isWrite && proxy.writes().length > at ? { status: 400 } : 'pass'),
  });
  expectExit(await runPlan(ns, deleting('cut-off'), proxy), 3);

  runs.push(await sweep(ns, 'c2'), await sweep(ns, 'c3'));

  for (const [index, run] of runs.entries()) await expectBack(ns, run, `c${index}`);
});

test("a run whose steps' backups fit one by one, but not together, is refused before any write", async ({ ns }) => {
  const key = noise(420_000);
  // gzip looks back 32 KB only, so one text serves for all.
  await pMap(
    range(34),
    (name, at) => api.create({ ...configMap(ns, name, { labels: { half: `${at % 2}` } }, {}), binaryData: { key } }),
    { concurrency: 4 },
  );
  const plan = ['0', '1'].map((half) => ({ delete: { resources, selector: { half } } }));
  const proxy = await faultProxy();

  for (const args of [['--dry-run'], []]) {
    const { report } = expectExit(await runPlan(ns, plan, { kubeconfig: proxy.kubeconfig, args }), 3);
    expect(report.steps).toMatchObject([
      { status: 'not-run' },
      { reason: 'no-backup', message: expect.stringContaining('split the work') },
    ]);
  }
  expect(objectWrites(proxy.writes())).toEqual([]);
});

test('ten times the steps send at most twelve times the bytes, and every step can be undone', async () => {
  async function bytesFor(steps) {
    const ns = await namespace();
    await pMap(range(steps), (name) => api.create(configMap(ns, name, {}, { key: noise(2250) })), { concurrency: 8 });
    const proxy = await faultProxy();
    const { report } = expectExit(
      await runPlan(
        ns,
        range(steps).flatMap((name) => deleting(name)),
        proxy,
      ),
      0,
    );
    const restorable = outcomes((await undo(ns, report.run, ['--dry-run'])).report);
    expect(restorable).toEqual(Object.fromEntries(range(steps).map((name) => [name, 'restored/re-created'])));
    return proxy.requests.reduce((sum, { body }) => sum + body.length, 0);
  }
  expect((await bytesFor(200)) / (await bytesFor(20))).toBeLessThanOrEqual(12);
});

test('an object that changes after it was saved ahead of its step is saved again', async ({ ns }) => {
  await pMap(range(8), (name) => api.create(configMap(ns, name)));
  const proxy = await faultProxy({
    async hook({ method, path }) {
      if (method === 'DELETE' && path.endsWith('/c5')) await api.patch(configMap(ns, 'c6'), { data: { key: 'newer' } });
    },
  });
  const { report } = expectExit(
    await runPlan(
      ns,
      range(8).flatMap((name) => deleting(name)),
      proxy,
    ),
    0,
  );

  expectExit(await undo(ns, report.run), 0);

  const values = await pMap(range(8), async (name) => (await api.get(configMap(ns, name))).data.key);
  expect(values).toEqual(range(8).map((name) => (name === 'c6' ? 'newer' : 'value')));
});

test("no annotation of a Secret is saved, unless it is known to hold none of the Secret's data", async ({ ns }) => {
  const annotations = { 'objectset.rio.cattle.io/applied': noise(60), 'helm.sh/resource-policy': 'keep' };
  const secret = await api.create({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { namespace: ns, name: 'login', annotations },
  });
  const removing = (...keys) => ({
    setMetadata: {
      resources: ['secrets'],
      names: ['login'],
      annotations: Object.fromEntries(keys.map((key) => [key, null])),
    },
  });
  const both = removing(...Object.keys(annotations));

  expect(outcomes(expectExit(await runPlan(ns, [both]), 3).report)).toEqual({ login: 'refused/no-backup' });
  const { report } = expectExit(await runPlan(ns, [{ ...both, allow: ['no-backup'] }]), 0);
  expect(expectExit(await undo(ns, report.run), 0).report.steps[0].warnings).toEqual([
    expect.stringContaining('cattle.io/applied'),
  ]);

  expect((await api.get(secret)).metadata.annotations).toEqual({ 'helm.sh/resource-policy': 'keep' });
});

test('a damaged report is named, and the backup still serves', async ({ ns }) => {
  const run = await sweep(ns, 'old');
  await editState(configMap(ns, 'chartsweep-history'), ({ runs: [entry] }) =>
    Object.assign(entry, { report: entry.report.slice(0, 40) }),
  );

  expect(expectExit(await chartsweep(['history', run, '-n', ns]), 1).stderr).toContain(`${ns}/chartsweep-history`);
  await expectBack(ns, run, 'old');
});

test('a damaged part of a backup is named, and the other parts still serve', async ({ ns }) => {
  for (const name of ['a', 'b']) await api.create(configMap(ns, name));
  const { run } = (await runPlan(ns, [...deleting('a'), ...deleting('b')])).report;
  await editState(
    backupSecret(ns),
    ({
      backups: [
        {
          parts: [first],
        },
      ],
    }) => Object.assign(first, { items: first.items.slice(0, 40) }),
  );

  const { report } = expectExit(await undo(ns, run), 1);

  expect(report.steps[0].message).toContain(`${ns}/chartsweep-backup-0`);
  expect(outcomes(report)).toEqual({ b: 'restored/re-created' });
});

test('a held workload is not deleted while its hold cannot be read', async ({ ns }) => {
  await api.create(idle('api', { ns, replicas: 3 }));
  await runPlan(ns, [{ scaleDown: { all: true } }]);
  const proxy = await faultProxy({ hook: ({ path }) => (path.endsWith('-holds') ? { status: 500 } : 'pass') });

  expectExit(await runPlan(ns, [{ delete: { resources: ['deployments.apps'], names: ['api'] } }], proxy), 1);

  expect(await counts(ns)).toEqual({ api: 0 });
});

test('a held custom resource that keeps its count elsewhere comes back with that count, once its hold has ended', async ({
  ns,
}) => {
  const { apiVersion, kind, resource, definition } = await createCrd({ scale: true });
  await api.patch(definition, [
    { op: 'replace', path: '/spec/versions/0/subresources/scale/specReplicasPath', value: '.spec.size' },
  ]);
  const widget = await api.create({ apiVersion, kind, metadata: { namespace: ns, name: 'w' }, spec: { size: 4 } });
  await eventually(async () => (await api.get(widget, { subresource: 'scale' })).spec.replicas === 4);
  const selection = { resources: [resource], all: true };
  expectExit(await runPlan(ns, [{ scaleDown: selection }]), 0);
  const { report } = await runPlan(ns, [{ delete: selection }]);
  expect(outcomes(expectExit(await undo(ns, report.run), 1).report)).toEqual({ w: 'failed/held' });
  expectExit(await chartsweep(['restore', '--all', '-n', ns]), 0);

  await expectBack(ns, report.run, 'w');

  expect((await api.get(widget)).spec).toEqual({ size: 4 });
});

test('an unreadable hold store stops only the deletion of a workload that may be held', async ({ ns }) => {
  await api.create(configMap(ns, 'chartsweep-holds', {}, { 'state.json': 'not JSON' }));
  await Promise.all([
    api.create(idle('running', { ns, replicas: 3 })),
    api.create(idle('stopped', { ns, replicas: 0 })),
  ]);
  const remove = (name) => runPlan(ns, [{ delete: { resources: ['deployments.apps'], names: [name] } }]);

  expectExit(await remove('running'), 0);
  expect(expectExit(await remove('stopped'), 1).report.steps[0].reason).toBe('unreadable-state');
});

test("setMetadata on every ConfigMap leaves out chartsweep's own", async ({ ns }) => {
  await sweep(ns, 'old');
  await eventually(async () => Boolean(await api.get(configMap(ns, 'kube-root-ca.crt'))));

  const { report } = expectExit(
    await runThoroughly(ns, [{ setMetadata: { resources, all: true, labels: { team: 'a' } } }]),
    0,
  );

  expect(outcomes(report)).toEqual({ 'kube-root-ca.crt': 'patched/selected' });
});

test('a run that would delete the namespace of its own backup, and something outside it, is refused', async ({
  ns,
}) => {
  const elsewhere = await namespace();
  await api.create(configMap(elsewhere, 'outside'));
  const own = { delete: { resources: ['namespaces'], names: [ns] }, allow: ['volume-loss'] };
  expectExit(await runPlan(ns, [own], { args: ['--dry-run'] }), 0);

  const { report, writes } = await runThoroughly(ns, [
    { delete: { resources, names: ['outside'], namespace: elsewhere } },
    own,
  ]);

  expect([report.steps[1].reason, writes]).toEqual(['no-backup', []]);
  // The history that those runs have left there does not protect the namespace.
  expect(outcomes((await runPlan(ns, [own], { args: ['--dry-run'] })).report)).toEqual({ [ns]: 'deleted/selected' });
});

test('a step that may do without a backup still saves what fits, and its dry run warns of the rest', async ({ ns }) => {
  await api.create({ ...configMap(ns, 'huge', {}, {}), binaryData: { key: noise(1_040_000) } });
  await api.create(configMap(ns, 'tiny'));
  const plan = [{ ...deleting('huge', 'tiny')[0], allow: ['no-backup'] }];
  const dry = await runPlan(ns, plan, { args: ['--dry-run'] });
  const { report } = expectExit(await runPlan(ns, plan), 0);

  for (const { steps } of [dry.report, report])
    expect(steps[0].warnings).toEqual([expect.stringContaining('leaves out 1 object')]);
  expect(outcomes((await undo(ns, report.run)).report)).toEqual({
    huge: 'refused/no-backup',
    tiny: 'restored/re-created',
  });
});
