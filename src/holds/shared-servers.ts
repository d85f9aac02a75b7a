// `unlessUsedBy`: a shared server is held only while none of its users is running. The last user to stop takes its hold,
// and any user that starts ends it.
//
// There is no lock. A run that stops a user takes the server's hold, and then reads the users again. A run that starts a
// user scales it up, and then reads the holds again. So one of the two always sees the other. The server's hold records
// the resourceVersion that is about to be scaled down. While the server still has that version the scale-down may be on
// its way, so another run may mark the hold as released, but does not remove it.

import { refOfTarget, resultOf } from '../change/builders.ts';
import {
  type Change,
  type Context,
  type Decision,
  type PendingResource,
  type Target,
  takesHold,
} from '../change/change.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { describe, idOf, type KubeObject } from '../kube/objects.ts';
import type { HoldSpec, Scope } from '../resources/scope.ts';
import { namespaceOf } from '../resources/selection.ts';
import {
  type Hold,
  type HolderEntry,
  type HoldStore,
  type HoldStoreReader,
  loadHoldStore,
  refOfHold,
  type SharedServer,
} from '../state/holds.ts';
import { formatSelector } from '../util/selector.ts';
import { listSome } from '../util/text.ts';
import type { Authority } from './authority.ts';
import { heldFields, isPaused } from './fields.ts';
import { byStore, holdsIn, tryToRead } from './observe.ts';
import { heldWhileUsed, type Reach, releasesIn } from './release.ts';
import { DEFAULT_RESOURCES, holdMatcher, isExempt, splitByKind, storeNamesOf, takenIn, uidOf } from './steps.ts';
import { checkNoUsers } from './strictness.ts';
import type { Holding } from './take.ts';
import { selectWorkloads } from './workloads.ts';

/** The shared servers that a plan stops. */
export function serversOf(scope: Scope): SharedServer[] {
  return scope.takers.flatMap((taker) => {
    const { unlessUsedBy, resources = DEFAULT_RESOURCES, names, selector, release } = taker;
    const namespace = namespaceOf(taker, scope);
    return unlessUsedBy ? { namespace, resources, names, release, selector: selector && formatSelector(selector) } : [];
  });
}

/** A holder entry that is ending, and the namespace whose editors could have written it. */
export interface User {
  entry: HolderEntry;
  namespace: string;
}

/** Whether a plan's own steps stop this server, or say to start it. */
function namesServer(plan: Authority, { namespace }: HoldStore, hold: Hold): boolean {
  const steps = [...plan.takers.filter(({ unlessUsedBy }) => unlessUsedBy), ...(plan.restores ?? [])];
  return steps.some((step) => (namespaceOf(step, plan) ?? namespace) === namespace && holdMatcher(step)(hold));
}

/** The servers that these users name. A plan takes a user's word only for a server in that user's namespace. */
export async function reachServers(stores: HoldStoreReader, users: User[], plan?: Authority): Promise<Reach[]> {
  const named = users.flatMap(({ entry: { uses = [] }, namespace: home }) => uses.map((server) => ({ server, home })));
  const servers = new Map(named.map((it) => [JSON.stringify(it), it]));
  const places = [...servers.values()].flatMap((it) => storeNamesOf(it.server).map((name) => ({ ...it, name })));
  const reaches = await concurrently(places, async ({ server, home, name }) =>
    (await tryToRead(stores, server.namespace, name)).map((store): Reach => {
      const isUsed = holdMatcher(server);
      const mayStart = (hold: Hold): boolean => !plan || store.namespace === home || namesServer(plan, store, hold);
      return {
        store,
        starts: (hold) => isUsed(hold) && mayStart(hold),
        withholds: (hold) => isUsed(hold) && !mayStart(hold),
        byChance: !server.namespace && Boolean(store.namespace),
        advice: 'A shared server that is held there may still be stopped.',
      };
    }),
  );
  return reaches.flat();
}

/** What the step itself stops is no user, even if the selection matches it. */
async function findUsers(
  context: Context,
  spec: HoldSpec,
  servers: Target[],
): Promise<{ running: Target[]; warnings: string[]; none: boolean }> {
  // Releases of one name in several namespaces may all use the server.
  const users = { ...spec, namesakes: true };
  const own = new Set(servers.filter((it) => !isExempt(it)).map(uidOf));
  const isUser = ({ metadata }: KubeObject): boolean => !own.has(metadata.uid);
  const { counted, byFields } = splitByKind(users);
  const [workloads, others] = await Promise.all([
    selectWorkloads(context, counted, users, isUser),
    heldFields.select(context, byFields, users, isUser),
  ]);
  const found = new Set([...workloads.picked, ...others.picked].map(({ object }) => object.metadata.name));
  const missing = users.names?.filter((name) => !found.has(name)) ?? [];
  const what = found.size === 0 ? 'nothing' : missing.length > 0 && `no workload named ${listSome(missing)}`;
  return {
    running: [...workloads.picked.filter((it) => it.replicas > 0), ...others.picked.filter((it) => !isPaused(it))],
    none: found.size === 0,
    warnings: what ? [`unlessUsedBy matches ${what}. A user that does not exist counts as stopped.`] : [],
  };
}

/** Makes a decision to stop some servers depend on their users. The hold stores have been read before the users are. */
export async function unlessUsed(
  spec: HoldSpec,
  context: Context,
  { picked: servers, stores: opened }: Holding,
  stop: Decision,
): Promise<Decision> {
  const { unlessUsedBy } = spec;
  if (!unlessUsedBy) return stop;
  const uids = new Set(servers.map(uidOf));

  /** What to release: every user's entry if one is running, and what a user began to release while this step was writing. */
  function givingBack(stores: HoldStore[], running: Target[], done: readonly Change[]): Reach[] {
    const { written } = takenIn(done);
    return stores.map((store) => ({
      store,
      starts: ({ uid }) => running.length > 0 && uids.has(uid),
      matches: ({ uid, releasedBy }, entry) => entry === releasedBy && entry.run === context.run && written.has(uid),
    }));
  }

  async function verify(reader: Reader, done: Change[]): Promise<PendingResource[]> {
    const taken = byStore(done.filter(takesHold).map(({ hold }) => hold));
    if (taken.length === 0) return [];
    const left = (await stop.verify?.(reader, done)) ?? [];
    const stores = await concurrently(taken, ([{ store }]) => loadHoldStore(reader, store));
    const { running } = await findUsers({ ...context, reader }, unlessUsedBy as HoldSpec, servers);
    const inUse = await heldWhileUsed(reader, givingBack(stores, running, done), context);
    if (inUse.length > 0 || spec.strict) return inUse.length > 0 ? inUse : left;
    const own = holdsIn(stores).filter(({ hold }) => hold.holders.some(({ run }) => run === context.run));
    const standing = new Set(own.map(({ store, hold }) => idOf(refOfHold(store, hold))));
    const message = 'one of its users has started since, which ended this hold';
    return left.map((it) => (standing.has(idOf(it)) ? it : { ...it, message, excused: true }));
  }

  const { running, warnings, none } = await findUsers(context, unlessUsedBy, servers);
  if (none && servers.length > 0 && context.done.length === 0) await checkNoUsers(unlessUsedBy, spec, context);
  const back = await releasesIn(context.reader, givingBack(opened, running, context.done), { authority: context });
  const findings = [...(stop.findings ?? []), ...back.findings];
  if (running.length === 0) {
    const changes = [...(stop.changes ?? []), ...back.changes];
    return { ...stop, changes, findings, warnings: [...(stop.warnings ?? []), ...warnings], verify };
  }
  const message = `still used by ${listSome(running.map(refOfTarget).map(describe))}`;
  const kept = servers.map((server) => resultOf(server, 'kept', 'in-use', message));
  return { changes: back.changes, findings: [...findings, ...kept], warnings, strict: spec.strict, verify };
}
