// What Helm made for a release that no longer wants it. One list of each type finds the suspects of every release, and
// `prune` itself then judges them on the records as they are by then.

import { orphan } from '../../actions/prune/candidates.ts';
import { indexOf } from '../../actions/prune/wanted.ts';
import type { Change, Target } from '../../change/change.ts';
import { isHelm, markedRelease, writersOfMark } from '../../helm/marks.ts';
import { DRIVERS } from '../../helm/storage.ts';
import { concurrently, groupBy } from '../../kube/concurrently.ts';
import { hasStatus } from '../../kube/status.ts';
import type { Finding } from './finding.ts';
import { isInScope, type Look } from './look.ts';
import { confirm, type Suspect } from './pruning.ts';
import { type Installed, keyOfRelease, listReleases, type Releases } from './releases.ts';
import { type Outages, searchAll, searchesFor } from './searches.ts';
import { strayFindings } from './strays.ts';
import { vetoesOf } from './trial.ts';

/** Each may be reading records of some megabytes. */
const RELEASES_AT_ONCE = 3;
const NAMES_PER_LIST = 50;

/** What these guards keep is meant to outlive its manifest, or was never in it. */
const INTENDED = ['keep', 'hook', 'controlled'];

/** Doubt is worth a finding where Helm did make the object, but not where its marks are copies. */
function isHelms({ object }: Target, { ownership }: Change): boolean {
  return (
    ownership?.whose === 'ours' || (ownership?.whose === 'unknown' && writersOfMark(object).some((it) => isHelm(it)))
  );
}

const isGone = (release: Installed | undefined): boolean => !release || release.head?.newest.status === 'uninstalled';

interface Glance {
  isWanted(target: Target): boolean;
  /** A program with a name of its own wrote its records, and only `prune` knows whether that counts as Helm. */
  isEmbedded: boolean;
}

const placeOfRecords = ({ storage }: Installed): string => `${storage.driver}s of namespace ${storage.namespace}`;

function warnOfRival(look: Look, release: Installed, rival: Installed): void {
  const why = `it has records both in the ${placeOfRecords(release)} and in the ${placeOfRecords(rival)}`;
  look.warn(`Release ${keyOfRelease(release)} was not checked for orphans, since ${why}.`);
}

/** Undefined for a release that cannot be judged. */
function glanceAt(look: Look, [release, rival]: [Installed, ...Installed[]]): Glance | undefined {
  if (rival) warnOfRival(look, release, rival);
  if (!release.head || rival) return undefined;
  const entriesFor = indexOf(release.deployed, release.namespace);
  return {
    isWanted: (target) => entriesFor(target).some(({ group }) => group === target.type.group),
    isEmbedded: release.head.newest.writers.some((it) => !isHelm(it)),
  };
}

/** `strays` carry the marks of a release that is not among these, or is uninstalled. */
async function findSuspects(
  look: Look,
  releases: Installed[],
  outageOf: Outages,
): Promise<{ suspects: Suspect[]; strays: Suspect[] }> {
  const installed = groupBy(
    releases.filter((it) => !isGone(it)),
    keyOfRelease,
  );
  const glances = new Map([...installed].map(([key, own]) => [key, glanceAt(look, own)]));
  const found = await searchAll(look, await searchesFor(look, releases, outageOf), (target): Suspect | undefined => {
    const { name, namespace } = markedRelease(target.object) ?? {};
    if (!name || !namespace) return undefined;
    const release = { name, namespace };
    const glance = glances.get(keyOfRelease(release));
    const isStray = !glances.has(keyOfRelease(release)) && isInScope(look, namespace);
    if (!isStray && (!glance || glance.isWanted(target))) return undefined;
    const change = orphan(target, 'not wanted', { basis: 'records', release });
    const suspect = { release, change, isHelms: isHelms(target, change) };
    if (!suspect.isHelms && !glance?.isEmbedded) return undefined;
    if (vetoesOf([change]).some(({ reason }) => INTENDED.includes(reason))) return undefined;
    return { ...suspect, sharedWith: [...glances].find(([, other]) => other?.isWanted(target))?.[0] };
  });
  const groups = groupBy(found, ({ release }) => glances.has(keyOfRelease(release)));
  return { suspects: groups.get(true) ?? [], strays: groups.get(false) ?? [] };
}

/**
 * A scan of one namespace may have found only a stale copy of a release's records, such as a restored backup's.
 * It throws if it may not look in the release's own namespace.
 */
async function hasRival(look: Look, release: Installed): Promise<boolean> {
  const labels = `owner=helm,name=${release.name}`;
  for (const driver of DRIVERS) {
    const found = await listReleases(look, driver, { labels }).catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      const { namespace, storage } = release;
      return namespace === storage.namespace ? [] : listReleases(look, driver, { labels, namespace });
    });
    const rival = found.find(
      (it) =>
        keyOfRelease(it) === keyOfRelease(release) && placeOfRecords(it) !== placeOfRecords(release) && !isGone(it),
    );
    if (!rival) continue;
    warnOfRival(look, release, rival);
    return true;
  }
  return false;
}

async function confirmAll(look: Look, releases: Installed[], suspects: Suspect[]): Promise<Finding[]> {
  const byKey = new Map(releases.filter((it) => !isGone(it)).map((it) => [keyOfRelease(it), it]));
  const placeOf = ({ release, change }: Suspect): string => change.object.metadata.namespace ?? release.namespace;
  const groups = groupBy(suspects, (it) => `${keyOfRelease(it.release)}/${placeOf(it)}`).values();
  const found = await concurrently(
    groups,
    async (own) => {
      const key = keyOfRelease(own[0].release);
      const release = byKey.get(key) as Installed;
      look.progress(`Checking the orphans of ${key}`);
      return (
        (await look.attempt(`Release ${key} was not checked for orphans`, async () =>
          look.namespace && (await hasRival(look, release)) ? [] : confirm(look, release, placeOf(own[0]), own),
        )) ?? []
      );
    },
    RELEASES_AT_ONCE,
  );
  return found.flat();
}

/** Looks again for the releases of strays: in other namespaces, as Flux has them, and in case one is new. */
async function findLate(
  look: Look,
  strays: Suspect[],
): Promise<{ late: Installed[]; records: Installed[]; everywhere: boolean }> {
  const keys = new Set(strays.map(({ release }) => keyOfRelease(release)));
  // An annotation can hold what no label could, and no record has such a name.
  const names = [...new Set(strays.map(({ release }) => release.name))].filter((it) =>
    /^\w([-\w.]{0,61}\w)?$/.test(it),
  );
  const records: Installed[] = [];
  let everywhere = true;
  for (let start = 0; start < names.length; start += NAMES_PER_LIST) {
    const labels = `owner=helm,name in (${names.slice(start, start + NAMES_PER_LIST).join()})`;
    for (const driver of DRIVERS) {
      const found = await listReleases(look, driver, { labels }).catch((error: unknown) => {
        if (!hasStatus(error, 403) || !look.namespace) throw error;
        everywhere = false;
        return listReleases(look, driver, { labels, namespace: look.namespace });
      });
      records.push(...found);
    }
  }
  return { late: records.filter((it) => keys.has(keyOfRelease(it)) && !isGone(it)), records, everywhere };
}

/** Also gives the releases that the records of the scan's own namespace did not show. */
export async function findOrphans(
  look: Look,
  { all, complete }: Releases,
  outageOf: Outages,
): Promise<{ findings: Finding[]; late: Installed[] }> {
  // With no record to go by, nothing can be called an orphan.
  if (all.length === 0 && !complete) return { findings: [], late: [] };
  const { suspects, strays } = await findSuspects(look, all, outageOf);
  const findings = await confirmAll(look, all, suspects);
  const second =
    complete && (await look.attempt('Objects of releases with no records are left out', () => findLate(look, strays)));
  if (!second) return { findings, late: [] };

  const { late, records, everywhere } = second;
  const more = late.length > 0 ? await confirmAll(look, late, (await findSuspects(look, late, outageOf)).suspects) : [];
  const found = new Set(late.map(keyOfRelease));
  const left = await strayFindings(
    look,
    strays.filter(({ release }) => !found.has(keyOfRelease(release))),
    records,
    everywhere,
  );
  return { findings: [...findings, ...more, ...left], late };
}
