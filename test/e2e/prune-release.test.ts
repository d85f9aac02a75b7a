import { describe, expect } from 'vitest';
import { app, deploymentsIn, HELM_MAJORS, idle } from '../support/app.ts';
import {
  api,
  eventually,
  expectExit,
  faultProxy,
  type KubeObject,
  namespace,
  objectWrites,
  outcomes,
  podTest,
  runPlan,
  runThoroughly,
  test,
  unique,
} from '../support/index.ts';

const PRUNE = [{ prune: {} }];
const AS_SHOP = { args: ['--release', 'shop'] };
const atRevision = (revision: number, event = 'post-upgrade') => [
  '--release',
  'shop',
  '--revision',
  `${revision}`,
  '--event',
  event,
];
const record = (namespace: string, revision: number) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  namespace,
  name: `sh.helm.release.v1.shop.v${revision}`,
});
const live = (namespace: string, name: string) => ({ apiVersion: 'apps/v1', kind: 'Deployment', namespace, name });

/** Revision 3 is deployed and wants `api`. Failed revision 2 left `orphans` behind. */
async function withOrphans(
  shop: ReturnType<typeof app>,
  orphans: object[] = [idle('orphan')],
  wanted: (string | object)[] = [idle('api')],
) {
  await shop.deploy(wanted);
  await shop.fail([...wanted, ...orphans]);
  await shop.deploy(wanted);
  return shop;
}

/** An account that may read release records by name only, as a hook's does. */
const withoutList = () =>
  faultProxy({ hook: ({ path }) => (/\/(secrets|configmaps)$/.test(path) ? { status: 403 } : 'pass') });

describe.for(HELM_MAJORS)('Helm %i', (major) => {
  podTest.for(['post-upgrade', 'pre-upgrade'])(
    "a %s hook prunes the failed revision's object, and nothing that is or will be wanted",
    async (event, { ns }) => {
      const shop = app(major, ns);
      await shop.deploy([idle('a')]);
      await shop.fail([idle('a'), idle('b')]);

      const { stdout, stderr } = await shop.deploy([idle('c')], { steps: [{ prune: {}, events: [event] }] });

      // Helm itself removes `a`, between the two events.
      expect((stdout + stderr).replace(/ +/g, ' ')).toContain(`Deployment ${ns}/b deleted orphaned not in revision 3`);
      expect(stdout + stderr).toContain(': 1 deleted.');
      expect(await deploymentsIn(ns)).toEqual(['c']);
    },
  );

  test('an orphan whose revision has aged out of the history is still pruned', async ({ ns }) => {
    const shop = await withOrphans(app(major, ns));
    await shop.deploy([idle('api')], { args: ['--history-max', '2'] });
    expect(await api.get(record(ns, 2))).toBeUndefined();

    const { report } = expectExit(await runThoroughly(ns, PRUNE, AS_SHOP), 0);

    expect(report.steps[0].objects).toEqual([
      {
        group: 'apps',
        kind: 'Deployment',
        namespace: ns,
        name: 'orphan',
        outcome: 'deleted',
        reason: 'orphaned',
        message: 'not in revision 4 of release shop',
      },
    ]);
    expect(await deploymentsIn(ns)).toEqual(['api']);
  });

  test("copies of Helm's marks, other tools' keep marks and hooks are all kept", async ({ ns }) => {
    const marks = {
      helm: { annotations: { 'helm.sh/resource-policy': 'keep' } },
      'argo-prune': { annotations: { 'argocd.argoproj.io/sync-options': 'Validate=false,Prune=false' } },
      'argo-delete': { annotations: { 'argocd.argoproj.io/sync-options': 'Delete=confirm' } },
      'flux-label': { labels: { 'kustomize.toolkit.fluxcd.io/prune': 'Disabled' } },
      'flux-annotation': { annotations: { 'kustomize.toolkit.fluxcd.io/reconcile': 'disabled' } },
      kapp: { annotations: { 'kapp.k14s.io/delete-strategy': 'orphan' } },
      ours: { labels: { 'chartsweep/keep': 'true' } },
    };
    const hook = idle('hook', {
      labels: { 'app.kubernetes.io/instance': 'shop' },
      annotations: { 'helm.sh/hook': 'post-install' },
    });
    const orphans = [idle('orphan'), ...Object.entries(marks).map(([name, mark]) => idle(name, mark))];
    // Unpaused, so that it gets a ReplicaSet, to which Kubernetes copies Helm's annotations.
    await withOrphans(app(major, ns), orphans, [idle('api', { replicas: 0, spec: { paused: false } }), hook]);
    await app(major, ns, 'neighbour').deploy([idle('neighbours')]);
    const { labels, annotations, uid } = ((await api.get(live(ns, 'api'))) as KubeObject).metadata;
    const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'Deployment', name: 'api', uid }];
    await api.create(idle('copy', { ns, labels, annotations }), { fieldManager: 'operator' });
    await api.create(idle('owned-copy', { ns, labels, annotations, ownerReferences }), { fieldManager: 'operator' });
    const replicaSets = () => api.list('apps/v1', 'ReplicaSet', { namespace: ns });
    await eventually(async () => expect(await replicaSets()).toHaveLength(1));

    const { report, writes } = await runThoroughly(
      ns,
      [{ prune: { resources: ['deployments.apps', 'replicasets.apps'] } }],
      AS_SHOP,
    );

    expect(outcomes(report)).toEqual({
      orphan: 'deleted/orphaned',
      copy: 'kept/foreign',
      'owned-copy': 'kept/controlled',
      [(await replicaSets())[0].metadata.name]: 'kept/controlled',
      hook: 'kept/hook',
      ...Object.fromEntries(Object.keys(marks).map((name) => [name, 'kept/keep'])),
    });
    expect(writes).toEqual([`DELETE /apis/apps/v1/namespaces/${ns}/deployments/orphan`]);
  });

  test('an object is wanted however the manifest spells it', async ({ ns }) => {
    const elsewhere = await namespace();
    const role = unique('role');
    const json = (object: object) => JSON.stringify(object);
    const scaler = (version: string) => ({
      apiVersion: `autoscaling/${version}`,
      kind: 'HorizontalPodAutoscaler',
      metadata: { name: 'scaler' },
      spec: { maxReplicas: 2, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'none' } },
    });
    await withOrphans(
      app(major, ns),
      [idle('orphan'), idle('no-namespace', { ns: elsewhere })],
      [
        idle('no-namespace'),
        idle('own-namespace', { ns }),
        idle('other-namespace', { ns: elsewhere }),
        { apiVersion: 'v1', kind: 'List', items: [idle('in-a-list')] },
        `---\n# nothing\n---\n${json(idle('as-json'))}\n`,
        `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: "123"\n  labels: {a: b}\n  labels: {a: c}\ndata:\n  text: |\n    ---\n    kind: none\n`,
        `apiVersion: v1\nkind: ConfigMap\ndata: &named {name: merged}\nmetadata:\n  <<: *named\n  namespace: ""\n`,
        { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name: role, namespace: ns } },
        scaler('v1'),
      ],
    );
    const resources = ['deployments.apps', 'configmaps', 'horizontalpodautoscalers.autoscaling'];
    const plan = [
      { prune: { resources } },
      { prune: { namespace: elsewhere } },
      { prune: { resources: ['clusterroles.rbac.authorization.k8s.io'] } },
    ];

    const { writes, report } = await runThoroughly(ns, plan, AS_SHOP);

    expect(report.status).toBe('succeeded');
    expect(writes).toEqual([
      `DELETE /apis/apps/v1/namespaces/${ns}/deployments/orphan`,
      `DELETE /apis/apps/v1/namespaces/${elsewhere}/deployments/no-namespace`,
    ]);
  });

  test('a stale job deletes nothing of a newer revision, also across a gap in the history', async ({ ns }) => {
    const shop = app(major, ns);
    await shop.deploy([idle('api')]);
    await shop.fail([idle('api')]);
    await shop.fail([idle('api'), idle('newer')]);
    const { kubeconfig } = await withoutList();

    const next = expectExit(await runThoroughly(ns, PRUNE, { args: atRevision(1), kubeconfig }), 3);
    expect(next.report.steps[0]).toMatchObject({
      reason: 'stale-revision',
      message: expect.stringContaining('revision 2 exists'),
    });

    await api.remove(record(ns, 2));
    const byName = expectExit(await runPlan(ns, PRUNE, { args: atRevision(1), kubeconfig }), 0);
    expect(outcomes(byName.report)).toEqual({ newer: 'kept/stale-revision' });
    expect(outcomes(expectExit(await runPlan(ns, PRUNE, { args: atRevision(1) }), 0).report)).toEqual({});

    await shop.deploy([idle('api'), idle('newer')]);
    expectExit(await runPlan(ns, PRUNE, { args: atRevision(1), kubeconfig }), 3);
    expect(await deploymentsIn(ns)).toEqual(['api', 'newer']);
  });

  test('a revision that appears while the job runs keeps the object that it wants back', async ({ ns }) => {
    const shop = await withOrphans(app(major, ns), [idle('orphan'), idle('wanted-again')]);
    let upgrade: Promise<unknown> | undefined;
    const proxy = await faultProxy({
      async hook({ isWrite }) {
        if (isWrite) upgrade ??= shop.deploy([idle('api'), idle('wanted-again'), idle('added')]);
        await upgrade;
      },
    });

    const { report } = expectExit(await runPlan(ns, PRUNE, { ...AS_SHOP, kubeconfig: proxy.kubeconfig }), 0);

    expect(outcomes(report)).toEqual({ orphan: 'deleted/orphaned' });
    expect(objectWrites(proxy.writes())).toHaveLength(1);
    expect(await deploymentsIn(ns)).toEqual(['added', 'api', 'wanted-again']);
  });

  test('a missing or corrupt record deletes nothing, and that cannot be waived', async ({ ns }) => {
    await withOrphans(app(major, ns));
    const plan = [{ prune: {}, allow: ['empty', 'foreign'] }];
    const refusal = async (args: string[]) => expectExit(await runPlan(ns, plan, { args }), 3).report.steps[0];
    const twice = (text: string) => btoa(btoa(text));

    for (const release of [
      twice('\x1f\x8b\x08 cut short'),
      twice('{"name": "shop", "manifest": "kind: [hunter2"}'),
      null,
    ]) {
      await api.patch(record(ns, 3), { data: { release } });
      const step = await refusal(AS_SHOP.args);
      expect(step).toMatchObject({ reason: 'empty', message: expect.stringContaining('shop.v3 cannot be read') });
      expect(step.message).not.toContain('hunter2');
    }
    for (const revision of [1, 2, 3]) await api.remove(record(ns, revision));
    for (const args of [AS_SHOP.args, atRevision(3)]) {
      expect(await refusal(args)).toMatchObject({
        reason: 'empty',
        message: expect.stringContaining('no Helm record'),
      });
    }
    expect(await deploymentsIn(ns)).toEqual(['api', 'orphan']);
  });

  test("after a failed upgrade, the deployed revision's objects are wanted too", async ({ ns }) => {
    const shop = await withOrphans(app(major, ns));
    // The upgrade fails before it touches anything, so `api` is still what serves.
    const early = {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'Not_Valid', annotations: { 'helm.sh/hook': 'pre-upgrade' } },
    };
    await shop.deploy([idle('api-v2'), early], { allowFailure: true });
    expect(await shop.status()).toBe('failed');

    expect(outcomes((await runThoroughly(ns, PRUNE, AS_SHOP)).report)).toEqual({ orphan: 'deleted/orphaned' });
  });

  test('after failed rollbacks, which leave no revision deployed, what still serves is wanted', async ({ ns }) => {
    const shop = app(major, ns);
    const settings = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings' } };
    await shop.deploy([idle('api'), { ...settings, data: { a: 'old' } }]);
    await shop.deploy([idle('api'), idle('worker'), { ...settings, data: { a: 'new' }, immutable: true }]);
    for (const _ of [1, 2]) expect((await shop.run(['rollback', 'shop', '1'], true)).stderr).toContain('immutable');

    expectExit(await runPlan(ns, PRUNE, AS_SHOP), 0);
    await api.patch(record(ns, 4), { metadata: { labels: { status: 'pending-upgrade' } } });
    expectExit(await runPlan(ns, PRUNE, { args: atRevision(4, 'pre-upgrade') }), 0);

    expect(await deploymentsIn(ns)).toEqual(['api', 'worker']);
  });

  test('records are read from ConfigMaps, and from another namespace', async ({ ns }) => {
    await withOrphans(app(major, ns, 'shop', { HELM_DRIVER: 'configmap' }), [
      idle('first'),
      idle('second'),
      idle('third'),
    ]);
    const only = async (name: string, spec: object) =>
      outcomes((await runPlan(ns, [{ prune: { names: [name], ...spec } }], AS_SHOP)).report);
    expect(await only('first', { driver: 'configmap' })).toEqual({ first: 'deleted/orphaned' });
    expect(await only('second', {})).toEqual({ second: 'deleted/orphaned' });

    const storageNamespace = await namespace();
    for (const stored of await api.list('v1', 'ConfigMap', { namespace: ns, labelSelector: 'owner=helm' })) {
      await api.create({
        ...stored,
        metadata: { namespace: storageNamespace, name: stored.metadata.name, labels: stored.metadata.labels },
      });
      await api.remove(stored);
    }
    expect(await only('third', {})).toEqual({});
    expect(await only('third', { storageNamespace })).toEqual({ third: 'deleted/orphaned' });
  });
});

test('an orphan that gets a keep mark after the list is kept', async ({ ns }) => {
  await withOrphans(app(4, ns));
  const proxy = await faultProxy({
    async hook({ method }) {
      if (method === 'DELETE')
        await api.patch(live(ns, 'orphan'), { metadata: { annotations: { 'helm.sh/resource-policy': 'keep' } } });
    },
  });

  const { report } = expectExit(await runPlan(ns, PRUNE, { ...AS_SHOP, kubeconfig: proxy.kubeconfig }), 0);

  expect(outcomes(report)).toEqual({ orphan: 'kept/keep' });
  expect(await deploymentsIn(ns)).toEqual(['api', 'orphan']);
});

test('a release whose manifest is empty is refused, until that is allowed', async ({ ns }) => {
  await withOrphans(app(3, ns), [idle('orphan')], []);
  expect(outcomes(expectExit(await runThoroughly(ns, PRUNE, AS_SHOP), 3).report)).toEqual({ orphan: 'refused/empty' });
  expectExit(await runPlan(ns, [{ prune: {}, allow: ['empty'] }], AS_SHOP), 0);
  expect(await deploymentsIn(ns)).toEqual([]);
});
