// The program in real pods at the chart's memory limit, among large objects.
import { randomBytes } from 'node:crypto';
import pMap from 'p-map';
import { expect } from 'vitest';
import { app, counts, idle, withoutReplicas } from '../support/app.ts';
import { api, expectExit, faultProxy, outcomes, podTest, runPlan, test } from '../support/index.ts';
import { runPod } from '../support/jobs.ts';
import { configMap, jsonText, leastPrivileged, undo } from '../support/state.ts';

const many = (length, make) =>
  pMap(Array.from({ length }), (_, index) => api.create(make(index)).then(() => {}), { concurrency: 4 });
const secret = (namespace, name, metadata, bytes) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { namespace, name, ...metadata },
  data: { key: randomBytes(bytes).toString('base64') },
});
async function inLimitedPod(ns, steps) {
  await leastPrivileged(ns, steps, 'default');
  const env = [{ name: 'CHARTSWEEP_PLAN', value: JSON.stringify({ steps }) }];
  return runPod(
    ns,
    { args: ['run', '--log-level=warn'], env, resources: { limits: { memory: '256Mi' } } },
    { timeout: 280_000 },
  );
}

podTest(
  'the hooks of an upgrade and a rollback pass beside large data, large annotations and large Secrets',
  async ({ ns }) => {
    const text = jsonText(250_000);
    await many(150, (index) => configMap(ns, `dashboard-${index}`, {}, { text }));
    await many(150, (index) => configMap(ns, `annotated-${index}`, { annotations: { text: text.slice(0, 250_000) } }));
    await many(150, (index) => secret(ns, `record-${index}`, {}, 200_000));
    const [shop, chart] = [app(4, ns), [withoutReplicas(idle('api'))]];
    const resources = ['configmaps', 'secrets'];
    const steps = [
      { scaleDown: { names: ['api'] } },
      { restore: { wait: false } },
      { prune: { resources }, events: ['post-upgrade'] },
      { delete: { resources, release: 'legacy' }, events: ['post-rollback'] },
    ];
    await shop.deploy(chart, { steps });

    await shop.deploy(chart, { steps });
    const { stderr } = await shop.run(['rollback', 'shop', '1']);

    expect(stderr).toContain('succeeded in');
    expect([await counts(ns), await shop.status()]).toEqual([{ api: 1 }, 'deployed']);
  },
);

podTest('100 ConfigMaps of 250 KB are saved and deleted', async ({ ns }) => {
  await many(100, (index) =>
    configMap(ns, `dashboard-${index}`, { labels: { old: 'yes' } }, { text: jsonText(250_000) }),
  );
  const { exitCode, message } = await inLimitedPod(ns, [{ delete: { resources: ['configmaps'], selector: 'old' } }]);
  expect([exitCode, message]).toEqual([0, expect.stringContaining('100 deleted')]);
  const restorable = outcomes((await undo(ns, message.split(' ')[1], ['--dry-run'])).report);
  expect(Object.values(restorable)).toEqual(Array(100).fill('restored/re-created'));
});

podTest('2,000 Deployments of 16 KB are saved and deleted', { timeout: 600_000 }, async ({ ns }) => {
  await many(2000, (index) => {
    const made = idle(`app-${index}`, { ns, container: { env: [{ name: 'SETTINGS', value: jsonText(11_500) }] } });
    // With no deadline, the controller writes the status once instead of several times.
    return { ...made, spec: { ...made.spec, progressDeadlineSeconds: 2 ** 31 - 1 } };
  });
  const { exitCode, message } = await inLimitedPod(ns, [{ delete: { resources: ['deployments.apps'], all: true } }]);
  expect([exitCode, message]).toEqual([0, expect.stringContaining('2000 deleted')]);
});

test('a body is fetched only for what is deleted, and never for a Secret', async ({ ns }) => {
  const marks = { labels: { app: 'shop' } };
  for (const name of ['wanted', 'old'])
    await Promise.all([api.create(configMap(ns, name, marks)), api.create(secret(ns, name, marks, 30))]);
  await api.create(configMap(ns, 'marked', { ...marks, annotations: { 'chartsweep/keep': 'true' } }));
  const bodies = [];
  const proxy = await faultProxy({
    async hook({ path }, forward) {
      if (!path.includes('chartsweep') && (await forward()).body.includes('"data"')) bodies.push(path);
    },
  });
  const plan = [
    { prune: { resources: ['configmaps', 'secrets'], selector: 'app=shop', wanted: ['wanted'] }, allow: ['no-backup'] },
    { setMetadata: { resources: ['secrets'], names: ['wanted'], labels: { seen: 'yes' } } },
    { wait: { resources: ['secrets'], all: true, for: 'ready' }, timeout: '0s' },
  ];

  const { report } = expectExit(await runPlan(ns, plan, proxy), 0);

  expect(report.steps[0].objects.filter(({ outcome }) => outcome === 'deleted')).toHaveLength(2);
  expect(bodies).toEqual([`/api/v1/namespaces/${ns}/configmaps/old`]);
});
