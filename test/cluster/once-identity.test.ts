// Whose a `once` marker is: one install's, one copy of the chart's, one unnamed plan's.
import { expect } from 'vitest';
import { app, idle } from '../support/app.ts';
import { api, chartsweep, expectExit, replicasOf, runPlan, test } from '../support/index.ts';
import { recordRef, runStoredJob, setStatus } from '../support/records.ts';

const step = (name: string, more: object = {}) => ({
  name: 'migrate',
  once: true,
  wait: { resources: ['configmaps'], names: [name], for: 'absent' },
  ...more,
});
const statusOf = (result) => expectExit(result, 0).report.steps[0].status;

test.for([
  { major: 3, uninstall: [], reinstalled: 1, values: {} },
  { major: 4, uninstall: ['--keep-history'], reinstalled: 4, values: {} },
  { major: 4, uninstall: [], reinstalled: 1, values: { frozenRevision: true } },
] as const)(
  'Helm $major: a marker lasts through upgrades and rollbacks, but not into the next install ($uninstall, $values)',
  async ({ major, uninstall, reinstalled, values }, { ns }) => {
    const shop = app(major, ns);
    const steps = [step('a', { events: ['post-install'] }), step('b', { name: 'later', events: ['post-upgrade'] })];
    async function deploy(revision: number, operation: string) {
      await shop.deploy([], { steps, values, args: ['--no-hooks'] });
      await setStatus(recordRef(ns, revision), `pending-${operation}`);
      const status = statusOf(await runStoredJob(shop, `post-${operation}`));
      await setStatus(recordRef(ns, revision), 'deployed');
      return status;
    }
    expect([await deploy(1, 'install'), await deploy(2, 'upgrade')]).toEqual(['succeeded', 'succeeded']);
    await shop.run(['rollback', 'shop', '1', '--no-hooks']);
    const byHand = await runPlan(ns, steps, { args: ['--release=shop', '--event=post-upgrade'] });
    expect(statusOf(byHand)).toBe('skipped');
    await shop.run(['uninstall', 'shop', '--no-hooks', ...uninstall]);

    expect(await deploy(reinstalled, 'install')).toBe('succeeded');
    expect(await deploy(reinstalled + 1, 'upgrade')).toBe('succeeded');
    expect(await deploy(reinstalled + 2, 'upgrade')).toBe('skipped');
  },
);

test('a marker that names no install or copy is honoured, unless it is older than the install', async ({ ns }) => {
  const steps = [step('a', { once: 'v1', events: ['post-install', 'post-upgrade'] })];
  const run = async (event: string) =>
    statusOf(await runPlan(ns, steps, { args: ['--release=shop', '--revision=1', '--copy=one', `--event=${event}`] }));
  async function store(at: Date) {
    await runPlan(ns, { name: 'shop', steps });
    const ref = { apiVersion: 'v1', kind: 'ConfigMap', namespace: ns, name: 'chartsweep-once' };
    const markers = [{ plan: 'shop', step: 'migrate', done: { key: 'key:v1', run: 'old', at: at.toISOString() } }];
    await api.patch(ref, { data: { 'state.json': JSON.stringify({ kind: 'Markers', formatVersion: 1, markers }) } });
  }
  await app(4, ns).deploy([]);

  await store(new Date());
  expect(await run('post-upgrade')).toBe('skipped');
  await store(new Date(Date.now() - 3_600_000));
  expect(await run('post-upgrade')).toBe('succeeded');
  await store(new Date());
  await setStatus(recordRef(ns, 1), 'pending-install');
  expect([await run('post-install'), await run('post-install')]).toEqual(['succeeded', 'skipped']);
});

test('two copies of the chart in a release keep, and forget, only their own markers', async ({ ns }) => {
  const steps = (name: string) => [step(name, { once: 'v1', events: ['post-upgrade'] })];
  const run = (copy: string, event = 'post-upgrade') =>
    runPlan(ns, steps(copy), { args: ['--release=shop', `--copy=${copy}`, `--event=${event}`] });
  const both = async () => [statusOf(await run('one')), statusOf(await run('two'))];

  expect(await both()).toEqual(['succeeded', 'succeeded']);
  expect(await both()).toEqual(['skipped', 'skipped']);

  const [, command] = (await run('one')).report.steps[0].message.split('run: chartsweep ');
  expectExit(await chartsweep(command.split(' ')), 0);
  expect(await both()).toEqual(['succeeded', 'skipped']);
  expectExit(await run('two', 'post-delete'), 0);
  expect(await both()).toEqual(['skipped', 'succeeded']);
});

test("two unnamed plans do not replace or clear each other's markers", async ({ ns }) => {
  const run = (name: string, ...args: string[]) => runPlan(ns, [step(name, { events: ['post-upgrade'] })], { args });
  const both = async () => [statusOf(await run('a')), statusOf(await run('b'))];

  expect(await both()).toEqual(['succeeded', 'succeeded']);
  expect(await both()).toEqual(['skipped', 'skipped']);
  expectExit(await run('a', '--event=post-delete'), 0);
  expect(await both()).toEqual(['succeeded', 'skipped']);
});

test("a marker never skips the restore of a plan's own holds, only that of another holder's", async ({ ns }) => {
  const web = await api.create(idle('web', { ns, replicas: 3 }));
  const stop = (spec: object) => ({ scaleDown: { names: ['web'], ...spec } });
  const start = (spec: object) => ({ name: 'start', once: true, restore: { wait: false, ...spec } });
  async function countAfter(name: string, ...steps: object[]) {
    expectExit(await runPlan(ns, { name, steps }), 0);
    return replicasOf(web);
  }

  for (const spec of [{}, {}, { holder: 'ours' }, { holder: 'ours' }])
    expect(await countAfter('shop', stop(spec), start(spec))).toBe(3);
  for (const count of [3, 0]) {
    await countAfter('other', stop({ holder: 'theirs' }));
    expect(await countAfter('shop', start({ holder: 'theirs' }))).toBe(count);
  }
});
