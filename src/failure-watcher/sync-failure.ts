// Argo CD's SyncFail hook is not told what has failed. It looks for a migration among its namespace's Jobs and pods.

import { checkPermissions } from '../engine/preflight/permissions.ts';
import type { Runtime } from '../engine/session.ts';
import { type Invocation, plainTask, type RunSpec } from '../engine/task.ts';
import { builtIn } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import type { KubeObject, ResourceType } from '../kube/objects.ts';
import { isChartsweep } from '../ownership/keep-marks.ts';
import { applicationKey } from '../ownership/release.ts';
import type { Observed } from '../resources/conditions.ts';
import { loadHistory } from '../state/history.ts';
import { messageOf } from '../util/errors.ts';
import { createdAt, jobEvents, statusOf } from './live-hooks.ts';
import { syncFailRules } from './permissions.ts';

const FIRST_EVENTS = ['pre-install', 'pre-upgrade', 'rollout'];
/** The server's timestamps are in whole seconds, and its clock is not the pod's. */
const CLOCK_SLACK_MS = 2000;
/** A CronJob names its Jobs by the minute. */
const SCHEDULED = /-\d{8}$/;

type SyncFailure = Pick<Invocation, 'failedMigration' | 'application'>;

const isHook = ({ metadata: { annotations = {} } }: KubeObject): boolean =>
  'argocd.argoproj.io/hook' in annotations || 'helm.sh/hook' in annotations;

/** When this sync ran the plan's first Job. What failed before that belongs to an earlier sync. */
async function syncStart(reader: Reader, { namespace, plan }: RunSpec): Promise<number> {
  const { runs } = (await loadHistory(reader, namespace)).content;
  const starts = FIRST_EVENTS.flatMap((event) => runs.findLast((it) => it.plan === plan && it.event === event) ?? []);
  const isPre = starts.filter(({ event }) => event !== 'rollout');
  const times = (isPre.length > 0 ? isPre : starts).map(({ startedAt }) => Date.parse(startedAt) - CLOCK_SLACK_MS);
  return Math.max(0, ...times);
}

async function findFailedHook(reader: Reader, spec: RunSpec, ownName: string): Promise<SyncFailure> {
  const { namespace } = spec;
  const since = await syncStart(reader, spec);
  const list = (type: ResourceType, fields?: string) =>
    reader.list(type, { namespace, fields }, (object: Observed) => ({
      kind: type.kind,
      name: object.metadata.name,
      uid: object.metadata.uid,
      application: applicationKey({ type, object }),
      hasFailed: isHook(object) && !isChartsweep(object) && createdAt(object) >= since && statusOf(object) === 'failed',
    }));
  const [jobs, pods, events] = await Promise.all([
    list(builtIn('jobs.batch')),
    list(builtIn('pods'), 'status.phase=Failed'),
    jobEvents(reader, namespace, since),
  ]);
  const own = jobs.find(({ name }) => name === ownName)?.application;
  const live = [...jobs, ...pods].find(({ hasFailed, application }) => hasFailed && application === own);
  // With the policy HookFailed the Job has gone, and nothing says whose it was.
  const gone = events.find(
    ({ status, uid, name }) => status === 'failed' && !SCHEDULED.test(name) && !jobs.some((it) => it.uid === uid),
  );
  const failed = live ?? (gone && { ...gone, kind: 'Job' });
  return { application: own, failedMigration: failed && `${failed.kind} ${failed.name}` };
}

/** The migration that has failed in this sync. If that cannot be found out, one counts as failed. */
export async function explainSyncFailure(spec: RunSpec, ownName: string, runtime: Runtime): Promise<SyncFailure> {
  const { server, stop, log } = runtime;
  try {
    // Argo CD creates this Job together with its roles, and this waits for those.
    const task = plainTask('migration', spec, { decide: async () => ({}), rules: syncFailRules(spec.namespace) });
    await checkPermissions(runtime, { ...spec, tasks: [task] });
    return await findFailedHook(server().client(stop), spec, ownName);
  } catch (error) {
    log.warn(`It is not known whether a migration has failed. ${messageOf(error)}`);
    return { failedMigration: 'a hook that could not be identified' };
  }
}
