// Objects that a release's deployed manifest has, and the cluster does not.

import { type Report, reportOf } from '../../change/report.ts';
import type { ManifestEntry, Rendered } from '../../helm/manifest.ts';
import { isUnderWay, type ReleaseStore, type Revision, releaseStore } from '../../helm/store.ts';
import { BUILT_IN_TYPES } from '../../kube/built-in.ts';
import { groupOf, idOf, type Ref } from '../../kube/objects.ts';
import { isChartsweep } from '../../ownership/keep-marks.ts';
import { hasBackup, loadHistory } from '../../state/history.ts';
import { valueAt } from '../../util/paths.ts';
import { type Advice, attempt, collect, type Finding, isFatal, type Scan } from './check.ts';
import { hasOnlyTheseRecords } from './orphans.ts';
import { driverNote, type Installed, keyOfRelease, RELEASES_AT_ONCE } from './releases.ts';

type Absent = Ref & { isServed: boolean };

const keyOf = ({ kind, name }: { kind: string; name: string }): string => `${kind}/${name}`;

/** A finished Job with a time to live is deleted by Kubernetes, and chartsweep's Jobs remove their own accounts. */
const isMeantToGo = (object: Rendered): boolean =>
  isChartsweep(object) || (object.kind === 'Job' && valueAt(object, ['spec', 'ttlSecondsAfterFinished']) != null);

/** When Kubernetes stops serving one of its own groups, the objects live on in another. */
const isKubernetes = (group: string): boolean =>
  !group.includes('.') || BUILT_IN_TYPES.some((it) => it.group === group);

/** The lists have only suggested that it is missing, so this asks for it by name. */
async function ifAbsent({ reader }: Scan, object: Rendered, home: string): Promise<Absent[]> {
  const { kind, metadata } = object;
  const [group, name] = [groupOf(object.apiVersion ?? ''), metadata.name];
  const type = await reader.typeOfKind(group, kind);
  if (!type) return isKubernetes(group) ? [] : [{ group, kind, namespace: metadata.namespace, name, isServed: false }];
  const namespace = type.namespaced ? metadata.namespace || home : undefined;
  const live = await reader.get({ type, namespace, name }, { metadataOnly: true });
  return live ? [] : [{ group, kind, namespace, name, isServed: true }];
}

/** By an object's ID, the last run that deleted it after this revision was made, and still has its backup. */
async function deletingRuns(
  { reader }: Scan,
  namespace: string,
  { createdAt }: Revision,
): Promise<Map<string, string>> {
  const history = await loadHistory(reader, namespace);
  const runs = history.content.runs.filter((it) => hasBackup(it) && Date.parse(it.startedAt) >= Date.parse(createdAt));
  const deletionsIn = (report?: Report): Ref[] =>
    report?.steps.flatMap(({ objects }) => objects.filter(({ outcome }) => outcome === 'deleted')) ?? [];
  return new Map(runs.flatMap((entry) => deletionsIn(reportOf(history, entry)).map((it) => [idOf(it), entry.run])));
}

/** Whether Helm itself may have deleted an object, for a later revision that lacks it and then failed. */
async function droppedIn(store: ReleaseStore, later: Revision[]): Promise<(ref: Ref) => boolean> {
  const manifests: Set<string>[] = [];
  for (const revision of later) {
    const content = await store.read(revision);
    // Helm has applied nothing of an upgrade that failed there.
    if (content.info().description.includes('pre-upgrade hooks failed')) continue;
    manifests.push(new Set(content.skim().map(keyOf)));
  }
  return (ref) => manifests.some((it) => !it.has(keyOf(ref)));
}

function adviceOn({ isServed }: Absent, release: Installed, deployed: Revision, run: string | undefined): Advice {
  if (run) {
    const next = `Run ${run} deleted it. If it is still needed, undo that run.`;
    return { next, command: ['chartsweep', 'undo', run, '-n', release.namespace] };
  }
  const first = isServed ? '' : 'The cluster does not have its type, so install that first. ';
  return {
    next: `${first}An upgrade creates it again, and so does a rollback to this revision${driverNote(release)}.`,
    command: ['helm', 'rollback', release.name, `${deployed.number}`, '-n', release.storage.namespace],
  };
}

async function missingFrom(scan: Scan, release: Installed, all: Installed[]): Promise<Finding[]> {
  const { head, storage, namespace } = release;
  const deployed = head?.all?.find(({ status }) => status === 'deployed');
  // Helm, or one of its hooks, may be replacing the object right now.
  if (!head || !deployed || isUnderWay(head.newest) || head.newest.status === 'uninstalled') return [];
  const isUnseen = (it: ManifestEntry): boolean => !scan.seen.has(it) && !scan.unlisted.has(`${it.group}/${it.kind}`);
  const unseen = new Set(release.deployed.filter(isUnseen).map(keyOf));
  if (unseen.size === 0) return [];

  const store = releaseStore(scan.reader, storage);
  const objects = (await store.find(deployed))?.objects() ?? [];
  const suspects = objects.filter((it) => unseen.has(keyOf({ ...it, ...it.metadata })) && !isMeantToGo(it));
  const absent = await collect(suspects, (it) => ifAbsent(scan, it, namespace));
  if (absent.length === 0 || !(await hasOnlyTheseRecords(scan, release, all))) return [];
  // An upgrade or an uninstall that began during the scan explains it.
  const [newest] = await store.history();
  if (newest?.resourceVersion !== head.newest.resourceVersion) return [];

  // The history only improves the advice, so the finding stands without it.
  const runs = await deletingRuns(scan, namespace, deployed).catch((error: unknown) => {
    if (isFatal(error)) throw error;
    return new Map<string, string>();
  });
  const wasDropped = await droppedIn(store, head.all?.filter(({ number }) => number > deployed.number) ?? []);
  const lost = absent.filter((it) => runs.has(idOf(it)) || !wasDropped(it));
  const since = newest.number === deployed.number ? '' : ` Since then, revision ${newest.number} is ${newest.status}.`;
  const message = `Release ${keyOfRelease(release)} has it in its deployed revision ${deployed.number}, and it does not exist.${since}`;
  return lost.map(({ isServed, ...ref }) => ({
    ...ref,
    reason: 'missing',
    message,
    ...adviceOn({ ...ref, isServed }, release, deployed, runs.get(idOf(ref))),
  }));
}

/** It follows the search for orphans, whose lists have shown nearly all of the objects. */
export function findMissing(scan: Scan, releases: Installed[]): Promise<Finding[]> {
  const check = (it: Installed) =>
    attempt(scan, `Release ${keyOfRelease(it)} was not checked for missing objects`, missingFrom(scan, it, releases));
  return collect(releases, check, RELEASES_AT_ONCE);
}
