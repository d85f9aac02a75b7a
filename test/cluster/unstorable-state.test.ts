// A run that could not store what it must is refused before any write, and its dry run says the same.

import { expect } from 'vitest';
import { counts, idle } from '../support/app.ts';
import { enforceQuota } from '../support/enforced.ts';
import {
  api,
  expectExit,
  namespace,
  onCleanup,
  outcomes,
  runPlan,
  runThoroughly,
  test,
  unique,
  untilRejected,
} from '../support/index.ts';
import { configMap } from '../support/state.ts';

async function terminating(...objects) {
  const name = await namespace();
  for (const object of objects.map((make) => make(name))) {
    await api.create({ ...object, metadata: { ...object.metadata, finalizers: ['example.test/slow'] } });
    onCleanup(() => api.patch(object, { metadata: { finalizers: null } }));
  }
  await api.remove({ apiVersion: 'v1', kind: 'Namespace', name });
  await untilRejected(() => api.create(configMap(name, unique('probe'))), 'being terminated');
  return name;
}

const stopping = (namespace) => ({ scaleDown: { namespace, names: ['api'] } });
const deleting = (namespace) => ({ delete: { resources: ['configmaps'], namespace, names: ['old'] } });
const create = (ns) => Promise.all([api.create(idle('api', { ns, replicas: 2 })), api.create(configMap(ns, 'old'))]);

async function expectRefused(home, plan, cause) {
  const { report, writes } = expectExit(await runThoroughly(home, plan), 3);
  expect(report.steps.map(({ status }) => status)).toEqual(['not-run', 'refused']);
  expect(report.steps[1].message).toContain(cause);
  expect(writes).toEqual([]);
}

test('a run from a namespace that is being deleted, or is missing', async ({ ns }) => {
  const [dying] = await Promise.all([terminating((name) => idle('doomed', { ns: name, replicas: 2 })), create(ns)]);
  const once = { name: 'check', once: true, wait: { ...deleting(ns).delete, for: 'present' } };

  await expectRefused(dying, [stopping(ns), deleting(ns)], `Namespace ${dying} is being deleted`);
  await expectRefused(dying, [stopping(ns), once], `Namespace ${dying} is being deleted`);
  await expectRefused(unique('absent'), [stopping(ns), deleting(ns)], 'does not exist');

  expect(await counts(ns)).toEqual({ api: 2 });
  const { report } = expectExit(await runPlan(dying, [{ ...deleting(ns), allow: ['no-backup'] }]), 0);
  expect(outcomes(report)).toEqual({ old: 'deleted/selected' });
});

test('a run whose quota has no room for the Secret of its backup', async ({ ns }) => {
  await create(ns);
  await enforceQuota(ns, { secrets: '0' });

  await expectRefused(ns, [stopping(ns), deleting(ns)], 'exceeded quota');
});

test('a dry run passes over a workload in a namespace that is being deleted, as the real run does', async ({ ns }) => {
  const dying = await terminating((name) => idle('doomed', { ns: name, replicas: 2 }));
  const plan = [{ scaleDown: { namespace: dying, all: true } }];

  const reports = [await runPlan(ns, plan, { args: ['--dry-run'] }), await runPlan(ns, plan)].map((it) => it.report);

  expect(reports.map(outcomes)).toEqual(Array(2).fill({ doomed: 'kept/terminating' }));
});
