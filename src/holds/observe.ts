// Reads the objects that holds are on.

import type { Target } from '../change/change.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently, groupBy } from '../kube/concurrently.ts';
import { hasStatus } from '../kube/status.ts';
import type { Selection } from '../resources/selection.ts';
import { type Hold, type HoldStore, isOnCount, keyOfStore } from '../state/holds.ts';
import { heldFields } from './held-fields.ts';
import type { HoldKind } from './kind.ts';
import { replicaCount } from './replica-count.ts';

export const kindOfHold = (hold: Hold): HoldKind => (isOnCount(hold) ? replicaCount : heldFields);

export interface Placed {
  store: HoldStore;
  hold: Hold;
}

/** A hold and its object, which is undefined if there is none of that name or it could not be read. */
export type Sighting<P extends Placed = Placed> = P & { live?: Target; error?: unknown };

/** Up to this many objects are read one by one. */
export const FEW = 8;

interface Reading {
  objects: Map<string, Target>;
  /** Why an object could not be read, by its name. */
  errors: Map<string, unknown>;
}

/** Reads the objects of one type in one namespace, whatever their labels are now. One error keeps no other held. */
async function readObjects(reader: Reader, group: [Placed, ...Placed[]]): Promise<Reading> {
  const [{ store, hold }] = group;
  const names = new Set(group.map((it) => it.hold.name));
  const reading: Reading = { objects: new Map(), errors: new Map() };
  const read = async (selection: Selection): Promise<void> => {
    const context = { namespace: store.namespace, reader };
    const { picked } = await kindOfHold(hold).select(context, [hold.resource], selection, ({ metadata }) =>
      names.has(metadata.name),
    );
    for (const live of picked) reading.objects.set(live.object.metadata.name, live);
  };
  if (names.size > FEW) {
    const error = await read({ all: true }).catch((cause: unknown) => cause);
    // RBAC may allow them by name only.
    if (!hasStatus(error, 403))
      return error ? { ...reading, errors: new Map([...names].map((name) => [name, error])) } : reading;
  }
  await concurrently(names, (name) =>
    read({ names: [name] }).catch((error: unknown) => reading.errors.set(name, error)),
  );
  return reading;
}

export async function observe<P extends Placed>(reader: Reader, holds: P[]): Promise<Sighting<P>[]> {
  const groups = groupBy(holds, ({ store, hold }) => `${keyOfStore(store)}/${hold.resource}`).values();
  const sightings = await concurrently(groups, async (group) => {
    const { objects, errors } = await readObjects(reader, group);
    return group.map((it) => ({ ...it, live: objects.get(it.hold.name), error: errors.get(it.hold.name) }));
  });
  return sightings.flat();
}
