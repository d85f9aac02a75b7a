// scaleDown and restore beside other controllers: custom workloads, autoscalers and deployers.
import { expect } from 'vitest';
import { counts, idle } from '../support/app.ts';
import {
  api,
  createCrd,
  expectExit,
  faultProxy,
  installKeda,
  outcomes,
  podSpec,
  runArgs,
  runPlan,
  runThoroughly,
  startChartsweep,
  statefulSet,
  test,
} from '../support/index.ts';
import { NOWHERE, setReady } from '../support/paper-pods.ts';

const STATUS = { subresource: 'status' };
const PAUSED = 'autoscaling.keda.sh/paused-replicas';
const DOWN = { scaleDown: { all: true } };

async function scaledObject(ns: string, name: string, scaleTargetRef: object, annotations?: Record<string, string>) {
  const { apiVersion, kind } = await installKeda();
  return api.create({ apiVersion, kind, metadata: { namespace: ns, name, annotations }, spec: { scaleTargetRef } });
}

test('a Kruise CloneSet with claim templates is neither scaled down nor deleted', async ({ ns }) => {
  const { apiVersion, kind, resource } = await createCrd({
    group: 'apps.kruise.io',
    kind: 'CloneSet',
    scale: true,
    keep: true,
  });
  const volumeClaimTemplates = [{ metadata: { name: 'data' } }];
  await api.create({
    apiVersion,
    kind,
    metadata: { namespace: ns, name: 'db' },
    spec: { replicas: 2, volumeClaimTemplates },
  });
  await api.create({ apiVersion, kind, metadata: { namespace: ns, name: 'web' }, spec: { replicas: 2 } });
  const on = (action: string, name: string) => runPlan(ns, [{ [action]: { resources: [resource], names: [name] } }]);

  for (const action of ['scaleDown', 'delete']) {
    expect(outcomes(expectExit(await on(action, 'db'), 3).report)).toEqual({ db: 'refused/volume-loss' });
    expectExit(await on(action, 'web'), 0);
  }
  expect((await api.list(apiVersion, kind, { namespace: ns })).map(({ spec }) => spec.replicas)).toEqual([2]);
});

async function heldWidget(ns: string, status: object) {
  const { apiVersion, kind, resource } = await createCrd({ scale: true });
  const widget = await api.create({ apiVersion, kind, metadata: { namespace: ns, name: 'w' }, spec: { replicas: 1 } });
  await api.patch(widget, { status }, STATUS);
  const steps = [{ scaleDown: { resources: [resource], all: true } }, { restore: {} }];
  return { widget, steps };
}

test('restore waits for a custom resource whose status leaves out readyReplicas at zero', async ({ ns }) => {
  const { widget, steps } = await heldWidget(ns, { replicas: 0 });

  const { report } = expectExit(await runPlan(ns, [steps[0], { ...steps[1], timeout: '4s' }]), 1);
  expect(outcomes(report)).toEqual({ w: 'failed/not-ready' });

  const run = startChartsweep(runArgs(ns), { plan: steps });
  await run.waitForLog('its count is back');
  await api.patch(widget, { status: { replicas: 1, readyReplicas: 1 } }, STATUS);
  expect(outcomes(expectExit(await run.result, 0).report)).toEqual({ w: 'restored/released' });
});

test('restore counts the pods of a custom resource that never reports how many are ready', async ({ ns }) => {
  const { widget, steps } = await heldWidget(ns, { replicas: 0, selector: 'app=w' });
  const { apiVersion, kind, metadata } = widget;
  const ownerReferences = [{ apiVersion, kind, name: 'w', uid: metadata.uid, controller: true }];

  const run = startChartsweep(runArgs(ns), { plan: steps });
  await run.waitForLog('its count is back');
  const pod = { namespace: ns, name: 'w-1', labels: { app: 'w' }, ownerReferences };
  await setReady(await api.create({ apiVersion: 'v1', kind: 'Pod', metadata: pod, spec: podSpec(NOWHERE) }), true);

  expectExit(await run.result, 0);
});

test("a ScaledObject is found as KEDA finds its target: a kind in lower case too, and only in the target's group", async ({
  ns,
}) => {
  await api.create(idle('api', { ns, replicas: 2 }));
  await api.create(statefulSet(ns, 'db', { replicas: 0 }));
  const lower = await scaledObject(ns, 'lower', { kind: 'deployment', name: 'api' });
  await scaledObject(ns, 'kruise', { apiVersion: 'apps.kruise.io/v1beta1', kind: 'StatefulSet', name: 'db' });

  const { report } = expectExit(await runPlan(ns, [DOWN]), 0);
  expect(outcomes(report)).toEqual({ api: 'scaled/held', db: 'unchanged/held', lower: 'patched/keda-paused' });

  // An upgrade may point it elsewhere, and it must not stay paused for that.
  await api.patch(lower, { spec: { scaleTargetRef: { name: 'api-v2' } } });
  expectExit(await runPlan(ns, [{ restore: { wait: false } }]), 0);
  expect((await api.get(lower))?.metadata.annotations?.[PAUSED]).toBeUndefined();
});

test('a ScaledObject that is marked to be kept is not paused, and its workload keeps running', async ({ ns }) => {
  for (const name of ['api', 'worker']) await api.create(idle(name, { ns, replicas: 2 }));
  await scaledObject(ns, 'marked', { name: 'api' }, { 'chartsweep/keep': 'true' });
  await scaledObject(ns, 'lasting', { name: 'worker' }, { 'helm.sh/resource-policy': 'keep' });

  const { report } = expectExit(await runThoroughly(ns, [DOWN]), 0);

  expect(outcomes(report)).toEqual({ api: 'kept/keep', worker: 'scaled/held', lasting: 'patched/keda-paused' });
  expect(report.steps[0].objects.find(({ name }) => name === 'api')?.message).toContain(`ScaledObject ${ns}/marked`);
  expect([report.steps[0].warnings?.length, await counts(ns)]).toEqual([1, { api: 2, worker: 0 }]);
});

test('a workload that its HPA has idled is held, with a warning that it can wake', async ({ ns }) => {
  for (const name of ['idled', 'off']) await api.create(idle(name, { ns, replicas: 0 }));
  // This cluster's HPAs do not scale to zero, so the list is one that a newer cluster would give.
  const items = Object.entries({ idled: 'True', off: 'False' }).map(([name, status]) => ({
    metadata: { namespace: ns, name: `${name}-hpa` },
    spec: { minReplicas: 0, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name } },
    status: { conditions: [{ type: 'ScaledToZero', status }] },
  }));
  const warningsWith = async (answer: { status: number; body?: object }, code = 0) => {
    const proxy = await faultProxy({
      hook: ({ path }) => (path.endsWith('/horizontalpodautoscalers') ? answer : 'pass'),
    });
    return expectExit(await runPlan(ns, [DOWN], proxy), code).report.steps[0].warnings;
  };

  expect(
    await warningsWith({
      status: 200,
      body: { apiVersion: 'autoscaling/v2', kind: 'HorizontalPodAutoscalerList', metadata: {}, items },
    }),
  ).toEqual([expect.stringMatching(/\/idled can wake .* idled-hpa/)]);
  await warningsWith({ status: 403 }, 3);
});

test('a name or a type that selects nothing is named in a warning', async ({ ns }) => {
  await api.create(idle('api', { ns }));
  const { report } = expectExit(
    await runPlan(
      ns,
      [
        { scaleDown: { names: ['api', 'wroker'] } },
        { scaleDown: { resources: ['deployments.apps', 'rollouts.absent.test'], names: ['api'] } },
        { unstick: { names: ['bd'] } },
      ].map((step) => ({ ...step, events: ['rollout'] })),
      { args: ['--event', 'rollout'] },
    ),
    0,
  );
  expect(report.steps.map(({ warnings }) => warnings)).toEqual(
    ['wroker', 'rollouts.absent.test', 'bd'].map((name) => [expect.stringContaining(name)]),
  );
});

test('a workload that another Application or Flux manages gets a warning, with the setting that keeps it down', async ({
  ns,
}) => {
  const tracked = (application: string, name: string) => ({
    'argocd.argoproj.io/tracking-id': `${application}:apps/Deployment:${ns}/${name}`,
  });
  const helm = (release: string) => ({
    labels: { 'helm.toolkit.fluxcd.io/name': release },
    annotations: { 'meta.helm.sh/release-name': release, 'meta.helm.sh/release-namespace': ns },
  });
  const workloads = {
    shared: { annotations: tracked('ollama', 'shared') },
    own: { annotations: tracked('shop', 'own') },
    renamed: { annotations: tracked('shop-prod', 'renamed'), labels: { 'app.kubernetes.io/instance': 'shop' } },
    copied: { annotations: tracked('ollama', 'its-parent') },
    kept: { annotations: { ...tracked('ollama', 'kept'), 'chartsweep/keep': 'true' } },
    'helm-other': helm('cache'),
    'helm-own': helm('shop'),
    kustomized: { labels: { 'kustomize.toolkit.fluxcd.io/name': 'apps' } },
  };
  for (const [name, marks] of Object.entries(workloads)) await api.create(idle(name, { ns, ...marks }));

  const { report } = expectExit(await runPlan(ns, [DOWN], { args: ['--release', 'shop'] }), 0);

  expect(report.steps[0].warnings).toEqual(
    [
      `^Deployment ${ns}/helm-other may not .* HelmRelease cache .*driftDetection.ignore`,
      `^Deployment ${ns}/kustomized may not .* Kustomization apps `,
      `^Deployment ${ns}/shared may not .* Application ollama .*ignoreDifferences.*RespectIgnoreDifferences=true`,
      '^Left alone',
    ].map((pattern) => expect.stringMatching(pattern)),
  );
});
