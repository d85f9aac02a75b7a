// What is ours and unwanted, and may still have to stay.
import { expect } from 'vitest';
import { app, idle } from '../support/app.ts';
import {
  api,
  createCrd,
  deployment,
  eventually,
  expectExit,
  faultProxy,
  outcomes,
  podSpec,
  runPlan,
  runThoroughly,
  test,
} from '../support/index.ts';
import { configMap } from '../support/state.ts';

const AS_SHOP = { args: ['--release', 'shop'] };
const labels = { app: 'shop' };
/** Such a pod is never scheduled, and so costs nothing. */
const nodeSelector = { 'example.test/nowhere': 'true' };
const mounting = (name: string) => ({ nodeSelector, volumes: [{ name: 'settings', configMap: { name } }] });
const podCount = (ns: string, count: number) =>
  eventually(async () => (await api.list('v1', 'Pod', { namespace: ns })).length === count);

test("a ConfigMap that an unfinished rollout's old pods mount stays until they are gone", async ({ ns }) => {
  const shop = app(4, ns);
  const version = (name: string) => [configMap(undefined, name), deployment(undefined, 'api', { pod: mounting(name) })];
  await shop.deploy([idle('other')]);
  await shop.fail(version('settings-1'));
  await podCount(ns, 1);
  await shop.deploy([idle('other'), ...version('settings-2')], { args: ['--wait=hookOnly'] });
  await podCount(ns, 2);
  const plan = [{ prune: { resources: ['configmaps'] } }];

  const { report } = expectExit(await runThoroughly(ns, plan, AS_SHOP), 0);

  expect(outcomes(report)).toEqual({ 'settings-1': 'kept/in-use' });
  expect(report.steps[0].warnings).toEqual([expect.stringContaining('in-use')]);
  const waived = await runPlan(ns, [{ ...plan[0], allow: ['in-use'] }], { args: [...AS_SHOP.args, '--dry-run'] });
  expect(outcomes(waived.report)).toEqual({ 'settings-1': 'deleted/orphaned' });

  await api.patch(idle('api', { ns }), { spec: { strategy: { type: 'Recreate', rollingUpdate: null } } });
  await eventually(async () => {
    const pods = await api.list('v1', 'Pod', { namespace: ns });
    return !JSON.stringify(pods).includes('settings-1');
  });
  expect(outcomes((await runPlan(ns, plan, AS_SHOP)).report)).toEqual({ 'settings-1': 'deleted/orphaned' });
});

test('every way in which a pod needs an object keeps it, and an optional one does not', async ({ ns }) => {
  const object = (kind: string, name: string, rest = {}) =>
    api.create({ apiVersion: 'v1', kind, metadata: { namespace: ns, name, labels }, ...rest });
  const [maps, secrets] = [
    ['projected', 'env', 'init-env-from'],
    ['volume', 'secret-env', 'pull'],
  ];
  for (const name of [...maps, 'optional', 'unused', 'wanted']) await object('ConfigMap', name);
  for (const name of secrets) await object('Secret', name);
  await object('ServiceAccount', 'account');
  const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Mi' } } };
  await object('PersistentVolumeClaim', 'claim', { spec: claim });
  const env = [
    { name: 'A', valueFrom: { configMapKeyRef: { name: 'env', key: 'a' } } },
    // A Secret of this name is used, and the ConfigMap is not.
    { name: 'B', valueFrom: { secretKeyRef: { name: 'unused', key: 'a' } } },
    { name: 'C', valueFrom: { secretKeyRef: { name: 'secret-env', key: 'a' } } },
  ];
  const pod = {
    nodeSelector,
    serviceAccountName: 'account',
    imagePullSecrets: [{ name: 'pull' }],
    initContainers: podSpec({ container: { name: 'init', envFrom: [{ configMapRef: { name: 'init-env-from' } }] } })
      .containers,
    volumes: [
      { name: 'a', projected: { sources: [{ configMap: { name: 'projected' } }] } },
      { name: 'b', secret: { secretName: 'volume' } },
      { name: 'c', persistentVolumeClaim: { claimName: 'claim' } },
      { name: 'd', configMap: { name: 'optional', optional: true } },
    ],
  };
  await object('Pod', 'user', { spec: podSpec({ pod, container: { env } }) });

  const resources = ['configmaps', 'secrets', 'serviceaccounts', 'persistentvolumeclaims'];
  const { report } = expectExit(await runPlan(ns, [{ prune: { resources, selector: labels, wanted: ['wanted'] } }]), 0);

  expect(outcomes(report)).toEqual({
    ...Object.fromEntries([...maps, ...secrets, 'account', 'claim'].map((name) => [name, 'kept/in-use'])),
    optional: 'deleted/orphaned',
    unused: 'deleted/orphaned',
  });
});

test("a ConfigMap goes with the Deployment that uses it, and stays if that one's keep mark saves it", async ({
  ns,
}) => {
  await api.create(configMap(ns, 'wanted', { labels }));
  for (const [name, keep] of [
    ['old', 'false'],
    ['marked', 'true'],
  ]) {
    await api.create(configMap(ns, `${name}-settings`, { labels }));
    const annotations = { 'chartsweep/keep': keep };
    await api.create(deployment(ns, name, { labels, annotations, pod: mounting(`${name}-settings`) }));
  }
  await podCount(ns, 2);
  const plan = [{ prune: { resources: ['configmaps', 'deployments.apps'], selector: labels, wanted: ['wanted'] } }];

  expect(outcomes(expectExit(await runThoroughly(ns, plan), 0).report)).toEqual({
    old: 'deleted/orphaned',
    'old-settings': 'deleted/orphaned',
    marked: 'kept/keep',
    'marked-settings': 'kept/in-use',
  });
});

test('an object whose namesake is wanted in another API group goes only if it is seen to be another', async ({
  ns,
}) => {
  const [old, current] = await Promise.all([createCrd({ kind: 'Route' }), createCrd({ kind: 'Route' })]);
  const route = ({ apiVersion, kind }: typeof old) => ({ apiVersion, kind, metadata: { namespace: ns, name: 'web' } });
  const shop = app(3, ns);
  await shop.deploy([idle('api')]);
  await shop.fail([idle('api'), route(old)]);
  await shop.deploy([idle('api'), route(current)]);
  const plan = [{ prune: { resources: [old.resource] } }];
  const onGet = async (answer: () => Promise<{ status: number; body?: object }>) => {
    const wanted = `/apis/${current.apiVersion}/namespaces/${ns}/routes/web`;
    const { kubeconfig } = await faultProxy({ hook: ({ path }) => (path === wanted ? answer() : 'pass') });
    return expectExit(await runPlan(ns, plan, { ...AS_SHOP, kubeconfig }), 0).report.steps[0].objects;
  };
  const kept = (words: string) => [{ outcome: 'kept', reason: 'other-group', message: expect.stringContaining(words) }];

  expect(await onGet(async () => ({ status: 403 }))).toMatchObject(kept(`Add ${current.resource}`));
  expect(await onGet(async () => ({ status: 404 }))).toMatchObject(kept('does not exist yet'));
  expect(await onGet(async () => ({ status: 200, body: await api.get(route(old)) }))).toMatchObject(
    kept('same object'),
  );

  const { writes } = await runThoroughly(ns, [{ prune: { resources: [old.resource, current.resource] } }], AS_SHOP);
  expect(writes).toEqual([`DELETE /apis/${old.apiVersion}/namespaces/${ns}/routes/web`]);
});
