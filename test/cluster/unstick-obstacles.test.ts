// What unstick sees and may not or cannot delete.
import { expect } from 'vitest';
import {
  api,
  eventually,
  expectExit,
  faultProxy,
  objectWrites,
  outcomes,
  runArgs,
  runPlan,
  runThoroughly,
  startChartsweep,
  test,
} from '../support/index.ts';
import { applySet, pin, podsIn, setReady, setWithPods, strand } from '../support/paper-pods.ts';

const UNSTICK = { unstick: { all: true, unreadyFor: '0s' } };
const corrected = { container: { args: ['corrected'] } };

test('a pod that would return on the old revision is refused with the cause, and the advice frees it', async ({
  ns,
}) => {
  const spec = { updateStrategy: { type: 'RollingUpdate' } };
  const { set, pods } = await setWithPods(ns, 'db', [false, true, true], { spec });
  await applySet(ns, 'db', { replicas: 3, spec, ...corrected });

  const { report, writes } = expectExit(await runThoroughly(ns, [{ ...UNSTICK, timeout: '20s' }]), 3);

  expect([outcomes(report), writes]).toEqual([{ 'db-0': 'refused/blocked' }, []]);
  expect(report.steps[0].message).toContain('Set spec.updateStrategy.rollingUpdate.partition to 0');

  await api.patch(set, { spec: { updateStrategy: { rollingUpdate: { partition: 0 } } } });
  const run = startChartsweep(runArgs(ns), { plan: [UNSTICK] });
  await run.waitForLog('its replacement is not Ready');
  expect((await api.get(pods[0]))?.spec.containers[0].args).toEqual(['corrected']);
  await setReady(pods[0], true);
  expect(outcomes(expectExit(await run.result, 0).report)).toEqual({ 'db-0': 'deleted/stuck' });
});

test('a pod that is Terminating on a lost node, or on a finalizer, is named and never forced', async ({ ns }) => {
  const [
    {
      pods: [lost],
    },
    {
      pods: [pinned],
    },
  ] = await Promise.all([setWithPods(ns, 'lost', [false]), setWithPods(ns, 'pinned', [false])]);
  const node = await strand(lost);
  await pin(pinned);
  for (const pod of [lost, pinned]) await api.remove(pod);
  for (const name of ['lost', 'pinned']) await applySet(ns, name, corrected);
  const proxy = await faultProxy();

  const { report } = expectExit(await runPlan(ns, [{ ...UNSTICK, timeout: '2s' }], proxy), 1);

  expect(outcomes(report)).toEqual({ 'lost-0': 'failed/blocked', 'pinned-0': 'failed/blocked' });
  expect(report.steps[0].message).toContain(`node ${node} may be lost`);
  expect(report.steps[0].message).toContain('example.com/hold');
  expect(objectWrites(proxy.writes())).toEqual([]);
});

test('a Ready pod that lacks a new claim template is named, and the advice frees the set', async ({ ns }) => {
  const { set, pods } = await setWithPods(ns, 'db', [true, true]);
  await api.remove(set, { propagationPolicy: 'Orphan' });
  await eventually(async () => !(await api.get(set)));
  const claim = { accessModes: ['ReadWriteOnce'], storageClassName: '', resources: { requests: { storage: '1Mi' } } };
  await applySet(ns, 'db', {
    replicas: 2,
    spec: { volumeClaimTemplates: [{ metadata: { name: 'logs' }, spec: claim }] },
  });
  await eventually(async () => (await podsIn(ns, 'db', 2)).every(({ metadata }) => metadata.ownerReferences?.length));

  const { report, writes } = expectExit(await runThoroughly(ns, [UNSTICK]), 1);

  expect([outcomes(report), writes]).toEqual([{ 'db-0': 'failed/blocked', 'db-1': 'failed/blocked' }, []]);
  expect(report.steps[0].message).toMatch(/db-0: it has no volume for the claim template logs.* the lowest first/);
  expect((await podsIn(ns, 'db', 2)).map(({ metadata }) => metadata.uid)).toEqual(
    pods.map(({ metadata }) => metadata.uid),
  );

  for (const pod of pods) {
    await api.remove(pod);
    await eventually(async () => (await api.get(pod))?.spec.volumes?.length === 1);
    await setReady(pod, true);
  }
  expect(outcomes(expectExit(await runPlan(ns, [UNSTICK]), 0).report)).toEqual({ db: 'unchanged/not-blocked' });
});

test('a pod that a shrunk set will not remove is named', async ({ ns }) => {
  await setWithPods(ns, 'db', [true, false, false]);
  await applySet(ns, 'db', { replicas: 1, ...corrected });

  const { report } = expectExit(await runPlan(ns, [UNSTICK]), 1);

  expect(outcomes(report)).toEqual({ 'db-2': 'failed/blocked' });
  expect(await podsIn(ns, 'db', 3)).toHaveLength(3);
});

test('no pod goes above one that is marked to stay, since an ordered set would not make it again', async ({ ns }) => {
  const { pods } = await setWithPods(ns, 'db', [false, false]);
  await api.patch(pods[0], { metadata: { labels: { 'chartsweep/keep': 'true' } } });
  await applySet(ns, 'db', { replicas: 2, ...corrected });
  const proxy = await faultProxy();

  const { report } = await runPlan(ns, [{ ...UNSTICK, timeout: '10s' }], proxy);

  expect(objectWrites(proxy.writes())).toEqual([]);
  expect(outcomes(report)).toEqual({ db: 'failed/blocked', 'db-0': 'kept/keep' });
  expect(report.steps[0].warnings).toEqual([
    expect.stringContaining('pod db-0 is stuck, and is marked chartsweep/keep'),
  ]);
});
