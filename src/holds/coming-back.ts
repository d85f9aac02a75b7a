// Waits for what has been released to be back.

import type { Change, Straggler } from '../change/change.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { isOnCount, ledgerReader, refOfHold } from '../state/holds.ts';
import { kindOfHold, observe, type Placed, type Sighting } from './observe.ts';

async function stragglerIn(reader: Reader, { ledger, hold, live, error }: Sighting): Promise<Straggler[]> {
  if (error) throw error;
  const ref = refOfHold(ledger, hold);
  const wasBack = isOnCount(hold) ? 'its count was back' : 'its fields were back';
  if (live?.object.metadata.uid !== hold.uid)
    return [{ ...ref, reason: 'not-found', message: `${wasBack}, but it has been deleted since`, hopeless: true }];
  const awaited = await kindOfHold(hold).awaited(reader, hold, live);
  if (!awaited) return [];
  const straggler = { ...ref, reason: awaited.reason, message: awaited.why, hopeless: awaited.hopeless };
  if (awaited.reason !== 'scaled-back-down') return [straggler];
  const [latest] = await ledgerReader(reader).read(ledger.namespace, ledger.name);
  const holders = latest?.content.holds.find(({ uid }) => uid === hold.uid)?.holders.map(({ holder }) => holder) ?? [];
  if (holders.length === 0) return [straggler];
  return [{ ...ref, reason: 'held', message: `${wasBack}, but ${holders.join(', ')} now holds it`, excused: true }];
}

async function stragglersAmong(reader: Reader, back: Placed[]): Promise<Straggler[]> {
  return (await concurrently(await observe(reader, back), (sighting) => stragglerIn(reader, sighting))).flat();
}

/** What these changes brought back and can be waited for, under the UID that it has now. */
export const awaitedIn = (done: readonly Change[]): Placed[] =>
  done.flatMap(({ hold, object }) =>
    hold?.awaited ? { ledger: hold.ledger, hold: { ...hold.hold, uid: object.metadata.uid } } : [],
  );

/** What is not ready. `earlier` is what another run brought back; whoever has stopped or deleted that since meant to. */
export async function notBackYet(reader: Reader, done: Change[], earlier: Placed[]): Promise<Straggler[]> {
  const [own, inherited] = await Promise.all([
    stragglersAmong(reader, awaitedIn(done)),
    stragglersAmong(reader, earlier),
  ]);
  return [...own, ...inherited.filter(({ reason }) => reason === 'not-ready')];
}
