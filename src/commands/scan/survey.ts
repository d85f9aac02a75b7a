// A scan lists each type once. This notes what the list shows, for every check and guard that would ask again.

import { CALLER_TYPES, type Call, callsIn, callsOf, SERVER_TYPES } from '../../guards/neighbours/callers.ts';
import { type Catalog, createCatalog, type Entry, entryIfOwned } from '../../guards/neighbours/catalog.ts';
import { DEPENDENT_TYPES } from '../../guards/neighbours/dependents.ts';
import { markedRelease, type Release } from '../../helm/marks.ts';
import { builtIn, INGRESSES } from '../../kube/built-in.ts';
import type { Reader } from '../../kube/client.ts';
import type { ListOptions } from '../../kube/listing.ts';
import type { KubeObject, ResourceType } from '../../kube/objects.ts';
import { nameSelector } from '../../kube/paths.ts';
import { ApiError } from '../../kube/status.ts';

/** What is kept of an object with Helm's marks. */
export interface Marked extends KubeObject {
  release: Required<Release>;
  isOwned: boolean;
}

/** What a list of all objects of a type has shown. One that had to start again shows some twice. */
interface Sighting {
  /** Each namespace that has any, with those that have an owner if they may be a dependent. */
  places: Map<string | undefined, Entry[]>;
  marked: Marked[];
  /** The selectors for chartsweep's own objects that would find any. */
  own: Set<string>;
  /** Undefined unless it is a type of caller, and its bodies were listed. */
  calls?: Call[];
}

export interface Survey {
  reader: Reader;
  /** Lists a type's metadata, unless it has been listed. */
  sight(type: ResourceType, namespace: string | undefined): Promise<Sighting>;
  /** False if a list has shown that nothing matches one of the selectors for chartsweep's own objects. */
  mayHave(type: ResourceType, namespace: string | undefined, selector: string): Promise<boolean>;
  /** The cluster's webhook configurations and APIs, for the guards. */
  calls: ReturnType<typeof callsIn>;
  /** The objects of a namespace, for the guards. */
  catalogOf(namespace?: string): Catalog;
}

export const JOB_LABEL = 'chartsweep/job';
const OWN_NAME = 'chartsweep-';
const MAY_DEPEND = new Set([...DEPENDENT_TYPES, 'secrets']);

export function markedOf(object: KubeObject): Marked | undefined {
  const { name, generateName, namespace, uid, ownerReferences } = object.metadata;
  const release = markedRelease(object) as Required<Release> | undefined;
  if (!release?.namespace) return undefined;
  const metadata = { name, generateName, namespace, uid, resourceVersion: '' };
  return { metadata, release, isOwned: Boolean(ownerReferences?.length) };
}

function note({ places, marked, own, calls }: Sighting, type: ResourceType, object: KubeObject): void {
  const { name, namespace, labels } = object.metadata;
  if (!places.has(namespace)) places.set(namespace, []);
  const entry = MAY_DEPEND.has(type.resource) && entryIfOwned(type, object);
  if (entry) places.get(namespace)?.push(entry);
  const brief = markedOf(object);
  if (brief) marked.push(brief);
  if (name.startsWith(OWN_NAME)) own.add(nameSelector(name));
  if (labels?.[JOB_LABEL] !== undefined) own.add(JOB_LABEL);
  calls?.push(...callsOf(type, object));
}

const keyOf = ({ resource, namespaced }: ResourceType, namespace?: string): string =>
  namespaced && namespace ? `${resource}/${namespace}` : resource;

/** `scope` is the one namespace that is scanned, if any. */
export function survey(plain: Reader, scope: string | undefined): Survey {
  const begun = new Map<string, Promise<Sighting>>();
  const ended = new Map<string, Sighting>();
  /** What the account has been allowed to list, with or without a selector. */
  const allowed = new Set<string>();
  const catalogs = new Map<string | undefined, Catalog>();

  function listWhole<T extends KubeObject, R>(type: ResourceType, options: ListOptions, pick?: (item: T) => R) {
    const calls = CALLER_TYPES.includes(type.resource) && !options.metadataOnly ? [] : undefined;
    const seen: Sighting = { places: new Map(), marked: [], own: new Set(), calls };
    const key = keyOf(type, options.namespace);
    const picked = plain.list(type, options, (object: T) => {
      note(seen, type, object);
      return pick?.(object);
    });
    const sighting = picked.then(() => {
      ended.set(key, seen);
      allowed.add(key);
      return seen;
    });
    begun.set(key, sighting);
    // The server would answer the same again, but any other failure may be the caller's own.
    sighting.catch((error: unknown) => error instanceof ApiError || begun.delete(key));
    return { picked, sighting };
  }

  async function mayHave(type: ResourceType, namespace: string | undefined, selector: string): Promise<boolean> {
    const seen = await begun.get(keyOf(type, namespace))?.catch(() => undefined);
    return !seen || seen.own.has(selector);
  }

  async function list<T extends KubeObject, R>(type: ResourceType, options: ListOptions, pick: (item: T) => R) {
    const { namespace, labels, fields } = options;
    const key = keyOf(type, namespace);
    if (!labels && !fields && !begun.has(key)) return listWhole(type, options, pick).picked;
    if (fields?.startsWith(nameSelector(OWN_NAME)) && !(await mayHave(type, namespace, fields))) return [];
    const picked = await plain.list(type, options, pick);
    if (!fields) allowed.add(key);
    return picked;
  }

  const callsBy = (resource: string): Call[] | undefined => ended.get(resource)?.calls;

  function catalogIn(place: string | undefined): Catalog {
    const catalog = createCatalog(plain, place);
    /** The owned objects of each namespace here that has any object. Undefined where the lists do not tell. */
    function sightedHere(type: ResourceType): Entry[][] | undefined {
      const { places } = ended.get(keyOf(type, place)) ?? ended.get(keyOf(type)) ?? {};
      return places && [...places].flatMap(([it, owned]) => (!place || !it || it === place ? [owned] : []));
    }
    const hasNone = (type: ResourceType): boolean => sightedHere(type)?.length === 0;
    return {
      ...catalog,
      details: async (type) => (hasNone(type) ? [] : catalog.details(type)),
      owned: async (type) => (MAY_DEPEND.has(type.resource) && sightedHere(type)?.flat()) || catalog.owned(type),
      isUncalled: () =>
        place !== undefined &&
        hasNone(builtIn(INGRESSES)) &&
        CALLER_TYPES.every((it) => callsBy(it)?.every(({ backend }) => !backend.startsWith(`${place}/`))) &&
        // A run does look at these, and is refused if it may not.
        ['services', ...SERVER_TYPES].every((it) => allowed.has(keyOf(builtIn(it), scope && place))),
    };
  }

  return {
    reader: { ...plain, list: list as Reader['list'] },
    sight: (type, namespace) =>
      begun.get(keyOf(type, namespace)) ?? listWhole(type, { namespace, metadataOnly: true }).sighting,
    mayHave,
    calls: callsIn(plain, callsBy),
    catalogOf(place) {
      const catalog = catalogs.get(place) ?? catalogIn(place);
      catalogs.set(place, catalog);
      return catalog;
    },
  };
}
