// One run from start to end: preflight, perform the steps in order, tidy up, report.

import { createJournal } from '../backup/journal.ts';
import { isChange, isTrouble, type Report, type StepReport, statusOf } from '../change/report.ts';
import { createFirstLooks, placesIn, RELEASING, type Taken } from '../holds/holders.ts';
import { describeAccess } from '../kube/access.ts';
import { hasStatus } from '../kube/status.ts';
import { HISTORY_NAME, loadHistory } from '../state/history.ts';
import { messageOf } from '../util/errors.ts';
import { shellCommand } from '../util/shell.ts';
import { follow, limit } from '../util/signals.ts';
import { listSome } from '../util/text.ts';
import { eventLogger } from './events.ts';
import { performOnce, settleMarkers } from './once.ts';
import { noteEndedHolds, releaseOwnHolds, restoreCommandOf, withFailedMigration } from './own-holds.ts';
import { type PreflightResult, preflight } from './preflight/index.ts';
import { passedOver, troubleOf } from './results.ts';
import { NOT_TAKEN_IN_TIME, type Runtime, type Session, signalFor } from './session.ts';
import { performStep } from './step/step.ts';
import { type RunSpec, taskAfter } from './task.ts';

// After a stop these two must fit in the Job's grace period of 25 s, even when the server is silent.
const TIDYING_MS = 15_000;
const STORING_MS = { normally: 10_000, inTrouble: 3000 };

/** Sorts by start time, to the millisecond. */
function newRunId(now: Date): string {
  const [date, time] = now.toISOString().replace(/[-:]/g, '').split(/[T.]/);
  const hex = (value: number, digits: number): string => Math.floor(value).toString(16).padStart(digits, '0');
  return `${date}-${time}-${hex(now.getMilliseconds(), 3)}${hex(Math.random() * 0x10000, 4)}`;
}

function performTask(session: Session, foreseen: PreflightResult): Promise<StepReport> {
  const { task, unchecked } = foreseen;
  session.emit({ type: 'step-started', task });
  if (task.onceKey) return performOnce(session, foreseen);
  // The preflight's decision stands while nothing has been written or awaited since.
  const isFresh = !session.moved && !session.stop.aborted;
  return performStep(session, task, signalFor(session, task), isFresh ? foreseen : { unchecked });
}

/** The report of a step that is not to be performed. `culprit` is the step that has ended the run, if any has. */
function withoutPerforming(foreseen: PreflightResult, dryRun: boolean, culprit?: PreflightResult) {
  const { task, barred, report } = foreseen;
  // What `when` looks at may change until the step's turn.
  if (report.status === 'skipped' && report.reason !== 'when') return report;
  // A repair whose preflight merely failed is still worth a try.
  if (task.repairs) return dryRun || (barred && report.status === 'refused') ? report : undefined;
  // One cause that bars every step is told once.
  const hasOwnCause = barred && (foreseen === culprit || report.message !== culprit?.report.message);
  if (culprit && !hasOwnCause) return passedOver(task, 'not-run', 'halted', `because of step ${culprit.task.name}`);
  return dryRun || barred ? report : undefined;
}

async function performTasks(session: Session, preflightResults: PreflightResult[]): Promise<StepReport[]> {
  const reports: StepReport[] = [];
  let culprit = preflightResults.find(({ barred, task }) => barred && !task.continueOnError);
  for (const foreseen of preflightResults) {
    const task = taskAfter(foreseen.task, reports);
    const due = task === foreseen.task ? foreseen : { ...foreseen, task, preflighted: undefined };
    const report = withoutPerforming(foreseen, session.dryRun, culprit) ?? (await performTask(session, due));
    session.emit({ type: 'step-finished', report });
    if (isTrouble(report) && (!task.continueOnError || session.stop.aborted)) culprit ??= foreseen;
    reports.push(report);
  }
  return reports;
}

async function storeReport(session: Session, runSpec: RunSpec, report: Report): Promise<void> {
  const changed = report.steps.some(({ objects }) => objects.some(isChange));
  // A run that failed before it wrote or awaited anything has little to store, and its server may be down.
  const hurried = session.stop.aborted || (report.status === 'failed' && !changed && !session.moved);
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

function warn({ warnings, emit }: Session, what: string, cause?: unknown): void {
  const warning = cause === undefined ? what : `${what} ${messageOf(cause)}`;
  warnings.push(warning);
  emit({ type: 'warning', message: warning });
}

/** A history that cannot be read must keep nothing stopped, so the holds are then looked for by the plan alone. */
async function readHeldPlaces(session: Session, namespace: string): Promise<Taken[]> {
  return loadHistory(session.server().client(session.tidying), namespace).then(placesIn, (error: unknown) => {
    warn(session, 'Holds were looked for only where the plan says.', error);
    return [];
  });
}

/** Whether the run has taken holds, and has not released any. */
const hasLeftHolds = ({ held }: Session, steps: StepReport[]): boolean =>
  held.length > 0 &&
  steps.some(({ objects }) => objects.some(isChange)) &&
  !steps.some(({ objects }) => objects.some(({ outcome }) => outcome === 'restored'));

export async function performRun(runSpec: RunSpec, runtime: Runtime): Promise<Report> {
  const { namespace, plan, event } = runSpec;
  const { stop, dryRun } = runtime;
  const log = eventLogger(runtime);
  const started = new Date();
  const head = { run: newRunId(started), plan, event, startedAt: started.toISOString() };
  const warnings: string[] = [];
  let heldEarlier: Promise<Taken[]> | undefined;
  const session: Session = {
    ...runtime,
    run: head.run,
    startedAt: head.startedAt,
    emit(event) {
      log(event);
      return dryRun ? undefined : runtime.onEvent?.(event);
    },
    warnings,
    tidying: follow(stop, TIDYING_MS).signal,
    journal: createJournal(namespace, head),
    firstLooks: createFirstLooks(),
    held: [],
    heldEarlier: () => (heldEarlier ??= readHeldPlaces(session, namespace)),
    deleted: [],
    halfHeld: new Set(),
    unsettled: new Set(),
    unrecorded: [],
  };
  session.emit({ type: 'run-started', run: head.run, plan, namespace, event, dryRun, steps: runSpec.tasks.length });

  const { preflightResults, missing } = await preflight(session, await withFailedMigration(runtime, runSpec));
  const lacking = listSome([...new Set(missing.map(describeAccess))], 3);
  const isForbidden = preflightResults.some(({ report }) => report.reason === 'forbidden');
  if (lacking && !isForbidden) warn(session, `Missing permission to ${lacking}, so some of this run is not stored.`);
  const steps = await performTasks(session, preflightResults);
  // A marker that cannot be stored fails the run too, so the holds are looked at last.
  for (const record of session.unrecorded) await record(!(runSpec.restoreOnFailure && steps.some(isTrouble)));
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
  const isDenied = missing.some(({ name }) => name === HISTORY_NAME) || steps.some((it) => it.reason === 'forbidden');
  if (!dryRun && (session.moved || !isDenied))
    await storeReport(session, runSpec, report()).catch((error) => warn(session, 'The report was not stored.', error));
  await session.emit({ type: 'run-finished' });
  const final = report();
  // Where there is a command that restores, that is the one for the holds.
  const canUndo = session.journal.hasBackup() || (!final.restoreCommand && hasLeftHolds(session, steps));
  return canUndo ? { ...final, undoCommand: shellCommand('chartsweep undo', [head.run], { '-n': namespace }) } : final;
}
