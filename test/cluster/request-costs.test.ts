// What a run reads grows no faster than its work, and nothing that a write relies on is taken from an earlier step's look.
import pMap from 'p-map';
import { expect } from 'vitest';
import { idle } from '../support/app.ts';
import {
  api,
  chartsweep,
  expectExit,
  type FaultProxy,
  faultProxy,
  namespace,
  outcomes,
  replicasOf,
  runPlan,
  test,
  unique,
} from '../support/index.ts';
import { marks, record } from '../support/scan-scene.ts';
import { configMap } from '../support/state.ts';

const range = (length: number) => Array.from({ length }, (_, index) => index);
const asHelm = (manifest) => api.create(manifest, { fieldManager: 'helm' });
const reads = ({ requests }: FaultProxy, pattern: RegExp) =>
  requests.filter(({ method, path }) => method === 'GET' && pattern.test(path));
const deleting = (name: string) => ({ delete: { resources: ['configmaps'], names: [name] } });

test('the preflight of many deleting steps lists each type twice at most, and each step looks again at its turn', async ({
  ns,
}) => {
  await pMap(range(8), (index) => api.create(configMap(ns, `old-${index}`)));
  const plan = range(8).map((index) => deleting(`old-${index}`));
  const proxy = await faultProxy();
  expectExit(await runPlan(ns, plan, { kubeconfig: proxy.kubeconfig, args: ['--dry-run'] }), 0);
  expect(reads(proxy, /\/persistentvolumeclaims$/)).toHaveLength(2);
  expectExit(await runPlan(ns, plan, { kubeconfig: proxy.kubeconfig }), 0);
  expect(reads(proxy, /\/persistentvolumeclaims$/)).toHaveLength(2 + 2 + 7);
});

test('a dependent that is made after the preflight still stops a later step', async ({ ns }) => {
  const [, , last] = await pMap(['first', 'second', 'last'], (name) => api.create(configMap(ns, name)));
  const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'last', uid: last.metadata.uid }];
  const { kubeconfig } = await faultProxy({
    async hook({ method, path }) {
      if (method !== 'DELETE' || !path.endsWith('/second')) return;
      await api.create(configMap(ns, 'precious', { ownerReferences, labels: { 'chartsweep/keep': 'true' } }));
    },
  });
  const { report } = await runPlan(ns, ['first', 'second', 'last'].map(deleting), { kubeconfig });
  expect(outcomes(report)).toMatchObject({
    second: 'deleted/selected',
    last: 'kept/keep',
  });
  expect(await api.get(last)).toBeDefined();
});

test('prune by selector and wanted lists the selection once, and saves its orphans from one more list', async ({
  ns,
}) => {
  const labels = { tier: 'web' };
  await pMap(range(21), (index) => asHelm(configMap(ns, `app-${index}`, { labels })));
  const proxy = await faultProxy();
  const plan = [{ prune: { resources: ['configmaps'], selector: labels, wanted: ['app-0'], maxDeletes: 20 } }];
  const { report } = expectExit(await runPlan(ns, plan, { kubeconfig: proxy.kubeconfig }), 0);
  expect(Object.values(outcomes(report))).toEqual(range(20).map(() => 'deleted/orphaned'));
  expect(reads(proxy, /\/configmaps\/app-/)).toEqual([]);
  expect(reads(proxy, /\/configmaps$/).filter(({ query }) => query.labelSelector === 'tier=web')).toHaveLength(2);
});

test('the hold store that each of many steps writes stays small, and restores them all', async ({ ns }) => {
  const workloads = await pMap(range(25), (index) => api.create(idle(`app-${index}`, { ns, replicas: 2 })));
  const proxy = await faultProxy();
  const plan = range(25).map((index) => ({ scaleDown: { resources: ['deployments.apps'], names: [`app-${index}`] } }));
  expectExit(await runPlan(ns, { name: 'chores', steps: plan }, { kubeconfig: proxy.kubeconfig }), 0);
  const sizes = proxy.requests.filter(({ path }) => path.endsWith('/chartsweep-holds')).map(({ body }) => body.length);
  expect(Math.max(...sizes)).toBeLessThan(6000);
  expectExit(await runPlan(ns, { name: 'chores', steps: [{ restore: { wait: false } }] }), 0);
  expect(new Set(await pMap(workloads, replicasOf))).toEqual(new Set([2]));
});

test("a scan of one namespace neither reads nor warns of other namespaces' releases of the same name", async ({
  ns,
}) => {
  const [name, gone] = [unique('shop'), unique('gone')];
  const [other, flux] = [await namespace(), await namespace()];
  await asHelm(record(ns, name, 1, [configMap(ns, 'wanted')]));
  await asHelm(record(ns, 'sibling', 1, []));
  for (const [object, release] of [
    ['wanted', name],
    ['orphan', name],
    ['leftover', gone],
  ])
    await asHelm(configMap(ns, object, { annotations: marks(ns, release) }));
  const damaged = (manifest) => ({ ...manifest, data: { release: btoa('broken') } });
  for (const release of [name, gone]) await asHelm(damaged(record(other, release, 1, [])));
  // Only its content says whose a record of Flux's is, so the newest is read.
  for (const revision of [1, 2])
    await api.create(record(flux, name, revision, []), { fieldManager: 'helm-controller' });

  const proxy = await faultProxy();
  const { stdout } = expectExit(
    await chartsweep(['scan', '-n', ns, '-o', 'json'], { kubeconfig: proxy.kubeconfig }),
    0,
  );
  const { findings, warnings = [] } = JSON.parse(stdout);
  expect(findings.filter((it) => it.namespace === ns).map((it) => it.name)).toEqual(['leftover', 'orphan']);
  expect(warnings.filter((it) => it.includes(other) || it.includes(flux))).toEqual([]);
  const bodies = reads(proxy, /\/secrets(\/|$)/).filter(
    ({ headers }) => !headers.accept?.includes('PartialObjectMetadata'),
  );
  expect(bodies.map(({ path }) => path).filter((it) => !it.includes(ns))).toEqual([
    `/api/v1/namespaces/${flux}/secrets/sh.helm.release.v1.${name}.v2`,
  ]);
  expect(reads(proxy, /\.sibling\.v1$/)).toEqual([]);
});

test("a scan of one namespace searches the cluster's Secrets once, however many releases have an orphan", async ({
  ns,
}) => {
  const names = range(4).map(() => unique('app'));
  for (const name of names) {
    await asHelm(record(ns, name, 1, []));
    await asHelm(configMap(ns, name, { annotations: marks(ns, name) }));
  }
  const proxy = await faultProxy();
  const { stdout } = expectExit(
    await chartsweep(['scan', '-n', ns, '-o', 'json'], { kubeconfig: proxy.kubeconfig }),
    0,
  );
  const orphans = JSON.parse(stdout).findings.filter((it) => it.namespace === ns);
  expect(orphans.map((it) => it.name)).toEqual(names.sort());
  expect(reads(proxy, /^\/api\/v1\/secrets$/)).toHaveLength(1);
});
