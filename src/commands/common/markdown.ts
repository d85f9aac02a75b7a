// Markdown for a pull request. Whatever comes from a chart or a cluster stays text: no markup, link or mention.
import { printable } from '../../util/text.ts';

/** GitHub takes 65,536 characters in a comment. This leaves room for a few lines around the items. */
const MOST_CHARACTERS = 60_000;

/** Mentions, issue numbers, emoji and links are found after escapes are read, so an unseen space breaks those. */
export const mdText = (text: string): string =>
  printable(text)
    .replace(/[\\`*_[\]<>|~&$#]|^[-+]|(?<=^\d+)[.)]/g, '\\$&')
    .replace(/@(?=\w)|#(?=\d)|:(?=\/\/|(?:[a-z\d+-]|\\_)+:)|(?<=\bwww)\./gi, '$&&#8203;');

/** Its fence is longer than any run of backticks in it. It is not for a table, where a `|` would end the cell. */
export function mdCode(text: string): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 0);
  const [fence, space] = ['`'.repeat(longest + 1), longest > 0 ? ' ' : ''];
  return fence + space + printable(text) + space + fence;
}

/** An item of a list, with each of its lines below the last. */
export const mdItem = (...lines: (string | undefined)[]): string => `- ${lines.filter(Boolean).join('\\\n  ')}`;

/** A heading with its items, or nothing if it has none. */
export const mdSection = (title: string, items: string[]): string[] =>
  items.length > 0 ? [`\n### ${mdText(title)}\n`, ...items] : [];

/** Joins as many blocks as fit in a comment, and says if there were more. So the most important go first. */
export function mdDocument(blocks: string[]): string {
  let room = MOST_CHARACTERS;
  const shown = blocks.filter((block) => {
    room -= block.length + 1;
    return room >= 0;
  });
  const rest = shown.length < blocks.length ? ['\nThe rest does not fit in a comment. `-o json` has all of it.'] : [];
  return [...shown, ...rest].join('\n');
}
