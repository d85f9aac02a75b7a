// When a custom resource is ready. Nothing is known of its type, so it is read by the common conventions.

import type { Reader } from '../kube/client.ts';
import { unlessForbidden } from '../kube/status.ts';
import {
  conditionOf,
  failed,
  inProgress,
  inWords,
  messageIn,
  missingCondition,
  type Observed,
  type ResourceStatus,
  staleness,
  trueCondition,
} from './conditions.ts';
import { ownPods, type PodOwner } from './own-pods.ts';
import { isServing } from './pod.ts';
import { short } from './workloads.ts';

/** What kstatus reads in any object: a status that is out of date, `Stalled`, and `Reconciling`. */
function unsettled(object: Observed): ResourceStatus | undefined {
  const stale = staleness(object, object.status?.observedGeneration);
  const condition = trueCondition(object, 'Stalled', 'Reconciling');
  if (stale || !condition) return stale;
  const status = trueCondition(object, 'Stalled') ? 'Failed' : 'InProgress';
  return staleness(object, condition.observedGeneration) ?? { status, message: inWords(condition, object) };
}

/** Undefined when the status has no such count. Many types leave it out at zero, and others never have it. */
function readyCountOf({ status }: Observed): number | undefined {
  return [status?.readyReplicas, status?.availableReplicas].find((count) => typeof count === 'number');
}

/** kstatus calls an object that reports nothing ready. Here it is not, since its controller may not have seen it. */
export function unreadyCustom(object: Observed): ResourceStatus | undefined {
  const [want, have] = [object.spec?.replicas, readyCountOf(object)];
  const counted = !conditionOf(object, 'Ready') && typeof want === 'number' && have !== undefined;
  return unsettled(object) ?? (counted ? short(have, want, 'ready') : missingCondition(object, 'Ready'));
}

export const ARGO_ROLLOUTS = 'rollouts.argoproj.io';

/** Argo's Rollout has no `Ready` condition, and its counts stay full on the stable revision while an update fails. */
export function unreadyRollout(object: Observed): ResourceStatus | undefined {
  const { phase, observedGeneration = 0, abort } = object.status ?? {};
  // It gives the generation as text.
  const stale = staleness(object, Number(observedGeneration));
  if (stale || phase === 'Healthy') return stale;
  if (!phase) return inProgress('it has no phase');
  // One that is Degraded by a missed deadline may still recover.
  return abort ? failed(`it is ${phase}, and its update was aborted`) : inProgress(`it is ${phase}`);
}

/** Only the fields that `unreadyAtScale` looks at, so that many objects fit in memory. */
export function readinessOf(object: Observed): Observed {
  const { name, namespace, uid, resourceVersion, generation } = object.metadata;
  const { observedGeneration, replicas, phase } = object.status ?? {};
  const conditions = ['Ready', 'Stalled', 'Reconciling']
    .flatMap((type) => conditionOf(object, type) ?? [])
    .map((it) => ({ ...it, message: messageIn(it, object) }));
  return {
    metadata: { name, namespace, uid, resourceVersion, generation },
    status: object.status && { observedGeneration, replicas, phase, readyReplicas: readyCountOf(object), conditions },
  };
}

async function countReadyPods(reader: Reader, workload: PodOwner): Promise<number | undefined> {
  const { namespace } = workload.object.metadata;
  const pods = await ownPods(reader, { namespace }, [workload], isServing).catch(unlessForbidden);
  return pods?.get(workload)?.filter(Boolean).length;
}

/**
 * Whether a scalable custom resource has `want` ready pods: by its status, or else by its pods, or else by its `Ready`
 * condition. One with no status at all has no controller that reports, so there is nothing to wait for.
 */
export async function unreadyAtScale(
  reader: Reader,
  workload: PodOwner & { object: Observed },
  want: number,
): Promise<ResourceStatus | undefined> {
  const { object } = workload;
  if (!object.status) return undefined;
  const trouble = unsettled(object);
  if (trouble || want === 0) return trouble;
  if (workload.type.resource === ARGO_ROLLOUTS && object.status.phase === 'Degraded')
    return inProgress('it is Degraded');
  const have = readyCountOf(object) ?? (workload.podSelector ? await countReadyPods(reader, workload) : undefined);
  if (have !== undefined) return short(have, want, 'ready');
  // The condition may still be the one that it had at zero.
  if (conditionOf(object, 'Ready'))
    return short(object.status.replicas ?? want, want, 'made') ?? missingCondition(object, 'Ready');
  return inProgress(`0 of ${want} pods are known to be ready; if its type never reports that, set "wait: false"`);
}
