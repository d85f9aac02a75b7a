// Gives an object's fields back to the managers that owned them before chartsweep wrote to it.

import type { Client } from '../../kube/client.ts';
import { merged, within } from '../../kube/managed-fields.ts';
import { FIELD_MANAGER, type KubeObject, type ManagedFields } from '../../kube/objects.ts';
import type { Address } from '../../kube/paths.ts';
import { isConflict } from '../../kube/status.ts';
import { withAlternatives } from '../../resources/alternatives.ts';
import { pauseAfterConflict } from '../../state/store.ts';

const HAND_BACK_ATTEMPTS = 10;

const isSameWriter = (one: ManagedFields, other: ManagedFields): boolean =>
  one.manager === other.manager && one.operation === other.operation && one.subresource === other.subresource;

/** A patch takes its fields from their owners. This gives them back, unless an owner has written since. */
export function withEarlierOwners(live: ManagedFields[], earlier: ManagedFields[]): ManagedFields[] {
  const taken = live.find(({ manager, subresource }) => manager === FIELD_MANAGER && !subresource);
  const owners = earlier
    .filter(({ subresource }) => !subresource)
    .map((owner) => {
      if (owner.operation !== 'Apply' || owner.apiVersion !== taken?.apiVersion) return owner;
      const left = live.find((it) => isSameWriter(it, owner));
      return {
        ...owner,
        fieldsV1: withAlternatives({ ...owner.fieldsV1 }, { ...left?.fieldsV1 }, { ...taken?.fieldsV1 }),
      };
    });
  return [
    ...live.map((entry) => owners.find((it) => isSameWriter(it, entry) && it.time === entry.time) ?? entry),
    ...owners.filter((owner) => !live.some((it) => isSameWriter(it, owner))),
  ];
}

/**
 * Gives the fields that the creator of an object still owns to their `earlier` owners. A field that anyone has written
 * since is no longer among them, and stays as it is.
 */
export function inPlaceOf(creator: ManagedFields, live: ManagedFields[], earlier: ManagedFields[]): ManagedFields[] {
  const others = live.filter((entry) => entry !== creator);
  const returned = earlier.flatMap((entry): ManagedFields[] => {
    // The paths of two versions cannot be compared.
    if (entry.apiVersion !== creator.apiVersion) return [entry];
    const fieldsV1 = within({ ...entry.fieldsV1 }, { ...creator.fieldsV1 });
    return fieldsV1 ? [{ ...entry, fieldsV1 }] : [];
  });
  return [
    ...returned.filter((entry) => !others.some((it) => isSameWriter(it, entry))),
    ...others.map((entry) => {
      // An apply names all that its manager wants, so the newer one stands.
      const own = returned.find((it) => isSameWriter(it, entry) && it.apiVersion === entry.apiVersion);
      return own && entry.operation !== 'Apply' ? merged(own, entry) : entry;
    }),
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
    // An empty list would be ignored. A list of one empty entry clears them.
    const patch = { metadata: { managedFields: entries.length ? entries : [{}] } };
    try {
      await client.patch(address, live.metadata, patch, { metadataOnly: true });
      return;
    } catch (error) {
      if (!isConflict(error) || attempt === HAND_BACK_ATTEMPTS) throw error;
    }
    await pauseAfterConflict(attempt, client.signal);
    live = await read();
  }
}
