// Commands that are printed for a person to paste into a shell.
import { printable } from './text.ts';

const PLAIN = /^[\w@%+:,./-][\w@%+=:,./-]*$/;

const inOctal = (character: string): string =>
  [...Buffer.from(character)].map((byte) => `\\${byte.toString(8).padStart(3, '0')}`).join('');

/** One word, quoted if a shell would read anything into it. */
export function shellWord(word: string): string {
  if (PLAIN.test(word)) return word;
  if (printable(word) === word) return `'${word.replaceAll("'", `'\\''`)}'`;
  // A control character is never printed as it is, and only these quotes have a spelling for one.
  return `$'${word.replace(/[^ -~]|['\\!]/gu, inOctal)}'`;
}

export const shellLine = (words: readonly string[]): string => words.map(shellWord).join(' ');

/** By flag, such as `-n` or `--holder`. `true` is a flag with no value; `false` and undefined leave it out. */
export type Options = Record<string, string | number | boolean | undefined>;

function wordsOfOption([flag, value]: [string, Options[string]]): string[] {
  if (value === undefined || typeof value === 'boolean') return value ? [flag] : [];
  const text = String(value);
  return text.startsWith('-') ? [`${flag}${flag.startsWith('--') ? '=' : ''}${text}`] : [flag, text];
}

/**
 * A whole command. `program` is our own text, such as `chartsweep undo`. The operands and values may be anybody's:
 * they are quoted, and one that starts with a dash is not taken for a flag.
 */
export function shellCommand(program: string, operands: string[] = [], options: Options = {}): string {
  const flags = Object.entries(options).flatMap(wordsOfOption);
  const words = operands.some((it) => it.startsWith('-')) ? [...flags, '--', ...operands] : [...operands, ...flags];
  return [program, ...words.map(shellWord)].join(' ');
}
