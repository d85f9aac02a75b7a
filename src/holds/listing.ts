// What is held, of every kind, for people and for the commands that work with no plan.

import { messageOf } from '../errors.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import type { Ref } from '../kube/objects.ts';
import {
  COUNT_LEDGER,
  claimsOn,
  FIELD_LEDGER,
  type Ledger,
  ledgerReader,
  refOfHold,
  unreadableAmong,
} from '../state/holds.ts';
import type { HoldState, Values } from './kind.ts';
import { kindOfHold, observe } from './observe.ts';
import { tryToRead } from './unreadable.ts';

/** One holder's claim on one object. */
export interface StandingHold extends Ref, Values {
  resource: string;
  /** The namespace of its ledger. It is the object's own, if that has one. */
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

/** A namespace's ledgers, or with none every namespace's. There is a warning for each that cannot be read. */
export async function readLedgers(
  reader: Reader,
  namespace: string | undefined,
): Promise<{ ledgers: Ledger[]; warnings: string[] }> {
  const read = await concurrently([COUNT_LEDGER, FIELD_LEDGER], (name) =>
    tryToRead(ledgerReader(reader), namespace, name),
  );
  return { ledgers: read.flat(), warnings: unreadableAmong(read.flat()) };
}

export async function listHolds(
  reader: Reader,
  namespace: string | undefined,
): Promise<{ holds: StandingHold[]; warnings: string[]; isWhole: boolean }> {
  const { ledgers, warnings } = await readLedgers(reader, namespace);
  const sightings = await observe(
    reader,
    ledgers.flatMap((ledger) => ledger.content.holds.map((hold) => ({ ledger, hold }))),
  );
  const unseen = sightings.find(({ error }) => error);
  if (unseen)
    warnings.push(`Some holds are shown as recorded, with no live count or value. ${messageOf(unseen.error)}`);
  const holds = sightings.flatMap(({ ledger, hold, live, error }) => {
    const kind = kindOfHold(hold);
    const observed = error ? 'held' : kind.observe(hold, live);
    return claimsOn(hold).map((claim): StandingHold => {
      const { holder, copy, run, since, shared } = claim;
      const state = claim === hold.releasedBy && observed !== 'gone' ? 'releasing' : observed;
      const seen = {
        ...refOfHold(ledger, hold),
        resource: hold.resource,
        recordedIn: ledger.namespace,
        ...kind.values(hold, live),
      };
      return { ...seen, state, holder, copy, run, since, ...(shared && { shared: true }) };
    });
  });
  // Among all namespaces, one whose ledger is damaged gets its warning and no more.
  return { holds, warnings, isWhole: !ledgers.some((it) => it.unreadable && it.namespace === (namespace ?? '')) };
}
