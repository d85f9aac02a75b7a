// Reads holds and the objects that they are on.

import type { Target } from '../change/change.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently, groupBy } from '../kube/concurrently.ts';
import type { KubeObject, Ref } from '../kube/objects.ts';
import { hasStatus } from '../kube/status.ts';
import type { Selection } from '../resources/selection.ts';
import {
  COUNT_STORE,
  emptyHoldStore,
  entriesOn,
  FIELD_STORE,
  type Hold,
  type HoldStore,
  type HoldStoreReader,
  holdStoreReader,
  isOnCount,
  keyOfStore,
  refOfHold,
  unreadableAmong,
} from '../state/holds.ts';
import { Failure, messageOf, Refusal } from '../util/errors.ts';
import { replicaCount } from './counts.ts';
import { heldFields } from './fields.ts';
import type { HoldKind, HoldState, Values } from './kind.ts';

export const kindOfHold = (hold: Hold): HoldKind => (isOnCount(hold) ? replicaCount : heldFields);

/** A hold, and the hold store that it is in. */
export interface Placed {
  store: HoldStore;
  hold: Hold;
}

export const holdsIn = (stores: HoldStore[]): Placed[] =>
  stores.flatMap((store) => store.content.holds.map((hold) => ({ store, hold })));

export const byStore = <T extends { store: HoldStore }>(items: T[]): [T, ...T[]][] => [
  ...groupBy(items, ({ store }) => keyOfStore(store)).values(),
];

/** A hold and its object, which is undefined if there is none of that name or it could not be read. */
export type Sighting<P extends Placed = Placed> = P & { live?: Target; error?: unknown };

/** Up to this many objects are read one by one. */
export const FEW = 8;

/** Reads the objects of one type in one namespace, whatever their labels are now. An error affects only the objects it hides. */
async function observeAlike<P extends Placed>(reader: Reader, group: [P, ...P[]]): Promise<Sighting<P>[]> {
  const [{ store, hold }] = group;
  async function read(own: P[], selection: Selection): Promise<Sighting<P>[]> {
    const names = new Set(own.map((it) => it.hold.name));
    const isHeld = ({ metadata }: KubeObject): boolean => names.has(metadata.name);
    try {
      const { picked } = await kindOfHold(hold).select(
        { namespace: store.namespace, reader },
        [hold.resource],
        selection,
        isHeld,
      );
      const byName = new Map(picked.map((live) => [live.object.metadata.name, live]));
      return own.map((it) => ({ ...it, live: byName.get(it.hold.name) }));
    } catch (error) {
      return own.map((it) => ({ ...it, error }));
    }
  }
  const listed = group.length > FEW && (await read(group, { all: true }));
  // RBAC may allow them by name only.
  if (listed && !hasStatus(listed[0]?.error, 403)) return listed;
  return (await concurrently(group, (it) => read([it], { names: [it.hold.name] }))).flat();
}

export async function observe<P extends Placed>(reader: Reader, holds: P[]): Promise<Sighting<P>[]> {
  const groups = groupBy(holds, ({ store, hold }) => `${keyOfStore(store)}/${hold.resource}`).values();
  return (await concurrently(groups, (group) => observeAlike(reader, group))).flat();
}

const isAboutHoldStore = (error: unknown): boolean =>
  hasStatus(error, 403) ||
  ((error instanceof Failure || error instanceof Refusal) &&
    ['unreadable-state', 'unknown-format'].includes(error.reason));

/** A hold store that is damaged or forbidden comes back empty, with `unreadable`, so that it keeps no other's objects stopped. */
export function tryToRead(
  stores: HoldStoreReader,
  namespace: string | undefined,
  name = COUNT_STORE,
): Promise<HoldStore[]> {
  return stores.read(namespace, name).catch((error: unknown) => {
    if (!isAboutHoldStore(error)) throw error;
    return [{ ...emptyHoldStore(namespace ?? '', name), unreadable: error as Error }];
  });
}

/** One holder's hold on one object, as `chartsweep holds` lists it. */
export interface StandingHold extends Ref, Values {
  resource: string;
  /** The namespace of its hold store. It is the object's own, if that has one. */
  recordedIn: string;
  state: HoldState | 'releasing';
  holder: string;
  copy?: string;
  run: string;
  /** A time, or `-` in a record that has lost its holders. */
  since: string;
  /** It stands only until one of the server's users starts. */
  shared?: boolean;
}

/** A namespace's hold stores, or with none every namespace's. There is a warning for each that cannot be read. */
export async function readHoldStores(
  reader: Reader,
  namespace: string | undefined,
): Promise<{ stores: HoldStore[]; warnings: string[] }> {
  const read = (name: string) => tryToRead(holdStoreReader(reader), namespace, name);
  const stores = (await concurrently([COUNT_STORE, FIELD_STORE], read)).flat();
  return { stores, warnings: unreadableAmong(stores) };
}

export async function listHolds(
  reader: Reader,
  namespace: string | undefined,
): Promise<{ holds: StandingHold[]; warnings: string[]; isWhole: boolean }> {
  const { stores, warnings } = await readHoldStores(reader, namespace);
  const sightings = await observe(reader, holdsIn(stores));
  const unseen = sightings.find(({ error }) => error);
  if (unseen)
    warnings.push(`Some holds are shown as recorded, with no live count or value. ${messageOf(unseen.error)}`);
  const holds = sightings.flatMap(({ store, hold, live, error }) => {
    const kind = kindOfHold(hold);
    const observed = error ? 'held' : kind.observe(hold, live);
    const place = { ...refOfHold(store, hold), resource: hold.resource, recordedIn: store.namespace };
    return entriesOn(hold).map((entry): StandingHold => {
      const { holder, copy, run, since, shared } = entry;
      const state = entry === hold.releasedBy && observed !== 'gone' ? 'releasing' : observed;
      return { ...place, ...kind.values(hold, live), state, holder, copy, run, since, ...(shared && { shared: true }) };
    });
  });
  // Among all namespaces, one whose hold store is damaged gets its warning and no more.
  return { holds, warnings, isWhole: !stores.some((it) => it.unreadable && it.namespace === (namespace ?? '')) };
}
