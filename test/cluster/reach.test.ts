// A step touches what its author meant, and no more.
import { expect } from 'vitest';
import { deploymentsIn, idle } from '../support/app.ts';
import {
  api,
  chartsweep,
  createCrd,
  createService,
  deployment,
  eventually,
  expectExit,
  faultProxy,
  objectWrites,
  outcomes,
  runArgs,
  runPlan,
  startChartsweep,
  test,
  unique,
  webhookConfiguration,
} from '../support/index.ts';
import { configMap } from '../support/state.ts';

const RBAC = ['rolebindings.rbac.authorization.k8s.io', 'clusterrolebindings.rbac.authorization.k8s.io'];
const removeConfigMaps = (...names: string[]) => ({ delete: { resources: ['configmaps'], names } });

test.for([
  [{ resources: RBAC, namespace: 'shop', all: true }, 2],
  [{ resources: RBAC, all: true }, 2],
  [{ resources: ['namespaces'], namespaceSelector: 'team=a', all: true }, 2],
  [{ resources: RBAC, namespaceSelector: 'team=a', release: 'shop' }, 2],
  [{ resources: RBAC, namespace: 'shop', selector: 'legacy' }, 0],
  [{ resources: RBAC, allNamespaces: true, names: ['legacy'] }, 0],
])('a namespace never seems to narrow a cluster-scoped type: %j exits %i', async ([spec, code]) => {
  const { stderr } = expectExit(await chartsweep(['validate'], { plan: [{ delete: spec }] }), code as number);
  expect(stderr.includes('is cluster-scoped')).toBe(code === 2);
});

test('the same mistake with a custom resource is refused once discovery shows its scope', async ({ ns }) => {
  const { apiVersion, kind, resource } = await createCrd({ scope: 'Cluster' });
  const widget = await api.create({ apiVersion, kind, metadata: { name: 'w' } });
  const { report } = expectExit(
    await runPlan(ns, [{ delete: { resources: [resource], namespace: ns, all: true } }]),
    3,
  );
  expect(report.steps[0].reason).toBe('cluster-scoped');
  expect(await api.get(widget)).toBeDefined();
});

test('deleting pods does not go on to their replacements while it waits for one that was already ending', async ({
  ns,
}) => {
  await api.create(deployment(ns, 'api', { replicas: 2, pod: { nodeSelector: { no: 'node' } } }));
  const pods = (count: number) =>
    eventually(async () => ((all) => all.length === count && all)(await api.list('v1', 'Pod', { namespace: ns })));
  const [ending] = await pods(2);
  await api.patch(ending, { metadata: { finalizers: ['example.test/slow'] } });
  await api.remove(ending);
  await pods(3);
  const proxy = await faultProxy();

  const job = startChartsweep(runArgs(ns), {
    plan: [{ delete: { resources: ['pods'], selector: 'workload=api' } }],
    kubeconfig: proxy.kubeconfig,
  });
  await job.waitForLog('example.test/slow');
  await pods(3);
  const looks = proxy.requests.length;
  await eventually(() => proxy.requests.length > looks + 2);
  await api.patch(ending, { metadata: { finalizers: null } });

  expectExit(await job.result, 0);
  expect(new Set(objectWrites(proxy.writes())).size).toBe(2);
});

test("prune with wanted keeps a namesake release's objects, and copies of Helm's marks", async ({ ns }) => {
  const marked = (name: string, home: string, fieldManager: string) =>
    api.create(
      idle(name, { ns, annotations: { 'meta.helm.sh/release-name': 'shop', 'meta.helm.sh/release-namespace': home } }),
      { fieldManager },
    );
  await Promise.all([
    marked('api', ns, 'helm'),
    marked('old', ns, 'helm'),
    marked('namesakes', 'staging', 'helm'),
    marked('copy', ns, 'operator'),
  ]);
  await api.create(idle('synced', { ns, labels: { 'app.kubernetes.io/instance': 'shop' } }), {
    fieldManager: 'kubectl',
  });

  const { report } = await runPlan(ns, [{ prune: { wanted: ['api'] } }], { args: ['--release', 'shop'] });

  expect(outcomes(report)).toEqual({
    old: 'deleted/orphaned',
    synced: 'deleted/orphaned',
    namesakes: 'kept/foreign',
    copy: 'kept/foreign',
  });
});

test('prune is not refused as empty at the start when an earlier step waits for what is wanted', async ({ ns }) => {
  await api.create(idle('old', { ns }));
  const plan = [
    { wait: { resources: ['deployments.apps'], names: ['new'], for: 'ready' } },
    { prune: { all: true, wanted: ['new'] } },
  ];
  const job = startChartsweep(runArgs(ns), { plan });
  await job.waitForLog('waiting for');
  await api.create(idle('new', { ns, replicas: 0 }));
  expectExit(await job.result, 0);
  expect(await deploymentsIn(ns)).toEqual(['new']);
});

test('undo does not bring back what someone else deleted first', async ({ ns }) => {
  const [, theirs] = [await api.create(configMap(ns, 'ours')), await api.create(configMap(ns, 'theirs'))];
  const proxy = await faultProxy({ hook: ({ method }) => (method === 'DELETE' ? api.remove(theirs) : 'pass') });
  const { report } = await runPlan(ns, [removeConfigMaps('ours', 'theirs')], { kubeconfig: proxy.kubeconfig });

  const undo = await chartsweep(['undo', report.run, '-n', ns, '-o', 'json']);

  expect(outcomes(undo.report)).toEqual({ ours: 'restored/re-created' });
});

test('only a webhook configuration is logged in place of a backup, and at any log level', async ({ ns }) => {
  await api.create(configMap(ns, 'settings', {}, { a: 'private-text' }));
  const { metadata } = await api.create(
    webhookConfiguration('mutating', unique('hook'), { service: { namespace: ns, name: 'hooks' } }),
  );
  const { kubeconfig } = await faultProxy({
    hook: ({ path, isWrite }) => (isWrite && path.includes('/chartsweep-') ? { status: 403 } : 'pass'),
  });
  const plan = [
    { deleteWebhookConfigurations: { names: [metadata.name], settle: '0s' } },
    { ...removeConfigMaps('settings'), allow: ['no-backup'] },
  ];

  const { logs, stderr } = expectExit(await runPlan(ns, plan, { kubeconfig, args: ['--log-level', 'silent'] }), 0);

  expect(logs).toMatchObject([{ backup: { deleted: { metadata: { name: metadata.name } } } }]);
  expect(stderr).not.toContain('private-text');
});

test("a replacement's Service that may not be read is refused with advice, unless the old one is kept anyway", async ({
  ns,
}) => {
  await createService(ns, 'hooks');
  const make = async (namespace: string) =>
    (await api.create(webhookConfiguration('mutating', unique('hook'), { service: { namespace, name: 'hooks' } })))
      .metadata.name;
  const [ours, foreign, replacement] = [await make(ns), await make('other-product'), await make(ns)];
  const { kubeconfig } = await faultProxy({
    hook: ({ path }) => (path.endsWith('/endpointslices') ? { status: 403 } : 'pass'),
  });
  const rename = (old: string) =>
    runPlan(ns, [{ deleteWebhookConfigurations: { renamed: { [old]: replacement } } }], { kubeconfig });

  expect(expectExit(await rename(ours), 3).report.steps[0].message).toContain('Name the Service in "backend"');
  expect(outcomes(expectExit(await rename(foreign), 0).report)).toEqual({ [foreign]: 'kept/foreign' });
});
