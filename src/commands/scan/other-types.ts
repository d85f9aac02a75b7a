// Superseded revisions matter only for the types that they alone name. Where they are many, it is cheaper to see that no
// other type has an object of Helm's than to read them.

import type { Release } from '../../helm/marks.ts';
import { findBuiltIn } from '../../kube/built-in.ts';
import { concurrently } from '../../kube/concurrently.ts';
import type { KubeObject, ResourceType } from '../../kube/objects.ts';
import { keepMarkOn } from '../../ownership/keep-marks.ts';
import { COMMON_RESOURCES, collect, type Scan } from './check.ts';
import { markedOf } from './survey.ts';

/** What listing costs, in the bytes of records that could be read in that time. */
const COST = { type: 40_000, object: 2000 };
/** After this long the records are read instead, so that an API which hangs holds nothing up. */
const PATIENCE_MS = 2000;
/** A page of each is in memory at once. */
const LISTS_AT_ONCE = 4;

const AS_AGGREGATED = ['v2', 'v2beta1']
  .map((version) => `application/json;g=apidiscovery.k8s.io;v=${version};as=APIGroupDiscoveryList`)
  .join();

interface Group {
  metadata?: { name?: string };
  versions?: {
    version: string;
    freshness?: string;
    resources?: { resource: string; responseKind?: { kind: string }; scope: string; verbs?: string[] }[];
  }[];
}

/** The types in which Helm can have left an object. Undefined if an API has not told the server which it has. */
async function servedTypes({ impatient, storedIn }: Scan): Promise<ResourceType[] | undefined> {
  const { request } = impatient(PATIENCE_MS);
  const lists = await concurrently(['/api', '/apis'], (path) =>
    request<{ items: Group[] }>({ method: 'GET', path, accept: AS_AGGREGATED, what: `discover ${path}` }),
  );
  const types = new Map<string, ResourceType>();
  for (const { metadata: { name: group = '' } = {}, versions = [] } of lists.flatMap(({ items }) => items)) {
    for (const { version, freshness, resources = [] } of versions) {
      if (freshness !== 'Current') return undefined;
      for (const { resource: plural, responseKind: { kind = '' } = {}, scope, verbs = [] } of resources) {
        const resource = group ? `${plural}.${group}` : plural;
        // Events are many, and expire by themselves.
        const isEvent = resource === 'events' || resource === 'events.events.k8s.io';
        if (isEvent || !verbs.includes('list') || !verbs.some((it) => it === 'create' || it === 'delete')) continue;
        // The preferred version comes first, but the stored one needs no conversion webhook.
        if (types.has(resource) && storedIn?.get(resource) !== version) continue;
        types.set(resource, {
          resource,
          plural,
          group,
          version,
          kind,
          namespaced: scope !== 'Cluster',
          scalable: false,
        });
      }
    }
  }
  return [...types.values()];
}

/** An object that may be an orphan. */
export interface Suspect {
  /** `GROUP/KIND` */
  type: string;
  release: Release;
}

/**
 * Searches the types that are neither common nor `named`. Undefined if that would cost more than `bytes` of records, or
 * fails in any way: the records are then read, and the scan meets the error only if they name the type.
 */
export async function findSuspects(scan: Scan, named: Set<string>, bytes: number): Promise<Suspect[] | undefined> {
  // A cluster has at least as many other types as common ones.
  if (bytes < COMMON_RESOURCES.length * COST.type || !scan.storedIn || scan.outages.size > 0) return undefined;
  const served = await servedTypes(scan).catch(() => undefined);
  const types = served?.filter((it) => !named.has(`${it.group}/${it.kind}`) && !COMMON_RESOURCES.includes(it.resource));
  let left = bytes - (types?.length ?? 0) * COST.type;
  if (!types || left < 0) return undefined;

  async function suspectsIn(type: ResourceType): Promise<Suspect[] | undefined> {
    const pick = (object: KubeObject): Suspect | undefined => {
      left -= COST.object;
      if (left < 0) throw new RangeError('The records are fewer.');
      const marked = markedOf(object);
      if (!marked || marked.isOwned || keepMarkOn(object, {})) return undefined;
      return { type: `${type.group}/${type.kind}`, release: marked.release };
    };
    const reader = findBuiltIn(type.resource) ? scan.reader : scan.impatient(PATIENCE_MS);
    try {
      return left < 0 ? undefined : await reader.list(type, { metadataOnly: true }, pick);
    } catch {
      left = -1;
      return undefined;
    }
  }
  const suspects = await collect(types, suspectsIn, LISTS_AT_ONCE);
  return left < 0 ? undefined : suspects;
}
