import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { projectRoot } from '../support/process.ts';

const read = (...path: string[]) => readFileSync(join(projectRoot, ...path), 'utf8');
const files = readdirSync(join(projectRoot, 'docs/examples')).sort();

test('"From a kubectl hook" shows each example file as it is, and no other plan', () => {
  const blocks = read('docs/from-a-kubectl-hook.md').matchAll(/(?:\(examples\/(\S+)\):\n\n)?```yaml\n(.*?)```/gs);
  expect(files).toHaveLength(7);
  expect([...blocks].map(([, file, text]) => [file, text])).toEqual(
    files.map((file) => [file, read('docs/examples', file)]),
  );
});

test.for(files)('%s is run through Helm', (file) => {
  expect(read('test/cluster/kubectl-hooks.test.ts')).toContain(`'${file}'`);
});
