// Template names are global in a release, and an umbrella's charts may each bring their own version of chartsweep.
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { facts } from '../../scripts/generate/facts.ts';
import { templateFiles } from '../../scripts/generate/template-names.ts';
import { writeFiles } from '../support/cleanup.ts';
import { chartPath, helm, imageValues, tempDir } from '../support/index.ts';
import { jobSpecOf, jobsOf, parseManifests, render } from '../support/rendering.ts';

const chartYaml = (name: string, version = '1.0.0') => JSON.stringify({ apiVersion: 'v2', name, version });
const steps = [{ scaleDown: { all: true } }];

/** The chart as a later version might be, with another grace period. */
function laterVersion(): string {
  const version = '9.0.0-rc.1';
  const dir = tempDir();
  cpSync(chartPath, join(dir, 'chart'), { recursive: true });
  const files = Object.entries(templateFiles(version)).map(([path, text]) => [
    path,
    text.replace('Seconds: 25', 'Seconds: 99'),
  ]);
  writeFiles(dir, {
    ...Object.fromEntries(files),
    'chart/facts.json': JSON.stringify({ ...facts, version }),
    'chart/Chart.yaml': chartYaml('chartsweep', version),
  });
  return join(dir, 'chart');
}

test.concurrent.for([3, 4] as const)('under Helm %i, each chart of an umbrella uses its own version', async (major) => {
  const copies = { a: chartPath, b: laterVersion(), c: chartPath };
  const umbrella = tempDir({ 'Chart.yaml': chartYaml('umbrella') });
  for (const [name, chart] of Object.entries(copies)) {
    const values = JSON.stringify({ chartsweep: { image: imageValues, steps } });
    writeFiles(join(umbrella, 'charts', name), { 'Chart.yaml': chartYaml(name), 'values.yaml': values });
    cpSync(chart, join(umbrella, 'charts', name, 'charts/chartsweep'), { recursive: true });
  }
  const jobs = jobsOf(parseManifests((await helm(major)(['template', 'app', umbrella])).stdout));
  const traits = jobs.map((job) => [
    job.metadata.name,
    [
      jobSpecOf(job).template.spec?.terminationGracePeriodSeconds,
      job.metadata.annotations?.['argocd.argoproj.io/hook'],
    ],
  ]);
  expect(Object.fromEntries(traits)).toEqual({
    'app-a-chartsweep-pre-upgrade': [25, 'PreSync'],
    'app-b-chartsweep-pre-upgrade': [99, 'PreSync'],
    'app-c-chartsweep-pre-upgrade': [25, 'PreSync'],
  });
});

test('only the entry has a name that other versions share', () => {
  const text = Object.values(templateFiles('1.2.3')).join('');
  const names = [...text.matchAll(/\bdefine "([^"]+)"/g)].map(([, name]) => name);
  expect(names.filter((name) => !name?.startsWith('chartsweep-1.2.3.'))).toEqual(['chartsweep.jobs']);
});

test('a chart that is packaged under another version still finds its templates', async () => {
  const dir = tempDir();
  await helm(4)(['package', chartPath, '--version', '2.0.0+build', '-d', dir]);
  expect(jobsOf(await render({ steps }, { chart: join(dir, 'chartsweep-2.0.0+build.tgz') }))).toHaveLength(1);
});
