// Custom resources whose preferred version lacks a field that the storage version has.
import { expect } from 'vitest';
import { applying, ownType } from '../support/definitions.ts';
import { api, eventually, expectExit, outcomes, runPlan, test } from '../support/index.ts';
import { leastPrivileged, undo } from '../support/state.ts';

const [TEXT, COUNT] = [{ type: 'string' }, { type: 'integer' }];
const having = (properties) => ({ type: 'object', properties });
const SCALE = { scale: { specReplicasPath: '.spec.replicas', statusReplicasPath: '.status.replicas' } };

function versionWith(name, more, storage, subresources = SCALE) {
  const lines = { type: 'array', items: having({ name: TEXT, size: TEXT, ...more }) };
  const spec = having({ item: TEXT, replicas: COUNT, lines, ...more });
  return { name, served: true, storage, subresources, schema: { openAPIV3Schema: having({ spec }) } };
}

const wide = (subresources?) => versionWith('v1beta1', { iban: TEXT }, true, subresources);
const NARROW = versionWith('v1', {}, false);
const SPEC = { item: 'tea', replicas: 2, iban: 'DE1', lines: [{ name: 'first', size: 'S', iban: 'DE2' }] };

async function scene(ns, versions = [wide(), NARROW]) {
  const type = ownType();
  await type.install({ versions });
  const order = (name, metadata = {}) => ({
    apiVersion: `${type.group}/v1beta1`,
    kind: 'Order',
    metadata: { namespace: ns, name, ...metadata },
  });
  return {
    type,
    order,
    resources: [type.name],
    create: (name, metadata = {}, spec = SPEC) => eventually(() => api.create({ ...order(name, metadata), spec })),
    specOf: async (name) => (await api.get(order(name))).spec,
  };
}

test("no edit, hold or scale-down, nor its reversal, drops a field, with only a namespace's rights", async ({ ns }) => {
  const { resources, create, specOf } = await scene(ns);
  const names = ['labelled', 'patched', 'held', 'scaled'];
  await Promise.all(names.map((name) => create(name, { labels: { name } })));
  // Once it is held, both versions show the same.
  await create('emptied', {}, { lines: SPEC.lines });
  const set = { '/spec/lines/first/size': 'L' };
  const edits = [
    { setMetadata: { resources, names: ['labelled'], labels: { team: 'a' } } },
    { patch: { resources, selector: 'name=patched', set } },
  ];
  const stops = [
    { hold: { resources, names: ['held', 'emptied'], set: { '/spec/lines': [] } } },
    { scaleDown: { resources, names: ['scaled'] } },
  ];
  const plan = [...edits, ...stops, { restore: { wait: false } }];
  const kubeconfig = await leastPrivileged(ns, plan);

  const { report } = expectExit(await runPlan(ns, plan, { kubeconfig }), 0);

  const larger = { ...SPEC, lines: [{ ...SPEC.lines[0], size: 'L' }] };
  expect(await Promise.all(names.map(specOf))).toEqual([SPEC, larger, SPEC, SPEC]);
  expect(await specOf('emptied')).toEqual({ lines: SPEC.lines });
  expectExit(await undo(ns, report.run), 0);
  expect(await Promise.all(names.map(specOf))).toEqual([SPEC, SPEC, SPEC, SPEC]);
});

test('a deletion saves every field, and neither it nor the removal of a finalizer drops one', async ({ ns }) => {
  const { resources, order, create, specOf } = await scene(ns);
  // So many are saved from one list.
  const many = Array.from({ length: 17 }, (_, index) => `many-${index}`);
  await Promise.all([...many.map((name) => create(name, { labels: { many: 'yes' } })), create('one')]);
  await create('stuck', { finalizers: ['shop.test/ours', 'shop.test/theirs'] });
  const plan = [{ delete: { resources, selector: 'many=yes' } }, { delete: { resources, names: ['one'] } }];

  const { report } = expectExit(await runPlan(ns, plan), 0);
  expectExit(await undo(ns, report.run), 0);
  const finalizers = { removeFinalizers: ['shop.test/ours'], finalizerGrace: '0s' };
  await runPlan(ns, [{ delete: { resources, names: ['stuck'], ...finalizers }, timeout: '5s' }]);

  const stuck = await api.get(order('stuck'));
  await api.patch(order('stuck'), { metadata: { finalizers: null } });
  expect([stuck.metadata.finalizers, stuck.spec]).toEqual([['shop.test/theirs'], SPEC]);
  expect([await specOf('one'), await specOf('many-3')]).toEqual([SPEC, SPEC]);
});

test('where only the narrow version can be scaled, an object that it would cut short is left running', async ({
  ns,
}) => {
  const { resources, create, specOf } = await scene(ns, [wide({}), NARROW]);
  await Promise.all([create('full'), create('plain', {}, { replicas: 2 })]);

  expectExit(await runPlan(ns, [{ scaleDown: { resources, names: ['plain'] } }]), 0);
  const { code, stdout } = await runPlan(ns, [{ scaleDown: { resources, names: ['full'] } }]);

  expect([await specOf('full'), await specOf('plain')]).toEqual([SPEC, { replicas: 0 }]);
  expect([code, stdout]).toEqual([3, expect.stringMatching(/full.*v1 lacks \/spec\/iban/)]);
});

test('a step writes through the storage version that an earlier step of the run has chosen', async ({ ns }) => {
  const { type, resources, create, specOf } = await scene(ns, [wide()]);
  await create('a');
  const plan = [
    { ...applying(type.definition({ versions: [wide(), NARROW] })), allow: ['no-backup'] },
    { setMetadata: { resources, all: true, labels: { team: 'a' } } },
  ];

  expect(outcomes(expectExit(await runPlan(ns, plan), 0).report).a).toBe('patched/selected');
  expect(await specOf('a')).toEqual(SPEC);
});
