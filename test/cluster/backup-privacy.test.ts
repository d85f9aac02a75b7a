// A backup holds other objects' content, so only those who may read Secrets see it.
import { expect } from 'vitest';
import {
  api,
  chartsweep,
  expectExit,
  faultProxy,
  namespace,
  outcomes,
  runPlan,
  test,
  unique,
} from '../support/index.ts';
import { backupSecret, configMap, leastPrivileged, stateOf, textOf, undo } from '../support/state.ts';
import { webhookConfiguration } from '../support/webhooks.ts';

const resources = ['configmaps'];

test("what a run deletes or overwrites elsewhere is in none of its namespace's ConfigMaps", async ({ ns }) => {
  const other = await namespace();
  await api.create(configMap(other, 'old', {}, { key: 'deleted-content' }));
  await api.create(configMap(other, 'edited', {}, { key: 'earlier-content' }));
  const plan = [
    { delete: { resources, namespace: other, names: ['old'] } },
    { patch: { resources, namespace: other, names: ['edited'], set: { '/data/key': 'new' } } },
  ];

  const { report } = expectExit(await runPlan(ns, plan, { kubeconfig: await leastPrivileged(ns, plan) }), 0);

  expect(textOf(await api.list('v1', 'ConfigMap', { namespace: ns }))).not.toMatch(/(deleted|earlier)-content/);
  expect(textOf(await stateOf(ns))).toMatch(/deleted-content.*earlier-content/s);
  expectExit(await undo(ns, report.run), 0);
  expect((await api.get(configMap(other, 'old'))).data).toEqual({ key: 'deleted-content' });
});

test("steps on every Secret leave chartsweep's own as they are", async ({ ns }) => {
  await api.create(configMap(ns, 'old'));
  const { run } = expectExit(await runPlan(ns, [{ delete: { resources, names: ['old'] } }]), 0).report;
  const before = await api.get(backupSecret(ns));
  const secrets = { resources: ['secrets'], all: true };
  const plan = [
    { setMetadata: { ...secrets, labels: { 'chartsweep/keep': null } } },
    { patch: { ...secrets, set: { '/metadata/labels/team': 'a' } } },
    { delete: secrets, allow: ['no-backup'] },
    { delete: { resources: ['secrets'], names: ['chartsweep-backup-0'] }, allow: ['no-backup'] },
  ];

  await runPlan(ns, plan);

  expect(before).toMatchObject({ type: 'chartsweep/state' });
  expect(await api.get(backupSecret(ns))).toEqual(before);
  expect(outcomes((await undo(ns, run)).report)).toEqual({ old: 'restored/re-created' });
});

test('only a step that saves something may create a Secret', async ({ ns }) => {
  const creates = async (step) => {
    const { report } = await chartsweep(['rbac', '-n', ns, '-o', 'json'], { plan: [step] });
    const rules = report.items.flatMap(({ rules = [] }) => rules);
    return rules.some(({ resources, verbs }) => resources.includes('secrets') && verbs.includes('create'));
  };
  const steps = [
    { delete: { resources, names: ['a'] } },
    { scaleDown: { names: ['a'] } },
    { wait: { resources, names: ['a'], for: 'ready' } },
  ];
  expect(await Promise.all(steps.map(creates))).toEqual([true, false, false]);
});

test('a webhook configuration that cannot be saved is logged with nothing private', async ({ ns }) => {
  const url = 'https://hooks.chartsweep.test:8443/hook/private-token';
  const name = unique('legacy');
  const manifest = webhookConfiguration('validating', name, {
    url,
    annotations: { 'kubectl.kubernetes.io/last-applied-configuration': JSON.stringify({ url }), note: 'private-note' },
    webhook: { matchConditions: [{ name: 'mine', expression: 'request.name != "private-name"' }] },
  });
  const service = { namespace: ns, name: 'hook', path: '/private-path' };
  manifest.webhooks.push({ ...manifest.webhooks[0], name: 'second.chartsweep.test', clientConfig: { service } });
  await api.create(manifest);
  const proxy = await faultProxy({
    hook: ({ path, isWrite }) => (isWrite && path.includes('/chartsweep-backup') ? { status: 403 } : 'pass'),
  });
  const plan = [{ deleteWebhookConfigurations: { names: [name], settle: '0s' }, allow: ['foreign'] }];

  const { logs, stdout, stderr } = expectExit(await runPlan(ns, plan, proxy), 0);

  expect(await api.get(manifest)).toBeUndefined();
  expect(stdout + stderr).not.toContain('private-');
  expect(logs.find(({ msg }) => msg === 'backup').backup.deleted).toMatchObject({
    metadata: { name },
    webhooks: [
      { sideEffects: 'None', clientConfig: { url: 'https://hooks.chartsweep.test:8443' } },
      { clientConfig: { service: { namespace: ns, name: 'hook' } } },
    ],
  });
});
