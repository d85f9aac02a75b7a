// A Job that the plan waits for is a migration, even if the upgrade fails before that wait has had its turn.
import { refOfTarget } from '../change/builders.ts';
import type { Context } from '../change/change.ts';
import { rulesFor } from '../change/needs.ts';
import { select } from '../change/select.ts';
import type { Selection } from '../change/selection.ts';
import { conditionOf, type Observed } from '../kinds/conditions.ts';
import { describe } from '../kube/objects.ts';
import { isChartsweep } from '../ownership/chartsweep.ts';
import { type Plan, runsOn, type Step } from '../plan/plan.ts';
import { LOOKUP_NEEDS } from '../plan/when.ts';
import type { Task } from './task.ts';

const JOBS = 'jobs.batch';

type Wait = Selection & { resources: string[]; for: string };

/** The chart's `_rbac.tpl` picks the same steps. */
function waitsForJobs({ steps }: Plan): Wait[] {
  return steps
    .filter((step) => step.action === 'wait' && !step.kubeconfig && runsOn(step, undefined))
    .map(({ spec }) => spec as Wait)
    .filter((wait) => wait.resources.includes(JOBS) && !['absent', 'present'].includes(wait.for))
    .map((wait) => ({ ...wait, resources: [JOBS] }));
}

/** One that has failed, or is still at work. Among unnamed Jobs that only have to finish, a failed one may be any old one. */
async function findUnfinished(context: Context, waits: Wait[]): Promise<string | undefined> {
  for (const wait of waits) {
    const ends = wait.for === 'finished' && !wait.names ? ['Complete', 'Failed'] : ['Complete'];
    const { picked } = await select<Observed, string>(context, {
      resources: wait.resources,
      selection: wait,
      pick(target) {
        const hasEnded = ends.some((type) => conditionOf(target.object, type)?.status === 'True');
        return hasEnded || isChartsweep(target.object) ? undefined : describe(refOfTarget(target));
      },
    });
    if (picked[0]) return picked[0];
  }
  return undefined;
}

/** On `failure`, a restore first looks at those Jobs. */
export function mindingAwaitedJobs(task: Task, { spec }: Step, plan: Plan): Task {
  const isDue = task.scope.event === 'failure' && task.holds === 'releases' && !task.kubeconfig;
  const waits = isDue && !(spec as { always?: boolean }).always ? waitsForJobs(plan) : [];
  if (waits.length === 0) return task;
  return {
    ...task,
    rules: [...task.rules, ...waits.flatMap((wait) => rulesFor(LOOKUP_NEEDS, wait, task.scope))],
    async decide(context) {
      // The watcher gives another event once the release is deployed again.
      if (context.failedMigration || context.event !== 'failure') return task.decide(context);
      return task.decide({ ...context, failedMigration: await findUnfinished(context, waits) });
    },
  };
}
