// The objects that the chart makes for a Job or a watcher (its "parts"), and their removal by that Job or watcher. Helm
// would leave them when it is cancelled or cannot create a later hook, and never removes those of the rollout Job.
//
// An account cannot delete both its role and its binding, so the garbage collector removes most of them. In the home
// namespace one part owns the rest: a watcher's ReplicaSet, or a Job's Role. Elsewhere each role owns its binding.
import type { V1JobSpec, V1JobStatus } from '@kubernetes/client-node';
import * as v from 'valibot';
import { sleep } from '../kube/api.ts';
import { builtIn } from '../kube/built-in.ts';
import type { Client } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { apiVersionOf, type KubeObject } from '../kube/objects.ts';
import type { Address } from '../kube/paths.ts';
import { hasStatus, isConflict, unlessAbsent, unlessForbidden } from '../kube/status.ts';
import { conditionOf, type Observed } from '../resources/conditions.ts';

export type Part = Address & { object: KubeObject };

/** The list that the chart's `_own-objects.tpl` writes. */
export const partsSchema = v.pipe(
  v.array(v.object({ resource: v.string(), namespace: v.optional(v.string()), name: v.string() })),
  v.mapItems(({ resource, namespace, name }): Address => ({ type: builtIn(resource), namespace, name })),
);

/** Outside the home namespace a 403 means that the part has gone, since a role gives the permission to read itself. */
export async function findParts(client: Client, home: string, addresses: Address[]): Promise<Part[]> {
  const found = await concurrently(addresses, async (address): Promise<Part[]> => {
    const read = client.get(address, { metadataOnly: true });
    const object = await (address.namespace === home ? read : read.catch(unlessForbidden));
    return object ? [{ ...address, object }] : [];
  });
  return found.flat();
}

/** Always in the part's own namespace: with an owner elsewhere, it would be collected at once. */
function ownerOf(part: Part, parts: Part[], home: string): Part | undefined {
  const beside = (kind: string): Part | undefined =>
    parts.find(({ namespace, type }) => namespace === part.namespace && type.kind === kind);
  const owner =
    part.namespace === home ? (beside('ReplicaSet') ?? beside('Role')) : beside(part.type.kind.replace(/Binding$/, ''));
  return owner === part ? undefined : owner;
}

export async function setOwners(client: Client, home: string, parts: Part[]): Promise<void> {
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

/** Deletes one part after another, lowest `rank` first. */
export async function deleteInOrder(client: Client, parts: Part[], rank: (part: Part) => number): Promise<void> {
  for (const part of parts.toSorted((a, b) => rank(a) - rank(b)))
    await client.delete(part, part.object.metadata).catch(unlessAbsent);
}

/** Deletes the owners. The one in the home namespace goes last, since it takes the account with it. */
export async function removeParts(client: Client, home: string, parts: Part[]): Promise<void> {
  await setOwners(client, home, parts);
  const owners = parts.filter((part) => !ownerOf(part, parts, home));
  await deleteInOrder(client, owners, ({ namespace }) => Number(namespace === home));
}

const ownSchema = v.object({ namespace: v.string(), job: v.string(), parts: partsSchema });

/** What the chart has made for the Job that this process is in. */
type OwnObjects = v.InferOutput<typeof ownSchema>;

export const parseOwnObjects = (json: string): OwnObjects => v.parse(ownSchema, JSON.parse(json));

/**
 * How the pod ends. After a `final` exit code the Job starts no other pod. A `retryable` one counts against its
 * backoffLimit. An `interrupted` pod may have been evicted, which does not count.
 */
export type Exit = 'final' | 'retryable' | 'interrupted';

type LiveJob = KubeObject<V1JobSpec, V1JobStatus>;

const PAUSE_MS = 500;

const getJob = (client: Client, { namespace, job }: OwnObjects): Promise<LiveJob | undefined> =>
  client.get<LiveJob>({ type: builtIn('jobs.batch'), namespace, name: job });

/**
 * The UIDs of the Job and its parts, to be read when the run starts: a retry makes new objects of the same names, which
 * this run must leave alone. The roles may not be in effect yet, so it tries until it sees them all or `ended` is true.
 */
export async function identify(client: Client, own: OwnObjects, ended: () => boolean): Promise<Set<string>> {
  const uids = new Map<string, string>();
  for (; ; await sleep(PAUSE_MS, client.signal)) {
    try {
      const [job, parts] = await Promise.all([getJob(client, own), findParts(client, own.namespace, own.parts)]);
      if (job && !uids.has('')) uids.set('', job.metadata.uid);
      for (const { type, namespace, object } of parts) {
        const key = `${type.resource} ${namespace}`;
        if (!uids.has(key)) uids.set(key, object.metadata.uid);
      }
    } catch (error) {
      if (ended()) throw error;
    }
    if (uids.size > own.parts.length || ended()) return new Set(uids.values());
  }
}

function startsAnotherPod(job: LiveJob, exit: Exit): boolean {
  const isFailing = ['Failed', 'FailureTarget'].some((type) => conditionOf(job as Observed, type)?.status === 'True');
  if (isFailing || job.metadata.deletionTimestamp) return false;
  const { failed = 0, uncountedTerminatedPods } = job.status ?? {};
  const earlier = failed + (uncountedTerminatedPods?.failed?.length ?? 0);
  return exit === 'interrupted' || earlier < (job.spec?.backoffLimit ?? 0);
}

/** Removes the parts that `identify` saw, unless the Job's next pod needs them. */
export async function giveUpRights(client: Client, own: OwnObjects, uids: Set<string>, exit: Exit): Promise<void> {
  try {
    const job = exit === 'final' ? undefined : await getJob(client, own);
    if (job && (!uids.has(job.metadata.uid) || startsAnotherPod(job, exit))) return;
    const parts = await findParts(client, own.namespace, own.parts);
    const identified = parts.filter(({ object }) => uids.has(object.metadata.uid));
    await removeParts(client, own.namespace, identified);
  } catch (error) {
    if (isConflict(error)) return giveUpRights(client, own, uids, exit);
    // The deployer has removed them first.
    if (!hasStatus(error, 401, 403)) throw error;
  }
}
