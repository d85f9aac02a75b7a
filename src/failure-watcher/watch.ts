// The watcher, from its start to its removal. Helm has no hook for a failure, so the pre hook leaves this behind.

import { isTrouble, type Report, type StepReport } from '../change/report.ts';
import { checkPermissions } from '../engine/preflight/permissions.ts';
import type { Runtime } from '../engine/session.ts';
import { plainTask, type RunSpec, type Task } from '../engine/task.ts';
import { sleep } from '../kube/api.ts';
import { concurrently } from '../kube/concurrently.ts';
import { unlessForbidden } from '../kube/status.ts';
import type { Scope } from '../resources/scope.ts';
import { Failure, messageOf, Refusal } from '../util/errors.ts';
import { limit } from '../util/signals.ts';
import { awaitEnding, type Ending, isSameRecord } from './ending.ts';
import { findUnsuccessful } from './live-hooks.ts';
import { deleteInOrder, findParts, type Part, removeParts, setOwners } from './own-objects.ts';
import { earlierNames, rolloutName, type Watcher, watchingRules } from './permissions.ts';
import { findRecords, readSummary, storeOf } from './records.ts';
import { checkNotReplaced, Replaced, readState, saveState, type Watch } from './state.ts';

export interface Assignment {
  watcher: Watcher;
  abandonAfterMs: number;
  /** A step on `rollout` takes holds. Its Job is no hook, and may outlast Helm too. */
  awaitsRollout: boolean;
  /** The steps on `failure`, for a release that is at this revision. */
  jobAt(revision: number, failedMigration?: string): RunSpec;
  /** An ordinary run, with a fresh deadline. */
  run(spec: RunSpec): Promise<Report>;
}

type Context = Watch & Assignment & { runtime: Runtime };

type Aftermath = NonNullable<Scope['watched']>['afterwards'];

const RETRY_MS = 1000;
const CHECK_MS = 15_000;
/** Nobody else will release these holds or bring these objects back, so a step that fails to is tried again. */
const RESTORE = { attempts: 4, pauseMs: 5000 };

/** An outage of the API server may be the very reason why the upgrade fails, so no error ends the watch. */
async function keepTrying<T>({ log, stop }: Runtime, attempt: () => Promise<T>): Promise<T> {
  for (let failures = 1; ; failures++) {
    try {
      return await attempt();
    } catch (error) {
      if (stop.aborted || error instanceof Replaced) throw error;
      log.warn(`${messageOf(error)} Trying again.`);
      await sleep(RETRY_MS * Math.min(failures, 10), stop);
    }
  }
}

/** Finds out now, while the upgrade can still be stopped, whether it could do its work. Then it saves the answer. */
async function start(context: Context): Promise<void> {
  const { watcher, client, log, runtime } = context;
  const spec = context.jobAt(watcher.revision);
  const own = plainTask('watcher', spec, { decide: async () => ({}), rules: watchingRules(watcher) });
  const { obstacles } = await checkPermissions(runtime, { ...spec, tasks: [own, ...spec.tasks] });
  let problem = [...obstacles.values()].map(messageOf)[0];
  if (obstacles.has(own)) await saveState(context, { problem });

  const record = await storeOf(client, watcher).get(watcher.revision);
  if (!record) {
    log.warn(`Helm has no record of revision ${watcher.revision} in ${watcher.storageNamespace}, so nothing is run.`);
    return saveState(context, { done: true });
  }
  const summary = await readSummary(client, watcher, record).catch((error: unknown) => {
    if (!(error instanceof Refusal)) throw error;
    problem = error.message;
  });
  const hooks = [...(summary?.hooks ?? []), ...(context.awaitsRollout ? [`Job/${rolloutName(watcher)}`] : [])];
  // A retry that follows at once takes over the holds, and so the unproven migrations, of a watcher that has not acted.
  const name = earlierNames(watcher).at(-1);
  const previous = name ? (await readState(client, { ...watcher, name }))?.state : undefined;
  const unproven = (previous?.failed && !previous.done && previous.unproven) || {};
  const failedBefore = await findUnsuccessful(client, watcher.namespace, unproven);
  await saveState(context, { record: record.uid, driver: record.driver, hooks, unproven, failedBefore, problem });
}

/**
 * After each decision the records are read again, and the decision is dropped if Helm has begun something. A retry
 * writes its record before it takes any hold, so a decision that passes has seen none of the retry's holds. If the retry
 * takes one after that, the step's write meets a conflict, and so the step decides and checks again.
 */
function whileAtRest(task: Task, isAtRest: () => Promise<boolean>): Task {
  return {
    ...task,
    async decide(context) {
      const decision = await task.decide(context);
      if (await isAtRest()) return decision;
      throw new Failure('release-moved', 'Helm is at work on the release again. The step runs when that has ended.');
    },
  };
}

/** A restore that only waited in vain for readiness is not repeated: it would find nothing held, and report success. */
function mayStillHold({ status, objects }: StepReport): boolean {
  const failures = objects.filter(({ outcome }) => outcome === 'failed');
  return status === 'failed' && (failures.length === 0 || failures.some(({ reason }) => reason !== 'not-ready'));
}

/**
 * A release that is deployed again gets back all that was held, as after a rollback. If a retry has made it so, nothing
 * has failed any more, and the other steps do not run.
 */
function tasksFor({ recoveredBy }: Ending, tasks: Task[]): Task[] {
  if (!recoveredBy) return tasks;
  return tasks.flatMap((task): Task[] => {
    if (task.holds === 'releases') return [{ ...task, scope: { ...task.scope, event: 'post-rollback' } }];
    return recoveredBy === 'rollback' || isPuttingBack(task) ? [task] : [];
  });
}

/** What has become of the release. Somebody may have deleted the failed record, and then nothing has since that failure. */
async function aftermathOf({ client, watcher }: Watch, ending: Ending, since: string): Promise<Aftermath | 'retried'> {
  const { newest, rollbackFailed, recoveredBy } = ending;
  const last = newest ?? (await storeOf(client, watcher).get(Math.max(1, watcher.revision - 1)));
  if (!last || ['uninstalled', 'uninstalling'].includes(last.status)) return 'uninstalled';
  if (last.number < watcher.revision && Date.parse(last.createdAt) <= Date.parse(since)) return undefined;
  if (recoveredBy) return recoveredBy === 'retry' ? 'retried' : 'rolled-back';
  return rollbackFailed ? 'rollback-failed' : undefined;
}

const isPuttingBack = ({ repairs, holds }: Task): boolean => Boolean(repairs && !holds);

/** Runs the steps that are left, once. If some are still left, it says why: Helm has moved on, or something is held. */
async function runSteps(context: Context, ending: Ending): Promise<'moved' | 'held' | undefined> {
  const { watcher, state, client, runtime } = context;
  const { newest, failedMigration } = ending;
  async function isAtRest(): Promise<boolean> {
    // A run that is being stopped still releases holds, so this must outlast the stop.
    const reader = runtime.server().client(limit(undefined, CHECK_MS, "Helm's records could not be read in time."));
    return isSameRecord((await findRecords(reader, watcher, newest?.number)).at(-1), newest);
  }
  const { finished = [] } = state;
  const spec = context.jobAt(Math.max(newest?.number ?? 0, watcher.revision), failedMigration);
  const since = context.object.metadata.creationTimestamp ?? '';
  const afterwards = await keepTrying(runtime, () => aftermathOf(context, ending, since));
  const left = tasksFor(ending, spec.tasks).filter(({ scope }) => !finished.includes(scope.order));
  const watching = (task: Task): Task[] =>
    afterwards === 'retried'
      ? []
      : [{ ...task, scope: { ...task.scope, watched: { revision: watcher.revision, since, afterwards } } }];
  // What is put back is waited for, and may need what is still held, so it comes last.
  const tasks = [...left.filter((it) => !isPuttingBack(it)), ...left.filter(isPuttingBack).flatMap(watching)];
  if (tasks.length === 0) return undefined;
  const { steps } = await context.run({ ...spec, tasks: tasks.map((task) => whileAtRest(task, isAtRest)) });
  client.signal.throwIfAborted();

  const moved =
    steps.some(({ reason }) => reason === 'release-moved') ||
    (steps.some(isTrouble) && !(await keepTrying(runtime, isAtRest)));
  const reportOf = (task: Task): StepReport => steps[tasks.indexOf(task)] as StepReport;
  const held = tasks.filter((task) => task.repairs && mayStillHold(reportOf(task)));
  // The steps that a failed restore has kept from running get their turn with its next try.
  const haltedByRestore = tasks.every(
    (task) => held.includes(task) || task.continueOnError || !isTrouble(reportOf(task)),
  );
  const isLeft = (task: Task): boolean => {
    if (reportOf(task).status === 'not-run') return moved || haltedByRestore;
    return moved ? isTrouble(reportOf(task)) : held.includes(task);
  };
  const ended = tasks.filter((task) => !isLeft(task)).map(({ scope }) => scope.order);
  await keepTrying(runtime, () => saveState(context, { finished: [...finished, ...ended] }));
  if (ended.length === tasks.length) return undefined;
  return moved ? 'moved' : 'held';
}

async function follow(context: Context): Promise<void> {
  for (let attempts = 1; ; ) {
    const ending = await keepTrying(context.runtime, () => awaitEnding(context, context.abandonAfterMs));
    const left = ending && (await runSteps(context, ending));
    if (!left || (left === 'held' && attempts++ === RESTORE.attempts)) return;
    if (left === 'held') await sleep(RESTORE.pauseMs, context.client.signal);
  }
}

/** Removes the earlier watchers that never started. One that has started removes itself. */
async function removeUnstarted({ client, watcher, log }: Watch): Promise<void> {
  // The ConfigMap goes last, so that a removal that is cut short can be taken up again.
  const rank = ({ type }: Part): number => (type.kind === 'ReplicaSet' ? 0 : type.kind === 'ConfigMap' ? 2 : 1);
  await concurrently(earlierNames(watcher), async (name) => {
    const earlier = await readState(client, { ...watcher, name });
    if (!earlier || earlier.state.record) return;
    await deleteInOrder(client, await findParts(client, watcher.namespace, earlier.parts), rank);
    log.info(`removed ${name}, which never started`);
  }).catch((error: unknown) => {
    unlessForbidden(error);
    log.warn(`Earlier watchers may be left. ${messageOf(error)}`);
  });
}

/** `runtime.stop` has no deadline. When it ends, all is left as it is for the pod's replacement. */
export async function watchRelease(assignment: Assignment, runtime: Runtime): Promise<void> {
  const { watcher } = assignment;
  const { log, stop } = runtime;
  const client = runtime.server().client(stop);
  const saved = await keepTrying(runtime, () => readState(client, watcher));
  if (!saved) throw new Failure('not-found', `The ConfigMap ${watcher.namespace}/${watcher.name} does not exist.`);
  const { state } = saved;
  const context: Context = { ...assignment, ...saved, client, log, runtime };
  const ownParts = async (): Promise<Part[]> => {
    const parts = await findParts(client, watcher.namespace, saved.parts);
    await checkNotReplaced(context);
    return parts;
  };
  try {
    if (!state.record && !state.done) await keepTrying(runtime, () => start(context));
    await keepTrying(runtime, async () => setOwners(client, watcher.namespace, await ownParts()));
    if (!state.done) await follow({ ...context, watcher: { ...watcher, driver: state.driver } });
    await keepTrying(runtime, () => saveState(context, { done: true }));
    await keepTrying(runtime, () => removeUnstarted(context));
    // This sets the owners again, since the roles outside the namespace may not have been visible at the start.
    await keepTrying(runtime, async () => removeParts(client, watcher.namespace, await ownParts()));
    log.info('the watcher has removed itself');
  } catch (error) {
    if (!(error instanceof Replaced)) throw error;
    log.info('a new watcher has taken over this revision');
  }
}
