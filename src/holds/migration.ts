// The one exception to "what was stopped comes back": a release's own workloads do not start on half-migrated data.

import type { Target } from '../change/change.ts';
import { isTrouble, reportOf, type StepReport } from '../change/report.ts';
import { isSameRelease, markedRelease } from '../helm/marks.ts';
import { describe } from '../kube/objects.ts';
import { applicationKey } from '../ownership/application.ts';
import { instanceOf } from '../ownership/release.ts';
import { applicationOf } from '../ownership/trackers.ts';
import type { Scope } from '../resources/scope.ts';
import type { History } from '../state/history.ts';
import type { Claim } from '../state/holds.ts';
import { isDelete, isRollback } from '../util/events.ts';
import type { Placed } from './observe.ts';

export const FAILED_MIGRATION = 'failed-migration';
/** A wait's reason for a Job or a pod that counts as finished, and has failed. */
export const FINISHED_BADLY = 'finished-failed';
/** A wait's reason for a pod that has not succeeded, or for a Job that was deleted before it was seen to. */
export const NOT_COMPLETED = 'not-completed';

/** A Job that a wait gave up on has failed, or is still at work. Either way the data is not whole. */
export function failedMigrationIn(reports: StepReport[]): string | undefined {
  const job = reports
    .flatMap(({ action, objects }) => (action === 'wait' ? objects : []))
    .find(
      (it) =>
        it.reason === FINISHED_BADLY ||
        (it.outcome === 'failed' && it.reason === NOT_COMPLETED) ||
        (it.group === 'batch' && it.kind === 'Job' && it.outcome === 'failed' && it.reason === 'not-ready'),
    );
  return job && describe(job);
}

/** The names of the Jobs and pods that a wait has seen succeed. */
export const passedMigrationsIn = (reports: StepReport[]): string[] =>
  reports
    .flatMap(({ action, objects }) => (action === 'wait' ? objects : []))
    .flatMap(({ kind, name, reason, message }) =>
      ['Job', 'Pod'].includes(kind) && reason === 'ready' && message !== 'is present' ? name : [],
    );

/** The steps of the plan's latest run with a wait since it last took holds, which may have been a Job of its own. */
export function latestWaitsOf(history: History, plan: string): StepReport[] {
  const runs = history.content.runs.filter((entry) => entry.plan === plan);
  const since = runs.findLastIndex(({ holds }) => holds.length > 0);
  const reports = runs.slice(Math.max(since, 0)).map((entry) => reportOf(history, entry)?.steps ?? []);
  return reports.findLast((steps) => steps.some(({ action }) => action === 'wait')) ?? [];
}

/** What a step that releases holds knows after these steps. It is the same scope if they have all passed. */
export function scopeAfter(scope: Scope, reports: StepReport[]): Scope {
  const [failing, failed] = [reports.some(isTrouble), failedMigrationIn(reports)];
  if (!failing && !failed) return scope;
  const passedMigrations = [...(scope.passedMigrations ?? []), ...passedMigrationsIn(reports)];
  return { ...scope, failing, failedMigration: scope.failedMigration ?? failed, passedMigrations };
}

/** A run with no release goes by its namespace, less the other releases there if its plan is named after one. */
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

/** The migration for which these claims have to stay. One that failed in an earlier run counts until it, or a run, ends well. */
export function migrationBehind(scope: Scope, placed: Placed, claims: Claim[], live: Target): string | undefined {
  const isOver =
    claims.some((claim) => claim.shared || claim === placed.hold.releasedBy) ||
    isDelete(scope.event) ||
    (isRollback(scope.event) && !scope.failing);
  if (isOver || live.object.metadata.uid !== placed.hold.uid) return undefined;
  if (scope.failedMigration && isOwn(scope, placed, live)) return scope.failedMigration;
  const isFailing = scope.failing || scope.event === 'failure';
  const noted = isFailing ? claims.find((claim) => claim.failedMigration)?.failedMigration : undefined;
  const name = noted?.split(/[ /]/).at(-1);
  return scope.passedMigrations?.some((it) => it === '*' || it === name) ? undefined : noted;
}
