// Whatever stands in the way of one workload must keep no other at zero.
import { expect } from 'vitest';
import { counts, holdsRecord, idle } from '../support/app.ts';
import {
  api,
  chartsweep,
  expectExit,
  faultProxy,
  namespace,
  outcomes,
  runPlan,
  test,
  unique,
} from '../support/index.ts';

const DOWN = { scaleDown: { all: true } };
const UP = { restore: { wait: false } };
const makeAll = (ns: string, names: string[]) =>
  Promise.all(names.map((name) => api.create(idle(name, { ns, replicas: 2 }))));

test('workloads that RBAC allows by name only come back, though another is out of reach', async ({ ns }) => {
  const names = Array.from({ length: 10 }, (_, index) => `app-${index}`);
  await makeAll(ns, [...names, 'dropped-from-the-plan']);
  await runPlan(ns, [DOWN]);
  const proxy = await faultProxy({
    hook: ({ path }) => (/\/(deployments|dropped-from-the-plan)$/.test(path) ? { status: 403 } : 'pass'),
  });

  const { report } = expectExit(await runPlan(ns, [UP], { kubeconfig: proxy.kubeconfig }), 1);

  expect(outcomes(report)['dropped-from-the-plan']).toBe('failed/unreadable');
  expect(await counts(ns)).toEqual({
    ...Object.fromEntries(names.map((name) => [name, 2])),
    'dropped-from-the-plan': 0,
  });
  expectExit(await runPlan(ns, [UP]), 0);
  expect(await holdsRecord(ns)).toBeUndefined();
});

test('a count comes back even while its hold store cannot be written, and nothing is scaled down then', async ({
  ns,
}) => {
  await makeAll(ns, ['webhook-server']);
  await runPlan(ns, [DOWN]);
  const denied = { status: 400, body: { message: 'admission webhook "policy" denied the request' } };
  const { kubeconfig } = await faultProxy({
    hook: ({ path, isWrite }) => (isWrite && path.endsWith('-holds') ? denied : 'pass'),
  });

  const { report } = expectExit(await runPlan(ns, [UP], { kubeconfig }), 1);
  expect(report.steps[0].message).toContain('its count is back, but its hold is not cleared');
  expectExit(await runPlan(ns, [DOWN], { kubeconfig }), 1);
  expect(await counts(ns)).toEqual({ 'webhook-server': 2 });

  expectExit(await runPlan(ns, [UP]), 0);
  expect(await holdsRecord(ns)).toBeUndefined();
});

test('an unreadable hold store is a warning in other namespaces, and stops a scale-down in its own', async ({ ns }) => {
  const [broken, name] = [await namespace(), unique('api')];
  const data = { 'state.json': 'not JSON' };
  await api.create({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { namespace: broken, name: 'chartsweep-holds' },
    data,
  });
  await makeAll(ns, [name]);
  const plan = [{ scaleDown: { allNamespaces: true, names: [name] } }, UP];

  const { report } = expectExit(await runPlan(ns, plan), 0);
  expect(outcomes(report)).toEqual({ [name]: 'restored/released' });
  expect(report.steps[1].warnings).toContainEqual(expect.stringContaining(`${broken}/chartsweep-holds`));

  await makeAll(broken, [name]);
  expect(expectExit(await runPlan(ns, plan), 1).report.steps[0].reason).toBe('unreadable-state');
  expect([await counts(broken), (await holdsRecord(broken))?.data]).toEqual([{ [name]: 2 }, data]);
});

test("a restore with its own namespace releases the holder that the plan's scale-down names", async ({ ns }) => {
  await makeAll(ns, ['api']);
  const plan = [{ scaleDown: { all: true, holder: 'migration' } }, { restore: { namespace: ns, wait: false } }];
  expect(outcomes((await runPlan(ns, plan)).report)).toEqual({ api: 'restored/released' });
});

test('a run that cannot store the once marker of its scale-down releases its holds', async ({ ns }) => {
  await makeAll(ns, ['api']);
  const proxy = await faultProxy({
    hook: ({ path, body }) => (path.endsWith('-once') && body.includes('done') ? { status: 400 } : 'pass'),
  });
  expectExit(await runPlan(ns, [{ ...DOWN, name: 'stop', once: true }], { kubeconfig: proxy.kubeconfig }), 1);
  expect([await counts(ns), await holdsRecord(ns)]).toEqual([{ api: 2 }, undefined]);
});

test('a workload that is deleted while held comes back by undo with its count, after the hold has ended', async ({
  ns,
}) => {
  await makeAll(ns, ['api']);
  await runPlan(ns, [DOWN]);
  const { report } = await runPlan(ns, [{ delete: { resources: ['deployments.apps'], names: ['api'] } }, UP]);
  expect(await holdsRecord(ns)).toBeUndefined();

  expectExit(await chartsweep(['undo', report.run, '-n', ns]), 0);

  expect(await counts(ns)).toEqual({ api: 2 });
});
