// Permissions as data. The chart's templates read the same data, and a test compares the two readings.

import { type Run, recordRules, storageOf } from '../helm/storage.ts';
import type { Rule, Verb } from '../kube/access.ts';
import { findBuiltIn } from '../kube/built-in.ts';
import type { Strings } from '../kube/objects.ts';
import type { Scope } from '../resources/scope.ts';
import { namespaceOf, type Selection } from '../resources/selection.ts';
import type { HookEvent } from '../util/events.ts';

/**
 * Tests on a step's fields. `FIELD` holds when the step has the field and it is not `false`, and `FIELD=VALUE` when it
 * has that value, or a list with it. `A|B` is either value. `FIELD!=A|B` holds when its list has any other value.
 * `across` holds when the step looks across namespaces, and `custom` for a type that is not built in.
 * `defaultResources` holds when the step has no `resources` of its own.
 */
export interface Conditions {
  /** All of these must hold. */
  if?: string[];
  /** None of these may hold. */
  unless?: string[];
}

/**
 * Verbs on some types, where the step looks. In `of` and `names`, `$FIELD` stands for the value of one of the step's
 * fields, such as `$names` or `$owner.name`. For a map, `$keys.FIELD` and `$values.FIELD` give its keys and values.
 */
export interface Grant extends Conditions {
  of: string[];
  subresource?: Rule['subresource'];
  verbs: Verb[];
  /** Every name, if this gives none. */
  names?: string[];
  /** A field that holds `NAMESPACE/NAME`. The verbs are then needed in that namespace, and nowhere if it has none. */
  in?: string;
  /** The verbs are needed in the whole cluster, wherever the step looks. */
  everywhere?: boolean;
  /**
   * It is only for those of the step's types that are held by a count, or by fields, and void if there are none.
   * `cluster-fields` is for the cluster-scoped ones among the latter, and is needed in the run's namespace.
   * `namespaced` is void if all the step's types are cluster-scoped.
   */
  for?: 'counts' | 'fields' | 'cluster-fields' | 'namespaced';
  /** It is for the selection in one of the step's fields, whose types are `resources` unless it has its own. */
  within?: { field: string; resources: string[] };
  /** It is needed only on these events. */
  on?: HookEvent[];
  /** It is derived, but not checked before the run. The action must do without it when it meets a 403. */
  optional?: boolean;
  /** It is one of KEDA's, which a namespace's admin cannot grant. It can be left out. */
  keda?: boolean;
}

/**
 * Helm's records have names that no field gives, so both readers know this case by name. With `on`, the step only
 * consults the run's own release on those events, and does not depend on there being a record. On the events in
 * `unlessOn` it reads none.
 */
export type Permission = Grant | (Conditions & { case: 'records'; on?: HookEvent[]; unlessOn?: HookEvent[] });

export const RBAC_HINT = '"chartsweep rbac" prints all that the plan needs.';

type Fields = Record<string, unknown>;

function valuesOf(word: string, spec: Fields): string[] {
  if (!word.startsWith('$')) return [word];
  const [first = '', second] = word.slice(1).split('.');
  if (first === 'keys' || first === 'values') return Object[first]((spec[second ?? ''] ?? {}) as Strings);
  const value = second ? (spec[first] as Fields | undefined)?.[second] : spec[first];
  return [(value ?? []) as string | string[]].flat();
}

export function applies(conditions: Conditions, spec: object, resource?: string): boolean {
  const fields = spec as Fields;
  const holds = (test: string): boolean => {
    if (test === 'custom') return !findBuiltIn(resource ?? '');
    if (test === 'across') return Boolean(fields.allNamespaces || fields.namespaceSelector);
    const [field = '', value] = test.split(/!?=/);
    if (test.includes('!=')) return valuesOf(`$${field}`, fields).some((it) => !value?.split('|').includes(it));
    return value === undefined
      ? (fields[field] ?? false) !== false
      : value.split('|').some((it) => [fields[field]].flat().includes(it));
  };
  return (conditions.if ?? []).every(holds) && !conditions.unless?.some(holds);
}

export function isHeldByFields({ set, fields }: { set?: unknown; fields?: unknown }, resource: string): boolean {
  return Boolean(set || fields) || findBuiltIn(resource)?.scalable === false;
}

/** Only a built-in type's scope is known with no cluster. */
const isNamespaced = (resource: string, { clusterScoped }: Selection): boolean =>
  findBuiltIn(resource)?.namespaced ?? !clusterScoped;

/** The part of a step that a grant is for, if the step has such a part. */
function partFor({ for: kind, within }: Grant, step: Selection & Fields): (Selection & Fields) | undefined {
  if (within)
    return step[within.field] ? { resources: within.resources, ...(step[within.field] as Fields) } : undefined;
  if (!kind) return step;
  const all = valuesOf('$resources', step);
  if (kind === 'namespaced') return all.some((it) => isNamespaced(it, step)) ? step : undefined;
  const held = all.filter((it) => isHeldByFields(step as Fields, it) === (kind !== 'counts'));
  const resources = kind === 'cluster-fields' ? held.filter((it) => !isNamespaced(it, step)) : held;
  return resources.length === 0 ? undefined : { ...(kind !== 'cluster-fields' && step), resources };
}

function rulesOfGrant(grant: Grant, step: Selection & Fields, scope: Pick<Scope, 'namespace'>): Rule[] {
  const spec = partFor(grant, step);
  if (!spec) return [];
  const { subresource, verbs, optional } = grant;
  const names = (grant.names ?? []).flatMap((word) => valuesOf(word, spec));
  const rule = { subresource, verbs, names: names.length ? names : undefined, optional };
  const named = grant.in && String(spec[grant.in] ?? '').split('/');
  const namespaces = named ? named.slice(0, -1) : [grant.everywhere ? undefined : namespaceOf(spec, scope)];
  const resources = grant.of.flatMap((word) => valuesOf(word, spec)).filter((it) => applies(grant, spec, it));
  return resources.flatMap((resource) =>
    namespaces.map((it) => ({ ...rule, resource, namespace: isNamespaced(resource, spec) ? it : undefined })),
  );
}

export function rulesFor(permissions: Permission[], spec: Selection, scope: Run & Pick<Scope, 'kedaRbac'>): Rule[] {
  return permissions.flatMap((it) => {
    if (it.on && !(scope.event && it.on.includes(scope.event))) return [];
    if ('of' in it) return it.keda && scope.kedaRbac === false ? [] : rulesOfGrant(it, { ...spec }, scope);
    if (!applies(it, spec) || (scope.event && it.unlessOn?.includes(scope.event))) return [];
    if (!it.on) return recordRules(storageOf(spec, scope));
    return scope.release ? recordRules(storageOf({}, scope)).map((rule) => ({ ...rule, optional: true })) : [];
  });
}

/** Whether a step cannot do without Helm's records of the run's own release. */
export const needsOwnRecords = (permissions: Permission[], spec: Selection, { release }: Run): boolean =>
  (spec.release ?? release) === release && permissions.some((it) => 'case' in it && !it.on && applies(it, spec));

/** What it takes to find a selection, and to use `verbs` on it. */
export function selectionPermissions(verbs: Verb[] = [], of = ['$resources']): Grant[] {
  return [
    { of, verbs: ['get', ...verbs], names: ['$names'] },
    { of, verbs: ['list'], unless: ['names'] },
    { of, verbs: ['list'], names: ['$names'], if: ['across'] },
    { of: ['namespaces'], verbs: ['list'], if: ['namespaceSelector'] },
  ];
}

/** What lets a step's wait end the moment that these objects change. Without it, the step polls. */
export const watchPermission = (of = ['$resources'], names = ['$names']): Grant => ({
  of,
  verbs: ['watch'],
  names,
  optional: true,
});

/** For the Kubernetes Event on what a step stops, restores or re-creates. */
export const EVENT_PERMISSION: Grant = { of: ['events'], verbs: ['create'], for: 'namespaced', optional: true };

/** For saying why a workload has not become ready. */
export const DIAGNOSIS_PERMISSION: Grant = { of: ['pods', 'events'], verbs: ['list'], optional: true };
