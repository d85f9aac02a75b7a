// A map or a list that was edited may have gained keys and items since. Those are not ours to take back.

import type { KubeObject } from '../kube/objects.ts';
import { digestOf } from '../util/digest.ts';
import { isIndex, valueAt, withValue } from '../util/paths.ts';
import { isSameValue, isStoredForm } from '../util/values.ts';
import { isMapping } from '../util/yaml.ts';
import type { FieldEdit } from './writes/set-fields.ts';

/** Maps whose keys are the user's own, so that the server adds none. */
const FREE_MAPS = ['data', 'binaryData', 'labels', 'annotations', 'nodeSelector', 'matchLabels'];

type FieldSet = Record<string, unknown>;

/** The part of a manager's field set for one item of a list, which is named there by its keys. */
function setOfItem(fields: FieldSet, item: unknown): unknown {
  const isItem = (key: string): boolean =>
    key.startsWith('k:') &&
    Object.entries(JSON.parse(key.slice(2))).every(([name, it]) => valueAt(item, [name]) === it);
  return fields[Object.keys(fields).find(isItem) ?? ''];
}

/** Whether a field set has this field, or has whole something that it lies in. */
function owns(fields: unknown, node: unknown, [key, ...rest]: string[]): boolean {
  if (!isMapping(fields)) return false;
  if (key === undefined || Object.keys(fields).length === 0) return true;
  const child = valueAt(node, [key]);
  return owns(Array.isArray(node) ? setOfItem(fields, child) : fields[`f:${key}`], child, rest);
}

/** The defaults that the server added to our write went unowned when we gave up our fields. */
const isSomeones = (live: KubeObject, path: string[]): boolean =>
  live.metadata.managedFields?.some(({ fieldsV1 }) => owns(fieldsV1, live, path)) ?? true;

/** A field's earlier value, with the keys that others have added to the map that replaced it. */
export function withAddedKeys(live: KubeObject, { path, before, after }: FieldEdit): unknown {
  const now = valueAt(live, path);
  if (!isMapping(now) || !isMapping(after) || !(isMapping(before) || (before ?? null) === null)) return before;
  const isFree = FREE_MAPS.includes(path.at(-1) ?? '');
  const added = Object.entries(now).flatMap(([key, value]) => {
    const [inner, earlier] = [[...path, key], valueAt(before, [key])];
    if (Object.hasOwn(after, key)) {
      const merged = withAddedKeys(live, { path: inner, before: earlier, after: after[key] });
      return merged === earlier ? [] : [[key, merged]];
    }
    // A key that we removed is given back to its owner, so there a default cannot be told from a choice.
    return isFree || (earlier === undefined && isSomeones(live, inner)) ? [[key, value]] : [];
  });
  return added.length > 0 ? { ...(before as object), ...Object.fromEntries(added) } : before;
}

/** The digest of a list's item, without the field of it that is edited. */
const itemDigest = (item: unknown, inner: string[]): string =>
  digestOf(withValue(item, inner.slice(0, 1), undefined)).slice(0, 16);

/** For each list item that a path reaches by its index, what it can be recognised by once it has moved. */
export function itemsOn(object: KubeObject, path: string[]): Pick<FieldEdit, 'items'> {
  const items = path.slice(0, -1).flatMap((key, at) => {
    const list = valueAt(object, path.slice(0, at));
    return Array.isArray(list) && isIndex(key)
      ? { at, length: list.length, digest: itemDigest(list[Number(key)], path.slice(at + 1)) }
      : [];
  });
  return items.length > 0 ? { items } : {};
}

/** The edit where its item is now. Undefined if that has gone. In a list of the same length, one that has changed stays. */
export function relocated(live: KubeObject, edit: FieldEdit): FieldEdit | undefined {
  const path = [...edit.path];
  for (const { at, length, digest } of edit.items ?? []) {
    const list = valueAt(live, path.slice(0, at));
    if (!Array.isArray(list)) break;
    const matches = [...list.keys()]
      .filter((index) => itemDigest(list[index], path.slice(at + 1)) === digest)
      .map(String);
    const [only] = matches;
    if (only !== undefined && matches.length === 1) path[at] = only;
    else if (list.length !== length && !matches.includes(path[at] ?? '')) return undefined;
  }
  return { ...edit, path };
}

const nameOf = (item: unknown): unknown => valueAt(item, ['name']);

/** An edit of a whole list that others have only added items to, as one that puts the earlier items back around those. */
export function withAddedItems(live: KubeObject, edit: FieldEdit): FieldEdit {
  const { path, after } = edit;
  const [now, before] = [valueAt(live, path), edit.before ?? []];
  if (!Array.isArray(now) || !Array.isArray(after) || !Array.isArray(before)) return edit;
  if (after.length === 0 || now.length <= after.length) return edit;
  const isSameItem = (one: unknown, other: unknown): boolean =>
    nameOf(one) === undefined ? isSameValue(one, other, path) : nameOf(one) === nameOf(other);
  const merged = [...before];
  /** The added items, by how many of the earlier ones go before them. */
  const added: unknown[][] = Array.from({ length: before.length + 1 }, () => []);
  let [ours, place] = [0, 0];
  for (const item of now) {
    const earlier = before.findIndex((it) => isSameItem(it, item));
    if (ours < after.length && isStoredForm(item, after[ours], path)) {
      ours++;
      place = earlier >= 0 ? earlier + 1 : before.length === after.length ? ours : before.length;
    } else if (earlier >= 0) merged[earlier] = item;
    else added[place]?.push(item);
  }
  if (ours < after.length) return edit;
  return { ...edit, before: added.flatMap((items, at) => [...items, ...merged.slice(at, at + 1)]), after: now };
}
