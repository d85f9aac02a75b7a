// Compares the values of fields, allowing for what the API server does to a value that it stores.

import { isDeepStrictEqual } from 'node:util';
import { isMapping } from './yaml.ts';

const QUANTITY = /^([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)(?:([KMGTPE])i|([numkMGTPE]))?$/;
const MAPS_OF_QUANTITIES = /^(requests|limits|hard|capacity|overhead|max|min|default|defaultRequest)$/;

/** A quantity as a plain number, in text. */
export function amountOf(value: unknown): string | undefined {
  const [, digits, binary, decimal = '_'] = (typeof value !== 'object' && QUANTITY.exec(String(value))) || [];
  const unit = binary ? 1024 ** ('KMGTPE'.indexOf(binary) + 1) : 1000 ** ('num_kMGTPE'.indexOf(decimal) - 3);
  return digits && (Number(digits) * unit).toPrecision(15);
}

/** The server stores 1.5Gi as 1536Mi. Elsewhere, text such as a tag may only look like a quantity. */
export function isSameQuantity(one: unknown, other: unknown, path: (string | number)[]): boolean {
  if (!MAPS_OF_QUANTITIES.test(String(path.at(-2))) && path.at(-1) !== 'sizeLimit') return false;
  const amount = amountOf(one);
  return amount !== undefined && amount === amountOf(other);
}

export const isEmpty = (value: unknown): boolean => !value || (typeof value === 'object' && !Object.keys(value).length);

function compare(actual: unknown, wanted: unknown, path: string[], asStored: boolean): boolean {
  if (actual === undefined || actual === null) return asStored ? isEmpty(wanted) : (wanted ?? null) === null;
  const same = (key: string): boolean =>
    compare(Reflect.get(actual, key), Reflect.get(wanted as object, key), [...path, key], asStored);
  if (Array.isArray(actual) && Array.isArray(wanted))
    return actual.length === wanted.length && Object.keys(wanted).every(same);
  if (isMapping(actual) && isMapping(wanted))
    return Object.keys(asStored && !isEmpty(wanted) ? wanted : { ...actual, ...wanted }).every(same);
  return actual === wanted || isSameQuantity(actual, wanted, path);
}

/** `null` and absence are the same. */
export const isSameValue = (actual: unknown, wanted: unknown, path: string[]): boolean =>
  compare(actual, wanted, path, false);

/** Whether `actual` is what a server may make of `written`: it adds defaults, and leaves out `false`, 0 and the like. */
export const isStoredForm = (actual: unknown, written: unknown, path: string[]): boolean =>
  compare(actual, written, path, true);

/** The merge patch from one value to another. Undefined when they are the same. */
export function mergePatch(from: unknown, to: unknown): unknown {
  if (isDeepStrictEqual(from, to)) return undefined;
  if (!isMapping(from) || !isMapping(to)) return to ?? null;
  const own = (map: Record<string, unknown>, key: string): unknown => (Object.hasOwn(map, key) ? map[key] : undefined);
  const entries = Object.keys({ ...from, ...to })
    .map((key) => [key, mergePatch(own(from, key), own(to, key))])
    .filter(([, patch]) => patch !== undefined);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
