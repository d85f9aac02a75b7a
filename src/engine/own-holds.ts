// What a run does about holds before and after its steps.

import { isTrouble, type StepReport } from '../change/report.ts';
import { restoreCommand } from '../holds/holders.ts';
import { passedHooks } from '../holds/hook-jobs.ts';
import { FAILED_MIGRATION, failedMigrationIn, latestWaitsOf, passedMigrationsIn } from '../holds/migration.ts';
import { RELEASING, STILL_HELD } from '../holds/reach.ts';
import { noteEnded, placesIn, type Taken } from '../holds/taken.ts';
import { tryToRead } from '../holds/unreadable.ts';
import { groupBy } from '../kube/concurrently.ts';
import { loadHistory } from '../state/history.ts';
import { holdStoreReader } from '../state/holds.ts';
import { isDelete } from '../util/events.ts';
import type { Reason } from '../util/reasons.ts';
import { shellWord } from '../util/shell.ts';
import { releaseTask, taskAfter } from './release-task.ts';
import type { Runtime, Session } from './session.ts';
import { performStep } from './step/step.ts';
import type { RunSpec, Task } from './task.ts';

const isKept = ({ reason }: { reason: Reason }): boolean => reason === FAILED_MIGRATION;

/** After a failure, releases the holds that still bear this run's ID. A retry that has taken them over keeps them. */
export async function releaseOwnHolds(session: Session, job: RunSpec, steps: StepReport[]): Promise<StepReport[]> {
  const keeps = !job.restoreOnFailure && session.halfHeld.size === 0;
  if (!steps.some(isTrouble) || (keeps && !failedMigrationIn(steps))) return [];
  const reports: StepReport[] = [];
  for (const [kubeconfig, places] of groupBy(session.held, (place) => place.kubeconfig)) {
    const task = releaseTask('restoreOnFailure', job, {
      places,
      kubeconfig,
      wait: false,
      ofPlan: keeps ? 'keeps' : 'releases',
      matches: ({ uid }, { run }) =>
        run === session.run && (keeps || job.restoreOnFailure || session.halfHeld.has(uid)),
    });
    const { scope } = job.tasks.find((it) => it.holds === 'takes' && it.kubeconfig === kubeconfig) ?? task;
    const { report } = await performStep(session, taskAfter({ ...task, scope }, steps), session.tidying);
    reports.push(isTrouble(report) ? { ...report, message: `${report.message} ${STILL_HELD}` } : report);
  }
  const isTold = steps.some(({ objects }) => objects.some(isKept));
  return reports.filter((report) => isTrouble(report) || report.objects.some((it) => !(isTold && isKept(it))));
}

/** A history that cannot be read must keep nothing stopped, so the holds are then looked for by the plan alone. */
export function heldEarlier(
  { server }: Runtime,
  { namespace }: RunSpec,
  signal: AbortSignal,
  warn: (error: unknown) => void,
): () => Promise<Taken[]> {
  let places: Promise<Taken[]> | undefined;
  const read = (): Promise<Taken[]> =>
    loadHistory(server().client(signal), namespace).then(placesIn, (error: unknown) => {
      warn(error);
      return [];
    });
  return () => (places ??= read());
}

/** A run on `failure` learns from the history and Helm's record how migrations went. Without them, the holds' own notes count. */
export async function withFailedMigration({ server, stop }: Runtime, job: RunSpec): Promise<RunSpec> {
  const first = job.tasks.find(({ holds }) => holds === 'releases');
  if (job.event !== 'failure' || !first) return job;
  const client = server().client(stop);
  const [waits, hooks] = await Promise.all([
    loadHistory(client, job.namespace)
      .then((history) => latestWaitsOf(history, job.plan))
      .catch(() => []),
    passedHooks(client, first.scope).catch(() => []),
  ]);
  const told = ({ scope, ...task }: Task): Task => ({
    ...task,
    scope: {
      ...scope,
      failedMigration: scope.failedMigration ?? failedMigrationIn(waits),
      passedMigrations: [...hooks, ...passedMigrationsIn(waits)],
    },
  });
  return { ...job, tasks: job.tasks.map(told) };
}

/** Notes in the history where no hold is left, so that a later plan needs no permission there. */
export async function noteEndedHolds(
  session: Session,
  job: RunSpec,
  steps: StepReport[],
  signal: AbortSignal,
): Promise<void> {
  if (!steps.some(({ action, status }) => action === RELEASING && status !== 'skipped')) return;
  const servers = new Set(job.tasks.map(({ kubeconfig }) => kubeconfig));
  await noteEnded(
    session.server().client(signal),
    job.namespace,
    ({ plan }) => job.plan === plan || job.plan === RELEASING,
    async ({ namespace, ledger, kubeconfig }) => {
      // A stored path is never opened.
      if (!servers.has(kubeconfig)) return undefined;
      const [read] = await tryToRead(holdStoreReader(session.server(kubeconfig).client(signal)), namespace, ledger);
      return read?.unreadable ? undefined : read;
    },
  );
}

/** The command that reverses a lasting stop. */
export function wayBackFrom({ held }: Session, job: RunSpec, steps: StepReport[]): string | undefined {
  if (!job.neverReleases || isDelete(job.event) || (job.restoreOnFailure && steps.some(isTrouble))) return undefined;
  // What was stopped last is what the rest depends on.
  const commands = held
    .toReversed()
    .flatMap(({ namespace, holders, kubeconfig }) =>
      holders.map(
        (holder) => restoreCommand(holder, namespace) + (kubeconfig ? ` --kubeconfig ${shellWord(kubeconfig)}` : ''),
      ),
    );
  return [...new Set(commands)].join(' && ') || undefined;
}
