// Writes a run's backup into its shares of the slots, beside the backups of other runs.

import type { Client } from '../kube/client.ts';
import { isConflict, isMissingNamespace } from '../kube/status.ts';
import { BACKUP, loadSlot, type RunBackup, type Slot } from '../state/backups.ts';
import { type RunEntry, type Share, sharesOf } from '../state/history.ts';
import { pauseAfterConflict, save } from '../state/store.ts';
import { Failure } from '../util/errors.ts';
import type { OwnEntry } from './entry.ts';
import { noteErasable } from './expiry.ts';
import type { Pack } from './packs.ts';
import { type Layout, totalOf, withRoom } from './space.ts';

export interface Slots {
  /** Makes the run's shares hold this. It returns only if the history still says afterwards that they are the run's. */
  write(client: Client, packs: Pack[]): Promise<void>;
  /** Those of the run's shares that hold a part of the backup, each cut to what it holds. */
  filled(shares: Share[]): Share[];
}

interface Written {
  packs: Pack[];
  /** The slot as the write left it. Undefined after a write that failed, and so may or may not have been made. */
  stored?: Slot;
}

const ATTEMPTS = 20;

const isSame = <T>(a: T[], b: T[]): boolean => a.length === b.length && a.every((it, index) => it === b[index]);

/** The backups in a slot that the history lists. A run takes its share first, so `runs` must be read after the slot. */
export function listedIn(runs: RunEntry[], slot: number, { content }: Slot): RunBackup[] {
  const listed = new Set(runs.flatMap(({ run, shares }) => (shares?.some((it) => it.slot === slot) ? run : [])));
  return content.backups.filter(({ run }) => listed.has(run));
}

/** Repeats `attempt` while it meets a conflict or gives false. */
export async function untilNoConflict(client: Client, attempt: () => Promise<boolean>): Promise<void> {
  for (let attempts = 1; attempts <= ATTEMPTS; attempts++) {
    try {
      if (await attempt()) return;
    } catch (error) {
      if (!isConflict(error) || isMissingNamespace(error)) throw error;
    }
    await pauseAfterConflict(attempts, client.signal);
  }
  throw new Failure('conflict', 'Other runs changed its Secrets every time.');
}

export function createSlots(entry: OwnEntry): Slots {
  const { namespace, blank } = entry;
  const written = new Map<number, Written>();

  /** The history comes first, so that no other run takes this room and a killed run's backup can be found. */
  async function reserve(client: Client, packs: Pack[]): Promise<Layout<Pack>> {
    let layout: Layout<Pack> = [];
    await entry.edit(client, (index) => {
      // If another run has let this backup expire, all of it is still here to be written again.
      if (sharesOf(index.runs, blank.run).length === 0) written.clear();
      const roomy = withRoom(index.runs, blank, packs);
      layout = roomy.layout;
      return roomy.runs === index.runs ? undefined : noteErasable(index, roomy.runs);
    });
    return layout;
  }

  async function attempt(client: Client, all: Pack[]): Promise<boolean> {
    const layout = await reserve(client, all);
    const areOwn = (runs: RunEntry[]): boolean => sharesOf(runs, blank.run).length === layout.length;
    // In order, since a pack only ever moves to an earlier slot.
    for (const { slot, parts: packs } of layout) {
      const last = written.get(slot);
      if (last?.stored && isSame(last.packs, packs)) continue;
      const stored = last?.stored ?? (await loadSlot(client, namespace, slot));
      const { runs } = await (last?.stored ? entry.known(client) : entry.latest(client));
      if (!areOwn(runs)) return false;
      const others = listedIn(runs, slot, stored).filter(({ run }) => run !== blank.run);
      const own = packs.length > 0 ? [{ run: blank.run, parts: packs.map(({ part }) => part) }] : [];
      if (last) last.stored = undefined;
      written.set(slot, { packs, stored: await save(client, BACKUP, stored, { backups: [...others, ...own] }) });
    }
    return areOwn((await entry.latest(client)).runs);
  }

  return {
    write: (client, packs) => untilNoConflict(client, () => attempt(client, packs)),
    filled: (shares) =>
      shares.flatMap((share) => {
        const { packs = [], stored } = written.get(share.slot) ?? {};
        if (packs.length === 0) return [];
        return stored ? { ...share, size: totalOf(packs) } : share;
      }),
  };
}
