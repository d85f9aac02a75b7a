import { expect } from 'vitest';
import {
  api,
  createCrd,
  deployment,
  eventually,
  expectExit,
  faultProxy,
  namespace,
  objectWrites,
  onCleanup,
  outcomes,
  runArgs,
  runPlan,
  runThoroughly,
  startChartsweep,
  test,
  unique,
} from '../support/index.ts';
import { configMap, historyOf, leastPrivileged, uidOf } from '../support/state.ts';

const resources = ['configmaps'];

test('deletes what matches, of several types, with the derived RBAC alone', async ({ ns }) => {
  const labels = { tier: 'old' };
  const bystander = await api.create(configMap(ns, 'bystander'));
  await api.create(configMap(ns, 'settings', { labels }));
  await api.create(configMap(ns, 'marked', { labels, annotations: { 'helm.sh/resource-policy': 'keep' } }));
  const web = await api.create(deployment(ns, 'web', { labels, paused: true }));
  const plan = [{ delete: { resources: ['configmaps', 'deployments.apps'], selector: 'tier=old' } }];

  const { report } = expectExit(await runThoroughly(ns, plan, { kubeconfig: await leastPrivileged(ns, plan) }), 0);

  expect(outcomes(report)).toEqual({ settings: 'deleted/selected', web: 'deleted/selected', marked: 'kept/keep' });
  expect(await api.get(web)).toBeUndefined();
  expect(await api.get(bystander)).toEqual(bystander);
});

test('a missing name and a type that is not installed are absent', async ({ ns }) => {
  const plan = [{ delete: { resources: ['configmaps', `things.${unique('group')}.test`], names: ['gone'] } }];
  const { report } = expectExit(await runThoroughly(ns, plan), 0);
  expect(outcomes(report)).toEqual({ gone: 'absent/not-found', '*': 'absent/not-installed' });
});

test('deletes a cluster-scoped custom resource, and its RBAC needs clusterScoped', async ({ ns }) => {
  const { apiVersion, kind, resource } = await createCrd({ scope: 'Cluster' });
  await api.create({ apiVersion, kind, metadata: { name: 'old' } });
  const bystander = await api.create({ apiVersion, kind, metadata: { name: 'bystander' } });
  const selection = { resources: [resource], names: ['old'] };

  const vague = [{ delete: selection }];
  const refused = expectExit(await runPlan(ns, vague, { kubeconfig: await leastPrivileged(ns, vague) }), 3);
  expect(refused.report.steps[0]?.message).toContain('clusterScoped: true');

  const plan = [{ delete: { ...selection, clusterScoped: true } }];
  // Other tests have claims and namespaces whose owners this account cannot read, and which might descend from `old`.
  const { kubeconfig } = await faultProxy({
    kubeconfig: await leastPrivileged(ns, plan),
    async hook({ path }, forward) {
      if (!/^\/api\/v1\/(namespaces|persistentvolumeclaims|persistentvolumes)$/.test(path)) return;
      const answer = await forward();
      if (answer.status !== 200) return;
      const list = JSON.parse(String(answer.body));
      return { status: 200, body: { ...list, items: list.items?.filter((it) => !it.metadata.ownerReferences) } };
    },
  });
  expect(outcomes((await runThoroughly(ns, plan, { kubeconfig })).report)).toEqual({ old: 'deleted/selected' });
  expect(await api.get(bystander)).toEqual(bystander);
});

test('namespaceSelector limits it to the matching namespaces', async ({ ns }) => {
  const team = unique('team');
  const inside = await api.create(configMap(await namespace({ labels: { team } }), team));
  const outside = await api.create(configMap(ns, team));

  expectExit(await runThoroughly(ns, [{ delete: { resources, names: [team], namespaceSelector: { team } } }]), 0);

  expect(await api.get(inside)).toBeUndefined();
  expect(await api.get(outside)).toEqual(outside);
});

test.for([
  ['background', false],
  ['foreground', false],
  ['orphan', true],
] as const)('cascade %s: the dependent survives: %s', async ([cascade, survives], { ns }) => {
  const owner = await api.create(configMap(ns, 'owner'));
  const reference = { apiVersion: 'v1', kind: 'ConfigMap', name: 'owner', uid: owner.metadata.uid };
  const dependent = await api.create(configMap(ns, 'dependent', { ownerReferences: [reference] }));
  const proxy = await faultProxy();

  expectExit(await runPlan(ns, [{ delete: { resources, names: ['owner'], cascade } }], proxy), 0);

  expect(
    proxy
      .writes()
      .find(({ method }) => method === 'DELETE')
      ?.body.toLowerCase(),
  ).toContain(cascade);
  expect(await api.get(owner)).toBeUndefined();
  await eventually(async () => Boolean(await api.get(dependent)) === survives);
});

test('a deletion stuck on finalizers names them, and a retry neither deletes again nor saves again', async ({ ns }) => {
  const finalizers = ['example.com/drain'];
  const stuck = await api.create(configMap(ns, 'stuck', { finalizers }));
  const release = () => api.patch(stuck, { metadata: { finalizers: null } });
  onCleanup(async () => (await api.get(stuck)) && release());
  const proxy = await faultProxy();
  const step = { delete: { resources, names: ['stuck'] } };

  for (const _ of ['first', 'retry']) {
    const { report } = expectExit(await runPlan(ns, [{ ...step, timeout: '2s' }], proxy), 1);
    expect(outcomes(report)).toEqual({ stuck: 'failed/still-present' });
    expect(report.steps[0]?.message).toContain('example.com/drain');
  }
  expect(objectWrites(proxy.writes())).toEqual([`DELETE /api/v1/namespaces/${ns}/configmaps/stuck`]);
  expect((await api.get(stuck))?.metadata.finalizers).toEqual(finalizers);
  expect((await historyOf(ns)).runs.map(({ backup }) => backup)).toEqual(['stored', 'none']);

  const patient = startChartsweep(runArgs(ns), { plan: [step] });
  await patient.waitForLog('example.com/drain');
  await release();
  expectExit(await patient.result, 0);
});

test('an object that comes back fails the step, and is not deleted twice', async ({ ns }) => {
  const manifest = configMap(ns, 'phoenix');
  await api.create(manifest);
  const proxy = await faultProxy({
    async hook({ method }, forward) {
      if (method !== 'DELETE') return;
      await forward();
      await api.create(manifest, { fieldManager: 'its-operator' });
    },
  });

  const { report } = expectExit(await runPlan(ns, [{ delete: { resources, names: ['phoenix'] } }], proxy), 1);

  expect(outcomes(report)).toEqual({ phoenix: 'failed/re-created' });
  expect(report.steps[0]?.message).toContain('its-operator');
  expect(objectWrites(proxy.writes())).toHaveLength(1);
});

test('too many deletions, and one that would lose data, are refused', async ({ ns }) => {
  const spec = { accessModes: ['ReadWriteOnce'], storageClassName: '', resources: { requests: { storage: '1Mi' } } };
  const claim = { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { namespace: ns, name: 'data' }, spec };
  const objects = await Promise.all([claim, configMap(ns, 'a'), configMap(ns, 'b')].map((it) => api.create(it)));
  const plan = [
    { delete: { resources, names: ['a', 'b'], maxDeletes: 1 }, continueOnError: true },
    { delete: { resources: ['persistentvolumeclaims'], all: true } },
  ];

  const { report, writes } = await runThoroughly(ns, plan);

  expect(outcomes(report)).toEqual({ a: 'refused/too-many', b: 'refused/too-many', data: 'refused/volume-loss' });
  expect(writes).toEqual([]);
  for (const object of objects) expect(await uidOf(object)).toBe(object.metadata.uid);
});

test('discovery asks only for the named group, so a broken API elsewhere does not matter', async ({ ns }) => {
  const { apiVersion, kind, resource } = await createCrd();
  await api.create({ apiVersion, kind, metadata: { namespace: ns, name: 'old' } });
  const served = [
    '/api/v1/',
    '/apis/apps/v1/namespaces/',
    '/apis/batch/v1/namespaces/',
    '/apis/admissionregistration.k8s.io',
    '/apis/authorization.k8s.io/v1/',
    `/apis/${apiVersion.split('/')[0]}`,
  ];
  const proxy = await faultProxy({
    hook: ({ path }) => (served.some((prefix) => path.startsWith(prefix)) ? 'pass' : { status: 503 }),
  });
  const selection = { resources: [resource], all: true };
  const plan = [
    { setMetadata: { ...selection, labels: { seen: 'yes' } } },
    { delete: selection },
    { wait: { ...selection, for: 'absent' } },
  ];

  const { report } = expectExit(await runPlan(ns, plan, proxy), 0);

  expect(outcomes(report)).toEqual({ old: 'deleted/selected' });
  expect(proxy.requests.filter(({ status }) => status === 503)).toEqual([]);
});

test('deleting a CRD before an uninstall gets a warning that points to post-delete', async ({ ns }) => {
  const { resource } = await createCrd();
  const remove = { resources: ['customresourcedefinitions.apiextensions.k8s.io'], names: [resource] };
  const plan = [{ delete: remove, events: ['pre-delete', 'post-delete'], allow: ['volume-loss'] }];
  const warnings = async (event: string) =>
    (await runPlan(ns, plan, { args: ['--event', event, '--dry-run'] })).report.steps[0].warnings?.join() ?? '';

  expect(await warnings('pre-delete')).toContain('Run this step on post-delete');
  expect(await warnings('post-delete')).not.toContain('post-delete');
});
