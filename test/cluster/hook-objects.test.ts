// The hooks' own objects: the release cannot select them, and no right outlives its run. Helm and the pods are real.
import { expect } from 'vitest';
import { app, idle } from '../support/app.ts';
import { api, eventually, namespace, parentChart, podTest, replicasOf, unique } from '../support/index.ts';
import { jobEnd, leftovers, rightsGone } from '../support/jobs.ts';
import { configMap } from '../support/state.ts';
import { rejected, startHelm } from '../support/watcher.ts';

podTest(
  'a rollout Job gives up its rights when it ends, and the release misses none of its objects',
  async ({ ns }) => {
    const shop = app(4, ns);
    await shop.deploy([], { steps: [{ unstick: { all: true } }], args: ['--wait', '--wait-for-jobs'] });
    await rightsGone(ns);
    expect((await shop.run(['get', 'manifest', 'shop'])).stdout.match(/^kind: .*/gm)).toEqual(['kind: Job']);
  },
);

podTest('a hook gives up its rights everywhere, though Helm cannot create a later one', async ({ ns }) => {
  const shared = await api.create(idle('ollama', { ns: await namespace() }));
  const events = ['pre-install'];
  const steps = [
    { events, scaleDown: { namespace: shared.metadata.namespace, names: ['ollama'] } },
    { events, wait: { resources: ['namespaces'], names: [unique('none')], for: 'absent' } },
  ];
  const { stderr } = await app(3, ns).deploy([rejected('pre-install')], { steps, allowFailure: true });
  expect([stderr, await replicasOf(shared)]).toEqual([expect.stringContaining('Not_Valid'), 0]);
  await rightsGone(ns);
});

podTest("after Helm is cancelled, a hook keeps its rights for its Job's next pod, and no longer", async ({ ns }) => {
  await api.create(configMap(ns, 'stays'));
  const steps = [
    { events: ['pre-install'], wait: { resources: ['configmaps'], names: ['stays'], for: 'absent', timeout: '0s' } },
  ];
  const chart = parentChart({ values: { chartsweep: { steps, backoffLimit: 1 } } });
  const helm = await startHelm(3, ['install', 'shop', chart, '-n', ns]);
  await eventually(async () => (await leftovers(ns)).includes('Job shop-chartsweep-pre-install'));
  helm.child.kill('SIGTERM');
  await helm.result;

  const end = await jobEnd(ns, 'shop-chartsweep-pre-install');
  expect(end).toMatchObject({ pods: 2, exitCode: 1, message: expect.stringContaining('stays') });
  await rightsGone(ns);
});
