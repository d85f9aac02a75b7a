// Deletions that do not wait for ever on a controller that may be gone.

import { inProgress } from '../resources/conditions.ts';
import { formatDuration } from '../util/duration.ts';
import { refOfTarget } from './builders.ts';
import type { Change, Deletion, PendingResource } from './change.ts';
import { finalizersAmong } from './writes/delete.ts';
import type { Write } from './writes/index.ts';

export interface Forcing {
  names: string[];
  graceMs: number;
  /** By the server's clock. */
  now: number;
  /** By UID, what the step last wrote to an object. It has saved each of them. */
  written: ReadonlyMap<string, Write | undefined>;
}

/** A deletion's time is cut to the second, so it may seem this much older than it is. */
const ROUNDING_MS = 1000;

/** What is due for an object whose deletion is `change`. */
export function forced(change: Deletion, forcing: Forcing): { change?: Change; pending?: PendingResource } {
  const { names, graceMs, now, written } = forcing;
  const { uid, deletionTimestamp } = change.object.metadata;
  const finalizers = finalizersAmong(change.object, names);
  // Admission may put a finalizer back. The wait then ends with its name.
  if (finalizers.length === 0 || written.get(uid)?.verb === 'finalize') return { change };
  const [listed, grace] = [finalizers.join(', '), formatDuration(graceMs)];
  const outlook = `${listed} is removed if its controller has not done so after ${grace}`;
  if (!deletionTimestamp) return { change: { ...change, finalizers, message: `${change.message}; ${outlook}` } };

  if (graceMs > 0 && now < Date.parse(deletionTimestamp) + ROUNDING_MS + graceMs) {
    const status = inProgress(`it is being deleted, and ${outlook} (finalizerGrace)`);
    const blockedBy = { reason: 'still-present', ...status } as const;
    return written.has(uid)
      ? { pending: { ...refOfTarget(change), ...blockedBy } }
      : { change: { ...change, finalizers, blockedBy } };
  }
  return {
    change: {
      // Someone else's deletion has not been saved or counted yet.
      ...(written.has(uid) ? { ...change, op: 'edit' } : change),
      write: { verb: 'finalize', finalizers },
      finalizers,
      blockedBy: undefined,
      reason: 'finalizers-removed',
      message: `removed the finalizers ${listed}`,
      warning: `Removed ${listed}, so what its controller would have cleaned up may be left.`,
    },
  };
}
