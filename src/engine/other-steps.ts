// What a step has to know of its plan's other steps.

import { isGoodEnding } from '../holds/standing.ts';
import { runsOn, type Step } from '../plan/plan.ts';
import { actions } from '../plan/schema.ts';
import type { HoldSpec, Scope } from '../resources/scope.ts';
import type { HookEvent } from '../util/events.ts';

type OtherSteps = Pick<Scope, 'takers' | 'stoppedToo' | 'deletedLater' | 'restores'>;

const specOf = ({ spec }: Step): HoldSpec => spec as HoldSpec;

const conditionsOf = ({ when, once }: Step): string => JSON.stringify([when, once]);

const deletes = ({ action, spec }: Step): boolean => 'maxDeletes' in (actions[action]?.limits?.(spec) ?? {});

export function otherStepsOf(step: Step, steps: Step[], event: HookEvent | undefined): OtherSteps {
  const onItsServer = (role: 'takes' | 'releases'): Step[] =>
    steps.filter(({ action, kubeconfig }) => actions[action]?.holds === role && kubeconfig === step.kubeconfig);
  const runsWithIt = (other: Step): boolean =>
    runsOn(other, event) && (!(other.when || other.once) || conditionsOf(other) === conditionsOf(step));
  const runsIfAllGoesWell = ({ events = [] }: Step): boolean =>
    !event || events.some(isGoodEnding) || events.includes(event);
  const takers = onItsServer('takes');
  return {
    takers: takers.map(specOf),
    stoppedToo: takers.filter(runsWithIt).map(specOf),
    deletedLater: steps
      .slice(steps.indexOf(step) + 1)
      .filter((later) => runsOn(later, event) && deletes(later))
      .flatMap((later) => specOf(later).resources ?? '*'),
    restores: onItsServer('releases').filter(runsIfAllGoesWell).map(specOf),
  };
}
