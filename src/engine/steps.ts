// Goes through the steps of a preflighted run, in order.

import { isTrouble, type StepReport } from '../change/report.ts';
import { messageOf } from '../util/errors.ts';
import { acquire, type Lease } from './once.ts';
import type { PreflightResult } from './preflight/index.ts';
import { taskAfter } from './release-task.ts';
import { createResults, passedOver, troubleOf } from './results.ts';
import { type Session, signalFor } from './session.ts';
import { skippedByWhen } from './step/conditions.ts';
import { type Performed, performStep, stepSignal } from './step/step.ts';

/** A `once` step whose success can be recorded only when the run's fate is known. */
export interface Unrecorded {
  lease: Lease;
  report: StepReport;
  /** The namespaces in which it took holds. */
  held?: string[];
}

/** What the steps so far have done. */
export interface Progress {
  reports: StepReport[];
  unrecorded: Unrecorded[];
  /** Whether any has written or waited. */
  moved: boolean;
}

export async function recordOnce({ lease, report, held }: Unrecorded, stands: boolean): Promise<void> {
  // A step that found nothing to hold has not done what it is there for.
  const succeeded = stands && report.status === 'succeeded' && held?.length !== 0;
  await lease.end(succeeded, held).catch((error: unknown) => {
    // An unreleased lease runs out by itself. An unrecorded success would be repeated, so it is no success.
    if (succeeded)
      Object.assign(report, troubleOf(error), {
        message: `It succeeded, but its once marker was not stored. ${messageOf(error)}`,
      });
  });
}

async function performTask(
  session: Session,
  { task, report: foreseen, preflighted, unchecked, fallen }: PreflightResult,
  progress: Progress,
): Promise<Performed> {
  session.log.info({ step: task.name, action: task.action }, 'step started');
  if (!task.onceKey) {
    const stands = !progress.moved && !session.stop.aborted;
    return performStep(session, task, signalFor(session, task), {
      preflighted: stands ? preflighted : undefined,
      unchecked,
    });
  }
  const results = createResults(task);
  const failed = (error: unknown): StepReport => results.report(troubleOf(error));
  if (foreseen.reason === 'when') {
    // A step that is still to be skipped writes nothing, not even a lease.
    const client = session.server(task.kubeconfig).client(stepSignal(task, signalFor(session, task)));
    const report = await skippedByWhen({ session, task, client, results }).catch(failed);
    if (report) return { report, moved: false };
  }
  const lease = await acquire(session, task, fallen).catch(failed);
  if ('status' in lease) return { report: lease, moved: true };
  const { report, held } = await performStep(session, task, lease.signal, { unchecked });
  // A hold does not stand if a later failure releases it.
  if (task.holds === 'takes' && report.status === 'succeeded') progress.unrecorded.push({ lease, report, held });
  else await recordOnce({ lease, report }, true);
  return { report, moved: true };
}

/** The report of a step that is not to be performed. `culprit` is the step that has ended the run, if any has. */
function withoutPerforming(
  preflightResult: PreflightResult,
  culprit: PreflightResult | undefined,
  dryRun: boolean,
): StepReport | undefined {
  const { task, barred, report } = preflightResult;
  // What `when` looks at may change until the step's turn.
  if (report.status === 'skipped' && report.reason !== 'when') return report;
  // A release whose preflight merely failed is still worth a try.
  if (task.holds === 'releases') return dryRun || (barred && report.status === 'refused') ? report : undefined;
  // One cause that bars every step is told once.
  const hasOwnCause = barred && (preflightResult === culprit || report.message !== culprit?.report.message);
  if (culprit && !hasOwnCause) return passedOver(task, 'not-run', 'halted', `because of step ${culprit.task.name}`);
  return dryRun || barred ? report : undefined;
}

export async function performTasks(session: Session, preflightResults: PreflightResult[]): Promise<Progress> {
  const progress: Progress = { reports: [], unrecorded: [], moved: false };
  let culprit = preflightResults.find(({ barred, task }) => barred && !task.continueOnError);
  for (const preflightResult of preflightResults) {
    const task = taskAfter(preflightResult.task, progress.reports);
    const due = task === preflightResult.task ? preflightResult : { ...preflightResult, task, preflighted: undefined };
    const known = withoutPerforming(preflightResult, culprit, session.dryRun);
    const { report, moved } = known ? { report: known, moved: false } : await performTask(session, due, progress);
    progress.moved ||= moved;
    if (isTrouble(report)) session.log.error({ step: task.name, reason: report.reason }, report.message);
    for (const warning of report.warnings ?? []) session.log.warn({ step: task.name }, warning);
    if (isTrouble(report) && (!task.continueOnError || session.stop.aborted)) culprit ??= preflightResult;
    progress.reports.push(report);
  }
  return progress;
}
