// A Job of the chart gives up its account and roles when its run ends. Helm would leave them when it is cancelled or
// cannot create a later hook, and never removes those of the rollout Job.
import type { V1JobSpec, V1JobStatus } from '@kubernetes/client-node';
import * as v from 'valibot';
import { sleep } from '../kube/api.ts';
import { builtIn } from '../kube/built-in.ts';
import type { Client } from '../kube/client.ts';
import type { KubeObject } from '../kube/objects.ts';
import { hasStatus, isConflict } from '../kube/status.ts';
import { conditionOf, type Observed } from '../resources/conditions.ts';
import { adoptParts, findParts, partsSchema, removeParts } from './parts.ts';

const ownSchema = v.object({ namespace: v.string(), job: v.string(), parts: partsSchema });

/** What the chart has made for the Job that this process is in. */
export type OwnObjects = v.InferOutput<typeof ownSchema>;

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
 * this run must leave alone. The roles may still be on their way, so it tries until it sees them all or `ended` is true.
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
  if (exit === 'final' || isFailing || job.metadata.deletionTimestamp) return false;
  const { failed = 0, uncountedTerminatedPods } = job.status ?? {};
  const earlier = failed + (uncountedTerminatedPods?.failed?.length ?? 0);
  return exit === 'interrupted' || earlier < (job.spec?.backoffLimit ?? 0);
}

/** Removes the parts that `identify` saw, unless the Job's next pod needs them. */
export async function giveUpRights(client: Client, own: OwnObjects, uids: Set<string>, exit: Exit): Promise<void> {
  const home = own.namespace;
  try {
    const job = exit === 'final' ? undefined : await getJob(client, own);
    if (job && (!uids.has(job.metadata.uid) || startsAnotherPod(job, exit))) return;
    const parts = (await findParts(client, home, own.parts)).filter(({ object }) => uids.has(object.metadata.uid));
    await adoptParts(client, home, parts);
    await removeParts(client, home, parts);
  } catch (error) {
    if (isConflict(error)) return giveUpRights(client, own, uids, exit);
    // The deployer has removed them first.
    if (!hasStatus(error, 401, 403)) throw error;
  }
}
