// JSON Pointers. In a list, a segment may also be `*` for every item, or an item's name.

import { indexIn, isIndex, valueAt } from './paths.ts';
import { isMapping } from './yaml.ts';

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
