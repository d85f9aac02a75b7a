// The lists in which a scan looks for orphans.

import type { Target } from '../../change/change.ts';
import { builtIn } from '../../kube/built-in.ts';
import { concurrently, groupBy } from '../../kube/concurrently.ts';
import type { ResourceType } from '../../kube/objects.ts';
import { hasStatus } from '../../kube/status.ts';
import { messageOf } from '../../util/errors.ts';
import { listSome } from '../../util/text.ts';
import { isFatal, type Look } from './look.ts';
import type { Installed } from './releases.ts';

/** The revision that made an orphan may have been trimmed, so these are looked in whatever the records name. */
export const COMMON_RESOURCES = [
  'deployments.apps',
  'statefulsets.apps',
  'daemonsets.apps',
  'cronjobs.batch',
  'jobs.batch',
  'services',
  'ingresses.networking.k8s.io',
  'networkpolicies.networking.k8s.io',
  'configmaps',
  'secrets',
  'persistentvolumeclaims',
  'horizontalpodautoscalers.autoscaling',
  'poddisruptionbudgets.policy',
  'serviceaccounts',
  'roles.rbac.authorization.k8s.io',
  'rolebindings.rbac.authorization.k8s.io',
  'clusterroles.rbac.authorization.k8s.io',
  'clusterrolebindings.rbac.authorization.k8s.io',
  'mutatingwebhookconfigurations.admissionregistration.k8s.io',
  'validatingwebhookconfigurations.admissionregistration.k8s.io',
  'apiservices.apiregistration.k8s.io',
];

/** Says why a type's API cannot answer, where that is known without asking it. */
export type Outages = (type: Pick<ResourceType, 'group' | 'kind'>) => string | undefined;

export interface Search {
  type: ResourceType;
  namespace?: string;
}

/** A page of each is in memory at once. */
const LISTS_AT_ONCE = 3;

async function typesOf(look: Look, releases: Installed[], outageOf: Outages): Promise<Map<string, ResourceType>> {
  const types = new Map<string, ResourceType>();
  const placements = releases.flatMap((it) => it.placements);
  await concurrently(
    groupBy(placements, ({ group }) => group),
    async ([group, own]) => {
      const kinds = [...new Set(own.map(({ kind }) => kind))];
      const leftOut = (some: string[]): string => `Orphans of kind ${listSome(some)} in ${group} were not looked for`;
      for (const [index, kind] of kinds.entries()) {
        const outage = outageOf({ group, kind });
        try {
          if (outage) look.warn(`${leftOut([kind])}, since ${outage}.`);
          const type = outage ? undefined : await look.impatient().typeOfKind(group, kind);
          if (type) types.set(`${group}/${kind}`, type);
        } catch (error) {
          return look.warn(`${leftOut(kinds.slice(index))}. ${messageOf(error)}`);
        }
      }
    },
  );
  return types;
}

/** In one namespace, a release's objects are also looked for wherever its manifests put any. */
export async function searchesFor(look: Look, releases: Installed[], outageOf: Outages): Promise<Search[]> {
  const searches = new Map<string, Search>();
  const add = (type: ResourceType, place: string | undefined): void => {
    const namespace = type.namespaced && look.namespace !== undefined ? place : undefined;
    searches.set(`${type.resource}/${namespace}`, { type, namespace });
  };
  const types = await typesOf(look, releases, outageOf);
  for (const type of [...COMMON_RESOURCES.map(builtIn), ...types.values()]) {
    for (const place of new Set([look.namespace, ...releases.map((it) => it.namespace)])) add(type, place);
  }
  for (const { group, kind, namespace } of releases.flatMap((it) => it.placements)) {
    const type = types.get(`${group}/${kind}`);
    if (type && namespace) add(type, namespace);
  }
  return [...searches.values()];
}

/** Lists metadata only. `pick` may see an object twice, when a list has to start again. */
export async function searchAll<R>(
  look: Look,
  searches: Search[],
  pick: (target: Target) => R | undefined,
): Promise<R[]> {
  const forbidden: Search[] = [];
  const found = await concurrently(
    searches,
    async ({ type, namespace }): Promise<R[]> => {
      look.progress(`Looking for orphans in ${type.resource}`);
      const fields = type.resource === 'secrets' ? 'type!=helm.sh/release.v1' : undefined;
      try {
        return await look.reader.list(type, { namespace, fields, metadataOnly: true }, (object) =>
          pick({ type, object }),
        );
      } catch (error) {
        // An aggregated API may hang while the cluster is well.
        if (isFatal(error) && (COMMON_RESOURCES.includes(type.resource) || !hasStatus(error, 0))) throw error;
        if (hasStatus(error, 403)) forbidden.push({ type, namespace });
        else look.warn(`Orphans among ${type.resource} were not looked for. ${messageOf(error)}`);
        return [];
      }
    },
    LISTS_AT_ONCE,
  );
  for (const [namespace, own] of groupBy(forbidden, (it) => it.namespace)) {
    const resources = listSome(own.map(({ type }) => type.resource).sort(), 30);
    look.warn(
      `Orphans were not looked for among what this account may not list${namespace ? ` in namespace ${namespace}` : ''}: ${resources}.`,
    );
  }
  return found.flat();
}
