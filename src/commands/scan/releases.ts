// Finds Helm's releases from their records, and those that are stuck.

import type { Head } from '../../helm/history.ts';
import type { ManifestEntry } from '../../helm/record.ts';
import { DRIVERS, type Driver, resourceOf, type Storage } from '../../helm/storage.ts';
import { encodedIn, type Revision, revisionOf, writtenAt } from '../../helm/store.ts';
import { createSurveyor, type Placement } from '../../helm/survey.ts';
import { builtIn } from '../../kube/built-in.ts';
import { groupBy } from '../../kube/concurrently.ts';
import type { ListOptions } from '../../kube/listing.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { messageOf } from '../../util/errors.ts';
import { listSome } from '../../util/text.ts';
import { type Finding, formatAge } from './finding.ts';
import type { Look } from './look.ts';

export interface Installed {
  name: string;
  namespace: string;
  storage: Storage;
  /** Undefined when its records do not show which of them is the newest. */
  head?: Head;
  /** When its newest record was last written. */
  writtenAt: number;
  /** The types and namespaces that its readable revisions name. */
  placements: Placement[];
  /** The objects of its deployed revision, at a glance. */
  deployed: ManifestEntry[];
}

export interface Releases {
  all: Installed[];
  /** The records of both drivers could be listed, so a release that is not here has none. */
  complete: boolean;
}

interface Entry {
  name: string;
  storage: Storage;
  revision?: Revision;
  writtenAt: number;
  namespace?: string;
  placements: Placement[];
  entries?: ManifestEntry[];
  /** Why it cannot be read. */
  flaw?: string;
}

export const keyOfRelease = ({ namespace, name }: { namespace?: string; name: string }): string =>
  `${namespace}/${name}`;

function releaseOf(look: Look, entries: [Entry, ...Entry[]]): Installed {
  entries.sort((a, b) => (b.revision?.number ?? 0) - (a.revision?.number ?? 0));
  const [{ storage, revision: newest, writtenAt }] = entries;
  const flawed = entries.filter(({ flaw }) => flaw);
  const all = entries.flatMap(({ revision }) => revision ?? []);
  const isWhole = all.length === entries.length;
  if (flawed.length > 0) {
    const each = flawed.map(({ name, flaw }) => `${storage.namespace}/${name} (${flaw})`);
    const cost = isWhole ? 'Types that only those revisions name are left out' : 'The release was not checked';
    look.warn(`Some of Helm's records cannot be read: ${listSome(each, 3)}. ${cost}.`);
  }
  return {
    name: storage.release,
    // Flux may keep the records in another namespace than the release.
    namespace: entries.find(({ namespace }) => namespace)?.namespace ?? storage.namespace,
    storage,
    head: newest && isWhole ? { newest, all, proven: true } : undefined,
    writtenAt,
    placements: [...new Set(entries.flatMap(({ placements }) => placements))],
    deployed: entries.find(({ revision }) => revision?.status === 'deployed')?.entries ?? [],
  };
}

/** Each record is looked at as its page arrives, and only names outlive that. */
export async function listReleases(look: Look, driver: Driver, options: ListOptions): Promise<Installed[]> {
  const survey = createSurveyor();
  let count = 0;
  const entryOf = (record: KubeObject & { data?: { release?: string } }): Entry | undefined => {
    const { name, namespace = '', labels } = record.metadata;
    // Others use the label `owner` too.
    const release = labels?.name ?? /^sh\.helm\.release\.v1\.(.+)\.v\d+$/.exec(name)?.[1];
    if (!release || !name.startsWith('sh.helm.release.')) return undefined;
    if (++count % 100 === 0) look.progress(`Reading Helm's records: ${count}`);
    const storage = { release, namespace, driver };
    const entry: Entry = { name, storage, writtenAt: writtenAt(record), placements: [] };
    if (!labels?.status || !labels.name) return { ...entry, flaw: 'it has no name or status label' };
    try {
      entry.revision = revisionOf(storage, record);
      if (!record.data?.release) return { ...entry, flaw: 'it has no "release" key' };
      return { ...entry, ...survey(encodedIn(storage, record.data.release), labels.status === 'deployed') };
    } catch (error) {
      return { ...entry, flaw: messageOf(error) };
    }
  };
  const entries = await look.reader.list(builtIn(resourceOf({ driver })), options, entryOf);
  const groups = groupBy(entries, ({ storage }) => `${storage.namespace}/${storage.release}`);
  return [...groups.values()].map((own) => releaseOf(look, own));
}

export async function findReleases(look: Look): Promise<Releases> {
  const releases: Releases = { all: [], complete: true };
  for (const driver of DRIVERS) {
    const found = await look.attempt(`Releases whose records are ${resourceOf({ driver })} were not checked`, () =>
      listReleases(look, driver, { namespace: look.namespace, labels: 'owner=helm' }),
    );
    releases.all.push(...(found ?? []));
    releases.complete &&= Boolean(found);
  }
  return releases;
}

export const isUnderWay = ({ status }: Revision): boolean => status.startsWith('pending-') || status === 'uninstalling';

function wayOut({ name, storage }: Installed, { newest, all = [] }: Head): Pick<Finding, 'next' | 'command'> {
  const place = ['-n', storage.namespace];
  const ended = 'Make sure that Helm and its hooks have ended';
  const driver = storage.driver === 'secret' ? '' : `, with HELM_DRIVER=${storage.driver}`;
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

export function pendingReleases(look: Look, releases: Installed[]): Finding[] {
  return releases.flatMap((release): Finding[] => {
    const { name, namespace, head } = release;
    if (!head || !isUnderWay(head.newest)) return [];
    const age = look.reader.now() - release.writtenAt;
    const state = `${head.newest.status} for ${formatAge(age)}`;
    if (age < look.pendingForMs) {
      look.note(
        `Release ${namespace}/${name} has been ${state}, so Helm may still be at work. "--pending-for 0" counts it as stuck.`,
      );
      return [];
    }
    const message = `Revision ${head.newest.number} has been ${state}. Helm upgrades no release in that state.`;
    return [
      { group: '', kind: 'Release', namespace, name, reason: 'pending-release', message, ...wayOut(release, head) },
    ];
  });
}
