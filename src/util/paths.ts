// Fields of a parsed document, each given as the keys that lead to it. In a list, a key is an index or an item's name.

export const isTree = (node: unknown): node is Record<string, unknown> => typeof node === 'object' && node !== null;

export const isIndex = (key: string): boolean => /^(0|[1-9]\d*)$/.test(key);

/** -1 when no item has that name. */
export const indexIn = (list: unknown[], key: string): number =>
  isIndex(key) ? Number(key) : list.findIndex((item) => isTree(item) && item.name === key);

function childOf(node: unknown, key: string): unknown {
  if (Array.isArray(node)) return node[indexIn(node, key)];
  return isTree(node) && Object.hasOwn(node, key) ? node[key] : undefined;
}

export const valueAt = (root: unknown, path: string[]): unknown => path.reduce(childOf, root);

/** A copy with one field set. `undefined` removes it. A list gains no item. */
export function withValue<T>(root: T, [key = '', ...rest]: string[], value: unknown): T {
  const old = childOf(root, key);
  if (old === undefined && (value === undefined || Array.isArray(root))) return root;
  const child = rest.length > 0 ? withValue(old, rest, value) : value;
  if (Array.isArray(root)) return root.toSpliced(indexIn(root, key), 1, ...(child === undefined ? [] : [child])) as T;
  const { [key]: _, ...others } = isTree(root) ? root : ({} as Record<string, unknown>);
  return (child === undefined ? others : { ...others, [key]: child }) as T;
}

/** The paths at which `actual` lacks something that `wanted` has. */
export function missingFrom(actual: unknown, wanted: unknown, path: string[] = []): string[][] {
  if (isTree(wanted))
    return Object.entries(wanted).flatMap(([key, value]) => missingFrom(valueAt(actual, [key]), value, [...path, key]));
  // An answer is parsed with JavaScript's numbers.
  const same =
    wanted === undefined || wanted === null || actual === (typeof wanted === 'bigint' ? Number(wanted) : wanted);
  return same ? [] : [path];
}
