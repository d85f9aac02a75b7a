// How a step waits: for objects, or for an API server of its own.

import type { PendingResource } from '../../change/change.ts';
import { inProgress, isFailed } from '../../resources/conditions.ts';
import { formatDuration } from '../../util/duration.ts';
import { Failure, messageOf } from '../../util/errors.ts';
import { limit } from '../../util/signals.ts';
import { nameEach } from '../results.ts';
import type { Session } from '../session.ts';
import type { Task } from '../task.ts';
import type { ChangeNotifier } from './change-notifier.ts';

export interface Waiter {
  /** What the step was last waiting for. */
  pending: PendingResource[];
  waited: boolean;
  /** Pauses before the next look, or throws when waiting is no use. False means that there is nothing to wait for. */
  pause(pending: PendingResource[]): Promise<boolean>;
}

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 1000;

/** The failure that waiting cannot mend, if there is one. */
export function givenUp(pending: PendingResource[], outOfTime: boolean, { timeoutMs }: Task): Failure | undefined {
  const failures = pending.filter(isFailed);
  if (failures[0]) return new Failure(failures[0].reason, `${nameEach(failures)}.`);
  if (!outOfTime || pending.length === 0) return undefined;
  const what = timeoutMs ? `Timed out after ${formatDuration(timeoutMs)}` : 'The check does not hold';
  return new Failure('timeout', `${what}. ${nameEach(pending)}.`);
}

export function createWaiter(session: Session, task: Task, signal: AbortSignal, notifier: ChangeNotifier): Waiter {
  const deadline = performance.now() + (task.timeoutMs ?? Number.POSITIVE_INFINITY);
  let pauseMs = FIRST_PAUSE_MS;
  const waiter: Waiter = {
    pending: [],
    waited: false,
    async pause(pending) {
      waiter.pending = pending;
      if (pending.length === 0) return false;
      const now = performance.now();
      const failure = givenUp(pending, now >= deadline, task);
      if (failure) throw failure;
      session.emit({ type: 'waiting', task, what: nameEach(pending), count: pending.length });
      waiter.waited = true;
      await notifier.pause(Math.min(pauseMs, deadline - now), pending, signal);
      pauseMs = Math.min(pauseMs * 1.3, LONGEST_PAUSE_MS);
      return true;
    },
  };
  return waiter;
}

const PROBE_MS = 3000;

/** A step's API server, if it is not up. It is up if it answers, even with an error that waiting would not mend. */
export async function silenceOf(session: Session, task: Task, signal: AbortSignal): Promise<PendingResource[]> {
  const client = session.server(task.kubeconfig).client(limit(signal, PROBE_MS, 'it does not answer.'));
  try {
    await client.request({ method: 'GET', path: '/api', what: 'reach the API server' });
    return [];
  } catch (error) {
    if (signal.aborted) throw error;
    const server = { group: '', kind: 'API server of', name: task.kubeconfig ?? '', reason: 'unreachable' } as const;
    // Whatever may pass is retried for longer than the probe lasts.
    return client.signal.aborted ? [{ ...server, ...inProgress(messageOf(error).replace(/\.$/, '')) }] : [];
  }
}

/** A step's own API server may still be starting, as on a fresh install of the chart that brings it. */
export async function awaitServer(session: Session, task: Task, waiter: Waiter, signal: AbortSignal): Promise<void> {
  while (await waiter.pause(await silenceOf(session, task, signal)));
}
