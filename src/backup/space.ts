// Finds room for a run's backup. The history knows how full each slot is, so none has to be read for that.

import { SLOT_CHARACTERS, SLOTS } from '../state/backups.ts';
import { type RunEntry, type Share, sharesOf, withEntry } from '../state/history.ts';
import { Refusal } from '../util/errors.ts';
import { expireForRoom } from './expiry.ts';

interface Sized {
  size: number;
}

/** A backup's parts, in order, by the slot that holds them. */
export type Layout<P> = { slot: number; parts: P[] }[];

/** What a backup costs besides its parts. It also bounds the number of entries that backups keep in the history. */
const ENTRY_CHARACTERS = 4096;

export const totalOf = (parts: Sized[]): number => parts.reduce((sum, { size }) => sum + size, 0);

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
  const roomy = expireForRoom(runs, run, (rest) => place(rest, run, parts) !== undefined);
  const layout = place(roomy, run, parts);
  if (!layout) throw new Refusal('too-large', 'The Secrets that hold backups have no room for it.');
  const [had, roomIn] = [sharesOf(runs, run), roomFor(roomy, run)];
  const shares = layout.map(({ slot, parts: own }, index): Share => {
    const [share, size] = [had[index], totalOf(own)];
    // With room to spare, a run of many steps seldom has to write the history.
    return share && share.size >= size ? share : { slot, size: Math.min(2 * size + ENTRY_CHARACTERS, roomIn(slot)) };
  });
  if (roomy === runs && shares.every((share, index) => share === had[index])) return { runs, layout };
  return { runs: withEntry(roomy, blank, (own) => ({ ...own, shares, expired: undefined })), layout };
}
