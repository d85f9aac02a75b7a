// The stored form of holds, and how it is read and edited. A namespace has two hold stores: a ConfigMap of counts, and a
// Secret of fields, whose values may be private.

import * as v from 'valibot';
import { splitResource } from '../kube/built-in.ts';
import type { Preconditions, Reader } from '../kube/client.ts';
import type { Ref } from '../kube/objects.ts';
import { nameSelector } from '../kube/paths.ts';
import { fieldEditSchema } from './backups.ts';
import { type ConfigMap, decode, type Format, load, type Stored, typeOfMedium } from './store.ts';

const strings = v.array(v.string());

/** Where a shared server is, and which it is. With no namespace it is looked for in all. */
const serverSchema = v.object({
  namespace: v.optional(v.string()),
  resources: strings,
  names: v.optional(strings),
  selector: v.optional(v.string()),
  release: v.optional(v.string()),
});

const holderSchema = v.object({
  holder: v.string(),
  /** Tells apart the copies of the chart in one release, and the plans that have no name. */
  copy: v.optional(v.string()),
});

/** One holder's part in a hold. */
const holderEntrySchema = v.object({
  ...holderSchema.entries,
  /** The run that last took the hold. */
  run: v.string(),
  since: v.string(),
  /** The position of the step in its plan. Holds are released in the reverse order. */
  order: v.number(),
  /** The hold is on a shared server, so any of its users may release it. `writing` is the resourceVersion being scaled down. */
  shared: v.optional(v.object({ writing: v.optional(v.string()) })),
  /** The shared servers that the holder's plan stops, which must not stay stopped once this object is back. */
  uses: v.optional(v.array(serverSchema)),
  /** In a hold on fields: those that this holder needs, and what shows that the object is back. */
  pointers: v.optional(strings),
  untilRestored: v.optional(v.string()),
  /** The failed migration because of which the hold was kept. A later failure then keeps it too. */
  failedMigration: v.optional(v.string()),
});

const everyHold = {
  resource: v.string(),
  kind: v.string(),
  name: v.string(),
  uid: v.string(),
  /** The labels and the release when the hold was taken. A restore's filters go by these. */
  labels: v.optional(v.record(v.string(), v.string())),
  release: v.optional(v.string()),
  holders: v.array(holderEntrySchema),
  /** Set when a holder has left, and what nobody holds any more is still to be brought back. */
  releasedBy: v.optional(holderEntrySchema),
  /** The object's API version, if it was held for an uninstall. The record is then to go with it. */
  ownerVersion: v.optional(v.string()),
};

const countHoldSchema = v.object({
  ...everyHold,
  replicas: v.pipe(v.number(), v.integer(), v.minValue(0)),
  /** The count that an admission webhook made of our last write, or the default of a re-created workload. */
  leftAt: v.optional(v.number()),
  /** The ScaledObject that was paused, and its `paused-replicas` before that. */
  keda: v.optional(v.object({ name: v.string(), pausedReplicas: v.nullable(v.string()) })),
});

const heldFieldSchema = v.object({
  pointer: v.string(),
  edit: fieldEditSchema,
  /** Another value that chartsweep caused: what an admission webhook made of its write, or what an earlier step set. */
  leftAt: v.optional(v.unknown()),
});

const fieldHoldSchema = v.object({
  ...everyHold,
  /** The object has no namespace, so the hold is stored in that of the run that took it. */
  clusterScoped: v.optional(v.boolean()),
  fields: v.array(heldFieldSchema),
});

/** The earlier values of one object that were not put back, and that no report shows. */
const droppedSchema = v.object({ resource: v.string(), name: v.string(), values: v.record(v.string(), v.unknown()) });
type Dropped = v.InferOutput<typeof droppedSchema>;

export type SharedServer = v.InferOutput<typeof serverSchema>;
export type Holder = v.InferOutput<typeof holderSchema>;
export type HolderEntry = v.InferOutput<typeof holderEntrySchema>;
export type CountHold = v.InferOutput<typeof countHoldSchema>;
export type HeldField = v.InferOutput<typeof heldFieldSchema>;
export type FieldHold = v.InferOutput<typeof fieldHoldSchema>;
export type Hold = CountHold | FieldHold;
export type CommonHold = Pick<Hold, keyof typeof everyHold>;

export interface HoldContent {
  holds: Hold[];
  /** Holds that have ended, whose objects `run` has not yet seen ready. Its retry waits for them. */
  starting?: { run: string; hold: Hold }[];
  /** Oldest first. */
  dropped?: Dropped[];
}

/** The holds of one kind in one namespace. */
export interface HoldStore extends Stored<HoldContent> {
  /** The ConfigMap that some of its holds on fields were read from. `seen` is the Secret's. */
  former?: Preconditions;
  /** Why it could not be decoded. One bad hold store among many must not stop the work in the other namespaces. */
  unreadable?: Error;
  /** The runs that had holder entries here when this run first read it. */
  earlierRuns?: ReadonlySet<string>;
}

export const COUNT_STORE = 'chartsweep-holds';
export const FIELD_STORE = 'chartsweep-field-holds';

/**
 * Kubernetes deletes a hold store once all its owners are gone, so it has owners only if every record is to go with its
 * object.
 */
function ownersOf({ holds, starting }: HoldContent): object[] {
  const owners = holds.map(({ ownerVersion: apiVersion, kind, name, uid }) => ({ apiVersion, kind, name, uid }));
  return owners.every(({ apiVersion }) => apiVersion) && !starting?.length ? owners : [];
}

const formatFor = (kind: string, hold: v.GenericSchema<unknown, Hold>): Format<HoldContent> => ({
  kind,
  medium: 'ConfigMap',
  version: 1,
  schema: v.object({
    holds: v.array(hold),
    starting: v.optional(v.array(v.object({ run: v.string(), hold }))),
    dropped: v.optional(v.array(droppedSchema)),
  }),
  empty: { holds: [] },
  // Each step reads and writes the whole store, and gzip makes it a tenth as large.
  plainUpTo: 4096,
  isEmpty: ({ holds, starting, dropped }) => holds.length === 0 && !starting?.length && !dropped?.length,
  ownersOf,
});

const COUNTS = formatFor('Holds', countHoldSchema);
/** Where holds on fields were kept before they were private. No hold is added there. */
export const FIELDS_IN_CONFIG_MAP = formatFor('FieldHolds', fieldHoldSchema);
const FIELDS: Format<HoldContent> = { ...FIELDS_IN_CONFIG_MAP, medium: 'Secret' };

export const formatOf = (name: string): Format<HoldContent> => (name === FIELD_STORE ? FIELDS : COUNTS);

export const isOnCount = (hold: Hold): hold is CountHold => 'replicas' in hold;

/** Names a hold store as the history does. `ledger` is the store's name, and is left out for that of replica counts. */
export interface Place {
  namespace: string;
  ledger?: string;
}

export const placeOf = ({ namespace, name }: HoldStore): Place =>
  name === COUNT_STORE ? { namespace } : { namespace, ledger: name };

/** A hold store's key in any map, and in `once` markers. That of counts is its namespace alone. */
export const keyOfPlace = ({ namespace, ledger }: Place): string => (ledger ? `${namespace}/${ledger}` : namespace);

export const keyOfStore = (store: HoldStore): string => keyOfPlace(placeOf(store));

export function placeOfKey(key: string): Place {
  const [namespace = '', ledger] = key.split('/');
  return { namespace, ledger };
}

export interface HoldStoreReader {
  /** The namespace's hold store, or with no namespace every hold store of that name. The default is that of counts. */
  read(namespace: string | undefined, name?: string): Promise<HoldStore[]>;
}

/**
 * Joins a Secret's holds with those still in the ConfigMap. If a hold is in both, the Secret's counts, unless the other
 * is released.
 */
function joined(store: HoldStore, former: HoldStore | undefined): HoldStore {
  if (former?.unreadable) return former;
  if (!former?.seen || store.unreadable) return store;
  const { holds, starting = [] } = former.content;
  const all = [...holds, ...store.content.holds, ...holds.filter(({ releasedBy }) => releasedBy)];
  const content = {
    holds: [...new Map(all.map((hold) => [hold.uid, hold])).values()],
    starting: store.content.starting ?? starting,
    dropped: store.content.dropped ?? former.content.dropped,
  };
  return { ...store, content, former: former.seen };
}

/** The move to a Secret writes that before it deletes the ConfigMap, so reading the ConfigMap first misses nothing. */
export async function loadHoldStore(
  reader: Reader,
  { namespace, name }: Pick<HoldStore, 'namespace' | 'name'>,
): Promise<HoldStore> {
  const former = name === FIELD_STORE ? await load(reader, FIELDS_IN_CONFIG_MAP, namespace, name) : undefined;
  return joined(await load(reader, formatOf(name), namespace, name), former);
}

function listAll(reader: Reader, format: Format<HoldContent>, name: string): Promise<HoldStore[]> {
  return reader.list(typeOfMedium(format.medium), { fields: nameSelector(name) }, (item: ConfigMap): HoldStore => {
    try {
      return decode(format, item);
    } catch (error) {
      return { ...emptyHoldStore(item.metadata.namespace ?? '', name), unreadable: error as Error };
    }
  });
}

async function listHoldStores(reader: Reader, name: string): Promise<HoldStore[]> {
  const formers = name === FIELD_STORE ? await listAll(reader, FIELDS_IN_CONFIG_MAP, name) : [];
  const stores = new Map((await listAll(reader, formatOf(name), name)).map((it) => [it.namespace, it]));
  for (const former of formers) {
    const { namespace } = former;
    stores.set(namespace, joined(stores.get(namespace) ?? emptyHoldStore(namespace, name), former));
  }
  return [...stores.values()];
}

export function unreadableAmong(stores: HoldStore[]): string[] {
  return stores.flatMap(({ unreadable }) => unreadable?.message ?? []);
}

export function holdStoreReader(reader: Reader): HoldStoreReader {
  return {
    read: async (namespace, name = COUNT_STORE) =>
      namespace === undefined ? listHoldStores(reader, name) : [await loadHoldStore(reader, { namespace, name })],
  };
}

export function emptyHoldStore(namespace: string, name = COUNT_STORE): HoldStore {
  return { namespace, name, content: { holds: [] } };
}

/** Stands in where a record has lost its holders, as through an edit by hand. Any restore of that namespace releases it. */
export const NOBODY: HolderEntry = { holder: '(nobody)', run: '-', since: '-', order: 0 };

/** The entries of everyone who still has something to release. */
export function entriesOn({ holders, releasedBy }: Hold): HolderEntry[] {
  if (releasedBy) return [releasedBy, ...holders];
  return holders.length ? holders : [NOBODY];
}

/** The fields that one of its holders still needs. */
export const neededFields = ({ fields, holders }: FieldHold): HeldField[] =>
  fields.filter(({ pointer }) => holders.some(({ pointers }) => pointers?.includes(pointer)));

/** What a change does to a hold store. */
export interface HoldEdit {
  /** As it was read, before the object was. */
  store: HoldStore;
  /** The record to store before the object is touched. */
  hold: Hold;
  /** The record of a deleted object whose name this one has taken. */
  replaces?: string;
  /** The record is released, but another run's write may yet land, so it must stay. */
  lingers?: boolean;
  /** The object is on its way back, and can be waited for. */
  awaited?: boolean;
  /** The run that will wait for it. */
  awaitedBy?: string;
  /** The earlier values to keep, by pointer. */
  dropped?: Dropped['values'];
  /** If the write is not made as it was asked, the hold is given up, whatever becomes of the run's others. */
  allOrNothing?: boolean;
}

export const refOfHold = ({ namespace }: HoldStore, hold: Hold): Ref => ({
  group: splitResource(hold.resource).group,
  kind: hold.kind,
  namespace: !isOnCount(hold) && hold.clusterScoped ? undefined : namespace,
  name: hold.name,
});

const keyOfHold = ({ resource, name }: Pick<Hold, 'resource' | 'name'>): string => `${resource}/${name}`;

const DROPPED_CHARACTERS_KEPT = 32_000;

/** Each field keeps its latest dropped value. Older objects' values make way for those of these edits. */
function withDropped(earlier: HoldContent['dropped'], edits: HoldEdit[]): HoldContent['dropped'] {
  const rest = new Map(earlier?.map((it) => [keyOfHold(it), it]));
  const added = edits.flatMap(({ hold: { resource, name }, dropped }) => {
    if (!dropped) return [];
    const key = keyOfHold({ resource, name });
    const values = { ...rest.get(key)?.values, ...dropped };
    rest.delete(key);
    return { resource, name, values };
  });
  if (added.length === 0) return earlier;
  let room = DROPPED_CHARACTERS_KEPT;
  const kept = [...rest.values()].toReversed().filter((it) => {
    room -= JSON.stringify(it).length;
    return room >= 0;
  });
  return [...kept.toReversed(), ...added];
}

export function applyEdits({ holds, starting, dropped }: HoldContent, edits: HoldEdit[]): HoldContent {
  const byUid = new Map(holds.map((hold) => [hold.uid, hold]));
  for (const { hold, replaces } of edits) {
    if (replaces) byUid.delete(replaces);
    byUid.set(hold.uid, hold);
  }
  const names = new Set(edits.map(({ hold }) => keyOfHold(hold)));
  return {
    holds: [...byUid.values()],
    starting: starting?.filter(({ hold }) => !names.has(keyOfHold(hold))),
    dropped: withDropped(dropped, edits),
  };
}

const releaseOf = ({ releasedBy }: Hold): string => JSON.stringify([releasedBy?.run, releasedBy?.shared]);

/** Drops what finished releases have brought back, unless an object has been held again since. */
export function dropReleased(content: HoldContent, finished: Hold[]): HoldContent {
  const releases = new Map(finished.map((hold) => [hold.uid, releaseOf(hold)]));
  return {
    ...content,
    holds: content.holds.flatMap((hold): Hold[] => {
      if (!hold.releasedBy || releases.get(hold.uid) !== releaseOf(hold)) return [hold];
      if (isOnCount(hold) || hold.holders.length === 0) return [];
      return [{ ...hold, releasedBy: undefined, fields: neededFields(hold) }];
    }),
  };
}
