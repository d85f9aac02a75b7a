// Helm parses with go-yaml 2, which follows YAML 1.1 loosely. js-yaml follows 1.2 strictly. Where js-yaml objects to
// something that go-yaml takes, that spot is rewritten to what go-yaml makes of it, and the text is parsed again.
import * as yaml from 'js-yaml';
import { COLLECTION_STYLE, EVENT_ID, type Event, parseEvents, SCALAR_STYLE, YAMLException } from 'js-yaml';
import { checkExpansion, hasMoreValuesThan, INDENT, isMapping, parseWithRepairs, YamlError } from './yaml.ts';

/** The text cannot be read with certainty. Its message never quotes the text, but its `mistake` may. */
export class Unreadable extends Error {
  constructor(
    message: string,
    /** What the parser objects to, and on which line, from 0. */
    readonly mistake?: { line: number; reason: string },
  ) {
    super(message);
  }
}

/** The API server takes no object above 3 MiB. The parser needs hundreds of bytes for each value. */
export const LIMITS = { mebibytes: 3, values: 100_000, depth: 200 };

const OPTIONS = { maxDepth: LIMITS.depth };
/** Each repair parses the text again, so a long text gets fewer. */
const MOST_CHARACTERS_PARSED = 8_000_000;
const MOST_LINES_INDENTED = 50;

const INTEGER = /^([-+]?)(0x[\da-f]+|0b[01]+|0o?[0-7]+|[1-9]\d*|0)$/i;
/** A block scalar, or a value that is quoted on one line. Its punctuation starts no values. */
const LONG_TEXT = /^( *)[\w./-]+: (?:[|>][-+]?\n[\s\S]*?(?=^(?!\1 |\n)|(?![\s\S]))|".*"$|'.*'$)/gm;

/** YAML 1.1 has three more line breaks, and to go-yaml a byte order mark is an ordinary character after the start. */
export const withPlainBreaks = (text: string): string =>
  text.replace(/\r\n?|[\x85\u2028\u2029]/g, '\n').replace(/(?!^)\ufeff/g, '\ufffd');

/** go-yaml stops at the first marker after any content, which ends a document wherever it stands. */
function firstDocument(text: string): string {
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

/** Changes only white space, comments and quoting. */
function repair(text: string, reason: string, at: number): string | undefined {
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
  // A post-renderer may give JSON objects in a row.
  if (/^\s*\{/.test(text) && text[at] === '{' && reason.startsWith('end of the stream'))
    return splice(at, 0, '\n---\n');
  return undefined;
}

/** Whether go-yaml would cut this node's text into other tokens than js-yaml did. */
function isDisputed(text: string, event: Event, inBrackets: boolean): boolean {
  if (event.type === EVENT_ID.POP) return false;
  if (event.type === EVENT_ID.DOCUMENT) return event.directives.length > 0;
  if (event.anchorStart >= 0 && /[^\w-]/.test(text.slice(event.anchorStart, event.anchorEnd))) return true;
  if (event.type === EVENT_ID.ALIAS) return false;
  // To go-yaml, `! <<` is a merge.
  if (event.type === EVENT_ID.SCALAR && event.tagEnd - event.tagStart === 1 && text.startsWith('<<', event.valueStart))
    return true;
  if (!inBrackets) return false;
  if (event.tagStart >= 0 && /\S/.test(text[event.tagEnd] ?? '')) return true;
  const isPlain = event.type === EVENT_ID.SCALAR && event.style === SCALAR_STYLE.PLAIN;
  if (!isPlain || event.valueStart < 0) return false;
  // To go-yaml, the colon of `{a:}` is part of the word.
  return (
    /[?:]/.test(text[event.valueStart] ?? '') || /^\s*:[,[\]{}]/.test(text.slice(event.valueEnd, event.valueEnd + 80))
  );
}

function checkAgreement(text: string, events: Event[]): void {
  let brackets = 0;
  for (const event of events) {
    if (isDisputed(text, event, brackets > 0)) throw new Unreadable('YAML parsers disagree on what it means');
    if ('start' in event && event.style === COLLECTION_STYLE.FLOW) brackets++;
    if (event.type === EVENT_ID.POP && brackets > 0) brackets--;
  }
}

/** `0644` is octal, `1_000` is a number, and `12:30` is not. */
function readInteger(source: string): number | bigint | typeof yaml.NOT_RESOLVED {
  const [, sign, digits] = INTEGER.exec(source.replace(/(?<=.)_/g, '')) ?? [];
  if (!digits) return yaml.NOT_RESOLVED;
  const value = BigInt(digits.replace(/^0(?=\d)/, '0o')) * (sign === '-' ? -1n : 1n);
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

/** An unquoted `<<`. As a key it merges, and anywhere else it is text. */
const MERGE = Symbol('<<');
const unlessMerge = (value: unknown): unknown => (value === MERGE ? '<<' : value);

/** How many more keys the text that is being read may merge. A few aliases could otherwise ask for billions. */
let mergesLeft = 0;

/** A merge applies where it stands, so it replaces the keys before it. In a list of merges the first wins. */
function addPair(map: Record<string, unknown>, key: unknown, value: unknown): string {
  if (key !== MERGE) return yaml.mapTag.addPair(map, key, unlessMerge(value));
  for (const source of [value].flat().reverse()) {
    if (!isMapping(source)) return 'only a map can be merged';
    const entries = Object.entries(source);
    mergesLeft -= entries.length + 1;
    if (mergesLeft < 0) return 'too many keys are merged';
    for (const entry of entries) yaml.mapTag.addPair(map, ...entry);
  }
  return '';
}

function readTagged(source: string, _: boolean, tag: string): unknown {
  if (tag === yaml.binaryTag.tagName) return Buffer.from(source, 'base64').toString();
  return tag === yaml.mergeTag.tagName && source === '<<' ? MERGE : source;
}

/** Matches every tag that is not otherwise known, which go-yaml ignores. */
const ANY_TAG = { tagName: '', matchByTagPrefix: true };
const MAP = { ...yaml.mapTag, addPair };
const LIST: typeof yaml.seqTag = { ...yaml.seqTag, addItem: (list, item) => void list.push(unlessMerge(item)) };

const SCHEMA = yaml.CORE_SCHEMA.withTags(
  yaml.boolYaml11Tag,
  { ...yaml.intCoreTag, resolve: readInteger },
  { ...yaml.mergeTag, tagName: '!merge', resolve: (source) => (source === '<<' ? MERGE : yaml.NOT_RESOLVED) },
  [MAP, { ...MAP, ...ANY_TAG }, LIST, { ...LIST, ...ANY_TAG }, { ...yaml.strTag, ...ANY_TAG, resolve: readTagged }],
);

/** The values of a text's first document. JSON objects may follow each other with no marker, and then there are several. */
export function loadAsGo(written: string): { values: unknown[]; isRespaced: boolean } {
  const plain = firstDocument(withPlainBreaks(written));
  if (hasMoreValuesThan(plain, LIMITS.values) && hasMoreValuesThan(plain.replace(LONG_TEXT, ''), LIMITS.values))
    throw new Unreadable(`it has more than the limit of ${LIMITS.values} values`);
  try {
    const parse = (text: string): [string, Event[]] => [text, parseEvents(text, OPTIONS)];
    const [source, events] = parseWithRepairs(plain, parse, repair, MOST_CHARACTERS_PARSED);
    checkAgreement(source, events);
    mergesLeft = LIMITS.values;
    const values = yaml.constructFromEvents(events, { source, schema: SCHEMA, json: true });
    checkExpansion(values, LIMITS);
    return { values: values.filter((it) => it !== null && it !== undefined), isRespaced: !written.startsWith(source) };
  } catch (error) {
    if (error instanceof YamlError) throw new Unreadable(error.message);
    if (!(error instanceof YAMLException)) throw error;
    throw new Unreadable('it is not standard YAML', { line: error.mark?.line ?? 0, reason: error.reason });
  }
}
