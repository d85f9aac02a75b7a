import { expect } from 'vitest';
import {
  api,
  chartsweep,
  deployment,
  expectExit,
  faultProxy,
  observed,
  outcomes,
  replicasOf,
  runArgs,
  startChartsweep,
  test,
} from '../support/index.ts';
import { oneChore } from '../support/one-chore.ts';

/** The chart's terminationGracePeriodSeconds. */
const GRACE_PERIOD_MS = 25_000;

const SCALE_DOWN = { scaleDown: { names: ['web'] } };
const ENDLESS = { wait: { resources: ['deployments.apps'], names: ['web'], for: 'absent' } };

test('SIGTERM with a server that has gone silent gives a report within the grace period', async ({ ns }) => {
  const web = await api.create(deployment(ns, 'web', { paused: true, replicas: 3 }));
  const proxy = await faultProxy();
  const program = startChartsweep(runArgs(ns), { plan: [SCALE_DOWN, ENDLESS], kubeconfig: proxy.kubeconfig });
  await program.waitForLog(({ step, msg }) => step === 'wait' && msg.startsWith('waiting'));
  proxy.hook = () => 'stall';
  program.child.kill('SIGTERM');
  const kubelet = setTimeout(() => program.child.kill('SIGKILL'), GRACE_PERIOD_MS);
  const { report } = expectExit(await program.result.finally(() => clearTimeout(kubelet)), 1);
  expect(report.steps).toMatchObject([
    { status: 'succeeded' },
    { status: 'failed', reason: 'terminated' },
    { name: 'restoreOnFailure', status: 'failed', message: expect.stringContaining('chartsweep restore') },
  ]);
  expectExit(await chartsweep(['restore', '--all', '--no-wait', '-n', ns]), 0);
  expect(await replicasOf(web)).toBe(3);
});

test('an attempt that gets no answer is given up and made again', async ({ ns }) => {
  const chore = await oneChore(ns);
  let stalls = 0;
  const proxy = await faultProxy({ hook: ({ method }) => (method === 'DELETE' && !stalls++ ? 'stall-body' : 'pass') });
  await chore.expectDone(await chore.run({ kubeconfig: proxy.kubeconfig }));
});

test.for(['stall', 'stall-body'] as const)('the deadline ends a run that meets %s', async (fault, { ns }) => {
  const chore = await oneChore(ns);
  const proxy = await faultProxy({ hook: () => fault });
  const { report } = expectExit(await chore.run({ kubeconfig: proxy.kubeconfig, args: ['--timeout', '1s'] }), 1);
  expect(report.steps).toMatchObject([{ status: 'failed', reason: 'timeout' }]);
  await chore.expectUntouched();
});

test.for(['SIGTERM', 'SIGINT'] as const)('%s during a wait releases what the run holds', async (signal, { ns }) => {
  const web = await api.create(deployment(ns, 'web', { paused: true, replicas: 3 }));
  const program = startChartsweep(runArgs(ns), { plan: [SCALE_DOWN, ENDLESS] });
  await program.waitForLog(({ step, msg }) => step === 'wait' && msg.startsWith('waiting'));
  program.child.kill(signal);
  const { report } = expectExit(await program.result, 1);
  expect(report.steps[1]).toMatchObject({ reason: 'terminated', message: expect.stringContaining(`${ns}/web`) });
  expect(outcomes(report)).toEqual({ web: 'restored/released' });
  expect(await replicasOf(web)).toBe(3);
});

test('a scale-down that lands after the run has given it up can still be restored', async ({ ns }) => {
  const web = await api.create(deployment(ns, 'web', { paused: true, replicas: 3 }));
  await observed(web);
  let land: (() => Promise<unknown>) | undefined;
  const proxy = await faultProxy({
    hook({ path }, forward) {
      if (!path.endsWith('/scale')) return 'pass';
      land = forward;
      program.child.kill('SIGTERM');
      return 'stall';
    },
  });
  const program = startChartsweep(runArgs(ns), { plan: [SCALE_DOWN], kubeconfig: proxy.kubeconfig });
  const { report } = expectExit(await program.result, 1);
  expect(report.steps[0]?.objects).toMatchObject([{ message: expect.stringContaining('may still have been made') }]);
  await land?.();
  expect(await replicasOf(web)).toBe(0);
  expectExit(await chartsweep(['restore', '--all', '--no-wait', '-n', ns]), 0);
  expect(await replicasOf(web)).toBe(3);
});

test.for([['holds'], ['history'], ['restore', '--all'], ['undo', 'a-run'], ['forget', 'plan/step']])(
  'the deadline also ends %s',
  async (command, { ns }) => {
    const proxy = await faultProxy({ hook: () => 'stall' });
    const result = await chartsweep([...command, '-n', ns, '--timeout', '300ms'], { kubeconfig: proxy.kubeconfig });
    expect(expectExit(result, 1).stderr).toContain('timeout of 300ms has passed');
  },
);
