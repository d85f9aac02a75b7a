// Before any write, the server judges whether the run could create the objects that it must store its state in.

import type { Change } from '../../change/change.ts';
import { takesHold } from '../../change/change.ts';
import { concurrently } from '../../kube/concurrently.ts';
import { hasStatus, isMissingNamespace, isTerminatingNamespace } from '../../kube/status.ts';
import { formatOf } from '../../state/holds.ts';
import { MARKERS, markerRule } from '../../state/markers.ts';
import { type Document, tryCreating } from '../../state/store.ts';
import { messageOf, Refusal } from '../../util/errors.ts';
import { limit } from '../../util/signals.ts';
import type { Session } from '../session.ts';
import type { Task } from '../task.ts';

/** A dead webhook may hold a trial for 10 s, and is for the step itself to wait for. */
const TRIAL_MS = 3000;

export interface StoreTrials {
  /** Why a document could not be created. Each is tried once in a run. */
  obstacleTo(document: Document, kubeconfig?: string): Promise<unknown>;
  /** An earlier step may remove a quota or a policy, so only trouble with the namespace itself counts from now on. */
  doubtDenials(): void;
}

const isOfNamespace = (error: unknown): boolean => isTerminatingNamespace(error) || isMissingNamespace(error);

export function createStoreTrials(session: Session): StoreTrials {
  const tried = new Map<string, Promise<unknown>>();
  let denialsCount = true;
  return {
    doubtDenials() {
      denialsCount = false;
    },
    async obstacleTo(document, kubeconfig) {
      if (session.ahead) return undefined;
      const key = JSON.stringify([kubeconfig, document.namespace, document.name]);
      if (!tried.has(key)) {
        const client = session.server(kubeconfig).client(limit(session.stop, TRIAL_MS, 'It took too long.'));
        tried.set(
          key,
          tryCreating(client, document).catch((error: unknown) => error),
        );
      }
      const error = await tried.get(key);
      const isDenied = denialsCount && !document.spare && hasStatus(error, 400, 403, 422);
      return isOfNamespace(error) || isDenied ? error : undefined;
    },
  };
}

/** Throws if one of these documents of the run's own namespace could not be created. */
export async function checkStorable(trials: StoreTrials, documents: Document[]): Promise<void> {
  for (const document of documents) {
    const error = await trials.obstacleTo(document);
    if (!error) continue;
    if (!isOfNamespace(error)) throw error;
    const state = isMissingNamespace(error) ? 'does not exist' : 'is being deleted';
    throw new Refusal(
      'no-namespace',
      `Namespace ${document.namespace} ${state}, so the run can store nothing there. Give -n another namespace, and set "namespace" in the steps.`,
    );
  }
}

export async function checkMarker(trials: StoreTrials, { onceKey, scope }: Task): Promise<void> {
  const { namespace } = scope;
  const { names = [] } = markerRule(namespace);
  if (onceKey)
    await checkStorable(
      trials,
      names.map((name) => ({ format: MARKERS, namespace, name })),
    );
}

/** Throws if a hold could not be recorded. It gives the changes that are passed over, as their namespace is being deleted. */
export async function checkHoldStores(trials: StoreTrials, { kubeconfig }: Task, changes: Change[]): Promise<Change[]> {
  const passedOver = await concurrently(changes, async (change): Promise<Change[]> => {
    if (!takesHold(change) || change.hold.store.seen) return [];
    const { hold, object } = change;
    const { namespace, name } = hold.store;
    const error = await trials.obstacleTo({ format: formatOf(name), namespace, name }, kubeconfig);
    if (!error) return [];
    if (isTerminatingNamespace(error) && object.metadata.namespace) return [change];
    throw new Refusal(
      isOfNamespace(error) ? 'no-namespace' : 'forbidden',
      `Its holds cannot be stored. ${messageOf(error)}`,
    );
  });
  return passedOver.flat();
}
