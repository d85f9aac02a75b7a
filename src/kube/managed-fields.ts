// Sets of fields, as the record of who owns an object's fields has them.
import { isMapping } from '../util/yaml.ts';
import { groupBy } from './concurrently.ts';
import type { ManagedFields } from './objects.ts';

export interface FieldSet {
  [key: string]: FieldSet;
}

/** An empty set stands for the field itself. Beside children, that is written as `.`. */
function union(one: FieldSet, other: FieldSet): FieldSet {
  const [left = {}, right = {}] = [one, other].map((set) => (Object.keys(set).length ? set : { '.': {} }));
  const both: FieldSet = { ...left };
  for (const [key, set] of Object.entries(right)) both[key] = both[key] && key !== '.' ? union(both[key], set) : set;
  return Object.keys(both).join() === '.' ? {} : both;
}

/** The fields of `set` that `limit` has too. Undefined if there are none. */
export function within(set: FieldSet, limit: FieldSet): FieldSet | undefined {
  const entries = Object.entries(set);
  if (entries.length === 0) return set;
  const kept = entries.flatMap(([key, child]): [string, FieldSet][] => {
    const rest = key === '.' ? child : limit[key] && within(child, limit[key]);
    return rest ? [[key, rest]] : [];
  });
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

export function merged(one: ManagedFields, other: ManagedFields): ManagedFields {
  const later = (one.time ?? '') > (other.time ?? '') ? one : other;
  return { ...later, fieldsV1: union({ ...one.fieldsV1 }, { ...other.fieldsV1 }) };
}

/** Undefined if no entry has one of the `earlier` versions. */
export function movedTo(apiVersion: string, earlier: string[], entries: ManagedFields[]): ManagedFields[] | undefined {
  const isEarlier = (entry: ManagedFields): boolean => earlier.includes(entry.apiVersion ?? '');
  if (!entries.some(isEarlier)) return undefined;
  const moved = entries.map((entry) => (isEarlier(entry) ? { ...entry, apiVersion } : entry));
  // Of a writer's two entries for one version, the server would keep only the last.
  const byWriter = groupBy(moved, (it) => JSON.stringify([it.manager, it.operation, it.subresource, it.apiVersion]));
  return [...byWriter.values()].map((own) => own.reduce(merged));
}

/** A key that an item leaves out, such as a port's protocol, has its default. */
function setOfItem(item: unknown, keyed: [object, FieldSet][], set: FieldSet): FieldSet | undefined {
  if (!isMapping(item)) return set[`v:${JSON.stringify(item)}`];
  return keyed.find(([keys]) => Object.entries(keys).every(([key, value]) => (item[key] ?? value) === value))?.[1];
}

/** What a set names of an object. */
export function ownedPart(node: unknown, set: FieldSet): unknown {
  const partOf = (child: unknown, own: FieldSet): unknown =>
    Object.keys(own).length === 0 ? child : ownedPart(child, own);
  if (Array.isArray(node)) {
    const keyed = Object.entries(set).flatMap(([key, own]): [object, FieldSet][] =>
      key.startsWith('k:') ? [[JSON.parse(key.slice(2)), own]] : [],
    );
    return node.flatMap((item) => {
      const own = setOfItem(item, keyed, set);
      return own ? [partOf(item, own)] : [];
    });
  }
  if (!isMapping(node)) return node;
  return Object.fromEntries(
    Object.entries(node).flatMap(([key, child]) => {
      const own = set[`f:${key}`];
      return own ? [[key, partOf(child, own)]] : [];
    }),
  );
}
