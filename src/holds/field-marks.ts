// A held field of an object that the edit role cannot write has an annotation, which comes and goes in the same write.
// It names the hold store's namespace, since runs in different namespaces keep their holds on a cluster-scoped object apart.
// And it has a digest of the earlier value, which whoever can edit the hold store cannot change.
import { createHash } from 'node:crypto';
import { pointerOf } from '../change/field-edits.ts';
import { type FieldEdit, stillHas } from '../change/writes/set-fields.ts';
import { findBuiltIn } from '../kube/built-in.ts';
import { EDITABLE } from '../kube/edit-role.ts';
import type { KubeObject, ResourceType } from '../kube/objects.ts';
import type { HeldField } from '../state/holds.ts';

const PREFIX = 'chartsweep/held-';

const keyOf = (pointer: string): string => PREFIX + createHash('sha256').update(pointer).digest('hex').slice(0, 10);

export const isMark = ({ path: [top, section, key], before }: FieldEdit): boolean =>
  top === 'metadata' && section === 'annotations' && Boolean(key?.startsWith(PREFIX)) && before === null;

export const overlaps = (one: string, other: string): boolean =>
  `${one}/`.startsWith(`${other}/`) || other.startsWith(`${one}/`);

export const needsMarks = ({ resource, namespaced }: ResourceType): boolean =>
  !namespaced || (Boolean(findBuiltIn(resource)) && !EDITABLE.has(resource));

/** A mark's value is `NAMESPACE:DIGEST` and then the pointer. */
export function markFor(edit: FieldEdit, namespace: string): FieldEdit {
  const { path, before, existed, list, items } = edit;
  const digest = createHash('sha256')
    .update(JSON.stringify([path, before, existed, list, items]))
    .digest('hex');
  const pointer = pointerOf(edit);
  return { path: ['metadata', 'annotations', keyOf(pointer)], before: null, after: `${namespace}:${digest}${pointer}` };
}

/** Whether the object itself bears out this record of a field. */
export const isVouchedFor = (live: KubeObject, edit: FieldEdit, namespace: string): boolean =>
  isMark(edit) || stillHas(live, markFor(edit, namespace));

/** Holds that were taken before there were marks have none. */
export const isUnmarked = ({ metadata }: KubeObject, edit: FieldEdit): boolean =>
  metadata.annotations?.[keyOf(pointerOf(edit))] === undefined;

/** The mark of another namespace on this field, or on one around or within it. */
export function foreignMark(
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

/** Two namespaces may record a hold at once. The field is then the one's whose write came first. */
export function withoutLostRaces(fields: HeldField[], live: KubeObject): HeldField[] {
  const own = fields.find(({ edit }) => isMark(edit))?.edit.after;
  const [namespace] = typeof own === 'string' ? own.split(/[:/]/) : [];
  return namespace ? fields.filter(({ pointer }) => !foreignMark(live, pointer, namespace)) : fields;
}
