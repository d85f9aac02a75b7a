// A hold on fields. A suspended CronJob and a parked DaemonSet are held this way too.

import { refOfTarget } from '../change/builders.ts';
import type { Context, Patch, Target } from '../change/change.ts';
import { editsFor, fieldsChange, pointerOf, reversal } from '../change/field-edits.ts';
import { resourceStatusOf } from '../change/goals.ts';
import { mayBeSaved } from '../change/metadata.ts';
import { select } from '../change/select.ts';
import { clearedBy, type SetSpec } from '../change/set-field.ts';
import { type FieldEdit, stillHas, withFields } from '../change/writes/set-fields.ts';
import { findBuiltIn } from '../kube/built-in.ts';
import { sharingFields } from '../kube/managed-fields.ts';
import { describe, type KubeObject } from '../kube/objects.ts';
import { failed } from '../resources/conditions.ts';
import { kindOf } from '../resources/index.ts';
import type { HoldSpec } from '../resources/scope.ts';
import { FIELD_STORE, type FieldHold, type HeldField, type HolderEntry, neededFields } from '../state/holds.ts';
import { Failure, Refusal } from '../util/errors.ts';
import { valueAt } from '../util/paths.ts';
import type { Reason } from '../util/reasons.ts';
import { listSome } from '../util/text.ts';
import { isSameValue } from '../util/values.ts';
import { isMark, marksOf, withoutLostRaces } from './field-marks.ts';
import type { Earlier, Ending, HoldKind, Stop, Wanted } from './kind.ts';
import { isExempt } from './steps.ts';

/** What to set in an object, and how the report tells of it. */
export interface Setting {
  set: SetSpec;
  untilRestored?: string;
  /** For a way of stopping that has a name of its own, such as "suspended". */
  stopped?: string;
}

/** How a scale-down stops the types that have no replica count. */
const PAUSES: Record<string, Setting> = {
  'cronjobs.batch': { set: { '/spec/suspend': true }, stopped: 'suspended' },
  // A `nodeSelector` is atomic, so a server-side apply of the chart would take a key of ours out again.
  'daemonsets.apps': {
    set: { '/spec/template/spec/nodeName': 'chartsweep-held' },
    untilRestored: 'ready',
    stopped: 'matches no node',
  },
};

/** A `hold` step says itself what to set. A scale-down goes by the type. */
export const settingOf = (spec: HoldSpec, { type }: Target): Setting =>
  (spec.set ? spec : PAUSES[type.resource]) as Setting;

/** How earlier releases held a DaemonSet. Their holds may still stand. */
const HELD_BY_SELECTOR = ['spec', 'template', 'spec', 'nodeSelector', 'chartsweep/held'];

export function isPaused(target: Target): boolean {
  if (valueAt(target.object, HELD_BY_SELECTOR)) return true;
  const edits = editsFor(target.object, settingOf({}, target).set);
  return !('nowhere' in edits) && edits.every((edit) => stillHas(target.object, edit));
}

const NOT_SHOWN = '(not shown)';

/** Whether a value may be shown in a report. Any other may be private. */
export const isPlain = (value: unknown): boolean => value === null || ['number', 'boolean'].includes(typeof value);

const shown = (value: unknown): unknown => (isPlain(value) ? value : NOT_SHOWN);

/** `otherwise` stands for a value that may not be shown. */
export function valueInWords(value: unknown, otherwise = NOT_SHOWN): string {
  return isPlain(value) ? String(value ?? 'absent') : otherwise;
}

/** The field's edit, with whichever of chartsweep's values the object now has. */
function editAsLeft(live: KubeObject, { edit, leftAt }: HeldField): FieldEdit {
  const other = { ...edit, after: leftAt };
  return leftAt !== undefined && stillHas(live, other) ? other : edit;
}

const isAsLeft = (live: KubeObject, fields: HeldField[]): boolean =>
  fields.every((field) => stillHas(live, editAsLeft(live, field)));

/** Notes the values that the server made of a write. */
export function withValuesLeft(hold: FieldHold, answer: KubeObject, written: FieldEdit[]): FieldHold {
  const rewritten = new Set(written.filter((edit) => !stillHas(answer, edit)).map(pointerOf));
  const noted = (field: HeldField): HeldField =>
    rewritten.has(field.pointer) ? { ...field, leftAt: valueAt(answer, field.edit.path) ?? null } : field;
  return { ...hold, fields: hold.fields.map(noted) };
}

/** A patch that leaves the fields with their field managers, since a hold is only for a while. */
function lentChange(target: Target, edits: FieldEdit[], reason: Reason): Patch | undefined {
  const change = fieldsChange(target, edits, reason);
  const owners = target.object.metadata.managedFields;
  return change?.write?.verb === 'set' ? { ...change, write: { ...change.write, owners } } : change;
}

/** The fields that no holder needs any more. */
export function freedFields(hold: FieldHold): HeldField[] {
  const needed = neededFields(hold);
  return hold.fields.filter((field) => !needed.includes(field));
}

/** The edits that put the freed fields back, and the fields that someone else has changed since. */
export function wayBack(hold: FieldHold, live: KubeObject): ReturnType<typeof reversal> {
  const edits = withoutLostRaces(freedFields(hold), live).map((field) => editAsLeft(live, field));
  return reversal(live, edits);
}

/** The object as it would be with no hold on its fields. */
export const unheld = (hold: FieldHold, live: KubeObject): KubeObject =>
  withFields(live, wayBack({ ...hold, holders: [] }, live).edits, undefined);

const earlierValues = (edits: FieldEdit[]): string =>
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

const withoutMarks = ({ fields }: FieldHold): HeldField[] => fields.filter(({ edit }) => !isMark(edit));

/** The earlier values that would be lost, since the object no longer has them and a report may not show them. */
function unshown(edits: FieldEdit[], live: KubeObject): Ending['dropped'] {
  const lost = edits.filter(({ path, before }) => !isPlain(before) && !isSameValue(valueAt(live, path), before, path));
  return lost.length > 0 ? Object.fromEntries(lost.map((edit) => [pointerOf(edit), edit.before])) : undefined;
}

/** An object that was re-created from what it was while held. An absent field alone does not show that. */
function isCopyOfHeld(hold: FieldHold, live: KubeObject): boolean {
  const moved = withoutMarks(hold).filter(isMoved);
  return moved.some(({ edit }) => edit.after !== null) && isAsLeft(live, moved);
}

const isWithin = (pointer: string, outer: string): boolean => pointer.startsWith(`${outer}/`);

/** One field cannot have two values, and a field within another could not be put back on its own. */
function clashOf(edit: FieldEdit, old: FieldHold, mine: HolderEntry | undefined): string | undefined {
  const pointer = pointerOf(edit);
  for (const field of neededFields(old)) {
    const entries = old.holders.filter(({ pointers }) => pointers?.includes(field.pointer));
    const holders = entries.map(({ holder }) => holder);
    const others = entries.flatMap((entry) => (entry === mine ? [] : entry.holder));
    if (isWithin(pointer, field.pointer) || isWithin(field.pointer, pointer))
      return `${pointer} overlaps ${field.pointer}, which ${listSome(holders)} holds`;
    if (field.pointer === pointer && others.length > 0 && !isSameValue(field.edit.after, edit.after, edit.path))
      return `${listSome(others)} holds ${pointer} at ${valueInWords(field.edit.after, 'another value')}`;
  }
  return undefined;
}

/** The record of a field. As with a count, a repeat never records our own value as the one to come back to. */
function recordOf({ object }: Target, edit: FieldEdit, earlier: HeldField | undefined): HeldField {
  const pointer = pointerOf(edit);
  const left = earlier && editAsLeft(object, earlier);
  if (!left || !stillHas(object, left)) return { pointer, edit };
  // Until the write has landed, the field has the earlier value.
  const leftAt = isSameValue(left.after, edit.after, edit.path) ? undefined : left.after;
  return { pointer, edit: { ...left, after: edit.after }, leftAt };
}

function editsOf(target: Target, { set }: Setting, old: FieldHold | undefined): FieldEdit[] {
  const { object } = target;
  // What an earlier holder has cleared must stay so for this one too, so it is looked for in the object as it was.
  const earlier = old ? unheld(old, object) : object;
  const edits = editsFor(object, { ...clearedBy({ ...target, object: earlier }, set), ...set });
  if ('nowhere' in edits) throw new Failure('no-field', `${describe(refOfTarget(target))}: ${edits.nowhere}.`);
  return edits;
}

function refuseUnlessReversible(target: Target, fields: HeldField[]): void {
  const name = describe(refOfTarget(target));
  for (const { pointer, edit } of fields) {
    if (!mayBeSaved(target.type, edit))
      throw new Refusal('no-backup', `${name}: ${pointer} may hold its data, so it cannot be recorded.`);
    const oneWay = !isSameValue(edit.before, edit.after, edit.path) && kindOf(target.type).oneWay?.(edit.path);
    if (oneWay)
      throw new Refusal('one-way', `${name}: ${pointer} could not be put back, since ${oneWay}. Use a patch step.`);
  }
}

function stopFields(
  target: Target,
  { recorded, old, mine }: Earlier<FieldHold>,
  spec: HoldSpec,
  context: Context,
): Stop<FieldHold> {
  const { type, object } = target;
  const name = describe(refOfTarget(target));
  // The keep guard will veto the change, so it does not matter whether the object has the fields.
  if (isExempt(target)) return { record: { fields: [] }, stops: false, change: { message: 'it is marked to be kept' } };
  const setting = settingOf(spec, target);
  const wanted = editsOf(target, setting, old);
  const clash = old && wanted.map((edit) => clashOf(edit, old, mine)).find(Boolean);
  if (clash) throw new Refusal('held', `${name}: ${clash}. Restore that first.`);
  const standing = new Map((old ? neededFields(old) : []).map((field) => [field.pointer, field]));
  const record = (edit: FieldEdit): HeldField => recordOf(target, edit, standing.get(pointerOf(edit)));
  // An item that an earlier hold has removed is found no more, and is recorded with its list.
  const lists = [...standing.values()].filter(({ pointer }) =>
    Object.keys(setting.set).some((key) => isWithin(key, pointer)),
  );
  const marks = marksOf(target, [...lists, ...wanted.map(record)], object.metadata.namespace ?? context.namespace);
  const edits = [...wanted, ...marks];
  const own = edits.map(record);
  refuseUnlessReversible(target, own);
  const pointers = [...new Set([...(mine?.pointers ?? []), ...[...lists, ...own].map(({ pointer }) => pointer)])];
  // The server may have added defaults to what an earlier run wrote.
  const isThere = (edit: FieldEdit): boolean =>
    standing.has(pointerOf(edit)) && edit.before !== null && stillHas(object, edit);
  const missing = edits.filter((edit) => !isThere(edit));
  const change = lentChange(target, missing, 'held');
  const writes = change?.write?.verb === 'set' && change.write.fields.length > 0;
  const comesBack = listSome(
    own.flatMap(({ pointer, edit }) =>
      isMark(edit) ? [] : `${pointer} will be ${valueInWords(edit.before, 'as recorded')}`,
    ),
  );
  const forgotten = (recorded ? neededFields(recorded) : []).filter((field) =>
    own.some(
      ({ pointer, edit }) => pointer === field.pointer && !isSameValue(edit.before, field.edit.before, edit.path),
    ),
  );
  const were = earlierValues(forgotten.map(({ edit }) => edit));
  const already = `already ${setting.stopped ?? 'has these values'}${comesBack && `; on restore, ${comesBack}`}`;
  return {
    record: {
      ...(!type.namespaced && { clusterScoped: true }),
      fields: [...new Map([...standing, ...own.map((field) => [field.pointer, field] as const)]).values()],
    },
    entry: { pointers, untilRestored: setting.untilRestored ?? mine?.untilRestored },
    allOrNothing: !mine,
    stops: writes,
    change: {
      message: writes ? (setting.stopped ?? change.message) : already,
      warning: were ? `${name} has been changed since it was held, when ${were}. On restore, ${comesBack}.` : undefined,
      // A shared server's other users tell by its resourceVersion whether this write may still land, so it is never resent.
      write: change && spec.unlessUsedBy ? { ...change.write, recheck: undefined } : change?.write,
    },
  };
}

export const heldFields: HoldKind<FieldHold> = {
  store: FIELD_STORE,

  select(context, resources, selection, only = () => true) {
    const share = sharingFields();
    function pick(target: Target): Target | undefined {
      if (!only(target.object)) return undefined;
      share(target.object);
      return target;
    }
    return select(context, { resources, selection, pick });
  },

  take: async (_, spec, context) => ({ stop: (target, earlier) => stopFields(target, earlier, spec, context) }),

  observe(hold, live) {
    if (live?.object.metadata.uid !== hold.uid) return 'gone';
    return isAsLeft(live.object, withoutMarks(hold)) ? 'held' : 'overridden';
  },

  release(recorded, live, wanted) {
    const staying = nowWanted(recorded, wanted);
    const hold = { ...recorded, fields: recorded.fields.filter((field) => !staying.includes(field)) };
    if (!live || (live.object.metadata.uid !== hold.uid && !isCopyOfHeld(recorded, live.object))) {
      const edits = freedFields(recorded).map(({ edit }) => edit);
      const message = `${live ? 'it was re-created' : 'it no longer exists'}; ${earlierValues(edits)}`;
      if (!live) return { outcome: 'absent', reason: 'not-found', message, lost: message };
      return { outcome: 'unchanged', reason: 'replaced', message, lost: message, dropped: unshown(edits, live.object) };
    }
    const { edits, changed } = wayBack(hold, live.object);
    const lost = changed.length ? `left what someone else has set since; ${earlierValues(changed)}` : undefined;
    const again = ({ after }: FieldEdit): string => (isPlain(after) ? `${valueInWords(after)} again` : 'back');
    const back = listSome(edits.map((edit) => `${pointerOf(edit)} is ${again(edit)}`));
    const left =
      staying.length > 0 && `left ${listSome(staying.map(({ pointer }) => pointer))}, as the release now sets it`;
    const write = lentChange(live, edits, 'released')?.write;
    // A custom type may have lost a field since, which must keep no other one held.
    if (write?.verb === 'set' && !findBuiltIn(hold.resource)) write.mayBePruned = true;
    // A new holder voids this write by making it and taking it back. Only the generation shows that, and metadata has none.
    if (write && edits.some(({ path }) => path[0] === 'metadata')) write.recheck = undefined;
    return {
      outcome: edits.length ? 'restored' : 'unchanged',
      reason: (lost || left) && edits.length === 0 ? 'changed-since' : 'released',
      message: [back, lost, left].filter(Boolean).join('; ') || 'already as it was',
      write,
      lost,
      dropped: unshown(changed, live.object),
      awaited: !lost && !left && Boolean(hold.releasedBy?.untilRestored) && freedFields(hold).some(isMoved),
    };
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
    fields: withoutMarks(hold).map(({ pointer, edit }) => ({
      pointer,
      before: shown(edit.before),
      held: shown(edit.after),
      live: live && shown(valueAt(live.object, edit.path) ?? null),
    })),
  }),
};
