// The plans of the guide "Stop, migrate, start", as they stand on its page.
import { load } from 'js-yaml';
import { expect } from 'vitest';
import { app, counts, idle, withoutReplicas } from '../support/app.ts';
import {
  api,
  chartsweep,
  deployment,
  eventually,
  expectExit,
  kubectl,
  namespace,
  parentChart,
  podTest,
  test,
} from '../support/index.ts';
import { previewFirst } from '../support/preview.ts';
import { projectFile } from '../support/process.ts';
import { migration, startHelm, watchersGone } from '../support/watcher.ts';

const blocks = [...projectFile('docs/stop-and-restore.md').matchAll(/^```yaml\n(.*?)^```/gms)];
const [before = '', after = '', shared = '', both = ''] = blocks.map(([, text]) => text);
const stepsOf = (text: string) => (load(text) as { chartsweep: { steps: object[] } }).chartsweep.steps;
const labels = { 'app.kubernetes.io/instance': 'shop', 'app.kubernetes.io/component': 'api' };

/** Installs a chart, and starts an upgrade whose migration goes on until `finish`. */
async function migrating(major: 3 | 4, ns: string, plan: string, workloads: object[], hook: string) {
  const shop = app(major, ns);
  const steps = stepsOf(plan);
  await shop.deploy(workloads, { steps });
  const chart = parentChart({
    templates: [...workloads, migration(undefined, hook)],
    values: { chartsweep: { steps } },
  });
  const asPreviewed = await previewFirst(major, 'shop', chart, ns);
  const upgrade = await startHelm(major, ['upgrade', 'shop', chart, '-n', ns]);
  const job = { apiVersion: 'batch/v1', kind: 'Job', namespace: ns, name: 'migration' };
  await eventually(async () => Boolean(await api.get(job)), { timeout: 200_000 });
  return { shop, upgrade, asPreviewed, finish: () => api.patch(job, { spec: { suspend: false } }) };
}

podTest('a rollback keeps the old pods down until a migration that Helm gave up on has ended', async ({ ns }) => {
  const { shop, upgrade, asPreviewed, finish } = await migrating(
    4,
    ns,
    before,
    [deployment(undefined, 'api', { labels })],
    'pre-upgrade',
  );
  expect(await asPreviewed('pre-upgrade')).toHaveLength(1);
  upgrade.child.kill('SIGTERM');
  await upgrade.result;
  const rollback = shop.run(['rollback', 'shop', '1']);
  const log = () => kubectl(['logs', '-n', ns, 'job/shop-chartsweep-pre-rollback']);
  await eventually(async () => (await log()).stdout.includes('waiting for Job'), { interval: 1000 });
  expect(await counts(ns)).toEqual({ api: 0 });

  await finish();
  await rollback;
  expect([await counts(ns), await shop.status()]).toEqual([{ api: 1 }, 'deployed']);
  await watchersGone(ns);
});

podTest('during a migration after the upgrade, only a count that the chart leaves out stays held', async ({ ns }) => {
  const workloads = [withoutReplicas(deployment(undefined, 'api', { labels })), idle('counted', { labels })];
  const { upgrade, asPreviewed, finish } = await migrating(3, ns, after, workloads, 'post-upgrade');
  expect(await counts(ns)).toEqual({ api: 0, counted: 1 });
  expect((await chartsweep(['holds', '-n', ns])).stdout).toMatch(/\/api .* held .*\/counted .* overridden /s);

  await finish();
  expect(await upgrade.result).toMatchObject({ code: 0 });
  expect(await counts(ns)).toEqual({ api: 1, counted: 1 });
  expect(await asPreviewed()).toHaveLength(3);
  await watchersGone(ns);
});

test("the plan for a shared chart is the start of the README's, which runs under every deployer", () => {
  expect(load(projectFile('test/demo/values.yaml'))).toMatchObject({
    chartsweep: { steps: [...stepsOf(shared), {}, {}] },
  });
});

test('one plan can free the shared chart after a failure, and leave its own writers stopped', async ({ ns }) => {
  const sharedNs = await namespace();
  await api.create(idle('api', { ns, labels, replicas: 2 }));
  await api.create(idle('ollama', { ns: sharedNs, labels: { 'app.kubernetes.io/instance': 'ollama' } }));
  const text = both
    .replaceAll('ollama-shared', sharedNs)
    .replace('{{ .Release.Name }}', 'shop')
    .replace('always: true', 'always: true, wait: false');
  await app(4, ns).deploy([]);
  const chart = parentChart({ values: { chartsweep: { steps: stepsOf(text) } } });
  const asPreviewed = await previewFirst(4, 'shop', chart, ns);
  for (const event of ['pre-upgrade', 'failure']) {
    expectExit(await chartsweep(['run', '-n', ns, `--event=${event}`], { plan: stepsOf(text) }), 0);
    expect(await asPreviewed(event)).not.toEqual([]);
  }
  expect([await counts(ns), await counts(sharedNs)]).toEqual([{ api: 0 }, { ollama: 1 }]);
});
