// Real admission webhooks that change or hold up chartsweep's writes.
import { beforeAll, expect } from 'vitest';
import { admissionServer } from '../support/admission.ts';
import { idle } from '../support/app.ts';
import {
  chartsweep,
  eventually,
  expectExit,
  outcomes,
  runArgs,
  runPlan,
  secondApiServer,
  startChartsweep,
  test,
  unique,
  untilRejected,
  webhookConfiguration,
} from '../support/index.ts';
import { configMap, undo } from '../support/state.ts';

let second;
beforeAll(async () => {
  second = await secondApiServer();
});

/** A namespace in the second server. `admit` puts a webhook in front of some of its resources. */
async function scene() {
  const ns = unique('test');
  await eventually(() => second.api.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: ns } }));
  const options = { kubeconfig: second.kubeconfig };
  async function admit(resources, patchFor, { up = true } = {}) {
    const server = await admissionServer(patchFor);
    const rules = [
      { apiGroups: ['*'], apiVersions: ['*'], operations: ['*'], resources: [...resources, 'podtemplates'] },
    ];
    const webhook = {
      rules,
      timeoutSeconds: 30,
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': ns } },
    };
    await second.api.create(webhookConfiguration('mutating', unique('hook'), { url: server.url, webhook }));
    // It is in force once a write fails for want of its server.
    const probe = () =>
      second.api.create({ apiVersion: 'v1', kind: 'PodTemplate', metadata: { namespace: ns, name: 'probe' } });
    await untilRejected(probe, 'failed calling webhook');
    if (up) await server.start();
    return server;
  }
  return {
    ns,
    admit,
    options,
    run: (plan, args = []) => runPlan(ns, plan, { ...options, args }),
    holds: async () => (await chartsweep(['holds', '-n', ns, '-o', 'json'], options)).report.holds,
    count: async (object) => (await second.api.get(object)).spec.replicas,
  };
}

const replace = (path, value) => [{ op: 'replace', path, value }];
const DOWN = { scaleDown: { names: ['api'] } };
const UP = { restore: { wait: false } };

test('a label that a webhook rewrites is not reported as set', async () => {
  const { ns, admit, run } = await scene();
  await second.api.create(configMap(ns, 'settings'));
  await admit(
    ['configmaps'],
    ({ object }) => object?.metadata.labels?.tier && replace('/metadata/labels/tier', 'theirs'),
  );

  const { report } = expectExit(
    await run([{ setMetadata: { resources: ['configmaps'], names: ['settings'], labels: { tier: 'ours' } } }]),
    1,
  );

  expect(report.steps[0].objects).toMatchObject([
    { outcome: 'failed', reason: 'rewritten', message: expect.stringContaining('metadata.labels.tier') },
  ]);
});

test('a count that a webhook caps fails the restore, and the hold keeps the full count', async () => {
  const { ns, admit, run, holds, count } = await scene();
  const workload = await second.api.create(idle('api', { ns, replicas: 5 }));
  let cap = 2;
  await admit(['deployments/scale'], ({ object }) => object.spec.replicas > cap && replace('/spec/replicas', cap));

  const { report } = expectExit(await run({ restoreOnFailure: false, steps: [DOWN, UP] }), 1);

  expect(report.steps[1]).toMatchObject({
    reason: 'rewritten',
    message: expect.stringContaining('its count is 2, not 5'),
  });
  expect(await holds()).toMatchObject([{ replicas: 5, live: 2, state: 'releasing' }]);
  cap = 5;
  expectExit(await run([UP]), 0);
  expect([await count(workload), await holds()]).toEqual([5, []]);
});

test('a scale-down that a webhook turns into 1 fails, and the count comes back', async () => {
  const { ns, admit, run, holds, count } = await scene();
  const workload = await second.api.create(idle('api', { ns, replicas: 5 }));
  await admit(
    ['deployments/scale'],
    ({ object }) => !object.spec.replicas && [{ op: 'add', path: '/spec/replicas', value: 1 }],
  );

  expect(expectExit(await run([DOWN]), 1).report.steps[0].reason).toBe('rewritten');

  expect([await count(workload), await holds()]).toEqual([5, []]);
});

test('nothing is deleted when a webhook has changed its backup', async () => {
  const { ns, admit, run } = await scene();
  const old = await second.api.create(configMap(ns, 'old'));
  await admit(
    ['secrets'],
    ({ object }) => object?.metadata.name.includes('backup') && replace('/data/state.json', btoa('redacted')),
  );

  const { report } = expectExit(await run([{ delete: { resources: ['configmaps'], names: ['old'] } }]), 3);

  expect(report.steps[0].message).toContain('chartsweep-backup-0 does not hold what was written');
  expect(await second.api.get(old)).toEqual(old);
});

test('undo says so when a webhook changes what it brings back', async () => {
  const { ns, admit, run, options } = await scene();
  await second.api.create(configMap(ns, 'old'));
  const { report } = await run([{ delete: { resources: ['configmaps'], names: ['old'] } }]);
  await admit(['configmaps'], ({ object }) => object?.data?.key && replace('/data/key', 'other'));

  const undone = expectExit(await undo(ns, report.run, [], options), 1);

  expect(undone.report.steps[0].objects).toMatchObject([
    { reason: 'rewritten', message: expect.stringContaining('data.key') },
  ]);
});

test.for([
  [
    'the object',
    'deployments',
    {},
    { delete: { resources: ['deployments.apps'], names: ['api'] } },
    'deleted/selected',
  ],
  ['its backup', 'configmaps', {}, { delete: { resources: ['deployments.apps'], names: ['api'] } }, 'deleted/selected'],
  ['its hold', 'configmaps', {}, DOWN, 'scaled/held'],
  ['its once marker', 'configmaps', { name: 'stop', once: true }, DOWN, 'scaled/held'],
])('a write of %s is tried until a webhook that is not up has come up', async ([, resource, fields, step, outcome]) => {
  const { ns, admit, options } = await scene();
  await second.api.create(idle('api', { ns }));
  const server = await admit([resource], () => undefined, { up: false });
  const job = startChartsweep(runArgs(ns), { plan: [{ ...step, ...fields, timeout: '3m' }], ...options });
  // Well past what one request is retried for.
  let refusals = 0;
  job.child.stderr.on('data', (text) => {
    refusals += text.split('Trying again').length - 1;
  });
  await eventually(() => refusals > 12 || job.child.exitCode !== null);

  await server.start();

  expect(outcomes(expectExit(await job.result, 0).report)).toEqual({ api: outcome });
});

test("a webhook that never comes up fails the step at its timeout, with the server's words", async () => {
  const { ns, admit, run } = await scene();
  const workload = await second.api.create(idle('api', { ns }));
  await admit(['deployments'], () => undefined, { up: false });

  const { report } = expectExit(
    await run([{ delete: { resources: ['deployments.apps'], names: ['api'] }, timeout: '5s' }]),
    1,
  );

  expect(report.steps[0]).toMatchObject({
    reason: 'timeout',
    message: expect.stringContaining('failed calling webhook'),
  });
  expect(await second.api.get(workload)).toBeDefined();
  expect((await chartsweep(['history', '-n', ns, '-o', 'json'], second)).report.runs).toMatchObject([
    { backup: 'none' },
  ]);
});

test("restore brings back the webhook's own server though that blocks the hold store, and then clears the hold", async () => {
  const { ns, admit, run, options, holds, count } = await scene();
  const workload = await second.api.create(idle('api', { ns, replicas: 2 }));
  await run([DOWN]);
  const server = await admit(['configmaps'], () => undefined, { up: false });
  const job = startChartsweep(runArgs(ns), { plan: [UP], ...options });

  await eventually(async () => (await count(workload)) === 2);
  await server.start();

  expect(outcomes(expectExit(await job.result, 0).report)).toEqual({ api: 'restored/released' });
  expect(await holds()).toEqual([]);
});
