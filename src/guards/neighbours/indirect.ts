// Finds the users and callers of what goes by cascade. They count as those of the owner that the step deletes.

import type { Change } from '../../change/change.ts';
import type { User } from '../../change/neighbours.ts';
import { groupBy } from '../../kube/concurrently.ts';
import { describe } from '../../kube/objects.ts';
import type { Calls } from './callers.ts';
import type { Entry } from './catalog.ts';
import { findCallers } from './servers.ts';
import { findUsers, type Search } from './users.ts';

/** By UID, the entries that go with each change, through owners among these entries. */
function descendantsOf(changes: Change[], entries: Entry[]): Map<string, { entry: Entry; root: Change }> {
  const roots = new Map(changes.map((it) => [it.object.metadata.uid, it]));
  const byOwner = groupBy(
    entries.flatMap((entry) => entry.owners.map(({ uid }) => ({ entry, uid }))),
    ({ uid }) => uid,
  );
  const descendants = new Map<string, { entry: Entry; root: Change }>();
  // A map's iteration takes in what is added to it meanwhile.
  for (const [uid, root] of roots) {
    for (const { entry } of byOwner.get(uid) ?? []) {
      if (roots.has(entry.uid) || !entry.owners.every((it) => roots.has(it.uid))) continue;
      roots.set(entry.uid, root);
      descendants.set(entry.uid, { entry, root });
    }
  }
  return descendants;
}

export async function findIndirectUsers(
  search: Search,
  changes: Change[],
  entries: Entry[],
  calls: () => Promise<Calls>,
): Promise<[Change, User][]> {
  const descendants = descendantsOf(changes, entries);
  const implied = [...descendants.values()].map(({ entry: { type, ref, uid }, root }): Change => {
    const metadata = { name: ref.name, namespace: ref.namespace, uid, resourceVersion: '' };
    return { ...root, type, object: { metadata } };
  });
  // An owner's own Service is meant to go with it, so only a caller that is seen holds it back.
  const seen = async (): Promise<Calls> => ({ ...(await calls()), complete: true });
  const users = [...(await findUsers(search, implied)), ...(await findCallers(search, implied, seen))];
  return users.flatMap(([{ object }, user]): [Change, User][] => {
    const descendant = descendants.get(object.metadata.uid);
    if (!descendant) return [];
    const roots = user.lineage.flatMap((uid) => descendants.get(uid)?.root.object.metadata.uid ?? []);
    const why = `${describe(descendant.entry.ref)} would go with it, and ${user.why}`;
    return [[descendant.root, { ...user, why, lineage: [...user.lineage, ...roots] }]];
  });
}
