// `run` runs a plan, from a terminal or in one of the chart's Jobs.

import { runSpecOf } from '../engine/task.ts';
import { behindWatcher } from '../failure-watcher/gate.ts';
import { type Exit, giveUpRights, identify, parseOwnObjects } from '../failure-watcher/own-objects.ts';
import { findSettled } from '../failure-watcher/permissions.ts';
import { explainSyncFailure } from '../failure-watcher/sync-failure.ts';
import { PlanError } from '../plan/plan.ts';
import type { ClientFor } from '../plan/short-names.ts';
import { messageOf, Refusal, UsageError } from '../util/errors.ts';
import { isRollback } from '../util/events.ts';
import { follow, limit } from '../util/signals.ts';
import { listSome, printable } from '../util/text.ts';
import { type Connected, connect } from './common/connect.ts';
import { EXIT, type Host } from './common/host.ts';
import { loadPlan } from './common/input.ts';
import { invocationOf, type PlanFlags, watcherOf } from './common/options.ts';
import { runAndReport } from './common/report.ts';

/** A type that is slow to be discovered is left to the run, which waits longer and reports it. */
const DISCOVERY_MS = 2000;

async function runPlan(host: Host, flags: PlanFlags, path?: string): Promise<number> {
  // A plan's mistakes are shown even where there is no cluster, so it connects only when it has to.
  let connected: Connected | undefined;
  const clientFor: ClientFor = (kubeconfig, impatient) => {
    connected ??= connect(host, flags);
    const { server, stop } = connected;
    return server(kubeconfig).client(impatient ? limit(stop, DISCOVERY_MS, 'Its API does not answer.') : stop);
  };
  // The chart has derived a Job's permissions from the names as they are written.
  const plan = await loadPlan(host, path, flags.event, flags.job || flags.revision ? undefined : clientFor);
  const runtime = connected ?? connect(host, flags);
  const invocation = invocationOf(flags, runtime.namespace);
  if (flags.watchedNamespaces)
    invocation.settledNamespaces = await findSettled(runtime.server().client(runtime.stop), flags.watchedNamespaces);
  const watcher = watcherOf(flags, runtime.namespace) ?? flags.unwatched;
  let spec = runSpecOf(plan, invocation);
  if (invocation.event === 'failure' && invocation.job) {
    spec = runSpecOf(plan, { ...invocation, ...(await explainSyncFailure(spec, invocation.job, runtime)) });
  } else if (watcher) {
    const isRequired = plan.steps.some(({ asksForFailure }) => asksForFailure);
    // The steps keep at least half of the time.
    spec = await behindWatcher(spec, { watcher, isRequired, patienceMs: flags.timeout / 2 }, runtime);
  }
  return runAndReport(host, flags, spec, runtime);
}

/** A chart's plan is one generated line, so a place in it helps nobody. */
const withoutPlace = (problem: string): string => problem.replace(/^CHARTSWEEP_PLAN[:\d]*: /, '');

const inOneLine = (error: unknown): string =>
  error instanceof PlanError ? listSome(error.problems.map(withoutPlace), 3, '; ') : messageOf(error);

/** A hook's last line has to be enough, and a plan's mistakes would take one each. */
function runInChartJob(host: Host, flags: PlanFlags, path?: string): Promise<number> {
  return runPlan(host, flags, path).catch((error: unknown) => {
    if (!(error instanceof PlanError)) throw error;
    const hint = "Correct chartsweep's steps in the values, and try again.";
    throw new UsageError(`Nothing was changed, as the plan is wrong: ${inOneLine(error).replace(/(?<![.?])$/, '.')}`, {
      hint,
    });
  });
}

/** Of the chart's Jobs on a rollback event, only hooks have a revision. */
const isRollbackHook = (host: Host, { event, hook, revision }: PlanFlags): boolean =>
  isRollback(event) && Boolean(hook || (revision && host.env.KUBERNETES_SERVICE_HOST));

/** A failed rollback hook would leave the release pending, which blocks every later upgrade. So it always succeeds. */
async function runInRollback(host: Host, flags: PlanFlags, path?: string): Promise<number> {
  await runPlan(host, flags, path).catch((error: unknown) => {
    // Its plan is stored with its revision, so nobody can correct it.
    const text = printable(`Nothing was done, and the rollback goes on: ${inOneLine(error)}`);
    host.err.write(`${text}\n`);
    host.terminationMessage(text);
  });
  return EXIT.succeeded;
}

/** With the run's own tidying up, this fits in the pod's grace period. */
const REMOVAL_MS = 5000;

/** A Job of the chart that names its own account and roles removes them afterwards. */
export async function run(host: Host, flags: PlanFlags, path?: string): Promise<number> {
  const isChartJob = host.env.KUBERNETES_SERVICE_HOST && flags.release;
  const start = isRollbackHook(host, flags) ? runInRollback : isChartJob ? runInChartJob : runPlan;
  if (!host.env.CHARTSWEEP_OWN_OBJECTS) return start(host, flags, path);
  const own = parseOwnObjects(host.env.CHARTSWEEP_OWN_OBJECTS);
  const { server, log } = connect(host, flags);
  const removal = follow(undefined);
  const client = server().client(removal.signal);
  let exit: Exit | undefined;
  const identified = identify(client, own, () => exit !== undefined);
  identified.catch(() => {});
  // The report comes after any warning about the removal, since its last line must be the log's last.
  let report = '';
  try {
    const code = await start({ ...host, out: (text) => (report += text) }, flags, path);
    exit = code === EXIT.failed ? 'retryable' : 'final';
    return code;
  } catch (error) {
    exit = error instanceof UsageError || error instanceof Refusal ? 'final' : 'retryable';
    throw error;
  } finally {
    const late = limit(undefined, REMOVAL_MS, 'The API server did not answer in time.');
    late.addEventListener('abort', () => removal.abort(late.reason));
    await identified
      .then((uids) => giveUpRights(client, own, uids, host.interrupted.aborted || !exit ? 'interrupted' : exit))
      .catch((error: unknown) => log.warn(`The Job's account and roles may be left. ${messageOf(error)}`));
    host.out(report);
  }
}
