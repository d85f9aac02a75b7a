// Who holds something, and where. A name alone does not tell holders apart: copies of the chart in one release share one,
// and so do plans with no name.

import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { reportOf } from '../change/report.ts';
import type { Client, Reader } from '../kube/client.ts';
import { concurrently, groupBy } from '../kube/concurrently.ts';
import { unlessForbidden } from '../kube/status.ts';
import type { HoldSpec, Scope } from '../resources/scope.ts';
import { HISTORY, type History, loadHistory, type RunEntry } from '../state/history.ts';
import {
  COUNT_STORE,
  entriesOn,
  type Holder,
  type HoldStore,
  type HoldStoreReader,
  keyOfPlace,
  loadHoldStore,
  type Place,
  placeOfKey,
} from '../state/holds.ts';
import type { Success } from '../state/markers.ts';
import { update } from '../state/store.ts';
import { formatSelector } from '../util/selector.ts';
import { shellCommand } from '../util/shell.ts';

export const holderOf = ({ holder }: HoldSpec, { namespace, plan }: Scope): string => holder ?? `${namespace}/${plan}`;

/** The action that a report gives for any step that releases holds. */
export const RELEASING = 'restore';

export const isUnnamed = ({ plan, release }: Scope): boolean => plan === 'default' && !release;

/** A plan with no name is known by what it stops. Its other steps and fields may change while its holds stand. */
function digestOf({ takers, namespace: home }: Scope): string {
  const selections = takers.map(({ resources, names, selector, release, namespace = home, namespaceSelector }) =>
    JSON.stringify([
      ...[resources, names].map((list) => list?.toSorted()),
      ...[selector, namespaceSelector].map((it) => it && formatSelector(it)),
      release,
      namespace === home ? undefined : namespace,
    ]),
  );
  return createHash('sha256')
    .update([...new Set(selections)].sort().join())
    .digest('hex')
    .slice(0, 8);
}

/** A plan that holds nothing is there to end others' holds, so it stands for every copy. */
export function identityOf(spec: HoldSpec, scope: Scope): Holder {
  const holder = holderOf(spec, scope);
  if (spec.holder || scope.takers.length === 0) return { holder };
  const copy = isUnnamed(scope) ? digestOf(scope) : scope.copy;
  return copy ? { holder, copy } : { holder };
}

/** A holder with no copy is any copy of that name. Entries from before there were copies are such. */
export const isSameHolder = (one: Holder, other: Holder): boolean =>
  one.holder === other.holder && (!one.copy || !other.copy || one.copy === other.copy);

export const labelOf = ({ holder, copy }: Holder): string => (copy ? `${holder}@${copy}` : holder);

/** Whether `--holder` means this one: by its name, or by its name and copy. */
export const isNamedBy = (given: string | undefined, entry: Holder): boolean =>
  given === entry.holder || given === labelOf(entry);

export const restoreCommand = (holder: Holder, namespace: string, allNamespaces = false): string =>
  shellCommand('chartsweep restore', [], { '-n': namespace, '-A': allNamespaces, '--holder': labelOf(holder) });

/** Where a run took holds. Only the history tells a plan of the holds of a step that it no longer has. */
export interface Taken extends Place {
  kubeconfig?: string;
  /** The holders that may still have holds there. */
  holders: Holder[];
}

/** Every place in which a listed run took holds, with its plan. */
export const placesIn = (history: History): (Taken & { plan: string })[] =>
  history.content.runs.flatMap((run) => takenBy(run, history).map((place) => ({ ...place, plan: run.plan })));

/** A place that was stored with no `holders` counts until a later run may have ended its holds. */
function takenBy(run: RunEntry, { namespace, content: { runs } }: History): Taken[] {
  const isOpen = (): boolean =>
    run.status !== 'failed' &&
    !runs
      .slice(runs.indexOf(run) + 1)
      .some((it) => it.status === 'succeeded' && it.holds.length === 0 && [run.plan, 'restore'].includes(it.plan));
  return run.holds.map((place) => ({
    ...place,
    holders: place.holders ?? (isOpen() ? [{ holder: `${namespace}/${run.plan}` }] : []),
  }));
}

const keyOf = (place: Omit<Taken, 'holders'>): string => JSON.stringify([place.kubeconfig, keyOfPlace(place)]);

/** Adds a holder to a run's own places. False if it was there. */
export function addHolder(places: Taken[], place: Omit<Taken, 'holders'>, { holder, copy }: Holder): boolean {
  const known = places.find((it) => keyOf(it) === keyOf(place));
  if (known?.holders.some((it) => it.holder === holder && it.copy === copy)) return false;
  if (known) known.holders = [...known.holders, { holder, copy }];
  else places.push({ ...place, holders: [{ holder, copy }] });
  return true;
}

/** Notes which holders have left. `read` gives undefined for a hold store that this run cannot see. */
export async function noteEnded(
  home: Client,
  namespace: string,
  only: (run: RunEntry) => boolean,
  read: (place: Taken) => Promise<HoldStore | undefined>,
): Promise<void> {
  const history = await loadHistory(home, namespace);
  // Only the runs that are listed now are judged. A later one may have holds that the hold stores do not show yet.
  const runs = history.content.runs.filter(only).map((it) => ({ run: it.run, places: takenBy(it, history) }));
  const open = runs.flatMap(({ places }) => places.filter(({ holders }) => holders.length > 0));
  const stores = new Map(
    await concurrently(groupBy(open, keyOf), async ([key, [place]]) => [key, await read(place)] as const),
  );
  const stays = (place: Taken, holder: Holder): boolean =>
    stores.get(keyOf(place))?.content.holds.some((hold) => entriesOn(hold).some((it) => isSameHolder(it, holder))) ??
    true;
  const ended = new Map<string, Taken[]>();
  for (const { run, places } of runs) {
    const left = places.map((place) => ({ ...place, holders: place.holders.filter((it) => stays(place, it)) }));
    if (!isDeepStrictEqual(left, places)) ended.set(run, left);
  }
  if (ended.size === 0) return;
  await update(home, HISTORY, history, (content) => ({
    ...content,
    runs: content.runs.map((run) => ({ ...run, holds: ended.get(run.run) ?? run.holds })),
  }));
}

/** Tells the holder entries that were there before a run from later ones, by what the run has read and by no clock. */
export interface FirstLooks {
  /** A reader whose hold stores have `earlierRuns`. */
  over(stores: HoldStoreReader, kubeconfig: string | undefined): HoldStoreReader;
}

export function createFirstLooks(): FirstLooks {
  const seen = new Map<string, Set<string>>();
  return {
    over: (stores, kubeconfig) => ({
      async read(namespace, name = COUNT_STORE) {
        const keyOf = (place?: string): string => JSON.stringify([kubeconfig, name, place]);
        const read = (await stores.read(namespace, name)).map((store) => {
          // A hold store that an earlier look at every namespace did not find was empty then.
          const holds = seen.has(keyOf()) ? [] : store.content.holds;
          const earlierRuns =
            seen.get(keyOf(store.namespace)) ?? new Set(holds.flatMap(entriesOn).map(({ run }) => run));
          seen.set(keyOf(store.namespace), earlierRuns);
          return { ...store, earlierRuns };
        });
        if (namespace === undefined) seen.set(keyOf(), new Set());
        return read;
      },
    }),
  };
}

/** Whether holds that are released on this event were released because all went well. */
export const isGoodEnding = (event: string | undefined): boolean =>
  event === undefined || ['post-install', 'post-upgrade', 'rollout'].includes(event);

/**
 * A `once` step that took holds has done its job only if their upgrade went through, so its success is provisional until a
 * later run confirms it. This says whether a later run of the plan released them and succeeded, without confirming that.
 */
export async function hasEndedWell(home: Reader, { namespace, plan }: Scope, { run }: Success): Promise<boolean> {
  const history = await loadHistory(home, namespace).catch(unlessForbidden);
  const at = history?.content.runs.findIndex((it) => it.run === run) ?? -1;
  if (!history || at < 0) return false;
  return history.content.runs
    .slice(at)
    .filter((it) => it.plan === plan && it.status === 'succeeded' && isGoodEnding(it.event))
    .some((it) => reportOf(history, it)?.steps.some(({ action }) => action === RELEASING));
}

/** Whether the holds are still as that run left them in every namespace. */
export async function isStillHeld(reader: Reader, { run, held = [] }: Success): Promise<boolean> {
  const stores = await concurrently(held.map(placeOfKey), ({ namespace, ledger = COUNT_STORE }) =>
    loadHoldStore(reader, { namespace, name: ledger }),
  );
  return stores.every(({ content }) => content.holds.some(({ holders }) => holders.some((entry) => entry.run === run)));
}
