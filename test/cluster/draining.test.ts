// scaleDown, from a count of zero to no pods.
import { expect } from 'vitest';
import { counts, holdsRecord } from '../support/app.ts';
import {
  api,
  createCrd,
  deployment,
  eventually,
  expectExit,
  faultProxy,
  type KubeObject,
  objectWrites,
  observed,
  outcomes,
  runArgs,
  runPlan,
  runThoroughly,
  startChartsweep,
  test,
} from '../support/index.ts';
import { NOWHERE, pin, podsIn, setReady, setWithPods, strand } from '../support/paper-pods.ts';
import { leastPrivileged, undo } from '../support/state.ts';

const down = (fields: object = {}, timeout = '60s') => ({ scaleDown: { names: ['db'], ...fields }, timeout });
const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }: KubeObject) => [
  { apiVersion, kind, name, uid, controller: true },
];
const refusing = (plural: string) =>
  faultProxy({ hook: ({ path }) => (path.endsWith(`/${plural}`) ? { status: 403 } : 'pass') });

/** The printed RBAC, once the server's authorizer has learnt of it. */
async function accountFor(ns: string, plan: object[]) {
  const kubeconfig = await leastPrivileged(ns, plan);
  await eventually(async () => (await runPlan(ns, plan, { kubeconfig, args: ['--dry-run'] })).code !== 3);
  return kubeconfig;
}

test('an ordered set with several unready pods reaches zero in its own order, and only the stuck ones are deleted', async ({
  ns,
}) => {
  await setWithPods(ns, 'db', [false, false, true, false]);
  const plan = [down({ deleteStuckPods: true })];
  const leftAtDeletion: string[] = [];
  const proxy = await faultProxy({
    kubeconfig: await accountFor(ns, plan),
    async hook({ method, body }) {
      if (method !== 'DELETE') return;
      expect(body).not.toContain('gracePeriodSeconds');
      leftAtDeletion.push((await api.list('v1', 'Pod', { namespace: ns })).map(({ metadata }) => metadata.name).join());
    },
  });

  const { report } = expectExit(await runPlan(ns, plan, proxy), 0);

  expect(outcomes(report)).toEqual({ db: 'scaled/held', 'db-3': 'deleted/stuck', 'db-1': 'deleted/stuck' });
  expect(leftAtDeletion).toEqual(['db-0,db-1,db-2,db-3', 'db-0,db-1']);
  expect([await api.list('v1', 'Pod', { namespace: ns }), report.steps[0].warnings]).toEqual([[], undefined]);
  expect(outcomes(expectExit(await undo(ns, report.run), 0).report)).toEqual({ db: 'restored/released' });
});

test('an account that may not delete pods fails before anything is stopped, with the cause and the way out', async ({
  ns,
}) => {
  await setWithPods(ns, 'db', [false, false]);
  const kubeconfig = await accountFor(ns, [down()]);

  const { report, writes } = expectExit(await runThoroughly(ns, [down()], { kubeconfig }), 1);

  expect(report.steps[0]).toMatchObject({
    reason: 'pods-stuck',
    message: expect.stringMatching(/will not remove db-1.*deleteStuckPods: true/),
  });
  expect([writes, await counts(ns, 'StatefulSet'), await holdsRecord(ns)]).toEqual([[], { db: 2 }, undefined]);
  expect(expectExit(await runPlan(ns, [down({ deleteStuckPods: false })]), 1).report.steps[0].reason).toBe(
    'pods-stuck',
  );
});

test.for([
  [undefined, 0, { db: 'scaled/held', 'db-1': 'deleted/stuck' }],
  [false, 1, { db: 'failed/pods-stuck' }],
] as const)(
  'with deleteStuckPods: %s, pods that lose their quorum on the way down give exit %i',
  async ([deleteStuckPods, code, wanted], { ns }) => {
    const { pods } = await setWithPods(ns, 'db', [true, true, true]);
    const unpin = await pin(pods[2]);
    const run = startChartsweep(runArgs(ns), { plan: [down({ deleteStuckPods })] });
    await run.waitForLog('its pods are left');

    for (const pod of pods.slice(0, 2)) await setReady(pod, false);
    await unpin();

    expect(outcomes({ steps: expectExit(await run.result, code).report.steps.slice(0, 1) })).toEqual(wanted);
  },
);

test('an unready pod is not stuck behind one that is about to go', async ({ ns }) => {
  const { set, pods } = await setWithPods(ns, 'db', [true, false]);
  const unpin = await pin(pods[0]);
  await api.remove(pods[0]);
  const run = startChartsweep(runArgs(ns), { plan: [down({ deleteStuckPods: false })] });
  await run.waitForLog('its pods are left');
  // A controller that still went by the earlier count would make the pod again.
  await observed(set);

  await unpin();

  expect(outcomes(expectExit(await run.result, 0).report)).toEqual({ db: 'scaled/held' });
});

test('no pod is deleted from a set that is kept, or that is itself marked', async ({ ns }) => {
  const annotations = { 'chartsweep/keep': 'true' };
  const [, { pods }] = await Promise.all([
    setWithPods(ns, 'kept', [false, false], { annotations }),
    setWithPods(ns, 'db', [false, false]),
  ]);
  await api.patch(pods[1], { metadata: { annotations } });
  const proxy = await faultProxy();

  expect(
    outcomes(expectExit(await runPlan(ns, [down({ names: ['kept'], deleteStuckPods: false })], proxy), 0).report),
  ).toEqual({ kept: 'kept/keep' });
  expect(expectExit(await runPlan(ns, [down()], proxy), 1).report.steps[0].message).toContain(
    'db-1 is marked chartsweep/keep',
  );
  expect(objectWrites(proxy.writes())).toEqual([]);
});

test('a pod that stays Terminating on a lost node is named with the way out', async ({ ns }) => {
  const { pods } = await setWithPods(ns, 'db', [false]);
  await strand(pods[0]);
  await api.remove(pods[0]);

  const { report } = expectExit(await runPlan(ns, [down({}, '2s')]), 1);

  expect(report.steps[0].message).toMatch(/db-0: it is Terminating past its grace period, so its node may be lost/);
});

test('a pod that has ended, and whose finalizer holds up the rest of its set, is named', async ({ ns }) => {
  const { pods } = await setWithPods(ns, 'db', [true, false]);
  await pin(pods[1]);
  await api.remove(pods[1]);
  await api.patch(pods[1], { status: { phase: 'Failed' } }, { subresource: 'status' });

  const { report } = expectExit(await runPlan(ns, [down({}, '3s')]), 1);

  expect(report.steps[0].message).toContain(
    'it waits for db-1: it is Terminating and waits on the finalizers example.com/hold',
  );
});

test("another controller's pods are not waited for, whatever their names and labels", async ({ ns }) => {
  const [{ apiVersion, kind }] = await Promise.all([createCrd(), api.create(deployment(ns, 'db', NOWHERE))]);
  await podsIn(ns, 'db', 1);
  const rollout = await api.create({ apiVersion, kind, metadata: { namespace: ns, name: 'db' } });
  const labels = { workload: 'db', 'pod-template-hash': 'canary' };
  const spec = { selector: { matchLabels: labels } };
  await api.create({
    ...deployment(ns, 'db-canary', { ...NOWHERE, spec, ownerReferences: ownedBy(rollout) }),
    kind: 'ReplicaSet',
    spec: { ...spec, template: { metadata: { labels }, spec: deployment(ns, 'db', NOWHERE).spec.template.spec } },
  });
  await podsIn(ns, 'db', 2);

  expectExit(await runPlan(ns, [down({}, '30s')]), 0);

  expect((await podsIn(ns, 'db', 1))[0].metadata.name).toMatch(/^db-canary-/);
});

test("a Deployment's pod is waited for when its ReplicaSet has gone, or may not be read", async ({ ns }) => {
  await api.create(deployment(ns, 'db', NOWHERE));
  const [pod] = await podsIn(ns, 'db', 1);
  await strand(pod);
  const plan = { restoreOnFailure: false, steps: [down({}, '3s')] };
  const left = async (options = {}) => expectExit(await runPlan(ns, plan, options), 1).report.steps[0].message;

  expect(await left(await refusing('replicasets'))).toContain(pod.metadata.name);
  await api.remove({
    apiVersion: 'apps/v1',
    kind: 'ReplicaSet',
    namespace: ns,
    name: pod.metadata.ownerReferences?.[0].name,
  });
  expect(await left()).toContain(pod.metadata.name);
});

test("a custom resource's pods are those that it owns through its Deployment, not all that its selector matches", async ({
  ns,
}) => {
  const { apiVersion, kind, resource } = await createCrd({ scale: true });
  const widget = await api.create({ apiVersion, kind, metadata: { namespace: ns, name: 'db' }, spec: { replicas: 1 } });
  await api.patch(widget, { status: { selector: 'app=db' } }, { subresource: 'status' });
  const labels = { app: 'db' };
  const own = await api.create(deployment(ns, 'own', { ...NOWHERE, labels, ownerReferences: ownedBy(widget) }));
  await api.create(deployment(ns, 'other', { ...NOWHERE, labels }));
  const [[pod]] = await Promise.all([podsIn(ns, 'own', 1), podsIn(ns, 'other', 1)]);

  const run = startChartsweep(runArgs(ns), { plan: [down({ resources: [resource] })] });
  expect((await run.waitForLog('its pods are left')).msg).toMatch(new RegExp(`left: ${pod.metadata.name}$`));
  await api.patch(own, { spec: { replicas: 0 } });

  expectExit(await run.result, 0);
});
