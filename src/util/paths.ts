// Fields of a parsed document, each given as the keys that lead to it. In a list, a key is an index or an item's name.
// A plan writes them as JSON Pointers, where a list's segment may also be `*` for every item.
import { isMapping } from './yaml.ts';

export const isTree = (node: unknown): node is Record<string, unknown> => typeof node === 'object' && node !== null;

export const isIndex = (key: string): boolean => /^(0|[1-9]\d*)$/.test(key);

/** -1 when no item has that name. */
const indexIn = (list: unknown[], key: string): number =>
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

export function parsePointer(text: string): string[] {
  const quoted = JSON.stringify(text);
  if (!text.startsWith('/')) throw new SyntaxError(`${quoted} is not a JSON Pointer, such as /spec/suspend`);
  if (/~(?![01])/.test(text)) throw new SyntaxError(`${quoted} has a bare "~". Write ~0 for "~", and ~1 for "/"`);
  const segments = text.slice(1).split('/');
  if (segments.includes('')) throw new SyntaxError(`${quoted} has an empty segment`);
  return segments.map((segment) => segment.replaceAll('~1', '/').replaceAll('~0', '~'));
}

export const formatPointer = (path: string[]): string =>
  path.map((key) => `/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`).join('');

/** Why a pointer leads to no field. */
export interface Nowhere {
  nowhere: string;
}

/** A name still finds its item after the list has changed, so it is preferred to an index. */
function keyOfItem(list: unknown[], index: number, rest: string[]): string {
  const name = valueAt(list[index], ['name']);
  const isKey = typeof name === 'string' && !isIndex(name) && indexIn(list, name) === index;
  return isKey && rest.length > 0 && rest[0] !== 'name' ? name : String(index);
}

function indexesIn(list: unknown[], segment: string): number[] {
  const all = [...list.keys()];
  if (segment === '*') return all;
  return all.filter((index) =>
    isIndex(segment) ? index === Number(segment) : valueAt(list[index], ['name']) === segment,
  );
}

/** The paths that a pointer stands for. They may go through maps that do not exist yet. */
export function resolvePointer(node: unknown, [segment, ...rest]: string[], path: string[] = []): string[][] | Nowhere {
  if (segment === undefined) return [path];
  const nowhere = (why: string): Nowhere => ({ nowhere: `${formatPointer(path)} ${why}` });
  if (Array.isArray(node)) {
    const each = indexesIn(node, segment).map((index) =>
      resolvePointer(node[index], rest, [...path, keyOfItem(node, index, rest)]),
    );
    if (each.length === 0) return nowhere(segment === '*' ? 'is empty' : `has no item ${segment}`);
    return each.find((it) => 'nowhere' in it) ?? (each as string[][][]).flat();
  }
  const absent = node === undefined || node === null;
  if (absent && (segment === '*' || isIndex(segment))) return nowhere('does not exist');
  if (!absent && !isMapping(node)) return nowhere('is neither a map nor a list');
  if (segment === '*') return nowhere('is a map, and * stands for the items of a list');
  return resolvePointer(valueAt(node, [segment]), rest, [...path, segment]);
}

/** A list's items. Anything else has none. */
export const itemsOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
