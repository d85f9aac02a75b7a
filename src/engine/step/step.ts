// The executor. It asks the action to decide, judges, writes, asks again while it must, and verifies.

import { idOfChange, pendingOf, refOfTarget } from '../../change/builders.ts';
import { type Change, type Decision, isGuarded, type PendingResource } from '../../change/change.ts';
import type { StepReport } from '../../change/report.ts';
import { deletedOwnerOf } from '../../change/writes/delete.ts';
import { STOP_ITS_CONTROLLER } from '../../holds/restore.ts';
import { sleep } from '../../kube/api.ts';
import { addressOf, type Reader } from '../../kube/client.ts';
import { concurrently, groupBy } from '../../kube/concurrently.ts';
import { withoutOwners } from '../../kube/deleted-owners.ts';
import { controllerOf, describe, idOf, type KubeObject, nameManagers, refOf } from '../../kube/objects.ts';
import { createSnapshot } from '../../kube/snapshot.ts';
import { inProgress, isFailed, lingering } from '../../resources/conditions.ts';
import { diagnose } from '../../resources/diagnosis.ts';
import { kindOf } from '../../resources/index.ts';
import { pauseAfterConflict } from '../../state/store.ts';
import { Failure, Interrupted } from '../../util/errors.ts';
import { follow, limit } from '../../util/signals.ts';
import { listSome } from '../../util/text.ts';
import { type Assessment, assess } from '../assess.ts';
import { noteOnEvents } from '../kubernetes-events.ts';
import { checkSecondServer } from '../preflight/permissions.ts';
import { createResults, failedResult, nameEach, troubleOf } from '../results.ts';
import { contextFor, type Execution, type Session, stepClient } from '../session.ts';
import type { Task } from '../task.ts';
import { skippedByWhen } from '../when.ts';
import { writeBatch } from './batch.ts';
import { createChangeNotifier } from './change-notifier.ts';
import { awaitServer, createWaiter, type Waiter } from './waiting.ts';

/** What the preflight hands on to a step. */
export interface Foresight {
  /** Its decision, while no earlier step has outdated it. */
  preflighted?: { decision: Decision; assessment: Assessment };
  /** The list to note its changes in, which that decision's context reads. */
  done?: Change[];
  /** Its API server was not up yet, so nothing of it has been checked. */
  unchecked?: boolean;
}

/** Conflicts in a row, with nothing gained, before the step gives up. */
const MOST_CONFLICTS = 15;

const isDeletion = ({ write, op }: Change): boolean => write?.verb === 'delete' || op === 'delete';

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
async function converge(execution: Execution, waiter: Waiter, preflighted?: Foresight['preflighted']) {
  const { session, task, client, results, done } = execution;
  const failed = new Set<string>();
  let conflicts = 0;
  let chosen: Set<string> | undefined;
  // The guards of a step that deletes list much of what its action has just listed.
  const snapshot = createSnapshot('metadata lists');
  const reader = withoutOwners(task.backups ? snapshot.over(client) : client, session.deleted);
  for (let given = preflighted; ; given = undefined) {
    snapshot.renew();
    const decision = given?.decision ?? (await task.decide(contextFor(session, task, reader, done)));
    chosen ??= new Set(decision.changes?.map(({ object }) => object.metadata.uid));
    const open = stillOpen(decision, done, failed, chosen);
    const { vetoed, refusal, ready, pending, packs, warnings } =
      given?.assessment ?? (await assess(reader, task, open, { client, deleted: done.filter(isDeletion) }));
    snapshot.end();
    results.add([...vetoed, ...(decision.findings ?? [])]);
    results.warn([...(decision.warnings ?? []), ...warnings]);
    if (refusal) throw refusal;

    const batch = pending.some(isFailed) ? [] : ready.slice(0, decision.next === 'one-at-a-time' ? 1 : undefined);
    if (batch.length > 0) {
      // What blocked the last attempt is the best known cause, should time run out during this one.
      const blocked = waiter.pending.filter(({ reason }) => reason === 'webhook-down');
      waiter.pending = [];
      const before = done.length;
      session.moved = true;
      const outcome = await writeBatch(execution, batch, packs, decision).finally(() => {
        if (!client.signal.aborted) return;
        const made = new Set(done.slice(before).map(idOfChange));
        waiter.pending = blocked.filter((it) => !made.has(idOf(it)));
      });
      if (outcome.blocked.length > 0) waiter.pending = outcome.blocked;
      client.signal.throwIfAborted();
      if (outcome.failed.some(isGuarded)) return undefined;
      for (const change of outcome.failed) failed.add(idOfChange(change));
      if (await waiter.pause(outcome.blocked)) continue;
      if (outcome.conflict.length > 0 || batch.some(({ interim }) => interim)) {
        conflicts = done.slice(before).some(({ write }) => write) ? 1 : conflicts + 1;
        await afterConflicts(execution, waiter, outcome.conflict, conflicts);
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

/** Up to this many objects are read one by one, which spares a list of all their neighbours. */
const FEW = 16;

/** Gone means that this UID is gone, and that nothing has taken its name. */
function remainsOf(change: Change, live: KubeObject | undefined): PendingResource | undefined {
  if (!live) return undefined;
  if (live.metadata.uid === change.object.metadata.uid)
    return pendingOf(change, 'still-present', inProgress(lingering(live)));
  if (kindOf(change.type).replaceable) return undefined;
  const why = `it was deleted, and re-created by ${nameManagers(live.metadata.managedFields)}; ${STOP_ITS_CONTROLLER}`;
  return pendingOf(change, 're-created', { status: 'Failed', message: why });
}

/** Which of these deleted objects, all of one type, are not gone. */
async function undeleted(reader: Reader, changes: [Change, ...Change[]]): Promise<PendingResource[]> {
  const [{ type, object, found }] = changes;
  if (changes.length <= FEW || found?.byName) {
    const look = async (change: Change) =>
      remainsOf(change, await reader.get(addressOf(type, change.object), { metadataOnly: true })) ?? [];
    return (await concurrently(changes, look)).flat();
  }
  const byId = new Map(changes.map((change) => [idOfChange(change), change]));
  const namespace = found?.acrossNamespaces ? undefined : object.metadata.namespace;
  return reader.list(type, { namespace, metadataOnly: true }, (live) => {
    const change = byId.get(idOf(refOf(type, live)));
    return change && remainsOf(change, live);
  });
}

/** Waits until the writes have had their effect. False if the action has more to do first. */
async function verify(execution: Execution, waiter: Waiter, decision: Decision): Promise<boolean> {
  const { session, task, client, done, results } = execution;
  session.emit({ type: 'verifying', task });
  // What the step itself has brought back under the same name is meant to be there.
  const broughtBack = new Set(done.filter(({ write }) => write?.verb === 'create').map(idOfChange));
  const deletions = done.filter((it) => isDeletion(it) && !broughtBack.has(idOfChange(it)));
  const byType = [...groupBy(deletions, ({ type }) => type.resource).values()];
  async function look(): Promise<PendingResource[]> {
    const left = await Promise.all(byType.map((changes) => undeleted(client, changes)));
    const all = [...left.flat(), ...((await decision.verify?.(client, done)) ?? [])];
    results.warn(all.flatMap((it) => (it.excused ? `${nameEach([it])}.` : [])));
    return all.filter(({ excused }) => !excused);
  }
  if (deletions.length > 0 && decision.settleMs) await sleep(decision.settleMs, client.signal);
  while (await waiter.pause(await look())) if (waiter.pending.some(({ mendable }) => mendable)) return false;
  return true;
}

/** Only the first few objects are looked into. After a stop, the time that is left is needed to release holds. */
const DIAGNOSIS = { objects: 3, ms: 10_000, afterStopMs: 2000 };

/** Adds to what a failed step was waiting for why it is not ready. */
async function withCauses({ session, task }: Execution, pending: PendingResource[], error: unknown) {
  const unready = pending.filter(({ reason }) => reason === 'not-ready' || reason === 'not-completed');
  if (unready.length === 0 || troubleOf(error).reason === 'terminated') return pending;
  const [until, ms] = session.stop.aborted
    ? [session.tidying, DIAGNOSIS.afterStopMs]
    : [follow(session.stop, DIAGNOSIS.afterStopMs).signal, DIAGNOSIS.ms];
  const reader = session.server(task.kubeconfig).client(limit(until, ms, 'It took too long.'));
  const causeOf = async (it: PendingResource) => [it, await diagnose(reader, it).catch(() => undefined)] as const;
  const causes = new Map(await concurrently(unready.slice(0, DIAGNOSIS.objects), causeOf));
  return pending.map((it) => (causes.get(it) ? { ...it, message: `${it.message}; ${causes.get(it)}` } : it));
}

/** `signal` ends the step's requests. Its waits also end when the run is stopped. */
export async function performStep(
  session: Session,
  task: Task,
  signal: AbortSignal,
  { preflighted, unchecked, done = [] }: Foresight = {},
): Promise<StepReport> {
  const notifier = createChangeNotifier(session.server(task.kubeconfig));
  const client = notifier.noting(stepClient(session, task, signal));
  const results = createResults(task);
  const execution: Execution = { session, task, client, results, done };
  const waiter = createWaiter(session, task, task.holds === 'releases' ? session.stop : client.signal, notifier);
  try {
    if (unchecked) {
      await awaitServer(session, task, waiter, client.signal);
      await checkSecondServer(session, task);
    }
    const skipped = await skippedByWhen(execution);
    if (skipped) return skipped;
    let last = await converge(execution, waiter, preflighted);
    while (last && !(await verify(execution, waiter, last))) last = await converge(execution, waiter);
    if (last) session.deleted = session.deleted.concat(done.flatMap((it) => deletedOwnerOf(it) ?? []));
    await last?.conclude?.(client, done);
    for (const target of last?.recreated ?? []) session.emit({ type: 're-created', task, target });
    const note = noteOnEvents(done);
    return { ...results.report(), ...(note && { note }) };
  } catch (error) {
    const pending = await withCauses(execution, waiter.pending, error);
    const trouble = troubleOf(error);
    // The error names the objects as they were, without their causes.
    trouble.message = trouble.message.replace(nameEach(waiter.pending), () => nameEach(pending));
    results.add(pending.map(failedResult));
    const stopped = error instanceof Interrupted || error === client.signal.reason || error === session.stop.reason;
    const open = stopped ? results.report().objects.filter(({ outcome }) => outcome === 'failed') : [];
    const more = open.length > 0 ? ` ${pending.length > 0 ? 'It was waiting for ' : ''}${nameEach(open)}.` : '';
    return results.report({ ...trouble, message: trouble.message + more.replace(/\.\.$/, '.') });
  } finally {
    session.moved ||= waiter.waited;
    notifier.close();
  }
}
