import { expect, test } from 'vitest';
import { MEMORY_LIMIT_MIB, measured } from '../support/peak-memory.ts';
import { expectExit } from '../support/runs.ts';

const many = (count: number, item: (index: number) => string, separator = ',') =>
  Array.from({ length: count }, (_, index) => item(index)).join(separator);
const long = (length: number) => 'a'.repeat(length);
const laughs = `x-0: &a0 [a,a]\n${many(15, (n) => `x-${n + 1}: &a${n + 1} [${many(9, () => `*a${n}`)}]`, '\n')}`;

const cases: [what: string, plan: string, code: number, says: string][] = [
  ['50 MB', long(50e6), 2, 'limit of 512 KiB'],
  ['deep brackets', `steps: ${'['.repeat(10_000)}`, 2, 'limit of 20 levels'],
  ['a flood of values', `steps: [${many(250_000, () => ':')}]`, 2, 'limit of 20000 values'],
  ['a flood of documents', many(100_000, () => '---', '\n'), 2, 'limit of 20000 values'],
  ['a flood of aliases', `x-a: &a a\nsteps: [${many(1001, () => '*a')}]`, 2, 'limit of 1000 aliases'],
  ['aliases of aliases', laughs, 2, 'limit of 20000 values'],
  ['an alias of itself', 'steps: &a [*a]', 2, 'limit of 20 levels'],
  ['aliases of long text', `x-a: &a ${long(400_000)}\nsteps: [${many(999, () => '*a')}]`, 2, 'limit of 1 MiB'],
  [
    'merges of a large map',
    `x-a: &a {${many(9000, (n) => `k${n}`)}}\nsteps: [${many(999, () => '{<<: *a}')}]`,
    2,
    'limit of',
  ],
  ['201 steps', `steps: [${many(201, () => '{restore: {}}')}]`, 2, 'limit of 200 steps'],
  ['a long resource', `steps: [{restore: {resources: [${long(400_000)}]}}]`, 2, 'limit of 320 characters'],
  ['a long selector', `steps: [{restore: {selector: ${long(20_000)}}}]`, 2, 'longer than 16384'],
  ['19,000 unknown fields', `steps: [{${many(19_000, (n) => `unknown${n}`)}}]`, 2, 'and 18950 more'],
  ['a long key over many values', `{"${long(400_000)}": [${many(19_000, () => '1')}], steps: []}`, 2, 'not a known'],
  ['a long duration', `steps: [{timeout: ${'1s'.repeat(250_000)}x, restore: {}}]`, 2, 'steps[0].timeout'],
  ['long blanks before a mistake', `${' '.repeat(250_000)}${'\n'.repeat(250_000)}]`, 2, 'stdin:250001:1'],
  ['500,000 blank lines', `${'\n'.repeat(500_000)}steps: [a]`, 2, 'stdin:500001:9'],
  ['19,000 names', `steps: [{scaleDown: {names: [${many(19_000, (n) => `${long(20)}${n}`)}]}}]`, 0, ''],
  [
    'long selectors',
    `x-a: &a ${many(8000, () => 'a')}\nsteps: [${many(60, () => '{restore: {selector: *a}}')}]`,
    0,
    '',
  ],
  ['200 steps', `steps: [${many(200, (n) => `{scaleDown: {names: [a${n}]}}`)}]`, 0, ''],
];

test.for(cases)('a plan with %s is judged within the memory limit', async ([, input, code, says]) => {
  const { stderr, peakMiB } = expectExit(await measured(['validate', '-'], { input }), code);
  expect(stderr).toContain(says);
  expect(stderr.length).toBeLessThan(20_000);
  expect(peakMiB).toBeLessThan(MEMORY_LIMIT_MIB);
});
