// The Job in a hardened cluster.
import type { V1Pod } from '@kubernetes/client-node';
import { expect } from 'vitest';
import { enforceQuota } from '../support/enforced.ts';
import {
  api,
  expectExit,
  faultProxy,
  helm,
  kubectl,
  namespace,
  parentChart,
  podTest,
  runArgs,
  startChartsweep,
  test,
} from '../support/index.ts';
import { jobEnd } from '../support/jobs.ts';
import { render } from '../support/rendering.ts';

podTest(
  'a Job made from the CronJob runs under a quota, as any user, with no sidecar and with its text intact',
  async ({ ns }) => {
    const hard = { 'requests.cpu': '1', 'requests.memory': '1Gi', 'limits.cpu': '2', 'limits.memory': '1Gi' };
    await enforceQuota(ns, hard);
    const target = await api.create({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { namespace: ns, name: 'target' },
    });
    const annotations = { text: '$(KUBERNETES_SERVICE_HOST) $$(A) $$ "é" \\ #\n---' };
    const toleration = { key: 'dedicated', operator: 'Exists' };
    const chartsweep = {
      mode: 'manual',
      steps: [{ setMetadata: { resources: ['configmaps'], names: ['target'], annotations }, events: ['pre-upgrade'] }],
      // What OpenShift would add.
      podSecurityContext: { runAsUser: 1000680000, runAsGroup: 0 },
      tolerations: [toleration],
      imagePullSecrets: [{ name: 'own' }],
      networkPolicy: { enabled: true },
    };
    const chart = parentChart({ values: { chartsweep, global: { imagePullSecrets: ['shared'] } } });
    await helm(4)(['install', 'app', chart, '-n', ns]);
    expect(await api.list('batch/v1', 'Job', { namespace: ns })).toEqual([]);

    await kubectl(['create', 'job', 'now', '--from=cronjob/app-chartsweep-pre-upgrade', '-n', ns]);
    const end = await jobEnd(ns, 'now');
    expect(end).toMatchObject({ complete: true, message: expect.stringMatching(/succeeded.*patched/s) });
    expect((await api.get(target))?.metadata.annotations).toEqual(annotations);

    type Policy = { spec: { podSelector: { matchLabels: object } } };
    const [policy] = await api.list<Policy>('networking.k8s.io/v1', 'NetworkPolicy', { namespace: ns });
    const [pod] = await api.list<V1Pod>('v1', 'Pod', { namespace: ns });
    expect(policy?.spec.podSelector.matchLabels).toEqual({ 'chartsweep/job': 'app-chartsweep-pre-upgrade' });
    expect(pod).toMatchObject({
      metadata: {
        labels: { 'sidecar.istio.io/inject': 'false', ...policy?.spec.podSelector.matchLabels },
        annotations: { 'linkerd.io/inject': 'disabled' },
      },
      spec: {
        securityContext: { runAsUser: 1000680000 },
        containers: [{ securityContext: { readOnlyRootFilesystem: true } }],
        imagePullSecrets: [{ name: 'shared' }, { name: 'own' }],
        tolerations: expect.arrayContaining([toleration]),
      },
    });
  },
);

test('connections that are refused at the start are retried', async ({ ns }) => {
  const proxy = await faultProxy();
  await proxy.stop();
  const plan = [{ wait: { resources: ['pods'], all: true, for: 'absent' } }];
  const running = startChartsweep(runArgs(ns, ['--log-level', 'debug']), { plan, kubeconfig: proxy.kubeconfig });
  await running.waitForLog(/ECONNREFUSED|refused/i);
  await proxy.start();
  expect(expectExit(await running.result, 0).report.status).toBe('succeeded');
});

test('the chart leaves the user to the image or the platform', async () => {
  expect(JSON.stringify(await render({ steps: [{ prune: {} }] }))).not.toMatch(/runAsUser|runAsGroup|fsGroup/);
});

test.for(['hooks', 'job', 'manual'])(
  'in mode %s, long release names and namesakes in two namespaces give valid, distinct names',
  async (mode, { ns }) => {
    const [other, shared] = await Promise.all([namespace(), namespace()]);
    const steps = [
      { scaleDown: { namespace: shared, all: true }, events: ['post-rollback', 'rollout'] },
      { deleteWebhookConfigurations: { renamed: { old: 'new' } } },
    ];
    const long = `${'a'.repeat(28)}.${'b'.repeat(23)}`;
    const releases = [
      { release: `${long}1`, namespace: ns },
      { release: `${long}2`, namespace: ns },
      { release: `${long}1`, namespace: other },
      { release: '123', namespace: other },
    ];
    const items = (await Promise.all(releases.map((options) => render({ mode, steps }, options)))).flat();
    const ids = items.map(({ kind, metadata }) => `${kind} ${metadata.namespace} ${metadata.name}`);
    expect(ids).toEqual([...new Set(ids)]);
    const input = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
    const { stdout, stderr } = await kubectl(['create', '--dry-run=server', '-o', 'name', '-f', '-'], { input });
    expect(stdout.trim().split('\n')).toHaveLength(items.length);
    expect(stderr).toBe('');
  },
);
