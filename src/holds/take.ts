// Takes holds, of either kind. A hold is the record that chartsweep has stopped an object, and of how to bring it back.
// A holder is a plan that wants the object to stay stopped.
//
// Holds need no lock. A run reads the hold store, and then the objects. It writes the hold store only if that is unchanged,
// and then each object only if that is unchanged. The last holder to leave marks the hold as released, brings the object
// back, and then removes the record. A run that finds that mark finishes the release itself before it takes its own hold.
// That changes the object's resourceVersion, so the other run's write is rejected if it is still on its way.
// A seeded property test goes through interleavings of all this, with kills.

import { refOfTarget, slim } from '../change/builders.ts';
import type { Change, Context, Decision, HoldChange, Target } from '../change/change.ts';
import { type Selected, unmatched } from '../change/select.ts';
import { concurrently } from '../kube/concurrently.ts';
import { apiVersionOf, describe, idOf } from '../kube/objects.ts';
import { createNamesakes } from '../ownership/namesakes.ts';
import { claimedRelease } from '../ownership/release.ts';
import type { HoldSpec } from '../resources/scope.ts';
import { namespaceOf } from '../resources/selection.ts';
import {
  type CommonHold,
  emptyHoldStore,
  type Hold,
  type HolderEntry,
  type HoldStore,
  refOfHold,
} from '../state/holds.ts';
import { isStoredState } from '../state/store.ts';
import { Refusal } from '../util/errors.ts';
import { objectionTo } from './authority.ts';
import { replicaCount } from './counts.ts';
import { heldFields } from './fields.ts';
import { identityOf, isSameHolder } from './holders.ts';
import type { HoldKind, Stopper } from './kind.ts';
import { holdsIn } from './observe.ts';
import { dropGone } from './release.ts';
import { serversOf } from './shared-servers.ts';
import { splitByKind, takenIn, typesOf, uidOf } from './steps.ts';
import { strictnessOf } from './strictness.ts';
import type { Workload } from './workloads.ts';

async function changeFor<H extends Hold, T extends Target>(
  { release, stop }: HoldKind<H, T> & Stopper<H, T>,
  { target, store, recorded }: { target: T; store: HoldStore; recorded?: H },
  spec: HoldSpec,
  context: Context,
): Promise<HoldChange> {
  const { type, object, found } = target;
  const { uid, name, labels, resourceVersion } = object.metadata;
  const outcome = spec.set ? 'patched' : 'scaled';
  const base = { op: 'hold', type, object: slim(object), found, outcome, reason: 'held' } as const;
  const old = recorded?.uid === uid ? recorded : undefined;
  const unfinished = old?.releasedBy && release(old, target).write;
  if (old && unfinished) {
    const objection = await objectionTo(context.reader, context, { store, hold: old }, target);
    if (objection) throw new Refusal('not-in-plan', `${describe(refOfTarget(target))}: ${objection}`);
    // The holder that left may be about to bring it back. Making its write for it voids that write.
    const write = { ...unfinished, recheck: undefined };
    return { ...base, write, message: 'held again', hold: { store, hold: old }, interim: true };
  }

  const holder = identityOf(spec, context);
  const mine = old?.holders.find((it) => isSameHolder(it, holder));
  const { stops, change, record, entry, outlivesObject, allOrNothing } = await stop(target, { recorded, old, mine });
  const uses = spec.unlessUsedBy ? [] : serversOf(context);
  const own: HolderEntry = {
    ...holder,
    run: context.run,
    since: mine?.since ?? new Date(context.reader.now()).toISOString(),
    order: context.order,
    ...(spec.unlessUsedBy && { shared: stops ? { writing: resourceVersion } : {} }),
    ...(uses.length > 0 && { uses }),
    ...(mine?.failedMigration && { failedMigration: mine.failedMigration }),
    ...entry,
  };
  const common: CommonHold = {
    resource: type.resource,
    kind: type.kind,
    name,
    uid,
    labels,
    release: found?.release ?? claimedRelease({ type, object }),
    holders: [...(old?.holders.filter((it) => it !== mine) ?? []), own],
    ...(context.event === 'pre-delete' && type.namespaced && !outlivesObject && { ownerVersion: apiVersionOf(type) }),
  };
  const hold = { ...common, ...record } as H;
  const held = { ...base, ...change, hold: { store, hold, replaces: old ? undefined : recorded?.uid, allOrNothing } };
  // A hold store that was absent may have come and gone, with this state in it, so the object is read again once one exists.
  return stops ? held : { ...held, interim: !store.seen, outcome: 'unchanged' };
}

/** What a step would hold. */
interface Taking<T extends Target = Target> extends Selected<T> {
  changes: Change[];
  /** As they were before the objects were read. */
  stores: HoldStore[];
}

async function takeOfKind<H extends Hold, T extends Target>(
  kind: HoldKind<H, T>,
  resources: string[],
  spec: HoldSpec,
  context: Context,
): Promise<Taking<T>> {
  if (resources.length === 0) return { picked: [], absent: [], warnings: [], changes: [], stores: [] };
  const place = namespaceOf(spec, context);
  const types = await typesOf(context.reader, resources);
  const homes = new Set(types.map((type) => (type.namespaced ? place : place && context.namespace)));
  // The hold stores are read before the objects, so that writing one fails if any holder has acted since.
  const stores = (await concurrently(homes, (it) => context.stores.read(it, kind.store))).flat();
  const selected = await kind.select(context, resources, spec);
  const picked = selected.picked.filter(({ type, object }) => !isStoredState(type, object));
  if (picked.length === 0) return { ...selected, picked, changes: [], stores };

  const stopper = { ...kind, ...(await kind.take(picked, spec, context)) };
  const byNamespace = new Map(stores.map((store) => [store.namespace, store]));
  const records = new Map(
    holdsIn(stores).map(({ store, hold }) => [`${store.namespace} ${idOf(refOfHold(store, hold))}`, hold as H]),
  );
  const { written } = takenIn(context.done);
  const changes: Change[] = [];
  // A second write would hide a fight with another controller, and record that controller's values.
  for (const target of picked.filter((it) => !written.has(uidOf(it)))) {
    const { namespace = context.namespace } = target.object.metadata;
    const store = byNamespace.get(namespace) ?? emptyHoldStore(namespace, kind.store);
    if (store.unreadable) throw store.unreadable;
    const recorded = records.get(`${namespace} ${idOf(refOfTarget(target))}`);
    changes.push(await changeFor(stopper, { target, store, recorded }, spec, context));
  }
  return { ...selected, picked, changes, warnings: [...selected.warnings, ...(stopper.warnings ?? [])], stores };
}

export interface Holding extends Pick<Taking, 'picked' | 'stores'> {
  decision: Required<Pick<Decision, 'changes' | 'findings' | 'warnings' | 'strict'>>;
  /** Those of `picked` that are held by their count. */
  workloads: Workload[];
}

/** Decides to hold all that a `scaleDown` or a `hold` step selects. */
export async function takeHolds(spec: HoldSpec, context: Context): Promise<Holding> {
  const { counted, byFields } = splitByKind(spec);
  const [counts, fields] = await Promise.all([
    takeOfKind(replicaCount, counted, spec, context),
    takeOfKind(heldFields, byFields, spec, context),
  ]);
  const picked = [...counts.picked, ...fields.picked];
  const stores = [...counts.stores, ...fields.stores];
  const changes = [...counts.changes, ...fields.changes];
  const names = new Set(picked.map(({ object }) => object.metadata.name));
  // A name needs to exist in only one of the step's types.
  const absent = [...counts.absent, ...fields.absent].filter(({ name }) => !names.has(name));
  // Each kind was selected on its own, so two releases of one name may have had one each.
  if (spec.release && spec.release !== context.release && counts.picked.length > 0 && fields.picked.length > 0) {
    const namesakes = createNamesakes(spec.release, context, namespaceOf(spec, context));
    for (const target of picked) namesakes.see(target);
    namesakes.settle();
  }
  // A hold on a label may take an object out of the selection, so only the first decision says what is missing.
  const isFirst = context.done.length === 0;
  const { strict, findings } = isFirst
    ? await strictnessOf({ picked, stores }, absent, spec, context)
    : { strict: false, findings: absent };
  const warnings = [
    ...(names.size === 0 && isFirst && !strict ? ['The selection matches nothing.'] : []),
    ...counts.warnings,
    ...fields.warnings,
    // A strict step is refused for these, which says more.
    ...(strict ? [] : unmatched(findings)),
  ];
  const gone = await dropGone(context.reader, changes);
  return {
    picked,
    stores,
    workloads: counts.picked,
    decision: { changes: [...changes, ...gone], findings, warnings, strict },
  };
}
