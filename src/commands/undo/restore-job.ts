// The job of the `restore` command.

import { releaseTask } from '../../engine/release-task.ts';
import type { Runtime } from '../../engine/session.ts';
import { isNamedBy } from '../../holds/holders.ts';
import { readHoldStores } from '../../holds/listing.ts';
import { reachOf } from '../../holds/reach.ts';
import { type Claim, claimsOn, type Hold, type HoldStore, NOBODY } from '../../state/holds.ts';
import { Refusal } from '../../util/errors.ts';
import { meantBy } from '../../util/spelling.ts';
import { listSome } from '../../util/text.ts';
import { heldAmong, type StoredJob } from './confirmation.ts';
import { hashOfHold, instructionOfHold } from './instructions.ts';

export interface RestoreOptions {
  /** Undefined means every holder. */
  holder?: string;
  allNamespaces?: boolean;
  wait: boolean;
}

export async function restoreJob(
  { server, stop, log }: Runtime,
  namespace: string,
  { holder, allNamespaces, wait }: RestoreOptions,
): Promise<StoredJob> {
  const { stores, warnings } = await readHoldStores(server().client(stop), allNamespaces ? undefined : namespace);
  for (const warning of warnings) log.warn(warning);
  const matches = (_: Hold, claim: Claim): boolean => !holder || isNamedBy(holder, claim) || claim === NOBODY;
  // Damage anywhere in the cluster is no sign that one holder has holds there.
  const isStray = (it: HoldStore): boolean => Boolean(it.unreadable && holder && allNamespaces && it.namespace);
  const reach = reachOf(
    stores.filter((it) => !isStray(it)),
    matches,
  );
  const job = { namespace, plan: 'restore' };
  const task = releaseTask('restore', job, { ...reach, wait });
  if (reach.places.length === 0) {
    const others = new Set(stores.flatMap(({ content }) => content.holds.flatMap(claimsOn)).map((it) => it.holder));
    const elsewhere = allNamespaces ? '' : ' Add -A to look in all namespaces.';
    const hint = others.size ? ` The holders here are: ${listSome([...others])}.` : elsewhere;
    const meant = holder && meantBy(holder, [...others]);
    task.decide = async () => {
      if (meant) throw new Refusal('not-found', `${holder} holds nothing. Did you mean "${meant}"?`);
      return { warnings: [`No holds were found.${hint}`] };
    };
  }

  const held = heldAmong(stores, matches);
  const instructions = held.map(({ store, hold }) => instructionOfHold(store, hold, { home: store.namespace }));
  const chosen = new Set(instructions.map(({ hash }) => hash));
  /** A namespace whose holds name shared servers in this other one. */
  const userOf = (place: string): string | undefined =>
    held.find(({ store, uses }) => store.namespace !== place && uses.some((it) => (it.namespace ?? place) === place))
      ?.store.namespace;
  return {
    job: { ...job, tasks: [task] },
    instructions,
    usesServers: held.some(({ uses }) => uses.length > 0),
    sourceOf({ hold: edit }) {
      if (!allNamespaces || !edit) return { home: namespace };
      const place = edit.store.namespace;
      return { home: chosen.has(hashOfHold(edit.store, edit.hold)) ? place : (userOf(place) ?? place) };
    },
  };
}
