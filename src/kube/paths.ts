import { apiVersionOf, type ResourceType } from './objects.ts';

export interface Address {
  type: ResourceType;
  namespace?: string;
  name: string;
}

export type Query = Record<string, string | undefined>;

function segment(text: string): string {
  // An empty or dotted name would turn a request for one object into a request for its whole collection.
  if (/^\.{0,2}$/.test(text)) throw new Error(`"${text}" is not a name`);
  return encodeURIComponent(text);
}

function withQuery(path: string, query: Query): string {
  let search = '';
  for (const [key, value] of Object.entries(query))
    if (value) search += `${search ? '&' : '?'}${key}=${encodeURIComponent(value)}`;
  return path + search;
}

export function collectionPath(type: ResourceType, namespace: string | undefined, query: Query = {}): string {
  const scope = type.namespaced && namespace !== undefined ? `/namespaces/${segment(namespace)}` : '';
  return withQuery(`${type.group ? '/apis' : '/api'}/${apiVersionOf(type)}${scope}/${type.plural}`, query);
}

export function objectPath({ type, namespace, name }: Address, subresource?: string, query: Query = {}): string {
  const path = `${collectionPath(type, type.namespaced ? (namespace ?? '') : undefined)}/${segment(name)}`;
  return withQuery(subresource ? `${path}/${subresource}` : path, query);
}

export function nameSelector(name: string): string {
  return `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}`;
}

/** A request in the words of RBAC, for messages. */
export function inWords(verb: string, resource: string, namespace?: string, name?: string): string {
  return `${verb} ${resource}${name ? ` "${name}"` : ''}${namespace ? ` in namespace ${namespace}` : ''}`;
}

export function addressInWords(verb: string, { type, namespace, name }: Address, subresource?: string): string {
  const resource = subresource ? `${type.resource}/${subresource}` : type.resource;
  return inWords(verb, resource, type.namespaced ? namespace : undefined, name);
}
