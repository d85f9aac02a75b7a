// What applyCRDs does about the other releases, deployers and programs that have a part in a CRD.
import { expect } from 'vitest';
import { HELM_MAJORS } from '../support/app.ts';
import { writeFiles } from '../support/cleanup.ts';
import { applying, ownType, version, yamlOf } from '../support/definitions.ts';
import {
  api,
  eventually,
  expectExit,
  faultProxy,
  helm,
  outcomes,
  parentChart,
  podTest,
  runPlan,
  test,
} from '../support/index.ts';
import { previewFirst } from '../support/preview.ts';
import { leastPrivileged } from '../support/state.ts';

const marksOf = (name, namespace) => ({
  labels: { 'app.kubernetes.io/managed-by': 'Helm' },
  annotations: { 'meta.helm.sh/release-name': name, 'meta.helm.sh/release-namespace': namespace },
});
const WIDER = { versions: [version('v1', ['item', 'size'])] };
const OURS = { args: ['--release=shop'] };

const edition = (number) => ({ annotations: { 'gateway.networking.k8s.io/bundle-version': number } });

test("another release's or deployer's CRD is kept, even where ours could not replace it", async ({ ns }) => {
  const [newer, namesake, flux, olm, argo, later, own, unmarked] = Array.from({ length: 8 }, () => ownType());
  await Promise.all([
    newer.install({ versions: [version('v2')] }, marksOf('gateway', ns)),
    namesake.install({}, marksOf('shop', 'elsewhere')),
    api.create(flux.definition({}, { labels: { 'kustomize.toolkit.fluxcd.io/name': 'crds' } })),
    api.create(olm.definition({}, { labels: { 'olm.managed': 'true' } })),
    api.create(argo.definition(), { fieldManager: 'argocd-controller' }),
    later.install({}, edition('v1.10.0')),
    own.install({}, marksOf('shop', ns)),
    api.create(unmarked.definition({}, edition('v1.2.0')), { fieldManager: 'kubectl-create' }),
  ]);
  const foreign = [newer, namesake, flux, olm, argo, later];
  const step = applying(...[...foreign, own, unmarked].map((it) => it.definition(WIDER, edition('v1.3.0'))));

  const { report } = expectExit(await runPlan(ns, [step], OURS), 0);

  expect(outcomes(report)).toEqual({
    ...Object.fromEntries(foreign.map(({ name }) => [name, 'kept/foreign'])),
    [own.name]: 'patched/outdated',
    [unmarked.name]: 'patched/outdated',
  });
  expect(JSON.stringify(report)).toContain(`release ${ns}/gateway`);
  const namesakes = applying(namesake.definition(WIDER));
  expect(outcomes((await runPlan(ns, [namesakes])).report)).toEqual({ [namesake.name]: 'kept/foreign' });
  const waived = await runPlan(ns, [{ ...namesakes, allow: ['foreign'] }], OURS);
  expect(outcomes(waived.report)).toEqual({ [namesake.name]: 'patched/outdated' });
});

const both = (old = {}) => ({ versions: [version('v1beta1', ['item'], { storage: false, ...old }), version('v1')] });

test.for(HELM_MAJORS)(
  'a version stays served while Helm %i manages an object through it, also after a migration',
  async (major, { ns }) => {
    const type = ownType();
    await type.install({ versions: [version('v1beta1'), version('v1', ['item'], { storage: false })] });
    const deploy = (name, item) => {
      const order = { apiVersion: `${type.group}/${name}`, kind: 'Order', metadata: { name: 'a' }, item };
      return helm(major)(['upgrade', '-i', 'user', parentChart({ dependency: false, templates: [order] }), '-n', ns]);
    };
    await eventually(() => deploy('v1beta1', 'tea'));
    const unserving = { applyCRDs: { ...applying(type.definition(both({ served: false }))).applyCRDs } };
    const dropping = { applyCRDs: { ...applying(type.definition()).applyCRDs, names: [type.name] } };
    const kubeconfig = await leastPrivileged(ns, [dropping]);
    const refusal = { reason: 'in-use', message: expect.stringMatching(`release ${ns}/user.*Order ${ns}/a.*v1beta1`) };

    expect(expectExit(await runPlan(ns, [unserving]), 3).report.steps[0]).toMatchObject(refusal);
    expectExit(await runPlan(ns, [{ ...unserving, allow: ['in-use'] }], { args: ['--dry-run'] }), 0);
    expectExit(
      await runPlan(ns, [applying(type.definition(both())), { migrateStoredVersions: { names: [type.name] } }]),
      0,
    );
    expect(expectExit(await runPlan(ns, [dropping], { kubeconfig }), 3).report.steps[0]).toMatchObject(refusal);

    // Helm writes no field for this, so only its record shows the move.
    await deploy('v1', 'tea');
    expectExit(await runPlan(ns, [dropping], { args: ['--dry-run'] }), 0);

    // An entry's time is in whole seconds.
    await new Promise((resolve) => setTimeout(resolve, 1000));
    await deploy('v1', 'coffee');
    expectExit(await runPlan(ns, [dropping], { kubeconfig }), 0);
    await deploy('v1', 'cocoa');
  },
);

test('a version that managedFields name is not dropped until a migration has moved them, however late', async ({
  ns,
}) => {
  const type = ownType();
  await type.install(both());
  const order = (name, more) => ({
    apiVersion: `${type.group}/${name}`,
    kind: 'Order',
    metadata: { namespace: ns, name: 'a' },
    ...more,
  });
  await eventually(() => api.apply(order('v1beta1', { item: 'tea' }), { fieldManager: 'operator' }));
  const [dropping, migrate] = [applying(type.definition()), { migrateStoredVersions: { names: [type.name] } }];

  const [step] = expectExit(await runPlan(ns, [dropping]), 3).report.steps;
  expect(step).toMatchObject({ reason: 'in-use', message: expect.stringContaining('migrateStoredVersions') });
  // The migration's last write meets a conflict, by when nothing shows that it had work.
  const conditions = [...(await type.live()).status.conditions, { type: 'Seen', status: 'True' }];
  const proxy = await faultProxy({
    async hook({ isWrite, path }) {
      if (isWrite && path.endsWith('/status'))
        await api.patch(await type.live(), { status: { conditions } }, { subresource: 'status' });
    },
  });
  const { report } = expectExit(await runPlan(ns, [migrate, dropping], proxy), 0);
  expect(report.steps[0].objects).toMatchObject([{ outcome: 'patched', reason: 'migrated' }]);

  expect(await api.apply(order('v1', { item: 'tea' }), { fieldManager: 'other' })).toMatchObject({ item: 'tea' });
  expect(outcomes((await runPlan(ns, [migrate])).report)).toEqual({ [type.name]: 'unchanged/up-to-date' });
});

test('what a patch step or an operator has added stays, and what an earlier file brought goes', async ({ ns }) => {
  const [patched, operated, applied] = [ownType(), ownType(), ownType()];
  await Promise.all([patched, operated, applied].map((it) => it.install()));
  const service = { namespace: ns, name: 'convert', port: 443 };
  const conversion = { strategy: 'Webhook', webhook: { conversionReviewVersions: ['v1'], clientConfig: { service } } };
  const names = { kind: 'Order', plural: 'orders', shortNames: ['o'] };
  const set = { '/spec/conversion': conversion, '/spec/names/shortNames': ['o'] };
  const resources = ['customresourcedefinitions.apiextensions.k8s.io'];
  const adding = [
    { patch: { resources, names: [patched.name], set } },
    applying(applied.definition({ conversion, names })),
  ];
  expectExit(await runPlan(ns, adding), 0);
  const versions = [version('v1', ['item'], { deprecated: true })];
  await api.patch(operated.ref, { spec: { conversion, versions } }, { fieldManager: 'operator' });

  for (const spec of [WIDER, { versions: [version('v1', ['item', 'size', 'colour'])] }])
    expectExit(await runPlan(ns, [applying(...[patched, operated, applied].map((it) => it.definition(spec)))]), 0);

  expect((await patched.live()).spec).toMatchObject({ conversion, names });
  expect((await operated.live()).spec).toMatchObject({ conversion });
  const { spec, metadata } = await applied.live();
  expect([spec.conversion, spec.names.shortNames, metadata.annotations]).toEqual([
    { strategy: 'None' },
    undefined,
    undefined,
  ]);
});

test("Helm's record shows its version where the managedFields have been cleared", async ({ ns }) => {
  const type = ownType();
  await type.install(both());
  const order = { apiVersion: `${type.group}/v1beta1`, kind: 'Order', metadata: { namespace: ns, name: 'a' } };
  const chart = parentChart({ dependency: false, templates: [order] });
  writeFiles(chart, { 'crds/orders.yaml': yamlOf(type.definition(both({ served: false }))) });
  await eventually(() => helm(3)(['upgrade', '-i', 'shop', chart, '-n', ns, '--skip-crds']));
  await api.patch(order, { metadata: { managedFields: [{}] } });

  const { report } = expectExit(
    await runPlan(ns, [{ applyCRDs: {} }], { args: ['--release=shop', '--revision=1'] }),
    3,
  );

  expect(report.steps[0].message).toContain(`release ${ns}/shop manages Order ${ns}/a through v1beta1`);
});

const CALL = '{{ include "chartsweep.jobs" (dict "root" $ "values" .Values.plan) }}';

for (const major of HELM_MAJORS) {
  podTest(`Helm ${major} does not delete CRDs that move from templates/ to crds/`, async ({ ns }) => {
    const [same, marked] = [ownType(), ownType()];
    const definitions = [same.definition(), marked.definition({}, { annotations: { 'chartsweep/keep': 'true' } })];
    await helm(major)(['install', 'shop', parentChart({ dependency: false, templates: definitions }), '-n', ns]);
    const order = { apiVersion: `${same.group}/v1`, kind: 'Order', metadata: { namespace: ns, name: 'a' }, item: 'x' };
    await eventually(() => api.create(order));
    const steps = [{ applyCRDs: {} }];
    const chart = parentChart({ templates: { chartsweep: CALL }, values: { plan: { steps } } });
    writeFiles(chart, { 'crds/all.yaml': yamlOf(same.definition(), marked.definition(WIDER)) });

    const asPreviewed = await previewFirst(major, 'shop', chart, ns);
    await helm(major)(['upgrade', 'shop', chart, '-n', ns]);

    expect(await api.get(order)).toMatchObject({ item: 'x' });
    for (const { live } of [same, marked]) expect((await live()).metadata.deletionTimestamp).toBeUndefined();
    expect(await asPreviewed()).toHaveLength(2);
  });
}

podTest('a hook that names no CRD reads the objects of those in its files, and keeps their fields', async ({ ns }) => {
  const type = ownType();
  await type.install(WIDER);
  const order = { apiVersion: `${type.group}/v1`, kind: 'Order', metadata: { namespace: ns, name: 'a' }, size: 'L' };
  await eventually(() => api.create(order));
  const chart = parentChart({ templates: { chartsweep: CALL }, values: { plan: { steps: [{ applyCRDs: {} }] } } });
  writeFiles(chart, { 'crds/all.yaml': yamlOf(type.definition()) });

  const { code, stdout, stderr } = await helm(3)(['install', 'shop', chart, '-n', ns], { allowFailure: true });

  expect([code, stdout + stderr]).toEqual([1, expect.stringContaining(`Order ${ns}/a would lose /size`)]);
});
