import { resultOf } from '../../change/builders.ts';
import type { Change, Context, Decision } from '../../change/change.ts';
import type { ObjectResult } from '../../change/report.ts';
import { select } from '../../change/select.ts';
import { FROZEN_REVISION, findDeployed, findHead, type Head } from '../../helm/history.ts';
import { warningsOf } from '../../helm/record.ts';
import { releaseOf, type Storage, storageOf } from '../../helm/storage.ts';
import { type ReleaseStore, releaseStore } from '../../helm/store.ts';
import type { Reader } from '../../kube/client.ts';
import { concurrently } from '../../kube/concurrently.ts';
import { unlessAdopted } from '../../ownership/adoption.ts';
import { Refusal } from '../../util/errors.ts';
import { orphan } from './candidates.ts';
import { findEmbedders } from './embedders.ts';
import { type PruneSpec, resourcesOf } from './spec.ts';
import { doubtAbout, indexOf } from './wanted.ts';

async function requireHead(store: ReleaseStore): Promise<Head> {
  const { storage } = store;
  const head = await findHead(store);
  if (head) return head;
  throw new Refusal(
    'empty',
    `Namespace ${storage.namespace} has no Helm record of release ${storage.release}${storage.revision ? `, revision ${storage.revision}` : ''}. ` +
      'Argo CD and kustomize leave none: use "selector" and "wanted" there. If the records are elsewhere, set "storageNamespace".' +
      (storage.revision === 1 ? ` ${FROZEN_REVISION}` : ''),
  );
}

/** Post hooks start only once their revision is fully applied, though its record is still pending. */
function isApplied({ newest }: Head, storage: Storage, { event }: Context): boolean {
  const inPostHook = (event === 'post-install' || event === 'post-upgrade') && newest.number === storage.revision;
  return newest.status === 'deployed' || (inPostHook && newest.status.startsWith('pending-'));
}

export async function pruneByRelease(spec: PruneSpec, context: Context): Promise<Decision> {
  const { reader } = context;
  const release = releaseOf(spec, context);
  const storage = storageOf(spec, context);
  const store = releaseStore(reader, storage, 'empty');
  const head = await requireHead(store);
  const { newest } = head;
  const revisions = [newest, ...(isApplied(head, storage, context) ? [] : await findDeployed(store, head))];
  // Each record may be megabytes, and there may be many.
  const manifests = await concurrently(revisions, async (it) => (await store.read(it)).manifest(), 2);
  const [entries, unread] = [manifests.flatMap((it) => it.entries), manifests.flatMap((it) => it.unread)];
  const entriesFor = indexOf(entries, release.namespace);
  const helmsFor = await findEmbedders(store, head, release.namespace);
  const message = `not in revision ${newest.number} of release ${release.name}`;

  const { picked, absent } = await select(context, {
    resources: resourcesOf(spec),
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

  return {
    changes: await unlessAdopted(
      reader,
      picked.filter((_, index) => !objections[index]),
      { store, head },
    ),
    findings: [...objections.flatMap((it) => it ?? []), ...absent],
    warnings: revisions.flatMap(({ number }, index) => warningsOf(manifests[index], release, number)),
    empty: entries.length ? undefined : `Revision ${newest.number} of release ${release.name} has an empty manifest`,
    async stillValid(latest: Reader) {
      const now = (await findHead(releaseStore(latest, { ...storage, driver: newest.driver }, 'empty')))?.newest;
      return now?.number === newest.number && now.status === newest.status;
    },
  };
}
