// Remembers what has been read, for as long as nothing is written or awaited, so that it is not asked for again.
import type { GetOptions, Reader } from './client.ts';
import { remembered } from './concurrently.ts';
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

/** A decision that leads to a write may rely on the order of its other reads, so it remembers `metadata lists` only. */
export function createSnapshot(scope: 'everything' | 'metadata lists'): Snapshot {
  const known = new Map<string, KubeObject[]>();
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
      const key = JSON.stringify([collectionPath(type, namespace), type.storage, labels, fields, metadataOnly]);
      const items = known.get(key) as T[] | undefined;
      if (items) return items.map((item) => pick(item)).filter((it) => it !== undefined);
      const { add, keep } = gather(key);
      const picked = await reader.list(type, options, (item: T) => {
        add(item);
        return pick(item);
      });
      keep();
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
    },
    renew() {
      room = MOST_CHARACTERS;
      known.clear();
      tooLarge.clear();
    },
  };
}
