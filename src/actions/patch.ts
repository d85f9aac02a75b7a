import { pendingOf, refOfTarget } from '../change/builders.ts';
import type { Decision, Target } from '../change/change.ts';
import { editsFor, fieldsChange, leftToAppliers } from '../change/field-edits.ts';
import { asEdit } from '../change/metadata.ts';
import { checkEditedFound, select } from '../change/select.ts';
import { checkSet, clearedBy, type SetSpec, setField, setsOnlyMetadata } from '../change/set-field.ts';
import { type FieldEdit, withFields } from '../change/writes/set-fields.ts';
import { CUSTOM_OBJECTS_PERMISSION } from '../crds/objections.ts';
import { isHelm } from '../helm/marks.ts';
import { describe } from '../kube/objects.ts';
import { isChartsweep } from '../ownership/keep-marks.ts';
import { selectionPermissions } from '../rbac/permissions.ts';
import { replacedIn } from '../resources/alternatives.ts';
import { failed } from '../resources/conditions.ts';
import { kindOf } from '../resources/index.ts';
import { anyResourceFields, checkSelection } from '../resources/selection.ts';
import { isStoredState } from '../state/store.ts';
import * as f from '../util/fields.ts';
import { formatPointer } from '../util/paths.ts';
import { listSome } from '../util/text.ts';
import { type Action, combine, unchanged } from './action.ts';

const schema = f.object({ ...anyResourceFields, set: setField });

/** Client-side, Helm removes only what its last manifest had, so it cannot take an alternative away again. */
function clashWithHelm({ object }: Target, fields: FieldEdit[]): string | undefined {
  const helms = object.metadata.managedFields?.filter((entry) => isHelm(entry) && !entry.subresource) ?? [];
  if (helms.length === 0 || helms.some(({ operation }) => operation === 'Apply')) return undefined;
  const replaced = replacedIn(object, withFields(object, fields, undefined)).map(formatPointer);
  if (replaced.length === 0) return undefined;
  return `while the chart renders ${listSome(replaced)}, an upgrade puts that back beside its replacement, and is rejected. Change the chart too, or undo this first.`;
}

function decideOne(target: Target, set: SetSpec): Decision {
  const edits = editsFor(target.object, { ...clearedBy(target, set), ...set });
  if ('nowhere' in edits) return { pending: [pendingOf(target, 'no-field', failed(edits.nowhere))] };
  const change = leftToAppliers(fieldsChange(target, edits, 'selected'), target);
  if (change?.write?.verb !== 'set') return unchanged(target, 'already-set', 'already has these values');
  const oneWay = change.write.fields.map(({ path }) => kindOf(target.type).oneWay?.(path)).find(Boolean);
  const notes = [oneWay && `undo cannot reverse this, since ${oneWay}.`, clashWithHelm(target, change.write.fields)];
  const note = notes.filter(Boolean).join(' ');
  return { changes: [{ ...asEdit(change), warning: note ? `${describe(refOfTarget(target))}: ${note}` : undefined }] };
}

export const patch: Action<f.Infer<typeof schema>> = {
  description: 'Set or remove fields of the selected objects.',
  schema,
  check: (spec) => [...checkSelection(spec), ...checkSet(spec)],
  backups: 'required',
  permissions: [...selectionPermissions(['patch']), CUSTOM_OBJECTS_PERMISSION],

  async decide(spec, context) {
    const { picked, absent, warnings } = await select(context, {
      resources: spec.resources,
      selection: spec,
      metadataOnly: setsOnlyMetadata(spec.set),
      pick(target) {
        const isOwn = isStoredState(target.type, target.object) || (isChartsweep(target.object) && !spec.names);
        return isOwn ? undefined : decideOne(target, spec.set);
      },
    });
    const missing = checkEditedFound(Object.values(spec.set), absent, spec, context);
    return combine([...picked, { findings: absent, warnings: [...warnings, ...missing] }]);
  },
};
