// Turns a stored run into the job that reverses it.
import { SECTIONS } from '../actions/changes.ts';
import { decideUndo, undoRules } from '../actions/undo.ts';
import { Refusal } from '../errors.ts';
import { groupBy } from '../kube/concurrently.ts';
import { describe, type KubeObject } from '../kube/objects.ts';
import { type Deleted, type Edited, readBackup, type Saved, unpackPart } from '../state/backups.ts';
import { findRun, loadHistory, type RunEntry, reportOf } from '../state/history.ts';
import { ledgerReader } from '../state/holds.ts';
import { afterWrite } from './preview.ts';
import { reachOf, releaseTask } from './release-task.ts';
import type { Surroundings } from './session.ts';
import { type Job, plainTask, type Task } from './task.ts';

/** Two edits of one object, as one. A key goes back past the earlier edit only if nobody changed it in between. */
function chained(earlier: Edited, later: Edited): Edited {
  const edit: Pick<Edited, 'before' | 'after'> = { before: {}, after: {} };
  for (const section of SECTIONS) {
    const own = Object.entries(later.before[section] ?? {}).filter(
      ([key, value]) => earlier.before[section]?.[key] === undefined || earlier.after[section]?.[key] !== value,
    );
    edit.before[section] = { ...earlier.before[section], ...Object.fromEntries(own) };
    edit.after[section] = { ...earlier.after[section], ...later.after[section] };
  }
  return { ...later, ...edit };
}

/** One entry per object, as it was before the run first touched it. An object is saved again after each conflict. */
function netEffect(items: Saved[]): { deleted: Deleted[]; edited: Edited[] } {
  const deleted = new Map<string, Deleted>();
  const edited = new Map<string, Edited>();
  for (const item of items) {
    if ('deleted' in item)
      deleted.set(`${item.resource}/${item.deleted.metadata.namespace}/${item.deleted.metadata.name}`, item);
    else edited.set(item.uid, edited.has(item.uid) ? chained(edited.get(item.uid) as Edited, item) : item);
  }
  const asItWas = ({ resource, deleted: object }: Deleted): Deleted => {
    const { uid } = object.metadata;
    const edit = edited.get(uid);
    edited.delete(uid);
    return { resource, deleted: edit ? (afterWrite(object, { verb: 'patch', ...edit.before }) as KubeObject) : object };
  };
  return { deleted: [...deleted.values()].map(asItWas), edited: [...edited.values()] };
}

/** An object that was saved and then spared is not this run's to bring back, whoever has deleted it since. */
function sparedBy(entry: RunEntry): (item: Saved) => boolean {
  const results = reportOf(entry)?.steps.flatMap(({ objects }) => objects);
  // A killed run left no report, and any deletion that it saved may have been made.
  if (!results) return () => false;
  const tried = new Set(
    results.filter(({ outcome }) => ['deleted', 'failed', 'refused'].includes(outcome)).map(describe),
  );
  return (item) =>
    'deleted' in item && !tried.has(describe({ ...item.deleted.metadata, kind: item.deleted.kind ?? '' }));
}

export async function undoJob(
  { server, stop, dryRun }: Surroundings,
  namespace: string,
  run: string,
  wait: boolean,
): Promise<Job> {
  const home = server().client(stop);
  const entry = findRun(await loadHistory(home, namespace), run);
  const job = { namespace, plan: entry.plan };
  const parts = groupBy(await readBackup(home, namespace, entry), ({ kubeconfig }) => kubeconfig);
  const places = groupBy(entry.holds, ({ kubeconfig }) => kubeconfig);
  const isSpared = sparedBy(entry);
  const tasks: Task[] = [];
  if (entry.expired) {
    const refusal = new Refusal(
      'no-backup',
      `The backup of run ${run} has made way for newer ones, so what it deleted cannot be re-created.`,
    );
    tasks.push(plainTask('undo', job, { decide: () => Promise.reject(refusal) }));
  }
  for (const kubeconfig of new Set([undefined, ...parts.keys(), ...places.keys()])) {
    const reader = ledgerReader(server(kubeconfig).client(stop));
    const ledgers = (
      await Promise.all((places.get(kubeconfig) ?? []).map((place) => reader.read(place.namespace)))
    ).flat();
    const items = (parts.get(kubeconfig) ?? []).flatMap(unpackPart).filter((item) => !isSpared(item));
    const { deleted, edited } = netEffect(items);
    if (items.length > 0) {
      const decide: Task['decide'] = (context) => decideUndo(deleted, edited, context, dryRun);
      tasks.push(
        plainTask('undo', job, { kubeconfig, decide, rules: undoRules(deleted, edited), continueOnError: true }),
      );
    }
    const reach = reachOf(ledgers, (_, claim) => claim.run === run);
    if (reach.namespaces.length > 0) tasks.push(releaseTask('restore', job, { ...reach, kubeconfig, wait }));
  }
  return { ...job, tasks, forgets: ({ done }) => done?.run === run };
}
