// However an upgrade that re-creates workloads ends, each exists and becomes ready again, and a pod of each serves throughout.

import { expect } from 'vitest';
import { app, HELM_MAJORS } from '../support/app.ts';
import { api, chartsweep, eventually, kubectl, podTest } from '../support/index.ts';
import {
  claimTemplate,
  ownerless,
  podsOf,
  routesTo,
  sampleServing,
  selecting,
  service,
  storageClass,
} from '../support/recreate.ts';
import { expectExit } from '../support/runs.ts';
import { historyOf } from '../support/state.ts';
import { migration, recordOf, rejected, watchersGone } from '../support/watcher.ts';

const LONG = { timeout: 900_000 };
const steps = [{ recreate: {} }];

const rolledOut = ({ kind, metadata: { namespace, name } }) =>
  kubectl(['rollout', 'status', `${kind}/${name}`, '-n', namespace, '--timeout=90s']);

/** A release whose first revision has no step. The next one adds a label to every selector, and grows a claim. */
async function release(major, ns) {
  const shop = app(major, ns);
  const volumes = await storageClass(2);
  function chart(isNew, container = {}) {
    const labels = (name) => ({ app: name, ...(isNew && { component: name }) });
    const spec = {
      volumeClaimTemplates: [claimTemplate('data', isNew ? '2Gi' : '1Gi', volumes)],
      persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' },
    };
    return [
      selecting('Deployment', ns, 'web', labels('web'), { container }),
      selecting('StatefulSet', ns, 'db', labels('db'), { replicas: 2, spec, container }),
      selecting('DaemonSet', ns, 'agent', labels('agent'), { container }),
      ...['web', 'db'].map((name) => service(ns, name, labels(name))),
    ];
  }
  const claims = async () =>
    (await api.list('v1', 'PersistentVolumeClaim', { namespace: ns })).map(({ metadata, spec }) => [
      metadata.uid,
      metadata.deletionTimestamp,
      spec.volumeName,
    ]);
  await shop.deploy(chart(false), { args: ['--wait'] });
  const before = await claims();
  const stop = sampleServing(ns, ['web', 'db', 'agent']);

  async function expectWhole(isNew, ending) {
    await watchersGone(ns);
    for (const workload of chart(isNew).slice(0, 3)) {
      expect((await api.get(workload))?.spec.selector, ending).toEqual(workload.spec.selector);
      await rolledOut(workload);
    }
    for (const name of ['web', 'db']) {
      const [live, workload] = await Promise.all(
        chart(isNew)
          .filter((it) => it.metadata.name === name)
          .reverse()
          .map((it) => api.get(it)),
      );
      expect(routesTo(live, workload.spec.template), `${ending}: Service ${name} gets new pods`).toBe(true);
    }
    await eventually(async () => expect(await ownerless(ns), ending).toEqual([]));
    expect(
      (await podsOf(ns)).filter(({ metadata }) => metadata.labels['chartsweep/handed-over']),
      ending,
    ).toEqual([]);
    expect(await claims(), ending).toEqual(before);
  }
  return {
    shop,
    chart,
    expectWhole,
    async fail(templates, ...args) {
      const { stderr } = await shop.deploy(templates, { steps, args, allowFailure: true });
      return stderr;
    },
    expectNoGap: async () => expect((await stop()).gaps).toEqual([]),
  };
}

const automaticRollback = (major) => (major === 3 ? '--atomic' : '--rollback-on-failure');

/** A hook that fails after chartsweep's own. */
function lateHook(event) {
  const hook = rejected(event);
  hook.metadata.annotations['helm.sh/hook-weight'] = '1000';
  return hook;
}

podTest.for(HELM_MAJORS)(
  'Helm %i: the workloads come back when a later hook fails, and when the apply does',
  LONG,
  async (major, { ns }) => {
    const { shop, chart, fail, expectWhole, expectNoGap } = await release(major, ns);

    expect(await fail([...chart(true), lateHook('pre-upgrade')])).toContain('Not_Valid');
    await expectWhole(false, 'a later hook');

    expect(await fail([...chart(true), rejected()], automaticRollback(major))).toContain('Not_Valid');
    await expectWhole(false, 'the apply');

    await shop.deploy(chart(true), { steps, args: ['--wait'] });
    await expectWhole(true, 'the next upgrade');
    await expectNoGap();
  },
);

podTest.for(HELM_MAJORS)(
  'Helm %i: the workloads come back when the new pods never get ready',
  LONG,
  async (major, { ns }) => {
    const { shop, chart, fail, expectWhole, expectNoGap } = await release(major, ns);
    const broken = chart(true, { command: ['/nowhere'] });

    expect(await fail(broken, '--wait', '--timeout=50s')).toMatch(/deadline exceeded/);
    await expectWhole(false, 'pods that cannot start');

    await shop.run(['rollback', 'shop', '1', '--wait']);
    await expectWhole(false, 'the rollback');
    await expectNoGap();
  },
);

podTest.for(HELM_MAJORS)(
  'Helm %i: a rollback to a revision with no step passes after the watcher, or after undo',
  LONG,
  async (major, { ns }) => {
    const { shop, chart, fail, expectWhole, expectNoGap } = await release(major, ns);

    expect(await fail([...chart(true), lateHook('post-upgrade')], automaticRollback(major))).toContain(
      'field is immutable',
    );
    await expectWhole(false, 'the automatic rollback');

    await shop.deploy(chart(true), { steps, args: ['--wait'] });
    await watchersGone(ns);
    const { run } = (await historyOf(ns)).runs.find(({ event }) => event === 'pre-upgrade');
    expectExit(await chartsweep(['undo', run, '-n', ns]), 0);
    await shop.run(['rollback', 'shop', '1', '--wait']);
    await expectWhole(false, 'the rollback');
    await expectNoGap();
  },
);

podTest(
  'an uninstall right after the failure is final: nothing comes back, and no pod is left',
  LONG,
  async ({ ns }) => {
    const { shop, chart, fail } = await release(3, ns);
    // The watcher waits for this hook, which never gets a pod, so the uninstall comes first.
    await api.create({ ...migration(), metadata: { namespace: ns, name: 'migration' } });
    const later = migration(undefined, 'post-upgrade');

    expect(await fail([...chart(true), lateHook('pre-upgrade'), later])).toContain('Not_Valid');
    await shop.run(['uninstall', 'shop']);
    await watchersGone(ns);

    const kinds = ['Deployment', 'StatefulSet', 'DaemonSet', 'ReplicaSet', 'ControllerRevision'];
    await eventually(async () => {
      const left = await Promise.all([
        podsOf(ns),
        ...kinds.map((kind) => api.list('apps/v1', kind, { namespace: ns })),
      ]);
      expect(left.flat().map(({ kind, metadata }) => `${kind} ${metadata.name}`)).toEqual([]);
    });
    expect(await api.list('v1', 'PersistentVolumeClaim', { namespace: ns })).toHaveLength(2);
  },
);

podTest('the workloads come back when the failed record is deleted by hand', LONG, async ({ ns }) => {
  const { shop, chart, fail, expectWhole, expectNoGap } = await release(3, ns);
  // A release of some age has lost its first records.
  for (let count = 0; count < 4; count++) await shop.run(['rollback', 'shop', '1', '--history-max=0']);
  for (const revision of [1, 2, 3]) await api.remove(recordOf(ns, revision));
  await api.create({ ...migration(), metadata: { namespace: ns, name: 'migration' } });

  expect(await fail([...chart(true), lateHook('pre-upgrade'), migration(undefined, 'post-upgrade')])).toContain(
    'Not_Valid',
  );
  await api.remove(recordOf(ns, 6));

  await expectWhole(false, 'a deleted record');
  await expectNoGap();
});
