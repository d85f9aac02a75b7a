// What the pre hook of `recreate` decides. Its pods never run, and it has only the permissions that are derived.

import { load } from 'js-yaml';
import { expect } from 'vitest';
import { app, counts, HELM_MAJORS, withoutReplicas } from '../support/app.ts';
import { enforceQuota } from '../support/enforced.ts';
import {
  api,
  chartsweep,
  eventually,
  expectExit,
  helm,
  outcomes,
  parentChart,
  runPlan,
  test,
} from '../support/index.ts';
import { hasCondition } from '../support/objects.ts';
import { NOWHERE, setReady } from '../support/paper-pods.ts';
import {
  claimTemplate,
  job,
  ownerless,
  podsOf,
  preUpgrade,
  selecting,
  service,
  storageClass,
} from '../support/recreate.ts';
import { configMap, uidOf } from '../support/state.ts';

const [OLD, NEW] = [{ app: 'shop' }, { 'app.kubernetes.io/name': 'shop' }];
const DELETED = 'deleted/immutable';
const UNCHANGED = 'unchanged/up-to-date';

const web = (ns, labels, options = {}, name = 'web') =>
  selecting('Deployment', ns, name, labels, { ...options, spec: { paused: true, ...options.spec } });
const db = (ns, spec = {}, options = {}) =>
  selecting('StatefulSet', ns, 'db', { app: 'db' }, { replicas: 0, ...options, spec });
const warningsOf = ({ report }) => report.steps[0].warnings?.join(' ') ?? '';
const podsAre = (ns, count) => eventually(async () => ((await podsOf(ns)).length === count ? podsOf(ns) : false));

test.for(HELM_MAJORS)(
  'Helm %i: only what cannot be updated is deleted, and a typo deletes nothing',
  async (major, { ns }) => {
    const shop = app(major, ns);
    await shop.deploy([web(ns, OLD), db(ns)]);
    const uid = await uidOf(web(ns, OLD));

    const mutable = expectExit(await preUpgrade(ns, [web(ns, OLD, { replicas: 3 }), db(ns)]), 0);
    expect(outcomes(mutable.report)).toEqual({ web: UNCHANGED, db: UNCHANGED });
    const typo = { container: { imagePullPolicy: 'Sometimes' } };
    for (const [field, ...objects] of [
      ['imagePullPolicy', web(ns, NEW, typo), db(ns)],
      // Kubernetes 1.29 does not validate a StatefulSet's containers.
      ['minReadySeconds', web(ns, NEW), db(ns, { minReadySeconds: -1 })],
      ['imagePullPolicy', web(ns, NEW), db(ns), web(ns, { app: 'new' }, typo, 'new')],
    ]) {
      const { report } = expectExit(await preUpgrade(ns, objects), 3);
      expect(report.steps[0]).toMatchObject({ reason: 'invalid', message: expect.stringContaining(field) });
    }
    const next = [web(ns, NEW), db(ns, { minReadySeconds: 1 })];
    const dry = expectExit(await preUpgrade(ns, next, { args: ['--dry-run'] }), 0);
    expect(await uidOf(web(ns, OLD))).toBe(uid);

    const real = expectExit(await preUpgrade(ns, next), 0);

    for (const { report } of [dry, real]) expect(outcomes(report)).toEqual({ web: DELETED, db: UNCHANGED });
    expect(real.stdout).toContain('spec.selector');
    await shop.deploy(next);
    expect((await api.get(next[0])).spec.selector.matchLabels).toEqual(NEW);
  },
);

test('it saves first, so undo brings the object back', async ({ ns }) => {
  await app(3, ns).deploy([web(ns, OLD)]);
  const { report } = expectExit(await preUpgrade(ns, [web(ns, NEW)]), 0);
  expect(await api.get(web(ns, OLD))).toBeUndefined();

  expectExit(await chartsweep(['undo', report.run, '-n', ns]), 0);

  expect((await api.get(web(ns, OLD))).spec.selector.matchLabels).toEqual(OLD);
});

test('nothing is deleted unless Helm is about to create it again', async ({ ns }) => {
  await app(4, ns).deploy([web(ns, OLD)]);

  const atRest = expectExit(await preUpgrade(ns, [web(ns, NEW)], { status: 'deployed' }), 3);
  const byHand = expectExit(await runPlan(ns, [{ recreate: {} }], { args: ['--release=shop'] }), 0);

  expect(atRest.report.steps[0].reason).toBe('stale-revision');
  expect(warningsOf(byHand)).toContain('only in a hook');
  expect(await api.get(web(ns, OLD))).toBeDefined();
});

test('if a guard keeps one object, Helm will fail, so the others stay too', async ({ ns }) => {
  const kept = { annotations: { 'helm.sh/resource-policy': 'keep' } };
  const all = (labels) => [web(ns, { ...labels, part: 'web' }), web(ns, { ...labels, part: 'kept' }, kept, 'kept')];
  await app(3, ns).deploy(all(OLD));

  const unnamed = expectExit(await preUpgrade(ns, all(NEW)), 0);
  expect(outcomes(unnamed.report)).toEqual({ kept: 'kept/keep', web: 'kept/halted' });
  expect(warningsOf(unnamed)).toContain('kept (keep)');

  await api.patch(all(OLD)[0], { metadata: { annotations: { 'meta.helm.sh/release-name': 'other' } } });
  const spec = { names: ['web', 'kept'] };
  expect(outcomes((await preUpgrade(ns, all(NEW), { spec })).report)).toEqual({
    kept: 'kept/halted',
    web: 'kept/foreign',
  });
  const named = await preUpgrade(ns, all(NEW), { spec: { names: ['kept'] } });
  expect(outcomes(named.report)).toEqual({ kept: DELETED });
});

test('a Deployment is not left to another whose selector matches its pods', async ({ ns }) => {
  const worker = (labels) => web(ns, { ...labels, part: 'worker' }, {}, 'worker');
  await app(4, ns).deploy([web(ns, OLD), worker(OLD)]);

  const alone = expectExit(await preUpgrade(ns, [web(ns, OLD), worker(NEW)]), 3);
  const both = expectExit(await preUpgrade(ns, [web(ns, { ...NEW, part: 'web' }), worker(NEW)]), 0);

  expect(alone.report.steps[0]).toMatchObject({ reason: 'in-use', message: expect.stringContaining('Deployment web') });
  expect(outcomes(both.report)).toEqual({ web: DELETED, worker: DELETED });
});

test('claims grow with their template where their class allows it, and none is lost', async ({ ns }) => {
  const [growing, fixed] = [await storageClass(1), await storageClass(1, false)];
  const set = (size) =>
    db(
      ns,
      {
        volumeClaimTemplates: [claimTemplate('data', size, growing), claimTemplate('logs', size, fixed)],
        persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' },
      },
      { replicas: 1, ...NOWHERE },
    );
  const shop = app(4, ns);
  const claims = () => api.list('v1', 'PersistentVolumeClaim', { namespace: ns });
  await shop.deploy([set('1Gi')]);
  await eventually(async () => (await claims()).filter(({ status }) => status.phase === 'Bound').length === 2);
  const uids = (await claims()).map(({ metadata }) => metadata.uid);
  expect(outcomes((await preUpgrade(ns, [set('1024Mi')])).report)).toEqual({ db: UNCHANGED });

  const result = expectExit(await preUpgrade(ns, [set('2Gi')]), 0);

  expect(outcomes(result.report)).toEqual({
    db: DELETED,
    'data-db-0': 'patched/grown',
    'logs-db-0': 'unchanged/cannot-grow',
  });
  expect(warningsOf(result)).toMatch(/logs-db-0 stays at 1Gi.*storage class does not allow/);
  await shop.deploy([set('2Gi')]);
  expect(
    (await claims()).map(({ metadata, spec }) => [
      metadata.uid,
      metadata.deletionTimestamp,
      spec.resources.requests.storage,
    ]),
  ).toEqual([
    [uids[0], undefined, '2Gi'],
    [uids[1], undefined, '1Gi'],
  ]);
});

test('a change that would part the pods from their data is refused', async ({ ns }) => {
  const policy = { persistentVolumeClaimRetentionPolicy: { whenScaled: 'Delete' } };
  const set = (names, spec = {}) =>
    db(
      ns,
      { volumeClaimTemplates: names.map((it) => claimTemplate(it, '1Gi')), ...policy, ...spec },
      { replicas: 2, ...NOWHERE },
    );
  await app(3, ns).deploy([set(['data'])]);

  for (const [next, cause] of [
    [set(['db-data']), 'template data would be renamed or removed'],
    [set([]), 'template data would be renamed or removed'],
    [withoutReplicas(set(['data'], { serviceName: 'other' })), 'shrink from 2 pods to 1'],
  ]) {
    const { report } = expectExit(await preUpgrade(ns, [next]), 3);
    expect(report.steps[0]).toMatchObject({ reason: 'volume-loss', message: expect.stringContaining(cause) });
  }
  const waived = await preUpgrade(ns, [set([])], { step: { allow: ['volume-loss'] } });
  expect(outcomes(waived.report)).toEqual({ db: DELETED });
});

test('while a Job runs nothing is deleted, and a suspended one does not count', async ({ ns }) => {
  const task = (word) => job(ns, 'task', ['echo', word], { ...NOWHERE });
  await app(4, ns).deploy([task('a'), web(ns, OLD)]);
  const next = [task('b'), web(ns, NEW)];

  const running = expectExit(await preUpgrade(ns, next, { step: { timeout: '1s' } }), 1);
  expect(running.report.steps[0].message).toContain('task has not finished');
  expect(await api.get(web(ns, OLD))).toBeDefined();

  await api.patch(task('a'), { spec: { suspend: true } });
  expect(outcomes(expectExit(await preUpgrade(ns, next), 0).report)).toEqual({ task: DELETED, web: DELETED });
});

test.for(HELM_MAJORS)('Helm %i: other types are re-created by name, and no others', async (major, { ns }) => {
  const shop = app(major, ns);
  const frozen = (name, value) => ({ ...configMap(ns, name), immutable: true, data: { value } });
  await shop.deploy([service(ns, 'db', OLD), frozen('a', '1'), frozen('b', '1')]);
  const next = [service(ns, 'db', OLD, { clusterIP: 'None' }), frozen('a', '2'), frozen('b', '2')];
  expect(outcomes((await preUpgrade(ns, next)).report)).toEqual({});

  const { report } = expectExit(
    await preUpgrade(ns, next, { spec: { resources: ['services', 'configmaps'], names: ['db', 'a'] } }),
    0,
  );

  expect(outcomes(report)).toEqual({ db: DELETED, a: DELETED });
  await shop.deploy([...next.slice(0, 2), frozen('b', '1')]);
  expect((await api.get(next[0])).spec.clusterIP).toBe('None');
});

test('what holds data is a mistake in the plan, and so is another type with no names', async () => {
  const never = [
    'persistentvolumeclaims',
    'persistentvolumes',
    'secrets',
    'namespaces',
    'customresourcedefinitions.apiextensions.k8s.io',
  ];
  const plan = [{ recreate: { resources: never, names: ['a'] } }, { recreate: { resources: ['services'] } }];

  const { stderr } = expectExit(await chartsweep(['validate'], { plan }), 2);

  expect(stderr.match(/is never re-created/g)).toHaveLength(never.length);
  expect(stderr).toContain('is re-created only by name');
});

test('under Argo CD it is skipped, with the option that does its work there', async ({ ns }) => {
  await api.create(job(ns, 'hook', ['true'], { spec: { suspend: true } }), { fieldManager: 'argocd-controller' });
  const args = ['--event=pre-upgrade', '--release=shop', '--revision=1', '--job=hook'];

  const result = expectExit(await runPlan(ns, [{ recreate: {} }], { args }), 0);

  expect(result.report.steps[0]).toMatchObject({ status: 'skipped', reason: 'argocd' });
  expect(warningsOf(result)).toContain('Replace=true,Force=true');
});

test.for(HELM_MAJORS)(
  'Helm %i: preview has the blocker without the step, and the re-creation with it',
  async (major, { ns }) => {
    await app(major, ns).deploy([web(ns, OLD), db(ns)]);
    async function preview(steps, ...args) {
      const chart = parentChart({
        templates: [web(ns, NEW), db(ns)],
        dependency: Boolean(steps),
        values: { chartsweep: { steps } },
      });
      const { stdout: input } = await helm(major)(['template', 'shop', chart, '-n', ns, '--is-upgrade']);
      return chartsweep(['preview', '-', '--release=shop', '-n', ns, ...args], { input });
    }

    const without = expectExit(await preview(undefined, '-o', 'json'), 3);
    const { steps } = load((await preview(undefined, '-o', 'plan')).stdout);
    const { report } = expectExit(await preview(steps, '-o', 'json'), 0);

    expect(without.report.blockers).toMatchObject([
      { name: 'web', reason: 'immutable', fix: expect.stringContaining('recreate') },
    ]);
    expect(report.blockers).toEqual([]);
    expect(outcomes(report.runs.find(({ event }) => event === 'pre-upgrade'))).toMatchObject({ web: DELETED });
    expect((await api.get(web(ns, OLD))).spec.selector.matchLabels).toEqual(OLD);
  },
);

test.for(HELM_MAJORS)('Helm %i: a workload whose chart gives no count keeps its count', async (major, { ns }) => {
  const shop = app(major, ns);
  const env = (...names) => ({ container: { env: names.map((name) => ({ name, value: 'x' })) } });
  const both = (labels, options, spec) =>
    [web(ns, labels, options), db(ns, spec, { ...NOWHERE, ...options })].map(withoutReplicas);
  const [old, next] = [both(OLD, env('A', 'B'), {}), both(NEW, env('B', 'C'), { serviceName: 'other' })];
  await shop.deploy(old);
  for (const it of old)
    await api.patch(it, { spec: { replicas: 3 } }, { subresource: 'scale', fieldManager: 'autoscaler' });
  const envOf = async (it) => (await api.get(it)).spec.template.spec.containers[0].env.map(({ name }) => name);

  const { report } = expectExit(await preUpgrade(ns, next), 0);
  expect(outcomes(report)).toEqual({ web: 'created/immutable', db: 'created/immutable' });
  expect(await Promise.all(next.map(envOf))).toEqual([
    ['A', 'B'],
    ['A', 'B'],
  ]);
  await shop.deploy(next);

  expect([await counts(ns), await counts(ns, 'StatefulSet')]).toEqual([{ web: 3 }, { db: 3 }]);
  expect(await Promise.all(next.map(envOf))).toEqual([
    ['B', 'C'],
    ['B', 'C'],
  ]);
  expect((await api.get(next[0])).spec.template.metadata.labels).toEqual(NEW);
});

test('a retry hands over what a killed run left, but not a pod that was taken out of service', async ({ ns }) => {
  const both = (labels) => [
    selecting('Deployment', ns, 'web', { ...labels, part: 'web' }, { ...NOWHERE }),
    selecting('StatefulSet', ns, 'db', { ...labels, part: 'db' }, { ...NOWHERE }),
  ];
  const shop = app(3, ns);
  await shop.deploy(both(OLD));
  const apart = (await podsAre(ns, 2)).find(({ metadata }) => metadata.labels.part === 'web');
  await api.patch(apart, { metadata: { labels: { app: 'debugging' } } });
  await podsAre(ns, 3);
  const { labels } = (await api.get(apart)).metadata;
  for (const workload of both(OLD)) await api.remove(workload, { propagationPolicy: 'Orphan' });

  expectExit(await preUpgrade(ns, both(NEW)), 0);
  await shop.deploy(both(NEW));
  // The post hook of the revision that Helm has just applied.
  expectExit(await runPlan(ns, [{ recreate: {} }], { args: ['--event=post-upgrade', '--release=shop'] }), 0);

  await eventually(async () => expect(await ownerless(ns)).toEqual([`Pod ${apart.metadata.name}`]));
  await eventually(async () => expect(await counts(ns, 'StatefulSet')).toEqual({ db: 1 }));
  expect((await api.get(apart)).metadata.labels).toEqual(labels);
});

test.for(['pods/db-0', 'services/db'])(
  'a Service has a ready pod all through a handover, though the write to %s meets a conflict',
  async (busy, { ns }) => {
    const objects = (labels) => [
      selecting('StatefulSet', ns, 'db', labels, {
        ...NOWHERE,
        replicas: 2,
        spec: { podManagementPolicy: 'Parallel' },
      }),
      service(ns, 'db', labels, { clusterIP: 'None' }),
    ];
    await app(3, ns).deploy(objects({ app: 'old' }));
    for (const pod of await podsAre(ns, 2)) await setReady(pod, true);
    const [routed, [resource, name]] = [[], busy.split('/')];
    const target = { apiVersion: 'v1', kind: resource === 'pods' ? 'Pod' : 'Service', namespace: ns, name };
    async function hook({ method, path, query }, forward) {
      if (method !== 'PATCH' || query.dryRun || !/\/(pods|services)\//.test(path)) return;
      if (path.endsWith(busy)) await api.patch(target, { metadata: { annotations: { seen: 'true' } } });
      await forward();
      const { selector } = (await api.get(service(ns, 'db', {}))).spec;
      routed.push((await podsOf(ns)).some(({ metadata }) => metadata.labels.app === selector.app));
    }

    expectExit(await preUpgrade(ns, objects({ app: 'new' }), { hook }), 0);

    expect((await api.get(service(ns, 'db', {}))).spec.selector).toEqual({ app: 'new' });
    expect(new Set(routed)).toEqual(new Set([true]));
  },
);

test('its rights are those of its event and its types, and by name where RBAC allows that', async () => {
  const plan = [{ recreate: { resources: ['statefulsets.apps'], names: ['db'] } }];
  async function rights(event) {
    const { stdout } = await chartsweep(
      ['rbac', '-n', 'a', '--release=shop', '--revision=2', `--event=${event}`, '-o', 'json'],
      { plan },
    );
    return JSON.parse(stdout)
      .items.flatMap(({ rules = [] }) => rules)
      .filter(({ resources }) => !['secrets', 'configmaps'].includes(resources[0]))
      .map(({ resources, resourceNames = ['*'], verbs }) => `${resources}/${resourceNames}: ${verbs}`)
      .sort();
  }
  const handover = ['controllerrevisions/*: list', 'services/*: get,list,patch'];

  expect(await rights('pre-upgrade')).toEqual(
    [
      ...handover,
      'persistentvolumeclaims/*: get,list,patch',
      'pods/*: delete,get,list,patch',
      'statefulsets/*: create',
      'statefulsets/db: delete,get,patch,watch',
    ].sort(),
  );
  expect(await rights('post-upgrade')).toEqual(
    [
      ...handover,
      'events/*: create,list',
      'statefulsets/*: create',
      'pods/*: delete,get,list,patch',
      'statefulsets/db: get,watch',
    ].sort(),
  );
});

const postUpgrade = (ns, step = {}) =>
  runPlan(ns, [{ recreate: {}, ...step }], { args: ['--event=post-upgrade', '--release=shop'] });
const paper = (ns, name, labels, options = {}) => selecting('Deployment', ns, name, labels, { ...NOWHERE, ...options });

test('pods are kept from another workload whose new selector matches them', async ({ ns }) => {
  const shop = app(3, ns);
  await shop.deploy([paper(ns, 'web', { app: 'web' }), paper(ns, 'worker', { app: 'worker' })]);
  const before = await podsAre(ns, 2);
  const old = before.find(({ metadata }) => metadata.labels.app === 'worker');
  const next = (spec) => [paper(ns, 'web', NEW), paper(ns, 'worker', { ...NEW, part: 'worker' }, { spec })];

  const { report } = expectExit(await preUpgrade(ns, next({ strategy: { type: 'Recreate' } })), 3);
  expect(report.steps[0]).toMatchObject({ reason: 'in-use', message: expect.stringContaining('Deployment web') });
  expectExit(await preUpgrade(ns, next({})), 0);
  await shop.deploy(next({}));

  const pods = await podsAre(ns, 4);
  expect(await ownerless(ns)).toEqual([`Pod ${old.metadata.name}`]);
  // The old ones come first, since the rollout deletes one as soon as its successor is Ready.
  const isNew = (pod) => Number(before.every(({ metadata }) => metadata.uid !== pod.metadata.uid));
  for (const pod of pods.toSorted((a, b) => isNew(a) - isNew(b))) await setReady(pod, true);
  expectExit(await postUpgrade(ns), 0);
  expect(await ownerless(ns)).toEqual([]);
});

test("pods with no owner make room for the new ones, as far as the Deployment's strategy allows", async ({ ns }) => {
  const shop = app(4, ns);
  const spec = { strategy: { rollingUpdate: { maxSurge: 1, maxUnavailable: 1 } } };
  const chart = (app) => [paper(ns, 'web', { app }, { replicas: 4, spec }), service(ns, 'web', { app })];
  await shop.deploy(chart('a'));
  const old = await podsAre(ns, 4);
  const isOld = (pod) => old.some(({ metadata }) => metadata.uid === pod.metadata.uid);
  for (const pod of old.slice(0, 2)) await setReady(pod, true);
  const versionOf = async (it) => Number((await api.get(it)).metadata.resourceVersion);

  expectExit(await preUpgrade(ns, chart('b')), 0);
  // The Service is switched between the two pods that serve.
  const [switched, ...relabelled] = await Promise.all([chart('b')[1], ...old.slice(0, 2)].map(versionOf));
  expect(relabelled.filter((version) => version < switched)).toHaveLength(1);

  await shop.deploy(chart('b'));
  const pods = await podsAre(ns, 8);
  for (const pod of [old[2], pods.find((it) => !isOld(it))]) await setReady(pod, true);
  await eventually(async () => (await api.get(chart('b')[0])).status.availableReplicas === 1);
  expectExit(await postUpgrade(ns, { timeout: '4s' }), 1);

  expect((await podsOf(ns)).filter(isOld).map((pod) => hasCondition(pod, 'Ready'))).toEqual([true, true]);
});

test('a claim template does not take the place of a claim that the pods mount', async ({ ns }) => {
  const mounting = (claimName) =>
    db(ns, {}, { pod: { volumes: [{ name: 'data', persistentVolumeClaim: { claimName } }] } });
  const next = [db(ns, { volumeClaimTemplates: [claimTemplate('data', '1Gi')] })];
  await app(3, ns).deploy([mounting('store')]);

  const { report } = expectExit(await preUpgrade(ns, next), 3);
  expect(report.steps[0]).toMatchObject({ reason: 'volume-loss', message: expect.stringContaining('claim store') });

  await app(3, ns).deploy([mounting('data-db-0')]);
  expect(outcomes(expectExit(await preUpgrade(ns, next), 0).report)).toEqual({ db: DELETED });
});

test('a workload at zero stays there, and none is deleted if Helm cannot create a new one', async ({ ns }) => {
  const shop = app(3, ns);
  const [old, next] = [OLD, NEW].map((labels) => withoutReplicas(web(ns, labels)));
  await shop.deploy([old]);
  await api.patch(old, { spec: { replicas: 0 } }, { subresource: 'scale', fieldManager: 'autoscaler' });
  await enforceQuota(ns, { 'count/statefulsets.apps': '0' });

  const denied = expectExit(await preUpgrade(ns, [next, db(ns)]), 0);
  expect(warningsOf(denied)).toContain('exceeded quota');
  expect(await api.get(old)).toBeDefined();

  expectExit(await preUpgrade(ns, [next]), 0);
  await shop.deploy([next]);
  expect(await counts(ns)).toEqual({ web: 0 });
});

test('on the way back too, pods are kept from another workload whose selector matches them', async ({ ns }) => {
  await app(3, ns).deploy([paper(ns, 'web', OLD), paper(ns, 'worker', { ...OLD, part: 'worker' })]);
  await podsAre(ns, 2);
  const next = ['web', 'worker'].map((part) => paper(ns, part, { ...NEW, part }));
  const { report } = expectExit(await preUpgrade(ns, next), 0);

  const { stdout } = expectExit(await chartsweep(['undo', report.run, '-n', ns, '--dry-run']), 0);

  expect(stdout).toMatch(/ReplicaSet \S*worker-.*Deployment web could adopt it/);
});
