// A run's job, with what the chart's flags add for the `failure` event.
import type { Plan } from '../plan/plan.ts';
import type { Surroundings } from '../run/session.ts';
import { type Invocation, type Job, jobOf } from '../run/task.ts';
import { behindWatcher, type Gate } from '../watch/gate.ts';
import { explainSyncFailure } from '../watch/sync-failure.ts';

export async function hookJob(
  plan: Plan,
  invocation: Invocation,
  { watcher, timeout }: { watcher?: Gate['watcher']; timeout: number },
  surroundings: Surroundings,
): Promise<Job> {
  const job = jobOf(plan, invocation);
  if (invocation.event === 'failure' && invocation.job) {
    return jobOf(plan, { ...invocation, ...(await explainSyncFailure(job, invocation.job, surroundings)) });
  }
  if (!watcher) return job;
  const isRequired = plan.steps.some(({ asksForFailure }) => asksForFailure);
  // The steps keep at least half of the time.
  return behindWatcher(job, { watcher, isRequired, patienceMs: timeout / 2 }, surroundings);
}
