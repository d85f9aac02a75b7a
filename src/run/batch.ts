// Writes one batch of approved changes in the order that loses nothing: backup, holds, objects, finished holds.
import type { Change, Decision } from '../actions/action.ts';
import { resultOf } from '../actions/changes.ts';
import { messageOf, Refusal } from '../errors.ts';
import { waiver } from '../guards/guard.ts';
import { ApiError } from '../kube/api.ts';
import { type Client, isConflict } from '../kube/client.ts';
import { concurrently, groupBy } from '../kube/concurrently.ts';
import { describe } from '../kube/objects.ts';
import { packParts } from '../state/backups.ts';
import { applyEdits, dropReleased, HOLDS, type Ledger } from '../state/holds.ts';
import { save, update } from '../state/store.ts';
import { type Results, resultOfChange, troubleOf } from './results.ts';
import type { Session } from './session.ts';
import { follow, limit } from './signals.ts';
import type { Task } from './task.ts';
import { perform } from './write.ts';

/** One step while it runs. */
export interface Execution {
  session: Session;
  task: Task;
  client: Client;
  results: Results;
  done: Change[];
}

export interface BatchResult {
  conflicts: Change[];
  failures: Change[];
}

/** A write in flight gets this long after a stop, so that its outcome is known. */
const IN_FLIGHT_MS = 4000;
/** The limit on storing what the step can do without. A dead webhook may hold each attempt for 10 s. */
const BEST_EFFORT_MS = 5000;

export function backupRefusal(error: unknown): Refusal {
  return new Refusal(
    'no-backup',
    `The backup cannot be stored. ${messageOf(error)} To go on with no undo, ${waiver('no-backup')}.`,
  );
}

export const backupsOf = (changes: Change[]): string[] => changes.flatMap(({ backup }) => backup ?? []);

function bestEffortClient({ session, client }: Execution): Client {
  return session.server().client(limit(client.signal, BEST_EFFORT_MS, 'The API server did not take it in time.'));
}

async function backUp(execution: Execution, changes: Change[]): Promise<void> {
  const { session, task, client, results } = execution;
  const items = backupsOf(changes);
  if (items.length === 0) return;
  const required = task.backups === 'required';
  try {
    await session.journal.backUp(
      required ? session.server().client(client.signal) : bestEffortClient(execution),
      packParts(items, task.kubeconfig),
    );
  } catch (error) {
    client.signal.throwIfAborted();
    // A server in trouble may recover, so that is a failure. Anything else will be the same next time.
    if (required) throw isPassing(error) ? error : backupRefusal(error);
    results.warn([`The backup could not be stored first, so the objects are in the log. ${messageOf(error)}`]);
    for (const item of items) session.log.warn({ step: task.name, backup: JSON.parse(item) }, 'backup');
  }
}

export function isPassing(error: unknown): boolean {
  const troubled = error instanceof ApiError && (error.status === 0 || error.status === 429 || error.status >= 500);
  return troubled && !error.message.includes('webhook');
}

/** Remembers where holds are about to be taken, for this run's own failure and for `undo`. */
async function noteHolds(execution: Execution, changes: Change[]): Promise<void> {
  const { session, task, results } = execution;
  const { kubeconfig } = task;
  const taking = changes.filter(({ hold, intent }) => hold && intent);
  const known = session.held.length;
  for (const [namespace = '', [{ found }]] of groupBy(taking, ({ object }) => object.metadata.namespace)) {
    const place = session.held.find((it) => it.namespace === namespace && it.kubeconfig === kubeconfig);
    if (place) place.mayList &&= !found?.byName;
    else session.held.push({ namespace, kubeconfig, mayList: !found?.byName });
  }
  if (session.held.length === known) return;
  const places = session.held.map(({ mayList: _, ...place }) => place);
  await session.journal.noteHolds(bestEffortClient(execution), places).catch((error: unknown) => {
    results.warn([`"undo" may not find these holds; "restore" will. ${messageOf(error)}`]);
  });
}

/** Stores each ledger's edits, unless it has changed since it was read. Those that were stored are returned. */
async function recordHolds(client: Client, changes: Change[]): Promise<Map<string, Ledger>> {
  const stored = new Map<string, Ledger>();
  const edits = changes.flatMap(({ hold }) => hold ?? []);
  await concurrently(
    groupBy(edits, ({ ledger }) => ledger.namespace),
    async ([namespace, own]) => {
      const [{ ledger }] = own;
      try {
        stored.set(namespace, await save(client, HOLDS, ledger, applyEdits(ledger.content, own)));
      } catch (error) {
        if (!isConflict(error)) throw error;
      }
    },
  );
  return stored;
}

async function dropHolds(
  { session, client }: Execution,
  ledgers: Map<string, Ledger>,
  finished: Change[],
): Promise<void> {
  // An interim change brings back the count alone, so its record still holds KEDA's earlier state.
  const settled = finished.filter(
    ({ hold, write, interim }) => hold?.hold.releasedBy && !interim && (write || !session.unsettled.has(hold.hold.uid)),
  );
  await concurrently(
    groupBy(settled, ({ hold }) => hold?.ledger.namespace ?? ''),
    async ([namespace, own]) => {
      const holds = own.flatMap(({ hold }) => hold?.hold ?? []);
      await update(client, HOLDS, ledgers.get(namespace) as Ledger, (content) => {
        const rest = dropReleased(content, holds);
        return rest.holds.length === content.holds.length ? undefined : rest;
      });
    },
  );
}

const isUnanswered = (error: unknown): boolean =>
  !(error instanceof ApiError) || error.status === 0 || error.status === 504;

async function writeOne(
  { session, task, results, done }: Execution,
  writer: Client,
  change: Change,
): Promise<keyof BatchResult | 'done'> {
  try {
    const written = await perform(writer, change);
    if (written === 'conflict') return 'conflicts';
    if (written === 'gone') {
      results.add([resultOf(change, 'absent', 'not-found', 'it had already gone')]);
      return 'done';
    }
    if (change.backup) session.journal.backupUsed();
    if (change.interim) return 'done';
    const result = resultOfChange(change);
    results.add([result]);
    done.push(change);
    if (change.write)
      session.log.info({ step: task.name, reason: result.reason }, `${result.outcome} ${describe(result)}`);
    return 'done';
  } catch (error) {
    const unanswered = isUnanswered(error);
    // A patch is two writes, and the first may have been made.
    const mayHaveLanded = unanswered || (error as ApiError).uncertain || change.write?.verb === 'patch';
    if (change.backup && mayHaveLanded) session.journal.backupUsed();
    if (unanswered && change.intent === 'scale-down') session.unsettled.add(change.object.metadata.uid);
    const { status, reason, message } = troubleOf(error);
    results.add([
      resultOf(change, status, reason, unanswered ? `${message} The change may still have been made.` : message),
    ]);
    return 'failures';
  }
}

export async function writeBatch(execution: Execution, changes: Change[], decision: Decision): Promise<BatchResult> {
  const { session, task, client } = execution;
  session.moved = true;
  await backUp(execution, changes);
  if (decision.stillValid && !(await decision.stillValid(client))) return { conflicts: changes, failures: [] };
  await noteHolds(execution, changes);
  client.signal.throwIfAborted();

  const writer = task.runsRegardless
    ? client
    : session.server(task.kubeconfig).client(follow(client.signal, IN_FLIGHT_MS).signal);
  const ledgers = await recordHolds(writer, changes);
  const outcome: BatchResult & { done: Change[] } = { conflicts: [], failures: [], done: [] };
  const stages = [...groupBy(changes, ({ stage = 0 }) => stage)].sort(([a], [b]) => a - b);
  for (const [, stage] of stages) {
    await concurrently(stage, async (change) => {
      // After a failure nothing more is taken away, but everything that can be is still put back.
      if (client.signal.aborted || (change.intent && outcome.failures.length > 0)) return;
      if (change.hold && !ledgers.has(change.hold.ledger.namespace)) return void outcome.conflicts.push(change);
      const before = change.after ? await writeOne(execution, writer, change.after) : 'done';
      outcome[before === 'done' ? await writeOne(execution, writer, change) : before].push(change);
    });
  }
  await dropHolds(execution, ledgers, outcome.done);
  client.signal.throwIfAborted();
  return outcome;
}
