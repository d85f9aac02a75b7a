// Writes one batch of approved changes in the order that loses nothing: backup, holds, objects, finished holds.

import { itemsIn, type Pack } from '../../backup/packs.ts';
import { isSaved } from '../../backup/saving.ts';
import { inOrder, pendingOf, refOfTarget, resultOf } from '../../change/builders.ts';
import {
  type Change,
  type Decision,
  type Finding,
  isGuarded,
  type PendingResource,
  takesHold,
} from '../../change/change.ts';
import { waiver } from '../../guards/guard.ts';
import { addHolder } from '../../holds/holders.ts';
import { confirmHolds, dropHolds, noteRewritten, type Recorded, recordHolds } from '../../holds/recording.ts';
import type { Client } from '../../kube/client.ts';
import { concurrently, groupBy } from '../../kube/concurrently.ts';
import { describe } from '../../kube/objects.ts';
import { isPassing, isTerminatingNamespace, isWebhookDown } from '../../kube/status.ts';
import { inProgress } from '../../resources/conditions.ts';
import { kindOf } from '../../resources/index.ts';
import type { Saved } from '../../state/backups.ts';
import { isOnCount, keyOfStore, placeOf } from '../../state/holds.ts';
import { messageOf, Refusal } from '../../util/errors.ts';
import { follow } from '../../util/signals.ts';
import { troubleOf } from '../results.ts';
import { bestEffortClient, type Execution } from '../session.ts';
import { isUnanswered, perform } from './write.ts';

/** What to throw when a backup that is required cannot be stored. Trouble that may pass is no refusal. */
export function backupError(error: unknown): unknown {
  if (isPassing(error) || isWebhookDown(error)) return error;
  const hint = `To go on with no undo, ${waiver('no-backup')}.`;
  return new Refusal('no-backup', `The backup cannot be stored. ${messageOf(error)}`, { hint, cause: error });
}

/** Stores what a batch is about to delete or overwrite. */
async function backUp(execution: Execution, changes: Change[], packs: Pack[]): Promise<void> {
  const { session, task, client, results } = execution;
  if (packs.length === 0) return;
  const required = task.backups === 'required';
  const home = required ? session.server().client(client.signal) : bestEffortClient(execution);
  try {
    await session.journal.backUp(home, packs);
  } catch (error) {
    if (client.signal.aborted) throw error;
    if (required) throw backupError(error);
    // Helm prints the log, and other kinds of object may hold what must not be printed.
    const logs = changes.some(({ type }) => kindOf(type).loggable);
    const instead = logs ? ', so the log describes the objects' : '';
    results.warn([`The backup could not be stored first${instead}. ${messageOf(error)}`]);
    for (const { text } of logs ? packs.flatMap(itemsIn) : []) {
      const backup: Saved = JSON.parse(text);
      if (kindOf(backup).loggable && 'deleted' in backup) session.emit({ type: 'unsaved', task, backup });
    }
  }
}

/** What became of a change. One is pending if an admission webhook that is not up has kept it from being written. */
type WriteResult = 'done' | 'skipped' | 'conflict' | 'failed' | PendingResource;

type BatchResult = Record<Exclude<WriteResult, object>, Change[]> & { blocked: PendingResource[] };

/** A write in flight gets this long after a stop, so that its outcome is known. */
const IN_FLIGHT_MS = 4000;

const blockedBy = (change: Change, error: unknown): PendingResource =>
  pendingOf(change, 'webhook-down', inProgress(messageOf(error)));

export const inDyingNamespace = (change: Change): Finding => ({
  ...resultOf(change, 'kept', 'terminating', 'its namespace is being deleted'),
  surprising: true,
});

function failed({ results }: Execution, change: Change, error: unknown, message = messageOf(error)): WriteResult {
  if (isWebhookDown(error)) return blockedBy(change, error);
  const { status, reason } = troubleOf(error);
  results.add([resultOf(change, status, reason, message)]);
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
    const doubt = unanswered ? ' The change may still have been made.' : '';
    return failed(execution, change, written.error, messageOf(written.error) + doubt);
  }
  if (written.result === 'conflict') return 'conflict';
  if (written.result === 'gone') {
    results.add([resultOf(change, 'absent', 'not-found', 'it had already gone')]);
    return 'done';
  }
  if (change.interim) return 'done';
  if (change.hold) session.halfHeld.delete(change.object.metadata.uid);
  const [{ remark }, name] = [written, describe(refOfTarget(change))];
  results.record(
    remark ? { ...change, message: `${change.message}; ${remark}`, warning: `${name}: ${remark}.` } : change,
  );
  done.push(change);
  session.emit({ type: 'changed', task, change, uid: written.uid ?? change.object.metadata.uid });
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
  return failed(execution, change, error, `${what}. ${messageOf(error)}`);
}

/** Remembers where holds are about to be taken, for this run's own failure and for `undo`. */
async function noteHolds(execution: Execution, changes: Change[]): Promise<void> {
  const { session, task, results } = execution;
  const { kubeconfig } = task;
  const added = changes.filter(takesHold).filter(({ hold }) => {
    const entry = hold.hold.holders.findLast(({ run }) => run === session.run);
    return entry && addHolder(session.held, { ...placeOf(hold.store), kubeconfig }, entry);
  });
  if (added.length === 0) return;
  await session.journal.noteHolds(bestEffortClient(execution), [...session.held]).catch((error: unknown) => {
    results.warn([`"undo" may not find these holds; "restore" will. ${messageOf(error)}`]);
  });
}

const putsBack = ({ op }: Change): boolean => op === 'release' || op === 'revert';

export async function writeBatch(
  execution: Execution,
  changes: Change[],
  packs: Pack[],
  decision: Decision,
): Promise<BatchResult> {
  const { session, task, client } = execution;
  const outcome: BatchResult = { done: [], skipped: [], conflict: [], failed: [], blocked: [] };
  session.emit({ type: 'writing', task, count: changes.filter(({ interim }) => !interim).flatMap(inOrder).length });
  try {
    await backUp(execution, changes, packs);
  } catch (error) {
    if (!isWebhookDown(error)) throw error;
    return { ...outcome, blocked: changes.map((change) => blockedBy(change, error)) };
  }
  if (decision.stillValid && !(await decision.stillValid(client))) return { ...outcome, conflict: changes };
  await noteHolds(execution, changes);
  client.signal.throwIfAborted();

  const lasting = session.server(task.kubeconfig).client(follow(client.signal, IN_FLIGHT_MS).signal);
  const writer = task.holds === 'releases' ? client : lasting;
  for (const { hold } of changes) if (hold?.allOrNothing) session.halfHeld.add(hold.hold.uid);
  const recorded = await recordHolds(writer, changes);
  // A new hold's warning is about the record that it has replaced, which a second decision would no longer see.
  const taken = changes.filter(takesHold).filter(({ hold }) => recorded.stored.has(keyOfStore(hold.store)));
  execution.results.warn(taken.flatMap(({ warning }) => warning ?? []));
  const stages = [...groupBy(changes, ({ stage = 0 }) => stage)].sort(([a], [b]) => a - b);
  for (const [, stage] of stages) {
    // What has met a conflict is decided again, and must still come first. But nothing that is put back waits for it.
    const due = outcome.conflict.length > 0 ? stage.filter(putsBack) : stage;
    await concurrently(due, async (change) => {
      // After a failure nothing more is taken away, but everything that can be is still put back.
      if (client.signal.aborted || (isGuarded(change) && outcome.failed.length + outcome.blocked.length > 0)) return;
      const result = await writeIfRecorded(execution, writer, change, recorded);
      if (typeof result === 'object') outcome.blocked.push(result);
      else outcome[result].push(change);
    });
  }
  await confirmHolds(writer, recorded, outcome.done, session.run);
  await dropHolds(client, recorded, outcome.done, session.unsettled);
  return outcome;
}
