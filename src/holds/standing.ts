// A `once` step that took holds has done its job only if the upgrade that they were for went through. Otherwise a retry
// has to stop the workloads again. A failed upgrade may end in an older revision's hook, or in none, so nothing depends
// on the failure being recorded: the success is provisional until a later run confirms it.

import { reportOf } from '../change/report.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { hasStatus } from '../kube/status.ts';
import type { Scope } from '../resources/scope.ts';
import { loadHistory } from '../state/history.ts';
import { holdStoreReader, placeOfKey } from '../state/holds.ts';
import type { Marker } from '../state/markers.ts';
import { RELEASING } from './reach.ts';

type Success = NonNullable<Marker['done']>;

/** Whether holds that are released on this event were released because all went well. */
export const isGoodEnding = (event: string | undefined): boolean =>
  event === undefined || ['post-install', 'post-upgrade', 'rollout'].includes(event);

/** Whether a later run of the plan released its holds and succeeded. It may have lacked the right to confirm that. */
export async function hasEndedWell(home: Reader, { namespace, plan }: Scope, { run }: Success): Promise<boolean> {
  const history = await loadHistory(home, namespace).catch((error: unknown) => {
    if (!hasStatus(error, 403)) throw error;
  });
  const at = history?.content.runs.findIndex((entry) => entry.run === run) ?? -1;
  if (!history || at < 0) return false;
  return history.content.runs
    .slice(at)
    .filter((entry) => entry.plan === plan && entry.status === 'succeeded' && isGoodEnding(entry.event))
    .some((entry) => reportOf(history, entry)?.steps.some(({ action }) => action === RELEASING));
}

/** Whether the holds are still as that run left them in every namespace. */
export async function isStillHeld(reader: Reader, { run, held = [] }: Success): Promise<boolean> {
  const stores = (
    await concurrently(held.map(placeOfKey), ({ namespace, ledger }) => holdStoreReader(reader).read(namespace, ledger))
  ).flat();
  return stores.every(({ content }) => content.holds.some(({ holders }) => holders.some((claim) => claim.run === run)));
}
