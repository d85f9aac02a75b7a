// How CronJobs and DaemonSets, which have no replica count, are stopped: by a field, and a wait.

import type { V1JobStatus } from '@kubernetes/client-node';
import { pendingOf } from '../change/builders.ts';
import type { Change, PendingResource, Target } from '../change/change.ts';
import { editsFor } from '../change/field-edits.ts';
import { stillHas } from '../change/writes/set-fields.ts';
import { builtIn } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently, groupBy } from '../kube/concurrently.ts';
import { isChartsweep } from '../ownership/chartsweep.ts';
import { conditionOf, inProgress, type Observed, staleness } from '../resources/conditions.ts';
import { valueAt } from '../util/paths.ts';
import { listSome } from '../util/text.ts';
import { uidOf } from './claims.ts';
import { podsLeft } from './draining.ts';
import { type Setting, stillHeld } from './take-fields.ts';

interface Pause extends Setting {
  /** What these objects still have running. */
  running(reader: Reader, namespace: string | undefined, targets: Target[]): Promise<PendingResource[]>;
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

const PAUSES: Record<string, Pause> = {
  'cronjobs.batch': { set: { '/spec/suspend': true }, stopped: 'suspended', running: jobsLeft },
  'daemonsets.apps': {
    // A `nodeSelector` is atomic, so a server-side apply of the chart would take a key of ours out again.
    set: { '/spec/template/spec/nodeName': 'chartsweep-held' },
    untilRestored: 'ready',
    stopped: 'matches no node',
    running: daemonsLeft,
  },
};

export const pauseOf = ({ type }: Target): Pause => PAUSES[type.resource] as Pause;

/** How earlier releases held a DaemonSet. Their holds may still stand. */
const HELD_BY_SELECTOR = ['spec', 'template', 'spec', 'nodeSelector', 'chartsweep/held'];

export function isPaused(target: Target): boolean {
  if (valueAt(target.object, HELD_BY_SELECTOR)) return true;
  const edits = editsFor(target.object, pauseOf(target).set);
  return !('nowhere' in edits) && edits.every((edit) => stillHas(target.object, edit));
}

/** What is still running of the CronJobs and DaemonSets that these changes hold. */
export async function stillRunning(
  reader: Reader,
  namespace: string | undefined,
  done: Change[],
): Promise<PendingResource[]> {
  const { held, overridden } = await stillHeld(reader, done, pauseOf);
  if (overridden.length > 0) return overridden;
  const byPause = groupBy(held, pauseOf);
  return (await concurrently(byPause, ([{ running }, own]) => running(reader, namespace, own))).flat();
}
