// Mistakes that a valid plan can have, and that no run reports.

import type { Rendered } from '../../helm/manifest.ts';
import { holderOf } from '../../holds/holders.ts';
import { builtIn } from '../../kube/built-in.ts';
import type { Reader } from '../../kube/client.ts';
import { concurrently } from '../../kube/concurrently.ts';
import { unlessForbidden } from '../../kube/status.ts';
import { isChartsweep } from '../../ownership/keep-marks.ts';
import { type Plan, runsOn } from '../../plan/plan.ts';
import { actions } from '../../plan/schema.ts';
import type { HoldSpec } from '../../resources/scope.ts';
import type { HookEvent } from '../../util/events.ts';

/** The events of each operation that leaves the release in place, in order. */
const SEQUENCES: HookEvent[][] = [
  ['pre-install', 'rollout', 'post-install'],
  ['pre-upgrade', 'rollout', 'post-upgrade'],
  ['pre-rollback', 'rollout', 'post-rollback'],
];

export interface Placed {
  plan: Plan;
  release?: string;
  namespace?: string;
  /** The deployer starts it on its steps' events. Otherwise any restore may follow any hold. */
  onEvents: boolean;
}

/** The holds that an install, an upgrade or a rollback would take and leave standing. */
export function neverRestored(plans: Placed[]): string[] {
  const steps = plans.flatMap(({ plan, release, namespace = '', onEvents }) => {
    const scope = { namespace, plan: plan.name ?? release ?? 'default', order: 0, takers: [] };
    return plan.steps.map((step) => ({
      ...step,
      holder: (step.spec as HoldSpec).holder,
      scope,
      onEvents,
      role: actions[step.action]?.holds,
    }));
  });
  const warnings = steps.flatMap((taker) => {
    if (taker.role !== 'takes') return [];
    const restores = steps.filter(
      ({ role, holder, scope }) =>
        role === 'releases' &&
        (holderOf({ holder }, scope) === holderOf(taker, taker.scope) || (!holder && scope.plan === taker.scope.plan)),
    );
    const isOpen = (event: HookEvent): boolean => {
      const rest = SEQUENCES.flatMap((it) => (it.includes(event) ? it.slice(it.indexOf(event)) : []));
      return rest.length > 0 && !restores.some((step) => !taker.onEvents || rest.some((it) => runsOn(step, it)));
    };
    const open = taker.events?.filter(isOpen) ?? [];
    if (open.length === 0) return [];
    return `No restore follows step ${taker.name ?? taker.action} on ${open.join(' or ')}, so what it stops stays stopped. Add a restore step that runs after it.`;
  });
  return [...new Set(warnings)];
}

/** The namespaces that are to get one of chartsweep's Roles, and that neither exist nor come with the chart. */
export async function missingNamespaces(reader: Reader, objects: Rendered[], home: string): Promise<string[]> {
  const roles = objects.filter((it) => it.kind === 'Role' && isChartsweep(it));
  const names = new Set(roles.flatMap(({ metadata }) => metadata.namespace ?? []));
  for (const { kind, metadata } of objects) if (kind === 'Namespace') names.delete(metadata.name);
  names.delete(home);
  const warnings = await concurrently(names, async (name) => {
    // An account that may not read a namespace learns nothing about it.
    const address = { type: builtIn('namespaces'), name };
    const exists = (await reader.get(address, { metadataOnly: true }).then(Boolean, unlessForbidden)) ?? true;
    return exists
      ? []
      : `Namespace ${name} does not exist, so the deployer would fail to create chartsweep's Role there. Create the namespace, or list it in rbac.optionalNamespaces.`;
  });
  return warnings.flat();
}
