// Which of Helm's records a watcher sees, and what they say of hooks. They are read by name, and never listed.
// Helm writes a record before each hook, and again when it marks the revision as failed.

import { isPending, type ReleaseStore, type Revision, releaseStore } from '../helm/store.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { type RecordedHook, recordedHooks } from '../ownership/hooks.ts';
import { laterRevisions, reinstallRevisions, type Watcher } from './permissions.ts';
import type { State } from './state.ts';

export const storeOf = (reader: Reader, { release, storageNamespace, driver }: Watcher): ReleaseStore =>
  releaseStore(reader, { release, namespace: storageNamespace, driver });

/** The records from the watcher's revision on, oldest first. `newest` is the revision that was the newest last time. */
export async function findRecords(reader: Reader, watcher: Watcher, newest?: number): Promise<Revision[]> {
  const getAll = async (revisions: number[]): Promise<Revision[]> =>
    (await concurrently(revisions, (revision) => storeOf(reader, watcher).get(revision))).flatMap((it) => it ?? []);
  const visible = laterRevisions(watcher);
  if (newest !== undefined && visible.slice(0, -1).includes(newest)) {
    // Helm trims the oldest records first, and spares only a deployed one. So no gap can follow one that never was.
    const [only, next] = await getAll([newest, newest + 1]);
    if (only?.number === newest && !next && (isPending(only) || only.status === 'failed')) return [only];
  }
  const records = await getAll(visible);
  return records.length > 0 ? records : getAll(reinstallRevisions(watcher));
}

export interface Summary {
  /** The record's hook Jobs and pods, whatever their event. */
  hooks: string[];
  /** The hooks of the install, upgrade or rollback that wrote the record. */
  due: RecordedHook[];
  isRollback: boolean;
  /** Helm's description says that it failed, or was never finished. */
  unsuccessful: boolean;
  /** The API server rejected the hook at which it failed, so that hook never ran. */
  hookRejected: boolean;
}

/** Undefined when the record has gone. */
export async function readSummary(reader: Reader, watcher: Watcher, record: Revision): Promise<Summary | undefined> {
  const content = await storeOf(reader, watcher).find(record);
  if (!content) return undefined;
  const { description, unsuccessful } = content.info();
  const isRollback = record.status === 'pending-rollback' || description.startsWith('Rollback ');
  const all = recordedHooks(content);
  // A rollback's record has the phases of the revision that it goes back to.
  const operation = isRollback ? /-rollback$/ : /-(install|upgrade)$/;
  return {
    hooks: all.filter(({ runs }) => runs).map(({ id }) => id),
    due: all.filter(({ events }) => events.some((event) => operation.test(event))),
    isRollback,
    unsuccessful,
    hookRejected: /failed: warning: Hook \S+ /.test(description),
  };
}

/** The state's `hooks` and `unproven` after one more record. Once the release is deployed, no earlier failure counts. */
export function withRecord(state: State, record: Revision, { hooks, due, hookRejected }: Summary): State {
  const unproven = { ...state.unproven };
  const since = Date.parse(record.createdAt);
  for (const { id, phase } of due.filter(({ isMigration }) => isMigration)) {
    const neverRan = phase === 'Failed' && hookRejected;
    // The record may have been read before, while Helm was about to create the hook.
    if (phase === 'Succeeded' || (neverRan && unproven[id] === since)) delete unproven[id];
    else if (phase && !neverRan) unproven[id] = since;
  }
  const allHooks = [...new Set([...(state.hooks ?? []), ...hooks])];
  return { hooks: allHooks, unproven: record.status === 'deployed' ? {} : unproven };
}
