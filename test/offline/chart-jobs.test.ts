// Which Jobs the chart renders, and how they are named and set up.
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { copyOfChart, pretend } from '../support/charts.ts';
import { chartPath, helm, imageValues, tempDir } from '../support/index.ts';
import {
  containerOf,
  grantsOf,
  jobSpecOf,
  jobsOf,
  parseManifests,
  type Rendered,
  render,
} from '../support/rendering.ts';

const on = (...events: string[]) => ({ wait: { resources: ['pods'], all: true, for: 'absent' }, events });
const hookOf = ({ metadata }: Rendered) => metadata.annotations?.['helm.sh/hook'];
const weightOf = ({ metadata }: Rendered) => Number(metadata.annotations?.['helm.sh/hook-weight']);
const namesOf = (objects: Rendered[]) => objects.map(({ metadata }) => metadata.name);
const steps = [{ prune: {} }];

test.for<[string, object, Record<string, number>]>([
  ['install and upgrade share a Job', { steps }, { 'post-install,post-upgrade': 10 }],
  ['other steps part them', { steps: [...steps, on('post-upgrade')] }, { 'post-install': 10, 'post-upgrade': 10 }],
  ['so does a weight', { steps, hookWeights: { 'post-install': 0 } }, { 'post-install': 0, 'post-upgrade': 10 }],
  [
    'rollback and delete events have their own',
    { steps: [on('pre-install', 'pre-upgrade', 'pre-rollback', 'pre-delete', 'post-delete')] },
    { 'pre-install,pre-upgrade': -10, 'pre-rollback': -10, 'pre-delete': -10, 'post-delete': 10 },
  ],
])('%s', async ([, values, weights]) => {
  const objects = await render({ ...values, networkPolicy: { enabled: true } });
  expect(Object.fromEntries(jobsOf(objects).map((job) => [hookOf(job), weightOf(job)]))).toEqual(weights);
  for (const it of objects.filter(({ kind }) => kind !== 'Job')) {
    expect(weightOf(it)).toBeLessThan(weights[hookOf(it) ?? ''] ?? Number.NaN);
  }
});

test('a shared Job is told the event that is under way', async () => {
  const argsOf = async (args: string[]) => containerOf(jobsOf(await render({ steps }, { args }))[0]).args;
  expect(await argsOf([])).toContain('--event=post-install');
  expect(await argsOf(['--is-upgrade'])).toContain('--event=post-upgrade');
});

test('the rollout Job is an ordinary one, named by revision, with no TTL', async () => {
  const objects = await render(
    { steps: [{ unstick: { all: true } }] },
    { major: 4, chart: pretend(copyOfChart(), { revision: 2 }) },
  );
  expect(objects.filter((it) => !hookOf(it))).toEqual(jobsOf(objects));
  expect(namesOf(jobsOf(objects))).toEqual(['app-chartsweep-rollout-2']);
  expect(jobsOf(objects)[0]?.spec).not.toHaveProperty('ttlSecondsAfterFinished');
});

test('in job mode the name changes with the content, and only with it', async () => {
  const changes = [{}, {}, { dryRun: true }, { image: { ...imageValues, tag: 'next' } }, { steps: [on('rollout')] }];
  const names = await Promise.all(
    changes.map(async (it) => namesOf(jobsOf(await render({ mode: 'job', steps, ...it })))),
  );
  expect(names[0]).toEqual(names[1]);
  expect(new Set(names.flat()).size).toBe(4);
});

test.for([
  [undefined, 270],
  ['1h0.5m', 3660],
] as const)('the deadlines nest around a timeout of %s', async ([timeout, deadline]) => {
  const spec = jobSpecOf(jobsOf(await render({ steps, timeout }))[0]);
  expect(spec).toMatchObject({
    activeDeadlineSeconds: deadline,
    template: { spec: { terminationGracePeriodSeconds: 25 } },
  });
});

test("a rollback's run ends long before its Job's deadline, which a slow start eats into", async () => {
  const [job] = jobsOf(await render({ steps: [on('post-rollback')] }));
  expect(containerOf(job).args).toContain('--timeout=120000ms');
  expect(jobSpecOf(job)).toMatchObject({ activeDeadlineSeconds: 270 });
});

test('a TTL is for every Job but the rollout Job, and is never so short that a deployer could miss the end', async () => {
  async function ttls(mode: string, ttlSecondsAfterFinished?: number) {
    const values = { mode, ttlSecondsAfterFinished, steps: [on('pre-install', 'pre-delete', 'rollout')] };
    const jobs = jobsOf(await render(values));
    return Object.fromEntries(jobs.map((job) => [containerOf(job).args?.[1], jobSpecOf(job).ttlSecondsAfterFinished]));
  }
  expect(await ttls('hooks', 2_592_000)).toStrictEqual({
    '--event=pre-install': 2_592_000,
    '--event=pre-upgrade': 2_592_000,
    '--event=pre-delete': 2_592_000,
    '--event=rollout': undefined,
  });
  expect(Object.values(await ttls('manual', 60))).toEqual([60, 60, 60]);
  expect(Object.values(await ttls('job', 60))).toEqual([60]);
  expect(Object.values(await ttls('job'))).toEqual([undefined]);
  await expect(ttls('hooks', 0)).rejects.toThrow(/ttlSecondsAfterFinished.*minimum/);
});

test("extra rules go into every Job's roles, where they say, and the Job removes those roles too", async () => {
  const rule = (resource: string) => ({ apiGroups: ['example.com'], resources: [resource], verbs: ['get'] });
  const extraRules = [
    rule('here'),
    { ...rule('there'), namespace: 'other' },
    { ...rule('maybe'), namespace: 'optional' },
    { ...rule('anywhere'), allNamespaces: true },
  ];
  const rbac = { extraRules, optionalNamespaces: ['optional'] };
  const objects = await render({ steps: [on('pre-install', 'pre-delete')], rbac });
  const extra = grantsOf(objects).filter(({ group }) => group === 'example.com');
  const places = ['anywhere undefined', 'here shop', 'maybe undefined', 'there other'];
  expect(extra.map((it) => `${it.resource} ${it.namespace}`).sort()).toEqual(places.flatMap((it) => [it, it]));
  expect(containerOf(jobsOf(objects)[0]).env?.at(-1)?.value).toContain('"namespace":"other"');
  const everyName = { extraRules: [{ ...rule('here'), resourceNames: [] }] };
  await expect(render({ steps, rbac: everyName })).rejects.toThrow('resourceNames');
});

const digest = `sha256:${'a'.repeat(64)}`;

test.for([
  [{ repository: 'ghcr.io/me/chartsweep', tag: 20250101 }, undefined, 'ghcr.io/me/chartsweep:20250101'],
  [{ repository: 'ghcr.io/me/chartsweep', tag: 'a', digest }, 'mirror:5000', `mirror:5000/me/chartsweep@${digest}`],
  [{ repository: 'me/chartsweep', tag: 'a' }, 'mirror.test/hub/', 'mirror.test/hub/me/chartsweep:a'],
  [{ registry: 'ghcr.io', repository: 'ghcr.io/me/chartsweep', tag: 'a' }, 'docker.io', 'ghcr.io/me/chartsweep:a'],
  [{ registry: 'own:5000', repository: 'me/chartsweep', tag: 'a' }, undefined, 'own:5000/me/chartsweep:a'],
] as const)('the image %j with the registry %s', async ([image, imageRegistry, wanted]) => {
  expect(containerOf(jobsOf(await render({ steps, image, global: { imageRegistry } }))[0]).image).toBe(wanted);
});

test.for([3, 4] as const)(
  'packaged by Helm %i, it is a dependency under two aliases, and a nested one',
  async (major) => {
    const dependent = (name: string, ...aliases: string[]) =>
      JSON.stringify({
        apiVersion: 'v2',
        name,
        version: '1.0.0',
        dependencies: aliases.map((alias) => ({
          name: 'chartsweep',
          version: '*',
          alias,
          condition: `${alias}.enabled`,
        })),
      });
    const own = { image: imageValues, steps, podLabels: { 'app.kubernetes.io/name': 'mine' } };
    const parent = tempDir({
      'Chart.yaml': dependent('app', 'before', 'after_All', 'off'),
      'values.yaml': JSON.stringify({ before: own, after_All: own, off: { ...own, enabled: false } }),
      'charts/db/Chart.yaml': dependent('db', 'before'),
      'charts/db/values.yaml': JSON.stringify({ before: own }),
    });
    await helm(major)(['lint', '--strict', chartPath]);
    const packaged = tempDir();
    await helm(major)(['package', chartPath, '-d', packaged]);
    for (const dir of ['charts', 'charts/db/charts']) cpSync(packaged, join(parent, dir), { recursive: true });

    const objects = parseManifests((await helm(major)(['template', 'app', parent])).stdout);
    expect(namesOf(jobsOf(objects)).sort()).toEqual([
      expect.stringMatching(/^app-after-all-[0-9a-f]{8}-post-upgrade$/),
      'app-before-post-upgrade',
      'app-db-before-post-upgrade',
    ]);
    for (const { metadata } of [...objects, ...jobsOf(objects).map((job) => jobSpecOf(job).template)]) {
      expect(metadata?.labels?.['app.kubernetes.io/name']).toBe('chartsweep');
    }
  },
);
