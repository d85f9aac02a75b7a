// What the steps that take and release holds have in common.

import { CUSTOM_OBJECTS_PERMISSION } from '../crds/objections.ts';
import { findBuiltIn } from '../kube/built-in.ts';
import {
  type Grant,
  isHeldByFields,
  type Permission,
  selectionPermissions,
  watchPermission,
} from '../rbac/permissions.ts';
import type { HoldSpec, Scope } from '../resources/scope.ts';
import { hasFilter } from '../resources/selection.ts';
import { COUNT_STORE, FIELD_STORE } from '../state/holds.ts';
import * as f from '../util/fields.ts';
import { KEDA_PERMISSION } from './keda.ts';
import { DEFAULT_RESOURCES } from './workloads.ts';

/** The types with no replica count that a scale-down can stop. `pauses.ts` says how. */
export const PAUSABLE = ['cronjobs.batch', 'daemonsets.apps'];

export const holderField = {
  holder: f.optional(
    f.text(),
    "Whose holds these are. The default is the run's namespace and the plan's name, as in shop/myapp.",
  ),
};

export const strictField = {
  strict: f.optional(
    f.boolean,
    'Refuse the step, before any write, unless all that it selects will stop. It is the default on an upgrade of a deployed release.',
  ),
};

export const holderOf = ({ holder }: HoldSpec, { namespace, plan }: Scope): string => holder ?? `${namespace}/${plan}`;

export function checkStoppable({ resources = [] }: HoldSpec): f.Problem[] {
  return resources.flatMap((resource, index) =>
    findBuiltIn(resource)?.scalable === false && !PAUSABLE.includes(resource)
      ? [
          {
            path: ['resources', index],
            message: `${resource} has no scale subresource, and is no CronJob or DaemonSet`,
          },
        ]
      : [],
  );
}

/** A scale-down's types, by how they are stopped. */
export const splitByKind = ({ resources = DEFAULT_RESOURCES }: HoldSpec): { counted: string[]; paused: string[] } => ({
  counted: resources.filter((resource) => !isHeldByFields({}, resource)),
  paused: resources.filter((resource) => isHeldByFields({}, resource)),
});

function holdStorePermissions(of: string, name: string, kind: Grant['for'], creates: boolean): Grant[] {
  const own: Grant = {
    of: [of],
    verbs: ['get', ...(creates ? ['create' as const] : []), 'patch', 'delete'],
    names: [name],
    for: kind,
  };
  return kind === 'cluster-fields' ? [own] : [own, { ...own, verbs: ['list'], if: ['across'] }];
}

/** Whoever may create a Secret can make it an account's token, so only a step that `takes` holds may. */
const fieldPermissions = (takes: boolean): Permission[] => [
  { of: ['$resources'], verbs: ['patch'], names: ['$names'], for: 'fields' },
  ...(['fields', 'cluster-fields'] as const).flatMap((kind) => [
    ...holdStorePermissions('secrets', FIELD_STORE, kind, takes),
    ...holdStorePermissions('configmaps', FIELD_STORE, kind, false),
  ]),
];

const COUNT_PERMISSIONS: Permission[] = [
  { of: ['$resources'], subresource: 'scale', verbs: ['patch'], names: ['$names'], for: 'counts' },
  { of: ['$resources'], subresource: 'scale', verbs: ['get'], names: ['$names'], if: ['custom'], for: 'counts' },
  ...holdStorePermissions('configmaps', COUNT_STORE, 'counts', true),
];

export const FIELD_PERMISSIONS = fieldPermissions(true);

/** What it takes to put back counts or fields, and to end their holds. */
export const HOLD_PERMISSIONS: Permission[] = [...COUNT_PERMISSIONS, ...fieldPermissions(false)];

const FINDING_PERMISSIONS: Permission[] = [
  ...selectionPermissions(),
  watchPermission(),
  { ...KEDA_PERMISSION, for: 'counts' },
];

export const SCALING_PERMISSIONS: Permission[] = [...FINDING_PERMISSIONS, ...COUNT_PERMISSIONS, ...FIELD_PERMISSIONS];
export const RESTORING_PERMISSIONS: Permission[] = [
  ...FINDING_PERMISSIONS,
  ...HOLD_PERMISSIONS,
  CUSTOM_OBJECTS_PERMISSION,
];

/** With a place or a filter of its own, a restore still covers the types that the plan holds, or else all that a scale-down knows. */
function coverageWithin(spec: HoldSpec, takers: HoldSpec[]): HoldSpec[] {
  const scaled = takers.length ? takers.flatMap(({ resources, set }) => (set ? [] : (resources ?? []))) : PAUSABLE;
  const ofFields = takers.flatMap(({ resources = [], set, clusterScoped }): HoldSpec[] => {
    const own = resources.filter((resource) => spec.resources?.includes(resource) ?? true);
    return set && own.length > 0 ? [{ ...spec, resources: own, clusterScoped, fields: true }] : [];
  });
  const counted = spec.resources?.filter((resource) => spec.fields && findBuiltIn(resource)?.scalable !== false) ?? [];
  return [
    { ...spec, resources: spec.resources ?? [...new Set([...DEFAULT_RESOURCES, ...scaled])] },
    ...ofFields,
    ...(counted.length > 0 ? [{ ...spec, resources: counted, fields: false }] : []),
  ];
}

export const hasSelection = (spec: HoldSpec): boolean =>
  Boolean(hasFilter(spec) || spec.namespace || spec.namespaceSelector || spec.allNamespaces || spec.fields);

/** Whether a restore goes by the plan's steps that take holds, for want of a selection of its own. */
export const followsTakers = (spec: HoldSpec, { takers }: Scope): boolean => !hasSelection(spec) && takers.length > 0;

/** Where to look, for which holder, and what may be there: the step's own place, or else those of the plan's holding steps. */
export function coverageOf(spec: HoldSpec, scope: Scope): HoldSpec[] {
  if (!followsTakers(spec, scope)) return coverageWithin(spec, scope.takers);
  // A namespace's labels may have changed since, so a namespaceSelector is not asked again.
  return scope.takers.map(({ namespaceSelector, ...taker }) => ({
    ...taker,
    allNamespaces: taker.allNamespaces || Boolean(namespaceSelector),
    holder: spec.holder ?? taker.holder,
  }));
}
