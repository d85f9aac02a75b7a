// Before any write, the server judges whether the run could store its state: its markers, holds and backups.

import type { Pack } from '../../backup/packs.ts';
import { loseTheirBackup } from '../../backup/saving.ts';
import { type Change, takesHold } from '../../change/change.ts';
import { concurrently, remembered } from '../../kube/concurrently.ts';
import { hasStatus, isMissingNamespace, isTerminatingNamespace } from '../../kube/status.ts';
import { formatOf } from '../../state/holds.ts';
import { MARKERS, markerRule } from '../../state/markers.ts';
import { type Document, tryCreating } from '../../state/store.ts';
import { messageOf, Refusal } from '../../util/errors.ts';
import { limit } from '../../util/signals.ts';
import type { Session } from '../session.ts';
import { backupError } from '../step/batch.ts';
import type { Task } from '../task.ts';

/** A dead webhook may hold a trial for 10 s, and is for the step itself to wait for. */
const TRIAL_MS = 3000;

export interface StoreTrials {
  session: Session;
  /** The error of each document's trial, if it had one. Each is tried once in a run. */
  tried: Map<string, Promise<unknown>>;
  /** An earlier step may remove a quota or a policy, so only trouble with the namespace itself counts. */
  ignoresDenials?: boolean;
}

const isOfNamespace = (error: unknown): boolean => isTerminatingNamespace(error) || isMissingNamespace(error);

/** Why a document could not be created. */
async function obstacleTo(trials: StoreTrials, document: Document, kubeconfig?: string): Promise<unknown> {
  const { session, tried } = trials;
  if (session.ahead) return undefined;
  const key = JSON.stringify([kubeconfig, document.namespace, document.name]);
  const error = await remembered(tried, key, () => {
    const client = session.server(kubeconfig).client(limit(session.stop, TRIAL_MS, 'It took too long.'));
    return tryCreating(client, document).catch((error: unknown) => error);
  });
  const isDenied = !trials.ignoresDenials && !document.spare && hasStatus(error, 400, 403, 422);
  return isOfNamespace(error) || isDenied ? error : undefined;
}

/** Throws if a document of the run's own namespace could not be created. */
async function checkStorable(trials: StoreTrials, document: Document): Promise<void> {
  const error = await obstacleTo(trials, document);
  if (!error) return;
  if (!isOfNamespace(error)) throw error;
  const state = isMissingNamespace(error) ? 'does not exist' : 'is being deleted';
  const message = `Namespace ${document.namespace} ${state}, so the run can store nothing there.`;
  const hint = 'Give -n another namespace, and set "namespace" in the steps.';
  throw new Refusal('no-namespace', message, { hint, cause: error });
}

export async function checkMarker(trials: StoreTrials, { onceKey, scope: { namespace } }: Task): Promise<void> {
  const [name] = markerRule(namespace).names ?? [];
  if (onceKey && name) await checkStorable(trials, { format: MARKERS, namespace, name });
}

/** Throws if a hold could not be recorded. It gives the changes that are passed over, as their namespace is being deleted. */
export async function checkHoldStores(trials: StoreTrials, { kubeconfig }: Task, changes: Change[]): Promise<Change[]> {
  const inNewStores = changes.filter(takesHold).filter(({ hold }) => !hold.store.seen);
  const passedOver = await concurrently(inNewStores, async (change): Promise<Change[]> => {
    const { namespace, name } = change.hold.store;
    const error = await obstacleTo(trials, { format: formatOf(name), namespace, name }, kubeconfig);
    if (!error) return [];
    if (isTerminatingNamespace(error) && change.object.metadata.namespace) return [change];
    const reason = isOfNamespace(error) ? 'no-namespace' : 'forbidden';
    throw new Refusal(reason, `Its holds cannot be stored. ${messageOf(error)}`, { cause: error });
  });
  return passedOver.flat();
}

/** Throws if a required backup could not be stored, and else gives the warnings. `saved` is all that the run saves. */
export async function checkBackup(trials: StoreTrials, task: Task, packs: Pack[], saved: Change[]): Promise<string[]> {
  const { session } = trials;
  if (packs.length === 0) return [];
  try {
    if (loseTheirBackup(saved, task.scope.namespace))
      throw new Error('The run deletes its own namespace, which is where the backup would be.');
    const documents = await session.journal.foresee(session.server().client(session.stop), packs);
    // A step that can do without may be a rescue from a dead webhook, which would hold the trial up.
    if (task.backups === 'required' || session.dryRun) for (const it of documents) await checkStorable(trials, it);
    return [];
  } catch (error) {
    if (session.stop.aborted) throw error;
    if (session.ahead && hasStatus(error, 403)) return [`Whether the backup fits is not known. ${error.message}`];
    if (task.backups === 'required') throw backupError(error);
    return [`The backup cannot be stored. ${messageOf(error)}`];
  }
}
