// Writes a hold store, and moves holds on fields from the ConfigMap in which they may still be to their Secret.
import { isDeepStrictEqual } from 'node:util';
import type { Client } from '../kube/client.ts';
import { isConflict, isMissingNamespace } from '../kube/status.ts';
import { FIELDS_IN_CONFIG_MAP, formatOf, type HoldStore, loadHoldStore } from './holds.ts';
import { pauseAfterConflict, save, UPDATE_ATTEMPTS } from './store.ts';

/** Throws a conflict unless the hold store is as it was read. Only a step that `takes` holds may create a Secret. */
export async function saveHoldStore(
  client: Client,
  store: HoldStore,
  content: HoldStore['content'],
  takes = false,
): Promise<HoldStore> {
  const { namespace, name, seen, former } = store;
  const format = formatOf(name);
  if (!former) return save(client, format, store, content);
  const saveFormer = async (kept: HoldStore['content']): Promise<HoldStore['former']> =>
    (await save(client, FIELDS_IN_CONFIG_MAP, { ...store, seen: former }, kept)).seen;
  if (!seen && !takes) return { namespace, name, content, former: await saveFormer(content) };
  // A kill between the two writes must neither lose a record nor bring back one that has ended.
  if (format.isEmpty?.(content)) {
    await saveFormer(format.empty);
    return save(client, format, store, content);
  }
  const saved = await save(client, format, store, content);
  await saveFormer(format.empty);
  return saved;
}

/** Applies an edit to the latest content. It is called again after a conflict. */
export async function updateHoldStore(
  client: Client,
  start: HoldStore,
  edit: (content: HoldStore['content']) => HoldStore['content'],
  takes = false,
): Promise<void> {
  for (let [store, attempt] = [start, 1]; ; attempt++) {
    const content = edit(store.content);
    if (isDeepStrictEqual(content, store.content)) return;
    try {
      await saveHoldStore(client, store, content, takes);
      return;
    } catch (error) {
      if (!isConflict(error) || attempt === UPDATE_ATTEMPTS || isMissingNamespace(error)) throw error;
    }
    await pauseAfterConflict(attempt, client.signal);
    store = await loadHoldStore(client, store);
  }
}
