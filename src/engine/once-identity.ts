// Which of a marker's successes is a step's own: that of the same plan, in the same install of its release.
import { findInstall, type Install } from '../helm/install.ts';
import { hasOwnRecords, storageOf } from '../helm/storage.ts';
import { releaseStore } from '../helm/store.ts';
import { hasStatus } from '../kube/status.ts';
import { type Marker, type Success, type SuccessFilter, successesOf, withSuccesses } from '../state/markers.ts';
import type { Session } from './session.ts';
import type { Task } from './task.ts';

/** Each edit of an unnamed plan's step leaves a success behind. */
const MAX_SUCCESSES = 100;
/** How far Helm's clock may be ahead of a run's. */
const CLOCK_SKEW_MS = 300_000;

const installs = new WeakMap<Session, Promise<Install | undefined>>();

/** It is read once in a run. A person or a manual Job that may not read Helm's records goes by the marker alone. */
export function installOf(session: Session, { scope }: Task): Promise<Install | undefined> {
  if (!scope.release) return Promise.resolve(undefined);
  const install =
    installs.get(session) ??
    findInstall(releaseStore(session.server().client(session.stop), storageOf({}, scope))).catch((error: unknown) => {
      if (hasOwnRecords(scope) || !hasStatus(error, 403)) throw error;
      return undefined;
    });
  installs.set(session, install);
  return install;
}

/** A success that names no install is an earlier one's only if it is plainly older than this one. */
function isOf(install: Install | undefined, success: Success): boolean {
  if (!install) return true;
  if (success.install) return success.install === install.firstDeployed;
  return !install.isPending && !(Date.parse(success.at) < Date.parse(install.firstDeployed) - CLOCK_SKEW_MS);
}

/** Whether a new success of the step takes this one's place. A plan with no name and no copy is known by its keys. */
const isReplacedBy = ({ scope, onceKey, isAnonymous }: Task, { copy, key }: Success): boolean =>
  copy === scope.copy && (!isAnonymous || key === onceKey);

/** The success for which the step is skipped. One with no copy counts for every copy, and the reverse. */
export function successOf(task: Task, marker: Marker | undefined, install: Install | undefined): Success | undefined {
  const latest = (marker ? successesOf(marker) : []).find(
    (it) => isOf(install, it) && (isReplacedBy(task, it) || (it.key === task.onceKey && !(it.copy && task.scope.copy))),
  );
  return latest?.key === task.onceKey ? latest : undefined;
}

export function withSuccess(task: Task, marker: Marker, success: Success): Marker {
  const others = successesOf(marker).filter((it) => !isReplacedBy(task, it));
  return withSuccesses(marker, [success, ...others].slice(0, MAX_SUCCESSES));
}

/** Picks a plan's successes. `keys` are those of its steps, if it has no name and no copy. */
export const successesOfPlan =
  (plan: string, copy: string | undefined, keys: (string | undefined)[] | undefined): SuccessFilter =>
  (marker, success) =>
    marker.plan === plan && (keys ? keys.includes(success.key) : !copy || !success.copy || success.copy === copy);
