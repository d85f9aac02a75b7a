// What is held, of every kind, for people and for the commands that work with no plan.

import type { Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import type { Ref } from '../kube/objects.ts';
import {
  COUNT_STORE,
  claimsOn,
  FIELD_STORE,
  type HoldStore,
  holdStoreReader,
  refOfHold,
  unreadableAmong,
} from '../state/holds.ts';
import { messageOf } from '../util/errors.ts';
import type { HoldState, Values } from './kind.ts';
import { kindOfHold, observe } from './observe.ts';
import { tryToRead } from './unreadable.ts';

/** One holder's claim on one object. */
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
  const read = await concurrently([COUNT_STORE, FIELD_STORE], (name) =>
    tryToRead(holdStoreReader(reader), namespace, name),
  );
  return { stores: read.flat(), warnings: unreadableAmong(read.flat()) };
}

export async function listHolds(
  reader: Reader,
  namespace: string | undefined,
): Promise<{ holds: StandingHold[]; warnings: string[]; isWhole: boolean }> {
  const { stores, warnings } = await readHoldStores(reader, namespace);
  const sightings = await observe(
    reader,
    stores.flatMap((store) => store.content.holds.map((hold) => ({ store, hold }))),
  );
  const unseen = sightings.find(({ error }) => error);
  if (unseen)
    warnings.push(`Some holds are shown as recorded, with no live count or value. ${messageOf(unseen.error)}`);
  const holds = sightings.flatMap(({ store, hold, live, error }) => {
    const kind = kindOfHold(hold);
    const observed = error ? 'held' : kind.observe(hold, live);
    return claimsOn(hold).map((claim): StandingHold => {
      const { holder, copy, run, since, shared } = claim;
      const state = claim === hold.releasedBy && observed !== 'gone' ? 'releasing' : observed;
      const seen = {
        ...refOfHold(store, hold),
        resource: hold.resource,
        recordedIn: store.namespace,
        ...kind.values(hold, live),
      };
      return { ...seen, state, holder, copy, run, since, ...(shared && { shared: true }) };
    });
  });
  // Among all namespaces, one whose hold store is damaged gets its warning and no more.
  return { holds, warnings, isWhole: !stores.some((it) => it.unreadable && it.namespace === (namespace ?? '')) };
}
