// To patch a chart, helmfile first renders it with `helm template`. Every revision then looks like the first.
import { expect } from 'vitest';
import { app, deploymentsIn, FAILING_HOOK, idle } from '../support/app.ts';
import { helmfileSync } from '../support/deployers.ts';
import { api, parentChart, podTest, replicasOf } from '../support/index.ts';
import { jobEnd, jobNames } from '../support/jobs.ts';
import { configMap } from '../support/state.ts';

const PATCHED = {
  strategicMergePatches: [
    { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'api', labels: { patched: 'yes' } } },
  ],
};

function syncing(major: 3 | 4, namespace: string, chartsweep: Record<string, unknown>, more: object = {}) {
  return (...templates: object[]) => {
    const chart = parentChart({ templates: [idle('api'), ...templates], values: { chartsweep } });
    return helmfileSync(major, { name: 'shop', namespace, chart, ...more });
  };
}

const STOP = { scaleDown: { names: ['ollama'] } };
const STEPS = [STOP, { restore: { wait: false }, events: ['rollout'] }, { prune: {} }];
const ollama = (ns: string) => api.create(idle('ollama', { ns, replicas: 3 }));

podTest.for([
  { what: 'with no patches', major: 3, values: {}, more: {} },
  { what: 'with patches and frozenRevision', major: 4, values: { frozenRevision: true }, more: PATCHED },
] as const)('$what, helmfile runs rollout in every upgrade and prunes', async ({ major, values, more }, { ns }) => {
  const shared = await ollama(ns);
  const sync = syncing(major, ns, { steps: STEPS, ...values }, more);
  await sync();
  const [first] = await jobNames(ns);
  await jobEnd(ns, `${first}`);

  await expect(sync(idle('orphan'), FAILING_HOOK)).rejects.toThrow('Not_Valid');
  const [second] = await jobNames(ns);
  expect(await jobEnd(ns, `${second}`)).toMatchObject({ log: expect.stringContaining('from 0 to 3') });
  expect(await deploymentsIn(ns)).toContain('orphan');

  await sync();
  const third = (await jobNames(ns)).find((name) => name !== second);
  expect(await jobEnd(ns, `${third}`)).toMatchObject({ log: expect.stringContaining('from 0 to 3') });
  expect(await deploymentsIn(ns)).toEqual(['api', 'ollama']);
  expect(await replicasOf(shared)).toBe(3);
});

podTest.for([
  {
    what: 'prune',
    steps: [
      { ...STOP, events: ['pre-install', 'pre-upgrade'] },
      { restore: { wait: false }, events: ['post-install', 'post-upgrade'] },
      { prune: {} },
    ],
  },
  { what: 'a rollout step and no other', steps: [{ unstick: { all: true } }] },
])('with patches alone, an upgrade that has $what is refused before it changes anything', async ({ steps }, { ns }) => {
  const shared = await ollama(ns);
  const sync = syncing(3, ns, { steps }, PATCHED);
  await sync();
  const { generation } = (await api.get(shared))?.metadata ?? {};

  await expect(sync(idle('added'))).rejects.toThrow(/rendered for revision 1.*helmfile.*frozenRevision/);
  expect((await api.get(shared))?.metadata.generation).toBe(generation);
  expect(await replicasOf(shared)).toBe(3);
  expect(await deploymentsIn(ns)).toEqual(['api', 'ollama']);
  expect(await app(3, ns).status()).toBe('failed');
});

podTest('with patches alone, a prune that has no hook before it goes by its true revision', async ({ ns }) => {
  const sync = syncing(3, ns, { steps: [{ prune: {} }] }, PATCHED);
  await sync();
  await expect(sync(idle('orphan'), FAILING_HOOK)).rejects.toThrow('Not_Valid');
  await sync(idle('added'));
  expect(await deploymentsIn(ns)).toEqual(['added', 'api']);
});

podTest.for([
  { what: 'with no patches', major: 4, more: {} },
  { what: 'with patches', major: 3, more: PATCHED },
] as const)('$what, a hook that was idle runs as soon as it has work', async ({ major, more }, { ns }) => {
  const old = { resources: ['configmaps'], names: ['old'] };
  const steps = [{ when: { exists: old }, delete: old, events: ['pre-install', 'pre-upgrade'] }];
  const sync = syncing(major, ns, { steps, keepJobs: true }, more);
  await sync();
  expect(await jobNames(ns)).toEqual([]);
  const leftover = await api.create(configMap(ns, 'old'));
  await sync();
  expect(await api.get(leftover)).toBeUndefined();
});
