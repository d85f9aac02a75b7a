import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { transform } from 'esbuild';
import { expect, test } from 'vitest';
import { withEmptySpreads } from '../../scripts/spread.mjs';
import { projectRoot, run } from '../support/process.ts';

const compiled = async (source: string) => (await transform(source, { loader: 'ts', minifySyntax: true })).code;

// esbuild drops a spread of null from an object literal, and from nothing else, such as a message.
test('the empty spreads change nothing in the source but object literals', async () => {
  const root = join(projectRoot, 'src');
  const files = readdirSync(root, { recursive: true, encoding: 'utf8' }).filter((it) => it.endsWith('.ts'));
  expect(files).not.toEqual([]);
  for (const file of files) {
    const source = readFileSync(join(root, file), 'utf8');
    expect(await compiled(withEmptySpreads(source, 'null')), file).toBe(await compiled(source));
  }
});

test('objects that begin with a spread then share their hidden class', async () => {
  const make = await compiled(withEmptySpreads('const make = (ref) => ({ ...ref, outcome: 1 });'));
  const script = `${make} const all = Array.from({ length: 500 }, (_, name) => make({ name }));
    console.log(%HaveSameMap(all[498], all[499]));`;
  expect((await run(process.execPath, ['--allow-natives-syntax', '-e', script])).stdout).toBe('true\n');
});
