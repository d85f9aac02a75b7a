import { expect } from 'vitest';
import { idle } from '../support/app.ts';
import {
  api,
  eventually,
  expectExit,
  faultProxy,
  helm,
  outcomes,
  parentChart,
  runPlan,
  runThoroughly,
  statefulSet,
  test,
  unique,
} from '../support/index.ts';
import { NOWHERE } from '../support/paper-pods.ts';
import { configMap, leastPrivileged, undo } from '../support/state.ts';
import { undoThoroughly } from '../support/undo-thoroughly.ts';

const patching = (resource, names, set, more = {}) => [{ patch: { resources: [resource], names, set }, ...more }];
const POD = '/spec/template/spec';

test('sets fields in maps and lists, and undo brings back the same spec', async ({ ns }) => {
  const web = await api.create(idle('web', { ns }));
  await api.create(idle('marked', { ns, annotations: { 'chartsweep/keep': 'true' } }));
  const plan = patching('deployments.apps', ['web', 'marked'], {
    [`${POD}/containers/*/resources/limits/memory`]: '1.5Gi',
    [`${POD}/nodeSelector/example.com~1pool`]: 'blue',
    '/spec/strategy': { type: 'Recreate' },
    '/metadata/labels/tier': 5,
  });

  const { report } = expectExit(await runThoroughly(ns, plan, { kubeconfig: await leastPrivileged(ns, plan) }), 0);

  expect(outcomes(report)).toEqual({ web: 'patched/selected', marked: 'kept/keep' });
  const { spec, metadata } = await api.get(web);
  expect([spec.strategy, metadata.labels.tier]).toEqual([{ type: 'Recreate' }, '5']);
  expect(spec.template.spec).toMatchObject({
    nodeSelector: { 'example.com/pool': 'blue' },
    containers: [{ resources: { limits: { memory: '1536Mi' } } }],
  });

  const { real, again } = await undoThoroughly(ns, report.run);
  expect([real, again]).toEqual([{ web: 'patched/reverted' }, { web: 'unchanged/already-set' }]);
  const back = await api.get(web);
  expect([back.spec, back.metadata.labels]).toEqual([web.spec, web.metadata.labels]);
});

test('a pointer that leads nowhere, an unknown field and a bad value each change nothing', async ({ ns }) => {
  const web = await api.create(idle('web', { ns }));
  const good = { '/spec/minReadySeconds': 5 };
  for (const [bad, message] of [
    [{ [`${POD}/containers/typo/image`]: 'a' }, /containers has no item typo/],
    [{ '/spec/minReadySecond': 1 }, /422\. strict decoding error: unknown field "spec.minReadySecond"$/],
    [{ '/spec/progressDeadlineSeconds': 'soon' }, /422\. json: cannot unmarshal string/],
    [{ '/spec/revisionHistoryLimit': -1 }, /revisionHistoryLimit.*greater than or equal to 0/],
  ]) {
    const { code, report } = await runPlan(ns, patching('deployments.apps', ['web'], { ...good, ...bad }));
    expect([code === 0, report.steps[0].objects[0].message]).toEqual([false, expect.stringMatching(message)]);
  }
  expect((await api.get(web)).spec).toEqual(web.spec);
});

test('it does not lower a count that would delete claims, even by setting that policy at the same time', async ({
  ns,
}) => {
  const db = await api.create(statefulSet(ns, 'db', NOWHERE));
  const set = { '/spec/replicas': 0, '/spec/persistentVolumeClaimRetentionPolicy/whenScaled': 'Delete' };
  const { report } = expectExit(await runPlan(ns, patching('statefulsets.apps', ['db'], set)), 3);
  expect([outcomes(report), (await api.get(db)).spec]).toEqual([{ db: 'refused/volume-loss' }, db.spec]);
});

test('undo says that a grown claim stays, and a volume is not set to lose its data', async ({ ns }) => {
  const name = unique('volume');
  const storageClass = { provisioner: 'example.com/none', allowVolumeExpansion: true };
  await api.create({ apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass', metadata: { name }, ...storageClass });
  const shared = { accessModes: ['ReadWriteOnce'], storageClassName: name };
  const volume = { ...shared, capacity: { storage: '1Mi' }, hostPath: { path: '/none' } };
  await api.create({ apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name }, spec: volume });
  const claim = await api.create({
    apiVersion: 'v1',
    kind: 'PersistentVolumeClaim',
    metadata: { namespace: ns, name: 'data' },
    spec: { ...shared, volumeName: name, resources: { requests: { storage: '1Mi' } } },
  });
  await eventually(async () => (await api.get(claim)).status.phase === 'Bound');

  const growing = patching('persistentvolumeclaims', ['data'], { '/spec/resources/requests/storage': '2Mi' });
  const { report } = expectExit(await runPlan(ns, growing), 0);
  expect(report.steps[0].warnings).toEqual([expect.stringContaining('undo cannot reverse this')]);
  expect((await undoThoroughly(ns, report.run)).real).toEqual({ data: 'kept/irreversible' });
  expect((await api.get(claim)).spec.resources.requests.storage).toBe('2Mi');

  const reclaiming = patching('persistentvolumes', [name], { '/spec/persistentVolumeReclaimPolicy': 'Delete' });
  expect(outcomes(expectExit(await runPlan(ns, reclaiming), 3).report)).toEqual({ [name]: 'refused/volume-loss' });
});

test('an object that was patched and then deleted comes back as it was at first', async ({ ns }) => {
  const settings = await api.create(configMap(ns, 'settings'));
  const plan = [
    ...patching('configmaps', ['settings'], { '/data/key': 'patched', '/data/more': 'new' }),
    { delete: { resources: ['configmaps'], names: ['settings'] } },
  ];
  await undoThoroughly(ns, expectExit(await runPlan(ns, plan), 0).report.run);
  expect((await api.get(settings)).data).toEqual(settings.data);
});

test("Helm 4's next upgrade changes or drops a patched field with no force flag, after an undo too", async ({ ns }) => {
  const upgrade = (spec) => {
    const chart = parentChart({ dependency: false, templates: ['web', 'undone'].map((name) => idle(name, { spec })) });
    return helm(4)(['upgrade', '--install', 'shop', chart, '-n', ns]);
  };
  await upgrade({ minReadySeconds: 1, revisionHistoryLimit: 1 });
  const set = { '/spec/minReadySeconds': 2, '/spec/revisionHistoryLimit': 2 };
  expectExit(await runPlan(ns, patching('deployments.apps', ['web'], set)), 0);
  const { report } = expectExit(await runPlan(ns, patching('deployments.apps', ['undone'], set)), 0);
  expectExit(await undo(ns, report.run), 0);

  await upgrade({ revisionHistoryLimit: 3 });

  for (const name of ['web', 'undone']) {
    const { spec } = await api.get(idle(name, { ns }));
    expect([spec.minReadySeconds, spec.revisionHistoryLimit]).toEqual([undefined, 3]);
  }
});

test('undo gives a Service back the ports and addresses that went with its type', async ({ ns }) => {
  // The server hands out the low end of each range last, so no other test gets these while they are free.
  const first = await api.get({ apiVersion: 'v1', kind: 'Service', namespace: 'default', name: 'kubernetes' });
  const spec = {
    type: 'LoadBalancer',
    clusterIP: first.spec.clusterIP.replace(/\d+$/, '13'),
    externalTrafficPolicy: 'Local',
    healthCheckNodePort: 30014,
    ports: [{ name: 'web', port: 80, nodePort: 30013 }],
  };
  const web = await api.create({ apiVersion: 'v1', kind: 'Service', metadata: { namespace: ns, name: 'web' }, spec });
  for (const set of [
    { '/spec/type': 'ClusterIP' },
    { '/spec/type': 'ExternalName', '/spec/externalName': 'example.com' },
    { '/spec/externalTrafficPolicy': 'Cluster' },
  ]) {
    const { report } = expectExit(await runPlan(ns, patching('services', ['web'], set)), 0);
    expectExit(await undo(ns, report.run), 0);
    expect((await api.get(web)).spec).toEqual(web.spec);
  }
});

test('making a ConfigMap immutable warns that there is no way back', async ({ ns }) => {
  await api.create(configMap(ns, 'settings'));
  const { report } = await runPlan(ns, patching('configmaps', ['settings'], { '/immutable': true }));
  expect(report.steps[0].warnings).toEqual([expect.stringContaining('undo cannot reverse this')]);
});

test("a strategy's type can be changed by itself, either way, and undone", async ({ ns }) => {
  const web = await api.create(idle('web', { ns }));
  const become = async (type) =>
    expectExit(await runPlan(ns, patching('deployments.apps', ['web'], { '/spec/strategy/type': type })), 0).report.run;
  const strategyAfterUndo = async (run) => {
    expectExit(await undo(ns, run), 0);
    return (await api.get(web)).spec.strategy;
  };
  const [first, second] = [await become('Recreate'), await become('RollingUpdate')];
  expect(await strategyAfterUndo(second)).toEqual({ type: 'Recreate' });
  expect(await strategyAfterUndo(first)).toEqual(web.spec.strategy);
});

test('a repeated patch is unchanged, though the server has added defaults to its value or left it out', async ({
  ns,
}) => {
  const web = await api.create(idle('web', { ns, pod: { nodeSelector: { pool: 'blue', zone: 'a' } } }));
  const plan = patching('deployments.apps', ['web'], {
    [`${POD}/containers/main/livenessProbe`]: { httpGet: { path: '/', port: 80 } },
    [`${POD}/volumes`]: [{ name: 'settings', configMap: { name: 'settings' } }],
    [`${POD}/hostNetwork`]: false,
  });
  expect(outcomes((await runThoroughly(ns, plan)).report)).toEqual({ web: 'patched/selected' });
  const again = await runThoroughly(ns, plan);
  expect([outcomes(again.report), again.writes]).toEqual([{ web: 'unchanged/already-set' }, []]);

  // A key that is no default still goes.
  const fewer = await runPlan(ns, patching('deployments.apps', ['web'], { [`${POD}/nodeSelector`]: { pool: 'blue' } }));
  expect(outcomes(fewer.report)).toEqual({ web: 'patched/selected' });
  expect((await api.get(web)).spec.template.spec.nodeSelector).toEqual({ pool: 'blue' });
});

test('a repeated patch is unchanged, though a controller writes a status just as the server is asked', async ({
  ns,
}) => {
  const web = await api.create(idle('web', { ns }));
  const plan = patching('deployments.apps', ['web'], {
    [`${POD}/containers/main/livenessProbe`]: { httpGet: { path: '/', port: 80 } },
  });
  expectExit(await runPlan(ns, plan), 0);
  let collisionCount = 0;
  const proxy = await faultProxy({
    async hook({ query }) {
      if (query.dryRun)
        await api.patch(web, { status: { collisionCount: ++collisionCount } }, { subresource: 'status' });
    },
  });

  const { report, writes } = await runThoroughly(ns, plan, proxy);

  expect([outcomes(report), writes]).toEqual([{ web: 'unchanged/already-set' }, []]);
});
