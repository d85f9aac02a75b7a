// Decides what it takes to end some holder entries. The last holder to leave brings the object back. A hold on fields is
// released only for the fields that no other holder needs.

import { refOfTarget, slim } from '../change/builders.ts';
import { type Change, type Finding, type PendingResource, type Target, takesHold } from '../change/change.ts';
import { withObjections } from '../crds/objections.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently, groupBy } from '../kube/concurrently.ts';
import { describe, idOf, type ResourceType } from '../kube/objects.ts';
import { inProgress } from '../resources/conditions.ts';
import type { Scope } from '../resources/scope.ts';
import {
  entriesOn,
  type Hold,
  type HolderEntry,
  type HoldStore,
  isOnCount,
  neededFields,
  refOfHold,
} from '../state/holds.ts';
import { messageOf } from '../util/errors.ts';
import { shellCommand } from '../util/shell.ts';
import { type Authority, objectionTo } from './authority.ts';
import { findScalers, mayHaveDefault, resume } from './counts.ts';
import { labelOf, restoreCommand } from './holders.ts';
import type { Wanted, WantedReader } from './kind.ts';
import { FAILED_MIGRATION, migrationBehind } from './migration.ts';
import { byStore, kindOfHold, observe, type Placed, type Sighting } from './observe.ts';
import { type Workload, whoScaled } from './workloads.ts';

/** Which holder entries to end in one hold store. */
export interface Reach {
  store: HoldStore;
  matches?(hold: Hold, entry: HolderEntry): boolean;
  /** Whether a user of this shared server is starting, which ends the entries of all its users. */
  starts?(hold: Hold): boolean;
  /** Whether a user's record asks for this server, and the plan does not. */
  withholds?(hold: Hold): boolean;
  /** A look at every namespace found the hold store, and nothing says that it has such entries. */
  byChance?: boolean;
  /** What to add if the hold store cannot be read. */
  advice?: string;
}

export const asSentence = (text: string): string => (text.endsWith('.') ? text : `${text}.`);

/** A hold, with the entries that are to end. */
interface Leaving extends Placed {
  entries: [HolderEntry, ...HolderEntry[]];
  /** Those among them that other users of a shared server have made. */
  others?: HolderEntry[];
}

type Sighted = Sighting<Leaving> & { scaler?: Target };

export function leavingIn(reaches: Reach[]): Leaving[] {
  return byStore(reaches).flatMap((group) => {
    const [{ store }] = group;
    return store.content.holds.flatMap((hold): Leaving[] => {
      const own = entriesOn(hold).filter((entry) => group.some(({ matches }) => matches?.(hold, entry)));
      // One user that starts is enough, however many have stopped.
      const isStarted = own.some(({ shared }) => shared) || group.some(({ starts }) => starts?.(hold));
      const others = entriesOn(hold).filter((entry) => isStarted && entry.shared && !own.includes(entry));
      const [first, ...rest] = [...own, ...others];
      return first ? [{ store, hold, entries: [first, ...rest], others }] : [];
    });
  });
}

function changeFor({ store, hold, entries, others = [], live, scaler }: Sighted, wanted?: Wanted): Change {
  const { resource, uid } = hold;
  const ref = refOfHold(store, hold);
  // For an object that is gone nothing is written, so its type needs only its names.
  const type = live?.type ?? ({ resource, group: ref.group, kind: ref.kind } as ResourceType);
  const object = live?.object ?? { metadata: { namespace: ref.namespace, name: ref.name, uid, resourceVersion: '' } };
  const target = { op: 'release', type, object, stage: -entries[0].order } as const;
  const left = { ...hold, holders: hold.holders.filter((entry) => !entries.includes(entry)) };
  const stillHeld = `still held by ${left.holders.map((it) => (it.holder === entries[0].holder ? labelOf(it) : it.holder)).join(', ')}`;
  if (left.holders.length > 0 && (isOnCount(left) || neededFields(left).length === left.fields.length)) {
    const warning = `${describe(ref)} is ${stillHeld}. "chartsweep holds -n ${store.namespace}" says since when.`;
    return { ...target, hold: { store, hold: left }, outcome: 'kept', reason: 'held', message: stillHeld, warning };
  }
  // Another user's scale-down may be on its way while the server has the version that it recorded, so the record stays.
  const writer = others.find(({ shared }) => live && shared?.writing === live.object.metadata.resourceVersion);
  const released = { ...left, releasedBy: writer ?? entries[0] };
  const { lost, dropped, awaited, message, ...ending } = kindOfHold(hold).release(released, live, wanted);
  // A run that was killed just after its write has not waited for the pods, so this one does.
  const isResumed = isOnCount(hold) && hold.releasedBy && hold.replicas > 0 && ending.reason === 'released';
  const lingers = writer && !ending.write;
  const isLast = left.holders.length === 0;
  return {
    ...target,
    ...ending,
    message: isLast ? message : `${message}; its other fields are ${stillHeld}`,
    warning:
      lost &&
      `The hold on ${describe(ref)} is dropped: ${lost}.${dropped ? ` The earlier values stay under "dropped" in the ${store.seen ? 'Secret' : 'ConfigMap'} ${store.namespace}/${store.name}.` : ''}`,
    hold: { store, hold: released, dropped, lingers, awaited: (awaited || isResumed) && isLast },
    first: isOnCount(hold) ? resume(scaler, hold.keda) : undefined,
  };
}

/** Adds each hold's ScaledObject, or the error that kept it from being read. */
async function withScalers(reader: Reader, sightings: Sighted[]): Promise<Sighted[]> {
  const byNamespace = groupBy(sightings, ({ store }) => store.namespace);
  const groups = await concurrently(byNamespace, async ([namespace, own]) => {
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
  });
  return groups.flat();
}

/** Changes that drop the records of deleted objects, whoever held them, from the hold stores that `changes` write anyway. */
export async function dropGone(reader: Reader, changes: Change[]): Promise<Change[]> {
  const edits = changes.flatMap(({ hold }) => hold ?? []);
  const takers = new Set(changes.filter(takesHold).flatMap(({ hold }) => hold.hold.holders.slice(-1).map(labelOf)));
  // The upgrade that a holder is stopping things for may create its object again.
  const isTaking = (entry: HolderEntry): boolean => takers.has(labelOf(entry));
  const others = byStore(edits).flatMap((own) => {
    const [{ store }] = own;
    const taken = new Set(own.map(({ hold }) => idOf(refOfHold(store, hold))));
    return store.content.holds
      .filter((hold) => !taken.has(idOf(refOfHold(store, hold))) && !hold.holders.some(isTaking))
      .map((hold): Leaving => ({ store, hold, entries: entriesOn(hold) as Leaving['entries'] }));
  });
  const gone = (await observe(reader, others)).filter(({ live, error }) => !live && !error);
  // A ScaledObject that is still there is its holder's to resume. A record that is in doubt does no harm.
  return (await withScalers(reader, gone)).flatMap((it) => (it.scaler || it.error ? [] : changeFor(it)));
}

const isOverridden = ({ hold, live }: Sighting): boolean => kindOfHold(hold).observe(hold, live) === 'overridden';

/** What a plan's release goes by, besides the hold stores. A command, which a person confirms, has none of it. */
export interface Terms {
  /** What the plan may put back. */
  authority?: Authority;
  /** The run, if its release's own workloads are to stay held after a failed migration. */
  protects?: Scope;
  wanted?: WantedReader;
}

/** Keeps the entries, and notes the migration in them, so that no later failure ends them either. */
function keptFor(migration: string, { store, hold, entries }: Leaving, live: Target): Change {
  const holders = hold.holders.map((entry) =>
    entries.includes(entry) ? { ...entry, failedMigration: migration } : entry,
  );
  return {
    op: 'release',
    type: live.type,
    object: slim(live.object),
    hold: { store, hold: { ...hold, holders }, lingers: true },
    outcome: 'kept',
    reason: FAILED_MIGRATION,
    message: `still held, since ${migration} did not succeed`,
    warning: `The migration ${migration} did not succeed, so the release's own workloads stay stopped, even through a rollback to a revision with no restore. Once the data is sound, upgrade again, or start them with: ${restoreCommand(entries[0], store.namespace)}`,
  };
}

/** The warning for a workload that someone has started during a failed migration. No step asks to stop it again. */
function runningAfter(migration: string, { store, hold }: Leaving, live: Workload): string {
  const stop = shellCommand('kubectl scale', [`${hold.resource}/${hold.name}`], {
    '-n': store.namespace,
    '--replicas': 0,
  });
  return `The migration ${migration} did not succeed, and ${describe(refOfHold(store, hold))} is running: ${whoScaled(live)} has set its count to ${live.replicas}. If it must not use that data, stop it with: ${stop}`;
}

async function verdictOn(
  reader: Reader,
  sighting: Sighted,
  { authority, protects, wanted }: Terms,
): Promise<Change | Finding> {
  const { store, hold, entries, live, error } = sighting;
  const ref = refOfHold(store, hold);
  if (error) {
    const message = `it stays held. ${asSentence(messageOf(error))} To bring it back, run: ${restoreCommand(entries[0], store.namespace)}`;
    return { ...ref, outcome: 'failed', reason: 'unreadable', message };
  }
  if (!live) return changeFor(sighting);
  const isRunning = isOnCount(hold) && isOverridden(sighting) && (live as Workload).replicas > 0;
  const migration = protects && migrationBehind(protects, sighting, entries, live);
  if (migration && !isRunning) return keptFor(migration, sighting, live);
  const recorded = changeFor(sighting);
  if (migration) return { ...recorded, warning: runningAfter(migration, sighting, live as Workload) };
  const mayBeDefault = isOnCount(hold) && mayHaveDefault(hold, live as Workload);
  const asked =
    mayBeDefault || recorded.write ? await wanted?.(live, mayBeDefault ? undefined : entries[0]) : undefined;
  const change = asked ? changeFor(sighting, asked) : recorded;
  const message = authority && change.write && change.hold && (await objectionTo(reader, authority, change.hold, live));
  if (message) return { ...ref, outcome: 'refused', reason: 'not-in-plan', message };
  // Objects may have come to depend on what was held in their CRD.
  const [harm] = (await withObjections(reader, [change]))[0]?.objections ?? [];
  if (!harm) return change;
  const why = `it stays held: ${asSentence(harm.message)} Mend those objects, and restore again.`;
  return { ...ref, outcome: 'refused', reason: harm.reason, message: why };
}

/** The changes that end these entries. */
export async function releasesIn(
  reader: Reader,
  reaches: Reach[],
  terms: Terms,
): Promise<{ changes: Change[]; findings: Finding[]; followsUp: boolean }> {
  const sightings = await withScalers(reader, await observe(reader, leavingIn(reaches)));
  const verdicts = await concurrently(sightings, async (it) => [it, await verdictOn(reader, it, terms)] as const);
  const due = verdicts.flatMap(([sighting, change]) => ('op' in change ? { sighting, change } : []));
  // A count may be held both as a count and as a field. The later hold hides the earlier, so it is released first.
  const onTop = new Set(
    due.flatMap(({ sighting, change }) => (change.write && !isOverridden(sighting) ? sighting.hold.uid : [])),
  );
  const now = due.filter(({ sighting }) => !(onTop.has(sighting.hold.uid) && isOverridden(sighting)));
  return {
    changes: now.map(({ change }) => change),
    followsUp: now.length < due.length,
    findings: verdicts.flatMap(([, it]) => ('op' in it ? [] : it)),
  };
}

/** The shared servers among these reaches that are held although one of their users is running. */
export async function heldWhileUsed(
  reader: Reader,
  reaches: Reach[],
  authority?: Authority,
): Promise<PendingResource[]> {
  const message = 'it was stopped while one of its users started';
  return (await releasesIn(reader, reaches, { authority })).changes.flatMap((change) =>
    change.hold?.lingers ? [] : { ...refOfTarget(change), reason: 'in-use', ...inProgress(message), mendable: true },
  );
}
