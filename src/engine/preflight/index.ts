// Goes through the whole run without writing. This is the check before the first write, and it is the dry run.

import { inOrder } from '../../change/builders.ts';
import type { Change, PendingResource } from '../../change/change.ts';
import type { ObjectResult, StepReport } from '../../change/report.ts';
import { verbOf } from '../../change/writes/index.ts';
import { DEFINITIONS_AT_ONCE } from '../../crds/definitions.ts';
import { FROZEN_REVISION, noRecord } from '../../helm/history.ts';
import type { Access } from '../../kube/access.ts';
import { addressOf, type Client } from '../../kube/client.ts';
import { concurrently } from '../../kube/concurrently.ts';
import { createSnapshot, type Snapshot } from '../../kube/snapshot.ts';
import { findDeployer } from '../../ownership/deployer.ts';
import { Failure, Interrupted, isEndedBy, Refusal } from '../../util/errors.ts';
import { assess } from '../assess.ts';
import { type ByMarker, readMarkers } from '../once.ts';
import { createResults, failedResult, nameEach, passedOver, troubleOf } from '../results.ts';
import { contextFor, type Session, stepClient } from '../session.ts';
import { inDyingNamespace } from '../step/batch.ts';
import { createChangeNotifier } from '../step/change-notifier.ts';
import type { Foresight } from '../step/step.ts';
import { awaitServer, createWaiter, givenUp, silenceOf } from '../step/waiting.ts';
import { plainTask, type RunSpec, type Task, taskAfter } from '../task.ts';
import { lookupsOf, skippedByWhen } from '../when.ts';
import { type Assumed, assume, assuming, nothingAssumed } from './assumed.ts';
import { checkPermissions, checkSecondServer } from './permissions.ts';
import { checkBackup, checkHoldStores, checkMarker, type StoreTrials } from './storing.ts';

export interface PreflightResult extends Foresight, Pick<ByMarker, 'confirmed' | 'voided'> {
  task: Task;
  /** What the step would report. */
  report: StepReport;
  /** The step is known to be unable to run. */
  barred?: boolean;
}

interface Preflight {
  preflightResults: PreflightResult[];
  /** Permissions that the run can do without, and has to. */
  missing: Access[];
}

const barredBy = (task: Task, error: unknown): PreflightResult => ({
  task,
  report: createResults(task).report(troubleOf(error)),
  barred: true,
});

const awaited = (it: PendingResource): ObjectResult => ({
  ...failedResult(it),
  outcome: 'unchanged',
  message: `a real run would wait: ${it.message}`,
});

/** What the steps so far would have done. */
interface Past {
  changed?: boolean;
  waited?: boolean;
  /** The types that the steps which would have waited work on. */
  awaited: string[];
  /** Something would have been brought back, which may be an API server. */
  released?: boolean;
  /** The changes that have a backup, on the run's own API server. */
  saved: Change[];
  trials: StoreTrials;
  /** What has been read of the run's own API server, for the steps that will decide again at their turn. */
  snapshot: Snapshot;
  /** Waiting before the first write would hold up steps that are to run whatever becomes of this one. */
  hurried: boolean;
}

/** Whether an earlier step waits for a change to a type that this one's `when` looks at. */
const hingesOnWait = ({ when }: Task, { awaited }: Past): boolean =>
  lookupsOf(when).some(({ resources }) => resources.some((resource) => awaited.includes(resource)));

/** Waits for a step's API server before any write, unless an earlier step may be what brings it up. */
async function isServerUp(session: Session, task: Task, past: Past): Promise<boolean> {
  const waitsNow = !past.waited && !past.released && !past.hurried && !task.continueOnError;
  if (!waitsNow || (session.dryRun && task.timeoutMs !== 0))
    return (await silenceOf(session, task, session.stop)).length === 0;
  const waiter = createWaiter(session, task, session.stop, createChangeNotifier(session.server(task.kubeconfig)));
  await awaitServer(session, task, waiter, session.stop).catch((error: unknown) => {
    const isCutShort = isEndedBy(error, session.stop) && error instanceof Failure && waiter.waited;
    throw isCutShort ? new Interrupted(error, `It was waiting for ${nameEach(waiter.pending)}.`) : error;
  });
  return true;
}

/** Has the server judge the writes whose content comes from users' files. It stores nothing. */
async function tryOut(client: Client, changes: Change[]): Promise<void> {
  const trial = async ({ type, object, write }: Change): Promise<void> =>
    write && verbOf(write).trial?.(client, addressOf(type, object), object, write);
  await concurrently(changes, trial, DEFINITIONS_AT_ONCE);
}

/** Preflights a step, and adds what it would do to `past`. */
async function preflightStep(session: Session, task: Task, assumed: Assumed, past: Past): Promise<PreflightResult> {
  const untouched = !past.changed && !past.waited;
  const results = createResults(task);
  const done: Change[] = [];
  const undecided = hingesOnWait(task, past);
  // The guards of a step that deletes list much of what its action has just listed.
  const own = task.backups ? createSnapshot('metadata lists') : undefined;
  const warnOfRealRun = (what: string): void => results.warn(session.dryRun ? [what] : []);
  try {
    if (task.kubeconfig && !(await isServerUp(session, task, past))) {
      warnOfRealRun('Its API server does not answer yet. A real run would wait for it, and check the step then.');
      return { task, report: results.report(), unchecked: true };
    }
    await checkSecondServer(session, task);
    const client = stepClient(session, task, session.stop);
    const snapshot = untouched || task.kubeconfig ? own : past.snapshot;
    const context = assuming(assumed, contextFor(session, task, snapshot?.over(client) ?? client, done));
    if (undecided)
      warnOfRealRun('A real run would judge "when" after an earlier step\'s wait, and may find otherwise.');
    const skipped = await skippedByWhen({ session, task, client, results }, context.reader);
    if (skipped) return { task, report: skipped };
    const decision = await task.decide(context);
    const assessment = await assess(context.reader, task, decision, session.ahead ? { ahead: true } : { client });
    const { vetoed, refusal, ready, pending, packs } = assessment;
    // What is wanted may be the very thing that an earlier step waits for, so this cannot be judged yet.
    if (refusal?.reason === 'empty' && past.waited) {
      warnOfRealRun(
        `A real run would judge this after an earlier step's wait, and refuse if it stays so. ${refusal.message}`,
      );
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
    results.warn([...assessment.warnings, ...(await checkBackup(past.trials, task, packs, past.saved))]);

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
    past.trials.ignoresDenials = past.saved.length > 0 || past.waited || past.released;
    if (pending.length > 0) past.awaited.push(...task.rules.map(({ resource }) => resource));
    return { task, report, ...(untouched && !task.onceKey && { preflighted: { decision, assessment }, done }) };
  } catch (error) {
    // What is missing may be the very thing that an earlier step waits for.
    const mayCome = past.waited && troubleOf(error).reason === 'not-found';
    return { task, report: results.report(troubleOf(error)), barred: !(undecided || mayCome) || session.dryRun };
  } finally {
    own?.end();
  }
}

const NO_RECORD = 'which leaves no Helm record. Turn on its own pruning, or give the step "selector" and "wanted"';

/** The result of a step whose action is not even asked. */
function settled(task: Task, isArgoCd: boolean, obstacle: unknown, marker: ByMarker = {}): PreflightResult | undefined {
  // Records from before Argo CD took the release over would be out of date, so they are not even looked for.
  if (isArgoCd && (task.readsOwnRecords || task.notUnderArgoCd)) {
    const warnings = [`Skipped under Argo CD, ${task.notUnderArgoCd ?? NO_RECORD}.`];
    return { task, report: { ...passedOver(task, 'skipped', 'argocd', 'Argo CD deploys this release'), warnings } };
  }
  if (isArgoCd && task.when?.fromVersion) return barredBy(task, obstacle ?? noRecord('Argo CD leaves none'));
  if (marker.skipped) return { task, report: marker.skipped, confirmed: marker.confirmed };
  const error = obstacle ?? marker.error;
  return error ? barredBy(task, error) : undefined;
}

/** helmfile renders every revision as the first. That bars the whole run, so it is reported as a step of its own. */
function frozenRevision(runSpec: RunSpec): PreflightResult {
  const message =
    'Helm is upgrading, but this hook was rendered for revision 1, so prune, fromVersion, rollout and failure steps cannot work.';
  const task = plainTask('revision', runSpec, { decide: async () => ({}) });
  return barredBy(task, new Refusal('stale-revision', message, { hint: FROZEN_REVISION }));
}

async function preflightSteps(session: Session, runSpec: RunSpec, obstacles: Map<Task, unknown>) {
  const { namespace, event, tasks, startedBy } = runSpec;
  const deployer = startedBy && (await findDeployer(session.server().client(session.stop), namespace, startedBy.job));
  const markers = await readMarkers(session, runSpec);
  const isFrozen = deployer === 'helm' && event === 'pre-upgrade' && startedBy?.revision === 1;
  const preflightResults = isFrozen ? [frozenRevision(runSpec)] : [];
  const assumedOnServer = new Map<string | undefined, Assumed>();
  const past: Past = {
    awaited: [],
    saved: [],
    trials: { session, tried: new Map() },
    snapshot: createSnapshot('everything'),
    hurried: tasks.some(({ holds }) => holds === 'releases'),
  };
  for (const task of tasks) {
    const known = settled(task, deployer === 'argocd', obstacles.get(task), markers.get(task));
    if (known) {
      preflightResults.push(known);
      continue;
    }
    // A run that is barred makes no change but its releases, so those must not see the others' changes.
    const halted = preflightResults.some((it) => it.barred && !it.task.continueOnError);
    past.hurried ||= halted;
    if (halted) assumedOnServer.clear();
    const assumed = assumedOnServer.get(task.kubeconfig) ?? session.ahead?.() ?? nothingAssumed();
    assumedOnServer.set(task.kubeconfig, assumed);
    const reports = session.dryRun ? preflightResults.map(({ report }) => report) : [];
    const result = await preflightStep(session, taskAfter(task, reports), assumed, past);
    preflightResults.push({ ...result, voided: markers.get(task)?.voided });
  }
  return preflightResults;
}

/** It never throws: what keeps it from looking bars every step. A missing permission says more than what it leads to. */
export async function preflight(session: Session, runSpec: RunSpec): Promise<Preflight> {
  const barAll = (error: unknown, obstacles?: Map<Task, unknown>): PreflightResult[] =>
    runSpec.tasks.map((task) => barredBy(task, obstacles?.get(task) ?? error));
  try {
    const { obstacles, missing } = await checkPermissions(session, runSpec);
    const results = preflightSteps(session, runSpec, obstacles).catch((error: unknown) => barAll(error, obstacles));
    return { preflightResults: await results, missing };
  } catch (error) {
    return { preflightResults: barAll(error), missing: [] };
  }
}
