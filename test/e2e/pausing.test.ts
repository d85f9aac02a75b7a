// `scaleDown` on what has no replica count.
import { expect } from 'vitest';
import {
  api,
  eventually,
  expectExit,
  outcomes,
  podTest,
  runArgs,
  runPlan,
  startChartsweep,
  test,
} from '../support/index.ts';
import { podsIn } from '../support/paper-pods.ts';
import { cronJob, daemonSet, fieldStore, specOf } from '../support/pausable.ts';

test('a CronJob is suspended and its running Job is waited for, and one that was suspended stays so', async ({
  ns,
}) => {
  const nightly = await api.create(cronJob(ns, 'nightly'));
  const retired = await api.create(cronJob(ns, 'retired', { suspend: true }));
  const { name, uid } = nightly.metadata;
  const runSpecOf = (jobName: string, owned: boolean) =>
    api.create({
      apiVersion: 'batch/v1',
      kind: 'Job',
      metadata: {
        namespace: ns,
        name: jobName,
        ownerReferences: owned ? [{ apiVersion: 'batch/v1', kind: 'CronJob', name, uid, controller: true }] : [],
      },
      spec: (cronJob(ns, name).spec as { jobTemplate: { spec: object } }).jobTemplate.spec,
    });
  const [writer] = await Promise.all([runSpecOf('nightly-1', true), runSpecOf('nightly-namesake', false)]);
  const plan = [{ scaleDown: { resources: ['cronjobs.batch'], all: true } }, { restore: {} }];

  const stopping = startChartsweep(runArgs(ns, ['--event', 'pre-upgrade']), { plan });
  const { msg } = await stopping.waitForLog('its Jobs have not finished');
  expect(msg).toMatch(/: nightly-1$/);
  expect(await specOf(nightly)).toMatchObject({ suspend: true });
  const [pod] = await eventually(async () => {
    const pods = await api.list('v1', 'Pod', { namespace: ns, labelSelector: 'job-name=nightly-1' });
    return pods.length > 0 && pods;
  });
  await api.patch(pod, { status: { phase: 'Succeeded' } }, { subresource: 'status' });
  expect(outcomes(expectExit(await stopping.result, 0).report)).toEqual({
    nightly: 'scaled/held',
    retired: 'unchanged/held',
  });
  expect(await api.get(writer)).toMatchObject({ status: { succeeded: 1 } });

  expectExit(await runPlan(ns, plan, { args: ['--event', 'post-upgrade'] }), 0);
  expect([await specOf(nightly), await specOf(retired), await fieldStore(ns)]).toEqual([
    nightly.spec,
    retired.spec,
    undefined,
  ]);
});

podTest("a DaemonSet's pods have ended when it is held, and are ready when it is restored", async ({ ns }) => {
  const agent = await api.create(daemonSet(ns, 'agent', {}));
  const pods = () => api.list('v1', 'Pod', { namespace: ns });
  await podsIn(ns, 'agent', 1);
  const plan = [{ scaleDown: { resources: ['daemonsets.apps'], names: ['agent'] } }, { restore: {} }];

  expectExit(await runPlan(ns, plan, { args: ['--event', 'pre-upgrade'] }), 0);
  expect((await pods()).filter(({ status }) => !['Succeeded', 'Failed'].includes(String(status?.phase)))).toEqual([]);

  expectExit(await runPlan(ns, plan, { args: ['--event', 'post-upgrade'] }), 0);
  const restored = await api.get(agent);
  expect([restored?.spec, restored?.status?.numberReady]).toEqual([agent.spec, 1]);
});
