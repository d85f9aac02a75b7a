// Releasing holds. `restore`, a failed run and `undo` all do it this way, and differ only in which claims they mean.

import { refOfTarget, slim } from '../change/builders.ts';
import type { Change, Finding, PendingResource, Target } from '../change/change.ts';
import { withObjections } from '../crds/objections.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently, groupBy } from '../kube/concurrently.ts';
import { describe, idOf, type ResourceType } from '../kube/objects.ts';
import { inProgress } from '../resources/conditions.ts';
import type { Scope } from '../resources/scope.ts';
import { type Claim, claimsOn, isOnCount, keyOfStore, neededFields, refOfHold } from '../state/holds.ts';
import { messageOf } from '../util/errors.ts';
import { shellCommand } from '../util/shell.ts';
import { type Authority, objectionTo } from './authority.ts';
import { labelOf, restoreCommand } from './holders.ts';
import { findScalers, resume } from './keda.ts';
import type { Wanted, WantedReader } from './kind.ts';
import { FAILED_MIGRATION, migrationBehind } from './migration.ts';
import { kindOfHold, observe, type Placed, type Sighting } from './observe.ts';
import { mayHaveDefault } from './replica-count.ts';
import type { Reach } from './servers.ts';
import { asSentence } from './unreadable.ts';
import { type Workload, whoScaled } from './workloads.ts';

interface Leaving extends Placed {
  claims: [Claim, ...Claim[]];
  /** Those among them that another user of a shared server took. */
  others?: Claim[];
}

export function leavingIn(reaches: Reach[]): Leaving[] {
  return [...groupBy(reaches, ({ store }) => keyOfStore(store)).values()].flatMap((group) => {
    const [{ store }] = group;
    return store.content.holds.flatMap((hold): Leaving[] => {
      const own = claimsOn(hold).filter((claim) => group.some(({ matches }) => matches?.(hold, claim)));
      // One user that starts is enough, however many have stopped.
      const isStarted = own.some(({ shared }) => shared) || group.some(({ starts }) => starts?.(hold));
      const others = claimsOn(hold).filter((claim) => isStarted && claim.shared && !own.includes(claim));
      const [first, ...rest] = [...own, ...others];
      return first ? [{ store, hold, claims: [first, ...rest], others }] : [];
    });
  });
}

function changeFor(
  { store, hold, claims, others = [], live }: Sighting<Leaving>,
  scaler: Target | undefined,
  wanted?: Wanted,
): Change {
  const { resource, uid } = hold;
  const ref = refOfHold(store, hold);
  // Only the names of a vanished object's type are ever looked at.
  const type = live?.type ?? ({ resource, group: ref.group, kind: ref.kind } as ResourceType);
  const object = live?.object ?? { metadata: { namespace: ref.namespace, name: ref.name, uid, resourceVersion: '' } };
  const target = { op: 'release', type, object, stage: -claims[0].order } as const;
  const left = { ...hold, holders: hold.holders.filter((claim) => !claims.includes(claim)) };
  const stillHeld = `still held by ${left.holders.map((it) => (it.holder === claims[0].holder ? labelOf(it) : it.holder)).join(', ')}`;
  if (left.holders.length > 0 && (isOnCount(left) || neededFields(left).length === left.fields.length)) {
    const warning = `${describe(ref)} is ${stillHeld}. "chartsweep holds -n ${store.namespace}" says since when.`;
    return { ...target, hold: { store, hold: left }, outcome: 'kept', reason: 'held', message: stillHeld, warning };
  }
  // Another user's run has recorded its hold, and may be about to write. Nothing short of a real change would void that.
  const writer = others.find(({ shared }) => live && shared?.writing === live.object.metadata.resourceVersion);
  const released = { ...left, releasedBy: writer ?? claims[0] };
  const { lost, dropped, awaited, message, ...ending } = kindOfHold(hold).release(released, live, wanted);
  // A run that was killed just after its write has not waited.
  const isResumed = isOnCount(hold) && hold.releasedBy && hold.replicas > 0 && ending.reason === 'released';
  const isLast = left.holders.length === 0;
  return {
    ...target,
    ...ending,
    message: isLast ? message : `${message}; its other fields are ${stillHeld}`,
    warning:
      lost &&
      `The hold on ${describe(ref)} is dropped: ${lost}.${dropped ? ` The earlier values stay under "dropped" in the ${store.seen ? 'Secret' : 'ConfigMap'} ${store.namespace}/${store.name}.` : ''}`,
    hold: {
      store,
      hold: released,
      dropped,
      lingers: writer && !ending.write,
      awaited: (awaited || isResumed) && isLast,
    },
    first: isOnCount(hold) ? resume(scaler, hold.keda) : undefined,
  };
}

/** Adds each hold's ScaledObject, or the error that kept it from being read. */
async function withScalers<S extends Sighting>(reader: Reader, sightings: S[]): Promise<(S & { scaler?: Target })[]> {
  const groups = await concurrently(
    groupBy(sightings, ({ store }) => store.namespace),
    async ([namespace, own]) => {
      const paused = own.flatMap(({ store, hold }) =>
        isOnCount(hold) && hold.keda ? { ...refOfHold(store, hold), scaler: hold.keda.name } : [],
      );
      if (paused.length === 0) return own;
      try {
        const scalerOf = await findScalers(reader, namespace, paused);
        return own.map((it) => ({ ...it, scaler: scalerOf(refOfHold(it.store, it.hold)) }));
      } catch (error) {
        return own.map((it) => (isOnCount(it.hold) && it.hold.keda ? { ...it, error } : it));
      }
    },
  );
  return groups.flat();
}

/** Changes that drop the records of deleted objects, whoever held them, from the hold stores that `changes` write anyway. */
export async function dropGone(reader: Reader, changes: Change[]): Promise<Change[]> {
  const edits = changes.flatMap(({ hold }) => hold ?? []);
  const takers = new Set(
    changes.flatMap(({ hold, op }) => (op === 'hold' && hold?.hold.holders.slice(-1).map(labelOf)) || []),
  );
  // The upgrade that a holder is stopping things for may create its object again.
  const isTaking = (claim: Claim): boolean => takers.has(labelOf(claim));
  const others = [...groupBy(edits, ({ store }) => keyOfStore(store)).values()].flatMap((own) => {
    const [{ store }] = own;
    const taken = new Set(own.map(({ hold }) => idOf(refOfHold(store, hold))));
    return store.content.holds
      .filter((hold) => !taken.has(idOf(refOfHold(store, hold))) && !hold.holders.some(isTaking))
      .map((hold): Leaving => ({ store, hold, claims: claimsOn(hold) as Leaving['claims'] }));
  });
  const gone = (await observe(reader, others)).filter(({ live, error }) => !live && !error);
  // A ScaledObject that is still there is its holder's to resume. A record that is in doubt does no harm.
  return (await withScalers(reader, gone)).flatMap((it) => (it.scaler || it.error ? [] : changeFor(it, undefined)));
}

const isOverridden = ({ hold, live }: Sighting): boolean => kindOfHold(hold).observe(hold, live) === 'overridden';

/** What a release goes by, besides the hold stores. The commands, which a person confirms, have none of it. */
export interface Terms {
  /** What the plan may put back. */
  authority?: Authority;
  /** The run, if its release's own workloads are to stay held after a failed migration. */
  protects?: Scope;
  wanted?: WantedReader;
}

/** Leaves the claims, and notes why in them, so that no later failure ends them either. */
function keptFor(migration: string, { store, hold, claims }: Leaving, live: Target): Change {
  const holders = hold.holders.map((claim) =>
    claims.includes(claim) ? { ...claim, failedMigration: migration } : claim,
  );
  return {
    op: 'release',
    type: live.type,
    object: slim(live.object),
    hold: { store, hold: { ...hold, holders }, lingers: true },
    outcome: 'kept',
    reason: FAILED_MIGRATION,
    message: `still held, since ${migration} did not succeed`,
    warning: `The migration ${migration} did not succeed, so the release's own workloads stay stopped, even through a rollback to a revision with no restore. Once the data is sound, upgrade again, or start them with: ${restoreCommand(claims[0], store.namespace)}`,
  };
}

/** Its hold was overridden, and stopping it now would be a change that no step has asked for. */
function runningAfter(migration: string, { store, hold }: Leaving, live: Workload): string {
  const stop = shellCommand('kubectl scale', [`${hold.resource}/${hold.name}`], {
    '-n': store.namespace,
    '--replicas': 0,
  });
  return `The migration ${migration} did not succeed, and ${describe(refOfHold(store, hold))} is running: ${whoScaled(live)} has set its count to ${live.replicas}. If it must not use that data, stop it with: ${stop}`;
}

async function verdictOn(
  reader: Reader,
  sighting: Sighting<Leaving> & { scaler?: Target },
  { authority, protects, wanted }: Terms,
): Promise<{ change: Change } | { finding: Finding }> {
  const { store, hold, claims, live, error, scaler } = sighting;
  const ref = refOfHold(store, hold);
  if (error) {
    const message = `it stays held. ${asSentence(messageOf(error))} To bring it back, run: ${restoreCommand(claims[0], store.namespace)}`;
    return { finding: { ...ref, outcome: 'failed', reason: 'unreadable', message } };
  }
  if (!live) return { change: changeFor(sighting, scaler) };
  const isRunning = isOnCount(hold) && isOverridden(sighting) && (live as Workload).replicas > 0;
  const migration = protects && migrationBehind(protects, sighting, claims, live);
  if (migration && !isRunning) return { change: keptFor(migration, sighting, live) };
  if (migration)
    return { change: { ...changeFor(sighting, scaler), warning: runningAfter(migration, sighting, live as Workload) } };
  const recorded = changeFor(sighting, scaler);
  const mayBeDefault = isOnCount(hold) && mayHaveDefault(hold, live as Workload);
  const asked = mayBeDefault || recorded.write ? await wanted?.(live, mayBeDefault ? undefined : claims[0]) : undefined;
  const change = asked ? changeFor(sighting, scaler, asked) : recorded;
  const message = authority && change.write && change.hold && (await objectionTo(reader, authority, change.hold, live));
  if (message) return { finding: { ...ref, outcome: 'refused', reason: 'not-in-plan', message } };
  // Objects may have come to depend on what was held in their CRD.
  const [harm] = (await withObjections(reader, [change]))[0]?.objections ?? [];
  if (!harm) return { change };
  const why = `it stays held: ${asSentence(harm.message)} Mend those objects, and restore again.`;
  return { finding: { ...ref, outcome: 'refused', reason: harm.reason, message: why } };
}

/** What it takes to release these claims, and no more. */
export async function releasesIn(
  reader: Reader,
  reaches: Reach[],
  terms: Terms,
): Promise<{ changes: Change[]; findings: Finding[]; followsUp: boolean }> {
  const sightings = await withScalers(reader, await observe(reader, leavingIn(reaches)));
  const verdicts = await concurrently(sightings, async (sighting) => ({
    sighting,
    ...(await verdictOn(reader, sighting, terms)),
  }));
  const due = verdicts.flatMap((it) => ('change' in it ? it : []));
  // A count may be held both as a count and as a field. The later hold hides the earlier, so it is released first.
  const onTop = new Set(
    due.flatMap(({ sighting, change }) => (change.write && !isOverridden(sighting) ? sighting.hold.uid : [])),
  );
  const now = due.filter(({ sighting }) => !(onTop.has(sighting.hold.uid) && isOverridden(sighting)));
  return {
    changes: now.map(({ change }) => change),
    followsUp: now.length < due.length,
    findings: verdicts.flatMap((it) => ('finding' in it ? it.finding : [])),
  };
}

/** The shared servers among these reaches that are held for want of a user, though one is running. */
export async function heldInVain(reader: Reader, reaches: Reach[], authority?: Authority): Promise<PendingResource[]> {
  const message = 'it was stopped while one of its users started';
  return (await releasesIn(reader, reaches, { authority })).changes.flatMap((change) =>
    change.hold?.lingers ? [] : { ...refOfTarget(change), reason: 'in-use', ...inProgress(message), mendable: true },
  );
}
