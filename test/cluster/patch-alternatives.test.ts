// Fields of which an object may have only one, such as a probe's handlers.
import { expect } from 'vitest';
import { app, idle } from '../support/app.ts';
import { api, expectExit, runPlan, test } from '../support/index.ts';

const MAIN = '/spec/template/spec/containers/main';

const web = idle('web', {
  container: { readinessProbe: { httpGet: { port: 80 } }, env: [{ name: 'MODE', value: 'a' }] },
  pod: { volumes: [{ name: 'cache', emptyDir: {} }] },
  spec: { strategy: { rollingUpdate: { maxSurge: 1 } } },
});

const set = {
  [`${MAIN}/readinessProbe/httpGet`]: null,
  [`${MAIN}/readinessProbe/tcpSocket`]: { port: 80 },
  [`${MAIN}/readinessProbe/periodSeconds`]: 3,
  [`${MAIN}/env/MODE`]: { name: 'MODE', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
  '/spec/template/spec/volumes/cache': { name: 'cache', configMap: { name: 'cache' } },
  '/spec/strategy/type': 'Recreate',
};
const plan = [{ patch: { resources: ['deployments.apps'], names: ['web'], set } }];

test("Helm 4's next upgrade puts the chart's choice back in place of a patch's, and keeps the rest", async ({ ns }) => {
  await app(4, ns).deploy([web]);
  const before = (await api.get(idle('web', { ns }))).spec;
  expect(expectExit(await runPlan(ns, plan), 0).report.steps[0].warnings).toBeUndefined();

  await app(4, ns).deploy([web]);

  before.template.spec.containers[0].readinessProbe.periodSeconds = 3;
  expect((await api.get(idle('web', { ns }))).spec).toEqual(before);
});

test('a patch warns that a client-side upgrade would put its choice beside the new one', async ({ ns }) => {
  await api.create({ ...web, metadata: { ...web.metadata, namespace: ns } }, { fieldManager: 'helm' });

  const { report } = expectExit(await runPlan(ns, plan), 0);

  expect(report.steps[0].warnings).toEqual([expect.stringMatching(/readinessProbe\/httpGet.*upgrade/)]);
});
