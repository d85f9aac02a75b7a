// Releasing holds with no plan to go by.

import type { Context, Decision } from '../change/change.ts';
import type { Rule } from '../kube/access.ts';
import { concurrently, groupBy } from '../kube/concurrently.ts';
import { type Permission, rulesFor } from '../rbac/permissions.ts';
import type { HoldSpec } from '../resources/scope.ts';
import {
  type Claim,
  claimsOn,
  emptyHoldStore,
  type Hold,
  type HoldStore,
  isOnCount,
  type Place,
  placeOf,
} from '../state/holds.ts';
import { HOLD_PERMISSIONS } from './fields.ts';
import { KEDA_PERMISSION } from './keda.ts';
import { FAILED_MIGRATION } from './migration.ts';
import { FEW } from './observe.ts';
import { release } from './restoring.ts';

/** How the report names it. */
export const RELEASING = 'restore';
export const STILL_HELD =
  'Workloads may still be at zero: "chartsweep holds" lists them, and "chartsweep restore" brings them back.';

export interface Releasing {
  places: Place[];
  matches(hold: Hold, claim: Claim): boolean;
  wait: boolean;
  kubeconfig?: string;
  rules?: Rule[];
  /** It tidies up after a plan's failure. A plan that `keeps` its holds only has a failed migration noted in them. */
  ofPlan?: 'releases' | 'keeps';
}

export async function releaseIn({ places, matches, wait, ofPlan }: Releasing, context: Context): Promise<Decision> {
  const stores = await concurrently(places, ({ namespace, ledger }) =>
    // One hold store that cannot be read must keep no other namespace at zero.
    context.stores
      .read(namespace || undefined, ledger)
      .catch((error: unknown) => [{ ...emptyHoldStore(namespace, ledger), unreadable: error as Error }]),
  );
  const reaches = stores.flat().map((store) => ({ store, matches }));
  const terms = ofPlan && { authority: context, protects: context };
  const decision = await release(context, reaches, { wait, starting: wait ? 'await' : 'forget', ...terms });
  if (ofPlan !== 'keeps') return decision;
  return { changes: decision.changes?.filter(({ reason }) => reason === FAILED_MIGRATION) };
}

function rulesToRelease(namespace: string, holds: Hold[]): Rule[] {
  return [...groupBy(holds, ({ resource }) => resource)].flatMap(([resource, own]) => {
    const read: Permission =
      own.length > FEW ? { of: [resource], verbs: ['list'] } : { of: [resource], verbs: ['get'], names: ['$names'] };
    const spec: HoldSpec = { resources: [resource], names: own.map(({ name }) => name), fields: !isOnCount(own[0]) };
    const keda = own.some((hold) => isOnCount(hold) && hold.keda) ? [KEDA_PERMISSION] : [];
    return rulesFor([read, ...HOLD_PERMISSIONS, ...keda], spec, { namespace });
  });
}

/** The places and permissions for releasing the matching claims in these hold stores. */
export function reachOf(
  stores: HoldStore[],
  matches: Releasing['matches'],
): Pick<Releasing, 'places' | 'matches' | 'rules'> {
  const reach = stores.flatMap((store) => {
    // One that could not be read is tried again, and fails the step.
    if (store.unreadable) return { place: placeOf(store), rules: [] };
    const { holds: standing, starting = [] } = store.content;
    const holds = [...standing, ...starting.map(({ hold }) => hold)].filter((hold) =>
      claimsOn(hold).some((claim) => matches(hold, claim)),
    );
    return holds.length ? { place: placeOf(store), rules: rulesToRelease(store.namespace, holds) } : [];
  });
  return { matches, places: reach.map(({ place }) => place), rules: reach.flatMap(({ rules }) => rules) };
}

export const STOP_ITS_CONTROLLER = 'stop that controller first, with a scaleDown step';
