import type { PendingResource } from '../../change/change.ts';
import { isFailed } from '../../resources/conditions.ts';
import { formatDuration } from '../../util/duration.ts';
import { Failure } from '../../util/errors.ts';
import { nameEach } from '../results.ts';
import type { Session } from '../session.ts';
import type { Task } from '../task.ts';
import type { ChangeNotifier } from './change-notifier.ts';

export interface Waiter {
  /** What the step was last waiting for. */
  pendingResources: PendingResource[];
  waited: boolean;
  /** Pauses before the next look, or throws when waiting is no use. False means that there is nothing to wait for. */
  pause(pendingResources: PendingResource[]): Promise<boolean>;
}

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 1000;
const PROGRESS_EVERY_MS = 5000;

/** The failure that waiting cannot mend, if there is one. */
export function givenUp(
  pendingResources: PendingResource[],
  outOfTime: boolean,
  { timeoutMs = 0 }: Task,
): Failure | undefined {
  const failures = pendingResources.filter(isFailed);
  if (failures[0]) return new Failure(failures[0].reason, `${nameEach(failures)}.`);
  if (!outOfTime || pendingResources.length === 0) return undefined;
  const what = timeoutMs ? `Timed out after ${formatDuration(timeoutMs)}` : 'The check does not hold';
  return new Failure('timeout', `${what}. ${nameEach(pendingResources)}.`);
}

export function createWaiter(session: Session, task: Task, signal: AbortSignal, notifier: ChangeNotifier): Waiter {
  const deadline = performance.now() + (task.timeoutMs ?? Number.POSITIVE_INFINITY);
  let pauseMs = FIRST_PAUSE_MS;
  let reportedAt = Number.NEGATIVE_INFINITY;
  const waiter: Waiter = {
    pendingResources: [],
    waited: false,
    async pause(pendingResources) {
      waiter.pendingResources = pendingResources;
      if (pendingResources.length === 0) return false;
      const now = performance.now();
      const failure = givenUp(pendingResources, now >= deadline, task);
      if (failure) throw failure;
      if (now - reportedAt >= PROGRESS_EVERY_MS) {
        reportedAt = now;
        session.log.info(
          { step: task.name, waitingFor: pendingResources.length },
          `waiting for ${nameEach(pendingResources)}`,
        );
      }
      waiter.waited = true;
      await notifier.pause(Math.min(pauseMs, deadline - now), pendingResources, signal);
      pauseMs = Math.min(pauseMs * 1.3, LONGEST_PAUSE_MS);
      return true;
    },
  };
  return waiter;
}
