// One run from start to end: preflight, perform the steps in order, tidy up, report.

import { createJournal } from '../backup/journal.ts';
import { isChange, isTrouble, type Report, type StepReport, statusOf } from '../change/report.ts';
import { createFirstLooks, isGoodEnding, placesIn, RELEASING, type Taken } from '../holds/holders.ts';
import { describeAccess } from '../kube/access.ts';
import { hasStatus } from '../kube/status.ts';
import { HISTORY_NAME, loadHistory } from '../state/history.ts';
import { clearMarkers, confirmMarkers, type SuccessFilter } from '../state/markers.ts';
import { messageOf } from '../util/errors.ts';
import { follow, limit } from '../util/signals.ts';
import { listSome } from '../util/text.ts';
import { acquire, type Lease } from './once.ts';
import { noteEndedHolds, releaseOwnHolds, restoreCommandOf, withFailedMigration } from './own-holds.ts';
import { type PreflightResult, preflight } from './preflight/index.ts';
import { taskAfter } from './release-task.ts';
import { createResults, passedOver, troubleOf } from './results.ts';
import { NOT_TAKEN_IN_TIME, type Runtime, type Session, signalFor, stepClient } from './session.ts';
import { type Performed, performStep } from './step/step.ts';
import type { RunSpec } from './task.ts';
import { skippedByWhen } from './when.ts';

// After a stop these two must fit in the Job's grace period of 25 s, even when the server is silent.
const TIDYING_MS = 15_000;
const STORING_MS = { normally: 10_000, inTrouble: 3000 };

/** Sorts by start time, to the millisecond. */
function newRunId(now: Date): string {
  const [date, time] = now.toISOString().replace(/[-:]/g, '').split(/[T.]/);
  const hex = (value: number, digits: number): string => Math.floor(value).toString(16).padStart(digits, '0');
  return `${date}-${time}-${hex(now.getMilliseconds(), 3)}${hex(Math.random() * 0x10000, 4)}`;
}

/** A `once` step whose success can be recorded only once it is known whether the run keeps its holds. */
interface Unrecorded {
  lease: Lease;
  report: StepReport;
  /** The namespaces in which it took holds. */
  held?: string[];
}

/** What the steps so far have done. */
interface Progress {
  reports: StepReport[];
  unrecorded: Unrecorded[];
  /** Whether any has written or waited. */
  moved: boolean;
}

async function recordOnce({ lease, report, held }: Unrecorded, stands: boolean): Promise<void> {
  // A step that found nothing to hold has not done what it is there for.
  const succeeded = stands && report.status === 'succeeded' && held?.length !== 0;
  await lease.end(succeeded, held).catch((error: unknown) => {
    // An unreleased lease runs out by itself. An unrecorded success would be repeated, so it is no success.
    const message = `It succeeded, but its once marker was not stored. ${messageOf(error)}`;
    if (succeeded) Object.assign(report, troubleOf(error), { message });
  });
}

async function performTask(session: Session, foreseen: PreflightResult, progress: Progress): Promise<Performed> {
  const { task, unchecked } = foreseen;
  const signal = signalFor(session, task);
  session.log.info({ step: task.name, action: task.action }, 'step started');
  // The preflight's decision stands while nothing has been written or awaited since.
  const isFresh = !progress.moved && !session.stop.aborted;
  if (!task.onceKey) return performStep(session, task, signal, isFresh ? foreseen : { unchecked });
  const results = createResults(task);
  const failed = (error: unknown): StepReport => results.report(troubleOf(error));
  if (foreseen.report.reason === 'when') {
    // A step that is still to be skipped writes nothing, not even a lease.
    const client = stepClient(session, task, signal);
    const report = await skippedByWhen({ session, task, client, results }).catch(failed);
    if (report) return { report, moved: false };
  }
  const lease = await acquire(session, task, foreseen.voided).catch(failed);
  if ('status' in lease) return { report: lease, moved: true };
  const { report, held } = await performStep(session, task, lease.signal, { unchecked });
  // A hold does not stand if a later failure releases it.
  if (task.holds === 'takes' && report.status === 'succeeded') progress.unrecorded.push({ lease, report, held });
  else await recordOnce({ lease, report }, true);
  return { report, moved: true };
}

/** The report of a step that is not to be performed. `culprit` is the step that has ended the run, if any has. */
function withoutPerforming(foreseen: PreflightResult, dryRun: boolean, culprit?: PreflightResult) {
  const { task, barred, report } = foreseen;
  // What `when` looks at may change until the step's turn.
  if (report.status === 'skipped' && report.reason !== 'when') return report;
  // A release whose preflight merely failed is still worth a try.
  if (task.holds === 'releases') return dryRun || (barred && report.status === 'refused') ? report : undefined;
  // One cause that bars every step is told once.
  const hasOwnCause = barred && (foreseen === culprit || report.message !== culprit?.report.message);
  if (culprit && !hasOwnCause) return passedOver(task, 'not-run', 'halted', `because of step ${culprit.task.name}`);
  return dryRun || barred ? report : undefined;
}

async function performTasks(session: Session, preflightResults: PreflightResult[]): Promise<Progress> {
  const progress: Progress = { reports: [], unrecorded: [], moved: false };
  let culprit = preflightResults.find(({ barred, task }) => barred && !task.continueOnError);
  for (const foreseen of preflightResults) {
    const task = taskAfter(foreseen.task, progress.reports);
    const due = task === foreseen.task ? foreseen : { ...foreseen, task, preflighted: undefined };
    const known = withoutPerforming(foreseen, session.dryRun, culprit);
    const { report, moved } = known ? { report: known, moved: false } : await performTask(session, due, progress);
    progress.moved ||= moved;
    if (isTrouble(report)) session.log.error({ step: task.name, reason: report.reason }, report.message);
    for (const warning of report.warnings ?? []) session.log.warn({ step: task.name }, warning);
    if (isTrouble(report) && (!task.continueOnError || session.stop.aborted)) culprit ??= foreseen;
    progress.reports.push(report);
  }
  return progress;
}

/** What a run that has succeeded does to the markers of earlier ones. */
async function settleMarkers(session: Session, runSpec: RunSpec, preflightResults: PreflightResult[]): Promise<void> {
  const client = session.server().client(session.tidying);
  if (runSpec.forgets) await clearMarkers(client, runSpec.namespace, runSpec.forgets);
  const endsWell = runSpec.endsOnceHolds && isGoodEnding(runSpec.event);
  const confirmed = preflightResults.flatMap(({ task, confirmed }) => (confirmed ? task.name : []));
  if (!endsWell && confirmed.length === 0) return;
  const matches: SuccessFilter = (marker, success) =>
    Boolean(runSpec.owns?.(marker, success)) && (endsWell || confirmed.includes(marker.step));
  await confirmMarkers(client, runSpec.namespace, matches);
}

async function storeReport(session: Session, runSpec: RunSpec, report: Report): Promise<void> {
  const changed = report.steps.some(({ objects }) => objects.some(isChange));
  const hurried = session.stop.aborted || (report.status === 'failed' && !changed);
  const { signal } = follow(session.stop, TIDYING_MS + STORING_MS.inTrouble);
  const allowedMs = hurried ? STORING_MS.inTrouble : STORING_MS.normally;
  const client = session.server().client(limit(signal, allowedMs, NOT_TAKEN_IN_TIME));
  await session.journal.finish(client, report);
  const hasReleased = report.steps.some(({ action, status }) => action === RELEASING && status !== 'skipped');
  // If this fails, the next run that releases holds does it.
  if (hasReleased) await noteEndedHolds(session, runSpec, client).catch(() => {});
  // Only a run with a step that saves may touch the backups.
  if (!runSpec.tasks.some(({ backups }) => backups)) return;
  const left = 'A backup that is no longer kept is left for the next run to erase.';
  await session.journal.erase(client).catch((error: unknown) => warn(session, left, error));
}

function warn({ warnings, log }: Session, what: string, cause?: unknown): void {
  const warning = cause === undefined ? what : `${what} ${messageOf(cause)}`;
  warnings.push(warning);
  log.warn(warning);
}

/** A history that cannot be read must keep nothing stopped, so the holds are then looked for by the plan alone. */
async function readHeldPlaces(session: Session, namespace: string): Promise<Taken[]> {
  return loadHistory(session.server().client(session.tidying), namespace).then(placesIn, (error: unknown) => {
    warn(session, 'Holds were looked for only where the plan says.', error);
    return [];
  });
}

export async function runJob(runSpec: RunSpec, runtime: Runtime): Promise<Report> {
  const { namespace, plan, event } = runSpec;
  const { stop, dryRun, log } = runtime;
  const started = new Date();
  const head = { run: newRunId(started), plan, event, startedAt: started.toISOString() };
  const warnings: string[] = [];
  let heldEarlier: Promise<Taken[]> | undefined;
  const session: Session = {
    ...runtime,
    run: head.run,
    startedAt: head.startedAt,
    warnings,
    tidying: follow(stop, TIDYING_MS).signal,
    journal: createJournal(namespace, head),
    firstLooks: createFirstLooks(),
    held: [],
    heldEarlier: () => (heldEarlier ??= readHeldPlaces(session, namespace)),
    halfHeld: new Set(),
    unsettled: new Set(),
  };
  log.info({ run: head.run, plan, namespace, event, dryRun, steps: runSpec.tasks.length }, 'run started');

  const { preflightResults, missing } = await preflight(session, await withFailedMigration(runtime, runSpec));
  const lacking = listSome([...new Set(missing.map(describeAccess))], 3);
  if (lacking) warn(session, `Missing permission to ${lacking}, so some of this run is not stored.`);
  const { reports: steps, unrecorded, moved } = await performTasks(session, preflightResults);
  const mustRelease = (): boolean => Boolean(runSpec.restoreOnFailure) && steps.some(isTrouble);
  // A marker that cannot be stored fails the run too, so the holds are looked at last.
  for (const step of unrecorded) await recordOnce(step, !mustRelease());
  steps.push(...(await releaseOwnHolds(session, runSpec, steps)));
  if (!dryRun && !steps.some(isTrouble)) {
    await settleMarkers(session, runSpec, preflightResults).catch((error: unknown) => {
      const what = 'The once markers were not updated.';
      // An undo is asked to clear them. An account that may not touch markers can undo all the rest.
      if (event || !runSpec.forgets || hasStatus(error, 403)) return warn(session, what, error);
      const message = `${what} ${messageOf(error)}`;
      steps.push({ name: 'forget', action: 'forget', ...troubleOf(error), message, objects: [] });
    });
  }

  const report = (): Report => ({
    apiVersion: 'chartsweep/v1',
    kind: 'Report',
    ...head,
    namespace,
    status: statusOf(steps),
    dryRun,
    durationMs: Date.now() - started.getTime(),
    ...(warnings.length > 0 && { warnings }),
    restoreCommand: restoreCommandOf(session, runSpec, steps),
    steps,
  });
  // A run that lacks permissions, and has changed nothing, writes nothing at all.
  const forbidden =
    !moved && (missing.some(({ name }) => name === HISTORY_NAME) || steps.some(({ reason }) => reason === 'forbidden'));
  if (!dryRun && !forbidden)
    await storeReport(session, runSpec, report()).catch((error) => warn(session, 'The report was not stored.', error));
  return report();
}
