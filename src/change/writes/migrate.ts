import type { V1APIResourceList } from '@kubernetes/client-node';
import { type ApiRequest, sleep } from '../../kube/api.ts';
import { addressOf, type Client } from '../../kube/client.ts';
import { concurrently } from '../../kube/concurrently.ts';
import { listAll, metadataOnlyAs } from '../../kube/listing.ts';
import {
  apiVersionOf,
  FIELD_MANAGER,
  type KubeObject,
  type ManagedFields,
  type ResourceType,
} from '../../kube/objects.ts';
import { type Address, addressInWords, objectPath } from '../../kube/paths.ts';
import { hasStatus } from '../../kube/status.ts';
import { storageHashOf } from '../../kube/versions.ts';
import type { Definition } from '../../resources/definition.ts';
import { migratedEntries } from '../../resources/version-users.ts';
import { Failure } from '../../util/errors.ts';
import { handBack } from './hand-back.ts';
import { isSameObject, type WriteVerb } from './verb.ts';

/**
 * Rewrites every object of a CRD, and then leaves only its storage version in `status.storedVersions`. It is one write,
 * so that no guard and no failure can let the second half happen without the first.
 */
export interface Migrate {
  verb: 'migrate';
  /** The objects' type, in a version that is served. */
  of: ResourceType;
  storage: string;
  /** The versions that the objects' managedFields may go on naming. */
  kept: string[];
}

const CATCH_UP_LOOKS = 60;
const CATCH_UP_PAUSE_MS = 500;

/** A server goes on storing in the old version for a moment after a CRD has changed. Discovery tells when it has stopped. */
async function awaitStorage(client: Client, { of, storage }: Migrate): Promise<void> {
  const hash = storageHashOf(of, storage);
  const path = `/apis/${apiVersionOf(of)}`;
  for (let look = 0; look < CATCH_UP_LOOKS; look++) {
    const served = await client
      .request<V1APIResourceList>({ method: 'GET', path, what: `discover ${path}` })
      .catch((error: unknown) => {
        if (!hasStatus(error, 404)) throw error;
      });
    if (served?.resources.some((it) => it.name === of.plural && it.storageVersionHash === hash)) return;
    await sleep(CATCH_UP_PAUSE_MS, client.signal);
  }
  throw new Failure('not-served', `The API server does not yet store ${of.resource} as ${storage}.`);
}

/** Elsewhere a 404 means that there is nothing to do. Here it may hide objects that are still in the old version. */
function notServed(error: unknown): never {
  throw hasStatus(error, 404) ? new Failure('not-served', error.message) : error;
}

/** An empty patch changes nothing, but the server stores the object anew if it was in another version. */
function rewrite(client: Client, address: Address): Promise<KubeObject | undefined> {
  const patch: ApiRequest = {
    method: 'PATCH',
    path: objectPath(address, undefined, { fieldManager: FIELD_MANAGER }),
    contentType: 'application/merge-patch+json',
    accept: metadataOnlyAs('PartialObjectMetadata'),
    body: '{}',
    what: addressInWords('rewrite', address),
  };
  return client.request<KubeObject>(patch).catch((error: unknown) => {
    const isGone = hasStatus(error, 404) && error.details.said?.details?.name === address.name;
    return isGone ? undefined : notServed(error);
  });
}

async function rewriteAll(client: Client, { of: type, storage, kept }: Migrate): Promise<void> {
  const send = <T>(request: ApiRequest): Promise<T> => client.request<T>(request).catch(notServed);
  const addresses = await listAll(send, type, { metadataOnly: true }, (it: KubeObject) => addressOf(type, it));
  const apiVersion = apiVersionOf({ ...type, version: storage });
  await concurrently(addresses, async (address) => {
    const live = await rewrite(client, address);
    if (!live) return;
    // A server-side apply fails on an object whose managedFields name a version that its CRD no longer has.
    const moved = (managedFields: ManagedFields[]): ManagedFields[] | undefined =>
      migratedEntries({ metadata: { ...live.metadata, managedFields } }, apiVersion, kept);
    // The step may patch the objects, but not get them.
    await handBack(client, address, live, moved, () => rewrite(client, address));
  });
}

const isMigrated = ({ storage }: Migrate, live: KubeObject): boolean =>
  (live as Definition).status?.storedVersions?.join() === storage;

export const migrateVerb: WriteVerb<Migrate> = {
  async send(client, address, object, write) {
    await awaitStorage(client, write);
    await rewriteAll(client, write);
    // The precondition shows that the storage version has been the same throughout.
    const status = { storedVersions: [write.storage] };
    return client.patch(address, object.metadata, { status }, { subresource: 'status' });
  },
  read: (client, address) => client.get(address),
  hasLanded: (write, before, live) => isSameObject(before, live) && isMigrated(write, live),
  unmet: (write, _, answer) =>
    isMigrated(write, answer) ? undefined : 'status.storedVersions is not as it was written',
  assume: (object, { storage, kept }) => ({
    ...object,
    status: { ...(object.status as object), storedVersions: [storage], preflightedMigration: { kept } },
  }),
};
