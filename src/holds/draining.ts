// Getting held workloads from a count of zero to no pods.

import { pendingOf, resultOf, slim } from '../change/builders.ts';
import type { Change, PendingResource } from '../change/change.ts';
import type { ObjectResult } from '../change/report.ts';
import { builtIn } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { keepMarkOn } from '../ownership/keep-marks.ts';
import { inProgress } from '../resources/conditions.ts';
import { ownPods, type PodOwner } from '../resources/own-pods.ts';
import { overdueMs, type Pod, troubleWith, whyOverdue } from '../resources/pod.ts';
import { podsOfSets, shrinkingStopsAt, unremovable } from '../resources/stuck-pods.ts';
import { listSome } from '../util/text.ts';
import type { Workload } from './workloads.ts';

/** An ordered StatefulSet that Kubernetes will not bring to zero. */
export interface Jam {
  workload: Workload;
  /** The deletion that is due now. The pods go in the set's own order, so there is none until its turn comes. */
  deletion?: Change;
  /** All the deletions that it will take, as a dry run reports them. */
  foreseen?: ObjectResult[];
  /** Why the step cannot clear it, and the way out. */
  obstacle?: string;
  /** Why it waits on a pod that was deleted already. That pod's containers may have ended, and it still holds up the rest. */
  delay?: string;
}

const PODS = builtIn('pods');

/** What each workload still has running, in words. */
export async function podsLeft(
  reader: Reader,
  namespace: string | undefined,
  workloads: PodOwner[],
): Promise<PendingResource[]> {
  const pods = await ownPods(reader, { namespace, metadataOnly: true }, workloads, (pod) => ({
    name: `${pod.metadata.name}${pod.metadata.deletionTimestamp ? ' (terminating)' : ''}`,
    trouble: overdueMs(pod, reader.now()) > 0 ? `${pod.metadata.name}: ${whyOverdue(pod)}` : undefined,
  }));
  return [...pods].map(([workload, own]) => {
    const trouble = own.find((it) => it.trouble)?.trouble;
    const why = `its pods are left: ${listSome(own.map(({ name }) => name))}${trouble ? `. ${trouble}` : ''}`;
    return pendingOf(workload, 'pods-remain', inProgress(why));
  });
}

/** It needs no backup: the scale-down was going to end it anyway, and the set makes it again. */
const deletionOf = (pod: Pod): Change => ({
  type: PODS,
  object: slim(pod),
  found: { byName: true },
  op: 'delete',
  write: { verb: 'delete' },
  outcome: 'deleted',
  reason: 'stuck',
  message: `not Ready${troubleWith(pod)}, so its StatefulSet would not remove it`,
});

async function obstacleTo(reader: Reader, pods: Pod[], wanted: boolean | undefined): Promise<string | undefined> {
  const names = pods.map(({ metadata }) => metadata.name);
  const cause = `an ordered StatefulSet does not shrink past several pods that are not Ready, so Kubernetes will not remove ${listSome(names)}`;
  const marked = pods.find((pod) => keepMarkOn(pod, { ownOnly: true }));
  if (marked) return `${cause}, and ${marked.metadata.name} is marked chartsweep/keep. Remove the mark`;
  const access = { resource: 'pods', verb: 'delete', namespace: pods[0]?.metadata.namespace, name: names[0] } as const;
  if (wanted ?? (await reader.may(access))) return undefined;
  return `${cause}, and this step may not delete pods. Add "deleteStuckPods: true" to it, which derives the permission`;
}

/** `wanted` is the step's `deleteStuckPods`. Pods are read only for a set whose status counts an unready one among several. */
export async function findJams(
  reader: Reader,
  namespace: string | undefined,
  workloads: Workload[],
  wanted: boolean | undefined,
): Promise<Jam[]> {
  const suspects = workloads.filter(({ mayJam }) => mayJam);
  const podsOf = await podsOfSets(
    reader,
    namespace,
    suspects.map(({ object }) => object),
  );
  const jams: Jam[] = [];
  for (const workload of suspects) {
    const pods = podsOf.get(workload.object.metadata.uid) ?? [];
    const stuck = unremovable(pods, reader.now());
    const overdue = pods.find((pod) => overdueMs(pod, reader.now()) > 0);
    if (overdue && pods.length > 1)
      jams.push({ workload, delay: `it waits for ${overdue.metadata.name}: ${whyOverdue(overdue)}` });
    if (stuck.length === 0) continue;
    const obstacle = await obstacleTo(reader, stuck, wanted);
    // Until the controller has seen the 0, it would make the pod again.
    const next =
      !obstacle && workload.replicas === 0 && !workload.stale ? shrinkingStopsAt(pods, reader.now()) : undefined;
    const foreseen = obstacle ? [] : stuck.map(deletionOf).map((it) => resultOf(it, it.outcome, it.reason, it.message));
    jams.push({ workload, obstacle, deletion: next && deletionOf(next), foreseen });
  }
  return jams;
}
