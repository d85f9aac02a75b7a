// The chart when something other than Helm applies it.
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import {
  api,
  chartPath,
  deployment,
  eventually,
  imageValues,
  kubectl,
  kustomize,
  podTest,
  tempDir,
  toolPath,
  unique,
} from '../support/index.ts';
import { jobEnd } from '../support/jobs.ts';
import { jobsOf, parseManifests, type Rendered, render } from '../support/rendering.ts';

podTest(
  'from `kustomize build --enable-helm`, the Job waits for late RBAC and leaves the pre-delete step out',
  async ({ ns }) => {
    const create = (name: string) => api.create(deployment(ns, name, { paused: true }));
    const [old, data] = await Promise.all([create('old'), create('data')]);
    const remove = (name: string) => ({ delete: { resources: ['deployments.apps'], names: [name] } });
    const steps = [remove('old'), { ...remove('data'), events: ['pre-delete'] }];
    const valuesInline = { mode: 'job', image: imageValues, steps, output: 'json' };
    const dir = tempDir({
      'kustomization.yaml': JSON.stringify({
        helmCharts: [{ name: 'chartsweep', releaseName: 'app', namespace: ns, valuesInline }],
      }),
    });
    cpSync(chartPath, join(dir, 'charts/chartsweep'), { recursive: true });
    const built = await kustomize(['build', '--enable-helm', '--helm-command', await toolPath('helm3'), dir]);
    const objects = parseManifests(built.stdout);
    const name = jobsOf(objects)[0]?.metadata.name ?? '';

    for (const object of objects.filter(({ kind }) => kind !== 'RoleBinding')) await api.apply(object);
    await eventually(
      async () => (await kubectl(['logs', '-n', ns, `job/${name}`])).stdout.includes('waiting for permission'),
      {
        interval: 500,
      },
    );
    await api.apply(objects.find(({ kind }) => kind === 'RoleBinding') as Rendered);
    expect(await jobEnd(ns, name)).toMatchObject({ complete: true, pods: 1 });
    expect(await api.get(old)).toBeUndefined();
    expect((await api.get(data))?.metadata.generation).toBe(1);
    await kubectl(['apply', '-f', '-'], { input: built.stdout });
    expect(await jobEnd(ns, name)).toMatchObject({ pods: 1 });
  },
);

podTest('hooks that an unknown tool applies run with none of their targets, and prune is refused', async ({ ns }) => {
  const labels = { 'app.kubernetes.io/instance': 'app' };
  const bystander = await api.create(deployment(ns, 'web', { paused: true, labels }));
  const steps = [
    { scaleDown: { names: ['api'] } },
    { deleteWebhookConfigurations: { names: [unique('old')] }, events: ['pre-upgrade'] },
    { prune: {} },
  ];
  const objects = await render({ steps }, { namespace: ns });
  async function sync(event: string) {
    const own = objects.filter(({ metadata }) => metadata.annotations?.['helm.sh/hook']?.includes(event));
    const weight = ({ metadata }: Rendered) => Number(metadata.annotations?.['helm.sh/hook-weight']);
    for (const object of own.sort((a, b) => weight(a) - weight(b))) await api.create(object);
    return jobEnd(ns, `app-chartsweep-${event}`);
  }
  expect(await sync('pre-upgrade')).toMatchObject({ complete: true, log: expect.stringContaining('absent') });
  expect(await sync('post-upgrade')).toMatchObject({ exitCode: 3, message: expect.stringContaining('"wanted"') });
  expect((await api.get(bystander))?.metadata.generation).toBe(1);
});
