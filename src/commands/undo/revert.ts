// Puts back the fields that a run changed.

import { pendingOf, refOfTarget, resultOf } from '../../change/builders.ts';
import { clearedBy } from '../../change/cleared.ts';
import { editsFor, fieldsChange, leftToAppliers, pointerOf, reversal } from '../../change/field-edits.ts';
import { unmetFields } from '../../change/metadata.ts';
import { withObjections } from '../../crds/objections.ts';
import { splitResource } from '../../kube/built-in.ts';
import type { Reader } from '../../kube/client.ts';
import { describe } from '../../kube/objects.ts';
import { inProgress } from '../../resources/conditions.ts';
import { kindOf } from '../../resources/index.ts';
import type { Edited, FieldEdit } from '../../state/backups.ts';
import { formatPointer } from '../../util/pointer.ts';
import { listSome } from '../../util/text.ts';
import { isMapping } from '../../util/yaml.ts';
import { sinceThen, staysChanged } from './changed-since.ts';
import { type Reversal, refusedFor } from './reversal.ts';
import { volumeLossFrom } from './volume-loss.ts';

export interface Rebinding {
  /** The earlier UIDs of the objects that this decision creates again, which may be claims. */
  claims: Set<string>;
  /** A dry run decides only once, so it takes them as already back. */
  assumed: boolean;
}

/** The pointers of the nulls in a map. A merge patch takes them for removals. */
function nullsIn(value: unknown, path: string[]): string[] {
  return Object.entries(isMapping(value) ? value : {}).flatMap(([key, child]) =>
    // Kubernetes writes this null into every template by itself.
    child === null && key !== 'creationTimestamp' ? formatPointer([...path, key]) : nullsIn(child, [...path, key]),
  );
}

export async function revert(
  reader: Reader,
  { resource, kind, namespace, name, uid, before, after, fields = [], unsaved }: Edited,
  { claims, assumed }: Rebinding,
): Promise<Reversal> {
  const type = await reader.type(resource);
  const object = type && (await reader.get({ type, namespace, name }, { metadataOnly: fields.length === 0 }));
  if (!type || !object) {
    const ref = { group: splitResource(resource).group, kind, namespace, name };
    return { finding: { ...ref, outcome: 'absent', reason: 'not-found', message: 'it no longer exists' } };
  }
  const target = { type, object };
  if (object.metadata.uid !== uid) {
    const pointers = [...unmetFields(object, before), ...fields].map(pointerOf);
    const lacks = pointers.length > 0 ? `, so ${listSome([...new Set(pointers)])} is not put back` : '';
    const message = `it has been re-created since, and is not the object that the run changed${lacks}`;
    return { finding: { ...resultOf(target, 'unchanged', 'replaced', message), surprising: pointers.length > 0 } };
  }
  const { ours, theirs } = sinceThen({ before, after }, object);
  const { edits, changed } = reversal(object, fields);
  const { causes, isPassing } = await volumeLossFrom(reader, target, edits, claims);
  if (isPassing && !assumed)
    return { pendingResource: pendingOf(target, 'unbound', inProgress('its claim comes back first')) };
  const losses = isPassing ? undefined : causes;
  const whyNot = (field: FieldEdit): string | undefined => kindOf(type).oneWay?.(field.path) ?? losses?.get(field);
  const left = [
    ...[...theirs, ...changed].map(staysChanged),
    ...edits.flatMap((field) => (whyNot(field) ? `${pointerOf(field)} stays, since ${whyNot(field)}` : [])),
    ...edits.flatMap(({ path, after }) => nullsIn(after, path)).map((it) => `${it} was null, and is absent now`),
  ].join('; ');
  const back = [...ours, ...edits.filter((field) => !whyNot(field))];
  const cleared = editsFor(object, clearedBy(target, Object.fromEntries(back.map((it) => [pointerOf(it), it.after]))));
  const due = [...('nowhere' in cleared ? [] : cleared), ...back];
  const patch = leftToAppliers(fieldsChange(target, due, 'reverted'), target);
  const change = patch && ({ ...patch, op: 'revert' } as const);
  const [objection] = (await withObjections(reader, change ? [change] : []))[0]?.objections ?? [];
  if (objection) return refusedFor(target, objection);
  if (change) return { change: left ? { ...change, warning: `${describe(refOfTarget(target))}: ${left}.` } : change };
  const reason = losses?.size ? 'volume-loss' : 'irreversible';
  if (edits.length > 0) return { finding: { ...resultOf(target, 'kept', reason, left), surprising: true } };
  if (left) return { finding: resultOf(target, 'unchanged', 'changed-since', left) };
  if (unsaved) return { finding: resultOf(target, 'unchanged', 'no-backup', 'what it had before was not saved') };
  return { finding: resultOf(target, 'unchanged', 'already-set', 'it already has its earlier values') };
}
