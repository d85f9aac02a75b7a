// Holds that meet a Secret, a count, or a field that the server does not give back.
import { expect } from 'vitest';
import { idle } from '../support/app.ts';
import {
  api,
  chartsweep,
  eventually,
  expectExit,
  replicasOf,
  runPlan,
  statefulSet,
  test,
  unique,
} from '../support/index.ts';
import { cronJob, fieldStore, specOf } from '../support/pausable.ts';
import { configMap, leastPrivileged } from '../support/state.ts';

const restore = { restore: { wait: false } };
const hold = (resource: string, name: string, set: object) => ({ hold: { resources: [resource], names: [name], set } });

test("a hold on a Secret's annotation can be repeated, and never shows what someone else puts there", async ({
  ns,
}) => {
  const secret = await api.create({ apiVersion: 'v1', kind: 'Secret', metadata: { namespace: ns, name: 'login' } });
  const stop = [hold('secrets', 'login', { '/metadata/annotations/copy': 'none' })];
  expectExit(await runPlan(ns, stop), 0);
  expectExit(await runPlan(ns, stop), 0);

  await api.patch(secret, { metadata: { annotations: { copy: 'hunter2' } } });
  const listed = expectExit(await chartsweep(['holds', '-n', ns, '-o', 'json']), 0);
  expect(listed.report.holds).toMatchObject([{ state: 'overridden' }]);
  const refused = expectExit(await runPlan(ns, stop), 3);
  expect(JSON.stringify([listed.report, refused.report, await fieldStore(ns)])).not.toContain('hunter2');
});

test('a count that both hold and scaleDown have set comes back whole, in either order', async ({ ns }) => {
  const [one, other] = await Promise.all(['one', 'other'].map((name) => api.create(idle(name, { ns, replicas: 3 }))));
  const lower = (name: string) => hold('deployments.apps', name, { '/spec/replicas': 1 });
  const stop = [lower('one'), { scaleDown: { names: ['one', 'other'] } }, lower('other')];
  expectExit(await runPlan(ns, stop), 0);

  const start = ['restore', '-n', ns, '--all', '--no-wait', '-o', 'json'];
  for (const args of [[...start, '--dry-run'], start])
    expect(JSON.stringify(expectExit(await chartsweep(args), 0).report)).not.toContain('is dropped');
  expect([await replicasOf(one), await replicasOf(other), await fieldStore(ns)]).toEqual([3, 3, undefined]);
});

test('a restore with fields also brings back the counts of its types', async ({ ns }) => {
  const [web, nightly] = await Promise.all([
    api.create(idle('web', { ns, replicas: 3 })),
    api.create(cronJob(ns, 'nightly')),
  ]);
  const resources = ['deployments.apps', 'cronjobs.batch'];
  expectExit(await runPlan(ns, [{ scaleDown: { resources, all: true } }]), 0);

  const start = [{ restore: { resources, fields: true, wait: false } }];
  const kubeconfig = await leastPrivileged(ns, start, unique('job'));
  await eventually(async () => expectExit(await runPlan(ns, start, { kubeconfig }), 0));
  expect([await replicasOf(web), await specOf(nightly)]).toEqual([3, nightly.spec]);
});

test('a field that cannot be put back is not held, and one that the server would clear comes back', async ({ ns }) => {
  const settings = await api.create(configMap(ns, 'settings'));
  const { report } = expectExit(await runPlan(ns, [hold('configmaps', 'settings', { '/immutable': true })]), 3);
  expect(JSON.stringify(report)).toContain('an immutable ConfigMap stays so');
  expect(await api.get(settings)).not.toHaveProperty('immutable');

  const door = await api.create({
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { namespace: ns, name: 'door' },
    spec: { ports: [{ port: 80 }], sessionAffinity: 'ClientIP', type: 'NodePort', externalTrafficPolicy: 'Local' },
  });
  const close = hold('services', 'door', { '/spec/type': 'ClusterIP' });
  const theirs = { hold: { ...close.hold, holder: 'theirs' } };
  expectExit(await runPlan(ns, [close, theirs]), 0);
  expectExit(await runPlan(ns, [close, restore]), 0);
  expectExit(await runPlan(ns, [theirs, restore]), 0);
  expect(await specOf(door)).toEqual(door.spec);
});

test('a hold whose release could delete a volume is refused', async ({ ns }) => {
  const name = unique('volume');
  const claim = { accessModes: ['ReadWriteOnce'], storageClassName: name };
  await api.create({
    apiVersion: 'v1',
    kind: 'PersistentVolume',
    metadata: { name },
    spec: {
      ...claim,
      capacity: { storage: '1Mi' },
      csi: { driver: 'none.chartsweep.test', volumeHandle: name },
      persistentVolumeReclaimPolicy: 'Delete',
    },
  });
  const db = statefulSet(ns, 'db', { replicas: 0 });
  await api.create({
    ...db,
    spec: {
      ...(db.spec as object),
      persistentVolumeClaimRetentionPolicy: { whenScaled: 'Delete' },
      volumeClaimTemplates: [
        { metadata: { name: 'data' }, spec: { ...claim, resources: { requests: { storage: '1Mi' } } } },
      ],
    },
  });
  for (const step of [
    hold('persistentvolumes', name, { '/spec/persistentVolumeReclaimPolicy': 'Retain' }),
    hold('statefulsets.apps', 'db', { '/spec/replicas': 1 }),
  ]) {
    const { report } = expectExit(await runPlan(ns, [step], { args: ['--dry-run'] }), 3);
    expect(report.steps[0].objects).toMatchObject([{ reason: 'volume-loss' }]);
    expectExit(await runPlan(ns, [{ ...step, allow: ['volume-loss'] }], { args: ['--dry-run'] }), 0);
  }
});
