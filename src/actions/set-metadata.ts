import { resultOf } from '../change/builders.ts';
import { asEdit, metadataChange } from '../change/metadata.ts';
import { checkEditedFound, select } from '../change/select.ts';
import { selectionPermissions } from '../rbac/permissions.ts';
import { anyResourceFields, checkSelection } from '../resources/selection.ts';
import { isStoredState } from '../state/store.ts';
import * as f from '../util/fields.ts';
import { parseLabelKey } from '../util/names.ts';
import type { Action } from './action.ts';

const TYPES = ['string', 'number', 'boolean', 'null'];
const orNull =
  (read: (input: unknown) => string) =>
  (input: unknown): string | null =>
    input === null ? null : read(input);

const schema = f.object({
  ...anyResourceFields,
  labels: f.optional(
    f.map(parseLabelKey, orNull(f.readLabelValue), { ...f.LABEL_VALUE_JSON, type: TYPES }),
    'Labels to set. null removes one.',
  ),
  annotations: f.optional(
    f.map(parseLabelKey, orNull(f.readText), { type: TYPES }),
    'Annotations to set. null removes one.',
  ),
});

export const setMetadata: Action<f.Infer<typeof schema>> = {
  description: 'Set or remove labels and annotations on the selected objects.',
  schema,
  check: (spec) => [
    ...checkSelection(spec),
    ...(spec.labels || spec.annotations ? [] : [{ path: [], message: 'needs labels or annotations' }]),
  ],
  backups: 'required',
  needs: selectionPermissions(['patch']),

  async decide(spec, context) {
    const wanted = { labels: spec.labels, annotations: spec.annotations };
    const { picked, absent, warnings } = await select(context, {
      resources: spec.resources,
      selection: spec,
      metadataOnly: true,
      pick(target) {
        // The run itself is about to write these.
        if (isStoredState(target.type, target.object)) return undefined;
        const patch = metadataChange(target, wanted, 'selected');
        if (!patch) return { finding: resultOf(target, 'unchanged', 'already-set', 'already has these values') };
        return { change: asEdit(patch) };
      },
    });
    const values = [spec.labels, spec.annotations].flatMap((it) => Object.values(it ?? {}));
    return {
      changes: picked.flatMap(({ change }) => change ?? []),
      findings: [...picked.flatMap(({ finding }) => finding ?? []), ...absent],
      warnings: [...warnings, ...checkEditedFound(values, absent, spec, context)],
    };
  },
};
