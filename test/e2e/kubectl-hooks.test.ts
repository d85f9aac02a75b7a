// The plans of docs/recipes.md, each given to Helm.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import {
  api,
  createCrd,
  deployment,
  eventually,
  helm,
  kubectl,
  type Manifest,
  namespace,
  onCleanup,
  parentChart,
  podSpec,
  podTest,
  projectRoot,
  ready,
  replicasOf,
  statefulSet,
  test,
  unique,
  webhookConfiguration,
} from '../support/index.ts';
import { previewFirst } from '../support/preview.ts';
import { configMap, uidOf } from '../support/state.ts';

const covered: string[] = [];

/** A test that installs one of the page's files with Helm. */
function recipe(example: string, major: 3 | 4, title: string, check: (app: Release, ns: string) => Promise<void>) {
  covered.push(example);
  podTest(title, async ({ ns }) => {
    const app = release(major, ns, example);
    await check(app, ns);
    expect(app.previewed).not.toEqual([]);
  });
}

type Release = ReturnType<typeof release>;

function release(major: 3 | 4, ns: string, example: string) {
  const name = unique('app');
  const values = ['-f', join(projectRoot, 'docs/examples', example)];
  const run = (args: string[], allowFailure = false) => helm(major)([...args, '-n', ns], { allowFailure });
  /** The changes that `preview` listed, and the hooks then made. */
  const previewed: string[] = [];
  let chart = '';
  async function runAsPreviewed(args: string[], allowFailure = false) {
    const asPreviewed = await previewFirst(major, name, chart, ns, values);
    const result = await run(args, allowFailure);
    previewed.push(...(await asPreviewed()));
    return result;
  }
  return {
    name,
    run,
    previewed,
    deploy(templates: object[]) {
      const perform = chart ? runAsPreviewed : run;
      chart = parentChart({ templates });
      return perform(['upgrade', '--install', name, chart, ...values]);
    },
    deployWithout(templates: object[], allowFailure = false) {
      chart = parentChart({ templates, dependency: false });
      return run(['upgrade', '--install', name, chart], allowFailure);
    },
    uninstall: (allowFailure = false) => runAsPreviewed(['uninstall', name], allowFailure),
  };
}

const found = (object: Manifest) => eventually(async () => (await api.get(object)) ?? false);
const podsIn = (ns: string, workload: string) =>
  api.list('v1', 'Pod', { namespace: ns, labelSelector: `workload=${workload}` });

recipe(
  '1-controller-then-webhooks.yaml',
  4,
  'at uninstall, the controller stops and then its webhook configurations go',
  async (app, ns) => {
    const controller = deployment(ns, `${app.name}-controller`);
    await app.deploy([controller]);
    await ready(controller);
    const service = { namespace: ns, name: 'hooks' };
    const labels = { 'example.com/managed-by': app.name };
    const made = [
      await api.create(webhookConfiguration('mutating', app.name, { service, labels })),
      await api.create(webhookConfiguration('validating', app.name, { service, labels })),
    ];
    const bystander = await api.create(webhookConfiguration('mutating', unique('bystander'), { service }));

    const [{ stderr }, podsLeft] = await Promise.all([
      app.uninstall(),
      eventually(async () => !(await api.get(made[0] as Manifest))).then(() => podsIn(ns, `${app.name}-controller`)),
    ]);

    expect(podsLeft.filter(({ status }) => status?.phase === 'Running')).toEqual([]);
    expect(stderr).toMatch(/-controller +scaled +held.* deleted +selected/s);
    for (const configuration of made) expect(await api.get(configuration)).toBeUndefined();
    expect(await api.get(bystander)).toEqual(bystander);
  },
);

recipe(
  '2-replace-statefulset.yaml',
  3,
  'a StatefulSet is replaced only when its claim template differs, and its pod and claim stay',
  async (app, ns) => {
    const name = `${app.name}-db`;
    const claim = (storage: string) => ({
      metadata: { name: 'data' },
      spec: { accessModes: ['ReadWriteOnce'], storageClassName: '', resources: { requests: { storage } } },
    });
    const db = (storage: string) =>
      statefulSet(ns, name, {
        spec: {
          volumeClaimTemplates: [claim(storage)],
          persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' },
        },
      });
    await app.deployWithout([db('20Gi')]);
    const fitting = await uidOf(db('20Gi'));
    await app.deploy([db('20Gi')]);
    expect(await uidOf(db('20Gi'))).toBe(fitting);
    // Nothing of an earlier installation counts.
    await app.run(['uninstall', app.name, '--cascade', 'foreground', '--wait']);
    await eventually(async () => (await api.list('v1', 'PersistentVolumeClaim', { namespace: ns })).length === 0);
    await app.deployWithout([db('10Gi')]);
    const pod = await found({ apiVersion: 'v1', kind: 'Pod', metadata: { namespace: ns, name: `${name}-0` } });
    const metadata = { namespace: ns, name: `data-${name}-0` };
    const data = await found({ apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata });
    expect((await app.deployWithout([db('20Gi')], true)).stderr).toContain('Forbidden');

    await app.deploy([db('20Gi')]);

    const replaced = await found(db('20Gi'));
    expect(replaced.spec?.volumeClaimTemplates).toMatchObject([claim('20Gi')]);
    await eventually(async () => (await api.get(pod))?.metadata.ownerReferences?.[0]?.uid === replaced.metadata.uid);
    for (const object of [replaced, pod, data]) {
      const { uid, deletionTimestamp } = (await found(object)).metadata;
      expect([uid, deletionTimestamp]).toEqual([object.metadata.uid, undefined]);
    }
  },
);

recipe('3-keep-crds.yaml', 4, 'a CRD that leaves the chart stays in the cluster, with its objects', async (app, ns) => {
  const schema = { openAPIV3Schema: { type: 'object' } };
  const crd = {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: 'schedules.example.com' },
    spec: {
      group: 'example.com',
      scope: 'Namespaced',
      names: { kind: 'Schedule', plural: 'schedules' },
      versions: [{ name: 'v1', served: true, storage: true, schema }],
    },
  };
  const unmarked = configMap(ns, 'unmarked');
  onCleanup(() => api.remove(crd));
  await app.deployWithout([crd, unmarked]);
  const nightly = await eventually(() =>
    api.create({ apiVersion: 'example.com/v1', kind: 'Schedule', metadata: { namespace: ns, name: 'nightly' } }),
  );

  await app.deploy([]);

  expect(await api.get(unmarked)).toBeUndefined();
  expect((await found(crd)).metadata.deletionTimestamp).toBeUndefined();
  expect(await api.get(nightly)).toEqual(nightly);
});

recipe(
  '4-delete-custom-resources.yaml',
  3,
  'the operator is not uninstalled until it has finished with its custom resources',
  async (app, ns) => {
    const { apiVersion, kind } = await createCrd({ group: 'example.com', kind: 'Database' });
    const operator = deployment(ns, 'operator', { paused: true });
    await app.deploy([operator]);
    const metadata = { namespace: ns, name: 'orders', finalizers: ['example.com/final-backup'] };
    const database = await api.create({ apiVersion, kind, metadata });
    const bystander = await api.create({
      apiVersion,
      kind,
      metadata: { namespace: await namespace(), name: 'orders' },
    });
    async function finalize() {
      await eventually(async () => Boolean((await api.get(database))?.metadata.deletionTimestamp));
      const [pod] = await api.list('v1', 'Pod', { namespace: ns });
      await eventually(async () => {
        const { stdout } = await kubectl(['logs', '-n', ns, pod?.metadata.name ?? '']);
        return stdout.includes('example.com/final-backup');
      });
      const operatorWasThere = Boolean(await api.get(operator));
      await api.patch(database, { metadata: { finalizers: null } });
      return operatorWasThere;
    }

    const [, operatorWasThere] = await Promise.all([app.uninstall(), finalize()]);

    expect(operatorWasThere).toBe(true);
    expect([await api.get(database), await api.get(operator)]).toEqual([undefined, undefined]);
    expect(await api.get(bystander)).toEqual(bystander);
  },
);

recipe(
  '5-block-uninstall.yaml',
  4,
  'an uninstall is blocked while a custom resource exists in any namespace',
  async (app, ns) => {
    const { apiVersion, kind } = await createCrd({ group: 'example.com', kind: 'Volume' });
    const operator = deployment(ns, 'operator', { paused: true });
    await app.deploy([operator]);
    const elsewhere = await namespace();
    const volume = await api.create({ apiVersion, kind, metadata: { namespace: elsewhere, name: 'photos' } });

    const blocked = await app.uninstall(true);

    expect(blocked.code).not.toBe(0);
    expect(blocked.stderr).toContain(`Volume ${elsewhere}/photos: it still exists`);
    expect(await api.get(operator)).toBeDefined();
    expect(await api.get(volume)).toEqual(volume);
    // Helm does this after any failed pre-delete hook, and the page says how to get out of it.
    expect((await app.run(['status', app.name])).stdout).toContain('STATUS: uninstalling');
    await app.run(['rollback', app.name, '1']);
    await app.deploy([operator]);

    await api.remove(volume);
    await app.run(['uninstall', app.name]);
    expect(await api.get(operator)).toBeUndefined();
  },
);

recipe('6-legacy-rbac.yaml', 3, 'a legacy Role and RoleBinding go from every namespace', async (app, ns) => {
  const apiGroup = 'rbac.authorization.k8s.io';
  const pair = (namespace: string, name: string) => {
    const common = { apiVersion: `${apiGroup}/v1`, metadata: { namespace, name } };
    return [
      api.create({ ...common, kind: 'Role' }),
      api.create({ ...common, kind: 'RoleBinding', roleRef: { apiGroup, kind: 'Role', name } }),
    ];
  };
  const legacy = await Promise.all([ns, await namespace()].flatMap((it) => pair(it, `${app.name}-legacy`)));
  const bystanders = await Promise.all(pair(ns, `${app.name}-current`));
  await app.deployWithout([]);

  await app.deploy([]);

  expect(await Promise.all(legacy.map(uidOf))).toEqual(legacy.map(() => undefined));
  expect(await Promise.all(bystanders.map((it) => api.get(it)))).toEqual(bystanders);
});

recipe(
  '7-stop-for-migration.yaml',
  4,
  "an autoscaled Deployment is stopped during the chart's migration, and comes back",
  async (app, ns) => {
    const name = `${app.name}-api`;
    const workload = deployment(ns, name, { spec: { replicas: undefined } });
    const autoscaler = {
      apiVersion: 'autoscaling/v2',
      kind: 'HorizontalPodAutoscaler',
      metadata: { name },
      spec: { maxReplicas: 3, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name } },
    };
    // It starts suspended, so that the test can look around while Helm waits for it.
    const migration = {
      apiVersion: 'batch/v1',
      kind: 'Job',
      metadata: { namespace: ns, name: 'migrate', annotations: { 'helm.sh/hook': 'pre-upgrade' } },
      spec: {
        suspend: true,
        template: { spec: podSpec({ pod: { restartPolicy: 'Never' }, container: { command: ['true'] } }) },
      },
    };
    await app.deploy([workload, autoscaler, migration]);
    await api.patch(workload, { spec: { replicas: 2 } }, { subresource: 'scale' });
    await ready(workload);
    async function migrate() {
      await found(migration);
      const running = (await podsIn(ns, name)).filter(({ status }) => status?.phase === 'Running');
      const seen = { replicas: await replicasOf(workload), pods: running.length };
      await api.patch(migration, { spec: { suspend: false } });
      return seen;
    }

    const [, during] = await Promise.all([app.deploy([workload, autoscaler, migration]), migrate()]);

    expect(during).toEqual({ replicas: 0, pods: 0 });
    expect(await api.get(workload)).toMatchObject({ spec: { replicas: 2 }, status: { readyReplicas: 2 } });
  },
);

recipe(
  '8-delete-crds.yaml',
  4,
  'after an uninstall, the CRD of an object that the chart rendered goes',
  async (app) => {
    const { apiVersion, kind, definition } = await createCrd({ group: 'example.com', kind: 'Report' });
    await app.deploy([{ apiVersion, kind, metadata: { name: 'daily' } }]);

    const { stdout, stderr } = await app.uninstall();

    expect(stdout + stderr).not.toContain('can make the uninstall fail');
    expect(await api.get(definition)).toBeUndefined();
    expect((await app.run(['list', '--short'])).stdout).toBe('');
  },
);

test('every example file has a test above', () => {
  expect(covered.sort()).toEqual(
    readdirSync(join(projectRoot, 'docs/examples'))
      .filter((it) => it !== 'charts')
      .sort(),
  );
});
