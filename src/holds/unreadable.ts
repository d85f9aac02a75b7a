// One hold store that cannot be read must keep no other's objects stopped. It still fails the step.

import type { Finding } from '../change/change.ts';
import { hasStatus } from '../kube/status.ts';
import { COUNT_STORE, emptyHoldStore, formatOf, type HoldStore, type HoldStoreReader } from '../state/holds.ts';
import { Failure, Refusal } from '../util/errors.ts';

const isAboutHoldStore = (error: unknown): boolean =>
  hasStatus(error, 403) ||
  ((error instanceof Failure || error instanceof Refusal) &&
    ['unreadable-state', 'unknown-format'].includes(error.reason));

/** A hold store that is damaged or forbidden comes back empty, with `unreadable`. */
export function tryToRead(
  stores: HoldStoreReader,
  namespace: string | undefined,
  name = COUNT_STORE,
): Promise<HoldStore[]> {
  return stores.read(namespace, name).catch((error: unknown) => {
    if (!isAboutHoldStore(error)) throw error;
    return [{ ...emptyHoldStore(namespace ?? '', name), unreadable: error as Error }];
  });
}

export const asSentence = (text: string): string => (text.endsWith('.') ? text : `${text}.`);

export function findingOn({ namespace, name, unreadable }: HoldStore, advice?: string): Finding[] {
  if (!unreadable) return [];
  const ref = { group: '', kind: formatOf(name).medium ?? 'ConfigMap', namespace: namespace || undefined, name };
  const outcome = unreadable instanceof Refusal ? 'refused' : 'failed';
  const reason = unreadable instanceof Failure || unreadable instanceof Refusal ? unreadable.reason : 'unreadable';
  return [
    { ...ref, outcome, reason, message: advice ? `${asSentence(unreadable.message)} ${advice}` : unreadable.message },
  ];
}
