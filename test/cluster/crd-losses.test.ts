import { expect } from 'vitest';
import { applying, ownType, version } from '../support/definitions.ts';
import { api, eventually, expectExit, outcomes, runPlan, test } from '../support/index.ts';
import { leastPrivileged, undo } from '../support/state.ts';

test('a migration that would drop a field of an object is refused before any write, unless it is allowed', async ({
  ns,
}) => {
  const type = ownType();
  const old = version('v1', ['item', 'iban', 'unused']);
  const movingTo = (fields, served = true) => ({
    ...applying(type.definition({ versions: [{ ...old, served, storage: false }, version('v2', fields)] })),
    allow: ['no-backup'],
  });
  await type.install({ versions: [old] });
  const order = { apiVersion: `${type.group}/v1`, kind: 'Order', metadata: { name: 'a' }, item: 'x', iban: 'DE1' };
  await eventually(() => api.request('POST', type.path('v1', ns), order));
  const migrate = { migrateStoredVersions: { names: [type.name] } };
  const dry = (...plan) => runPlan(ns, plan, { args: ['--dry-run'] });

  const { report } = expectExit(await runPlan(ns, [movingTo(['item']), migrate]), 3);

  expect(report.steps[1]).toMatchObject({ reason: 'no-backup' });
  expect(report.steps[1].message).toContain(`Order ${ns}/a would lose /iban, which v2 lacks`);
  expect((await type.live()).status.storedVersions).toEqual(['v1']);
  const unserved = expectExit(await dry(movingTo(['item'], false), migrate), 3);
  expect(unserved.report.steps[1].message).toContain('v1 is not served');
  expectExit(await dry(movingTo(['item']), { ...migrate, allow: ['no-backup'] }), 0);

  // No object has the field that goes.
  expectExit(await runPlan(ns, [movingTo(['item', 'iban']), migrate]), 0);
  expect(await api.request('GET', `${type.path('v2', ns)}/a`)).toMatchObject({ iban: 'DE1' });
});

const earlier = (fields) => version('v1', fields, { storage: false });
const open = { schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } } };
const webhook = (namespace) => ({
  strategy: 'Webhook',
  webhook: { conversionReviewVersions: ['v1'], clientConfig: { service: { namespace, name: 'convert' } } },
});

async function withOrder(ns, spec = { versions: [version('v1', ['item', 'iban', 'unused'])] }) {
  const type = ownType();
  await type.install(spec);
  const order = { apiVersion: `${type.group}/v1`, kind: 'Order', metadata: { name: 'a' }, item: 'x', iban: 'DE1' };
  await eventually(() => api.request('POST', type.path('v1', ns), order));
  return type;
}

test('a definition that would drop a field of an object is refused, unless it is allowed', async ({ ns }) => {
  const [type, schemaless] = await Promise.all([withOrder(ns), withOrder(ns, { versions: [version('v1', [], open)] })]);
  const before = await type.live();
  const cases = [
    [type, [version('v1')], 'v1'],
    [type, [earlier(['item', 'iban']), version('v2')], 'v2'],
    [type, [earlier(['item']), version('v2', ['item', 'iban'])], 'v1'],
    // kubectl would write through v2, although nothing is stored in it.
    [type, [version('v1', ['item', 'iban']), version('v2', ['item'], { storage: false })], 'v2'],
    [schemaless, [version('v1')], 'v1'],
  ];
  for (const [{ definition }, versions, lacking] of cases) {
    const [step] = expectExit(await runPlan(ns, [applying(definition({ versions }))]), 3).report.steps;
    expect(step.reason).toBe('no-backup');
    expect(step.message).toContain(`Order ${ns}/a would lose /iban, which ${lacking} lacks. No backup can`);
  }
  expect(await type.live()).toEqual(before);

  // No object has the field that goes, and the narrow version is neither stored nor preferred.
  const harmless = [version('v1', ['item', 'iban']), version('v2beta1', ['item'], { storage: false })];
  const { report } = expectExit(await runPlan(ns, [applying(type.definition({ versions: harmless }))]), 0);
  expect(report.steps[0].warnings).toBeUndefined();
  const allowed = expectExit(await runPlan(ns, [{ ...applying(type.definition()), allow: ['no-backup'] }]), 0);
  expect(outcomes(allowed.report)).toEqual({ [type.name]: 'patched/outdated' });
});

test('with the derived RBAC a smaller schema needs names, and is then judged by the objects', async ({ ns }) => {
  const type = await withOrder(ns);
  const before = await type.live();
  const keeping = (fields, names?) => [
    { applyCRDs: { ...applying(type.definition({ versions: [version('v1', fields)] })).applyCRDs, names } },
  ];
  const blind = { kubeconfig: await leastPrivileged(ns, keeping([]), 'blind') };
  const named = { kubeconfig: await leastPrivileged(ns, keeping([], [type.name]), 'named') };

  const [unread] = expectExit(await runPlan(ns, keeping(['item']), blind), 3).report.steps;
  const [read] = expectExit(await runPlan(ns, keeping(['item'], [type.name]), named), 3).report.steps;

  expect(unread).toMatchObject({ reason: 'no-backup', message: expect.stringMatching(/v1 lacks \/iban.*"names"/) });
  expect(read.message).toContain(`Order ${ns}/a would lose /iban`);
  expect(await type.live()).toEqual(before);
  expectExit(await runPlan(ns, keeping(['item', 'iban'], [type.name]), named), 0);
  const { report } = expectExit(await runPlan(ns, keeping(['item', 'iban', 'size']), blind), 0);

  const undone = expectExit(await undo(ns, report.run, [], blind), 3);
  expect(outcomes(undone.report)).toEqual({ [type.name]: 'refused/no-backup' });
});

test('undo does not take away a field that the run added while an object has it', async ({ ns }) => {
  const type = await withOrder(ns, { versions: [version('v1')] });
  const wider = applying(type.definition({ versions: [version('v1', ['item', 'iban'])] }));
  const { run } = expectExit(await runPlan(ns, [wider]), 0).report;
  const order = { apiVersion: `${type.group}/v1`, kind: 'Order', namespace: ns, name: 'a' };
  await eventually(async () => 'iban' in (await api.patch(order, { iban: 'DE1' })));

  const { report } = expectExit(await undo(ns, run), 3);

  expect(outcomes(report)).toEqual({ [type.name]: 'refused/no-backup' });
  expect(await api.get(order)).toMatchObject({ iban: 'DE1' });
  await api.patch(order, { iban: null });
  expect(outcomes(expectExit(await undo(ns, run), 0).report)).toEqual({ [type.name]: 'patched/reverted' });
});

const withSchema = (name, properties, more = {}) =>
  version(name, [], { schema: { openAPIV3Schema: { type: 'object', properties, ...more } } });
const TEXT = { type: 'string' };

test('a default is no loss, so undo can take back a field that has one', async ({ ns }) => {
  const type = await withOrder(ns, { versions: [version('v1')] });
  const tuning = { type: 'object', default: {}, properties: { mode: { ...TEXT, default: 'fast' } } };
  const wider = applying(type.definition({ versions: [withSchema('v1', { item: TEXT, tuning })] }));
  const { run } = expectExit(await runPlan(ns, [wider]), 0).report;
  const order = { apiVersion: `${type.group}/v1`, kind: 'Order', namespace: ns, name: 'a' };
  await eventually(async () => (await api.patch(order, { tuning: { mode: 'slow' } })).tuning?.mode === 'slow');
  expectExit(await undo(ns, run), 3);

  expect(await api.patch(order, { tuning: null })).toMatchObject({ tuning: { mode: 'fast' } });

  expect(outcomes(expectExit(await undo(ns, run), 0).report)).toEqual({ [type.name]: 'patched/reverted' });
});

test('a loss that was allowed once does not refuse the next definition, but a further loss does', async ({ ns }) => {
  const type = await withOrder(ns);
  const storing = (properties) =>
    applying(type.definition({ versions: [earlier(['item', 'iban']), withSchema('v2', properties)] }));
  expectExit(await runPlan(ns, [{ ...storing({ item: TEXT }), allow: ['no-backup'] }]), 0);

  const described = expectExit(
    await runPlan(ns, [storing({ item: { ...TEXT, description: 'What was ordered.' } })]),
    0,
  );
  const narrower = expectExit(await runPlan(ns, [storing({ other: TEXT })]), 3);

  expect(described.report.steps[0].warnings).toBeUndefined();
  expect(narrower.report.steps[0].message).toContain(`Order ${ns}/a would lose /item, which v2 lacks`);
});

test('a narrow version that was only preferred cannot become the storage version unnoticed', async ({ ns }) => {
  const wide = ['item', 'iban'];
  const type = await withOrder(ns, { versions: [version('v1', wide), version('v2', ['item'], { storage: false })] });

  const plan = [applying(type.definition({ versions: [earlier(wide), version('v2')] }))];

  expect(expectExit(await runPlan(ns, plan), 3).report.steps[0].message).toContain('would lose /iban, which v2 lacks');
});

test('an account that cannot read the objects is refused when an unknown field gets a schema', async ({ ns }) => {
  const type = await withOrder(ns, { versions: [version('v1', [], open)] });
  const db = { type: 'object', properties: { host: TEXT } };
  const typed = withSchema('v1', { item: TEXT, db }, open.schema.openAPIV3Schema);
  const plan = [applying(type.definition({ versions: [typed] }))];

  const { report } = expectExit(await runPlan(ns, plan, { kubeconfig: await leastPrivileged(ns, plan) }), 3);

  expect(report.steps[0].message).toContain(`${type.name}: v1 lacks /db/*,`);
});

test('a conversion webhook is removed only if the objects can be read', async ({ ns }) => {
  const type = ownType();
  const versions = [version('v1'), version('v2', ['item'], { storage: false })];
  await type.install({ versions, conversion: webhook(ns) });
  const plan = [applying(type.definition({ versions }))];

  const { report } = expectExit(await runPlan(ns, plan, { kubeconfig: await leastPrivileged(ns, plan) }), 3);

  expect(report.steps[0].message).toMatch(/conversion webhook.*"names"/);
  expect(outcomes(expectExit(await runPlan(ns, plan), 0).report)).toEqual({ [type.name]: 'patched/outdated' });
});

test('a null is lost in a field that is no longer nullable, and so is a field that only its writer knew', async ({
  ns,
}) => {
  const properties = { item: TEXT, iban: TEXT, note: { ...TEXT, nullable: true } };
  const defining = (stored, older) => ({
    versions: [withSchema('v1', stored), { ...withSchema('v1beta1', older), storage: false }],
  });
  const type = await withOrder(ns, defining(properties, properties));
  const order = { apiVersion: `${type.group}/v1beta1`, kind: 'Order', metadata: { namespace: ns, name: 'b' } };
  await api.create({ ...order, iban: 'DE2', note: null });
  const { iban: _, ...withoutIban } = properties;

  for (const [spec, loss] of [
    [defining({ ...properties, note: TEXT }, properties), '/note, which v1 lacks'],
    [defining(properties, withoutIban), '/iban, which v1beta1 lacks'],
  ]) {
    const [step] = expectExit(await runPlan(ns, [applying(type.definition(spec))]), 3).report.steps;
    expect(step.message).toContain(`${type.name}: Order ${ns}/b would lose ${loss}`);
  }
});

test('after a migration the old version can go: server-side applies still work, and owners keep their fields', async ({
  ns,
}) => {
  const [type, fields] = [ownType(), ['item', 'iban', 'size']];
  await type.install({ versions: [version('v1', fields)] });
  const order = (name, more = {}) => ({
    apiVersion: `${type.group}/${name}`,
    kind: 'Order',
    metadata: { namespace: ns, name: 'a' },
    ...more,
  });
  const define = async (...versions) => expectExit(await runPlan(ns, [applying(type.definition({ versions }))]), 0);
  await eventually(() => api.apply(order('v1', { item: 'x' }), { fieldManager: 'chart' }));
  await api.patch(order('v1'), { iban: 'DE1' }, { fieldManager: 'operator' });
  await define(earlier(fields), version('v2', fields));
  await eventually(() => api.patch(order('v2'), { size: 'L' }, { fieldManager: 'operator' }));
  const plan = [{ migrateStoredVersions: { names: [type.name] } }];

  const { report } = expectExit(await runPlan(ns, plan, { kubeconfig: await leastPrivileged(ns, plan) }), 0);

  const { managedFields } = (await api.get(order('v2'))).metadata;
  expect(managedFields.map((it) => [it.manager, it.apiVersion, Object.keys(it.fieldsV1).sort()])).toEqual([
    ['chart', `${type.group}/v2`, ['f:item']],
    ['operator', `${type.group}/v2`, ['f:iban', 'f:size']],
  ]);
  expect(outcomes(expectExit(await undo(ns, report.run), 0).report)).toEqual({ [type.name]: 'unchanged/migrated' });
  await define(version('v2', fields));
  await eventually(async () => (await api.request('GET', `/apis/${type.group}`)).versions.length === 1);
  const applied = await api.apply(order('v2', { item: 'y' }), { fieldManager: 'chart' });
  expect(applied).toMatchObject({ item: 'y', iban: 'DE1', size: 'L' });
});

test('a patch or a hold of a schema, and the undo of a patch, are judged like a new definition', async ({ ns }) => {
  const type = await withOrder(ns);
  const setting = (field, value) => ({
    resources: ['customresourcedefinitions.apiextensions.k8s.io'],
    names: [type.name],
    set: { [`/spec/versions/v1/schema/openAPIV3Schema/properties/${field}`]: value },
  });
  const dropping = [{ patch: setting('iban', null) }];
  const kubeconfig = await leastPrivileged(ns, dropping);
  for (const result of [
    await runPlan(ns, [{ hold: setting('iban', null) }]),
    await runPlan(ns, dropping, { kubeconfig }),
  ]) {
    expect(expectExit(result, 3).report.steps[0]).toMatchObject({
      reason: 'no-backup',
      message: expect.stringContaining(`Order ${ns}/a would lose /iban`),
    });
  }
  expectExit(await runPlan(ns, [{ patch: setting('unused', null) }], { kubeconfig }), 0);

  const { report } = expectExit(await runPlan(ns, [{ patch: setting('note', { type: 'string' }) }]), 0);
  const order = { apiVersion: `${type.group}/v1`, kind: 'Order', namespace: ns, name: 'a' };
  await eventually(async () => 'note' in (await api.patch(order, { note: 'urgent' })));
  expect(outcomes(expectExit(await undo(ns, report.run), 3).report)).toEqual({ [type.name]: 'refused/no-backup' });
  expect(await api.get(order)).toMatchObject({ iban: 'DE1', note: 'urgent' });
});
