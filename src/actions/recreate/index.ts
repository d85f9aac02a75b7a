import { ADDRESS_PERMISSIONS } from '../../backup/fetching.ts';
import { neighbourPermissions } from '../../guards/neighbours/index.ts';
import { UNHELD_PERMISSIONS } from '../../holds/unheld.ts';
import { CLAIMS, DAEMON_SETS, DEPLOYMENTS, STATEFUL_SETS } from '../../kube/built-in.ts';
import { DIAGNOSIS_PERMISSION, EVENT_PERMISSION, type Grant, watchPermission } from '../../rbac/permissions.ts';
import { POD_KEEPERS, RECREATED_TYPES, whyNeverRecreated } from '../../resources/re-creation.ts';
import { resourceList } from '../../resources/selection.ts';
import { UsageError } from '../../util/errors.ts';
import type { HookEvent } from '../../util/events.ts';
import * as f from '../../util/fields.ts';
import type { Action } from '../action.ts';
import { storageFields } from '../records.ts';
import { decideAfterApply } from './after-apply.ts';
import { forTypes, HANDOVER_PERMISSIONS } from './handover.ts';
import { decideOnFailure } from './on-failure.ts';
import { decideBeforeApply } from './replace.ts';
import { readRevisions } from './revisions.ts';

const schema = f.object({
  resources: f.optional(
    resourceList,
    'The default is StatefulSets, Deployments, DaemonSets and Jobs. Other types need names.',
  ),
  names: f.optional(f.list(f.objectName), "Only the release's objects with these names."),
  namespace: f.optional(f.namespaceName, "Where the release's objects are. The default is the run's namespace."),
  clusterScoped: f.optional(f.boolean, 'The named custom resources are cluster-scoped.'),
  ...storageFields,
});

export type RecreateSpec = f.Infer<typeof schema>;

// An install too may update objects: those that it takes over.
const BEFORE_APPLY: HookEvent[] = ['pre-install', 'pre-upgrade', 'pre-rollback'];
const AFTER_APPLY: HookEvent[] = ['post-install', 'post-upgrade', 'post-rollback', 'rollout'];

const on = (events: HookEvent[], grants: Grant[]): Grant[] => grants.map((grant) => ({ ...grant, on: events }));

/** For the guards of a deletion that orphans nothing. Every step has resources, so none looks for an object's users. */
const dependentsPermissions = (condition: string): Grant[] =>
  neighbourPermissions({ unless: ['resources'] }).map((grant) => ({ ...grant, if: [...(grant.if ?? []), condition] }));

function check({ resources = [], names }: RecreateSpec): f.Problem[] {
  return resources.flatMap((resource, index) => {
    const [path, why] = [['resources', index], whyNeverRecreated(resource)];
    if (why) return { path, message: `is never re-created, since ${why}` };
    return names || RECREATED_TYPES.includes(resource)
      ? []
      : { path, message: 'is re-created only by name. Add names' };
  });
}

export const recreate: Action<RecreateSpec> = {
  description:
    "Delete the release's objects whose update would be rejected as immutable, so that Helm creates them again.",
  schema,
  check,
  checkRun(_, { release }) {
    if (!release) throw new UsageError('recreate does not know its release.', { hint: 'Pass --release.' });
  },
  defaultEvents: { events: ['pre-upgrade', 'pre-rollback'] },
  extraEvents: { events: ['post-upgrade', 'post-rollback', 'failure'] },
  notUnderArgoCd: { why: 'which leaves no Helm record. Give the object the sync options Replace=true,Force=true' },
  followsUp: true,
  backups: 'required',
  resources: RECREATED_TYPES,
  permissions: [
    { case: 'records', unlessOn: ['failure'] },
    ...on(
      [...BEFORE_APPLY, 'failure'],
      [
        // Before the apply, `patch` and `create` are for dry runs. RBAC cannot limit a create to a name.
        { of: ['$resources'], verbs: ['get', 'patch', 'delete'], names: ['$names'] },
        { of: ['$resources'], verbs: ['create'] },
        ...ADDRESS_PERMISSIONS,
        ...dependentsPermissions(`resources!=${POD_KEEPERS.join('|')}`),
      ],
    ),
    ...on(BEFORE_APPLY, [
      { of: [CLAIMS], verbs: ['get', 'list', 'patch'], ...forTypes(STATEFUL_SETS) },
      { of: ['pods'], verbs: ['delete'], ...forTypes(STATEFUL_SETS) },
    ]),
    ...on(
      [...AFTER_APPLY, 'failure'],
      [
        { of: ['$resources'], verbs: ['get'], names: ['$names'] },
        { of: ['pods'], verbs: ['delete'], ...forTypes(DEPLOYMENTS, STATEFUL_SETS) },
        ...dependentsPermissions(`resources=${DEPLOYMENTS}`),
        { of: [STATEFUL_SETS], verbs: ['create'], optional: true, ...forTypes(STATEFUL_SETS, DAEMON_SETS) },
        { ...EVENT_PERMISSION, ...forTypes(...RECREATED_TYPES) },
        { ...DIAGNOSIS_PERMISSION, ...forTypes(DEPLOYMENTS, STATEFUL_SETS) },
      ],
    ),
    // After an uninstall, the pods that were left serving are deleted.
    ...on(
      ['failure'],
      [
        { of: ['pods'], verbs: ['delete'], ...forTypes(DAEMON_SETS) },
        ...dependentsPermissions(`resources=${STATEFUL_SETS}|${DAEMON_SETS}`),
      ],
    ),
    ...on(
      [...BEFORE_APPLY, ...AFTER_APPLY, 'failure'],
      [watchPermission(), ...HANDOVER_PERMISSIONS, ...UNHELD_PERMISSIONS],
    ),
  ],

  async decide(spec, context) {
    const { event } = context;
    if (event === 'failure') return decideOnFailure(spec, context);
    if (!event || ![...BEFORE_APPLY, ...AFTER_APPLY].includes(event))
      return { warnings: ['recreate works only in a hook of an upgrade or a rollback, so nothing is done.'] };
    const revisions = await readRevisions({ ...spec, resources: spec.resources ?? RECREATED_TYPES }, context);
    if (!BEFORE_APPLY.includes(event)) return decideAfterApply(context, revisions);
    if (revisions.isPending) return decideBeforeApply(context, revisions, Boolean(spec.names));
    return { warnings: ['Helm is not at work on the release, and would create nothing again. So nothing is deleted.'] };
  },
};
