// Fetches what Kubernetes deletes along with an object, and no controller would make again.

import type { Change, Target } from '../change/change.ts';
import { builtIn } from '../kube/built-in.ts';
import type { Reader, WithText } from '../kube/client.ts';
import type { ListOptions } from '../kube/listing.ts';
import { apiVersionOf, controllerOf, type KubeObject, type ResourceType } from '../kube/objects.ts';
import { nameSelector } from '../kube/paths.ts';
import type { Grant } from '../rbac/permissions.ts';

const [ENDPOINTS, SLICES] = [builtIn('endpoints'), builtIn('endpointslices.discovery.k8s.io')];

/** The other dependents are listed for the guards already. */
export const ADDRESS_PERMISSIONS: Grant[] = [
  { of: [ENDPOINTS.resource, SLICES.resource], verbs: ['list'], if: ['resources=services'] },
];

export interface Fetched {
  type: ResourceType;
  body: WithText;
}

function fetchAll(
  reader: Reader,
  type: ResourceType,
  options: ListOptions,
  wanted: (item: KubeObject) => boolean,
): Promise<Fetched[]> {
  return reader.list(type, options, (item) => {
    if (!wanted(item)) return undefined;
    const object = { apiVersion: apiVersionOf(type), kind: type.kind, ...item };
    return { type, body: { object, text: JSON.stringify(object) } };
  });
}

/** It lists by name, since the step may list these types and need not be able to get them. */
export function fetchDependent(reader: Reader, { type, object }: Target): Promise<Fetched[]> {
  const { namespace, name, uid } = object.metadata;
  return fetchAll(reader, type, { namespace, fields: nameSelector(name) }, (it) => it.metadata.uid === uid);
}

/** Without a selector, a Service has the addresses that someone has written for it. */
export function hasOwnAddresses({ type }: Change, { spec }: KubeObject): boolean {
  const { selector = {}, externalName } = (spec ?? {}) as { selector?: object; externalName?: string };
  return type.resource === 'services' && Object.keys(selector).length === 0 && !externalName;
}

/** The Endpoints of these Services of one namespace, and the EndpointSlices that they own. */
export async function fetchAddresses(reader: Reader, services: [Change, ...Change[]]): Promise<Fetched[]> {
  const { namespace } = services[0].object.metadata;
  const names = new Set(services.map(({ object }) => object.metadata.name));
  const uids = new Set(services.map(({ object }) => object.metadata.uid));
  const isOwned = (slice: KubeObject): boolean =>
    !controllerOf(slice) && Boolean(slice.metadata.ownerReferences?.some(({ uid }) => uids.has(uid)));
  return [
    ...(await fetchAll(reader, ENDPOINTS, { namespace }, ({ metadata }) => names.has(metadata.name))),
    ...(await fetchAll(reader, SLICES, { namespace }, isOwned)),
  ];
}
