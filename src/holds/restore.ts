// Releases holds, and waits for their objects to be back. A `restore` step, a failed run and `undo` all come this way, and
// differ only in which holder entries they mean.

import { pendingOf } from '../change/builders.ts';
import type { Change, Context, Decision, Finding, PendingResource } from '../change/change.ts';
import type { Rule } from '../kube/access.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently, groupBy } from '../kube/concurrently.ts';
import { type Permission, rulesFor } from '../rbac/permissions.ts';
import { failed, inProgress } from '../resources/conditions.ts';
import type { HoldSpec } from '../resources/scope.ts';
import {
  emptyHoldStore,
  entriesOn,
  formatOf,
  type Hold,
  type HolderEntry,
  type HoldStore,
  holdStoreReader,
  isOnCount,
  NOBODY,
  type Place,
  placeOf,
  refOfHold,
  unreadableAmong,
} from '../state/holds.ts';
import { Failure, Refusal } from '../util/errors.ts';
import { restoreCommand } from './holders.ts';
import { FAILED_MIGRATION } from './migration.ts';
import { FEW, kindOfHold, observe, type Placed, type Sighting } from './observe.ts';
import { dropStarting } from './recording.ts';
import { asSentence, dropGone, heldWhileUsed, leavingIn, type Reach, releasesIn, type Terms } from './release.ts';
import { reachServers, type User } from './shared-servers.ts';
import { HOLD_PERMISSIONS, KEDA_PERMISSION } from './steps.ts';

async function pendingIn(reader: Reader, { store, hold, live, error }: Sighting): Promise<PendingResource[]> {
  if (error) throw error;
  const ref = refOfHold(store, hold);
  const wasBack = isOnCount(hold) ? 'its count was back' : 'its fields were back';
  if (live?.object.metadata.uid !== hold.uid)
    return [{ ...ref, reason: 'not-found', ...failed(`${wasBack}, but it has been deleted since`) }];
  const awaited = await kindOfHold(hold).awaited(reader, hold, live);
  if (!awaited) return [];
  if (awaited.reason !== 'scaled-back-down') return [{ ...ref, ...awaited }];
  const [latest] = await holdStoreReader(reader).read(store.namespace, store.name);
  const holders = latest?.content.holds.find(({ uid }) => uid === hold.uid)?.holders.map(({ holder }) => holder) ?? [];
  if (holders.length === 0) return [{ ...ref, ...awaited }];
  const heldAgain = inProgress(`${wasBack}, but ${holders.join(', ')} now holds it`);
  return [{ ...ref, ...heldAgain, reason: 'held', excused: true }];
}

async function notBackYet(reader: Reader, back: Placed[]): Promise<PendingResource[]> {
  return (await concurrently(await observe(reader, back), (sighting) => pendingIn(reader, sighting))).flat();
}

/** What these changes brought back and can be waited for, under the UID that it has now. */
const awaitedIn = (done: readonly Change[]): Placed[] =>
  done.flatMap(({ hold, object }) =>
    hold?.awaited ? { store: hold.store, hold: { ...hold.hold, uid: object.metadata.uid } } : [],
  );

/** A hold store that cannot be read fails the step, once the others' objects are back. */
function findingOn({ namespace, name, unreadable }: HoldStore, advice?: string): Finding[] {
  if (!unreadable) return [];
  const ref = { group: '', kind: formatOf(name).medium, namespace: namespace || undefined, name };
  const outcome = unreadable instanceof Refusal ? 'refused' : 'failed';
  const reason = unreadable instanceof Failure || unreadable instanceof Refusal ? unreadable.reason : 'unreadable';
  const message = advice ? `${asSentence(unreadable.message)} ${advice}` : unreadable.message;
  return [{ ...ref, outcome, reason, message }];
}

export interface Restoring extends Terms {
  wait: boolean;
  /** What becomes of the objects that an earlier run brought back, and did not see ready. By default, nothing. */
  starting?: 'await' | 'forget';
}

const releasedIn = (done: readonly Change[]): User[] =>
  done.flatMap(({ hold }) =>
    hold?.hold.releasedBy ? { entry: hold.hold.releasedBy, namespace: hold.store.namespace } : [],
  );

/** Refusals for the shared servers that a user's record asks for, and no step of the plan. */
function withheldIn(reaches: Reach[]): Finding[] {
  const leaving = new Set(leavingIn(reaches).map(({ hold }) => hold.uid));
  return reaches.flatMap(({ store, withholds }) =>
    store.content.holds.flatMap((hold): Finding[] => {
      const entry = hold.holders.find(({ shared }) => shared);
      if (!entry || !withholds?.(hold) || leaving.has(hold.uid)) return [];
      const message = `a restored workload's record says that it uses this server, but no step of this plan names it. Add a restore step for namespace ${store.namespace}, or run: ${restoreCommand(entry, store.namespace)}`;
      return [{ ...refOfHold(store, hold), outcome: 'refused', reason: 'not-in-plan', message }];
    }),
  );
}

/** What earlier runs have brought back and not seen ready. What a step of this run has waited for is that step's to report. */
function startingIn(reaches: Reach[], { run }: Context, mode: Restoring['starting']): Placed[] {
  return reaches.flatMap(({ store, matches, starts }) =>
    (store.content.starting ?? []).flatMap(({ hold, run: waiter }) => {
      const entry = hold.releasedBy ?? NOBODY;
      const isDue = mode === 'forget' || (mode === 'await' && waiter !== run);
      return isDue && (matches?.(hold, entry) || (entry.shared && starts?.(hold))) ? { store, hold } : [];
    }),
  );
}

/** The decision of a step that releases holds: its changes, and what it then waits for. */
export async function release(context: Context, own: Reach[], restoring: Restoring): Promise<Decision> {
  const { reader, ending, run } = context;
  const wait = restoring.wait && !ending;
  const leaving = leavingIn(own).flatMap(({ store: { namespace }, hold, entries }) =>
    hold.holders.every((entry) => entries.includes(entry)) ? entries.map((entry) => ({ entry, namespace })) : [],
  );
  const users = [...leaving, ...releasedIn(context.done)];
  const reaches = [...own, ...(await reachServers(context.stores, users, restoring.authority))];
  const { changes, findings, followsUp } = await releasesIn(reader, reaches, restoring);
  const earlier = ending ? [] : startingIn(reaches, context, restoring.starting);
  const noted = (change: Change): Change =>
    wait && change.hold?.awaited ? { ...change, hold: { ...change.hold, awaitedBy: run } } : change;
  return {
    changes: [...changes.map(noted), ...(ending ? [] : await dropGone(reader, changes))],
    findings: [
      ...reaches.flatMap(({ store, byChance, advice }) => (byChance ? [] : findingOn(store, advice))),
      ...findings,
      ...withheldIn(reaches),
    ],
    next: followsUp ? 'decide-again' : undefined,
    warnings: unreadableAmong(own.flatMap(({ store, byChance }) => (byChance ? store : []))),
    async verify(latest, done) {
      // A run in which nothing else has failed must not pass with its workloads at zero.
      const kept =
        context.failing || context.event === 'failure' ? [] : done.filter(({ reason }) => reason === FAILED_MIGRATION);
      if (kept.length > 0) return kept.map((it) => pendingOf(it, it.reason, failed(it.message)));
      // The holds are read again after the counts are back; see `shared-servers.ts`.
      const servers = await reachServers(holdStoreReader(latest), releasedIn(done), restoring.authority);
      const stopped = await heldWhileUsed(latest, servers, restoring.authority);
      if (stopped.length > 0 || !wait) return stopped;
      const inherited = restoring.starting === 'await' ? earlier : [];
      const [pending, others] = await Promise.all([notBackYet(latest, awaitedIn(done)), notBackYet(latest, inherited)]);
      // Whoever has stopped or deleted what an earlier run brought back meant to.
      return [...pending, ...others.filter(({ reason }) => reason === 'not-ready')];
    },
    conclude: (client, done) => dropStarting(client, [...(wait ? awaitedIn(done) : []), ...earlier]),
  };
}

export const STILL_HELD =
  'Workloads may still be at zero: "chartsweep holds" lists them, and "chartsweep restore" brings them back.';

/** Which holds to release where there is no `restore` step: after a run's failure, or from a command. */
export interface Releasing {
  places: Place[];
  matches(hold: Hold, entry: HolderEntry): boolean;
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

/** The places and permissions for releasing the matching entries in these hold stores. */
export function reachOf(
  stores: HoldStore[],
  matches: Releasing['matches'],
): Pick<Releasing, 'places' | 'matches' | 'rules'> {
  const reach = stores.flatMap((store) => {
    // One that could not be read is tried again, and fails the step.
    if (store.unreadable) return { place: placeOf(store), rules: [] };
    const { holds: standing, starting = [] } = store.content;
    const holds = [...standing, ...starting.map(({ hold }) => hold)].filter((hold) =>
      entriesOn(hold).some((entry) => matches(hold, entry)),
    );
    return holds.length ? { place: placeOf(store), rules: rulesToRelease(store.namespace, holds) } : [];
  });
  return { matches, places: reach.map(({ place }) => place), rules: reach.flatMap(({ rules }) => rules) };
}

export const STOP_ITS_CONTROLLER = 'stop that controller first, with a scaleDown step';
