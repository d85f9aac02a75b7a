// A hook goes by the revision that Helm is working on, whatever number Helm gave the templates.
import { expect } from 'vitest';
import { app, deploymentsIn, FAILING_HOOK, idle } from '../support/app.ts';
import { parentChart } from '../support/charts.ts';
import { writeFiles } from '../support/cleanup.ts';
import { ownType, version, yamlOf } from '../support/definitions.ts';
import { api, eventually, expectExit, faultProxy, outcomes, podTest, runPlan, test } from '../support/index.ts';
import { copyRecord, recordRef, runStoredJob, setStatus } from '../support/records.ts';
import { configMap } from '../support/state.ts';

const NO_HOOKS = '--no-hooks';
const KEEP_HISTORY = ['uninstall', 'shop', '--keep-history', NO_HOOKS];
const absent = { resources: ['configmaps'], names: ['none'], for: 'absent' };
const fromAnyVersion = (...events: string[]) => ({ events, when: { fromVersion: '*' }, wait: absent });

function chartOf(steps: object[], templates: object[] = [], crds?: object) {
  const chart = parentChart({ templates, values: { chartsweep: { steps } } });
  if (crds) writeFiles(chart, { 'crds/orders.yaml': yamlOf(crds) });
  return chart;
}

const withFields = (type, ...fields: string[]) => type.definition({ versions: [version('v1', fields)] });
const fieldsOf = async (type) => Object.keys((await type.live()).spec.versions[0].schema.openAPIV3Schema.properties);

podTest.for([
  { major: 3, driver: 'configmap', reinstall: ['upgrade', '--install'], history: '10' },
  { major: 4, driver: 'secret', reinstall: ['install', '--replace'], history: '1' },
] as const)(
  "Helm $major, $driver driver: a reinstall over kept history applies its own chart's CRDs, and prunes",
  async ({ major, driver, reinstall, history }, { ns }) => {
    const [shop, type] = [app(major, ns, 'shop', { HELM_DRIVER: driver }), ownType()];
    await type.install();
    const first = chartOf([], [idle('api')], withFields(type, 'item'));
    await shop.run(['install', 'shop', first, '--skip-crds']);
    await shop.fail([idle('api'), idle('orphan')], { args: ['--history-max', history] });
    for (const _ of [3, 4]) await shop.run(['upgrade', 'shop', first, '--history-max', history]);
    await shop.run(KEEP_HISTORY);
    const events = ['post-install'];
    const steps = [
      { applyCRDs: { names: [type.name] }, events },
      { prune: {}, events },
      { when: { fromVersion: '*' }, fail: { message: 'An install has no earlier version.' }, events },
    ];

    const second = chartOf(steps, [idle('web')], withFields(type, 'item', 'size'));
    const { stdout, stderr } = await shop.run([...reinstall, 'shop', second, '--skip-crds']);

    expect(stdout + stderr).toContain('not in revision 5 of release shop');
    expect([await fieldsOf(type), await deploymentsIn(ns)]).toEqual([['item', 'size'], ['web']]);
  },
);

podTest('the watcher of a reinstall sees it fail', async ({ ns }) => {
  const shop = app(4, ns);
  await shop.deploy([]);
  await shop.run(KEEP_HISTORY);
  const lock = await api.create(configMap(ns, 'lock'));
  const steps = [{ delete: { resources: ['configmaps'], names: ['lock'] }, events: ['failure'] }];
  const failing = { ...FAILING_HOOK, metadata: { name: 'Not_Valid', annotations: { 'helm.sh/hook': 'post-install' } } };

  expect((await shop.deploy([failing], { steps, allowFailure: true })).stderr).toContain('Not_Valid');

  await eventually(async () => expect(await api.get(lock)).toBeUndefined(), { timeout: 60_000 });
});

test('hooks that a rollback or an uninstall replays find their revision, after the rendered one is trimmed', async ({
  ns,
}) => {
  const [shop, type] = [app(3, ns), ownType()];
  await type.install();
  await shop.deploy([]);
  await shop.run(KEEP_HISTORY);
  const steps = [
    { applyCRDs: { names: [type.name] }, events: ['pre-rollback'] },
    { prune: {}, events: ['pre-delete'] },
  ];
  const chart = chartOf(steps, [idle('api')], withFields(type, 'item', 'size'));
  await shop.run(['upgrade', '--install', 'shop', chart, NO_HOOKS, '--skip-crds']);
  await shop.fail([idle('api'), idle('orphan')]);
  await shop.run(['rollback', 'shop', '2', NO_HOOKS]);
  await shop.run(['rollback', 'shop', '4', NO_HOOKS, '--history-max', '2']);
  expect(await api.get(recordRef(ns, 2))).toBeUndefined();

  const idly = await runStoredJob(shop, 'pre-rollback');
  expect(idly.report.steps[0]).toMatchObject({ status: 'refused', reason: 'stale-revision' });
  await setStatus(recordRef(ns, 5), 'pending-rollback');
  expect(outcomes((await runStoredJob(shop, 'pre-rollback')).report)).toEqual({ [type.name]: 'patched/outdated' });
  expect(await fieldsOf(type)).toEqual(['item', 'size']);

  await setStatus(recordRef(ns, 5), 'uninstalling');
  const { metadata } = await api.get(idle('api', { ns }));
  const { labels, annotations } = metadata;
  await api.create(idle('left', { ns, labels, annotations }), { fieldManager: 'helm' });
  const { report } = expectExit(await runStoredJob(shop, 'pre-delete'), 0);
  expect(report.steps[0].objects).toContainEqual(
    expect.objectContaining({ name: 'left', outcome: 'deleted', message: 'not in revision 5 of release shop' }),
  );
});

test("a rollout Job has its reinstall's number, and after a rollback goes by that revision", async ({ ns }) => {
  const shop = app(4, ns);
  await shop.deploy([]);
  await shop.run(KEEP_HISTORY);
  // Its pod is never scheduled.
  const values = { nodeSelector: { none: 'none' } };
  await shop.deploy([], { steps: [fromAnyVersion('rollout')], values, args: [NO_HOOKS] });
  const jobs = await api.list('batch/v1', 'Job', { namespace: ns });
  expect(jobs.map(({ metadata }) => metadata.name)).toEqual(['shop-chartsweep-rollout-2']);
  const judged = async () => expectExit(await runStoredJob(shop, 'rollout'), 0).report.steps[0];
  expect(await judged()).toMatchObject({ status: 'skipped', message: 'the release has not been deployed before' });

  await shop.deploy([]);
  await shop.run(['rollback', 'shop', '2', NO_HOOKS]);

  expect(await judged()).toMatchObject({ status: 'succeeded' });
});

test("a hook that was rendered with no cluster never goes by an earlier install's record", async ({ ns }) => {
  const [shop, type] = [app(4, ns), ownType()];
  await shop.run(['install', 'shop', chartOf([], [], withFields(type, 'old')), '--skip-crds']);
  await shop.run(KEEP_HISTORY);
  await shop.run(['install', '--replace', 'shop', chartOf([], [], withFields(type, 'new')), '--skip-crds']);
  await setStatus(recordRef(ns, 2), 'pending-install');
  const args = ['--release=shop', '--revision=1', '--event=pre-install'];
  const { kubeconfig } = await faultProxy({ hook: ({ path }) => (/\/secrets$/.test(path) ? { status: 403 } : 'pass') });

  const byName = expectExit(await runPlan(ns, [{ applyCRDs: {} }], { args, kubeconfig }), 3);
  expect([byName.report.steps[0].reason, await type.live()]).toEqual(['stale-revision', undefined]);
  expectExit(await runPlan(ns, [{ applyCRDs: {} }], { args }), 0);
  expect(await fieldsOf(type)).toEqual(['new']);

  // The reinstall fails, and its retry is an upgrade. What the first install had is no earlier version of this one.
  await setStatus(recordRef(ns, 2), 'failed');
  await copyRecord(ns, 2, 3, 'pending-upgrade');
  const retry = ['--release=shop', '--revision=3', '--event=pre-upgrade'];
  const { report } = await runPlan(ns, [fromAnyVersion('pre-upgrade')], { args: retry, kubeconfig });
  expect(report.steps[0]).toMatchObject({ status: 'skipped', message: 'the release has not been deployed before' });
});

test('fromVersion and prune find the deployed revision behind any number of failed ones', async ({ ns }) => {
  const shop = app(3, ns);
  await shop.deploy([idle('api')]);
  await copyRecord(ns, 1, 40, 'failed');
  const steps = [fromAnyVersion('pre-upgrade'), { prune: {}, events: ['pre-upgrade'] }];
  await shop.deploy([idle('api'), idle('web')], { steps, args: [NO_HOOKS] });
  await Promise.all([setStatus(recordRef(ns, 1), 'deployed'), setStatus(recordRef(ns, 41), 'pending-upgrade')]);

  const { report, stderr } = expectExit(await runStoredJob(shop, 'pre-upgrade'), 0);

  expect(report.steps.map(({ status }) => status)).toEqual(['succeeded', 'succeeded']);
  expect(stderr).toContain('revision 1 had chart version 1.0.0');
});
