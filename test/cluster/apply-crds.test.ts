import { brotliCompressSync, gzipSync } from 'node:zlib';
import { expect } from 'vitest';
import { certificate } from '../support/certificates.ts';
import { applying, ownType, version, yamlOf } from '../support/definitions.ts';
import {
  api,
  chartsweep,
  deployment,
  eventually,
  expectExit,
  faultProxy,
  hasCondition,
  objectWrites,
  outcomes,
  replicasOf,
  runArgs,
  runPlan,
  runThoroughly,
  startChartsweep,
  tempFile,
  test,
  unique,
} from '../support/index.ts';
import { configMap, contentOf, leastPrivileged, stateOf, undo } from '../support/state.ts';
import { commandsIn, sweep } from '../support/strikes.ts';
import { undoThoroughly } from '../support/undo-thoroughly.ts';

const managersOf = (live) => live.metadata.managedFields.filter((it) => !it.subresource).map((it) => it.manager);
const twoVersions = { versions: [version('v1', ['item'], { storage: false }), version('v2')] };

test('CRDs are created and updated with the derived RBAC, and undo brings the earlier definition back', async ({
  ns,
}) => {
  const [old, fresh, unnamed] = [ownType(), ownType(), ownType()];
  const names = { kind: 'Order', plural: 'orders' };
  const before = await old.install(
    { names: { ...names, shortNames: ['gone'] } },
    { labels: { edition: '1', mine: 'yes' } },
  );
  // The server stores none of these empty values, and a second run must still find nothing to do.
  const empty = { deprecated: false, additionalPrinterColumns: [], subresources: { status: {}, scale: null } };
  const updated = old.definition(
    { versions: [version('v1', ['item', 'size'], empty)] },
    { labels: { edition: '2', new: 'yes' } },
  );
  const files = [
    tempFile('old.yaml.br', brotliCompressSync(yamlOf({ ...updated, status: { storedVersions: [] } }))),
    tempFile('new.yaml.gz', gzipSync(yamlOf(fresh.definition(), unnamed.definition(), configMap(ns, 'stowaway')))),
  ];
  const plan = [{ applyCRDs: { files, names: [old.name, fresh.name] } }];

  const { report } = expectExit(await runThoroughly(ns, plan, { kubeconfig: await leastPrivileged(ns, plan) }), 0);

  expect(outcomes(report)).toEqual({ [old.name]: 'patched/outdated', [fresh.name]: 'created/missing' });
  expect(report.steps[0].warnings).toEqual([expect.stringContaining('left out: a ConfigMap in')]);
  expect([await unnamed.live(), await api.get(configMap(ns, 'stowaway'))]).toEqual([undefined, undefined]);
  expect(hasCondition(await fresh.live(), 'Established')).toBe(true);
  const live = await old.live();
  expect(live.spec.versions[0].schema.openAPIV3Schema.properties).toHaveProperty('size');
  expect(live.spec.names).not.toHaveProperty('shortNames');
  expect(live.metadata.labels).toEqual({ edition: '2', mine: 'yes', new: 'yes' });
  expect([managersOf(live), managersOf(await fresh.live())]).toEqual([['helm'], ['chartsweep-crds']]);

  const { real } = await undoThoroughly(ns, report.run);
  expect(real).toEqual({ [old.name]: 'patched/reverted', [fresh.name]: 'kept/irreversible' });
  expect(contentOf(await old.live())).toEqual(contentOf(before));
  expect(await fresh.live()).toBeDefined();
});

test('an invalid definition is refused before any write, though somebody has just written to the CRD', async ({
  ns,
}) => {
  const type = ownType();
  const live = await type.install();
  const proxy = await faultProxy({
    async hook({ query }) {
      if (query.dryRun) await api.patch(live, { metadata: { labels: { seen: unique('by') } } });
    },
  });
  const untyped = { schema: { openAPIV3Schema: { type: 'object', properties: { item: {} } } } };
  const plan = [applying(type.definition({ versions: [version('v1', [], untyped)] }))];

  const { report } = expectExit(await runPlan(ns, plan, { ...proxy, args: ['--dry-run'] }), 3);

  expect(report.steps[0].reason).toBe('invalid');
});

test('a definition that cannot be applied refuses the whole run before any write', async ({ ns }) => {
  const [type, bystander] = [ownType(), ownType()];
  const before = await type.install();
  const web = await api.create(deployment(ns, 'web', { paused: true, replicas: 2 }));
  const proxy = await faultProxy();
  const untyped = { schema: { openAPIV3Schema: { type: 'object', properties: { item: {} } } } };
  const cases = [
    [{ scope: 'Cluster' }, 'scope', 'its scope is Namespaced, and cannot become Cluster'],
    [{ versions: [version('v2')] }, 'stored-version', /stored as v1.*stores in another version.*migrateStoredVersions/],
    [{ versions: [version('v1', [], untyped)] }, 'invalid', /properties\[item\]\.type: Required value/],
    [{ versions: [version('v1', [], { subresource: {} })] }, 'invalid', /subresource\b/],
    [{ versions: 'v1' }, 'bad-file', 'spec.versions must be Array'],
  ];
  for (const [spec, reason, message] of cases) {
    const plan = [{ scaleDown: { names: ['web'] } }, applying(bystander.definition(), type.definition(spec))];
    expectExit(await runPlan(ns, plan, { args: ['--dry-run'] }), 3);
    const { report, stderr } = expectExit(await runPlan(ns, plan, proxy), 3);
    expect(report.steps[1]).toMatchObject({ reason, message: expect.stringMatching(message) });
    expect(stderr).not.toMatch(/answered 500.*Trying again/);
  }
  const { files } = applying(type.definition()).applyCRDs;
  for (const [step, reason, message] of [
    [{ applyCRDs: { files, names: [bystander.name] } }, 'empty', `no CRD named ${bystander.name}`],
    [applying(configMap(ns, 'only')), 'empty', 'have no CRD.'],
    [{ applyCRDs: { files: [`${files[0]}.missing`] } }, 'bad-file', 'there is no such file'],
    [{ applyCRDs: {} }, 'empty', 'no Helm record of release shop'],
  ]) {
    const { report } = expectExit(await runPlan(ns, [step], { ...proxy, args: ['--release=shop'] }), 3);
    expect(report.steps[0]).toMatchObject({ reason, message: expect.stringContaining(message) });
  }

  expect(objectWrites(proxy.writes())).toEqual([]);
  expect(contentOf(await type.live())).toEqual(contentOf(before));
  expect([await bystander.live(), await replicasOf(web)]).toEqual([undefined, 2]);
});

test('undo names a label that it leaves, since someone has changed it', async ({ ns }) => {
  const type = ownType();
  await type.install({}, { labels: { edition: '1', team: 'a' } });
  const newer = type.definition(
    { versions: [version('v1', ['item', 'size'])] },
    { labels: { edition: '2', team: 'b' } },
  );
  const { run } = expectExit(await runPlan(ns, [applying(newer)]), 0).report;
  await api.patch(type.ref, { metadata: { labels: { edition: 'mine' } } });

  const first = expectExit(await undo(ns, run), 0).report;
  const second = expectExit(await undo(ns, run), 0).report;

  expect(first.steps[0].warnings).toEqual([expect.stringContaining(`${type.name}: /metadata/labels/edition stays`)]);
  expect((await type.live()).metadata.labels).toEqual({ edition: 'mine', team: 'a' });
  expect(outcomes(second)).toEqual({ [type.name]: 'unchanged/changed-since' });
});

test('an injected CA bundle is kept, by undo too, and a conversion webhook that the file drops goes', async ({
  ns,
}) => {
  const type = ownType();
  const [first, second, own] = await Promise.all([1, 2, 3].map(async () => btoa((await certificate()).cert)));
  // With a single version the webhook is never called.
  const converting = (caBundle, ...fields) => ({
    versions: [version('v1', fields)],
    conversion: {
      strategy: 'Webhook',
      webhook: {
        conversionReviewVersions: ['v1'],
        clientConfig: { service: { namespace: ns, name: 'convert' }, caBundle },
      },
    },
  });
  const inject = (caBundle) =>
    api.patch(
      type.ref,
      { spec: { conversion: { webhook: { clientConfig: { caBundle } } } } },
      { fieldManager: 'cainjector' },
    );
  const bundle = async () => (await type.live()).spec.conversion.webhook.clientConfig.caBundle;
  const apply = async (spec) => expectExit(await runPlan(ns, [applying(type.definition(spec))]), 0).report;

  await apply(converting('Cg==', 'a'));
  expect(await bundle()).toBeUndefined();
  await inject(first);
  expect(outcomes(await apply(converting('Cg==', 'a')))).toEqual({ [type.name]: 'unchanged/up-to-date' });
  const { run } = await apply(converting(own, 'a', 'b'));
  expect(await bundle()).toBe(first);

  await inject(second);
  expect(outcomes(expectExit(await undo(ns, run), 0).report)).toEqual({ [type.name]: 'patched/reverted' });
  expect((await type.live()).spec).toMatchObject(converting(second, 'a'));

  await apply({});
  expect((await type.live()).spec.conversion).toEqual({ strategy: 'None' });
  expect(outcomes(expectExit(await undo(ns, run), 0).report)).toEqual({ [type.name]: 'unchanged/changed-since' });
});

test('a marked CRD is kept, and one whose names are taken fails the step', async ({ ns }) => {
  const marked = ownType();
  const before = await marked.install({}, { annotations: { 'chartsweep/keep': 'true' } });
  const rival = ownType('Rival', marked.group);
  const plan = [
    applying(marked.definition(twoVersions), rival.definition({ names: { kind: 'Order', plural: 'rivals' } })),
  ];

  const { report } = expectExit(await runPlan(ns, plan), 1);

  expect(outcomes(report)).toEqual({ [marked.name]: 'kept/keep', [rival.name]: 'failed/not-established' });
  expect(report.steps[0].message).toContain('already in use');
  expect((await marked.live()).spec).toEqual(before.spec);
});

test('a CRD that is being deleted is created again once it has gone', async ({ ns }) => {
  const type = ownType();
  const old = await type.install({}, { finalizers: ['shop.test/hold'] });
  const release = () => api.patch(type.ref, { metadata: { finalizers: null } });
  await api.remove(old);
  const program = startChartsweep(runArgs(ns), { plan: [applying(type.definition())] });

  await program.waitForLog('it is being deleted').finally(release);

  expect(outcomes(expectExit(await program.result, 0).report)).toEqual({ [type.name]: 'created/missing' });
  expect((await type.live()).metadata.uid).not.toBe(old.metadata.uid);
});

async function withOrders(type, ...namespaces) {
  await type.install();
  const order = (name) => ({ apiVersion: `${type.group}/v1`, kind: 'Order', metadata: { name }, item: name });
  for (const [index, namespace] of namespaces.entries())
    await eventually(() => api.request('POST', type.path('v1', namespace), order(`order-${index}`)));
}
const itemsOf = async (type, apiVersion) =>
  (await eventually(() => api.request('GET', type.path(apiVersion)))).items.map(({ item }) => item).sort();

test('one run moves to a new storage version, rewrites the objects of every namespace, and drops the old one', async ({
  ns,
}) => {
  const [type, missing] = [ownType(), ownType()];
  await withOrders(type, ns, ns, 'kube-public');
  const plan = [
    applying(type.definition(twoVersions)),
    { migrateStoredVersions: { names: [type.name, missing.name] } },
    applying(type.definition({ versions: [version('v2')] })),
    { setMetadata: { resources: [type.name], names: ['order-0'], labels: { seen: 'yes' } } },
  ];
  const kubeconfig = await leastPrivileged(ns, plan);
  const proxy = await faultProxy({ kubeconfig });
  const eachStep = ({ report }) => report.steps.map((step) => outcomes({ steps: [step] }));

  const dry = expectExit(await runPlan(ns, plan, { ...proxy, args: ['--dry-run'] }), 0);
  expect(proxy.writes()).toEqual([]);
  const real = expectExit(await runPlan(ns, plan, proxy), 0);

  expect(eachStep(real)).toEqual([
    { [type.name]: 'patched/outdated' },
    { [type.name]: 'patched/migrated', [missing.name]: 'absent/not-found' },
    { [type.name]: 'patched/outdated' },
    { 'order-0': 'patched/selected' },
  ]);
  expect(eachStep(dry)).toEqual(eachStep(real));
  expect(real.report.steps[1].warnings).toEqual([expect.stringContaining(`${missing.name} is not installed`)]);
  expect((await type.live()).status.storedVersions).toEqual(['v2']);
  // An object that was still stored as v1 would make this list fail.
  expect(await itemsOf(type, 'v2')).toEqual(['order-0', 'order-1', 'order-2']);

  const refused = expectExit(await undo(ns, real.report.run), 3);
  expect(outcomes(refused.report)).toEqual({ [type.name]: 'refused/stored-version', 'order-0': 'patched/reverted' });
});

test('the old version stays listed while any object has not been rewritten', async ({ ns }) => {
  const type = ownType();
  await withOrders(type, ns, ns);
  await api.patch(type.ref, { spec: twoVersions });
  const plan = [{ migrateStoredVersions: { names: [type.name] } }];
  const proxy = await faultProxy();

  for (const [fails, status, message] of [
    [({ method, path }) => method === 'PATCH' && path.endsWith('/order-1'), 400, `"order-1" in namespace ${ns}`],
    [({ method, path }) => method === 'PATCH' && path.endsWith('/order-1'), 404, 'order-1'],
    [({ path }) => path === type.path('v2'), 404, `list ${type.name}`],
  ]) {
    proxy.hook = (request) => (fails(request) ? { status } : 'pass');
    expect(expectExit(await runPlan(ns, plan, proxy), 1).report.steps[0].message).toContain(message);
    expect((await type.live()).status.storedVersions).toEqual(['v1', 'v2']);
  }

  await api.patch(type.ref, { spec: { versions: twoVersions.versions.map((it) => ({ ...it, served: false })) } });
  expect(expectExit(await runPlan(ns, plan), 3).report.steps[0].reason).toBe('not-served');
  await api.patch(type.ref, { spec: twoVersions });

  // Someone makes v1 the storage version again, just before the last write.
  proxy.hook = async ({ path }) => {
    if (!path.endsWith('/status')) return;
    proxy.hook = undefined;
    await api.patch(type.ref, { spec: { versions: [version('v1'), version('v2', ['item'], { storage: false })] } });
  };
  expectExit(await runPlan(ns, plan, proxy), 0);
  await api.patch(type.ref, { spec: { versions: [version('v1')] } });
  expect(await itemsOf(type, 'v1')).toEqual(['order-0', 'order-1']);
});

/** A scene for the sweeps. A CRD is slow to delete, so `reset` puts the one that there is back. */
async function sceneOf(ns, steps, reset) {
  const scene = { ns, steps, neutral: (name) => name, proxy: faultProxy };
  scene.reset = async () => {
    await Promise.all((await stateOf(ns)).map((it) => api.remove(it)));
    await reset();
  };
  return { scene, ...(await commandsIn(scene)) };
}
const everyAnswer = { by: 'losing the answer', strikes: () => true };

test('an update that is killed after any write, or loses every answer, is finished and undone', {
  timeout: 600_000,
}, async ({ ns }) => {
  const [type, fresh] = [ownType(), ownType()];
  const before = await type.install();
  const spec = { versions: [version('v1', ['item', 'size'])] };
  const { scene, run, undo } = await sceneOf(
    ns,
    [applying(type.definition(spec, { labels: { new: 'yes' } }))],
    () => {},
  );
  const expectState = async (wanted) => {
    const live = await type.live();
    expect([live.spec.versions, managersOf(live)]).toEqual([wanted.versions, ['helm']]);
  };
  const twice = Array(2).fill(`PATCH customresourcedefinitions/${type.name}`);

  const covered = await sweep(scene, async (striker) => {
    const killed = await run(striker);
    const rerun = await run();
    await expectState(spec);
    for (const result of [rerun, killed]) if (result.undoable) await undo(result);
    await expectState(before.spec);
  });
  expect(covered).toEqual(twice);

  const coveredInUndo = await sweep(scene, async (striker) => {
    const done = await run();
    if ((await undo(done, striker)).signal) await undo(done);
    await expectState(before.spec);
  });
  expect(coveredInUndo).toEqual(twice);

  scene.steps.push(applying(fresh.definition()));
  const done = await run(everyAnswer);
  expect(outcomes(done.report)).toEqual({ [type.name]: 'patched/outdated', [fresh.name]: 'created/missing' });
  await expectState(spec);
  expect(outcomes((await undo(done, everyAnswer)).report)[type.name]).toBe('patched/reverted');
  expect(contentOf(await type.live())).toEqual(contentOf(before));
});

test('a migration that is killed after any write, or loses every answer, strands no object', {
  timeout: 600_000,
}, async ({ ns }) => {
  const type = ownType();
  await withOrders(type, ns);
  // Each round stores in a new version, and the one before is then dropped.
  let number = 1;
  const advance = () =>
    api.patch(type.ref, {
      spec: { versions: [version(`v${number}`, ['item'], { storage: false }), version(`v${++number}`)] },
    });
  const { scene, run } = await sceneOf(ns, [{ migrateStoredVersions: { names: [type.name] } }], advance);
  await advance();
  const expectMigrated = async () => {
    await api.patch(type.ref, { spec: { versions: [version(`v${number}`)] } });
    expect(await itemsOf(type, `v${number}`)).toEqual(['order-0']);
  };

  const covered = await sweep(scene, async (striker) => {
    if ((await run(striker)).signal) await run();
    await expectMigrated();
  });
  expect(covered).toEqual([
    `PATCH customresourcedefinitions/${type.name}/status`,
    'PATCH orders/order-0',
    'PATCH orders/order-0',
  ]);

  await scene.reset();
  expect(outcomes((await run(everyAnswer)).report)).toEqual({ [type.name]: 'patched/migrated' });
  await expectMigrated();
});

test('a step with no files needs a release', async ({ ns }) => {
  const { code, stderr } = await chartsweep(['run', '-n', ns], { plan: [{ applyCRDs: {} }] });
  expect([code, stderr]).toEqual([2, expect.stringContaining('Pass --release, or give the step "files"')]);
});
