// One `recreate: {}` takes a release through changes of immutable fields and back, while its pods keep serving.
import { expect } from 'vitest';
import { app, HELM_MAJORS } from '../support/app.ts';
import { api, eventually, podTest, ready } from '../support/index.ts';
import {
  claimTemplate,
  job,
  ownerless,
  podsOf,
  sampleServing,
  selecting,
  service,
  storageClass,
} from '../support/recreate.ts';
import { uidOf } from '../support/state.ts';

const steps = [{ recreate: {} }];
const WAIT = ['--wait', '--timeout', '4m'];

const claimsIn = async (namespace) =>
  (await api.list('v1', 'PersistentVolumeClaim', { namespace })).map(({ metadata, spec }) => ({
    uid: metadata.uid,
    volume: spec.volumeName,
    size: spec.resources.requests.storage,
  }));

podTest.for(HELM_MAJORS)(
  'Helm %i: new selectors, a grown claim and a changed Job pass, and so does the rollback',
  { timeout: 600_000 },
  async (major, { ns }) => {
    const shop = app(major, ns);
    const volumes = await storageClass(2);
    function chart(isNew) {
      // Some get another key, and some another value under the same key.
      const byKey = (name) => (isNew ? { name } : { app: name });
      const byValue = (name) => ({ app: isNew ? `${name}-2` : name });
      const spec = {
        volumeClaimTemplates: [claimTemplate('data', isNew ? '2Gi' : '1Gi', volumes)],
        persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' },
      };
      return [
        selecting('Deployment', ns, 'web', byKey('web')),
        selecting('Deployment', ns, 'api', byValue('api'), { replicas: 2 }),
        selecting('StatefulSet', ns, 'db', byValue('db'), { replicas: 2, spec }),
        selecting('DaemonSet', ns, 'agent', byKey('agent')),
        job(ns, 'task', ['sleep', isNew ? '0' : '1']),
        ...['web', 'agent'].map((name) => service(ns, name, byKey(name))),
        ...['api', 'db'].map((name) => service(ns, name, byValue(name))),
      ];
    }
    const uids = () => Promise.all(chart(false).slice(0, 5).map(uidOf));
    async function expectSettled(isNew, earlier) {
      for (const [index, uid] of (await uids()).entries()) expect(uid).not.toBe(earlier[index]);
      for (const workload of chart(isNew).slice(0, 4))
        expect((await api.get(workload)).spec.selector).toEqual(workload.spec.selector);
      // Only the revisions go after the post hook has ended.
      expect((await ownerless(ns)).filter((it) => !it.startsWith('ControllerRevision'))).toEqual([]);
      await eventually(async () => {
        expect(await ownerless(ns)).toEqual([]);
        const labels = (await podsOf(ns))
          .filter(({ status }) => status.phase !== 'Succeeded')
          .map(({ metadata }) => metadata.labels);
        expect(labels).toHaveLength(6);
        expect(labels.filter((it) => it['chartsweep/handed-over'] || (it.app && it.name))).toEqual([]);
      });
    }
    await shop.deploy(chart(false), { steps, args: WAIT });
    const [first, claims] = [await uids(), await claimsIn(ns)];
    const stop = sampleServing(ns, ['web', 'api', 'db', 'agent']);

    await shop.deploy(chart(true), { steps, args: WAIT });
    await expectSettled(true, first);
    const second = await uids();
    // Without --wait, the post hook starts while the new pods do.
    await shop.run(['rollback', 'shop', '1', '--timeout', '4m']);
    await expectSettled(false, second);

    const { gaps, samples } = await stop();
    expect(gaps).toEqual([]);
    expect(samples).toBeGreaterThan(20);
    expect(await claimsIn(ns)).toEqual(claims.map((it) => ({ ...it, size: '2Gi' })));
  },
);

podTest('the pods of a StatefulSet are replaced in turn, to get a claim that it has gained', async ({ ns }) => {
  const shop = app(4, ns);
  const volumeClaimTemplates = [claimTemplate('data', '1024Mi', await storageClass(2))];
  const db = (spec) => selecting('StatefulSet', ns, 'db', { app: 'db' }, { replicas: 2, spec });
  await shop.deploy([db({})], { args: WAIT });
  const stop = sampleServing(ns, ['db']);

  await shop.deploy([db({ volumeClaimTemplates })], { steps, args: WAIT });

  await ready(db({}));
  expect((await stop()).gaps).toEqual([]);
  expect((await podsOf(ns)).map(({ spec }) => spec.volumes[0].persistentVolumeClaim.claimName)).toEqual([
    'data-db-0',
    'data-db-1',
  ]);
});
