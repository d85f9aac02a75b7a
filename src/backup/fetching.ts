// Fetches the bodies that a backup needs: of what is about to be deleted or redefined, and of the dependents that
// Kubernetes deletes along with it and no controller would make again.

import type { V1ServiceSpec } from '@kubernetes/client-node';
import type { Change, Target } from '../change/change.ts';
import { builtIn } from '../kube/built-in.ts';
import { addressOf, type Reader, type WithText } from '../kube/client.ts';
import { concurrently, groupBy } from '../kube/concurrently.ts';
import type { ListOptions } from '../kube/listing.ts';
import { apiVersionOf, controllerOf, type KubeObject, type ResourceType, type Strings } from '../kube/objects.ts';
import { nameSelector } from '../kube/paths.ts';
import { inStorageVersion } from '../kube/versions.ts';
import type { Grant } from '../rbac/permissions.ts';
import { POD_KEEPERS, type Workload } from '../resources/re-creation.ts';
import { hasInexactNumber } from '../util/json.ts';
import { labelMatcher } from '../util/selector.ts';

/** Up to this many objects, a request for each is as quick as a list. */
const FEW = 16;
/** A list also brings the bodies of what stays, so it serves only when at least this share of it is to be saved. */
const MOST = 0.75;
/** Each body in flight may be megabytes, several times over. */
const AT_ONCE = 6;

/** The items of a list have no apiVersion and no kind. */
function bodyOf(type: ResourceType, item: KubeObject): WithText {
  const object = { apiVersion: apiVersionOf(type), kind: type.kind, ...item };
  return { object, text: JSON.stringify(object) };
}

type Take = (change: Change, body: WithText) => void;

/** Gives the changes that are left to be fetched one by one. */
async function takeFromList(
  reader: Reader,
  changes: [Change, ...Change[]],
  options: ListOptions,
  take: Take,
): Promise<Change[]> {
  const type = inStorageVersion(changes[0].type);
  const left = new Map(changes.map((change) => [change.object.metadata.uid, change]));
  await reader.list(type, { ...options, metadataOnly: false }, (item) => {
    const change = left.get(item.metadata.uid);
    if (!change || !isAsDecided(change, item) || hasInexactNumber(item)) return undefined;
    left.delete(item.metadata.uid);
    take(change, bodyOf(type, item));
    return undefined;
  });
  return [...left.values()];
}

/** Whether an object is as the decision saw it, apart from its status. Only then can the decision's write still land. */
const isAsDecided = ({ object: { metadata } }: Change, { metadata: now }: KubeObject): boolean =>
  now.uid === metadata.uid &&
  (now.resourceVersion === metadata.resourceVersion ||
    (Boolean(now.generation) && now.generation === metadata.generation));

/**
 * Hands each body to `take` as it arrives. An object that has gone or changed since the decision is left out: it will not
 * be deleted, and its copy might not match the holds that the run has read.
 */
export async function fetchBodies(reader: Reader, changes: Change[], take: Take): Promise<void> {
  for (const [listed, own] of groupBy(changes, ({ found }) => found?.listed)) {
    const isMostOfList = listed && own.length > FEW && own.length >= listed.count * MOST;
    const singles = isMostOfList ? await takeFromList(reader, own, listed.options, take) : own;
    await concurrently(
      singles,
      async (change) => {
        const body = await reader.getWithText(addressOf(change.type, change.object));
        if (body && isAsDecided(change, body.object)) take(change, body);
      },
      AT_ONCE,
    );
  }
}

const [ENDPOINTS, SLICES] = [builtIn('endpoints'), builtIn('endpointslices.discovery.k8s.io')];

/** For a Service's own addresses. A step may list every other dependent already, for the guards. */
export const ADDRESS_PERMISSIONS: Grant[] = [
  { of: [ENDPOINTS.resource, SLICES.resource], verbs: ['list'], if: ['resources=services'] },
];

interface Fetched {
  type: ResourceType;
  body: WithText;
}

/** Fetches an object that the garbage collector will delete. The step may list its type but not get it, so it lists by name. */
export async function fetchDependent(reader: Reader, { type, object }: Target): Promise<WithText | undefined> {
  const { namespace, name, uid } = object.metadata;
  const pick = (item: KubeObject) => (item.metadata.uid === uid ? bodyOf(type, item) : undefined);
  return (await reader.list(type, { namespace, fields: nameSelector(name) }, pick))[0];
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
  const fetchAll = (type: ResourceType, isWanted: (item: KubeObject) => boolean): Promise<Fetched[]> =>
    reader.list(type, { namespace }, (item) => (isWanted(item) ? { type, body: bodyOf(type, item) } : undefined));
  return [
    ...(await fetchAll(ENDPOINTS, ({ metadata }) => names.has(metadata.name))),
    ...(await fetchAll(SLICES, isOwned)),
  ];
}

/** Gives a function that tells the selectors of the Services which route to one of these workloads' pods. */
export async function fetchSelectors(
  reader: Reader,
  deletions: Change[],
  unreadable?: (error: unknown) => void,
): Promise<(workload: KubeObject) => Record<string, Strings> | undefined> {
  const workloads = deletions.filter(({ type }) => POD_KEEPERS.includes(type.resource));
  const read = (namespace?: string) =>
    reader.list(builtIn('services'), { namespace }, ({ metadata, spec }: KubeObject<V1ServiceSpec>) =>
      spec?.selector ? { ...metadata, selector: spec.selector } : undefined,
    );
  const namespaces = new Set(workloads.map(({ object }) => object.metadata.namespace));
  const services = (await concurrently(namespaces, read).catch(unreadable))?.flat() ?? [];
  return (workload) => {
    const labels = (workload as Workload).spec?.template?.metadata?.labels;
    const own = services.filter(
      (it) => it.namespace === workload.metadata.namespace && labelMatcher(it.selector)(labels),
    );
    return own.length > 0 ? Object.fromEntries(own.map(({ name, selector }) => [name, selector])) : undefined;
  };
}
