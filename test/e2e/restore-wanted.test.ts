// What a restore brings back, what it leaves stopped, and how long it waits.
import { expect } from 'vitest';
import { app, counts, HELM_MAJORS, holdsRecord, idle, withoutReplicas } from '../support/app.ts';
import {
  api,
  chartsweep,
  eventually,
  expectExit,
  faultProxy,
  installKeda,
  kubectl,
  namespace,
  outcomes,
  podSpec,
  podTest,
  replicasOf,
  runArgs,
  runPlan,
  startChartsweep,
  statefulSet,
  tempFile,
  test,
} from '../support/index.ts';
import { cronJob, specOf } from '../support/pausable.ts';

const restore = { restore: { wait: false } };
const on = (event: string, ...more: string[]) => ({ args: ['--event', event, '--release=shop', ...more] });

test.for(HELM_MAJORS)(
  "Helm %i: the new chart's values stay, and a re-created set gets its count",
  async (major, { ns }) => {
    const set = (name: string, replicas?: number) => {
      const workload = statefulSet(undefined, name, { replicas, pod: { schedulerName: 'nobody' } });
      return replicas ? workload : withoutReplicas(workload);
    };
    const same = [withoutReplicas(idle('web')), cronJob(undefined, 'hourly'), set('db')];
    const shop = app(major, ns);
    await shop.deploy([
      ...same,
      idle('old', { replicas: 2 }),
      idle('api', { replicas: 2 }),
      cronJob(undefined, 'nightly'),
      set('cache', 3),
    ]);
    const [db, cache] = ['db', 'cache'].map((name) => statefulSet(ns, name));
    await api.patch(db, { spec: { replicas: 3 } }, { subresource: 'scale' });
    const resources = ['deployments.apps', 'statefulsets.apps', 'cronjobs.batch'];
    const plan = [{ scaleDown: { resources, release: 'shop' } }, restore];
    expectExit(await runPlan(ns, plan, on('pre-upgrade')), 0);
    await Promise.all([api.remove(db), api.remove(cache)]);
    await shop.deploy([
      ...same,
      idle('old', { replicas: 0 }),
      withoutReplicas(idle('api')),
      cronJob(undefined, 'nightly', { suspend: true }),
      set('cache', 1),
    ]);

    expectExit(await runPlan(ns, plan, on('post-upgrade')), 0);

    expect({ ...(await counts(ns)), ...(await counts(ns, 'StatefulSet')) }).toEqual({
      web: 1,
      old: 0,
      api: 2,
      db: 3,
      cache: 1,
    });
    const suspended = await Promise.all(
      ['hourly', 'nightly'].map(async (it) => (await specOf(cronJob(ns, it))).suspend),
    );
    expect([suspended, await holdsRecord(ns)]).toEqual([[false, true], undefined]);
  },
);

test('with no Helm record, what was last applied counts, and a retry keeps the count of a re-created set', async ({
  ns,
}) => {
  const labels = { 'app.kubernetes.io/instance': 'shop' };
  const apply = (...objects: object[]) =>
    kubectl(['apply', '-f', tempFile('list.json', JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects }))]);
  const web = withoutReplicas(idle('web', { ns, labels }));
  await apply(web, idle('old', { ns, labels, replicas: 2 }), idle('other', { ns, labels }));
  await api.patch(web, { spec: { replicas: 3 } }, { subresource: 'scale' });
  const plan = [{ scaleDown: { release: 'shop' } }, restore];
  const stop = async () => expectExit(await runPlan(ns, plan, on('pre-upgrade')), 0);
  await stop();
  await api.remove(web);
  await stop();
  await apply(web);
  // The first write meets a conflict, as it does when the controller has just written the status.
  let conflicts = 0;
  const proxy = await faultProxy({
    hook: ({ isWrite, path }) => (isWrite && path.endsWith('/scale') && conflicts++ === 0 ? { status: 409 } : 'pass'),
  });
  expectExit(await runPlan(ns, plan, { kubeconfig: proxy.kubeconfig, ...on('pre-upgrade') }), 0);
  await apply(idle('old', { ns, labels, replicas: 0 }));

  expectExit(await runPlan(ns, plan, on('post-upgrade')), 0);

  expect(await counts(ns)).toEqual({ web: 3, old: 0, other: 1 });
});

test('a workload that KEDA idles as soon as it is resumed is restored', async ({ ns }) => {
  const { apiVersion, kind } = await installKeda();
  const web = await api.create(idle('web', { ns, replicas: 2 }));
  await api.create({
    apiVersion,
    kind,
    metadata: { namespace: ns, name: 'web' },
    spec: { scaleTargetRef: { name: 'web' } },
  });
  expectExit(await runPlan(ns, [{ scaleDown: { names: ['web'] } }]), 0);

  const run = startChartsweep(runArgs(ns), { plan: [{ restore: {} }] });
  await run.waitForLog('its count is back');
  await api.patch(web, { spec: { replicas: 0 } }, { subresource: 'scale', fieldManager: 'keda' });

  expect(outcomes(expectExit(await run.result, 0).report)).toEqual({ web: 'restored/released' });
  expect(await holdsRecord(ns)).toBeUndefined();
});

test('the retry of a restore that was killed, or timed out, while it waited waits too', async ({ ns }) => {
  const server = await api.create(idle('server', { ns, replicas: 2 }));
  const plan = [{ scaleDown: { names: ['server'] } }, { timeout: '3s', restore: {} }];
  expectExit(await runPlan(ns, plan, on('pre-upgrade')), 0);
  const evicted = startChartsweep(runArgs(ns, on('post-upgrade').args), { plan: [plan[0], { restore: {} }] });
  await evicted.waitForLog('its count is back');
  evicted.child.kill('SIGKILL');

  for (const _ of [1, 2]) {
    const { report } = expectExit(await runPlan(ns, plan, on('post-upgrade')), 1);
    expect(outcomes(report)).toEqual({ server: 'failed/not-ready' });
  }
  expect((await chartsweep(['holds', '-n', ns, '-o', 'json'])).report.holds).toEqual([]);

  // Whoever stops it afterwards means it.
  await api.patch(server, { spec: { replicas: 0 } }, { subresource: 'scale' });
  expectExit(await runPlan(ns, plan, on('post-upgrade')), 0);
  expect([await replicasOf(server), await holdsRecord(ns)]).toEqual([0, undefined]);
});

async function migrationScene(ns: string, hasFailed = true) {
  const shared = await namespace();
  const of = (release: string) => ({ 'app.kubernetes.io/instance': release });
  const [job] = await Promise.all([
    api.create({
      ...{ apiVersion: 'batch/v1', kind: 'Job', metadata: { namespace: ns, name: 'migrate' } },
      spec: {
        ...(hasFailed ? { activeDeadlineSeconds: 1 } : { suspend: true }),
        template: { spec: podSpec({ pod: { restartPolicy: 'Never', schedulerName: 'nobody' } }) },
      },
    }),
    api.create(idle('api', { ns, replicas: 2, labels: of('shop') })),
    api.create(idle('neighbour', { ns, replicas: 2, labels: of('other') })),
    api.create(idle('server', { ns: shared, replicas: 3 })),
  ]);
  if (hasFailed) await eventually(async () => JSON.stringify((await api.get(job))?.status).includes('Deadline'));
  const stop = [
    { scaleDown: { names: ['api', 'neighbour'] } },
    { scaleDown: { namespace: shared, names: ['server'] } },
  ];
  const wait = {
    events: ['pre-upgrade'],
    wait: { resources: ['jobs.batch'], names: ['migrate'], for: 'ready', timeout: '0s' },
  };
  return { stop, wait, state: async () => ({ ...(await counts(ns)), ...(await counts(shared)) }) };
}

const OWN_HELD = { api: 0, neighbour: 2, server: 3 };
const ALL_BACK = { ...OWN_HELD, api: 2 };

test("after a migration has failed, the release's own workloads stay held until the report's command", async ({
  ns,
}) => {
  const { stop, wait, state } = await migrationScene(ns);
  const plan = [...stop, wait, restore];

  const { report } = expectExit(await runPlan(ns, plan, { args: ['--release=shop'] }), 1);

  expect(await state()).toEqual(OWN_HELD);
  const dry = expectExit(await runPlan(ns, [wait, restore], { args: ['--release=shop', '--dry-run'] }), 1);
  for (const it of [dry.report, report]) expect(outcomes(it).api).toBe('kept/failed-migration');
  const [, command = ''] = /chartsweep (restore[^"]*)/.exec(String(report.steps[3].warnings)) ?? [];
  expectExit(await chartsweep([...command.split(' '), '--no-wait']), 0);
  expect(await state()).toEqual(ALL_BACK);
});

test.for([
  ['failed', true],
  ['not ended', false],
] as const)(
  'a migration that has %s keeps its writers held through later failures, but for always',
  async ([, hasFailed], { ns }) => {
    const { stop, wait, state } = await migrationScene(ns, hasFailed);
    const onFailure = (spec = {}) => [...stop, { events: ['failure'], restore: { wait: false, ...spec } }];

    expectExit(await runPlan(ns, { restoreOnFailure: hasFailed, steps: [...stop, wait] }, on('pre-upgrade')), 1);
    expectExit(await runPlan(ns, onFailure(), on('failure')), 0);
    expect(await state()).toEqual(OWN_HELD);

    // A retry that fails before it gets to the migration has not mended the data.
    const absent = { ...wait, wait: { ...wait.wait, names: ['absent'] } };
    expectExit(await runPlan(ns, [...stop, absent], on('pre-upgrade')), 1);
    expect(await state()).toEqual(OWN_HELD);

    expectExit(await runPlan(ns, onFailure({ always: true }), on('failure')), 0);
    expect(await state()).toEqual(ALL_BACK);

    // A Job that never was has migrated nothing.
    expectExit(await runPlan(ns, [...stop, absent], on('pre-upgrade')), 1);
    expect(await state()).toEqual(ALL_BACK);
  },
);

test('a wait that fails in a Job of its own keeps the writers held on failure too', async ({ ns }) => {
  const { stop, wait, state } = await migrationScene(ns);
  const plan = [...stop, { ...wait, events: ['rollout'] }, { events: ['failure'], ...restore }];
  const codes = [];
  for (const event of ['pre-upgrade', 'rollout', 'failure']) codes.push((await runPlan(ns, plan, on(event))).code);
  expect([codes, await state()]).toEqual([[0, 1, 0], OWN_HELD]);
});

podTest("with the chart's RBAC, a new count of 0 stays, and an uninstall leaves no hold", async ({ ns }) => {
  const steps = [
    { events: ['pre-upgrade', 'pre-delete'], scaleDown: { release: 'shop' } },
    { events: ['post-upgrade'], ...restore },
  ];
  const web = withoutReplicas(idle('web'));
  const shop = app(3, ns);
  await shop.deploy([web, idle('old', { replicas: 2 })], { steps });
  await shop.deploy([web, idle('old', { replicas: 0 })], { steps });
  expect(await counts(ns)).toEqual({ web: 1, old: 0 });

  await shop.run(['uninstall', 'shop']);
  await eventually(async () => !(await holdsRecord(ns)), { timeout: 45_000 });
});

test.for(['finishes in failure', 'is deleted as it ends', 'is a pod'])(
  'a migration that %s keeps its writers held',
  async (shape, { ns }) => {
    const { stop, state } = await migrationScene(ns, shape === 'finishes in failure');
    const metadata = { namespace: ns, name: 'migrate' };
    let wait: object = { resources: ['jobs.batch'], for: shape === 'finishes in failure' ? 'finished' : 'ready' };
    if (shape === 'is a pod') {
      const spec = podSpec({ pod: { restartPolicy: 'Never', schedulerName: 'nobody' } });
      const pod = await api.create({ apiVersion: 'v1', kind: 'Pod', metadata, spec });
      await api.patch(pod, { status: { phase: 'Failed' } }, { subresource: 'status' });
      wait = { resources: ['pods'], for: 'jsonpath={.status.phase}=Succeeded' };
    }
    let isStopped = false;
    const proxy = await faultProxy({
      async hook({ isWrite, path }, forward) {
        isStopped ||= isWrite && path.endsWith('/scale');
        if (shape !== 'is deleted as it ends' || !isStopped || !path.endsWith('/jobs/migrate')) return 'pass';
        await forward();
        await api.remove({ apiVersion: 'batch/v1', kind: 'Job', metadata });
      },
    });

    const plan = [...stop, { wait: { ...wait, names: ['migrate'], timeout: '2s' } }, restore];
    const { stdout } = expectExit(
      await runPlan(ns, plan, { kubeconfig: proxy.kubeconfig, args: ['--release=shop'] }),
      1,
    );

    expect(await state()).toEqual(OWN_HELD);
    expect(stdout).toContain('start them with: chartsweep restore');
  },
);

test('a failed Job keeps the writers held on failure, though the wait for it never had its turn', async ({ ns }) => {
  const { stop, wait, state } = await migrationScene(ns);
  const plan = [...stop, { ...wait, events: ['post-upgrade'] }, { events: ['failure'], ...restore }];
  expectExit(await runPlan(ns, plan, on('pre-upgrade')), 0);

  expectExit(await runPlan(ns, plan, on('failure')), 0);

  expect(await state()).toEqual(OWN_HELD);
});

test("a workload with no release's mark is shared, beside a release that marks its own", async ({ ns }) => {
  const { wait, state } = await migrationScene(ns);
  await api.create(idle('cache', { ns, replicas: 2 }));
  const fail = (names: string[], ...args: string[]) =>
    runPlan(ns, [{ scaleDown: { names } }, wait], on('pre-upgrade', ...args));

  expectExit(await fail(['cache'], '--copy=shop-chartsweep'), 1);
  expect(await state()).toEqual({ ...ALL_BACK, cache: 2 });
  expectExit(await fail(['api', 'cache']), 1);
  expect(await state()).toEqual({ ...OWN_HELD, cache: 2 });
});

/** Helm takes a hook Job of no completions for a success at once, with no pod. */
const hookJob = (name: string, event: string, weight = 0) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name, annotations: { 'helm.sh/hook': event, 'helm.sh/hook-weight': String(weight) } },
  spec: { completions: 0, template: { spec: podSpec({ pod: { restartPolicy: 'Never' } }) } },
});

test('a failed migration that succeeds in a retry keeps nothing held when that upgrade fails otherwise', async ({
  ns,
}) => {
  const { stop, wait, state } = await migrationScene(ns);
  const plan = [...stop, { events: ['failure'], ...restore }];
  const shop = app(4, ns);
  await shop.deploy([]);
  expectExit(await runPlan(ns, [...stop, wait], on('pre-upgrade')), 1);
  expectExit(await runPlan(ns, plan, on('pre-upgrade')), 0);
  await shop.fail([hookJob('other', 'pre-upgrade'), hookJob('migrate', 'post-upgrade', 5)]);
  expectExit(await runPlan(ns, plan, on('failure')), 0);
  expect(await state()).toEqual(OWN_HELD);

  expectExit(await runPlan(ns, plan, on('pre-upgrade')), 0);
  await shop.fail([hookJob('migrate', 'pre-upgrade'), hookJob('other', 'post-upgrade', 5)]);
  expectExit(await runPlan(ns, plan, on('failure')), 0);
  expect(await state()).toEqual(ALL_BACK);
});

test('a count that Helm sets before a post-upgrade migration is warned of, before and after it fails', async ({
  ns,
}) => {
  const { wait } = await migrationScene(ns);
  const chart = [idle('counted', { replicas: 2 }), withoutReplicas(idle('free')), hookJob('after', 'post-upgrade')];
  const shop = app(3, ns);
  await shop.deploy(chart);
  const plan = [{ scaleDown: { names: ['counted', 'free'] } }, { ...wait, events: ['post-upgrade'] }, restore];

  const pre = expectExit(await runPlan(ns, plan, on('pre-upgrade')), 0);
  expect(pre.report.steps[0].warnings).toEqual([
    expect.stringMatching(/count for \S+ \S+\/counted, so .* hook after\./),
  ]);

  await shop.deploy(chart);
  const post = expectExit(await runPlan(ns, plan, on('post-upgrade')), 1);
  expect(post.stdout).toMatch(/counted is running.*kubectl scale deployments.apps\/counted -n \S+ --replicas 0/);
  expect(await counts(ns)).toMatchObject({ counted: 2, free: 0 });
});
