import { expect } from 'vitest';
import { api, createCrd, eventually, expectExit, outcomes, runPlan, test } from '../support/index.ts';
import { leastPrivileged } from '../support/state.ts';

test("a CRD stays held while its earlier schema would drop an object's field", async ({ ns }) => {
  const { apiVersion, kind, resource, definition } = await createCrd();
  const spec = { type: 'object', properties: { a: { type: 'string' } } };
  const schema = { openAPIV3Schema: { type: 'object', properties: { spec } } };
  await api.patch(definition, { spec: { versions: [{ name: 'v1', served: true, storage: true, schema }] } });
  const set = { '/spec/versions/v1/schema/openAPIV3Schema/properties/spec/properties/b': { type: 'string' } };
  const hold = { resources: ['customresourcedefinitions.apiextensions.k8s.io'], names: [resource], set };
  const plan = [{ hold }, { restore: {} }];
  expectExit(await runPlan(ns, plan, { args: ['--event=pre-upgrade'] }), 0);
  const widget = await api.create({ apiVersion, kind, metadata: { namespace: ns, name: 'w' } });
  await eventually(async () => (await api.patch(widget, { spec: { b: 'data' } })).spec?.b === 'data');
  const kubeconfig = await leastPrivileged(ns, plan);
  const restore = () => runPlan(ns, plan, { kubeconfig, args: ['--event=post-upgrade'] });

  await eventually(async () => outcomes((await restore()).report)[resource] === 'refused/no-backup', {
    timeout: 20_000,
  });
  expect((await api.get(widget))?.spec).toEqual({ b: 'data' });

  await api.patch(widget, { spec: { b: null } });
  expect(outcomes(expectExit(await restore(), 0).report)).toEqual({ [resource]: 'restored/released' });
});

test('a held field that its type has lost is named, and keeps no other field held', async ({ ns }) => {
  const { apiVersion, kind, resource, definition } = await createCrd();
  const widget = await api.create({ apiVersion, kind, metadata: { namespace: ns, name: 'w' }, spec: { a: 1, b: 2 } });
  const plan = [
    { hold: { resources: [resource], names: ['w'], set: { '/spec/a': 0, '/spec/b': null } } },
    { restore: {} },
  ];
  expectExit(await runPlan(ns, plan, { args: ['--event=pre-upgrade'] }), 0);
  const spec = { type: 'object', properties: { a: { type: 'integer' } } };
  const schema = { openAPIV3Schema: { type: 'object', properties: { spec } } };
  await api.patch(definition, { spec: { versions: [{ name: 'v1', served: true, storage: true, schema }] } });
  await eventually(async () => (await api.patch(widget, { spec: { probe: 1 } })).spec?.probe === undefined);

  const { report } = expectExit(await runPlan(ns, plan, { args: ['--event=post-upgrade'] }), 0);

  expect([(await api.get(widget))?.spec, report.steps[0].warnings]).toEqual([
    { a: 1 },
    [expect.stringContaining('spec.b')],
  ]);
});
