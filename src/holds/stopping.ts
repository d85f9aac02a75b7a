// Finds what is still running of the objects that a step has stopped, and clears the pods that Kubernetes will not remove.

import type { V1JobStatus } from '@kubernetes/client-node';
import { pendingOf, resultOf, slim } from '../change/builders.ts';
import type { Change, PendingResource, Target } from '../change/change.ts';
import { editsFor, pointerOf } from '../change/field-edits.ts';
import type { ObjectResult } from '../change/report.ts';
import { stillHas } from '../change/writes/set-fields.ts';
import { builtIn, POD_TYPE } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently, groupBy } from '../kube/concurrently.ts';
import { FIELD_MANAGER, nameManagers, ownersOfField } from '../kube/objects.ts';
import { isChartsweep, keepMarkOn } from '../ownership/keep-marks.ts';
import {
  conditionOf,
  failed,
  inProgress,
  type Observed,
  type ResourceStatus,
  staleness,
} from '../resources/conditions.ts';
import { ownPods, type PodOwner } from '../resources/own-pods.ts';
import { overdueMs, type Pod, troubleWith, whyOverdue } from '../resources/pod.ts';
import type { HoldSpec } from '../resources/scope.ts';
import { podsOfSets, shrinkingStopsAt, unremovable } from '../resources/stuck-pods.ts';
import { FIELD_STORE } from '../state/holds.ts';
import { listSome } from '../util/text.ts';
import { isPlain, type Setting, settingOf, valueInWords } from './fields.ts';
import { observe } from './observe.ts';
import { uidOf } from './steps.ts';
import type { Workload } from './workloads.ts';

/** An ordered StatefulSet that Kubernetes will not bring to zero. */
interface Jam {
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
  type: POD_TYPE,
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
  const sets = suspects.map(({ object }) => object);
  const podsOf = await podsOfSets(reader, namespace, sets);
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

type Job = Observed & { spec?: { suspend?: boolean }; status?: Pick<V1JobStatus, 'terminating'> };

/** A CronJob's status may not have its newest Job yet, and never has one that `kubectl create job --from` made. */
async function jobsLeft(reader: Reader, namespace: string | undefined, cronJobs: Target[]): Promise<PendingResource[]> {
  const byUid = new Map(cronJobs.map((it) => [uidOf(it), it]));
  const jobs = await reader.list(builtIn('jobs.batch'), { namespace }, (job: Job) => {
    const owner = job.metadata.ownerReferences?.map(({ uid }) => byUid.get(uid)).find(Boolean);
    const hasEnded = ['Complete', 'Failed'].some((type) => conditionOf(job, type)?.status === 'True');
    // The run would otherwise wait for its own end.
    if (!owner || (hasEnded && !job.status?.terminating) || isChartsweep(job)) return undefined;
    return { owner, name: `${job.metadata.name}${job.spec?.suspend ? ' (suspended)' : ''}` };
  });
  return [...groupBy(jobs, ({ owner }) => owner)].map(([owner, own]) =>
    pendingOf(owner, 'jobs-remain', inProgress(`its Jobs have not finished: ${listSome(own.map(({ name }) => name))}`)),
  );
}

async function daemonsLeft(reader: Reader, namespace: string | undefined, sets: Target[]): Promise<PendingResource[]> {
  // Until its controller has seen the change, it may still start a pod.
  const unseen = sets.flatMap((set) => {
    const stale = staleness(set.object, (set.object as Observed).status?.observedGeneration ?? 0);
    return stale ? pendingOf(set, 'pods-remain', stale) : [];
  });
  return unseen.length > 0 ? unseen : podsLeft(reader, namespace, sets);
}

function overriding({ object }: Target, { set }: Setting): ResourceStatus | undefined {
  const edits = editsFor(object, set);
  if ('nowhere' in edits) return failed(edits.nowhere);
  const [lost] = edits.filter((edit) => !stillHas(object, edit));
  if (!lost) return undefined;
  const managers = ownersOfField(object, ...lost.path).filter(({ manager }) => manager !== FIELD_MANAGER);
  const to = isPlain(lost.before) ? ` to ${valueInWords(lost.before)}` : '';
  return failed(`${pointerOf(lost)} was changed${to} by ${nameManagers(managers)}; stop or pause that first`);
}

/** Reads again what `done` holds by fields. `overridden` has those that someone has changed since. */
export async function stillHeld(
  reader: Reader,
  done: Change[],
  spec: HoldSpec,
): Promise<{ held: Target[]; gone: Change[]; overridden: PendingResource[] }> {
  const taken = done.flatMap((change) =>
    change.op === 'hold' && change.hold?.store.name === FIELD_STORE ? { ...change.hold, change } : [],
  );
  const sightings = await observe(reader, [...new Map(taken.map((it) => [it.hold.uid, it])).values()]);
  const unread = sightings.find(({ error }) => error);
  if (unread) throw unread.error;
  const held = sightings.flatMap(({ hold, live }) => (live?.object.metadata.uid === hold.uid ? live : []));
  return {
    held,
    gone: sightings.flatMap(({ hold, live, change }) => (live?.object.metadata.uid === hold.uid ? [] : change)),
    overridden: held.flatMap((target) => {
      const unmet = overriding(target, settingOf(spec, target));
      return unmet ? pendingOf(target, 'overridden', unmet) : [];
    }),
  };
}

/** What is still running of the CronJobs and DaemonSets that these changes hold. */
export async function stillRunning(
  reader: Reader,
  namespace: string | undefined,
  done: Change[],
): Promise<PendingResource[]> {
  const { held, overridden } = await stillHeld(reader, done, {});
  if (overridden.length > 0) return overridden;
  const byKind = groupBy(held, ({ type }) => (type.kind === 'CronJob' ? jobsLeft : daemonsLeft));
  return (await concurrently(byKind, ([findLeft, own]) => findLeft(reader, namespace, own))).flat();
}
