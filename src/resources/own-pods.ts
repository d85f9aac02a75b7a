// Which pods are a workload's own. A pod is, when its owner references lead to the workload's UID.

import type { V1LabelSelector, V1OwnerReference } from '@kubernetes/client-node';
import { builtIn, DEPLOYMENTS, findBuiltIn } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { groupBy } from '../kube/concurrently.ts';
import { controllerOf, groupOf, type KubeObject, type ResourceType } from '../kube/objects.ts';
import { unlessForbidden } from '../kube/status.ts';
import { labelMatcher } from '../util/selector.ts';
import type { Pod } from './pod.ts';

export interface PodOwner {
  type: ResourceType;
  object: KubeObject;
  /** The labels of its pods. Other workloads' pods may have them too. */
  podSelector?: string;
}

/** A pod that may be a workload's, through an owner in between, such as a ReplicaSet. */
interface Candidate<W, R> {
  /** What the caller keeps of the pod. */
  kept: R;
  /** The workload that it is known to belong to. */
  workload?: W;
  /** The next owner to look at. */
  owner?: V1OwnerReference;
  /** The workloads whose selector it matches. */
  selecting: W[];
  /** The name of the Deployment that would have made its ReplicaSet. */
  parentName?: string;
}

/** How many owners above a pod are followed: a ReplicaSet, its Deployment and an operator's object, and one more. */
const MOST_OWNERS = 4;

const isCustom = ({ type }: PodOwner): boolean => !findBuiltIn(type.resource);

/** In kubectl's syntax. Undefined for one that selects everything. */
export function formatLabelSelector(selector: V1LabelSelector | undefined): string | undefined {
  const equalities = Object.entries(selector?.matchLabels ?? {}).map(([key, value]) => `${key}=${value}`);
  const expressions = (selector?.matchExpressions ?? []).flatMap(({ key, operator, values = [] }) => {
    const terms = {
      In: `${key} in (${values})`,
      NotIn: `${key} notin (${values})`,
      Exists: key,
      DoesNotExist: `!${key}`,
    };
    return terms[operator as keyof typeof terms] ?? [];
  });
  return [...equalities, ...expressions].join() || undefined;
}

/** A Deployment's selector. Kubernetes' other workloads own their pods directly, and need none. */
export function podSelectorOf({ resource }: ResourceType, { spec }: KubeObject): string | undefined {
  return resource === DEPLOYMENTS ? formatLabelSelector((spec as { selector?: V1LabelSelector })?.selector) : undefined;
}

/** The owner references of the objects with these UIDs, by UID. */
async function ownersAbove(
  reader: Reader,
  namespace: string | undefined,
  { apiVersion, kind }: V1OwnerReference,
  uids: Set<string>,
): Promise<Map<string, V1OwnerReference[]>> {
  const type = await reader.typeOfKind(groupOf(apiVersion), kind);
  const pick = ({ metadata: { uid, ownerReferences = [] } }: KubeObject) =>
    uids.has(uid) ? ([uid, ownerReferences] as const) : undefined;
  return new Map(type && (await reader.list(type, { namespace, metadataOnly: true }, pick).catch(unlessForbidden)));
}

/**
 * For a pod whose owner has gone or may not be read. It may well be the workload's, and still be writing, so the
 * selector decides. Deployments' selectors often overlap, so for them the ReplicaSet's name must fit too.
 */
function likeliestOwner<W extends PodOwner>({ selecting, parentName }: Candidate<W, unknown>): W | undefined {
  return selecting.find((it) => it.podSelector && (isCustom(it) || it.object.metadata.name === parentName));
}

function parentNameOf({ metadata: { labels } }: KubeObject, owner: V1OwnerReference): string | undefined {
  const suffix = `-${labels?.['pod-template-hash']}`;
  return owner.name.endsWith(suffix) ? owner.name.slice(0, -suffix.length) : undefined;
}

/** What `keep` makes of each workload's pods that have not ended. */
export async function ownPods<W extends PodOwner, R>(
  reader: Reader,
  { namespace, metadataOnly }: { namespace?: string; metadataOnly?: boolean },
  workloads: W[],
  keep: (pod: Pod) => R,
): Promise<Map<W, R[]>> {
  const byUid = new Map(workloads.map((it) => [it.object.metadata.uid, it]));
  const ownerAmong = (owners: V1OwnerReference[] = []): W | undefined =>
    owners.map(({ uid }) => byUid.get(uid)).find(Boolean);
  const indirect = groupBy(
    workloads
      .filter((it) => it.type.resource === DEPLOYMENTS || isCustom(it))
      .map((workload) => ({ workload, matches: labelMatcher(workload.podSelector || undefined) })),
    ({ workload }) => workload.object.metadata.namespace,
  );

  const options = { namespace, metadataOnly, fields: 'status.phase!=Succeeded,status.phase!=Failed' };
  const candidates = await reader.list(builtIn('pods'), options, (pod: Pod): Candidate<W, R> | undefined => {
    const workload = ownerAmong(pod.metadata.ownerReferences);
    if (workload) return { kept: keep(pod), workload, selecting: [] };
    const owner = controllerOf(pod);
    // A Job's pod ends by itself, and not with a count.
    if (!owner || owner.kind === 'Job') return undefined;
    const near = [...(indirect.get(pod.metadata.namespace) ?? []), ...(indirect.get(undefined) ?? [])];
    const selecting = near.flatMap(({ workload, matches }) =>
      (isCustom(workload) || owner.kind === 'ReplicaSet') && matches(pod.metadata.labels) ? workload : [],
    );
    // A custom resource's selector may cover only one of its ReplicaSets, as a blue-green Rollout's does.
    const mayBeOwned = owner.kind === 'ReplicaSet' && near.some(({ workload }) => isCustom(workload));
    if (selecting.length === 0 && !mayBeOwned) return undefined;
    return { kept: keep(pod), owner, selecting, parentName: parentNameOf(pod, owner) };
  });

  for (let level = 0; level < MOST_OWNERS; level++) {
    const open = candidates.filter(({ owner }) => owner);
    for (const group of groupBy(open, ({ owner }) => `${owner?.apiVersion}/${owner?.kind}`).values()) {
      const uids = new Set(group.flatMap(({ owner }) => owner?.uid ?? []));
      const above = await ownersAbove(reader, namespace, group[0].owner as V1OwnerReference, uids);
      for (const candidate of group) {
        const owners = above.get(candidate.owner?.uid ?? '');
        candidate.workload = owners ? ownerAmong(owners) : likeliestOwner(candidate);
        const goesOn = !candidate.workload && candidate.selecting.some(isCustom);
        candidate.owner = goesOn ? (owners?.find(({ controller }) => controller) ?? owners?.[0]) : undefined;
      }
    }
  }
  const own = [...groupBy(candidates, ({ workload }) => workload)];
  return new Map(own.flatMap(([workload, pods]) => (workload ? [[workload, pods.map(({ kept }) => kept)]] : [])));
}
