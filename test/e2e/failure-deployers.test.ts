// Steps on `failure` for each kind of installer. Argo CD's are with its other tests.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { app, idle } from '../support/app.ts';
import { likeFlux, namespaceAdmin } from '../support/deployers.ts';
import { enforceQuota } from '../support/enforced.ts';
import { api, helm, namespace, parentChart, podTest, ready, replicasOf, unique } from '../support/index.ts';
import { previewFirst } from '../support/preview.ts';
import { readmeScene } from '../support/readme.ts';
import { configMap, historyOf } from '../support/state.ts';
import { reaches, rejected, watchersGone } from '../support/watcher.ts';

const LONG = 600_000;
const plainHelm = (major: 3 | 4) => async (ns: string) => ({
  deploy: (chart: string) => app(major, ns).run(['upgrade', '--install', 'shop', chart]),
});
const DEPLOYERS = { 'Helm 3': plainHelm(3), 'Helm 4': plainHelm(4), 'Helm 4 with a post-renderer': likeFlux };

for (const [name, deployer] of Object.entries(DEPLOYERS)) {
  podTest(
    `under ${name}, the README's values leave the shared chart running after an install, an upgrade and a failure`,
    async ({ ns }) => {
      const { steps, shared, legacy, renamed } = await readmeScene(ns);
      const { deploy } = await deployer(ns);
      const chart = (...more: object[]) =>
        parentChart({ templates: [renamed, ...more], values: { chartsweep: { steps } } });
      const running = async () => {
        await reaches(shared, 1);
        await watchersGone(ns);
        return (await ready(shared)).metadata.generation;
      };

      const previewed = () => previewFirst(name === 'Helm 3' ? 3 : 4, 'shop', chart(), ns);
      const asInstalled = await previewed();
      await deploy(chart());
      expect([await running(), await api.get(legacy)]).toEqual([1, undefined]);
      expect(await asInstalled()).toHaveLength(1);
      const asUpgraded = await previewed();
      await deploy(chart());
      expect(await running()).toBe(3);
      expect(await asUpgraded()).toHaveLength(2);
      await expect(deploy(chart(rejected()))).rejects.toThrow('Not_Valid');
      expect(await running()).toBe(5);
      const runs = (await historyOf(ns)).runs.filter(({ event }) => event === 'failure');
      expect(runs).toMatchObject([{ status: 'succeeded', summary: '1 restored' }]);
      await asUpgraded('failure');
    },
    LONG,
  );
}

podTest(
  "a watcher that cannot start stops the upgrade, and the next one removes it; a namespace's admin installs both",
  async ({ ns }) => {
    const kubeconfig = await namespaceAdmin(ns);
    const workload = await api.create(idle('api', { ns, replicas: 3 }));
    const steps = [{ scaleDown: { names: ['api'] } }, { restore: { always: true, wait: false } }];
    const chart = (values: object, ...templates: object[]) =>
      parentChart({
        templates,
        values: { chartsweep: { steps, rbac: { keda: false }, networkPolicy: { enabled: true }, ...values } },
      });
    const deploy = (dir: string) =>
      helm(3)(['upgrade', '--install', 'shop', dir, '-n', ns], { kubeconfig, allowFailure: true });
    expect(await deploy(chart({}))).toMatchObject({ code: 0 });

    const unscheduled = chart({ timeout: '16s' });
    const template = join(unscheduled, 'charts/chartsweep/templates/_pod.tpl');
    const stranded = 'Always\n  schedulerName: nobody{{ else }}';
    writeFileSync(template, readFileSync(template, 'utf8').replace('Always{{ else }}', stranded));
    const { code, stdout, stderr } = await deploy(unscheduled);
    expect([code, stdout + stderr]).toEqual([1, expect.stringContaining('The watcher was not ready within 8s')]);
    expect((await api.get(workload))?.metadata.generation).toBe(1);

    expect((await deploy(chart({}, rejected()))).stderr).toContain('Not_Valid');
    await watchersGone(ns);
    expect(await api.get(workload)).toMatchObject({ metadata: { generation: 3 }, spec: { replicas: 3 } });
  },
  LONG,
);

podTest("under a quota of one pod the watcher makes room, and a plain restore's upgrade passes", async ({ ns }) => {
  const workload = await api.create(idle('api', { ns, replicas: 3 }));
  await enforceQuota(ns, { pods: '1' });
  const shop = app(3, ns);
  await shop.deploy([]);
  const { stdout, stderr } = await shop.deploy([], {
    steps: [{ scaleDown: { names: ['api'] } }, { restore: { wait: false } }],
  });
  expect(stdout + stderr).toMatch(/nothing will restore.*quota has no room/);
  expect(await api.get(workload)).toMatchObject({ metadata: { generation: 3 }, spec: { replicas: 3 } });
  await watchersGone(ns);
});

podTest(
  'any step runs after a failed install, with a cluster role and records in another namespace',
  async ({ ns }) => {
    const storageNamespace = await namespace();
    const label = unique('stale');
    const stale = await api.create(configMap(storageNamespace, 'stale', { labels: { [label]: 'yes' } }));
    const workload = await api.create(idle('api', { ns, replicas: 3 }));
    const steps = [
      { events: ['pre-install'], scaleDown: { names: ['api'] } },
      { restore: { always: true, wait: false } },
      { events: ['failure'], delete: { resources: ['configmaps'], selector: label, allNamespaces: true } },
    ];
    const chart = parentChart({ templates: [rejected()], values: { chartsweep: { steps, storageNamespace } } });

    await expect((await likeFlux(ns, storageNamespace)).deploy(chart)).rejects.toThrow('Not_Valid');
    await watchersGone(ns);
    expect([await replicasOf(workload), await api.get(stale)]).toEqual([3, undefined]);
    const { runs } = await historyOf(ns);
    expect(runs.find(({ event }) => event === 'failure')).toMatchObject({ summary: '1 restored, 1 deleted' });
  },
  LONG,
);
