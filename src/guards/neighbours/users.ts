// Finds the objects that refer to others: pods, pod templates, accounts, Ingresses and bindings.

import type { Change } from '../../change/change.ts';
import type { User } from '../../change/neighbours.ts';
import { isSameRelease, type Release } from '../../helm/marks.ts';
import { builtIn } from '../../kube/built-in.ts';
import { concurrently, groupBy } from '../../kube/concurrently.ts';
import { describe, groupOf } from '../../kube/objects.ts';
import { REFERRERS, referencesTo } from '../../resources/references.ts';
import type { Catalog, DetailedEntry, Entry } from './catalog.ts';

export interface Search {
  catalog: Catalog;
  /** The release that Helm is about to uninstall. Its objects need nothing any more. */
  uninstalling?: Release;
  /** The step's deletions leave their dependents in place. */
  orphaning: boolean;
}

export const orphans = ({ write }: Change): boolean => write?.verb === 'delete' && write.cascade === 'orphan';

export interface Active extends DetailedEntry {
  /** Its UID, and those of the owners that it would go with. */
  lineage: string[];
}

/** A controller keeps its earlier ReplicaSets at zero. A Deployment has its template itself; others' is the newest. */
function earlierRevisions(all: DetailedEntry[]): Set<Entry> {
  const sets = all.filter(({ ref, owners }) => ref.kind === 'ReplicaSet' && owners.length > 0);
  const earlier = [...groupBy(sets, ({ owners }) => owners[0]?.uid).values()].flatMap((own) =>
    own
      .toSorted((a, b) => b.createdAt.localeCompare(a.createdAt))
      .slice(own[0].owners[0]?.kind === 'Deployment' ? 0 : 1),
  );
  return new Set(earlier.filter(({ replicas }) => replicas === 0));
}

/** The objects of these types, without those that have ended or are on their way out. */
export async function activeAmong(
  { catalog, uninstalling, orphaning }: Search,
  resources: string[],
): Promise<Active[]> {
  const types = resources.map(builtIn);
  const all = (await concurrently(types, catalog.details)).flat();
  const byUid = new Map(all.map((it) => [it.uid, it]));
  const listed = new Set(types.map(({ group, kind }) => `${group}/${kind}`));
  const isAbandoned = ({ owners }: Entry): boolean =>
    owners.length > 0 && owners.every((it) => listed.has(`${groupOf(it.apiVersion)}/${it.kind}`) && !byUid.has(it.uid));
  const isUninstalled = ({ release, keepMark }: Entry): boolean =>
    Boolean(uninstalling && release && !keepMark && isSameRelease(release, uninstalling));
  const earlier = earlierRevisions(all);
  return all.flatMap((entry) => {
    if (entry.ended || entry.terminating || earlier.has(entry)) return [];
    const lineage = new Set([entry.uid]);
    for (const uid of lineage) {
      const member = byUid.get(uid);
      if (member && (isAbandoned(member) || isUninstalled(member))) return [];
      for (const owner of member?.owners ?? []) lineage.add(owner.uid);
    }
    return { ...entry, lineage: orphaning ? [entry.uid] : [...lineage] };
  });
}

export async function findUsers(search: Search, changes: Change[]): Promise<[Change, User][]> {
  const resources = new Set(changes.flatMap(({ type }) => REFERRERS.get(type.resource) ?? []));
  const uses = (await activeAmong(search, [...resources])).flatMap((user) =>
    user.references.map((reference) => ({ reference, user })),
  );
  const byReference = groupBy(uses, ({ reference }) => reference);
  return changes.flatMap((change) => {
    const { name, namespace } = change.object.metadata;
    return referencesTo(change.type.resource, name)
      .flatMap((reference) => byReference.get(reference) ?? [])
      .filter(({ user }) => !namespace || user.ref.namespace === namespace)
      .map(({ user }): [Change, User] => [change, { why: `${describe(user.ref)} uses it`, lineage: user.lineage }]);
  });
}
