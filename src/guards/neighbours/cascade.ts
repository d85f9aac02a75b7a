// What the garbage collector would delete along with a step's deletions, and who uses that.

import type { Along, Change, User } from '../../change/change.ts';
import { describe } from '../../kube/objects.ts';
import { type Calls, findCallers } from './callers.ts';
import type { Entry, Near } from './catalog.ts';
import type { CausesOf } from './dependents.ts';
import { findUsers, type Search } from './users.ts';

/** An object that is certain to go, once all of these deletions are made. */
export type Descendant = Entry & { causes: Change[] };

/** Those of the `owned` objects that would go by cascade, by UID. */
export function findDescendants(owned: Entry[], causesOf: CausesOf): Map<string, Descendant> {
  const descendants = new Map<string, Descendant>();
  for (const entry of owned) {
    const causes = causesOf(entry);
    if (causes.length > 0 && !causes.some(({ unreadOwner }) => unreadOwner))
      descendants.set(entry.uid, { ...entry, causes: [...new Set(causes.map(({ change }) => change))] });
  }
  return descendants;
}

const uidsOf = (changes: Change[]): string[] => changes.map(({ object }) => object.metadata.uid);

export const asAlong = ({ ref, uid, causes }: Descendant): Near<Along>[] =>
  causes.map((change) => ({ ref, uid, causes: uidsOf(causes), change }));

/** Notes with which deletions a user itself would go. */
export function withCauses<T extends User>(user: T, descendants: Map<string, Descendant>): T {
  const own = user.lineage.map((uid) => descendants.get(uid)).find(Boolean);
  return own ? { ...user, causes: uidsOf(own.causes) } : user;
}

/** The users and callers of what goes by cascade. They count as those of each deletion that it goes with. */
export async function findIndirectUsers(search: Search, descendants: Descendant[]): Promise<Near<User>[]> {
  const known = new Map(descendants.map((it) => [it.uid, it]));
  const implied = descendants.flatMap(({ type, ref: { name, namespace }, uid, causes: [change] }) =>
    change ? { ...change, type, object: { metadata: { name, namespace, uid, resourceVersion: '' } } } : [],
  );
  // An owner's own Service is meant to go with it, so only a caller that is seen holds it back.
  const calls = async (): Promise<Calls> => ({ ...(await search.calls()), complete: true });
  const users = [...(await findUsers(search, implied)), ...(await findCallers({ ...search, calls }, implied))];
  return users.flatMap((user) => {
    const descendant = known.get(user.change.object.metadata.uid);
    if (!descendant) return [];
    const why = `${describe(descendant.ref)} would go with it, and ${user.why}`;
    return descendant.causes.map((change) => ({ ...user, why, change }));
  });
}
