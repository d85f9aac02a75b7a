// What a forecast says and prints, and how it counts the chart's own steps. Its verdicts are compared with Helm's elsewhere.
import { randomBytes } from 'node:crypto';
import { load } from 'js-yaml';
import { expect } from 'vitest';
import { app, idle } from '../support/app.ts';
import { onCleanup } from '../support/cleanup.ts';
import {
  api,
  chartsweep,
  eventually,
  expectExit,
  faultProxy,
  helm,
  kubectl,
  parentChart,
  runPlan,
  serviceAccountKubeconfig,
  statefulSet,
  test,
  unique,
  untilRejected,
} from '../support/index.ts';
import { deployment, edited, hook, job, pod, widgets } from '../support/oracle/objects.ts';
import { changesOf, previewOf } from '../support/preview.ts';

const object = (kind: string, name: string, fields = {}, metadata = {}) => ({
  apiVersion: 'v1',
  kind,
  metadata: { name, ...metadata },
  ...fields,
});
const withSpec = (workload, spec: object) => ({ ...workload, spec: { ...workload.spec, ...spec } });
const claim = (name: string, storage: string) => ({
  metadata: { name },
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage } } },
});
const db = (template: object, name = 'db') =>
  withSpec(statefulSet(undefined, name, { replicas: 0 }), { volumeClaimTemplates: [template] });

const chartOf = (templates: object[], steps?: object[]) =>
  parentChart({ templates, dependency: Boolean(steps), values: { chartsweep: { steps } } });

const render = async (ns: string, templates: object[], steps?: object[]) =>
  (await helm(4)(['template', 'shop', chartOf(templates, steps), '-n', ns, '--is-upgrade'])).stdout;

async function forecast(
  ns: string,
  templates: object[],
  {
    steps = undefined as object[] | undefined,
    args = [] as string[],
    kubeconfig = undefined as string | undefined,
  } = {},
) {
  const { preview, code } = await previewOf(
    await render(ns, templates, steps),
    ['--release=shop', '-n', ns, ...args],
    kubeconfig,
  );
  return { ...preview, code, found: preview.blockers?.map(({ name, reason }) => `${name} ${reason}`) };
}

test('every blocker is listed at once, with its fields and its fix, and the plan has the steps that need no judgement', async ({
  ns,
}) => {
  const login = (password: string) => object('Secret', 'login', { immutable: true, stringData: { password } });
  const copy = (password: string) =>
    object('ConfigMap', 'copy', { immutable: true, data: { url: `db://${password}` } });
  const volume = { apiVersion: 'v1', kind: 'PersistentVolumeClaim', ...claim('uploads', '1Gi') };
  await app(4, ns).deploy([
    db(claim('data', '1Gi')),
    db(claim('data', '1Gi'), 'queue'),
    login('old-s3cret'),
    copy('old-s3cret'),
    volume,
  ]);
  await api.create(object('ConfigMap', 'theirs', {}, { namespace: ns }));
  const input = await render(ns, [
    withSpec(db(claim('data', '2Gi')), { replicas: 1 }),
    db(claim('store', '1Gi'), 'queue'),
    login('new-s3cret'),
    copy('new-s3cret'),
    object('ConfigMap', 'theirs'),
    object('ConfigMap', 'numbered', {}, { labels: { version: 2 } }),
  ]);
  const preview = async (...args: string[]) =>
    expectExit(await chartsweep(['preview', '-', '--release=shop', '-n', ns, ...args], { input }), 3);

  const [json, text, plan] = [await preview('-o', 'json'), await preview(), await preview('-o', 'plan')];

  const blockers = Object.fromEntries(json.report.blockers.map((it) => [it.name, it]));
  expect(blockers).toMatchObject({
    db: {
      group: 'apps',
      kind: 'StatefulSet',
      namespace: ns,
      reason: 'immutable',
      fix: expect.stringContaining('recreate: {'),
    },
    queue: { reason: 'immutable', fix: expect.stringContaining('its claim template data would be renamed or removed') },
    login: { reason: 'immutable', fields: [{ path: 'data.password' }] },
    copy: { reason: 'immutable', fields: [{ path: 'data.url' }] },
    theirs: { reason: 'not-owned', fix: expect.stringContaining('--take-ownership') },
    numbered: { reason: 'invalid', fields: [{ path: 'metadata.labels.version' }] },
  });
  expect(blockers.db.fields).toEqual([
    { path: 'spec.volumeClaimTemplates[0].spec.resources.requests.storage', from: '1Gi', to: '2Gi' },
  ]);
  expect(text.stdout).toContain(
    `StatefulSet ${ns}/db: immutable\n    ${blockers.db.message}\n    Fix: ${blockers.db.fix}`,
  );
  expect(text.stdout).toContain(`Warning: Helm will delete PersistentVolumeClaim ${ns}/uploads`);
  expect(text.stdout).toMatch(/would fail: 6 blockers. Nothing was changed.\n$/);
  expect(load(plan.stdout)).toMatchObject({
    steps: [
      { recreate: { resources: ['configmaps'], names: ['copy'] } },
      { recreate: { resources: ['statefulsets.apps'], names: ['db'] } },
    ],
  });
  expect(json.stdout + text.stdout + plan.stdout).not.toMatch(/s3cret|LXMzY3JldA/);
});

test("a blocker that the chart's steps remove is none, but no step can mark an object for adoption", async ({ ns }) => {
  await app(4, ns).deploy([db(claim('data', '1Gi')), idle('counted'), idle('rolling')]);
  await api.patch(idle('counted', { ns }), { spec: { replicas: 5 } }, { fieldManager: 'kubectl-patch' });
  await api.create(object('ConfigMap', 'theirs', {}, { namespace: ns }));
  const next = [
    db(claim('data', '2Gi')),
    idle('counted'),
    withSpec(idle('rolling'), { strategy: { type: 'Recreate' } }),
    object('ConfigMap', 'theirs'),
  ];
  const marks = {
    labels: { 'app.kubernetes.io/managed-by': 'Helm' },
    annotations: { 'meta.helm.sh/release-name': 'shop', 'meta.helm.sh/release-namespace': ns },
  };
  const steps = [
    { delete: { resources: ['statefulsets.apps'], names: ['db'], cascade: 'orphan' } },
    { scaleDown: { names: ['counted'] } },
    { patch: { resources: ['deployments.apps'], names: ['rolling'], set: { '/spec/strategy/type': 'Recreate' } } },
    { setMetadata: { resources: ['configmaps'], names: ['theirs'], ...marks } },
  ];
  const hooked = { steps: steps.map((step) => ({ ...step, events: ['pre-upgrade'] })) };
  const all = ['theirs not-owned', 'counted conflict', 'rolling invalid', 'db immutable'];

  expect((await forecast(ns, next)).found).toEqual(all);
  expect((await forecast(ns, next, hooked)).found).toEqual(['theirs not-owned']);
  expect((await forecast(ns, next, { ...hooked, args: ['--no-hooks'] })).found).toEqual(all);

  // From outside, the same steps do let Helm pass.
  expectExit(await runPlan(ns, steps), 0);
  await app(4, ns).deploy(next);
});

test('where Helm 3 made the release and the chart now has no replicas, the preview says what the hook does', async ({
  ns,
}) => {
  const plan = [{ scaleDown: { names: ['api'] } }, { restore: {} }];
  await app(3, ns).deploy([idle('api', { replicas: 2 })]);
  const next = [idle('api', { replicas: 0 })];
  const { runs } = await forecast(ns, next, { steps: plan });
  const hook = async (event: string) =>
    expectExit(await runPlan(ns, plan, { args: ['--release=shop', `--event=${event}`] }), 0);

  await hook('pre-upgrade');
  await app(4, ns).deploy(next);
  const { report } = await hook('post-upgrade');

  expect(runs.find(({ event }) => event === 'post-upgrade')?.steps[0].objects).toEqual(report.steps[0].objects);
  expect(report.steps[0].objects).toMatchObject([{ outcome: 'unchanged' }]);
});

test.for([3, 4] as const)(
  'under Helm %i, only what the chart or the cluster has changed gets a dry run',
  async (major, { ns }) => {
    const maps = [...'abcdefg'].map((name) => object('ConfigMap', name, { data: { key: 'old' } }));
    const rest = [
      idle('api'),
      db(claim('data', '1024Mi')),
      object('Secret', 'login', { stringData: { key: 'value' } }),
      object('Service', 'api', { spec: { ports: [{ port: 80 }] } }),
    ];
    await app(major, ns).deploy([...maps, ...rest]);
    await api.patch(object('ConfigMap', 'b', {}, { namespace: ns }), { data: { key: 'drifted' } });
    await api.patch(object('ConfigMap', 'c', {}, { namespace: ns }), { data: { other: 'added' } });
    const input = await render(ns, [object('ConfigMap', 'a', { data: { key: 'new' } }), ...maps.slice(1), ...rest]);
    // Other tests have webhooks and policies, and an object that one of them looks at is always tried.
    const proxy = await faultProxy({
      hook: ({ path }) => (/admissionregistration.*\/(vali|muta)/.test(path) ? { status: 403 } : 'pass'),
    });

    await chartsweep(['preview', '-', '--release=shop', '-n', ns], { input, kubeconfig: proxy.kubeconfig });

    const names = proxy.requests
      .filter(({ method, path }) => method !== 'GET' && !path.includes('selfsubjectaccessreviews'))
      .map(({ path }) => path.split('/').at(-1));
    expect([...new Set(names)].sort()).toEqual(['a', 'b']);
  },
);

test('an account that may not write gets no verdict', async ({ ns }) => {
  await app(4, ns).deploy([object('ConfigMap', 'settings')]);
  const apiGroup = 'rbac.authorization.k8s.io';
  const common = { apiVersion: `${apiGroup}/v1`, metadata: { namespace: ns, name: 'reviewer' } };
  await api.create({
    ...common,
    kind: 'Role',
    rules: [{ apiGroups: [''], resources: ['secrets', 'configmaps'], verbs: ['get', 'list'] }],
  });
  await api.create({
    ...common,
    kind: 'RoleBinding',
    roleRef: { apiGroup, kind: 'Role', name: 'reviewer' },
    subjects: [{ kind: 'ServiceAccount', ...common.metadata }],
  });
  const kubeconfig = await serviceAccountKubeconfig(ns, 'reviewer');
  const input = await render(ns, [object('ConfigMap', 'settings', { data: { key: 'new' } }), idle('api')]);

  const { stdout } = expectExit(
    await chartsweep(['preview', '-', '--release=shop', '-n', ns], { input, kubeconfig }),
    1,
  );

  expect(stdout).toMatch(/settings: .*cannot patch/);
  expect(stdout).toContain('2 objects could not be checked');
  expect(stdout).not.toContain('would pass');

  // Helm 4 applies an unchanged object too.
  expect(await forecast(ns, [object('ConfigMap', 'settings')], { kubeconfig })).toMatchObject({
    code: 1,
    unchecked: [{ name: 'settings' }],
  });
});

test("an install needs its namespace and its hooks' accounts, and is told what only Helm 4 would reject", async () => {
  const ns = unique('absent');
  const pod = { serviceAccountName: 'runner', restartPolicy: 'Never', containers: [{ name: 'main', image: 'none' }] };
  const hook = {
    ...object(
      'Job',
      'migrate',
      { spec: { template: { spec: pod } } },
      { annotations: { 'helm.sh/hook': 'pre-install' } },
    ),
    apiVersion: 'batch/v1',
  };
  const templates = [object('ServiceAccount', 'runner'), object('ConfigMap', 'odd', { colour: 'red' })];

  expect((await forecast(ns, [...templates, hook])).found).toEqual([`${ns} denied`, 'migrate denied']);
  expect(await forecast(ns, templates, { args: ['--create-namespace'] })).toMatchObject({
    code: 0,
    operation: 'install',
    warnings: [expect.stringContaining(`would reject ConfigMap ${ns}/odd`)],
  });
  expect((await forecast(ns, templates, { args: ['--create-namespace', '--server-side=true'] })).found).toEqual([
    'odd invalid',
  ]);
});

test("the server judges an object by the schema that the install's CRD would bring", async ({ ns }) => {
  const group = `${unique('new')}.test`;
  const spec = {
    type: 'object',
    required: ['colour'],
    properties: { size: { type: 'integer', maximum: 10 }, colour: { type: 'string', default: 'red' } },
    'x-kubernetes-validations': [{ rule: "self.colour != 'blue'", message: 'never blue' }],
  };
  const version = {
    name: 'v1',
    served: true,
    storage: true,
    schema: { openAPIV3Schema: { type: 'object', properties: { spec } } },
  };
  const crd = {
    ...object('CustomResourceDefinition', `seeds.${group}`, {
      spec: { group, scope: 'Namespaced', names: { kind: 'Seed', plural: 'seeds' }, versions: [version] },
    }),
    apiVersion: 'apiextensions.k8s.io/v1',
  };
  const seeds = { fine: { size: 1 }, large: { size: 11 }, blue: { colour: 'blue' }, odd: { shape: 'round' } };
  const document = (source: string, it: object) => `---\n# Source: app/${source}\n${JSON.stringify(it)}\n`;
  const objects = Object.entries(seeds).map(([name, spec]) =>
    document('templates/seed.yaml', { ...object('Seed', name, { spec }), apiVersion: `${group}/v1` }),
  );
  const blockers = async (...args: string[]) =>
    (await previewOf([document('crds/seeds.yaml', crd), ...objects].join(''), ['--release=shop', '-n', ns, ...args]))
      .preview.blockers;

  expect(await blockers()).toMatchObject([
    { name: 'large', reason: 'invalid', fields: [{ path: 'spec.size' }] },
    { name: 'blue', message: expect.stringContaining('never blue') },
  ]);
  expect((await blockers('--server-side=true'))?.at(-1)).toMatchObject({
    name: 'odd',
    fields: [{ path: 'spec.shape' }],
  });
});

test('a node port passes from one Service to a later one, and two cannot have it', async ({ ns }) => {
  const service = (name: string, nodePort?: number) =>
    object('Service', name, {
      spec: { type: nodePort === 0 ? 'ClusterIP' : 'NodePort', ports: [{ port: 80, nodePort: nodePort || undefined }] },
    });
  await app(4, ns).deploy([service('a')]);
  const { nodePort } = (await api.get(object('Service', 'a', {}, { namespace: ns }))).spec.ports[0];
  const next = [service('a', 0), service('b', nodePort)];

  expect((await forecast(ns, [...next, service('c', nodePort)])).found).toEqual(['c invalid']);
  await app(4, ns).deploy(next);
});

test('a manifest that cannot fit in a record is a blocker, and one that is near the limit a warning', async ({
  ns,
}) => {
  const noise = (kilobytes: number) =>
    object('Secret', 'noise', { data: { key: randomBytes(kilobytes * 1024).toString('base64') } });

  expect((await forecast(ns, [noise(800)])).found).toEqual(['sh.helm.release.v1.shop.v1 invalid']);
  expect(await forecast(ns, [noise(600)])).toMatchObject({
    code: 0,
    warnings: [expect.stringContaining('its limit is 1024 KiB')],
  });
});

test.for([3, 4] as const)(
  'Helm %i fails where the forecast says so, on names and flags that it cannot handle',
  async (major, { ns }) => {
    const shop = app(major, ns);
    await shop.deploy([]);
    const generated = (metadata: object) => object('ConfigMap', undefined, {}, { generateName: 'once-', ...metadata });
    const hook = (policy: string) =>
      generated({ annotations: { 'helm.sh/hook': 'pre-upgrade', 'helm.sh/hook-delete-policy': policy } });
    const plain = [object('ConfigMap', 'plain')];
    const cases: [object[], string[], boolean][] = [
      [[object('ConfigMap', '..')], [], false],
      [[generated({})], [], false],
      [[hook('before-hook-creation')], [], false],
      [[hook('hook-succeeded')], [], false],
      [[hook('hook-failed')], [], major === 3],
      [[generated({ name: 'both' })], [], major === 3],
      ...(major === 4
        ? [
            [plain, ['--force-replace'], false],
            [plain, ['--server-side=false', '--force-conflicts'], false],
          ]
        : []),
    ];
    for (const [templates, args, passes] of cases) {
      const { code } = await forecast(ns, templates, { args });
      const real = await shop.deploy(templates, { args, allowFailure: true });
      expect([code, real.code], JSON.stringify([templates, args, real.stderr])).toEqual(passes ? [0, 0] : [3, 1]);
    }
  },
);

test("Helm 3's patch writes a claim template back whole, so what someone else has added to it is a blocker", async ({
  ns,
}) => {
  const shop = app(3, ns);
  const template = claim('data', '1Gi');
  await shop.deploy([db(template)]);
  const live = await api.get({ ...db(template), metadata: { namespace: ns, name: 'db' } });
  await api.remove(live);
  const { name, namespace, labels, annotations } = live.metadata;
  const byHand = db({ ...template, spec: { ...template.spec, storageClassName: 'fast' } });
  await api.create({ ...byHand, metadata: { name, namespace, labels, annotations } });

  expect((await forecast(ns, [db(template)])).found).toEqual(['db immutable']);
  expect((await shop.deploy([db(template)], { allowFailure: true })).stderr).toContain(
    'Forbidden: updates to statefulset',
  );
});

test('a dead webhook is a blocker, unless a step deletes its configuration first', async ({ ns }) => {
  await app(4, ns).deploy([]);
  const webhook = {
    name: `dead.${ns}.test`,
    clientConfig: { service: { namespace: ns, name: 'absent' } },
    rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['podtemplates'], operations: ['CREATE'] }],
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': ns } },
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
  };
  await api.create({
    ...object('ValidatingWebhookConfiguration', ns, { webhooks: [webhook] }),
    apiVersion: 'admissionregistration.k8s.io/v1',
  });
  const next = [object('PodTemplate', 'worker', { template: idle('worker').spec.template })];
  const steps = [
    {
      events: ['pre-upgrade'],
      delete: { resources: ['validatingwebhookconfigurations.admissionregistration.k8s.io'], names: [ns] },
    },
  ];

  await eventually(async () => (await forecast(ns, next)).found?.join() === 'worker denied');
  expect(await forecast(ns, next, { steps })).toMatchObject({ code: 0, found: [] });
});

test('the steps of the plan remove the blockers that they are for', async ({ ns }) => {
  const apiGroup = 'rbac.authorization.k8s.io';
  const binding = (name: string) => ({
    ...object('ClusterRoleBinding', ns, { roleRef: { apiGroup, kind: 'ClusterRole', name } }),
    apiVersion: `${apiGroup}/v1`,
  });
  const service = (clusterIP?: string) => object('Service', 'db', { spec: { clusterIP, ports: [{ port: 80 }] } });
  onCleanup(() => api.remove(binding('view')));
  await app(4, ns).deploy([db(claim('data', '1Gi')), service(), binding('view')]);
  const next = [db(claim('data', '2Gi')), service('None'), binding('edit')];
  const plan = await chartsweep(['preview', '-', '--release=shop', '-n', ns, '-o', 'plan'], {
    input: await render(ns, next),
  });

  const { code, found, runs } = await forecast(ns, next, { steps: load(expectExit(plan, 3).stdout).steps });

  expect([code, found]).toEqual([0, []]);
  expect(changesOf(runs.filter(({ event }) => event === 'pre-upgrade')).join()).toMatch(
    /ClusterRoleBinding.*Service db.*StatefulSet db/,
  );
});

test("a namespace's admin learns of a binding's faults though its role is new, and of the field of a wrong value", async ({
  ns,
}) => {
  const apiGroup = 'rbac.authorization.k8s.io';
  const rbac = (kind: string, name: string, fields: object, metadata = {}) => ({
    ...object(kind, name, fields, metadata),
    apiVersion: `${apiGroup}/v1`,
  });
  const binding = (name: string, role: string, kind = 'ServiceAccount') =>
    rbac(
      'RoleBinding',
      name,
      {
        roleRef: { apiGroup, kind: role === 'admin' ? 'ClusterRole' : 'Role', name: role },
        subjects: [{ kind, name: 'me' }],
      },
      { namespace: ns },
    );
  await app(3, ns).deploy([binding('moved', 'old'), object('Secret', 'login')]);
  await api.create(binding('me', 'admin'));
  const role = rbac('Role', 'new', { rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }] });
  const login = object('Secret', 'login', { stringData: { pin: 98765432 } });
  const next = [login, role, binding('fine', 'new'), binding('odd', 'new', 'Robot'), binding('moved', 'new')];

  const { blockers, unchecked } = await forecast(ns, next, { kubeconfig: await serviceAccountKubeconfig(ns, 'me') });

  expect(unchecked).toEqual([]);
  expect(blockers).toMatchObject([
    { name: 'login', reason: 'invalid', fields: [{ path: 'stringData.pin' }] },
    { name: 'odd', reason: 'invalid', fields: [{ path: 'subjects[0].kind' }] },
    { name: 'moved', reason: 'immutable', fields: [{ path: 'roleRef', to: { name: 'new' } }] },
  ]);
  expect(JSON.stringify(blockers)).not.toContain('98765432');
});

test('an apply removes what only a failed revision has set, so an object that is rendered as before may be a blocker', async ({
  ns,
}) => {
  const shop = app(4, ns);
  const login = object('Secret', 'login');
  await shop.deploy([login]);
  await shop.fail([{ ...login, immutable: true }]);

  expect((await forecast(ns, [login])).found).toEqual(['login immutable']);
  expect((await shop.deploy([login], { allowFailure: true })).stderr).toContain('field is immutable');
});

test('the command in the fix gets an apply past a default, and a null that cannot be sent is named', async ({ ns }) => {
  const data = object('PersistentVolumeClaim', 'data', claim('data', '1Gi'));
  const unbound = withSpec(data, { volumeName: null });
  await helm(4)(['install', 'shop', chartOf([deployment, unbound]), '-n', ns]);
  await api.patch(object('PersistentVolumeClaim', 'data', {}, { namespace: ns }), { spec: { volumeName: 'absent' } });
  const next = withSpec(deployment, { strategy: { type: 'Recreate' } });

  const { blockers } = await forecast(ns, [next, unbound]);
  expect(blockers.find(({ reason }) => reason === 'immutable').fields).toEqual([
    { path: 'spec.volumeName', from: 'absent' },
  ]);
  const [, command] = blockers.find(({ kind }) => kind === 'Deployment').fix.split(': kubectl ');
  await kubectl(command.replaceAll("'", '').split(' '));
  await helm(4)(['upgrade', 'shop', chartOf([next, data]), '-n', ns]);
});

test("a null in a custom resource is the chart's to correct, where Helm applies it", async ({ ns }) => {
  const { crd, widget } = widgets(ns);
  await api.create(crd);
  await eventually(() => api.list(widget.apiVersion, widget.kind));
  await helm(4)(['install', 'shop', chartOf([widget]), '-n', ns]);
  const { blockers } = await forecast(ns, [withSpec(widget, { colour: null })]);
  expect(blockers).toMatchObject([{ reason: 'invalid', fix: 'Correct the chart or its values.' }]);
});

test('a name that no plan can hold gets a command in place of a step', async ({ ns }) => {
  const apiGroup = 'rbac.authorization.k8s.io';
  const bindings = (role: string) =>
    ['read:*', 'plain'].map((name) => ({
      ...object('RoleBinding', name, { roleRef: { apiGroup, kind: 'ClusterRole', name: role } }),
      apiVersion: `${apiGroup}/v1`,
    }));
  await app(4, ns).deploy(bindings('view'));
  const input = await render(ns, bindings('edit'));

  const { stdout } = expectExit(
    await chartsweep(['preview', '-', '--release=shop', '-n', ns, '-o', 'plan'], { input }),
    3,
  );

  expectExit(await chartsweep(['validate', '-'], { input: stdout }), 0);
  expect(load(stdout).steps).toMatchObject([{ recreate: { names: ['plain'] } }]);
  expect(stdout).toContain(`delete it first: kubectl delete 'rolebindings.${apiGroup}/read:*' -n ${ns}\n`);
  await kubectl(['delete', `rolebindings.${apiGroup}/read:*`, '-n', ns]);
  expect((await forecast(ns, bindings('edit'))).found).toEqual(['plain immutable']);
});

test('--hooks-only sends no dry run, and leaves out a step that needs one', async ({ ns }) => {
  await app(4, ns).deploy([db(claim('data', '1Gi'))]);
  const input = await render(ns, [db(claim('data', '2Gi'))], [{ recreate: {} }]);
  const proxy = await faultProxy();

  const { preview, code } = await previewOf(input, ['--hooks-only'], proxy.kubeconfig);

  expect(proxy.requests.filter(({ query }) => query.dryRun)).toEqual([]);
  expect([code, preview.runs[0].steps]).toMatchObject([
    0,
    [{ status: 'skipped', reason: 'unreadable', warnings: [expect.stringContaining('--hooks-only')] }],
  ]);
  const ofEvent = await previewOf(input, ['--event=pre-upgrade']);
  expect(changesOf(ofEvent.preview.runs).join()).toContain('StatefulSet db deleted');
});

test("a hook Job's pod meets the Pod Security level that the upgrade writes first", async ({ ns }) => {
  const name = `${ns}-own`;
  const own = (level: string) =>
    object('Namespace', name, {}, { labels: { 'pod-security.kubernetes.io/enforce': level } });
  const migration = (event: string) => hook(edited(job, { 'metadata.namespace': name, 'spec.suspend': false }), event);
  onCleanup(() => api.remove(own('baseline')));
  await app(3, ns).deploy([own('privileged')]);

  expect((await forecast(ns, [own('baseline'), migration('post-upgrade')])).found).toEqual([]);
  expect((await forecast(ns, [own('restricted'), migration('pre-upgrade')])).found).toEqual([]);
  const next = [own('restricted'), migration('post-upgrade')];
  expect((await forecast(ns, next)).blockers).toMatchObject([
    { kind: 'Job', reason: 'denied', message: expect.stringMatching(/^It would get no pod.*"restricted"/) },
  ]);

  const probe = () => api.request('POST', `/api/v1/namespaces/${name}/pods?dryRun=All`, pod);
  const { kubeconfig } = await faultProxy({
    // Helm creates the Job only once the server enforces the new level.
    async hook({ method, path }) {
      if (method === 'POST' && path.endsWith('/jobs')) await untilRejected(probe, 'violates PodSecurity');
    },
  });
  const args = ['upgrade', 'shop', chartOf(next), '--timeout=1s', '--kubeconfig', kubeconfig];
  expectExit(await app(3, ns).run(args, true), 1);
  await eventually(async () =>
    expect(JSON.stringify(await api.list('v1', 'Event', { namespace: name }))).toContain('violates PodSecurity'),
  );
});

test("with --force-replace, somebody's write during the forecast is no blocker", async ({ ns }) => {
  const settings = (size: string) => object('ConfigMap', 'settings', { data: { size } });
  await app(3, ns).deploy([settings('small')]);
  let puts = 0;
  const { kubeconfig } = await faultProxy({
    async hook({ method }) {
      if (method === 'PUT' && ++puts === 1)
        await api.patch(object('ConfigMap', 'settings', {}, { namespace: ns }), { metadata: { labels: { a: 'b' } } });
    },
  });

  const args = ['--helm-version=3', '--force-replace'];
  expect(await forecast(ns, [settings('large')], { args, kubeconfig })).toMatchObject({ code: 0, found: [] });
  expect(puts).toBe(2);
});
