import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { projectFile, projectRoot } from '../support/process.ts';

const filesIn = (dir: string, recursive = false) =>
  readdirSync(join(projectRoot, dir), { recursive, encoding: 'utf8' }).sort();
const example = (file: string) => projectFile('docs/examples', file);
const files = filesIn('docs/examples', true).filter((file) => /\.(yaml|tpl)$/.test(file));

test('the recipes link to every example', () => {
  const linked = [...projectFile('docs/recipes.md').matchAll(/\(examples\/(\S+?)\)/g)].map(([, path]) => path);
  const charts = filesIn('docs/examples/charts').map((name) => `charts/${name}`);
  const examples = [...filesIn('docs/examples').filter((name) => name !== 'charts'), ...charts];

  expect(examples.length).toBeGreaterThanOrEqual(14);
  expect(linked.sort()).toEqual(examples.sort());
});

test('every example chart has an end-to-end test, and none has a Job or a kubectl of its own', () => {
  const tests = filesIn('test/e2e')
    .map((file) => projectFile('test/e2e', file))
    .join();
  expect(filesIn('docs/examples/charts').filter((name) => !tests.includes(`'${name}'`))).toEqual([]);
  expect(files.filter((file) => /kubectl|kind: Job/.test(example(file)))).toEqual([]);
});
