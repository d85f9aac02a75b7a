// What a run does about holds before and after its steps.

import { isTrouble, type ObjectResult, type StepReport } from '../change/report.ts';
import { noteEnded, RELEASING, restoreCommand } from '../holds/holders.ts';
import {
  FAILED_MIGRATION,
  failedMigrationIn,
  latestWaitsOf,
  passedHooks,
  passedMigrationsIn,
} from '../holds/migration.ts';
import { tryToRead } from '../holds/observe.ts';
import { STILL_HELD } from '../holds/restore.ts';
import type { Client } from '../kube/client.ts';
import { groupBy } from '../kube/concurrently.ts';
import { loadHistory } from '../state/history.ts';
import { holdStoreReader } from '../state/holds.ts';
import { isDelete } from '../util/events.ts';
import { shellWord } from '../util/shell.ts';
import type { Runtime, Session } from './session.ts';
import { performStep } from './step/step.ts';
import { type RunSpec, releaseTask, taskAfter } from './task.ts';

const isKept = ({ reason }: ObjectResult): boolean => reason === FAILED_MIGRATION;

/** After a failure, releases the holds that still bear this run's ID. A retry that has taken them over keeps them. */
export async function releaseOwnHolds(session: Session, runSpec: RunSpec, steps: StepReport[]): Promise<StepReport[]> {
  const keeps = !runSpec.restoreOnFailure && session.halfHeld.size === 0;
  if (!steps.some(isTrouble) || (keeps && !failedMigrationIn(steps))) return [];
  const reports: StepReport[] = [];
  for (const [kubeconfig, places] of groupBy(session.held, (place) => place.kubeconfig)) {
    const task = releaseTask('restoreOnFailure', runSpec, {
      places,
      kubeconfig,
      wait: false,
      ofPlan: keeps ? 'keeps' : 'releases',
      matches: ({ uid }, { run }) =>
        run === session.run && (keeps || runSpec.restoreOnFailure || session.halfHeld.has(uid)),
    });
    const { scope } = runSpec.tasks.find((it) => it.holds === 'takes' && it.kubeconfig === kubeconfig) ?? task;
    const report = await performStep(session, taskAfter({ ...task, scope }, steps), session.tidying);
    reports.push(isTrouble(report) ? { ...report, message: `${report.message} ${STILL_HELD}` } : report);
  }
  const isTold = steps.some(({ objects }) => objects.some(isKept));
  return reports.filter((report) => isTrouble(report) || report.objects.some((it) => !(isTold && isKept(it))));
}

/** A run on `failure` learns from the history and Helm's record how migrations went. Without them, the holds' own notes count. */
export async function withFailedMigration({ server, stop }: Runtime, runSpec: RunSpec): Promise<RunSpec> {
  const first = runSpec.tasks.find(({ holds }) => holds === 'releases');
  if (runSpec.event !== 'failure' || !first) return runSpec;
  const client = server().client(stop);
  const [waits, hooks] = await Promise.all([
    loadHistory(client, runSpec.namespace)
      .then((history) => latestWaitsOf(history, runSpec.plan))
      .catch(() => []),
    passedHooks(client, first.scope).catch(() => []),
  ]);
  const passedMigrations = [...hooks, ...passedMigrationsIn(waits)];
  const failedMigration = first.scope.failedMigration ?? failedMigrationIn(waits);
  const tasks = runSpec.tasks.map((it) => ({ ...it, scope: { ...it.scope, failedMigration, passedMigrations } }));
  return { ...runSpec, tasks };
}

/** Notes in the history where no hold is left, so that a later plan needs no permission there. */
export async function noteEndedHolds({ server }: Session, runSpec: RunSpec, home: Client): Promise<void> {
  const servers = new Set(runSpec.tasks.map(({ kubeconfig }) => kubeconfig));
  await noteEnded(
    home,
    runSpec.namespace,
    ({ plan }) => runSpec.plan === plan || runSpec.plan === RELEASING,
    async ({ namespace, ledger: store, kubeconfig }) => {
      // A kubeconfig that only the history names is never opened.
      if (!servers.has(kubeconfig)) return undefined;
      const [read] = await tryToRead(holdStoreReader(server(kubeconfig).client(home.signal)), namespace, store);
      return read?.unreadable ? undefined : read;
    },
  );
}

/** The command that starts again what a plan with no restore has stopped. */
export function restoreCommandOf({ held }: Session, runSpec: RunSpec, steps: StepReport[]): string | undefined {
  if (!runSpec.neverReleases || isDelete(runSpec.event) || (runSpec.restoreOnFailure && steps.some(isTrouble)))
    return undefined;
  // What was stopped last is what the rest depends on.
  const commands = held.toReversed().flatMap(({ namespace, holders, kubeconfig }) => {
    const server = kubeconfig ? ` --kubeconfig ${shellWord(kubeconfig)}` : '';
    return holders.map((holder) => restoreCommand(holder, namespace) + server);
  });
  return [...new Set(commands)].join(' && ') || undefined;
}
