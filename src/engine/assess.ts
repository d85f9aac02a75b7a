// From a decision to what may be written now. The preflight and the step itself both go this way.

import { fitsSlot, type Pack } from '../backup/packs.ts';
import { isSaved, prepareBackup } from '../backup/saving.ts';
import { refOfTarget, resultOf } from '../change/builders.ts';
import type { Change, Decision, PendingResource } from '../change/change.ts';
import { verbOf } from '../change/writes/index.ts';
import { withObjections } from '../crds/objections.ts';
import { judge, type Verdict } from '../guards/index.ts';
import { withNeighbours } from '../guards/neighbours/index.ts';
import { unheldBodies } from '../holds/unheld.ts';
import { addressOf, type Client, type Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { hasStatus } from '../kube/status.ts';
import { messageOf } from '../util/errors.ts';
import { plural } from '../util/text.ts';
import type { Task } from './task.ts';

export interface Assessment extends Omit<Verdict, 'approved'> {
  /** The approved changes that need not wait. */
  ready: Change[];
  pending: PendingResource[];
  /** The backup of those that are ready. */
  packs: Pack[];
  warnings: string[];
}

interface Circumstances {
  /** What the step has deleted so far. */
  deleted?: Change[];
  /** It is a preview, so a 403 says nothing of the account that the real run will have. */
  ahead?: boolean;
  /** For asking the server what it would make of a write. A preview has none. */
  client?: Client;
}

/** The edits that would change nothing. Where the server gives no answer, the write itself will find out. */
async function noOpsAmong(changes: Change[], client: Client | undefined): Promise<Set<Change>> {
  const edits = changes.filter((it) => it.op === 'edit');
  const found = await concurrently(edits, async (change) => {
    const { type, object, write } = change;
    const asking = client && verbOf(write).isNoOp?.(client, addressOf(type, object), object, write);
    return (await asking?.catch(() => false)) ? [change] : [];
  });
  return new Set(found.flat());
}

/**
 * The guards first judge by metadata, so that no body is fetched for an object that stays. They judge again once the
 * bodies have been seen.
 */
export async function assess(
  reader: Reader,
  task: Task,
  decision: Decision,
  { deleted, ahead, client }: Circumstances = {},
): Promise<Assessment> {
  const { event, release, namespace } = task.scope;
  const uninstalling = event === 'pre-delete' && release ? { name: release, namespace } : undefined;
  const noOps = await noOpsAmong(decision.changes ?? [], client);
  const judged = await withObjections(reader, decision.changes?.filter((it) => !noOps.has(it)) ?? []);
  const seen = await withNeighbours(reader, judged, { policy: task.policy, uninstalling });
  const first = judge({ ...decision, changes: seen }, task.policy, deleted);
  for (const it of noOps) first.vetoed.push(resultOf(it, 'unchanged', 'already-set', 'already has these values'));
  const due = first.approved.filter(({ blockedBy }) => !blockedBy);
  const blocked = first.approved.flatMap((it) => (it.blockedBy ? { ...refOfTarget(it), ...it.blockedBy } : []));
  const pending = [...(decision.pending ?? []), ...blocked];
  if (!task.backups || !due.some(isSaved)) return { ...first, ready: due, pending, packs: [], warnings: [] };

  const warnings = new Set<string>();
  const unreadable = (consequence: string) => (error: unknown) => {
    if (ahead && hasStatus(error, 403)) return;
    if (task.backups === 'required') throw error;
    warnings.add(`${consequence} ${messageOf(error)}`);
  };
  const { changes, packs } = await prepareBackup(reader, due, {
    order: task.scope.order,
    kubeconfig: task.kubeconfig,
    revision: task.scope.revision,
    unheld: (deletions) =>
      unheldBodies(reader, deletions, task.scope.namespace, unreadable('Whatever is held is saved as it is now.')),
    unreadable: unreadable('Some dependents are not saved.'),
  });
  // A step that can do without a backup still saves all that it can.
  const storable = task.backups === 'required' ? packs : packs.filter(fitsSlot);
  const lost = packs.length - storable.length;
  if (lost) warnings.add(`The backup leaves out ${plural(lost, 'object')} that a Secret cannot hold.`);
  const { approved: ready, vetoed, refusal } = judge({ changes }, { ...task.policy, maxDeletes: undefined });
  return { ready, vetoed: [...first.vetoed, ...vetoed], refusal, pending, packs: storable, warnings: [...warnings] };
}
