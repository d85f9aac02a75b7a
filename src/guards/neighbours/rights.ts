// Finds the orphans that a binding or a NetworkPolicy gives rights to. If one of them is kept, those have to stay too.
// A wanted workload does not count: the release gives it rights of its own, and a surplus one should go.

import type { V1NetworkPolicySpec, V1RoleBinding } from '@kubernetes/client-node';
import type { Change } from '../../change/change.ts';
import type { User } from '../../change/neighbours.ts';
import { addressOf, type Reader } from '../../kube/client.ts';
import { concurrently } from '../../kube/concurrently.ts';
import { describe, type KubeObject } from '../../kube/objects.ts';
import { formatLabelSelector } from '../../resources/own-pods.ts';
import { POD_SOURCES } from '../../resources/references.ts';
import { labelMatcher } from '../../util/selector.ts';
import { type Active, activeAmong, type Search } from './users.ts';

const GRANT = /^((cluster)?rolebindings\.rbac\.authorization|networkpolicies\.networking)\.k8s\.io$/;

type Grant = KubeObject<V1NetworkPolicySpec> & Pick<V1RoleBinding, 'subjects'>;

const isGrant = ({ type, inferred }: Change): boolean => Boolean(inferred) && GRANT.test(type.resource);

/** `candidates` are all that the step has found left over, whether or not a guard keeps them. */
export async function findGrantees(
  reader: Reader,
  searchIn: (namespace: string) => Search,
  deletions: Change[],
  candidates: Change[],
): Promise<[Change, User][]> {
  const grants = deletions.filter(isGrant);
  const runners = candidates.filter(({ type }) => [...POD_SOURCES, 'serviceaccounts'].includes(type.resource));
  if (grants.length === 0 || runners.length === 0) return [];
  const uids = new Set(runners.map(({ object }) => object.metadata.uid));
  const accounts = new Set(
    runners.flatMap(({ type, object: { metadata } }) =>
      type.resource === 'serviceaccounts' ? `${metadata.namespace}/${metadata.name}` : [],
    ),
  );
  const namespaces = new Set(runners.flatMap(({ object }) => object.metadata.namespace ?? []));
  const sources: Active[] = [];
  for (const namespace of namespaces) sources.push(...(await activeAmong(searchIn(namespace), POD_SOURCES)));

  const isOrphan = ({ lineage }: Active): boolean => lineage.some((uid) => uids.has(uid));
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
          .filter(
            ({ ref, references }) => ref.namespace === namespace && references.includes(`serviceaccounts/${name}`),
          )
          .filter((it) => accounts.has(`${namespace}/${name}`) || isOrphan(it)),
      );
  }
  const found = await concurrently(grants, async (change) => {
    const grant = await reader.get<Grant>(addressOf(change.type, change.object));
    return (grant ? granteesOf(grant) : []).map(({ ref, lineage }): [Change, User] => [
      change,
      { why: `${describe(ref)} runs with its rights`, lineage },
    ]);
  });
  return found.flat();
}
