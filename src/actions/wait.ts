import { pendingOf, resultOf } from '../change/builders.ts';
import type { Finding, PendingResource, Target } from '../change/change.ts';
import {
  goalField,
  goalPermissions,
  looksFurther,
  misfitOf,
  needsBody,
  ownStatusOf,
  resourceStatusOf,
} from '../change/goals.ts';
import { select } from '../change/select.ts';
import { FINISHED_BADLY, NOT_COMPLETED } from '../holds/migration.ts';
import { concurrently } from '../kube/concurrently.ts';
import { isChartsweep } from '../ownership/chartsweep.ts';
import { selectionPermissions, watchPermission } from '../rbac/permissions.ts';
import type { ResourceStatus } from '../resources/conditions.ts';
import { anyResourceFields, checkSelection, namespaceOf } from '../resources/selection.ts';
import * as f from '../util/fields.ts';
import type { Action } from './action.ts';
import { isNotCompleted, withVanished } from './awaited-tasks.ts';

const schema = f.object({
  ...anyResourceFields,
  for: f.required(
    goalField,
    'absent, present, ready, finished, condition=NAME[=VALUE], or jsonpath={PATH} with an optional =VALUE or !=VALUE.',
  ),
  timeout: f.optional(f.duration, "The same as the step's timeout. 0s checks once."),
});

interface Seen {
  pendingResource?: PendingResource;
  finding?: Finding;
  /** It is judged once the list has ended. */
  later?: Target;
}

function seen(goal: string, target: Target, unmet: ResourceStatus | undefined): Seen {
  const isOpen = isNotCompleted(goal, target, !unmet);
  const reason = goal === 'absent' ? 'still-present' : 'not-ready';
  if (unmet) return { pendingResource: pendingOf(target, isOpen ? NOT_COMPLETED : reason, unmet) };
  if (isOpen) return { finding: resultOf(target, 'unchanged', FINISHED_BADLY, 'has finished, and failed') };
  return { finding: resultOf(target, 'unchanged', 'ready', `${goal.includes('=') ? 'has' : 'is'} ${goal}`) };
}

export const wait: Action<f.Infer<typeof schema>> = {
  whenUndecided: 'perform',
  description:
    'Wait until the selected objects are absent, present, ready or finished, or have a condition or a value.',
  schema,
  check(spec) {
    const message = misfitOf(spec.for, spec.resources);
    return [...checkSelection(spec), ...(message ? [{ path: ['for'], message }] : [])];
  },
  limits: ({ timeout }) => ({ timeout }),
  needs: [...selectionPermissions(), watchPermission(), ...goalPermissions('for')],

  async decide(spec, context) {
    const goal = spec.for;
    const { picked: first, absent } = await select(context, {
      resources: spec.resources,
      selection: spec,
      metadataOnly: !needsBody(goal),
      pick(target): Seen | undefined {
        // The job would otherwise wait for its own end.
        if (isChartsweep(target.object) && !spec.names) return undefined;
        return looksFurther(goal, target) ? { later: target } : seen(goal, target, ownStatusOf(goal, target));
      },
    });
    const picked = await concurrently(first, async (it) =>
      it.later ? seen(goal, it.later, await resourceStatusOf(goal, it.later, context.reader)) : it,
    );
    const pending = picked.flatMap(({ pendingResource }) => pendingResource ?? []);
    if (goal === 'absent') return { findings: absent, pending };

    // What does not exist is not ready, and neither is a selection that matches nothing.
    const missing: PendingResource[] = absent.map(({ outcome: _, ...rest }) => ({ ...rest, status: 'InProgress' }));
    if (picked.length + missing.length === 0) {
      const namespace = namespaceOf(spec, context);
      missing.push({
        group: '',
        kind: spec.resources.join(','),
        namespace,
        name: '*',
        status: 'InProgress',
        reason: 'not-found',
        message: 'nothing matches',
      });
    }
    return {
      findings: picked.flatMap(({ finding }) => finding ?? []),
      pending: withVanished(context, pending, missing),
    };
  },
};
