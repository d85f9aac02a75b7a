// Changes to any fields of an object, and the way back from them.

import { describe, type KubeObject } from '../kube/objects.ts';
import { Refusal } from '../util/errors.ts';
import { hasInexactNumber } from '../util/json.ts';
import { formatPointer, type Nowhere, parsePointer, resolvePointer, valueAt, withValue } from '../util/paths.ts';
import type { Reason } from '../util/reasons.ts';
import { listSome } from '../util/text.ts';
import { isEmpty, isSameValue, mergePatch } from '../util/values.ts';
import { refOfTarget, slim } from './builders.ts';
import type { Patch, Target } from './change.ts';
import { isMetadata, patchOf } from './metadata.ts';
import { itemsOn, relocated, withAddedItems, withAddedKeys } from './others-edits.ts';
import type { SetSpec } from './set-field.ts';
import { type FieldEdit, isOurEntry, stillHas, withFields } from './writes/set-fields.ts';

export const pointerOf = ({ path }: FieldEdit): string => formatPointer(path);

const isWithin = (path: string[], outer: string[]): boolean => outer.every((key, index) => path[index] === key);

/** The edits that make `from` like `to` at these paths. A path within another is covered by it. */
function editsBetween(from: KubeObject, to: KubeObject, paths: string[][]): FieldEdit[] {
  const isCovered = (path: string[], index: number): boolean =>
    paths.some((other, at) => isWithin(path, other) && (other.length < path.length || at < index));
  return paths.flatMap((path, index) => {
    if (isCovered(path, index)) return [];
    const existed = path.findIndex((_, at) => (valueAt(from, path.slice(0, at + 1)) ?? null) === null);
    const lacksParent = existed >= 0 && existed < path.length - 1 && !isMetadata({ path });
    const [before, after] = [valueAt(from, path) ?? null, valueAt(to, path) ?? null];
    const list = path.findLastIndex((_, at) => Array.isArray(valueAt(from, path.slice(0, at))));
    return { path, before, after, ...(lacksParent && { existed }), ...(list > 0 && { list }), ...itemsOn(to, path) };
  });
}

/** An item is found by its place or its name. So a change to a whole item, or to its name, counts as one to the list. */
function lastingPart(object: KubeObject, path: string[]): string[] {
  const lists = [path.slice(0, -1), ...(path.at(-1) === 'name' ? [path.slice(0, -2)] : [])];
  return lists.find((it) => Array.isArray(valueAt(object, it))) ?? path;
}

/** Every field that `set` names in this object, whether or not it has the value already. */
export function editsFor(object: KubeObject, set: SetSpec): FieldEdit[] | Nowhere {
  let wanted = object;
  const paths: string[][] = [];
  for (const [pointer, value] of Object.entries(set)) {
    const segments = parsePointer(pointer);
    const found = resolvePointer(wanted, segments);
    if ('nowhere' in found) {
      // What is to be removed may be gone already, so long as the list that had it is there.
      if (value === null && !('nowhere' in resolvePointer(wanted, segments.slice(0, -1)))) continue;
      return { nowhere: `${pointer} leads nowhere: ${found.nowhere}` };
    }
    // From the end, so that removing an item moves none that is still to come.
    for (const path of found.toReversed()) wanted = withValue(wanted, path, value ?? undefined);
    paths.push(...found.map((path) => lastingPart(object, path)));
  }
  return editsBetween(object, wanted, paths);
}

/** The patch that makes these edits, or that finishes an interrupted one. Undefined if none is due. */
export function fieldsChange(target: Target, edits: FieldEdit[], reason: Reason): Patch | undefined {
  const { object } = target;
  const fields = edits.filter(({ path, after }) => !isSameValue(valueAt(object, path), after, path));
  const wanted = withFields(object, fields, undefined);
  const patch = fields.every(isMetadata) ? undefined : (mergePatch(object, wanted) as Record<string, unknown>);
  if (hasInexactNumber([patch, fields])) {
    const message = `${describe(refOfTarget(target))} has a number at or beside ${listSome(fields.map(pointerOf))} that is too large to be written back exactly.`;
    throw new Refusal('too-large', message, { hint: 'Change it with kubectl instead.' });
  }
  const isFinished = !object.metadata.managedFields?.some(isOurEntry);
  const mayBeNoOp = patch && isFinished && fields.every((field) => stillHas(object, field));
  const change = patchOf(target, fields, reason, { patch, mayBeNoOp });
  // The guards judge by the marks that it has, and by the volume policy that it will have.
  return change && { ...change, object: slim({ ...wanted, metadata: object.metadata }) };
}

/** The same change, with the fields left to whoever applies them. An apply can drop only a field that it owns. */
export function leftToAppliers(change: Patch | undefined, { object }: Target): Patch | undefined {
  if (change?.write?.verb !== 'set' || change.write.fields.every(isMetadata)) return change;
  const owners = object.metadata.managedFields?.filter(({ operation }) => operation === 'Apply');
  return { ...change, write: { ...change.write, owners } };
}

interface Reversal {
  edits: FieldEdit[];
  /** The fields that are left, because someone else has changed them since. */
  changed: FieldEdit[];
}

/** An object with one edit taken back, along with the maps that it made and that are now empty. */
function takenBack(object: KubeObject, edit: FieldEdit): KubeObject {
  const { path, existed = path.length } = edit;
  let earlier = withValue(object, path, withAddedKeys(object, edit) ?? undefined);
  for (let depth = path.length - 1; depth > existed && isEmpty(valueAt(earlier, path.slice(0, depth))); depth--)
    earlier = withValue(earlier, path.slice(0, depth), undefined);
  return earlier;
}

/** An absent field may be a stored 0 or `false`, but not once the list or the map that it was in has gone. */
function hasPlace(object: KubeObject, { path, after, list }: FieldEdit): boolean {
  if (list && !Array.isArray(valueAt(object, path.slice(0, list)))) return false;
  if (after !== null && valueAt(object, path.slice(0, -1)) === undefined) return false;
  return !('nowhere' in resolvePointer(object, path));
}

/** The edits that put back what was there before `made`, which are given oldest first. Others' keys and items stay. */
export function reversal(live: KubeObject, made: FieldEdit[]): Reversal {
  // Where another of the edits has set a whole list, the indexes are those of a list that is not the live one.
  const isNested = (edit: FieldEdit): boolean =>
    made.some(({ path }) => path.length < edit.path.length && isWithin(edit.path, path));
  const isAlone = ({ path }: FieldEdit): boolean =>
    made.filter((it) => isWithin(path, it.path) || isWithin(it.path, path)).length <= 1;
  const placed = made.map((edit) => (edit.items && !isNested(edit) ? relocated(live, edit) : edit));
  const { edits, changed } = reversalInPlace(
    live,
    placed.flatMap((edit) => (!edit ? [] : isAlone(edit) ? withAddedItems(live, edit) : edit)),
  );
  return { edits, changed: [...changed, ...made.filter((_, index) => !placed[index])] };
}

function reversalInPlace(live: KubeObject, made: FieldEdit[]): Reversal {
  const original = made.reduceRight(takenBack, live);
  const isBack = (object: KubeObject, path: string[]): boolean =>
    isSameValue(valueAt(object, path), valueAt(original, path), path);
  // The oldest edit of each field that lies within no other.
  const outermost = made.filter(
    ({ path }, index) =>
      !made.some((it, at) => isWithin(path, it.path) && (it.path.length < path.length || at < index)),
  );
  // What lies within a field that is back already must not be touched again.
  const back = outermost.filter(({ path, existed = path.length }) => isBack(live, path.slice(0, existed + 1)));
  const due = made.filter(({ path }) => !back.some((it) => isWithin(path, it.path)));
  const isOurs = (object: KubeObject, field: FieldEdit): boolean => hasPlace(object, field) && stillHas(object, field);
  const earlier = due.reduceRight((object, field) => (isOurs(object, field) ? takenBack(object, field) : object), live);
  // A map that has gone is removed whole.
  const paths = due.map(({ path }) => {
    const depth = path.findIndex((_, at) => valueAt(earlier, path.slice(0, at + 1)) === undefined);
    return depth < 0 ? path : path.slice(0, depth + 1);
  });
  return {
    edits: editsBetween(live, earlier, paths).filter(({ path, before, after }) => !isSameValue(before, after, path)),
    changed: outermost.filter(({ path }) => !isBack(earlier, path)),
  };
}
