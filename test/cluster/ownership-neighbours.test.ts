// A label, a namespace or a release's name only selects. What a neighbour owns stays.
import { setTimeout as delay } from 'node:timers/promises';
import { expect } from 'vitest';
import { app, counts, deploymentsIn, idle } from '../support/app.ts';
import {
  api,
  chartsweep,
  createCrd,
  eventually,
  expectExit,
  faultProxy,
  namespace,
  outcomes,
  podSpec,
  runPlan,
  serviceAccountKubeconfig,
  test,
  unique,
  webhookConfiguration,
} from '../support/index.ts';

const INSTANCE = 'app.kubernetes.io/instance';
const AS_SHOP = ['--release', 'shop'];
const resources = ['deployments.apps'];
const BY_HELM = { fieldManager: 'helm' };

const marks = (name: string, home: string) => ({
  'meta.helm.sh/release-name': name,
  'meta.helm.sh/release-namespace': home,
});
const dryRun = async (ns: string, plan: object[], ...args: string[]) =>
  expectExit(await runPlan(ns, plan, { args: ['--dry-run', ...args] }), 0).report;
const eachStep = (report) => report.steps.map((step) => outcomes({ steps: [step] }));

test("a selector takes no other release's objects, though only the wanted objects show ours", async ({ ns }) => {
  const labels = { 'part-of': 'shop' };
  const helms = (name: string, release: string, home = ns) =>
    api.create(idle(name, { ns, labels, annotations: marks(release, home) }), BY_HELM);
  const applied = (name: string, instance: string) =>
    api.create(idle(name, { ns, labels: { ...labels, [INSTANCE]: instance } }), { fieldManager: 'kubectl-create' });
  await Promise.all([helms('api', 'shop'), helms('old', 'shop'), helms('billing', 'billing')]);
  await Promise.all([helms('namesake', 'shop', 'staging'), applied('by-hand', 'shop'), applied('search', 'search')]);
  const prune = (...wanted: string[]) => ({ prune: { selector: labels, wanted } });

  const removals = [{ [INSTANCE]: 'search' }, labels].map((selector) => ({ delete: { resources, selector } }));
  expect(eachStep(await dryRun(ns, removals, ...AS_SHOP))).toMatchObject([
    { search: 'deleted/selected' },
    { old: 'deleted/selected', 'by-hand': 'deleted/selected', billing: 'kept/foreign', namesake: 'kept/foreign' },
  ]);
  // Wanted objects of two releases do not say which is ours.
  expect(outcomes(await dryRun(ns, [prune('api', 'billing')])).old).toBe('kept/foreign');

  const { report } = expectExit(await runPlan(ns, [prune('api')]), 0);
  expect(report.steps[0].objects.find(({ name }) => name === 'billing')?.message).toContain(`release ${ns}/billing`);
  expect(await deploymentsIn(ns)).toEqual(['api', 'billing', 'namesake', 'search']);
});

test("prune with wanted keeps what an operator made, though it has all of the release's labels", async ({ ns }) => {
  const labels = { [INSTANCE]: 'shop', 'app.kubernetes.io/managed-by': 'Helm', app: 'shop' };
  const flux = { ...labels, 'kustomize.toolkit.fluxcd.io/name': 'apps' };
  const make = (name: string, fieldManager: string, more = {}) =>
    api.create(idle(name, { ns, labels, ...more }), { fieldManager });
  await Promise.all([
    make('api', 'pulumi-1.2', { labels: flux }),
    make('same-deployer', 'pulumi-1.3'),
    make('touched', 'pulumi-1.3').then((it) => api.patch(it, { spec: { replicas: 2 } }, { fieldManager: 'scaler' })),
    make('by-kubectl', 'kubectl-client-side-apply'),
    make('by-helm', 'helm'),
    make('operators', 'db-operator'),
    make('operators-too', 'kubectl-operator'),
    make('edited', 'db-operator').then((it) =>
      api.patch(it, { spec: { minReadySeconds: 1 } }, { fieldManager: 'kubectl-edit' }),
    ),
    make('copied-marks', 'db-operator', { annotations: marks('shop', ns) }),
    make('copied-tracker', 'db-operator', { labels: flux }),
    make('adopted', 'kubectl-create').then(() =>
      api.apply(idle('adopted', { ns, labels }), { fieldManager: 'db-operator' }),
    ),
  ]);
  const kept = ['adopted', 'copied-marks', 'copied-tracker', 'edited', 'operators', 'operators-too'];
  const keptIn = (report) =>
    Object.keys(outcomes(report))
      .filter((it) => outcomes(report)[it] === 'kept/foreign')
      .sort();

  expect(keptIn(await dryRun(ns, [{ prune: { selector: 'app=shop', wanted: ['api'] } }]))).toEqual(kept);
  const everything = await dryRun(ns, [{ prune: { all: true, wanted: [] }, allow: ['empty'] }]);
  expect(keptIn(everything)).toEqual(expect.arrayContaining(kept));

  const { report } = expectExit(await runPlan(ns, [{ prune: { wanted: ['api'] } }], { args: AS_SHOP }), 0);
  expect(report.steps[0].objects.find(({ name }) => name === 'operators')?.message).toContain('"db-operator"');
  expect(await deploymentsIn(ns)).toEqual([...kept, 'api'].sort());
});

test('"release" means the run\'s own release, and otherwise refuses when several have the name', async () => {
  const team = unique('team');
  const [ours, theirs, spanned, bare] = await Promise.all([1, 2, 3, 4].map(() => namespace({ labels: { team } })));
  const make = (ns: string, name: string, home?: string) =>
    api.create(
      idle(name, { ns, labels: { [INSTANCE]: 'shop' }, annotations: home ? marks('shop', home) : undefined }),
      BY_HELM,
    );
  await Promise.all([
    ...[make(ours, 'ours', ours), make(ours, 'ours-labelled'), make(ours, 'guest', theirs)],
    ...[make(spanned, 'far', ours), make(spanned, 'far-labelled')],
    ...[make(theirs, 'theirs', theirs), make(theirs, 'theirs-labelled'), make(bare, 'unknown')],
  ]);
  const selection = { resources, release: 'shop', namespaceSelector: { team } };
  const steps = [
    { setMetadata: { ...selection, labels: { seen: 'yes' } } },
    { patch: { ...selection, set: { '/spec/minReadySeconds': 1 } } },
    { restart: { ...selection, wait: false } },
    { hold: { ...selection, set: { '/spec/revisionHistoryLimit': 1 } } },
    { scaleDown: selection },
    { delete: selection },
  ];

  const { report } = await runPlan(
    ours,
    steps.map((step) => ({ ...step, continueOnError: true })),
  );
  for (const step of report.steps) {
    expect(step, step.name).toMatchObject({ status: 'refused', reason: 'ambiguous' });
    expect(step.message).toMatch(new RegExp(`release ${theirs}/shop.*--release shop`));
  }

  for (const step of eachStep(await dryRun(ours, steps, ...AS_SHOP)))
    expect(Object.keys(step).sort()).toEqual(['far', 'far-labelled', 'ours', 'ours-labelled']);
  const pruned = outcomes(await dryRun(ours, [{ prune: { ...selection, wanted: ['ours'] } }], ...AS_SHOP));
  expect([pruned['theirs-labelled'], pruned.unknown]).toEqual(['kept/foreign', 'kept/foreign']);

  const byLabel = [{ delete: { resources, selector: { [INSTANCE]: 'shop' }, namespaceSelector: { team } } }];
  expect(outcomes(await dryRun(ours, byLabel, ...AS_SHOP))).toMatchObject({
    ours: 'deleted/selected',
    far: 'deleted/selected',
    theirs: 'kept/foreign',
    'theirs-labelled': 'kept/foreign',
  });

  expectExit(await runPlan(ours, steps.slice(-1), { args: AS_SHOP }), 0);
  const left = await Promise.all([ours, theirs, spanned, bare].map(deploymentsIn));
  expect(left).toEqual([['guest'], ['theirs', 'theirs-labelled'], [], ['unknown']]);

  // Every release of that name uses a shared server.
  await api.create(idle('server', { ns: spanned }));
  await api.remove(idle('guest', { ns: ours }));
  const shared = [{ scaleDown: { namespace: spanned, names: ['server'], unlessUsedBy: selection } }];
  expect(outcomes(expectExit(await runPlan(ours, shared, { args: AS_SHOP }), 0).report).server).toBe('kept/in-use');
  expect(await counts(spanned)).toEqual({ server: 1 });
});

test("a webhook configuration that calls another release's Service stays", async ({ ns }) => {
  const service = (name: string, metadata: object, writer = BY_HELM) =>
    api.create(
      {
        apiVersion: 'v1',
        kind: 'Service',
        metadata: { namespace: ns, name, ...metadata },
        spec: { clusterIP: 'None' },
      },
      writer,
    );
  const hook = (name: string, to: object) => api.create(webhookConfiguration('validating', `${ns}-${name}`, to));
  const calling = (name: string) => ({ service: { namespace: ns, name } });
  await Promise.all([
    service('ours', { annotations: marks('shop', ns) }),
    service('policy', { annotations: marks('policy', ns) }),
    service('labelled', { labels: { [INSTANCE]: 'policy' } }),
    service(
      'flux',
      { labels: { 'kustomize.toolkit.fluxcd.io/name': 'policy' } },
      { fieldManager: 'kustomize-controller' },
    ),
    service('olm', { labels: { 'olm.owner': 'policy.v1' } }),
    service('tracked', { annotations: { 'argocd.argoproj.io/tracking-id': `policy:/Service:${ns}/tracked` } }),
    ...['ours', 'gone', 'policy', 'labelled', 'tracked', 'flux', 'olm'].map((name) => hook(name, calling(name))),
    hook('by-url', { url: `https://policy.${ns}.svc/validate` }),
    hook('own-label', { ...calling('gone'), labels: { [INSTANCE]: 'policy' } }),
  ]);
  const [gone, kept] = [
    ['gone', 'ours'],
    ['by-url', 'labelled', 'own-label', 'policy', 'tracked', 'flux', 'olm'],
  ].map((names) => names.map((it) => `${ns}-${it}`));
  const sweep = (more = {}) => [
    { deleteWebhookConfigurations: { names: [...gone, ...kept], type: 'validating', settle: '0s', ...more } },
  ];

  expect(outcomes(await dryRun(ns, sweep()))[`${ns}-policy`]).toBe('kept/foreign');
  const named = await dryRun(ns, sweep({ backend: `${ns}/policy` }), ...AS_SHOP);
  expect(outcomes(named)[`${ns}-policy`]).toBe('deleted/selected');
  const blind = await faultProxy({ hook: ({ path }) => (path.includes('/services/') ? { status: 403 } : 'pass') });
  expectExit(await runPlan(ns, sweep(), { args: AS_SHOP, kubeconfig: blind.kubeconfig }), 3);

  const { report } = expectExit(await runPlan(ns, sweep(), { args: AS_SHOP }), 0);
  expect(outcomes(report)).toEqual({
    ...Object.fromEntries(gone.map((it) => [it, 'deleted/selected'])),
    ...Object.fromEntries(kept.map((it) => [it, 'kept/foreign'])),
  });
  expect(report.steps[0].objects.find(({ name }) => name === `${ns}-policy`)?.message).toContain(`${ns}/policy`);
});

test('a run that may not read its own Job is refused before any write', async ({ ns }) => {
  const spec = { suspend: true, template: { spec: podSpec({ pod: { restartPolicy: 'Never' } }) } };
  await api.create({ apiVersion: 'batch/v1', kind: 'Job', metadata: { namespace: ns, name: 'hook' }, spec });
  await api.create(idle('old', { ns }));
  const { kubeconfig } = await faultProxy({
    hook: ({ path }) => (path.endsWith('/jobs/hook') ? { status: 403 } : 'pass'),
  });

  const plan = [{ delete: { resources, names: ['old'] } }];
  const { report } = expectExit(await runPlan(ns, plan, { kubeconfig, args: ['--job', 'hook'] }), 3);

  expect([report.steps[0].reason, await deploymentsIn(ns)]).toEqual(['forbidden', ['old']]);
});

test('an object that a failed upgrade took from another release stays', async ({ ns }) => {
  const other = await namespace();
  const shop = app(3, ns);
  await Promise.all([
    app(3, ns, 'billing').deploy([idle('near')]),
    app(3, other, 'search').deploy([idle('far', { ns })]),
    shop.deploy([idle('api')]),
  ]);
  // The server's times are whole seconds.
  await delay(1000);
  await shop.fail([idle('api'), idle('near'), idle('far'), idle('orphan')], { args: ['--take-ownership'] });
  await shop.deploy([idle('api')]);
  const expected = { near: 'kept/foreign', far: 'kept/foreign', orphan: 'deleted/orphaned' };

  // A hook may list no Secrets. Its own release's records show that it did not create the object.
  const hookArgs = [...AS_SHOP, '--revision=3', '--event=post-upgrade'];
  const printing = ['rbac', '-n', ns, '-o', 'json', '--service-account=hook', ...hookArgs];
  for (const object of JSON.parse((await chartsweep(printing, { plan: [{ prune: {} }] })).stdout).items)
    await api.apply(object);
  const kubeconfig = await serviceAccountKubeconfig(ns, 'hook');
  const record = { apiVersion: 'v1', kind: 'Secret', namespace: ns, name: 'sh.helm.release.v1.shop.v3' };
  const setStatus = (status: string) => api.patch(record, { metadata: { labels: { status } } });
  await setStatus('pending-upgrade');
  const args = [...hookArgs, '--dry-run'];
  const asHook = await eventually(async () => expectExit(await runPlan(ns, [{ prune: {} }], { kubeconfig, args }), 0));
  expect(outcomes(asHook.report)).toEqual(expected);
  await setStatus('deployed');

  expect(outcomes(await dryRun(ns, [{ prune: { wanted: ['api'] } }], ...AS_SHOP))).toEqual(expected);
  const deleting = outcomes(await dryRun(ns, [{ delete: { resources, release: 'shop' } }]));
  expect(deleting).toMatchObject({ near: 'kept/foreign', far: 'kept/foreign', api: 'deleted/selected' });

  const { report } = expectExit(await runPlan(ns, [{ prune: {} }], { args: AS_SHOP }), 0);
  expect(outcomes(report)).toEqual(expected);
  expect(report.steps[0].objects.find(({ name }) => name === 'far')?.message).toContain(`release ${other}/search`);
  expect(await deploymentsIn(ns)).toEqual(['api', 'far', 'near']);
});

test('a type that Helm still has to delete objects of is not deleted on pre-delete', async ({ ns }) => {
  const [rendered, other] = await Promise.all([createCrd(), createCrd()]);
  const shop = app(3, ns);
  await shop.deploy([{ apiVersion: rendered.apiVersion, kind: rendered.kind, metadata: { name: 'main' } }]);
  const plan = [rendered, other].map(({ resource }) => ({
    delete: { resources: ['customresourcedefinitions.apiextensions.k8s.io'], names: [resource] },
    allow: ['volume-loss'],
    events: ['pre-delete'],
    continueOnError: true,
  }));

  const { report } = await runPlan(ns, plan, { args: [...AS_SHOP, '--revision=1', '--event=pre-delete'] });

  expect(report.steps).toMatchObject([
    { status: 'refused', reason: 'too-early', message: expect.stringContaining('post-delete') },
    { status: 'succeeded' },
  ]);
  await shop.run(['uninstall', 'shop']);
});
