// The one exception to "what was stopped comes back": a release's own workloads do not start on half-migrated data.
// A migration is a hook Job or pod that is not chartsweep's, or a Job that the plan waits for.

import { refOfTarget } from '../change/builders.ts';
import type { Context, Target } from '../change/change.ts';
import { isTrouble, type ObjectResult, reportOf, type StepReport } from '../change/report.ts';
import { select } from '../change/select.ts';
import { isSameRelease, markedRelease } from '../helm/marks.ts';
import type { Run } from '../helm/storage.ts';
import { JOBS } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { describe } from '../kube/objects.ts';
import { type RecordedHook, recordedHooks } from '../ownership/hooks.ts';
import { isChartsweep } from '../ownership/keep-marks.ts';
import { applicationKey, instanceOf } from '../ownership/release.ts';
import { applicationOf } from '../ownership/trackers.ts';
import { conditionOf, type Observed } from '../resources/conditions.ts';
import type { Scope } from '../resources/scope.ts';
import type { Selection } from '../resources/selection.ts';
import type { History } from '../state/history.ts';
import type { HolderEntry } from '../state/holds.ts';
import { isDelete, isRollback } from '../util/events.ts';
import { readOwnRecord } from './manifests.ts';
import type { Placed } from './observe.ts';

export const FAILED_MIGRATION = 'failed-migration';
/** A wait's reason for a Job or a pod that counts as finished, and has failed. */
export const FINISHED_BADLY = 'finished-failed';
/** A wait's reason for a pod that has not succeeded, or for a Job that was deleted before it was seen to. */
export const NOT_COMPLETED = 'not-completed';

const awaitedIn = (reports: StepReport[]): ObjectResult[] =>
  reports.flatMap(({ action, objects }) => (action === 'wait' ? objects : []));

/** A Job that a wait gave up on has failed, or is still at work. Either way the data is not whole. */
export function failedMigrationIn(reports: StepReport[]): string | undefined {
  const job = awaitedIn(reports).find(
    (it) =>
      it.reason === FINISHED_BADLY ||
      (it.outcome === 'failed' && it.reason === NOT_COMPLETED) ||
      (it.group === 'batch' && it.kind === 'Job' && it.outcome === 'failed' && it.reason === 'not-ready'),
  );
  return job && describe(job);
}

/** The names of the Jobs and pods that a wait has seen succeed. */
export const passedMigrationsIn = (reports: StepReport[]): string[] =>
  awaitedIn(reports).flatMap(({ kind, name, reason, message }) =>
    ['Job', 'Pod'].includes(kind) && reason === 'ready' && message !== 'is present' ? name : [],
  );

/** The steps of the plan's latest run with a wait since it last took holds, which may have been a Job of its own. */
export function latestWaitsOf(history: History, plan: string): StepReport[] {
  const runs = history.content.runs.filter((run) => run.plan === plan);
  const since = runs.findLastIndex(({ holds }) => holds.length > 0);
  const reports = runs.slice(Math.max(since, 0)).map((run) => reportOf(history, run)?.steps ?? []);
  return reports.findLast((steps) => steps.some(({ action }) => action === 'wait')) ?? [];
}

/** What a step that releases holds knows after these steps. It is the same scope if they have all passed. */
export function scopeAfter(scope: Scope, reports: StepReport[]): Scope {
  const [failing, failed] = [reports.some(isTrouble), failedMigrationIn(reports)];
  if (!failing && !failed) return scope;
  const passedMigrations = [...(scope.passedMigrations ?? []), ...passedMigrationsIn(reports)];
  return { ...scope, failing, failedMigration: scope.failedMigration ?? failed, passedMigrations };
}

/** Whether a held object is of the run's release. A run with no release goes by its namespace, and by its plan's name. */
function isOwn(scope: Scope, { store, hold }: Placed, live: Target): boolean {
  const { namespace, plan } = scope;
  const name = scope.release ?? (store.content.holds.some(({ release }) => release === plan) ? plan : undefined);
  const marked = markedRelease(live.object);
  if (name && marked) return isSameRelease(marked, { name, namespace });
  // An Application may have another name than its release.
  if (scope.application && applicationKey(live) === scope.application) return true;
  if (!scope.application && applicationOf(live) && !instanceOf(live.object)) return store.namespace === namespace;
  if (store.namespace !== namespace || !name) return store.namespace === namespace;
  // A deployer marks all that it deploys. Elsewhere an object with no mark may be the release's, unless its others have one.
  const isMarking =
    Boolean(scope.revision || scope.copy) || store.content.holds.some(({ release }) => release === name);
  return hold.release ? hold.release === name : !isMarking;
}

/** The migration for which these entries have to stay. One that failed in an earlier run counts until it, or a run, ends well. */
export function migrationBehind(
  scope: Scope,
  placed: Placed,
  entries: HolderEntry[],
  live: Target,
): string | undefined {
  const isOver =
    entries.some((entry) => entry.shared || entry === placed.hold.releasedBy) ||
    isDelete(scope.event) ||
    (isRollback(scope.event) && !scope.failing);
  if (isOver || live.object.metadata.uid !== placed.hold.uid) return undefined;
  if (scope.failedMigration && isOwn(scope, placed, live)) return scope.failedMigration;
  const isFailing = scope.failing || scope.event === 'failure';
  const noted = isFailing ? entries.find((entry) => entry.failedMigration)?.failedMigration : undefined;
  const name = noted?.split(/[ /]/).at(-1);
  return scope.passedMigrations?.some((it) => it === '*' || it === name) ? undefined : noted;
}

export type Wait = Selection & { resources: string[]; for: string };

/** A Job that the plan waits for is a migration, even if the upgrade fails before that wait has had its turn. */
export function waitsForJobs(steps: { action: string; spec: unknown }[]): Wait[] {
  return steps
    .filter((step) => step.action === 'wait')
    .map(({ spec }) => spec as Wait)
    .filter((wait) => wait.resources.includes(JOBS) && !['absent', 'present'].includes(wait.for))
    .map((wait) => ({ ...wait, resources: [JOBS] }));
}

/**
 * A Job of these waits that has failed or is still at work. Among unnamed Jobs that only have to finish, a failed one
 * may be old.
 */
export async function findUnfinished(context: Context, waits: Wait[]): Promise<string | undefined> {
  for (const wait of waits) {
    const ends = wait.for === 'finished' && !wait.names ? ['Complete', 'Failed'] : ['Complete'];
    const { picked } = await select<Observed, string>(context, {
      resources: wait.resources,
      selection: wait,
      pick(target) {
        const hasEnded = ends.some((type) => conditionOf(target.object, type)?.status === 'True');
        return hasEnded || isChartsweep(target.object) ? undefined : describe(refOfTarget(target));
      },
    });
    if (picked[0]) return picked[0];
  }
  return undefined;
}

/** The hook Jobs and pods of the run's upgrade. A rollback's record has the phases of its target, so it counts as having none. */
export async function upgradeHooks(reader: Reader, run: Run): Promise<RecordedHook[]> {
  const content = await readOwnRecord(reader, run);
  if (!content || content.info().description.startsWith('Rollback ')) return [];
  return recordedHooks(content).filter(({ runs, events }) => runs && events.some((it) => it.endsWith('-upgrade')));
}

/** The names of the hooks that have succeeded in this revision. With `*`, all have, whatever an earlier one called them. */
export async function passedHooks(reader: Reader, run: Run): Promise<string[]> {
  const hooks = run.release ? (await upgradeHooks(reader, run)).filter(({ isMigration }) => isMigration) : [];
  const passed = hooks.flatMap(({ name, phase }) => (phase === 'Succeeded' ? name : []));
  return passed.length > 0 && passed.length === hooks.length ? ['*'] : passed;
}
