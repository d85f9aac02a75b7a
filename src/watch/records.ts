// What Helm's records say of a release. They are read by name, and never listed or written.
import type { Driver } from '../helm/storage.ts';
import { isPending, type ReleaseStore, type Revision, releaseStore } from '../helm/store.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { fromOwn, reinstalled, type Watcher } from './needs.ts';

export type HelmRecord = Revision & { revision: number };

export { isPending };

const storeOf = (reader: Reader, { release, storageNamespace }: Watcher, driver: Driver = 'secret'): ReleaseStore =>
  releaseStore(reader, { release, namespace: storageNamespace, driver });

export async function getRecord(reader: Reader, watcher: Watcher, revision: number): Promise<HelmRecord | undefined> {
  const record = await storeOf(reader, watcher).get(revision);
  return record && { ...record, revision };
}

/** The records from the watcher's revision on, oldest first. `newest` is the revision that was the newest last time. */
export async function findRecords(reader: Reader, watcher: Watcher, newest?: number): Promise<HelmRecord[]> {
  const getAll = async (revisions: number[]): Promise<HelmRecord[]> =>
    (await concurrently(revisions, (revision) => getRecord(reader, watcher, revision))).flatMap((it) => it ?? []);
  if (newest !== undefined && fromOwn(watcher).includes(newest) && fromOwn(watcher).includes(newest + 1)) {
    // Helm trims the oldest records first, and spares only a deployed one. So no gap can follow one that never was.
    const [only, next] = await getAll([newest, newest + 1]);
    if (only?.revision === newest && !next && (isPending(only) || only.status === 'failed')) return [only];
  }
  const records = await getAll(fromOwn(watcher));
  return records.length > 0 ? records : getAll(reinstalled(watcher));
}

export interface Content {
  /** Its hook Jobs and pods, as `KIND/NAME`. */
  hooks: string[];
  /** Helm's description says that it failed, or was never finished. */
  unsuccessful: boolean;
}

/** Undefined when the record has gone. */
export async function readContent(reader: Reader, watcher: Watcher, record: HelmRecord): Promise<Content | undefined> {
  const content = await storeOf(reader, watcher, record.driver).find(record);
  if (!content) return undefined;
  const hooks = content
    .hooks()
    .filter(({ kind, events }) => (kind === 'Job' || kind === 'Pod') && events.some((event) => event !== 'test'))
    .map(({ kind, name }) => `${kind}/${name}`);
  return { hooks, unsuccessful: content.info().unsuccessful };
}
