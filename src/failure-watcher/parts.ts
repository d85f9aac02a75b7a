// The objects that the chart makes for a Job or a watcher, and their removal by that Job or watcher. An account cannot
// delete both its role and its binding, so Kubernetes is left to collect most of them. At home one part owns the rest:
// a watcher's ReplicaSet, or a Job's Role. Elsewhere each role owns its binding.
import * as v from 'valibot';
import { builtIn } from '../kube/built-in.ts';
import type { Client } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { apiVersionOf, type KubeObject } from '../kube/objects.ts';
import type { Address } from '../kube/paths.ts';
import { hasStatus } from '../kube/status.ts';

export type Part = Address & { object: KubeObject };

/** The list that the chart's `_parts.tpl` writes. */
export const partsSchema = v.pipe(
  v.array(v.object({ resource: v.string(), namespace: v.optional(v.string()), name: v.string() })),
  v.mapItems(({ resource, namespace, name }): Address => ({ type: builtIn(resource), namespace, name })),
);

/** Outside its namespace, the permission to see a role goes with that role. */
export async function findParts(client: Client, home: string, addresses: Address[]): Promise<Part[]> {
  const found = await concurrently(addresses, async (address): Promise<Part[]> => {
    const object = await client.get(address, { metadataOnly: true }).catch((error: unknown) => {
      if (address.namespace === home || !hasStatus(error, 403)) throw error;
    });
    return object ? [{ ...address, object }] : [];
  });
  return found.flat();
}

/** An owner in another namespace would have its dependents collected at once. */
function ownerOf<T extends Address>(part: T, parts: T[], home: string): T | undefined {
  const beside = (kind: string): T | undefined =>
    parts.find(({ namespace, type }) => namespace === part.namespace && type.kind === kind);
  const owner =
    part.namespace === home ? (beside('ReplicaSet') ?? beside('Role')) : beside(part.type.kind.replace(/Binding$/, ''));
  return owner === part ? undefined : owner;
}

export async function removePart(client: Client, part: Part): Promise<void> {
  await client.delete(part, part.object.metadata).catch((error: unknown) => {
    if (!hasStatus(error, 404)) throw error;
  });
}

/** Gives each part its owner. */
export async function adoptParts(client: Client, home: string, parts: Part[]): Promise<void> {
  await concurrently(parts, async (part) => {
    const owner = ownerOf(part, parts, home);
    const { metadata } = part.object;
    if (!owner || metadata.ownerReferences?.some(({ uid }) => uid === owner.object.metadata.uid)) return;
    const { type, name, object } = owner;
    // `blockOwnerDeletion` would need a permission on the owner's finalizers.
    const ownerReferences = [{ apiVersion: apiVersionOf(type), kind: type.kind, name, uid: object.metadata.uid }];
    await client.patch(part, metadata, { metadata: { ownerReferences } });
  });
}

/** Deletes the owners among adopted parts. The one at home goes last, since it takes the account with it. */
export async function removeParts(client: Client, home: string, parts: Part[]): Promise<void> {
  const owners = parts.filter((part) => !ownerOf(part, parts, home));
  for (const part of owners.filter(({ namespace }) => namespace !== home)) await removePart(client, part);
  for (const part of owners.filter(({ namespace }) => namespace === home)) await removePart(client, part);
}
