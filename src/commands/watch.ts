// `watch` is what the chart's watcher runs.
import { performRun } from '../engine/run.ts';
import { runSpecOf } from '../engine/task.ts';
import { watchRelease } from '../failure-watcher/watch.ts';
import { sleep } from '../kube/api.ts';
import { runsOn } from '../plan/plan.ts';
import { actions } from '../plan/schema.ts';
import { UsageError } from '../util/errors.ts';
import { connect, deadline } from './common/connect.ts';
import { EXIT, type Host, print } from './common/host.ts';
import { loadPlan } from './common/input.ts';
import { invocationOf, type PlanFlags, watcherOf } from './common/options.ts';
import { renderReport } from './common/report.ts';

/** A pod that exits is started again, so it waits this long to be deleted. */
const LINGER_MS = 120_000;

export async function watch(host: Host, flags: PlanFlags & { abandonAfter: number }, path?: string): Promise<number> {
  if (flags.dryRun) throw new UsageError('A watcher has no dry run. Use "run --event failure --dry-run".');
  if (flags.event && flags.event !== 'failure') throw new UsageError('A watcher runs only the steps on "failure".');
  const plan = await loadPlan(host, path, 'failure');
  const connected = connect(host, flags);
  const watcher = watcherOf(flags, connected.namespace);
  if (!watcher) throw new UsageError('A watcher needs --watcher, --release and --revision.');
  const jobAt = (revision: number, failedMigration?: string) =>
    runSpecOf(plan, { ...invocationOf(flags, connected.namespace), event: 'failure', revision, failedMigration });
  // A mistake must show now, while the upgrade can still be stopped.
  for (const { kubeconfig } of jobAt(watcher.revision).tasks) connected.server(kubeconfig);
  try {
    await watchRelease(
      {
        watcher,
        abandonAfterMs: flags.abandonAfter,
        awaitsRollout: plan.steps.some((step) => runsOn(step, 'rollout') && actions[step.action]?.holds === 'takes'),
        jobAt,
        async run(job) {
          const report = await performRun(job, { ...connected, stop: deadline(host, flags) });
          print(host, flags, report, () => renderReport(report, flags));
          return report;
        },
      },
      { ...connected, stop: host.interrupted },
    );
    if (connected.inPod) await sleep(LINGER_MS, host.interrupted);
  } catch (error) {
    if (!host.interrupted.aborted) throw error;
  }
  return EXIT.succeeded;
}
