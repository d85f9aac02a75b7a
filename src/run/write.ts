// The only place that changes a user's object. Every write carries the UID and version that it was decided on.
import type { Change, Write } from '../actions/action.ts';
import { isOurEntry, unmetEdit } from '../actions/changes.ts';
import { awaitsHandBack, UNDO_MANAGER } from '../actions/undo.ts';
import { hasStatus } from '../kube/api.ts';
import { findBuiltIn } from '../kube/built-in.ts';
import { addressOf, type Client, isConflict } from '../kube/client.ts';
import type { KubeObject, ManagedFields } from '../kube/objects.ts';
import type { Address } from '../kube/paths.ts';
import { pauseAfterConflict } from '../state/store.ts';

type Counted = KubeObject<{ replicas?: number }>;

const HAND_BACK_ATTEMPTS = 10;

/** Rewrites who owns an object's fields, so that our write leaves Helm's server-side apply nothing to conflict with. */
async function handBack(
  client: Client,
  address: Address,
  object: KubeObject,
  entriesFor: (live: ManagedFields[]) => ManagedFields[] | undefined,
) {
  let live: KubeObject | undefined = object;
  for (let attempt = 1; live?.metadata.uid === object.metadata.uid; attempt++) {
    const entries = entriesFor(live.metadata.managedFields ?? []);
    if (!entries) return;
    try {
      // An empty list would be ignored. A list of one empty entry clears them.
      await client.patch(address, live.metadata, { metadata: { managedFields: entries.length ? entries : [{}] } });
      return;
    } catch (error) {
      if (!isConflict(error) || attempt === HAND_BACK_ATTEMPTS) throw error;
    }
    await pauseAfterConflict(attempt, client.signal);
    live = await client.get(address, { metadataOnly: true });
  }
}

/** Sends the write, and gives the object as it then is if there is more to do with it. */
async function send(
  client: Client,
  address: Address,
  object: KubeObject,
  write: Write,
): Promise<KubeObject | undefined> {
  switch (write.verb) {
    case 'delete':
      await client.delete(address, object.metadata, write.cascade);
      return undefined;
    case 'scale':
      return client.patch(address, object.metadata, { spec: { replicas: write.replicas } }, 'scale');
    case 'patch':
      return client.patch(address, object.metadata, {
        metadata: { labels: write.labels, annotations: write.annotations },
      });
    case 'create':
      return client.create(address, object, UNDO_MANAGER);
    case 'hand-back':
      return object;
  }
}

function hasLanded(write: Write, before: KubeObject, live: Counted | undefined): boolean {
  const same = live?.metadata.uid === before.metadata.uid;
  switch (write.verb) {
    case 'delete':
      return !same || live.metadata.deletionTimestamp !== undefined;
    case 'scale':
      return same && (live.spec?.replicas ?? 0) === write.replicas;
    case 'patch':
      return same && Object.keys(unmetEdit(live, write)).length === 0;
    default:
      return live !== undefined && awaitsHandBack(live);
  }
}

export type Written = 'done' | 'gone' | 'conflict';

export async function perform(client: Client, { type, object, write }: Change): Promise<Written> {
  if (!write) return 'done';
  const address = addressOf(type, object);
  let live: KubeObject | undefined;
  try {
    live = await send(client, address, object, write);
  } catch (error) {
    if (write.verb === 'create' ? !hasStatus(error, 409) : !isConflict(error)) throw error;
    if (!hasStatus(error, 404, 409, 422) || !error.uncertain) {
      return write.verb === 'delete' && hasStatus(error, 404) ? 'gone' : 'conflict';
    }
    // The conflict may be with our own earlier attempt, whose answer was lost.
    const viaScale = write.verb === 'scale' && !findBuiltIn(type.resource);
    live = await client.get(address, viaScale ? { subresource: 'scale' } : { metadataOnly: write.verb !== 'scale' });
    if (!hasLanded(write, object, live as Counted | undefined)) return 'conflict';
  }
  if (live && write.verb === 'patch') {
    await handBack(client, address, live, (entries) =>
      entries.some(isOurEntry) ? entries.filter((it) => !isOurEntry(it)) : undefined,
    );
  } else if (live && (write.verb === 'create' || write.verb === 'hand-back')) {
    await handBack(client, address, live, () => write.managedFields ?? []);
  }
  return 'done';
}
