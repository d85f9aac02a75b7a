// A Job or a pod that a plan waits for may be a migration. The report says when one is not known to have succeeded.

import type { Context, PendingResource, Target } from '../change/change.ts';
import { NOT_COMPLETED } from '../holds/migration.ts';
import { idOf } from '../kube/objects.ts';
import { conditionOf, type Observed } from '../resources/conditions.ts';

const hasFailed = (object: Observed): boolean =>
  object.status?.phase === 'Failed' || conditionOf(object, 'Failed')?.status === 'True';

/** `isMet` says whether the goal is. Among many objects, one that has finished in failure may be any old one. */
export function isNotCompleted(goal: string, { type, object, found }: Target, isMet: boolean): boolean {
  if (isMet) return goal === 'finished' && Boolean(found?.byName) && hasFailed(object as Observed);
  return type.resource === 'pods' && (goal === 'finished' || goal.endsWith('=Succeeded'));
}

/** By step. Its list of changes is the one thing that lasts from look to look. */
const lastSeen = new WeakMap<Context['done'], PendingResource[]>();

/** A Job with a time to live is gone as soon as it has ended, in whichever way. */
export function withVanished(
  { done }: Context,
  pending: PendingResource[],
  missing: PendingResource[],
): PendingResource[] {
  const isMissing = (seen: PendingResource): boolean =>
    missing.some((it) => it.name === '*' || idOf(it) === idOf(seen));
  const message = 'it was deleted before it was seen to succeed';
  const vanished = (lastSeen.get(done) ?? [])
    .filter(isMissing)
    .map((it): PendingResource => ({ ...it, reason: NOT_COMPLETED, message }));
  const tasks = pending.filter(
    ({ group, kind, reason }) => (group === 'batch' && kind === 'Job') || reason === NOT_COMPLETED,
  );
  lastSeen.set(done, [...tasks, ...vanished]);
  return [...pending, ...missing.filter((it) => !vanished.some((gone) => idOf(gone) === idOf(it))), ...vanished];
}
