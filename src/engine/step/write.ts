// The only place that changes a user's object. Every write carries the UID and version that it was decided on.

import type { Change, Target } from '../../change/change.ts';
import { verbOf, type Write } from '../../change/writes/index.ts';
import { addressOf, type Client } from '../../kube/client.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { ApiError, hasStatus, isConflict, isDenial, isMissingNamespace, REWRITTEN } from '../../kube/status.ts';
import { pauseAfterConflict } from '../../state/store.ts';
import { Failure } from '../../util/errors.ts';
import { shellLine } from '../../util/shell.ts';

type Written =
  | { result: 'done'; remark?: string; uid?: string }
  | { result: 'gone' }
  | { result: 'conflict' }
  | { result: 'failed'; error: unknown; landed: 'yes' | 'maybe' | 'no'; rewritten?: KubeObject };

type Sent = { live?: KubeObject } | 'gone' | 'conflict';

/** How often one write is sent again, with no new decision, to an object that keeps changing in ways that do not matter. */
const MOST_RESENDS = 20;

export const isUnanswered = (error: unknown): boolean =>
  error instanceof ApiError
    ? error.status === 0 || error.status === 504
    : !(error instanceof Failure && error.reason === 'no-namespace');

/** Admission may answer 404 or 409 too. Throws if that was no conflict, since the object is still as it was seen. */
async function checkConflict(client: Client, { type, object }: Target, error: ApiError): Promise<void> {
  const { uid, resourceVersion } = object.metadata;
  const { said } = error.details;
  const named = said?.details?.name ?? '';
  const isStorageAnswer = named && !isMissingNamespace(error);
  if (isStorageAnswer || (error.status !== 404 && !isDenial(said))) return;
  const live = await client.get(addressOf(type, object), { metadataOnly: true });
  if (live?.metadata.uid !== uid || live.metadata.resourceVersion !== resourceVersion) return;
  if (!isMissingNamespace(error)) throw error;
  const message = `Namespace ${named} is gone, and the API server takes no change to an object in a missing namespace.`;
  const hint = `Before you try again, run: ${shellLine(['kubectl', 'create', 'namespace', named])}`;
  throw new Failure('no-namespace', message, { hint, cause: error });
}

/** Gives the object as the write left it. */
async function send(client: Client, { type, object }: Target, write: Write): Promise<Sent> {
  const [verb, address] = [verbOf(write), addressOf(type, object)];
  try {
    return { live: await verb.send(client, address, object, write) };
  } catch (error) {
    if (write.verb === 'create' ? !hasStatus(error, 409) : !isConflict(error)) throw error;
    if (write.verb !== 'create') await checkConflict(client, { type, object }, error as ApiError);
    if (!(error as ApiError).uncertain) return write.verb === 'delete' && hasStatus(error, 404) ? 'gone' : 'conflict';
    // The conflict may be with our own earlier attempt, whose answer was lost.
    const reading = verb.read?.(client, address, write) ?? client.get(address, { metadataOnly: true });
    const live = await reading.catch((cause: unknown) => {
      throw cause instanceof ApiError ? Object.assign(cause, { uncertain: true }) : cause;
    });
    return verb.hasLanded(write, object, live) ? { live } : 'conflict';
  }
}

/** `stop` ends the resending. The client's own signal may outlast it, so that a write in flight gets its answer. */
export async function perform(client: Client, change: Change, stop: AbortSignal): Promise<Written> {
  const { type, object, write } = change;
  if (!write) return { result: 'done' };
  const { recheck } = write;
  let landed = false;
  try {
    let sent = await send(client, change, write);
    for (let resends = 1; sent === 'conflict' && recheck && resends <= MOST_RESENDS; resends++) {
      // Whatever goes wrong with this look, the next decision meets it too.
      const latest = await pauseAfterConflict(resends, stop)
        .then(() => recheck(client))
        .catch(() => undefined);
      if (!latest || stop.aborted) break;
      sent = await send(client, { type, object: latest }, write);
    }
    if (typeof sent === 'string') return { result: sent };
    landed = true;
    const [verb, { live }] = [verbOf(write), sent];
    await verb.finish?.(client, addressOf(type, object), live, write);
    // What an earlier run has created may have been changed by anyone since.
    if (!live || (write.verb === 'create' && write.resumed)) return { result: 'done', uid: live?.metadata.uid };
    const unmet = verb.unmet?.(write, object, live);
    if (!unmet) return { result: 'done', remark: verb.remark?.(write, object, live), uid: live.metadata.uid };
    const error = new Failure('rewritten', `The server took the write, but ${unmet}. ${REWRITTEN}`);
    return { result: 'failed', error, landed: 'yes', rewritten: live };
  } catch (error) {
    const inDoubt = isUnanswered(error) || (error as ApiError).uncertain;
    return { result: 'failed', error, landed: landed ? 'yes' : inDoubt ? 'maybe' : 'no' };
  }
}
