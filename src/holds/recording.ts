// Writes a batch's holds: their records before the workloads are touched, and their removal afterwards.
import { isDeepStrictEqual } from 'node:util';
import type { Change } from '../change/change.ts';
import type { Write } from '../change/writes/index.ts';
import { countOf } from '../change/writes/scale.ts';
import type { Client, Reader } from '../kube/client.ts';
import { concurrently, groupBy } from '../kube/concurrently.ts';
import type { KubeObject } from '../kube/objects.ts';
import { hasStatus, isConflict, isWebhookDown } from '../kube/status.ts';
import {
  applyEdits,
  dropReleased,
  type Hold,
  type HoldEdit,
  isOnCount,
  keyOfLedger,
  type Ledger,
  loadLedger,
} from '../state/holds.ts';
import { saveLedger, updateLedger } from '../state/ledger-writes.ts';
import { withValuesLeft } from './held-fields.ts';
import type { Placed } from './observe.ts';

/** How writing each ledger went, by its key. One in neither had a conflict. */
export interface Recorded {
  stored: Map<string, Ledger>;
  rejected: Map<string, Rejection>;
}

interface Rejection {
  error: unknown;
  /** Nobody has taken a hold since the ledger was read, and nobody can until the obstacle is gone. */
  frozen: boolean;
}

async function isFrozen(reader: Reader, ledger: Ledger, error: unknown): Promise<boolean> {
  // A server in trouble, or a token that has expired, may still let another holder write.
  if (!isWebhookDown(error) && !hasStatus(error, 400, 403, 422)) return false;
  // Admission comes before the check for a conflict, so a rejection may hide one.
  const latest = await loadLedger(reader, ledger).catch(() => undefined);
  return Boolean(latest) && isDeepStrictEqual([latest?.seen, latest?.former], [ledger.seen, ledger.former]);
}

/** Stores each ledger's edits, unless it has changed since it was read. */
export async function recordHolds(client: Client, changes: Change[]): Promise<Recorded> {
  const recorded: Recorded = { stored: new Map(), rejected: new Map() };
  const edits = changes.flatMap(({ hold, intent }) => (hold ? { ...hold, takes: Boolean(intent) } : []));
  await concurrently(
    groupBy(edits, ({ ledger }) => keyOfLedger(ledger)),
    async ([key, own]) => {
      const [{ ledger }] = own;
      const takes = own.some((it) => it.takes);
      try {
        recorded.stored.set(key, await saveLedger(client, ledger, applyEdits(ledger.content, own), takes));
      } catch (error) {
        if (!isConflict(error)) recorded.rejected.set(key, { error, frozen: await isFrozen(client, ledger, error) });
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
  const written = finished.flatMap(({ hold, intent, write, interim }) =>
    intent && write && !interim && hold?.hold.holders.some((it) => it.run === run && !it.shared) ? hold : [],
  );
  await concurrently(groupBy(written, ({ ledger }) => keyOfLedger(ledger)).values(), async (own) => {
    const reinstated = (content: Ledger['content']): Ledger['content'] => {
      const held = new Set(content.holds.flatMap(({ uid, holders }) => (holders.length ? uid : [])));
      const lost = own.flatMap((edit) => {
        const holders = edit.hold.holders.filter((it) => it.run === run);
        return held.has(edit.hold.uid) ? [] : { ...edit, hold: { ...edit.hold, holders } };
      });
      return lost.length > 0 ? applyEdits(content, lost) : content;
    };
    await updateLedger(client, await loadLedger(client, own[0].ledger), reinstated, true);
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
    groupBy(settled, ({ ledger }) => keyOfLedger(ledger)),
    async ([key, own]) => {
      const holds = own.map(({ hold }) => hold);
      await updateLedger(client, stored.get(key) as Ledger, (content) => {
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
  await concurrently(groupBy(started, ({ ledger }) => keyOfLedger(ledger)).values(), async (own) => {
    const uids = new Set(own.map(({ hold }) => hold.uid));
    await updateLedger(client, await loadLedger(client, own[0].ledger), (content) =>
      content.starting ? { ...content, starting: content.starting.filter(({ hold }) => !uids.has(hold.uid)) } : content,
    );
  });
}

/** Records what the server made of a write, so that it is not later taken for somebody's own choice. */
export async function noteRewritten(
  client: Client,
  { ledger, hold }: HoldEdit,
  write: Write | undefined,
  answer: KubeObject,
): Promise<void> {
  const noted = (it: Hold): Hold =>
    isOnCount(it)
      ? { ...it, leftAt: countOf(answer) }
      : withValuesLeft(it, answer, write?.verb === 'set' ? write.fields : []);
  await updateLedger(client, await loadLedger(client, ledger), (content) => ({
    ...content,
    holds: content.holds.map((it) => (it.uid === hold.uid ? noted(it) : it)),
  }));
}
