// Finds Helm's releases from their records, and those that are stuck.

import type { Head } from '../../helm/history.ts';
import type { ManifestEntry } from '../../helm/manifest.ts';
import { programOf, type Release } from '../../helm/marks.ts';
import type { Content } from '../../helm/record.ts';
import { DRIVERS, type Driver, isRecord, resourceOf, type Storage } from '../../helm/storage.ts';
import { contentOf, isUnderWay, type Revision, releaseStore, revisionOf, type StoredRecord } from '../../helm/store.ts';
import { builtIn } from '../../kube/built-in.ts';
import { concurrently, groupBy, remembered } from '../../kube/concurrently.ts';
import type { ListOptions } from '../../kube/listing.ts';
import { unlessForbidden } from '../../kube/status.ts';
import { noteManifest, noteRecords } from '../../ownership/adoption.ts';
import { messageOf, unlessRefused } from '../../util/errors.ts';
import { LABEL_VALUE } from '../../util/names.ts';
import { listSome } from '../../util/text.ts';
import { type Advice, attempt, collect, type Finding, formatAge, type Scan } from './check.ts';
import { findSuspects } from './other-types.ts';

export interface Installed {
  name: string;
  namespace: string;
  storage: Storage;
  /** Undefined when its records do not show which of them is the newest. */
  head?: Head;
  /** One object of each type and namespace that its readable revisions name. */
  placements: ManifestEntry[];
  /** The objects of its deployed revision, read quickly. Nothing may be deleted on their word alone. */
  deployed: ManifestEntry[];
}

export interface Releases {
  all: Installed[];
  /** The records of both drivers could be listed, so a release that is not here has none. */
  complete: boolean;
}

/** What is kept of one record. */
interface Entry {
  name: string;
  uid: string;
  status?: string;
  /** Of its body, if that was read. */
  bytes: number;
  storage: Storage & { driver: Driver };
  revision?: Revision;
  namespace?: string;
  /** All of a deployed revision's, and otherwise one of each type and namespace. */
  objects: ManifestEntry[];
  /** Why it cannot be read. */
  flaw?: string;
}

export const keyOfRelease = ({ namespace, name }: { namespace?: string; name: string }): string =>
  `${namespace}/${name}`;

function oneOfEach(objects: ManifestEntry[]): ManifestEntry[] {
  return [...new Map(objects.map((it) => [`${it.group}/${it.kind}/${it.namespace}`, it])).values()];
}

function releaseOf(scan: Scan, entries: [Entry, ...Entry[]]): Installed {
  entries.sort((a, b) => (b.revision?.number ?? 0) - (a.revision?.number ?? 0));
  const [{ storage, revision: newest }] = entries;
  const flawed = entries.filter(({ flaw }) => flaw);
  const all = entries.flatMap(({ revision }) => revision ?? []);
  const isWhole = all.length === entries.length;
  if (flawed.length > 0) {
    const each = flawed.map(({ name, flaw }) => `${storage.namespace}/${name} (${flaw})`);
    const cost = isWhole ? 'Types that only those revisions name are left out' : 'The release was not checked';
    scan.gaps.add(`Some of Helm's records cannot be read: ${listSome(each, 3)}. ${cost}.`);
  }
  return {
    name: storage.release,
    // Flux may keep the records in another namespace than the release.
    namespace: entries.find(({ namespace }) => namespace)?.namespace ?? storage.namespace,
    storage,
    head: newest && isWhole ? { newest, all, proven: true } : undefined,
    placements: oneOfEach(entries.flatMap(({ objects }) => objects)),
    deployed: entries.find(({ revision }) => revision?.status === 'deployed')?.objects ?? [],
  };
}

/** Each record is looked at as its page arrives, and only names outlive that. */
async function listEntries(scan: Scan, driver: Driver, options: ListOptions): Promise<Entry[]> {
  let count = 0;
  // A release's records come one after another, and most differ in no type or namespace.
  let last: { outline?: string; placements: ManifestEntry[] } = { placements: [] };
  function placementsIn(content: Content): ManifestEntry[] {
    const outline = content.outline();
    if (outline !== last.outline) last = { outline, placements: oneOfEach(content.skim()) };
    return last.placements;
  }
  const entryOf = (record: StoredRecord): Entry | undefined => {
    const { name, namespace = '', labels, uid } = record.metadata;
    // Others use the label `owner` too.
    const release = labels?.name ?? /^sh\.helm\.release\.v1\.(.+)\.v\d+$/.exec(name)?.[1];
    if (labels?.owner !== 'helm' || !release || !name.startsWith('sh.helm.release.')) return undefined;
    if (++count % 100 === 0) scan.progress(`Reading Helm's records: ${count}`);
    const storage = { release, namespace, driver };
    const entry: Entry = {
      name,
      uid,
      status: labels.status,
      bytes: record.data?.release?.length ?? 0,
      storage,
      objects: [],
    };
    if (!labels.status || !labels.name) return { ...entry, flaw: 'it has no name or status label' };
    try {
      entry.revision = revisionOf(storage, record);
      if (options.metadataOnly) return entry;
      const content = contentOf(driver, record);
      const objects = labels.status === 'deployed' ? content.skim() : placementsIn(content);
      const home = content.namespace();
      if (labels.status === 'deployed')
        noteManifest(scan.reader, uid, { name: release, namespace: home ?? namespace }, objects);
      return { ...entry, namespace: home, objects };
    } catch (error) {
      return { ...entry, flaw: messageOf(error) };
    }
  };
  return scan.reader.list(builtIn(resourceOf({ driver })), options, entryOf);
}

const keyOfHistory = ({ storage }: Entry): string => `${storage.driver}/${storage.namespace}/${storage.release}`;
const historiesOf = (entries: Entry[]): [Entry, ...Entry[]][] => [...groupBy(entries, keyOfHistory).values()];

const releasesOf = (scan: Scan, entries: Entry[]): Installed[] => historiesOf(entries).map((it) => releaseOf(scan, it));

const typesIn = (entries: Entry[]): Set<string> =>
  new Set(entries.flatMap(({ objects }) => objects.map(({ group = '', kind }) => `${group}/${kind}`)));

const ALL = 'owner=helm';

const numberOf = ({ revision }: Entry): number => revision?.number ?? 0;
const isOld = ({ status }: Entry): boolean => status === 'superseded';

/** Helm was at work between the two lists, or the newer records are gone or damaged. */
function needsOldRecords(history: Entry[]): boolean {
  const newest = Math.max(...history.filter((it) => !isOld(it) && it.namespace).map(numberOf));
  return history.some((it) => isOld(it) && numberOf(it) >= newest);
}

/** Lists the records of one driver, or of both. */
type Read = (options: ListOptions, drivers?: Driver[]) => Promise<Entry[]>;

/** The records of all namespaces. Superseded ones are opened only where they may lead to an orphan, or are few. */
async function readCluster(scan: Scan, read: Read, apisChecked: Promise<unknown>): Promise<Entry[]> {
  // The search for orphans needs the metadata of all Secrets and ConfigMaps anyway.
  const [current, listed] = await Promise.all([
    read({ labels: `${ALL},status!=superseded` }),
    read({ metadataOnly: true }),
  ]);
  const unread = listed.filter(isOld);
  const sizes = new Map(current.map((it) => [keyOfHistory(it), it.bytes]));
  const oldBytes = unread.reduce((sum, it) => sum + (sizes.get(keyOfHistory(it)) ?? 0), 0);
  await apisChecked;
  const suspects = await findSuspects(scan, typesIn(current), oldBytes);
  const old = suspects || unread.length === 0 ? unread : await read({ labels: `${ALL},status=superseded` });

  const suspected = new Set(suspects?.map(({ release }) => keyOfRelease(release)));
  const isSuspected = ({ storage, namespace }: Entry): boolean =>
    suspected.has(keyOfRelease({ namespace, name: storage.release }));
  const places = groupBy([...current, ...old], ({ storage }) => `${storage.driver}/${storage.namespace}`);
  const entries = await collect(
    places.values(),
    async (own) => {
      const { namespace, driver } = own[0].storage;
      const isEnough = !own.some(isSuspected) && !historiesOf(own).some(needsOldRecords);
      return isEnough ? own : read({ namespace, labels: ALL }, [driver]);
    },
    RELEASES_AT_ONCE,
  );
  // The revision that made an object may have been trimmed, while another release's still names its type.
  const named = typesIn(entries);
  return suspects?.some(({ type }) => !named.has(type)) ? read({ labels: ALL }) : entries;
}

/** `apisChecked` settles once the scan knows which APIs are dead. */
export async function findReleases(scan: Scan, apisChecked: Promise<unknown>): Promise<Releases> {
  const { reader, namespace } = scan;
  const readable = new Set(DRIVERS);
  const read: Read = (options, drivers = [...readable]) =>
    collect(drivers, async (driver) => {
      const leftOut = `Releases whose records are ${resourceOf({ driver })} were not checked`;
      const entries = await attempt(scan, leftOut, listEntries(scan, driver, options));
      if (!entries) readable.delete(driver);
      return entries;
    });
  // In one namespace, old revisions also say in which others to look.
  const listed = await (namespace ? read({ namespace, labels: ALL }) : readCluster(scan, read, apisChecked));
  const entries = listed.filter(({ storage }) => readable.has(storage.driver));
  const complete = readable.size === DRIVERS.length;
  const records = entries.map(({ name, uid, status, storage: { driver, release, namespace } }) => ({
    ...{ driver, status, name: release },
    record: { namespace, name, uid },
  }));
  if (complete) noteRecords(reader, namespace, records);
  const all = releasesOf(scan, entries);
  scan.namesakes.names = all.map(({ name }) => name).filter((it) => LABEL_VALUE.test(it));
  return { all, complete };
}

const NAMES_PER_LIST = 50;
/** Each may be reading a record of some megabytes. */
export const RELEASES_AT_ONCE = 3;

/** The records that one namespace has of one name, by their metadata. */
type History = [StoredRecord, ...StoredRecord[]];

/** The namespace of the release that a history is of. Only a record's content says, so the newest readable one is read. */
async function homeOf({ reader }: Scan, driver: Driver, history: History): Promise<string | undefined> {
  const { namespace = '', labels } = history[0].metadata;
  const store = releaseStore(reader, { release: labels?.name ?? '', namespace, driver });
  const revisions = history
    .filter(({ metadata }) => /\.v\d+$/.test(metadata.name))
    .map((it) => revisionOf({ driver }, it));
  for (const revision of revisions.sort((a, b) => b.number - a.number)) {
    // The helm command always keeps records in their release's namespace. Flux need not, and nor need a restored backup.
    if (revision.writers.length > 0 && revision.writers.every(({ manager }) => programOf(manager) === 'helm')) break;
    const home = await store
      .find(revision)
      .then((it) => it?.namespace())
      .catch(unlessRefused);
    if (home) return home;
  }
  return namespace;
}

export interface Found {
  records: Installed[];
  /** The names that have records at all, whichever namespace's release they are of. */
  names: Set<string>;
  /** The whole cluster could be searched. */
  everywhere: boolean;
}

/**
 * Finds the records of these releases in the whole cluster, but for those that are `known`. An account that may not look
 * there looks in `fallback`, if any. Another namespace's release of the same name is passed over, and mostly unread.
 */
export async function findRecords(
  scan: Scan,
  releases: Required<Release>[],
  fallback?: string,
  known?: Storage,
): Promise<Found> {
  const found: Found = { records: [], names: new Set(), everywhere: true };
  const sought = new Set(releases.map(keyOfRelease));
  const own = releases.map(({ name }) => name);
  // The server reads every Secret for such a list, so the releases that are known share theirs.
  const { names: shared = [], lists = new Map<string, Promise<StoredRecord[]>>() } = known ? scan.namesakes : {};
  const names = [...new Set([...shared, ...own])];

  async function take(driver: Driver, history: History): Promise<void> {
    const { namespace, labels: { name = '' } = {} } = history[0].metadata;
    if (!own.includes(name)) return;
    found.names.add(name);
    if (known?.driver === driver && known.namespace === namespace) return;
    const isSought = (home?: string): boolean => sought.has(keyOfRelease({ name, namespace: home }));
    if (isSought(namespace) || isSought(await homeOf(scan, driver, history)))
      found.records.push(
        ...releasesOf(scan, await listEntries(scan, driver, { namespace, labels: `${ALL},name=${name}` })),
      );
  }

  for (let start = 0; start < names.length; start += NAMES_PER_LIST) {
    const some = names.slice(start, start + NAMES_PER_LIST);
    if (!some.some((it) => own.includes(it))) continue;
    const labels = `owner=helm,name in (${some.join()})`;
    for (const driver of DRIVERS) {
      const type = builtIn(resourceOf({ driver }));
      const listIn = (namespace?: string): Promise<StoredRecord[]> =>
        remembered(lists, `${driver} ${namespace} ${labels}`, () =>
          scan.reader.list(type, { namespace, labels, metadataOnly: true }, (it) =>
            isRecord(type, it) ? it : undefined,
          ),
        );
      const all = await listIn().catch(unlessForbidden);
      found.everywhere &&= Boolean(all);
      const records = all ?? (fallback ? await listIn(fallback) : []);
      const histories = groupBy(records, ({ metadata }) => `${metadata.namespace}/${metadata.labels?.name}`);
      await concurrently(histories.values(), (history) => take(driver, history), RELEASES_AT_ONCE);
    }
  }
  return found;
}

/** What a `helm` command needs to find the release, as the end of a sentence. */
export const driverNote = ({ storage: { driver } }: Installed): string =>
  driver === 'secret' ? '' : `, with HELM_DRIVER=${driver}`;

function adviceOn(release: Installed, { newest, all = [] }: Head): Advice {
  const { name, storage } = release;
  const place = ['-n', storage.namespace];
  const ended = 'Make sure that Helm and its hooks have ended';
  const driver = driverNote(release);
  if (newest.status === 'uninstalling')
    return { next: `${ended}, and then uninstall it again${driver}.`, command: ['helm', 'uninstall', name, ...place] };
  const good = all.find(({ status }) => status === 'deployed') ?? all.find(({ status }) => status === 'superseded');
  // A rollback to the pending revision itself keeps its objects, where an uninstall would delete its claims.
  if (!good || newest.status === 'pending-install') {
    const next = `${ended}, and then roll back to this same revision${driver}. That frees the release, and keeps its objects.`;
    return { next, command: ['helm', 'rollback', name, `${newest.number}`, ...place] };
  }
  // The hooks of the rollback are what it is stuck on.
  const hooks = newest.status === 'pending-rollback' ? ['--no-hooks'] : [];
  return {
    next: `${ended}, and then roll back${driver}.`,
    command: ['helm', 'rollback', name, `${good.number}`, ...place, ...hooks],
  };
}

export function pendingReleases(scan: Scan, releases: Installed[]): Finding[] {
  return releases.flatMap((release): Finding[] => {
    const { name, namespace, head } = release;
    if (!head || !isUnderWay(head.newest)) return [];
    const age = scan.reader.now() - head.newest.writtenAt;
    const state = `${head.newest.status} for ${formatAge(age)}`;
    if (age < scan.pendingForMs) {
      scan.notes.add(
        `Release ${namespace}/${name} has been ${state}, so Helm may still be at work. "--pending-for 0" counts it as stuck.`,
      );
      return [];
    }
    const message = `Revision ${head.newest.number} has been ${state}. Helm upgrades no release in that state.`;
    const ref = { group: '', kind: 'Release', namespace, name };
    return [{ ...ref, reason: 'pending-release', message, ...adviceOn(release, head) }];
  });
}
