import { netEffect } from '../backup/net-effect.ts';
import { readBackup } from '../backup/reading.ts';
import { type ObjectResult, reportOf } from '../change/report.ts';
import { messageOf, Refusal } from '../errors.ts';
import { RELEASING, reachOf } from '../holds/reach.ts';
import { concurrently, groupBy } from '../kube/concurrently.ts';
import { releaseTask } from '../run/release-task.ts';
import type { Surroundings } from '../run/session.ts';
import { type Job, plainTask, type Task } from '../run/task.ts';
import { findRun, isExpired, loadHistory } from '../state/history.ts';
import { ledgerReader } from '../state/holds.ts';
import { createdAmong, oneWayAmong, takenOverAmong, touchedAmong, unsavedAmong } from './by-report.ts';
import { decideUndo, undoRules } from './decide.ts';

export interface UndoOptions {
  wait: boolean;
  /** Where a step's kubeconfig is on this machine. */
  locate(stored: string): string;
}

export async function undoJob(
  { server, stop, dryRun }: Surroundings,
  namespace: string,
  run: string,
  { wait, locate }: UndoOptions,
): Promise<Job> {
  const home = server().client(stop);
  const history = await loadHistory(home, namespace);
  const entry = findRun(history, run);
  const job = { namespace, plan: entry.plan };
  const { items, damage } = await readBackup(home, namespace, entry);
  if (isExpired(entry)) {
    damage.push(
      new Refusal(
        'no-backup',
        `The backup of run ${run} has made way for newer ones, so what it deleted cannot be re-created.`,
      ),
    );
  }
  const warnings: string[] = [];
  let results: ObjectResult[] | undefined;
  try {
    results = reportOf(history, entry)?.steps.flatMap(({ objects }) => objects);
  } catch (error) {
    warnings.push(`${messageOf(error)} Everything in the run's backup is taken as changed by it.`);
  }
  const unsaved = damage.length > 0 ? [] : unsavedAmong(results ?? [], [...items.values()].flat());
  const findings = [...unsaved, ...oneWayAmong(results ?? []), ...createdAmong(results ?? [])];

  const undoing = (rest: Pick<Task, 'decide'> & Partial<Task>): Task =>
    plainTask('undo', job, { continueOnError: true, ...rest });
  const tasks = damage.map((error) => undoing({ decide: () => Promise.reject(error) }));
  if (findings.length + warnings.length > 0) tasks.push(undoing({ decide: async () => ({ findings, warnings }) }));
  const places = groupBy(entry.holds, ({ kubeconfig }) => kubeconfig);
  for (const stored of new Set([undefined, ...items.keys(), ...places.keys()])) {
    const kubeconfig = stored && locate(stored);
    const reader = ledgerReader(server(kubeconfig).client(stop));
    const ledgers = (
      await concurrently(places.get(stored) ?? [], (place) => reader.read(place.namespace, place.ledger))
    ).flat();
    const touched = touchedAmong(items.get(stored) ?? [], results);
    const effect = netEffect(touched);
    if (touched.length > 0)
      tasks.push(
        undoing({
          kubeconfig,
          rules: undoRules(effect),
          decide: (context) => decideUndo(effect, context, { run, dryRun }),
        }),
      );
    const takenOver = takenOverAmong(results ?? [], ledgers, run);
    if (takenOver.length > 0) tasks.push(undoing({ decide: async () => ({ findings: takenOver }) }));
    const reach = reachOf(ledgers, (_, claim) => claim.run === run);
    if (reach.places.length > 0) tasks.push(releaseTask(RELEASING, job, { ...reach, kubeconfig, wait }));
  }
  return { ...job, tasks, forgets: ({ done }) => done?.run === run };
}
