// Remembers what has been read, for as long as nothing is written or awaited, so that it is not asked for again.
import { complementOf } from '../util/selector.ts';
import type { GetOptions, Reader } from './client.ts';
import { concurrently, remembered } from './concurrently.ts';
import type { ListOptions } from './listing.ts';
import type { KubeObject, ResourceType } from './objects.ts';
import { type Address, collectionPath, objectPath } from './paths.ts';

export interface Snapshot {
  /** The reader's errors are not remembered, and nor is `getWithText`, whose answer is saved. */
  over<R extends Reader>(reader: R): R;
  /** Forgets the objects. From then on each is read from the server. */
  end(): void;
  /** Starts to remember again. */
  renew(): void;
}

/** As JSON. Whatever does not fit is read each time. */
const MOST_CHARACTERS = 2 * 1024 * 1024;

/** From this many objects on, it pays to ask only for the rest of a list. */
const MANY = 100;

/** A decision that leads to a write may rely on the order of its other reads, so it remembers `metadata lists` only. */
export function createSnapshot(scope: 'everything' | 'metadata lists'): Snapshot {
  const known = new Map<string, KubeObject[]>();
  /** For a whole list, by its key: the objects of it that a selector has shown, and the selectors for the others. */
  const parts = new Map<string, { items: KubeObject[]; rest: string[] }>();
  const tooLarge = new Set<string>();
  const permissions = new Map<string, Promise<boolean>>();
  let room = MOST_CHARACTERS;

  /** Gathers the objects of one read as they arrive, and gives up as soon as they do not fit. */
  function gather(key: string): { add(object: KubeObject): void; keep(): void } {
    // A list that has to start again shows an object twice.
    const objects = new Map<string, KubeObject>();
    let size = 0;
    return {
      add(object) {
        if (tooLarge.has(key)) return;
        size += JSON.stringify(object).length;
        objects.set(`${object.metadata.namespace}/${object.metadata.name}`, object);
        if (size <= room) return;
        tooLarge.add(key);
        objects.clear();
      },
      keep() {
        if (tooLarge.has(key) || size >= room) return;
        room -= size;
        known.set(key, [...objects.values()]);
      },
    };
  }

  function over<R extends Reader>(reader: R): R {
    async function list<T extends KubeObject, P>(
      type: ResourceType,
      options: ListOptions,
      pick: (item: T) => P | undefined,
    ): Promise<P[]> {
      const { namespace, labels, fields, metadataOnly = false } = options;
      if (room === 0 || (scope !== 'everything' && !metadataOnly)) return reader.list(type, options, pick);
      const keyWith = (selector?: string): string =>
        JSON.stringify([collectionPath(type, namespace), type.storage, selector, fields, metadataOnly]);
      const pickFrom = (items: KubeObject[]): P[] => items.map((it) => pick(it as T)).filter((it) => it !== undefined);
      const key = keyWith(labels);
      const [whole, part] = [known.get(key), parts.get(key)];
      if (whole) return pickFrom(whole);
      if (part) {
        // An object may have lost its labels since.
        const seen = new Set(part.items.map(({ metadata }) => metadata.uid));
        const pickOther = (item: T): P | undefined => (seen.has(item.metadata.uid) ? undefined : pick(item));
        const others = await concurrently(part.rest, (it) => list(type, { ...options, labels: it }, pickOther));
        return [pickFrom(part.items), ...others].flat() as P[];
      }
      const { add, keep } = gather(key);
      const picked = await reader.list(type, options, (item: T) => {
        add(item);
        return pick(item);
      });
      keep();
      const items = known.get(key) ?? [];
      const rest = labels && items.length >= MANY && complementOf(labels);
      if (rest) parts.set(keyWith(), { items, rest });
      return picked;
    }

    async function get<T extends KubeObject>(address: Address, options: GetOptions = {}): Promise<T | undefined> {
      const key = JSON.stringify([
        objectPath(address, options.subresource),
        address.type.storage,
        !options.metadataOnly,
      ]);
      if (known.has(key)) return known.get(key)?.[0] as T | undefined;
      const object = await reader.get<T>(address, options);
      const { add, keep } = gather(key);
      if (object) add(object);
      keep();
      return object;
    }

    const may: Reader['may'] = (access) => remembered(permissions, JSON.stringify(access), () => reader.may(access));
    return { ...reader, list, ...(scope === 'everything' && { get, may }) };
  }

  return {
    over,
    end() {
      room = 0;
      known.clear();
      parts.clear();
    },
    renew() {
      room = MOST_CHARACTERS;
      known.clear();
      parts.clear();
      tooLarge.clear();
    },
  };
}
