// Changes to labels and annotations.

import { groupBy } from '../kube/concurrently.ts';
import type { KubeObject, ResourceType } from '../kube/objects.ts';
import { isMarkKey } from '../ownership/keep-marks.ts';
import { kindOf } from '../resources/index.ts';
import type { MetadataEdit } from '../state/backups.ts';
import { formatPointer, valueAt } from '../util/paths.ts';
import type { Reason } from '../util/reasons.ts';
import { SECRET, slim, whileOnlyStatusMoves } from './builders.ts';
import type { Edit, Patch, Target } from './change.ts';
import { type FieldEdit, isOurEntry, type SetFields } from './writes/set-fields.ts';
export const SECTIONS = ['labels', 'annotations'] as const;

export const isMetadata = ({ path }: Pick<FieldEdit, 'path'>): boolean => path[0] === 'metadata';

/** The fields that an edit names, each with the value that it has in `object`. */
export function fieldsOf(edit: MetadataEdit, object?: KubeObject): FieldEdit[] {
  return SECTIONS.flatMap((section) =>
    Object.entries(edit[section] ?? {}).map(([key, after]) => {
      const path = ['metadata', section, key];
      return { path, before: (valueAt(object, path) as string | undefined) ?? null, after };
    }),
  );
}

/** One side of these fields, as a backup holds it. */
export function editOf(fields: FieldEdit[], side: 'before' | 'after'): MetadataEdit {
  const sections = [...groupBy(fields, ({ path }) => path[1])];
  return Object.fromEntries(
    sections.map(([section, own]) => [section, Object.fromEntries(own.map((it) => [it.path[2], it[side]]))]),
  );
}

/** The value stays out of it, since it may be private. */
function describeField({ path, after }: FieldEdit): string {
  const what = isMetadata({ path }) && path[2] ? `${path[1]?.slice(0, -1)} ${path[2]}` : formatPointer(path);
  return `${after === null ? 'removed' : 'set'} ${what}`;
}

/** The labels and annotations of `wanted` that `object` does not have so. */
export const unmetFields = (object: KubeObject, wanted: MetadataEdit): FieldEdit[] =>
  fieldsOf(wanted, object).filter(({ before, after }) => before !== after);

/** The patch that sets these fields, or that finishes an interrupted one. Undefined if none is due. */
export function patchOf(
  target: Target,
  fields: FieldEdit[],
  reason: Reason,
  more?: Pick<SetFields, 'patch' | 'mayBeNoOp'>,
): Patch | undefined {
  if (fields.length === 0 && !target.object.metadata.managedFields?.some(isOurEntry)) return undefined;
  const write = { verb: 'set', fields, ...more, recheck: whileOnlyStatusMoves(target) } as const;
  const message = fields.map(describeField).join(', ') || 'finished an interrupted change';
  return { ...target, object: slim(target.object), write, outcome: 'patched', reason, message };
}

export const metadataChange = (target: Target, wanted: MetadataEdit, reason: Reason): Patch | undefined =>
  patchOf(target, unmetFields(target.object, wanted), reason);

/** Tools keep copies and hashes of a Secret's data in its annotations, in any encoding. So only marks are saved. */
export function mayBeSaved(type: ResourceType, { path: [, section, key = ''], before }: FieldEdit): boolean {
  if (!kindOf(type).secret || section !== 'annotations' || before === null) return true;
  return isMarkKey(key);
}

/** A change of fields as a step's own edit, which is guarded and saved. */
export function asEdit(change: Patch): Edit {
  const unsaved = change.write.verb === 'set' && change.write.fields.find((field) => !mayBeSaved(change.type, field));
  const unsaveable = unsaved ? `its annotation ${unsaved.path[2]} may hold its data, and ${SECRET}` : undefined;
  return { ...change, op: 'edit', unsaveable };
}
