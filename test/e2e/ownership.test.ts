// Whose an object is, after real deployers and bystanders have written to it.
import { expect } from 'vitest';
import { app, deploymentsIn, HELM_MAJORS, idle } from '../support/app.ts';
import {
  api,
  cluster,
  eventually,
  expectExit,
  type KubeObject,
  kubectl,
  type Manifest,
  namespace,
  outcomes,
  runPlan,
  runThoroughly,
  tempFile,
  test,
  unique,
  webhookConfiguration,
} from '../support/index.ts';
import { configMap } from '../support/state.ts';

const PRUNE = [{ prune: { maxDeletes: 20 } }];
const AS_SHOP = { args: ['--release', 'shop'] };
const INSTANCE = 'app.kubernetes.io/instance';
const MANAGED_BY = 'app.kubernetes.io/managed-by';

const live = async (object: Manifest) => (await api.get(object)) as KubeObject;
const marksOf = ({ metadata: { labels, annotations } }: KubeObject) => ({ labels, annotations });
const all = (names: string[], outcome: string) => Object.fromEntries(names.map((name) => [name, outcome]));
const passing = async (...args: Parameters<typeof runPlan>) => outcomes(expectExit(await runPlan(...args), 0).report);

/** As Argo CD marks what it deploys. `home` is the Application's destination. */
function tracked(application: string, object: Manifest, home = object.metadata.namespace): Manifest {
  const { apiVersion, kind, metadata } = object;
  const id = `${application}:${apiVersion.split('/').slice(0, -1)}/${kind}:${home}/${metadata.name}`;
  return { ...object, metadata: { ...metadata, annotations: { 'argocd.argoproj.io/tracking-id': id } } };
}

async function withOrphans(major: 3 | 4, ns: string, orphans: object[]) {
  const shop = app(major, ns);
  await shop.deploy([idle('api')]);
  await shop.fail([idle('api'), ...orphans]);
  await shop.deploy([idle('api')]);
  return shop;
}

test.for(HELM_MAJORS)('a takeover from Helm %i keeps an orphan, and a mere touch does not', async (major, { ns }) => {
  const own = (name: string, options = {}) => idle(name, { ns, ...options });
  const apply = (object: Manifest, ...flags: string[]) =>
    kubectl(['apply', '-f', tempFile('object.json', JSON.stringify(object)), ...flags]);
  const cli = (...args: string[]) => kubectl([...args, '-n', ns]);
  const part = (name: string, rest: object) => ({ ...own(name), spec: undefined, ...rest });
  const flux = { 'kustomize.toolkit.fluxcd.io/name': 'apps', 'kustomize.toolkit.fluxcd.io/namespace': 'flux-system' };
  const takeovers: Record<string, (name: string) => Promise<unknown>> = {
    'operator-label': (name) => api.patch(own(name), { metadata: { labels: { [MANAGED_BY]: 'db-operator' } } }),
    'operator-apply': (name) => api.apply(own(name), { fieldManager: 'db-operator' }),
    'operator-update': (name) =>
      api.patch(own(name), { spec: { minReadySeconds: 5 } }, { fieldManager: 'db-operator' }),
    'kube-operator': (name) => api.apply(own(name), { fieldManager: 'kube-db-operator' }),
    'kubectl-named': (name) => apply(own(name), '--server-side', '--field-manager=kubectl-ci'),
    argo: (name) => api.patch(own(name), { metadata: tracked('shop', own(name)).metadata }),
    flux: (name) => api.patch(own(name), { metadata: { labels: flux } }, { fieldManager: 'kustomize-controller' }),
    kapp: (name) => api.patch(own(name), { metadata: { labels: { 'kapp.k14s.io/app': '1700000000' } } }),
    kpt: (name) => api.patch(own(name), { metadata: { annotations: { 'config.k8s.io/owning-inventory': 'apps' } } }),
    applyset: (name) => api.patch(own(name), { metadata: { labels: { 'applyset.kubernetes.io/part-of': 'set' } } }),
    'kubectl-apply': (name) => apply(own(name)),
    'kubectl-server-side': (name) => apply(own(name), '--server-side'),
  };
  const touches: Record<string, (name: string) => Promise<unknown>> = {
    scaled: (name) => cli('scale', `deployment/${name}`, '--replicas=2'),
    annotated: (name) => cli('annotate', `deployment/${name}`, 'note=old'),
    restarted: (name) => cli('rollout', 'restart', `deployment/${name}`),
    'set-env': (name) => cli('set', 'env', `deployment/${name}`, 'A=b'),
    'rolled-back': (name) => api.patch(own(name), { spec: { minReadySeconds: 5 } }, { fieldManager: 'kubectl' }),
    autoscaled: (name) =>
      api.patch(own(name), { spec: { replicas: 3 } }, { subresource: 'scale', fieldManager: 'hpa' }),
    'count-applied': (name) => api.apply(part(name, { spec: { replicas: 3 } }), { fieldManager: 'scaler' }),
    'label-applied': (name) => api.apply(part(name, { metadata: own(name, { labels: { a: 'b' } }).metadata })),
    status: (name) => api.patch(own(name), { status: { collisionCount: 1 } }, { subresource: 'status' }),
    'copied-id': (name) => api.patch(own(name), { metadata: { ...tracked('shop', own('other')).metadata, name } }),
  };
  const writes = Object.entries({ ...takeovers, ...touches });
  await withOrphans(
    major,
    ns,
    // kubectl restarts no paused Deployment.
    writes.map(([name]) => idle(name, name === 'restarted' ? { replicas: 0, spec: { paused: false } } : {})),
  );
  for (const [name, write] of writes) await write(name);

  const { report } = expectExit(await runPlan(ns, PRUNE, AS_SHOP), 0);

  const kept = all(Object.keys(takeovers), 'kept/foreign');
  expect(outcomes(report)).toEqual({ ...kept, ...all(Object.keys(touches), 'deleted/orphaned') });
  const messages = report.steps[0].objects.map(({ message }) => message).join();
  for (const taker of ['"db-operator"', 'Application shop', 'Kustomization flux-system/apps', 'kubectl-client-side'])
    expect(messages).toContain(taker);

  // Where the step selects, only a takeover that is certain outranks it.
  const resources = ['deployments.apps'];
  const selected = await passing(ns, [{ delete: { resources, release: 'shop' } }], { args: ['--dry-run'] });
  expect(selected).toEqual({ ...kept, ...all(['api', 'argo', 'operator-update'], 'deleted/selected') });
});

test('an injected CA bundle is no takeover', async ({ ns }) => {
  const hook = webhookConfiguration('validating', unique('hook'), { url: 'https://a.example.test', caBundle: false });
  await withOrphans(4, ns, [hook]);
  const webhooks = [{ name: 'hook.chartsweep.test', clientConfig: { caBundle: btoa(cluster.admin.ca) } }];
  await api.apply({ ...hook, webhooks }, { fieldManager: 'cert-manager-cainjector' });

  const resources = ['validatingwebhookconfigurations.admissionregistration.k8s.io'];
  expect(Object.values(await passing(ns, [{ prune: { resources } }], AS_SHOP))).toEqual(['deleted/orphaned']);
});

test('the rules that Kubernetes gathers into an aggregated role are no takeover', async ({ ns }) => {
  const aggregationRule = { clusterRoleSelectors: [{ matchLabels: { part: ns } }] };
  const type = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole' };
  const role = { ...type, metadata: { name: unique('all') }, aggregationRule };
  const rules = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['get'] }];
  await api.create({ ...type, metadata: { name: unique('part'), labels: { part: ns } }, rules });
  await withOrphans(3, ns, [role]);
  await eventually(async () => Boolean((await live(role)).rules));

  const resources = ['clusterroles.rbac.authorization.k8s.io'];
  expect(await passing(ns, [{ prune: { resources } }], AS_SHOP)).toEqual({ [role.metadata.name]: 'deleted/orphaned' });
});

test.for([
  [3, false],
  [4, true],
] as const)(
  'a restore from backup makes no copy ours (Helm %i, managedFields: %s)',
  async ([major, putBack], { ns }) => {
    const shop = await withOrphans(major, ns, [idle('orphan')]);
    await api.create(idle('child', { ns, ...marksOf(await live(idle('api', { ns }))) }), { fieldManager: 'operator' });
    const lists = [api.list('v1', 'Secret', { namespace: ns }), api.list('apps/v1', 'Deployment', { namespace: ns })];
    for (const saved of (await Promise.all(lists)).flat()) {
      const { name, managedFields } = saved.metadata;
      await api.remove(saved);
      const metadata = { namespace: ns, name, ...marksOf(saved) };
      await api.create({ ...saved, metadata, status: undefined }, { fieldManager: 'backup-tool' });
      if (putBack) await api.patch(saved, { metadata: { managedFields } }, { fieldManager: 'backup-tool' });
    }

    expect((await passing(ns, PRUNE, { args: [...AS_SHOP.args, '--dry-run'] })).child).toBe('kept/foreign');
    await shop.deploy([idle('api')]);

    const orphan = putBack ? 'deleted/orphaned' : 'kept/foreign';
    expect(await passing(ns, PRUNE, AS_SHOP)).toEqual({ child: 'kept/foreign', orphan });
  },
);

test('a program that embeds Helm is Helm in any version, and one of unknown name only with further proof', async ({
  ns,
}) => {
  const shop = await withOrphans(
    3,
    ns,
    ['terraform', 'platform', 'aged-out'].map((name) => idle(name)),
  );
  await shop.deploy([idle('api')]);
  // Helm's own command line always writes as "helm", so the embedders' names are put in its place.
  const rename = async (object: Manifest, manager: string) => {
    const managedFields = (await live(object)).metadata.managedFields?.map((it) =>
      it.manager?.toLowerCase() === 'helm' ? { ...it, manager } : it,
    );
    await api.patch(object, { metadata: { managedFields } });
  };
  const record = (revision: number) => ({ ...configMap(ns, `sh.helm.release.v1.shop.v${revision}`), kind: 'Secret' });
  await rename(idle('terraform', { ns }), 'terraform-provider-helm_v2.12.1_x5');
  for (const name of ['platform', 'aged-out']) await rename(idle(name, { ns }), 'platform-cli-1.4');
  await rename(record(4), 'platform-cli-1.5');
  const only = (names: string[], ...args: string[]) =>
    passing(ns, [{ prune: { names } }], { args: [...AS_SHOP.args, ...args] });

  await api.create(idle('copy', { ns, ...marksOf(await live(idle('api', { ns }))) }), {
    fieldManager: 'platform-cli-1.5',
  });
  expect(await only(['platform', 'copy'])).toEqual({ platform: 'deleted/orphaned', copy: 'kept/foreign' });

  await api.remove(record(2));
  expect(await only(['terraform', 'aged-out'])).toEqual({ terraform: 'deleted/orphaned', 'aged-out': 'kept/foreign' });

  await api.patch(record(4), { metadata: { labels: { status: 'pending-upgrade' } } });
  expect(await only(['aged-out'], '--revision=4', '--event=post-upgrade')).toEqual({ 'aged-out': 'deleted/orphaned' });
});

test.for([
  ['has the name of the release', 'shop', AS_SHOP],
  ['has another name', 'team_shop-prod', AS_SHOP],
  ['is known only from what is wanted', 'shop', {}],
] as const)('prune by selector stays within our Application when that %s', async ([, ours, options], { ns }) => {
  const labels = { app: 'shop' };
  const make = (name: string, more = {}) => idle(name, { ns, labels: { ...labels, ...more } });
  await api.create(tracked(ours, make('old')));
  await api.create(tracked('billing', make('theirs')));
  await api.create(tracked('billing', make('theirs-with-our-label', { [INSTANCE]: 'shop' })));
  await api.create(make('of-flux', { 'kustomize.toolkit.fluxcd.io/name': 'apps' }));
  const copy = tracked('billing', make('original'));
  await api.create({ ...copy, metadata: { ...copy.metadata, name: 'copied-id' } });
  await api.create(tracked(ours, make('wanted')));

  const { report } = await runThoroughly(ns, [{ prune: { selector: labels, wanted: ['wanted'] } }], options);

  expect(outcomes(report)).toEqual({
    ...all(['old', 'copied-id'], 'deleted/orphaned'),
    ...all(['theirs', 'theirs-with-our-label', 'of-flux'], 'kept/foreign'),
  });
});

test('prune by selector stays within our Application when Argo CD tracks by its own label', async ({ ns }) => {
  const make = (name: string, application: string) =>
    idle(name, { ns, labels: { app: 'shop', 'argocd.argoproj.io/instance': application } });
  for (const object of [make('old', 'shop-prod'), make('theirs', 'billing'), make('wanted', 'shop-prod')])
    await api.create(object);

  expect(await passing(ns, [{ prune: { selector: { app: 'shop' }, wanted: ['wanted'] } }], AS_SHOP)).toEqual({
    old: 'deleted/orphaned',
    theirs: 'kept/foreign',
  });
});

test.for([
  ['Helm', {}],
  ['kustomize', { 'kustomize.toolkit.fluxcd.io/name': 'apps' }],
] as const)(
  "the release's label does not make an operator's object ours, beside objects that %s manages",
  async ([deployer, marks], { ns }) => {
    const managers = { old: deployer, 'of-helm-2': 'Tiller', restored: 'db-operator', wanted: deployer };
    for (const [name, manager] of Object.entries(managers))
      await api.create(idle(name, { ns, labels: { ...marks, [INSTANCE]: 'shop', [MANAGED_BY]: manager } }));

    expect(await passing(ns, [{ prune: { wanted: ['wanted'] } }], AS_SHOP)).toEqual({
      ...all(['old', 'of-helm-2'], 'deleted/orphaned'),
      restored: 'kept/foreign',
    });
  },
);

test("prune by owner leaves what another Application deploys, though the owner's marks are handed down", async ({
  ns,
}) => {
  const owner = await api.create(tracked('shop', configMap(ns, 'main')));
  const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'main', uid: owner.metadata.uid }];
  await api.create(idle('wanted', { ns, ownerReferences }));
  await api.create(idle('child', { ns, ownerReferences, ...marksOf(owner) }));
  await api.create(tracked('billing', idle('adopted', { ns, ownerReferences })));

  const plan = [{ prune: { owner: { resource: 'configmaps', name: 'main' }, wanted: ['wanted'] } }];
  expect(await passing(ns, plan)).toEqual({ child: 'deleted/orphaned', adopted: 'kept/foreign' });
});

test('"release" selects what an Application tracks, and a hold on it is found again', async ({ ns }) => {
  await api.create(tracked('shop', idle('by-id', { ns })));
  await api.create(tracked('shop-prod', idle('by-label', { ns, labels: { [INSTANCE]: 'shop' } })));
  await api.create(tracked('billing', idle('theirs', { ns })));
  await api.create(idle('copy', { ns, ...marksOf(await live(idle('by-id', { ns }))) }));
  const ours = ['by-id', 'by-label'];

  const held = await passing(ns, [{ scaleDown: { release: 'shop' } }, { restore: { release: 'shop', wait: false } }]);
  expect(held).toEqual(all(ours, 'restored/released'));
  await passing(ns, [{ delete: { resources: ['deployments.apps'], release: 'shop' } }]);
  expect(await deploymentsIn(ns)).toEqual(['copy', 'theirs']);
});

test('an Application is proof for a webhook configuration, and against it', async ({ ns }) => {
  const hook = (name: string, to: string, labels = {}) =>
    webhookConfiguration('validating', `${ns}-${name}`, { url: `https://hooks.${to}.svc`, labels });
  const instance = { [INSTANCE]: 'shop' };
  const made = [
    tracked('shop', hook('by-name', 'elsewhere'), ns),
    tracked('shop-prod', hook('by-label', 'elsewhere', instance), ns),
    tracked('billing', hook('theirs', ns), ns),
    tracked('shop-staging', hook('namesake', ns, instance), 'staging'),
    tracked('platform', hook('renamed', 'elsewhere'), ns),
  ];
  for (const object of [...made, tracked('platform', hook('new', ns), ns)]) await api.create(object);
  const names = made.slice(0, -1).map(({ metadata }) => metadata.name);

  const spec = { names, renamed: { [`${ns}-renamed`]: `${ns}-new` }, type: 'validating', settle: '0s' };
  expect(await passing(ns, [{ deleteWebhookConfigurations: spec }], AS_SHOP)).toEqual({
    ...all([`${ns}-by-name`, `${ns}-by-label`], 'deleted/selected'),
    ...all([`${ns}-theirs`, `${ns}-namesake`], 'kept/foreign'),
    [`${ns}-renamed`]: 'deleted/renamed',
  });
});

test("a selected configuration with no webhooks goes, unless it is another release's", async ({ ns }) => {
  const empty = (name: string, annotations = {}) => ({
    ...webhookConfiguration('mutating', `${ns}-${name}`, { labels: { of: ns }, annotations }),
    webhooks: [],
  });
  await api.create(empty('ours'));
  await api.create(empty('theirs', { 'meta.helm.sh/release-name': 'billing' }), { fieldManager: 'helm' });

  const plan = [{ deleteWebhookConfigurations: { selector: { of: ns }, settle: '0s' } }];
  expect(await passing(ns, plan, AS_SHOP)).toEqual({
    [`${ns}-ours`]: 'deleted/selected',
    [`${ns}-theirs`]: 'kept/foreign',
  });
});

test('"release" takes one release that spans two namespaces for one', async () => {
  const team = unique('team');
  const [first, second] = [await namespace({ labels: { team } }), await namespace({ labels: { team } })];
  const plan = [{ delete: { resources: ['deployments.apps'], release: 'shop', namespaceSelector: { team } } }];
  await app(4, first).deploy([idle('a'), idle('far', { ns: second })]);
  await api.create(idle('labelled', { ns: second, labels: { [INSTANCE]: 'shop' } }));

  const { report } = expectExit(await runPlan(first, plan), 0);

  expect(outcomes(report)).toEqual(all(['a', 'far', 'labelled'], 'deleted/selected'));
  expect(report.steps[0].warnings).toBeUndefined();
});
