// The manual's recipes for deployers whose defaults would undo an upgrade, or cut it short.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { load } from 'js-yaml';
import { expect, test } from 'vitest';
import { parseDuration } from '../../src/util/duration.ts';
import { projectRoot } from '../support/process.ts';

const read = (path: string) => readFileSync(join(projectRoot, path), 'utf8');

function recipeOf(heading: string) {
  const section = read('docs/deployers.md')
    .split(/^## /m)
    .find((it) => it.startsWith(`${heading}\n`));
  return load(/```yaml\n(.*?)```/s.exec(section)[1]);
}

test("k3s's recipe keeps a refused upgrade from uninstalling the release", () => {
  expect(recipeOf('k3s and RKE2')).toMatchObject({
    apiVersion: 'helm.cattle.io/v1',
    kind: 'HelmChart',
    spec: { failurePolicy: 'abort' },
  });
});

test("Fleet's recipe gives a hook a minute more than the chart's default timeout", () => {
  const { timeout } = load(read('chart/values.yaml'));
  expect(recipeOf('Fleet').helm.timeoutSeconds * 1000).toBeGreaterThanOrEqual(parseDuration(timeout) + 60_000);
});
