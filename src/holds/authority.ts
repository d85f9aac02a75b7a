// Whoever has the edit role in a namespace can write its hold stores. So a plan does more on a hold store's word than that role
// could only for the types and fields that the plan itself names.

import type { Target } from '../change/change.ts';
import { editsFor, pointerOf } from '../change/field-edits.ts';
import { clearedBy, type SetSpec } from '../change/set-field.ts';
import { type FieldEdit, stillHas } from '../change/writes/set-fields.ts';
import { findBuiltIn } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { beyondEditRole } from '../kube/edit-role.ts';
import { claimedRelease } from '../ownership/release.ts';
import type { HoldSpec, Scope } from '../resources/scope.ts';
import { namespaceOf } from '../resources/selection.ts';
import { entriesOn, type FieldHold, type Hold, isOnCount, NOBODY } from '../state/holds.ts';
import { labelMatcher } from '../util/selector.ts';
import { listSome } from '../util/text.ts';
import { isMark, isUnmarked, isVouchedFor, needsMarks, overlaps } from './field-marks.ts';
import { freedFields, isPlain, unheld, wayBack } from './fields.ts';
import { restoreCommand } from './holders.ts';
import type { Placed } from './observe.ts';

/** The steps that say what a plan holds: those that take holds, and a restore that names its `resources`. */
export type Authority = Pick<Scope, 'namespace' | 'takers' | 'restores'>;

/** Whether a step's filters match the object as it was before the hold. The record, which anyone may have edited, is not asked. */
function selects({ selector, release }: HoldSpec, hold: Hold, live: Target): boolean {
  const object = isOnCount(hold) ? live.object : unheld(hold, live.object);
  return (
    labelMatcher(selector)(object.metadata.labels) && (!release || claimedRelease({ ...live, object }) === release)
  );
}

/** With no mark, a field is known to be held if one of the plan's steps selects the object, and it has that step's value. */
function isAsStepSets(steps: HoldSpec[], hold: FieldHold, live: Target, edit: FieldEdit): boolean {
  return steps.some((step) => {
    const edits = step.set && selects(step, hold, live) ? editsFor(unheld(hold, live.object), step.set as SetSpec) : [];
    return !('nowhere' in edits) && edits.some((it) => pointerOf(it) === pointerOf(edit) && stillHas(live.object, it));
  });
}

function stepsFor(plan: Authority, { store, hold }: Placed, live: Target): HoldSpec[] {
  const { type } = live;
  return plan.takers.filter(
    (step) =>
      step.resources?.includes(hold.resource) &&
      (step.names?.includes(hold.name) ?? true) &&
      // A mark is better proof than labels, which an upgrade may change.
      (needsMarks(type) || selects(step, hold, live)) &&
      store.namespace === (type.namespaced ? (namespaceOf(step, plan) ?? store.namespace) : plan.namespace),
  );
}

function pointersOf({ set, fields }: HoldSpec, target: Target): string[] {
  const own = (set ?? Object.fromEntries(Array.isArray(fields) ? fields.map((it) => [it, null]) : [])) as SetSpec;
  return Object.entries({ ...clearedBy(target, own), ...own }).flatMap(([pointer, value]) => {
    const edits = editsFor(target.object, { [pointer]: value });
    return 'nowhere' in edits ? [] : edits.map(pointerOf);
  });
}

function writtenEdits(hold: FieldHold, { object }: Target): FieldEdit[] {
  const written = wayBack(hold, object).edits.map(pointerOf);
  // An item of a list may have moved, so an edit in one may be written at another pointer.
  const isWritten = (edit: FieldEdit): boolean => written.some((it) => edit.items || overlaps(it, pointerOf(edit)));
  return freedFields(hold).flatMap(({ edit }) => (isWritten(edit) ? edit : []));
}

function unnamedFields(steps: HoldSpec[], hold: FieldHold, live: Target): string[] {
  const earlier = { ...live, object: unheld(hold, live.object) };
  const named = steps.flatMap((step) => [...pointersOf(step, live), ...pointersOf(step, earlier)]);
  // An operator's resource is stopped by a switch or a count, so `fields: true` is enough for those.
  const allowsPlain = !findBuiltIn(hold.resource) && steps.some(({ fields }) => fields === true);
  const isNamed = (edit: FieldEdit): boolean =>
    named.some((it) => `${pointerOf(edit)}/`.startsWith(`${it}/`)) ||
    (steps.length > 0 && isMark(edit)) ||
    (allowsPlain && isPlain(edit.before) && isPlain(edit.after));
  return writtenEdits(hold, live).flatMap((edit) => (isNamed(edit) ? [] : pointerOf(edit)));
}

/** Why the plan may not bring back what none of the record's holders needs, and the way out. */
export async function objectionTo(
  reader: Reader,
  plan: Authority,
  placed: Placed,
  live: Target,
): Promise<string | undefined> {
  const { store, hold } = placed;
  const steps = stepsFor(plan, placed, live);
  const unnamed = isOnCount(hold) ? (steps.length ? [] : ['its count']) : unnamedFields(steps, hold, live);
  const edits = isOnCount(hold) || !needsMarks(live.type) ? [] : writtenEdits(hold, live);
  const isConfirmed = (edit: FieldEdit): boolean =>
    isVouchedFor(live.object, edit, store.namespace) ||
    (isUnmarked(live.object, edit) && isAsStepSets(steps, hold as FieldHold, live, edit));
  const unvouched = edits.filter((edit) => !isConfirmed(edit)).map(pointerOf);
  if (unnamed.length + unvouched.length === 0) return undefined;
  const why = await beyondEditRole(reader, store.namespace, {
    type: live.type,
    namespace: live.object.metadata.namespace,
    subresource: isOnCount(hold) ? 'scale' : undefined,
  });
  const [entry = NOBODY] = entriesOn(hold);
  if (why && unnamed.length === 0)
    return `it stays held, since nothing on it confirms the recorded value of ${listSome(unvouched)}, and ${why}. Review it with: ${restoreCommand(entry, store.namespace)}`;
  return (
    why &&
    `it stays held, since no step of this plan holds ${listSome(unnamed)}, and ${why}. Name it in the "resources"${isOnCount(hold) ? '' : ' and "fields"'} of a restore step, or review it with: ${restoreCommand(entry, store.namespace)}`
  );
}
