import { findUnfinished, waitsForJobs } from '../holds/awaited-jobs.ts';
import { type Plan, runsOn, type Step } from '../plan/plan.ts';
import { LOOKUP_PERMISSIONS } from '../plan/when.ts';
import { rulesFor } from '../rbac/permissions.ts';
import type { Task } from './task.ts';

/** On `failure`, a restore first looks at the Jobs that the plan waits for. The chart's `_rbac.tpl` picks the same steps. */
export function mindingAwaitedJobs(task: Task, { spec }: Step, plan: Plan): Task {
  const isDue = task.scope.event === 'failure' && task.holds === 'releases' && !task.kubeconfig;
  const waits =
    isDue && !(spec as { always?: boolean }).always
      ? waitsForJobs(plan.steps.filter((step) => !step.kubeconfig && runsOn(step, undefined)))
      : [];
  if (waits.length === 0) return task;
  return {
    ...task,
    rules: [...task.rules, ...waits.flatMap((wait) => rulesFor(LOOKUP_PERMISSIONS, wait, task.scope))],
    async decide(context) {
      // The watcher gives another event once the release is deployed again.
      if (context.failedMigration || context.event !== 'failure') return task.decide(context);
      return task.decide({ ...context, failedMigration: await findUnfinished(context, waits) });
    },
  };
}
