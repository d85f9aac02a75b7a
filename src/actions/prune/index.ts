import { ADDRESS_PERMISSIONS } from '../../backup/fetching.ts';
import { resultOf } from '../../change/builders.ts';
import type { Change, Decision } from '../../change/change.ts';
import { neighbourPermissions } from '../../guards/neighbours/index.ts';
import { UNHELD_PERMISSIONS } from '../../holds/unheld.ts';
import { DEPLOYMENTS } from '../../kube/built-in.ts';
import { selectionPermissions } from '../../rbac/permissions.ts';
import { checkPlace, clusterScopedField, resource, resourceList, selectionFields } from '../../resources/selection.ts';
import * as f from '../../util/fields.ts';
import type { Action } from '../action.ts';
import { storageFields } from '../records.ts';
import { pruneByList, selectionOf } from './by-list.ts';
import { pruneByRelease } from './by-release.ts';

export const DEFAULT_MAX_DELETES = 10;

function parseUid(text: string): string {
  if (/^\S+$/.test(text)) return text;
  throw new SyntaxError(`${JSON.stringify(text)} is not a UID`);
}

const schema = f.object({
  resources: f.optional(resourceList, 'Resource types to prune. The default is deployments.apps.'),
  ...selectionFields,
  ...clusterScopedField,
  wanted: f.optional(
    f.list(f.objectName, { mayBeEmpty: true }),
    "The names to keep. With it, Helm's records are not read.",
  ),
  uids: f.optional(f.list(f.text(parseUid)), 'Only objects with these UIDs, and no later ones of their names.'),
  owner: f.optional(
    f.object({
      resource: f.required(resource, "The owner's type."),
      name: f.required(f.objectName, "The owner's name."),
    }),
    'Prune what this object owns. It needs wanted.',
  ),
  ...storageFields,
  maxDeletes: f.optional(
    f.count,
    `Refuse the step if it would delete more objects than this. The default is ${DEFAULT_MAX_DELETES}.`,
  ),
});

type Spec = f.Infer<typeof schema>;
export type PruneSpec = Spec & { resources: string[] };

function check(spec: Spec): f.Problem[] {
  const problems = checkPlace(spec);
  const add = (path: string[], message: string): number => problems.push({ path, message });
  if (spec.owner && !spec.wanted) add(['owner'], 'needs wanted, the names that the owner still wants');
  if (spec.owner && (spec.allNamespaces || spec.namespaceSelector)) add(['owner'], 'works in one namespace only');
  for (const key of ['storageNamespace', 'driver'] as const) {
    if (spec.wanted && spec[key]) add([key], "has no use with wanted, since Helm's records are not read");
  }
  return problems;
}

/** Narrows a decision to `uids`. A program such as `scan` wrote those, so every keep mark counts, and `wanted` may be empty. */
function pinned(decision: Decision, { uids = [], wanted }: PruneSpec): Decision {
  const [changes, findings] = [[] as Change[], [...(decision.findings ?? [])]];
  const listed = new Set(uids);
  for (const change of decision.changes ?? []) {
    if (listed.has(change.object.metadata.uid)) changes.push({ ...change, found: { ...change.found, pinned: true } });
    else if (change.found?.byName) findings.push(resultOf(change, 'kept', 'other-uid', 'its UID is not in "uids"'));
  }
  return { ...decision, changes, findings, empty: wanted ? undefined : decision.empty };
}

export const prune: Action<Spec> = {
  description: 'Delete what a release or an owner no longer wants.',
  schema,
  check,
  defaultEvents: { events: ['post-install', 'post-upgrade'] },
  neverOn: {
    events: ['pre-rollback', 'post-rollback', 'rollout'],
    why: "a rollback runs an old revision's job, which cannot know what is wanted now",
  },
  tidies: { unless: [] },
  backups: 'required',
  limits: ({ maxDeletes = DEFAULT_MAX_DELETES }) => ({ maxDeletes }),

  checkRun: selectionOf,
  resources: [DEPLOYMENTS],
  permissions: [
    ...selectionPermissions(['delete']),
    ...UNHELD_PERMISSIONS,
    ...ADDRESS_PERMISSIONS,
    { case: 'records', unless: ['wanted'] },
    { of: ['$owner.resource'], verbs: ['get'], names: ['$owner.name'] },
    ...neighbourPermissions(),
  ],

  async decide(given, context) {
    const spec = { ...given, resources: given.resources ?? [DEPLOYMENTS] };
    const decision = await (spec.wanted ? pruneByList(spec, spec.wanted, context) : pruneByRelease(spec, context));
    return spec.uids ? pinned(decision, spec) : decision;
  },
};
