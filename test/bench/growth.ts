// How memory, time and traffic grow with what is in the namespace, and with the plan.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import pMap from 'p-map';
import { api } from '../support/api.ts';
import { idle } from '../support/app.ts';
import { namespace } from '../support/namespaces.ts';
import { configMap, jsonText } from '../support/state.ts';
import { chartsweep, kubectl } from './commands.ts';
import { createMembers, createRecord, expectAllAtZero, RELEASE, SELECTOR, scaleMembers } from './fleet.ts';
import { compare, type Figure } from './measure.ts';

const many = (length: number, make) =>
  pMap(Array.from({ length }), (_, index) => api.create(make(index)).then(() => {}), { concurrency: 8 });

/** 400 ConfigMaps of 250 KB. Half are large in their data, and half in their annotations, which every list carries. */
export async function besideLargeObjects(): Promise<Figure[]> {
  const ns = await namespace();
  const text = jsonText(250_000).slice(0, 250_000);
  await createRecord(ns, 0, 0);
  await many(400, (index) =>
    index < 200
      ? configMap(ns, `data-${index}`, {}, { text })
      : configMap(ns, `note-${index}`, { annotations: { text } }),
  );
  const resources = ['configmaps'];
  const named = (name: string, step: object) => ({ ...chartsweep(ns, step, '--release', RELEASE), name });
  return compare(
    [
      named('chartsweep', { prune: { resources } }),
      named('chartsweep, delete by release', { delete: { resources, release: 'legacy' } }),
      named('chartsweep, by name', { delete: { resources, names: ['legacy'] } }),
      named('chartsweep, by selector', { delete: { resources, selector: 'app=legacy' } }),
      kubectl('kubectl get', ns, ['get', 'configmaps']),
    ],
    3,
  );
}

export async function deleteLarge(count: number): Promise<Figure[]> {
  const ns = await namespace();
  const large = (index: number) =>
    idle(`app-${index}`, { ns, container: { env: [{ name: 'SETTINGS', value: jsonText(11_500) }] } });
  return compare([chartsweep(ns, { delete: { resources: ['deployments.apps'], all: true } })], 3, {
    prepare: () => many(count, large),
    check: async () => assert.deepEqual(await api.list('apps/v1', 'Deployment', { namespace: ns }), []),
  });
}

/** Each step deletes one ConfigMap of 3 KB that does not compress. */
export async function manySteps(count: number): Promise<Figure[]> {
  const ns = await namespace();
  const steps = Array.from({ length: count }, (_, index) => ({
    delete: { resources: ['configmaps'], names: [`old-${index}`] },
  }));
  return compare([chartsweep(ns, steps)], 3, {
    prepare: () =>
      many(count, (index) => configMap(ns, `old-${index}`, {}, { key: randomBytes(2250).toString('base64') })),
    check: async () => assert.equal(await api.get(configMap(ns, `old-${count - 1}`)), undefined),
  });
}

/** Each step stops one workload. */
export async function manyHolds(count: number): Promise<Figure[]> {
  const ns = await namespace();
  await createMembers(ns, 0, count);
  const steps = Array.from({ length: count }, (_, index) => ({ scaleDown: { names: [`app-${index}`] } }));
  return compare([chartsweep(ns, steps)], 3, {
    prepare: () => scaleMembers(ns, count),
    check: () => expectAllAtZero(ns),
  });
}

/** One step stops a workload in each namespace. */
export async function manyNamespaces(count: number): Promise<Figure[]> {
  const home = await namespace();
  const each = (act: (ns: string) => Promise<unknown>) => pMap(namespaces, act, { concurrency: 8 });
  const namespaces = await pMap(Array.from({ length: count }), () => namespace({ labels: { fleet: home } }), {
    concurrency: 8,
  });
  await each((ns) => createMembers(ns, 0, 1));
  const step = { scaleDown: { namespaceSelector: { fleet: home }, selector: SELECTOR } };
  return compare([chartsweep(home, step)], 3, {
    prepare: () => each((ns) => scaleMembers(ns, 1)),
    check: () => each(expectAllAtZero),
  });
}
