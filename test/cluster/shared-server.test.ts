// `unlessUsedBy` on a real server. test/unit/shared-server-property.test.ts goes through the orders.
import { expect } from 'vitest';
import { counts, holdsRecord, idle } from '../support/app.ts';
import {
  api,
  chartsweep,
  eventually,
  expectExit,
  faultProxy,
  namespace,
  observed,
  outcomes,
  replicasOf,
  runPlan,
  runThoroughly,
  test,
  unique,
} from '../support/index.ts';
import { cronJob, daemonSet, fieldStore, specOf } from '../support/pausable.ts';
import { leastPrivileged, undo } from '../support/state.ts';

async function scene(ns: string) {
  const shared = await namespace();
  const server = await api.create(idle('server', { ns: shared, replicas: 3 }));
  await Promise.all(['a', 'b'].map((name) => api.create(idle(name, { ns, labels: { uses: 'server' } }))));
  const planOf = (name: string) => ({
    name,
    steps: [
      { scaleDown: { names: [name] } },
      { scaleDown: { namespace: shared, names: ['server'], unlessUsedBy: { selector: 'uses=server' } } },
      { restore: { wait: false } },
    ],
  });
  const on = (event: string) => async (name: string, kubeconfig?: string) =>
    expectExit(await runPlan(ns, planOf(name), { kubeconfig, args: ['--event', event] }), 0).report;
  return { shared, server, planOf, stop: on('pre-upgrade'), start: on('post-upgrade') };
}

test('a shared server stops with its last user, and starts with whichever starts first', async ({ ns }) => {
  const { shared, server, planOf, stop, start } = await scene(ns);
  const kubeconfig = await leastPrivileged(ns, planOf('b'), unique('job'));
  await eventually(async () => expectExit(await runPlan(ns, planOf('b'), { kubeconfig, args: ['--dry-run'] }), 0));

  const first = await stop('a');
  expect(first.steps[1].objects).toMatchObject([
    { outcome: 'kept', reason: 'in-use', message: `still used by Deployment ${ns}/b` },
  ]);
  const last = await runThoroughly(ns, planOf('b'), { kubeconfig, args: ['--event', 'pre-upgrade'] });
  expect(outcomes(last.report)).toEqual({ b: 'scaled/held', server: 'scaled/held' });
  const listed = await chartsweep(['holds', '-n', shared, '-o', 'json']);
  expect(expectExit(listed, 0).report.holds).toMatchObject([{ name: 'server', replicas: 3, holder: `${ns}/b` }]);

  // A plan that is no user holds it for its own upgrade, and leaves it as it was.
  const bystander = { name: 'c', steps: [{ scaleDown: { namespace: shared, names: ['server'] } }, { restore: {} }] };
  expect(outcomes(expectExit(await runPlan(ns, bystander), 0).report)).toEqual({ server: 'kept/held' });

  // Undoing the first user's stop starts a user too, though that run never held the server.
  expect(outcomes(expectExit(await undo(ns, first.run), 0).report)).toEqual({
    a: 'restored/released',
    server: 'restored/released',
  });

  await start('b', kubeconfig);
  await Promise.all([stop('a'), stop('b')]);
  expect([await counts(ns), await replicasOf(server)]).toEqual([{ a: 0, b: 0 }, 0]);
  await start('a');
  expect([await counts(ns), await replicasOf(server), await holdsRecord(shared)]).toEqual([
    { a: 1, b: 0 },
    3,
    undefined,
  ]);
});

test('a user that starts while the last one is about to stop the server gets it back', async ({ ns }) => {
  const { shared, server, stop, start } = await scene(ns);
  await stop('a');
  let started: Promise<unknown> | undefined;
  const proxy = await faultProxy({
    async hook({ method, path }) {
      if (method === 'PATCH' && path.endsWith('/server/scale')) started ??= start('a');
      await started;
      return 'pass';
    },
  });
  // A status write would void the scale-down, which is not the case that is meant.
  await observed(server);

  await stop('b', proxy.kubeconfig);

  expect([await counts(ns), await replicasOf(server), await holdsRecord(shared)]).toEqual([
    { a: 1, b: 0 },
    3,
    undefined,
  ]);
});

test('a CronJob is a user until it is suspended, and a DaemonSet can be the server', async ({ ns }) => {
  const [agent] = await Promise.all([api.create(daemonSet(ns, 'agent')), api.create(cronJob(ns, 'nightly'))]);
  const user = { resources: ['cronjobs.batch'], names: ['nightly'] };
  const stopServer = { scaleDown: { resources: ['daemonsets.apps'], names: ['agent'], unlessUsedBy: user } };
  const run = async (name: string, ...steps: object[]) =>
    outcomes(expectExit(await runPlan(ns, { name, steps }), 0).report);

  expect(await run('a', stopServer)).toEqual({ agent: 'kept/in-use' });
  expect(await run('a', { scaleDown: user }, stopServer)).toEqual({ nightly: 'scaled/held', agent: 'scaled/held' });
  expect(await run('b', stopServer)).toEqual({ agent: 'unchanged/held' });
  expect(await run('a', { restore: user })).toEqual({ nightly: 'restored/released', agent: 'restored/released' });
  expect([await specOf(agent), await fieldStore(ns)]).toEqual([agent.spec, undefined]);
});

test("a plan starts a server in another namespace only if it names it, whatever a user's record says", async ({
  ns,
}) => {
  const { shared, server, stop } = await scene(ns);
  await stop('a');
  await stop('b');
  const start = (name: string, ...more: object[]) =>
    runPlan(ns, { name, steps: [{ restore: { names: [name], wait: false } }, ...more] });

  expect(outcomes(expectExit(await start('a'), 3).report)).toEqual({
    a: 'restored/released',
    server: 'refused/not-in-plan',
  });
  expect(await replicasOf(server)).toBe(0);

  expectExit(await start('b', { restore: { namespace: shared, wait: false } }), 0);
  expect(await replicasOf(server)).toBe(3);
});
