// One ledger that cannot be read must keep no other's objects stopped. It still fails the step.

import type { Finding } from '../change/change.ts';
import { Failure, Refusal } from '../errors.ts';
import { hasStatus } from '../kube/status.ts';
import { COUNT_LEDGER, emptyLedger, formatOf, type Ledger, type LedgerReader } from '../state/holds.ts';

const isAboutLedger = (error: unknown): boolean =>
  hasStatus(error, 403) ||
  ((error instanceof Failure || error instanceof Refusal) &&
    ['unreadable-state', 'unknown-format'].includes(error.reason));

/** A ledger that is damaged or forbidden comes back empty, with `unreadable`. */
export function tryToRead(
  ledgers: LedgerReader,
  namespace: string | undefined,
  name = COUNT_LEDGER,
): Promise<Ledger[]> {
  return ledgers.read(namespace, name).catch((error: unknown) => {
    if (!isAboutLedger(error)) throw error;
    return [{ ...emptyLedger(namespace ?? '', name), unreadable: error as Error }];
  });
}

export const asSentence = (text: string): string => (text.endsWith('.') ? text : `${text}.`);

export function findingOn({ namespace, name, unreadable }: Ledger, advice?: string): Finding[] {
  if (!unreadable) return [];
  const ref = { group: '', kind: formatOf(name).medium ?? 'ConfigMap', namespace: namespace || undefined, name };
  const outcome = unreadable instanceof Refusal ? 'refused' : 'failed';
  const reason = unreadable instanceof Failure || unreadable instanceof Refusal ? unreadable.reason : 'unreadable';
  return [
    { ...ref, outcome, reason, message: advice ? `${asSentence(unreadable.message)} ${advice}` : unreadable.message },
  ];
}
