import { type Effect, netEffect } from '../../backup/net-effect.ts';
import { readBackup } from '../../backup/reading.ts';
import { type ObjectResult, reportOf } from '../../change/report.ts';
import { releaseTask } from '../../engine/release-task.ts';
import type { Runtime } from '../../engine/session.ts';
import { plainTask, type Task } from '../../engine/task.ts';
import { RELEASING, reachOf } from '../../holds/reach.ts';
import { concurrently, groupBy } from '../../kube/concurrently.ts';
import { findRun, isExpired, loadHistory } from '../../state/history.ts';
import { type Claim, type Hold, holdStoreReader } from '../../state/holds.ts';
import { messageOf, Refusal } from '../../util/errors.ts';
import {
  createdAmong,
  findingOnUnsaved,
  oneWayAmong,
  takenOverAmong,
  touchedAmong,
  unsavedAmong,
} from './by-report.ts';
import { heldAmong, type StoredJob } from './confirmation.ts';
import { decideUndo, undoRules } from './decide.ts';
import { type Instruction, instructionOfHold, instructionsIn } from './instructions.ts';
import { splitAround } from './under-holds.ts';

export interface UndoOptions {
  wait: boolean;
  /** Where a step's kubeconfig is on this machine. */
  locate(stored: string): string;
}

export async function undoJob(
  { server, stop, dryRun }: Runtime,
  namespace: string,
  run: string,
  { wait, locate }: UndoOptions,
): Promise<StoredJob> {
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
  const findings = [
    ...(await concurrently(unsaved, (it) => findingOnUnsaved(home, it))),
    ...oneWayAmong(results ?? []),
    ...createdAmong(results ?? []),
  ];

  const undoing = (rest: Pick<Task, 'decide'> & Partial<Task>): Task =>
    plainTask('undo', job, { continueOnError: true, ...rest });
  const tasks = damage.map((error) => undoing({ decide: () => Promise.reject(error) }));
  if (findings.length + warnings.length > 0) tasks.push(undoing({ decide: async () => ({ findings, warnings }) }));
  const places = groupBy(entry.holds, ({ kubeconfig }) => kubeconfig);
  const storedPaths = [...new Set([undefined, ...items.keys(), ...places.keys()])];
  const paths = new Map(storedPaths.map((stored) => [stored, stored === undefined ? undefined : locate(stored)]));
  const instructions: Instruction[] = [];
  let usesServers = false;
  for (const [stored, kubeconfig] of paths) {
    const reader = holdStoreReader(server(kubeconfig).client(stop));
    const stores = (
      await concurrently(places.get(stored) ?? [], (place) => reader.read(place.namespace, place.ledger))
    ).flat();
    const touched = touchedAmong(items.get(stored) ?? [], results);
    const effect = netEffect(touched);
    const matches = (_: Hold, claim: Claim): boolean => claim.run === run;
    const held = heldAmong(stores, matches);
    const reversing = (part: Effect): Task[] =>
      part.deleted.length + part.edited.size + part.redefined.length === 0
        ? []
        : [
            undoing({
              kubeconfig,
              rules: undoRules(part),
              decide: (context) => decideUndo(part, context, { run, dryRun }),
            }),
          ];
    const { before, after } = splitAround(
      effect,
      held.map(({ hold }) => hold),
    );
    tasks.push(...reversing(before));
    const takenOver = takenOverAmong(results ?? [], stores, run);
    if (takenOver.length > 0) tasks.push(undoing({ decide: async () => ({ findings: takenOver }) }));
    const reach = reachOf(stores, matches);
    if (reach.places.length > 0) tasks.push(releaseTask(RELEASING, job, { ...reach, kubeconfig, wait }));
    tasks.push(...reversing(after));

    const source = { home: namespace, kubeconfig: stored };
    for (const instruction of instructionsIn(effect, source)) instructions.push(instruction);
    for (const { store, hold } of held) instructions.push(instructionOfHold(store, hold, source));
    usesServers ||= held.some(({ uses }) => uses.length > 0);
  }
  return {
    job: { ...job, tasks, forgets: (_, success) => success.run === run },
    instructions,
    usesServers,
    sourceOf: (_, task) => ({
      home: namespace,
      kubeconfig: storedPaths.find((it) => paths.get(it) === task.kubeconfig),
    }),
  };
}
