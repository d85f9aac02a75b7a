// Waits for what has been released to be back.

import type { Change, PendingResource } from '../change/change.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { failed, inProgress } from '../resources/conditions.ts';
import { holdStoreReader, isOnCount, refOfHold } from '../state/holds.ts';
import { kindOfHold, observe, type Placed, type Sighting } from './observe.ts';

async function pendingIn(reader: Reader, { store, hold, live, error }: Sighting): Promise<PendingResource[]> {
  if (error) throw error;
  const ref = refOfHold(store, hold);
  const wasBack = isOnCount(hold) ? 'its count was back' : 'its fields were back';
  if (live?.object.metadata.uid !== hold.uid)
    return [{ ...ref, reason: 'not-found', ...failed(`${wasBack}, but it has been deleted since`) }];
  const awaited = await kindOfHold(hold).awaited(reader, hold, live);
  if (!awaited) return [];
  const pendingResource = { ...ref, ...awaited };
  if (awaited.reason !== 'scaled-back-down') return [pendingResource];
  const [latest] = await holdStoreReader(reader).read(store.namespace, store.name);
  const holders = latest?.content.holds.find(({ uid }) => uid === hold.uid)?.holders.map(({ holder }) => holder) ?? [];
  if (holders.length === 0) return [pendingResource];
  return [
    { ...ref, reason: 'held', ...inProgress(`${wasBack}, but ${holders.join(', ')} now holds it`), excused: true },
  ];
}

async function pendingAmong(reader: Reader, back: Placed[]): Promise<PendingResource[]> {
  return (await concurrently(await observe(reader, back), (sighting) => pendingIn(reader, sighting))).flat();
}

/** What these changes brought back and can be waited for, under the UID that it has now. */
export const awaitedIn = (done: readonly Change[]): Placed[] =>
  done.flatMap(({ hold, object }) =>
    hold?.awaited ? { store: hold.store, hold: { ...hold.hold, uid: object.metadata.uid } } : [],
  );

/** What is not ready. `earlier` is what another run brought back; whoever has stopped or deleted that since meant to. */
export async function notBackYet(reader: Reader, done: Change[], earlier: Placed[]): Promise<PendingResource[]> {
  const [own, inherited] = await Promise.all([pendingAmong(reader, awaitedIn(done)), pendingAmong(reader, earlier)]);
  return [...own, ...inherited.filter(({ reason }) => reason === 'not-ready')];
}
