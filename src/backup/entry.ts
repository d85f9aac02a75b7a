import type { Client, Reader } from '../kube/client.ts';
import { HISTORY, type History, loadHistory, type RunEntry } from '../state/history.ts';
import { refresh, update } from '../state/store.ts';

type Index = History['content'];

/** One run's entry in the history of its namespace. */
export interface OwnEntry {
  namespace: string;
  /** The entry as it is before the run has stored anything. */
  blank: RunEntry;
  /** The history, as last seen. */
  known(reader: Reader): Promise<Index>;
  /** The history, as it is now. */
  latest(reader: Reader): Promise<Index>;
  /** `change` returns undefined to leave the history as it is. */
  edit(client: Client, change: (index: Index) => Index | undefined): Promise<Index>;
}

export function createEntry(namespace: string, head: Pick<RunEntry, 'run' | 'plan' | 'event' | 'startedAt'>): OwnEntry {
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
