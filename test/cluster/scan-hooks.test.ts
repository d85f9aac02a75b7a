// What Helm leaves of chartsweep's own hooks when they never run.
import { expect } from 'vitest';
import { app, idle } from '../support/app.ts';
import { api, chartsweep, eventually, expectExit, namespace, runPlan, test } from '../support/index.ts';

const TYPES = [
  ['v1', 'ServiceAccount'],
  ['v1', 'ConfigMap'],
  ['apps/v1', 'ReplicaSet'],
  ['batch/v1', 'Job'],
  ['rbac.authorization.k8s.io/v1', 'Role'],
  ['rbac.authorization.k8s.io/v1', 'RoleBinding'],
];

async function partsIn(...namespaces: string[]) {
  const labelSelector = 'chartsweep/job';
  const lists = namespaces.flatMap((namespace) =>
    TYPES.map(([apiVersion, kind]) => api.list(apiVersion, kind, { namespace, labelSelector })),
  );
  return (await Promise.all(lists)).flat().map(({ kind, metadata }) => `${kind} ${metadata.name}`);
}

test('scan names the hooks whose pods never started, and its plan removes them', async ({ ns }) => {
  const [shop, other] = [app(3, ns), await namespace()];
  const leftovers = async (...args: string[]) => {
    const { stdout } = expectExit(await chartsweep(['scan', '-n', ns, '-o', 'json', ...args]), 0);
    return JSON.parse(stdout).findings.filter(({ reason }) => reason === 'leftover-hook');
  };
  await shop.deploy([idle('api')]);
  const steps = [{ scaleDown: { namespace: other, all: true } }, { restore: { always: true } }];
  const values = { nodeSelector: { 'example.test/nowhere': 'true' } };
  await shop.deploy([idle('api')], { steps, values, args: ['--timeout', '1s'], allowFailure: true });
  await shop.run(['uninstall', 'shop', '--no-hooks']);
  expect(await partsIn(ns)).toContain('ReplicaSet shop-chartsweep-watcher-2');

  // The pre hook's Job may still start, and needs its account then.
  expect((await leftovers()).map(({ name }) => name).join()).not.toContain('pre-upgrade');
  await api.remove({ apiVersion: 'batch/v1', kind: 'Job', namespace: ns, name: 'shop-chartsweep-pre-upgrade' });
  expect(await leftovers()).toContainEqual(
    expect.objectContaining({
      kind: 'ReplicaSet',
      name: 'shop-chartsweep-watcher-2',
      planned: false,
      command: expect.stringContaining('delete:'),
    }),
  );

  const { stdout: plan } = await chartsweep(['scan', '-n', ns, '-o', 'plan', '--pending-for', '0']);
  expectExit(await runPlan(ns, plan), 0);
  await eventually(async () => expect(await partsIn(ns, other)).toEqual([]));
  expect(await leftovers()).toEqual([]);
});
