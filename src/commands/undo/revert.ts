// Puts back the fields and the CRDs that a run changed.

import type { Returning, Reversal } from '../../backup/bring-back.ts';
import { refOfSaved } from '../../backup/reading.ts';
import { bundleOf, digestBesidesBundle } from '../../backup/saving.ts';
import { volumeLossFrom } from '../../backup/volumes.ts';
import { pendingOf, refOfTarget, resultOf } from '../../change/builders.ts';
import type { Objection, Target } from '../../change/change.ts';
import { editsFor, fieldsChange, leftToAppliers, pointerOf, reversal } from '../../change/field-edits.ts';
import { editOf, unmetFields } from '../../change/metadata.ts';
import { clearedBy } from '../../change/set-field.ts';
import { redefinition } from '../../crds/definitions.ts';
import { objectionsTo, withObjections } from '../../crds/objections.ts';
import { builtIn, CRDS, splitResource } from '../../kube/built-in.ts';
import type { Reader } from '../../kube/client.ts';
import { describe, type KubeObject, type Ref } from '../../kube/objects.ts';
import { inProgress } from '../../resources/conditions.ts';
import { CA_BUNDLE, type Definition, type DefinitionSpec } from '../../resources/definition.ts';
import { kindOf } from '../../resources/index.ts';
import {
  type Edited,
  type FieldEdit,
  type MetadataEdit,
  REDEFINED_VERSION,
  type Redefined,
} from '../../state/backups.ts';
import { formatPointer, valueAt, withValue } from '../../util/paths.ts';
import { listSome } from '../../util/text.ts';
import { isMapping } from '../../util/yaml.ts';

/** The labels and annotations that are not as before the run: `ours` are still as it left them, and the rest stay. */
function sinceThen(
  { before, after }: Record<'before' | 'after', MetadataEdit>,
  live: KubeObject,
): Record<'ours' | 'theirs', FieldEdit[]> {
  const differing = unmetFields(live, before);
  const ours = differing.filter((it) => it.before === valueAt({ metadata: after }, it.path));
  return { ours, theirs: differing.filter((it) => !ours.includes(it)) };
}

const staysChanged = (field: FieldEdit): string => `${pointerOf(field)} stays, since someone has changed it since`;

const gone = (ref: Ref): Reversal => ({
  finding: { ...ref, outcome: 'absent', reason: 'not-found', message: 'it no longer exists' },
});

/** For a CRD that cannot have its earlier definition back. */
function refusedFor(target: Target, { reason, message }: Objection): Reversal {
  const why = `with its earlier definition, ${message} Undo again once that is settled.`;
  return { finding: resultOf(target, 'refused', reason, why) };
}

/** The pointers of the nulls in a map. A merge patch takes them for removals. */
function nullsIn(value: unknown, path: string[]): string[] {
  return Object.entries(isMapping(value) ? value : {}).flatMap(([key, child]) =>
    // Kubernetes writes this null into every template by itself.
    child === null && key !== 'creationTimestamp' ? formatPointer([...path, key]) : nullsIn(child, [...path, key]),
  );
}

/** `created` has the earlier UIDs of the objects that this same decision creates again. */
export async function revert(
  reader: Reader,
  { resource, kind, namespace, name, uid, before, after, fields = [], unsaved }: Edited,
  { created, assumed }: Returning & { created: Set<string> },
): Promise<Reversal> {
  const type = await reader.type(resource);
  const object = type && (await reader.get({ type, namespace, name }, { metadataOnly: fields.length === 0 }));
  if (!type || !object) return gone({ group: splitResource(resource).group, kind, namespace, name });
  const target = { type, object };
  if (object.metadata.uid !== uid) {
    const pointers = [...unmetFields(object, before), ...fields].map(pointerOf);
    const lacks = pointers.length > 0 ? `, so ${listSome([...new Set(pointers)])} is not put back` : '';
    const message = `it has been re-created since, and is not the object that the run changed${lacks}`;
    return { finding: { ...resultOf(target, 'unchanged', 'replaced', message), surprising: pointers.length > 0 } };
  }
  const { ours, theirs } = sinceThen({ before, after }, object);
  const { edits, changed } = reversal(object, fields);
  const { causes, isPassing } = await volumeLossFrom(reader, target, edits, created);
  if (isPassing && !assumed) return { pending: pendingOf(target, 'unbound', inProgress('its claim comes back first')) };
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

/** Gives a CRD its earlier definition back. */
export async function redefine(reader: Reader, saved: Redefined): Promise<Reversal> {
  const { version, before, after } = saved.redefined;
  if (version !== REDEFINED_VERSION) {
    const message = `it was saved in format ${version}, which this version of chartsweep cannot read`;
    return { finding: { ...refOfSaved(saved), outcome: 'refused', reason: 'unknown-format', message } };
  }
  const type = builtIn(CRDS);
  const live = await reader.get<Definition>({ type, name: saved.name });
  if (live?.metadata.uid !== saved.uid) return gone(refOfSaved(saved));
  const target = { type, object: live };
  const earlier = before.spec as DefinitionSpec;
  if (![after.digest, digestBesidesBundle(earlier)].includes(digestBesidesBundle(live.spec))) {
    const message = 'someone has changed its definition since, so it is left as it is';
    return { finding: { ...resultOf(target, 'unchanged', 'changed-since', message), surprising: true } };
  }

  // A bundle or a value that someone has changed since is theirs.
  const bundle = bundleOf(live.spec);
  const isRenewed = bundle && bundle !== after.caBundle && earlier.conversion?.webhook;
  const spec = isRenewed ? withValue(earlier, CA_BUNDLE, bundle) : earlier;
  const { ours, theirs } = sinceThen({ before, after }, live);
  const left = theirs.map(staysChanged).join('; ');
  const change = redefinition(type, live, { name: saved.name, ...editOf(ours, 'after'), spec }, 'reverted');
  if (!change && left) return { finding: resultOf(target, 'unchanged', 'changed-since', left) };
  if (!change)
    return { finding: resultOf(target, 'unchanged', 'already-set', 'it already has its earlier definition') };
  const [objection] = await objectionsTo(reader, live, spec);
  if (objection) return refusedFor(target, objection);
  const warning = left ? `${describe(refOfSaved(saved))}: ${left}.` : undefined;
  return { change: { ...change, op: 'revert', warning } };
}
