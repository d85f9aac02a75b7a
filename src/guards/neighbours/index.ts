// Looks at what uses, calls or goes with the objects that a step is about to delete, so that the guards can judge that too.

import type { Change } from '../../change/change.ts';
import { orphans } from '../../change/writes/delete.ts';
import type { Release } from '../../helm/marks.ts';
import { BUILT_IN_TYPES, builtIn, CLAIMS, INGRESSES } from '../../kube/built-in.ts';
import type { Reader } from '../../kube/client.ts';
import { concurrently, groupBy } from '../../kube/concurrently.ts';
import { hasStatus, unlessForbidden } from '../../kube/status.ts';
import { type Conditions, type Grant, RBAC_HINT } from '../../rbac/permissions.ts';
import { isLeftToController } from '../../resources/index.ts';
import { POD_SOURCES, REFERRERS } from '../../resources/references.ts';
import { Refusal } from '../../util/errors.ts';
import type { Policy } from '../guard.ts';
import { isKept } from '../index.ts';
import { CALLER_TYPES, type Calls, callsIn, findCallers, findCallersInto, SERVER_TYPES } from './callers.ts';
import { asAlong, findDescendants, findIndirectUsers, withCauses } from './cascade.ts';
import { type Catalog, createCatalog, type Near } from './catalog.ts';
import {
  ANCHOR_TYPES,
  CLUSTER_DEPENDENT_TYPES,
  causesFor,
  DEPENDENT_TYPES,
  descendantsOf,
  findDependents,
  isContainer,
  markedContentOf,
  mayOwn,
  ownedNear,
} from './dependents.ts';
import { withKeptDependents } from './kept.ts';
import { byUid, findGrantees, findPolicies, findUsers, POLICY_TYPES, type Search } from './users.ts';

interface Options {
  policy: Policy;
  /** The release that Helm is about to uninstall. */
  uninstalling?: Release;
  /** For a caller that looks many times, and lists the cluster's callers once. */
  calls?: () => Promise<Calls>;
  /** For the same caller, each namespace's objects. */
  catalogOf?(namespace?: string): Catalog;
}

/** With more namespaces than this, a step that looks in all of them lists each type once. */
const FEW_NAMESPACES = 3;
/** A page of several types is in memory for each. */
const NAMESPACES_AT_ONCE = 2;

/** A step that names an object knows what it is for, and often deletes it so that Helm can create it again. */
const mayBeInUse = ({ write, inferred, found }: Change, { allow }: Policy): boolean =>
  !allow.includes('in-use') && write?.verb === 'delete' && (Boolean(inferred) || !found?.byName);

/** Looks around the deletions of one namespace, or of all. An object there may also have owners among `clusterScoped`. */
async function lookIn(reader: Reader, search: Search, deletions: Change[], clusterScoped: Change[], policy: Policy) {
  const used = deletions.filter((it) => mayBeInUse(it, policy));
  // These come first, since their lists serve the search for dependents too.
  const direct = [...(await findUsers(search, used)), ...(await findCallers(search, used))];
  const containers = deletions.filter(({ type }) => isContainer(type));
  const contents = await concurrently(containers, (it) => markedContentOf(reader, it), NAMESPACES_AT_ONCE);
  const owners = deletions.filter((it) => mayOwn(it) && !orphans(it));
  const owned = await ownedNear(search.catalog, owners);
  const cascading = [...owners, ...clusterScoped];
  const causesOf = await causesFor(reader, search.catalog, owned, cascading);
  const descendants = findDescendants(owned, causesOf);
  // What the step deletes itself has been looked at above.
  const own = byUid(deletions);
  const along = [...descendants.values()].filter(({ uid }) => !own.has(uid));
  const searching = findIndirectUsers(
    search,
    along.filter(({ causes }) => causes.some((it) => mayBeInUse(it, policy))),
  );
  // The derived RBAC lists little across the cluster.
  const indirect = await (owners.some(({ type }) => type.namespaced) ? searching : searching.catch(unlessForbidden));
  const uncontrolled = owned.filter((it) => !it.owners.some(({ controller }) => controller));
  return {
    users: [...direct, ...(indirect ?? [])].map((it) => withCauses(it, descendants)),
    dependents: [...findDependents(cascading, owned, causesOf), ...contents.flat()],
    along: along.flatMap(asAlong),
    uncontrolled: descendantsOf(owners, uncontrolled),
  };
}

const byChange = <T>(found: Near<T>[]): Map<Change, T[]> => groupBy(found, ({ change }) => change);

function refuseIfForbidden(error: unknown): never {
  if (!hasStatus(error, 403)) throw error;
  const message = `Missing permission to see what depends on the objects that the step would delete. ${error.message}`;
  throw new Refusal('forbidden', message, { hint: RBAC_HINT, cause: error });
}

/** Gives the same changes, with the neighbours of each deletion. It refuses if the account may not look. */
export async function withNeighbours(reader: Reader, changes: Change[], options: Options): Promise<Change[]> {
  const { policy, uninstalling, calls = callsIn(reader), catalogOf } = options;
  const deletions = changes.filter(
    (it) => it.op === 'delete' && !it.blockedBy && !isLeftToController(it.type, it.object) && !isKept(it, policy),
  );
  const places = groupBy(deletions, ({ object }) => object.metadata.namespace);
  const isWide = places.size > FEW_NAMESPACES && deletions.every(({ found }) => found?.acrossNamespaces);
  const clusterScoped = deletions.filter((it) => !it.type.namespaced && !orphans(it));
  const orphaning = deletions.some(orphans);
  function searchIn(namespace?: string): Search {
    const catalog = catalogOf?.(namespace) ?? createCatalog(reader, namespace);
    return { catalog, uninstalling, orphaning, calls };
  }
  const looks = await concurrently(
    isWide ? new Map<string | undefined, Change[]>([[undefined, deletions]]) : places,
    ([namespace, own]) => lookIn(reader, searchIn(namespace), own, namespace ? clusterScoped : [], policy),
    NAMESPACES_AT_ONCE,
  ).catch(refuseIfForbidden);
  const used = deletions.filter((it) => mayBeInUse(it, policy));
  const users = byChange([
    ...looks.flatMap((it) => it.users),
    ...(await findGrantees(reader, searchIn, used, changes).catch(refuseIfForbidden)),
    ...(await findCallersInto(used, calls)),
    ...(await findPolicies(reader, used)),
  ]);
  const dependents = byChange(looks.flatMap((it) => it.dependents));
  const uncontrolled = byChange(looks.flatMap((it) => it.uncontrolled));
  const along = byChange(looks.flatMap((it) => it.along));
  const seen = changes.map((change) => {
    if (change.op !== 'delete' || ![users, dependents, uncontrolled, along].some((it) => it.has(change))) return change;
    const neighbours = {
      users: users.get(change) ?? [],
      dependents: dependents.get(change) ?? [],
      uncontrolled: uncontrolled.get(change),
      along: along.get(change),
    };
    // What the API server calls goes after its callers.
    return { ...change, neighbours, ...(neighbours.users.some(({ calls }) => calls) && { stage: 1 }) };
  });
  return withKeptDependents(reader, seen, policy, (namespace) => searchIn(namespace).catalog);
}

const anyOf = (resources: string[]): string => `resources=${resources.join('|')}`;

/** They are not checked before the run: with nothing to delete they are not used, and otherwise the preflight refuses. */
const listing = (of: string[], conditions: Partial<Grant>): Grant => ({
  of,
  verbs: ['list'],
  optional: true,
  ...conditions,
});

/** The permissions for this look. `unless` says when a step's objects count as unused, whatever refers to them. */
export function neighbourPermissions({ unless = [] }: Pick<Conditions, 'unless'> = {}): Grant[] {
  const owned = [...new Set([...DEPENDENT_TYPES, ...POD_SOURCES])];
  const cascades = { unless: ['cascade=orphan'] };
  const served = anyOf([...SERVER_TYPES, 'services', 'namespaces']);
  const clusterScoped = anyOf(BUILT_IN_TYPES.flatMap(({ resource, namespaced }) => (namespaced ? [] : resource)));
  return [
    listing(owned, { for: 'namespaced', ...cascades }),
    listing([...owned, ...CLUSTER_DEPENDENT_TYPES], { if: ['clusterScoped'], everywhere: true, ...cascades }),
    listing([INGRESSES, 'serviceaccounts'], { for: 'namespaced', unless: [...cascades.unless, ...unless] }),
    listing([INGRESSES], { if: ['clusterScoped'], everywhere: true, unless }),
    listing([CLAIMS, ...CLUSTER_DEPENDENT_TYPES], { if: [anyOf(ANCHOR_TYPES)], everywhere: true, ...cascades }),
    listing(['$resources'], { if: ['custom'], ...cascades }),
    ...[...REFERRERS].map(([used, of]) =>
      listing(of, { if: [anyOf([used])], unless, everywhere: !builtIn(used).namespaced || undefined }),
    ),
    // A namespace's admin cannot grant these, so only a step that has a ClusterRole anyway gets them.
    ...['across', clusterScoped].map((wide) => listing(CALLER_TYPES, { if: [served, wide], unless })),
    ...['across', clusterScoped].map((wide) => listing(POLICY_TYPES, { if: [anyOf(['configmaps']), wide], unless })),
  ];
}
