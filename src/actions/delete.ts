import { deletion, whileOnlyStatusMoves } from '../change/builders.ts';
import type { Change, Context, Scope, Target } from '../change/change.ts';
import { forced } from '../change/finalizers.ts';
import { selectionNeeds, watchNeed } from '../change/needs.ts';
import { select } from '../change/select.ts';
import { anyResourceFields, checkSelection, maxDeletesField } from '../change/selection.ts';
import { neighbourNeeds } from '../guards/neighbours/needs.ts';
import { UNHELD_NEEDS } from '../holds/unheld.ts';
import { CRDS } from '../kinds/index.ts';
import { findApplication } from '../ownership/deployer.ts';
import { neighbourOf, objectionTo } from '../ownership/index.ts';
import { INSTANCE } from '../ownership/release.ts';
import type { Ownership } from '../ownership/verdict.ts';
import { parseDuration } from '../syntax/duration.ts';
import * as f from '../syntax/fields.ts';
import { formatSelector } from '../syntax/selector.ts';
import type { Action } from './action.ts';

const DEFAULT_GRACE = '30s';

function parseFinalizer(text: string): string {
  if (text === 'orphan') throw new SyntaxError('"orphan" keeps the dependents, which would be deleted without it');
  if (/^[^\s*]+$/.test(text)) return text;
  throw new SyntaxError(`${JSON.stringify(text)} is not the exact name of a finalizer, such as "example.com/cleanup"`);
}

const schema = f.object({
  ...anyResourceFields,
  cascade: f.optional(
    f.oneOf(['background', 'foreground', 'orphan']),
    'What happens to dependents. The default is background.',
  ),
  removeFinalizers: f.optional(
    f.list(f.text(parseFinalizer)),
    'Finalizers, by exact name, to remove from the deleted objects once their controller has had finalizerGrace.',
  ),
  finalizerGrace: f.optional(f.duration, `How long that controller gets. The default is ${DEFAULT_GRACE}.`),
  ...maxDeletesField,
});

type Spec = f.Infer<typeof schema>;

const DEFINE_TYPES = [CRDS, 'apiservices.apiregistration.k8s.io'];

function uninstallWarnings(changes: Change[], { event }: Scope): string[] {
  const definition = event === 'pre-delete' && changes.find(({ type }) => DEFINE_TYPES.includes(type.resource));
  if (!definition) return [];
  return [
    `Deleting ${definition.type.kind}s on pre-delete can make the uninstall fail for good: Helm must still find the ` +
      'type of every object that the chart renders. Run this step on post-delete.',
  ];
}

/** Undefined when the step's selection is the authority, as it is when the step says whose objects it means. */
async function ownershipJudge(
  spec: Spec,
  context: Context,
): Promise<((target: Target) => Ownership | undefined) | undefined> {
  const { release, names, selector, all, namespace = context.namespace } = spec;
  if (names) return undefined;
  if (release) {
    const application = await findApplication(context, release);
    return (target) => objectionTo(target, release, application);
  }
  const isAimed = all || namespace !== context.namespace || (selector && formatSelector(selector).includes(INSTANCE));
  if (isAimed || !context.release) return undefined;
  const own = { name: context.release, namespace };
  const application = await findApplication(context, own.name);
  return (target) => neighbourOf(target, own, application);
}

export const deleteObjects: Action<Spec> = {
  description: 'Delete the selected objects, and wait until they are gone.',
  schema,
  check: (spec) => [
    ...checkSelection(spec),
    ...(spec.finalizerGrace && !spec.removeFinalizers
      ? [{ path: ['finalizerGrace'], message: 'means nothing without removeFinalizers' }]
      : []),
  ],
  backups: 'required',
  limits: ({ maxDeletes }) => ({ maxDeletes }),
  needs: [
    ...selectionNeeds(['delete']),
    watchNeed(),
    ...UNHELD_NEEDS,
    ...neighbourNeeds({ unless: ['names'] }),
    { of: ['$resources'], verbs: ['patch'], names: ['$names'], if: ['removeFinalizers'] },
  ],

  async decide(spec, context) {
    const judge = await ownershipJudge(spec, context);
    const { picked, absent, warnings } = await select(context, {
      resources: spec.resources,
      selection: spec,
      metadataOnly: true,
      pick: (target) => ({
        ...deletion(target, 'selected', 'matches the selection', spec.cascade),
        recheck: whileOnlyStatusMoves(target),
        ownership: judge?.(target),
      }),
    });
    const forcing = {
      names: spec.removeFinalizers ?? [],
      graceMs: parseDuration(spec.finalizerGrace ?? DEFAULT_GRACE),
      now: context.reader.now(),
      written: new Map(context.done.map(({ object, write }) => [object.metadata.uid, write])),
    };
    const due = picked.map((change) => forced(change, forcing));
    return {
      changes: due.flatMap(({ change }) => change ?? []),
      pending: due.flatMap(({ pending }) => pending ?? []),
      // The deletion itself may add a finalizer.
      followsUp: Boolean(spec.removeFinalizers),
      findings: absent,
      warnings: [...warnings, ...uninstallWarnings(picked, context)],
    };
  },
};
