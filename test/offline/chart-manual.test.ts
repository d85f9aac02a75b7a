// The manual's pages on the chart say what the chart does.
import { load } from 'js-yaml';
import { expect, test } from 'vitest';
import { projectFile } from '../support/process.ts';
import { jobsOf, render } from '../support/rendering.ts';

test('the table of events is that of the chart', () => {
  const table = load(projectFile('chart/events.yaml')) as Record<string, { argocd?: string }>;
  const rows = [...projectFile('docs/deployers.md').matchAll(/^\| (`.*`) \| (\w+) \|$/gm)];
  const phases = rows.flatMap(([, events, phase]) => events.match(/[\w-]+/g).map((event) => [event, phase]));
  const wanted = Object.entries(table).map(([event, { argocd = 'Never' }]) => [event, argocd]);
  expect(phases.sort()).toEqual(wanted.sort());
});

test('every value is explained', () => {
  const page = projectFile('docs/reference/values.md');
  const names = Object.keys(load(projectFile('chart/values.yaml')) as object);
  expect(names.filter((name) => !new RegExp(`\`${name}[.\`]`).test(page))).toEqual([]);
});

/** Whatever is under a key `chartsweep`, however deep a deployer's file has it. */
const valuesIn = (node: unknown): object[] =>
  node && typeof node === 'object'
    ? Object.entries(node).flatMap(([key, value]) => (key === 'chartsweep' ? [value] : valuesIn(value)))
    : [];

test.concurrent.for(['docs/chart.md', 'docs/deployers.md'])('the values in %s render', async (page) => {
  const blocks = [...projectFile(page).matchAll(/^```yaml\n(.*?)^```/gms)].map(([, text = '']) => text);
  const recipes = blocks.filter((text) => /\bchartsweep:/.test(text)).flatMap((text) => valuesIn(load(text)));
  expect(recipes.length).toBeGreaterThan(1);
  for (const values of recipes) expect(jobsOf(await render({ steps: [{ prune: {} }], ...values }))).not.toEqual([]);
});
