import * as f from '../syntax/fields.ts';
import type { Action } from './action.ts';
import { deletion } from './changes.ts';
import { select } from './select.ts';
import { anyResourceFields, checkSelection, selectionRules } from './selection.ts';

export const maxDeletesField = {
  maxDeletes: f.optional(f.count, 'Refuse the step if it would delete more objects than this.'),
};

const schema = f.object({
  ...anyResourceFields,
  cascade: f.optional(
    f.oneOf(['background', 'foreground', 'orphan']),
    'What happens to dependents. The default is background.',
  ),
  ...maxDeletesField,
});

export const deleteObjects: Action<f.Infer<typeof schema>> = {
  description: 'Delete the selected objects, and wait until they are gone.',
  schema,
  check: checkSelection,
  backups: 'required',
  limits: ({ maxDeletes }) => ({ maxDeletes }),
  permissions: (spec, scope) => selectionRules(spec.resources, spec, scope, ['delete']),

  async decide(spec, context) {
    const { picked, absent } = await select(context, {
      resources: spec.resources,
      selection: spec,
      pick: (target) => deletion(target, 'selected', 'matches the selection', spec.cascade),
    });
    return { changes: picked, findings: absent };
  },
};
