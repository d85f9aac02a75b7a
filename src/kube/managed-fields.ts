// Sets of fields, as the record of who owns an object's fields has them.
import { hash } from 'node:crypto';
import { isMapping } from '../util/yaml.ts';
import { groupBy } from './concurrently.ts';
import type { KubeObject, ManagedFields } from './objects.ts';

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

/** Whether a set's key names this item of a list. A key that the item leaves out, such as a port's protocol, has its default. */
function namesItem(key: string, item: unknown): boolean {
  if (!key.startsWith('k:') || !isMapping(item)) return key === `v:${JSON.stringify(item)}`;
  return Object.entries(JSON.parse(key.slice(2))).every(([name, value]) => (item[name] ?? value) === value);
}

/** Whether an object has every field that a set names. */
export const hasAll = (node: unknown, set: FieldSet): boolean =>
  Object.entries(set).every(([key, own]) => {
    if (key === '.') return true;
    if (Array.isArray(node)) return node.some((item) => namesItem(key, item) && hasAll(item, own));
    return isMapping(node) && Object.hasOwn(node, key.slice(2)) && hasAll(node[key.slice(2)], own);
  });

/** What a set names of an object. */
export function ownedPart(node: unknown, set: FieldSet): unknown {
  const partOf = (child: unknown, own: FieldSet): unknown =>
    Object.keys(own).length === 0 ? child : ownedPart(child, own);
  if (Array.isArray(node)) {
    return node.flatMap((item) => {
      const [, own] = Object.entries(set).find(([key]) => namesItem(key, item)) ?? [];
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

/** Gives a function that makes objects share their equal sets of fields. Those are half of an object, and often alike. */
export function sharingFields(): (object: KubeObject) => void {
  const known = new Map<string, object | undefined>();
  return ({ metadata }) => {
    for (const entry of metadata.managedFields ?? []) {
      const key = hash('sha1', JSON.stringify(entry.fieldsV1 ?? null));
      if (known.has(key)) entry.fieldsV1 = known.get(key);
      else known.set(key, entry.fieldsV1);
    }
  };
}
