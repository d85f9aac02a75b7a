import type { Decision } from '../change/change.ts';
import { asEdit, metadataChange } from '../change/metadata.ts';
import { checkEditedFound, select } from '../change/select.ts';
import { selectionPermissions } from '../rbac/permissions.ts';
import { anyResourceFields, checkSelection } from '../resources/selection.ts';
import { isStoredState } from '../state/store.ts';
import * as f from '../util/fields.ts';
import { parseLabelKey } from '../util/names.ts';
import { type Action, combine, unchanged } from './action.ts';

const TYPES = ['string', 'number', 'boolean', 'null'];

const valuesOrNull = (read: (input: unknown) => string, json = {}): f.Field<Record<string, string | null>> =>
  f.map(parseLabelKey, (input) => (input === null ? null : read(input)), { ...json, type: TYPES });

const schema = f.object({
  ...anyResourceFields,
  labels: f.optional(valuesOrNull(f.readLabelValue, f.LABEL_VALUE_JSON), 'Labels to set. null removes one.'),
  annotations: f.optional(valuesOrNull(f.readText), 'Annotations to set. null removes one.'),
});

export const setMetadata: Action<f.Infer<typeof schema>> = {
  description: 'Set or remove labels and annotations on the selected objects.',
  schema,
  check: (spec) => [
    ...checkSelection(spec),
    ...(spec.labels || spec.annotations ? [] : [{ path: [], message: 'needs labels or annotations' }]),
  ],
  backups: 'required',
  permissions: selectionPermissions(['patch']),

  async decide(spec, context) {
    const wanted = { labels: spec.labels, annotations: spec.annotations };
    const { picked, absent, warnings } = await select(context, {
      resources: spec.resources,
      selection: spec,
      metadataOnly: true,
      pick(target): Decision | undefined {
        // The run itself is about to write these.
        if (isStoredState(target.type, target.object)) return undefined;
        const patch = metadataChange(target, wanted, 'selected');
        return patch ? { changes: [asEdit(patch)] } : unchanged(target, 'already-set', 'already has these values');
      },
    });
    const values = [spec.labels, spec.annotations].flatMap((it) => Object.values(it ?? {}));
    const missing = checkEditedFound(values, absent, spec, context);
    return combine([...picked, { findings: absent, warnings: [...warnings, ...missing] }]);
  },
};
