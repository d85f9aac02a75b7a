// Writes and erases backups. A slot is one of the numbered backup Secrets. Runs share the slots, and the history says how
// much of which slot each run has: its shares. With no lock, a run makes sure that its backup is stored like this:
//
// 1. It reserves its shares in the history.
// 2. For each slot, it reads the slot and then the history, which says whether the share is still its own and which other
//    backups in the slot still count. It writes those and its own, on the condition that the slot is unchanged.
// 3. It reads the history once more. If it has lost its shares meanwhile, it takes others and writes its backup again.
//
// Only then does it delete anything. A backup never moves. It expires in the history, and is erased afterwards.

import type { Client, Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { unlessAbsent } from '../kube/status.ts';
import { BACKUP, loadSlot, loadV1Slot, type RunBackup, type Slot, V1_SLOTS } from '../state/backups.ts';
import {
  HISTORY,
  type History,
  type HistoryContent,
  loadHistory,
  type RunEntry,
  type Share,
  sharesOf,
} from '../state/history.ts';
import { CONFIG_MAPS, refresh, retryOnConflict, save, update } from '../state/store.ts';
import { Failure } from '../util/errors.ts';
import { type Pack, totalOf } from './packs.ts';
import { type Layout, noteErasable, withRoom } from './space.ts';

export type RunHead = Pick<RunEntry, 'run' | 'plan' | 'event' | 'startedAt'>;

/** One run's entry in the history of its namespace. */
interface OwnEntry {
  namespace: string;
  /** The entry as it is before the run has stored anything. */
  blank: RunEntry;
  /** The history, as last seen. */
  known(reader: Reader): Promise<HistoryContent>;
  /** The history, as it is now. */
  latest(reader: Reader): Promise<HistoryContent>;
  /** `change` returns undefined to leave the history as it is. */
  edit(client: Client, change: (index: HistoryContent) => HistoryContent | undefined): Promise<HistoryContent>;
}

export function createEntry(namespace: string, head: RunHead): OwnEntry {
  let history: History | undefined;
  return {
    namespace,
    blank: { ...head, status: 'unfinished', holds: [] },
    async known(reader) {
      history ??= await loadHistory(reader, namespace);
      return history.content;
    },
    async latest(reader) {
      history = await (history ? refresh(reader, HISTORY, history) : loadHistory(reader, namespace));
      return history.content;
    },
    async edit(client, change) {
      history = await update(client, HISTORY, history ?? (await loadHistory(client, namespace)), change);
      return history.content;
    },
  };
}

interface Slots {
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

const isSame = <T>(a: T[], b: T[]): boolean => a.length === b.length && a.every((it, index) => it === b[index]);

/** The backups in a slot that the history lists. A run takes its share first, so `runs` must be read after the slot. */
function listedIn(runs: RunEntry[], slot: number, { content }: Slot): RunBackup[] {
  const listed = new Set(runs.flatMap(({ run, shares }) => (shares?.some((it) => it.slot === slot) ? run : [])));
  return content.backups.filter(({ run }) => listed.has(run));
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
      const reserved = withRoom(index.runs, blank, packs);
      layout = reserved.layout;
      return reserved.runs === index.runs ? undefined : noteErasable(index, reserved.runs);
    });
    return layout;
  }

  async function write(client: Client, all: Pack[]): Promise<void> {
    const layout = await reserve(client, all);
    function checkShares({ runs }: HistoryContent): RunEntry[] {
      if (sharesOf(runs, blank.run).length === layout.length) return runs;
      throw new Failure('conflict', 'Other runs changed its Secrets every time.');
    }
    // In order, since a pack only ever moves to an earlier slot.
    for (const { slot, parts: packs } of layout) {
      const last = written.get(slot);
      if (last?.stored && isSame(last.packs, packs)) continue;
      const stored = last?.stored ?? (await loadSlot(client, namespace, slot));
      const runs = checkShares(await (last?.stored ? entry.known(client) : entry.latest(client)));
      const others = listedIn(runs, slot, stored).filter(({ run }) => run !== blank.run);
      const own = packs.length > 0 ? [{ run: blank.run, parts: packs.map(({ part }) => part) }] : [];
      if (last) last.stored = undefined;
      written.set(slot, { packs, stored: await save(client, BACKUP, stored, { backups: [...others, ...own] }) });
    }
    checkShares(await entry.latest(client));
  }

  return {
    write: (client, packs) => retryOnConflict(client, () => write(client, packs)),
    filled: (shares) =>
      shares.flatMap((share) => {
        const { packs = [], stored } = written.get(share.slot) ?? {};
        if (packs.length === 0) return [];
        return stored ? { ...share, size: totalOf(packs) } : share;
      }),
  };
}

/** Each slot in flight is a megabyte, several times over. */
const AT_ONCE = 4;

function eraseIn(client: Client, entry: OwnEntry, slot: number): Promise<void> {
  return retryOnConflict(client, async () => {
    const stored = await loadSlot(client, entry.namespace, slot);
    const backups = listedIn((await entry.latest(client)).runs, slot, stored);
    if (backups.length < stored.content.backups.length) await save(client, BACKUP, stored, { backups });
  });
}

async function deleteV1Slot(client: Client, namespace: string, slot: number): Promise<void> {
  const { name, seen } = await loadV1Slot(client, namespace, slot);
  if (seen) await client.delete({ type: CONFIG_MAPS, namespace, name }, seen).catch(unlessAbsent);
}

/**
 * Removes the content of backups that the history no longer lists. A slot that cannot be erased stays noted there for the
 * next run, and its error is thrown once the others are done.
 */
export async function eraseExpired(client: Client, entry: OwnEntry): Promise<void> {
  const { runs, toErase = [], configMaps = V1_SLOTS } = await entry.known(client);
  const errors: unknown[] = [];
  /** Gives the slot's number if its erasure succeeds. */
  const ifDone = (slot: number, erasure: Promise<void>): Promise<number | undefined> =>
    erasure.then(
      () => slot,
      (error: unknown) => void errors.push(error),
    );
  const unlisted = configMaps.filter((slot) => !runs.some(({ slots }) => slots?.includes(slot)));
  const deleted = await concurrently(unlisted, (it) => ifDone(it, deleteV1Slot(client, entry.namespace, it)), AT_ONCE);
  // One at a time, since each has to read the history after its slot.
  const erased = await concurrently(toErase, (it) => ifDone(it, eraseIn(client, entry, it)), 1);
  if (deleted.length + erased.length > errors.length) {
    await entry.edit(client, (index) => ({
      ...index,
      toErase: index.toErase?.filter((slot) => !erased.includes(slot)),
      configMaps: (index.configMaps ?? V1_SLOTS).filter((slot) => !deleted.includes(slot)),
    }));
  }
  if (errors.length > 0) throw errors[0];
}
