// Releasing holds with no plan to go by.

import type { Context, Decision, HoldSpec } from '../change/change.ts';
import { type Need, rulesFor } from '../change/needs.ts';
import type { Rule } from '../kube/access.ts';
import { concurrently, groupBy } from '../kube/concurrently.ts';
import {
  type Claim,
  claimsOn,
  emptyLedger,
  type Hold,
  isOnCount,
  type Ledger,
  type Place,
  placeOf,
} from '../state/holds.ts';
import { HOLD_NEEDS } from './fields.ts';
import { KEDA_NEED } from './keda.ts';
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
  const ledgers = await concurrently(places, ({ namespace, ledger }) =>
    // One ledger that cannot be read must keep no other namespace at zero.
    context.ledgers
      .read(namespace || undefined, ledger)
      .catch((error: unknown) => [{ ...emptyLedger(namespace, ledger), unreadable: error as Error }]),
  );
  const reaches = ledgers.flat().map((ledger) => ({ ledger, matches }));
  const terms = ofPlan && { authority: context, protects: context };
  const decision = await release(context, reaches, { wait, starting: wait ? 'await' : 'forget', ...terms });
  if (ofPlan !== 'keeps') return decision;
  return { changes: decision.changes?.filter(({ reason }) => reason === FAILED_MIGRATION) };
}

function rulesToRelease(namespace: string, holds: Hold[]): Rule[] {
  return [...groupBy(holds, ({ resource }) => resource)].flatMap(([resource, own]) => {
    const read: Need =
      own.length > FEW ? { of: [resource], verbs: ['list'] } : { of: [resource], verbs: ['get'], names: ['$names'] };
    const spec: HoldSpec = { resources: [resource], names: own.map(({ name }) => name), fields: !isOnCount(own[0]) };
    const keda = own.some((hold) => isOnCount(hold) && hold.keda) ? [KEDA_NEED] : [];
    return rulesFor([read, ...HOLD_NEEDS, ...keda], spec, { namespace });
  });
}

/** The places and permissions for releasing the matching claims in these ledgers. */
export function reachOf(
  ledgers: Ledger[],
  matches: Releasing['matches'],
): Pick<Releasing, 'places' | 'matches' | 'rules'> {
  const reach = ledgers.flatMap((ledger) => {
    // One that could not be read is tried again, and fails the step.
    if (ledger.unreadable) return { place: placeOf(ledger), rules: [] };
    const { holds: standing, starting = [] } = ledger.content;
    const holds = [...standing, ...starting.map(({ hold }) => hold)].filter((hold) =>
      claimsOn(hold).some((claim) => matches(hold, claim)),
    );
    return holds.length ? { place: placeOf(ledger), rules: rulesToRelease(ledger.namespace, holds) } : [];
  });
  return { matches, places: reach.map(({ place }) => place), rules: reach.flatMap(({ rules }) => rules) };
}

export const STOP_ITS_CONTROLLER = 'stop that controller first, with a scaleDown step';
