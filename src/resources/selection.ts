import { findBuiltIn, parseResource } from '../kube/built-in.ts';
import * as f from '../util/fields.ts';
import { DNS_SUBDOMAIN } from '../util/names.ts';
import type { Scope } from './scope.ts';

export const resource = f.text(parseResource, {
  type: 'string',
  pattern: DNS_SUBDOMAIN.source.replaceAll('a-z', 'A-Za-z'),
});
export const resourceList = f.list(resource);

export const filterFields = {
  names: f.optional(f.list(f.objectName), 'Only objects with these names.'),
  selector: f.optional(f.selector, "Only objects with these labels, in kubectl's syntax or as a map."),
  release: f.optional(f.releaseName, 'Only objects of this Helm release.'),
  all: f.optional(f.boolean, 'Every object of these types.'),
};

export const selectionFields = {
  ...filterFields,
  namespace: f.optional(f.namespaceName, "Where to look. The default is the run's namespace."),
  namespaceSelector: f.optional(f.selector, 'Look in the namespaces with these labels.'),
  allNamespaces: f.optional(f.boolean, 'Look in every namespace.'),
};

export const clusterScopedField = {
  clusterScoped: f.optional(
    f.boolean,
    'The custom resources are cluster-scoped. RBAC cannot be derived without knowing it.',
  ),
};

/** The fields of an action that works on any resource. */
export const anyResourceFields = {
  resources: f.required(resourceList, 'Resource types as kubectl names them, such as deploy or deployments.apps.'),
  ...selectionFields,
  ...clusterScopedField,
};

const selectionSchema = f.object({ ...selectionFields, ...clusterScopedField });

export interface Selection extends f.Infer<typeof selectionSchema> {
  /** No plan has this. It makes `release` match every release of that name. */
  namesakes?: boolean;
}

export function hasFilter({ names, selector, release, all }: Selection): boolean {
  return Boolean(names || selector || release || all);
}

export function checkPlace({ namespace, namespaceSelector, allNamespaces }: Selection): f.Problem[] {
  if ([namespace, namespaceSelector, allNamespaces].filter(Boolean).length < 2) return [];
  return [{ path: [], message: 'takes only one of namespace, namespaceSelector and allNamespaces' }];
}

/** A place that seems to narrow the step cannot narrow a cluster-scoped type, which would be taken whole. */
export function misplaced(resource: string, selection: Selection, besideNamespaced: boolean): string | undefined {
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

export const maxDeletesField = {
  maxDeletes: f.optional(f.count, 'Refuse the step if it would delete more objects than this.'),
};
