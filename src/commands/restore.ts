// `restore` releases holds with no plan.
import { releaseTask } from '../engine/release-task.ts';
import type { Runtime } from '../engine/session.ts';
import { isNamedBy } from '../holds/holders.ts';
import { readHoldStores } from '../holds/observe.ts';
import { reachOf } from '../holds/restore.ts';
import { entriesOn, type Hold, type HolderEntry, type HoldStore, NOBODY } from '../state/holds.ts';
import { Refusal, UsageError } from '../util/errors.ts';
import { listSome, meantBy } from '../util/text.ts';
import { connect } from './common/connect.ts';
import type { Host } from './common/host.ts';
import { type ConfirmFlags, runConfirmed } from './confirm/index.ts';
import { hashOfHold, instructionOfHold } from './confirm/instructions.ts';
import { heldAmong, type StoredRun } from './confirm/review.ts';

interface RestoreOptions {
  /** Undefined means every holder. */
  holder?: string;
  allNamespaces?: boolean;
  wait: boolean;
}

export async function restoreRun(
  { server, stop, log }: Runtime,
  namespace: string,
  { holder, allNamespaces, wait }: RestoreOptions,
): Promise<StoredRun> {
  const { stores, warnings } = await readHoldStores(server().client(stop), allNamespaces ? undefined : namespace);
  for (const warning of warnings) log.warn(warning);
  const matches = (_: Hold, entry: HolderEntry): boolean => !holder || isNamedBy(holder, entry) || entry === NOBODY;
  // Damage anywhere in the cluster is no sign that one holder has holds there.
  const isUnrelated = (it: HoldStore): boolean => Boolean(it.unreadable && holder && allNamespaces && it.namespace);
  const reach = reachOf(
    stores.filter((it) => !isUnrelated(it)),
    matches,
  );
  const spec = { namespace, plan: 'restore' };
  const task = releaseTask('restore', spec, { ...reach, wait });
  if (reach.places.length === 0) {
    const others = new Set(stores.flatMap(({ content }) => content.holds.flatMap(entriesOn)).map((it) => it.holder));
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
    spec: { ...spec, tasks: [task] },
    instructions,
    usesServers: held.some(({ uses }) => uses.length > 0),
    sourceOf({ hold: edit }) {
      if (!allNamespaces || !edit) return { home: namespace };
      const place = edit.store.namespace;
      return { home: chosen.has(hashOfHold(edit.store, edit.hold)) ? place : (userOf(place) ?? place) };
    },
  };
}

export async function restore(host: Host, flags: ConfirmFlags & RestoreOptions & { all?: boolean }): Promise<number> {
  if (Boolean(flags.all) === Boolean(flags.holder))
    throw new UsageError('Say whose holds to release: --holder NAME, or --all. "chartsweep holds" lists them.');
  const runtime = connect(host, flags);
  return runConfirmed(host, flags, 'restore', await restoreRun(runtime, runtime.namespace, flags), runtime);
}
