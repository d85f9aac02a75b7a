// A run's job, with what the chart's flags add for the `failure` event.

import type { Runtime } from '../engine/session.ts';
import { type Invocation, jobOf, type RunSpec } from '../engine/task.ts';
import { behindWatcher, type Gate } from '../failure-watcher/gate.ts';
import { explainSyncFailure } from '../failure-watcher/sync-failure.ts';
import type { Plan } from '../plan/plan.ts';

export async function hookJob(
  plan: Plan,
  invocation: Invocation,
  { watcher, timeout }: { watcher?: Gate['watcher']; timeout: number },
  runtime: Runtime,
): Promise<RunSpec> {
  const job = jobOf(plan, invocation);
  if (invocation.event === 'failure' && invocation.job) {
    return jobOf(plan, { ...invocation, ...(await explainSyncFailure(job, invocation.job, runtime)) });
  }
  if (!watcher) return job;
  const isRequired = plan.steps.some(({ asksForFailure }) => asksForFailure);
  // The steps keep at least half of the time.
  return behindWatcher(job, { watcher, isRequired, patienceMs: timeout / 2 }, runtime);
}
