// What the steps that take and release holds have in common: their fields, what they select, and their permissions.

import { type Change, type Target, takesHold } from '../change/change.ts';
import { CUSTOM_OBJECTS_PERMISSION } from '../crds/objections.ts';
import { findBuiltIn } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import type { ResourceType } from '../kube/objects.ts';
import { keepMarkOn } from '../ownership/keep-marks.ts';
import {
  type Grant,
  isHeldByFields,
  type Permission,
  selectionPermissions,
  watchPermission,
} from '../rbac/permissions.ts';
import type { HoldSpec, Scope } from '../resources/scope.ts';
import { hasFilter } from '../resources/selection.ts';
import { COUNT_STORE, FIELD_STORE, type Hold } from '../state/holds.ts';
import * as f from '../util/fields.ts';
import { labelMatcher } from '../util/selector.ts';

export const DEFAULT_RESOURCES = ['deployments.apps', 'statefulsets.apps'];

export const SCALED_OBJECTS = 'scaledobjects.keda.sh';

/** The types with no replica count that a scale-down can stop. `fields.ts` says how. */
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

export function checkStoppable({ resources = [] }: HoldSpec): f.Problem[] {
  return resources.flatMap((resource, index) => {
    if (findBuiltIn(resource)?.scalable !== false || PAUSABLE.includes(resource)) return [];
    return {
      path: ['resources', index],
      message: `${resource} has no scale subresource, and is no CronJob or DaemonSet`,
    };
  });
}

/** A step's types, by the kind of hold that stops them. */
export const splitByKind = ({
  resources = DEFAULT_RESOURCES,
  ...spec
}: HoldSpec): { counted: string[]; byFields: string[] } => ({
  counted: resources.filter((resource) => !isHeldByFields(spec, resource)),
  byFields: resources.filter((resource) => isHeldByFields(spec, resource)),
});

/** The hold stores that a step's types are held in. */
export const storeNamesOf = ({ resources = DEFAULT_RESOURCES, ...spec }: HoldSpec): string[] => [
  ...new Set(resources.map((resource) => (isHeldByFields(spec, resource) ? FIELD_STORE : COUNT_STORE))),
];

/** Whether a step selects a hold. Its filters go by what was recorded when the hold was taken. */
export function holdMatcher({ resources, names, release, selector }: HoldSpec): (hold: Hold) => boolean {
  const hasLabels = labelMatcher(selector);
  return (hold) =>
    (resources?.includes(hold.resource) ?? true) &&
    (names?.includes(hold.name) ?? true) &&
    (!release || hold.release === release) &&
    hasLabels(hold.labels);
}

/** Those of these types that are installed. */
export const typesOf = async (reader: Reader, resources: string[] = []): Promise<ResourceType[]> =>
  (await concurrently(resources, (resource) => reader.type(resource))).flatMap((type) => type ?? []);

/** Whether the keep guard will pass over an object that a step has selected to stop. */
export const isExempt = ({ object, found }: Target): boolean =>
  Boolean(keepMarkOn(object, { ownOnly: found?.byName, scaling: true }));

export const uidOf = ({ object }: Target): string => object.metadata.uid;

export const KEDA_PERMISSION: Grant = { of: [SCALED_OBJECTS], verbs: ['get', 'list', 'patch'], keda: true };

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

/**
 * What a restore with a place or a filter of its own covers: the types that the plan holds, or else all that a scale-
 * down knows.
 */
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

/** Whether a restore goes by the plan's steps that take holds, because it has no selection of its own. */
export const followsTakers = (spec: HoldSpec, { takers }: Scope): boolean => !hasSelection(spec) && takers.length > 0;

/** Where to look, for which holder, and what may be there: the step's own place, or else those of the plan's holding steps. */
export function coverageOf(spec: HoldSpec, scope: Scope): HoldSpec[] {
  const isOpen = ({ namespace = '' }: HoldSpec): boolean => !scope.settledNamespaces?.includes(namespace);
  if (!followsTakers(spec, scope)) return coverageWithin(spec, scope.takers).filter(isOpen);
  // A namespace's labels may have changed since, so a namespaceSelector is not asked again.
  return scope.takers.filter(isOpen).map(({ namespaceSelector, ...taker }) => ({
    ...taker,
    allNamespaces: taker.allNamespaces || Boolean(namespaceSelector),
    holder: spec.holder ?? taker.holder,
  }));
}

/** The objects that a step holds by now. Those in `written` were also changed by it. */
export function takenIn(done: readonly Change[]): { held: Set<string>; written: Set<string> } {
  const taken = done.filter(takesHold);
  return { held: new Set(taken.map(uidOf)), written: new Set(taken.filter(({ write }) => write).map(uidOf)) };
}
