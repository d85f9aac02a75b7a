import type { Client } from '../../kube/client.ts';
import type { KubeObject, ManagedFields } from '../../kube/objects.ts';
import type { Address } from '../../kube/paths.ts';
import { isConflict } from '../../kube/status.ts';
import { pauseAfterConflict } from '../../state/store.ts';

const HAND_BACK_ATTEMPTS = 10;

const isSameWriter = (one: ManagedFields, other: ManagedFields): boolean =>
  one.manager === other.manager && one.operation === other.operation && one.subresource === other.subresource;

/** A patch takes its fields from their owners. This gives them back, unless an owner has written since. */
export function withEarlierOwners(live: ManagedFields[], earlier: ManagedFields[]): ManagedFields[] {
  const owners = earlier.filter(({ subresource }) => !subresource);
  return [
    ...live.map((entry) => owners.find((it) => isSameWriter(it, entry) && it.time === entry.time) ?? entry),
    ...owners.filter((owner) => !live.some((it) => isSameWriter(it, owner))),
  ];
}

/** Rewrites who owns an object's fields, so that our write leaves Helm's server-side apply nothing to conflict with. */
export async function handBack(
  client: Client,
  address: Address,
  object: KubeObject,
  entriesFor: (live: ManagedFields[]) => ManagedFields[] | undefined,
  read: () => Promise<KubeObject | undefined> = () => client.get(address, { metadataOnly: true }),
): Promise<void> {
  let live: KubeObject | undefined = object;
  for (let attempt = 1; live?.metadata.uid === object.metadata.uid; attempt++) {
    const entries = entriesFor(live.metadata.managedFields ?? []);
    if (!entries) return;
    try {
      // An empty list would be ignored. A list of one empty entry clears them.
      await client.patch(
        address,
        live.metadata,
        { metadata: { managedFields: entries.length ? entries : [{}] } },
        { metadataOnly: true },
      );
      return;
    } catch (error) {
      if (!isConflict(error) || attempt === HAND_BACK_ATTEMPTS) throw error;
    }
    await pauseAfterConflict(attempt, client.signal);
    live = await read();
  }
}
