// Removes the content of backups that the history no longer lists. What is left undone stays noted there, for the next run.

import type { Client } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { hasStatus } from '../kube/status.ts';
import { BACKUP, loadSlot, loadV1Slot, V1_SLOTS } from '../state/backups.ts';
import { CONFIG_MAPS, save } from '../state/store.ts';
import type { OwnEntry } from './entry.ts';
import { listedIn, untilNoConflict } from './slots.ts';

/** Each slot in flight is a megabyte, several times over. */
const AT_ONCE = 4;

async function eraseIn(client: Client, entry: OwnEntry, slot: number): Promise<void> {
  await untilNoConflict(client, async () => {
    const stored = await loadSlot(client, entry.namespace, slot);
    const backups = listedIn((await entry.latest(client)).runs, slot, stored);
    if (backups.length < stored.content.backups.length) await save(client, BACKUP, stored, { backups });
    return true;
  });
}

async function deleteV1Slot(client: Client, namespace: string, slot: number): Promise<void> {
  const { name, seen } = await loadV1Slot(client, namespace, slot);
  if (!seen) return;
  await client.delete({ type: CONFIG_MAPS, namespace, name }, seen).catch((error: unknown) => {
    if (!hasStatus(error, 404)) throw error;
  });
}

/** An object that cannot be erased keeps none of the others from it. Its error is thrown at the end. */
export async function eraseExpired(client: Client, entry: OwnEntry): Promise<void> {
  const { runs, toErase = [], configMaps = V1_SLOTS } = await entry.known(client);
  const errors: unknown[] = [];
  async function each(slots: number[], erase: (slot: number) => Promise<void>, atOnce: number): Promise<number[]> {
    const done: number[] = [];
    const tryOne = (slot: number): Promise<unknown> =>
      erase(slot).then(
        () => done.push(slot),
        (error: unknown) => errors.push(error),
      );
    await concurrently(slots, tryOne, atOnce);
    return done;
  }
  const unlisted = configMaps.filter((slot) => !runs.some(({ slots }) => slots?.includes(slot)));
  const deleted = await each(unlisted, (slot) => deleteV1Slot(client, entry.namespace, slot), AT_ONCE);
  // One at a time, since each needs a look at the history that is later than its look at the slot.
  const erased = await each(toErase, (slot) => eraseIn(client, entry, slot), 1);
  if (deleted.length + erased.length > 0) {
    await entry.edit(client, (index) => ({
      ...index,
      toErase: index.toErase?.filter((slot) => !erased.includes(slot)),
      configMaps: (index.configMaps ?? V1_SLOTS).filter((slot) => !deleted.includes(slot)),
    }));
  }
  if (errors.length > 0) throw errors[0];
}
