// What a restore leaves held because of a wrong name or selection. That must not pass for "nothing to do".

import type { Context, Decision, Finding } from '../change/change.ts';
import { select } from '../change/select.ts';
import { groupBy } from '../kube/concurrently.ts';
import { describe, type Ref } from '../kube/objects.ts';
import type { HoldSpec } from '../resources/scope.ts';
import { hasFilter, namespaceOf } from '../resources/selection.ts';
import { entriesOn, type Holder, type HolderEntry, isOnCount, refOfHold } from '../state/holds.ts';
import { isDelete, isRollback } from '../util/events.ts';
import { listSome } from '../util/text.ts';
import { identityOf, isSameHolder, isUnnamed, labelOf, restoreCommand } from './holders.ts';
import { byStore, holdsIn, type Placed } from './observe.ts';
import { leavingIn, type Reach } from './release.ts';
import { hasSelection, holdMatcher } from './steps.ts';

type Standing = Placed & { entry: HolderEntry };
/** A finding, or a warning. */
type Told = Finding | string;

function standingIn(reaches: Reach[]): Standing[] {
  const stores = byStore(reaches).map(([{ store }]) => store);
  return holdsIn(stores).flatMap((placed) => entriesOn(placed.hold).map((entry) => ({ ...placed, entry })));
}

const leftHeldFinding = (ref: Ref, message: string): Finding => ({
  ...ref,
  outcome: 'failed',
  reason: 'left-held',
  message,
});

/** Findings if the step `fails` for these holds, and otherwise warnings. */
function tell(left: Standing[], why: string, fails: boolean): Told[] {
  const refOf = ({ store, hold }: Standing): Ref => refOfHold(store, hold);
  const wayOut = ({ store, entry }: Standing): string =>
    `To bring it back, run: ${restoreCommand(entry, store.namespace)}`;
  const cause = ({ entry }: Standing): string => `held by ${labelOf(entry)}, ${why}.`;
  if (fails) return left.map((it) => leftHeldFinding(refOf(it), `it stays ${cause(it)} ${wayOut(it)}`));
  return [...groupBy(left, wayOut)].map(
    ([command, own]) => `Left alone: ${listSome(own.map(refOf).map(describe))}, ${cause(own[0])} ${command}`,
  );
}

function looksIn(step: HoldSpec, namespace: string, context: Context): boolean {
  return !hasSelection(step) || (namespaceOf(step, context) ?? namespace) === namespace;
}

/** Whether a selection matches no object at all. That is a mistake, whereas one that is restored already still matches. */
async function selectsNothing(places: HoldSpec[], context: Context): Promise<boolean> {
  for (const { resources = [], ...place } of places) {
    const selection = hasFilter(place) ? place : { ...place, all: true };
    const { picked } = await select(context, { resources, selection, metadataOnly: true, pick: () => true });
    if (picked.length > 0) return false;
  }
  return true;
}

/** The holder's own holds that none of the plan's restore steps selects. */
async function unselected(
  own: Standing[],
  isIdle: boolean,
  holders: Holder[],
  places: HoldSpec[],
  context: Context,
): Promise<Told[]> {
  const { restores = [] } = context;
  const left = own.filter(({ store, hold }) => {
    // A cluster-scoped object's hold store is at home, wherever the step looks.
    const isAnywhere = !isOnCount(hold) && hold.clusterScoped;
    return !restores.some((step) => holdMatcher(step)(hold) && (isAnywhere || looksIn(step, store.namespace, context)));
  });
  const elsewhere = ((await context.heldPlaces?.()) ?? []).flatMap(({ namespace, holders: there }) => {
    const holder = there.find((it) => holders.some((one) => isSameHolder(one, it)));
    const isSeen = own.some(({ store }) => store.namespace === namespace);
    return holder && !isSeen && !restores.some((step) => looksIn(step, namespace, context))
      ? { namespace, holder }
      : [];
  });
  const fails = isIdle && left.length + elsewhere.length > 0 && (await selectsNothing(places, context));
  const ofNamespaces = elsewhere.map(({ namespace, holder }) => {
    const message = `${labelOf(holder)} took holds in namespace ${namespace}, where no restore step looks. To end them, run: ${restoreCommand(holder, context.namespace, true)}`;
    return fails ? leftHeldFinding({ group: '', kind: 'Namespace', name: namespace }, message) : message;
  });
  return [...tell(left, "and no restore step's selection has it", fails), ...ofNamespaces];
}

/**
 * What a plan that stops nothing selects, and other holders hold. Unless the plan has held something itself, its holder
 * is likely wrong.
 */
async function ofOthers(others: Standing[], spec: HoldSpec, context: Context): Promise<Told[]> {
  const isSelected = holdMatcher(spec);
  const left = others.filter(({ hold, entry }) => isSelected(hold) && !entry.shared);
  const hasHeld = ((await context.heldPlaces?.()) ?? []).some(({ plan }) => plan === context.plan);
  const isHook = Boolean(context.release && context.event);
  const why = `and this step is for ${labelOf(identityOf(spec, context))}`;
  return tell(left, why, !hasHeld && !spec.holder && !isHook);
}

/** `places` are where the step looks, and `reaches` what it found there. */
export async function leftHeld(
  spec: HoldSpec,
  { reaches, places, holders }: { reaches: Reach[]; places: HoldSpec[]; holders: Holder[] },
  context: Context,
): Promise<Required<Pick<Decision, 'findings' | 'warnings'>>> {
  const { event, done, takers, failing, ending } = context;
  const told: Told[][] = [];
  const standing = standingIn(reaches);
  const isOwn = ({ entry }: Standing): boolean => holders.some((it) => isSameHolder(it, entry));
  const others = standing.filter((it) => !isOwn(it));
  if (isUnnamed(context) && !spec.holder) {
    const namesakes = others.filter(({ entry }) => entry.holder === holders[0]?.holder);
    told.push(tell(namesakes, 'another plan with no name, or an earlier form of this one', false));
  }
  // After a failure a plan may mean to bring back only a part, and a rollback or an uninstall must go on.
  const mayLeaveSome = failing || ending || event === 'failure' || isRollback(event) || isDelete(event);
  if (!mayLeaveSome && done.length === 0) {
    const isIdle = leavingIn(reaches).length === 0;
    if (hasSelection(spec) || spec.resources)
      told.push(await unselected(standing.filter(isOwn), isIdle, holders, places, context));
    if (isIdle && takers.length === 0) told.push(await ofOthers(others, spec, context));
  }
  const all = [...new Set(told.flat())];
  return { findings: all.filter((it) => typeof it !== 'string'), warnings: all.filter((it) => typeof it === 'string') };
}
