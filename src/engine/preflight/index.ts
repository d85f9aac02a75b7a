// Goes through the whole run without writing. This is the check before the first write, and it is the dry run.

import type { Pack } from '../../backup/packs.ts';
import { loseTheirBackup } from '../../backup/saving.ts';
import { inOrder } from '../../change/builders.ts';
import type { Change, PendingResource } from '../../change/change.ts';
import type { ObjectResult, StepReport } from '../../change/report.ts';
import type { Access } from '../../kube/access.ts';
import { hasStatus } from '../../kube/status.ts';
import { Failure, Interrupted, messageOf } from '../../util/errors.ts';
import { assess } from '../assess.ts';
import { taskAfter } from '../release-task.ts';
import { createResults, failedResult, nameEach, troubleOf } from '../results.ts';
import { contextFor, type Session } from '../session.ts';
import { backupError } from '../step/backup.ts';
import { inDyingNamespace } from '../step/batch.ts';
import { createChangeNotifier } from '../step/change-notifier.ts';
import { skippedByWhen } from '../step/conditions.ts';
import { awaitServer, silenceOf } from '../step/second-server.ts';
import { type Foresight, stepSignal } from '../step/step.ts';
import { createWaiter, givenUp } from '../step/waiting.ts';
import type { RunSpec, Task } from '../task.ts';
import { lookupsOf } from '../when.ts';
import { type Assumed, assume, assuming, nothingAssumed } from './assumed.ts';
import { settledByDeployer } from './deployer.ts';
import { type ByMarker, readMarkers } from './markers.ts';
import { checkPermissions, checkSecondServer, type Permissions } from './permissions.ts';
import { checkHoldStores, checkMarker, checkStorable, createStoreTrials, type StoreTrials } from './storing.ts';
import { tryOut } from './trial.ts';

export interface PreflightResult extends Foresight, Pick<ByMarker, 'confirmed' | 'fallen'> {
  task: Task;
  /** What the step would report. */
  report: StepReport;
  /** The step is known to be unable to run. */
  barred?: boolean;
}

export interface Preflight {
  preflightResults: PreflightResult[];
  /** Permissions that the run can do without, and has to. */
  missing: Access[];
}

const barredBy = (task: Task, error: unknown): PreflightResult => ({
  task,
  report: createResults(task).report(troubleOf(error)),
  barred: true,
});

/** Gives the warnings of a step that goes on though its backup cannot be stored. */
async function checkBackup(session: Session, task: Task, packs: Pack[], { saved, trials }: Past): Promise<string[]> {
  if (packs.length === 0) return [];
  try {
    if (loseTheirBackup(saved, task.scope.namespace))
      throw new Error('The run deletes its own namespace, which is where the backup would be.');
    const documents = await session.journal.foresee(session.server().client(session.stop), packs);
    // A step that can do without may be a rescue from a dead webhook, which would hold the trial up.
    if (task.backups === 'required' || session.dryRun) await checkStorable(trials, documents);
    return [];
  } catch (error) {
    if (session.stop.aborted) throw error;
    if (session.ahead && hasStatus(error, 403)) return [`Whether the backup fits is not known. ${error.message}`];
    if (task.backups === 'required') throw backupError(error);
    return [`The backup cannot be stored. ${messageOf(error)}`];
  }
}

function awaited({ group, kind, namespace, name, reason, message }: PendingResource): ObjectResult {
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
  trials: StoreTrials;
  /** Waiting before the first write would hold up steps that are to run whatever becomes of this one. */
  hurried: boolean;
}

/** Whether an earlier step waits for a change to a type that this one's `when` looks at. */
const hingesOnWait = ({ when }: Task, { awaited }: Past): boolean =>
  lookupsOf(when).some(({ resources }) => resources.some((resource) => awaited.includes(resource)));

/** Waits for a step's API server before any write, unless an earlier step may be what brings it up. */
async function isServerUp(session: Session, task: Task, past: Past): Promise<boolean> {
  const waitsNow = !past.waited && !past.released && !past.hurried && !task.continueOnError;
  if (!waitsNow || (session.dryRun && task.timeoutMs !== 0)) return !(await silenceOf(session, task, session.stop));
  const waiter = createWaiter(session, task, session.stop, createChangeNotifier(session.server(task.kubeconfig)));
  await awaitServer(session, task, waiter, session.stop).catch((error: unknown) => {
    const isCutShort = error === session.stop.reason && error instanceof Failure && waiter.waited;
    throw isCutShort ? new Interrupted(error, `It was waiting for ${nameEach(waiter.pendingResources)}.`) : error;
  });
  return true;
}

/** Preflights a step, and adds what it would do to `past`. */
async function preflightStep(session: Session, task: Task, assumed: Assumed, past: Past): Promise<PreflightResult> {
  const untouched = !past.changed && !past.waited;
  const results = createResults(task);
  const done: Change[] = [];
  const undecided = hingesOnWait(task, past);
  try {
    if (task.kubeconfig && !(await isServerUp(session, task, past))) {
      if (session.dryRun)
        results.warn(['Its API server does not answer yet. A real run would wait for it, and check the step then.']);
      return { task, report: results.report(), unchecked: true };
    }
    await checkSecondServer(session, task);
    const client = session.server(task.kubeconfig).client(stepSignal(task, session.stop));
    const context = assuming(assumed, contextFor(session, task, client, done));
    if (undecided && session.dryRun)
      results.warn(['A real run would judge "when" after an earlier step\'s wait, and may find otherwise.']);
    const skipped = await skippedByWhen({ session, task, client, results }, context.reader);
    if (skipped) return { task, report: skipped };
    const decision = await task.decide(context);
    const assessment = await assess(context.reader, task, decision, { ahead: Boolean(session.ahead) });
    const { vetoed, refusal, ready, pending, packs } = assessment;
    // What is wanted may be the very thing that an earlier step waits for, so this cannot be judged yet.
    if (refusal?.reason === 'empty' && past.waited) {
      if (session.dryRun)
        results.warn([
          `A real run would judge this after an earlier step's wait, and refuse if it stays so. ${refusal.message}`,
        ]);
      return { task, report: results.report() };
    }
    results.add([...vetoed, ...(decision.findings ?? [])]);
    results.warn(decision.warnings);
    if (refusal) throw refusal;
    if (!session.ahead) await tryOut(client, ready);
    await checkMarker(past.trials, task);
    // With no write before it, a real step can find out by itself.
    const doomed = session.dryRun || past.changed ? await checkHoldStores(past.trials, task, ready) : [];
    if (task.backups && !task.kubeconfig) past.saved = past.saved.concat(ready);
    results.warn([...(assessment.warnings ?? []), ...(await checkBackup(session, task, packs, past))]);

    assume(assumed, ready);
    const failure = untouched ? givenUp(pending, task.timeoutMs === 0, task) : undefined;
    if (session.dryRun) {
      for (const change of ready.filter((it) => !doomed.includes(it)).flatMap(inOrder)) results.record(change);
      results.add(doomed.map(inDyingNamespace));
      results.add(ready.flatMap(({ entails = [] }) => entails));
      results.add(pending.map(failure ? failedResult : awaited));
      if (pending.length > 0 && !failure)
        results.warn([`A real run would wait, and fail if this stays so: ${nameEach(pending)}.`]);
    }
    const report = results.report(failure && troubleOf(failure));
    past.changed ||= ready.length > 0;
    past.released ||= ready.length > 0 && task.holds === 'releases';
    past.waited ||= pending.length > 0;
    if (past.saved.length > 0 || past.waited || past.released) past.trials.doubtDenials();
    if (pending.length > 0) past.awaited.push(...task.rules.map(({ resource }) => resource));
    return { task, report, preflighted: untouched && !task.onceKey ? { decision, assessment, done } : undefined };
  } catch (error) {
    // What is missing may be the very thing that an earlier step waits for.
    const mayCome = past.waited && troubleOf(error).reason === 'not-found';
    return { task, report: results.report(troubleOf(error)), barred: !(undecided || mayCome) || session.dryRun };
  }
}

export async function preflight(session: Session, job: RunSpec): Promise<Preflight> {
  let permissions: Permissions;
  let byDeployer: PreflightResult[];
  try {
    permissions = await checkPermissions(session, job);
    byDeployer = await settledByDeployer(session, job);
  } catch (error) {
    return { preflightResults: job.tasks.map((task) => barredBy(task, error)), missing: [] };
  }
  const { obstacles, missing } = permissions;
  const markers = await readMarkers(session, job);
  const settled = new Map<Task, PreflightResult>();
  for (const [task, { skipped, confirmed, error }] of markers) {
    if (skipped || error) settled.set(task, skipped ? { task, report: skipped, confirmed } : barredBy(task, error));
  }
  for (const preflightResult of byDeployer) settled.set(preflightResult.task, preflightResult);
  const assumedOnServer = new Map<string | undefined, Assumed>();
  const preflightResults = byDeployer.filter(({ task }) => !job.tasks.includes(task));
  const past: Past = {
    changed: false,
    waited: false,
    awaited: [],
    released: false,
    saved: [],
    trials: createStoreTrials(session),
    hurried: job.tasks.some(({ holds }) => holds === 'releases'),
  };
  for (const task of job.tasks) {
    const byMarker = settled.get(task);
    const known =
      obstacles.has(task) && byMarker?.report.status !== 'skipped' ? barredBy(task, obstacles.get(task)) : byMarker;
    if (known) {
      preflightResults.push(known);
      continue;
    }
    // A run that is barred makes no change but its releases, so those must not see the others' changes.
    const halted = preflightResults.some((it) => it.barred && !it.task.continueOnError);
    past.hurried ||= halted;
    const assumed =
      (halted ? undefined : assumedOnServer.get(task.kubeconfig)) ?? session.ahead?.() ?? nothingAssumed();
    assumedOnServer.set(task.kubeconfig, assumed);
    const foreseen = session.dryRun
      ? taskAfter(
          task,
          preflightResults.map(({ report }) => report),
        )
      : task;
    preflightResults.push({
      ...(await preflightStep(session, foreseen, assumed, past)),
      fallen: markers.get(task)?.fallen,
    });
  }
  return { preflightResults, missing };
}
