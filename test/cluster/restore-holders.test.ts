// Whose holds a restore ends, and that it ends them all or fails.
import { expect } from 'vitest';
import { counts, holdsRecord, idle } from '../support/app.ts';
import {
  api,
  chartsweep,
  eventually,
  expectExit,
  faultProxy,
  helm,
  namespace,
  outcomes,
  parentChart,
  replicasOf,
  runPlan,
  test,
  unique,
} from '../support/index.ts';
import { cronJob, fieldStore, specOf } from '../support/pausable.ts';
import { configMap, leastPrivileged } from '../support/state.ts';

const restore = { restore: { wait: false } };
const on = (event: string, ...more: string[]) => ({ args: ['--event', event, ...more] });

async function withLeastRbac(ns: string, plan: object) {
  const kubeconfig = await leastPrivileged(ns, plan, unique('job'));
  // The server's authorizer learns of new roles a moment late.
  await eventually(async () =>
    expect((await runPlan(ns, plan, { kubeconfig, args: ['--dry-run'] })).stdout).not.toContain('Missing permission'),
  );
  return kubeconfig;
}

/** Runs the command that a text gives. */
const paste = (text: string) =>
  chartsweep([...text.slice(text.lastIndexOf('run: chartsweep ')).split(' ').slice(2), '--no-wait']);

test.for([
  ['two plans with no name', [], []],
  ['two copies of the chart in a release', ['--release=shop', '--copy=shop-a'], ['--release=shop', '--copy=shop-b']],
] as const)('%s are two holders', async ([, first, second], { ns }) => {
  await Promise.all(['a', 'b', 'server'].map((name) => api.create(idle(name, { ns, replicas: 2 }))));
  const run = async (own: 'a' | 'b', event: string) => {
    const plan = [{ scaleDown: { names: [own, 'server'] } }, restore];
    expectExit(await runPlan(ns, plan, on(event, ...(own === 'a' ? first : second))), 0);
  };
  await run('a', 'pre-upgrade');
  await run('b', 'pre-upgrade');

  await run('a', 'post-upgrade');
  expect(await counts(ns)).toEqual({ a: 2, b: 0, server: 0 });
  await run('b', 'post-upgrade');
  expect([await counts(ns), await holdsRecord(ns)]).toEqual([{ a: 2, b: 2, server: 2 }, undefined]);
});

test('a start plan of only restore ends all that a stop plan holds, whose report gives the command', async ({ ns }) => {
  const elsewhere = await namespace();
  const [nightly] = await Promise.all([
    api.create(cronJob(ns, 'nightly')),
    api.create(idle('web', { ns, replicas: 2 })),
    api.create(idle('server', { ns: elsewhere, replicas: 3 })),
  ]);
  const own = { scaleDown: { resources: ['deployments.apps', 'cronjobs.batch'], all: true } };
  const start = [restore];

  const { stdout } = expectExit(await chartsweep(['run', '-n', ns], { plan: [own] }), 0);
  const lastLine = stdout.trimEnd().split('\n').at(-1) ?? '';
  expectExit(await paste(lastLine), 0);
  expect([await specOf(nightly), await counts(ns)]).toEqual([nightly.spec, { web: 2 }]);

  expectExit(await runPlan(ns, [own]), 0);
  expectExit(await runPlan(ns, start, { kubeconfig: await withLeastRbac(ns, start) }), 0);
  expect([await specOf(nightly), await counts(ns), await fieldStore(ns)]).toEqual([
    nightly.spec,
    { web: 2 },
    undefined,
  ]);

  expectExit(await runPlan(ns, [{ scaleDown: { namespace: elsewhere, all: true } }]), 0);
  expectExit(await runPlan(ns, start), 0);
  expect(await counts(elsewhere)).toEqual({ server: 3 });
});

test('a restore ends the holds of a step that the plan has dropped, or fails with the command', async ({ ns }) => {
  const shared = await namespace();
  await api.create(idle('web', { ns, replicas: 2 }));
  const server = await api.create(idle('server', { ns: shared, replicas: 3 }));
  const later = { name: 'shop', steps: [{ scaleDown: { names: ['web'] } }, restore] };
  const earlier = { ...later, steps: [{ scaleDown: { namespace: shared, names: ['server'] } }, ...later.steps] };
  const kubeconfig = await withLeastRbac(ns, later);
  const asHook = () => runPlan(ns, later, { kubeconfig, ...on('post-upgrade') });

  expectExit(await runPlan(ns, earlier, on('pre-upgrade')), 0);
  expectExit(await runPlan(ns, later, on('post-upgrade')), 0);
  expect(await replicasOf(server)).toBe(3);
  expectExit(await asHook(), 0);

  expectExit(await runPlan(ns, earlier, on('pre-upgrade')), 0);
  expectExit(await asHook(), 1);
  const { report } = expectExit(await asHook(), 1);
  expect([await counts(ns), await replicasOf(server)]).toEqual([{ web: 2 }, 0]);
  expectExit(await paste(String(report.steps[0].message)), 0);
  expect(await replicasOf(server)).toBe(3);
  expectExit(await asHook(), 0);
});

test('where the holds that it took are damaged, a restore brings back the rest, and fails', async ({ ns }) => {
  const damaged = await namespace();
  const labels = { of: ns };
  for (const place of [ns, damaged]) await api.create(idle('web', { ns: place, replicas: 2, labels }));
  const across = [{ scaleDown: { allNamespaces: true, selector: labels } }, restore];
  const named = [...[ns, damaged].map((it) => ({ scaleDown: { namespace: it, names: ['web'] } })), restore];
  expectExit(await runPlan(ns, { name: 'shop', steps: across }, on('pre-upgrade')), 0);
  await api.patch(configMap(damaged, 'chartsweep-holds'), { data: { 'state.json': '{' } });

  for (const steps of [across, named]) {
    const { report } = expectExit(await runPlan(ns, { name: 'shop', steps }, on('post-upgrade')), 1);
    expect(report.steps[0].message).toContain(`${damaged}/chartsweep-holds`);
    expect(await counts(ns)).toEqual({ web: 2 });
    expectExit(await runPlan(ns, { name: 'shop', steps: named.slice(0, 1) }), 0);
  }
  expectExit(await chartsweep(['restore', '--all', '-n', damaged]), 1);
});

test("a cluster-scoped object's field is held from one namespace at a time", async ({ ns }) => {
  const other = await namespace();
  const name = unique('class');
  const scheduling = { nodeSelector: { pool: 'a' } };
  const handler = await api.create({
    ...{ apiVersion: 'node.k8s.io/v1', kind: 'RuntimeClass', metadata: { name } },
    ...{ handler: 'none', scheduling },
  });
  const holding = (set: object) => [
    { hold: { resources: ['runtimeclasses.node.k8s.io'], names: [name], set } },
    restore,
  ];
  const pool = holding({ '/scheduling/nodeSelector/pool': 'none' });
  const label = holding({ '/metadata/labels/held': 'yes' });
  expectExit(await runPlan(ns, pool, on('pre-upgrade')), 0);

  for (const plan of [pool, holding({ '/scheduling': null })]) {
    const { report } = expectExit(await runPlan(other, plan, on('pre-upgrade')), 3);
    expect(report.steps[0]).toMatchObject({ reason: 'held', message: expect.stringContaining(`namespace ${ns}`) });
  }
  expectExit(await runPlan(other, label, on('pre-upgrade')), 0);

  expect(outcomes(expectExit(await runPlan(ns, pool, on('post-upgrade')), 0).report)).toEqual({
    [name]: 'restored/released',
  });
  expectExit(await runPlan(other, label, on('post-upgrade')), 0);
  const back = await api.get(handler);
  expect([back?.scheduling, back?.metadata.labels, back?.metadata.annotations]).toEqual([
    scheduling,
    undefined,
    undefined,
  ]);
});

test('the holds that were taken for an uninstall go with their objects', async ({ ns }) => {
  const objects = await Promise.all([api.create(idle('web', { ns })), api.create(cronJob(ns, 'nightly'))]);
  const scaleDown = { resources: ['deployments.apps', 'cronjobs.batch'], all: true };
  expectExit(await runPlan(ns, [{ events: ['pre-delete'], scaleDown }], on('pre-delete')), 0);
  // The uninstall may yet fail.
  expect((await chartsweep(['holds', '-n', ns, '-o', 'json'])).report.holds).toHaveLength(2);

  await Promise.all(objects.map((it) => api.remove(it)));

  await eventually(async () => !(await holdsRecord(ns)) && !(await fieldStore(ns)), { timeout: 45_000 });
});

test('a hold that is released just before its write is recorded again', async ({ ns }) => {
  await api.create(idle('web', { ns, replicas: 3 }));
  const proxy = await faultProxy({
    async hook({ isWrite, path }) {
      if (isWrite && path.endsWith('/scale')) await chartsweep(['restore', '--all', '--no-wait', '-n', ns]);
      return 'pass' as const;
    },
  });
  expectExit(await runPlan(ns, [{ scaleDown: { names: ['web'] } }], proxy), 0);
  expect(await counts(ns)).toEqual({ web: 0 });

  expectExit(await runPlan(ns, [restore]), 0);
  expect(await counts(ns)).toEqual({ web: 3 });
});

test('a restore with a mistake in its name or selection fails, and one that leaves a part says so', async ({ ns }) => {
  await Promise.all(['api', 'worker'].map((name) => api.create(idle(name, { ns, replicas: 2 }))));
  const stop = { scaleDown: { names: ['api', 'worker'] } };
  const post = (name: string, ...steps: object[]) => runPlan(ns, { name, steps }, on('post-upgrade'));
  const only = (selection: object) => ({ restore: { wait: false, ...selection } });
  const command = `chartsweep restore -n ${ns} --holder ${ns}/stop`;
  expectExit(await runPlan(ns, { name: 'stop', steps: [stop] }), 0);

  for (const selection of [{}, { names: ['worker'] }])
    expect(expectExit(await post('start', only(selection)), 1).report.steps[0].message).toContain(command);
  expect(expectExit(await post('stop', stop, only({ names: ['apii'] })), 1).report.steps[0].message).toContain(command);
  expectExit(await post('stop', stop, only({ namespace: unique('absent') })), 1);
  expect(await counts(ns)).toEqual({ api: 0, worker: 0 });

  for (const _ of ['first', 'repeated']) {
    const { report } = expectExit(await post('stop', stop, only({ names: ['worker'] })), 0);
    expect(report.steps[0].warnings).toEqual([expect.stringMatching(new RegExp(`/api, held .*${command}$`))]);
  }
  const { report } = expectExit(await post('stop', stop, only({ names: ['worker'] }), only({ names: ['api'] })), 0);
  expect([report.steps.flatMap(({ warnings }) => warnings ?? []), await counts(ns)]).toEqual([
    [],
    { api: 2, worker: 2 },
  ]);

  // A repeat is no mistake, whoever else holds something.
  expectExit(await runPlan(ns, { name: 'other', steps: [stop] }), 0);
  expectExit(await post('stop', restore), 0);
  expectExit(await chartsweep(['restore', '-n', ns, '--holder', `${ns}/stop`]), 0);
});

test('what is stopped for an install comes back after it', async ({ ns }) => {
  await api.create(idle('server', { ns, replicas: 2 }));
  const steps = [{ events: ['pre-install'], scaleDown: { names: ['server'] } }, restore];
  const chart = parentChart({ values: { chartsweep: { steps } } });
  expect((await helm(4)(['template', 'shop', chart, '-n', ns])).stdout).toContain('--event=post-install');

  for (const event of ['pre-install', 'post-install']) expectExit(await runPlan(ns, steps, on(event)), 0);

  expect([await counts(ns), await holdsRecord(ns)]).toEqual([{ server: 2 }, undefined]);
});
