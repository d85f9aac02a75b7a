// Reads what can be scaled: its count, who set it, and its pods.

import { slim } from '../change/builders.ts';
import type { Target } from '../change/change.ts';
import { type Selected, select } from '../change/select.ts';
import { findBuiltIn } from '../kube/built-in.ts';
import { addressOf, type Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { FIELD_MANAGER, type KubeObject, type ManagedFields, nameManagers, ownersOfField } from '../kube/objects.ts';
import type { Grant } from '../rbac/permissions.ts';
import { type Observed, type ResourceStatus, staleness } from '../resources/conditions.ts';
import { type PodOwner, podSelectorOf } from '../resources/own-pods.ts';
import type { Scope } from '../resources/scope.ts';
import type { Selection } from '../resources/selection.ts';
import { mayJam } from '../resources/stuck-pods.ts';
import { missingPods, readinessOf, unreadyAtScale } from '../resources/workloads.ts';
import { Refusal } from '../util/errors.ts';

export interface Workload extends Target, PodOwner {
  replicas: number;
  /** The field managers, other than ours, that own the count. */
  setBy: ManagedFields[];
  /** The count in the manifest that kubectl or Argo CD last applied. */
  applied?: KubeObject;
  unready?: ResourceStatus;
  /** Its controller has not seen its count yet. */
  stale?: boolean;
  /** It may have pods that Kubernetes will not remove. */
  mayJam?: boolean;
}

/** A custom resource's readiness is judged once its count is known. */
type Unscaled = Workload & { readiness?: Observed };

type Scale = KubeObject<{ replicas?: number }, { replicas?: number; selector?: string }>;

/** A Deployment owns its pods through these. Without it, their labels and their owner's name must do. */
export const POD_OWNER_PERMISSION: Grant = { of: ['replicasets.apps'], verbs: ['list'], optional: true };

/** For a custom resource whose status does not count its ready pods. Only a step with `resources` can meet one. */
export const READY_PODS_PERMISSION: Grant = { of: ['pods'], verbs: ['list'], if: ['resources'], optional: true };

export const otherOwners = (object: KubeObject): ManagedFields[] =>
  ownersOfField(object, 'spec', 'replicas').filter(({ manager }) => manager !== FIELD_MANAGER);

/** Kubernetes records no manager when a count that nobody owns is raised through `/scale`. */
export function whoScaled({ setBy }: Workload): string {
  return setBy.length ? nameManagers(setBy) : 'a user of /scale, such as an autoscaler or "kubectl scale"';
}

/** The manifest that kubectl or Argo CD last applied on the client. */
export function lastApplied({ metadata }: KubeObject): KubeObject | undefined {
  const text = metadata.annotations?.['kubectl.kubernetes.io/last-applied-configuration'];
  try {
    return (text && JSON.parse(text)) || undefined;
  } catch {
    return undefined;
  }
}

function appliedCount(object: KubeObject): KubeObject | undefined {
  const applied = lastApplied(object) as Observed | undefined;
  return applied && ({ spec: { replicas: applied.spec?.replicas } } as KubeObject);
}

function workloadOf(target: Target & { object: Observed }): Unscaled {
  const { type, object } = target;
  if (!type.scalable)
    throw new Refusal('not-scalable', `${type.resource} has no scale subresource. Take it out of "resources".`);
  const stale = staleness(object, object.status?.observedGeneration);
  return {
    ...target,
    // A hold records every label, for `restore` to select by.
    object: slim(object, object.metadata.labels),
    replicas: object.spec?.replicas ?? 0,
    setBy: otherOwners(object).map(({ manager }) => ({ manager })),
    applied: appliedCount(object),
    podSelector: podSelectorOf(type, object),
    stale: Boolean(stale),
    mayJam: mayJam(type, object),
    ...(findBuiltIn(type.resource) ? { unready: stale ?? missingPods(object) } : { readiness: readinessOf(object) }),
  };
}

/** A custom resource may keep its count anywhere, so its scale subresource is asked. */
async function withScale(reader: Reader, { readiness, ...workload }: Unscaled): Promise<Workload[]> {
  if (!readiness) return [workload];
  const scale = await reader.get<Scale>(addressOf(workload.type, workload.object), { subresource: 'scale' });
  if (!scale) return [];
  const replicas = scale.spec?.replicas ?? 0;
  const scaled = { ...workload, replicas, setBy: otherOwners(scale), podSelector: scale.status?.selector };
  return [{ ...scaled, unready: await unreadyAtScale(reader, { ...scaled, object: readiness }, replicas) }];
}

export async function selectWorkloads(
  context: Pick<Scope, 'namespace'> & { reader: Reader },
  resources: string[],
  selection: Selection,
  only: (object: Observed) => boolean = () => true,
): Promise<Selected<Workload>> {
  const pick = (target: Target & { object: Observed }): Unscaled | undefined =>
    only(target.object) ? workloadOf(target) : undefined;
  const selected = await select(context, { resources, selection, pick });
  if (resources.every(findBuiltIn)) return selected;
  return { ...selected, picked: (await concurrently(selected.picked, (it) => withScale(context.reader, it))).flat() };
}
