// `restore` releases holds with no plan.
import { releaseTask } from '../engine/task.ts';
import { isNamedBy } from '../holds/holders.ts';
import { readHoldStores } from '../holds/observe.ts';
import { reachOf } from '../holds/restore.ts';
import { entriesOn, type Hold, type HolderEntry, NOBODY } from '../state/holds.ts';
import { Refusal, UsageError } from '../util/errors.ts';
import { listSome, meantBy } from '../util/text.ts';
import type { Connected } from './common/connect.ts';
import type { Host } from './common/host.ts';
import { type ConfirmFlags, runConfirmed } from './confirm/index.ts';
import { hashOfHold, instructionsOfHolds } from './confirm/instructions.ts';
import type { StoredRun } from './confirm/review.ts';

interface Options {
  /** Undefined means every holder. */
  holder?: string;
  allNamespaces?: boolean;
  wait: boolean;
}

export async function restoreRun({ server, stop, log, namespace }: Connected, options: Options): Promise<StoredRun> {
  const { holder, allNamespaces, wait } = options;
  const { stores, warnings } = await readHoldStores(server().client(stop), allNamespaces ? undefined : namespace);
  for (const warning of warnings) log.warn(warning);
  const matches = (_: Hold, entry: HolderEntry): boolean =>
    !holder || isNamedBy(holder, entry) || (entry === NOBODY && !allNamespaces);
  // Damage anywhere in the cluster is no sign that one holder has holds there.
  const related = stores.filter((it) => !(it.unreadable && holder && allNamespaces && it.namespace));
  const reach = reachOf(related, matches);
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

  const instructions = stores.flatMap((store) => instructionsOfHolds(store, matches, { home: store.namespace }));
  const chosen = new Set(instructions.map(({ hash }) => hash));
  /** A namespace whose holds name shared servers in this other one. */
  const userOf = (place: string): string | undefined =>
    instructions.find(({ home, servers }) => home !== place && servers.some((it) => (it.namespace ?? place) === place))
      ?.home;
  return {
    spec: { ...spec, tasks: [task] },
    instructions,
    sourceOf({ hold: edit }) {
      if (!allNamespaces || !edit) return { home: namespace };
      const place = edit.store.namespace;
      return { home: chosen.has(hashOfHold(edit.store, edit.hold)) ? place : (userOf(place) ?? place) };
    },
  };
}

export async function restore(host: Host, flags: ConfirmFlags & Options & { all?: boolean }): Promise<number> {
  if (Boolean(flags.all) === Boolean(flags.holder))
    throw new UsageError('Say whose holds to release: --holder NAME, or --all. "chartsweep holds" lists them.');
  return runConfirmed(host, flags, 'restore', (runtime) => restoreRun(runtime, flags));
}
