// How chartsweep.jobs brings CRD files to a Job.
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { onceKeyOf } from '../../src/engine/task.ts';
import { writeFiles } from '../support/cleanup.ts';
import { helm, parentChart, tempDir } from '../support/index.ts';
import {
  containerOf,
  grantsOf,
  jobSpecOf,
  jobsOf,
  parseManifests,
  planOf,
  type Rendered,
  render,
} from '../support/rendering.ts';

type Files = Record<string, string | Buffer>;
type FileMap = Rendered & { data?: Record<string, string>; binaryData?: Record<string, string> };

const GLOB = '"crds" (.Files.Glob "files/*")';

function chartWith(files: Files, plan: object, more = '') {
  const call = `{{ include "chartsweep.jobs" (dict "root" $ "values" .Values.plan ${more}) }}`;
  const chart = parentChart({
    templates: { chartsweep: call },
    values: { plan: { steps: [{ applyCRDs: null }], ...plan } },
  });
  writeFiles(chart, files);
  return chart;
}

function underUmbrella(chart: string) {
  const umbrella = tempDir({ 'Chart.yaml': '{apiVersion: v2, name: umbrella, version: 1.0.0}' });
  cpSync(chart, join(umbrella, 'charts/app'), { recursive: true });
  return umbrella;
}

async function rendered(chart: string, major: 3 | 4 = 4) {
  const objects = parseManifests((await helm(major)(['template', 'my', chart])).stdout);
  const maps = objects.filter(({ kind }) => kind === 'ConfigMap') as FileMap[];
  const files = new Map(
    maps.flatMap(({ data = {}, binaryData = {} }) => [
      ...Object.entries(data).map(([key, text]) => [`/chartsweep/crds/${key}`, Buffer.from(text)] as const),
      ...Object.entries(binaryData).map(([key, it]) => [`/chartsweep/crds/${key}`, Buffer.from(it, 'base64')] as const),
    ]),
  );
  const jobs = jobsOf(objects);
  return { objects, maps, files, jobs, step: JSON.parse(planOf(jobs[0])).steps[0].applyCRDs };
}

test.concurrent.for([3, 4] as const)("under Helm %i, a subchart's crds/ arrives byte for byte", async (major) => {
  const own = {
    'crds/a.yaml': 'a: "\ufeff{{ x }} <no value> \\ \u2028 — \x7f"\r\n---\r\n',
    'crds/more/a.yaml': Buffer.from('\ufeffa: b\n', 'utf16le'),
  };
  const { objects, maps, files, jobs, step } = await rendered(
    underUmbrella(chartWith({ ...own, 'crds/README.md': 'Hi' }, {})),
    major,
  );
  expect(step.chartFiles.map((path: string) => files.get(path))).toEqual(
    Object.values(own).map((it) => Buffer.from(it)),
  );
  expect(maps.map(({ metadata }) => metadata.annotations)).toMatchObject([
    { 'helm.sh/hook': 'pre-install,pre-upgrade', 'helm.sh/hook-weight': '-11', 'argocd.argoproj.io/hook': 'PreSync' },
  ]);
  expect(containerOf(jobs[0]).args).toContain(`--job=${jobs[0]?.metadata.name}`);
  expect(
    grantsOf(objects).filter(({ resource, name }) => resource === 'secrets' && !name?.startsWith('chartsweep-')),
  ).toEqual([]);
});

test.concurrent("a top chart's crds/ is mounted only where the step cannot read Helm's record", async () => {
  const hooks = await rendered(chartWith({ 'crds/a.yaml': 'a: 1' }, {}));
  expect([hooks.step, hooks.maps]).toEqual([null, []]);
  const far = await rendered(chartWith({ 'crds/a.yaml': 'a: 1' }, { steps: [{ applyCRDs: {}, kubeconfig: '/far' }] }));
  expect(far.step.chartFiles).toHaveLength(1);
  const [one, other] = await Promise.all(
    ['a: 1', 'a: 2'].map((text) => rendered(chartWith({ 'crds/a.yaml': text }, { mode: 'job' }))),
  );
  expect(one?.files.get(one.step.chartFiles[0])?.toString()).toBe('a: 1');
  expect(one?.maps[0]?.metadata.annotations).not.toHaveProperty(['helm.sh/hook']);
  expect(one?.jobs[0]?.metadata.name).not.toBe(other?.jobs[0]?.metadata.name);
});

test.concurrent('large text is cut between documents, and all hooks that need it share its ConfigMaps', async () => {
  const text = [1, 2, 3].map((number) => `a: ${String(number).repeat(400_000)}\n`).join('---\n');
  const packed = gzipSync('a: 4');
  const steps = [
    { applyCRDs: { files: ['files/all.yaml', 'files/b.gz', '/own/c.yaml'] }, events: ['pre-upgrade', 'pre-rollback'] },
    { prune: {} },
  ];
  const chart = chartWith(
    { 'files/all.yaml': text, 'files/b.gz': packed, 'files/unused.yaml': 'a: 5' },
    { steps },
    GLOB,
  );
  const { maps, files, jobs } = await rendered(chart);
  const [first, second, third, own] = JSON.parse(planOf(jobs[0])).steps[0].applyCRDs.files;
  expect(`${files.get(first)}${files.get(second)}`.trimEnd() === text.trimEnd()).toBe(true);
  expect([files.get(third), own, files.size]).toEqual([packed, '/own/c.yaml', 3]);
  expect(maps.map(({ metadata }) => metadata.annotations?.['helm.sh/hook'])).toEqual(
    Array(2).fill('pre-rollback,pre-upgrade'),
  );
  const sources = maps.map(({ metadata: { name } }) => ({ configMap: { name } }));
  expect(
    Object.fromEntries(jobs.map((job) => [job.metadata.name, jobSpecOf(job).template.spec?.volumes?.[0]?.projected])),
  ).toEqual({
    'my-chartsweep-chart-pre-upgrade': { sources },
    'my-chartsweep-chart-pre-rollback': { sources },
    'my-chartsweep-chart-post-upgrade': undefined,
  });
});

test.concurrent('a Job waits for a volume that holds one of its files', async () => {
  const extraVolumes = [{ name: 'own', configMap: { name: 'own' } }];
  const values = { steps: [{ applyCRDs: { files: ['/own/a.yaml'] } }], extraVolumes };
  const [job] = jobsOf(await render({ ...values, extraVolumeMounts: [{ name: 'own', mountPath: '/own' }] }));
  expect(jobSpecOf(job).template.spec?.volumes).toEqual(extraVolumes);
});

const crd = (name: string) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name },
});
const [A, B, C] = ['as', 'bs', 'cs'].map((it) => JSON.stringify(crd(`${it}.shop.test`)));
const NAMES = ['as.shop.test', 'bs.shop.test', 'cs.shop.test'];

test.concurrent.for<[string, Files, (string | undefined)[], string?]>([
  ['documents', { 'crds/a.yaml': `\ufeff# One\r\n---\r\n${A}\r\n--- # Two\n${B}\n...\n${C}\n---\n` }, NAMES],
  [
    'a list',
    { 'crds/a.json': `{"kind": "List", "items": [${A}, {"kind": "Secret", "metadata": {"name": "s"}}]}` },
    ['as.shop.test'],
  ],
  ['given files', { 'files/a.yaml': `${A}\n--- ${B}`, 'files/c.yml': `${C}`, 'crds/d.yaml': 'a: 1' }, NAMES, GLOB],
  ['a compressed file', { 'files/a.yaml': `${A}`, 'files/b.gz': gzipSync(`${B}`) }, [undefined], GLOB],
  ['a document that Helm cannot read', { 'files/a.yaml': `${A}\n---\na: [` }, [undefined], GLOB],
])(
  'the hook may write only the CRDs in its files, where the chart can read them: %s',
  async ([, files, names, more]) => {
    const grants = grantsOf((await rendered(chartWith(files, {}, more))).objects);
    const written = grants.filter(({ resource, verb }) => resource === 'customresourcedefinitions' && verb === 'patch');
    const listed = grants.filter(({ verb }) => verb === 'list').map(({ resource, group }) => `${resource}.${group}`);
    expect([[...new Set(written.map(({ name }) => name))], [...new Set(listed)]]).toEqual([
      names,
      names.filter(Boolean),
    ]);
  },
);

test('the names that the chart fills in leave the key of a once step as it was', () => {
  const keyOf = (spec: object) => onceKeyOf({ once: true, action: 'applyCRDs', spec });
  expect(keyOf({ chartNames: NAMES })).toBe(keyOf({}));
  expect(keyOf({ names: NAMES })).not.toBe(keyOf({}));
});

const ONE = { 'files/a.yaml': 'a: 1' };

test.concurrent.for<[string, () => string]>([
  ['the chart app has no crds/', () => underUmbrella(chartWith({}, {}))],
  ['the "crds" of chartsweep.jobs is empty', () => chartWith({}, {}, GLOB)],
  ['to be a map of file names', () => chartWith(ONE, {}, '"crds" (.Files.Get "files/a.yaml")')],
  ['the CRD file b.br is empty', () => chartWith(ONE, {}, '"crds" (dict "b.br" (.Files.Get "b.br"))')],
  ['which are: files/a.yaml', () => chartWith(ONE, { steps: [{ applyCRDs: { files: ['a.yaml'] } }] }, GLOB)],
  ['has 1000001 bytes in one piece', () => chartWith({ 'files/a.br': Buffer.alloc(1_000_001) }, {}, GLOB)],
  ['cannot run on failure', () => chartWith(ONE, { steps: [{ applyCRDs: {}, events: ['failure'] }] }, GLOB)],
])('helm template fails with: %s', async ([message, chart]) => {
  expect((await helm(4)(['template', chart()], { allowFailure: true })).stderr).toContain(message);
});
