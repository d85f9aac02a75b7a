// The guards look at what calls an object, what uses it, and what goes with it.
import pMap from 'p-map';
import { expect } from 'vitest';
import { app, deploymentsIn, idle } from '../support/app.ts';
import { namespaceAdmin } from '../support/deployers.ts';
import {
  api,
  chartsweep,
  createCrd,
  eventually,
  expectExit,
  faultProxy,
  type KubeObject,
  namespace,
  outcomes,
  parentChart,
  podSpec,
  runPlan,
  statefulSet,
  test,
  unique,
  webhookConfiguration,
} from '../support/index.ts';
import { configMap, leastPrivileged } from '../support/state.ts';

const VALIDATING = 'validatingwebhookconfigurations.admissionregistration.k8s.io';
const RBAC = 'rbac.authorization.k8s.io';
const DRY = ['--dry-run'];
const labels = { app: 'shop' };
const nodeSelector = { 'example.test/nowhere': 'true' };

const object = (apiVersion: string, kind: string, namespace: string | undefined, name: string, metadata = {}) => ({
  apiVersion,
  kind,
  metadata: { namespace, name, ...metadata },
});
const service = (ns: string | undefined, name: string, workload: string, port = 443, metadata = {}) => ({
  ...object('v1', 'Service', ns, name, metadata),
  spec: { selector: { workload }, ports: [{ port }] },
});
const claim = (ns: string, name: string, metadata = {}) => ({
  ...object('v1', 'PersistentVolumeClaim', ns, name, metadata),
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Mi' } } },
});
const ownedBy = (...owners: KubeObject[]) => ({
  ownerReferences: owners.map(({ apiVersion, kind, metadata: { name, uid } }) => ({ apiVersion, kind, name, uid })),
});
const mounting = (name: string) => ({ nodeSelector, volumes: [{ name: 'settings', configMap: { name } }] });
/** `kubectl` counts as a deployer, so what it makes can be pruned by `wanted`. */
const deploy = (manifest) => api.create(manifest, { fieldManager: 'kubectl' });
const pruning = (...resources: string[]) => [
  { prune: { resources, selector: labels, wanted: ['wanted'], maxDeletes: 20 } },
];
const whenGranted = (ns: string, plan: object, kubeconfig: string, args = DRY) =>
  eventually(async () => {
    const result = await runPlan(ns, plan, { kubeconfig, args });
    return !result.stdout.includes('Missing permission') && result;
  });

test("a webhook's server and Service stay while it calls them, whether or not the account can see the webhook", async ({
  ns,
}) => {
  const shop = app(4, ns);
  const checks = webhookConfiguration('validating', unique('checks'), {
    service: { namespace: ns, name: 'hook-svc', port: 8080 },
  });
  const leftovers = [idle('hook'), service(undefined, 'hook-svc', 'hook', 8080), checks];
  await shop.deploy([idle('api')]);
  await shop.fail([idle('api'), ...leftovers, idle('web'), service(undefined, 'web-svc', 'web', 80), idle('worker')]);
  await shop.deploy([idle('api')]);
  const args = ['--release', 'shop', ...DRY];
  const both = { resources: ['deployments.apps', 'services'] };
  const prune = async (spec: object, kubeconfig?: string) =>
    outcomes(expectExit(await runPlan(ns, [{ prune: spec }], { args, kubeconfig }), 0).report);
  const [kept, deleted] = ['kept/in-use', 'deleted/orphaned'];
  const withServices = { hook: kept, 'hook-svc': kept, web: deleted, 'web-svc': deleted, worker: deleted };
  try {
    expect(await prune({})).toEqual({ hook: kept, web: deleted, worker: deleted });
    expect(await prune(both)).toEqual(withServices);
    const kubeconfig = await namespaceAdmin(ns);
    expect(await prune({}, kubeconfig)).toEqual({ hook: kept, web: kept, worker: deleted });
    expect(await prune(both, kubeconfig)).toEqual(withServices);

    // A preview goes by the hook's permissions, and not by its user's.
    const chart = parentChart({ templates: [idle('api')], values: { chartsweep: { steps: [{ prune: {} }] } } });
    const { stdout: input } = await shop.run(['template', 'shop', chart, '--is-upgrade']);
    const { runs } = JSON.parse((await chartsweep(['preview', '-', '-o', 'json'], { input })).stdout);
    expect(outcomes({ steps: runs.flatMap(({ steps }) => steps) })).toEqual({ hook: kept, web: kept, worker: deleted });

    // The configuration's first deletion meets a conflict, as when its CA bundle has just been renewed.
    const proxy = await faultProxy({
      async hook({ method, path }) {
        if (method === 'DELETE' && path.endsWith(checks.metadata.name))
          await api.patch(checks, { metadata: { labels: { renewed: 'true' } } });
      },
    });
    const all = [{ prune: { resources: [...both.resources, VALIDATING] } }];
    expectExit(await runPlan(ns, all, { args: ['--release', 'shop'], kubeconfig: proxy.kubeconfig }), 0);
    const order = proxy.writes().flatMap(({ method, path }) => (method === 'DELETE' ? path.split('/').at(-1) : []));
    expect(order.slice(0, order.lastIndexOf(checks.metadata.name))).toContain(checks.metadata.name);
    for (const name of ['hook', 'hook-svc'])
      expect(order.indexOf(name)).toBeGreaterThan(order.lastIndexOf(checks.metadata.name));
    expect(await deploymentsIn(ns)).toEqual(['api']);
  } finally {
    await api.remove(checks);
  }
});

test('a called server goes once another pod is ready to answer, or when a delete step names it', async ({ ns }) => {
  await deploy(idle('wanted', { ns, labels }));
  const old = await deploy(idle('old', { ns, labels }));
  await api.create(service(ns, 'hook', 'old'));
  await api.create(webhookConfiguration('mutating', unique('by-url'), { url: `https://hook.${ns}.svc/mutate` }));
  const pod = (name: string, metadata = {}) =>
    api.create({
      ...object('v1', 'Pod', ns, name, { labels: { workload: 'old' }, ...metadata }),
      spec: podSpec({ pod: { schedulerName: 'none' } }),
    });
  const makeReady = (it: KubeObject) =>
    api.patch(it, { status: { conditions: [{ type: 'Ready', status: 'True' }] } }, { subresource: 'status' });
  await makeReady(await pod('old-1', ownedBy(old)));
  const successor = await pod('successor');
  const outcome = async (plan: object) => outcomes((await runPlan(ns, plan, { args: DRY })).report).old;
  const resources = ['deployments.apps'];

  expect(await outcome(pruning(...resources))).toBe('kept/in-use');
  expect(await outcome([{ delete: { resources, selector: labels } }])).toBe('kept/in-use');
  expect(await outcome([{ delete: { resources, names: ['old'] } }])).toBe('deleted/selected');
  await makeReady(successor);
  expect(await outcome(pruning(...resources))).toBe('deleted/orphaned');
});

test('what a pod template, an account, an Ingress or a binding refers to stays, with the derived RBAC', async ({
  ns,
}) => {
  const template = (name: string) => ({ spec: podSpec({ pod: { ...mounting(name), restartPolicy: 'Never' } }) });
  const maps = ['of-cronjob', 'of-stopped', 'of-suspended-job'];
  const backend = { service: { name: 'routed', port: { number: 80 } } };
  const { spec: history } = idle('history', { replicas: 0, pod: mounting('of-history') });
  const stopped = await api.create(idle('stopped', { ns, replicas: 0, pod: mounting('of-stopped') }));
  const [owner] = ownedBy(stopped).ownerReferences;
  await Promise.all(
    [
      ...[...maps, 'of-history', 'wanted'].map((name) => configMap(ns, name, { labels })),
      ...['pull', 'tls'].map((name) => object('v1', 'Secret', ns, name, { labels })),
      ...['routed', 'governing'].map((name) => service(ns, name, 'none', 80, { labels })),
      ...['bound', 'unbound'].map((name) => object(`${RBAC}/v1`, 'Role', ns, name, { labels })),
      claim(ns, 'data-db-0', { labels }),
      {
        ...object('batch/v1', 'CronJob', ns, 'nightly'),
        spec: { schedule: '@yearly', jobTemplate: { spec: { template: template('of-cronjob') } } },
      },
      { ...object('batch/v1', 'Job', ns, 'later'), spec: { suspend: true, template: template('of-suspended-job') } },
      {
        ...object('apps/v1', 'ReplicaSet', ns, 'history', {
          labels: stopped.spec.selector.matchLabels,
          ownerReferences: [{ ...owner, controller: true }],
        }),
        spec: { ...history, paused: undefined },
      },
      statefulSet(ns, 'db', {
        replicas: 0,
        spec: { serviceName: 'governing', volumeClaimTemplates: [claim(undefined, 'data')] },
      }),
      { ...object('v1', 'ServiceAccount', ns, 'puller'), imagePullSecrets: [{ name: 'pull' }] },
      {
        ...object('networking.k8s.io/v1', 'Ingress', ns, 'front'),
        spec: { tls: [{ secretName: 'tls' }], defaultBackend: backend },
      },
      { ...object(`${RBAC}/v1`, 'RoleBinding', ns, 'b'), roleRef: { apiGroup: RBAC, kind: 'Role', name: 'bound' } },
    ].map(deploy),
  );
  const plan = pruning('configmaps', 'secrets', 'services', 'persistentvolumeclaims', `roles.${RBAC}`);

  const { report } = expectExit(await whenGranted(ns, plan, await leastPrivileged(ns, plan)), 0);

  const used = [...maps, 'pull', 'tls', 'routed', 'governing', 'bound', 'data-db-0'];
  expect(outcomes(report)).toEqual({
    ...Object.fromEntries(used.map((name) => [name, 'kept/in-use'])),
    'of-history': 'deleted/orphaned',
    unbound: 'deleted/orphaned',
  });
  const blind = await faultProxy({ hook: ({ path }) => (path.endsWith('/pods') ? { status: 403 } : 'pass') });
  const refused = expectExit(await runPlan(ns, plan, { kubeconfig: blind.kubeconfig }), 3);
  expect(refused.report.steps[0]).toMatchObject({ reason: 'forbidden', message: expect.stringContaining('list pods') });
});

test("an uninstall's delete step takes what only the release's own workloads use", async ({ ns }) => {
  const annotations = { 'meta.helm.sh/release-name': 'shop', 'meta.helm.sh/release-namespace': ns };
  await api.create(idle('api', { ns, annotations, pod: mounting('own') }));
  await api.create(idle('neighbour', { ns, pod: mounting('shared') }));
  for (const name of ['own', 'shared']) await api.create(configMap(ns, name, { labels }));
  const plan = [{ events: ['pre-delete'], delete: { resources: ['configmaps'], selector: labels } }];

  const { report } = await runPlan(ns, plan, { args: ['--release', 'shop', '--event', 'pre-delete'] });

  expect(outcomes(report)).toEqual({ own: 'deleted/selected', shared: 'kept/in-use' });
});

test('a deletion is refused if a claim would go with it, and its object kept if a marked dependent would', async ({
  ns,
}) => {
  const [shops, stores] = await Promise.all([createCrd({ kind: 'Shop' }), createCrd({ kind: 'Store' })]);
  const custom = ({ apiVersion, kind }: typeof shops, name: string, metadata = {}) =>
    api.create(object(apiVersion, kind, ns, name, metadata));
  const keep = { 'helm.sh/resource-policy': 'keep' };
  const [direct, marked, sharing, other, scratch, copied] = await Promise.all([
    ...['direct', 'marked', 'sharing', 'other', 'scratch'].map((name) => api.create(idle(name, { ns }))),
    api.create(idle('copied', { ns, annotations: keep })),
  ]);
  const chained = await custom(shops, 'chained');
  const pod = await api.create({
    ...object('v1', 'Pod', ns, 'scratch-1', ownedBy(scratch)),
    spec: podSpec({ pod: { nodeSelector } }),
  });
  const [podOwner] = ownedBy(pod).ownerReferences;
  await Promise.all(
    [
      claim(ns, 'of-direct', ownedBy(direct)),
      claim(ns, 'of-store', ownedBy(await custom(stores, 'store', ownedBy(chained)))),
      claim(ns, 'of-two', ownedBy(sharing, other)),
      claim(ns, 'scratch-1-tmp', { ownerReferences: [{ ...podOwner, controller: true }] }),
      configMap(ns, 'precious', { annotations: { 'chartsweep/keep': 'true' }, ...ownedBy(marked) }),
      configMap(ns, 'copy', { annotations: keep, ...ownedBy(copied) }),
    ].map((it) => api.create(it)),
  );
  const deleting = (names: string[], more = {}) => ({
    delete: { resources: ['deployments.apps', shops.resource], names, ...more },
  });
  const present = ({ report }) =>
    Object.fromEntries(
      report.steps[0].objects
        .filter((it) => it.outcome !== 'absent')
        .map((it) => [it.name, `${it.outcome}/${it.reason}`]),
    );
  const [refused, deleted] = ['refused/volume-loss', 'deleted/selected'];
  const plan = [deleting(['direct', 'chained', 'sharing', 'other'])];
  const kubeconfig = await leastPrivileged(ns, [
    deleting(['direct', 'chained', 'sharing', 'other', 'marked', 'scratch', 'copied']),
  ]);

  for (const result of [await runPlan(ns, plan), await whenGranted(ns, plan, kubeconfig)]) {
    expect(present(expectExit(result, 3))).toEqual({
      direct: refused,
      chained: refused,
      sharing: refused,
      other: refused,
    });
    expect(result.stdout).toContain('of-store');
  }
  for (const step of [deleting(['direct'], { cascade: 'orphan' }), { ...deleting(['direct']), allow: ['volume-loss'] }])
    expect(present(await runPlan(ns, [step], { args: DRY }))).toEqual({ direct: deleted });
  const rest = await runPlan(ns, [deleting(['marked', 'sharing', 'scratch', 'copied'])], { kubeconfig });
  expect(present(expectExit(rest, 0))).toEqual({
    marked: 'kept/keep',
    sharing: deleted,
    scratch: deleted,
    copied: deleted,
  });

  const whole = [{ delete: { resources: ['namespaces'], names: [ns] }, allow: ['volume-loss'] }];
  expect(outcomes((await runPlan('default', whole, { args: DRY })).report)).toEqual({ [ns]: 'kept/keep' });
});

test('an owner stays for what the same step selects and keeps, however far below it', async ({ ns }) => {
  const keep = { annotations: { 'chartsweep/keep': 'true' } };
  const selected = (name: string, ...owners: KubeObject[]) =>
    api.create(configMap(ns, name, { labels, ...ownedBy(...owners) }));
  const other = (name: string, owner: KubeObject, more = {}) =>
    api.create(configMap(ns, name, { ...ownedBy(owner), ...more }));
  const [a, b, c, d, e, f, g] = await Promise.all([...'abcdefg'].map((name) => selected(name)));
  await api.create(claim(ns, 'data', { ...keep, ...ownedBy(await selected('a2', await selected('a1', a))) }));
  const b1 = await selected('b1', await other('between', b));
  await Promise.all([other('marked', b1, keep), api.create(claim(ns, 'unmarked', ownedBy(b1)))]);
  await selected('c1', c);
  await other('mounted', await selected('d1', d));
  await api.create(object('v1', 'ServiceAccount', ns, 'e1', { labels, ...keep, ...ownedBy(e) }));
  // These two owners may go: nothing below the first is kept, and what is below the second has another owner.
  await selected('f1', f);
  await other('shared', await selected('g1', g, await api.create(configMap(ns, 'stays'))), keep);
  for (const name of ['c1', 'mounted']) await api.create(idle(`uses-${name}`, { ns, pod: mounting(name) }));

  const plan = [{ delete: { resources: ['configmaps', 'serviceaccounts'], selector: labels } }];
  const everything = { protectedNamespaces: [ns], steps: [{ delete: { resources: ['configmaps'], all: true } }] };
  expect(expectExit(await runPlan(ns, everything), 3).report.steps[0].reason).toBe('protected-namespace');
  const kubeconfig = await leastPrivileged(ns, plan);
  const all = (outcome: string, ...names: string[]) => Object.fromEntries(names.map((name) => [name, outcome]));
  for (const result of [await whenGranted(ns, plan, kubeconfig), await runPlan(ns, plan, { kubeconfig })]) {
    expect(outcomes(expectExit(result, 0).report)).toEqual({
      ...all('kept/keep', 'a', 'a1', 'a2', 'b', 'b1', 'e', 'e1', 'g1'),
      ...all('kept/in-use', 'c', 'c1', 'd', 'd1'),
      ...all('deleted/selected', 'f', 'f1', 'g'),
    });
  }
});

test('use is judged by what the garbage collector would really delete', async ({ ns }) => {
  const stores = await createCrd({ kind: 'Store' });
  const owned = (name: string, ...owners: KubeObject[]) => api.create(configMap(ns, name, ownedBy(...owners)));
  const selected = (name: string) => api.create(configMap(ns, name, { labels }));
  const user = (name: string, ...owners: KubeObject[]) =>
    api.create(idle(`uses-${name}`, { ns, pod: mounting(name), ...ownedBy(...owners) }));
  const between = (kind: 'ServiceAccount' | 'Store', owner: KubeObject) =>
    api.create(object(kind === 'Store' ? stores.apiVersion : 'v1', kind, ns, owner.metadata.name, ownedBy(owner)));
  const [a, b, c, d, e, e1, f] = await Promise.all(['a', 'b', 'c', 'd', 'e', 'e1', 'f'].map(selected));
  await Promise.all(['a2', 'd2', 'e2'].map(selected));
  // Its user has a second owner, which stays.
  await user('a2', a, await owned('stays'));
  // What is used lies below a type that the guards do not list.
  await Promise.all([owned('b2', await between('Store', b)), user('b2')]);
  await Promise.all([owned('c2', await between('ServiceAccount', c)), user('c2')]);
  // The user goes too: through such a type, or with both of its owners.
  await Promise.all([user('d2', await between('ServiceAccount', d)), user('e2', e, e1)]);
  // Its other owner goes in an earlier step.
  await Promise.all([owned('f2', f, await owned('first')), user('f2')]);

  const resources = ['configmaps'];
  const plan = [
    { delete: { resources, names: ['first'] } },
    { delete: { resources, selector: labels, maxDeletes: 20 } },
  ];
  for (const args of [DRY, []]) {
    const { steps } = expectExit(await runPlan(ns, plan, { args }), 0).report;
    const kept = Object.entries(outcomes({ steps: steps.slice(1) })).filter(([, it]) => it !== 'deleted/selected');
    expect(Object.fromEntries(kept)).toEqual(
      Object.fromEntries(['a2', 'b', 'c', 'f'].map((it) => [it, 'kept/in-use'])),
    );
  }
});

test('a ClusterRole stays for a marked or used ConfigMap, where the account may see that', async ({ ns }) => {
  const [marked, used] = await Promise.all(
    ['marked', 'used'].map((name) =>
      api.create(object(`${RBAC}/v1`, 'ClusterRole', undefined, unique(name), { labels: { of: ns } })),
    ),
  );
  await api.create(configMap(ns, 'marked', { annotations: { 'chartsweep/keep': 'true' }, ...ownedBy(marked) }));
  await api.create(configMap(ns, 'used', ownedBy(used)));
  await api.create(idle('user', { ns, pod: mounting('used') }));
  const { report } = expectExit(
    await runPlan(ns, [{ delete: { resources: ['clusterroles'], selector: { of: ns } } }]),
    0,
  );
  expect(outcomes(report)).toEqual({ [marked.metadata.name]: 'kept/keep', [used.metadata.name]: 'kept/in-use' });
});

test("a claim's loss is refused before any write, though its user goes only by cascade or owns it", async ({ ns }) => {
  const using = (claimName: string) => ({ volumes: [{ name: 'data', persistentVolumeClaim: { claimName } }] });
  const top = await api.create(configMap(ns, 'top'));
  await api.create(idle('user', { ns, pod: using('data'), ...ownedBy(top) }));
  await api.create(claim(ns, 'data', { labels }));
  await api.create(claim(ns, 'own', ownedBy(await api.create(idle('owner', { ns, labels, pod: using('own') })))));
  const deleting = (resource: string) => ({ delete: { resources: [resource], selector: labels } });
  const first = { delete: { resources: ['configmaps'], names: ['top'] } };
  for (const plan of [[first, deleting('persistentvolumeclaims')], [deleting('deployments.apps')]])
    expect(expectExit(await runPlan(ns, plan), 3).report.steps.at(-1).reason).toBe('volume-loss');
  expect(await api.get(top)).toBeDefined();
});

test('what an earlier step orphans is judged as having no owner, in a dry run as in a real one', async ({ ns }) => {
  const [parent, other] = await Promise.all(['parent', 'other'].map((name) => api.create(configMap(ns, name))));
  const controlled = { ownerReferences: [{ ...ownedBy(parent).ownerReferences[0], controller: true }] };
  const web = await api.create(idle('web', { ns, replicas: 2, ...controlled }));
  const data = await api.create(claim(ns, 'data', ownedBy(web, other)));
  await Promise.all([
    deploy(configMap(ns, 'wanted', { labels })),
    deploy(configMap(ns, 'old', { labels, ...controlled })),
  ]);
  const plan = [
    { delete: { resources: ['configmaps'], names: ['parent'], cascade: 'orphan' } },
    { scaleDown: { names: ['web'] } },
    { delete: { resources: ['configmaps'], names: ['other'] } },
    ...pruning('configmaps'),
  ];

  for (const args of [DRY, []])
    expect(outcomes(expectExit(await runPlan(ns, plan, { args }), 0).report)).toMatchObject({
      web: expect.stringMatching(/^scaled/),
      other: 'deleted/selected',
      old: expect.stringMatching(/^deleted/),
    });
  expect((await api.get(data)).metadata.deletionTimestamp).toBeUndefined();
});

test('what loses one of its two owners to an earlier step has only the other, in a dry run as in a real one', async ({
  ns,
}) => {
  const [parent, other] = await Promise.all(['parent', 'other'].map((name) => api.create(configMap(ns, name))));
  const [controller, second] = ownedBy(parent, other).ownerReferences;
  const ownerReferences = [{ ...controller, controller: true }, second];
  await api.create(idle('web', { ns, replicas: 2, ownerReferences }));
  // The garbage collector is as late as it may be.
  const { kubeconfig } = await faultProxy({
    async hook({ method, path }, forward) {
      if (method !== 'GET' || !/\/deployments(\/web)?$/.test(path)) return;
      const body = JSON.parse(String((await forward()).body));
      for (const { metadata } of body.items ?? [body]) metadata.ownerReferences = ownerReferences;
      return { status: 200, body };
    },
  });
  const plan = [{ delete: { resources: ['configmaps'], names: ['parent'] } }, { scaleDown: { names: ['web'] } }];

  for (const args of [DRY, []])
    expect(outcomes(expectExit(await runPlan(ns, plan, { args, kubeconfig }), 0).report).web).toMatch(/^scaled/);
});

test('what is deleted after a conflict is not kept for a user whose owner the step has already deleted', async ({
  ns,
}) => {
  const owner = await api.create(configMap(ns, 'owner', { labels, finalizers: ['example.test/slow'] }));
  const used = await api.create(configMap(ns, 'used', { labels }));
  await api.create(idle('user', { ns, pod: mounting('used'), ...ownedBy(owner) }));
  const proxy = await faultProxy({
    async hook({ method, path }, forward) {
      if (method !== 'DELETE' || !path.endsWith('/used')) return;
      await api.patch(used, { metadata: { labels: { seen: 'true' } } });
      if ((await forward()).status !== 409) await api.patch(owner, { metadata: { finalizers: null } });
    },
  });

  const result = await runPlan(
    ns,
    [{ delete: { resources: ['configmaps'], selector: labels }, timeout: '30s' }],
    proxy,
  );

  await api.patch(owner, { metadata: { finalizers: null } }).catch(() => {});
  expect(outcomes(result.report)).toEqual({ owner: 'deleted/selected', used: 'deleted/selected' });
});

test('a claim refuses nothing while a guard keeps one of its owners', async ({ ns }) => {
  const owners = await Promise.all(['used', 'free'].map((name) => api.create(configMap(ns, name, { labels }))));
  await api.create(claim(ns, 'data', ownedBy(...owners)));
  await api.create(idle('user', { ns, pod: mounting('used') }));
  const plan = [{ delete: { resources: ['configmaps'], selector: labels } }];
  expectExit(await runPlan(ns, [{ ...plan[0], allow: ['in-use'] }]), 3);
  expect(outcomes(expectExit(await runPlan(ns, plan), 0).report)).toEqual({
    used: 'kept/in-use',
    free: 'deleted/selected',
  });
});

test('a claim counts whose two owners, one of them cluster-scoped, go in one step', async ({ ns }) => {
  const name = unique('anchor');
  const owners = [object(`${RBAC}/v1`, 'ClusterRole', undefined, name), configMap(ns, name)];
  await api.create(claim(ns, 'data', ownedBy(...(await Promise.all(owners.map((it) => api.create(it)))))));
  const plan = [{ delete: { resources: ['clusterroles', 'configmaps'], names: [name] } }];
  expect(expectExit(await runPlan(ns, plan), 3).report.steps[0].reason).toBe('volume-loss');
});

test('a large selection is listed once, and its dependents are seen inside it and outside', async ({ ns }) => {
  const selector = { tier: 'old', team: 'a' };
  const make = (name: string, own: object, owner?: KubeObject) => {
    const { metadata, ...rest } = configMap(ns, name, { labels: own });
    const marked = owner && { annotations: { 'chartsweep/keep': 'true' }, ...ownedBy(owner) };
    return api.create({ ...rest, metadata: { ...metadata, ...marked } });
  };
  const many = await pMap(Array(120).keys(), (index) => make(`app-${index}`, selector), { concurrency: 8 });
  const dependents = [selector, {}, { tier: 'new', team: 'a' }, { tier: 'old' }, { tier: 'old', team: 'b' }];
  await Promise.all(dependents.map((own, index) => make(`marked-${index}`, own, many[index])));
  const proxy = await faultProxy();
  const plan = [{ delete: { resources: ['configmaps'], selector, maxDeletes: 200 }, allow: ['in-use'] }];
  const { report } = expectExit(await runPlan(ns, plan, { args: DRY, kubeconfig: proxy.kubeconfig }), 0);
  const kept = Object.entries(outcomes(report)).flatMap(([name, it]) => (it === 'kept/keep' ? name : []));
  expect(kept.sort()).toEqual([...dependents.map((_, index) => `app-${index}`), 'marked-0']);
  const lists = proxy.requests.filter(({ path }) => path.endsWith('/configmaps'));
  expect(lists.map(({ query }) => query.labelSelector)).not.toContain(undefined);
});

test('the deletion of a cluster-scoped owner is refused if a Namespace would go with it', async ({ ns }) => {
  const { apiVersion, kind, resource } = await createCrd({ kind: 'Tenant', scope: 'Cluster' });
  const tenant = await api.create(object(apiVersion, kind, undefined, 'acme'));
  const owned = await api.create(object('v1', 'Namespace', undefined, unique('acme'), ownedBy(tenant)));
  const plan = [{ delete: { resources: [resource], names: ['acme'], clusterScoped: true } }];

  const { report } = expectExit(await whenGranted(ns, plan, await leastPrivileged(ns, plan)), 3);

  expect(report.steps[0]).toMatchObject({
    reason: 'volume-loss',
    message: expect.stringContaining(owned.metadata.name),
  });
});

test('an orphan that is kept keeps its rights, and a class stays while a claim template names it', async ({ ns }) => {
  const [fast, binding] = [unique('fast'), unique('binding')];
  const selector = { app: unique('shop') };
  const marked = { labels: selector };
  const bind = (kind: string, name: string, account: string, role: object) => ({
    ...object(`${RBAC}/v1`, kind, kind === 'RoleBinding' ? ns : undefined, name, marked),
    roleRef: { apiGroup: RBAC, ...role },
    subjects: [{ kind: 'ServiceAccount', namespace: ns, name: account }],
  });
  const template = claim(undefined, 'data');
  const volumeClaimTemplates = [{ ...template, spec: { ...template.spec, storageClassName: fast } }];
  await Promise.all(
    [
      idle('wanted', { ns, ...marked, pod: { serviceAccountName: 'current' } }),
      idle('kept', { ns, ...marked, annotations: { 'chartsweep/keep': 'true' }, pod: { serviceAccountName: 'old' } }),
      object(`${RBAC}/v1`, 'Role', ns, 'role', marked),
      bind('RoleBinding', 'of-kept', 'old', { kind: 'Role', name: 'role' }),
      bind('ClusterRoleBinding', binding, 'old', { kind: 'ClusterRole', name: unique('none') }),
      bind('RoleBinding', 'surplus', 'current', { kind: 'Role', name: 'none' }),
      { ...object('storage.k8s.io/v1', 'StorageClass', undefined, fast, marked), provisioner: 'example.test/none' },
      statefulSet(ns, 'db', { replicas: 0, spec: { volumeClaimTemplates } }),
    ].map(deploy),
  );
  const rbac = ['roles', 'rolebindings', 'clusterrolebindings'].map((plural) => `${plural}.${RBAC}`);
  const resources = ['deployments.apps', 'storageclasses.storage.k8s.io', ...rbac];
  const plan = [{ prune: { resources, selector, wanted: ['wanted'] } }];

  const { report } = expectExit(await whenGranted(ns, plan, await leastPrivileged(ns, plan)), 0);

  const used = Object.fromEntries(['role', 'of-kept', binding, fast].map((name) => [name, 'kept/in-use']));
  expect(outcomes(report)).toEqual({ ...used, kept: 'kept/keep', surplus: 'deleted/orphaned' });
});

test("a neighbour's older claim, whose owner cannot be read, does not stop the deletion of custom resources", async ({
  ns,
}) => {
  const [orders, clusters] = await Promise.all([createCrd({ kind: 'Order' }), createCrd({ kind: 'Cluster' })]);
  const database = await api.create(object(clusters.apiVersion, clusters.kind, ns, 'postgres'));
  const data = await api.create(claim(ns, 'postgres-1', ownedBy(database)));
  const plan = [{ delete: { resources: [orders.resource], all: true } }];
  const kubeconfig = await leastPrivileged(ns, plan);
  await eventually(() => Date.now() > new Date(data.metadata.creationTimestamp).getTime() + 1100);
  await api.create(object(orders.apiVersion, orders.kind, ns, 'first'));
  expect(outcomes((await whenGranted(ns, plan, kubeconfig)).report)).toEqual({ first: 'deleted/selected' });

  await api.create(claim(ns, 'postgres-2', ownedBy(database)));
  const { report } = expectExit(await runPlan(ns, plan, { kubeconfig }), 3);
  expect(report.steps[0].message).toContain(clusters.resource);
});

test('an owner stays for a dependent that others use or that is marked, and a ClusterRole for its claim', async ({
  ns,
}) => {
  await deploy(idle('wanted', { ns, labels, pod: mounting('shared') }));
  const [provider, loner, scheduler] = await Promise.all([
    deploy(idle('provider', { ns, labels })),
    deploy(idle('loner', { ns, labels, pod: mounting('private') })),
    deploy(idle('scheduler', { ns, labels })),
  ]);
  const role = await api.create(object(`${RBAC}/v1`, 'ClusterRole', undefined, unique('owner')));
  const jobTemplate = { spec: { template: { spec: podSpec({ pod: { restartPolicy: 'Never' } }) } } };
  const marked = { annotations: { 'chartsweep/keep': 'true' }, ...ownedBy(scheduler) };
  await Promise.all(
    [
      configMap(ns, 'shared', ownedBy(provider)),
      configMap(ns, 'private', ownedBy(loner)),
      { ...object('batch/v1', 'CronJob', ns, 'nightly', marked), spec: { schedule: '@yearly', jobTemplate } },
      claim(ns, 'of-role', ownedBy(role)),
    ].map((it) => api.create(it)),
  );
  const ofRole = { delete: { resources: [`clusterroles.${RBAC}`], names: [role.metadata.name] } };
  const plan = pruning('deployments.apps');
  const kubeconfig = await leastPrivileged(ns, [...plan, ofRole]);

  const { report } = expectExit(await whenGranted(ns, plan, kubeconfig), 0);

  expect(outcomes(report)).toEqual({ provider: 'kept/in-use', loner: 'deleted/orphaned', scheduler: 'kept/keep' });
  const refused = expectExit(await whenGranted(ns, [ofRole], kubeconfig), 3);
  expect(outcomes(refused.report)).toEqual({ [role.metadata.name]: 'refused/volume-loss' });
});

test("a policy's parameters, a marked token's account, a called Namespace and a kept orphan's traffic all stay", async ({
  ns,
  skip,
}) => {
  const [admission, name] = ['admissionregistration.k8s.io/v1', unique('limits')];
  const { resources } = await api.request('GET', `/apis/${admission}`);
  skip(!resources.some(({ kind }) => kind === 'ValidatingAdmissionPolicy'), 'it is served from Kubernetes 1.30');
  const resourceRules = [
    { apiGroups: ['none.test'], apiVersions: ['v1'], operations: ['CREATE'], resources: ['none'] },
  ];
  const keep = { 'chartsweep/keep': 'true' };
  const admitting = (policy: string, workload: string) => ({
    ...object('networking.k8s.io/v1', 'NetworkPolicy', ns, policy, { labels }),
    spec: { podSelector: { matchLabels: { workload } }, ingress: [{}] },
  });
  const account = await deploy(object('v1', 'ServiceAccount', ns, 'robot', { labels }));
  const [called, selector] = [await namespace(), { app: unique('called') }];
  await api.patch(object('v1', 'Namespace', undefined, called), { metadata: { labels: selector } });
  const token = {
    'kubernetes.io/service-account.name': 'robot',
    'kubernetes.io/service-account.uid': account.metadata.uid,
  };
  await Promise.all(
    [
      ...['parameters', 'unused'].map((it) => configMap(ns, it, { labels })),
      idle('wanted', { ns, labels }),
      idle('kept', { ns, labels, annotations: keep }),
      admitting('to-kept', 'kept'),
      admitting('to-wanted', 'wanted'),
      {
        ...object('v1', 'Secret', ns, 'token', { annotations: { ...keep, ...token } }),
        type: 'kubernetes.io/service-account-token',
      },
      {
        ...object(admission, 'ValidatingAdmissionPolicy', undefined, name),
        spec: {
          paramKind: { apiVersion: 'v1', kind: 'ConfigMap' },
          matchConstraints: { resourceRules },
          validations: [{ expression: 'true' }],
        },
      },
      {
        ...object(admission, 'ValidatingAdmissionPolicyBinding', undefined, name),
        spec: {
          policyName: name,
          paramRef: { namespace: ns, name: 'parameters', parameterNotFoundAction: 'Deny' },
          validationActions: ['Deny'],
        },
      },
      service(called, 'hook', 'hook'),
      webhookConfiguration('validating', name, { service: { namespace: called, name: 'hook' } }),
    ].map(deploy),
  );
  const plan = [
    ...pruning('configmaps', 'deployments.apps', 'serviceaccounts', 'networkpolicies.networking.k8s.io'),
    { delete: { resources: ['namespaces'], selector }, allow: ['volume-loss'] },
  ];

  expect(outcomes(expectExit(await runPlan(ns, plan, { args: DRY }), 0).report)).toEqual({
    parameters: 'kept/in-use',
    unused: 'deleted/orphaned',
    robot: 'kept/keep',
    kept: 'kept/keep',
    'to-kept': 'kept/in-use',
    'to-wanted': 'deleted/orphaned',
    [called]: 'kept/in-use',
  });
});
