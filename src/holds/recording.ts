// Writes a batch's holds: their records before the workloads are touched, and their removal afterwards.
import { isDeepStrictEqual } from 'node:util';
import type { Change } from '../change/change.ts';
import type { Write } from '../change/writes/index.ts';
import { countOf } from '../change/writes/scale.ts';
import type { Client, Reader } from '../kube/client.ts';
import { concurrently, groupBy } from '../kube/concurrently.ts';
import type { KubeObject } from '../kube/objects.ts';
import { hasStatus, isConflict, isWebhookDown } from '../kube/status.ts';
import { saveHoldStore, updateHoldStore } from '../state/hold-store-writes.ts';
import {
  applyEdits,
  dropReleased,
  type Hold,
  type HoldEdit,
  type HoldStore,
  isOnCount,
  keyOfStore,
  loadHoldStore,
} from '../state/holds.ts';
import { withValuesLeft } from './held-fields.ts';
import type { Placed } from './observe.ts';

/** How writing each hold store went, by its key. One in neither had a conflict. */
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
  await concurrently(
    groupBy(edits, ({ store }) => keyOfStore(store)),
    async ([key, own]) => {
      const [{ store }] = own;
      const takes = own.some((it) => it.takes);
      try {
        recorded.stored.set(key, await saveHoldStore(client, store, applyEdits(store.content, own), takes));
      } catch (error) {
        if (!isConflict(error)) recorded.rejected.set(key, { error, frozen: await isFrozen(client, store, error) });
      }
    },
  );
  return recorded;
}

/**
 * A release that comes between a record and its write finds nothing to bring back, and drops the record. So records are
 * read again after their writes. A shared server's users keep such a record standing by themselves.
 */
export async function confirmHolds(client: Client, finished: Change[], run: string): Promise<void> {
  const written = finished.flatMap(({ hold, op, write, interim }) =>
    op === 'hold' && write && !interim && hold.hold.holders.some((it) => it.run === run && !it.shared) ? hold : [],
  );
  await concurrently(groupBy(written, ({ store }) => keyOfStore(store)).values(), async (own) => {
    const reinstated = (content: HoldStore['content']): HoldStore['content'] => {
      const held = new Set(content.holds.flatMap(({ uid, holders }) => (holders.length ? uid : [])));
      const lost = own.flatMap((edit) => {
        const holders = edit.hold.holders.filter((it) => it.run === run);
        return held.has(edit.hold.uid) ? [] : { ...edit, hold: { ...edit.hold, holders } };
      });
      return lost.length > 0 ? applyEdits(content, lost) : content;
    };
    await updateHoldStore(client, await loadHoldStore(client, own[0].store), reinstated, true);
  });
}

/** `unsettled` has the workloads whose scale-down got no answer and so may yet land. Their records must stay. */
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
  await concurrently(
    groupBy(settled, ({ store }) => keyOfStore(store)),
    async ([key, own]) => {
      const holds = own.map(({ hold }) => hold);
      await updateHoldStore(client, stored.get(key) as HoldStore, (content) => {
        const rest = dropReleased(content, holds);
        const [before, after] = [content, rest].map((it) => new Set(it.holds.map(({ uid }) => uid)));
        const starting = own.flatMap(({ hold, liveUid, awaitedBy: run }) =>
          run && before?.has(hold.uid) && !after?.has(hold.uid) ? { run, hold: { ...hold, uid: liveUid } } : [],
        );
        return starting.length > 0 ? { ...rest, starting: [...(rest.starting ?? []), ...starting] } : rest;
      }).catch((error: unknown) => errors.push(error));
    },
  );
  if (errors.length > 0) throw errors[0];
}

/** Notes that nobody has to wait for these any more. */
export async function dropStarting(client: Client, started: Placed[]): Promise<void> {
  await concurrently(groupBy(started, ({ store }) => keyOfStore(store)).values(), async (own) => {
    const uids = new Set(own.map(({ hold }) => hold.uid));
    await updateHoldStore(client, await loadHoldStore(client, own[0].store), (content) =>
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
  await updateHoldStore(client, await loadHoldStore(client, store), (content) => ({
    ...content,
    holds: content.holds.map((it) => (it.uid === hold.uid ? noted(it) : it)),
  }));
}
