import type { Context } from '../change/change.ts';
import { goalPermissions } from '../change/goals.ts';
import { namespaceMatcher } from '../change/select.ts';
import { identityOf, isSameHolder, restoreCommand } from '../holds/holders.ts';
import { leftHeld } from '../holds/left-held.ts';
import { APPLIED, wantedBy } from '../holds/manifests.ts';
import { tryToRead } from '../holds/observe.ts';
import type { Reach } from '../holds/release.ts';
import { type Restoring, release } from '../holds/restore.ts';
import {
  coverageOf,
  DEFAULT_RESOURCES,
  followsTakers,
  hasSelection,
  holderField,
  holdMatcher,
  RESTORING_PERMISSIONS,
  storeNamesOf,
  typesOf,
} from '../holds/steps.ts';
import { READY_PODS_PERMISSION } from '../holds/workloads.ts';
import { concurrently } from '../kube/concurrently.ts';
import { DIAGNOSIS_PERMISSION, EVENT_PERMISSION, isHeldByFields } from '../rbac/permissions.ts';
import type { HoldSpec } from '../resources/scope.ts';
import { checkPlace, clusterScopedField, namespaceOf, resourceList, selectionFields } from '../resources/selection.ts';
import {
  entriesOn,
  FIELD_STORE,
  type Hold,
  type Holder,
  type HolderEntry,
  type HoldStore,
  isOnCount,
  keyOfPlace,
  keyOfStore,
  NOBODY,
} from '../state/holds.ts';
import { isDelete, isRollback } from '../util/events.ts';
import * as f from '../util/fields.ts';
import { parsePointer } from '../util/paths.ts';
import type { Action } from './action.ts';

const fieldsField = f.field({ type: ['boolean', 'array'], items: { type: 'string', pattern: '^/' } }, (input) => {
  const flag = f.readBoolean(input);
  if (flag !== undefined) return flag;
  if (!Array.isArray(input) || input.length === 0)
    throw new SyntaxError('must be true, false or a list of pointers, as in [/spec/stop]');
  const pointers = input.map(f.readText);
  for (const pointer of pointers) parsePointer(pointer);
  return pointers;
});

const schema = f.object({
  resources: f.optional(
    resourceList,
    "Only holds on these types. The default is the types that the plan's steps hold.",
  ),
  ...selectionFields,
  ...holderField,
  fields: f.optional(
    fieldsField,
    "Also release what another plan's hold steps have set on these resources: their pointers, or true. It derives the permissions for that.",
  ),
  ...clusterScopedField,
  wait: f.optional(
    f.boolean,
    'Wait until the restored workloads are ready. The default is true, except on post-delete. A rollback never waits.',
  ),
  always: f.optional(f.boolean, 'Release the holds however the upgrade ends, even after a failed migration.'),
});

type Spec = f.Infer<typeof schema>;

/** A step whose types cannot be scaled means fields, even if it does not say so. Its RBAC may then not reach them. */
async function impliedPlaces(spec: Spec, places: HoldSpec[], context: Context): Promise<HoldSpec[]> {
  const isCovered = (resource: string): boolean =>
    places.some((it) => it.resources?.includes(resource) && isHeldByFields(it, resource));
  const resources = (await typesOf(context.reader, spec.resources)).flatMap((it) =>
    it.scalable || isCovered(it.resource) ? [] : it.resource,
  );
  return resources.length ? [{ ...spec, resources, fields: true }] : [];
}

/** Holds on cluster-scoped objects are in the run's namespace. A step that only names another one does not mean them. */
async function keepsAtHome(spec: Spec, place: HoldSpec, context: Context): Promise<boolean> {
  if (!(place.set || spec.resources) || [undefined, context.namespace].includes(namespaceOf(place, context)))
    return false;
  return (await typesOf(context.reader, place.resources)).some(
    (type) => !type.namespaced && isHeldByFields(place, type.resource),
  );
}

/** A step that names no holder means the plan's own, whichever its holding steps use. */
const holdersOf = (spec: Spec, context: Context): Holder[] =>
  (spec.holder ? [spec] : [spec, ...context.takers]).map((it) => identityOf(it, context));

/** The step's holder entries in a hold store. `isUsed` tells the shared servers that its holder is a user of. */
function reachIn(
  store: HoldStore,
  holders: Holder[],
  context: Context,
  isCovered: (hold: Hold) => boolean,
  isUsed: (hold: Hold) => boolean = () => false,
): Reach {
  // A run that is being stopped leaves alone what its own retry has taken since.
  const isRetrys = (run: string): boolean => context.ending && run !== context.run && !store.earlierRuns?.has(run);
  const isOwn = (entry: HolderEntry): boolean =>
    entry.holder === NOBODY.holder || (holders.some((it) => isSameHolder(it, entry)) && !isRetrys(entry.run));
  return {
    store,
    matches: (hold, entry) => isOwn(entry) && isCovered(hold),
    starts: (hold) => isUsed(hold) && isCovered(hold) && !hold.holders.some(({ run }) => isRetrys(run)),
  };
}

async function reachesOf(spec: Spec, place: HoldSpec, holders: Holder[], context: Context): Promise<Reach[]> {
  const inNamespace = await namespaceMatcher(context.reader, place);
  const namespace = namespaceOf(place, context);
  const read = await concurrently(storeNamesOf(place), (name) => tryToRead(context.stores, namespace, name));
  const atHome = (await keepsAtHome(spec, place, context))
    ? await tryToRead(context.stores, context.namespace, FIELD_STORE)
    : [];
  const isSelected = holdMatcher(spec);
  // A plan that holds a server only for its own upgrade is not thereby one of its users.
  const isUsed =
    followsTakers(spec, context) && !place.unlessUsedBy
      ? undefined
      : holdMatcher({ resources: DEFAULT_RESOURCES, ...place });
  return [...read.flat().filter((it) => !it.namespace || inNamespace(it.namespace)), ...atHome].map((store) => {
    const isCovered = (hold: Hold): boolean =>
      isSelected(hold) && (!atHome.includes(store) || (!isOnCount(hold) && Boolean(hold.clusterScoped)));
    const byChance = namespace === undefined && Boolean(store.namespace);
    const isInReach = (hold: Hold): boolean => isCovered(hold) && !(byChance && entriesOn(hold).includes(NOBODY));
    return { ...reachIn(store, holders, context, isInReach, isUsed), byChance };
  });
}

/** Adds the other hold stores in which the holders took holds. Any of those that cannot be read fails the step. */
async function withTaken(reaches: Reach[], spec: Spec, holders: Holder[], context: Context): Promise<Reach[]> {
  const places = ((await context.heldPlaces?.()) ?? []).flatMap((place) => {
    const holder = holders.find((own) => place.holders.some((it) => isSameHolder(it, own)));
    return holder ? [[keyOfPlace(place), { ...place, holder }] as const] : [];
  });
  const taken = new Map(places);
  const known = reaches.map((reach) => (taken.has(keyOfStore(reach.store)) ? { ...reach, byChance: false } : reach));
  if (hasSelection(spec) || spec.resources) return known;
  const read = new Map(reaches.map(({ store }) => [keyOfStore(store), store]));
  const others = await concurrently(taken, async ([key, { namespace, ledger: name, holder }]) => {
    const advice = `This holder took holds there, which may still stand. To end them, run: ${restoreCommand(holder, context.namespace, true)}`;
    const seen = read.get(key);
    const stores = seen ? [seen] : await tryToRead(context.stores, namespace, name);
    return stores.map((store) => ({ ...reachIn(store, holders, context, () => true), ...(!seen && { advice }) }));
  });
  return [...known, ...others.flat()];
}

/** After a failure, a rollback or an uninstall, nobody is waiting any more for what an upgrade started. */
function startingOn({ event }: Context, wait: boolean): Restoring['starting'] {
  if (event === 'failure' || isRollback(event) || isDelete(event)) return 'forget';
  return wait ? 'await' : undefined;
}

const checkFields = ({ fields, resources }: Spec): f.Problem[] =>
  fields && !resources ? [{ path: ['fields'], message: 'needs "resources", to say which types were held' }] : [];

export const restore: Action<Spec> = {
  description: "Release a holder's holds. The last holder to leave brings the objects back.",
  schema,
  check: (spec) => [...checkPlace(spec), ...checkFields(spec)],
  defaultEvents: { events: ['post-upgrade', 'post-rollback', 'failure', 'post-delete'] },
  extraEvents: { events: ['failure', 'post-delete'], if: ['always'] },
  holds: 'releases',
  resources: DEFAULT_RESOURCES,
  permissions: [
    ...RESTORING_PERMISSIONS,
    { ...READY_PODS_PERMISSION, for: 'counts' },
    { ...DIAGNOSIS_PERMISSION, for: 'counts' },
    EVENT_PERMISSION,
    ...goalPermissions('untilRestored'),
    { case: 'records', on: [...APPLIED, 'failure'] },
  ],

  async decide(spec, context) {
    const places = coverageOf(spec, context);
    const implied = await impliedPlaces(spec, places, context);
    const holders = holdersOf(spec, context);
    const found = await concurrently([...places, ...implied], async (place) => {
      const advice = implied.includes(place)
        ? 'Add "fields: true" to the step, which derives the permissions.'
        : undefined;
      return (await reachesOf(spec, place, holders, context)).map((reach) => ({ ...reach, advice }));
    });
    const reaches = await withTaken(found.flat(), spec, holders, context);
    // Another release's pods that do not become ready must not fail an uninstall.
    const wait = (spec.wait ?? context.event !== 'post-delete') && !isRollback(context.event);
    const { wanted, warnings } = wantedBy(context);
    const decision = await release(context, reaches, {
      wait,
      wanted,
      starting: startingOn(context, wait),
      authority: { ...context, takers: [...context.takers, { fields: true, ...spec }] },
      protects: spec.always ? undefined : context,
    });
    const left = await leftHeld(spec, { reaches, places, holders }, context);
    return {
      ...decision,
      findings: [...(decision.findings ?? []), ...left.findings],
      warnings: [...(decision.warnings ?? []), ...warnings, ...left.warnings],
    };
  },
};
