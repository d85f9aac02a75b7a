import { stragglerOf } from '../change/builders.ts';
import type { Change, Straggler } from '../change/change.ts';
import { goalField, goalNeeds, misfitOf, shortfallOf } from '../change/goals.ts';
import { selectionNeeds, watchNeed } from '../change/needs.ts';
import { CUSTOM_OBJECTS_NEED } from '../change/objections.ts';
import { anyResourceFields, checkSelection } from '../change/selection.ts';
import { checkSet, setField } from '../change/set-field.ts';
import { FIELD_NEEDS, holderField, strictField } from '../holds/fields.ts';
import { STRICT_NEED } from '../holds/strictness.ts';
import { decisionOf } from '../holds/take.ts';
import { stillHeld, takeFields } from '../holds/take-fields.ts';
import { deployerWarnings } from '../holds/wakers.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import * as f from '../syntax/fields.ts';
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

async function notStoppedYet(spec: Spec, reader: Reader, done: Change[]): Promise<Straggler[]> {
  const { until } = spec;
  const { held, gone, overridden } = await stillHeld(reader, done, () => spec);
  if (overridden.length > 0 || !until) return overridden;
  const shortfalls = await concurrently(held, async (target) => {
    const shortfall = await shortfallOf(until, target, reader);
    return shortfall ? [stragglerOf(target, 'not-stopped', shortfall)] : [];
  });
  const deleted = { why: `it has been deleted, so it cannot reach ${until}`, hopeless: true };
  return [...shortfalls.flat(), ...(until === 'absent' ? [] : gone.map((it) => stragglerOf(it, 'not-found', deleted)))];
}

export const hold: Action<Spec> = {
  description: 'Record some fields of the selected objects and set them, until a restore puts them back.',
  schema,
  check: (spec) => [...checkSelection(spec), ...checkSet(spec), ...checkGoals(spec)],
  defaultEvents: { events: ['pre-upgrade'] },
  holds: 'takes',
  needs: [...selectionNeeds(), watchNeed(), ...FIELD_NEEDS, CUSTOM_OBJECTS_NEED, ...goalNeeds('until'), STRICT_NEED],

  async decide(spec, context) {
    const taking = await takeFields(spec.resources, () => spec, spec, context);
    const decision = await decisionOf([taking], spec, context);
    const stopping = taking.changes.filter((change) => change.hold);
    return {
      ...decision,
      warnings: [...decision.warnings, ...deployerWarnings(stopping, context, Object.keys(spec.set))],
      verify: (reader, done) => notStoppedYet(spec, reader, done),
    };
  },
};
