// The executor. It asks the action to decide, judges, writes, asks again while it must, and verifies.

import { pendingOf, refOfTarget } from '../../change/builders.ts';
import type { Change, Decision, PendingResource } from '../../change/change.ts';
import { isGuarded, takesHold } from '../../change/change.ts';
import type { StepReport } from '../../change/report.ts';
import { sleep } from '../../kube/api.ts';
import { controllerOf, describe, idOf } from '../../kube/objects.ts';
import { inProgress, isFailed } from '../../resources/conditions.ts';
import { keyOfStore } from '../../state/holds.ts';
import { pauseAfterConflict } from '../../state/store.ts';
import { formatDuration } from '../../util/duration.ts';
import { Failure, Interrupted } from '../../util/errors.ts';
import { limit } from '../../util/signals.ts';
import { listSome } from '../../util/text.ts';
import { type Assessment, assess } from '../assess.ts';
import { checkSecondServer } from '../preflight/permissions.ts';
import { createResults, failedResult, nameEach, type Trouble, troubleOf } from '../results.ts';
import { contextFor, type Execution, type Session } from '../session.ts';
import type { Task } from '../task.ts';
import { writeBatch } from './batch.ts';
import { createChangeNotifier } from './change-notifier.ts';
import { skippedByWhen } from './conditions.ts';
import { undeleted } from './deletions.ts';
import { awaitServer } from './second-server.ts';
import { createWaiter, type Waiter } from './waiting.ts';

/** A decision from the preflight that still stands, with the list that its context reads. */
export interface Preflighted {
  decision: Decision;
  assessment: Assessment;
  done: Change[];
}

/** What the preflight hands on to a step. */
export interface Foresight {
  /** Its decision, while no earlier step has outdated it. */
  preflighted?: Preflighted;
  /** Its API server was not up yet, so nothing of it has been checked. */
  unchecked?: boolean;
}

export interface Performed {
  report: StepReport;
  /** It wrote or waited, so what the preflight saw is out of date. */
  moved: boolean;
  /** The keys of the hold stores in which it took holds. */
  held?: string[];
}

/** Conflicts in a row, with nothing gained, before the step gives up. */
const MOST_CONFLICTS = 15;
/** After a step's timeout, the last look may take this long. */
const LAST_LOOK_MS = 3000;

const idOfChange = (change: Change): string => idOf(refOfTarget(change));
const isDeletion = ({ write, op }: Change): boolean => write?.verb === 'delete' || op === 'delete';

/** The signal for a step's requests. A timeout of 0 means one look, however long that takes. */
export function stepSignal({ timeoutMs }: Task, parent: AbortSignal): AbortSignal {
  return timeoutMs ? limit(parent, timeoutMs + LAST_LOOK_MS, `Timed out after ${formatDuration(timeoutMs)}.`) : parent;
}

/** Leaves out what the step has dealt with, and what has taken its place. */
function stillOpen(decision: Decision, done: Change[], failed: Set<string>, chosen: Set<string>): Decision {
  // Whatever bears a name that was just deleted is for the verification to judge; deleting it again would loop.
  const deleted = new Set(done.filter(isDeletion).map(idOfChange));
  const isClosed = (change: Change): boolean =>
    failed.has(idOfChange(change)) || (isDeletion(change) && deleted.has(idOfChange(change)));
  // Nor is what a controller has made since, under any name, in place of what was deleted.
  const isReplacement = (change: Change): boolean =>
    isDeletion(change) &&
    decision.next !== 'one-at-a-time' &&
    Boolean(controllerOf(change.object)) &&
    !chosen.has(change.object.metadata.uid);
  return { ...decision, changes: decision.changes?.filter((it) => !isClosed(it) && !isReplacement(it)) };
}

/** Decides and writes until nothing is left to do. It gives the last decision, unless a write failed. */
async function converge(
  execution: Execution,
  waiter: Waiter,
  preflighted?: Preflighted,
): Promise<Decision | undefined> {
  const { session, task, client, results, done } = execution;
  const failed = new Set<string>();
  let conflicts = 0;
  let chosen: Set<string> | undefined;
  for (let given = preflighted; ; given = undefined) {
    const decision = given?.decision ?? (await task.decide(contextFor(session, task, client, done)));
    chosen ??= new Set(decision.changes?.map(({ object }) => object.metadata.uid));
    const { vetoed, refusal, ready, pending, packs, warnings } =
      given?.assessment ??
      (await assess(client, task, stillOpen(decision, done, failed, chosen), {
        deletedSoFar: done.filter(isDeletion).length,
      }));
    results.add([...vetoed, ...(decision.findings ?? [])]);
    results.warn([...(decision.warnings ?? []), ...(warnings ?? [])]);
    if (refusal) throw refusal;

    const batch = pending.some(isFailed) ? [] : ready.slice(0, decision.next === 'one-at-a-time' ? 1 : undefined);
    if (batch.length > 0) {
      // What blocked the last attempt is the best known cause, should time run out during this one.
      const blocked = waiter.pendingResources.filter(({ reason }) => reason === 'webhook-down');
      waiter.pendingResources = [];
      const written = done.filter(({ write }) => write).length;
      const before = done.length;
      execution.batches++;
      const outcome = await writeBatch(execution, batch, packs, decision).finally(() => {
        if (!client.signal.aborted) return;
        const made = new Set(done.slice(before).map(idOfChange));
        waiter.pendingResources = blocked.filter((it) => !made.has(idOf(it)));
      });
      if (outcome.blocked.length > 0) waiter.pendingResources = outcome.blocked;
      client.signal.throwIfAborted();
      if (outcome.failures.some(isGuarded)) return undefined;
      for (const change of outcome.failures) failed.add(idOfChange(change));
      if (await waiter.pause(outcome.blocked)) continue;
      if (outcome.conflicts.length > 0 || batch.some(({ interim }) => interim)) {
        conflicts = done.filter(({ write }) => write).length > written ? 1 : conflicts + 1;
        await afterConflicts(execution, waiter, outcome.conflicts, conflicts);
        continue;
      }
      if (decision.next) continue;
    }
    if (!(await waiter.pause(pending))) return decision;
  }
}

/** Taking something away is given up after a while. Putting something back is tried for as long as there is time. */
async function afterConflicts({ client }: Execution, waiter: Waiter, changes: Change[], inARow: number): Promise<void> {
  if (inARow <= MOST_CONFLICTS) return pauseAfterConflict(inARow, client.signal);
  const why = 'changed every time between the decision and the write';
  if (changes.length > 0 && !changes.some(isGuarded)) {
    await waiter.pause(changes.map((change) => pendingOf(change, 'conflict', inProgress(`it has ${why}`))));
    return;
  }
  throw new Failure('conflict', `${listSome(changes.map(refOfTarget).map(describe))} ${why}.`);
}

async function verify(
  { client, done, results }: Execution,
  waiter: Waiter,
  decision: Decision,
): Promise<'mendable' | undefined> {
  const deletions = done.filter(isDeletion);
  async function look(): Promise<PendingResource[]> {
    const all = [...(await undeleted(client, deletions)), ...((await decision.verify?.(client, done)) ?? [])];
    results.warn(all.flatMap((it) => (it.excused ? `${nameEach([it])}.` : [])));
    return all.filter(({ excused }) => !excused);
  }
  if (deletions.length > 0 && decision.settleMs) await sleep(decision.settleMs, client.signal);
  while (await waiter.pause(await look()))
    if (waiter.pendingResources.some(({ mendable }) => mendable)) return 'mendable';
  return undefined;
}

/** `signal` ends the step's requests. Its waits also end when the run is stopped. */
export async function performStep(
  session: Session,
  task: Task,
  signal: AbortSignal,
  { preflighted, unchecked }: Foresight = {},
): Promise<Performed> {
  const server = session.server(task.kubeconfig);
  const notifier = createChangeNotifier(server);
  const client = notifier.noting(server.client(stepSignal(task, signal)));
  const results = createResults(task);
  const execution: Execution = { session, task, client, results, done: preflighted?.done ?? [], batches: 0 };
  const waiter = createWaiter(session, task, task.holds === 'releases' ? session.stop : client.signal, notifier);
  const performed = (trouble?: Trouble): Performed => ({
    report: results.report(trouble),
    moved: execution.batches > 0 || waiter.waited,
    held: [...new Set(execution.done.filter(takesHold).map(({ hold }) => keyOfStore(hold.store)))],
  });
  try {
    if (unchecked) {
      await awaitServer(session, task, waiter, client.signal);
      await checkSecondServer(session, task);
    }
    const skipped = await skippedByWhen(execution);
    if (skipped) return { ...performed(), report: skipped };
    let last = await converge(execution, waiter, preflighted);
    while (last && (await verify(execution, waiter, last))) last = await converge(execution, waiter);
    await last?.conclude?.(client, execution.done);
    return performed();
  } catch (error) {
    const trouble = troubleOf(error);
    const { pendingResources } = waiter;
    results.add(pendingResources.map(failedResult));
    const stopped = error instanceof Interrupted || error === client.signal.reason || error === session.stop.reason;
    const open = stopped ? results.report().objects.filter(({ outcome }) => outcome === 'failed') : [];
    const more =
      open.length > 0 ? ` ${pendingResources.length > 0 ? 'It was waiting for ' : ''}${nameEach(open)}.` : '';
    return performed({ ...trouble, message: trouble.message + more.replace(/\.\.$/, '.') });
  } finally {
    notifier.close();
  }
}
