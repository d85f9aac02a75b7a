// One run from start to end: preflight, perform the steps in order, tidy up, report.

import { createJournal } from '../backup/journal.ts';
import { isChange, isTrouble, type Report, statusOf } from '../change/report.ts';
import { createFirstLooks } from '../holds/first-looks.ts';
import { isGoodEnding } from '../holds/standing.ts';
import { describeAccess } from '../kube/access.ts';
import { hasStatus } from '../kube/status.ts';
import { HISTORY_NAME } from '../state/history.ts';
import { clearMarkers, confirmMarkers, type SuccessFilter } from '../state/markers.ts';
import { messageOf } from '../util/errors.ts';
import { follow, limit } from '../util/signals.ts';
import { listSome } from '../util/text.ts';
import { heldEarlier, noteEndedHolds, releaseOwnHolds, wayBackFrom, withFailedMigration } from './own-holds.ts';
import { type PreflightResult, preflight } from './preflight/index.ts';
import { troubleOf } from './results.ts';
import type { Runtime, Session } from './session.ts';
import { performTasks, recordOnce } from './steps.ts';
import type { RunSpec } from './task.ts';

// After a stop these two must fit in the Job's grace period of 25 s, even when the server is silent.
const TIDYING_MS = 15_000;
const STORING_MS = { normally: 10_000, inTrouble: 3000 };

/** Sorts by start time, to the millisecond. */
function newRunId(now: Date): string {
  const [date, time] = now.toISOString().replace(/[-:]/g, '').split(/[T.]/);
  const hex = (value: number, digits: number): string => Math.floor(value).toString(16).padStart(digits, '0');
  return `${date}-${time}-${hex(now.getMilliseconds(), 3)}${hex(Math.random() * 0x10000, 4)}`;
}

/** What a run that has succeeded does to the markers of earlier ones. */
async function settleMarkers(session: Session, job: RunSpec, preflightResults: PreflightResult[]): Promise<void> {
  const client = session.server().client(session.tidying);
  if (job.forgets) await clearMarkers(client, job.namespace, job.forgets);
  const endsWell = job.endsOnceHolds && isGoodEnding(job.event);
  const confirmed = preflightResults.flatMap(({ task, confirmed }) => (confirmed ? task.name : []));
  if (!endsWell && confirmed.length === 0) return;
  const matches: SuccessFilter = (marker, success) =>
    Boolean(job.owns?.(marker, success)) && (endsWell || confirmed.includes(marker.step));
  await confirmMarkers(client, job.namespace, matches);
}

async function storeReport(
  session: Session,
  job: RunSpec,
  report: Report,
  warn: (text: string) => void,
): Promise<void> {
  const changed = report.steps.some(({ objects }) => objects.some(isChange));
  const hurried = session.stop.aborted || (report.status === 'failed' && !changed);
  const late = 'The API server did not take it in time.';
  const signal = limit(
    follow(session.stop, TIDYING_MS + STORING_MS.inTrouble).signal,
    hurried ? STORING_MS.inTrouble : STORING_MS.normally,
    late,
  );
  const client = session.server().client(signal);
  await session.journal.finish(client, report);
  // If this fails, the next run that releases holds sees the same.
  await noteEndedHolds(session, job, report.steps, signal).catch(() => {});
  // Only a run with a step that saves may touch the backups.
  if (!job.tasks.some(({ backups }) => backups)) return;
  await session.journal
    .erase(client)
    .catch((error: unknown) =>
      warn(`A backup that is no longer kept is left for the next run to erase. ${messageOf(error)}`),
    );
}

export async function runJob(job: RunSpec, runtime: Runtime): Promise<Report> {
  const { namespace, plan, event } = job;
  const { stop, dryRun, log } = runtime;
  const started = new Date();
  const head = { run: newRunId(started), plan, event, startedAt: started.toISOString() };
  const warnings: string[] = [];
  const warn = (warning: string): void => {
    warnings.push(warning);
    log.warn(warning);
  };
  const tidying = follow(stop, TIDYING_MS).signal;
  const session: Session = {
    ...runtime,
    run: head.run,
    startedAt: head.startedAt,
    tidying,
    journal: createJournal(namespace, head),
    firstLooks: createFirstLooks(),
    held: [],
    heldEarlier: heldEarlier(runtime, job, tidying, (error) =>
      warn(`Holds were looked for only where the plan says. ${messageOf(error)}`),
    ),
    halfHeld: new Set(),
    unsettled: new Set(),
  };
  log.info({ run: head.run, plan, namespace, event, dryRun, steps: job.tasks.length }, 'run started');

  const { preflightResults, missing } = await preflight(session, await withFailedMigration(runtime, job));
  if (missing.length > 0) {
    warn(
      `Missing permission to ${listSome([...new Set(missing.map(describeAccess))], 3)}, so some of this run is not stored.`,
    );
  }
  const { reports: steps, unrecorded, moved } = await performTasks(session, preflightResults);
  const mustRelease = (): boolean => Boolean(job.restoreOnFailure) && steps.some(isTrouble);
  // A marker that cannot be stored fails the run too, so the holds are looked at last.
  for (const step of unrecorded) await recordOnce(step, !mustRelease());
  steps.push(...(await releaseOwnHolds(session, job, steps)));
  if (!dryRun && !steps.some(isTrouble)) {
    await settleMarkers(session, job, preflightResults).catch((error: unknown) => {
      const message = `The once markers were not updated. ${messageOf(error)}`;
      // An undo is asked to clear them. An account that may not touch markers can undo all the rest.
      if (event || !job.forgets || hasStatus(error, 403)) return warn(message);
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
    restoreCommand: wayBackFrom(session, job, steps),
    steps,
  });
  // A run that lacks permissions, and has changed nothing, writes nothing at all.
  const forbidden =
    !moved && (missing.some(({ name }) => name === HISTORY_NAME) || steps.some(({ reason }) => reason === 'forbidden'));
  if (!dryRun && !forbidden) {
    await storeReport(session, job, report(), warn).catch((error: unknown) =>
      warn(`The report was not stored. ${messageOf(error)}`),
    );
  }
  return report();
}
