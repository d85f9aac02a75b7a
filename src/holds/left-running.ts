// A scale-down's default types leave out CronJobs and DaemonSets. Whoever selects one must say what is to become of it.

import { refOfTarget } from '../change/builders.ts';
import type { Context, Target } from '../change/change.ts';
import { select } from '../change/select.ts';
import { describe } from '../kube/objects.ts';
import { isChartsweep } from '../ownership/chartsweep.ts';
import { keepMarkOn } from '../ownership/keep-marks.ts';
import { isInRelease } from '../ownership/release.ts';
import { type Permission, selectionPermissions } from '../rbac/permissions.ts';
import type { HoldSpec } from '../resources/scope.ts';
import { namespaceOf } from '../resources/selection.ts';
import { Refusal } from '../util/errors.ts';
import { labelMatcher } from '../util/selector.ts';
import { listSome } from '../util/text.ts';
import { isPaused, pauseOf } from './pauses.ts';
import { DEFAULT_RESOURCES } from './workloads.ts';

const OTHERS = ['cronjobs.batch', 'daemonsets.apps'];

export const LEFT_RUNNING_PERMISSIONS: Permission[] = selectionPermissions([], OTHERS).map((need) => ({
  ...need,
  if: [...(need.if ?? []), 'defaultResources'],
}));

function isTakenBy(taker: HoldSpec, target: Target, context: Context): boolean {
  const { name, namespace, labels } = target.object.metadata;
  return Boolean(
    taker.resources?.includes(target.type.resource) &&
      // A hold on some other field stops nothing.
      (!taker.set || Object.keys(pauseOf(target).set).every((pointer) => pointer in (taker.set ?? {}))) &&
      (namespaceOf(taker, context) ?? namespace) === namespace &&
      (taker.names?.includes(name) ?? true) &&
      (!taker.release || isInRelease(target, taker.release)) &&
      labelMatcher(taker.selector)(labels),
  );
}

/** Refuses a step with no `resources` that matches one. A rollback or an uninstall runs a stored plan, and only warns. */
export async function checkLeftRunning(spec: HoldSpec, context: Context): Promise<string[]> {
  if (spec.resources || context.done.length > 0) return [];
  const { picked } = await select(context, {
    resources: OTHERS,
    selection: spec,
    pick(target) {
      const { type, object, found } = target;
      const isSettled =
        isChartsweep(object) ||
        isPaused(target) ||
        keepMarkOn(object, { ownOnly: found?.byName, scaling: true }) ||
        context.stoppedToo?.some((taker) => isTakenBy(taker, target, context));
      return isSettled ? undefined : { resource: type.resource, name: describe(refOfTarget(target)) };
    },
  });
  if (picked.length === 0) return [];
  const line = (resources: string[]): string => `"resources: [${resources.join(', ')}]"`;
  const including = [...DEFAULT_RESOURCES, ...new Set(picked.map(({ resource }) => resource))];
  const message =
    `The selection also matches ${listSome(picked.map(({ name }) => name))}, which would keep running. ` +
    `To stop that too, add ${line(including)} to the step. To leave it running, add ${line(DEFAULT_RESOURCES)}.`;
  if (/-(rollback|delete)$|^failure$/.test(context.event ?? '')) return [message];
  throw new Refusal('left-running', message);
}
