// Reads one release's records, whichever driver keeps them.

import { builtIn } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { type KubeObject, type ManagedFields, ownersOfField } from '../kube/objects.ts';
import type { Address } from '../kube/paths.ts';
import { Refusal } from '../util/errors.ts';
import type { Reason } from '../util/reasons.ts';
import { type Content, decodeRecord } from './record.ts';
import { type Driver, driversOf, recordName, resourceOf, type Storage } from './storage.ts';

const STATUSES = [
  'deployed',
  'superseded',
  'failed',
  'uninstalling',
  'uninstalled',
  'pending-install',
  'pending-upgrade',
  'pending-rollback',
  'unknown',
] as const;
export type Status = (typeof STATUSES)[number];

/** What a record's metadata says. */
export interface Revision {
  number: number;
  status: Status;
  driver: Driver;
  uid: string;
  resourceVersion: string;
  createdAt: string;
  /** By the server's clock. */
  writtenAt: number;
  /** Who last wrote the record's content: Helm, or whatever has restored or repaired it since. */
  writers: ManagedFields[];
}

export interface ReleaseStore {
  storage: Storage;
  /** By name. */
  get(number: number): Promise<Revision | undefined>;
  /** Every revision, newest first. It needs `list`. */
  history(): Promise<Revision[]>;
  /** Undefined when the record has gone, or another has taken its name. */
  find(revision: Revision): Promise<Content | undefined>;
  /** As `find`, but a record that has gone is unreadable. */
  read(revision: Revision): Promise<Content>;
  unreadable(number: number, cause: string): Refusal;
}

export type StoredRecord = KubeObject & { data?: { release?: string } };

export const isPending = ({ status }: Pick<Revision, 'status'>): boolean => status.startsWith('pending-');
export const isUnderWay = (revision: Pick<Revision, 'status'>): boolean =>
  isPending(revision) || revision.status === 'uninstalling';

/** When a record was last written, by the server's clock. Helm's own `modifiedAt` label is copied from the previous one. */
export function writtenAt({ metadata: { managedFields = [], creationTimestamp } }: KubeObject): number {
  const writes = managedFields.flatMap(({ time }) => time ?? []);
  return Math.max(...(writes.length > 0 ? writes : [creationTimestamp ?? '']).map(Date.parse));
}

/** What a record holds. `damaged` makes the error for one that cannot be decoded. */
export function contentOf(
  driver: Driver,
  { data }: StoredRecord,
  damaged = (cause: string): Error => new SyntaxError(cause),
): Content {
  if (!data?.release) throw damaged('it has no "release" key');
  // A Secret wraps Helm's own base64 text in base64 once more.
  return decodeRecord(
    driver === 'secret' ? Buffer.from(data.release, 'base64').toString('latin1') : data.release,
    damaged,
  );
}

export function revisionOf({ driver }: { driver: Driver }, record: KubeObject): Revision {
  const { name, labels, uid, resourceVersion, creationTimestamp } = record.metadata;
  const number = Number(/\.v(\d+)$/.exec(name)?.[1] ?? labels?.version);
  if (!Number.isInteger(number))
    throw new Refusal('unreadable', `The release record ${name} cannot be read: it has no version label.`);
  return {
    number,
    status: STATUSES.find((it) => it === labels?.status) ?? 'unknown',
    driver,
    uid,
    resourceVersion,
    createdAt: creationTimestamp ?? '',
    writtenAt: writtenAt(record),
    writers: ownersOfField(record, 'data', 'release').map(({ manager }) => ({ manager })),
  };
}

/**
 * Where the driver is not given, the first that has a record is kept for all later reads. A damaged record is refused
 * with `reason`.
 */
export function releaseStore(reader: Reader, storage: Storage, reason: Reason = 'unreadable'): ReleaseStore {
  const { namespace, release } = storage;
  let drivers = driversOf(storage);

  const addressOf = (driver: Driver, number: number): Address => ({
    type: builtIn(resourceOf({ driver })),
    namespace,
    name: recordName(storage, number),
  });

  const unreadable = (number: number, cause: string): Refusal =>
    new Refusal(reason, `The release record ${namespace}/${recordName(storage, number)} cannot be read: ${cause}.`);

  async function inEitherDriver(look: (driver: Driver) => Promise<Revision[]>): Promise<Revision[]> {
    for (const driver of drivers) {
      const found = await look(driver);
      if (found.length === 0) continue;
      drivers = [driver];
      return found;
    }
    return [];
  }

  async function find({ driver, number, uid }: Revision): Promise<Content | undefined> {
    const record = await reader.get<StoredRecord>(addressOf(driver, number));
    return record?.metadata.uid === uid ? contentOf(driver, record, (cause) => unreadable(number, cause)) : undefined;
  }

  return {
    storage,
    unreadable,
    find,
    async read(revision) {
      const content = await find(revision);
      if (!content) throw unreadable(revision.number, 'it has just been deleted');
      return content;
    },
    async get(number) {
      const [revision] = await inEitherDriver(async (driver) => {
        const record = await reader.get(addressOf(driver, number), { metadataOnly: true });
        return record ? [revisionOf({ driver }, record)] : [];
      });
      return revision;
    },
    async history() {
      const options = { namespace, labels: `owner=helm,name=${release}`, metadataOnly: true };
      const all = await inEitherDriver((driver) =>
        reader.list(builtIn(resourceOf({ driver })), options, (record) => revisionOf({ driver }, record)),
      );
      return all.sort((a, b) => b.number - a.number);
    },
  };
}
