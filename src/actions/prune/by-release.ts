import { deletion, resultOf } from '../../change/builders.ts';
import type { Change, Context, Decision, Deletion, Target } from '../../change/change.ts';
import type { ObjectResult } from '../../change/report.ts';
import { select } from '../../change/select.ts';
import { FROZEN_REVISION, findDeployed, findHead, type Head, revisionsBefore } from '../../helm/history.ts';
import { type ManifestEntry, warningsOf } from '../../helm/manifest.ts';
import { isHelm, programOf } from '../../helm/marks.ts';
import { REACH, releaseOf, type Storage, storageOf } from '../../helm/storage.ts';
import { type ReleaseStore, type Revision, releaseStore } from '../../helm/store.ts';
import type { Reader } from '../../kube/client.ts';
import { concurrently, groupBy } from '../../kube/concurrently.ts';
import { unlessForbidden } from '../../kube/status.ts';
import { unlessAdopted } from '../../ownership/adoption.ts';
import { type Claimant, ownershipOf } from '../../ownership/index.ts';
import { unlessRefused } from '../../util/errors.ts';
import { noRecord } from '../records.ts';
import type { PruneSpec } from './index.ts';

const keyOf = (kind: string, name: string): string => `${kind.toLowerCase()}/${name}`;

/** Finds the entries with an object's kind, namespace and name, in whichever API group. */
export function indexOf(entries: ManifestEntry[], releaseNamespace: string): (target: Target) => ManifestEntry[] {
  const byKey = groupBy(entries, ({ kind, name }) => keyOf(kind, name));
  // Helm 4 can install an object that has only a `generateName`.
  return ({ type, object: { metadata } }) =>
    [metadata.name, metadata.generateName]
      .flatMap((name) => (name ? (byKey.get(keyOf(type.kind, name)) ?? []) : []))
      // A manifest may give a namespace to a cluster-scoped object.
      .filter(({ namespace = releaseNamespace }) => !metadata.namespace || namespace === metadata.namespace);
}

export function orphan(target: Target, message: string, claimant: Claimant): Deletion {
  return { ...deletion(target, 'orphaned', message), inferred: {}, ownership: ownershipOf(target, claimant) };
}

const RESTORER = /^(kubectl|velero)/;
/** What the server calls any client that gives no name of its own. */
const ANONYMOUS = ['go-http-client', 'unknown', 'manager', 'main'];

const manifestOf = async (store: ReleaseStore, revision: Revision, names?: string[]) =>
  (await store.read(revision)).manifest(names);

/**
 * Gives the programs, besides the known ones, that count as Helm for an object. One that embeds Helm writes the records
 * under a name of its own. So does a backup tool, which re-creates them and every copy of Helm's marks alike.
 */
async function findEmbedders(
  store: ReleaseStore,
  head: Head,
  releaseNamespace: string,
): Promise<(target: Target) => string[]> {
  const { newest } = head;
  const programs = newest.writers
    .filter((it) => !isHelm(it))
    .map(({ manager }) => programOf(manager))
    .filter((it) => !RESTORER.test(it));
  // Only Helm starts a hook, so the writer of that hook's own pending record is Helm.
  const startedUs = newest.number === store.storage.revision && newest.status.startsWith('pending-');
  if (programs.length === 0 || (startedUs && !programs.some((it) => ANONYMOUS.includes(it)))) return () => programs;

  // Otherwise it counts only for what some revision's manifest lists, which a copy never is.
  const indexes: ReturnType<typeof indexOf>[] = [];
  try {
    for await (const revision of revisionsBefore(store, head)) {
      const manifest = await manifestOf(store, revision).catch(unlessRefused);
      if (indexes.push(indexOf(manifest?.entries ?? [], releaseNamespace)) === REACH.back) break;
    }
  } catch (error) {
    unlessRefused(error);
  }
  return (target) => (indexes.some((entriesFor) => entriesFor(target).length > 0) ? programs : []);
}

/** Post hooks start only once their revision is fully applied, though its record is still pending. */
function isApplied({ newest }: Head, storage: Storage, { event }: Context): boolean {
  const inPostHook = (event === 'post-install' || event === 'post-upgrade') && newest.number === storage.revision;
  return newest.status === 'deployed' || (inPostHook && newest.status.startsWith('pending-'));
}

/**
 * Two API groups may serve one object, so a namesake in another group leaves this one over only if it is seen to be
 * another object. Gives the doubt that remains.
 */
async function doubtAbout(reader: Reader, { object }: Target, entry: ManifestEntry): Promise<string | undefined> {
  const { group = '', kind } = entry;
  const { namespace, name, uid, resourceVersion } = object.metadata;
  const wanted = `the manifest has it in ${group ? `API group ${group}` : 'the core API group'}`;
  const type = await reader.typeOfKind(group, kind);
  if (!type) return `${wanted}, which is not served`;
  const address = { type, namespace: type.namespaced ? namespace : undefined, name };
  try {
    const other = await reader.get(address, { metadataOnly: true });
    if (!other) return `${wanted}, where it does not exist yet`;
    // An aggregated API may give its view of an object a UID of its own, but it passes the version on.
    const isSame = other.metadata.uid === uid || other.metadata.resourceVersion === resourceVersion;
    return isSame ? `${wanted}, which serves the same object` : undefined;
  } catch (error) {
    unlessForbidden(error);
    return `${wanted}, which may serve the same object. Add ${type.resource} to "resources", so that they can be compared`;
  }
}

const ELSEWHERE =
  'Argo CD and kustomize leave none: use "selector" and "wanted" there. If the records are elsewhere, set "storageNamespace".';

export async function pruneByRelease(spec: PruneSpec, context: Context): Promise<Decision> {
  const { reader } = context;
  const release = releaseOf(spec, context);
  const storage = storageOf(spec, context);
  const store = releaseStore(reader, storage, 'empty');
  const head = await findHead(store);
  if (!head) throw noRecord(storage, storage.revision === 1 ? `${ELSEWHERE} ${FROZEN_REVISION}` : ELSEWHERE);
  const { newest } = head;
  const revisions = [newest, ...(isApplied(head, storage, context) ? [] : await findDeployed(store, head))];
  // A step that a scan has pinned to its objects needs no warning about the documents of others.
  const names = spec.uids && spec.names;
  // Each record may be megabytes, and there may be many.
  const manifests = await concurrently(revisions, (it) => manifestOf(store, it, names), 2);
  const [entries, unread] = [manifests.flatMap((it) => it.entries), manifests.flatMap((it) => it.unread)];
  const entriesFor = indexOf(entries, release.namespace);
  const helmsFor = await findEmbedders(store, head, release.namespace);
  const message = `not in revision ${newest.number} of release ${release.name}`;

  const { picked, absent } = await select(context, {
    resources: spec.resources,
    selection: { ...spec, release: release.name, namesakes: true },
    metadataOnly: true,
    pick(target) {
      const { name, generateName } = target.object.metadata;
      if (entriesFor(target).some(({ group = target.type.group }) => group === target.type.group)) return undefined;
      if (unread.some((it) => it.mentions(name) || (generateName && it.mentions(generateName)))) return undefined;
      return orphan(target, message, { basis: 'records', release, helms: helmsFor(target) });
    },
  });
  // Helm trims failed revisions and keeps the deployed one, so a gap may hide the revision that made a young object.
  const isYoung = (createdAt = ''): boolean => !head.proven && createdAt >= newest.createdAt;
  const objectionTo = async (change: Change): Promise<ObjectResult | undefined> => {
    for (const namesake of entriesFor(change)) {
      const doubt = await doubtAbout(reader, change, namesake);
      if (doubt) return resultOf(change, 'kept', 'other-group', doubt);
    }
    if (!isYoung(change.object.metadata.creationTimestamp)) return undefined;
    return resultOf(change, 'kept', 'stale-revision', `made after revision ${newest.number}, perhaps by a newer one`);
  };
  const objections = await concurrently(picked, objectionTo);

  const undoubted = picked.filter((_, index) => !objections[index]);
  return {
    changes: await unlessAdopted(reader, undoubted, { store, head }),
    findings: [...objections.flatMap((it) => it ?? []), ...absent],
    warnings: revisions.flatMap(({ number }, index) => warningsOf(manifests[index], release, number)),
    empty: entries.length ? undefined : `Revision ${newest.number} of release ${release.name} has an empty manifest`,
    async stillValid(latest: Reader) {
      const now = (await findHead(releaseStore(latest, { ...storage, driver: newest.driver }, 'empty')))?.newest;
      return now?.number === newest.number && now.status === newest.status;
    },
  };
}
