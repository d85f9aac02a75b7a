// What Helm makes of a live object, given what it rendered last time and what it renders now.
// It needs no schema, and so is an estimate. Where Helm patches, the server judges the exact patch of `strategic-patch.ts`.

import { isDeepStrictEqual } from 'node:util';
import { itemsOf, valueAt } from '../util/paths.ts';
import { isMapping } from '../util/yaml.ts';

const nameOf = (item: unknown): unknown => valueAt(item, ['name']);

function mergeLists(live: unknown[], old: unknown, next: unknown[]): unknown[] {
  const names = new Set(next.map(nameOf));
  if (next.length === 0 || names.has(undefined) || names.size < next.length) {
    // An unchanged list keeps the defaults that the server gave its items.
    const isSame = live.length === next.length && isDeepStrictEqual(old, next);
    return isSame ? next.map((item, index) => merge(live[index], item, item)) : next;
  }
  const named = (list: unknown, item: unknown): unknown => itemsOf(list).find((it) => nameOf(it) === nameOf(item));
  return [
    ...next.map((item) => merge(named(live, item), named(old, item), item)),
    ...live.filter((item) => !names.has(nameOf(item)) && !named(old, item)),
  ];
}

/**
 * What is rendered wins, what is no longer rendered goes, and what others have added stays. With `onlyChanges`, as Helm 3
 * treats a custom resource, a field that is rendered as before stays as it is too.
 */
export function merge(live: unknown, old: unknown, next: unknown, onlyChanges = false): unknown {
  if (onlyChanges && isDeepStrictEqual(old, next)) return live;
  if (Array.isArray(next)) return onlyChanges ? next : mergeLists(itemsOf(live), old, next);
  if (!isMapping(next)) return next ?? undefined;
  const fields = new Map(Object.entries(isMapping(live) ? live : {}));
  for (const key of new Set([...Object.keys(isMapping(old) ? old : {}), ...Object.keys(next)])) {
    const [before, after] = [valueAt(old, [key]), valueAt(next, [key])];
    // `replicas:` with nothing after it renders nothing.
    if ((before ?? after ?? undefined) === undefined) continue;
    const value = merge(fields.get(key), before, after, onlyChanges);
    if (value === undefined) fields.delete(key);
    else fields.set(key, value);
  }
  return Object.fromEntries(fields);
}
