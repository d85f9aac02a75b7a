import { expect } from 'vitest';
import { app, idle } from '../support/app.ts';
import { api, expectExit, outcomes, runPlan, test } from '../support/index.ts';

const record = (revision) => `sh.helm.release.v1.shop.v${revision}`;

test.for([
  ['Secret', 'secret'],
  ['ConfigMap', 'configmap'],
])("a step that does not ask for Helm's records in a %s leaves them alone", async ([kind, driver], { ns }) => {
  const shop = app(3, ns, 'shop', { HELM_DRIVER: driver });
  for (const name of ['one', 'two', 'three', 'four']) await shop.deploy([idle(name)]);
  const resources = [`${driver}s`];
  const records = () => api.list('v1', kind, { namespace: ns, labelSelector: 'owner=helm' });
  const before = await records();
  const run = async (...steps) => {
    const plan = steps.map((step) => ({ ...step, allow: ['no-backup', 'foreign'] }));
    return expectExit(await runPlan(ns, plan), 0).report;
  };
  await api.create({ apiVersion: 'v1', kind, metadata: { namespace: ns, name: 'mine', labels: { name: 'shop' } } });

  const { steps } = await run(
    { setMetadata: { resources, all: true, labels: { owner: 'team-web' } } },
    { patch: { resources, selector: 'owner!=nobody', set: { '/metadata/labels/status': 'checked' } } },
    { prune: { resources, selector: 'name=shop', wanted: ['mine'] } },
    { delete: { resources, selector: { name: 'shop' } } },
    { delete: { resources, selector: 'status in (deployed,retired)' } },
  );

  for (const step of steps) expect(outcomes({ steps: [step] })).toMatchObject({ [record(4)]: 'kept/helm-record' });
  expect(outcomes({ steps: [steps[3]] }).mine).toBe('deleted/selected');
  expect(steps[3].warnings).toEqual([expect.stringContaining('(helm-record)')]);
  expect(await records()).toEqual(before);

  await run(
    { delete: { resources, names: [record(1)] } },
    { delete: { resources, selector: 'owner=helm,version=2' } },
    { delete: { resources, selector: 'status in (superseded,failed)' } },
  );
  expect((await records()).map(({ metadata }) => metadata.name)).toEqual([record(4)]);
  await run({ delete: { resources, selector: 'name=shop,status=deployed' } });
  expect(await records()).toEqual([]);
});
