import { expect } from 'vitest';
import {
  api,
  createCrd,
  deployment,
  eventually,
  expectExit,
  kubectl,
  outcomes,
  podSpec,
  podTest,
  runArgs,
  runPlan,
  runThoroughly,
  startChartsweep,
  statefulSet,
  test,
  unique,
} from '../support/index.ts';
import { NOWHERE, podsIn, setReady } from '../support/paper-pods.ts';
import { configMap, leastPrivileged } from '../support/state.ts';
import { createService, setEndpoint, webhookConfiguration } from '../support/webhooks.ts';

const STATUS = { subresource: 'status' };

const job = (namespace: string, name: string, command: string) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { namespace, name, labels: { app: name } },
  spec: {
    backoffLimit: 0,
    template: { spec: podSpec({ pod: { restartPolicy: 'Never' }, container: { command: [command] } }) },
  },
});

podTest('ready knows Deployments, StatefulSets, DaemonSets, Jobs and Pods', async ({ ns }) => {
  const labels = { app: 'shop' };
  const agent = { ...deployment(ns, 'agent', { labels, spec: { replicas: undefined } }), kind: 'DaemonSet' };
  await api.create(deployment(ns, 'web', { labels }));
  await api.create(statefulSet(ns, 'db', { labels }));
  await api.create(agent);
  await api.create(job(ns, 'shop', 'true'));
  const resources = ['deployments.apps', 'statefulsets.apps', 'daemonsets.apps', 'jobs.batch'];
  const plan = [
    { wait: { resources, selector: labels, for: 'ready' } },
    { wait: { resources: ['pods'], names: ['db-0'], for: 'ready', timeout: '0s' } },
  ];
  const kubeconfig = await leastPrivileged(ns, plan);

  expectExit(await runPlan(ns, plan), 0);

  expect((await api.get(agent))?.status?.numberReady).toBe(1);
  const { report } = await runThoroughly(ns, plan, { kubeconfig });
  const names = ['web', 'db', 'agent', 'shop', 'db-0'];
  expect(outcomes(report)).toEqual(Object.fromEntries(names.map((name) => [name, 'unchanged/ready'])));
});

podTest('a failed Job ends the wait without the timeout', async ({ ns }) => {
  await api.create(job(ns, 'migrate', 'false'));
  const plan = [{ wait: { resources: ['jobs.batch'], names: ['migrate'], for: 'ready' } }];
  const { report } = expectExit(await runPlan(ns, plan), 1);
  expect(report.steps[0]).toMatchObject({ reason: 'not-ready', message: expect.stringContaining('BackoffLimit') });
});

test('ready agrees with kubectl rollout status, and a missed progress deadline ends the wait at once', async ({
  ns,
}) => {
  const late = await api.create(deployment(ns, 'late', { ...NOWHERE, spec: { progressDeadlineSeconds: 1 } }));
  await api.create(deployment(ns, 'done', NOWHERE));
  await api.create(statefulSet(ns, 'pending', NOWHERE));
  await api.create(statefulSet(ns, 'rolled', NOWHERE));
  for (const name of ['done', 'rolled']) await setReady((await podsIn(ns, name, 1))[0], true);
  await eventually(async () => JSON.stringify((await api.get(late))?.status).includes('ProgressDeadlineExceeded'));
  const resources = ['deployments.apps', 'statefulsets.apps'];
  const status = (name: string) =>
    kubectl(['rollout', 'status', '--watch=false', '-n', ns, name], { allowFailure: true });
  for (const name of ['deployment/done', 'statefulset/rolled'])
    await eventually(async () => /successfully rolled out|roll out complete/.test((await status(name)).stdout));

  const { report } = expectExit(await runPlan(ns, [{ wait: { resources, all: true, for: 'ready' } }]), 1);

  expect(report.steps[0]).toMatchObject({
    reason: 'not-ready',
    message: expect.stringMatching(/late: .*ProgressDeadlineExceeded/),
  });
  expect(outcomes(report)).toEqual({
    done: 'unchanged/ready',
    rolled: 'unchanged/ready',
    late: 'failed/not-ready',
    pending: 'failed/not-ready',
  });
  expect((await status('deployment/late')).stderr).toContain('exceeded its progress deadline');
  expect((await status('statefulset/pending')).stdout).toContain('Waiting for 1 pods to be ready');
});

test('a claim is ready once it is Bound, and a ConfigMap once it exists', async ({ ns }) => {
  const name = unique('volume');
  const shared = { accessModes: ['ReadWriteOnce'], storageClassName: name };
  await api.create(configMap(ns, 'data'));
  const volume = { ...shared, capacity: { storage: '1Mi' }, hostPath: { path: '/none' } };
  await api.create({ apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name }, spec: volume });
  for (const [claim, volumeName] of [
    ['data', name],
    ['unbound', `${name}-missing`],
  ]) {
    const spec = { ...shared, volumeName, resources: { requests: { storage: '1Mi' } } };
    await api.create({
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      metadata: { namespace: ns, name: claim },
      spec,
    });
  }
  const resources = ['persistentvolumeclaims', 'configmaps'];

  const { report } = await runPlan(ns, [
    { wait: { resources, names: ['data'], for: 'ready', timeout: '60s' } },
    { wait: { resources, names: ['unbound'], for: 'ready', timeout: '0s' } },
  ]);

  expect(report.steps.map(({ status }) => status)).toEqual(['succeeded', 'failed']);
  expect(report.steps[1].message).toContain('it is Pending, not Bound');
});

test('a timeout names each pending resource and why', async ({ ns }) => {
  const { apiVersion, kind, resource } = await createCrd();
  for (const name of ['silent', 'sick']) await api.create({ apiVersion, kind, metadata: { namespace: ns, name } });
  const conditions = [{ type: 'Ready', status: 'False', reason: 'NoDisk' }];
  await api.patch({ apiVersion, kind, namespace: ns, name: 'sick' }, { status: { conditions } }, STATUS);
  const names = ['silent', 'sick', 'missing'];

  const { report } = expectExit(
    await runPlan(ns, [{ wait: { resources: [resource], names, for: 'ready' }, timeout: '2s' }]),
    1,
  );

  expect(report.steps[0]?.reason).toBe('timeout');
  for (const part of ['silent: it has no Ready condition', 'sick: Ready is False (NoDisk)', 'missing: does not exist'])
    expect(report.steps[0]?.message).toContain(part);
});

test.for(['ready', 'condition=Synced'])('%s trusts no status older than the generation', async (goal, { ns }) => {
  const { apiVersion, kind, resource } = await createCrd();
  const widget = await api.create({ apiVersion, kind, metadata: { namespace: ns, name: 'widget' }, spec: { size: 1 } });
  const conditions = ['Ready', 'Synced'].map((type) => ({ type, status: 'True' }));
  await api.patch(widget, { status: { observedGeneration: 1, conditions } }, STATUS);
  await api.patch(widget, { spec: { size: 2 } });

  const run = startChartsweep(runArgs(ns), { plan: [{ wait: { resources: [resource], all: true, for: goal } }] });
  await run.waitForLog('its status is for generation 1, not 2');
  await api.patch(widget, { status: { observedGeneration: 2 } }, STATUS);

  expect(outcomes(expectExit(await run.result, 0).report)).toEqual({ widget: 'unchanged/ready' });
});

test('with timeout 0s it checks once, and what follows does not run', async ({ ns }) => {
  await api.create(configMap(ns, 'blocker'));
  const bystander = await api.create(configMap(ns, 'bystander'));
  const plan = [
    { wait: { resources: ['configmaps'], names: ['blocker'], for: 'absent', timeout: '0s' } },
    { delete: { resources: ['configmaps'], names: ['bystander'] } },
  ];

  const { report } = expectExit(await runThoroughly(ns, plan), 1);

  expect(report.steps.map(({ status }) => status)).toEqual(['failed', 'not-run']);
  expect(outcomes(report)).toEqual({ blocker: 'failed/still-present' });
  expect(await api.get(bystander)).toEqual(bystander);
});

test('a selection that matches nothing is absent, and is not ready', async ({ ns }) => {
  const plan = (goal: string) => [
    { wait: { resources: ['deployments.apps'], selector: 'app=typo', for: goal, timeout: '0s' } },
  ];
  expectExit(await runPlan(ns, plan('absent')), 0);
  expect(outcomes(expectExit(await runPlan(ns, plan('ready')), 1).report)).toEqual({ '*': 'failed/not-found' });
});

test('a dry run does not wait, and says what a real run would wait for', async ({ ns }) => {
  await api.create(configMap(ns, 'blocker'));
  const plan = [{ wait: { resources: ['configmaps'], names: ['blocker'], for: 'absent' } }];
  const { report } = expectExit(await runPlan(ns, plan, { args: ['--dry-run'] }), 0);
  expect(report.steps[0]?.objects[0]?.message).toBe('a real run would wait: it still exists');
});

test('a dry run sees what its earlier steps would do', async ({ ns }) => {
  await api.create(configMap(ns, 'old'));
  const retired = { resources: ['configmaps'], selector: 'retired=yes' };
  const plan = [
    { setMetadata: { resources: ['configmaps'], names: ['old'], labels: { retired: 'yes' } } },
    { delete: retired },
    { wait: { resources: ['configmaps'], names: ['old'], for: 'absent', timeout: '0s' } },
  ];
  const { report } = expectExit(await runThoroughly(ns, plan), 0);
  expect(report.steps.map(({ objects }) => objects[0]?.outcome)).toEqual(['patched', 'deleted', 'absent']);
});

test('a JSONPath finds what kubectl finds, and the wait ends when the object appears with that value', async ({
  ns,
}) => {
  const paths = [
    '.metadata.labels.app\\.kubernetes\\.io/part-of',
    '.spec.ports[?(@.name=="web")].port',
    '.spec.ports[0].name',
  ];
  const selection = { resources: ['services'], names: ['web'] };
  const run = startChartsweep(runArgs(ns), { plan: [{ wait: { ...selection, for: 'present' } }] });
  await run.waitForLog('does not exist');
  const metadata = { namespace: ns, name: 'web', labels: { 'app.kubernetes.io/part-of': 'shop' } };
  const ports = [
    { name: 'admin', port: 81 },
    { name: 'web', port: 80 },
  ];
  await api.create({ apiVersion: 'v1', kind: 'Service', metadata, spec: { clusterIP: 'None', ports } });
  expectExit(await run.result, 0);

  const template = paths.map((path) => `{${path}}`).join(' ');
  const values = (await kubectl(['get', 'service/web', '-n', ns, '-o', `jsonpath=${template}`])).stdout.split(' ');
  const plan = ['=', '!='].flatMap((operator) =>
    paths.map((path, index) => ({
      continueOnError: true,
      wait: { ...selection, for: `jsonpath={${path}}${operator}${values[index]}`, timeout: '0s' },
    })),
  );
  const { report } = await runPlan(ns, plan);
  expect(report.steps.map(({ status }) => status)).toEqual([...Array(3).fill('succeeded'), ...Array(3).fill('failed')]);
});

test('a webhook configuration is ready once the API server could call it', async ({ ns }) => {
  const name = unique('hook');
  await createService(ns, 'hook', { ready: false });
  await api.create(webhookConfiguration('validating', name, { service: { namespace: ns, name: 'hook' } }));
  const resources = ['validatingwebhookconfigurations.admissionregistration.k8s.io'];
  const plan = [{ wait: { resources, names: [name], for: 'ready' } }];

  const run = startChartsweep(runArgs(ns), { plan, kubeconfig: await leastPrivileged(ns, plan) });
  await run.waitForLog('has no ready endpoint');
  await setEndpoint(ns, 'hook', true);

  expect(outcomes(expectExit(await run.result, 0).report)).toEqual({ [name]: 'unchanged/ready' });
});
