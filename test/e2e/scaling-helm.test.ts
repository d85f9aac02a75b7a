import { describe, expect } from 'vitest';
import { app, counts, HELM_MAJORS, holdsRecord, idle, withoutReplicas } from '../support/app.ts';
import {
  api,
  chartsweep,
  eventually,
  expectExit,
  faultProxy,
  namespace,
  outcomes,
  podTest,
  runPlan,
  test,
  unique,
  webhookConfiguration,
} from '../support/index.ts';

const HOLD = [{ scaleDown: { release: 'shop' } }, { restore: { wait: false } }];
/** With no step on `failure` there is no watcher, which would restore a few seconds after a failed upgrade. */
const UNWATCHED = [HOLD[0], { ...HOLD[1], events: ['post-upgrade', 'post-rollback'] }];
const on = async (ns: string, event: string) =>
  expectExit(await runPlan(ns, HOLD, { args: ['--release', 'shop', '--event', event] }), 0);

const autoscaled = [
  withoutReplicas(idle('api')),
  {
    apiVersion: 'autoscaling/v2',
    kind: 'HorizontalPodAutoscaler',
    metadata: { name: 'api' },
    spec: {
      minReplicas: 1,
      maxReplicas: 9,
      scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'api' },
    },
  },
];
const autoscale = (ns: string, replicas: number) =>
  api.patch(
    idle('api', { ns }),
    { spec: { replicas } },
    { subresource: 'scale', fieldManager: 'kube-controller-manager' },
  );

describe.for(HELM_MAJORS)('Helm %i', (major) => {
  podTest(
    'a count that the chart omits comes back by the hook, by the command, and by the rollback hook',
    async ({ ns }) => {
      const shop = app(major, ns);
      await shop.deploy(autoscaled, { steps: HOLD });
      await autoscale(ns, 4);

      const passed = await shop.deploy(autoscaled, { steps: HOLD });
      expect(passed.stdout + passed.stderr).toContain('from 0 to 4');
      expect(await counts(ns)).toEqual({ api: 4 });

      await shop.fail(autoscaled, { steps: UNWATCHED });
      expect(await counts(ns)).toEqual({ api: 0 });
      expectExit(await chartsweep(['restore', '--holder', `${ns}/shop`, '--no-wait', '-n', ns]), 0);
      expect(await counts(ns)).toEqual({ api: 4 });

      await shop.fail(autoscaled, { steps: UNWATCHED });
      expect(await counts(ns)).toEqual({ api: 0 });
      await shop.run(['rollback', 'shop', '2']);
      expect([await counts(ns), await holdsRecord(ns), await shop.status()]).toEqual([
        { api: 4 },
        undefined,
        'deployed',
      ]);
    },
  );

  test('scaling a fresh release down and back never makes a later upgrade conflict', async ({ ns }) => {
    const shop = app(major, ns);
    await shop.deploy([idle('api', { replicas: 2 }), withoutReplicas(idle('omitted'))]);
    await on(ns, 'pre-upgrade');
    expect(await counts(ns)).toEqual({ api: 0, omitted: 0 });
    await shop.deploy([idle('api', { replicas: 2 }), withoutReplicas(idle('omitted'))]);
    await on(ns, 'post-upgrade');
    expect(await counts(ns)).toEqual({ api: 2, omitted: 1 });
    await shop.deploy([idle('api', { replicas: 3 }), idle('omitted', { replicas: 3 })]);

    // A shared chart is not upgraded in between.
    await on(ns, 'pre-upgrade');
    expect(outcomes((await on(ns, 'post-upgrade')).report)).toEqual({
      api: 'restored/released',
      omitted: 'restored/released',
    });
    await shop.deploy([idle('api', { replicas: 4 }), idle('omitted', { replicas: 4 })]);
    expect(await counts(ns)).toEqual({ api: 4, omitted: 4 });
  });

  test('the app stops before its shared chart and starts after it, and a clone is untouched', async ({ ns }) => {
    const shared = await namespace();
    const model = [idle('{{ .Release.Name }}', { replicas: 2 })];
    await Promise.all([
      app(major, ns).deploy([idle('api')]),
      app(major, shared, 'ollama').deploy(model),
      app(major, shared, 'clone').deploy(model),
    ]);
    const steps = [HOLD[0], { scaleDown: { namespace: shared, release: 'ollama' } }, HOLD[1]];
    const proxy = await faultProxy();

    expectExit(await runPlan(ns, steps, { kubeconfig: proxy.kubeconfig }), 0);

    const scaled = proxy.writes().filter(({ path, status }) => path.endsWith('/scale') && status === 200);
    expect(scaled.map(({ path, body }) => `${path.split('/').at(-2)}=${JSON.parse(body).spec.replicas}`)).toEqual([
      'api=0',
      'ollama=0',
      'ollama=2',
      'api=1',
    ]);
  });

  podTest('the workloads come back though prune is refused in the same post-upgrade run', async ({ ns }) => {
    const shop = app(major, ns);
    const chart = [withoutReplicas(idle('api'))];
    await shop.deploy(chart);
    await shop.fail([...chart, idle('orphan')]);
    await autoscale(ns, 4);
    const steps = [{ scaleDown: { names: ['api'] } }, { prune: { maxDeletes: 0 } }, HOLD[1]];

    const { code, stdout, stderr } = await shop.deploy(chart, { steps, allowFailure: true });

    expect(code).toBe(1);
    expect(stdout + stderr).toMatch(/too-many.*from 0 to 4/s);
    expect([await counts(ns), await holdsRecord(ns)]).toEqual([{ api: 4, orphan: 1 }, undefined]);
  });

  podTest('a restore that fails during a rollback is reported, and the release is not left pending', async ({ ns }) => {
    const shop = app(major, ns);
    const chart = [withoutReplicas(idle('api'))];
    // The restore tries for as long as its step may take.
    const steps = [UNWATCHED[0], { ...UNWATCHED[1], timeout: '5s' }];
    await shop.deploy(chart, { steps });
    await shop.fail(chart, { steps });
    const rules = [
      { apiGroups: ['apps'], apiVersions: ['v1'], operations: ['UPDATE'], resources: ['deployments/scale'] },
    ];
    const webhook = {
      rules,
      failurePolicy: 'Fail',
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': ns } },
    };
    await api.create(
      webhookConfiguration('validating', unique('no-scaling'), { service: { namespace: ns, name: 'none' }, webhook }),
    );
    await eventually(() =>
      autoscale(ns, 0).then(
        () => false,
        () => true,
      ),
    );

    await shop.run(['rollback', 'shop', '1']);

    expect(await shop.status()).toBe('deployed');
    const { runs } = JSON.parse((await chartsweep(['history', '-n', ns, '-o', 'json'])).stdout);
    expect(runs.at(-1)).toMatchObject({ event: 'post-rollback', status: 'failed' });
    expect((await chartsweep(['holds', '-n', ns])).stdout).toMatch(/\/api +1 +releasing/);
  });
});

test('a 0 that the new chart sets under Helm 4 is left, and a later count does not conflict', async ({ ns }) => {
  const shop = app(4, ns);
  await shop.deploy([idle('api', { replicas: 3 })]);
  await on(ns, 'pre-upgrade');
  await shop.deploy([idle('api', { replicas: 0 })]);

  const { report } = await on(ns, 'post-upgrade');

  expect(report.steps[0].objects).toMatchObject([
    { outcome: 'unchanged', reason: 'changed-since', message: expect.stringContaining('"helm"') },
  ]);
  expect([await counts(ns), await holdsRecord(ns)]).toEqual([{ api: 0 }, undefined]);
  await shop.deploy([idle('api', { replicas: 2 })]);
  expect(await counts(ns)).toEqual({ api: 2 });
});
