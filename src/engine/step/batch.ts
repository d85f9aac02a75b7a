// Writes one batch of approved changes in the order that loses nothing: backup, holds, objects, finished holds.

import type { Pack } from '../../backup/packs.ts';
import { isSaved } from '../../backup/saving.ts';
import { pendingOf, refOfTarget, resultOf } from '../../change/builders.ts';
import type { Change, Decision, Finding, PendingResource } from '../../change/change.ts';
import { isGuarded, takesHold } from '../../change/change.ts';
import { confirmHolds, dropHolds, noteRewritten, type Recorded, recordHolds } from '../../holds/recording.ts';
import { addHolder } from '../../holds/taken.ts';
import type { Client } from '../../kube/client.ts';
import { concurrently, groupBy } from '../../kube/concurrently.ts';
import { describe } from '../../kube/objects.ts';
import { isTerminatingNamespace, isWebhookDown } from '../../kube/status.ts';
import { inProgress } from '../../resources/conditions.ts';
import { isOnCount, keyOfStore, placeOf } from '../../state/holds.ts';
import { messageOf } from '../../util/errors.ts';
import { follow } from '../../util/signals.ts';
import { troubleOf } from '../results.ts';
import { bestEffortClient, type Execution } from '../session.ts';
import { backUp } from './backup.ts';
import { isUnanswered, perform } from './write.ts';

export interface BatchResult {
  conflicts: Change[];
  failures: Change[];
  /** What an admission webhook that is not up has kept from being written. */
  blocked: PendingResource[];
}

/** A write in flight gets this long after a stop, so that its outcome is known. */
const IN_FLIGHT_MS = 4000;

type WriteResult = 'done' | 'skipped' | 'conflict' | 'failed' | PendingResource;

const blockedBy = (change: Change, error: unknown): PendingResource =>
  pendingOf(change, 'webhook-down', inProgress(messageOf(error)));

export const inDyingNamespace = (change: Change): Finding => ({
  ...resultOf(change, 'kept', 'terminating', 'its namespace is being deleted'),
  surprising: true,
});

function failed(
  { results }: Execution,
  change: Change,
  error: unknown,
  explain: (cause: string) => string,
): WriteResult {
  if (isWebhookDown(error)) return blockedBy(change, error);
  const { status, reason, message } = troubleOf(error);
  results.add([resultOf(change, status, reason, explain(message))]);
  return 'failed';
}

async function writeOne(execution: Execution, writer: Client, change: Change): Promise<WriteResult> {
  const { session, task, client, results, done } = execution;
  const written = await perform(writer, change, client.signal);
  const landed = written.result === 'failed' ? written.landed : written.result === 'done' ? 'yes' : 'no';
  if (task.backups && isSaved(change)) {
    if (landed !== 'no') session.journal.backupUsed(change, task.scope.order);
    else if (written.result === 'failed') session.journal.backupUnused(change, task.scope.order);
  }
  if (written.result === 'failed') {
    const unanswered = landed === 'maybe' && isUnanswered(written.error);
    if (unanswered && takesHold(change)) session.unsettled.add(change.object.metadata.uid);
    // Without the note, a later release still warns with the recorded count.
    if (written.rewritten && change.hold)
      await noteRewritten(writer, change.hold, change.write, written.rewritten).catch(() => {});
    return failed(execution, change, written.error, (cause) =>
      unanswered ? `${cause} The change may still have been made.` : cause,
    );
  }
  if (written.result !== 'done') {
    if (written.result === 'conflict') return 'conflict';
    results.add([resultOf(change, 'absent', 'not-found', 'it had already gone')]);
    return 'done';
  }
  if (change.interim) return 'done';
  if (change.hold) session.halfHeld.delete(change.object.metadata.uid);
  const { remark } = written;
  results.record(
    remark
      ? { ...change, message: `${change.message}; ${remark}`, warning: `${describe(refOfTarget(change))}: ${remark}.` }
      : change,
  );
  done.push(change);
  if (change.write)
    session.log.info({ step: task.name, reason: change.reason }, `${change.outcome} ${describe(refOfTarget(change))}`);
  return 'done';
}

async function writeInOrder(execution: Execution, writer: Client, change: Change): Promise<WriteResult> {
  const before = change.first ? await writeOne(execution, writer, change.first) : 'done';
  return before === 'done' ? writeOne(execution, writer, change) : before;
}

/** Writes a change, provided that its hold has been recorded. */
async function writeIfRecorded(
  execution: Execution,
  writer: Client,
  change: Change,
  { stored, rejected }: Recorded,
): Promise<WriteResult> {
  const { hold, op, write } = change;
  if (!hold || stored.has(keyOfStore(hold.store))) return writeInOrder(execution, writer, change);
  const { error, frozen } = rejected.get(keyOfStore(hold.store)) ?? {};
  if (!error) return 'conflict';
  if (takesHold(change) && isTerminatingNamespace(error) && change.object.metadata.namespace) {
    execution.results.add([inDyingNamespace(change)]);
    return 'skipped';
  }
  // The workload may be the very webhook server whose absence blocks the hold store.
  const result = frozen && write && op === 'release' ? await writeInOrder(execution, writer, change) : undefined;
  if (result && result !== 'done') return result;
  const what = result
    ? `${isOnCount(hold.hold) ? 'its count is' : 'its fields are'} back, but its hold is not cleared; restore again`
    : 'its hold is as it was';
  return failed(execution, change, error, (cause) => `${what}. ${cause}`);
}

/** Remembers where holds are about to be taken, for this run's own failure and for `undo`. */
async function noteHolds(execution: Execution, changes: Change[]): Promise<void> {
  const { session, task, results } = execution;
  const { kubeconfig } = task;
  const added = changes.filter(takesHold).filter(({ hold }) => {
    const claim = hold.hold.holders.findLast(({ run }) => run === session.run);
    return claim && addHolder(session.held, { ...placeOf(hold.store), kubeconfig }, claim);
  });
  if (added.length === 0) return;
  await session.journal.noteHolds(bestEffortClient(execution), [...session.held]).catch((error: unknown) => {
    results.warn([`"undo" may not find these holds; "restore" will. ${messageOf(error)}`]);
  });
}

export async function writeBatch(
  execution: Execution,
  changes: Change[],
  packs: Pack[],
  decision: Decision,
): Promise<BatchResult> {
  const { session, task, client } = execution;
  try {
    await backUp(execution, changes, packs);
  } catch (error) {
    if (!isWebhookDown(error)) throw error;
    return { conflicts: [], failures: [], blocked: changes.map((change) => blockedBy(change, error)) };
  }
  if (decision.stillValid && !(await decision.stillValid(client)))
    return { conflicts: changes, failures: [], blocked: [] };
  await noteHolds(execution, changes);
  client.signal.throwIfAborted();

  const writer =
    task.holds === 'releases'
      ? client
      : session.server(task.kubeconfig).client(follow(client.signal, IN_FLIGHT_MS).signal);
  for (const { hold } of changes) if (hold?.allOrNothing) session.halfHeld.add(hold.hold.uid);
  const recorded = await recordHolds(writer, changes);
  const outcome: BatchResult = { conflicts: [], failures: [], blocked: [] };
  const finished: Change[] = [];
  const stages = [...groupBy(changes, ({ stage = 0 }) => stage)].sort(([a], [b]) => a - b);
  for (const [, stage] of stages) {
    await concurrently(stage, async (change) => {
      // After a failure nothing more is taken away, but everything that can be is still put back.
      if (client.signal.aborted || (isGuarded(change) && outcome.failures.length + outcome.blocked.length > 0)) return;
      const result = await writeIfRecorded(execution, writer, change, recorded);
      if (typeof result === 'object') outcome.blocked.push(result);
      else
        ({ done: finished, conflict: outcome.conflicts, failed: outcome.failures, skipped: [] as Change[] })[
          result
        ].push(change);
    });
  }
  await confirmHolds(writer, finished, session.run);
  await dropHolds(client, recorded, finished, session.unsettled);
  return outcome;
}
