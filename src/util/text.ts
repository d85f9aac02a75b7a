import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';

/**
 * Decodes a file as editors save it: UTF-8, or UTF-16 with a byte order mark, as from Windows PowerShell. Bytes of a
 * legacy encoding become U+FFFD, which is harmless in a comment.
 */
export const decodeText = (bytes: Uint8Array): string => legacyHookDecode(bytes).replace(/\r\n?/g, '\n');

/** Spells out control characters, so that text from a plan or a cluster cannot steer the terminal. */
export function printable(text: string): string {
  return text.replace(
    // biome-ignore lint/suspicious/noControlCharactersInRegex: they are what is being looked for
    /[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** The same for a text whose line breaks are our own. */
export const printableLines = (text: string): string => text.split('\n').map(printable).join('\n');

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** The first few items, and how many were left out. */
export function listSome(items: readonly string[], limit = 5, separator = ', '): string {
  const rest = items.length - limit;
  return items.slice(0, limit).join(separator) + (rest > 0 ? `${separator}and ${rest} more` : '');
}
