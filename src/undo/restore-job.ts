// The job of the `restore` command.

import { Refusal } from '../errors.ts';
import { isNamedBy } from '../holds/holders.ts';
import { readLedgers } from '../holds/listing.ts';
import { reachOf } from '../holds/reach.ts';
import { releaseTask } from '../run/release-task.ts';
import type { Surroundings } from '../run/session.ts';
import { type Claim, claimsOn, type Hold, type Ledger, NOBODY } from '../state/holds.ts';
import { meantBy } from '../syntax/spelling.ts';
import { listSome } from '../syntax/text.ts';
import { heldAmong, type StoredJob } from './confirmation.ts';
import { hashOfHold, instructionOfHold } from './instructions.ts';

export interface RestoreOptions {
  /** Undefined means every holder. */
  holder?: string;
  allNamespaces?: boolean;
  wait: boolean;
}

export async function restoreJob(
  { server, stop, log }: Surroundings,
  namespace: string,
  { holder, allNamespaces, wait }: RestoreOptions,
): Promise<StoredJob> {
  const { ledgers, warnings } = await readLedgers(server().client(stop), allNamespaces ? undefined : namespace);
  for (const warning of warnings) log.warn(warning);
  const matches = (_: Hold, claim: Claim): boolean => !holder || isNamedBy(holder, claim) || claim === NOBODY;
  // Damage anywhere in the cluster is no sign that one holder has holds there.
  const isStray = (it: Ledger): boolean => Boolean(it.unreadable && holder && allNamespaces && it.namespace);
  const reach = reachOf(
    ledgers.filter((it) => !isStray(it)),
    matches,
  );
  const job = { namespace, plan: 'restore' };
  const task = releaseTask('restore', job, { ...reach, wait });
  if (reach.places.length === 0) {
    const others = new Set(ledgers.flatMap(({ content }) => content.holds.flatMap(claimsOn)).map((it) => it.holder));
    const elsewhere = allNamespaces ? '' : ' Add -A to look in all namespaces.';
    const hint = others.size ? ` The holders here are: ${listSome([...others])}.` : elsewhere;
    const meant = holder && meantBy(holder, [...others]);
    task.decide = async () => {
      if (meant) throw new Refusal('not-found', `${holder} holds nothing. Did you mean "${meant}"?`);
      return { warnings: [`No holds were found.${hint}`] };
    };
  }

  const held = heldAmong(ledgers, matches);
  const instructions = held.map(({ ledger, hold }) => instructionOfHold(ledger, hold, { home: ledger.namespace }));
  const chosen = new Set(instructions.map(({ hash }) => hash));
  /** A namespace whose holds name shared servers in this other one. */
  const userOf = (place: string): string | undefined =>
    held.find(({ ledger, uses }) => ledger.namespace !== place && uses.some((it) => (it.namespace ?? place) === place))
      ?.ledger.namespace;
  return {
    job: { ...job, tasks: [task] },
    instructions,
    usesServers: held.some(({ uses }) => uses.length > 0),
    sourceOf({ hold: edit }) {
      if (!allNamespaces || !edit) return { home: namespace };
      const place = edit.ledger.namespace;
      return { home: chosen.has(hashOfHold(edit.ledger, edit.hold)) ? place : (userOf(place) ?? place) };
    },
  };
}
