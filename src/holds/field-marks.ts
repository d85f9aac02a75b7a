// A held field of an object that the edit role cannot write gets a mark: an annotation that comes and goes in the same write.
// It names the hold store's namespace, since runs in different namespaces keep their holds on a cluster-scoped object apart.
// It also has a digest of the earlier value, which whoever can edit the hold store cannot change.

import { createHash } from 'node:crypto';
import { refOfTarget } from '../change/builders.ts';
import type { Target } from '../change/change.ts';
import { pointerOf } from '../change/field-edits.ts';
import { type FieldEdit, stillHas } from '../change/writes/set-fields.ts';
import { findBuiltIn } from '../kube/built-in.ts';
import { EDITABLE } from '../kube/edit-role.ts';
import { describe, type KubeObject, type ResourceType } from '../kube/objects.ts';
import type { HeldField } from '../state/holds.ts';
import { Refusal } from '../util/errors.ts';
import { valueAt } from '../util/paths.ts';
import { shellCommand } from '../util/shell.ts';
import { isSameValue } from '../util/values.ts';

const PREFIX = 'chartsweep/held-';

const keyOf = (pointer: string): string => PREFIX + createHash('sha256').update(pointer).digest('hex').slice(0, 10);

export const isMark = ({ path: [top, section, key], before }: FieldEdit): boolean =>
  top === 'metadata' && section === 'annotations' && Boolean(key?.startsWith(PREFIX)) && before === null;

export const overlaps = (one: string, other: string): boolean =>
  `${one}/`.startsWith(`${other}/`) || other.startsWith(`${one}/`);

export const needsMarks = ({ resource, namespaced }: ResourceType): boolean =>
  !namespaced || (Boolean(findBuiltIn(resource)) && !EDITABLE.has(resource));

/** A mark's value is `NAMESPACE:DIGEST` and then the pointer. */
function markFor(edit: FieldEdit, namespace: string): FieldEdit {
  const { path, before, existed, list, items } = edit;
  const digest = createHash('sha256')
    .update(JSON.stringify([path, before, existed, list, items]))
    .digest('hex');
  const pointer = pointerOf(edit);
  return { path: ['metadata', 'annotations', keyOf(pointer)], before: null, after: `${namespace}:${digest}${pointer}` };
}

/** Whether the object's own mark confirms this record of a field. */
export const isVouchedFor = (live: KubeObject, edit: FieldEdit, namespace: string): boolean =>
  isMark(edit) || stillHas(live, markFor(edit, namespace));

/** Holds that were taken before there were marks have none. */
export const isUnmarked = ({ metadata }: KubeObject, edit: FieldEdit): boolean =>
  metadata.annotations?.[keyOf(pointerOf(edit))] === undefined;

/** The mark of another namespace on this field, or on one around or within it. */
function foreignMark(
  { metadata }: KubeObject,
  pointer: string,
  own: string,
): { key: string; namespace: string } | undefined {
  for (const [key, value] of Object.entries(metadata.annotations ?? {})) {
    const [, namespace, held] = (key.startsWith(PREFIX) && /^([^/:]+)[^/]*(\/.*)$/s.exec(value)) || [];
    if (namespace && held && namespace !== own && overlaps(held, pointer)) return { key, namespace };
  }
  return undefined;
}

/** The namespaces whose hold stores hold fields of this object, by its marks. */
export const markingNamespaces = ({ metadata }: KubeObject): string[] =>
  Object.entries(metadata.annotations ?? {}).flatMap(
    ([key, value]) => (key.startsWith(PREFIX) && /^([a-z0-9-]+)[:/]/.exec(value)?.[1]) || [],
  );

/**
 * Leaves out the fields that another namespace holds. Two may record a hold at once, and the one whose write came first
 * has it.
 */
export function withoutLostRaces(fields: HeldField[], live: KubeObject): HeldField[] {
  const own = fields.find(({ edit }) => isMark(edit))?.edit.after;
  const [namespace] = typeof own === 'string' ? own.split(/[:/]/) : [];
  return namespace ? fields.filter(({ pointer }) => !foreignMark(live, pointer, namespace)) : fields;
}

/** The marks for these records, where the object needs any. */
export function marksOf(target: Target, fields: HeldField[], namespace: string): FieldEdit[] {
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
