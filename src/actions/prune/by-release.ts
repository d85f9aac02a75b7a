import { resultOf } from '../../change/builders.ts';
import type { Change, Context, Decision } from '../../change/change.ts';
import type { ObjectResult } from '../../change/report.ts';
import { select } from '../../change/select.ts';
import { Refusal } from '../../errors.ts';
import {
  FROZEN_REVISION,
  findDeployed,
  findHead,
  type Head,
  manifestOfRevision,
  type Storage,
} from '../../helm/history.ts';
import { warningsOf } from '../../helm/record.ts';
import { releaseOf, storageOf } from '../../helm/storage.ts';
import type { Reader } from '../../kube/client.ts';
import { concurrently } from '../../kube/concurrently.ts';
import { hasStatus } from '../../kube/status.ts';
import { orphan } from './candidates.ts';
import { findEmbedders } from './embedders.ts';
import { type PruneSpec, resourcesOf } from './spec.ts';
import { doubtAbout, indexOf } from './wanted.ts';

async function findRecords(spec: PruneSpec, context: Context): Promise<[Storage, Head]> {
  const storage = storageOf(spec, context);
  const head = await findHead(context.reader, storage);
  if (head) return [storage, head];
  if (!spec.driver) {
    // RBAC is derived for Secrets only, but a person at a laptop may well see the ConfigMaps.
    const other: Storage = { ...storage, driver: 'configmap' };
    const found = await findHead(context.reader, other).catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
    });
    if (found) return [other, found];
  }
  throw new Refusal(
    'empty',
    `Namespace ${storage.namespace} has no Helm record of release ${storage.release}${storage.revision ? `, revision ${storage.revision}` : ''}. ` +
      'Argo CD and kustomize leave none: use "selector" and "wanted" there. If the records are elsewhere, set "storageNamespace" or "driver".' +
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
  const [storage, head] = await findRecords(spec, context);
  const { newest } = head;
  const revisions = [newest, ...(isApplied(head, storage, context) ? [] : await findDeployed(reader, storage, head))];
  // Each record may be megabytes, and there may be many.
  const manifests = await concurrently(revisions, ({ number }) => manifestOfRevision(reader, storage, number), 2);
  const [entries, unread] = [manifests.flatMap((it) => it.entries), manifests.flatMap((it) => it.unread)];
  const entriesFor = indexOf(entries, release.namespace);
  const helmsFor = await findEmbedders(reader, storage, head, release.namespace);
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
    changes: picked.filter((_, index) => !objections[index]),
    findings: [...objections.flatMap((it) => it ?? []), ...absent],
    warnings: revisions.flatMap(({ number }, index) => warningsOf(manifests[index], release.name, number)),
    empty: entries.length ? undefined : `Revision ${newest.number} of release ${release.name} has an empty manifest`,
    async stillValid(latest: Reader) {
      const now = (await findHead(latest, storage))?.newest;
      return now?.number === newest.number && now.status === newest.status;
    },
  };
}
