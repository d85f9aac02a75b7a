import { expect } from 'vitest';
import { counts, holdsRecord, idle } from '../support/app.ts';
import {
  api,
  chartsweep,
  createCrd,
  deployment,
  eventually,
  expectExit,
  faultProxy,
  installKeda,
  type Manifest,
  namespace,
  outcomes,
  podSpec,
  podTest,
  ready,
  runArgs,
  runPlan,
  runThoroughly,
  startChartsweep,
  statefulSet,
  test,
  unique,
} from '../support/index.ts';

const DOWN = { scaleDown: { all: true } };
const UP = { restore: { wait: false } };
const FAIL = { wait: { resources: ['configmaps'], names: ['never'], for: 'ready' }, timeout: '0s' };
const scale = (workload: Manifest, replicas: number, fieldManager = 'someone') =>
  api.patch(workload, { spec: { replicas } }, { subresource: 'scale', fieldManager });
const holds = async (...args: string[]) =>
  JSON.parse((await chartsweep(['holds', '-o', 'json', ...args])).stdout).holds;

test('workloads at 3 and 0, scaled down twice and restored twice, end at 3 and 0 with no record', async ({ ns }) => {
  await api.create(idle('three', { ns, replicas: 3, labels: { tier: 'api' } }));
  await api.create(statefulSet(ns, 'zero', { replicas: 0, labels: { tier: 'api' } }));
  await api.create(idle('bystander', { ns, replicas: 2 }));

  const down = await runThoroughly(ns, [{ scaleDown: { selector: 'tier=api' } }]);
  expect(outcomes(down.report)).toEqual({ three: 'scaled/held', zero: 'unchanged/held' });
  expect(down.writes).toEqual([`PATCH /apis/apps/v1/namespaces/${ns}/deployments/three/scale`]);
  expect(await holds('-n', ns)).toMatchObject([
    { kind: 'Deployment', name: 'three', replicas: 3, holder: `${ns}/default` },
    { kind: 'StatefulSet', name: 'zero', replicas: 0 },
  ]);

  expect(outcomes((await runThoroughly(ns, [UP])).report)).toEqual({
    three: 'restored/released',
    zero: 'unchanged/released',
  });
  expect([await counts(ns), await counts(ns, 'StatefulSet')]).toEqual([{ three: 3, bystander: 2 }, { zero: 0 }]);
  expect(await holdsRecord(ns)).toBeUndefined();
});

test('a dry run of a scale-down and its restore reports both', async ({ ns }) => {
  await api.create(idle('api', { ns, replicas: 3 }));
  const { report } = await runPlan(ns, [DOWN, UP], { args: ['--dry-run'] });
  expect(report.steps.map(({ objects }) => objects.map(({ message }) => message))).toEqual([
    ['from 3 to 0'],
    ['from 0 to 3'],
  ]);
  expect([await counts(ns), await holdsRecord(ns)]).toEqual([{ api: 3 }, undefined]);
});

test('a count that someone sets during a hold is left, and is the one that the next scale-down records', async ({
  ns,
}) => {
  const workload = await api.create(idle('api', { ns, replicas: 3 }));
  await runPlan(ns, [DOWN]);
  await scale(workload, 5);

  expect(outcomes((await runThoroughly(ns, [UP])).report)).toEqual({ api: 'unchanged/changed-since' });
  expect([await counts(ns), await holdsRecord(ns)]).toEqual([{ api: 5 }, undefined]);

  await runPlan(ns, [DOWN]);
  expect(await holds('-n', ns)).toMatchObject([{ replicas: 5 }]);
  await scale(workload, 7);
  await runPlan(ns, [DOWN, UP]);
  expect(await counts(ns)).toEqual({ api: 7 });
});

test('a workload that several releases hold at the same instant comes back with the last of them', async ({ ns }) => {
  await api.create(idle('shared', { ns, replicas: 3 }));
  const holders = await Promise.all([namespace(), namespace(), namespace()]);
  const steps = [{ scaleDown: { namespace: ns, all: true } }, UP];
  // No run may write its hold until all have read the hold store, so they do collide.
  let arrived = 0;
  const proxy = await faultProxy({
    async hook({ path, isWrite }) {
      if (isWrite && path.endsWith('chartsweep-holds') && ++arrived <= 3) await eventually(() => arrived >= 3);
    },
  });
  const on = async (event: string, holder: string) =>
    expectExit(await runPlan(holder, steps, { args: ['--event', event], kubeconfig: proxy.kubeconfig }), 0);

  await Promise.all(holders.map((holder) => on('pre-upgrade', holder)));
  expect((await holds('-n', ns)).map(({ replicas }) => replicas)).toEqual([3, 3, 3]);

  expect(outcomes((await on('post-upgrade', holders[0])).report)).toEqual({ shared: 'kept/held' });
  expect(await counts(ns)).toEqual({ shared: 0 });
  await Promise.all(holders.slice(1).map((holder) => on('post-upgrade', holder)));
  expect([await counts(ns), await holdsRecord(ns)]).toEqual([{ shared: 3 }, undefined]);
});

test("a hold that is taken while the last holder's scale-up is on its way wins", async ({ ns }) => {
  await api.create(idle('shared', { ns, replicas: 3 }));
  await runPlan(ns, { name: 'first', steps: [DOWN] });
  let second: Promise<unknown> | undefined;
  const proxy = await faultProxy({
    async hook({ path }) {
      if (path.endsWith('/scale'))
        second ??= runPlan(ns, { name: 'second', steps: [DOWN] }).then((result) => expectExit(result, 0));
      await second;
    },
  });

  expectExit(await runPlan(ns, { name: 'first', steps: [UP] }, { kubeconfig: proxy.kubeconfig }), 0);

  expect([await counts(ns), await holds('-n', ns)]).toMatchObject([
    { shared: 0 },
    [{ holder: `${ns}/second`, replicas: 3 }],
  ]);
});

test('a StatefulSet that would lose its claims is refused before any workload changes', async ({ ns }) => {
  await api.create(idle('api', { ns, replicas: 3 }));
  const spec = { persistentVolumeClaimRetentionPolicy: { whenScaled: 'Delete' } };
  await api.create(statefulSet(ns, 'db', { spec, pod: { nodeSelector: { no: 'node' } } }));
  const steps = [{ scaleDown: { names: ['api'] } }, DOWN];

  const { report, writes } = await runThoroughly(ns, steps);

  expect([report.status, outcomes(report), writes]).toEqual(['refused', { db: 'refused/volume-loss' }, []]);
  expect(report.steps[1].message).toMatch(/StatefulSet .*\/db: it would lose its volumes .*allow: \[volume-loss\]/);
  expect(await holdsRecord(ns)).toBeUndefined();
  expectExit(await runPlan(ns, [{ ...DOWN, allow: ['volume-loss'] }]), 0);
  expect(await counts(ns, 'StatefulSet')).toEqual({ db: 0 });
});

test('KEDA is paused at 0 and put back exactly, with no trace of our field manager', async ({ ns }) => {
  const { apiVersion, kind } = await installKeda();
  const PAUSED = 'autoscaling.keda.sh/paused-replicas';
  for (const [name, annotations] of Object.entries({
    active: undefined,
    paused: { [PAUSED]: '2' },
    bystander: undefined,
  })) {
    await api.create(idle(name, { ns, replicas: 2 }));
    await api.create({
      apiVersion,
      kind,
      metadata: { namespace: ns, name: `${name}-scaler`, annotations },
      spec: { scaleTargetRef: { name } },
    });
  }
  const scalers = () => api.list(apiVersion, kind, { namespace: ns });
  const pauses = async () => (await scalers()).map(({ metadata }) => metadata.annotations?.[PAUSED]);

  const down = await runThoroughly(ns, [{ scaleDown: { names: ['active', 'paused'] } }]);
  expect(outcomes(down.report)).toMatchObject({
    'active-scaler': 'patched/keda-paused',
    'paused-scaler': 'patched/keda-paused',
  });
  expect(await pauses()).toEqual(['0', undefined, '0']);

  await runThoroughly(ns, [UP]);
  expect([await pauses(), await counts(ns)]).toEqual([
    [undefined, undefined, '2'],
    { active: 2, paused: 2, bystander: 2 },
  ]);
  expect(
    (await scalers()).flatMap(({ metadata }) => metadata.managedFields?.map(({ manager }) => manager)),
  ).not.toContain('chartsweep');
});

test('a workload that something scales back up fails the step, naming the field manager', async ({ ns }) => {
  const workload = await api.create(idle('api', { ns, replicas: 3 }));
  await api.create(idle('worker', { ns, replicas: 2 }));
  const proxy = await faultProxy({
    async hook({ path }, forward) {
      if (!path.endsWith('/api/scale') || (await forward()).status !== 200) return;
      await api.apply(
        { ...idle('api', { ns }), spec: { ...workload.spec, replicas: 3 } },
        { fieldManager: 'argocd-controller' },
      );
    },
  });

  const { report } = expectExit(await runPlan(ns, [DOWN], { kubeconfig: proxy.kubeconfig }), 1);

  expect(report.steps[0]).toMatchObject({
    reason: 'scaled-back-up',
    message: expect.stringContaining('"argocd-controller"'),
  });
  expect([await counts(ns), await holdsRecord(ns)]).toEqual([{ api: 3, worker: 2 }, undefined]);
});

podTest(
  "it waits for a terminating pod, ignores a Job's pod with the same labels, and names what is left",
  async ({ ns }) => {
    // This pod ignores SIGTERM, so it stays until the test removes it.
    const stubborn = { pod: { terminationGracePeriodSeconds: 600 }, container: { command: ['/bin/sleep', '600'] } };
    await ready(await api.create(deployment(ns, 'api', stubborn)));
    const [pod] = await api.list('v1', 'Pod', { namespace: ns });
    const template = { metadata: { labels: { workload: 'api' } }, spec: podSpec({ pod: { restartPolicy: 'Never' } }) };
    await api.create({
      apiVersion: 'batch/v1',
      kind: 'Job',
      metadata: { namespace: ns, name: 'hook' },
      spec: { template },
    });
    await eventually(async () => expect(await api.list('v1', 'Pod', { namespace: ns })).toHaveLength(2));

    const timedOut = expectExit(await runPlan(ns, { restoreOnFailure: false, steps: [{ ...DOWN, timeout: '4s' }] }), 1);
    expect(timedOut.report.steps[0].objects).toMatchObject([{ name: 'api', outcome: 'failed', reason: 'pods-remain' }]);
    expect(timedOut.report.steps[0].message).toContain(pod.metadata.name);

    const job = startChartsweep(runArgs(ns), { plan: [DOWN] });
    await job.waitForLog(pod.metadata.name);
    await api.remove(pod, { gracePeriodSeconds: 0 });
    expectExit(await job.result, 0);
    expect(
      (await api.list('v1', 'Pod', { namespace: ns })).map(({ metadata }) => metadata.labels?.['job-name']),
    ).toEqual(['hook']);
  },
);

test('a timed-out hook that gets SIGTERM releases its own holds, and not those that its retry has taken', async ({
  ns,
}) => {
  await api.create(idle('api', { ns, replicas: 3 }));
  await api.create(idle('worker', { ns, replicas: 2 }));
  const stale = startChartsweep(runArgs(ns), { plan: [DOWN, { ...FAIL, timeout: '5m' }, UP] });
  await stale.waitForLog('waiting for ConfigMap');
  expectExit(await runPlan(ns, [{ scaleDown: { names: ['api'] } }]), 0);

  stale.child.kill('SIGTERM');

  expect(expectExit(await stale.result, 1).report.steps[1].reason).toBe('terminated');
  expect(await counts(ns)).toEqual({ api: 0, worker: 2 });
  expect(await holds('-n', ns)).toMatchObject([{ name: 'api', replicas: 3 }]);
});

test.for([
  [undefined, 3],
  [false, 0],
])('with restoreOnFailure: %s, a failed run leaves the count at %i', async ([restoreOnFailure, count], { ns }) => {
  await api.create(idle('api', { ns, replicas: 3 }));
  const { report } = expectExit(await runPlan(ns, { restoreOnFailure, steps: [DOWN, FAIL, DOWN] }), 1);
  expect(report.steps.map(({ status }) => status)).toEqual([
    'succeeded',
    'failed',
    'not-run',
    ...(count ? ['succeeded'] : []),
  ]);
  expect(await counts(ns)).toEqual({ api: count });
});

test('anything with a scale subresource is held and restored', async ({ ns }) => {
  const [{ apiVersion, kind, resource }, plain] = await Promise.all([createCrd({ scale: true }), createCrd()]);
  const widget = await api.create({ apiVersion, kind, metadata: { namespace: ns, name: 'w' }, spec: { replicas: 4 } });
  await api.create({ apiVersion: plain.apiVersion, kind, metadata: { namespace: ns, name: 'w' } });

  expect(outcomes((await runThoroughly(ns, [{ scaleDown: { resources: [resource], all: true } }])).report)).toEqual({
    w: 'scaled/held',
  });
  expect((await api.get(widget))?.spec).toEqual({ replicas: 0 });
  // The edit role could not scale it, so the plan has to name its type.
  expect(outcomes((await runPlan(ns, [{ restore: {} }])).report)).toEqual({ w: 'refused/not-in-plan' });
  const start = [{ restore: { resources: [resource] } }];
  expect(outcomes((await runThoroughly(ns, start)).report)).toEqual({ w: 'restored/released' });
  expect((await api.get(widget))?.spec).toEqual({ replicas: 4 });

  const refused = await runPlan(ns, [{ scaleDown: { resources: [plain.resource], all: true } }]);
  expect([refused.code, refused.report.steps[0].reason]).toEqual([3, 'not-scalable']);
});

test('marked workloads are kept, controlled ones refused, and an empty selection is a warning', async ({ ns }) => {
  const { metadata } = await api.create(idle('excluded', { ns, annotations: { 'downscaler/exclude': 'true' } }));
  await api.create(idle('ours', { ns, annotations: { 'chartsweep/keep': 'true' } }));
  const ownerReferences = [
    { apiVersion: 'apps/v1', kind: 'Deployment', name: metadata.name, uid: metadata.uid, controller: true },
  ];
  await api.create(idle('operated', { ns, ownerReferences }));

  const refused = expectExit(await runThoroughly(ns, [DOWN]), 3);
  expect(outcomes(refused.report)).toEqual({
    excluded: 'kept/keep',
    ours: 'kept/keep',
    operated: 'refused/controlled',
  });

  const { report } = expectExit(
    await runPlan(ns, [{ ...DOWN, allow: ['controlled'] }, { scaleDown: { selector: 'no=match' } }]),
    0,
  );
  expect(report.steps[1].warnings).toEqual(['The selection matches nothing.']);
  expect([await counts(ns), (await holds('-n', ns)).length]).toEqual([{ excluded: 1, ours: 1, operated: 0 }, 1]);
});

test('across namespaces it passes over protected ones, and restore goes by the record and not by labels or marks', async ({
  ns,
}) => {
  const labels = { team: unique('team') };
  const [first, second, guarded] = await Promise.all([
    namespace({ labels }),
    namespace({ labels }),
    namespace({ labels, prefix: 'prod' }),
  ]);
  const places = [first, second, guarded, ns];
  const [workload] = await Promise.all(
    places.map((place) => api.create(idle('api', { ns: place, replicas: 2, labels }))),
  );
  const everywhere = async () => (await Promise.all(places.map((place) => counts(place)))).map((it) => it.api);
  const plan = {
    protectedNamespaces: ['prod-*'],
    steps: [{ scaleDown: { namespaceSelector: labels, selector: labels } }, UP],
  };

  const { report } = await runThoroughly(ns, plan, { args: ['--event', 'pre-upgrade'] });
  expect(report.steps[0].objects.find((it) => it.namespace === guarded)).toMatchObject({
    outcome: 'kept',
    reason: 'protected-namespace',
  });
  expect(await everywhere()).toEqual([0, 0, 2, 2]);

  await api.patch(workload, { metadata: { labels: { team: null }, annotations: { 'chartsweep/keep': 'true' } } });
  await api.patch({ apiVersion: 'v1', kind: 'Namespace', name: second }, { metadata: { labels: { team: null } } });
  expectExit(await runThoroughly(ns, plan, { args: ['--event', 'post-upgrade'] }), 0);
  expect(await everywhere()).toEqual([2, 2, 2, 2]);

  const refused = expectExit(await runPlan(guarded, { ...plan, steps: [DOWN] }), 3);
  expect(outcomes(refused.report)).toEqual({ api: 'refused/protected-namespace' });
});

test("the restore command releases one holder's holds, or all of them", async ({ ns }) => {
  for (const name of ['a', 'b']) await api.create(idle(name, { ns, replicas: 2 }));
  const [one, other] = [unique('holder'), unique('holder')];
  await runPlan(ns, [{ scaleDown: { names: ['a'], holder: one } }, { scaleDown: { names: ['b'], holder: other } }]);
  const restore = (...args: string[]) => chartsweep(['restore', '--no-wait', '-n', ns, ...args]);
  expect((await chartsweep(['holds', '-n', ns])).stdout).toMatch(
    new RegExp(`Deployment ${ns}/a +2 +held +${one} +20\\d\\d-`),
  );

  expectExit(await restore(), 2);
  expect((await restore('--holder', 'mistyped')).stdout).toContain(one);
  expectExit(await restore('--all', '--dry-run'), 0);
  expect(await counts(ns)).toEqual({ a: 0, b: 0 });

  expectExit(await restore('--holder', one, '-A'), 0);
  expect(await counts(ns)).toEqual({ a: 2, b: 0 });
  expect((await holds('-A')).filter((hold) => hold.namespace === ns)).toMatchObject([{ holder: other }]);
  expectExit(await restore('--all'), 0);
  expect([await counts(ns), await holdsRecord(ns)]).toEqual([{ a: 2, b: 2 }, undefined]);
});

test('restore waits for readiness, except on a rollback, and the count stays back if that times out', async ({
  ns,
}) => {
  await api.create(idle('api', { ns, replicas: 2 }));
  const plan = [DOWN, { restore: {}, timeout: '4s' }];

  const { report } = expectExit(await runPlan(ns, plan), 1);
  expect(report.steps[1].message).toContain('its count is back');
  expect([await counts(ns), await holdsRecord(ns)]).toEqual([{ api: 2 }, undefined]);

  await runPlan(ns, [DOWN]);
  expect((await runPlan(ns, plan, { args: ['--event', 'post-rollback'] })).report.status).toBe('succeeded');
  expect(await counts(ns)).toEqual({ api: 2 });
});
