import { expect } from 'vitest';
import {
  api,
  createService,
  deployment,
  helm,
  namespace,
  parentChart,
  podTest,
  replicasOf,
  unique,
  webhookConfiguration,
} from '../support/index.ts';
import { leftovers } from '../support/jobs.ts';
import { watchersGone } from '../support/watcher.ts';

// The chart's own hook, at the default weight. Its resourceVersion marks a moment in the middle of the upgrade.
const MIGRATION = {
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: 'migration', annotations: { 'helm.sh/hook': 'pre-upgrade' } },
};

podTest.for([3, 4] as const)('Helm %i cleans up through the image, on the RBAC of the chart', async (major, { ns }) => {
  const run = helm(major);
  const app = (name: string) => deployment(undefined, name, { paused: true });
  const sharedNs = await namespace();
  const shared = deployment(sharedNs, 'ollama', { paused: true, replicas: 3 });
  await run(['install', 'ollama', parentChart({ dependency: false, templates: [shared] }), '-n', sharedNs]);
  const bystanders = [
    await api.create(deployment(ns, 'by-hand', { paused: true })),
    await api.create(deployment(sharedNs, 'by-hand', { paused: true })),
  ];

  await createService(ns, 'hook');
  const service = { namespace: ns, name: 'hook' };
  const [oldName, newName] = [unique('legacy'), `${ns}-admission`];
  const configurations = (name: string) =>
    (['mutating', 'validating'] as const).map((type) => webhookConfiguration(type, name, { service }));
  const createLegacy = () => Promise.all(configurations(oldName).map((it) => api.create(it)));
  const existing = async (name: string) =>
    (await Promise.all(configurations(name).map((it) => api.get(it)))).filter(Boolean).length;
  const steps = [
    { scaleDown: { namespace: sharedNs, release: 'ollama' } },
    { restore: { wait: false } },
    { deleteWebhookConfigurations: { renamed: { [oldName]: '{{ .Release.Namespace }}-admission' }, settle: '0s' } },
    { prune: {} },
  ];
  const chart = (...templates: object[]) =>
    parentChart({ templates: [...configurations(newName), ...templates], values: { chartsweep: { steps } } });

  await createLegacy();
  const installed = await run(['install', 'app', chart(app('api')), '-n', ns]);
  expect(installed.stdout + installed.stderr).toMatch(new RegExp(`${oldName}.*deleted|deleted.*${oldName}`));
  expect(await existing(oldName)).toBe(0);

  // An upgrade that makes a Deployment and then fails orphans it.
  const failing = [
    'upgrade',
    'app',
    chart(app('api'), app('orphan'), { ...app('bad'), kind: 'StatefulSet', spec: {} }),
  ];
  const failed = await run([...failing, '-n', ns, '--no-hooks'], { allowFailure: true });
  expect(failed.code).toBe(1);
  expect(await api.get(deployment(ns, 'orphan'))).toBeDefined();

  await createLegacy();
  const upgraded = await run(['upgrade', 'app', chart(app('api'), app('added'), MIGRATION), '-n', ns]);
  const printed = upgraded.stdout + upgraded.stderr;
  expect(printed).toContain('from 3 to 0');
  expect(printed).toMatch(/orphan.*deleted|deleted.*orphan/);

  const migration = await api.get({ ...MIGRATION, metadata: { namespace: ns, name: 'migration' } });
  const then = `resourceVersion=${migration?.metadata.resourceVersion}&resourceVersionMatch=Exact`;
  const path = `/apis/apps/v1/namespaces/${sharedNs}/deployments?fieldSelector=metadata.name=ollama&${then}`;
  expect(await api.request('GET', path)).toMatchObject({ items: [{ spec: { replicas: 0 } }] });
  expect(await replicasOf(shared)).toBe(3);
  expect([await existing(oldName), await existing(newName)]).toEqual([0, 2]);
  const names = (await api.list('apps/v1', 'Deployment', { namespace: ns })).map(({ metadata }) => metadata.name);
  expect(names).toEqual(['added', 'api', 'by-hand']);
  for (const it of bystanders) expect((await api.get(it))?.metadata.generation).toBe(it.metadata.generation);
  await watchersGone(ns);
  expect(await leftovers(ns)).toEqual([]);
});
