// A step that is done starts no pod, and one that is due does. Helm and the pods are real.
import { expect } from 'vitest';
import { app } from '../support/app.ts';
import { api, chartsweep, expectExit, podTest } from '../support/index.ts';
import { configMap } from '../support/state.ts';

function scene(major: 3 | 4, ns: string, values = {}) {
  const shop = app(major, ns);
  /** What an upgrade does about an object that the step deletes whenever it is performed. */
  async function upgrade(once: string | number = 'v1') {
    const target = await api.apply(configMap(ns, 'old'));
    const remove = { resources: ['configmaps'], names: ['old'] };
    await shop.deploy([], { steps: [{ name: 'tidy', once, delete: remove, events: ['post-upgrade'] }], values });
    if (!(await shop.run(['get', 'hooks', 'shop'])).stdout.trim()) return 'no pod';
    return (await api.get(target)) ? 'skipped' : 'performed';
  }
  return { shop, upgrade };
}

podTest('under Helm 3 a done step has a pod again only after a rollback, a new key or forget', async ({ ns }) => {
  const { shop, upgrade } = scene(3, ns);
  await shop.deploy([]);
  expect([await upgrade(), await upgrade(), await upgrade()]).toEqual(['performed', 'no pod', 'no pod']);
  await shop.run(['rollback', 'shop']);
  expect([await upgrade(), await upgrade()]).toEqual(['skipped', 'no pod']);
  expect([await upgrade(2), await upgrade(2)]).toEqual(['performed', 'no pod']);
  expectExit(await chartsweep(['forget', 'shop/tidy', '-n', ns]), 0);
  expect(await upgrade(2)).toBe('performed');
});

podTest("under Helm 4 an earlier install's success leaves no hook out", async ({ ns }) => {
  const { shop, upgrade } = scene(4, ns, { name: 'named' });
  await shop.deploy([]);
  expect([await upgrade(), await upgrade()]).toEqual(['performed', 'no pod']);
  for (const keep of [['--keep-history'], []]) {
    await shop.run(['uninstall', 'shop', ...keep]);
    for (const _ of ['install', 'upgrade']) await shop.deploy([]);
    expect(await upgrade()).toBe('performed');
  }
});

podTest("a step sees the signal of a parent's earlier hook, which Helm deletes again", async ({ ns }) => {
  const shop = app(3, ns);
  const annotations = {
    'helm.sh/hook': 'pre-upgrade',
    'helm.sh/hook-weight': '-20',
    'helm.sh/hook-delete-policy': 'hook-succeeded',
  };
  function upgrade(name: string, step: object) {
    const steps = [
      { ...step, when: { exists: { resources: ['configmaps'], names: [name] } }, events: ['pre-upgrade'] },
    ];
    return shop.deploy([configMap(undefined, name, { annotations })], { steps });
  }
  await shop.deploy([]);
  const old = await api.create(configMap(ns, 'old'));
  await upgrade('sign', { delete: { resources: ['configmaps'], names: ['old'] } });
  expect([await api.get(old), await api.get(configMap(ns, 'sign'))]).toEqual([undefined, undefined]);
  await expect(upgrade('veto', { fail: { message: 'Not today' } })).rejects.toThrow('Not today');
});
