// What `preview` makes of a release. The tests of the manual's recipes compare it with their real upgrades.
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { app, idle, withoutReplicas } from '../support/app.ts';
import { writeFiles } from '../support/cleanup.ts';
import { ownType, yamlOf } from '../support/definitions.ts';
import {
  api,
  chartPath,
  chartsweep,
  cluster,
  createCrd,
  expectExit,
  faultProxy,
  helm,
  imageValues,
  kustomize,
  outcomes,
  parentChart,
  podSpec,
  programPath,
  projectRoot,
  run,
  runPlan,
  serviceAccountKubeconfig,
  statefulSet,
  tempFile,
  test,
  unique,
  webhookConfiguration,
} from '../support/index.ts';
import { NOWHERE, podsIn, setReady } from '../support/paper-pods.ts';
import { changesOf, type Preview, previewFirst, previewOf } from '../support/preview.ts';
import { configMap } from '../support/state.ts';
import { recordOf } from '../support/watcher.ts';

const PASSWORD = 'c0rrect-h0rse';
const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'login' }, stringData: { password: PASSWORD } };
const cronJob = {
  apiVersion: 'batch/v1',
  kind: 'CronJob',
  metadata: { name: 'report' },
  spec: {
    schedule: '0 0 31 2 *',
    jobTemplate: { spec: { template: { spec: podSpec({ pod: { restartPolicy: 'Never' } }) } } },
  },
};

const chartOf = (templates: object[], steps: object[], values = {}) =>
  parentChart({ templates, values: { chartsweep: { steps, ...values } } });

const rendered = async (ns: string, chart: string, args = ['--is-upgrade'], major: 3 | 4 = 4) =>
  (await helm(major)(['template', 'shop', chart, '-n', ns, ...args])).stdout;

const runsOf = ({ runs }: Preview, operation: string) => runs.filter((it) => it.operation === operation);
const warningsOf = ({ runs, warnings }: Preview) =>
  [...warnings, ...runs.flatMap(({ steps }) => steps.flatMap((step) => step.warnings ?? []))].join('\n');

/** A Deployment as a failed upgrade leaves it. */
function orphan(ns: string, name: string) {
  const annotations = { 'meta.helm.sh/release-name': 'shop', 'meta.helm.sh/release-namespace': ns };
  const object = idle(name, { ns, annotations, labels: { 'app.kubernetes.io/managed-by': 'Helm' } });
  return api.request('POST', `/apis/apps/v1/namespaces/${ns}/deployments?fieldManager=helm`, object);
}

test.for([3, 4] as const)(
  'under Helm %i, each Job sees what earlier ones and Helm would have done',
  async (major, { ns }) => {
    const kept = idle('kept', { annotations: { 'helm.sh/resource-policy': 'keep' } });
    const staying = [idle('counted', { replicas: 2 }), withoutReplicas(idle('free')), secret, cronJob];
    const relabelled = (tier: string) => configMap(undefined, 'relabelled', { labels: { tier } });
    await app(major, ns).deploy([...staying, idle('dropped'), kept, relabelled('old')]);
    await Promise.all([orphan(ns, 'orphan'), orphan(ns, 'adopted')]);
    const hook = configMap(undefined, 'hook', {
      labels: { tier: 'new' },
      annotations: { 'helm.sh/hook': 'pre-upgrade' },
    });
    const added = configMap(undefined, 'added', { labels: { tier: 'new' } });
    const sweep = (name: string, selector: string, events: string[]) => ({
      name,
      events,
      delete: { resources: ['configmaps'], selector },
    });
    const chart = chartOf(
      [...staying, idle('adopted'), relabelled('new'), added, hook],
      [
        { scaleDown: { names: ['counted', 'free'] } },
        { restore: { always: true } },
        { prune: {} },
        {
          name: 'mark',
          once: true,
          events: ['pre-upgrade', 'post-upgrade'],
          setMetadata: { resources: ['secrets'], names: ['login'], labels: { seen: 'x' } },
        },
        { name: 'last', events: ['post-delete'], delete: { resources: ['deployments.apps'], names: ['free', 'kept'] } },
      ],
    );
    const steps = [
      sweep('old', 'tier=old', ['post-upgrade']),
      sweep('new', 'tier=new', ['post-upgrade', 'pre-delete']),
    ];
    const values = { chartsweep: { name: 'db', steps, image: imageValues, hookWeights: { 'post-upgrade': 20 } } };
    cpSync(parentChart({ name: 'db', values }), join(chart, 'charts/db'), { recursive: true });
    const text = await rendered(ns, chart, ['--is-upgrade'], major);

    const { preview, stdout, stderr } = await previewOf(text, ['--log-level=trace']);

    expect(preview).toMatchObject({
      kind: 'Preview',
      status: 'succeeded',
      release: 'shop',
      operation: 'upgrade',
      revision: 2,
      warnings: [],
    });
    expect(preview.runs.map(({ operation, event, job }) => `${operation} ${event} ${job}`)).toEqual([
      'upgrade pre-upgrade shop-chartsweep-pre-upgrade',
      'upgrade post-upgrade shop-chartsweep-post-upgrade',
      'upgrade post-upgrade shop-db-chartsweep-post-upgrade',
      'failure failure shop-chartsweep-watcher',
      'rollback post-rollback shop-chartsweep-post-rollback',
      'uninstall pre-delete shop-db-chartsweep-pre-delete',
      'uninstall post-delete shop-chartsweep-post-delete',
    ]);
    expect(changesOf(preview.runs)).toEqual([
      'pre-upgrade scaleDown: Deployment counted scaled/held',
      'pre-upgrade scaleDown: Deployment free scaled/held',
      'pre-upgrade mark: Secret login patched/selected',
      'post-upgrade restore: Deployment free restored/released',
      'post-upgrade prune: Deployment orphan deleted/orphaned',
      'post-upgrade new: ConfigMap added deleted/selected',
      'post-upgrade new: ConfigMap hook deleted/selected',
      'post-upgrade new: ConfigMap relabelled deleted/selected',
      'failure restore: Deployment counted restored/released',
      'failure restore: Deployment free restored/released',
      'post-delete last: Deployment kept deleted/selected',
    ]);
    expect(outcomes(preview.runs[1])).toMatchObject({ counted: 'unchanged/released', kept: 'kept/keep' });
    expect(preview.runs[1].steps.at(-1)).toMatchObject({ name: 'mark', status: 'skipped', reason: 'once' });
    for (const form of [PASSWORD, btoa(PASSWORD)]) expect(stdout + stderr).not.toContain(form);
  },
);

test('an account that may only read some types gets a warning for each thing left out, and the rest', async ({
  ns,
}) => {
  await app(4, ns).deploy([idle('api'), secret]);
  await orphan(ns, 'orphan');
  const apiGroup = 'rbac.authorization.k8s.io';
  const common = { apiVersion: `${apiGroup}/v1`, metadata: { namespace: ns, name: 'reviewer' } };
  const subjects = [{ kind: 'ServiceAccount', ...common.metadata }];
  await api.create({
    ...common,
    kind: 'RoleBinding',
    roleRef: { apiGroup, kind: 'ClusterRole', name: 'view' },
    subjects,
  });
  const steps = [
    { name: 'hidden', events: ['pre-upgrade'], delete: { resources: ['secrets'], names: ['login'] } },
    { name: 'elsewhere', kubeconfig: '/etc/inner/config', scaleDown: { all: true } },
    { scaleDown: { names: ['api'] } },
    { prune: {} },
  ];
  const text = await rendered(ns, chartOf([idle('api'), secret], steps, { rbac: { keda: false } }), []);
  const kubeconfig = await serviceAccountKubeconfig(ns, 'reviewer');

  const { preview, code } = await previewOf(text, ['--hooks-only'], kubeconfig);

  expect([code, preview.operation, preview.revision]).toEqual([0, 'upgrade', undefined]);
  expect(changesOf(preview.runs)).toEqual([
    'pre-upgrade scaleDown: Deployment api scaled/held',
    'post-upgrade prune: Deployment orphan deleted/orphaned',
  ]);
  const unknown = { status: 'skipped', reason: 'unreadable' };
  expect(preview.runs[0].steps).toMatchObject([unknown, unknown, { status: 'succeeded' }]);
  for (const words of [
    'Cannot list secrets',
    'left out of this preview. Cannot get secrets "login"',
    '/etc/inner/config',
    'No restore follows step scaleDown on pre-upgrade',
    '--is-upgrade',
  ])
    expect(warningsOf(preview)).toContain(words);
});

test('a hook that would stop Helm sets the exit code, and a blocked uninstall only when it is asked about', async ({
  ns,
}) => {
  await Promise.all(['a', 'b'].map((name) => api.create(configMap(ns, name, { labels: { old: 'x' } }))));
  const old = { resources: ['configmaps'], selector: 'old' };
  const steps = [
    { events: ['pre-upgrade'], delete: { ...old, maxDeletes: 1 } },
    { events: ['post-upgrade'], delete: old },
    { events: ['pre-delete'], timeout: '0s', wait: { ...old, for: 'absent' } },
  ];
  const file = tempFile('shop.yaml', await rendered(ns, chartOf([], steps), []));
  const preview = (...args: string[]) => chartsweep(['preview', file, ...args]);

  const install = expectExit(await preview(), 0);
  expect(install.stdout).toMatch(/^On a later uninstall\n\n {2}pre-delete: shop-chartsweep-pre-delete\n {4}Step wait /);
  expect(install.stdout).toMatch(
    /Step wait would fail: .*\n\nThe install of \S+ would pass, and changes no object. Nothing was changed.\n$/s,
  );
  expect(install.stderr).toBe('');
  expectExit(await preview('--event=pre-delete'), 1);
  const atTerminal = async (env: object) => {
    const command = `${process.execPath} ${programPath} preview ${file} --event=pre-upgrade`;
    const options = { env: { PATH: process.env.PATH, KUBECONFIG: cluster.kubeconfig, ...env }, allowFailure: true };
    return (await run('script', ['-qec', command, '/dev/null'], options)).stdout;
  };
  expect(await atTerminal({})).toContain('\u001b[1m\u001b[31mStep delete would be refused');
  expect(await atTerminal({ NO_COLOR: '1' })).toMatch(/^[ -~\r\n]*Step delete would be refused[ -~\r\n]*$/);

  await app(4, ns).deploy([]);
  const { report } = expectExit(await preview('-o', 'json'), 3);
  expect(runsOf(report as never, 'upgrade').map(({ status }) => status)).toEqual(['refused', 'not-run']);
});

test('a step that names a missing namespace gets a warning, unless the chart makes it or can do without it', async ({
  ns,
}) => {
  const [absent, made, optional] = ['absent', 'made', 'optional'].map((it) => unique(it));
  const steps = [absent, made, optional, 'default'].map((namespace) => ({
    events: ['post-upgrade'],
    delete: { resources: ['configmaps'], namespace, names: [unique('old')] },
  }));
  const own = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: made } };

  const { preview } = await previewOf(
    await rendered(ns, chartOf([own], steps, { rbac: { optionalNamespaces: [optional] } }), []),
  );

  expect(preview.warnings).toEqual([expect.stringContaining(`Namespace ${absent} does not exist`)]);
});

test('a pod counts as stuck once the new template would have outdated it', async ({ ns }) => {
  const db = (image: string) => statefulSet(undefined, 'db', { ...NOWHERE, container: { image } });
  await app(4, ns).deploy([db('bad')]);
  await setReady((await podsIn(ns, 'db', 1))[0], false);
  const changes = async (image: string) => {
    const chart = chartOf([db(image)], [{ unstick: { names: ['db'] } }]);
    return changesOf((await previewOf(await rendered(ns, chart))).preview.runs);
  };
  expect(await changes('bad')).toEqual([]);
  expect(await changes('good')).toEqual(['rollout unstick: Pod db-0 deleted/stuck']);
});

test('an install sees its new types and objects, and lists a deletion that has to wait for its pods', async ({
  ns,
}) => {
  const group = `${unique('new')}.test`;
  const crd = {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `seeds.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind: 'Seed', plural: 'seeds' },
      versions: [{ name: 'v1', served: true }],
    },
  };
  const seed = { apiVersion: `${group}/v1`, kind: 'Seed', metadata: { name: 'first' } };
  const service = { namespace: ns, name: 'hook' };
  const legacy = (await api.create(webhookConfiguration('mutating', unique('legacy'), { service }))).metadata.name;
  const steps = [
    { deleteWebhookConfigurations: { renamed: { [legacy]: ns } } },
    { events: ['post-install'], delete: { resources: [`seeds.${group}`], all: true } },
  ];
  const backend = { apiVersion: 'v1', kind: 'Service', metadata: service, spec: { ports: [{ port: 443 }] } };
  const chart = chartOf([crd, seed, backend, webhookConfiguration('mutating', ns, { service })], steps);

  const { preview } = await previewOf(await rendered(ns, chart, []), ['--hooks-only']);

  expect(preview).toMatchObject({ status: 'succeeded', operation: 'install', revision: 1 });
  expect(changesOf(preview.runs)).toEqual([
    `post-install deleteWebhookConfigurations: MutatingWebhookConfiguration ${legacy} deleted/renamed`,
    'post-install delete: Seed first deleted/selected',
  ]);
  expect(warningsOf(preview)).toMatch(/would first wait.* has no ready endpoint on port 443/);
});

test("the chart's other modes, its dry run and a kustomize Job are previewed too", async ({ ns }) => {
  await api.create(idle('api', { ns }));
  const values = { image: imageValues, steps: [{ scaleDown: { names: ['api'] } }, { restore: {} }] };
  const file = tempFile('values.json', JSON.stringify(values));
  const withValue = async (value: string, ...args: string[]) =>
    (await previewOf(await rendered(ns, chartPath, ['-f', file, '--set', value]), args)).preview;
  const [scaled, restored] = ['scaleDown: Deployment api scaled/held', 'restore: Deployment api restored/released'];

  expect(changesOf((await withValue('mode=job')).runs)).toEqual([`undefined ${scaled}`, `undefined ${restored}`]);
  expect(changesOf(runsOf(await withValue('mode=manual'), 'manual'))).toEqual([`pre-upgrade ${scaled}`]);
  const afterDryRun = await withValue('dryRun=true', '--event=post-upgrade');
  expect(afterDryRun.runs).toMatchObject([{ dryRun: true, steps: [{ name: 'restore', objects: [] }] }]);

  const { stdout } = await kustomize(['build', join(projectRoot, 'hooks/resume-shared')]);
  const { preview } = await previewOf(stdout);
  expect(preview.runs).toMatchObject([{ status: 'succeeded', steps: [{ action: 'restore' }, { action: 'restore' }] }]);
});

test("applyCRDs gets the chart's crds/ from the input, and says so if they were not rendered", async ({ ns }) => {
  const type = ownType();
  const chart = chartOf([], [{ applyCRDs: {} }]);
  writeFiles(chart, { 'crds/orders.yaml': `---\n${yamlOf(type.definition())}` });
  const preview = async (event: string, ...args: string[]) =>
    (await previewOf(await rendered(ns, chart, args), [`--event=${event}`])).preview;

  expect(changesOf((await preview('pre-upgrade', '--include-crds')).runs)).toEqual([
    expect.stringMatching(/^pre-upgrade applyCRDs: CustomResourceDefinition .* created/),
  ]);
  // An install makes them before its hooks.
  expect((await preview('pre-install', '--include-crds')).runs).toMatchObject([
    { steps: [{ objects: [{ reason: 'up-to-date' }] }] },
  ]);
  const without = await preview('pre-upgrade');
  expect([without.status, warningsOf(without)]).toEqual(['succeeded', expect.stringContaining('--include-crds')]);
});

test("where Argo CD tracks the chart's objects, a sync is an upgrade and prune is skipped", async ({ ns }) => {
  const annotations = { 'argocd.argoproj.io/tracking-id': `shop:apps/Deployment:${ns}/api` };
  await Promise.all([api.create(idle('api', { ns, annotations })), orphan(ns, 'orphan')]);
  const chart = chartOf([idle('api')], [{ scaleDown: { names: ['api'] } }, { restore: {} }, { prune: {} }]);

  const { preview } = await previewOf(await rendered(ns, chart, []));

  expect(changesOf(preview.runs)).toEqual([
    'pre-upgrade scaleDown: Deployment api scaled/held',
    'failure restore: Deployment api restored/released',
  ]);
  expect(preview.runs.find(({ event }) => event === 'post-upgrade')?.steps.at(-1)).toMatchObject({
    name: 'prune',
    status: 'skipped',
    reason: 'argocd',
  });
});

test.for([3, 4] as const)(
  'held fields come back as previewed, whichever of them Helm %i resets',
  async (major, { ns }) => {
    const { apiVersion, kind, resource } = await createCrd();
    const database = (size: number) => ({ apiVersion, kind, metadata: { name: 'pg' }, spec: { stop: false, size } });
    const shop = app(major, ns);
    await shop.deploy([database(1), cronJob]);
    const plan = [
      { hold: { resources: [resource], names: ['pg'], set: { '/spec/stop': true } } },
      { scaleDown: { resources: ['cronjobs.batch'], names: ['report'] } },
      { restore: {} },
    ];
    const asPreviewed = await previewFirst(major, 'shop', chartOf([database(2), cronJob], plan), ns);
    const hook = async (event: string) =>
      expectExit(await runPlan(ns, plan, { args: ['--release=shop', `--event=${event}`] }), 0);

    await hook('pre-upgrade');
    await shop.deploy([database(2), cronJob]);
    await hook('post-upgrade');

    // Helm 3 sends a custom resource only what the chart has changed.
    expect(await asPreviewed()).toHaveLength(major === 3 ? 4 : 3);
  },
);

test('a damaged record and an API that gives errors are warnings, and a cluster that does is a failure', async ({
  ns,
}) => {
  const { metadata, ...record } = recordOf(ns, 7);
  const labels = { owner: 'helm', name: 'shop', status: 'deployed' };
  await api.create({ ...record, metadata: { ...metadata, labels }, stringData: { release: btoa(PASSWORD) } });
  await orphan(ns, 'orphan');
  const steps = [{ events: ['post-upgrade'], delete: { resources: ['things.broken.test'], all: true } }, { prune: {} }];
  const input = await rendered(ns, chartOf([idle('api')], steps));
  const proxy = await faultProxy({ hook: ({ path }) => (path.includes('broken.test') ? { status: 501 } : 'pass') });

  const { preview, stdout } = await previewOf(input, ['--hooks-only'], proxy.kubeconfig);

  expect(preview).toMatchObject({ status: 'succeeded', revision: 8 });
  expect(changesOf(preview.runs)).toEqual(['post-upgrade prune: Deployment orphan deleted/orphaned']);
  expect(warningsOf(preview)).toMatch(/record of revision 7 cannot be read.*left out of this preview.*broken.test/s);
  expect(stdout).not.toContain(PASSWORD);

  proxy.hook = () => ({ status: 501 });
  const { stderr } = expectExit(await chartsweep(['preview', '-'], { input, kubeconfig: proxy.kubeconfig }), 1);
  expect(stderr).toContain('Cannot reach the API server');
});
