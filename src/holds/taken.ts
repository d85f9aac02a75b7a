// Where holders have holds, by the history of the run's namespace. A hold store is where its objects are, so this is all
// that a plan knows of the holds of a step that it no longer has, or of another plan's.

import type { Client } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { HISTORY, type History, loadHistory, type RunEntry } from '../state/history.ts';
import { claimsOn, type Holder, type HoldStore, keyOfPlace, type Place } from '../state/holds.ts';
import { update } from '../state/store.ts';
import { isSameHolder } from './holders.ts';

export interface Taken extends Place {
  kubeconfig?: string;
  /** Those that are not known to have left. */
  holders: Holder[];
}

/** Every place in which a listed run took holds, with its plan. */
export const placesIn = (history: History): (Taken & { plan: string })[] =>
  history.content.runs.flatMap((entry) => takenBy(entry, history).map((place) => ({ ...place, plan: entry.plan })));

/** An entry with no `holders` counts until a later run may have ended its holds. */
function takenBy(entry: RunEntry, { namespace, content: { runs } }: History): Taken[] {
  const isOpen = (): boolean =>
    entry.status !== 'failed' &&
    !runs
      .slice(runs.indexOf(entry) + 1)
      .some((it) => it.status === 'succeeded' && it.holds.length === 0 && [entry.plan, 'restore'].includes(it.plan));
  return entry.holds.map((place) => ({
    ...place,
    holders: place.holders ?? (isOpen() ? [{ holder: `${namespace}/${entry.plan}` }] : []),
  }));
}

const openPlaces = (history: History, only: (entry: RunEntry) => boolean): Taken[] =>
  history.content.runs
    .filter(only)
    .flatMap((entry) => takenBy(entry, history))
    .filter(({ holders }) => holders.length > 0);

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
  only: (entry: RunEntry) => boolean,
  read: (place: Taken) => Promise<HoldStore | undefined>,
): Promise<void> {
  const history = await loadHistory(home, namespace);
  const places = new Map(openPlaces(history, only).map((place) => [keyOf(place), place]));
  const claims = new Map(
    await concurrently(
      places,
      async ([key, place]) => [key, (await read(place))?.content.holds.flatMap(claimsOn)] as const,
    ),
  );
  const stays = (place: Taken, holder: Holder): boolean =>
    claims.get(keyOf(place))?.some((claim) => isSameHolder(claim, holder)) ?? true;
  // A run that has begun since the hold stores were read may have holds that they did not show.
  const ended = new Map(
    history.content.runs.filter(only).flatMap((entry) => {
      const taken = takenBy(entry, history);
      if (taken.every((place) => place.holders.every((it) => stays(place, it)))) return [];
      return [
        [
          entry.run,
          taken.map((place) => ({ ...place, holders: place.holders.filter((it) => stays(place, it)) })),
        ] as const,
      ];
    }),
  );
  if (ended.size === 0) return;
  await update(home, HISTORY, history, (content) => ({
    ...content,
    runs: content.runs.map((entry) => ({ ...entry, holds: ended.get(entry.run) ?? entry.holds })),
  }));
}
