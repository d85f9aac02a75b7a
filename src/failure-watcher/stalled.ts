// A rollback whose hook fails writes its record no more, and so stays pending. So does a Helm that was killed.
import type { Revision } from '../helm/store.ts';
import type { Reader } from '../kube/client.ts';
import { hookStatus } from './live-hooks.ts';
import type { Summary } from './recorded-hooks.ts';

/** Whether a pending record is at a hook that Helm, were it still at work, would leave within moments. */
export async function isStalled(
  reader: Reader,
  namespace: string,
  record: Revision,
  { due, isRollback }: Summary,
): Promise<boolean> {
  const hook = due.find(({ phase }) => phase === 'Running');
  if (!hook || (hook.namespace ?? namespace) !== namespace) return false;
  const status = hook.runs ? await hookStatus(reader, namespace, hook.id, Date.parse(record.createdAt)) : undefined;
  if (status === 'failed') return true;
  if (!isRollback || status === 'running') return false;
  if (status === 'absent' && hook.id.startsWith('Job/')) return true;
  // After its last pre hook Helm applies and waits, and writes nothing meanwhile.
  const isPre = ({ events }: typeof hook): boolean => events.includes('pre-rollback');
  return !isPre(hook) || due.some((other) => isPre(other) && !other.phase);
}
