// Writes a batch's holds: their records before the objects are touched, and their removal afterwards.

import { isDeepStrictEqual } from 'node:util';
import type { Change } from '../change/change.ts';
import type { Write } from '../change/writes/index.ts';
import { countOf } from '../change/writes/scale.ts';
import type { Client, Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import type { KubeObject } from '../kube/objects.ts';
import { hasStatus, isConflict, isWebhookDown } from '../kube/status.ts';
import {
  applyEdits,
  dropReleased,
  FIELDS_IN_CONFIG_MAP,
  formatOf,
  type Hold,
  type HoldContent,
  type HoldEdit,
  type HoldStore,
  isOnCount,
  keyOfStore,
  loadHoldStore,
} from '../state/holds.ts';
import { refresh, retryOnConflict, save } from '../state/store.ts';
import { withValuesLeft } from './fields.ts';
import { byStore, type Placed } from './observe.ts';

/**
 * Throws a conflict unless the hold store is as it was read. It also moves holds on fields from their former ConfigMap to
 * the Secret, which only a step that `takes` holds may create.
 */
async function saveHoldStore(
  client: Client,
  store: HoldStore,
  content: HoldContent,
  takes = false,
): Promise<HoldStore> {
  const { namespace, name, seen, former } = store;
  const format = formatOf(name);
  if (!former) return save(client, format, store, content);
  const saveFormer = (kept: HoldContent) => save(client, FIELDS_IN_CONFIG_MAP, { ...store, seen: former }, kept);
  if (!seen && !takes) return { namespace, name, content, former: (await saveFormer(content)).seen };
  // In either order, a kill between the two writes neither loses a record nor brings back one that has ended.
  const isEmpty = format.isEmpty?.(content);
  if (isEmpty) await saveFormer(format.empty);
  const saved = await save(client, format, store, content);
  if (!isEmpty) await saveFormer(format.empty);
  return saved;
}

/** Applies an edit to the latest content, starting from `known` if that is given. It is called again after a conflict. */
function updateHoldStore(
  client: Client,
  store: HoldStore,
  edit: (content: HoldContent) => HoldContent,
  { known, takes }: { known?: HoldStore; takes?: boolean } = {},
): Promise<void> {
  return retryOnConflict(client, async (isRetry) => {
    const latest = (!isRetry && known) || (await loadHoldStore(client, store));
    const content = edit(latest.content);
    if (!isDeepStrictEqual(content, latest.content)) await saveHoldStore(client, latest, content, takes);
  });
}

/** How the write of each hold store went, by its key. A hold store that is in neither map had a conflict. */
export interface Recorded {
  stored: Map<string, HoldStore>;
  rejected: Map<string, Rejection>;
}

interface Rejection {
  error: unknown;
  /** Nobody has taken a hold since the hold store was read, and nobody can until the obstacle is gone. */
  frozen: boolean;
}

async function isFrozen(reader: Reader, store: HoldStore, error: unknown): Promise<boolean> {
  // A server in trouble, or a token that has expired, may still let another holder write.
  if (!isWebhookDown(error) && !hasStatus(error, 400, 403, 422)) return false;
  // Admission comes before the check for a conflict, so a rejection may hide one.
  const latest = await loadHoldStore(reader, store).catch(() => undefined);
  return Boolean(latest) && isDeepStrictEqual([latest?.seen, latest?.former], [store.seen, store.former]);
}

/** Stores each hold store's edits, unless it has changed since it was read. */
export async function recordHolds(client: Client, changes: Change[]): Promise<Recorded> {
  const recorded: Recorded = { stored: new Map(), rejected: new Map() };
  const edits = changes.flatMap(({ hold, op }) => (hold ? { ...hold, takes: op === 'hold' } : []));
  await concurrently(byStore(edits), async (own) => {
    const [{ store }] = own;
    const key = keyOfStore(store);
    const takes = own.some((it) => it.takes);
    try {
      recorded.stored.set(key, await saveHoldStore(client, store, applyEdits(store.content, own), takes));
    } catch (error) {
      if (!isConflict(error)) recorded.rejected.set(key, { error, frozen: await isFrozen(client, store, error) });
    }
  });
  return recorded;
}

/**
 * Stores again the records that have vanished. A release between a record and its write finds nothing to bring back, and
 * drops the record. A shared server's record is never dropped that way.
 */
export async function confirmHolds(
  client: Client,
  { stored }: Recorded,
  finished: Change[],
  run: string,
): Promise<void> {
  const written = finished.flatMap(({ hold, op, write, interim }) =>
    op === 'hold' && write && !interim && hold.hold.holders.some((it) => it.run === run && !it.shared) ? hold : [],
  );
  await concurrently(byStore(written), async (own) => {
    const reinstated = (content: HoldContent): HoldContent => {
      const held = new Set(content.holds.flatMap(({ uid, holders }) => (holders.length ? uid : [])));
      const lost = own.flatMap((edit) => {
        const holders = edit.hold.holders.filter((it) => it.run === run);
        return held.has(edit.hold.uid) ? [] : { ...edit, hold: { ...edit.hold, holders } };
      });
      return lost.length > 0 ? applyEdits(content, lost) : content;
    };
    const [{ store }] = own;
    const saved = stored.get(keyOfStore(store));
    // Nearly always it is as it was written, which its metadata shows.
    const known = saved && !saved.former ? await refresh(client, formatOf(store.name), saved) : undefined;
    await updateHoldStore(client, store, reinstated, { known, takes: true });
  });
}

/**
 * Removes the records of finished releases. `unsettled` has the workloads whose scale-down got no answer, and so may yet
 * land. Their records must stay.
 */
export async function dropHolds(
  client: Client,
  { stored }: Recorded,
  finished: Change[],
  unsettled: ReadonlySet<string>,
): Promise<void> {
  // An interim change brings back the count alone, so its record still holds KEDA's earlier state.
  const settled = finished.flatMap(({ hold, object, write, interim }) =>
    hold?.hold.releasedBy && !interim && !hold.lingers && (write || !unsettled.has(hold.hold.uid))
      ? { ...hold, liveUid: object.metadata.uid }
      : [],
  );
  const errors: unknown[] = [];
  await concurrently(byStore(settled), async (own) => {
    const [{ store }] = own;
    const holds = own.map(({ hold }) => hold);
    function drop(content: HoldContent): HoldContent {
      const rest = dropReleased(content, holds);
      const [before, after] = [content, rest].map((it) => new Set(it.holds.map(({ uid }) => uid)));
      const starting = own.flatMap(({ hold, liveUid, awaitedBy: run }) =>
        run && before?.has(hold.uid) && !after?.has(hold.uid) ? { run, hold: { ...hold, uid: liveUid } } : [],
      );
      return starting.length > 0 ? { ...rest, starting: [...(rest.starting ?? []), ...starting] } : rest;
    }
    await updateHoldStore(client, store, drop, { known: stored.get(keyOfStore(store)) }).catch((error) =>
      errors.push(error),
    );
  });
  if (errors.length > 0) throw errors[0];
}

/** Notes that nobody has to wait for these any more. */
export async function dropStarting(client: Client, started: Placed[]): Promise<void> {
  await concurrently(byStore(started), async (own) => {
    const uids = new Set(own.map(({ hold }) => hold.uid));
    await updateHoldStore(client, own[0].store, (content) =>
      content.starting ? { ...content, starting: content.starting.filter(({ hold }) => !uids.has(hold.uid)) } : content,
    );
  });
}

/** Records what the server made of a write, so that it is not later taken for somebody's own choice. */
export async function noteRewritten(
  client: Client,
  { store, hold }: HoldEdit,
  write: Write | undefined,
  answer: KubeObject,
): Promise<void> {
  const noted = (it: Hold): Hold =>
    isOnCount(it)
      ? { ...it, leftAt: countOf(answer) }
      : withValuesLeft(it, answer, write?.verb === 'set' ? write.fields : []);
  await updateHoldStore(client, store, (content) => ({
    ...content,
    holds: content.holds.map((it) => (it.uid === hold.uid ? noted(it) : it)),
  }));
}
