// A step's verdict on a rollout is about the rollout that is under way, and about all of its pods.
import { expect } from 'vitest';
import { idle } from '../support/app.ts';
import {
  api,
  createCrd,
  deployment,
  eventually,
  expectExit,
  observed,
  outcomes,
  podSpec,
  runArgs,
  runPlan,
  startChartsweep,
  statefulSet,
  test,
} from '../support/index.ts';
import { NOWHERE, podsIn, setReady } from '../support/paper-pods.ts';

test('a restart is refused if it would replace no pod of a workload that it names', async ({ ns }) => {
  const web = await api.create(deployment(ns, 'web', NOWHERE));
  await api.create(idle('paused', { ns }));
  const strategies = { manual: { type: 'OnDelete' }, staged: { rollingUpdate: { partition: 1 } } };
  for (const [name, updateStrategy] of Object.entries(strategies))
    await api.create(statefulSet(ns, name, { ...NOWHERE, spec: { updateStrategy } }));
  const restarting = (name: string) => ({ restart: { names: ['web', name], wait: false } });

  for (const [name, reason] of [
    ['paused', 'paused'],
    ['manual', 'on-delete'],
    ['staged', 'partition'],
    ['wbe', 'not-found'],
  ]) {
    const { report } = expectExit(await runPlan(ns, [restarting(name)]), 3);
    expect(report.steps[0]).toMatchObject({ reason, message: expect.stringContaining(name) });
  }
  expect((await api.get(web)).metadata.generation).toBe(1);

  const beforeInstall = [{ ...restarting('later'), events: ['pre-install'] }];
  expectExit(await runPlan(ns, beforeInstall, { args: ['--event', 'pre-install', '--dry-run'] }), 0);
  const afterWait = [
    { wait: { resources: ['deployments.apps'], names: ['later'], for: 'present' } },
    restarting('later'),
  ];
  const run = startChartsweep(runArgs(ns), { plan: afterWait });
  await run.waitForLog(/^waiting for/);
  await api.create(deployment(ns, 'later', NOWHERE));
  expect(outcomes(expectExit(await run.result, 0).report).later).toBe('patched/restarted');
});

test('a wait goes on past the missed deadline of a rollout that has since been mended', async ({ ns }) => {
  const web = await api.create(deployment(ns, 'web', { ...NOWHERE, spec: { progressDeadlineSeconds: 1 } }));
  // A pod that is counted late is progress, which would clear the condition again.
  const hasFailed = async () => {
    const { status } = await api.get(web);
    return status.updatedReplicas === 1 && JSON.stringify(status).includes('ProgressDeadlineExceeded');
  };
  await eventually(hasFailed);
  const [old] = await podsIn(ns, 'web', 1);
  // While it is paused, its controller keeps the old condition, which it otherwise does only for a moment.
  const template = { metadata: { annotations: { mended: 'true' } } };
  await api.patch(web, { spec: { paused: true, progressDeadlineSeconds: 600, template } });
  await observed(web);
  expect(JSON.stringify((await api.get(web)).status)).toContain('ProgressDeadlineExceeded');

  const plan = [{ wait: { resources: ['deployments.apps'], names: ['web'], for: 'ready' } }];
  const run = startChartsweep(runArgs(ns), { plan });
  await run.waitForLog(/^waiting for Deployment/);
  await api.patch(web, { spec: { paused: false } });
  await setReady(
    (await podsIn(ns, 'web', 2)).find(({ metadata }) => metadata.uid !== old.metadata.uid),
    true,
  );

  expectExit(await run.result, 0);
});

test('an Argo Rollout is ready only when it is Healthy, and its preview pods are its own', async ({ ns }) => {
  const { apiVersion, kind, resource } = await createCrd({
    group: 'argoproj.io',
    version: 'v1alpha1',
    kind: 'Rollout',
    scale: true,
    keep: true,
  });
  const rollout = await api.create({
    apiVersion,
    kind,
    metadata: { namespace: ns, name: 'web' },
    spec: { replicas: 1 },
  });
  const report = async (status: object) => {
    const observedGeneration = `${(await api.get(rollout)).metadata.generation}`;
    const selector = 'app=web,rollouts-pod-template-hash=active';
    const counts = { replicas: 1, readyReplicas: 1, availableReplicas: 1 };
    await api.patch(
      rollout,
      { status: { observedGeneration, selector, ...counts, ...status } },
      { subresource: 'status' },
    );
  };
  const selection = { resources: [resource], names: ['web'] };
  const isReady = async (status: object) => {
    await report(status);
    return (await runPlan(ns, [{ wait: { ...selection, for: 'ready', timeout: '0s' } }])).code === 0;
  };
  for (const phase of ['Degraded', 'Progressing', 'Paused']) expect(await isReady({ phase }), phase).toBe(false);
  expect(await isReady({ phase: 'Healthy', observedGeneration: '0' })).toBe(false);
  expect(await isReady({ phase: 'Healthy' })).toBe(true);

  const matchLabels = { app: 'web', 'rollouts-pod-template-hash': 'preview' };
  const preview = await api.create({
    apiVersion: 'apps/v1',
    kind: 'ReplicaSet',
    metadata: {
      namespace: ns,
      name: 'web-preview',
      ownerReferences: [{ apiVersion, kind, name: 'web', uid: rollout.metadata.uid, controller: true }],
    },
    spec: {
      selector: { matchLabels },
      template: { metadata: { labels: { ...matchLabels, workload: 'web' } }, spec: podSpec(NOWHERE) },
    },
  });
  await podsIn(ns, 'web', 1);
  const stopping = startChartsweep(runArgs(ns), { plan: [{ scaleDown: selection }] });
  await eventually(async () => (await api.get(rollout)).spec.replicas === 0);
  await report({ replicas: 0, readyReplicas: 0 });
  await stopping.waitForLog(/pods are left: web-preview-/);
  await api.patch(preview, { spec: { replicas: 0 } });
  expectExit(await stopping.result, 0);

  const restoring = startChartsweep(runArgs(ns), { plan: [{ restore: selection }] });
  await eventually(async () => (await api.get(rollout)).spec.replicas === 1);
  await report({ phase: 'Degraded' });
  await restoring.waitForLog(/it is Degraded/);
  // A canary that waits for its promotion has all its pods.
  await report({ phase: 'Paused' });
  expectExit(await restoring.result, 0);
});
