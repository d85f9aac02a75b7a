// Finds what the garbage collector would delete with an object, by following ownerReferences.

import type { V1OwnerReference } from '@kubernetes/client-node';
import type { Change, Dependent } from '../../change/change.ts';
import { BUILT_IN_TYPES, builtIn, CLAIMS, CRDS, findBuiltIn } from '../../kube/built-in.ts';
import type { Reader } from '../../kube/client.ts';
import { concurrently, groupBy, remembered } from '../../kube/concurrently.ts';
import { groupOf, type Ref, type ResourceType } from '../../kube/objects.ts';
import { hasStatus, unlessForbidden } from '../../kube/status.ts';
import { keepMarkOn, OWN_MARK } from '../../ownership/keep-marks.ts';
import { POD_SOURCES } from '../../resources/references.ts';
import { type Catalog, createCatalog, type Entry, type Near } from './catalog.ts';
import { byUid } from './users.ts';

/** Pods and ReplicaSets are left out: their marks are copies of their workload's, and may be stale. */
export const DEPENDENT_TYPES = [
  CLAIMS,
  'configmaps',
  'services',
  ...POD_SOURCES.filter((it) => it !== 'pods' && it !== 'replicasets.apps'),
];

/** Only a cluster-scoped object can own these. */
export const CLUSTER_DEPENDENT_TYPES = ['namespaces', 'persistentvolumes', CRDS];

const HOLD_DATA = [CLAIMS, ...CLUSTER_DEPENDENT_TYPES];

/** The built-in cluster-scoped types that are made owners, so that Kubernetes cleans up after an installation. */
export const ANCHOR_TYPES = ['clusterroles', 'clusterrolebindings'].map((it) => `${it}.rbac.authorization.k8s.io`);

/** What is known of an owner. */
type Owner = Entry | 'absent' | { unread: NonNullable<Dependent['unreadOwner']> };

/** A pod's generic ephemeral volume is meant to go with it. */
const isEphemeral = ({ ref, owners }: Entry): boolean =>
  owners.some(({ kind, name, controller }) => controller && kind === 'Pod' && ref.name.startsWith(`${name}-`));

const holdsData = (entry: Entry): boolean => HOLD_DATA.includes(entry.type.resource) && !isEphemeral(entry);

/** Each takes a connection, and has a page in memory. */
const LISTS_AT_ONCE = 4;

/** Whoever may list Secrets may read them all, so that permission is never derived. */
const IF_ALLOWED = ['secrets'];

/** The `optional` types are listed only if the account may. */
async function entriesIn(
  catalog: Catalog,
  which: 'entries' | 'owned',
  resources: string[],
  optional: string[],
): Promise<Entry[]> {
  const ifAllowed = async (type: ResourceType): Promise<Entry[]> =>
    ((await catalog.mayList(type)) && (await catalog[which](type).catch(unlessForbidden))) || [];
  const lists = await Promise.all([
    concurrently(resources.map(builtIn), catalog[which], LISTS_AT_ONCE),
    concurrently(optional.map(builtIn), ifAllowed, LISTS_AT_ONCE),
  ]);
  return lists.flat(2).filter(({ terminating }) => !terminating);
}

export const mayOwn = ({ type }: Change): boolean =>
  type.namespaced || !findBuiltIn(type.resource) || ANCHOR_TYPES.includes(type.resource);

/** The objects that have an owner, among the types that these changes' objects may own. */
export async function ownedNear(catalog: Catalog, changes: Change[]): Promise<Entry[]> {
  if (changes.length === 0) return [];
  // A role's dependents may be in any namespace, so a step must be able to list only those that hold data.
  const onlyData = changes.every(({ type }) => ANCHOR_TYPES.includes(type.resource));
  const resources = [
    ...(onlyData ? [CLAIMS] : DEPENDENT_TYPES),
    ...(changes.every(({ type }) => type.namespaced) ? [] : CLUSTER_DEPENDENT_TYPES),
  ];
  return entriesIn(catalog, 'owned', resources, onlyData ? DEPENDENT_TYPES.filter((it) => it !== CLAIMS) : IF_ALLOWED);
}

/** Reads the owners of these objects, and their owners, with one list for each type. */
async function ownersOf(reader: Reader, catalog: Catalog, entries: Entry[], going: Map<string, Change>) {
  const byKind = new Map<string, ReturnType<typeof finderFor>>();
  async function finderFor(group: string, kind: string): Promise<(owner: V1OwnerReference) => Owner> {
    let type: ResourceType | undefined;
    try {
      type = await reader.typeOfKind(group, kind);
      const byUid = new Map((type ? await catalog.entries(type) : []).map((it) => [it.uid, it]));
      return ({ uid }) => byUid.get(uid) ?? 'absent';
    } catch (error) {
      // Besides a 403, this is a dead API or conversion webhook, which the step may be there to clear away.
      if (!hasStatus(error, 403, 405, 500, 503)) throw error;
      return ({ name }) => ({ unread: { group, kind, name, resource: type?.resource } });
    }
  }
  const owners = new Map<string, Owner>();
  const open = entries.flatMap((it) => it.owners);
  for (const reference of open) {
    if (going.has(reference.uid) || owners.has(reference.uid)) continue;
    const [group, kind] = [groupOf(reference.apiVersion), reference.kind];
    const find = await remembered(byKind, `${group}/${kind}`, () => finderFor(group, kind));
    const owner = find(reference);
    owners.set(reference.uid, owner);
    if (typeof owner === 'object' && 'owners' in owner) open.push(...owner.owners);
  }
  return owners;
}

/** A deletion that takes a dependent with it, or may. */
type Cause = Near<Pick<Dependent, 'unreadOwner'>>;

const isCustom = ({ type }: Change): boolean => !findBuiltIn(type.resource);

/**
 * Operators make custom resources for custom resources, so one that cannot be read may descend from any other. A
 * dependent that was there first is a neighbour's, unless its owner's group or name suggests that it was adopted.
 */
function mayDescendFrom({ type, object: { metadata } }: Change, dependent: Entry, owner: Ref): boolean {
  if (BUILT_IN_TYPES.some(({ group }) => group === owner.group)) return false;
  if (metadata.namespace && metadata.namespace !== dependent.ref.namespace) return false;
  const isOlder = dependent.createdAt < (metadata.creationTimestamp ?? '');
  return !isOlder || owner.group === type.group || owner.name.includes(metadata.name);
}

/** The garbage collector deletes an object once all its owners are gone. Undefined if one of them stays. */
function causesOf(
  entry: Entry,
  known: { owners: Map<string, Owner>; going: Map<string, Change>; custom: Change[] },
  path: string[] = [],
): Cause[] | undefined {
  if (entry.owners.length === 0 || path.includes(entry.uid)) return undefined;
  const each = entry.owners.map(({ uid }): Cause[] | undefined => {
    const [change, owner = 'absent'] = [known.going.get(uid), known.owners.get(uid)];
    if (change) return [{ change }];
    if (owner === 'absent') return [];
    if ('owners' in owner) return causesOf(owner, known, [...path, entry.uid]);
    const suspects = known.custom.filter((it) => mayDescendFrom(it, entry, owner.unread));
    return suspects.length > 0 ? suspects.map((it) => ({ change: it, unreadOwner: owner.unread })) : undefined;
  });
  return each.every(Boolean) ? each.flatMap((it) => it ?? []) : undefined;
}

/** Tells which deletions would take an object along. */
export type CausesOf = (entry: Entry) => Cause[];

/** Reads the owners of these entries, so that it can tell that for each of them. */
export async function causesFor(
  reader: Reader,
  catalog: Catalog,
  entries: Entry[],
  changes: Change[],
): Promise<CausesOf> {
  const going = byUid(changes);
  const known = { owners: await ownersOf(reader, catalog, entries, going), going, custom: changes.filter(isCustom) };
  return (entry) => causesOf(entry, known) ?? [];
}

/** The dependents that hold data or have a keep mark. */
export function findDependents(changes: Change[], owned: Entry[], causesOfEntry: CausesOf): Near<Dependent>[] {
  const going = byUid(changes);
  const entries = owned.filter((it) => (it.keepMark || holdsData(it)) && !going.has(it.uid));
  return entries.flatMap((entry) => {
    const all = causesOfEntry(entry);
    const causes = all.flatMap(({ change, unreadOwner }) => (unreadOwner ? [] : change.object.metadata.uid));
    return all.flatMap((cause) => {
      // Controllers copy their object's annotations, and the step has overruled that mark by naming the object.
      const isCopy = entry.keepMark === keepMarkOn(cause.change.object, {});
      const keepMark = isCopy || cause.unreadOwner ? undefined : entry.keepMark;
      return keepMark || holdsData(entry)
        ? { ...entry.ref, ...cause, causes, keepMark, holdsData: holdsData(entry) }
        : [];
    });
  });
}

/** The entries that go with the changes' objects, directly or through each other. Each comes after its owners. */
export function descendantsOf(changes: Change[], entries: Entry[]): Near<Entry>[] {
  const roots = byUid(changes);
  const byOwner = groupBy(
    entries.flatMap((entry) => entry.owners.map(({ uid }) => ({ entry, uid }))),
    ({ uid }) => uid,
  );
  const descendants: Near<Entry>[] = [];
  // A map's iteration takes in what is added to it meanwhile.
  for (const [uid, change] of roots) {
    for (const { entry } of byOwner.get(uid) ?? []) {
      if (roots.has(entry.uid) || !entry.owners.every((it) => roots.has(it.uid))) continue;
      roots.set(entry.uid, change);
      descendants.push({ ...entry, change });
    }
  }
  return descendants;
}

export const isContainer = ({ resource }: ResourceType): boolean => resource === 'namespaces' || resource === CRDS;

/**
 * What has chartsweep's own mark in a Namespace, or among a CRD's objects. The step has to name the loss of their whole
 * content in `allow`, so this needs no permission of its own, and a dead conversion webhook does not stop it.
 */
export async function markedContentOf(reader: Reader, change: Change): Promise<Near<Dependent>[]> {
  const { name } = change.object.metadata;
  const type = change.type.resource === CRDS ? await reader.type(name) : undefined;
  const instances = type && createCatalog(reader, undefined).entries(type);
  const content = await (change.type.resource === CRDS
    ? instances?.catch(() => [])
    : entriesIn(createCatalog(reader, name), 'entries', DEPENDENT_TYPES, IF_ALLOWED).catch(unlessForbidden));
  return (content ?? [])
    .filter(({ keepMark }) => keepMark?.startsWith(OWN_MARK.key))
    .map(({ ref, keepMark }) => ({ ...ref, keepMark, change }));
}
