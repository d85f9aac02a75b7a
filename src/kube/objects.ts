import type {
  V1ManagedFieldsEntry,
  V1ObjectMeta,
  V1OwnerReference,
  V1ValidatingWebhook,
} from '@kubernetes/client-node';

export type Strings = Record<string, string>;

// client-node's types have dates where the wire has strings.
export type ManagedFields = Omit<V1ManagedFieldsEntry, 'time'> & { time?: string };

export interface Metadata extends Omit<V1ObjectMeta, 'creationTimestamp' | 'deletionTimestamp' | 'managedFields'> {
  name: string;
  uid: string;
  resourceVersion: string;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  managedFields?: ManagedFields[];
}

export interface KubeObject<Spec = unknown, Status = unknown> {
  apiVersion?: string;
  kind?: string;
  metadata: Metadata;
  spec?: Spec;
  status?: Status;
}

/** A mutating or a validating webhook configuration. */
export type Configuration = KubeObject & { webhooks?: V1ValidatingWebhook[] };

export interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: string;
  lastUpdateTime?: string;
  observedGeneration?: number;
}

export interface ResourceType {
  /** kubectl's full form, such as `deployments.apps`. */
  resource: string;
  plural: string;
  group: string;
  version: string;
  kind: string;
  namespaced: boolean;
  scalable: boolean;
  /** The version that its objects are stored in, if that is another one and is served. */
  storage?: { version: string; scalable: boolean };
}

/** Names an object. One that is deleted and created again has the same Ref, but another UID. */
export interface Ref {
  /** Empty for Kubernetes' core types. */
  group: string;
  kind: string;
  namespace?: string;
  name: string;
}

export const FIELD_MANAGER = 'chartsweep';

export function apiVersionOf({ group, version }: ResourceType): string {
  return group ? `${group}/${version}` : version;
}

export const groupOf = (apiVersion = ''): string => apiVersion.split('/').slice(0, -1).join();

export function refOf({ group, kind }: Pick<Ref, 'group' | 'kind'>, { metadata }: KubeObject): Ref {
  return { group, kind, namespace: metadata.namespace, name: metadata.name };
}

/** The key of an object in any map. No part can hold a slash. */
export const idOf = ({ group, kind, namespace = '', name }: Ref): string => `${group}/${kind}/${namespace}/${name}`;

/** For people. It leaves the group out, so it is never a key. */
export function describe({ kind, namespace, name }: Omit<Ref, 'group'>): string {
  return `${kind} ${namespace ? `${namespace}/` : ''}${name}`;
}

export function controllerOf({ metadata }: KubeObject): V1OwnerReference | undefined {
  return metadata.ownerReferences?.find((owner) => owner.controller);
}

/** The field managers that own a field, given as its path. */
export function ownersOfField({ metadata }: KubeObject, ...path: string[]): ManagedFields[] {
  const descend = (fields: unknown, key: string): unknown => (fields as Record<string, unknown>)?.[`f:${key}`];
  return (metadata.managedFields ?? []).filter((entry) => path.reduce(descend, entry.fieldsV1) !== undefined);
}

/** Says who wrote these entries, for a message. */
export function nameManagers(entries: ManagedFields[] = []): string {
  const names = new Set(entries.filter((entry) => entry.subresource !== 'status').map((entry) => entry.manager));
  return names.size ? `field manager ${[...names].map((name) => `"${name}"`).join(', ')}` : 'an unknown field manager';
}
