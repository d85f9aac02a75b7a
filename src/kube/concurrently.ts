import pMap from 'p-map';
import { CONCURRENCY } from './credentials.ts';

/** Maps with as many calls in flight as there are connections. */
export function concurrently<T, R>(
  items: Iterable<T>,
  call: (item: T) => Promise<R>,
  concurrency = CONCURRENCY,
): Promise<R[]> {
  return pMap(items, call, { concurrency }) as Promise<R[]>;
}

interface Cache<K, V> {
  get(key: K): V | undefined;
  set(key: K, value: V): unknown;
  delete(key: K): unknown;
}

/** Loads a key's value once, however many ask for it meanwhile. A failure is not kept. */
export function remembered<K, V>(cache: Cache<K, Promise<V>>, key: K, load: () => Promise<V>): Promise<V> {
  const known = cache.get(key);
  if (known) return known;
  const value = load();
  cache.set(key, value);
  value.catch(() => cache.delete(key));
  return value;
}

export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, [T, ...T[]]> {
  const groups = new Map<K, [T, ...T[]]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}
