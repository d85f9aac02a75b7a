// Waits to see how the watcher's revision ends and, unless it succeeds, until Helm and the release's hooks are idle.
import { isPending, isUnderWay, type Revision } from '../helm/store.ts';
import { sleep } from '../kube/api.ts';
import { Refusal } from '../util/errors.ts';
import { listSome } from '../util/text.ts';
import { findUnsuccessful, hookStatus, isKeptOutByQuota, unfinishedHooks } from './live-hooks.ts';
import { gateNames, laterRevisions, rolloutName } from './permissions.ts';
import { findRecords, readSummary, type Summary, withRecord } from './records.ts';
import { saveState, type Watch } from './state.ts';

/** The release once it has come to rest, after the watcher's revision did not succeed. */
export interface Ending {
  /** Undefined when the release is gone. */
  newest?: Revision;
  /** What has made the release `deployed` again. */
  recoveredBy?: 'retry' | 'rollback';
  /** The newest revision is a rollback that did not succeed either. */
  rollbackFailed?: boolean;
  failedMigration?: string;
}

/** An automatic rollback or uninstall begins well within this. */
const STILL_MS = 3000;
/** After a hook has ended, Helm prints its log and deletes earlier hooks well within this. */
const STALLED_MS = 8000;
/** How long a hook that Helm has given up on gets to start. */
const GRACE_MS = 15_000;
const PAUSE_MS = { records: 500, hooks: 2000 };

export const NO_ROOM =
  "The namespace's quota has no room for both the watcher's pod and the hook's. Raise it, or lower the chart's resources.";

export const isSameRecord = (a?: Revision, b?: Revision): boolean =>
  a?.uid === b?.uid && a?.resourceVersion === b?.resourceVersion;

/** Reads each version of a record once, and saves what it says of hooks. */
function cachedSummaries(watch: Watch): (record: Revision) => Promise<Summary | undefined> {
  const known = new Map<string, Summary | undefined>();
  return async (record) => {
    const key = `${record.uid} ${record.resourceVersion}`;
    if (known.has(key)) return known.get(key);
    // A damaged record must not keep the workloads down for ever.
    const summary = await readSummary(watch.client, watch.watcher, record).catch((error: unknown) => {
      if (!(error instanceof Refusal)) throw error;
      return void watch.log.warn(error.message);
    });
    if (summary) await saveState(watch, withRecord(watch.state, record, summary));
    known.set(key, summary);
    return summary;
  };
}

/**
 * Whether a pending record is at a hook that Helm, were it still at work, would leave within moments. A record stays
 * pending for good when a rollback's hook fails, and when Helm is killed.
 */
async function isStalled({ client, watcher }: Watch, record: Revision, summary?: Summary): Promise<boolean> {
  const { namespace } = watcher;
  const hook = summary?.due.find(({ phase }) => phase === 'Running');
  if (!summary || !hook || (hook.namespace ?? namespace) !== namespace) return false;
  const status = hook.runs ? await hookStatus(client, namespace, hook.id, Date.parse(record.createdAt)) : undefined;
  if (status === 'failed') return true;
  if (!summary.isRollback || status === 'running') return false;
  if (status === 'absent' && hook.id.startsWith('Job/')) return true;
  // After its last pre hook Helm applies and waits, and writes nothing meanwhile.
  const isPre = ({ events }: typeof hook): boolean => events.includes('pre-rollback');
  return !isPre(hook) || summary.due.some((other) => isPre(other) && !other.phase);
}

/**
 * Under a quota with room for one more pod, the watcher would keep out the pre hook that waits for it, and has to leave.
 * That holds only while Helm is at the pre hook: later, the hook has had its pod and may have stopped something.
 */
async function mustMakeRoom(watch: Watch, own: Revision, summary?: Summary): Promise<boolean> {
  const { client, watcher } = watch;
  const hook = summary?.due.find(({ phase }) => phase === 'Running');
  const gate = gateNames(watcher).find((name) => hook?.id === `Job/${name}`);
  const since = Date.parse(own.createdAt);
  if (!gate || (await hookStatus(client, watcher.namespace, `Job/${gate}`, since)) !== 'running') return false;
  if (!(await isKeptOutByQuota(client, watcher.namespace, gate, since))) return false;
  // The state says so first, so that a pod which gets in just now does not count on the watcher.
  const { problem } = watch.state;
  await saveState(watch, { problem: NO_ROOM });
  if (await isKeptOutByQuota(client, watcher.namespace, gate, since)) return true;
  await saveState(watch, { problem });
  return false;
}

/**
 * The hooks that are still worth waiting for. One that has not started may never do so, and after an uninstall nobody
 * will end one. The rollout Job may yet stop something, and has a deadline.
 */
async function awaitedHooks({ client, watcher, state }: Watch, stillMs: number, newest?: Revision): Promise<string[]> {
  const isInstalled = newest && newest.status !== 'uninstalled';
  const awaited = (await unfinishedHooks(client, watcher.namespace, state.hooks ?? [])).filter(
    ({ hook, hasStarted }) =>
      stillMs < GRACE_MS || hook === `Job/${rolloutName(watcher)}` || (hasStarted && isInstalled),
  );
  return [...new Set(awaited.map(({ hook }) => hook))];
}

/** Undefined when no step is to run. The log then says why. */
export async function awaitEnding(watch: Watch, abandonAfterMs: number): Promise<Ending | undefined> {
  const { watcher, state, client, log } = watch;
  const summaryOf = cachedSummaries(watch);
  // What has been seen of the newest record since it last changed. The times are those of `performance.now`.
  let last: { newest?: Revision; seenAt: number; checkedAt: number; stalledAt?: number } | undefined;
  let lastLogged = '';
  async function wait(what: string, ms = PAUSE_MS.records): Promise<void> {
    if (what !== lastLogged) log.info(`waiting for ${what}`);
    lastLogged = what;
    await sleep(ms, client.signal);
  }

  for (;;) {
    const records = await findRecords(client, watcher, state.failed ? last?.newest?.number : watcher.revision);
    const newest = records.at(-1);
    const now = performance.now();
    if (!last || !isSameRecord(newest, last.newest)) last = { newest, seenAt: now, checkedAt: now };
    const stillMs = now - last.seenAt;
    const checksHooks = now - last.checkedAt >= PAUSE_MS.hooks;

    if (!state.failed) {
      const own = records.find(({ uid }) => uid === state.record);
      // A rollback that fails gives the status `superseded` to the revision before it, whatever became of that.
      const wasDeployed = own?.status === 'superseded' && (await summaryOf(own))?.unsuccessful === false;
      if (own?.status === 'deployed' || wasDeployed) return void log.info(`revision ${watcher.revision} has succeeded`);
      if (!own || !isPending(own)) await saveState(watch, { failed: true });
      else if (checksHooks && (await mustMakeRoom(watch, own, await summaryOf(own)))) return void log.warn(NO_ROOM);
    }
    if (newest && newest.number === laterRevisions(watcher).at(-1))
      return void log.warn('The release has moved on further than this watcher can see. Nothing is run.');
    // A retry that Helm has given up may have a migration running too, under the holds that it took over.
    // Its record may be trimmed before the next look.
    for (const record of records) if (state.failed || record.uid !== state.record) await summaryOf(record);

    const isBusy = newest && isUnderWay(newest);
    // Where nothing from its own revision on is left, an old record says nothing of when Helm last acted.
    const isOld = !newest || (newest.number < watcher.revision && !isBusy);
    const isAbandoned = (isOld ? stillMs : client.now() - newest.writtenAt) >= abandonAfterMs;
    if (checksHooks && newest && isPending(newest) && !isAbandoned) {
      const stalled = await isStalled(watch, newest, await summaryOf(newest));
      last.checkedAt = performance.now();
      last.stalledAt = stalled ? (last.stalledAt ?? last.checkedAt) : undefined;
    }
    const hasStalled = last.stalledAt !== undefined && last.checkedAt - last.stalledAt >= STALLED_MS;
    if (isBusy && !isAbandoned && !hasStalled) {
      await wait(`revision ${newest.number}, which is ${newest.status}`);
    } else if (stillMs < STILL_MS) {
      await wait('the release to stay still');
    } else {
      const summary = newest && (await summaryOf(newest));
      const running = listSome(await awaitedHooks(watch, stillMs, newest));
      if (running && !isAbandoned) {
        await wait(`${running} to end`, PAUSE_MS.hooks);
        continue;
      }
      if (running) log.warn(`Going on although ${running} has not ended: abandonAfter has passed.`);
      log.info(`revision ${watcher.revision} did not succeed, and the release is at rest`);
      if (newest?.status === 'deployed') return { newest, recoveredBy: summary?.isRollback ? 'rollback' : 'retry' };
      const failedMigration = await findUnsuccessful(client, watcher.namespace, state.unproven);
      return { newest, rollbackFailed: summary?.isRollback, failedMigration };
    }
  }
}
