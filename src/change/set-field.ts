// A step's `set`: pointers and their values, as a plan gives them.

import { kindOf } from '../resources/index.ts';
import * as f from '../util/fields.ts';
import { parseLabelKey } from '../util/names.ts';
import { isIndex, parsePointer } from '../util/paths.ts';
import { Ambiguous, isMapping } from '../util/yaml.ts';
import type { Target } from './change.ts';
import { SECTIONS } from './metadata.ts';

export type SetSpec = Record<string, unknown>;

function checkPointer(text: string): string {
  const path = parsePointer(text);
  const [first = '', section = '', key] = path;
  if (first === 'status') throw new SyntaxError("an object's status is its controller's to write");
  if (first === 'apiVersion' || first === 'kind') throw new SyntaxError('cannot be changed');
  // The guards judge single fields, such as a count.
  if (first === 'spec' && path.length === 1) throw new SyntaxError('must name a field within the spec');
  if (first !== 'metadata') return text;
  if (!SECTIONS.some((it) => it === section) || key === undefined)
    throw new SyntaxError('of the metadata, only one label or annotation can be set, as in /metadata/labels/team');
  if (path.length > 3) throw new SyntaxError('has a "/" within a key. Write it as ~1');
  parseLabelKey(key);
  return text;
}

/** A field's type is not known here, so a word that YAML and Helm might read in two ways is a mistake. */
function readValue(input: unknown): unknown {
  if (input instanceof Ambiguous) {
    const { written, reading } = input;
    throw new SyntaxError(`${written} is ambiguous. Write ${reading} if you mean that, or "${written}" for the text`);
  }
  if (typeof input === 'number' && !(Math.abs(input) <= Number.MAX_SAFE_INTEGER))
    throw new SyntaxError(`${input} is too large a number`);
  if (Array.isArray(input)) return input.map(readValue);
  return isMapping(input) ? Object.fromEntries(Object.entries(input).map(([key, it]) => [key, readValue(it)])) : input;
}

function readSetting([first, section]: string[], input: unknown): unknown {
  if (first !== 'metadata' || input === null) return readValue(input);
  return section === 'labels' ? f.readLabelValue(input) : f.readText(input);
}

export const setField: f.Field<SetSpec> = f.required(
  f.field({ type: 'object', minProperties: 1, propertyNames: { pattern: '^/' } }, (input, attempt) => {
    if (!isMapping(input) || Object.keys(input).length === 0)
      throw new SyntaxError('must be a map of pointers to values, as in {/spec/suspend: true}');
    const set: SetSpec = {};
    for (const [pointer, value] of Object.entries(input)) {
      attempt(pointer, () => {
        const path = parsePointer(checkPointer(pointer));
        if (value === null && isIndex(path.at(-1) ?? ''))
          throw new SyntaxError(
            'would remove another item at each run. Give the item by its name, or set the whole list',
          );
        const outer = Object.keys(input).find((other) => pointer.startsWith(`${other}/`));
        if (outer) throw new SyntaxError(`lies within ${outer}, which is set too`);
        set[pointer] = readSetting(path, value);
      });
    }
    return set;
  }),
  'JSON Pointers and their values. null removes a field. In a list, a segment is an index, a name or *.',
);

export function checkSet({ resources, set }: { resources: string[]; set: SetSpec }): f.Problem[] {
  if (!resources.some((resource) => kindOf({ resource }).secret)) return [];
  const message = 'of a Secret, only labels and annotations can be set: its data is never read or saved';
  return Object.keys(set).flatMap((key) => (key.startsWith('/metadata/') ? [] : { path: ['set', key], message }));
}

/** Whether the objects' metadata is all that has to be read. */
export const setsOnlyMetadata = (set: SetSpec): boolean =>
  Object.keys(set).every((key) => key.startsWith('/metadata/'));

/** Removes the fields that cannot stay beside `set`. Left to the server, they would go unsaved or fail the write. */
export const clearedBy = ({ type, object }: Target, set: SetSpec): SetSpec =>
  Object.fromEntries((kindOf(type).clearedBy?.(object, set) ?? []).map((pointer) => [pointer, null]));
