// After a failed migration the release's own workloads stay held, and a rollback starts them through its own restore.
// A revision from before chartsweep has none, so the watcher stays to see that rollback.
import { Refusal } from '../errors.ts';
import type { Revision } from '../helm/store.ts';
import { tryToRead } from '../holds/unreadable.ts';
import { sleep } from '../kube/api.ts';
import { COUNT_LEDGER, FIELD_LEDGER, ledgerReader } from '../state/holds.ts';
import { isSameRecord, type Watching } from './ending.ts';
import { beforeOwn } from './needs.ts';
import { findRecords, getRecord, readSummary } from './records.ts';

const PAUSE_MS = 2000;

async function isNeeded({ client, watcher }: Watching, newest: Revision): Promise<boolean> {
  const prefix = watcher.name.replace(/watcher-\d+$/, '');
  if (newest.number > watcher.revision) {
    const later = await readSummary(client, watcher, newest);
    if (later?.due.some(({ id }) => id.startsWith(`ReplicaSet/${prefix}watcher-`))) return false;
  }
  for (const number of beforeOwn(watcher).reverse()) {
    const record = await getRecord(client, watcher, number);
    if (record?.status !== 'deployed') continue;
    return !(await readSummary(client, watcher, record))?.hooks.includes(`Job/${prefix}post-rollback`);
  }
  return false;
}

async function isAnyKept({ client }: Watching, namespaces: string[]): Promise<boolean> {
  const ledgers = ledgerReader(client);
  const reads = namespaces.flatMap((it) => [COUNT_LEDGER, FIELD_LEDGER].map((name) => tryToRead(ledgers, it, name)));
  const holds = (await Promise.all(reads)).flat().flatMap(({ content }) => content.holds);
  return holds.some(({ holders }) => holders.some(({ failedMigration }) => failedMigration));
}

/** True once Helm has acted again. False if the watcher is not needed, the holds have ended, or abandonAfter has passed. */
export async function standBy(watching: Watching, newest: Revision, keptIn: string[]): Promise<boolean> {
  const { client, watcher, log, abandonAfterMs } = watching;
  const needed = await isNeeded(watching, newest).catch((error: unknown) => {
    // A damaged record is no revision to roll back to.
    if (!(error instanceof Refusal)) throw error;
  });
  if (!needed) return false;
  log.info('waiting for a rollback, since the deployed revision has no restore to start the workloads');
  for (; client.now() - newest.writtenAt < abandonAfterMs; await sleep(PAUSE_MS, client.signal)) {
    if (!isSameRecord((await findRecords(client, watcher, newest.number)).at(-1), newest)) return true;
    if (!(await isAnyKept(watching, keptIn))) return false;
  }
  return false;
}
