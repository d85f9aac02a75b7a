// Which of Helm's records a watcher sees. They are read by name, and never listed or written.
import { isPending, type ReleaseStore, type Revision, releaseStore } from '../helm/store.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { fromOwn, reinstalled, type Watcher } from './permissions.ts';
import { type Summary, summarize } from './recorded-hooks.ts';

const storeOf = (reader: Reader, { release, storageNamespace, driver }: Watcher): ReleaseStore =>
  releaseStore(reader, { release, namespace: storageNamespace, driver });

export const getRecord = (reader: Reader, watcher: Watcher, revision: number): Promise<Revision | undefined> =>
  storeOf(reader, watcher).get(revision);

/** The records from the watcher's revision on, oldest first. `newest` is the revision that was the newest last time. */
export async function findRecords(reader: Reader, watcher: Watcher, newest?: number): Promise<Revision[]> {
  const getAll = async (revisions: number[]): Promise<Revision[]> =>
    (await concurrently(revisions, (revision) => getRecord(reader, watcher, revision))).flatMap((it) => it ?? []);
  if (newest !== undefined && fromOwn(watcher).includes(newest) && fromOwn(watcher).includes(newest + 1)) {
    // Helm trims the oldest records first, and spares only a deployed one. So no gap can follow one that never was.
    const [only, next] = await getAll([newest, newest + 1]);
    if (only?.number === newest && !next && (isPending(only) || only.status === 'failed')) return [only];
  }
  const records = await getAll(fromOwn(watcher));
  return records.length > 0 ? records : getAll(reinstalled(watcher));
}

/** Undefined when the record has gone. */
export async function readSummary(reader: Reader, watcher: Watcher, record: Revision): Promise<Summary | undefined> {
  const content = await storeOf(reader, watcher).find(record);
  return content && summarize(record, content);
}
