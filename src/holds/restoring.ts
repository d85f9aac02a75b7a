// The decision of a step that releases holds: its changes, and what it then waits for.

import { pendingOf } from '../change/builders.ts';
import type { Change, Context, Decision, Finding } from '../change/change.ts';
import { failed } from '../resources/conditions.ts';
import { holdStoreReader, NOBODY, refOfHold, unreadableAmong } from '../state/holds.ts';
import { awaitedIn, notBackYet } from './coming-back.ts';
import { restoreCommand } from './holders.ts';
import { FAILED_MIGRATION } from './migration.ts';
import type { Placed } from './observe.ts';
import { dropStarting } from './recording.ts';
import { dropGone, heldInVain, leavingIn, releasesIn, type Terms } from './release.ts';
import { type Reach, reachServers, type User } from './servers.ts';
import { findingOn } from './unreadable.ts';

export interface Restoring extends Terms {
  wait: boolean;
  /** What becomes of the objects that an earlier run brought back, and did not see ready. By default, nothing. */
  starting?: 'await' | 'forget';
}

const releasedIn = (done: readonly Change[]): User[] =>
  done.flatMap(({ hold }) =>
    hold?.hold.releasedBy ? { claim: hold.hold.releasedBy, namespace: hold.store.namespace } : [],
  );

/** The shared servers that only a user's record asks for. */
function withheldIn(reaches: Reach[]): Finding[] {
  const leaving = new Set(leavingIn(reaches).map(({ hold }) => hold.uid));
  return reaches.flatMap(({ store, withholds }) =>
    store.content.holds.flatMap((hold): Finding[] => {
      const claim = hold.holders.find(({ shared }) => shared);
      if (!claim || !withholds?.(hold) || leaving.has(hold.uid)) return [];
      const message = `a restored workload's record says that it uses this server, but no step of this plan names it. Add a restore step for namespace ${store.namespace}, or run: ${restoreCommand(claim, store.namespace)}`;
      return [{ ...refOfHold(store, hold), outcome: 'refused', reason: 'not-in-plan', message }];
    }),
  );
}

/** What another step of the same run has waited for is that step's to report. */
function startingIn(reaches: Reach[], { run }: Context, mode: Restoring['starting']): Placed[] {
  return reaches.flatMap(({ store, matches, starts }) =>
    (store.content.starting ?? []).flatMap(({ hold, run: waiter }) => {
      const claim = hold.releasedBy ?? NOBODY;
      const isDue = mode === 'forget' || (mode === 'await' && waiter !== run);
      return isDue && (matches?.(hold, claim) || (claim.shared && starts?.(hold))) ? { store, hold } : [];
    }),
  );
}

export async function release(context: Context, own: Reach[], restoring: Restoring): Promise<Decision> {
  const { reader, ending, run } = context;
  const wait = restoring.wait && !ending;
  const leaving = leavingIn(own).flatMap(({ store: { namespace }, hold, claims }) =>
    hold.holders.every((claim) => claims.includes(claim)) ? claims.map((claim) => ({ claim, namespace })) : [],
  );
  const reaches = [
    ...own,
    ...(await reachServers(context.stores, [...leaving, ...releasedIn(context.done)], restoring.authority)),
  ];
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
      // A user that is stopping reads the counts after it has taken its hold, and this reads the holds after the counts
      // are back. So one of the two always sees the other.
      const servers = await reachServers(holdStoreReader(latest), releasedIn(done), restoring.authority);
      const stopped = await heldInVain(latest, servers, restoring.authority);
      if (stopped.length > 0 || !wait) return stopped;
      return notBackYet(latest, done, restoring.starting === 'await' ? earlier : []);
    },
    conclude: (client, done) => dropStarting(client, [...(wait ? awaitedIn(done) : []), ...earlier]),
  };
}
