import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { shellCommand, shellLine } from '../../src/util/shell.ts';

test('a shell reads each word of a printed command as it was', () => {
  const words = ['a b', "it's", '$(touch ran)', '', '~', '*', '=x', '#', 'a\nb\u001b[2J\u202e!', "\\'\t", 'Zoë'];
  const line = shellLine(words);
  expect(line).toMatch(/^[ -~ë]*$/);
  expect(execFileSync('bash', ['-c', `printf '%s\\0' ${line}`], { encoding: 'utf8' }).split('\0')).toEqual([
    ...words,
    '',
  ]);
});

test('a name that starts with a dash is not taken for a flag', () => {
  expect(shellCommand('chartsweep undo', ['--all'], { '-n': 'shop', '--holder': '-A b', '-A': false })).toBe(
    "chartsweep undo -n shop '--holder=-A b' -- --all",
  );
});
