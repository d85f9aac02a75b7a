// Takes back an edit in a list that others have changed since.
import { createHash } from 'node:crypto';
import type { KubeObject } from '../kube/objects.ts';
import { isIndex, valueAt, withValue } from '../util/paths.ts';
import { isSameValue, isStoredForm } from '../util/values.ts';
import type { FieldEdit } from './writes/set-fields.ts';

/** Of an item without the field that is edited. */
function digestOf(item: unknown, inner: string[]): string {
  const sorted = (_: string, value: unknown): unknown =>
    value && typeof value === 'object' && !Array.isArray(value)
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value;
  const rest = JSON.stringify(withValue(item, inner.slice(0, 1), undefined), sorted);
  return createHash('sha256')
    .update(rest ?? '')
    .digest('hex')
    .slice(0, 16);
}

/** What tells again each item that a path goes through by its index. */
export function itemsOn(object: KubeObject, path: string[]): Pick<FieldEdit, 'items'> {
  const items = path.slice(0, -1).flatMap((key, at) => {
    const list = valueAt(object, path.slice(0, at));
    return Array.isArray(list) && isIndex(key)
      ? { at, length: list.length, digest: digestOf(list[Number(key)], path.slice(at + 1)) }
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
      .filter((index) => digestOf(list[index], path.slice(at + 1)) === digest)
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
