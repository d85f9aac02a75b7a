import { ADDRESS_PERMISSIONS } from '../backup/fetching.ts';
import { deletion, refOfTarget, whileOnlyStatusMoves } from '../change/builders.ts';
import type { Change, Context, Target } from '../change/change.ts';
import { forced } from '../change/finalizers.ts';
import { select } from '../change/select.ts';
import { neighbourPermissions } from '../guards/neighbours/index.ts';
import { findHead } from '../helm/history.ts';
import { storageOf } from '../helm/storage.ts';
import { releaseStore } from '../helm/store.ts';
import { UNHELD_PERMISSIONS } from '../holds/unheld.ts';
import { API_SERVICES, CRDS } from '../kube/built-in.ts';
import { describe } from '../kube/objects.ts';
import { unlessAdopted } from '../ownership/adoption.ts';
import { findApplication } from '../ownership/deployer.ts';
import { neighbourOf, type Ownership, ownershipIn } from '../ownership/index.ts';
import { INSTANCE, instanceOf } from '../ownership/release.ts';
import { type Permission, selectionPermissions, watchPermission } from '../rbac/permissions.ts';
import { anyResourceFields, checkSelection, maxDeletesField } from '../resources/selection.ts';
import { parseDuration } from '../util/duration.ts';
import { Refusal } from '../util/errors.ts';
import * as f from '../util/fields.ts';
import { formatSelector } from '../util/selector.ts';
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

const DEFINE_TYPES = [CRDS, API_SERVICES];

const ADVICE = 'Run this step on post-delete.';

/** After its pre-delete hooks, Helm must find the type of every object in its manifest, or the uninstall fails for good. */
async function checkUninstall(changes: Change[], context: Context): Promise<string[]> {
  const definitions = changes.filter(({ type }) => DEFINE_TYPES.includes(type.resource));
  if (context.event !== 'pre-delete' || context.done.length > 0 || definitions.length === 0) return [];
  const store = context.release ? releaseStore(context.reader, storageOf({}, context)) : undefined;
  const head = store && (await findHead(store));
  if (!store || !head) return [`An uninstall cannot finish without the types of the release's objects. ${ADVICE}`];
  const { entries } = (await store.read(head.newest)).manifest();
  for (const definition of definitions) {
    // A CRD's name is its resource, and an APIService's is VERSION.GROUP.
    const { name } = definition.object.metadata;
    const kind = definition.type.resource === CRDS ? ((await context.reader.type(name))?.kind ?? '') : undefined;
    const entry = entries.find((it) => it.group === name.slice(name.indexOf('.') + 1) && it.kind === (kind ?? it.kind));
    if (!entry) continue;
    const why = `Helm needs it to delete the release's ${entry.kind} ${entry.name}, and could never finish the uninstall without it.`;
    throw new Refusal('too-early', `${describe(refOfTarget(definition))}: ${why}`, { hint: ADVICE });
  }
  return [];
}

type Judge = (target: Target) => Ownership | undefined;

/** Undefined when the step's selection is the authority, as it is when the step says whose objects it means. */
async function ownershipJudge(spec: Spec, context: Context): Promise<Judge | undefined> {
  const { release, names, selector, all, namespace = context.namespace } = spec;
  if (names) return undefined;
  if (release) {
    const application = await findApplication(context, release);
    return (target) => ownershipIn(target, release, application);
  }
  if (all || namespace !== context.namespace || !context.release) return undefined;
  const own = { name: context.release, namespace };
  const application = await findApplication(context, own.name);
  // A selector on the release's label says whose objects it means, unless that is the name which ours has too.
  const namesRelease = selector && formatSelector(selector).includes(INSTANCE);
  return (target) =>
    namesRelease && instanceOf(target.object) !== own.name ? undefined : neighbourOf(target, own, application);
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
  // Orphaning saves the dependents from what the upgrade would do to them.
  tidies: { unless: ['cascade=orphan'] },
  backups: 'required',
  limits: ({ maxDeletes }) => ({ maxDeletes }),
  permissions: [
    ...selectionPermissions(['delete']),
    watchPermission(),
    ...UNHELD_PERMISSIONS,
    ...ADDRESS_PERMISSIONS,
    ...neighbourPermissions({ unless: ['names'] }),
    ...DEFINE_TYPES.map((it): Permission => ({ case: 'records', on: ['pre-delete'], if: [`resources=${it}`] })),
    { of: ['$resources'], verbs: ['patch'], names: ['$names'], if: ['removeFinalizers'] },
  ],

  async decide(spec, context) {
    const judge = await ownershipJudge(spec, context);
    const { picked, absent, warnings } = await select(context, {
      resources: spec.resources,
      selection: spec,
      metadataOnly: true,
      pick: (target) => ({
        ...deletion(target, 'selected', 'matches the selection'),
        write: { verb: 'delete' as const, cascade: spec.cascade, recheck: whileOnlyStatusMoves(target) },
        ownership: judge?.(target),
      }),
    });
    const forcing = {
      names: spec.removeFinalizers ?? [],
      graceMs: parseDuration(spec.finalizerGrace ?? DEFAULT_GRACE),
      now: context.reader.now(),
      written: new Map(context.done.map(({ object, write }) => [object.metadata.uid, write])),
    };
    const due = (await unlessAdopted(context.reader, picked)).map((change) => forced(change, forcing));
    return {
      changes: due.flatMap(({ change }) => change ?? []),
      pending: due.flatMap(({ pending }) => pending ?? []),
      // The deletion itself may add a finalizer.
      next: spec.removeFinalizers && 'decide-again',
      findings: absent,
      warnings: [...warnings, ...(await checkUninstall(picked, context))],
    };
  },
};
