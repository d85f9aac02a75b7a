// Ends a step's pause early when something that it has just read changes. Polling goes on beside it, so a watch that
// is forbidden, dropped or silent costs only time.

import { setTimeout as delay } from 'node:timers/promises';
import type { PendingResource } from '../../change/change.ts';
import { sleep } from '../../kube/api.ts';
import type { Client, Server } from '../../kube/client.ts';
import { type Watched, watch } from '../../kube/listing.ts';
import { nameSelector } from '../../kube/paths.ts';
import { hasStatus, isPassing } from '../../kube/status.ts';

export type ChangeNotifier = ReturnType<typeof createChangeNotifier>;

/** A wait ends only when its last pending resource does, so a few watches at a time are enough. Each takes a connection. */
const MOST_WATCHES = 4;
/** While pauses are shorter than this, polling is quick enough. */
const WORTH_WATCHING_MS = 80;
const SHORTEST_REST_MS = 10;
/** Changes that come closer together than this are a stream, and are looked at less and less often. */
const QUIET_MS = 100;
/** In a stream, the rest between two looks grows to this many times a look's length, or to `QUIET_MS` if that is more. */
const RESTS_PER_LOOK = 4;
/** A watch that ends sooner than this is not replaced until the next pause, so a server that drops each one is not hammered. */
const SOUND_WATCH_MS = 1000;

const keyOf = ({ type, namespace, labels, fields }: Watched): string =>
  JSON.stringify([type.resource, namespace, labels, fields]);

const nameIn = ({ fields }: Watched): string | undefined => (fields?.startsWith(nameSelector('')) ? fields : undefined);

/**
 * The reads that are most likely to show the next change. One that has a pending resource in it comes first. Lists in the
 * pending resources' namespaces come before the others of that sort, since a workload does not change when its last pod goes.
 */
function mostTelling(reads: Watched[], pending: PendingResource[]): Watched[] {
  const namespaces = new Set([undefined, ...pending.map(({ namespace }) => namespace)]);
  const places = new Set(
    pending.flatMap(({ group, kind, namespace, name }) =>
      [namespace, undefined].flatMap((where) =>
        [nameSelector(name), undefined].map((it) => [group, kind, where, it].join()),
      ),
    ),
  );
  const own = reads.filter((read) =>
    places.has([read.type.group, read.type.kind, read.namespace, nameIn(read)].join()),
  );
  const lists = reads.filter((read) => !nameIn(read) && namespaces.has(read.namespace));
  return [...new Set([...own.slice(0, 1), ...lists, ...own, ...reads])].slice(0, MOST_WATCHES);
}

/** A token is renewed after a 401, and a type that is gone may be installed again. */
const isWorthRetrying = (error: unknown): boolean => isPassing(error) || hasStatus(error, 401, 404);

export function createChangeNotifier(server: Server) {
  const reads = new Map<string, Watched>();
  const open = new Map<string, AbortController>();
  const refused = new Set<string>();
  let changed = new AbortController();
  let [lookBegan, restMs] = [performance.now(), SHORTEST_REST_MS];

  function note(read: Watched): void {
    const scoped = read.type.namespaced ? read : { ...read, namespace: undefined };
    reads.set(keyOf(scoped), scoped);
  }

  function start(read: Watched): void {
    const [key, own, began] = [keyOf(read), new AbortController(), performance.now()];
    open.set(key, own);
    watch(server.client(own.signal), read, () => changed.abort())
      .catch((error: unknown) => {
        if (!own.signal.aborted && !isWorthRetrying(error)) refused.add(key);
      })
      .finally(() => {
        if (open.get(key) !== own) return;
        open.delete(key);
        if (!refused.has(key) && performance.now() - began >= SOUND_WATCH_MS) start(read);
      });
  }

  function watchOnly(wanted: Watched[]): void {
    const keys = new Set(wanted.map(keyOf));
    for (const [key, own] of open) if (!keys.has(key) && open.delete(key)) own.abort();
    for (const read of wanted) if (!open.has(keyOf(read)) && !refused.has(keyOf(read))) start(read);
  }

  return {
    /** The same client, with its reads noted. */
    noting: (client: Client): Client => ({
      ...client,
      get(address, options) {
        note({ type: address.type, namespace: address.namespace, fields: nameSelector(address.name) });
        return client.get(address, options);
      },
      list(type, options, pick) {
        note({ type, ...options });
        return client.list(type, options, pick);
      },
    }),

    /** Sleeps until a change, or for `ms` at most. */
    async pause(ms: number, pending: PendingResource[], signal: AbortSignal): Promise<void> {
      const began = performance.now();
      if (ms >= WORTH_WATCHING_MS) watchOnly(mostTelling([...reads.values()], pending));
      reads.clear();
      // However busy the objects are, at most half of the time goes into looking.
      const lookMs = began - lookBegan;
      const rest = Math.min(ms, Math.max(restMs, lookMs));
      await sleep(rest, signal);
      const wake = (): void => changed.abort();
      signal.addEventListener('abort', wake);
      await delay(ms - rest, undefined, { signal: changed.signal }).catch(() => {});
      signal.removeEventListener('abort', wake);
      signal.throwIfAborted();
      [changed, lookBegan] = [new AbortController(), performance.now()];
      const longestRest = Math.min(ms, Math.max(QUIET_MS, lookMs * RESTS_PER_LOOK));
      restMs = lookBegan - began < rest + QUIET_MS ? Math.min(restMs * 1.5, longestRest) : SHORTEST_REST_MS;
    },

    close: () => watchOnly([]),
  };
}
