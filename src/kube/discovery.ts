import type { V1APIGroup, V1APIGroupList, V1APIResource, V1APIResourceList } from '@kubernetes/client-node';
import { Refusal } from '../util/errors.ts';
import { nearest } from '../util/text.ts';
import type { Api } from './api.ts';
import { BUILT_IN_TYPES, splitResource, withoutVersion } from './built-in.ts';
import { remembered } from './concurrently.ts';
import type { ResourceType } from './objects.ts';
import { NotKubernetes, unlessAbsent } from './status.ts';
import { storageHashOf } from './versions.ts';

/** Finds resource types. It asks only about the groups that it is asked for, so a broken API elsewhere does no harm. */
export interface Discovery {
  /** Undefined when the type is not installed. */
  byResource(resource: string, signal: AbortSignal): Promise<ResourceType | undefined>;
  byKind(group: string, kind: string, signal: AbortSignal): Promise<ResourceType | undefined>;
  /** Whether a type is served in this very version. */
  serves(type: ResourceType, signal: AbortSignal): Promise<boolean>;
  /** After a CRD has changed: which versions of its type are served from now on. */
  nowServed(resource: string, versions: ServedVersion[]): void;
}

interface ServedVersion {
  version: string;
  scalable: boolean;
  isStorage: boolean;
}

interface Served {
  type: ResourceType;
  aliases: string[];
  storageHash?: string;
}

/** A wait may be for a type that is about to be installed. */
const ABSENCE_LIFETIME_MS = 2000;

const pathOf = (group: string): string => (group ? `/apis/${encodeURIComponent(group)}` : '/api');

function served(group: string, version: string, resource: V1APIResource, all: V1APIResource[]): Served {
  const { name: plural, kind, namespaced, shortNames = [] } = resource;
  const scalable = all.some(({ name }) => name === `${plural}/scale`);
  return {
    type: { resource: `${plural}.${group}`, plural, group, version, kind, namespaced, scalable },
    aliases: [kind.toLowerCase(), ...shortNames],
    storageHash: resource.storageVersionHash,
  };
}

export function createDiscovery(api: Api): Discovery {
  let found: ResourceType[] = BUILT_IN_TYPES.filter((type) => type.version !== '?');
  const absentSince = new Map<string, number>();

  const fetch = <T>(path: string, signal: AbortSignal): Promise<T | undefined> =>
    api.request<T>({ method: 'GET', path, what: `discover ${path}` }, signal).catch(unlessAbsent);

  async function typesIn(group: string, version: string, signal: AbortSignal): Promise<Served[]> {
    const all = (await fetch<V1APIResourceList>(`${pathOf(group)}/${version}`, signal))?.resources ?? [];
    return all.filter(({ name }) => !name.includes('/')).map((entry) => served(group, version, entry, all));
  }

  async function findGroup(name: string, signal: AbortSignal): Promise<V1APIGroup | undefined> {
    try {
      return await fetch<V1APIGroup>(pathOf(name), signal);
    } catch (error) {
      if (!(error instanceof NotKubernetes)) throw error;
      // A proxy may have dressed up Kubernetes' own 404. The list of all groups settles it.
      return (await fetch<V1APIGroupList>('/apis', signal))?.groups.find((group) => group.name === name);
    }
  }

  /** Reads the group's versions, the preferred one first, until one serves the type. */
  async function search(
    group: string,
    wanted: (type: ResourceType) => boolean,
    signal: AbortSignal,
  ): Promise<Served[]> {
    const { preferredVersion, versions = [] } = (await findGroup(group, signal)) ?? {};
    const names = [...new Set([preferredVersion ?? [], versions].flat().map((entry) => entry.version))];
    const read = new Map<string, Promise<Served[]>>();
    const servedIn = (version: string): Promise<Served[]> =>
      remembered(read, version, () => typesIn(group, version, signal));
    const seen: Served[] = [];
    for (const version of names) {
      seen.push(...(await servedIn(version)));
      if (seen.some(({ type }) => wanted(type))) break;
    }
    for (const { type, storageHash } of seen) {
      const version = names.find((it) => it !== type.version && storageHashOf(type, it) === storageHash);
      const stored = version && (await servedIn(version)).find((it) => it.type.resource === type.resource);
      if (stored) type.storage = { version, scalable: stored.type.scalable };
    }
    found.push(...seen.map(({ type }) => type));
    return seen;
  }

  return {
    serves: async ({ group, version, plural }, signal) =>
      (await typesIn(group, version, signal)).some(({ type }) => type.plural === plural),
    nowServed(resource, versions) {
      const stored = versions.find(({ isStorage }) => isStorage);
      absentSince.delete(resource);
      found = found.flatMap((type) => {
        if (type.resource !== resource) return type;
        const own = versions.find(({ version }) => version === type.version) ?? versions[0];
        const storage = stored && stored !== own ? { version: stored.version, scalable: stored.scalable } : undefined;
        return own ? { ...type, version: own.version, scalable: own.scalable, storage } : [];
      });
    },
    async byResource(resource, signal) {
      const wanted = (type: ResourceType): boolean => type.resource === resource;
      if (found.some(wanted) || Date.now() - (absentSince.get(resource) ?? 0) < ABSENCE_LIFETIME_MS) {
        return found.find(wanted);
      }
      const { plural, group } = splitResource(resource);
      const seen = await search(group, wanted, signal);
      if (found.some(wanted)) return found.find(wanted);
      // Only the cluster can say whether the `v1` of `things.v1.example.com` is a version or a part of the group.
      const plain = withoutVersion(resource);
      const { group: plainGroup } = splitResource(plain);
      if (plainGroup && plain !== resource && seen.length === 0) {
        seen.push(...(await search(plainGroup, (type) => type.resource === plain, signal)));
      }
      const meant = seen.find(({ type, aliases }) => aliases.includes(plural) || nearest(plural, [type.plural], 1));
      if (meant)
        throw new Refusal(
          'unknown-resource',
          `"${resource}" is not a resource. Did you mean "${meant.type.resource}"?`,
        );
      absentSince.set(resource, Date.now());
      return undefined;
    },
    async byKind(group, kind, signal) {
      const wanted = (type: ResourceType): boolean => type.group === group && type.kind === kind;
      if (group && !found.some(wanted)) await search(group, wanted, signal);
      return found.find(wanted);
    },
  };
}
