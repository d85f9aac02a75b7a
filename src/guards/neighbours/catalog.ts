// The objects of one namespace, or of all. Each type is listed when it is first asked for, and little of it is kept.

import type { V1OwnerReference, V1ServicePort, V1ServiceSpec } from '@kubernetes/client-node';
import type { Change } from '../../change/change.ts';
import { hasEnded } from '../../change/goals.ts';
import { markedRelease, type Release } from '../../helm/marks.ts';
import type { Reader } from '../../kube/client.ts';
import { remembered } from '../../kube/concurrently.ts';
import { type KubeObject, type Ref, type ResourceType, refOf, type Strings } from '../../kube/objects.ts';
import { keepMarkOn } from '../../ownership/keep-marks.ts';
import type { Observed } from '../../resources/conditions.ts';
import { isReady } from '../../resources/pod.ts';
import { podOf, referencesOf } from '../../resources/references.ts';
import { isStoredState } from '../../state/store.ts';

/** Something found near an object that a change deletes. */
export type Near<T> = T & { change: Change };

export interface Entry {
  type: ResourceType;
  ref: Ref;
  uid: string;
  owners: V1OwnerReference[];
  createdAt: string;
  terminating: boolean;
  keepMark?: string;
  release?: Release;
}

export interface DetailedEntry extends Entry {
  /** What it refers to by name, such as `configmaps/settings`. */
  references: string[];
  /** The labels of the pod, or of the pods that it makes. */
  podLabels?: Strings;
  /** It is a pod, and Ready. */
  ready: boolean;
  /** It is a pod or a Job that has ended. */
  ended: boolean;
  replicas?: number;
  service?: { selector: Strings; ports: V1ServicePort[] };
}

export interface Catalog {
  mayList(type: ResourceType): Promise<boolean>;
  /** Lists metadata only, unless the type's details have been asked for. */
  entries(type: ResourceType): Promise<Entry[]>;
  details(type: ResourceType): Promise<DetailedEntry[]>;
  /** The entries that have an owner. */
  owned(type: ResourceType): Promise<Entry[]>;
  /** It is already known that neither the API server nor an Ingress calls any Service here. */
  isUncalled?(): boolean;
}

/** Kubernetes deletes a token with its account, though no ownerReference says so. */
function accountOf({ resource }: ResourceType, { metadata: { annotations = {} } }: KubeObject): V1OwnerReference[] {
  const [name, uid] = ['name', 'uid'].map((key) => annotations[`kubernetes.io/service-account.${key}`]);
  return resource === 'secrets' && name && uid ? [{ apiVersion: 'v1', kind: 'ServiceAccount', name, uid }] : [];
}

function entryOf(type: ResourceType, object: KubeObject): Entry {
  const { uid, ownerReferences, creationTimestamp = '', deletionTimestamp } = object.metadata;
  return {
    type,
    ref: refOf(type, object),
    uid,
    owners: ownerReferences ?? accountOf(type, object),
    createdAt: creationTimestamp,
    terminating: Boolean(deletionTimestamp),
    // The mark on chartsweep's stored state only keeps selections off it. It may go with its namespace or its owner.
    keepMark: isStoredState(type, object) ? undefined : keepMarkOn(object, {}),
    release: markedRelease(object),
  };
}

export const entryIfOwned = (type: ResourceType, object: KubeObject): Entry | undefined =>
  (object.metadata.ownerReferences ?? accountOf(type, object)).length > 0 ? entryOf(type, object) : undefined;

function detailsOf(type: ResourceType, object: Observed): DetailedEntry {
  const service = type.resource === 'services' ? (object.spec as V1ServiceSpec | undefined) : undefined;
  return {
    ...entryOf(type, object),
    references: referencesOf(type.resource, object),
    podLabels: podOf(type.resource, object)?.metadata?.labels,
    ready: type.resource === 'pods' && isReady(object),
    ended: ['pods', 'jobs.batch'].includes(type.resource) && hasEnded(object),
    replicas: object.spec?.replicas,
    service: service && { selector: service.selector ?? {}, ports: service.ports ?? [] },
  };
}

export function createCatalog(reader: Reader, place: string | undefined): Catalog {
  const [brief, detailed] = [new Map<string, Promise<Entry[]>>(), new Map<string, Promise<DetailedEntry[]>>()];
  function listOnce<T>(lists: Map<string, Promise<T[]>>, type: ResourceType, pick: (object: Observed) => T) {
    const options = { namespace: type.namespaced ? place : undefined, metadataOnly: lists === brief };
    return remembered(lists, type.resource, () => reader.list(type, options, pick));
  }
  const entries: Catalog['entries'] = (type) =>
    detailed.get(type.resource) ?? listOnce(brief, type, (it) => entryOf(type, it));
  return {
    mayList: ({ resource }) => reader.may({ verb: 'list', resource, namespace: place }),
    entries,
    owned: async (type) => (await entries(type)).filter(({ owners }) => owners.length > 0),
    details: (type) => listOnce(detailed, type, (it) => detailsOf(type, it)),
  };
}
