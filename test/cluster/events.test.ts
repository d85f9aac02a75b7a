// A workload that is stopped, restored or re-created gets a Kubernetes Event.
import { expect } from 'vitest';
import { counts, idle } from '../support/app.ts';
import { api, expectExit, faultProxy, kubectl, runPlan, test } from '../support/index.ts';
import { leastPrivileged, undo } from '../support/state.ts';

const described = async (ns: string, name: string) =>
  (await kubectl(['describe', 'deployment', name, '-n', ns])).stdout.split(/^Events:/m)[1];

const ours = async (namespace: string) =>
  (await api.list('v1', 'Event', { namespace })).filter(({ source }) => source?.component === 'chartsweep');

test('kubectl describe says who stopped and restored a workload, and in which run', async ({ ns }) => {
  await api.create(idle('web', { ns, replicas: 3 }));
  const holder = 'night-shift';
  const plan = [{ scaleDown: { names: ['web'], holder } }, { restore: { holder, wait: false } }];
  const kubeconfig = await leastPrivileged(ns, plan);
  const on = async (...args: string[]) => expectExit(await runPlan(ns, plan, { args, kubeconfig }), 0).report.run;

  await on('--event=pre-upgrade', '--dry-run');
  expect(await ours(ns)).toEqual([]);
  const stop = await on('--event=pre-upgrade');
  expect(await described(ns, 'web')).toMatch(
    new RegExp(`Normal +Stopped .* chartsweep +Stopped for holder ${holder} by chartsweep run ${stop}.*from 3 to 0`),
  );
  const start = await on('--event=post-upgrade');
  expect(await described(ns, 'web')).toContain(`Restored for holder ${holder} by chartsweep run ${start}`);
  expect(await ours(ns)).toHaveLength(2);
});

test('a workload that undo re-creates gets its Event, and the first 50 of many that are stopped', async ({ ns }) => {
  const names = Array.from({ length: 53 }, (_, index) => `w${index}`);
  await Promise.all(names.map((name) => api.create(idle(name, { ns }))));
  const { report } = await runPlan(ns, [{ delete: { resources: ['deployments.apps'], names: ['w0'] } }]);
  const undone = expectExit(await undo(ns, report.run), 0).report;
  expect(await described(ns, 'w0')).toContain(`Re-created by chartsweep run ${undone.run}`);

  const [step] = expectExit(await runPlan(ns, [{ scaleDown: { names } }]), 0).report.steps;
  const stopped = (await ours(ns)).filter(({ reason }) => reason === 'Stopped');
  expect(new Set(stopped.map(({ involvedObject }) => involvedObject.name)).size).toBe(50);
  expect(step.note).toBe('Only the first 50 workloads of a step get a Kubernetes Event.');
  expect(step.warnings).toBeUndefined();
});

test.for([{ status: 403 }, { status: 500 }, 'stall'] as const)(
  'an Event that meets %j fails nothing, and the rest are not tried',
  async (fault, { ns }) => {
    const names = Array.from({ length: 12 }, (_, index) => `w${index}`);
    await Promise.all(names.map((name) => api.create(idle(name, { ns }))));
    const tried = new Set<string>();
    const { kubeconfig } = await faultProxy({
      hook({ path, body }) {
        if (!path.endsWith('/events')) return undefined;
        tried.add(JSON.parse(body).involvedObject.name);
        return fault;
      },
    });
    const { report } = expectExit(await runPlan(ns, [{ scaleDown: { names } }], { kubeconfig }), 0);
    expect(report.warnings).toBeUndefined();
    expect(new Set(Object.values(await counts(ns)))).toEqual(new Set([0]));
    expect(tried.size).toBeGreaterThan(0);
    expect(tried.size).toBeLessThan(names.length);
  },
);
