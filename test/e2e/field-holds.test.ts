// The `hold` action, and what every kind of hold has in common.
import { expect } from 'vitest';
import { app, holdsRecord, idle } from '../support/app.ts';
import {
  api,
  chartsweep,
  eventually,
  expectExit,
  faultProxy,
  type Manifest,
  namespace,
  objectWrites,
  outcomes,
  podTest,
  replicasOf,
  runArgs,
  runPlan,
  runThoroughly,
  startChartsweep,
  statefulSet,
  test,
  unique,
} from '../support/index.ts';
import { askedTo, databaseType } from '../support/operator.ts';
import { cronJob, daemonSet, FIELD_STORE, fieldStore, PAUSABLE, specOf } from '../support/pausable.ts';
import { configMap, historyOf, leastPrivileged, undo } from '../support/state.ts';
import { rejected, watchersGone } from '../support/watcher.ts';

const restore = { restore: { wait: false } };
const holdsIn = async (ns: string, ...args: string[]) =>
  expectExit(await chartsweep(['holds', '-n', ns, '-o', 'json', ...args]), 0).report.holds as object[];
const dataOf = async (object: Manifest) => (await api.get(object))?.data;
const holdData = (name: string, set: object, more = {}) => ({
  hold: { resources: ['configmaps'], names: [name], set, ...more },
});

async function withLeastRbac(ns: string, plan: object, args: string[] = []) {
  const kubeconfig = await leastPrivileged(ns, plan, unique('job'));
  // The server's authorizer learns of new roles a moment late.
  await eventually(async () => expectExit(await runPlan(ns, plan, { kubeconfig, args: [...args, '--dry-run'] }), 0));
  return kubeconfig;
}

test('a Helm 4 release is held and restored to the same specs, and its next upgrade changes those very fields', async ({
  ns,
}) => {
  const { resource, database } = await databaseType();
  const chart = (suspend: boolean, pool: string, replicas: number, stop: unknown) => [
    cronJob(undefined, 'nightly', { suspend }),
    daemonSet(undefined, 'agent', { nodeSelector: { pool } }),
    database(undefined, 'pg', {
      stop,
      components: [
        { name: 'pg', replicas },
        { name: 'pool', replicas: 1 },
      ],
    }),
  ];
  const objects = chart(false, 'a', 3, false).map((it) => ({ ...it, metadata: { ...it.metadata, namespace: ns } }));
  const specs = () => Promise.all(objects.map(specOf));
  const plan = [
    { scaleDown: { resources: PAUSABLE, release: 'shop', strict: true } },
    {
      hold: {
        resources: [resource],
        release: 'shop',
        set: { '/spec/stop': true, '/spec/components/*/replicas': 0, '/spec/backup/paused': true },
      },
    },
    { restore: {} },
  ];
  const shop = app(4, ns);
  await shop.deploy(chart(false, 'a', 3, false));
  const before = await specs();
  const kubeconfig = await withLeastRbac(ns, plan);
  const on = (event: string) => ({ kubeconfig, args: ['--event', event] });

  const held = expectExit(await runThoroughly(ns, plan, on('pre-upgrade')), 0);
  expect(outcomes(held.report)).toEqual({ nightly: 'scaled/held', agent: 'scaled/held', pg: 'patched/held' });
  expect(await specs()).toMatchObject([
    { suspend: true },
    { template: { spec: { nodeSelector: { pool: 'a' }, nodeName: 'chartsweep-held' } } },
    { stop: true, components: [{ replicas: 0 }, { replicas: 0 }], backup: { paused: true } },
  ]);
  expect(await holdsIn(ns)).toContainEqual(
    expect.objectContaining({
      name: 'nightly',
      state: 'held',
      fields: [{ pointer: '/spec/suspend', before: false, held: true, live: true }],
    }),
  );
  expect(await holdsRecord(ns)).toBeUndefined();

  const back = expectExit(await runThoroughly(ns, plan, on('post-upgrade')), 0);
  expect(new Set(Object.values(outcomes(back.report)))).toEqual(new Set(['restored/released']));
  expect([await specs(), await fieldStore(ns)]).toEqual([before, undefined]);

  await shop.deploy(chart(true, 'b', 5, 'later'));
  const upgraded = await specs();
  expect(upgraded).toMatchObject([
    { suspend: true },
    { template: { spec: { nodeSelector: { pool: 'b' } } } },
    { stop: 'later', components: [{ replicas: 5 }, {}] },
  ]);

  // An upgrade while they are held resets what the chart renders, and restore then takes back only the rest.
  expectExit(await runPlan(ns, plan, on('pre-upgrade')), 0);
  await shop.deploy(chart(true, 'b', 7, 'later'));
  const states = Object.fromEntries(
    ((await holdsIn(ns)) as { name: string; state: string }[]).map((it) => [it.name, it.state]),
  );
  expect(states).toEqual({ nightly: 'held', agent: 'held', pg: 'overridden' });
  const { report } = expectExit(await runPlan(ns, plan, on('post-upgrade')), 0);
  expect(report.steps[0].warnings).toEqual([expect.stringContaining('/spec/components/pg/replicas was 5')]);
  expect(await specs()).toEqual([upgraded[0], upgraded[1], chart(true, 'b', 7, 'later')[2].spec]);

  // Helm still owns a held field, so it can drop it from the chart.
  expectExit(await runPlan(ns, plan, on('pre-upgrade')), 0);
  await shop.deploy([
    objects[0],
    daemonSet(undefined, 'agent', { schedulerName: 'nobody' }),
    database(undefined, 'pg', { size: 1 }),
  ]);
  expectExit(await runPlan(ns, [...plan.slice(0, 2), restore], on('post-upgrade')), 0);
  expect(await specOf(objects[1])).not.toHaveProperty('template.spec.nodeSelector');
  expect(await specOf(objects[2])).toEqual({ size: 1 });
});

test('hold waits for until, and a restore with no plan for untilRestored', async ({ ns }) => {
  const { resource, database } = await databaseType();
  const pg = await api.create(database(ns, 'pg', { size: 1 }));
  const hold = {
    resources: [resource],
    names: ['pg'],
    set: { '/spec/stop': true },
    until: 'jsonpath={.status.phase}=Stopped',
    untilRestored: 'jsonpath={.status.phase}=Running',
  };

  const stopping = startChartsweep(runArgs(ns), { plan: [{ hold }] });
  await stopping.waitForLog('it has nothing at {.status.phase}');
  await (await askedTo('stop', pg))();
  expectExit(await stopping.result, 0);

  const { digest } = (await chartsweep(['restore', '--all', '-n', ns, '--dry-run', '-o', 'json'])).report;
  const starting = startChartsweep(['restore', '--all', '-n', ns, '--confirm', digest]);
  await starting.waitForLog('its fields are back, but {.status.phase} is Stopped');
  await (await askedTo('start', pg))();
  expectExit(await starting.result, 0);

  const fought = startChartsweep(runArgs(ns), { plan: [{ hold }] });
  await fought.waitForLog('is Running');
  await api.patch(pg, { spec: { stop: false } }, { fieldManager: 'a-rival' });
  const { report } = expectExit(await fought.result, 1);
  expect(report.steps[0]).toMatchObject({ reason: 'overridden', message: expect.stringContaining('"a-rival"') });
  expect([await specOf(pg), await fieldStore(ns)]).toEqual([{ size: 1, stop: false }, undefined]);
});

test('each field comes back when its last holder leaves, and no field is held at two values', async ({ ns }) => {
  const settings = await api.create(configMap(ns, 'settings', {}, { both: 'on', a: 'on' }));
  const as = (holder: string, set: object) => runPlan(ns, [holdData('settings', set, { holder })]);
  const first = expectExit(await as('a', { '/data/both': 'off', '/data/a': 'off' }), 0);
  expectExit(await as('b', { '/data/both': 'off', '/data/b': 'off' }), 0);
  for (const set of [{ '/data/both': 'other' }, { '/data': { both: 'off' } }])
    expect(expectExit(await as('c', set), 3).report.steps[0].reason).toBe('held');
  // Its only holder may change a value, and the first one is still what comes back.
  expectExit(await as('b', { '/data/b': 'changed' }), 0);

  expect(outcomes(expectExit(await undo(ns, first.report.run), 0).report)).toEqual({ settings: 'restored/released' });
  expect(await dataOf(settings)).toEqual({ both: 'off', a: 'on', b: 'changed' });

  const { stdout } = expectExit(await chartsweep(['holds', '-n', ns, '--exit-code', '--older-than', '1ms']), 4);
  expect(stdout).toMatch(/ConfigMap \S+settings +- +held +b .*\/data\/both=set \(was set\)/);
  const young = expectExit(await chartsweep(['holds', '-n', ns, '--exit-code', '--older-than', '24h']), 0);
  expect(young.stdout).toContain('Nothing has been held for longer than 24h');

  expectExit(await chartsweep(['restore', '--holder', 'b', '-n', ns]), 0);
  expect([await dataOf(settings), await fieldStore(ns)]).toEqual([{ both: 'on', a: 'on' }, undefined]);
});

test('a pointer that leads nowhere, or a value that is rejected, dropped or defaulted, leaves nothing held', async ({
  ns,
}) => {
  const web = await api.create(idle('web', { ns, spec: { revisionHistoryLimit: 3 } }));
  const other = await api.create(configMap(ns, 'other'));
  const before = await specOf(web);
  const attempt = (set: object, restoreOnFailure = true) =>
    runPlan(ns, {
      restoreOnFailure,
      steps: [
        holdData('other', { '/data/key': 'held' }),
        { hold: { resources: ['deployments.apps'], names: ['web'], set: { '/spec/minReadySeconds': 9, ...set } } },
      ],
    });

  for (const [set, words] of [
    [{ '/spec/template/spec/containers/nope/image': 'x' }, 'containers has no item nope'],
    [{ '/spec/progressDeadlineSeconds': 'soon' }, 'progressDeadlineSeconds'],
    [{ '/spec/stopp': true }, 'unknown field'],
    [{ '/spec/revisionHistoryLimit': null }, 'revisionHistoryLimit is not as it was written'],
  ] as const) {
    const { report } = expectExit(await attempt(set), 1);
    expect(report.steps[1].message).toContain(words);
    expect([await specOf(web), await dataOf(other), await fieldStore(ns)]).toEqual([before, other.data, undefined]);
  }

  // A plan that keeps its holds after a failure keeps only those that are whole.
  expectExit(await attempt({ '/spec/revisionHistoryLimit': null }, false), 1);
  expect(await specOf(web)).toEqual(before);
  expect(await holdsIn(ns)).toMatchObject([{ name: 'other', state: 'held' }]);
});

test('a hold that had to wait for an admission webhook stands', async ({ ns }) => {
  const settings = await api.create(configMap(ns, 'settings'));
  const causes = [{ message: 'failed calling webhook "late.example.com": connection refused' }];
  const down = { status: 500, body: { kind: 'Status', reason: 'InternalError', details: { causes } } };
  let isUp = false;
  const { kubeconfig } = await faultProxy({
    hook: ({ isWrite, path }) => (isWrite && path.endsWith('/settings') && !isUp ? down : 'pass'),
  });

  const holding = startChartsweep(runArgs(ns), { plan: [holdData('settings', { '/data/key': 'held' })], kubeconfig });
  await holding.waitForLog('waiting for ConfigMap');
  isUp = true;

  expectExit(await holding.result, 0);
  expect([await dataOf(settings), await holdsIn(ns)]).toMatchObject([{ key: 'held' }, [{ state: 'held' }]]);
});

test('the guards judge a hold as they do a scale-down, and strict refuses whatever would not stop', async ({ ns }) => {
  const keep = { 'chartsweep/keep': 'true' };
  const plain = await api.create(configMap(ns, 'plain'));
  const ownerReferences = [
    { apiVersion: 'v1', kind: 'ConfigMap', name: 'plain', uid: plain.metadata.uid, controller: true },
  ];
  const retention = { persistentVolumeClaimRetentionPolicy: { whenScaled: 'Delete' } };
  await Promise.all([
    api.create(configMap(ns, 'marked', { labels: keep })),
    api.create(configMap(ns, 'owned', { ownerReferences })),
    api.create(idle('web', { ns })),
    api.create(idle('pinned', { ns, labels: keep })),
    api.create(cronJob(ns, 'nightly')),
    api.create(statefulSet(ns, 'db', { spec: retention, pod: { schedulerName: 'nobody' } })),
  ]);
  const proxy = await faultProxy();
  const set = { '/data/key': 'held' };
  const strict = true;
  const mixed = ['deployments.apps', 'cronjobs.batch'];

  for (const [step, reason, words] of [
    [holdData('owned', set), 'controlled', 'ConfigMap plain controls it'],
    [
      { hold: { resources: ['statefulsets.apps'], names: ['db'], set: { '/spec/replicas': 0 } } },
      'volume-loss',
      'whenScaled',
    ],
    [holdData('marked', set, { strict }), 'strict', 'chartsweep/keep'],
    [{ scaleDown: { selector: 'no=match', strict } }, 'strict', 'matches nothing'],
    [{ scaleDown: { resources: mixed, names: ['web', 'nightly', 'wbe'], strict } }, 'strict', 'wbe: does not exist'],
    [{ scaleDown: { resources: mixed, all: true, strict } }, 'strict', 'pinned: marked'],
    [{ scaleDown: { names: ['web'], unlessUsedBy: { names: ['pinned'] }, strict } }, 'strict', 'still used by'],
  ] as const) {
    const { report } = expectExit(
      await runPlan(ns, [holdData('plain', set), step], { kubeconfig: proxy.kubeconfig }),
      3,
    );
    expect(report.steps[1]).toMatchObject({ reason, message: expect.stringContaining(words) });
  }
  expect([objectWrites(proxy.writes()), await fieldStore(ns), await holdsRecord(ns)]).toEqual([
    [],
    undefined,
    undefined,
  ]);

  const steps = [
    holdData('marked', { '/data/list/0': 'x' }),
    { scaleDown: { resources: mixed, names: ['web', 'nightly'], strict } },
  ];
  const { report } = expectExit(await runPlan(ns, steps), 0);
  expect(outcomes(report)).toEqual({ marked: 'kept/keep', web: 'scaled/held', nightly: 'scaled/held' });
  expect(report.steps[1].warnings).toBeUndefined();
});

test("a hold on a cluster-scoped object is kept in the run's namespace, and a plan of its own releases it", async ({
  ns,
}) => {
  const name = unique('class');
  const handler = { apiVersion: 'node.k8s.io/v1', kind: 'RuntimeClass', metadata: { name }, handler: 'none' };
  await api.create(handler);
  const selection = { resources: ['runtimeclasses.node.k8s.io'], names: [name] };
  const stop = [{ hold: { ...selection, set: { '/scheduling/nodeSelector/pool': 'none' } } }];
  const start = [{ restore: { ...selection, fields: ['/scheduling/nodeSelector/pool'] } }];

  expectExit(await runPlan(ns, stop, { kubeconfig: await withLeastRbac(ns, stop) }), 0);
  const [listed] = await holdsIn(ns);
  expect(listed).toMatchObject({ kind: 'RuntimeClass', name, state: 'held' });
  expect(listed).not.toHaveProperty('namespace');

  expectExit(await runPlan(ns, start, { kubeconfig: await withLeastRbac(ns, start) }), 0);
  expect(await api.get(handler)).not.toHaveProperty('scheduling');
  expect(await fieldStore(ns)).toBeUndefined();
});

test('a restore of a type that cannot be scaled means its fields, and fails if its RBAC lacks them', async ({ ns }) => {
  const { resource, database } = await databaseType();
  const pg = await api.create(database(ns, 'pg', { size: 1 }));
  const selection = { resources: [resource], selector: { of: ns } };
  await api.patch(pg, { metadata: { labels: { of: ns } } });
  // The step takes the object out of its own selection.
  const set = { '/spec/stop': true, '/metadata/labels/of': null };
  expectExit(await runPlan(ns, [{ hold: { ...selection, allNamespaces: true, strict: true, set } }]), 0);
  const start = [{ restore: selection }];
  const kubeconfig = await leastPrivileged(ns, start, unique('job'));
  await eventually(async () => (await runPlan(ns, start, { kubeconfig, args: ['--dry-run'] })).code !== 3);

  const { report } = expectExit(await runPlan(ns, start, { kubeconfig }), 1);
  expect(report.steps[0].message).toContain('Add "fields: true"');
  // A switch needs no pointer, and a label's text does.
  expect(expectExit(await runPlan(ns, start), 3).report.steps[0].message).toContain('holds /metadata/labels/of, and');
  expectExit(await runPlan(ns, [{ restore: { ...selection, fields: ['/spec/stop', '/metadata/labels/of'] } }]), 0);
  expect([await specOf(pg), (await api.get(pg))?.metadata.labels]).toEqual([pg.spec, { of: ns }]);
});

test('a once hold stands or falls with its fields, and the failure event releases them in any namespace', async ({
  ns,
}) => {
  const elsewhere = await namespace();
  const [settings, gone] = await Promise.all(
    ['settings', 'gone'].map((name) => api.create(configMap(elsewhere, name))),
  );
  const hold = holdData('settings', { '/data/key': 'held' }, { namespace: elsewhere, names: ['settings', 'gone'] });
  const plan = [{ name: 'migrate', once: true, ...hold }, { restore: { always: true } }];
  const on = async (event: string) => expectExit(await runPlan(ns, plan, { args: ['--event', event] }), 0).report;

  await on('pre-upgrade');
  expect(expectExit(await runPlan(ns, plan.slice(0, 1)), 0).report.steps[0].status).toBe('skipped');
  await api.remove(gone);
  expect(outcomes(await on('failure'))).toEqual({ settings: 'restored/released', gone: 'absent/not-found' });
  expect([await dataOf(settings), await fieldStore(elsewhere)]).toEqual([settings.data, undefined]);

  expect(outcomes(await on('pre-upgrade'))).toMatchObject({ settings: 'patched/held' });
  await on('post-upgrade');
  expect((await on('pre-upgrade')).steps[0]).toMatchObject({ status: 'skipped', reason: 'once' });
  expect((await historyOf(ns)).markers).toHaveLength(1);
});

test('a CronJob that is deleted while it is suspended is undone to the spec that it was held from', async ({ ns }) => {
  const nightly = await api.create(cronJob(ns, 'nightly'));
  const selection = { resources: ['cronjobs.batch'], names: ['nightly'] };
  const { report } = expectExit(await runPlan(ns, [{ scaleDown: selection }, { delete: selection }]), 0);
  expectExit(await undo(ns, report.run), 0);
  expect([await specOf(nightly), await fieldStore(ns)]).toEqual([nightly.spec, undefined]);
});

podTest("after a failed upgrade, the chart's watcher puts back a CronJob and a custom resource", async ({ ns }) => {
  const { resource, database } = await databaseType();
  const objects = await Promise.all([
    api.create(cronJob(ns, 'nightly')),
    api.create(database(ns, 'pg', { backup: true })),
  ]);
  const steps = [
    { scaleDown: { resources: ['cronjobs.batch'], names: ['nightly'] } },
    { hold: { resources: [resource], names: ['pg'], set: { '/spec/stop': true, '/spec/backup': null } } },
    { restore: { always: true } },
  ];
  const shop = app(4, ns);
  await shop.deploy([configMap(undefined, 'settings')]);

  const { stderr } = await shop.deploy([rejected()], { steps, allowFailure: true });
  expect(stderr).toContain('Not_Valid');
  await watchersGone(ns);

  const live = await Promise.all(objects.map((it) => api.get(it)));
  expect(live).toMatchObject(objects.map(() => ({ metadata: { generation: 3 } })));
  expect([live.map((it) => it?.spec), await fieldStore(ns)]).toEqual([objects.map(({ spec }) => spec), undefined]);
});

test('a plan of counts alone asks for nothing in the hold store of fields, and never touches it', async ({ ns }) => {
  const web = await api.create(idle('web', { ns, replicas: 2 }));
  const plan = [
    { name: 'stop', once: true, scaleDown: { all: true } },
    { restore: { namespace: ns, wait: false } },
    restore,
  ];
  expect(expectExit(await chartsweep(['rbac', '-n', ns], { plan }), 0).stdout).not.toContain(FIELD_STORE);
  const { kubeconfig, requests } = await faultProxy({ kubeconfig: await withLeastRbac(ns, plan) });

  expectExit(await runPlan(ns, plan, { kubeconfig }), 0);
  const { report } = expectExit(await runPlan(ns, [{ scaleDown: { all: true } }], { kubeconfig }), 0);
  expect(JSON.stringify(requests)).toContain('chartsweep-holds');
  expect(JSON.stringify(requests)).not.toContain(FIELD_STORE);

  // The commands have no plan to go by, so they do what they can, and fail for the hold store that they may not read.
  const listed = expectExit(await chartsweep(['holds', '-n', ns, '-o', 'json'], { kubeconfig }), 1);
  expect(listed.report.holds).toMatchObject([{ name: 'web', run: report.run }]);
  expect(listed.stderr).toContain(FIELD_STORE);
  expectExit(await chartsweep(['restore', '--all', '--no-wait', '-n', ns], { kubeconfig }), 1);
  expect(await replicasOf(web)).toBe(2);
});
