import { load } from 'js-yaml';
import { expect, test } from 'vitest';
import { version } from '../../package.json';
import { sourceFiles } from '../../scripts/generate/files.ts';
import { hookFiles } from '../../scripts/generate/hooks.ts';
import { projectFile } from '../support/process.ts';

test.for([
  { what: "the schemas, the chart's facts and its template names follow the source", files: sourceFiles },
  { what: 'hooks/ has what the chart and `chartsweep rbac` give', files: hookFiles },
])('$what', async ({ files }) => {
  for (const [path, text] of Object.entries(await files())) {
    expect(projectFile(path), `${path} is out of date: run "npm run generate"`).toBe(text);
  }
});

test("the chart and the Helm plugin have the package's version", () => {
  expect(load(projectFile('chart/Chart.yaml'))).toMatchObject({ version, appVersion: version });
  expect(load(projectFile('plugin.yaml'))).toMatchObject({ version });
});
