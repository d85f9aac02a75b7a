import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { projectFile, projectRoot } from '../support/process.ts';

const filesIn = (dir: string, recursive = false) =>
  readdirSync(join(projectRoot, dir), { recursive, encoding: 'utf8' }).sort();
const example = (file: string) => projectFile('docs/examples', file);
const files = filesIn('docs/examples', true).filter((file) => /\.(yaml|tpl)$/.test(file));

test('"From a kubectl hook" shows every file that has steps as it is, and nothing that is not a file', () => {
  const blocks = projectFile('docs/from-a-kubectl-hook.md').matchAll(
    /(?:\(examples\/(\S+)\):\n\n)?```yaml\n(.*?)```/gs,
  );
  const shown = [...blocks].map(([, file, text]) => [file, text]);
  const withSteps = files.filter((file) => /^ *steps:|"chartsweep\.jobs"/m.test(example(file)));

  expect(withSteps.length).toBeGreaterThanOrEqual(14);
  expect(shown.map(([file]) => file)).toEqual(expect.arrayContaining(withSteps));
  expect(shown).toEqual(shown.map(([file]) => [file, files.includes(file) && example(file)]));
});

test('every example chart has an end-to-end test, and none has a Job or a kubectl of its own', () => {
  const tests = filesIn('test/e2e')
    .map((file) => projectFile('test/e2e', file))
    .join();
  expect(filesIn('docs/examples/charts').filter((name) => !tests.includes(`'${name}'`))).toEqual([]);
  expect(files.filter((file) => /kubectl|kind: Job/.test(example(file)))).toEqual([]);
});
