// Finds the orphans that run with the rights of a binding. If one of them is kept, its rights have to stay too.
// A wanted workload does not count: the release gives it bindings of its own, and a surplus one should go.

import type { V1RoleBinding } from '@kubernetes/client-node';
import type { Change } from '../../change/change.ts';
import type { User } from '../../change/neighbours.ts';
import { POD_SOURCES } from '../../kinds/references.ts';
import { addressOf, type Reader } from '../../kube/client.ts';
import { concurrently } from '../../kube/concurrently.ts';
import { describe, type KubeObject } from '../../kube/objects.ts';
import { type Active, activeAmong, type Search } from './users.ts';

const isBinding = ({ type, inferred }: Change): boolean =>
  Boolean(inferred) && /^(cluster)?rolebindings\.rbac\.authorization\.k8s\.io$/.test(type.resource);

/** `candidates` are all that the step has found left over, whether or not a guard keeps them. */
export async function findGrantees(
  reader: Reader,
  searchIn: (namespace: string) => Search,
  deletions: Change[],
  candidates: Change[],
): Promise<[Change, User][]> {
  const bindings = deletions.filter(isBinding);
  const runners = candidates.filter(({ type }) => [...POD_SOURCES, 'serviceaccounts'].includes(type.resource));
  if (bindings.length === 0 || runners.length === 0) return [];
  const uids = new Set(runners.map(({ object }) => object.metadata.uid));
  const accounts = new Set(
    runners.flatMap(({ type, object: { metadata } }) =>
      type.resource === 'serviceaccounts' ? `${metadata.namespace}/${metadata.name}` : [],
    ),
  );
  const namespaces = new Set(runners.flatMap(({ object }) => object.metadata.namespace ?? []));
  const sources: Active[] = [];
  for (const namespace of namespaces) sources.push(...(await activeAmong(searchIn(namespace), POD_SOURCES)));

  const found = await concurrently(bindings, async (change) => {
    const binding = await reader.get<KubeObject & Pick<V1RoleBinding, 'subjects'>>(
      addressOf(change.type, change.object),
    );
    const subjects = (binding?.subjects ?? []).filter(({ kind }) => kind === 'ServiceAccount');
    return subjects.flatMap(({ name, namespace = change.object.metadata.namespace }) =>
      sources
        .filter(({ ref, references }) => ref.namespace === namespace && references.includes(`serviceaccounts/${name}`))
        .filter(({ lineage }) => accounts.has(`${namespace}/${name}`) || lineage.some((uid) => uids.has(uid)))
        .map(({ ref, lineage }): [Change, User] => [change, { why: `${describe(ref)} runs with its rights`, lineage }]),
    );
  });
  return found.flat();
}
