// Flux's controller does not run here. These use Helm's command line in the ways in which Flux differs from it.
import { expect } from 'vitest';
import { app, deploymentsIn, FAILING_HOOK, idle } from '../support/app.ts';
import { pretend } from '../support/charts.ts';
import { likeFlux } from '../support/deployers.ts';
import { api, namespace, parentChart, podSpec, podTest, replicasOf } from '../support/index.ts';
import { jobEnd, jobNames } from '../support/jobs.ts';

podTest(
  'with a post-renderer and records in another namespace, an install, an upgrade and a rollback pass',
  { timeout: 600_000 },
  async ({ ns }) => {
    const [storageNamespace, sharedNs] = await Promise.all([namespace(), namespace()]);
    const shared = await api.create(idle('ollama', { ns: sharedNs, replicas: 3 }));
    const steps = [
      { scaleDown: { namespace: sharedNs, names: ['ollama'] } },
      { restore: { wait: false }, events: ['rollout', 'post-rollback'] },
      { prune: {} },
    ];
    const chart = (...templates: object[]) =>
      parentChart({
        templates: [idle('api'), ...templates],
        values: { chartsweep: { steps, storageNamespace } },
      });
    const flux = await likeFlux(ns, storageNamespace);

    const { stdout, stderr } = await flux.deploy(chart());
    expect(stdout + stderr).not.toContain('succeeded');
    expect((await flux.run('get', 'hooks', 'shop')).stdout).toContain('post-rendered');
    expect(await api.list('v1', 'Secret', { namespace: ns })).toEqual([]);

    await expect(flux.deploy(chart(idle('orphan'), FAILING_HOOK))).rejects.toThrow('Not_Valid');
    expect(await jobEnd(ns, 'shop-chartsweep-rollout-2')).toMatchObject({
      log: expect.stringContaining('from 0 to 3'),
    });
    await flux.deploy(chart());
    expect(await jobEnd(ns, 'shop-chartsweep-rollout-3')).toMatchObject({
      log: expect.stringContaining('from 0 to 3'),
    });
    expect(await deploymentsIn(ns)).toEqual(['api']);
    expect(await jobNames(ns)).toEqual(['shop-chartsweep-rollout-3']);

    const migration = {
      ...FAILING_HOOK,
      metadata: { name: 'Not_Valid', annotations: { 'helm.sh/hook': 'pre-upgrade' } },
    };
    await expect(flux.deploy(chart(migration), '--rollback-on-failure', '--wait=hookOnly')).rejects.toThrow(
      'has been rolled back',
    );
    expect(await replicasOf(shared)).toBe(3);
    expect((await flux.run('status', 'shop')).stdout).toContain('STATUS: deployed');
  },
);

podTest(
  'a program that embeds Helm 3 can roll back past a rollout Job, also one that a rollback made',
  async ({ ns }) => {
    // Only the Jobs matter here, so their pods are never scheduled.
    const nodeSelector = { 'chartsweep.test/nowhere': 'true' };
    const migration = {
      apiVersion: 'batch/v1',
      kind: 'Job',
      metadata: { name: 'migration', annotations: { 'helm.sh/hook': 'pre-upgrade' } },
      spec: {
        activeDeadlineSeconds: 1,
        template: { spec: podSpec({ pod: { nodeSelector, restartPolicy: 'Never' } }) },
      },
    };
    const { run } = app(3, ns);
    function deploy(...templates: object[]) {
      const chart = parentChart({
        templates,
        values: { chartsweep: { steps: [{ unstick: { all: true } }], nodeSelector } },
      });
      pretend(`${chart}/charts/chartsweep`, { embedded: 'v3.19' });
      return run(['upgrade', '--install', 'shop', chart]);
    }
    await deploy();
    await deploy();
    // Revision 4 holds the Job of revision 2.
    for (const revision of ['2', '4']) {
      await expect(deploy(migration)).rejects.toThrow('pre-upgrade');
      await run(['rollback', 'shop', revision]);
      expect(await jobNames(ns)).toEqual(['shop-chartsweep-rollout-2']);
    }
  },
);
