// A step's own API server may still be starting, as on a fresh install of the chart that brings it.

import type { PendingResource } from '../../change/change.ts';
import { inProgress } from '../../resources/conditions.ts';
import { messageOf } from '../../util/errors.ts';
import { limit } from '../../util/signals.ts';
import type { Session } from '../session.ts';
import type { Task } from '../task.ts';
import type { Waiter } from './waiting.ts';

const PROBE_MS = 3000;

/** Why a step's API server counts as not up. Undefined if it answers, even with an error that waiting would not mend. */
export async function silenceOf(
  session: Session,
  { kubeconfig }: Task,
  signal: AbortSignal,
): Promise<string | undefined> {
  const probe = limit(signal, PROBE_MS, 'it does not answer.');
  try {
    await session
      .server(kubeconfig)
      .client(probe)
      .request({ method: 'GET', path: '/api', what: 'reach the API server' });
    return undefined;
  } catch (error) {
    if (signal.aborted) throw error;
    // Whatever may pass is retried for longer than the probe lasts.
    return probe.aborted ? messageOf(error).replace(/\.$/, '') : undefined;
  }
}

export async function awaitServer(session: Session, task: Task, waiter: Waiter, signal: AbortSignal): Promise<void> {
  const server = { group: '', kind: 'API server of', name: task.kubeconfig ?? '', reason: 'unreachable' } as const;
  const look = async (): Promise<PendingResource[]> => {
    const message = await silenceOf(session, task, signal);
    return message ? [{ ...server, ...inProgress(message) }] : [];
  };
  while (await waiter.pause(await look()));
}
