import { pendingOf } from '../change/builders.ts';
import type { Change, PendingResource } from '../change/change.ts';
import { goalField, goalPermissions, misfitOf, resourceStatusOf } from '../change/goals.ts';
import { checkSet, setField } from '../change/set-field.ts';
import { CUSTOM_OBJECTS_PERMISSION } from '../crds/objections.ts';
import { deployerWarnings } from '../holds/controller-warnings.ts';
import { FIELD_PERMISSIONS, holderField, isExempt, strictField } from '../holds/steps.ts';
import { stillHeld } from '../holds/stopping.ts';
import { STRICT_PERMISSION } from '../holds/strictness.ts';
import { takeHolds } from '../holds/take.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { EVENT_PERMISSION, selectionPermissions, watchPermission } from '../rbac/permissions.ts';
import { failed } from '../resources/conditions.ts';
import { anyResourceFields, checkSelection } from '../resources/selection.ts';
import * as f from '../util/fields.ts';
import type { Action } from './action.ts';

const schema = f.object({
  ...anyResourceFields,
  set: setField,
  until: f.optional(
    goalField,
    "What shows that an object has stopped: any value of a wait's for. The step waits for it.",
  ),
  untilRestored: f.optional(goalField, 'What shows that an object is back. restore waits for it.'),
  ...holderField,
  ...strictField,
});

type Spec = f.Infer<typeof schema>;

function checkGoals(spec: Spec): f.Problem[] {
  const misfits = (['until', 'untilRestored'] as const).flatMap((key) => {
    const message = spec[key] && misfitOf(spec[key], spec.resources);
    return message ? { path: [key], message } : [];
  });
  const absent = { path: ['untilRestored'], message: 'cannot be "absent": an object that is gone is not back' };
  return spec.untilRestored === 'absent' ? [...misfits, absent] : misfits;
}

async function notStoppedYet(spec: Spec, reader: Reader, done: Change[]): Promise<PendingResource[]> {
  const { until } = spec;
  const { held, gone, overridden } = await stillHeld(reader, done, spec);
  if (overridden.length > 0 || !until) return overridden;
  const unmetGoals = await concurrently(held, async (target) => {
    const unmet = await resourceStatusOf(until, target, reader);
    return unmet ? [pendingOf(target, 'not-stopped', unmet)] : [];
  });
  const deleted = failed(`it has been deleted, so it cannot reach ${until}`);
  return [...unmetGoals.flat(), ...(until === 'absent' ? [] : gone.map((it) => pendingOf(it, 'not-found', deleted)))];
}

export const hold: Action<Spec> = {
  description: 'Record some fields of the selected objects and set them, until a restore puts them back.',
  schema,
  check: (spec) => [...checkSelection(spec), ...checkSet(spec), ...checkGoals(spec)],
  defaultEvents: { events: ['pre-upgrade'] },
  holds: 'takes',
  permissions: [
    ...selectionPermissions(),
    watchPermission(),
    ...FIELD_PERMISSIONS,
    CUSTOM_OBJECTS_PERMISSION,
    ...goalPermissions('until'),
    STRICT_PERMISSION,
    EVENT_PERMISSION,
  ],

  async decide(spec, context) {
    const { decision } = await takeHolds(spec, context);
    const stopping = decision.changes.filter((change) => change.op === 'hold' && !isExempt(change));
    return {
      ...decision,
      warnings: [...decision.warnings, ...deployerWarnings(stopping, context, Object.keys(spec.set))],
      verify: (reader, done) => notStoppedYet(spec, reader, done),
    };
  },
};
