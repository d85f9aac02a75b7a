// Helm parses with go-yaml 2, which follows YAML 1.1 loosely. js-yaml follows 1.2 strictly. Where js-yaml objects to
// something that go-yaml takes, that spot is rewritten to what go-yaml makes of it, and the text is parsed again.
import { COLLECTION_STYLE, EVENT_ID, type Event, parseEvents, SCALAR_STYLE, YAMLException } from 'js-yaml';

/** The text cannot be read with certainty. The message never quotes it. */
export class Unreadable extends Error {}

/** The mistake lies before the text's last line, so no more text would mend it. */
export class Malformed extends Unreadable {}

export interface Parsed {
  /** What the events point into. It differs from the given text in white space, comments and quoting only. */
  text: string;
  events: Event[];
}

const OPTIONS = { maxDepth: 200 };
const MOST_REPAIRS = 200;
/** Each repair parses the text again, so a long text gets fewer. */
const MOST_CHARACTERS_PARSED = 8_000_000;
const INDENT = ' '.repeat(64);
const MOST_LINES_INDENTED = 50;

/** YAML 1.1 has three more line breaks, and to go-yaml a byte order mark is an ordinary character after the start. */
export const withPlainBreaks = (text: string): string =>
  text.replace(/\r\n?|[\x85\u2028\u2029]/g, '\n').replace(/(?!^)\ufeff/g, '\ufffd');

/** go-yaml stops at the first marker after any content, which ends a document wherever it stands. */
export function firstDocument(text: string): string {
  const marker = /\n(?:---|\.\.\.)(?=[ \t\n]|$)/g;
  marker.lastIndex = Math.max(0, text.search(/^[ \t]*[^ \t\n#]/m));
  return text.slice(0, (marker.exec(text)?.index ?? text.length) + 1);
}

/** The quote that is open at the end of this text, according to the parser. */
function openQuote(text: string): string | undefined {
  try {
    parseEvents(`${text.trimEnd()} `, OPTIONS);
  } catch (error) {
    const reason = error instanceof YAMLException ? error.reason : '';
    if (reason.endsWith('within a double quoted scalar')) return '"';
    if (reason.endsWith('within a single quoted scalar')) return "'";
  }
  return undefined;
}

/** Puts the rest of a quoted scalar on one line, and spells `\'` as `'`. */
function joinQuoted(text: string, from: number, quote: string): string {
  const escaper = quote === '"' ? '\\' : "'";
  let end = from;
  while (end < text.length && (text[end] !== quote || (quote === "'" && text[end + 1] === "'"))) {
    end += text[end] === escaper ? 2 : 1;
  }
  const spellings = quote === '"' ? /\\\n[ \t]*|\\.|\n\s*/g : /\n\s*/g;
  const joined = text.slice(from, end).replace(spellings, (it) => {
    if (it[0] === '\n') return ' ';
    return it[1] === '\n' ? '' : it === "\\'" ? "'" : it;
  });
  return text.slice(0, from) + joined + text.slice(end);
}

/** Brackets and quotes may continue at any indentation. `at` is inside them. */
function indent(text: string, at: number): string {
  const line = text.lastIndexOf('\n', at - 1) + 1;
  const before = text.slice(line, at);
  if (/[^ \t]/.test(before)) return text.slice(0, line) + before.replaceAll('\t', ' ') + text.slice(at);
  const quote = openQuote(text.slice(0, line));
  if (quote) return joinQuoted(text.slice(0, line) + INDENT + text.slice(at), line, quote);
  // The lines before the next closing bracket are inside too.
  const rest = text.slice(at);
  const inside = rest.slice(0, Math.max(0, rest.search(/[\]}]/))).split('\n', MOST_LINES_INDENTED);
  return text.slice(0, line) + INDENT + inside.join(`\n${INDENT}`) + rest.slice(inside.join('\n').length);
}

function repair(text: string, { reason, mark }: YAMLException, isStream: boolean): string | undefined {
  if (!mark) return undefined;
  const at = mark.position;
  const splice = (start: number, removed: number, added: string): string =>
    text.slice(0, start) + added + text.slice(start + removed);
  if (reason === 'deficient indentation') return indent(text, at);
  if (reason === 'unknown escape sequence') return text[at] === "'" ? joinQuoted(text, at - 1, '"') : undefined;
  // A comment needs no space after a quote, a bracket or a block scalar's header.
  if (text[at] === '#' && /\S/.test(text[at - 1] ?? '')) return splice(at, 0, ' ');
  // `[cat, -]`
  if (reason.startsWith('missed comma') && /^-[,\]}]/.test(text.slice(at, at + 2))) return splice(at, 1, '"-"');
  // A block scalar's header may be level with its key, and in brackets a value may be on any line after its tag.
  const margin = text.slice(text.lastIndexOf('\n', at - 1) + 1, at);
  const mayMove = /[|>]/.test(text[at] ?? '') || reason.startsWith('missed comma');
  if (mayMove && /^[ \t]{0,63}$/.test(margin)) return splice(at - margin.length, margin.length, INDENT);
  // `*key: value`, since an alias ends at a colon.
  const alias = /\*[\w-]+(:\s+)$/.exec(text.slice(Math.max(0, at - 100), at));
  if (alias?.[1]) return splice(at - alias[1].length, 0, ' ');
  const [key] = /^\*[\w-]+(?=:\s)/.exec(text.slice(at, at + 100)) ?? [];
  if (key) return splice(at + key.length, 0, ' ');
  if (isStream && text[at] === '{' && reason.startsWith('end of the stream')) return splice(at, 0, '\n---\n');
  return undefined;
}

/** Whether go-yaml would cut this node's text into other tokens than js-yaml did. */
function isDisputed(text: string, event: Event, inBrackets: boolean): boolean {
  if (event.type === EVENT_ID.POP) return false;
  if (event.type === EVENT_ID.DOCUMENT) return event.directives.length > 0;
  if (event.anchorStart >= 0 && /[^\w-]/.test(text.slice(event.anchorStart, event.anchorEnd))) return true;
  if (event.type === EVENT_ID.ALIAS || !inBrackets) return false;
  if (event.tagStart >= 0 && /\S/.test(text[event.tagEnd] ?? '')) return true;
  const isPlain = event.type === EVENT_ID.SCALAR && event.style === SCALAR_STYLE.PLAIN;
  return isPlain && /[?:]/.test(text[event.valueStart] ?? '');
}

function checkAgreement({ text, events }: Parsed): void {
  let brackets = 0;
  for (const event of events) {
    if (isDisputed(text, event, brackets > 0)) throw new Unreadable('YAML parsers disagree on what it means');
    if ('start' in event && event.style === COLLECTION_STYLE.FLOW) brackets++;
    if (event.type === EVENT_ID.POP && brackets > 0) brackets--;
  }
}

/** Parses a text that has plain line breaks. In a stream, JSON objects may follow each other with no marker. */
export function parseAsGo(written: string, isStream = false): Parsed {
  const repairs = Math.min(MOST_REPAIRS, MOST_CHARACTERS_PARSED / written.length);
  for (let text = written, count = 0; ; count++) {
    try {
      const parsed = { text, events: parseEvents(text, OPTIONS) };
      checkAgreement(parsed);
      return parsed;
    } catch (error) {
      if (!(error instanceof YAMLException)) throw error;
      const repaired = count < repairs ? repair(text, error, isStream) : undefined;
      if (repaired === undefined || repaired === text) {
        const isEarly = error.mark && text.includes('\n', error.mark.position + 1);
        throw new (isEarly ? Malformed : Unreadable)('it is not standard YAML');
      }
      text = repaired;
    }
  }
}
