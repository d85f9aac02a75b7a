// Stores what a batch is about to delete or overwrite.
import { forTheLog } from '../../backup/logging.ts';
import { itemsIn, type Pack } from '../../backup/packs.ts';
import type { Change } from '../../change/change.ts';
import { waiver } from '../../guards/guard.ts';
import { isPassing, isWebhookDown } from '../../kube/status.ts';
import { kindOf } from '../../resources/index.ts';
import type { Saved } from '../../state/backups.ts';
import { messageOf, Refusal } from '../../util/errors.ts';
import { bestEffortClient, type Execution } from '../session.ts';

/** What to throw when a backup that is required cannot be stored. Trouble that may pass is no refusal. */
export function backupError(error: unknown): unknown {
  if (isPassing(error) || isWebhookDown(error)) return error;
  return new Refusal(
    'no-backup',
    `The backup cannot be stored. ${messageOf(error)} To go on with no undo, ${waiver('no-backup')}.`,
  );
}

export async function backUp(execution: Execution, changes: Change[], packs: Pack[]): Promise<void> {
  const { session, task, client, results } = execution;
  if (packs.length === 0) return;
  const required = task.backups === 'required';
  try {
    await session.journal.backUp(
      required ? session.server().client(client.signal) : bestEffortClient(execution),
      packs,
    );
  } catch (error) {
    if (client.signal.aborted) throw error;
    if (required) throw backupError(error);
    // Helm prints the log, and other kinds of object may hold what must not be printed.
    const logs = changes.some(({ type }) => kindOf(type).loggable);
    results.warn([
      `The backup could not be stored first${logs ? ', so the log describes the objects' : ''}. ${messageOf(error)}`,
    ]);
    const log = session.log.child({ step: task.name }, { level: 'warn' });
    for (const { text } of logs ? packs.flatMap(itemsIn) : []) {
      const backup: Saved = JSON.parse(text);
      if (kindOf(backup).loggable && 'deleted' in backup) log.warn({ backup: forTheLog(backup) }, 'backup');
    }
  }
}
