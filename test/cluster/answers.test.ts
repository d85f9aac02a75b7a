// What the server's answers are taken to mean.
import { readFileSync, rmSync } from 'node:fs';
import { expect } from 'vitest';
import { counts, holdsRecord, idle } from '../support/app.ts';
import {
  api,
  chartsweep,
  createCrd,
  expectExit,
  faultProxy,
  namespace,
  objectWrites,
  outcomes,
  runArgs,
  runPlan,
  startChartsweep,
  tempFile,
  test,
} from '../support/index.ts';
import { CHORE, oneChore } from '../support/one-chore.ts';
import { configMap, undo } from '../support/state.ts';

const DOWN = { scaleDown: { all: true } };
const UP = { restore: { wait: false } };

test('namesakes of one kind in two API groups are two objects', async ({ ns }) => {
  const types = await Promise.all([createCrd(), createCrd()]);
  const both = await Promise.all(
    types.map(({ apiVersion, kind }) => api.create({ apiVersion, kind, metadata: { namespace: ns, name: 'web' } })),
  );
  let conflicts = 0;
  const proxy = await faultProxy({
    hook: ({ method, path }) =>
      method === 'DELETE' && path.includes(types[1].apiVersion) && !conflicts++ ? { status: 409 } : 'pass',
  });

  const { report } = expectExit(
    await runPlan(ns, [{ delete: { resources: types.map((it) => it.resource), names: ['web'] } }], proxy),
    0,
  );

  const groups = types.map(({ apiVersion }) => apiVersion.split('/')[0]);
  expect(report.steps[0].objects).toMatchObject(groups.map((group) => ({ group, name: 'web', outcome: 'deleted' })));
  for (const object of both) expect(await api.get(object)).toBeUndefined();
  expectExit(await undo(ns, report.run), 0);
  for (const object of both) expect(await api.get(object)).toBeDefined();
});

test.for([
  ['keeps answering 500', { status: 500 }],
  ['refuses a stale store', { status: 403 }],
])(
  'in a namespace with "webhook" in its name, restore does not overrule another holder when the server %s',
  async ([, fault]) => {
    const ns = await namespace({ prefix: 'webhook-system' });
    await api.create(idle('shared', { ns, replicas: 3 }));
    await runPlan(ns, { name: 'first', steps: [DOWN] });
    let rival;
    const proxy = await faultProxy({
      async hook({ path, isWrite }) {
        if (!isWrite || !path.endsWith('-holds')) return 'pass';
        rival ??= runPlan(ns, { name: 'second', steps: [DOWN] });
        await rival;
        return fault;
      },
    });

    expect((await runPlan(ns, { name: 'first', steps: [UP] }, proxy)).code).not.toBe(0);

    expect([await counts(ns), objectWrites(proxy.writes())]).toEqual([{ shared: 0 }, []]);
  },
);

test.for([
  ['an HTML page', { status: 404, headers: { 'content-type': 'text/html' }, body: '<h1>Not Found</h1>' }],
  ["a Go proxy's plain text", { status: 404, body: '404 page not found\n' }],
  ["a gateway's JSON", { status: 404, body: { message: 'no Route matched' } }],
  ['an empty object, with 200', { status: 200, body: {} }],
])('%s in place of the API server is never taken for absence', async ([, fault], { ns }) => {
  const { kubeconfig } = await faultProxy({ hook: ({ method }) => (method === 'GET' ? fault : 'pass') });
  const custom = [{ wait: { resources: ['widgets.example.test'], all: true, for: 'absent' } }];

  const results = await Promise.all([
    ...[['holds'], ['restore', '--all', '-A'], ['history']].map((args) =>
      chartsweep([...args, '-n', ns], { kubeconfig }),
    ),
    ...[CHORE, custom].map((plan) => runPlan(ns, plan, { kubeconfig })),
  ]);

  for (const result of results)
    expect(expectExit(result, 1).stderr).toMatch(/not from Kubernetes|not a Kubernetes object/);
});

test("a proxy that drops Kubernetes' headers does not make a missing type an error", async ({ ns }) => {
  const proxy = await faultProxy({
    async hook(_, forward) {
      const { status, body } = await forward();
      return { status, body: body.toString() };
    },
  });
  const { report } = expectExit(
    await runPlan(ns, [{ delete: { resources: ['widgets.not-installed.test'], all: true } }], proxy),
    0,
  );
  expect(outcomes(report)).toEqual({ '*': 'absent/not-installed' });
});

test('the 500s and the 403s of a server that is starting have a count each', async ({ ns }) => {
  const chore = await oneChore(ns);
  const statuses = [500, 500, 500, 403, 403, 403];
  const proxy = await faultProxy({ hook: () => (statuses.length ? { status: statuses.shift() } : 'pass') });
  await proxy.stop();
  const program = startChartsweep(runArgs(ns), { plan: CHORE, kubeconfig: proxy.kubeconfig });
  await program.waitForLog('ECONNREFUSED');
  await proxy.start();
  await chore.expectDone(await program.result);
});

test.for([
  ['status', (workload, turn) => api.patch(workload, { status: { collisionCount: turn } }, { subresource: 'status' })],
  ['annotations', (workload, turn) => api.patch(workload, { metadata: { annotations: { beat: `${turn}` } } })],
])('restore lands on a workload whose %s keeps being written', async ([, write], { ns }) => {
  const workload = await api.create(idle('busy', { ns, replicas: 3 }));
  await runPlan(ns, [DOWN]);
  // A slow link, with no clock: the object changes whenever the hold store is written, and before the first 20 scale-ups.
  let [turn, scaleUps] = [0, 0];
  const proxy = await faultProxy({
    async hook({ path, isWrite }) {
      if (isWrite && (path.endsWith('-holds') || (path.endsWith('/scale') && ++scaleUps <= 20)))
        await write(workload, ++turn);
    },
  });

  expect(outcomes(expectExit(await runPlan(ns, [UP], proxy), 0).report)).toEqual({ busy: 'restored/released' });

  expect([await counts(ns), await holdsRecord(ns)]).toEqual([{ busy: 3 }, undefined]);
});

test.for([
  [{ delete: { resources: ['deployments.apps'], names: ['busy'] } }, 'deleted/selected'],
  [{ setMetadata: { resources: ['deployments.apps'], names: ['busy'], labels: { a: 'b' } } }, 'patched/selected'],
])('%j lands though the status changes whenever the backup is written', async ([step, outcome], { ns }) => {
  const workload = await api.create(idle('busy', { ns }));
  let turn = 0;
  const proxy = await faultProxy({
    async hook({ path, isWrite }) {
      if (isWrite && path.includes('-backup-') && (await api.get(workload)))
        await api.patch(workload, { status: { collisionCount: ++turn } }, { subresource: 'status' });
    },
  });
  expect(outcomes(expectExit(await runPlan(ns, [step], proxy), 0).report)).toEqual({ busy: outcome });
});

test("a step's second API server may come up while an earlier step waits, and undo can be told where its kubeconfig is", async ({
  ns,
}) => {
  await oneChore(ns);
  const [gate, second] = [await api.create(configMap(ns, 'gate')), await faultProxy()];
  await second.stop();
  const kubeconfig = tempFile('second', readFileSync(second.kubeconfig));
  const plan = [{ wait: { resources: ['configmaps'], names: ['gate'], for: 'absent' } }, { ...CHORE[0], kubeconfig }];
  const dry = expectExit(await runPlan(ns, plan, { args: ['--dry-run'] }), 0);
  expect(dry.report.steps[1].warnings).toEqual([expect.stringContaining('does not answer yet')]);

  const job = startChartsweep(runArgs(ns), { plan });
  await job.waitForLog('waiting for ConfigMap');
  await api.remove(gate);
  await job.waitForLog('waiting for API server');
  await second.start();
  const result = await job.result;
  expect(outcomes(expectExit(result, 0).report)).toMatchObject({ legacy: 'deleted/selected' });

  rmSync(kubeconfig);
  expect(expectExit(await undo(ns, result.report.run), 2).stderr).toContain('--step-kubeconfig');
  expectExit(await undo(ns, result.report.run, ['--step-kubeconfig', `${kubeconfig}=${second.kubeconfig}`]), 0);
  expect(second.writes().map(({ method }) => method)).toEqual(['DELETE', 'POST']);
});

test('a second API server that turns every request down fails its own step, and no other', async ({ ns }) => {
  const second = await faultProxy({ hook: () => ({ status: 400 }) });
  const { report } = expectExit(await runPlan(ns, [...CHORE, { ...CHORE[0], kubeconfig: second.kubeconfig }]), 1);
  expect(report.steps.map(({ status }) => status)).toEqual(['not-run', 'failed']);
});
