// The garbage collector takes the references to a deleted owner off the dependents that stay, but only after a while.
import type { GetOptions, Reader } from './client.ts';
import type { KubeObject } from './objects.ts';
import type { Address } from './paths.ts';

export interface DeletedOwner {
  uid: string;
  /** Its dependents stay, even if they have no other owner. */
  orphans: boolean;
}

/** A reader that shows the objects as the garbage collector will leave them. */
export function withoutOwners<R extends Reader>(reader: R, owners: DeletedOwner[]): R {
  if (owners.length === 0) return reader;
  const deleted = new Map(owners.map((it) => [it.uid, it]));
  function freed<T extends KubeObject>(object: T): T {
    if (!object.metadata.ownerReferences?.some(({ uid }) => deleted.has(uid))) return object;
    const { ownerReferences, ...metadata } = object.metadata;
    const living = ownerReferences.filter(({ uid }) => !deleted.has(uid));
    const rest = living.length > 0 ? living : ownerReferences.filter(({ uid }) => !deleted.get(uid)?.orphans);
    return { ...object, metadata: rest.length > 0 ? { ...metadata, ownerReferences: rest } : metadata };
  }
  const reads: Pick<Reader, 'get' | 'list'> = {
    async get<T extends KubeObject>(address: Address, options?: GetOptions) {
      const object = await reader.get<T>(address, options);
      return object && freed(object);
    },
    list: (type, options, pick) => reader.list(type, options, (item: Parameters<typeof pick>[0]) => pick(freed(item))),
  };
  return { ...reader, ...reads };
}
