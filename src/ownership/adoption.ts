// Helm's marks are not the last word. An upgrade with `--take-ownership` that fails leaves them on an object which
// another release still deploys.

import { type Head, revisionsBefore } from '../helm/history.ts';
import type { ManifestEntry } from '../helm/manifest.ts';
import { describeRelease, isSameRelease, type Release } from '../helm/marks.ts';
import { type Driver, resourceOf } from '../helm/storage.ts';
import { contentOf, type ReleaseStore, type Revision, type StoredRecord } from '../helm/store.ts';
import { builtIn } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently, remembered } from '../kube/concurrently.ts';
import type { Metadata } from '../kube/objects.ts';
import { unlessForbidden } from '../kube/status.ts';
import { unlessRefused } from '../util/errors.ts';
import { type Ownership, unproven } from './index.ts';
import type { Typed } from './trackers.ts';

type Judged = Typed & { ownership?: Ownership };

/** A record whose objects may be in use. */
interface LiveRecord {
  driver: Driver;
  name: string;
  record: Pick<Metadata, 'namespace' | 'name' | 'uid'>;
}

/** A release, and the objects in its manifest. */
interface Inventory {
  release: Release;
  entries: ManifestEntry[];
  /** Made from `entries` on first use. */
  keys?: Set<string>;
}

const ENDED = ['superseded', 'uninstalled', 'uninstalling'];
const LIVE = `owner=helm,status notin (${ENDED.join()})`;

/** A record's manifest never changes, and a scan or a wait asks many times. */
const inventories = new WeakMap<Reader, Map<string, Promise<Inventory | undefined>>>();

const listed = new WeakMap<Reader, { scope?: string; records: LiveRecord[] }>();

const keyOf = (kind: string, name: string, namespace = ''): string => `${kind.toLowerCase()}/${namespace}/${name}`;
const keyOfTarget = ({ type, object: { metadata } }: Typed): string =>
  keyOf(type.kind, metadata.name, metadata.namespace);

/** Only discovery knows a kind's scope, so each entry has a key with its namespace and one without. */
const keysOf = (entries: ManifestEntry[], home?: string): Set<string> =>
  new Set(entries.flatMap(({ kind, name, namespace = home }) => [keyOf(kind, name, namespace), keyOf(kind, name)]));

/** Undefined when the account may not list Secrets there, as no hook's may. */
async function recordsIn(reader: Reader, namespace: string | undefined): Promise<LiveRecord[] | undefined> {
  const { scope, records } = listed.get(reader) ?? {};
  if (records && (!scope || scope === namespace))
    return records.filter(({ record }) => !namespace || record.namespace === namespace);
  const options = { namespace, labels: LIVE, metadataOnly: true };
  const list = (driver: Driver): Promise<LiveRecord[] | undefined> =>
    reader
      .list(builtIn(resourceOf({ driver })), options, ({ metadata: { labels, namespace, name, uid } }) => ({
        driver,
        name: labels?.name ?? name,
        record: { namespace, name, uid },
      }))
      .catch(unlessForbidden);
  const secrets = await list('secret');
  return secrets && [...secrets, ...((await list('configmap')) ?? [])];
}

async function inventoryOf(reader: Reader, { driver, name, record }: LiveRecord): Promise<Inventory | undefined> {
  const stored = await reader.get<StoredRecord>({ type: builtIn(resourceOf({ driver })), ...record });
  if (!stored) return undefined;
  try {
    const content = contentOf(driver, stored);
    const namespace = content.namespace() ?? record.namespace;
    return { release: { name, namespace }, entries: content.skim() };
  } catch {
    // Helm deploys nothing from a damaged record either.
    return undefined;
  }
}

function knownTo(reader: Reader): Map<string, Promise<Inventory | undefined>> {
  const known = inventories.get(reader) ?? new Map();
  inventories.set(reader, known);
  return known;
}

/** For a caller that has read the record of this UID already, so that it is not read again. */
export function noteManifest(reader: Reader, uid: string, release: Release, entries: ManifestEntry[]): void {
  knownTo(reader).set(uid, Promise.resolve({ release, entries }));
}

/** For a caller that has listed all records of a namespace, or of the cluster, and writes nothing on their word. */
export function noteRecords(
  reader: Reader,
  scope: string | undefined,
  all: (LiveRecord & { status?: string })[],
): void {
  listed.set(reader, { scope, records: all.filter(({ status = '' }) => !ENDED.includes(status)) });
}

async function inventoriesOf(reader: Reader, records: LiveRecord[]): Promise<Inventory[]> {
  const read = (it: LiveRecord): Promise<Inventory | undefined> =>
    remembered(knownTo(reader), it.record.uid, () => inventoryOf(reader, it));
  // Each record may be megabytes.
  return (await concurrently(records, read, 2)).flatMap((it) => it ?? []);
}

/** Gives whether a release's own records show that it did not create an object. A trimmed history shows nothing. */
async function creationsIn(store: ReleaseStore, head: Head, home?: string): Promise<(it: Typed) => Promise<boolean>> {
  const revisions = [head.newest];
  try {
    for await (const revision of revisionsBefore(store, head)) revisions.push(revision);
  } catch (error) {
    unlessRefused(error);
  }
  const made = new Map<Revision, Set<string> | undefined>();
  async function mayHaveMade(revision: Revision, target: Typed): Promise<boolean> {
    const read = async (): Promise<Set<string>> => keysOf((await store.read(revision)).manifest().entries, home);
    if (!made.has(revision)) made.set(revision, await read().catch(unlessRefused));
    return made.get(revision)?.has(keyOfTarget(target)) ?? true;
  }
  return async (target) => {
    const createdAt = target.object.metadata.creationTimestamp ?? '';
    // Times are whole seconds, so several revisions may have been the newest then.
    for (const [index, revision] of revisions.entries()) {
      if (revision.createdAt <= createdAt && (await mayHaveMade(revision, target))) return false;
      if (revision.createdAt < createdAt || revision.number === 1) return true;
      if (revisions[index + 1]?.number !== revision.number - 1) return false;
    }
    return false;
  };
}

/**
 * Takes back the verdict on each object that Helm's marks prove ours, but that another release has in its manifest.
 * Where the other releases' records are out of reach, the release's `own` must show that it created the object.
 */
export async function unlessAdopted<T extends Judged>(
  reader: Reader,
  targets: T[],
  own?: { store: ReleaseStore; head: Head },
): Promise<T[]> {
  const marked = targets.filter(({ ownership, object }) => ownership?.helm && !object.metadata.deletionTimestamp);
  if (marked.length === 0) return targets;
  const rewritten = marked.filter(({ ownership }) => ownership?.helm?.rewritten);
  // Reading every release is worth it only for marks that may be younger than their object.
  const everywhere = rewritten.length > 0 ? await recordsIn(reader, undefined) : undefined;
  const nearby = new Set(
    marked.flatMap((it) => [it.object.metadata.namespace ?? [], it.ownership?.helm?.release.namespace ?? []].flat()),
  );
  const records = everywhere ?? (await concurrently(nearby, async (it) => (await recordsIn(reader, it)) ?? [])).flat();
  const isOwn = ({ name, record: { namespace } }: LiveRecord): boolean =>
    marked.every(({ ownership }) => ownership?.helm && isSameRelease(ownership.helm.release, { name, namespace }));
  const others = await inventoriesOf(
    reader,
    records.filter((it) => !isOwn(it)),
  );

  for (const other of others) other.keys ??= keysOf(other.entries, other.release.namespace);
  const doubts = new Map<T, string>();
  for (const target of marked) {
    const [key, ours] = [keyOfTarget(target), target.ownership?.helm?.release];
    const other = others.find(({ release, keys }) => ours && keys?.has(key) && !isSameRelease(release, ours));
    if (other) doubts.set(target, `${describeRelease(other.release)} has it in its manifest`);
  }
  const open = everywhere ? [] : rewritten.filter((it) => !doubts.has(it));
  if (own && open.length > 0) {
    const isAdopted = await creationsIn(own.store, own.head, open[0]?.ownership?.helm?.release.namespace);
    const evidence = 'the release did not create it but took it over, so another release may still deploy it';
    for (const target of open) if (await isAdopted(target)) doubts.set(target, evidence);
  }
  return targets.map((it) => (doubts.has(it) ? { ...it, ownership: unproven(doubts.get(it) ?? '') } : it));
}
