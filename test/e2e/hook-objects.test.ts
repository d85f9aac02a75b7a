// The hooks' own objects: the release cannot select them, and no right outlives its run. Helm and the pods are real.
import { expect } from 'vitest';
import { app, idle } from '../support/app.ts';
import {
  api,
  eventually,
  kubectl,
  type Manifest,
  namespace,
  observed,
  parentChart,
  podTest,
  replicasOf,
  test,
  unique,
} from '../support/index.ts';
import { jobEnd, leftovers, rightsGone } from '../support/jobs.ts';
import { parseManifests } from '../support/rendering.ts';
import { configMap } from '../support/state.ts';
import { migration, rejected, startHelm } from '../support/watcher.ts';

podTest(
  'a rollout Job gives up its rights when it ends, and the release misses none of its objects',
  async ({ ns }) => {
    const shop = app(4, ns);
    await shop.deploy([], { steps: [{ unstick: { all: true } }], args: ['--wait', '--wait-for-jobs'] });
    await rightsGone(ns);
    expect((await shop.run(['get', 'manifest', 'shop'])).stdout.match(/^kind: .*/gm)).toEqual(['kind: Job']);
  },
);

podTest('a hook gives up its rights everywhere, though Helm cannot create a later one', async ({ ns }) => {
  const shared = await api.create(idle('ollama', { ns: await namespace() }));
  const events = ['pre-install'];
  const steps = [
    { events, scaleDown: { namespace: shared.metadata.namespace, names: ['ollama'] } },
    { events, wait: { resources: ['namespaces'], names: [unique('none')], for: 'absent' } },
  ];
  const { stderr } = await app(3, ns).deploy([rejected('pre-install')], { steps, allowFailure: true });
  expect([stderr, await replicasOf(shared)]).toEqual([expect.stringContaining('Not_Valid'), 0]);
  await rightsGone(ns);
});

podTest("after Helm is cancelled, a hook keeps its rights for its Job's next pod, and no longer", async ({ ns }) => {
  await api.create(configMap(ns, 'stays'));
  const steps = [
    { events: ['pre-install'], wait: { resources: ['configmaps'], names: ['stays'], for: 'absent', timeout: '0s' } },
  ];
  const chart = parentChart({ values: { chartsweep: { steps, backoffLimit: 1 } } });
  const helm = await startHelm(3, ['install', 'shop', chart, '-n', ns]);
  await eventually(async () => (await leftovers(ns)).includes('Job shop-chartsweep-pre-install'));
  helm.child.kill('SIGTERM');
  await helm.result;

  const end = await jobEnd(ns, 'shop-chartsweep-pre-install');
  expect(end).toMatchObject({ pods: 2, exitCode: 1, message: expect.stringContaining('stays') });
  await rightsGone(ns);
});

podTest('a rollout Job that an uninstall cuts short gives up its rights', async ({ ns }) => {
  const shop = app(3, ns);
  await shop.deploy([], {
    steps: [{ events: ['rollout'], wait: { resources: ['configmaps'], names: ['never'], for: 'present' } }],
  });
  const log = () => kubectl(['logs', '-n', ns, 'job/shop-chartsweep-rollout-1']);
  await eventually(async () => (await log()).stdout.includes('waiting for'), { interval: 1000 });
  await shop.run(['uninstall', 'shop']);
  await rightsGone(ns);
});

test("a Deployment that selects only the release's labels does not adopt the watcher", async ({ ns }) => {
  const labels = { 'app.kubernetes.io/instance': 'shop', team: 'a' };
  const values = { chartsweep: { steps: [{ restore: {} }], commonLabels: { team: 'a' } } };
  const { stdout } = await app(3, ns).run(['template', 'shop', parentChart({ values }), '--is-upgrade']);
  const rendered = parseManifests(stdout).find(({ kind }) => kind === 'ReplicaSet') as Manifest;
  const watcher = await api.create({ ...rendered, spec: { ...(rendered.spec as object), replicas: 0 } });
  for (const [index, [key, value]] of Object.entries(labels).entries()) {
    const { spec, ...greedy } = idle(`greedy-${index}`, { ns });
    const matchLabels = { [key]: value };
    const template = { ...spec.template, metadata: { labels: matchLabels } };
    const live = await api.create({ ...greedy, spec: { ...spec, selector: { matchLabels }, template } });
    await observed(live);
  }
  expect((await api.get(watcher))?.metadata.ownerReferences).toBeUndefined();
});

test('a plain restore has a post-delete Job only if its pod can start when the release has gone', async ({ ns }) => {
  const secret = (name: string, annotations = {}) => ({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { namespace: ns, name, annotations },
  });
  await api.create(secret('standing'));
  await api.create(secret('own', { 'meta.helm.sh/release-name': 'shop' }));
  async function hasJob(values: object, restore = {}, events = ['pre-install']) {
    const { stdout } = await app(3, ns).deploy([], {
      steps: [{ events, scaleDown: { all: true } }, { restore }],
      values,
      args: ['--dry-run=server'],
    });
    return stdout.includes('--event=post-delete');
  }
  expect([
    await hasJob({ imagePullSecrets: ['standing'] }),
    await hasJob({ imagePullSecrets: ['standing', 'own'] }),
    await hasJob({ serviceAccount: { name: 'yet-to-come' } }),
    await hasJob({ imagePullSecrets: ['own'] }, { always: true }),
    await hasJob({}, {}, ['pre-upgrade']),
  ]).toEqual([true, false, false, true, false]);
});

podTest('a namespace that has gone fails neither a rollback nor an uninstall', async ({ ns }) => {
  const shop = app(3, ns);
  const steps = [{ scaleDown: { namespace: unique('gone'), names: ['ollama'] } }, { restore: {} }];
  await shop.deploy([], { steps });
  await shop.run(['uninstall', 'shop']);
  for (const _ of ['install', 'upgrade']) await shop.deploy([], { steps, args: ['--no-hooks'] });
  await shop.run(['rollback', 'shop', '1']);
  expect(await shop.status()).toBe('deployed');
  await shop.run(['rollback', 'shop', '2', '--no-hooks']);
  await shop.run(['uninstall', 'shop']);
  expect([await api.list('v1', 'Secret', { namespace: ns }), await leftovers(ns)]).toEqual([[], []]);
});

podTest('an uninstall brings back what a dead watcher has left stopped in another namespace', async ({ ns }) => {
  const shop = app(4, ns);
  const shared = await api.create(idle('ollama', { ns: await namespace(), replicas: 2 }));
  const steps = [{ scaleDown: { namespace: shared.metadata.namespace, names: ['ollama'] } }, { restore: {} }];
  await shop.deploy([], { steps });
  const chart = parentChart({ templates: [migration()], values: { chartsweep: { steps } } });
  const helm = await startHelm(4, ['upgrade', 'shop', chart, '-n', ns]);
  await eventually(async () =>
    Boolean(await api.get({ apiVersion: 'batch/v1', kind: 'Job', namespace: ns, name: 'migration' })),
  );
  await kubectl(['delete', 'replicaset', '-n', ns, 'shop-chartsweep-watcher-2']);
  helm.child.kill('SIGTERM');
  await helm.result;
  expect(await replicasOf(shared)).toBe(0);
  // Its pods never become ready.
  await shop.run(['uninstall', 'shop', '--timeout=1m']);
  expect(await replicasOf(shared)).toBe(2);
});

test("on a cluster with KEDA, a plain restore's post-delete Job asks for none of its permissions", async ({ ns }) => {
  const chart = parentChart({ values: { chartsweep: { steps: [{ scaleDown: { all: true } }, { restore: {} }] } } });
  const args = ['template', 'shop', chart, '--is-upgrade', '--dry-run=server', '--api-versions=keda.sh/v1alpha1'];
  const roles = parseManifests((await app(3, ns).run(args)).stdout).filter(({ kind }) => kind === 'Role');
  const hasKeda = (event: string) =>
    JSON.stringify(roles.find(({ metadata }) => metadata.name.endsWith(event))).includes('keda.sh');
  expect([hasKeda('post-upgrade'), hasKeda('post-delete')]).toEqual([true, false]);
});
