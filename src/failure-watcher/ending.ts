// Waits to see how the watcher's revision ends and, unless it succeeds, for the release to come to rest.
import type { Logger } from 'pino';
import { isPending, isUnderWay, type Revision } from '../helm/store.ts';
import { sleep } from '../kube/api.ts';
import type { Client } from '../kube/client.ts';
import { Refusal } from '../util/errors.ts';
import { listSome } from '../util/text.ts';
import { findUnsuccessful, hookStatus, type Unfinished, unfinishedHooks } from './live-hooks.ts';
import { type Note, remember } from './note.ts';
import { fromOwn, gateNames, rolloutName, type Watcher } from './permissions.ts';
import { mustMakeRoom } from './quota.ts';
import { type Summary, withRecord } from './recorded-hooks.ts';
import { findRecords, readSummary } from './records.ts';
import { isStalled } from './stalled.ts';

export interface Watching {
  watcher: Watcher;
  note: Note;
  /** It has no deadline, and ends only with the process. */
  client: Client;
  log: Logger;
  abandonAfterMs: number;
}

export interface Rest {
  kind: 'at-rest';
  /** Undefined when the release is gone. */
  newest?: Revision;
  /** What has made the release `deployed` again. */
  recoveredBy?: 'retry' | 'rollback';
  failedMigration?: string;
}

export type Ending = { kind: 'succeeded' } | { kind: 'out-of-reach' } | { kind: 'in-the-way' } | Rest;

/** An automatic rollback or uninstall begins well within this. */
const STILL_MS = 3000;
/** After a hook has ended, Helm prints its log and deletes earlier hooks well within this. */
const STALLED_MS = 8000;
/** How long a hook that Helm has given up on gets to start. */
const GRACE_MS = 15_000;
const PAUSE_MS = { records: 500, hooks: 2000 };

export const isSameRecord = (a?: Revision, b?: Revision): boolean =>
  a?.uid === b?.uid && a?.resourceVersion === b?.resourceVersion;

/** Reads each version of a record once, and notes what it says of hooks. */
function createSummaries({ client, watcher, note, log }: Watching): (record: Revision) => Promise<Summary | undefined> {
  const known = new Map<string, { record: Revision; summary?: Summary }>();
  return async (record) => {
    const earlier = known.get(record.uid);
    if (isSameRecord(earlier?.record, record)) return earlier?.summary;
    // A damaged record must not keep the workloads down for ever.
    const summary = await readSummary(client, watcher, record).catch((error: unknown) => {
      if (!(error instanceof Refusal)) throw error;
      log.warn(error.message);
      return undefined;
    });
    if (summary) {
      const { hooks = [], unproven = {} } = note.memory;
      const news = {
        hooks: [...new Set([...hooks, ...summary.hooks])],
        unproven: withRecord(unproven, record, summary),
      };
      await remember(client, watcher, note, news);
    }
    known.set(record.uid, { record, summary });
    return summary;
  };
}

/**
 * The hooks that are still worth waiting for. One that has not started may never do so, and after an uninstall nobody
 * will end one. The rollout Job may yet stop something, and has a deadline.
 */
async function awaitedHooks(
  { client, watcher, note }: Watching,
  newest: Revision | undefined,
  stillMs: number,
): Promise<string[]> {
  const unfinished = await unfinishedHooks(client, watcher.namespace, note.memory.hooks ?? []);
  const isInstalled = newest && newest.status !== 'uninstalled';
  const isAwaited = ({ hook, hasStarted }: Unfinished): boolean =>
    stillMs < GRACE_MS || hook === `Job/${rolloutName(watcher)}` || Boolean(hasStarted && isInstalled);
  return unfinished.filter(isAwaited).map(({ hook }) => hook);
}

/** What has been seen of the newest record since it last changed. The times are those of `performance.now`. */
interface Sight {
  newest?: Revision;
  seenAt: number;
  lookedAt: number;
  stalledAt?: number;
}

export async function awaitEnding(watching: Watching): Promise<Ending> {
  const { watcher, note, client, log, abandonAfterMs } = watching;
  const summaryOf = createSummaries(watching);
  let last: Sight | undefined;
  let said = '';
  async function wait(what: string, ms = PAUSE_MS.records): Promise<void> {
    if (what !== said) log.info(`waiting for ${what}`);
    said = what;
    await sleep(ms, client.signal);
  }
  async function hasStalled(sight: Sight, record: Revision): Promise<boolean> {
    if (performance.now() - sight.lookedAt >= PAUSE_MS.hooks) {
      const summary = await summaryOf(record);
      const stalled = summary && (await isStalled(client, watcher.namespace, record, summary));
      sight.lookedAt = performance.now();
      sight.stalledAt = stalled ? (sight.stalledAt ?? sight.lookedAt) : undefined;
    }
    return sight.stalledAt !== undefined && sight.lookedAt - sight.stalledAt >= STALLED_MS;
  }

  /** Only while Helm is at the pre hook. Later, the hook has had its pod and may have stopped something. */
  async function isInTheWay(own: Revision): Promise<boolean> {
    const hook = (await summaryOf(own))?.due.find(({ phase }) => phase === 'Running');
    if (!gateNames(watcher).some((name) => hook?.id === `Job/${name}`)) return false;
    const since = Date.parse(own.createdAt);
    const status = await hookStatus(client, watcher.namespace, hook?.id ?? '', since);
    return status === 'running' && mustMakeRoom(client, watcher, note, since);
  }

  for (;;) {
    const records = await findRecords(client, watcher, note.memory.failed ? last?.newest?.number : watcher.revision);
    const newest = records.at(-1);
    const now = performance.now();
    if (!last || !isSameRecord(newest, last.newest)) last = { newest, seenAt: now, lookedAt: now };
    const stillMs = now - last.seenAt;

    if (!note.memory.failed) {
      const own = records.find(({ uid }) => uid === note.memory.record);
      // A rollback that fails gives the status `superseded` to the revision before it, whatever became of that.
      const wasDeployed = own?.status === 'superseded' && (await summaryOf(own))?.unsuccessful === false;
      if (own?.status === 'deployed' || wasDeployed) return { kind: 'succeeded' };
      if (!own || !isPending(own)) await remember(client, watcher, note, { failed: true });
      else if (now - last.lookedAt >= PAUSE_MS.hooks && (await isInTheWay(own))) return { kind: 'in-the-way' };
    }
    if (newest && newest.number === fromOwn(watcher).at(-1)) return { kind: 'out-of-reach' };
    // A retry that Helm has given up may have a migration running too, under the holds that it took over.
    if (note.memory.failed) for (const record of records) await summaryOf(record);

    const isBusy = newest && isUnderWay(newest);
    // Where nothing from its own revision on is left, an old record says nothing of when Helm last acted.
    const isOld = !newest || (newest.number < watcher.revision && !isBusy);
    const isAbandoned = (isOld ? stillMs : client.now() - newest.writtenAt) >= abandonAfterMs;
    if (isBusy && !isAbandoned && !(isPending(newest) && (await hasStalled(last, newest)))) {
      await wait(`revision ${newest.number}, which is ${newest.status}`);
    } else if (stillMs < STILL_MS) {
      await wait('the release to stay still');
    } else {
      const summary = newest && (await summaryOf(newest));
      const running = await awaitedHooks(watching, newest, stillMs);
      if (running.length > 0 && !isAbandoned) {
        await wait(`${listSome(running)} to end`, PAUSE_MS.hooks);
        continue;
      }
      if (running.length > 0)
        log.warn(`Going on although ${listSome(running)} has not ended: abandonAfter has passed.`);
      if (newest?.status === 'deployed')
        return { kind: 'at-rest', newest, recoveredBy: summary?.isRollback ? 'rollback' : 'retry' };
      const failedMigration = await findUnsuccessful(client, watcher.namespace, note.memory.unproven);
      return { kind: 'at-rest', newest, failedMigration };
    }
  }
}
