// `undo` reverses a run, from its backup, its holds and its report.

import { type Effect, netEffect, readBackup, readReplaced } from '../../backup/reading.ts';
import { pointerOf } from '../../change/field-edits.ts';
import { fieldsOf } from '../../change/metadata.ts';
import { type ObjectResult, reportOf } from '../../change/report.ts';
import { plainTask, releaseTask, type Task } from '../../engine/task.ts';
import { RELEASING } from '../../holds/holders.ts';
import { reachOf } from '../../holds/restore.ts';
import { concurrently, groupBy } from '../../kube/concurrently.ts';
import type { Edited } from '../../state/backups.ts';
import { findRun, isExpired, loadHistory } from '../../state/history.ts';
import { type Hold, type HolderEntry, holdStoreReader, isOnCount } from '../../state/holds.ts';
import { messageOf, Refusal, UsageError } from '../../util/errors.ts';
import { valueAt } from '../../util/paths.ts';
import { shellWord } from '../../util/shell.ts';
import { isSameValue } from '../../util/values.ts';
import type { Connected } from '../common/connect.ts';
import type { Host } from '../common/host.ts';
import { type ConfirmFlags, runConfirmed } from '../confirm/index.ts';
import { type Instruction, instructionsIn, instructionsOfHolds } from '../confirm/instructions.ts';
import type { StoredRun } from '../confirm/review.ts';
import { notReversed, takenOverAmong, touchedAmong } from './by-report.ts';
import { decideUndo, undoRules } from './decide.ts';
import { puttingBack, splitOffReplaced } from './replaced.ts';

/** Whether a hold comes back to a value that the edit had set. An edit from the held value came after the hold. */
function isUnder({ before, after, fields = [] }: Edited, hold: Hold): boolean {
  const held = isOnCount(hold)
    ? [{ path: ['spec', 'replicas'], before: hold.replicas, after: 0 }]
    : hold.fields.map(({ edit }) => edit);
  const ofMetadata = fieldsOf(after).map((edit) => ({ ...edit, before: valueAt({ metadata: before }, edit.path) }));
  return [...ofMetadata, ...fields].some((edit) =>
    held.some(
      (it) =>
        pointerOf(it) === pointerOf(edit) &&
        isSameValue(it.before, edit.after, edit.path) &&
        !isSameValue(it.after, edit.before, edit.path),
    ),
  );
}

/** A run may edit a field and then hold it. The hold hides the edit, which can be taken back only after the release. */
function splitAround(effect: Effect, held: { hold: Hold }[]): Record<'before' | 'after', Effect> {
  const deleted = new Set(effect.deleted.map((saved) => saved.deleted.metadata.uid));
  const hidden = new Map(
    held.flatMap(({ hold }): [string, Edited][] => {
      const edit = effect.edited.get(hold.uid);
      return edit && !deleted.has(hold.uid) && isUnder(edit, hold) ? [[hold.uid, edit]] : [];
    }),
  );
  return {
    before: { ...effect, edited: new Map([...effect.edited].filter(([uid]) => !hidden.has(uid))) },
    after: { deleted: [], redefined: [], edited: hidden },
  };
}

type UndoOptions = { wait: boolean; stepKubeconfig?: string[] };

/**
 * Where a step's kubeconfig is on this machine. Each of `given` is `STORED=FILE`, or a `FILE` that stands for every
 * stored path. A stored path itself is never opened: a kubeconfig can name a program to run.
 */
function locate(stored: string, given: string[] = []): string {
  const path =
    given.find((it) => it.startsWith(`${stored}=`))?.slice(stored.length + 1) ?? given.find((it) => !it.includes('='));
  if (path) return path;
  throw new UsageError(
    `A step of this run is stored as having used the kubeconfig ${shellWord(stored)}, and a stored path is never opened.`,
    { hint: 'Name the file to use with --step-kubeconfig FILE, or --step-kubeconfig STORED=FILE for each of several.' },
  );
}

export async function undoRun(runtime: Connected, run: string, options: UndoOptions): Promise<StoredRun> {
  const { server, stop, dryRun, namespace } = runtime;
  const home = server().client(stop);
  const history = await loadHistory(home, namespace);
  const entry = findRun(history, run);
  const spec = { namespace, plan: entry.plan };
  const { items, damage } = await readBackup(home, namespace, entry);
  if (isExpired(entry)) {
    const message = `The backup of run ${run} has made way for newer ones, so what it deleted cannot be re-created.`;
    damage.push(new Refusal('no-backup', message));
  }
  const warnings: string[] = [];
  let results: ObjectResult[] | undefined;
  try {
    results = reportOf(history, entry)?.steps.flatMap(({ objects }) => objects);
  } catch (error) {
    warnings.push(`${messageOf(error)} Everything in the run's backup is taken as changed by it.`);
  }
  const findings = await notReversed(home, results ?? [], damage.length > 0 ? undefined : [...items.values()].flat());

  const undoing = (rest: Pick<Task, 'decide'> & Partial<Task>): Task =>
    plainTask('undo', spec, { continueOnError: true, ...rest });
  const tasks = damage.map((error) => undoing({ decide: () => Promise.reject(error) }));
  if (findings.length + warnings.length > 0) tasks.push(undoing({ decide: async () => ({ findings, warnings }) }));
  const places = groupBy(entry.holds, ({ kubeconfig }) => kubeconfig);
  const storedPaths = [...new Set([undefined, ...items.keys(), ...places.keys()])];
  const paths = new Map(storedPaths.map((it) => [it, it === undefined ? it : locate(it, options.stepKubeconfig)]));
  const instructions: Instruction[] = [];
  for (const [stored, kubeconfig] of paths) {
    const reader = holdStoreReader(server(kubeconfig).client(stop));
    const read = await concurrently(places.get(stored) ?? [], (place) => reader.read(place.namespace, place.ledger));
    const stores = read.flat();
    const effect = netEffect(touchedAmong(items.get(stored) ?? [], results));
    const matches = (_: Hold, holderEntry: HolderEntry): boolean => holderEntry.run === run;
    const source = { home: namespace, kubeconfig: stored };
    const held = stores.flatMap((store) => instructionsOfHolds(store, matches, source));
    const reverse = (part: Effect): void => {
      if (part.deleted.length + part.edited.size + part.redefined.length === 0) return;
      const decide: Task['decide'] = (context) => decideUndo(part, context, { run, dryRun });
      tasks.push(undoing({ kubeconfig, rules: undoRules(part), decide }));
    };
    const { replaced, rest } = splitOffReplaced(effect);
    const { before, after } = splitAround(rest, held);
    reverse(before);
    const takenOver = takenOverAmong(results ?? [], stores, run);
    if (takenOver.length > 0) tasks.push(undoing({ decide: async () => ({ findings: takenOver }) }));
    const reach = reachOf(stores, matches);
    if (reach.places.length > 0) tasks.push(releaseTask(RELEASING, spec, { ...reach, kubeconfig, wait: options.wait }));
    reverse(after);
    if (replaced.length > 0) {
      const laterRuns = history.content.runs
        .slice(history.content.runs.indexOf(entry) + 1)
        .filter(({ plan }) => plan === entry.plan);
      const { copies: later } = await readReplaced(home, namespace, laterRuns, stored);
      tasks.push(undoing({ kubeconfig, ...puttingBack(namespace, replaced, { later, wait: options.wait, dryRun }) }));
    }
    for (const instruction of [...instructionsIn(effect, source), ...held]) instructions.push(instruction);
  }
  const storedPathOf = (task: Task): string | undefined => storedPaths.find((it) => paths.get(it) === task.kubeconfig);
  return {
    spec: { ...spec, tasks, forgets: (_, success) => success.run === run },
    instructions,
    sourceOf: (_, task) => ({ home: namespace, kubeconfig: storedPathOf(task) }),
  };
}

export async function undo(host: Host, flags: ConfirmFlags & UndoOptions, run = ''): Promise<number> {
  return runConfirmed(host, flags, 'undo', (runtime) => undoRun(runtime, run, flags));
}
