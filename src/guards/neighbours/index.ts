// Looks at what uses, calls or goes with the objects that a step is about to delete, so that the guards can judge that too.

import type { Change } from '../../change/change.ts';
import type { Dependent, User } from '../../change/neighbours.ts';
import type { Release } from '../../helm/marks.ts';
import type { Reader } from '../../kube/client.ts';
import { concurrently, groupBy } from '../../kube/concurrently.ts';
import { hasStatus } from '../../kube/status.ts';
import { isLeftToController } from '../../resources/index.ts';
import { Refusal } from '../../util/errors.ts';
import type { Policy } from '../guard.ts';
import { isKept } from '../index.ts';
import { type Calls, callsIn } from './callers.ts';
import { createCatalog } from './catalog.ts';
import { findDependents, findUncontrolled, isContainer, markedContentOf, mayOwn, ownedNear } from './dependents.ts';
import { findIndirectUsers } from './indirect.ts';
import { findPolicies } from './parameters.ts';
import { findGrantees } from './rights.ts';
import { findCallers, findCallersInto } from './servers.ts';
import { findUsers, orphans, type Search } from './users.ts';

export interface Options {
  policy: Policy;
  /** The release that Helm is about to uninstall. */
  uninstalling?: Release;
  /** For a caller that looks many times, and lists the cluster's callers once. */
  calls?: () => Promise<Calls>;
}

/** With more namespaces than this, a step that looks in all of them lists each type once. */
const FEW_NAMESPACES = 3;
/** A page of several types is in memory for each. */
const NAMESPACES_AT_ONCE = 2;

/** A step that names an object knows what it is for, and often deletes it so that Helm can create it again. */
const mayBeInUse = ({ write, inferred, found }: Change, { allow }: Policy): boolean =>
  !allow.includes('in-use') && write?.verb === 'delete' && (Boolean(inferred) || !found?.byName);

async function lookIn(
  reader: Reader,
  search: Search,
  changes: Change[],
  options: Options & { calls(): Promise<Calls> },
) {
  const { catalog } = search;
  const used = changes.filter((it) => mayBeInUse(it, options.policy));
  // These come first, since their lists serve the search for dependents too.
  const users: [Change, User][] = [
    ...(await findUsers(search, used)),
    ...(await findCallers(search, used, options.calls)),
  ];
  const contents = await concurrently(
    changes.filter(({ type }) => isContainer(type)),
    (it) => markedContentOf(reader, it),
    NAMESPACES_AT_ONCE,
  );
  const owners = changes.filter((it) => mayOwn(it) && !orphans(it));
  const owned = await ownedNear(catalog, owners);
  const indirect = await findIndirectUsers(
    search,
    used.filter((it) => it.type.namespaced && !orphans(it)),
    owned,
    options.calls,
  );
  const dependents: [Change, Dependent][] = [
    ...(await findDependents(reader, catalog, owners, owned)),
    ...contents.flat(),
  ];
  return { users: [...users, ...indirect], dependents, uncontrolled: findUncontrolled(owners, owned) };
}

function refuseIfForbidden(error: unknown): never {
  if (!hasStatus(error, 403)) throw error;
  throw new Refusal(
    'forbidden',
    `Missing permission to see what depends on the objects that the step would delete. ${error.message} "chartsweep rbac" prints all that the plan needs.`,
  );
}

/** Gives the same changes, with the neighbours of each deletion. It refuses if the account may not look. */
export async function withNeighbours(reader: Reader, changes: Change[], options: Options): Promise<Change[]> {
  const deletions = changes.filter(
    (it) =>
      it.op === 'delete' && !it.blockedBy && !isLeftToController(it.type, it.object) && !isKept(it, options.policy),
  );
  const places = groupBy(deletions, ({ object }) => object.metadata.namespace);
  const isWide = places.size > FEW_NAMESPACES && deletions.every(({ found }) => found?.acrossNamespaces);
  const settings = { ...options, calls: options.calls ?? callsIn(reader) };
  const searchIn = (namespace: string | undefined): Search => ({
    catalog: createCatalog(reader, namespace),
    uninstalling: options.uninstalling,
    orphaning: deletions.some(orphans),
  });
  const looks = await concurrently(
    isWide ? groupBy(deletions, (): string | undefined => undefined) : places,
    ([namespace, own]) => lookIn(reader, searchIn(namespace), own, settings),
    NAMESPACES_AT_ONCE,
  ).catch(refuseIfForbidden);
  const used = deletions.filter((it) => mayBeInUse(it, options.policy));
  const grantees = await findGrantees(reader, searchIn, used, changes).catch(refuseIfForbidden);
  const users = groupBy(
    [
      ...looks.flatMap((it) => it.users),
      ...grantees,
      ...(await findCallersInto(used, settings.calls)),
      ...(await findPolicies(reader, used)),
    ],
    ([change]) => change,
  );
  const dependents = groupBy(
    looks.flatMap((it) => it.dependents),
    ([change]) => change,
  );
  const uncontrolled = groupBy(
    looks.flatMap((it) => it.uncontrolled),
    ([change]) => change,
  );
  return changes.map((change) => {
    if (change.op !== 'delete') return change;
    if (!users.has(change) && !dependents.has(change) && !uncontrolled.has(change)) return change;
    const neighbours = {
      users: users.get(change)?.map(([, user]) => user) ?? [],
      dependents: dependents.get(change)?.map(([, dependent]) => dependent) ?? [],
      uncontrolled: uncontrolled.get(change)?.map(([, it]) => it),
    };
    return { ...change, neighbours, ...(neighbours.users.some(({ calls }) => calls) && { stage: 1 }) };
  });
}
