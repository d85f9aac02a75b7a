import { pendingOf } from '../change/builders.ts';
import type { Context, Decision, PendingResource, Target } from '../change/change.ts';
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
import { idOf } from '../kube/objects.ts';
import { isChartsweep } from '../ownership/keep-marks.ts';
import { DIAGNOSIS_PERMISSION, selectionPermissions, watchPermission } from '../rbac/permissions.ts';
import { inProgress, type Observed, type ResourceStatus, trueCondition } from '../resources/conditions.ts';
import { POD_SOURCES } from '../resources/references.ts';
import { anyResourceFields, checkSelection, namespaceOf } from '../resources/selection.ts';
import * as f from '../util/fields.ts';
import { type Action, combine, unchanged } from './action.ts';

const schema = f.object({
  ...anyResourceFields,
  for: f.required(
    goalField,
    'absent, present, ready, finished, condition=NAME[=VALUE], or jsonpath={PATH} with an optional =VALUE or !=VALUE.',
  ),
  timeout: f.optional(f.duration, "The same as the step's timeout. 0s checks once."),
});

/** A Job or a pod that is waited for may be a migration, so the reason says when one is not known to have succeeded. */
function decideOne(goal: string, target: Target, unmet: ResourceStatus | undefined): Decision {
  if (unmet) {
    const isTask = target.type.resource === 'pods' && (goal === 'finished' || goal.endsWith('=Succeeded'));
    const reason = goal === 'absent' ? 'still-present' : 'not-ready';
    return { pending: [pendingOf(target, isTask ? NOT_COMPLETED : reason, unmet)] };
  }
  const object = target.object as Observed;
  // Among objects that are not named, one that has failed may be any old one.
  const isNamedTask = goal === 'finished' && target.found?.byName;
  if (isNamedTask && (object.status?.phase === 'Failed' || trueCondition(object, 'Failed')))
    return unchanged(target, FINISHED_BADLY, 'has finished, and failed');
  return unchanged(target, 'ready', `${goal.includes('=') ? 'has' : 'is'} ${goal}`);
}

/** The Jobs and pods that each step last saw unfinished. The step's list of changes is all that outlasts a decision. */
const lastSeen = new WeakMap<Context['done'], PendingResource[]>();

/** Adds what is missing to what is pending. A Job with a time to live goes missing once it has ended, in whichever way. */
function withMissing({ done }: Context, pending: PendingResource[], missing: PendingResource[]): PendingResource[] {
  const message = 'it was deleted before it was seen to succeed';
  const vanished = (lastSeen.get(done) ?? [])
    .filter((seen) => missing.some((it) => it.name === '*' || idOf(it) === idOf(seen)))
    .map((it): PendingResource => ({ ...it, reason: NOT_COMPLETED, message }));
  const tasks = pending.filter((it) => (it.group === 'batch' && it.kind === 'Job') || it.reason === NOT_COMPLETED);
  lastSeen.set(done, [...tasks, ...vanished]);
  return [...pending, ...missing.filter((it) => !vanished.some((gone) => idOf(gone) === idOf(it))), ...vanished];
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
  permissions: [
    ...selectionPermissions(),
    watchPermission(),
    ...goalPermissions('for'),
    { ...DIAGNOSIS_PERMISSION, if: [`resources=${POD_SOURCES.join('|')}`], unless: ['for=absent|present'] },
  ],

  async decide(spec, context) {
    const goal = spec.for;
    const { picked, absent } = await select(context, {
      resources: spec.resources,
      selection: spec,
      metadataOnly: !needsBody(goal),
      pick(target): Decision | Target | undefined {
        // The job would otherwise wait for its own end.
        if (isChartsweep(target.object) && !spec.names) return undefined;
        // An object that takes more requests to judge is kept until the list has ended.
        return looksFurther(goal, target) ? target : decideOne(goal, target, ownStatusOf(goal, target));
      },
    });
    const decisions = await concurrently(picked, async (it) =>
      'object' in it ? decideOne(goal, it, await resourceStatusOf(goal, it, context.reader)) : it,
    );
    const { findings, pending } = combine(decisions);
    if (goal === 'absent') return { findings: absent, pending };

    // What does not exist is not ready, and neither is a selection that matches nothing.
    const missing = absent.map(({ outcome: _, ...rest }): PendingResource => ({ ...rest, status: 'InProgress' }));
    if (picked.length + missing.length === 0) {
      const everything = {
        group: '',
        kind: spec.resources.join(','),
        namespace: namespaceOf(spec, context),
        name: '*',
      };
      missing.push({ ...everything, reason: 'not-found', ...inProgress('nothing matches') });
    }
    return { findings, pending: withMissing(context, pending, missing) };
  },
};
