// The chart under a real Argo CD, which renders it with `helm template` and keeps no release record.
import type { V1Job } from '@kubernetes/client-node';
import { beforeAll, expect } from 'vitest';
import { holdsRecord, idle, withoutReplicas } from '../support/app.ts';
import { AGAIN_IF_HOOK_LOST, application } from '../support/argocd/application.ts';
import { type ArgoCd, startArgoCd } from '../support/argocd/server.ts';
import { writeFiles } from '../support/cleanup.ts';
import { ownType, yamlOf } from '../support/definitions.ts';
import {
  api,
  chartsweep,
  deployment,
  eventually,
  type Manifest,
  namespace,
  parentChart,
  podTest,
  ready,
  replicasOf,
} from '../support/index.ts';
import { jobEnd, leftovers, rightsGone } from '../support/jobs.ts';
import { readmeScene } from '../support/readme.ts';
import { configMap, historyOf } from '../support/state.ts';
import { migration, rejected, watcherObjects } from '../support/watcher.ts';

let argoCd: ArgoCd;
beforeAll(async () => {
  argoCd = await startArgoCd();
}, 300_000);

const chartOf = (chartsweep: Record<string, unknown>, ...templates: object[]) =>
  parentChart({ templates: [configMap(undefined, 'settings'), ...templates], values: { chartsweep } });

/** Argo CD compares with its cache, which may be a moment behind its own sync. */
const expectInSync = ({ comparison }: ReturnType<typeof application>) =>
  eventually(async () => expect(await comparison()).toEqual(['Synced']), { interval: 1000 });

const OLLAMA = { labels: { 'app.kubernetes.io/instance': 'ollama' }, replicas: 3 };

/** The count that a workload had when the migration began. */
async function countAtMigration(ns: string, { metadata }: Manifest) {
  const mark = await api.get(configMap(ns, 'migrated'));
  const then = `resourceVersion=${mark?.metadata.resourceVersion}&resourceVersionMatch=Exact`;
  const path = `/apis/apps/v1/namespaces/${metadata.namespace}/deployments?${then}`;
  return (await api.request<{ items: { spec: { replicas: number } }[] }>('GET', path)).items[0]?.spec.replicas;
}
const MARK = configMap(undefined, 'migrated', { annotations: { 'helm.sh/hook': 'pre-upgrade' } });

podTest(
  "the README's steps pass a first sync and a later one, and a failed sync holds nothing",
  { timeout: 600_000, ...AGAIN_IF_HOOK_LOST },
  async ({ ns }) => {
    const { steps, sharedNs, shared, legacy, renamed } = await readmeScene(ns);
    const bystander = await api.create(idle('by-hand', { ns, labels: { 'app.kubernetes.io/instance': 'shop' } }));
    const shop = application(argoCd, ns);
    const passed = {
      'shop-chartsweep-pre-upgrade': 'PreSync Succeeded',
      'shop-chartsweep-post-upgrade': 'PostSync Succeeded',
    };

    const first = await shop.sync(chartOf({ steps }, renamed, MARK));
    expect(first).toEqual({ phase: 'Succeeded', message: expect.any(String), jobs: passed });
    expect([await countAtMigration(ns, shared), await replicasOf(shared)]).toEqual([0, 1]);
    expect(await api.get(legacy)).toBeUndefined();
    await expectInSync(shop);
    await eventually(async () => expect(await leftovers(ns)).toEqual([]));

    const failed = await shop.sync(chartOf({ steps }, renamed, migration('exit 1')));
    expect(failed).toMatchObject({
      phase: 'Failed',
      jobs: { migration: 'PreSync Failed', 'shop-chartsweep-failure': 'SyncFail Succeeded' },
    });
    expect(await ready(shared)).toMatchObject({ metadata: { generation: 5 }, spec: { replicas: 1 } });
    expect(await holdsRecord(sharedNs)).toBeUndefined();

    const later = await shop.sync(chartOf({ steps, keepJobs: true }, renamed));
    expect(later).toMatchObject({ phase: 'Succeeded', jobs: passed });
    expect(await replicasOf(shared)).toBe(1);
    const stayed = ['failure', 'post-upgrade', 'pre-upgrade'].map((event) => `Job shop-chartsweep-${event}`);
    await eventually(async () => expect(await leftovers(ns)).toEqual(stayed));
    expect((await jobEnd(ns, 'shop-chartsweep-post-upgrade')).log).toMatch(/Warning: prune: Skipped under Argo CD/);
    // An Argo CD that tracks by label writes no annotation, and is known by this name alone.
    const kept = await api.get({
      apiVersion: 'batch/v1',
      kind: 'Job',
      namespace: ns,
      name: 'shop-chartsweep-post-upgrade',
    });
    expect(kept?.metadata.managedFields?.map(({ manager }) => manager)).toContain('argocd-controller');
    await expectInSync(shop);
    expect((await api.get(bystander))?.metadata.generation).toBe(1);

    await shop.remove();
    // The post-delete Job may still be terminating when the Application has gone.
    await eventually(async () => expect(await leftovers(ns)).toEqual([]));
  },
);

podTest(
  "a plain restore keeps the Application's own writer stopped only after a migration has failed",
  { timeout: 600_000 },
  async ({ ns }) => {
    const shared = await api.create(idle('ollama', { ns: await namespace(), replicas: 3 }));
    const writer = withoutReplicas(deployment(ns, 'api'));
    const shop = application(argoCd, ns);
    const annotations = { 'argocd.argoproj.io/tracking-id': `${shop.name}:apps/Deployment:${ns}/api` };
    await api.create({ ...writer, metadata: { ...writer.metadata, annotations } });
    const steps = [
      { scaleDown: { names: ['api'] } },
      { scaleDown: { namespace: shared.metadata.namespace, names: ['ollama'] } },
      { restore: { wait: false } },
    ];
    async function countsAfter(...templates: object[]) {
      expect(await shop.sync(chartOf({ steps }, writer, ...templates))).toMatchObject({ phase: 'Failed' });
      // Argo CD creates this Job as soon as it sees the failure.
      const job = await api.get<V1Job>({
        apiVersion: 'batch/v1',
        kind: 'Job',
        namespace: ns,
        name: 'shop-chartsweep-failure',
      });
      const [from, to] = [job?.metadata?.creationTimestamp, job?.status?.completionTime];
      expect(Date.parse(`${to}`) - Date.parse(`${from}`)).toBeLessThan(30_000);
      await rightsGone(ns);
      return [await replicasOf(writer), await replicasOf(shared)];
    }

    const stuck = deployment(ns, 'web', { pod: { schedulerName: 'nobody' } });
    const degraded = { ...stuck, spec: { ...stuck.spec, progressDeadlineSeconds: 1 } };
    expect(await countsAfter(rejected())).toEqual([1, 3]);
    expect(await countsAfter(degraded)).toEqual([1, 3]);
    expect(await countsAfter(migration('exit 1', 'pre-upgrade', 'hook-failed'))).toEqual([0, 3]);
    expect((await api.get(shared))?.metadata.generation).toBe(7);
    expect((await jobEnd(ns, 'shop-chartsweep-failure')).log).toMatch(/migration.*chartsweep restore/s);
  },
);

podTest('a restore on rollout runs in every sync, even one that applies only what differs', async ({ ns }) => {
  const shared = await api.create(idle('ollama', { ns: await namespace(), ...OLLAMA }));
  const steps = [
    { scaleDown: { namespace: shared.metadata.namespace, release: 'ollama' } },
    { restore: { wait: false }, events: ['rollout', 'post-rollback'] },
  ];
  const shop = application(argoCd, ns, { syncOptions: ['ApplyOutOfSyncOnly=true'] });
  for (const chart of [chartOf({ steps }, MARK), undefined]) {
    expect(await shop.sync(chart)).toMatchObject({ phase: 'Succeeded' });
    expect([await countAtMigration(ns, shared), await replicasOf(shared)]).toEqual([0, 3]);
  }
  const events = (await historyOf(ns)).runs.map(({ event }) => event);
  expect(events.sort()).toEqual(['pre-upgrade', 'pre-upgrade', 'rollout', 'rollout']);
  await expectInSync(shop);
});

podTest('self-heal leaves a held shared chart alone once its Application ignores the count', async ({ ns }) => {
  const sharedNs = await namespace();
  const workload = (name: string) => deployment(sharedNs, name, { ...OLLAMA, paused: true });
  const [ignored, healed] = [workload('ignored'), workload('ollama')];
  const ignoreDifferences = [{ group: 'apps', kind: 'Deployment', name: 'ignored', jsonPointers: ['/spec/replicas'] }];
  const options = { automated: true, syncOptions: ['RespectIgnoreDifferences=true'], spec: { ignoreDifferences } };
  const ollama = application(argoCd, sharedNs, { release: 'ollama', ...options });
  await ollama.push(parentChart({ dependency: false, templates: [ignored, healed] }));
  expect(await ollama.synced()).toMatchObject({ phase: 'Succeeded' });

  const shop = application(argoCd, ns);
  const scaleDown = { scaleDown: { namespace: sharedNs, names: ['ignored'] } };
  expect(await shop.sync(chartOf({ steps: [scaleDown], keepJobs: true }))).toMatchObject({ phase: 'Succeeded' });
  expect((await jobEnd(ns, 'shop-chartsweep-pre-upgrade')).log).toMatch(/ignored may not stay at zero.*RespectIgnore/);
  // The other Deployment shows that a whole round of healing has passed.
  await api.patch(healed, { spec: { replicas: 0 } }, { subresource: 'scale' });
  await eventually(async () => (await replicasOf(healed)) === 3);
  await ollama.synced();
  expect(await replicasOf(ignored)).toBe(0);

  const steps = [scaleDown, { restore: { wait: false } }];
  expect(await shop.sync(chartOf({ steps }))).toMatchObject({ phase: 'Succeeded' });
  expect(await replicasOf(ignored)).toBe(3);
});

podTest(
  'steps on delete events run when the Application is deleted, and in no sync',
  AGAIN_IF_HOOK_LOST,
  async ({ ns }) => {
    const names = ['on-pre-delete', 'on-post-delete', 'on-post-rollback'];
    for (const name of names) await api.create(configMap(ns, name));
    const remaining = async () =>
      (await api.list('v1', 'ConfigMap', { namespace: ns }))
        .map(({ metadata }) => metadata.name)
        .filter((name) => names.includes(name));
    const settings = (goal: object, event: string) => ({
      wait: { resources: ['configmaps'], names: ['settings'], timeout: '0s', ...goal },
      events: [event],
    });
    const steps = [
      // It fails, and so would hold up the deletion, unless the Application's own objects are gone by then.
      settings({ for: 'absent' }, 'post-delete'),
      // This gives even an install a watcher, which Argo CD must skip.
      settings({ for: 'absent' }, 'failure'),
      ...names.map((name) => ({ delete: { resources: ['configmaps'], names: [name] }, events: [name.slice(3)] })),
    ];
    const shop = application(argoCd, ns);
    expect(await shop.sync(chartOf({ steps, keepJobs: true }))).toMatchObject({ phase: 'Succeeded' });
    expect([await remaining(), await watcherObjects(ns)]).toEqual([names.toSorted(), []]);
    await expectInSync(shop);

    await shop.remove();
    expect(await remaining()).toEqual(['on-post-rollback']);
    await eventually(async () => expect(await leftovers(ns)).toEqual([]));
  },
);

podTest(
  'a hook knows its own Application, whatever that is called, and leaves the objects of another',
  async ({ ns }) => {
    const labels = { app: 'shop' };
    const object = (name: string, more = {}) => configMap(undefined, name, { labels: { ...labels, ...more } });
    const theirs = [object('theirs'), object('theirs-labelled', { 'app.kubernetes.io/instance': 'shop' })];
    const neighbour = application(argoCd, ns, { release: 'billing' });
    expect((await neighbour.sync(parentChart({ templates: theirs, dependency: false }))).phase).toBe('Succeeded');
    const resources = ['configmaps'];
    const steps = [
      { name: 'label', events: ['post-upgrade'], setMetadata: { resources, release: 'shop', labels: { seen: 'yes' } } },
      { name: 'prune', prune: { resources, selector: labels, wanted: [] }, events: ['post-upgrade'], allow: ['empty'] },
    ];

    expect((await application(argoCd, ns).sync(chartOf({ steps }, object('ours')))).phase).toBe('Succeeded');

    const names = async (labelSelector: string) =>
      (await api.list('v1', 'ConfigMap', { namespace: ns, labelSelector })).map(({ metadata }) => metadata.name);
    expect(await names('app=shop')).toEqual(['theirs', 'theirs-labelled']);
    expect(await names('seen=yes')).toEqual(['settings', 'theirs-labelled']);
  },
);

podTest(
  "applyCRDs leaves a chart's crds/ to Argo CD, and applies files that are too large for an annotation",
  async ({ ns }) => {
    const [own, mounted] = [ownType(), ownType()];
    const call = (more: string) => `{{ include "chartsweep.jobs" (dict "root" $ "values" .Values.plan ${more}) }}`;
    const chart = parentChart({
      templates: {
        settings: configMap(undefined, 'settings'),
        own: call(''),
        mounted: call('"crds" (.Files.Glob "files/*")'),
      },
      values: { plan: { steps: [{ applyCRDs: {} }] } },
    });
    const padded = `${'# A comment.\n'.repeat(25_000)}${yamlOf(mounted.definition())}`;
    writeFiles(chart, { 'crds/own.yaml': yamlOf(own.definition()), 'files/mounted.yaml': padded });

    expect(await application(argoCd, ns).sync(chart)).toMatchObject({ phase: 'Succeeded' });

    // This Argo CD is set to leave CRDs alone, so only a step could have made one.
    expect([await own.live(), await mounted.live()]).toEqual([undefined, expect.anything()]);
    const steps = [];
    for (const { run } of (await historyOf(ns)).runs)
      steps.push(...(await chartsweep(['history', run, '-n', ns, '-o', 'json'])).report.steps);
    expect(steps.sort((a, b) => a.status.localeCompare(b.status))).toMatchObject([
      { status: 'skipped', warnings: ["Skipped under Argo CD, which applies the chart's crds/ itself."] },
      { status: 'succeeded', objects: [{ name: mounted.name, outcome: 'created' }] },
    ]);
  },
);

podTest('no hook is left out as idle, since Argo CD syncs again what it has rendered once', async ({ ns }) => {
  const old = { resources: ['configmaps'], names: ['old'] };
  const steps = [{ when: { exists: old }, delete: old, events: ['pre-install', 'pre-upgrade'] }];
  const shop = application(argoCd, ns);
  const passed = { phase: 'Succeeded', jobs: { 'shop-chartsweep-pre-upgrade': 'PreSync Succeeded' } };
  expect(await shop.sync(chartOf({ steps }))).toMatchObject(passed);
  const leftover = await api.create(configMap(ns, 'old'));
  expect(await shop.sync()).toMatchObject(passed);
  expect(await api.get(leftover)).toBeUndefined();
});
