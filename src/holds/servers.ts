// Finds the holds on shared servers. Their last user to stop takes them, and any user that starts ends them.

import { concurrently } from '../kube/concurrently.ts';
import { isHeldByFields } from '../rbac/permissions.ts';
import type { HoldSpec, Scope } from '../resources/scope.ts';
import { namespaceOf } from '../resources/selection.ts';
import {
  type Claim,
  COUNT_STORE,
  FIELD_STORE,
  type Hold,
  type HoldStore,
  type HoldStoreReader,
  type SharedServer,
} from '../state/holds.ts';
import { formatSelector, labelMatcher } from '../util/selector.ts';
import type { Authority } from './authority.ts';
import { tryToRead } from './unreadable.ts';
import { DEFAULT_RESOURCES } from './workloads.ts';

/** Some claims to release in one hold store. */
export interface Reach {
  store: HoldStore;
  matches?(hold: Hold, claim: Claim): boolean;
  /** Whether a user of this shared server is starting, which ends the claims of all its users. */
  starts?(hold: Hold): boolean;
  /** Whether a user's record asks for this server, and the plan does not. */
  withholds?(hold: Hold): boolean;
  /** A look at every namespace found the hold store, and nothing says that it has such claims. */
  byChance?: boolean;
  /** What to add if the hold store cannot be read. */
  advice?: string;
}

/** Filters go by what was recorded when the hold was taken. */
export function holdMatcher({ resources, names, release, selector }: HoldSpec): (hold: Hold) => boolean {
  const hasLabels = labelMatcher(selector);
  return (hold) =>
    (resources?.includes(hold.resource) ?? true) &&
    (names?.includes(hold.name) ?? true) &&
    (!release || hold.release === release) &&
    hasLabels(hold.labels);
}

/** The hold stores that a step's types are held in. */
export const storeNamesOf = ({ resources = DEFAULT_RESOURCES, ...spec }: HoldSpec): string[] => [
  ...new Set(resources.map((resource) => (isHeldByFields(spec, resource) ? FIELD_STORE : COUNT_STORE))),
];

/** The shared servers that a plan stops. */
export function serversOf(scope: Scope): SharedServer[] {
  return scope.takers.flatMap((taker) => {
    const { unlessUsedBy, resources = DEFAULT_RESOURCES, names, selector, release } = taker;
    const namespace = namespaceOf(taker, scope);
    return unlessUsedBy ? { namespace, resources, names, release, selector: selector && formatSelector(selector) } : [];
  });
}

/** A claim that is ending, and the namespace whose editors could have written it. */
export interface User {
  claim: Claim;
  namespace: string;
}

/** Whether a plan's own steps stop this server, or say to start it. */
function isNamedBy(plan: Authority, { namespace }: HoldStore, hold: Hold): boolean {
  const steps = [...plan.takers.filter(({ unlessUsedBy }) => unlessUsedBy), ...(plan.restores ?? [])];
  return steps.some((step) => (namespaceOf(step, plan) ?? namespace) === namespace && holdMatcher(step)(hold));
}

/** The servers that these users name. A plan takes a user's word only for a server in that user's namespace. */
export async function reachServers(stores: HoldStoreReader, users: User[], plan?: Authority): Promise<Reach[]> {
  const named = users.flatMap(({ claim: { uses = [] }, namespace: home }) => uses.map((server) => ({ server, home })));
  const servers = new Map(named.map((it) => [JSON.stringify(it), it]));
  const places = [...servers.values()].flatMap((it) => storeNamesOf(it.server).map((name) => ({ ...it, name })));
  const reaches = await concurrently(places, async ({ server, home, name }) =>
    (await tryToRead(stores, server.namespace, name)).map((store): Reach => {
      const isUsed = holdMatcher(server);
      const mayStart = (hold: Hold): boolean => !plan || store.namespace === home || isNamedBy(plan, store, hold);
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
