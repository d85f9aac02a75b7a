import { expect } from 'vitest';
import {
  api,
  eventually,
  expectExit,
  faultProxy,
  hasCondition,
  type Manifest,
  objectWrites,
  observed,
  outcomes,
  podSpec,
  podTest,
  ready,
  runArgs,
  runPlan,
  runThoroughly,
  startChartsweep,
  statefulSet,
} from '../support/index.ts';
import { configMap, leastPrivileged, uidOf } from '../support/state.ts';
import type { WorkloadOptions } from '../support/workloads.ts';

const GATE = 'chartsweep.test/open';
const gated = { pod: { readinessGates: [{ conditionType: GATE }] } };
const badImage = (tag: string) => ({ container: { image: `localhost/missing:${tag}` } });
/** Its pods stay Pending, and so cost nothing. */
const unschedulable = (node: string) => ({ pod: { nodeSelector: { node } } });

const plan = (fields: object = {}) => [{ unstick: { all: true, unreadyFor: '0s', ...fields } }];
const pod = (namespace: string, name: string): Manifest => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { namespace, name },
});
const created = (ns: string, name: string) => eventually(async () => (await api.get(pod(ns, name))) ?? false);
const deletionOf = (ns: string, name: string) => `DELETE /api/v1/namespaces/${ns}/pods/${name}`;

async function apply(ns: string, name: string, options: WorkloadOptions = {}) {
  const set = await api.apply(statefulSet(ns, name, options));
  await observed(set);
  return set;
}

/** A set whose only pod never became Ready, and whose template has changed since. */
async function stuck(ns: string, name: string, next: WorkloadOptions = {}, { pod: _, ...shared } = next) {
  await apply(ns, name, { ...shared, ...unschedulable('old'), container: undefined });
  await created(ns, `${name}-0`);
  return apply(ns, name, next);
}

async function setGate(ns: string, name: string, open: boolean) {
  await created(ns, name);
  const conditions = [{ type: GATE, status: open ? 'True' : 'False' }];
  await api.patch(pod(ns, name), { status: { conditions } }, { subresource: 'status', type: 'strategic' });
  await eventually(async () => hasCondition(await api.get(pod(ns, name)), 'Ready') === open);
}

podTest('deletes stuck pods one at a time, the lowest first, with the derived RBAC alone', async ({ ns }) => {
  const kubeconfig = await leastPrivileged(ns, plan());
  await apply(ns, 'db', { replicas: 2, ...gated });
  for (const open of [true, false]) for (const name of ['db-0', 'db-1']) await setGate(ns, name, open);
  const set = await apply(ns, 'db', { replicas: 2 });
  const firstWasReady: boolean[] = [];
  const proxy = await faultProxy({
    kubeconfig,
    async hook({ method, path, body }) {
      if (method !== 'DELETE') return;
      expect(body).not.toContain('gracePeriodSeconds');
      if (path.endsWith('/db-1')) firstWasReady.push(hasCondition(await api.get(pod(ns, 'db-0')), 'Ready'));
    },
  });

  const { report, writes } = await runThoroughly(ns, plan(), { kubeconfig: proxy.kubeconfig });

  expect(report.status).toBe('succeeded');
  expect(outcomes(report)).toEqual({ 'db-0': 'deleted/stuck', 'db-1': 'deleted/stuck' });
  expect([...new Set(writes)]).toEqual([deletionOf(ns, 'db-0'), deletionOf(ns, 'db-1')]);
  expect(firstWasReady).not.toContain(false);
  await eventually(async () => expect((await api.get(set))?.status?.updatedReplicas).toBe(2));
});

podTest('pods that do not block a rolling update are left alone', async ({ ns }) => {
  const next = unschedulable('new');
  async function rolling() {
    await ready(await apply(ns, 'rolling', { replicas: 2 }));
    await apply(ns, 'rolling', { replicas: 2, ...next });
    await eventually(async () => (await api.get(pod(ns, 'rolling-1')))?.spec?.nodeSelector !== undefined);
  }
  async function foreign() {
    const { uid } = (await api.create(configMap(ns, 'owner'))).metadata;
    const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'owner', uid, controller: true }];
    const labels = { workload: 'foreign', 'controller-revision-hash': 'foreign-old' };
    const metadata = { namespace: ns, name: 'foreign-0', labels, ownerReferences };
    await api.create({ apiVersion: 'v1', kind: 'Pod', metadata, spec: podSpec(next) });
    await apply(ns, 'foreign', next);
  }
  await Promise.all([
    rolling(),
    foreign(),
    stuck(ns, 'partitioned', { ...next, spec: { updateStrategy: { rollingUpdate: { partition: 1 } } } }),
    stuck(ns, 'manual', { ...next, spec: { updateStrategy: { type: 'OnDelete' } } }),
    stuck(ns, 'marked', { ...next, annotations: { 'chartsweep/keep': 'true' } }),
  ]);

  const { report, writes } = await runThoroughly(ns, plan());

  expect(writes).toEqual([]);
  expect(report.status).toBe('failed');
  expect(outcomes(report)).toEqual({
    rolling: 'unchanged/not-blocked',
    foreign: 'failed/blocked',
    partitioned: 'unchanged/not-blocked',
    manual: 'unchanged/on-delete',
    marked: 'kept/keep',
  });
  expect(report.steps[0].warnings).toEqual([expect.stringContaining('pod foreign-0 is not its own')]);
  expect((await runPlan(ns, plan(), { args: ['--event', 'rollout'] })).report.status).toBe('succeeded');
});

podTest('nothing is deleted on a stale status, or before unreadyFor has passed', async ({ ns }) => {
  await stuck(ns, 'db', unschedulable('new'));
  const uid = await uidOf(pod(ns, 'db-0'));
  const lagging = await faultProxy({
    async hook({ path }, forward) {
      if (!path.includes('/statefulsets')) return 'pass';
      const body = (await forward()).body.toString().replace('"observedGeneration":2', '"observedGeneration":1');
      return { status: 200, body };
    },
  });

  const stale = await runPlan(ns, [{ ...plan()[0], timeout: '1s' }], lagging);
  const young = await runPlan(ns, [{ ...plan({ unreadyFor: '1h' })[0], timeout: '1s' }]);

  expect(outcomes(expectExit(stale, 1).report)).toEqual({ db: 'failed/stale-status' });
  expect(outcomes(expectExit(young, 1).report)).toEqual({ 'db-0': 'failed/blocked' });
  expect(await uidOf(pod(ns, 'db-0'))).toBe(uid);
});

podTest('a broken replacement fails the step early, and nothing more is deleted', async ({ ns }) => {
  await stuck(ns, 'a', badImage('still-bad'));
  await stuck(ns, 'b', badImage('still-bad'));
  const proxy = await faultProxy();

  const { report } = expectExit(await runPlan(ns, plan({ unreadyFor: '1s' }), proxy), 1);

  expect(report.steps[0]).toMatchObject({ reason: 'replacement-not-ready' });
  expect(report.steps[0]?.message).toMatch(/a-0: its replacement is not Ready either \(ErrImageNeverPull\)/);
  expect(new Set(objectWrites(proxy.writes()))).toEqual(new Set([deletionOf(ns, 'a-0')]));
  const retry = await runThoroughly(ns, [{ unstick: { names: ['a'], unreadyFor: '0s' } }]);
  expect([retry.code, retry.writes]).toEqual([1, []]);
  expect(retry.report.steps[0].warnings).toEqual([expect.stringContaining('a-0 is not Ready on the update revision')]);
});

podTest('a replacement that stays Pending fails at the timeout, and is not deleted', async ({ ns }) => {
  await stuck(ns, 'db', unschedulable('new'));
  const proxy = await faultProxy();

  const { report } = expectExit(await runPlan(ns, [{ ...plan()[0], timeout: '5s' }], proxy), 1);

  expect(report.steps[0]?.reason).toBe('timeout');
  expect(outcomes(report)).toEqual({ 'db-0': 'failed/replacement-not-ready' });
  expect(proxy.writes().filter(({ method, status }) => method === 'DELETE' && status === 200)).toHaveLength(1);
});

podTest('a replacement that is only slow gets its time', async ({ ns }) => {
  await stuck(ns, 'db', gated);
  const run = startChartsweep(runArgs(ns), { plan: plan() });
  await run.waitForLog('its replacement is not Ready');
  await setGate(ns, 'db-0', true);
  expect(outcomes(expectExit(await run.result, 0).report)).toEqual({ 'db-0': 'deleted/stuck' });
});
