import { messageOf, Refusal } from '../errors.ts';
import type { Rule } from '../kube/access.ts';
import { builtIn } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { type KubeObject, type ManagedFields, ownersOfField, type ResourceType } from '../kube/objects.ts';
import { hasStatus } from '../kube/status.ts';
import { type Manifest, readManifest } from './record.ts';

export type Driver = 'secret' | 'configmap';

/** Where a release's records are, and the revision that this run belongs to, if that is known. */
export interface Storage {
  release: string;
  namespace: string;
  driver: Driver;
  revision?: number;
}

export interface Revision {
  number: number;
  status: string;
  createdAt: string;
  /** Who last wrote the record's content: Helm, or whatever has restored or repaired it since. */
  writers: ManagedFields[];
}

export interface Head {
  newest: Revision;
  /** The revisions that are known to exist. Undefined when they could only be read by name. */
  all?: Revision[];
  /** False when a newer revision may hide behind a gap in the history. */
  proven: boolean;
}

/** How far below its own revision a hook looks, by name, for the deployed one. The chart's RBAC has the same reach. */
export const REVISIONS_BACK = 32;

export const FROZEN_REVISION =
  'A tool that renders the chart before Helm does, such as helmfile with patches, makes every revision look like the first. ' +
  'Set the chart value frozenRevision to true there.';

export const resourceOf = ({ driver }: Pick<Storage, 'driver'>): string =>
  driver === 'secret' ? 'secrets' : 'configmaps';
const RECORD_PREFIX = 'sh.helm.release.v1.';
export const recordName = ({ release }: Pick<Storage, 'release'>, revision: number): string =>
  `${RECORD_PREFIX}${release}.v${revision}`;
export const isRecord = ({ resource }: ResourceType, { metadata }: KubeObject): boolean =>
  ['secrets', 'configmaps'].includes(resource) && metadata.name.startsWith(RECORD_PREFIX);

export function recordRules(storage: Storage): Rule[] {
  const { namespace, revision } = storage;
  if (revision === undefined) return [{ resource: resourceOf(storage), verbs: ['get', 'list'], namespace }];
  const first = Math.max(1, revision - REVISIONS_BACK);
  const names = Array.from({ length: revision + 2 - first }, (_, index) => recordName(storage, first + index));
  return [{ resource: resourceOf(storage), verbs: ['get'], namespace, names }];
}

function unreadable(storage: Storage, revision: number, cause: string): Refusal {
  const record = `${storage.namespace}/${recordName(storage, revision)}`;
  return new Refusal('empty', `The release record ${record} cannot be read: ${cause}. Nothing is pruned without it.`);
}

/** When a record was last written, by the server's clock. Helm's own `modifiedAt` label is copied from the previous one. */
export function writtenAt({ metadata: { managedFields = [], creationTimestamp } }: KubeObject): number {
  const writes = managedFields.flatMap(({ time }) => time ?? []);
  return Math.max(...(writes.length > 0 ? writes : [creationTimestamp ?? '']).map(Date.parse));
}

/** Helm's own base64 text, from the `release` key of a record. */
export const encodedIn = ({ driver }: Pick<Storage, 'driver'>, data: string): string =>
  driver === 'secret' ? Buffer.from(data, 'base64').toString('latin1') : data;

export function revisionOf(storage: Storage, { metadata }: KubeObject): Revision {
  const number = Number(/\.v(\d+)$/.exec(metadata.name)?.[1] ?? metadata.labels?.version);
  const status = metadata.labels?.status;
  if (!status || !Number.isInteger(number)) throw unreadable(storage, number, 'it has no status or version label');
  const writers = ownersOfField({ metadata }, 'data', 'release').map(({ manager }) => ({ manager }));
  return { number, status, createdAt: metadata.creationTimestamp ?? '', writers };
}

function getRecord(reader: Reader, storage: Storage, revision: number, metadataOnly: boolean) {
  const address = {
    type: builtIn(resourceOf(storage)),
    namespace: storage.namespace,
    name: recordName(storage, revision),
  };
  return reader.get<KubeObject & { data?: { release?: string } }>(address, { metadataOnly });
}

/** A record's content, as Helm's own base64 text. */
export async function encodedRecord(reader: Reader, storage: Storage, revision: number): Promise<string | undefined> {
  const data = (await getRecord(reader, storage, revision, false))?.data?.release;
  return data && encodedIn(storage, data);
}

export async function getRevision(reader: Reader, storage: Storage, revision: number): Promise<Revision | undefined> {
  const record = await getRecord(reader, storage, revision, true);
  return record && revisionOf(storage, record);
}

export async function listHead(reader: Reader, storage: Storage): Promise<Head | undefined> {
  const options = { namespace: storage.namespace, labels: `owner=helm,name=${storage.release}`, metadataOnly: true };
  const all = await reader.list(builtIn(resourceOf(storage)), options, (record) => revisionOf(storage, record));
  const [newest] = all.sort((a, b) => b.number - a.number);
  return newest && { newest, all, proven: true };
}

/** Finds the newest revision. Undefined when the release has no record here. */
export async function findHead(reader: Reader, storage: Storage): Promise<Head | undefined> {
  const { revision, release } = storage;
  if (revision === undefined) return listHead(reader, storage);
  const own = await getRevision(reader, storage, revision);
  if (!own) return undefined;
  const next = await getRevision(reader, storage, revision + 1);
  // Helm starts nothing but a rollback while an operation is under way, and that takes the next number.
  if (!next && /^(pending-|uninstalling)/.test(own.status)) return { newest: own, proven: true };
  try {
    return await listHead(reader, storage);
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    if (own.status === 'deployed' && !next) return { newest: own, proven: false };
    const state = next ? `revision ${next.number} exists` : `it is ${own.status}`;
    const advice = revision === 1 ? FROZEN_REVISION : "The newest revision's own hook will prune.";
    throw new Refusal(
      'stale-revision',
      `Revision ${revision} of release ${release} may not be the newest: ${state}. ${advice}`,
    );
  }
}

/** A rollback that fails marks the revision before it as superseded, so none is deployed and any of those may serve. */
function servingAmong(earlier: Revision[]): Revision[] {
  const deployed = earlier.filter(({ status }) => status === 'deployed');
  return deployed.length > 0
    ? deployed
    : earlier.filter(({ status }) => status === 'superseded').slice(0, REVISIONS_BACK);
}

/** The revisions whose objects may still be serving while the newest is not fully applied. */
export async function findDeployed(reader: Reader, storage: Storage, { newest, all }: Head): Promise<Revision[]> {
  if (all) return servingAmong(all.filter(({ number }) => number !== newest.number));
  const earlier: Revision[] = [];
  for (let number = newest.number - 1; number >= 1; number--) {
    if (newest.number - number > REVISIONS_BACK) {
      throw unreadable(storage, number, `none of the last ${REVISIONS_BACK} revisions is the deployed one`);
    }
    const revision = await getRevision(reader, storage, number);
    if (revision?.status === 'deployed') return [revision];
    if (revision) earlier.push(revision);
  }
  return servingAmong(earlier);
}

export async function manifestOfRevision(reader: Reader, storage: Storage, revision: number): Promise<Manifest> {
  const data = (await getRecord(reader, storage, revision, false))?.data?.release;
  if (!data) throw unreadable(storage, revision, 'it has no "release" key');
  try {
    return readManifest(encodedIn(storage, data));
  } catch (error) {
    throw unreadable(storage, revision, messageOf(error));
  }
}
