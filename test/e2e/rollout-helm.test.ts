// The `rollout` event: a Job that runs beside `helm upgrade --wait`, where no post hook would ever start.
import { expect } from 'vitest';
import { app, HELM_MAJORS } from '../support/app.ts';
import {
  api,
  chartsweep,
  deployment,
  eventually,
  namespace,
  outcomes,
  podTest,
  ready,
  statefulSet,
} from '../support/index.ts';
import { historyOf, uidOf } from '../support/state.ts';

const WAIT = ['--wait', '--timeout', '4m'];

/** Helm does not wait for the Job, so its report may come after the upgrade's end. */
async function rolloutReport(ns: string) {
  const { run } = await eventually(
    async () => (await historyOf(ns)).runs.find((it) => it.event === 'rollout' && it.status !== 'unfinished') ?? false,
    { interval: 1000 },
  );
  return (await chartsweep(['history', run, '-n', ns, '-o', 'json'])).report;
}

podTest.for(HELM_MAJORS)(
  'Helm %i: a corrected StatefulSet times out alone, and passes with unstick',
  async (major, { ns }) => {
    const shop = app(major, ns);
    const good = statefulSet(ns, 'db', { replicas: 2 });
    const bad = statefulSet(ns, 'db', { replicas: 2, container: { image: 'localhost/missing:1' } });
    const pod = (name: string) => ({ apiVersion: 'v1', kind: 'Pod', metadata: { namespace: ns, name } });
    await shop.deploy([good]);
    await ready(good);
    const healthy = await uidOf(pod('db-0'));
    await shop.deploy([bad]);
    const stuck = await eventually(async () => {
      const live = await api.get(pod('db-1'));
      return JSON.stringify(live?.status ?? {}).includes('ErrImageNeverPull') && live?.metadata.uid;
    });

    const alone = await shop.deploy([good], { args: ['--wait', '--timeout', '6s'], allowFailure: true });
    expect(alone.stderr).toMatch(/deadline exceeded|timed out/);
    expect(await uidOf(pod('db-1'))).toBe(stuck);
    // Back to the bad template, so that the correction and the Job arrive in the same upgrade.
    await shop.deploy([bad]);

    await shop.deploy([good], { steps: [{ unstick: { release: 'shop', unreadyFor: '2s' } }], args: WAIT });

    expect((await api.get(good))?.status?.readyReplicas).toBe(2);
    expect(await uidOf(pod('db-0'))).toBe(healthy);
    const report = await rolloutReport(ns);
    expect([report.status, outcomes(report)]).toEqual(['succeeded', { 'db-1': 'deleted/stuck' }]);
  },
);

podTest.for(HELM_MAJORS)(
  'Helm %i: restore on rollout frees the shared chart that the new pods need',
  async (major, { ns }) => {
    const sharedNs = await namespace();
    const shared = deployment(sharedNs, 'ollama');
    await app(major, sharedNs, 'ollama').deploy([shared]);
    const shop = app(major, ns);
    await shop.deploy([]);
    await ready(shared);
    const gate = 'chartsweep.test/shared-chart';
    const web = deployment(ns, 'web', { pod: { readinessGates: [{ conditionType: gate }] } });
    // Stands in for a readiness probe that calls the shared chart. The new pod exists only after the scale-down.
    async function probe() {
      const pod = await eventually(
        async () => (await api.list('v1', 'Pod', { namespace: ns, labelSelector: 'workload=web' }))[0] ?? false,
      );
      await eventually(async () => (await api.get(shared))?.status?.readyReplicas === 1);
      const status = { conditions: [{ type: gate, status: 'True' }] };
      await api.patch(pod, { status }, { subresource: 'status', type: 'strategic' });
    }
    const steps = [
      { scaleDown: { namespace: sharedNs, release: 'ollama' } },
      { events: ['rollout', 'post-rollback'], restore: {} },
    ];

    const [{ stderr }] = await Promise.all([shop.deploy([web], { steps, args: WAIT }), probe()]);

    expect(stderr).toMatch(/ollama +scaled/);
    expect(await shop.status()).toBe('deployed');
    expect(outcomes(await rolloutReport(ns)).ollama).toMatch(/^restored/);
    expect((await chartsweep(['holds', '-n', sharedNs])).stdout).toContain('Nothing is held');
  },
);
