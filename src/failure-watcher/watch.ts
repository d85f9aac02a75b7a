// The watcher, from its start to its removal. Helm has no hook for a failure, so the pre hook leaves this behind.
import { isTrouble, type Report, type StepReport } from '../change/report.ts';
import { checkPermissions } from '../engine/preflight/permissions.ts';
import type { Runtime } from '../engine/session.ts';
import { plainTask, type RunSpec, type Task } from '../engine/task.ts';
import { sleep } from '../kube/api.ts';
import { hasStatus } from '../kube/status.ts';
import { Failure, messageOf, Refusal } from '../util/errors.ts';
import { limit } from '../util/signals.ts';
import { awaitEnding, isSameRecord, type Rest, type Watching } from './ending.ts';
import { findUnsuccessful } from './live-hooks.ts';
import { Replaced, readNote, remember } from './note.ts';
import { earlierNames, rolloutName, type Watcher, watchingRules } from './permissions.ts';
import { NO_ROOM } from './quota.ts';
import type { Unproven } from './recorded-hooks.ts';
import { findRecords, getRecord, readSummary } from './records.ts';
import { adoptOwn, removeSelf, removeUnstarted } from './removal.ts';

export interface Assignment {
  watcher: Watcher;
  abandonAfterMs: number;
  /** A step on `rollout` takes holds. Its Job is no hook, and may outlast Helm too. */
  awaitsRollout: boolean;
  /** The steps on `failure`, for a release that is at this revision. */
  jobAt(revision: number, failedMigration?: string): RunSpec;
  /** An ordinary run, with a fresh deadline. */
  run(job: RunSpec): Promise<Report>;
}

const RETRY_MS = 1000;
const CHECK_MS = 15_000;
/** Nobody else will release these holds, so a release that fails is tried again. */
const RELEASE = { attempts: 4, pauseMs: 5000 };

/** An outage of the API server may be the very reason why the upgrade fails, so no error ends the watch. */
async function persist<T>({ log, stop }: Runtime, attempt: () => Promise<T>): Promise<T> {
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

/** A retry that follows at once takes over the holds, and so the doubts, of a watcher that has not acted yet. */
async function inheritedDoubts({ watcher, client }: Watching): Promise<Unproven> {
  const names = earlierNames(watcher).slice(-1);
  const [note] = await Promise.all(names.map((name) => readNote(client, { ...watcher, name })));
  return (note?.memory.failed && !note.memory.done && note.memory.unproven) || {};
}

/** Finds out now, while the upgrade can still be stopped, whether it could do its work. Then it says so in its note. */
async function start(watching: Watching, assignment: Assignment, runtime: Runtime): Promise<void> {
  const { watcher, note, client, log } = watching;
  const job = assignment.jobAt(watcher.revision);
  const own = plainTask('watcher', job, { decide: async () => ({}), rules: watchingRules(watcher) });
  const { obstacles } = await checkPermissions(runtime, { ...job, tasks: [own, ...job.tasks] });
  let problem = [...obstacles.values()].map(messageOf)[0];
  if (obstacles.has(own)) await remember(client, watcher, note, { problem });

  const record = await getRecord(client, watcher, watcher.revision);
  if (!record) {
    log.warn(`Helm has no record of revision ${watcher.revision} in ${watcher.storageNamespace}, so nothing is run.`);
    return remember(client, watcher, note, { done: true });
  }
  const summary = await readSummary(client, watcher, record).catch((error: unknown) => {
    if (!(error instanceof Refusal)) throw error;
    problem = error.message;
  });
  const hooks = [...(summary?.hooks ?? []), ...(assignment.awaitsRollout ? [`Job/${rolloutName(watcher)}`] : [])];
  const unproven = await inheritedDoubts(watching);
  const failedBefore = await findUnsuccessful(client, watcher.namespace, unproven);
  const { uid, driver } = record;
  await remember(client, watcher, note, { record: uid, driver, hooks, unproven, failedBefore, problem });
}

/**
 * Each decision is followed by a look at the records, and is dropped if Helm has begun something. A retry's record comes
 * before its claims, so a decision that passes has read none of them. If the retry claims a hold after that, the write
 * meets a conflict, and the step decides, and so looks, again.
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

/** Waiting for readiness again would find nothing held, and call that a success. */
function mayStillHold({ status, objects }: StepReport): boolean {
  const failures = objects.filter(({ outcome }) => outcome === 'failed');
  return status === 'failed' && (failures.length === 0 || failures.some(({ reason }) => reason !== 'not-ready'));
}

/**
 * A release that is deployed again gets back all that was held, as after a rollback. If a retry has made it so, nothing
 * has failed any more, and the other steps have no occasion.
 */
function tasksFor({ recoveredBy }: Rest, tasks: Task[]): Task[] {
  if (!recoveredBy) return tasks;
  return tasks.flatMap((task): Task[] => {
    if (task.holds === 'releases') return [{ ...task, scope: { ...task.scope, event: 'post-rollback' } }];
    return recoveredBy === 'rollback' ? [task] : [];
  });
}

/** Runs the steps that are left, once. It says why some are still left, if any are. */
async function runSteps(
  { watcher, note, client }: Watching,
  { jobAt, run }: Assignment,
  runtime: Runtime,
  rest: Rest,
): Promise<'moved' | 'held' | undefined> {
  const { newest, failedMigration } = rest;
  async function isAtRest(): Promise<boolean> {
    // A run that is being stopped still releases holds, so this must outlast the stop.
    const reader = runtime.server().client(limit(undefined, CHECK_MS, "Helm's records could not be read in time."));
    return isSameRecord((await findRecords(reader, watcher, newest?.number)).at(-1), newest);
  }
  const { finished = [] } = note.memory;
  const job = jobAt(Math.max(newest?.number ?? 0, watcher.revision), failedMigration);
  const tasks = tasksFor(rest, job.tasks).filter(({ scope }) => !finished.includes(scope.order));
  if (tasks.length === 0) return undefined;
  const { steps } = await run({ ...job, tasks: tasks.map((task) => whileAtRest(task, isAtRest)) });
  client.signal.throwIfAborted();

  const moved =
    steps.some(({ reason }) => reason === 'release-moved') ||
    (steps.some(isTrouble) && !(await persist(runtime, isAtRest)));
  const held = tasks.filter((task, index) => task.holds === 'releases' && mayStillHold(steps[index] as StepReport));
  // What a restore has halted gets its turn with that restore's next try.
  const haltedByRestore = tasks.every(
    (task, index) => held.includes(task) || task.continueOnError || !isTrouble(steps[index] as StepReport),
  );
  const left = tasks.filter((task, index) => {
    const report = steps[index] as StepReport;
    if (moved) return isTrouble(report) || report.status === 'not-run';
    return held.includes(task) || (report.status === 'not-run' && haltedByRestore);
  });
  const ended = tasks.filter((task) => !left.includes(task)).map(({ scope }) => scope.order);
  await persist(runtime, () => remember(client, watcher, note, { finished: [...finished, ...ended] }));
  if (left.length === 0) return undefined;
  return moved ? 'moved' : 'held';
}

async function follow(watching: Watching, assignment: Assignment, runtime: Runtime): Promise<void> {
  const { watcher, log, client } = watching;
  for (let attempts = 1; ; ) {
    const ending = await persist(runtime, () => awaitEnding(watching));
    if (ending.kind === 'succeeded') return log.info(`revision ${watcher.revision} has succeeded`);
    if (ending.kind === 'in-the-way') return log.warn(NO_ROOM);
    if (ending.kind === 'out-of-reach')
      return log.warn('The release has moved on further than this watcher can see. Nothing is run.');
    log.info(`revision ${watcher.revision} did not succeed, and the release is at rest`);
    const left = await runSteps(watching, assignment, runtime, ending);
    if (!left || (left === 'held' && attempts++ === RELEASE.attempts)) return;
    if (left === 'held') await sleep(RELEASE.pauseMs, client.signal);
  }
}

/** `runtime.stop` has no deadline. When it ends, all is left as it is for the pod's replacement. */
export async function watchRelease(assignment: Assignment, runtime: Runtime): Promise<void> {
  const { watcher, abandonAfterMs } = assignment;
  const { log, stop } = runtime;
  const client = runtime.server().client(stop);
  const note = await persist(runtime, () => readNote(client, watcher));
  if (!note) throw new Failure('not-found', `The ConfigMap ${watcher.namespace}/${watcher.name} does not exist.`);
  const watching: Watching = { watcher, note, client, log, abandonAfterMs };
  try {
    if (!note.memory.record && !note.memory.done) await persist(runtime, () => start(watching, assignment, runtime));
    await persist(runtime, () => adoptOwn(client, watcher, note));
    if (!note.memory.done)
      await follow({ ...watching, watcher: { ...watcher, driver: note.memory.driver } }, assignment, runtime);
    await persist(runtime, async () => {
      await remember(client, watcher, note, { done: true });
      const removed = await removeUnstarted(client, watcher).catch((error: unknown) => {
        if (!hasStatus(error, 403)) throw error;
        log.warn(`Earlier watchers may be left. ${messageOf(error)}`);
      });
      for (const name of removed ?? []) log.info(`removed ${name}, which never started`);
    });
    // Only now is it certain that the roles outside the namespace had become visible, and so have their owners.
    await persist(runtime, () => adoptOwn(client, watcher, note));
    await persist(runtime, () => removeSelf(client, watcher, note));
    log.info('the watcher has removed itself');
  } catch (error) {
    if (!(error instanceof Replaced)) throw error;
    log.info('a new watcher has taken over this revision');
  }
}
