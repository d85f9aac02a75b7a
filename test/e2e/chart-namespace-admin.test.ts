// An installer who has the built-in role `admin` in one namespace can grant the Jobs only what that role has.
import { expect } from 'vitest';
import { actions } from '../../src/plan/schema.ts';
import { idle } from '../support/app.ts';
import { namespaceAdmin } from '../support/deployers.ts';
import {
  api,
  expectExit,
  helm,
  installKeda,
  parentChart,
  podTest,
  replicasOf,
  runPlan,
  secondApiServer,
  test,
} from '../support/index.ts';
import { jobEnd, leftovers, rightsGone } from '../support/jobs.ts';
import { grantsOf, render } from '../support/rendering.ts';
import { configMap } from '../support/state.ts';

/** These change cluster-scoped objects, whatever their fields. */
const CLUSTER_WIDE = ['deleteWebhookConfigurations', 'applyCRDs', 'migrateStoredVersions'];

const settings = { resources: ['configmaps'], names: ['old'] };
const STEPS = [
  { setMetadata: { ...settings, labels: { seen: 'yes' } }, events: ['pre-upgrade'] },
  { patch: { ...settings, set: { '/data/key': 'patched' } }, events: ['pre-upgrade'] },
  { name: 'remove', once: true, delete: settings, events: ['pre-upgrade'] },
  { wait: { ...settings, for: 'absent' }, events: ['pre-upgrade'] },
  { when: { exists: settings, fromVersion: '<2' }, fail: { message: 'it is back' }, events: ['pre-upgrade'] },
  { restart: { release: 'shop' }, events: ['pre-upgrade'] },
  { scaleDown: { names: ['api'] } },
  { hold: { resources: ['deployments.apps'], names: ['api'], set: { '/spec/minReadySeconds': 1 } } },
  { recreate: {} },
  { unstick: { release: 'shop' } },
  { restore: { wait: false } },
  { prune: {} },
];

test('the steps here have every action that stays in one namespace', () => {
  const missing = Object.keys(actions).filter((action) => !STEPS.some((step) => action in step));
  expect(missing).toEqual(CLUSTER_WIDE);
});

podTest(
  "a namespace's admin installs, upgrades and rolls back with every action, and is warned of KEDA",
  async ({ ns }) => {
    await installKeda();
    const kubeconfig = await namespaceAdmin(ns);
    const run = (...args: string[]) => helm(3)([...args, '-n', ns], { kubeconfig });
    const [old, workload] = [
      await api.create(configMap(ns, 'old')),
      await api.create(idle('api', { ns, replicas: 3 })),
    ];
    const chartsweep = { steps: STEPS, rbac: { keda: false }, networkPolicy: { enabled: true } };
    const chart = parentChart({ templates: [idle('web')], values: { chartsweep } });

    await run('install', 'shop', chart);
    const { stdout, stderr } = await run('upgrade', 'shop', chart);
    expect(stdout + stderr).toMatch(/from 3 to 0.*Warning: scaleDown: KEDA is installed.*rbac\.keda.*from 0 to 3/s);
    expect(await jobEnd(ns, 'shop-chartsweep-rollout-2')).toMatchObject({ complete: true });
    expect([await api.get(old), await replicasOf(workload)]).toEqual([undefined, 3]);
    await run('rollback', 'shop', '1');
    await jobEnd(ns, 'shop-chartsweep-rollout-1');
    await run('uninstall', 'shop');
    await rightsGone(ns);
    expect(await leftovers(ns)).toEqual([]);
  },
);

test('on a cluster with no KEDA, the default values ask for none of its rules', async () => {
  // The shared cluster may have KEDA's type at any time.
  const { kubeconfig } = await secondApiServer();
  for (const major of [3, 4] as const) {
    const args = [major === 3 ? '--validate' : '--dry-run=server', '--kubeconfig', kubeconfig];
    const grantsWith = async (rbac: object) => grantsOf(await render({ steps: STEPS, rbac }, { major, args }));
    expect(await grantsWith({})).toEqual(await grantsWith({ keda: false }));
  }
});

test('a run that may do without KEDA still pauses it when it can, and any other run insists', async ({ ns }) => {
  const { apiVersion, kind } = await installKeda();
  const workload = await api.create(idle('api', { ns, replicas: 3 }));
  const metadata = { namespace: ns, name: 'api' };
  const scaler = await api.create({ apiVersion, kind, metadata, spec: { scaleTargetRef: { name: 'api' } } });
  const steps = [{ scaleDown: { names: ['api'] } }];

  expectExit(await runPlan(ns, steps, { kubeconfig: await namespaceAdmin(ns) }), 3);
  expect(await replicasOf(workload)).toBe(3);
  const { report } = expectExit(await runPlan(ns, steps, { args: ['--no-keda-rbac'] }), 0);
  expect(report.steps[0]?.warnings).toBeUndefined();
  expect((await api.get(scaler))?.metadata.annotations).toEqual({ 'autoscaling.keda.sh/paused-replicas': '0' });
});
