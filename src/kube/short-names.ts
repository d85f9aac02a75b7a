// Finds what a short name of a custom type stands for. Only the cluster knows that.
import type { Client } from './client.ts';

interface Resource {
  resource: string;
  singularResource?: string;
  shortNames?: string[];
  responseKind?: { kind?: string };
}

/** The answer of aggregated discovery. */
interface GroupList {
  items?: { metadata: { name?: string }; versions?: { version: string; resources?: Resource[] }[] }[];
}

const AGGREGATED = ['v2', 'v2beta1']
  .map((version) => `application/json;g=apidiscovery.k8s.io;v=${version};as=APIGroupDiscoveryList`)
  .join();

/** Every type in every version. The API server answers from its cache, so a dead aggregated API delays nothing. */
export async function discoverAll({ request }: Client): Promise<(Resource & { group: string; version: string })[]> {
  const lists = await Promise.all(
    ['/api', '/apis'].map((path) =>
      request<GroupList>({ method: 'GET', path, accept: AGGREGATED, what: `discover ${path}` }),
    ),
  );
  return lists
    .flatMap(({ items = [] }) => items)
    .flatMap(({ metadata: { name: group = '' }, versions = [] }) =>
      versions.flatMap(({ version, resources = [] }) => resources.map((it) => ({ ...it, group, version }))),
    );
}

/** The full names of the types with this plural, singular, kind or short name. The name may end in `.GROUP`. */
export function typesNamed(name: string, served: Awaited<ReturnType<typeof discoverAll>>): string[] {
  const matching = served.filter(({ resource, singularResource, responseKind, shortNames = [], group }) =>
    [resource, singularResource, responseKind?.kind?.toLowerCase(), ...shortNames].some(
      (alias) => alias && group && [alias, `${alias}.${group}`].includes(name.toLowerCase()),
    ),
  );
  return [...new Set(matching.map(({ resource, group }) => `${resource}.${group}`))].sort();
}
