// A run or a command that has not done what it was asked to does not exit 0.
import { expect } from 'vitest';
import { counts, idle } from '../support/app.ts';
import { api, chartsweep, createCrd, expectExit, faultProxy, outcomes, runPlan, test } from '../support/index.ts';
import { configMap, undo } from '../support/state.ts';

const selection = (...names) => ({ resources: ['configmaps'], names });
const labelling = (labels, ...names) => ({ setMetadata: { ...selection(...names), labels } });
const on = (ns, event, step) => runPlan(ns, [{ ...step, events: [event] }], { args: ['--event', event] });

test('an edit of a name that matches nothing is refused once the object should be there', async ({ ns }) => {
  const settings = await api.create(configMap(ns, 'settings'));
  const patch = { patch: { ...selection('settings', 'setings'), set: { '/data/key': 'new' } } };

  for (const result of [
    await runPlan(ns, [patch]),
    await on(ns, 'post-upgrade', labelling({ tier: 'a' }, 'settings', 'setings')),
    await runPlan(ns, [{ unstick: { names: ['setings'] } }]),
  ]) {
    const [step] = expectExit(result, 3).report.steps;
    expect(step).toMatchObject({ reason: 'not-found', message: expect.stringContaining('setings') });
  }

  expect(await api.get(settings)).toEqual(settings);
});

test('an edit passes where its object may rightly be missing', async ({ ns }) => {
  const label = labelling({ tier: 'a' }, 'legacy');

  const { report } = expectExit(await on(ns, 'pre-upgrade', label), 0);

  expect(report.steps[0].warnings).toEqual([expect.stringContaining('legacy')]);
  for (const plan of [
    [labelling({ tier: null }, 'legacy')],
    [label, { delete: selection('legacy') }],
    [{ setMetadata: { ...label.setMetadata, selector: '!tier' } }],
    [{ setMetadata: { ...label.setMetadata, resources: ['monitors.absent.test'] } }],
  ])
    expectExit(await runPlan(ns, plan), 0);
});

test('a migration of a misspelt CRD is refused', async ({ ns }) => {
  const { resource } = await createCrd();

  const result = await runPlan(ns, [{ migrateStoredVersions: { names: [resource.replace('widgets', 'widget')] } }]);

  expect(expectExit(result, 3).report.steps[0]).toMatchObject({
    reason: 'unknown-resource',
    message: expect.stringContaining(resource),
  });
});

test('restore and forget refuse a near miss of a name, and pass when there is simply nothing left', async ({ ns }) => {
  await api.create(idle('api', { ns }));
  const steps = [{ scaleDown: { names: ['api'] } }, { name: 'tidy', once: true, delete: selection('old') }];
  expectExit(await runPlan(ns, { name: 'shop-1', steps }), 0);
  const command = (...args) => chartsweep([...args, '-n', ns]);

  for (const holder of [`${ns}/shpo-1`, 'shop-1'])
    expect(expectExit(await command('restore', '--holder', holder), 3).stdout).toContain(`"${ns}/shop-1"?`);
  expect(expectExit(await command('forget', 'shop-1/tidi'), 3).stderr).toContain('"shop-1/tidy"?');
  expectExit(await command('restore', '--holder', `${ns}/shop-2`), 0);
  expectExit(await command('forget', 'shop-2/tidy'), 0);

  expect(await counts(ns)).toEqual({ api: 0 });
});

test('undo is refused for as long as an object with no backup is missing, and brings back the rest', async ({ ns }) => {
  const login = { apiVersion: 'v1', kind: 'Secret', metadata: { namespace: ns, name: 'login' } };
  await Promise.all([api.create(login), api.create(configMap(ns, 'settings'))]);
  const step = { delete: { resources: ['secrets', 'configmaps'], names: ['login', 'settings'] }, allow: ['no-backup'] };
  const { run } = expectExit(await runPlan(ns, [step]), 0).report;

  const { report } = expectExit(await undo(ns, run), 3);

  expect(outcomes(report)).toEqual({ login: 'refused/no-backup', settings: 'restored/re-created' });
  await api.create(login);
  expect(outcomes(expectExit(await undo(ns, run), 0).report)).toMatchObject({ login: 'unchanged/exists' });
});

test('undo fails if a once step would stay done', async ({ ns }) => {
  const { run } = (await runPlan(ns, [{ name: 'tidy', once: true, delete: selection('old') }])).report;
  const proxy = await faultProxy({
    hook: ({ path, isWrite }) => (isWrite && path.endsWith('/chartsweep-once') ? { status: 400 } : 'pass'),
  });

  const { report } = expectExit(await undo(ns, run, [], proxy), 1);

  expect(report.steps.at(-1).message).toContain('once markers');
});
