// What a hold on fields records and writes.

import { pendingOf, refOfTarget, slim } from '../change/builders.ts';
import type { Change, Context, HoldChange, PendingResource, Target } from '../change/change.ts';
import { clearedBy } from '../change/cleared.ts';
import { editsFor, pointerOf } from '../change/field-edits.ts';
import { mayBeSaved } from '../change/metadata.ts';
import type { SetSpec } from '../change/set-field.ts';
import { type FieldEdit, stillHas } from '../change/writes/set-fields.ts';
import type { Reader } from '../kube/client.ts';
import { describe, FIELD_MANAGER, nameManagers, ownersOfField } from '../kube/objects.ts';
import { keepMarkOn } from '../ownership/keep-marks.ts';
import type { ResourceStatus } from '../resources/conditions.ts';
import { failed } from '../resources/conditions.ts';
import { kindOf } from '../resources/index.ts';
import type { HoldSpec } from '../resources/scope.ts';
import { type Claim, FIELD_STORE, type FieldHold, type HeldField, neededFields } from '../state/holds.ts';
import { Failure, Refusal } from '../util/errors.ts';
import { valueAt } from '../util/paths.ts';
import { shellCommand } from '../util/shell.ts';
import { listSome } from '../util/text.ts';
import { isSameValue } from '../util/values.ts';
import type { Taking } from './claims.ts';
import { foreignMark, isMark, isUnmarked, isVouchedFor, markFor, needsMarks } from './field-marks.ts';
import {
  earlierValues,
  editAsLeft,
  heldFields,
  isPlain,
  lentChange,
  unheld,
  valueInWords,
  wayBack,
} from './held-fields.ts';
import { observe } from './observe.ts';
import { type Earlier, type Stop, take } from './taking.ts';

/** What to set in an object, and how the report tells of it. */
export interface Setting {
  set: SetSpec;
  untilRestored?: string;
  /** For a way of stopping that has a name of its own, such as "suspended". */
  stopped?: string;
}

const isWithin = (pointer: string, outer: string): boolean => pointer.startsWith(`${outer}/`);

/** One field cannot have two values, and a field within another could not be put back on its own. */
function clashOf(edit: FieldEdit, old: FieldHold, mine: Claim | undefined): string | undefined {
  const pointer = pointerOf(edit);
  for (const field of neededFields(old)) {
    const claims = old.holders.filter(({ pointers }) => pointers?.includes(field.pointer));
    const holders = claims.map(({ holder }) => holder);
    const others = claims.flatMap((claim) => (claim === mine ? [] : claim.holder));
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

/** The marks for these records, where the object needs any. */
function marksOf(target: Target, fields: HeldField[], namespace: string): FieldEdit[] {
  const { type, object } = target;
  if (!needsMarks(type)) return [];
  const name = describe(refOfTarget(target));
  for (const { pointer, edit } of fields) {
    const mark = foreignMark(object, pointer, namespace);
    if (mark) {
      throw new Refusal(
        'held',
        `${name}: ${pointer} is held from namespace ${mark.namespace}. Restore it there first, or run this step there. If that hold is gone, remove the annotation ${mark.key}. To see it, run: ${shellCommand('chartsweep holds', [], { '-n': mark.namespace })}`,
      );
    }
    // A new mark would vouch for whatever the hold store says. A field with none must have the value that this step sets.
    const isConfirmed = isUnmarked(object, edit) ? stillHas(object, edit) : isVouchedFor(object, edit, namespace);
    if (!isConfirmed && !isSameValue(valueAt(object, edit.path), edit.before, edit.path)) {
      throw new Refusal(
        'unconfirmed',
        `${name}: nothing on it confirms the recorded value of ${pointer}. Review and end that hold first, with: ${shellCommand('chartsweep restore', [], { '-n': namespace, '--all': true })}`,
      );
    }
  }
  return fields.map(({ edit }) => markFor(edit, namespace));
}

function stopFields(
  target: Target,
  { recorded, old, mine }: Earlier<FieldHold>,
  setting: Setting,
  spec: HoldSpec,
  context: Context,
): Stop<FieldHold> {
  const { type, object } = target;
  const name = describe(refOfTarget(target));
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
  const change = lentChange(
    target,
    edits.filter((edit) => !isThere(edit)),
    'held',
  );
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
  const { outcome: _, ...written } = change ?? {};
  return {
    record: {
      ...(!type.namespaced && { clusterScoped: true }),
      fields: [...new Map([...standing, ...own.map((field) => [field.pointer, field] as const)]).values()],
    },
    claim: { pointers, untilRestored: setting.untilRestored ?? mine?.untilRestored },
    allOrNothing: !mine,
    stops: writes,
    change: {
      ...written,
      message: writes ? (setting.stopped ?? change.message) : already,
      warning: were ? `${name} has been changed since it was held, when ${were}. On restore, ${comesBack}.` : undefined,
      // Another user tells by the version whether this write may still land, so it is sent for that version alone.
      ...(spec.unlessUsedBy && change && { write: { ...change.write, recheck: undefined } }),
    },
  };
}

export function takeFields(
  resources: string[],
  settingOf: (target: Target) => Setting,
  spec: HoldSpec,
  context: Context,
): Promise<Taking> {
  const base = (target: Target): Omit<HoldChange, 'message' | 'hold'> => {
    const { type, object, found } = target;
    const outcome = settingOf(target).stopped ? 'scaled' : 'patched';
    return { type, object: slim(object), found, op: 'hold', outcome, reason: 'held' };
  };
  return take(heldFields, resources, spec, context, async () => ({
    base,
    // The guards pass over it, so it does not matter whether it has the fields.
    passOver: (target) =>
      keepMarkOn(target.object, { ownOnly: target.found?.byName, scaling: true })
        ? { ...base(target), outcome: 'unchanged', message: 'it is marked to be kept' }
        : undefined,
    unfinished(old, target) {
      const { edits } = wayBack(old, target.object);
      const write = edits.length > 0 ? lentChange(target, edits, 'held')?.write : undefined;
      return write && { write, message: settingOf(target).stopped ?? 'held again' };
    },
    stop: (target, earlier) => stopFields(target, earlier, settingOf(target), spec, context),
  }));
}

function overriding({ object }: Target, { set }: Setting): ResourceStatus | undefined {
  const edits = editsFor(object, set);
  if ('nowhere' in edits) return failed(edits.nowhere);
  const [lost] = edits.filter((edit) => !stillHas(object, edit));
  if (!lost) return undefined;
  const managers = ownersOfField(object, ...lost.path).filter(({ manager }) => manager !== FIELD_MANAGER);
  const to = isPlain(lost.before) ? ` to ${valueInWords(lost.before)}` : '';
  const why = `${pointerOf(lost)} was changed${to} by ${nameManagers(managers)}; stop or pause that first`;
  return failed(why);
}

/** Reads again what `done` holds by fields. `overridden` has those that someone has changed since. */
export async function stillHeld(
  reader: Reader,
  done: Change[],
  settingOf: (target: Target) => Setting,
): Promise<{ held: Target[]; gone: Change[]; overridden: PendingResource[] }> {
  const taken = done.flatMap((change) =>
    change.op === 'hold' && change.hold?.store.name === FIELD_STORE ? { ...change.hold, change } : [],
  );
  const sightings = await observe(reader, [...new Map(taken.map((it) => [it.hold.uid, it])).values()]);
  const unread = sightings.find(({ error }) => error);
  if (unread) throw unread.error;
  const held = sightings.flatMap(({ hold, live }) => (live?.object.metadata.uid === hold.uid ? live : []));
  return {
    held,
    gone: sightings.flatMap(({ hold, live, change }) => (live?.object.metadata.uid === hold.uid ? [] : change)),
    overridden: held.flatMap((target) => {
      const unmet = overriding(target, settingOf(target));
      return unmet ? pendingOf(target, 'overridden', unmet) : [];
    }),
  };
}
