// A hold is never dropped in silence, and `holds` says what has become of each.
import pMap from 'p-map';
import { expect } from 'vitest';
import { app, counts, holdsRecord, idle, withoutReplicas } from '../support/app.ts';
import {
  api,
  chartsweep,
  eventually,
  expectExit,
  faultProxy,
  namespace,
  onCleanup,
  outcomes,
  runArgs,
  runPlan,
  startChartsweep,
  test,
  unique,
  untilRejected,
} from '../support/index.ts';
import { configMap, leastPrivileged } from '../support/state.ts';
import { statusesWritten } from '../support/workloads.ts';

const DOWN = { scaleDown: { all: true } };
const UP = { restore: { wait: false } };
const ENDLESS = { wait: { resources: ['configmaps'], names: ['never'], for: 'ready' } };
const scale = (workload, replicas) => api.patch(workload, { spec: { replicas } }, { subresource: 'scale' });
const holds = async (ns, options) =>
  expectExit(await chartsweep(['holds', '-n', ns, '-o', 'json'], options), 0).report.holds;
const warningsOf = ({ report }) => report.steps.flatMap(({ warnings = [] }) => warnings);

async function editHoldStore(ns, edit) {
  const record = await holdsRecord(ns);
  const state = JSON.parse(record.data['state.json']);
  await api.patch(record, { data: { 'state.json': JSON.stringify({ ...state, holds: state.holds.map(edit) }) } });
}

test.for([
  ['set to another count', (workload) => scale(workload, 1), 'overridden', 1],
  ['deleted', (workload) => api.remove(workload), 'gone', undefined],
  ['re-created', (workload) => api.remove(workload).then(() => api.create(workload)), 'gone', 3],
])(
  'a held workload that is %s is shown so, and restore warns with its count',
  async ([, change, state, live], { ns }) => {
    const workload = idle('api', { ns, replicas: 3 });
    await api.create(workload);
    await runPlan(ns, [DOWN]);
    expect(await holds(ns)).toMatchObject([{ state: 'held', replicas: 3, live: 0 }]);
    await change(workload);

    expect((await holds(ns)).map((it) => [it.state, it.replicas, it.live])).toEqual([[state, 3, live]]);
    for (const args of [['--dry-run'], []]) {
      const result = expectExit(await runPlan(ns, [UP], { args }), 0);
      expect(result.report.steps[0].objects[0].message).toContain('its count was 3');
      expect(warningsOf(result)).toEqual([expect.stringMatching(/api is dropped.*its count was 3/)]);
    }
  },
);

test('the count of a workload that is raised while its pods end is in the report', async ({ ns }) => {
  const workload = await api.create(idle('api', { ns, replicas: 3 }));
  const proxy = await faultProxy({
    async hook({ path }, forward) {
      if (path.endsWith('/scale') && (await forward()).status === 200) await scale(workload, 1);
    },
  });
  const result = expectExit(await runPlan(ns, [DOWN], proxy), 1);
  expect(warningsOf(result)).toContainEqual(expect.stringContaining('its count was 3'));
});

test('a count that a forced upgrade resets is told by whichever step drops it', async ({ ns }) => {
  const [shop, chart] = [app(3, ns), ['a', 'b'].map((name) => withoutReplicas(idle(name)))];
  await shop.deploy(chart);
  for (const name of ['a', 'b']) await scale(idle(name, { ns }), 4);
  await runPlan(ns, { name: 'shop', steps: [DOWN] });
  await statusesWritten(ns);
  await shop.deploy(chart, { args: ['--force'] });

  // The first scale-down meets a conflict, by when the record has been replaced.
  const proxy = await faultProxy({
    async hook({ method, path }) {
      if (method === 'PATCH' && path.endsWith('/a/scale'))
        await api.patch(idle('a', { ns }), { metadata: { labels: { seen: 'true' } } });
    },
  });

  const steps = [{ scaleDown: { names: ['a'] } }, UP];
  const result = expectExit(await runPlan(ns, { name: 'shop', steps }, proxy), 0);

  expect(warningsOf(result)).toEqual([
    expect.stringMatching(/a was held from 4.*come back to 1/),
    expect.stringMatching(/b is dropped.*its count was 4/),
  ]);
});

test("the record of a deleted workload is dropped by the next run that writes its hold store, even another holder's", async ({
  ns,
}) => {
  const [old] = await Promise.all(['old', 'held', 'api'].map((name) => api.create(idle(name, { ns, replicas: 2 }))));
  await runPlan(ns, { name: 'uninstalled', steps: [{ scaleDown: { names: ['old', 'held'] } }] });
  await api.remove(old);

  const result = expectExit(await runPlan(ns, [{ scaleDown: { names: ['api'] } }]), 0);

  expect(outcomes(result.report)).toEqual({ api: 'scaled/held', old: 'absent/not-found' });
  expect(warningsOf(result)).toEqual([expect.stringContaining('its count was 2')]);
  expect((await holds(ns)).map(({ name }) => name).sort()).toEqual(['api', 'held']);
});

test('a workload that may not be read is neither shown as gone nor dropped', async ({ ns }) => {
  for (const name of ['theirs', 'api']) await api.create(idle(name, { ns, replicas: 2 }));
  await runPlan(ns, { name: 'other', steps: [{ scaleDown: { names: ['theirs'] } }] });
  const plan = [{ scaleDown: { names: ['api'] } }, UP];
  const options = { kubeconfig: await leastPrivileged(ns, plan) };

  await eventually(async () => expectExit(await runPlan(ns, plan, options), 0));

  // This account may not read the hold store of fields either, so the listing is not whole.
  const listed = expectExit(await chartsweep(['holds', '-n', ns, '-o', 'json'], options), 1).report.holds;
  expect(listed).toMatchObject([{ name: 'theirs', state: 'held' }]);
  expect(listed).not.toHaveProperty('0.live');
});

test('a restore that leaves a workload held by others warns', async ({ ns }) => {
  await api.create(idle('shared', { ns, replicas: 2 }));
  await runPlan(ns, { name: 'other', steps: [DOWN] });
  expect(warningsOf(expectExit(await runPlan(ns, [DOWN, UP]), 0))).toEqual([
    expect.stringContaining(`still held by ${ns}/other`),
  ]);
});

test.for([
  ['sets 0', (workload) => scale(workload, 0), 1, 'failed/scaled-back-down'],
  ['deletes it', (workload) => api.remove(workload), 1, 'failed/not-found'],
  ['holds it', ({ metadata }) => runPlan(metadata.namespace, { name: 'other', steps: [DOWN] }), 0, 'restored/released'],
])(
  'when someone %s while restore waits for readiness, the report says so',
  async ([, interfere, code, outcome], { ns }) => {
    const workload = await api.create(idle('api', { ns, replicas: 2 }));
    await runPlan(ns, [DOWN]);
    const job = startChartsweep(runArgs(ns), { plan: [{ restore: {} }] });
    await job.waitForLog('its count is back');

    await interfere(workload);

    const result = expectExit(await job.result, code);
    expect(outcomes(result.report)).toEqual({ api: outcome });
    expect(warningsOf(result)).toEqual(code ? [] : [expect.stringContaining(`${ns}/other now holds it`)]);
  },
);

test.for([
  ['ahead, before it began', '29990101-000000-0000000', true, 2],
  ['behind, after it began', '20010101-000000-0000000', false, 0],
])(
  'a stopped run goes by what it has seen of a hold that was taken by a clock far %s',
  async ([, run, before, count], { ns }) => {
    await api.create(idle('api', { ns, replicas: 2 }));
    async function take() {
      await runPlan(ns, [DOWN]);
      await editHoldStore(ns, (hold) => ({ ...hold, holders: hold.holders.map((claim) => ({ ...claim, run })) }));
    }
    if (before) await take();
    const job = startChartsweep(runArgs(ns), { plan: [ENDLESS, UP] });
    await job.waitForLog('waiting for ConfigMap');
    if (!before) await take();

    job.child.kill('SIGTERM');

    expectExit(await job.result, 1);
    expect(await counts(ns)).toEqual({ api: count });
  },
);

test.for([['restore', '--all', '--no-wait'], ['run']])(
  'a hold that has lost its holders is listed, and released by %s',
  async (args, { ns }) => {
    await api.create(idle('api', { ns, replicas: 2 }));
    await runPlan(ns, [DOWN]);
    await editHoldStore(ns, (hold) => ({ ...hold, holders: [] }));
    expect(await holds(ns)).toMatchObject([{ name: 'api', replicas: 2, holder: '(nobody)' }]);

    expectExit(await chartsweep([...args, '-n', ns], { plan: [UP] }), 0);

    expect([await counts(ns), await holdsRecord(ns)]).toEqual([{ api: 2 }, undefined]);
  },
);

test("a holder's restore across namespaces leaves a hold with no holders where it has taken none", async ({ ns }) => {
  const [other, name] = [await namespace(), unique('api')];
  await Promise.all(
    [idle('api', { ns: other, replicas: 2 }), idle(name, { ns, replicas: 2 })].map((it) => api.create(it)),
  );
  await runPlan(other, [DOWN]);
  await editHoldStore(other, (hold) => ({ ...hold, holders: [] }));

  expectExit(await runPlan(ns, [{ scaleDown: { allNamespaces: true, names: [name] } }, UP]), 0);
  expectExit(await chartsweep(['restore', '--holder', unique('holder'), '-A', '-n', ns]), 0);

  expect([await counts(ns), await counts(other)]).toEqual([{ [name]: 2 }, { api: 0 }]);
});

test('a namespace that is being deleted is passed over with a warning', async ({ ns }) => {
  const labels = { team: unique('team') };
  const [living, dying] = [await namespace({ labels }), await namespace({ labels })];
  await api.create(idle('api', { ns: living, replicas: 2 }));
  const doomed = await api.create(idle('doomed', { ns: dying, replicas: 2, finalizers: ['example.test/slow'] }));
  onCleanup(() => api.patch(doomed, { metadata: { finalizers: null } }));
  await api.remove({ apiVersion: 'v1', kind: 'Namespace', name: dying });
  await untilRejected(() => api.create(configMap(dying, unique('probe'))), 'being terminated');

  const result = expectExit(await runPlan(ns, [{ scaleDown: { namespaceSelector: labels, all: true } }]), 0);

  expect(outcomes(result.report)).toEqual({ api: 'scaled/held', doomed: 'kept/terminating' });
  expect(warningsOf(result)).toEqual([expect.stringContaining(`${dying}/doomed`)]);
});

test('after SIGTERM, holds in 60 namespaces are released side by side', async ({ ns }) => {
  const labels = { team: unique('team') };
  const places = await pMap(Array.from({ length: 60 }), () => namespace({ labels }), { concurrency: 6 });
  await pMap(places, (place) => api.create(idle('api', { ns: place, replicas: 2, labels })), { concurrency: 6 });
  const proxy = await faultProxy();
  const plan = [
    { scaleDown: { namespaceSelector: labels, selector: labels, resources: ['deployments.apps'] } },
    ENDLESS,
  ];
  const job = startChartsweep(runArgs(ns), { plan, kubeconfig: proxy.kubeconfig });
  await job.waitForLog('waiting for ConfigMap');
  proxy.hook = () => new Promise((resolve) => setTimeout(resolve, 150));

  job.child.kill('SIGTERM');

  expectExit(await job.result, 1);
  const workloads = await api.list('apps/v1', 'Deployment', { labelSelector: `team=${labels.team}` });
  expect(workloads.map(({ spec }) => spec.replicas)).toEqual(places.map(() => 2));
});
