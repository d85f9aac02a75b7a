import { expect } from 'vitest';
import { counts } from '../support/app.ts';
import { api, chartsweep, namespace, test } from '../support/index.ts';
import { projectFile } from '../support/process.ts';
import { job } from '../support/recreate.ts';
import { recreationScene } from '../support/recreation.ts';
import { expectExit, runPlan } from '../support/runs.ts';
import { editBackup, uidOf } from '../support/state.ts';

/** A release whose pre hook has deleted `web` and `db`. */
async function afterPreHook(ns, step = {}) {
  const scene = await recreationScene(ns);
  const { kubeconfig } = await scene.proxy();
  const run = (event, spec = {}) => runPlan(ns, [{ recreate: spec, ...step }], { args: scene.on(event), kubeconfig });
  const { report } = expectExit(await run('pre-upgrade'), 0);
  return { scene, run, report, kubeconfig };
}

const workloadsIn = async (namespace) => {
  const lists = await Promise.all(
    ['Deployment', 'StatefulSet'].map((kind) => api.list('apps/v1', kind, { namespace })),
  );
  return lists.flat().map(({ metadata }) => metadata.name);
};

test("only the step's own types and names are put back, whatever its once says", async ({ ns }) => {
  const { scene, run } = await afterPreHook(ns, { name: 'selectors', once: 'v2' });

  expectExit(await run('failure', { resources: ['daemonsets.apps'] }), 0);
  expect(await workloadsIn(ns)).toEqual([]);
  expectExit(await run('failure', { names: ['db'] }), 0);
  expect(await workloadsIn(ns)).toEqual(['db']);
  expectExit(await run('failure'), 0);
  await scene.expectWhole(false);
});

test('a saved object of another namespace or release is not created, and an unknown format is refused', async ({
  ns,
}) => {
  const { run, report } = await afterPreHook(ns);
  const editEach = (edit) => editBackup(ns, report.run, (items) => items.forEach(edit));
  const other = await namespace();
  await editEach(({ deleted: { metadata } }) => {
    if (metadata.name === 'web') metadata.namespace = other;
    else metadata.annotations['meta.helm.sh/release-name'] = 'another';
  });

  expectExit(await run('failure'), 0);
  const elsewhere = expectExit(await run('failure', { namespace: other }), 3);
  expect(elsewhere.report.steps[0].objects).toMatchObject([
    { name: 'web', reason: 'unconfirmed', message: expect.stringContaining('chartsweep undo') },
  ]);
  expect([await workloadsIn(ns), await workloadsIn(other)]).toEqual([[], []]);

  await editEach(({ replaced }) => replaced.version++);
  expect((await run('failure')).report.steps[0].objects).toMatchObject([
    { outcome: 'failed', message: expect.stringContaining('newer chartsweep') },
  ]);
});

test('what is saved beside a body is as the fixture has it, and the fixture brings the workloads back', async ({
  ns,
}) => {
  const { scene, run, report } = await afterPreHook(ns);
  const fixture = JSON.parse(projectFile('test/fixtures/state/replaced-v1.json'));
  const saved = {};
  await editBackup(ns, report.run, (items) => {
    for (const item of items) {
      saved[item.deleted.metadata.name] = item.replaced;
      item.replaced = fixture[item.deleted.metadata.name];
    }
  });

  expect(saved).toEqual(fixture);
  expectExit(await run('failure'), 0);
  await scene.expectWhole(false);
});

test('a successor that gets ready stays, and gets what was left ownerless', async ({ ns }) => {
  const { scene, run } = await afterPreHook(ns);
  await scene.apply();

  expectExit(await run('failure'), 0);

  await scene.expectWhole(true);
});

test('undo shows what it would replace, replaces it once, and can be undone itself', async ({ ns }) => {
  const { scene, run, report, kubeconfig } = await afterPreHook(ns);
  await scene.apply();
  expectExit(await run('post-upgrade'), 0);
  const undo = async (id, ...args) =>
    expectExit(await chartsweep(['undo', id, '-n', ns, '-o', 'json', ...args], { kubeconfig }), 0).report;
  const db = { apiVersion: 'apps/v1', kind: 'StatefulSet', namespace: ns, name: 'db' };

  const shown = (await undo(report.run, '--dry-run')).steps.flatMap(({ objects }) => objects);
  expect(
    shown
      .filter(({ outcome }) => outcome === 'restored')
      .map(({ name }) => name)
      .sort(),
  ).toEqual(['db', 'web']);
  await scene.expectWhole(true);

  const undone = await undo(report.run);
  await scene.expectWhole(false);
  const uid = await uidOf(db);
  await undo(report.run);
  expect(await uidOf(db)).toBe(uid);

  await undo(undone.run);
  expect((await api.get(db)).spec.selector.matchLabels).toEqual({ app: 'db', component: 'db' });
});

test('after a failed migration, a workload that was stopped for it comes back at zero', async ({ ns }) => {
  const scene = await recreationScene(ns);
  const { kubeconfig } = await scene.proxy();
  const migration = await api.create(job(ns, 'migration', ['true'], { spec: { suspend: true } }));
  const wait = { resources: ['jobs.batch'], names: [migration.metadata.name], for: 'ready' };
  const plan = [
    { scaleDown: { names: ['db'] } },
    { recreate: {} },
    { wait, events: ['post-upgrade'] },
    { restore: {} },
  ];
  expectExit(await runPlan(ns, plan, { args: scene.on('pre-upgrade'), kubeconfig }), 0);

  const { report } = await runPlan(ns, plan, { args: scene.on('failure'), kubeconfig });

  expect([await counts(ns), await counts(ns, 'StatefulSet')]).toEqual([{ web: 1 }, { db: 0 }]);
  expect(report.steps.flatMap(({ warnings = [] }) => warnings).join()).toContain(
    `kubectl scale statefulsets.apps/db -n ${ns} --replicas 1`,
  );
});
