// How every action says which objects it means, and how they are found.
import { Refusal } from '../errors.ts';
import { claimedRelease, markedRelease } from '../helm/marks.ts';
import type { Rule, Verb } from '../kube/access.ts';
import { builtIn, findBuiltIn, parseResource } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import type { KubeObject, ResourceType } from '../kube/objects.ts';
import { nameSelector } from '../kube/paths.ts';
import type { ObjectResult } from '../report/report.ts';
import * as f from '../syntax/fields.ts';
import { DNS_SUBDOMAIN } from '../syntax/names.ts';
import { formatSelector, labelMatcher, type Selector } from '../syntax/selector.ts';
import type { Scope, Target } from './action.ts';

export const resource = f.text(parseResource, { type: 'string', pattern: DNS_SUBDOMAIN.source });
export const resourceList = f.list(resource);

export const filterFields = {
  names: f.optional(f.list(f.objectName), 'Only objects with these names.'),
  selector: f.optional(f.selector, "Only objects with these labels, in kubectl's syntax or as a map."),
  release: f.optional(f.releaseName, 'Only objects of this Helm release.'),
  all: f.optional(f.boolean, 'Every object. It must be said in so many words.'),
};

export const placeFields = {
  namespace: f.optional(f.namespaceName, "Where to look. The default is the run's namespace."),
  namespaceSelector: f.optional(f.selector, 'Look in the namespaces with these labels.'),
  allNamespaces: f.optional(f.boolean, 'Look in every namespace.'),
};

export const selectionFields = { ...filterFields, ...placeFields };

export const clusterScopedField = {
  clusterScoped: f.optional(
    f.boolean,
    'The custom resources are cluster-scoped. RBAC cannot be derived without knowing it.',
  ),
};

/** The fields of an action that works on any resource. */
export const anyResourceFields = {
  resources: f.required(resourceList, "Resource types in kubectl's full form, such as deployments.apps."),
  ...selectionFields,
  ...clusterScopedField,
};

export interface Selection {
  names?: string[];
  selector?: Selector;
  release?: string;
  all?: boolean;
  namespace?: string;
  namespaceSelector?: Selector;
  allNamespaces?: boolean;
  clusterScoped?: boolean;
}

export function hasFilter({ names, selector, release, all }: Selection): boolean {
  return Boolean(names || selector || release || all);
}

export function checkPlace({ namespace, namespaceSelector, allNamespaces }: Selection): f.Problem[] {
  if ([namespace, namespaceSelector, allNamespaces].filter(Boolean).length < 2) return [];
  return [{ path: [], message: 'takes only one of namespace, namespaceSelector and allNamespaces' }];
}

/** A place that seems to narrow the step cannot narrow a cluster-scoped type, which would be taken whole. */
function misplaced(resource: string, selection: Selection, besideNamespaced: boolean): string | undefined {
  const { names, selector, release, namespace, namespaceSelector, allNamespaces } = selection;
  const seemsNarrowed = namespace || (besideNamespaced && !allNamespaces);
  if (names || !(namespaceSelector || (seemsNarrowed && !selector && !release))) return undefined;
  return `${resource} is cluster-scoped, so no namespace narrows it. Give it a step of its own`;
}

export function checkSelection(selection: Selection & { resources?: string[] }): f.Problem[] {
  const { resources = [] } = selection;
  const besideNamespaced = resources.some((it) => findBuiltIn(it)?.namespaced);
  const scopeProblems = resources.flatMap((resource, index) => {
    const message = findBuiltIn(resource)?.namespaced === false && misplaced(resource, selection, besideNamespaced);
    return message ? { path: ['resources', index], message } : [];
  });
  const message = 'selects nothing. Add names, selector or release; for every object, write "all: true"';
  return [...(hasFilter(selection) ? [] : [{ path: [], message }]), ...checkPlace(selection), ...scopeProblems];
}

/** The one namespace that a selection looks in. Undefined when it looks across namespaces. */
export function namespaceOf(selection: Selection, scope: Pick<Scope, 'namespace'>): string | undefined {
  return selection.allNamespaces || selection.namespaceSelector ? undefined : (selection.namespace ?? scope.namespace);
}

export function namespaceRules({ namespaceSelector }: Selection): Rule[] {
  return namespaceSelector ? [{ resource: 'namespaces', verbs: ['list'] }] : [];
}

/** Where a rule for this resource belongs. Only a built-in type's scope is known with no cluster. */
export function ruleNamespace(resource: string, selection: Selection, scope: Scope): string | undefined {
  return (findBuiltIn(resource)?.namespaced ?? !selection.clusterScoped) ? namespaceOf(selection, scope) : undefined;
}

/** The rules to find a selection, and to use `verbs` on it. */
export function selectionRules(resources: string[], selection: Selection, scope: Scope, verbs: Verb[] = []): Rule[] {
  const { names } = selection;
  const lists = !names || namespaceOf(selection, scope) === undefined;
  const rules = resources.map((resource): Rule => {
    const namespace = ruleNamespace(resource, selection, scope);
    return { resource, verbs: ['get', ...(lists ? (['list'] as const) : []), ...verbs], namespace, names };
  });
  return [...rules, ...namespaceRules(selection)];
}

/** Says whether a namespace matches the selection's `namespaceSelector`. */
export async function namespaceMatcher(
  reader: Reader,
  { namespaceSelector }: Selection,
): Promise<(namespace?: string) => boolean> {
  if (!namespaceSelector) return () => true;
  const options = { labels: formatSelector(namespaceSelector), metadataOnly: true };
  const names = new Set(await reader.list(builtIn('namespaces'), options, ({ metadata }) => metadata.name));
  return (namespace) => namespace === undefined || names.has(namespace);
}

export interface Selected<R> {
  picked: R[];
  /** A result for each name that matched nothing, and for each type that is not installed. */
  absent: ObjectResult[];
}

interface Search<T, R> {
  resources: string[];
  selection: Selection;
  metadataOnly?: boolean;
  /** Gets each match as its page arrives. It may see an object twice, when a list has to start again. */
  pick(target: Target & { object: T }): R | undefined;
}

/** Finds a selection: by name where it can, so that RBAC can name the objects too, and otherwise by paged lists. */
export async function select<T extends KubeObject, R>(
  context: Pick<Scope, 'namespace' | 'release'> & { reader: Reader },
  { resources, selection, metadataOnly, pick }: Search<T, R>,
): Promise<Selected<R>> {
  const { reader } = context;
  const namespace = namespaceOf(selection, context);
  const names = selection.names && [...new Set(selection.names)];
  const labels = selection.selector && formatSelector(selection.selector);
  const inNamespace = await namespaceMatcher(reader, selection);
  const hasLabels = labelMatcher(selection.selector);
  const found = { byName: Boolean(names), byAll: selection.all, acrossNamespaces: namespace === undefined };
  const seenNames = new Set<string>();

  const inRelease = (object: KubeObject): boolean => {
    if (!selection.release) return true;
    // No namespace tells apart the cluster-scoped objects of two releases with one name, so their annotation must.
    const home = object.metadata.namespace ? undefined : markedRelease(object)?.namespace;
    return claimedRelease(object) === selection.release && (!home || !namespace || home === namespace);
  };

  async function find(type: ResourceType): Promise<R[]> {
    const consider = (object: T | undefined): R | undefined => {
      if (
        !object ||
        !inNamespace(object.metadata.namespace) ||
        !hasLabels(object.metadata.labels) ||
        !inRelease(object)
      ) {
        return undefined;
      }

      if (names) seenNames.add(object.metadata.name);
      return pick({ type, object, found });
    };
    if (!names) return reader.list<T, R>(type, { namespace, labels, metadataOnly }, consider);
    const perName = await concurrently(names, async (name): Promise<R[]> => {
      if (namespace === undefined)
        return reader.list<T, R>(type, { fields: nameSelector(name), metadataOnly }, consider);
      const result = consider(await reader.get<T>({ type, namespace, name }, { metadataOnly }));
      return result === undefined ? [] : [result];
    });
    return perName.flat() as R[];
  }

  const types: ResourceType[] = [];
  const absent: ObjectResult[] = [];

  for (const resource of new Set(resources)) {
    const type = await reader.type(resource);
    if (type) {
      types.push(type);
    } else {
      absent.push({
        kind: resource,
        name: '*',
        outcome: 'absent',
        reason: 'not-installed',
        message: 'the type is not installed',
      });
    }
  }
  let picked: R[] = [];
  for (const type of types) {
    const problem =
      !type.namespaced &&
      misplaced(
        type.resource,
        selection,
        types.some((it) => it.namespaced),
      );
    if (problem) throw new Refusal('cluster-scoped', `${problem}.`);
    picked = picked.concat(await find(type));
  }
  const message = selection.selector || selection.release ? 'does not exist, or does not match' : 'does not exist';
  for (const name of names?.filter((it) => !seenNames.has(it)) ?? []) {
    for (const { kind, namespaced } of types) {
      absent.push({
        kind,
        namespace: namespaced ? namespace : undefined,
        name,
        outcome: 'absent',
        reason: 'not-found',
        message,
      });
    }
  }
  return { picked, absent };
}
