// A Job that the plan waits for is a migration, even if the upgrade fails before that wait has had its turn.
import { refOfTarget } from '../change/builders.ts';
import type { Context } from '../change/change.ts';
import { select } from '../change/select.ts';
import { describe } from '../kube/objects.ts';
import { isChartsweep } from '../ownership/chartsweep.ts';
import { conditionOf, type Observed } from '../resources/conditions.ts';
import type { Selection } from '../resources/selection.ts';

const JOBS = 'jobs.batch';

export type Wait = Selection & { resources: string[]; for: string };

export function waitsForJobs(steps: { action: string; spec: unknown }[]): Wait[] {
  return steps
    .filter((step) => step.action === 'wait')
    .map(({ spec }) => spec as Wait)
    .filter((wait) => wait.resources.includes(JOBS) && !['absent', 'present'].includes(wait.for))
    .map((wait) => ({ ...wait, resources: [JOBS] }));
}

/** One that has failed, or is still at work. Among unnamed Jobs that only have to finish, a failed one may be any old one. */
export async function findUnfinished(context: Context, waits: Wait[]): Promise<string | undefined> {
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
