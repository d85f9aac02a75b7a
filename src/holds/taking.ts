// Taking holds, of either kind. A kind says only what it records and what it writes.

import { refOfTarget } from '../change/builders.ts';
import type { Change, Context, HoldChange, Target } from '../change/change.ts';
import type { Selected } from '../change/select.ts';
import type { Write } from '../change/writes/index.ts';
import { concurrently } from '../kube/concurrently.ts';
import { apiVersionOf, describe, idOf } from '../kube/objects.ts';
import { claimedRelease } from '../ownership/release.ts';
import type { HoldSpec } from '../resources/scope.ts';
import { namespaceOf } from '../resources/selection.ts';
import { type Claim, type CommonHold, emptyHoldStore, type Hold, type HoldStore, refOfHold } from '../state/holds.ts';
import { isStoredState } from '../state/store.ts';
import { Refusal } from '../util/errors.ts';
import { objectionTo } from './authority.ts';
import { type Taking, takenIn, uidOf } from './claims.ts';
import { identityOf, isSameHolder } from './holders.ts';
import type { HoldKind } from './kind.ts';
import { serversOf } from './servers.ts';

/** What a hold store has under an object's name. */
export interface Earlier<H extends Hold> {
  /** It may be the record of a deleted predecessor. */
  recorded?: H;
  /** The same, if it is of this very object. */
  old?: H;
  /** This holder's claim in `old`. */
  mine?: Claim;
}

/** What one kind makes of one object. */
export interface Stop<H extends Hold> {
  /** False if the object is stopped already. */
  stops: boolean;
  change: Partial<HoldChange> & Pick<Change, 'message'>;
  record: Omit<H, keyof CommonHold>;
  claim?: Pick<Claim, 'pointers' | 'untilRestored'>;
  /** Something other than the object has to be put back, even if the object is deleted. */
  outlivesObject?: boolean;
  allOrNothing?: boolean;
}

export interface Stopper<H extends Hold, T extends Target> {
  /** The change for an object that is not to be held, if it is one. */
  passOver?(target: T): Omit<HoldChange, 'hold'> | undefined;
  /** What every change to this object has. */
  base(target: T): Omit<HoldChange, 'message' | 'hold'>;
  /** The write that a holder which has left is still to make. */
  unfinished(old: H, target: T): { write: Write; message: string } | undefined;
  stop(target: T, earlier: Earlier<H>): Stop<H> | Promise<Stop<H>>;
  warnings?: string[];
}

/** Read these before the objects. Writing a hold store then fails if any holder has acted on a later state. */
async function openHoldStores(
  context: Context,
  name: string,
  resources: string[],
  spec: HoldSpec,
): Promise<HoldStore[]> {
  const types = await concurrently(resources, (resource) => context.reader.type(resource));
  const namespace = namespaceOf(spec, context);
  const homes = types.flatMap((type) => (type ? [type.namespaced ? namespace : namespace && context.namespace] : []));
  return (await concurrently(new Set(homes), (it) => context.stores.read(it, name))).flat();
}

function claimOf(target: Target, mine: Claim | undefined, writes: boolean, spec: HoldSpec, context: Context): Claim {
  const uses = spec.unlessUsedBy ? [] : serversOf(context);
  return {
    ...identityOf(spec, context),
    run: context.run,
    since: mine?.since ?? new Date(context.reader.now()).toISOString(),
    order: context.order,
    ...(spec.unlessUsedBy && { shared: writes ? { writing: target.object.metadata.resourceVersion } : {} }),
    ...(uses.length > 0 && { uses }),
    ...(mine?.failedMigration && { failedMigration: mine.failedMigration }),
  };
}

async function changeFor<H extends Hold, T extends Target>(
  stopper: Stopper<H, T>,
  { target, store, recorded }: { target: T; store: HoldStore; recorded?: H },
  spec: HoldSpec,
  context: Context,
): Promise<Change> {
  const { type, object, found } = target;
  const { uid, name, labels } = object.metadata;
  const base = stopper.base(target);
  const old = recorded?.uid === uid ? recorded : undefined;
  const unfinished = old?.releasedBy && stopper.unfinished(old, target);
  if (old && unfinished) {
    const objection = await objectionTo(context.reader, context, { store, hold: old }, target);
    if (objection) throw new Refusal('not-in-plan', `${describe(refOfTarget(target))}: ${objection}`);
    // The holder that left may be about to bring it back. Doing that for it voids its write, which stopping what is
    // stopped would not.
    return { ...base, ...unfinished, hold: { store, hold: old }, interim: true };
  }

  const holder = identityOf(spec, context);
  const mine = old?.holders.find((it) => isSameHolder(it, holder));
  const { stops, change, record, claim, outlivesObject, allOrNothing } = await stopper.stop(target, {
    recorded,
    old,
    mine,
  });
  const others = old?.holders.filter((it) => it !== mine) ?? [];
  const common: CommonHold = {
    resource: type.resource,
    kind: type.kind,
    name,
    uid,
    labels,
    release: found?.release ?? claimedRelease({ type, object }),
    holders: [...others, { ...claimOf(target, mine, stops, spec, context), ...claim }],
    ...(context.event === 'pre-delete' && type.namespaced && !outlivesObject && { ownerVersion: apiVersionOf(type) }),
  };
  const hold = { ...common, ...record } as H;
  const held = { ...base, ...change, hold: { store, hold, replaces: old ? undefined : recorded?.uid, allOrNothing } };
  // A hold store that was absent may have come and gone, with this state in it, so the object is read again once one exists.
  return stops ? held : { ...held, interim: !store.seen, outcome: 'unchanged' };
}

/** `prepare` is asked once the objects are known, unless there are none. */
export async function take<H extends Hold, T extends Target>(
  kind: HoldKind<H, T>,
  resources: string[],
  spec: HoldSpec,
  context: Context,
  prepare: (picked: T[]) => Promise<Stopper<H, T>>,
): Promise<Taking<T>> {
  const stores = await openHoldStores(context, kind.store, resources, spec);
  const selected: Selected<T> = await kind.select(context, resources, spec);
  const picked = selected.picked.filter(({ type, object }) => !isStoredState(type, object));
  if (picked.length === 0) return { ...selected, picked, changes: [], stores };

  const stopper = await prepare(picked);
  const byNamespace = new Map(stores.map((store) => [store.namespace, store]));
  const records = new Map(
    stores.flatMap((store) =>
      store.content.holds.map((hold) => [`${store.namespace} ${idOf(refOfHold(store, hold))}`, hold as H] as const),
    ),
  );
  const { written } = takenIn(context.done);
  const changes: Change[] = [];
  // A second write would hide a fight with another controller, and record that controller's values.
  for (const target of picked.filter((it) => !written.has(uidOf(it)))) {
    const { namespace = context.namespace } = target.object.metadata;
    const store = byNamespace.get(namespace) ?? emptyHoldStore(namespace, kind.store);
    if (store.unreadable) throw store.unreadable;
    const recorded = records.get(`${namespace} ${idOf(refOfTarget(target))}`);
    const passedOver = stopper.passOver?.(target);
    // The keep guard vetoes it, so its hold is never looked at.
    if (passedOver) changes.push(passedOver as HoldChange);
    else changes.push(await changeFor(stopper, { target, store, recorded }, spec, context));
  }
  return { ...selected, picked, changes, warnings: [...selected.warnings, ...(stopper.warnings ?? [])], stores };
}
