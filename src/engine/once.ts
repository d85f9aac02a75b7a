// `once`: a marker records a step's verified success, and a lease in it lets one run at a time perform the step.

import { isDeepStrictEqual } from 'node:util';
import { type Change, takesHold } from '../change/change.ts';
import type { StepReport } from '../change/report.ts';
import { findInstall, type Install } from '../helm/history.ts';
import { hasOwnRecords, storageOf } from '../helm/storage.ts';
import { releaseStore } from '../helm/store.ts';
import { hasEndedWell, isGoodEnding, isStillHeld } from '../holds/holders.ts';
import { sleep } from '../kube/api.ts';
import { concurrently } from '../kube/concurrently.ts';
import { isWebhookDown, unlessForbidden } from '../kube/status.ts';
import { keyOfStore } from '../state/holds.ts';
import {
  clearMarkers,
  confirmMarkers,
  editSuccesses,
  findMarker,
  loadMarkers,
  type Marker,
  type Success,
  type SuccessFilter,
  successesOf,
  updateMarker,
  withSuccesses,
} from '../state/markers.ts';
import { Failure, messageOf } from '../util/errors.ts';
import { shellCommand } from '../util/shell.ts';
import { follow, limit } from '../util/signals.ts';
import type { PreflightResult } from './preflight/index.ts';
import { createResults, passedOver, troubleOf } from './results.ts';
import { type Session, signalFor, stepClient } from './session.ts';
import { performStep } from './step/step.ts';
import type { RunSpec, Task } from './task.ts';
import { skippedByWhen } from './when.ts';

/** Each edit of an unnamed plan's step leaves a success behind. */
const MAX_SUCCESSES = 100;
/** How far Helm's clock may be ahead of a run's. */
const CLOCK_SKEW_MS = 300_000;

/** A person or a manual Job that may not read Helm's records goes by the marker alone. */
async function installOf(session: Session, { scope }: Task): Promise<Install | undefined> {
  if (!scope.release) return undefined;
  const store = releaseStore(session.server().client(session.stop), storageOf({}, scope));
  session.install ??= hasOwnRecords(scope) ? findInstall(store) : findInstall(store).catch(unlessForbidden);
  return session.install;
}

/** A success that names no install is an earlier one's only if it is plainly older than this one. */
function isOf(install: Install | undefined, success: Success): boolean {
  if (!install) return true;
  if (success.install) return success.install === install.firstDeployed;
  return !install.isPending && !(Date.parse(success.at) < Date.parse(install.firstDeployed) - CLOCK_SKEW_MS);
}

/** Whether a new success of the step takes this one's place. A plan with no name and no copy is known by its keys. */
const isReplacedBy = ({ scope, onceKey, isAnonymous }: Task, { copy, key }: Success): boolean =>
  copy === scope.copy && (!isAnonymous || key === onceKey);

/** The success of the same step, plan and install. One with no copy counts for every copy, and the reverse. */
function successOf(task: Task, marker: Marker, install: Install | undefined): Success | undefined {
  const latest = successesOf(marker).find(
    (it) => isOf(install, it) && (isReplacedBy(task, it) || (it.key === task.onceKey && !(it.copy && task.scope.copy))),
  );
  return latest?.key === task.onceKey ? latest : undefined;
}

/** What its marker says of a step. */
export interface ByMarker {
  /** The step is not to be performed, for this reason. */
  skipped?: StepReport;
  /** Its success can be made final. */
  confirmed?: boolean;
  /** The run whose success no longer counts, since its holds have been released. */
  voided?: string;
  error?: unknown;
}

function skippedReport({ plan, step, others }: Marker, task: Task, done: Success): StepReport {
  // The plan's name would also forget the other copies' successes.
  const owner = (others && done.copy) || plan;
  const forget = shellCommand('chartsweep forget', [`${owner}/${step}`], { '-n': task.scope.namespace });
  return passedOver(task, 'skipped', 'once', `done by run ${done.run}; to repeat it, run: ${forget}`);
}

async function judgeMarker(
  session: Session,
  runSpec: RunSpec,
  task: Task,
  marker: Marker | undefined,
): Promise<ByMarker> {
  const install = await installOf(session, task);
  const done = marker && successOf(task, marker, install);
  if (!marker || !done) return {};
  const skipped = skippedReport(marker, task, done);
  if (!done.held) return { skipped };
  if (await hasEndedWell(session.server().client(session.stop), task.scope, done)) return { skipped, confirmed: true };
  // The hook that would have released them never passed, so this is a retry, and Helm may have raised the counts since.
  const isRetry = runSpec.expectsRelease && runSpec.event?.startsWith('pre-');
  const stands = !isRetry && (await isStillHeld(session.server(task.kubeconfig).client(session.stop), done));
  return stands ? { skipped } : { voided: done.run };
}

export async function readMarkers(session: Session, runSpec: RunSpec): Promise<Map<Task, ByMarker>> {
  const once = runSpec.tasks.filter(({ onceKey }) => onceKey);
  if (once.length === 0) return new Map();
  const markers = loadMarkers(session.server().client(session.stop), runSpec.namespace);
  const judged = (task: Task): Promise<ByMarker> =>
    markers
      .then(({ content }) =>
        judgeMarker(session, runSpec, task, findMarker(content, { plan: runSpec.plan, step: task.name })),
      )
      .catch((error: unknown) => ({ error }));
  return new Map(await concurrently(once, async (task) => [task, await judged(task)] as const));
}

/**
 * Notes a hook's record beside the successes that it has made or found. With that, the chart's `_idle.tpl` can leave out
 * the next upgrade's hook. It can do so only for a literal key.
 */
async function noteRecord(session: Session, { tasks, namespace, plan }: RunSpec): Promise<void> {
  const keyed = tasks.filter(({ onceKey, scope }) => onceKey?.startsWith('key:') && scope.revision);
  const install = keyed[0] && (await installOf(session, keyed[0]));
  if (!install) return;
  const isDue: SuccessFilter = (marker, success) =>
    marker.plan === plan &&
    success.record?.uid !== install.record.uid &&
    keyed.some((task) => task.name === marker.step && successOf(task, marker, install) === success);
  const client = session.server().client(session.tidying);
  await editSuccesses(client, namespace, isDue, (success) => [{ ...success, record: install.record }]);
}

interface Lease {
  /** Ends the step if the lease is lost. */
  signal: AbortSignal;
  end(succeeded: boolean, held?: string[]): Promise<void>;
}

const BEAT_MS = 2000;
/** A lease that has not beaten for this long, by the waiting run's own clock, is that of a dead run. */
const DEAD_AFTER_MS = 15_000;
/** Its holder gives up sooner, so that its writes in flight end before another run's start. */
const GIVE_UP_AFTER_MS = 8000;
const POLL_MS = 500;

type MarkerEdit = (marker: Marker) => Marker | undefined;

function edit(session: Session, { scope, name }: Task, signal: AbortSignal, change: MarkerEdit): Promise<Marker> {
  return updateMarker(session.server().client(signal), scope.namespace, { plan: scope.plan, step: name }, change);
}

/** Renews a lease that has just been taken, until it is ended. */
function keepAlive(session: Session, task: Task, install: Install | undefined): Lease {
  const { run } = session;
  const step = follow(signalFor(session, task));
  const beating = follow(session.tidying);
  const lost = `The lease on once step "${task.name}" was lost, so another run may be performing it.`;

  async function beat(): Promise<never> {
    for (;;) {
      const deadline = limit(beating.signal, GIVE_UP_AFTER_MS, lost);
      await sleep(BEAT_MS, deadline);
      const { lease } = await edit(session, task, deadline, (marker) =>
        marker.lease?.run === run ? { ...marker, lease: { run, beat: marker.lease.beat + 1 } } : undefined,
      );
      if (lease?.run !== run) throw new Failure('lease-lost', lost);
    }
  }
  const beats = beat().catch(step.abort);

  return {
    signal: step.signal,
    async end(succeeded, held) {
      beating.abort(new Error('the step has ended'));
      await beats;
      const whose = { copy: task.scope.copy, install: install?.firstDeployed };
      const done = { key: task.onceKey ?? '', run, at: new Date().toISOString(), held, ...whose };
      await edit(session, task, session.tidying, (marker) => {
        const lease = marker.lease?.run === run ? undefined : marker.lease;
        const others = successesOf(marker).filter((it) => !isReplacedBy(task, it));
        if (succeeded) return withSuccesses({ ...marker, lease }, [done, ...others].slice(0, MAX_SUCCESSES));
        return lease === marker.lease ? undefined : { ...marker, lease };
      });
    },
  };
}

/** Edits the marker, and tries again for the step's time while an admission webhook is not up. */
async function untilAdmitted(session: Session, task: Task, change: MarkerEdit): Promise<Marker> {
  const signal = signalFor(session, task);
  const deadline = performance.now() + (task.timeoutMs ?? Number.POSITIVE_INFINITY);
  for (;;) {
    try {
      return await edit(session, task, signal, change);
    } catch (error) {
      if (!isWebhookDown(error) || performance.now() > deadline || (await sleep(POLL_MS, signal).catch(() => true)))
        throw error;
    }
  }
}

/** Waits for the step's lease. If another run completes the step meanwhile, it gives the report of a skip. */
async function acquire(session: Session, task: Task, voided?: string): Promise<Lease | StepReport> {
  const { run } = session;
  const signal = signalFor(session, task);
  const install = await installOf(session, task);
  function skip(marker: Marker): StepReport | undefined {
    const done = successOf(task, marker, install);
    return done && done.run !== voided ? skippedReport(marker, task, done) : undefined;
  }
  let seen: Pick<Marker, 'lease'> & { at: number } = { at: 0 };
  const isDead = (marker: Marker): boolean =>
    isDeepStrictEqual(marker.lease, seen.lease) && performance.now() - seen.at > DEAD_AFTER_MS;
  for (;;) {
    const marker = await untilAdmitted(session, task, (current) => {
      const free = !current.lease || isDead(current);
      return free && !skip(current) ? { ...current, lease: { run, beat: 0 } } : undefined;
    });
    if (marker.lease?.run === run) return keepAlive(session, task, install);
    const skipped = skip(marker);
    if (skipped) return skipped;
    if (!isDeepStrictEqual(marker.lease, seen.lease)) seen = { lease: marker.lease, at: performance.now() };
    session.emit({ type: 'waiting', task, what: `run ${marker.lease?.run}, which is performing this step` });
    await sleep(POLL_MS, signal);
  }
}

/** Performs a step under its lease, and records its success. */
export async function performOnce(session: Session, foreseen: PreflightResult): Promise<StepReport> {
  const { task, unchecked, voided } = foreseen;
  const results = createResults(task);
  const failed = (error: unknown): StepReport => results.report(troubleOf(error));
  if (foreseen.report.reason === 'when') {
    // A step that is still to be skipped writes nothing, not even a lease.
    const client = stepClient(session, task, signalFor(session, task));
    const skipped = await skippedByWhen({ session, task, client, results }).catch(failed);
    if (skipped) return skipped;
  }
  session.moved = true;
  const lease = await acquire(session, task, voided).catch(failed);
  if ('status' in lease) return lease;
  const done: Change[] = [];
  const report = await performStep(session, task, lease.signal, { unchecked, done });
  const stores = new Set(done.filter(takesHold).map(({ hold }) => keyOfStore(hold.store)));
  const held = task.holds === 'takes' && report.status === 'succeeded' ? [...stores] : undefined;
  const record = async (stands: boolean): Promise<void> => {
    // A step that found nothing to hold has not done what it is there for.
    const succeeded = stands && report.status === 'succeeded' && held?.length !== 0;
    await lease.end(succeeded, held).catch((error: unknown) => {
      // An unreleased lease runs out by itself. An unrecorded success would be repeated, so it is no success.
      const message = `It succeeded, but its once marker was not stored. ${messageOf(error)}`;
      if (succeeded) Object.assign(report, troubleOf(error), { message });
    });
  };
  // A hold does not stand if a later failure releases it.
  if (held) session.unrecorded.push(record);
  else await record(true);
  return report;
}

/** What a run that has succeeded does to the markers of earlier ones. */
export async function settleMarkers(session: Session, runSpec: RunSpec, foreseen: PreflightResult[]): Promise<void> {
  const client = session.server().client(session.tidying);
  if (runSpec.forgets) await clearMarkers(client, runSpec.namespace, runSpec.forgets);
  else await noteRecord(session, runSpec);
  const endsWell = runSpec.endsOnceHolds && isGoodEnding(runSpec.event);
  const confirmed = foreseen.flatMap(({ task, confirmed }) => (confirmed ? task.name : []));
  if (!endsWell && confirmed.length === 0) return;
  const matches: SuccessFilter = (marker, success) =>
    Boolean(runSpec.owns?.(marker, success)) && (endsWell || confirmed.includes(marker.step));
  await confirmMarkers(client, runSpec.namespace, matches);
}
