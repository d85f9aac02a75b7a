// The watcher as a local process, with records that the tests write in Helm's place.
import { expect } from 'vitest';
import { holdsRecord, idle } from '../support/app.ts';
import {
  api,
  chartsweep,
  eventually,
  expectExit,
  type FaultHook,
  faultProxy,
  namespace,
  type ProxiedRequest,
  podSpec,
  replicasOf,
  serviceAccountKubeconfig,
  startChartsweep,
  test,
  unique,
} from '../support/index.ts';
import { configMap, historyOf } from '../support/state.ts';
import { migration, recordOf, writeRecord } from '../support/watcher.ts';

const MIGRATION = { hooks: [{ kind: 'Job', name: 'migration', events: ['pre-upgrade'] }] };

/** A release whose revision is pending, with the watcher's ConfigMap. */
async function pending(ns: string, { revision = 1, more = [] as object[], content = {}, always = true } = {}) {
  const release = unique('shop');
  const name = `${release}-watcher-${revision}`;
  const record = (number: number) => recordOf(ns, number, release);
  const parts = JSON.stringify([{ resource: 'configmaps', namespace: ns, name }]);
  const annotations = { 'meta.helm.sh/release-name': release, 'meta.helm.sh/release-namespace': ns };
  const [workload, note] = await Promise.all([
    api.create(idle(release, { ns, replicas: 3, annotations })),
    api.create(configMap(ns, name, {}, { parts })),
    writeRecord(record(revision), 'pending-upgrade', content),
  ]);
  const plan = [{ scaleDown: { names: [release] } }, { restore: { always, wait: false } }, ...more];
  const own = ['-n', ns, `--release=${release}`, '-o', 'json'];
  const watcher = [...own, `--revision=${revision}`, `--watcher=${name}`];
  return {
    release,
    workload,
    note,
    record,
    watch: (args: string[] = [], kubeconfig?: string) =>
      startChartsweep(['watch', ...watcher, ...args], { plan, kubeconfig }),
    preHook: (...args: string[]) => startChartsweep(['run', '--event=pre-upgrade', ...watcher, ...args], { plan }),
    stop: async () => expectExit(await chartsweep(['run', '--event=pre-upgrade', ...own], { plan }), 0).report,
  };
}

/** The same, once the watcher is ready and the workload is held. */
async function watched(
  ns: string,
  options: Parameters<typeof pending>[1] & { args?: string[]; hook?: FaultHook } = {},
) {
  const scene = await pending(ns, options);
  const proxy = await faultProxy({ hook: options.hook });
  const watcher = scene.watch(options.args, proxy.kubeconfig);
  expectExit(await scene.preHook().result, 0);
  expect(await replicasOf(scene.workload)).toBe(0);
  const end = async () => {
    expectExit(await watcher.result, 0);
    expect(await api.get(scene.note)).toBeUndefined();
    return replicasOf(scene.workload);
  };
  return { ...scene, proxy, watcher, end };
}

const failureRuns = async (ns: string) => (await historyOf(ns)).runs.filter(({ event }) => event === 'failure');

test('a retry never has its hold released under it, whichever request of the old watcher is late', async ({
  ns,
  annotate,
}) => {
  /** Fails a revision. When the watcher then sends the request `late`, a whole retry's pre hook overtakes it. */
  async function overtake(lane: string, late?: string) {
    const { release, workload, note, record, watch, stop } = await pending(lane, { content: MIGRATION });
    await stop();
    await writeRecord(record(1), 'failed', MIGRATION);
    const sent: string[] = [];
    let isAtRest = false;
    let retry: Promise<{ run: string; generation?: number }> | undefined;
    const nameOf = ({ method, path }: ProxiedRequest) =>
      `${method} ${path
        .replaceAll(lane, 'NS')
        .replace(release, 'NAME')
        .replace(/\.v([3-9]|\d\d)$/, '.vN')}`;
    const proxy = await faultProxy({
      async hook(request) {
        const name = nameOf(request);
        isAtRest ||= name.endsWith('/jobs');
        // How often it polls depends on the time, so a poll counts once.
        if (!isAtRest && sent.includes(name)) return;
        const key = isAtRest ? `${name} #${sent.filter((it) => it.startsWith(`${name} #`)).length}` : name;
        sent.push(key);
        if (key !== late) return;
        retry = writeRecord(record(2), 'pending-upgrade').then(async () => ({
          run: (await stop()).run,
          generation: (await api.get(workload))?.metadata.generation,
        }));
        await retry;
      },
    });
    const watcher = watch([], proxy.kubeconfig);
    await watcher.waitForLog(/waiting for revision 2|has removed itself/);
    if (late) {
      const { run, generation } = (await retry) ?? {};
      const live = await api.get(workload);
      expect([live?.spec?.replicas, live?.metadata.generation], late).toEqual([0, generation]);
      const { holds } = JSON.parse((await chartsweep(['holds', '-n', lane, '-o', 'json'])).stdout);
      expect(JSON.stringify(holds), late).toContain(run);
    } else expect(await replicasOf(workload)).toBe(3);
    watcher.child.kill('SIGKILL');
    await watcher.result;
    for (const object of [workload, note, await holdsRecord(lane)]) if (object) await api.remove(object);
    return sent;
  }

  const requests = await overtake(ns);
  expect(requests.join()).toMatch(/\/jobs #0.*chartsweep-holds #0.*\/scale #0/);
  await annotate(`${requests.length} requests`);
  const lanes = await Promise.allSettled(
    Array.from({ length: 8 }, async () => {
      const lane = await namespace();
      for (let late = requests.pop(); late; late = requests.pop()) await overtake(lane, late);
    }),
  );
  expect(lanes.filter(({ status }) => status === 'rejected')).toEqual([]);
}, 600_000);

test('steps that a retry interrupts run once it has ended, and the others are not repeated', async ({ ns }) => {
  const [first, second] = [await api.create(configMap(ns, 'first')), await api.create(configMap(ns, 'second'))];
  const more = ['first', 'second'].map((name) => ({
    delete: { resources: ['configmaps'], names: [name] },
    events: ['failure'],
  }));
  const { record, proxy, watcher, end } = await watched(ns, { more });
  proxy.hook = async ({ method, path }) => {
    if (method === 'DELETE' && path.endsWith('/first')) await writeRecord(record(2), 'pending-upgrade');
    // An administrator's deletion looks for marked Secrets. The watcher has to do without that list.
    return path.endsWith('/secrets') ? { status: 403 } : 'pass';
  };
  await writeRecord(record(1), 'failed');
  await watcher.waitForLog('waiting for revision 2');
  expect([await api.get(first), await api.get(second)]).toEqual([undefined, second]);

  const again = await api.create(configMap(ns, 'first'));
  await writeRecord(record(2), 'failed');
  expect(await end()).toBe(3);
  expect([await api.get(first), await api.get(second)]).toEqual([again, undefined]);
  const secrets = proxy.requests.filter(({ path }) => /\/secrets(?!\/chartsweep-)/.test(path));
  expect(secrets.filter(({ method, query }) => method !== 'GET' || query.labelSelector)).toEqual([]);
});

test.for([
  ['deployed', 'Upgrade complete', 0],
  ['superseded', 'Upgrade complete', 0],
  ['superseded', "The user's own words", 0],
  ['superseded', 'Upgrade "shop" failed: context canceled', 3],
  ['superseded', 'Preparing upgrade', 3],
  ['uninstalled', 'Uninstallation complete', 3],
] as const)(
  'a record that turns %s, described as "%s", leaves the count at %i',
  async ([status, description, count]) => {
    const ns = await namespace();
    const { record, end } = await watched(ns);
    await writeRecord(record(1), status, { description });
    expect(await end()).toBe(count);
    expect(await failureRuns(ns)).toHaveLength(count ? 1 : 0);
  },
);

test('abandonAfter ends the wait for a pending record, and for its hook', async ({ ns }) => {
  await api.create({ ...migration(), metadata: { namespace: ns, name: 'migration' } });
  const { workload, record, stop, watch } = await pending(ns, { content: MIGRATION });
  await stop();
  const started = Date.now();
  await writeRecord(record(1), 'pending-upgrade', { ...MIGRATION, description: 'Written again' });
  const { logs } = expectExit(await watch(['--abandon-after=7s']).result, 0);
  expect(await replicasOf(workload)).toBe(3);
  const giveUp = logs.find(({ msg }) => msg.includes('although Job/migration has not ended'));
  // The server's timestamps are in whole seconds.
  expect(Date.parse(`${giveUp?.time}`) - started).toBeGreaterThanOrEqual(6000);
});

test("it waits for the pod of a retry's deleted hook Job, whose record Helm has trimmed", async ({ ns }) => {
  const { workload, record, watcher, end } = await watched(ns);
  const pod = await api.create({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { namespace: ns, name: 'migration-x', labels: { 'job-name': 'migration' } },
    spec: podSpec({ pod: { schedulerName: 'nobody' } }),
  });
  await writeRecord(record(2), 'pending-upgrade', MIGRATION);
  await watcher.waitForLog('waiting for revision 2');
  await writeRecord(record(4), 'deployed');
  await Promise.all([api.remove(record(1)), api.remove(record(2))]);
  await watcher.waitForLog('waiting for Job/migration to end');
  expect(await replicasOf(workload)).toBe(0);
  await api.remove(pod);
  expect(await end()).toBe(3);
});

test('it waits for a reinstall, which starts again at the first revision', async ({ ns }) => {
  const { workload, record, watcher, end } = await watched(ns, { revision: 7 });
  await writeRecord(record(1), 'pending-install');
  await api.remove(record(7));
  await watcher.waitForLog('waiting for revision 1');
  expect(await replicasOf(workload)).toBe(0);
  await writeRecord(record(1), 'deployed');
  expect(await end()).toBe(3);
});

test("it leaves alone a new watcher that has its name, and that watcher's revision", async ({ ns }) => {
  const { workload, note, record, watcher } = await watched(ns);
  await api.remove(note);
  const successor = await api.create(configMap(ns, note.metadata.name, {}, note.data));
  await api.remove(record(1));
  await writeRecord(record(1), 'pending-upgrade');
  await watcher.waitForLog('a new watcher has taken over');
  expectExit(await watcher.result, 0);
  expect([await api.get(note), await replicasOf(workload)]).toEqual([successor, 0]);
});

test('it outlasts an outage of the API server and a release of holds that fails, and then runs the rest', async ({
  ns,
}) => {
  const notice = await api.create(configMap(ns, 'notice'));
  const more = [{ delete: { resources: ['configmaps'], names: ['notice'] }, events: ['failure'] }];
  const { record, proxy, watcher, end } = await watched(ns, { more });
  proxy.hook = () => ({ status: 400 });
  await watcher.waitForLog('Trying again');
  await writeRecord(record(1), 'failed');
  proxy.hook = ({ path }) => (path.endsWith('/scale') ? { status: 400 } : 'pass');
  await eventually(async () => (await failureRuns(ns)).length > 0, { interval: 1000 });
  proxy.hook = undefined;
  expect(await end()).toBe(3);
  expect(await api.get(notice)).toBeUndefined();
});

test.for([
  ['waits for a rollout Job that could still stop something', { scaleDown: { names: ['other'] } }, 0],
  ['does not wait for any other rollout Job', { unstick: { names: ['other'] } }, 3],
] as const)('it %s', async ([, step, count]) => {
  const ns = await namespace();
  const { release, workload, record, watcher, end } = await watched(ns, { more: [{ ...step, events: ['rollout'] }] });
  const job = await api.create({ ...migration(), metadata: { namespace: ns, name: `${release}-rollout-1` } });
  await writeRecord(record(1), 'failed');
  await watcher.waitForLog(/-rollout-1 to end|has removed itself/);
  expect(await replicasOf(workload)).toBe(count);
  await api.remove(job);
  expect(await end()).toBe(3);
});

test('with no record the watcher runs nothing; the pre hook refuses `always`, and warns a plain restore', async ({
  ns,
}) => {
  const [asking, plain] = [await pending(ns), await pending(ns, { always: false })];
  for (const { record } of [asking, plain]) await api.remove(record(1));
  expect(expectExit(await asking.preHook().result, 3).report.steps[0]).toMatchObject({ reason: 'no-watcher' });
  const { report } = expectExit(await plain.preHook().result, 0);
  expect(report.steps[0]?.warnings).toEqual([expect.stringMatching(/nothing will restore.*no pending record/)]);
  expectExit(await plain.watch().result, 0);
  expect(await api.get(plain.note)).toBeUndefined();
  expect([await replicasOf(asking.workload), await replicasOf(plain.workload)]).toEqual([3, 0]);
});

test.for([
  [{ always: true }, undefined, 3, 3],
  [{}, ['post-upgrade', 'failure'], 3, 3],
  [{}, undefined, 0, 0],
] as const)('with a frozen revision, restore %j on %j exits %i', async ([restore, events, code, count]) => {
  const ns = await namespace();
  const workload = await api.create(idle('api', { ns, replicas: 3 }));
  const plan = [{ scaleDown: { names: ['api'] } }, { restore, events }];
  const args = ['run', '-n', ns, '--event=pre-upgrade', '--unwatched=frozen-revision'];
  expect(expectExit(await chartsweep(args, { plan }), code).stdout).toContain('needs to know its revision');
  expect(await replicasOf(workload)).toBe(count);
});

const hookAt = (phase: string, more = {}) => ({ ...MIGRATION.hooks[0], last_run: { phase }, ...more });
const OWN_HOOK = { manifest: '{kind: Job, metadata: {name: a, labels: {app.kubernetes.io/name: chartsweep}}}' };

test.for([
  ['a retry', 'Upgrade complete', true],
  ['a rollback', 'Rollback to 1', false],
] as const)(
  'after %s that passes, all comes back; only a rollback leaves the other steps due',
  async ([, description, stays]) => {
    const ns = await namespace();
    const notice = await api.create(configMap(ns, 'notice'));
    const more = [{ delete: { resources: ['configmaps'], names: ['notice'] }, events: ['failure'] }];
    const { record, end } = await watched(ns, { more, always: false });
    await writeRecord(record(2), 'deployed', { description });
    await writeRecord(record(1), 'failed', { hooks: [hookAt('Failed')] });
    expect([await end(), Boolean(await api.get(notice))]).toEqual([3, stays]);
  },
);

test.for([
  ['has failed and gone', 0, { hooks: [hookAt('Failed')] }],
  ['has failed, with `always`', 3, { hooks: [hookAt('Failed')] }, true],
  ["is chartsweep's own", 3, { hooks: [hookAt('Failed', OWN_HOOK)] }],
  [
    'was rejected',
    3,
    {
      hooks: [hookAt('Failed')],
      description: 'Upgrade "a" failed: pre-upgrade hooks failed: warning: Hook pre-upgrade a/job.yaml failed',
    },
  ],
  ['has succeeded', 3, { hooks: [hookAt('Succeeded')] }],
] as [string, number, object, boolean?][])(
  'a hook Job that %s leaves the own count at %i',
  async ([, count, content, always = false]) => {
    const { record, end } = await watched(await namespace(), { always });
    await writeRecord(record(1), 'failed', content);
    expect(await end()).toBe(count);
  },
);

test('a migration that Helm gave up on has not failed if it completes, even when it is then deleted', async ({
  ns,
}) => {
  const { record, end } = await watched(ns, { always: false });
  const involvedObject = { kind: 'Job', namespace: ns, name: 'migration', uid: 'gone' };
  await api.create({
    apiVersion: 'v1',
    kind: 'Event',
    metadata: { namespace: ns, name: 'e' },
    involvedObject,
    reason: 'Completed',
  });
  await writeRecord(record(1), 'failed', { hooks: [hookAt('Failed')] });
  expect(await end()).toBe(3);
});

test('a Job that the plan would have waited for keeps the own workloads held, until a rollback', async ({ ns }) => {
  await api.create({ ...migration(), metadata: { namespace: ns, name: 'migration' } });
  const more = [{ events: ['post-upgrade'], wait: { resources: ['jobs.batch'], names: ['migration'], for: 'ready' } }];
  const [failed, rolledBack] = await Promise.all(
    [ns, await namespace()].map((it) => watched(it, { more, always: false })),
  );
  if (!failed || !rolledBack) throw new Error('No scene');
  await api.create({ ...migration(), metadata: { namespace: rolledBack.note.metadata.namespace, name: 'migration' } });
  await writeRecord(rolledBack.record(2), 'deployed', { description: 'Rollback to 1' });
  for (const { record } of [failed, rolledBack]) await writeRecord(record(1), 'failed');
  expect([await failed.end(), await rolledBack.end()]).toEqual([0, 3]);
});

test('it gives up on a hook that does not start, and keeps the own workloads held for it', async ({ ns }) => {
  const content = { hooks: [hookAt('Failed')] };
  const { record, end } = await watched(ns, { always: false, content: MIGRATION });
  const { spec, ...job } = migration('');
  const template = { spec: { ...spec.template.spec, schedulerName: 'nobody' } };
  await api.create({ ...job, metadata: { namespace: ns, name: 'migration' }, spec: { ...spec, template } });
  await writeRecord(record(1), 'failed', content);
  expect(await end()).toBe(0);
  expect(await failureRuns(ns)).toMatchObject([{ summary: '1 kept' }]);
});

test("a quick retry that fails before its migration starts no writer on the earlier one's data", async ({ ns }) => {
  const { release, workload, note, record, watcher } = await watched(ns, { always: false });
  await writeRecord(record(2), 'pending-upgrade');
  await writeRecord(record(1), 'failed', { hooks: [hookAt('Failed')] });
  await watcher.waitForLog('waiting for revision 2');
  // It also waits for that revision before it has seen the failure.
  await eventually(async () => (await api.get(note)).data.memory.includes('"unproven":{"Job/migration"'));
  watcher.child.kill('SIGKILL');
  const name = note.metadata.name.replace(/1$/, '2');
  await api.create(configMap(ns, name, {}, { parts: '[]' }));
  const never = { resources: ['configmaps'], names: ['never'], for: 'present', timeout: '0s' };
  const plan = [
    { scaleDown: { names: [release], strict: false } },
    { events: ['pre-upgrade'], wait: never },
    { restore: {} },
  ];
  const args = ['-n', ns, `--release=${release}`, '--revision=2', `--watcher=${name}`];
  const second = startChartsweep(['watch', ...args], { plan });

  const { stdout } = expectExit(await chartsweep(['run', '--event=pre-upgrade', ...args], { plan }), 1);
  expect([stdout, await replicasOf(workload)]).toEqual([expect.stringMatching(/restoreOnFailure.*Job migration/s), 0]);
  await writeRecord(record(2), 'failed');
  expectExit(await second.result, 0);
  expect(await replicasOf(workload)).toBe(0);
});

test('a migration that succeeds in a later upgrade ends its earlier failure, though that upgrade fails', async ({
  ns,
}) => {
  const { release, workload, note, record, end } = await watched(ns, { always: false });
  await writeRecord(record(1), 'failed', { hooks: [hookAt('Failed')] });
  expect(await end()).toBe(0);
  const plan = [{ scaleDown: { names: [release] } }, { restore: { wait: false } }];
  for (const [revision, phase, count] of [
    [2, '', 0],
    [3, 'Succeeded', 3],
  ] as const) {
    const name = note.metadata.name.replace(/1$/, `${revision}`);
    await api.create(configMap(ns, name, {}, { parts: '[]' }));
    await writeRecord(record(revision), 'failed', { hooks: [hookAt(phase)] });
    const args = ['-n', ns, `--release=${release}`, `--revision=${revision}`, `--watcher=${name}`];
    expectExit(await chartsweep(['watch', ...args], { plan }), 0);
    expect(await replicasOf(workload)).toBe(count);
  }
});

test('a plain restore whose watcher is late warns, and goes on', async ({ ns }) => {
  const { workload, preHook } = await pending(ns, { always: false });
  const { report } = expectExit(await preHook('--timeout=12s').result, 0);
  expect(report.steps[0]?.warnings).toEqual([expect.stringMatching(/nothing will restore.*not ready within 6s/)]);
  expect(await replicasOf(workload)).toBe(0);
});

test('so does one whose patience ends while the server is slow to answer', async ({ ns }) => {
  const { note, preHook } = await pending(ns, { always: false });
  let looks = 0;
  const { kubeconfig } = await faultProxy({
    hook: ({ path }) => (path.endsWith(note.metadata.name) && ++looks === 1 ? 'stall' : 'pass'),
  });
  const { report } = expectExit(await preHook('--timeout=20s', `--kubeconfig=${kubeconfig}`).result, 0);
  expect(report.steps[0]?.warnings).toEqual([
    expect.stringMatching(/nothing will restore.*not ready within 10s.*gave no answer/),
  ]);
});

test('a pending rollback is at rest at a hook that Helm could not create, but not after its last pre hook', async () => {
  const events = ['pre-rollback'];
  const [settings, later] = [hookAt('Running', { kind: 'ConfigMap', events }), hookAt('', { events })];
  const [stalled, applying] = await Promise.all(
    [[settings, later], [settings]].map(async (hooks) => {
      const scene = await watched(await namespace());
      await writeRecord(scene.record(2), 'pending-rollback', { hooks });
      await writeRecord(scene.record(1), 'failed');
      return scene;
    }),
  );
  expect(await stalled?.end()).toBe(3);
  expect(applying && (await replicasOf(applying.workload))).toBe(0);
});

test('the pre hook stops nothing for a revision that Helm has given up', async ({ ns }) => {
  const { workload, record, preHook } = await pending(ns);
  const hook = preHook();
  await hook.waitForLog('waiting for the watcher');
  await writeRecord(record(1), 'failed');
  expect(expectExit(await hook.result, 1).report.steps[0]).toMatchObject({ reason: 'stale-revision' });
  expect(await replicasOf(workload)).toBe(3);
});

test('the pre hook stops nothing when the watcher could not restore it', async ({ ns }) => {
  const { workload, watch, preHook } = await pending(ns);
  const rbac = { apiVersion: 'rbac.authorization.k8s.io/v1', metadata: { namespace: ns, name: 'watcher' } };
  const resources = ['secrets', 'configmaps', 'jobs', 'pods', 'events', 'deployments', 'statefulsets'];
  await api.create({ ...rbac, kind: 'Role', rules: [{ apiGroups: ['*'], resources, verbs: ['*'] }] });
  await api.create({
    ...rbac,
    kind: 'RoleBinding',
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: 'watcher' },
    subjects: [{ kind: 'ServiceAccount', ...rbac.metadata }],
  });
  watch([], await serviceAccountKubeconfig(ns, 'watcher'));
  const [step] = expectExit(await preHook().result, 1).report.steps;
  expect(step).toMatchObject({ reason: 'no-watcher', message: expect.stringMatching(/Missing permission.*scale/) });
  expect(await replicasOf(workload)).toBe(3);
});
