// The pre hook's side: nothing is stopped until the watcher is ready to bring it back. Where no watcher can work, a plan
// that asks for steps on `failure` is refused, and one that has them only by default goes on with a warning.

import type { Runtime } from '../engine/session.ts';
import { plainTask, type RunSpec, type Task } from '../engine/task.ts';
import { isPending } from '../helm/store.ts';
import { sleep } from '../kube/api.ts';
import type { Client } from '../kube/client.ts';
import { unlessForbidden } from '../kube/status.ts';
import { findDeployer } from '../ownership/deployer.ts';
import { formatDuration } from '../util/duration.ts';
import { Failure, isEndedBy, messageOf, Refusal } from '../util/errors.ts';
import { shellLine } from '../util/shell.ts';
import { limit } from '../util/signals.ts';
import { NO_ROOM } from './ending.ts';
import type { Watcher } from './permissions.ts';
import { storeOf } from './records.ts';
import { readState, type State } from './state.ts';

const PAUSE_MS = 100;

/** Why the chart has rendered no watcher. */
export const UNWATCHED = {
  'frozen-revision':
    'A watcher needs to know its revision, and this chart was rendered before Helm installed it. Let Helm render the chart, or give each restore "events" without "failure", and no "always".',
  rbac: 'With rbac.create false, a restore on its default events gets no watcher. To have one, set serviceAccount.name, grant that account the permissions of a watcher, and add "failure" to the events of the restore.',
};

export interface Gate {
  watcher: Watcher | keyof typeof UNWATCHED;
  /** The plan itself asks for steps on `failure`. */
  isRequired: boolean;
  patienceMs: number;
}

/** Argo CD has a hook of its own for a failure. It may also have taken over a release, and its records, from Helm. */
const isUnderArgoCd = async (client: Client, { startedBy, namespace }: RunSpec): Promise<boolean> =>
  Boolean(startedBy) && (await findDeployer(client, namespace, startedBy?.job ?? '')) === 'argocd';

/** The watcher's state, or undefined while it is not ready. */
async function stateIfReady(client: Client, spec: RunSpec, watcher: Watcher): Promise<State | undefined> {
  const { release, revision, storageNamespace } = watcher;
  const [record, saved] = await Promise.all([storeOf(client, watcher).get(revision), readState(client, watcher)]);
  if (record && isPending(record) && saved) {
    if (saved.state.problem) throw new Failure('no-watcher', `The watcher cannot do its work. ${saved.state.problem}`);
    return saved.state.record === record.uid ? saved.state : undefined;
  }
  if (await isUnderArgoCd(client, spec)) return {};
  if (record?.status === 'failed')
    throw new Failure('stale-revision', `Helm has already given up revision ${revision} of release ${release}.`);
  // Helm makes the watcher's ConfigMap before this Job.
  if (record && isPending(record))
    throw new Failure('no-watcher', `The watcher has left, as it does to make room. ${NO_ROOM}`);
  throw new Refusal(
    'no-watcher',
    `Helm has no pending record of revision ${revision} among the Secrets and ConfigMaps of ${storageNamespace}. If the records are in another namespace, set the chart value storageNamespace. If there are none, give each restore "events" without "failure", and no "always".`,
  );
}

async function awaitWatcher(spec: RunSpec, watcher: Watcher, runtime: Runtime, ms: number): Promise<State> {
  const { server, stop, log } = runtime;
  const { namespace, name } = watcher;
  const late = `The watcher was not ready within ${formatDuration(ms)}.`;
  const client = server().client(limit(stop, ms, late));
  const describe = ['kubectl', 'describe', 'replicasets,pods', '-n', namespace, '-l', `chartsweep/job=${name}`];
  let advice = `To see why, run: ${shellLine(describe)}`;
  log.info(`waiting for the watcher ${name}`);
  try {
    for (; ; await sleep(PAUSE_MS, client.signal)) {
      const ready = await stateIfReady(client, spec, watcher).catch((error: unknown) => {
        // The Job's roles may not be in effect yet.
        unlessForbidden(error);
        advice = messageOf(error);
      });
      if (ready) return ready;
    }
  } catch (error) {
    throw isEndedBy(error, client.signal) && !stop.aborted
      ? new Failure('no-watcher', `${messageOf(error)} ${advice}`)
      : error;
  }
}

/** The run, once its watcher is ready. Without one it gets a first step, which warns, or fails and so stops the rest. */
export async function behindWatcher(spec: RunSpec, gate: Gate, runtime: Runtime): Promise<RunSpec> {
  const { watcher, isRequired, patienceMs } = gate;
  const withFirstStep = (decide: Task['decide']): RunSpec => ({
    ...spec,
    tasks: [plainTask('watcher', spec, { decide }), ...spec.tasks],
  });
  try {
    if (typeof watcher !== 'string') {
      const { failedBefore: failedMigration } = await awaitWatcher(spec, watcher, runtime, patienceMs);
      const inform = (task: Task): Task => ({ ...task, scope: { ...task.scope, failedMigration } });
      return failedMigration ? { ...spec, tasks: spec.tasks.map(inform) } : spec;
    }
    if (watcher === 'rbac' || !(await isUnderArgoCd(runtime.server().client(runtime.stop), spec)))
      throw new Refusal('no-watcher', UNWATCHED[watcher]);
    return spec;
  } catch (error) {
    const isUnwatched = (error instanceof Failure || error instanceof Refusal) && error.reason === 'no-watcher';
    if (isRequired || !isUnwatched) return withFirstStep(() => Promise.reject(error));
    const warnings = [`If this upgrade fails, nothing will restore what it stops. ${error.message}`];
    return withFirstStep(async () => ({ warnings }));
  }
}
