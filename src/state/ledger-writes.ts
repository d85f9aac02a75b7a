// Writes a ledger, and moves holds on fields from the ConfigMap in which they may still be to their Secret.
import { isDeepStrictEqual } from 'node:util';
import type { Client } from '../kube/client.ts';
import { isConflict, isMissingNamespace } from '../kube/status.ts';
import { FIELDS_IN_CONFIG_MAP, formatOf, type Ledger, loadLedger } from './holds.ts';
import { pauseAfterConflict, save, UPDATE_ATTEMPTS } from './store.ts';

/** Throws a conflict unless the ledger is as it was read. Only a step that `takes` holds may create a Secret. */
export async function saveLedger(
  client: Client,
  ledger: Ledger,
  content: Ledger['content'],
  takes = false,
): Promise<Ledger> {
  const { namespace, name, seen, former } = ledger;
  const format = formatOf(name);
  if (!former) return save(client, format, ledger, content);
  const saveFormer = async (kept: Ledger['content']): Promise<Ledger['former']> =>
    (await save(client, FIELDS_IN_CONFIG_MAP, { ...ledger, seen: former }, kept)).seen;
  if (!seen && !takes) return { namespace, name, content, former: await saveFormer(content) };
  // A kill between the two writes must neither lose a record nor bring back one that has ended.
  if (format.isEmpty?.(content)) {
    await saveFormer(format.empty);
    return save(client, format, ledger, content);
  }
  const saved = await save(client, format, ledger, content);
  await saveFormer(format.empty);
  return saved;
}

/** Applies an edit to the latest content. It is called again after a conflict. */
export async function updateLedger(
  client: Client,
  start: Ledger,
  edit: (content: Ledger['content']) => Ledger['content'],
  takes = false,
): Promise<void> {
  for (let [ledger, attempt] = [start, 1]; ; attempt++) {
    const content = edit(ledger.content);
    if (isDeepStrictEqual(content, ledger.content)) return;
    try {
      await saveLedger(client, ledger, content, takes);
      return;
    } catch (error) {
      if (!isConflict(error) || attempt === UPDATE_ATTEMPTS || isMissingNamespace(error)) throw error;
    }
    await pauseAfterConflict(attempt, client.signal);
    ledger = await loadLedger(client, ledger);
  }
}
