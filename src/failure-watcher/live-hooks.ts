// What has become of a release's hook Jobs and pods. Helm stops waiting for a hook when it times out or is cancelled,
// but the hook goes on. A hook is given as `KIND/NAME`.
import type { CoreV1Event, V1JobStatus } from '@kubernetes/client-node';
import { builtIn } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { controllerOf, type KubeObject } from '../kube/objects.ts';
import { nameSelector } from '../kube/paths.ts';
import { conditionOf, type Observed } from '../resources/conditions.ts';

/** `deleted` means that it ran, and has gone without a known result. Of an `absent` one there is no trace. */
type HookStatus = 'running' | 'succeeded' | 'failed' | 'deleted' | 'absent';

const UNFINISHED = 'status.phase!=Succeeded,status.phase!=Failed';
/** The reasons of the Job controller's Events for a Job that has failed. */
const FAILURES = [
  'BackoffLimitExceeded',
  'DeadlineExceeded',
  'PodFailurePolicy',
  'FailedIndexes',
  'MaxFailedIndexesExceeded',
];

/** Of a Job or a pod. */
export function statusOf(object: Observed): HookStatus {
  const has = (type: string): boolean => conditionOf(object, type)?.status === 'True';
  if (has('Complete') || object.status?.phase === 'Succeeded') return 'succeeded';
  return has('Failed') || object.status?.phase === 'Failed' ? 'failed' : 'running';
}

export const createdAt = ({ metadata }: KubeObject): number => Date.parse(metadata.creationTimestamp ?? '');

interface JobEvent {
  name: string;
  uid: string;
  status: HookStatus;
  at: number;
}

/** Oldest first. Events outlast a Job that its deployer or its TTL has deleted. */
export async function jobEvents(reader: Reader, namespace: string, since: number): Promise<JobEvent[]> {
  const options = { namespace, fields: 'involvedObject.kind=Job' };
  const events = await reader.list(builtIn('events'), options, (event: KubeObject & CoreV1Event) => {
    const { name = '', uid = '' } = event.involvedObject;
    const result = FAILURES.includes(event.reason ?? '') ? 'failed' : 'deleted';
    const status: HookStatus = event.reason === 'Completed' ? 'succeeded' : result;
    return createdAt(event) >= since ? { name, uid, status, at: createdAt(event) } : undefined;
  });
  return events.sort((a, b) => a.at - b.at);
}

/** Of the hook's latest run, if that began no earlier than `since`. */
export async function hookStatus(reader: Reader, namespace: string, hook: string, since: number): Promise<HookStatus> {
  const [kind, name = ''] = hook.split('/');
  const type = builtIn(kind === 'Job' ? 'jobs.batch' : 'pods');
  const [live] = await reader.list(type, { namespace, fields: nameSelector(name) }, (object: Observed) =>
    createdAt(object) >= since ? statusOf(object) : undefined,
  );
  if (live || kind !== 'Job') return live ?? 'absent';
  const events = (await jobEvents(reader, namespace, since)).filter((event) => event.name === name);
  const latest = events.at(-1);
  if (!latest) return 'absent';
  return events.find(({ uid, status }) => uid === latest.uid && status !== 'deleted')?.status ?? 'deleted';
}

/** The first of these migrations that is not known to have succeeded. Each is given with the time that it began. */
export async function findUnsuccessful(
  reader: Reader,
  namespace: string,
  migrations: Record<string, number> = {},
): Promise<string | undefined> {
  for (const [hook, since] of Object.entries(migrations)) {
    if ((await hookStatus(reader, namespace, hook, since)) !== 'succeeded') return hook.replace('/', ' ');
  }
  return undefined;
}

interface Unfinished {
  hook: string;
  /** False while it has no pod, or one that cannot be scheduled or get its image. */
  hasStarted: boolean;
}

function hasStarted({ status }: Observed): boolean {
  const containers = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  return status?.phase !== 'Pending' || containers.some(({ state }) => state?.running);
}

/** An entry for each Job and each pod of these hooks that has not ended. */
export async function unfinishedHooks(reader: Reader, namespace: string, hooks: string[]): Promise<Unfinished[]> {
  if (hooks.length === 0) return [];
  const ifHook = (hook: string, hasStarted: boolean): Unfinished | undefined =>
    hooks.includes(hook) ? { hook, hasStarted } : undefined;
  const jobs = await reader.list(
    builtIn('jobs.batch'),
    { namespace },
    (job: Observed & KubeObject<unknown, V1JobStatus>) => {
      const isBetweenPods = !job.status?.active && Boolean(job.status?.failed);
      return statusOf(job) === 'running' ? ifHook(`Job/${job.metadata.name}`, isBetweenPods) : undefined;
    },
  );
  // The pod of a Job that has been deleted may still be running.
  const pods = await reader.list(builtIn('pods'), { namespace, fields: UNFINISHED }, (pod: Observed) => {
    const owner = controllerOf(pod);
    const job = owner?.kind === 'Job' ? owner.name : pod.metadata.labels?.['job-name'];
    return ifHook(job ? `Job/${job}` : `Pod/${pod.metadata.name}`, hasStarted(pod));
  });
  return [...jobs, ...pods];
}

/** Whether a quota has refused the pod of this Job, which has had none since `since`. */
export async function isKeptOutByQuota(
  reader: Reader,
  namespace: string,
  job: string,
  since: number,
): Promise<boolean> {
  const fields = `involvedObject.kind=Job,involvedObject.name=${job},reason=FailedCreate`;
  const [uid] = await reader.list(builtIn('events'), { namespace, fields }, (event: KubeObject & CoreV1Event) =>
    createdAt(event) >= since && event.message?.includes('exceeded quota') ? event.involvedObject.uid : undefined,
  );
  if (!uid) return false;
  const own = { namespace, labels: `batch.kubernetes.io/controller-uid=${uid}`, metadataOnly: true };
  return (await reader.list(builtIn('pods'), own, () => true)).length === 0;
}
