// Text that people write and read: decoding it, printing it safely, and guessing what a misspelt word means.

import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { distance } from 'fastest-levenshtein';

/**
 * Decodes a file as editors save it: UTF-8, or UTF-16 with a byte order mark, as from Windows PowerShell. Bytes of a
 * legacy encoding become U+FFFD, which is harmless in a comment.
 */
export const decodeText = (bytes: Uint8Array): string => legacyHookDecode(bytes).replace(/\r\n?/g, '\n');

export const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;

/** Spells out control characters, so that text from a plan or a cluster cannot steer the terminal. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, escaped);
}

/** The same for a text whose line breaks are our own. */
export const printableLines = (text: string): string => text.split('\n').map(printable).join('\n');

/** A phrase as a sentence. */
export const sentence = (text: string): string =>
  `${text.charAt(0).toUpperCase()}${text.slice(1)}${text.endsWith('.') ? '' : '.'}`;

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** The first few items, and how many were left out. */
export function listSome(items: readonly string[], limit = 5, separator = ', '): string {
  const rest = items.length - limit;
  return items.slice(0, limit).join(separator) + (rest > 0 ? `${separator}and ${rest} more` : '');
}

/** The candidate that a mistyped word most likely stands for, if any is close. */
export function nearest(word: string, candidates: readonly string[], limit?: number): string | undefined {
  if (word.length > 256) return undefined;
  let best: string | undefined;
  let bestDistance = (limit ?? Math.max(2, Math.floor(word.length / 3))) + 1;
  for (const candidate of candidates) {
    const edits = distance(word.toLowerCase(), candidate.toLowerCase());
    if (edits < bestDistance) [best, bestDistance] = [candidate, edits];
  }
  return best;
}

/** The sentence that follows an unknown word. */
export function suggest(word: string, candidates: readonly string[]): string {
  const begun = word.length >= 4 ? candidates.find((candidate) => candidate.startsWith(word)) : undefined;
  const guess = nearest(word, candidates) ?? begun;
  return guess ? `Did you mean "${guess}"?` : `Expected one of: ${candidates.join(', ')}.`;
}

/** The name that `name` is surely a slip for: one that is all but the same, or has it after a slash. `app-2` is none for `app-1`. */
export function meantBy(name: string, names: readonly string[]): string | undefined {
  const withoutDigits = (text: string): string => text.replace(/\d+/g, '');
  const others = names.filter((it) => withoutDigits(it) !== withoutDigits(name));
  const last = name.slice(name.lastIndexOf('/') + 1);
  return (
    others.find((it) => it.endsWith(`/${name}`)) ?? nearest(name, others, Math.min(2, Math.floor(last.length / 3)))
  );
}
