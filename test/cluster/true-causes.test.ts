// A step that cannot finish names the object and what stood in its way.
import { expect } from 'vitest';
import {
  api,
  eventually,
  expectExit,
  faultProxy,
  namespace,
  objectWrites,
  onCleanup,
  outcomes,
  runArgs,
  runPlan,
  startChartsweep,
  test,
  unique,
  untilRejected,
  webhookConfiguration,
} from '../support/index.ts';
import { configMap } from '../support/state.ts';

const resources = ['configmaps'];
const finalizers = ['example.com/cleanup'];
const deleting = (name, more) => ({ delete: { resources, names: [name], ...more } });
const forcing = (more) => deleting('stuck', { removeFinalizers: finalizers, finalizerGrace: '0s', ...more });
const unfinalize = (object) => api.patch(object, { metadata: { finalizers: null } });

test("a dead webhook that blocks removeFinalizers until the run's timeout is named, with the object", async ({
  ns,
}) => {
  const stuck = await api.create(configMap(ns, 'stuck', { finalizers, labels: { guarded: 'yes' } }));
  const webhook = {
    rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['UPDATE'], resources }],
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': ns } },
    objectSelector: { matchLabels: { guarded: 'yes' } },
  };
  const service = { namespace: ns, name: 'gone' };
  const dead = await api.create(webhookConfiguration('validating', unique('dead'), { service, webhook }));
  onCleanup(() => api.remove(dead).then(() => eventually(() => unfinalize(stuck))));
  await untilRejected(() => api.patch(stuck, { data: { key: unique('x') } }), 'failed calling');
  await api.remove(stuck);
  // As with a webhook that takes its time to fail, the deadline comes while a write is on its way.
  let patches = 0;
  const proxy = await faultProxy({
    hook: ({ method, path }) => (method === 'PATCH' && path.endsWith('/stuck') && ++patches > 1 ? 'stall' : 'pass'),
  });

  const { report } = expectExit(await runPlan(ns, [forcing()], { ...proxy, args: ['--timeout', '12s'] }), 1);

  expect(report.steps[0].reason).toBe('timeout');
  expect(report.steps[0].message).toMatch(/ConfigMap \S+\/stuck: .*failed calling webhook "hook.chartsweep.test"/);
});

test.for([
  ['keeps failing', { status: 503 }, /get configmaps "old".*answered 503/],
  ['gets no answer', 'stall', /no answer.*get configmaps "old"/],
])('a request that %s until the timeout is named', async ([, fault, cause], { ns }) => {
  const proxy = await faultProxy({ hook: ({ path }) => (path.endsWith('/old') ? fault : 'pass') });

  const { report } = expectExit(await runPlan(ns, [{ ...deleting('old'), timeout: '1s' }], proxy), 1);

  expect(report.steps[0]).toMatchObject({ reason: 'timeout', message: expect.stringMatching(cause) });
});

test('an object whose namespace is gone fails with that cause, and its way out works', async ({ ns }) => {
  const gone = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: await namespace() } };
  const { name } = gone.metadata;
  const stuck = await api.create(configMap(name, 'stuck', { finalizers }));
  await Promise.all([api.remove(stuck), api.remove(gone)]);
  await eventually(async () =>
    api.request('PUT', `/api/v1/namespaces/${name}/finalize`, { ...(await api.get(gone)), spec: { finalizers: [] } }),
  );
  await untilRejected(() => api.patch(stuck, { data: { key: unique('x') } }), 'answered 404');

  const { report } = await runPlan(ns, [forcing({ namespace: name })]);
  await api.create(gone);

  expect(
    outcomes(await eventually(async () => expectExit(await runPlan(ns, [forcing({ namespace: name })]), 0).report)),
  ).toEqual({
    stuck: 'deleted/finalizers-removed',
  });
  expect(outcomes(report)).toEqual({ stuck: 'failed/no-namespace' });
  expect(report.steps[0].message).toContain(`kubectl create namespace ${name}`);
});

test.for([404, 409])('a deletion that admission denies with %i fails with what it said', async (code, { ns }) => {
  await api.create(configMap(ns, 'old'));
  const message = 'admission webhook "guard.example.com" denied the request: still in use';
  const body = { apiVersion: 'v1', kind: 'Status', status: 'Failure', code, message };
  const proxy = await faultProxy({
    hook: ({ method, path }) => (method === 'DELETE' && path.endsWith('/old') ? { status: code, body } : 'pass'),
  });

  const { report } = expectExit(await runPlan(ns, [deleting('old')], proxy), 1);

  expect(report.steps[0].message).toContain('still in use');
});

test('a step waits for its API server until its own timeout, before any step writes', async ({ ns }) => {
  await Promise.all(['first', 'second'].map((name) => api.create(configMap(ns, name))));
  const [home, second] = [await faultProxy(), await faultProxy()];
  await second.stop();
  const plan = (timeout) => [deleting('first'), { ...deleting('second'), kubeconfig: second.kubeconfig, timeout }];

  const { report } = expectExit(await runPlan(ns, plan('1s'), home), 1);
  expect(report.steps[1]).toMatchObject({ reason: 'timeout', message: expect.stringContaining('ECONNREFUSED') });
  expect(objectWrites(home.writes())).toEqual([]);

  const stopped = startChartsweep(runArgs(ns), { plan: plan('2m') });
  const { time } = await stopped.waitForLog('waiting for API server');
  // A probe that is being retried.
  await stopped.waitForLog((line) => line.time > time && line.msg.includes('Trying again'));
  stopped.child.kill('SIGTERM');
  expect((await stopped.result).report.steps[1].message).toContain('It was waiting for API server');

  const job = startChartsweep(runArgs(ns), { plan: plan('2m') });
  await job.waitForLog('waiting for API server');
  await second.start();
  expect(outcomes(expectExit(await job.result, 0).report)).toEqual({
    first: 'deleted/selected',
    second: 'deleted/selected',
  });
});

test('a dry run does not refuse a prune for lack of what an earlier step waits for', async ({ ns }) => {
  await api.create(configMap(ns, 'old', { labels: { app: 'shop' } }));
  const plan = [
    { wait: { resources, names: ['new'], for: 'present' } },
    { prune: { resources, selector: 'app=shop', wanted: ['new'] } },
  ];

  const { report } = expectExit(await runPlan(ns, plan, { args: ['--dry-run'] }), 0);

  expect(report.steps[1].warnings).toEqual([expect.stringContaining("after an earlier step's wait")]);
});
