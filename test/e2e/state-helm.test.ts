import { expect } from 'vitest';
import { app, HELM_MAJORS } from '../support/app.ts';
import {
  api,
  chartsweep,
  deployment,
  eventually,
  expectExit,
  outcomes,
  podTest,
  runPlan,
  runThoroughly,
  test,
} from '../support/index.ts';
import { configMap, contentOf, historyOf } from '../support/state.ts';
import { undoThoroughly } from '../support/undo-thoroughly.ts';

const selection = { resources: ['deployments.apps'], names: ['web'] };
const web = (ns: string, version: number) =>
  deployment(ns, 'web', {
    paused: true,
    replicas: version,
    labels: { version: `v${version}` },
    container: { env: [{ name: 'VERSION', value: `${version}` }] },
  });

test.for(HELM_MAJORS)('Helm %i upgrades, and uninstalls, a Deployment that undo re-created', async (major, { ns }) => {
  const shop = app(major, ns);
  await shop.deploy([web(ns, 1)]);
  const before = contentOf(await api.get(web(ns, 1)));
  const { report } = expectExit(await runPlan(ns, [{ delete: selection }]), 0);
  await undoThoroughly(ns, report.run);
  expect(contentOf(await api.get(web(ns, 1)))).toEqual(before);

  await shop.deploy([web(ns, 2)]);

  expect(await api.get(web(ns, 2))).toMatchObject({ metadata: { labels: { version: 'v2' } }, spec: { replicas: 2 } });
  await shop.run(['uninstall', 'shop']);
  expect(await api.get(web(ns, 2))).toBeUndefined();
});

test.for(HELM_MAJORS)(
  'Helm %i upgrades a rendered label that setMetadata, or its undo, wrote',
  async (major, { ns }) => {
    const shop = app(major, ns);
    const relabel = async () =>
      expectExit(await runThoroughly(ns, [{ setMetadata: { ...selection, labels: { version: 'ours' } } }]), 0).report;
    const version = async () => (await api.get(web(ns, 1)))?.metadata.labels?.version;
    await shop.deploy([web(ns, 1)]);

    await relabel();
    expect(await version()).toBe('ours');
    await shop.deploy([web(ns, 2)]);
    expect(await version()).toBe('v2');

    await undoThoroughly(ns, (await relabel()).run);
    await shop.deploy([web(ns, 3)]);
    expect(await version()).toBe('v3');
  },
);

podTest.for(HELM_MAJORS)(
  'Helm %i printed the report, and history has it after the Job is gone',
  async (major, { ns }) => {
    await api.create(configMap(ns, 'old'));
    const steps = [{ events: ['post-install'], delete: { resources: ['configmaps'], names: ['old'] } }];

    const { stderr } = await app(major, ns).deploy([], { steps });

    await eventually(async () => (await api.list('batch/v1', 'Job', { namespace: ns })).length === 0);
    const [entry] = (await historyOf(ns)).runs;
    expect(entry).toMatchObject({ plan: 'shop', event: 'post-install', status: 'succeeded' });
    expect(stderr).toContain(`Run ${entry?.run} succeeded`);
    expect(stderr).toMatch(/\/old +deleted +selected/);
    const { report } = await chartsweep(['history', entry?.run ?? '', '-n', ns, '-o', 'json']);
    expect(outcomes(report)).toEqual({ old: 'deleted/selected' });
  },
);
