// Goes through the whole run without writing. This is the check before the first write, and it is the dry run.

import type { Pack } from '../../backup/packs.ts';
import { loseTheirBackup } from '../../backup/saving.ts';
import { inOrder } from '../../change/builders.ts';
import type { Change, Straggler } from '../../change/change.ts';
import type { ObjectResult, StepReport } from '../../change/report.ts';
import { messageOf } from '../../errors.ts';
import type { Access } from '../../kube/access.ts';
import { hasStatus } from '../../kube/status.ts';
import { assess } from '../assess.ts';
import { taskAfter } from '../release-task.ts';
import { createResults, failedResult, nameEach, troubleOf } from '../results.ts';
import { contextFor, type Session } from '../session.ts';
import { backupError } from '../step/backup.ts';
import { skippedByWhen } from '../step/conditions.ts';
import { type Foresight, stepSignal } from '../step/step.ts';
import { givenUp } from '../step/waiting.ts';
import type { Job, Task } from '../task.ts';
import { lookupsOf } from '../when.ts';
import { settledByDeployer } from './deployer.ts';
import { type ByMarker, readMarkers } from './markers.ts';
import { checkPermissions, checkSecondServer, type Permissions, silenceOf } from './permissions.ts';
import { createPreview, type Preview } from './preview.ts';
import { tryOut } from './trial.ts';

export interface Forecast extends Foresight, Pick<ByMarker, 'confirmed' | 'fallen'> {
  task: Task;
  /** What the step would report. */
  report: StepReport;
  /** The step is known to be unable to run. */
  barred?: boolean;
}

export interface Rehearsal {
  forecasts: Forecast[];
  /** Permissions that the run can do without, and has to. */
  missing: Access[];
}

const barredBy = (task: Task, error: unknown): Forecast => ({
  task,
  report: createResults(task).report(troubleOf(error)),
  barred: true,
});

/** Gives the warnings of a step that goes on though its backup cannot be stored. */
async function checkBackup(session: Session, task: Task, packs: Pack[], saved: Change[]): Promise<string[]> {
  if (packs.length === 0) return [];
  try {
    if (loseTheirBackup(saved, task.scope.namespace))
      throw new Error('The run deletes its own namespace, which is where the backup would be.');
    await session.journal.foresee(session.server().client(session.stop), packs);
    return [];
  } catch (error) {
    session.stop.throwIfAborted();
    if (session.ahead && hasStatus(error, 403)) return [`Whether the backup fits is not known. ${error.message}`];
    if (task.backups === 'required') throw backupError(error);
    return [`The backup cannot be stored. ${messageOf(error)}`];
  }
}

function awaited({ group, kind, namespace, name, reason, message }: Straggler): ObjectResult {
  return { group, kind, namespace, name, outcome: 'unchanged', reason, message: `a real run would wait: ${message}` };
}

/** What the steps so far would have done. */
interface Past {
  changed: boolean;
  waited: boolean;
  /** The types that the steps which would have waited work on. */
  awaited: string[];
  /** Something would have been brought back, which may be an API server. */
  released: boolean;
  /** The changes that have a backup, on the run's own API server. */
  saved: Change[];
}

/** Whether an earlier step waits for a change to a type that this one's `when` looks at. */
const hingesOnWait = ({ when }: Task, { awaited }: Past): boolean =>
  lookupsOf(when).some(({ resources }) => resources.some((resource) => awaited.includes(resource)));

/** Rehearses a step, and adds what it would do to `past`. */
async function rehearseStep(session: Session, task: Task, preview: Preview, past: Past): Promise<Forecast> {
  const untouched = !past.changed && !past.waited;
  const results = createResults(task);
  const done: Change[] = [];
  const undecided = hingesOnWait(task, past);
  try {
    if (task.kubeconfig && (past.waited || past.released) && (await silenceOf(session, task, session.stop))) {
      if (session.dryRun)
        results.warn(['Its API server does not answer yet. A real run would wait for it, and check the step then.']);
      return { task, report: results.report(), unchecked: true };
    }
    await checkSecondServer(session, task);
    const client = session.server(task.kubeconfig).client(stepSignal(task, session.stop));
    const context = preview.over(contextFor(session, task, client, done));
    if (undecided && session.dryRun)
      results.warn(['A real run would judge "when" after an earlier step\'s wait, and may find otherwise.']);
    const skipped = await skippedByWhen({ session, task, client, results }, context.reader);
    if (skipped) return { task, report: skipped };
    const decision = await task.decide(context);
    const assessment = await assess(context.reader, task, decision, { ahead: Boolean(session.ahead) });
    const { vetoed, refusal, ready, pending, packs } = assessment;
    // What is wanted may be the very thing that an earlier step waits for, so this cannot be judged yet.
    if (refusal?.reason === 'empty' && past.waited && !session.dryRun) return { task, report: results.report() };
    results.add([...vetoed, ...(decision.findings ?? [])]);
    results.warn(decision.warnings);
    if (refusal) throw refusal;
    if (!session.dryRun) await tryOut(client, ready);
    if (task.backups && !task.kubeconfig) past.saved = past.saved.concat(ready);
    results.warn([...(assessment.warnings ?? []), ...(await checkBackup(session, task, packs, past.saved))]);

    preview.assume(ready);
    const failure = untouched ? givenUp(pending, task.timeoutMs === 0, task) : undefined;
    if (session.dryRun) {
      for (const change of ready.flatMap(inOrder)) results.record(change);
      results.add(pending.map(failure ? failedResult : awaited));
      if (pending.length > 0 && !failure)
        results.warn([`A real run would wait, and fail if this stays so: ${nameEach(pending)}.`]);
    }
    const report = results.report(failure && troubleOf(failure));
    past.changed ||= ready.length > 0;
    past.released ||= ready.length > 0 && task.holds === 'releases';
    past.waited ||= pending.length > 0;
    if (pending.length > 0) past.awaited.push(...task.rules.map(({ resource }) => resource));
    return { task, report, rehearsed: untouched && !task.onceKey ? { decision, assessment, done } : undefined };
  } catch (error) {
    return { task, report: results.report(troubleOf(error)), barred: !undecided || session.dryRun };
  }
}

export async function rehearse(session: Session, job: Job): Promise<Rehearsal> {
  let permissions: Permissions;
  let byDeployer: Forecast[];
  try {
    permissions = await checkPermissions(session, job);
    byDeployer = await settledByDeployer(session, job);
  } catch (error) {
    return { forecasts: job.tasks.map((task) => barredBy(task, error)), missing: [] };
  }
  const { obstacles, missing } = permissions;
  const markers = await readMarkers(session, job);
  const settled = new Map<Task, Forecast>();
  for (const [task, { skipped, confirmed, error }] of markers) {
    if (skipped || error) settled.set(task, skipped ? { task, report: skipped, confirmed } : barredBy(task, error));
  }
  for (const forecast of byDeployer) settled.set(forecast.task, forecast);
  const previews = new Map<string | undefined, Preview>();
  const forecasts = byDeployer.filter(({ task }) => !job.tasks.includes(task));
  const past: Past = { changed: false, waited: false, awaited: [], released: false, saved: [] };
  for (const task of job.tasks) {
    const byMarker = settled.get(task);
    const known =
      obstacles.has(task) && byMarker?.report.status !== 'skipped' ? barredBy(task, obstacles.get(task)) : byMarker;
    if (known) {
      forecasts.push(known);
      continue;
    }
    // A run that is barred makes no change but its releases, so those must not see the others' changes.
    const halted = forecasts.some((it) => it.barred && !it.task.continueOnError);
    const preview = (halted ? undefined : previews.get(task.kubeconfig)) ?? session.ahead?.() ?? createPreview();
    previews.set(task.kubeconfig, preview);
    const foreseen = session.dryRun
      ? taskAfter(
          task,
          forecasts.map(({ report }) => report),
        )
      : task;
    forecasts.push({ ...(await rehearseStep(session, foreseen, preview, past)), fallen: markers.get(task)?.fallen });
  }
  return { forecasts, missing };
}
