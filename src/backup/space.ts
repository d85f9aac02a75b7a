// Finds room for a run's backup, and decides which backups expire. The history knows how full each slot is, so this only
// reads and edits the history. `slots.ts` erases an expired backup's content afterwards.

import { SLOT_CHARACTERS, SLOTS, SLOTS_PER_RUN } from '../state/backups.ts';
import {
  type HistoryContent,
  hasBackup,
  RUNS_KEPT,
  type RunEntry,
  type Share,
  sharesOf,
  withEntry,
} from '../state/history.ts';
import { Refusal } from '../util/errors.ts';
import { type Sized, totalOf } from './packs.ts';

/** A backup's parts, in order, by the slot that holds them. */
export type Layout<P> = { slot: number; parts: P[] }[];

/** What a backup costs besides its parts. It also bounds the number of entries that backups keep in the history. */
const ENTRY_CHARACTERS = 4096;

/** By slot, what the other runs leave to this one. */
function roomFor(runs: RunEntry[], run: string): (slot: number) => number {
  const taken = new Map<number, number>();
  for (const { slot, size } of runs.flatMap((it) => (it.run === run ? [] : (it.shares ?? []))))
    taken.set(slot, (taken.get(slot) ?? 0) + size + ENTRY_CHARACTERS);
  return (slot) => SLOT_CHARACTERS - (taken.get(slot) ?? 0);
}

/**
 * Fills the run's own slots in order, so that a part never moves to a later one. The rest goes in the first slot that
 * takes all of it, or else begins in the emptiest. Undefined when there is no room.
 */
function place<P extends Sized>(runs: RunEntry[], run: string, parts: P[]): Layout<P> | undefined {
  const roomIn = roomFor(runs, run);
  const layout: Layout<P> = sharesOf(runs, run).map(({ slot }) => ({ slot, parts: [] }));
  let [at, used, left] = [0, 0, totalOf(parts)];
  for (const part of parts) {
    for (let own = layout[at]; own && used + part.size > roomIn(own.slot); own = layout[++at]) used = 0;
    if (!layout[at]) {
      const others = SLOTS.filter((slot) => !layout.some((it) => it.slot === slot));
      const slot = others.find((it) => roomIn(it) >= left) ?? others.toSorted((a, b) => roomIn(b) - roomIn(a))[0];
      if (slot === undefined || roomIn(slot) < part.size) return undefined;
      layout.push({ slot, parts: [] });
    }
    layout[at]?.parts.push(part);
    used += part.size;
    left -= part.size;
  }
  return layout;
}

/** Lays a run's parts out, and gives it the shares for that. `runs` is the same list if it has them already. */
export function withRoom<P extends Sized>(
  runs: RunEntry[],
  blank: RunEntry,
  parts: P[],
): { runs: RunEntry[]; layout: Layout<P> } {
  const { run } = blank;
  const freed = expireForRoom(runs, run, (rest) => place(rest, run, parts) !== undefined);
  const layout = place(freed, run, parts);
  if (!layout) throw new Refusal('too-large', 'The Secrets that hold backups have no room for it.');
  const [had, roomIn] = [sharesOf(runs, run), roomFor(freed, run)];
  const shares = layout.map(({ slot, parts: own }, index): Share => {
    const [share, size] = [had[index], totalOf(own)];
    // With room to spare, a run of many steps seldom has to write the history.
    return share && share.size >= size ? share : { slot, size: Math.min(2 * size + ENTRY_CHARACTERS, roomIn(slot)) };
  });
  if (freed === runs && shares.every((share, index) => share === had[index])) return { runs, layout };
  return { runs: withEntry(freed, blank, (own) => ({ ...own, shares, expired: undefined })), layout };
}

const KEPT_MS = 30 * 24 * 60 * 60 * 1000;

type Enough = (runs: RunEntry[]) => boolean;

/** A backup of less worth expires first. An unfinished run may have deleted anything that it saved. */
const worthOf = ({ needless, editsOnly }: RunEntry): number => (needless ? 0 : editsOnly ? 1 : 2);

const expired = (entry: RunEntry): RunEntry => ({ ...entry, shares: undefined, slots: undefined, expired: true });

/** Recent runs that have not finished. They may be about to delete what they have saved. */
const mayBeRunning = (runs: RunEntry[]): string[] =>
  runs.slice(-RUNS_KEPT).flatMap(({ run, status }) => (status === 'unfinished' ? run : []));

/**
 * Lets backups expire, the least worth and then the oldest first, until there is `enough` room. A small backup may have
 * expired needlessly before a large one made the room, so those of the last worth are then kept where they still fit.
 */
function expire(runs: RunEntry[], mayGo: (entry: RunEntry) => boolean, enough: Enough): RunEntry[] {
  const gone = new Set<RunEntry>();
  const isEnough = (): boolean => enough(runs.filter((it) => !gone.has(it)));
  for (const old of runs.filter((it) => it.shares?.length && mayGo(it)).sort((a, b) => worthOf(a) - worthOf(b))) {
    if (isEnough()) break;
    gone.add(old);
  }
  const [last, ...earlier] = [...gone].reverse();
  if (!last) return runs;
  for (const old of earlier.filter((it) => worthOf(it) === worthOf(last))) {
    gone.delete(old);
    if (!isEnough()) gone.add(old);
  }
  return runs.map((it) => (gone.has(it) ? expired(it) : it));
}

/** Lets other backups expire until this run's fits. Those of runs that may be at work go last. */
function expireForRoom(runs: RunEntry[], own: string, enough: Enough): RunEntry[] {
  if (enough(runs)) return runs;
  const spared = [own, ...mayBeRunning(runs)];
  const ofFinished = expire(runs, ({ run }) => !spared.includes(run), enough);
  return expire(ofFinished, ({ run }) => run !== own, enough);
}

/**
 * The runs once `own` has finished. A run with no backup expires nothing, and none expires a backup of more worth than
 * its own.
 */
export function afterExpiry(runs: RunEntry[], own: string, now: number): RunEntry[] {
  const entry = runs.find(({ run }) => run === own);
  if (!entry || !hasBackup(entry)) return runs;
  const isOld = (it: RunEntry): boolean => it !== entry && hasBackup(it) && now - Date.parse(it.startedAt) > KEPT_MS;
  const running = mayBeRunning(runs);
  const slotsKept = (rest: RunEntry[]): number[] =>
    rest.flatMap(({ run, shares = [] }) => (running.includes(run) ? [] : shares.map(({ slot }) => slot)));
  return expire(
    runs.map((it) => (isOld(it) ? expired(it) : it)),
    (it) => it !== entry && !running.includes(it.run) && worthOf(it) <= worthOf(entry),
    (rest) => new Set(slotsKept(rest)).size <= SLOTS_PER_RUN,
  );
}

/** Replaces the history's runs, and notes each slot in which one of them has lost its share. */
export function noteErasable(index: HistoryContent, runs: RunEntry[]): HistoryContent {
  const sharesIn = (list: RunEntry[]): [string, number][] =>
    list.flatMap(({ run, shares = [] }) => shares.map(({ slot }): [string, number] => [`${run}/${slot}`, slot]));
  const kept = new Map(sharesIn(runs));
  const lost = sharesIn(index.runs).flatMap(([key, slot]) => (kept.has(key) ? [] : slot));
  return { ...index, runs, toErase: [...new Set([...(index.toErase ?? []), ...lost])] };
}
