// An item with no name is recorded by its index, which an insertion or a removal gives to another item.
import { createHash } from 'node:crypto';
import type { KubeObject } from '../kube/objects.ts';
import { isIndex, valueAt, withValue } from '../syntax/paths.ts';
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
