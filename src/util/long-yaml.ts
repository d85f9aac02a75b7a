// The parser needs hundreds of bytes for each value, and a large CRD has too many. So a long document is parsed a piece
// at a time, and the entries that the parser has finished with are cut out of the sections that nobody will ask about.
import { COLLECTION_STYLE, EVENT_ID, type Event, getScalarValue, SCALAR_STYLE, type ScalarEvent } from 'js-yaml';
import { Malformed, type Parsed, parseAsGo, Unreadable } from './go-yaml.ts';

export interface Shortened {
  text: string;
  /** The anchors whose values may have been cut. */
  lost: Set<string>;
}

type Cut = [start: number, end: number];

interface Collection {
  event: Event;
  children: number;
  /** Where its first entry begins, and its last so far. Both are in one column, so what lies between can go. */
  cut?: Cut;
}

const lineStart = (text: string, at: number): number => text.lastIndexOf('\n', at - 1) + 1;

/** A place on the line where this node begins, or -1 if it is empty. */
function placeOf(event: Event): number {
  if (event.type === EVENT_ID.DOCUMENT || event.type === EVENT_ID.POP) return -1;
  if (event.type === EVENT_ID.ALIAS || event.anchorStart >= 0) return event.anchorStart;
  if (event.type !== EVENT_ID.SCALAR) return event.start;
  const isBlock = event.style === SCALAR_STYLE.LITERAL_BLOCK || event.style === SCALAR_STYLE.FOLDED_BLOCK;
  return event.valueStart - (isBlock ? 1 : 0);
}

function noteEntry(text: string, collection: Collection, child: Event): void {
  const { event, children } = collection;
  if (!('start' in event) || event.style !== COLLECTION_STYLE.BLOCK || children === 0) return;
  const place = placeOf(child);
  if (place < 0 || (event.type === EVENT_ID.MAPPING && children % 2 === 1)) return;
  const [line, column] = [lineStart(text, place), event.start - lineStart(text, event.start)];
  if (text.slice(line, line + column + 1).search(/[^ ]/) === column) collection.cut = [event.start, line + column];
}

/** What can go from a scalar: all between its quotes, or the lines between the first and the last of a block. */
function insideOf(text: string, { style, valueStart, valueEnd }: ScalarEvent): Cut[] {
  if (style === SCALAR_STYLE.PLAIN) return [];
  if (style === SCALAR_STYLE.SINGLE_QUOTED || style === SCALAR_STYLE.DOUBLE_QUOTED) return [[valueStart, valueEnd]];
  const content = text.slice(valueStart, valueEnd).search(/[^ \n]/);
  const [start, end] = [text.indexOf('\n', valueStart + content), text.lastIndexOf('\n', valueEnd - 1)];
  return content >= 0 && start >= 0 && start < end ? [[start, end]] : [];
}

function cutFinished({ text, events }: Parsed, sections: ReadonlySet<string>, lost: Set<string>): string {
  const cuts: Cut[] = [];
  // The document, its top-level mapping, and then what is inside a section.
  const open: Collection[] = [];
  let inSection = false;
  for (const event of events) {
    if (event.type === EVENT_ID.POP) {
      const cut = open.pop()?.cut;
      if (cut) cuts.push(cut);
      continue;
    }
    const parent = open.at(-1);
    if (parent && open.length === 2 && parent.children % 2 === 0) {
      const isKey = parent.event.type === EVENT_ID.MAPPING && event.type === EVENT_ID.SCALAR && event.tagStart < 0;
      inSection = isKey && sections.has(getScalarValue(text, event));
    } else if (parent && open.length >= 2 && inSection) {
      if (open.length > 2) noteEntry(text, parent, event);
      if (event.type === EVENT_ID.SCALAR) cuts.push(...insideOf(text, event));
      if ('tagStart' in event && event.anchorStart >= 0) lost.add(text.slice(event.anchorStart, event.anchorEnd));
    }
    if (parent) parent.children++;
    if (event.type === EVENT_ID.DOCUMENT || 'start' in event) open.push({ event, children: 0 });
  }
  let [kept, from] = ['', 0];
  for (const [start, end] of cuts.sort(([a], [b]) => a - b)) {
    if (start >= from) [kept, from] = [kept + text.slice(from, start), end];
  }
  return kept + text.slice(from);
}

/** Parses the beginning of a document, which may end inside quotes. Undefined if it ends inside brackets. */
function parseBeginning(text: string): (Parsed & { closer: string }) | 'malformed' | undefined {
  for (const closer of ['', '"', "'"]) {
    try {
      return { ...parseAsGo(text + closer), closer };
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
      if (error instanceof Malformed) return 'malformed';
    }
  }
  return undefined;
}

/**
 * The document with most of these top-level `sections` cut out, so that it has at most `limit` values.
 * Undefined if that cannot be done.
 */
export function shorten(text: string, sections: ReadonlySet<string>, limit: number): Shortened | undefined {
  // Whatever can start a value. Until the parser has seen a piece, each of these counts as one.
  const mark = /[,[{]|[-:?](?=\s)|\n\.\.\./g;
  const lost = new Set<string>();
  let [kept, values, from] = ['', 0, 0];
  for (let size = limit / 2; size > limit / 100; size = Math.floor((limit - values) / 2)) {
    for (let count = 0; count < size; count++) if (!mark.test(text)) return { text: kept + text.slice(from), lost };
    [kept, values, from] = [kept + text.slice(from, mark.lastIndex), values + size, mark.lastIndex];
    const parsed = parseBeginning(kept);
    if (parsed === 'malformed') return undefined;
    if (!parsed) continue;
    const short = cutFinished(parsed, sections, lost);
    const { events } = short.length < parsed.text.length ? parseAsGo(short) : parsed;
    [kept, values] = [short.slice(0, short.length - parsed.closer.length), events.length / 2];
  }
  return undefined;
}
