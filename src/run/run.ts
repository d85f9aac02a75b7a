// One run from start to end: rehearse, perform the steps in order, tidy up, report.
import { messageOf } from '../errors.ts';
import { describeAccess } from '../kube/access.ts';
import { groupBy } from '../kube/concurrently.ts';
import { isChange, isTrouble, type Report, type StepReport, statusOf } from '../report/report.ts';
import { HISTORY_NAME } from '../state/history.ts';
import { clearMarkers } from '../state/markers.ts';
import { listSome } from '../syntax/text.ts';
import { createJournal } from './journal.ts';
import { acquire, type Lease } from './once.ts';
import { type Forecast, rehearse } from './rehearsal.ts';
import { releaseTask } from './release-task.ts';
import { createResults, passedOver, troubleOf } from './results.ts';
import type { Session, Surroundings } from './session.ts';
import { follow, limit } from './signals.ts';
import { performStep } from './step.ts';
import type { Job } from './task.ts';

// After a stop these two must fit in the Job's grace period of 25 s, even when the server is silent.
const TIDYING_MS = 15_000;
const STORING_MS = { normally: 10_000, inTrouble: 3000 };

/** Sorts by start time, to the millisecond. */
function newRunId(now: Date): string {
  const [date, time] = now.toISOString().replace(/[-:]/g, '').split(/[T.]/);
  const hex = (value: number, digits: number): string => Math.floor(value).toString(16).padStart(digits, '0');
  return `${date}-${time}-${hex(now.getMilliseconds(), 3)}${hex(Math.random() * 0x10000, 4)}`;
}

/** A `once` step whose success can be recorded only when the run's fate is known. */
interface Unrecorded {
  lease: Lease;
  report: StepReport;
}

async function record({ lease, report }: Unrecorded, stands: boolean): Promise<void> {
  const succeeded = stands && report.status === 'succeeded';
  await lease.end(succeeded).catch((error: unknown) => {
    // An unreleased lease runs out by itself. An unrecorded success would be repeated, so it is no success.
    if (succeeded)
      Object.assign(report, troubleOf(error), {
        message: `It succeeded, but its once marker was not stored. ${messageOf(error)}`,
      });
  });
}

async function performTask(
  session: Session,
  { task, rehearsed }: Forecast,
  unrecorded: Unrecorded[],
): Promise<StepReport> {
  session.log.info({ step: task.name, action: task.action }, 'step started');
  if (!task.onceKey) {
    const stands = !session.moved && !session.stop.aborted;
    return performStep(
      session,
      task,
      task.runsRegardless ? session.tidying : session.stop,
      stands ? rehearsed : undefined,
    );
  }
  session.moved = true;
  const lease = await acquire(session, task).catch((error: unknown) => createResults(task).report(troubleOf(error)));
  if ('status' in lease) return lease;
  const report = await performStep(session, task, lease.signal);
  // A scale-down does not stand if a later failure releases it.
  if (task.action === 'scaleDown' && report.status === 'succeeded') unrecorded.push({ lease, report });
  else await record({ lease, report }, true);
  return report;
}

/** The report of a step that is not to be performed. `culprit` is the step that has ended the run, if any has. */
function withoutPerforming(forecast: Forecast, culprit: Forecast | undefined, dryRun: boolean): StepReport | undefined {
  const { task, barred, report } = forecast;
  if (report.status === 'skipped') return report;
  // A restore whose rehearsal merely failed is still worth a try.
  if (task.runsRegardless) return dryRun || (barred && report.status === 'refused') ? report : undefined;
  // One cause that bars every step is told once.
  const hasOwnCause = barred && (forecast === culprit || report.message !== culprit?.report.message);
  if (culprit && !hasOwnCause) return passedOver(task, 'not-run', 'halted', `because of step ${culprit.task.name}`);
  return dryRun || barred ? report : undefined;
}

async function performTasks(session: Session, forecasts: Forecast[], unrecorded: Unrecorded[]): Promise<StepReport[]> {
  const reports: StepReport[] = [];
  let culprit = forecasts.find(({ barred, task }) => barred && !task.continueOnError);
  for (const forecast of forecasts) {
    const { task } = forecast;
    const report =
      withoutPerforming(forecast, culprit, session.dryRun) ?? (await performTask(session, forecast, unrecorded));
    if (isTrouble(report)) session.log.error({ step: task.name, reason: report.reason }, report.message);
    for (const warning of report.warnings ?? []) session.log.warn({ step: task.name }, warning);
    if (isTrouble(report) && (!task.continueOnError || session.stop.aborted)) culprit ??= forecast;
    reports.push(report);
  }
  return reports;
}

/** Releases the holds that still bear this run's ID. A retry that has taken them over keeps them. */
async function releaseOwnHolds(session: Session, job: Job): Promise<StepReport[]> {
  const reports: StepReport[] = [];
  for (const [kubeconfig, places] of groupBy(session.held, (place) => place.kubeconfig)) {
    const task = releaseTask('restoreOnFailure', job, {
      namespaces: places.map(({ namespace }) => namespace),
      kubeconfig,
      wait: false,
      matches: (_, { run }) => run === session.run,
    });
    const report = await performStep(session, task, session.tidying);
    const advice =
      ' Workloads may still be at zero: "chartsweep holds" lists them, and "chartsweep restore" brings them back.';
    reports.push(isTrouble(report) ? { ...report, message: report.message + advice } : report);
  }
  return reports.filter((report) => report.objects.length > 0 || isTrouble(report));
}

async function storeReport(session: Session, report: Report): Promise<void> {
  const changed = report.steps.some(({ objects }) => objects.some(isChange));
  const hurried = session.stop.aborted || (report.status === 'failed' && !changed);
  const late = 'The API server did not take it in time.';
  const signal = limit(
    follow(session.stop, TIDYING_MS + STORING_MS.inTrouble).signal,
    hurried ? STORING_MS.inTrouble : STORING_MS.normally,
    late,
  );
  await session.journal.finish(session.server().client(signal), report);
}

export async function runJob(job: Job, surroundings: Surroundings): Promise<Report> {
  const { namespace, plan, event } = job;
  const { stop, dryRun, log } = surroundings;
  const started = new Date();
  const head = { run: newRunId(started), plan, event, startedAt: started.toISOString() };
  const session: Session = {
    ...surroundings,
    run: head.run,
    tidying: follow(stop, TIDYING_MS).signal,
    journal: createJournal(namespace, head),
    moved: false,
    held: [],
    unsettled: new Set(),
  };
  log.info({ run: head.run, plan, namespace, event, dryRun, steps: job.tasks.length }, 'run started');

  const warnings: string[] = [];
  const warn = (warning: string): void => {
    warnings.push(warning);
    log.warn(warning);
  };
  const { forecasts, missing } = await rehearse(session, job);
  if (missing.length > 0) {
    warn(
      `Missing permission to ${listSome([...new Set(missing.map(describeAccess))], 3)}, so some of this run is not stored.`,
    );
  }
  const unrecorded: Unrecorded[] = [];
  const steps = await performTasks(session, forecasts, unrecorded);
  const mustRelease = (): boolean => Boolean(job.restoreOnFailure) && steps.some(isTrouble);
  // A marker that cannot be stored fails the run too, so the holds are looked at last.
  for (const step of unrecorded) await record(step, !mustRelease());
  if (mustRelease()) steps.push(...(await releaseOwnHolds(session, job)));
  if (job.forgets && !dryRun && !steps.some(isTrouble)) {
    await clearMarkers(session.server().client(session.tidying), namespace, job.forgets).catch((error: unknown) => {
      warn(`The once markers were not cleared. ${messageOf(error)}`);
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
    steps,
  });
  // A run that lacks permissions, and has changed nothing, writes nothing at all.
  const forbidden =
    !session.moved &&
    (missing.some(({ name }) => name === HISTORY_NAME) || steps.some(({ reason }) => reason === 'forbidden'));
  if (!dryRun && !forbidden) {
    await storeReport(session, report()).catch((error: unknown) =>
      warn(`The report was not stored. ${messageOf(error)}`),
    );
  }
  return report();
}
