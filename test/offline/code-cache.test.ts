// The program and the bytecode beside it.
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { programOf } from '../../scripts/code-cache.mjs';
import { run, tempDir, test } from '../support/index.ts';

// Bytecode has its own copy of each constant, so with another one in the source, the output tells which of them ran.
const built = programOf("console.log('bytecode')");
const text = built.text.replace("log('bytecode')", "log('  source')");

test.for([
  ['is whole', () => {}, 'bytecode'],
  ['is missing', (file) => rmSync(file), 'source'],
  ['is empty', (file) => writeFileSync(file, ''), 'source'],
  ['is damaged', (file) => writeFileSync(file, readFileSync(file).fill(255, 64, 128)), 'source'],
])('where the cache %s, the program runs', async ([, change, from]) => {
  const dir = tempDir({ 'program.cjs': text, [built.cacheName]: built.cache });
  change(join(dir, built.cacheName));
  const { stdout, stderr } = await run(process.execPath, [join(dir, 'program.cjs')], { env: {} });
  expect([stdout.trim(), stderr]).toEqual([from, '']);
});
