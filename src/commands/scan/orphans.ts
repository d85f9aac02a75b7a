// What Helm made for a release that no longer wants it. One list of each type finds the candidates of every release, and
// `prune` itself then judges them on the records as they are by then.

import { indexOf, orphan } from '../../actions/prune/by-release.ts';
import type { Target } from '../../change/change.ts';
import { isHelm, writersOfMark } from '../../helm/marks.ts';
import { builtIn } from '../../kube/built-in.ts';
import { concurrently, groupBy } from '../../kube/concurrently.ts';
import type { ListOptions } from '../../kube/listing.ts';
import type { ResourceType } from '../../kube/objects.ts';
import { nameSelector } from '../../kube/paths.ts';
import { hasStatus } from '../../kube/status.ts';
import { messageOf } from '../../util/errors.ts';
import { LABEL_VALUE } from '../../util/names.ts';
import { listSome } from '../../util/text.ts';
import { attempt, COMMON_RESOURCES, collect, type Finding, isFatal, isInScope, type Scan } from './check.ts';
import { vetoesOf } from './objections.ts';
import { type Candidate, leftoversOf, orphansOf } from './prune-steps.ts';
import { findRecords, type Installed, keyOfRelease, RELEASES_AT_ONCE, type Releases } from './releases.ts';
import { type Marked, markedOf } from './survey.ts';

interface Search {
  type: ResourceType;
  namespace?: string;
}

/** A page of each is in memory at once. */
const LISTS_AT_ONCE = 3;

/** By `GROUP/KIND`. A group that fails to answer is not asked for its other kinds. */
async function typesOf(scan: Scan, releases: Installed[]): Promise<Map<string, ResourceType>> {
  const types = new Map<string, ResourceType>();
  const placements = releases.flatMap((it) => it.placements);
  const groups = groupBy(placements, ({ group = '' }) => group);
  await concurrently(groups, async ([group, own]) => {
    const kinds = [...new Set(own.map(({ kind }) => kind))];
    const leaveOut = (some: string[], why: string): void => {
      for (const kind of some) scan.unlisted.add(`${group}/${kind}`);
      scan.gaps.add(`Orphans of kind ${listSome(some)} in ${group} were not looked for${why}`);
    };
    for (const [index, kind] of kinds.entries()) {
      const outage = scan.outages.get(group) ?? scan.outages.get(`${group}/${kind}`);
      try {
        if (outage) leaveOut([kind], `, since ${outage}.`);
        const type = outage ? undefined : await scan.impatient().typeOfKind(group, kind);
        if (type) types.set(`${group}/${kind}`, type);
      } catch (error) {
        return leaveOut(kinds.slice(index), `. ${messageOf(error)}`);
      }
    }
  });
  return types;
}

/** In one namespace, a release's objects are also looked for wherever its manifests put any. */
async function searchesFor(scan: Scan, releases: Installed[]): Promise<Search[]> {
  const searches = new Map<string, Search>();
  const add = (type: ResourceType, place: string | undefined): void => {
    const namespace = type.namespaced && scan.namespace !== undefined ? place : undefined;
    searches.set(`${type.resource}/${namespace}`, { type, namespace });
  };
  const types = await typesOf(scan, releases);
  for (const type of [...COMMON_RESOURCES.map(builtIn), ...types.values()]) {
    for (const place of new Set([scan.namespace, ...releases.map((it) => it.namespace)])) add(type, place);
  }
  for (const { group = '', kind, namespace } of releases.flatMap((it) => it.placements)) {
    const type = types.get(`${group}/${kind}`);
    if (type && namespace) add(type, namespace);
  }
  return [...searches.values()];
}

/** Begins the lists that need no record. The search for orphans meets their errors. */
export async function lookAhead({ sight, namespace }: Scan): Promise<void> {
  await concurrently(COMMON_RESOURCES, (it) => sight(builtIn(it), namespace), LISTS_AT_ONCE).catch(() => {});
}

/** A request costs about as much as this many objects of a list. */
const OBJECTS_PER_REQUEST = 20;

/** `isOpen` sees each object with Helm's marks. `pick` gets the present metadata of those that it passes, unless owned. */
async function searchObjects<R>(
  scan: Scan,
  releases: Installed[],
  isOpen: (type: ResourceType, object: Marked) => boolean,
  pick: (target: Target) => R | undefined,
): Promise<R[]> {
  const forbidden: Search[] = [];
  async function list({ type, namespace }: Search): Promise<R[]> {
    scan.progress(`Looking for orphans in ${type.resource}`);
    try {
      const { marked } = await scan.sight(type, namespace);
      const open = new Map(
        marked.filter((it) => isOpen(type, it) && !it.isOwned).map((it) => [it.metadata.uid, it.metadata]),
      );
      const byName = [...open.values()].map((it) => ({ namespace: it.namespace, fields: nameSelector(it.name) }));
      const isMany = open.size > Math.max(1, marked.length / OBJECTS_PER_REQUEST);
      return await collect<ListOptions, R>(
        isMany ? [{ namespace }] : byName,
        (options) =>
          scan.reader.list(type, { ...options, metadataOnly: true }, (object) =>
            open.has(object.metadata.uid) ? pick({ type, object }) : undefined,
          ),
        LISTS_AT_ONCE,
      );
    } catch (error) {
      // An aggregated API may hang while the cluster is well.
      if (isFatal(error) && (COMMON_RESOURCES.includes(type.resource) || !hasStatus(error, 0))) throw error;
      scan.unlisted.add(`${type.group}/${type.kind}`);
      if (hasStatus(error, 403)) forbidden.push({ type, namespace });
      else scan.gaps.add(`Orphans among ${type.resource} were not looked for. ${messageOf(error)}`);
      return [];
    }
  }
  const found = await collect(await searchesFor(scan, releases), list, LISTS_AT_ONCE);
  for (const [namespace, own] of groupBy(forbidden, (it) => it.namespace)) {
    const resources = listSome(own.map(({ type }) => type.resource).sort(), 30);
    const place = namespace ? ` in namespace ${namespace}` : '';
    scan.gaps.add(`Orphans were not looked for among what this account may not list${place}: ${resources}.`);
  }
  return found;
}

/** What these guards keep is meant to outlive its manifest, or was never in it. */
const INTENDED = ['keep', 'hook', 'controlled'];

const isInstalled = ({ head }: Installed): boolean => head?.newest.status !== 'uninstalled';

const placeOfRecords = ({ storage }: Installed): string => `${storage.driver}s of namespace ${storage.namespace}`;

/** A release with two sets of records cannot be judged, since either may be stale. */
function hasOneHistory(scan: Scan, release: Installed, among: Installed[]): boolean {
  const [key, place] = [keyOfRelease(release), placeOfRecords(release)];
  const rival = among.find((it) => keyOfRelease(it) === key && placeOfRecords(it) !== place && isInstalled(it));
  if (!rival) return true;
  const why = `it has records both in the ${place} and in the ${placeOfRecords(rival)}`;
  scan.gaps.add(`Release ${key} was not checked for orphans, since ${why}.`);
  return false;
}

/** A scan of one namespace may have found only a stale copy of the records, such as a restored backup's. */
export async function hasOnlyTheseRecords(scan: Scan, release: Installed, known: Installed[]): Promise<boolean> {
  const home = release.namespace === release.storage.namespace ? undefined : release.namespace;
  const namesakes = scan.namespace ? (await findRecords(scan, [release], home, release.storage)).records : [];
  return hasOneHistory(scan, release, [...known, ...namesakes]);
}

/** Undefined for a release that cannot be judged. */
function manifestOf(scan: Scan, [release, ...others]: [Installed, ...Installed[]]) {
  if (!hasOneHistory(scan, release, others) || !release.head) return undefined;
  const entriesFor = indexOf(release.deployed, release.namespace);
  return {
    entriesOf: (target: Target) => entriesFor(target).filter(({ group }) => group === target.type.group),
    /** A program with a name of its own wrote its records, and only `prune` knows whether that counts as Helm. */
    isEmbedded: release.head.newest.writers.some((it) => !isHelm(it)),
  };
}

/** Finds the orphans of these releases. `leftovers` carry the marks of another release, or of an uninstalled one. */
async function searchReleases(
  scan: Scan,
  releases: Installed[],
  { withLeftovers = true } = {},
): Promise<{ findings: Finding[]; leftovers: Candidate[] }> {
  const installed = groupBy(releases.filter(isInstalled), keyOfRelease);
  const manifests = new Map([...installed].map(([key, own]) => [key, manifestOf(scan, own)]));

  /** Its release does not seem to want it. */
  function isOpen(type: ResourceType, object: Marked): boolean {
    const key = keyOfRelease(object.release);
    const entries = manifests.get(key)?.entriesOf({ type, object });
    for (const entry of entries ?? []) scan.seen.add(entry);
    if (entries) return entries.length === 0;
    return withLeftovers && !manifests.has(key) && isInScope(scan, object.release.namespace);
  }

  function candidateOf(target: Target): Candidate | undefined {
    const marked = markedOf(target.object);
    if (!marked || !isOpen(target.type, marked)) return undefined;
    const { release } = marked;
    const manifest = manifests.get(keyOfRelease(release));
    const change = orphan(target, 'not wanted', { basis: 'records', release });
    const whose = change.ownership?.whose;
    // Doubt is worth a finding where Helm did make the object, but not where its marks are copies.
    const isHelms = whose === 'ours' || (whose === 'unknown' && writersOfMark(target.object).some((it) => isHelm(it)));
    if (!isHelms && !manifest?.isEmbedded) return undefined;
    if (vetoesOf([change]).some(({ reason }) => INTENDED.includes(reason))) return undefined;
    const [other] = [...manifests].find(([, it]) => it?.entriesOf(target).length) ?? [];
    const stillWanted = other && `Release ${other} has it in its manifest, and may still need it.`;
    return { release, change, isHelms, stillWanted };
  }

  const placeOf = ({ release, change }: Candidate): string => change.object.metadata.namespace ?? release.namespace;
  async function judge(release: Installed, candidates: [Candidate, ...Candidate[]]): Promise<Finding[]> {
    scan.progress(`Checking the orphans of ${keyOfRelease(release)}`);
    if (!(await hasOnlyTheseRecords(scan, release, []))) return [];
    return orphansOf(scan, release, placeOf(candidates[0]), candidates);
  }

  const found = await searchObjects(scan, releases, isOpen, candidateOf);
  const findings = await collect(
    groupBy(found, (it) => `${keyOfRelease(it.release)}/${placeOf(it)}`).values(),
    async (candidates) => {
      const key = keyOfRelease(candidates[0].release);
      const release = installed.get(key)?.[0];
      return release && attempt(scan, `Release ${key} was not checked for orphans`, judge(release, candidates));
    },
    RELEASES_AT_ONCE,
  );
  return { findings, leftovers: found.filter(({ release }) => !installed.has(keyOfRelease(release))) };
}

/** `late` are the releases that the first list of records did not show. */
export async function findOrphans(
  scan: Scan,
  { all, complete }: Releases,
): Promise<{ findings: Finding[]; late: Installed[] }> {
  // With no record to go by, nothing can be called an orphan.
  if (all.length === 0 && !complete) return { findings: [], late: [] };
  const { findings, leftovers } = await searchReleases(scan, all);
  if (!complete) return { findings, late: [] };

  // The leftovers' releases may be new, or have their records in another namespace, as with Flux.
  // An annotation can hold what no label could, and no record has such a name.
  const theirs = leftovers.map(({ release }) => release).filter(({ name }) => LABEL_VALUE.test(name));
  const searching = findRecords(scan, theirs, scan.namespace);
  const named = await attempt(scan, 'Objects of releases with no records are left out', searching);
  if (!named) return { findings, late: [] };
  const sought = new Set(leftovers.map(({ release }) => keyOfRelease(release)));
  const late = named.records.filter((it) => sought.has(keyOfRelease(it)) && isInstalled(it));
  const ofLate = late.length > 0 ? (await searchReleases(scan, late, { withLeftovers: false })).findings : [];
  const lateKeys = new Set(late.map(keyOfRelease));
  const left = leftovers.filter(({ release }) => !lateKeys.has(keyOfRelease(release)));
  return { findings: [...findings, ...ofLate, ...(await leftoversOf(scan, left, named))], late };
}
