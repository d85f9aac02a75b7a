// A hold on fields. A suspended CronJob and a parked DaemonSet are held this way too.

import type { Patch, Target } from '../change/change.ts';
import { fieldsChange, pointerOf, reversal } from '../change/field-edits.ts';
import { resourceStatusOf } from '../change/goals.ts';
import { select } from '../change/select.ts';
import { type FieldEdit, stillHas, withFields } from '../change/writes/set-fields.ts';
import { findBuiltIn } from '../kube/built-in.ts';
import type { KubeObject } from '../kube/objects.ts';
import { failed } from '../resources/conditions.ts';
import { FIELD_STORE, type FieldHold, type HeldField, neededFields } from '../state/holds.ts';
import { valueAt } from '../util/paths.ts';
import type { Reason } from '../util/reasons.ts';
import { listSome } from '../util/text.ts';
import { isSameValue } from '../util/values.ts';
import { isMark, withoutLostRaces } from './field-marks.ts';
import type { Ending, HoldKind, Wanted } from './kind.ts';

const NOT_SHOWN = '(not shown)';

/** Any other value may be private. */
export const isPlain = (value: unknown): boolean => value === null || ['number', 'boolean'].includes(typeof value);

const shown = (value: unknown): unknown => (isPlain(value) ? value : NOT_SHOWN);

/** `otherwise` stands for a value that may not be shown. */
export function valueInWords(value: unknown, otherwise = NOT_SHOWN): string {
  return isPlain(value) ? String(value ?? 'absent') : otherwise;
}

/** The field's edit, with whichever of our values the object has. */
export function editAsLeft(live: KubeObject, { edit, leftAt }: HeldField): FieldEdit {
  const other = { ...edit, after: leftAt };
  return leftAt !== undefined && stillHas(live, other) ? other : edit;
}

/** Notes the values that the server made of a write. */
export function withValuesLeft(hold: FieldHold, answer: KubeObject, written: FieldEdit[]): FieldHold {
  const rewritten = new Set(written.filter((edit) => !stillHas(answer, edit)).map(pointerOf));
  const noted = (field: HeldField): HeldField =>
    rewritten.has(field.pointer) ? { ...field, leftAt: valueAt(answer, field.edit.path) ?? null } : field;
  return { ...hold, fields: hold.fields.map(noted) };
}

/** A hold is for a while, so the fields stay their owners'. */
export function lentChange(target: Target, edits: FieldEdit[], reason: Reason): Patch | undefined {
  const change = fieldsChange(target, edits, reason);
  const owners = target.object.metadata.managedFields;
  return change?.write?.verb === 'set' ? { ...change, write: { ...change.write, owners } } : change;
}

export function freedFields(hold: FieldHold): HeldField[] {
  const needed = neededFields(hold);
  return hold.fields.filter((field) => !needed.includes(field));
}

/** The way back for the fields that no holder needs any more. */
export function wayBack(hold: FieldHold, live: KubeObject): ReturnType<typeof reversal> {
  return reversal(
    live,
    withoutLostRaces(freedFields(hold), live).map((field) => editAsLeft(live, field)),
  );
}

/** The object as it would be with no hold on its fields. */
export const unheld = (hold: FieldHold, live: KubeObject): KubeObject =>
  withFields(live, wayBack({ ...hold, holders: [] }, live).edits, undefined);

export const earlierValues = (edits: FieldEdit[]): string =>
  listSome(edits.map((edit) => `${pointerOf(edit)} was ${valueInWords(edit.before, 'another value')}`));

/** A field that had the held value before is not ours to bring back. */
const isMoved = ({ edit: { path, before, after } }: HeldField): boolean => !isSameValue(before, after, path);

/** The fields that the release has since been deployed with at their held values. */
function nowWanted(hold: FieldHold, wanted: Wanted | undefined): HeldField[] {
  if (!wanted?.isApplied) return [];
  const isSet = ({ path, after }: FieldEdit): boolean =>
    after !== null && isSameValue(valueAt(wanted.object, path), after, path);
  return freedFields(hold).filter((field) => isMoved(field) && isSet(field.edit));
}

const unmarked = ({ fields }: FieldHold): HeldField[] => fields.filter(({ edit }) => !isMark(edit));

/** The earlier values that neither a report nor the object has. */
function unshown(edits: FieldEdit[], live: KubeObject): Ending['dropped'] {
  const lost = edits.filter(({ path, before }) => !isPlain(before) && !isSameValue(valueAt(live, path), before, path));
  return lost.length > 0 ? Object.fromEntries(lost.map((edit) => [pointerOf(edit), edit.before])) : undefined;
}

/** An object that was re-created from what it was while held. An absent field alone does not show that. */
function isCopyOfHeld(hold: FieldHold, live: KubeObject): boolean {
  const moved = unmarked(hold).filter(isMoved);
  return (
    moved.some(({ edit }) => edit.after !== null) && moved.every((field) => stillHas(live, editAsLeft(live, field)))
  );
}

export const heldFields: HoldKind<FieldHold> = {
  store: FIELD_STORE,

  select: (context, resources, selection, only = () => true) =>
    select(context, { resources, selection, pick: (target: Target) => (only(target.object) ? target : undefined) }),

  observe(hold, live) {
    if (live?.object.metadata.uid !== hold.uid) return 'gone';
    return unmarked(hold).every((field) => stillHas(live.object, editAsLeft(live.object, field)))
      ? 'held'
      : 'overridden';
  },

  release(recorded, live, wanted) {
    const staying = nowWanted(recorded, wanted);
    const hold = { ...recorded, fields: recorded.fields.filter((field) => !staying.includes(field)) };
    const freed = freedFields(hold);
    if (!live || (live.object.metadata.uid !== hold.uid && !isCopyOfHeld(recorded, live.object))) {
      const what = live ? 'it was re-created' : 'it no longer exists';
      const message = `${what}; ${earlierValues(freedFields(recorded).map(({ edit }) => edit))}`;
      return {
        outcome: live ? 'unchanged' : 'absent',
        reason: live ? 'replaced' : 'not-found',
        message,
        lost: message,
        dropped:
          live &&
          unshown(
            freedFields(recorded).map(({ edit }) => edit),
            live.object,
          ),
      };
    }
    const { edits, changed } = wayBack(hold, live.object);
    const change = lentChange(live, edits, 'released');
    const lost = changed.length ? `left what someone else has set since; ${earlierValues(changed)}` : undefined;
    const back = listSome(
      edits.map(
        (edit) => `${pointerOf(edit)} is ${isPlain(edit.after) ? `${valueInWords(edit.after)} again` : 'back'}`,
      ),
    );
    const left = staying.length
      ? `left ${listSome(staying.map(({ pointer }) => pointer))}, as the release now sets it`
      : undefined;
    const ending: Ending = {
      outcome: edits.length ? 'restored' : 'unchanged',
      reason: (lost || left) && edits.length === 0 ? 'changed-since' : 'released',
      message: [back, lost, left].filter(Boolean).join('; ') || 'already as it was',
      // A custom type may have lost a field since, which must keep no other one held.
      write:
        change?.write?.verb === 'set' && !findBuiltIn(hold.resource)
          ? { ...change.write, mayBePruned: true }
          : change?.write,
      lost,
      dropped: unshown(changed, live.object),
      awaited: !lost && !left && Boolean(hold.releasedBy?.untilRestored) && freed.some(isMoved),
    };
    // A new holder voids this write by making it and taking it back, which only the generation shows.
    const editsMetadata = edits.some(({ path }) => path[0] === 'metadata');
    return editsMetadata && ending.write ? { ...ending, write: { ...ending.write, recheck: undefined } } : ending;
  },

  async awaited(reader, hold, live) {
    const { edits } = wayBack(hold, live.object);
    if (edits.length > 0) {
      const why = `its fields were back, but ${listSome(edits.map(pointerOf))} has been given the held value again`;
      return { reason: 'scaled-back-down', ...failed(why) };
    }
    const unmet = await resourceStatusOf(hold.releasedBy?.untilRestored ?? 'present', live, reader);
    return unmet && { ...unmet, reason: 'not-ready', message: `its fields are back, but ${unmet.message}` };
  },

  values: (hold, live) => ({
    fields: unmarked(hold).map(({ pointer, edit }) => ({
      pointer,
      before: shown(edit.before),
      held: shown(edit.after),
      live: live && shown(valueAt(live.object, edit.path) ?? null),
    })),
  }),
};
