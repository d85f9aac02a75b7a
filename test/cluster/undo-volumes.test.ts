// An earlier value may cost a volume by now.
import { expect } from 'vitest';
import {
  api,
  eventually,
  expectExit,
  faultProxy,
  outcomes,
  runPlan,
  statefulSet,
  test,
  unique,
} from '../support/index.ts';
import { undo } from '../support/state.ts';

const patch = (resource, name, set) => ({ patch: { resources: [resource], names: [name], set } });
const ran = async (ns, ...steps) => expectExit(await runPlan(ns, steps), 0).report.run;

test('a count stays up if lowering it would delete claims, and the other fields go back', async ({ ns }) => {
  const spec = { persistentVolumeClaimRetentionPolicy: { whenScaled: 'Delete' } };
  const db = await api.create(statefulSet(ns, 'db', { spec, pod: { schedulingGates: [{ name: 'test/never' }] } }));
  const run = await ran(ns, patch('statefulsets.apps', 'db', { '/spec/replicas': 3, '/spec/minReadySeconds': 5 }));

  const { report } = expectExit(await undo(ns, run), 0);

  expect((await api.get(db)).spec).toEqual({ ...db.spec, replicas: 3 });
  expect(report.steps[0].warnings).toEqual([
    expect.stringContaining('/spec/replicas stays, since it would lose its volumes'),
  ]);
});

async function boundVolume(ns) {
  const name = unique('volume');
  // A class of its own keeps other tests' pending claims from binding the volume.
  const spec = { accessModes: ['ReadWriteOnce'], storageClassName: name };
  const volume = await api.create({
    apiVersion: 'v1',
    kind: 'PersistentVolume',
    metadata: { name },
    spec: {
      ...spec,
      capacity: { storage: '1Gi' },
      csi: { driver: 'none.test', volumeHandle: name },
      persistentVolumeReclaimPolicy: 'Delete',
    },
  });
  const claim = await api.create({
    apiVersion: 'v1',
    kind: 'PersistentVolumeClaim',
    metadata: { namespace: ns, name: 'data' },
    spec: { ...spec, volumeName: name, resources: { requests: { storage: '1Gi' } } },
  });
  await eventually(async () => (await api.get(claim)).status.phase === 'Bound');
  const retain = patch('persistentvolumes', name, { '/spec/persistentVolumeReclaimPolicy': 'Retain' });
  const policy = async () => (await api.get(volume)).spec.persistentVolumeReclaimPolicy;
  return { name, volume, claim, retain, policy };
}

test('a volume gets the policy Delete back only while it has its claim', async ({ ns }) => {
  const { name, claim, retain, policy } = await boundVolume(ns);
  expectExit(await undo(ns, await ran(ns, retain)), 0);
  expect(await policy()).toBe('Delete');
  const run = await ran(ns, retain);
  await api.remove(claim);

  const { report } = expectExit(await undo(ns, run), 0);

  expect([outcomes(report), await policy()]).toEqual([{ [name]: 'kept/volume-loss' }, 'Retain']);
});

test('a claim is back before its volume gets the policy Delete', async ({ ns }) => {
  const { volume, retain, policy } = await boundVolume(ns);
  const deleting = { delete: { resources: ['persistentvolumeclaims'], names: ['data'] }, allow: ['volume-loss'] };
  const run = await ran(ns, retain, deleting);
  await eventually(async () => (await api.get(volume)).status.phase === 'Released');
  const phases = [];
  const proxy = await faultProxy({
    async hook({ method, body }) {
      if (method === 'PATCH' && body.includes('"persistentVolumeReclaimPolicy":"Delete"'))
        phases.push((await api.get(volume)).status.phase);
    },
  });

  expectExit(await undo(ns, run, [], proxy), 0);

  expect(phases).not.toContain('Released');
  expect([phases.length > 0, await policy()]).toEqual([true, 'Delete']);
});
