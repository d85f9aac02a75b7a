// Finds what uses an object: pods, pod templates, accounts, Ingresses, bindings and admission policies.

import type { V1NetworkPolicySpec, V1ParamKind, V1ParamRef, V1RoleBinding } from '@kubernetes/client-node';
import type { Change, User } from '../../change/change.ts';
import { isSameRelease, type Release } from '../../helm/marks.ts';
import { builtIn, findBuiltIn } from '../../kube/built-in.ts';
import { addressOf, type Reader } from '../../kube/client.ts';
import { concurrently, groupBy } from '../../kube/concurrently.ts';
import { describe, groupOf, type KubeObject, refOf } from '../../kube/objects.ts';
import { unlessForbidden } from '../../kube/status.ts';
import { formatLabelSelector } from '../../resources/own-pods.ts';
import { POD_SOURCES, REFERRERS, referencesTo } from '../../resources/references.ts';
import { labelMatcher } from '../../util/selector.ts';
import type { Calls } from './callers.ts';
import type { Catalog, DetailedEntry, Entry, Near } from './catalog.ts';

export interface Search {
  catalog: Catalog;
  /** The release that Helm is about to uninstall. Its objects need nothing any more. */
  uninstalling?: Release;
  /** The step's deletions leave their dependents in place. */
  orphaning: boolean;
  calls(): Promise<Calls>;
}

export const byUid = (changes: Change[]): Map<string, Change> =>
  new Map(changes.map((it) => [it.object.metadata.uid, it]));

/** An object that is running, or that may run something. */
export interface Active extends DetailedEntry {
  /** Its UID, and those of the owners of which any one would take it along. */
  lineage: string[];
  /** Its UID, and those of all its owners and theirs. */
  ancestry: string[];
}

/** The garbage collector deletes an object only once all its owners are gone, so one of several does not take it along. */
export const soleOwnerAmong = <T>(owners: T[] = []): T[] => (owners.length === 1 ? owners : []);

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
  const known = new Map(all.map((it) => [it.uid, it]));
  const listed = new Set(types.map(({ group, kind }) => `${group}/${kind}`));
  const isAbandoned = ({ owners }: Entry): boolean =>
    owners.length > 0 && owners.every((it) => listed.has(`${groupOf(it.apiVersion)}/${it.kind}`) && !known.has(it.uid));
  const isUninstalled = ({ release, keepMark }: Entry): boolean =>
    Boolean(uninstalling && release && !keepMark && isSameRelease(release, uninstalling));
  const earlier = earlierRevisions(all);
  return all.flatMap((entry) => {
    if (entry.ended || entry.terminating || earlier.has(entry)) return [];
    const [lineage, ancestry] = [new Set([entry.uid]), new Set([entry.uid])];
    for (const uid of lineage) {
      const member = known.get(uid);
      if (member && (isAbandoned(member) || isUninstalled(member))) return [];
      for (const owner of soleOwnerAmong(member?.owners)) lineage.add(owner.uid);
    }
    if (orphaning) return { ...entry, lineage: [entry.uid], ancestry: [entry.uid] };
    for (const uid of ancestry) for (const owner of known.get(uid)?.owners ?? []) ancestry.add(owner.uid);
    return { ...entry, lineage: [...lineage], ancestry: [...ancestry] };
  });
}

export async function findUsers(search: Search, changes: Change[]): Promise<Near<User>[]> {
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
      .map(({ user }) => ({ change, why: `${describe(user.ref)} uses it`, lineage: user.lineage }));
  });
}

const GRANT = /^((cluster)?rolebindings\.rbac\.authorization|networkpolicies\.networking)\.k8s\.io$/;

type Grant = KubeObject<V1NetworkPolicySpec> & Pick<V1RoleBinding, 'subjects'>;

const isGrant = ({ type, inferred }: Change): boolean => Boolean(inferred) && GRANT.test(type.resource);

/**
 * Finds the orphans that a binding or a NetworkPolicy gives rights to. If one of them is kept, those have to stay too.
 * A wanted workload does not count: the release gives it rights of its own, and a surplus one should go.
 * `candidates` are all that the step has found left over, whether or not a guard keeps them.
 */
export async function findGrantees(
  reader: Reader,
  searchIn: (namespace: string) => Search,
  deletions: Change[],
  candidates: Change[],
): Promise<Near<User>[]> {
  const grants = deletions.filter(isGrant);
  const runners = candidates.filter(({ type }) => [...POD_SOURCES, 'serviceaccounts'].includes(type.resource));
  if (grants.length === 0 || runners.length === 0) return [];
  const uids = new Set(runners.map(({ object }) => object.metadata.uid));
  const accounts = runners.flatMap(({ type, object }) => (type.resource === 'serviceaccounts' ? object.metadata : []));
  const isOrphanedAccount = (namespace: string | undefined, name: string): boolean =>
    accounts.some((it) => it.namespace === namespace && it.name === name);
  const namespaces = new Set(runners.flatMap(({ object }) => object.metadata.namespace ?? []));
  const sources: Active[] = [];
  for (const namespace of namespaces) sources.push(...(await activeAmong(searchIn(namespace), POD_SOURCES)));

  const isOrphan = ({ ancestry }: Active): boolean => ancestry.some((uid) => uids.has(uid));
  function granteesOf({ metadata, subjects = [], spec }: Grant): Active[] {
    // A policy for all of a namespace's pods is not any one workload's.
    const selector = formatLabelSelector(spec?.podSelector);
    if (selector) {
      const matches = labelMatcher(selector);
      return sources.filter((it) => it.ref.namespace === metadata.namespace && matches(it.podLabels) && isOrphan(it));
    }
    return subjects
      .filter(({ kind }) => kind === 'ServiceAccount')
      .flatMap(({ name, namespace = metadata.namespace }) =>
        sources
          .filter((it) => it.ref.namespace === namespace && it.references.includes(`serviceaccounts/${name}`))
          .filter((it) => isOrphanedAccount(namespace, name) || isOrphan(it)),
      );
  }
  const found = await concurrently(grants, async (change) => {
    const grant = await reader.get<Grant>(addressOf(change.type, change.object));
    const grantees = grant ? granteesOf(grant) : [];
    return grantees.map(({ ref, lineage }) => ({ change, why: `${describe(ref)} runs with its rights`, lineage }));
  });
  return found.flat();
}

export const POLICY_TYPES = ['validatingadmissionpolicies', 'validatingadmissionpolicybindings'].map(
  (plural) => `${plural}.admissionregistration.k8s.io`,
);

type PolicyObject = KubeObject<{ paramKind?: V1ParamKind; policyName?: string; paramRef?: V1ParamRef }>;

const mayBeParameters = ({ type }: Change): boolean => type.resource === 'configmaps' || !findBuiltIn(type.resource);

/** The policies or bindings that have parameters. None if the type is not served, or the account may not list it. */
async function listWithParameters(reader: Reader, resource: string) {
  const { group, kind } = builtIn(resource);
  const type = (await reader.may({ verb: 'list', resource })) && (await reader.typeOfKind(group, kind));
  if (!type) return [];
  const pick = (object: PolicyObject) => {
    const { paramKind, paramRef } = object.spec ?? {};
    return paramKind || paramRef ? { ...object.spec, ref: refOf(type, object), uid: object.metadata.uid } : undefined;
  };
  return (await reader.list(type, {}, pick).catch(unlessForbidden)) ?? [];
}

/** A reference with no namespace looks in that of each request, so it may select an object in any. */
function isSelected({ name, namespace, selector }: V1ParamRef, { metadata }: KubeObject): boolean {
  if (namespace && namespace !== metadata.namespace) return false;
  return name ? name === metadata.name : labelMatcher(formatLabelSelector(selector))(metadata.labels);
}

/** Finds the admission policies that read an object as their parameters. Without it they deny, or stop checking. */
export async function findPolicies(reader: Reader, changes: Change[]): Promise<Near<User>[]> {
  const candidates = changes.filter(mayBeParameters);
  const [policyType = '', bindingType = ''] = POLICY_TYPES;
  const bindings = candidates.length > 0 ? await listWithParameters(reader, bindingType) : [];
  const policies = bindings.length > 0 ? await listWithParameters(reader, policyType) : [];
  return bindings.flatMap(({ ref, uid, paramRef, policyName }) => {
    const policy = policies.find((it) => it.ref.name === policyName);
    if (!policy || !paramRef) return [];
    const { apiVersion, kind } = policy.paramKind ?? {};
    const user = { why: `${describe(ref)} has it as its parameters`, lineage: [uid, policy.uid], calls: true };
    return candidates
      .filter(({ type }) => type.group === groupOf(apiVersion) && type.kind === kind)
      .flatMap((change) => (isSelected(paramRef, change.object) ? { ...user, change } : []));
  });
}
