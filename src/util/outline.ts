// Builds the few fields that a caller asks for from a parser's events, by go-yaml 2's rules: a later key replaces an
// earlier one, even when the later one comes from a merge; an unknown tag is ignored; and nothing is expanded.
import { EVENT_ID, getScalarValue, SCALAR_STYLE, type ScalarEvent } from 'js-yaml';
import type { Parsed } from './go-yaml.ts';

/** Numbers and booleans stay as they are written. */
export type Value = string | null | Value[] | Fields | typeof UNKNOWN;

/** What an alias stands for when its anchor is missing. */
export const UNKNOWN = Symbol('unknown');

export class Fields extends Map<string, Value> {
  /** Whether the mapping has no keys at all, asked for or not. */
  isBlank = true;
}

const MERGE = Symbol('merge');

interface Frame {
  parent: Fields | Value[];
  /** The key that awaits its value. */
  key?: Value | typeof MERGE;
}

/** The tag, with the standard ones in their short form. */
function tagOf(text: string, { tagStart, tagEnd }: ScalarEvent): string {
  if (tagStart < 0) return '';
  const tag = text.slice(tagStart, tagEnd).replace(/%(..)/g, (_, hex) => String.fromCharCode(Number(`0x${hex}`)));
  return tag.replace(/^!<(.*)>$/, '$1').replace(/^tag:yaml\.org,2002:/, '!!');
}

function scalarOf(text: string, event: ScalarEvent): string | null {
  const [value, tag] = [getScalarValue(text, event), tagOf(text, event)];
  const isPlain = event.style === SCALAR_STYLE.PLAIN;
  // To go-yaml, the colon of `{a:}` is part of the word.
  if (isPlain && value && /^\s*:[,[\]{}]/.test(text.slice(event.valueEnd, event.valueEnd + 80))) return `${value}:`;
  if (tag === '!!binary') return Buffer.from(value, 'base64').toString();
  return tag === '!!null' || (isPlain && !tag && /^(|~|null|Null|NULL)$/.test(value)) ? null : value;
}

/** Whether a `<<` key merges. In quotes it is an ordinary key. */
function isMerge(text: string, event: ScalarEvent): boolean {
  const tag = tagOf(text, event);
  return tag ? tag === '!' || tag === '!!merge' : event.style === SCALAR_STYLE.PLAIN;
}

function merge(into: Fields, value: Value, keys: ReadonlySet<string>): void {
  for (const source of Array.isArray(value) ? value.toReversed() : [value]) {
    for (const key of keys) {
      const field = source instanceof Fields ? source.get(key) : UNKNOWN;
      if (field !== undefined) into.set(key, field);
    }
  }
}

function add(frame: Frame, value: Value, keys: ReadonlySet<string>): void {
  const { parent, key } = frame;
  if (Array.isArray(parent)) return void parent.push(value);
  parent.isBlank = false;
  frame.key = key === undefined ? value : undefined;
  if (key === MERGE) merge(parent, value, keys);
  else if (key === UNKNOWN) merge(parent, UNKNOWN, keys);
  else if (typeof key === 'string' && keys.has(key)) parent.set(key, value);
}

/** Each document's value. Mappings keep only `keys`, and aliases of the `lost` anchors are unknown. */
export function outline({ text, events }: Parsed, keys: ReadonlySet<string>, lost?: ReadonlySet<string>): Value[] {
  const documents: Value[] = [];
  const anchors = new Map<string, Value>();
  const frames: Frame[] = [];
  for (const event of events) {
    const frame = frames.at(-1) as Frame;
    if (event.type === EVENT_ID.DOCUMENT) {
      frames.push({ parent: documents });
      continue;
    }
    if (event.type === EVENT_ID.POP) {
      frames.pop();
      const outer = frames.at(-1);
      if (outer) add(outer, frame.parent, keys);
      continue;
    }
    const anchor = event.anchorStart < 0 ? undefined : text.slice(event.anchorStart, event.anchorEnd);
    if (event.type === EVENT_ID.ALIAS) {
      const value = anchors.get(anchor ?? '');
      add(frame, value === undefined || lost?.has(anchor ?? '') ? UNKNOWN : value, keys);
    } else if (event.type === EVENT_ID.SCALAR) {
      const isKey = frame.parent instanceof Fields && frame.key === undefined;
      const isUsed = anchor || isKey || Array.isArray(frame.parent) || keys.has(frame.key as string);
      const value = isUsed ? scalarOf(text, event) : null;
      if (anchor) anchors.set(anchor, value);
      if (isKey && value === '<<' && isMerge(text, event)) frame.key = MERGE;
      else add(frame, value, keys);
    } else {
      const parent = event.type === EVENT_ID.MAPPING ? new Fields() : [];
      if (anchor) anchors.set(anchor, parent);
      frames.push({ parent });
    }
  }
  return documents;
}
