// Lists in pages that are limited in bytes, so that neither the number nor the size of objects decides the memory used.

import { setImmediate } from 'node:timers/promises';
import type { Send } from './api.ts';
import { AnswerTooLarge } from './http.ts';
import type { ResourceType } from './objects.ts';
import { collectionPath, inWords } from './paths.ts';
import { hasStatus } from './status.ts';

export interface ListOptions {
  /** Undefined means every namespace. */
  namespace?: string;
  labels?: string;
  fields?: string;
  metadataOnly?: boolean;
}

interface Page<T> {
  metadata: { continue?: string };
  items: T[] | null;
}

interface Cursor {
  token?: string;
  limit: number;
  ended?: boolean;
}

const MOST_ITEMS = 500;
const MOST_BYTES = 3 * 1024 * 1024;
/** Later pages aim for this size. As text and as objects, a page takes several times its bytes. */
const USUAL_BYTES = 512 * 1024;
/** Large objects would come one to a request, so a page of up to this many may be half as large as the limit. */
const FEW_ITEMS = 16;
const ATTEMPTS = 3;

export const metadataOnlyAs = (kind: string): string =>
  `application/json;as=${kind};g=meta.k8s.io;v=v1,application/json`;

/** Gives one page's items, where the next page starts, and how many items that should have. */
async function readPage<T>(
  send: Send,
  type: ResourceType,
  options: ListOptions,
  from: Cursor,
): Promise<Cursor & { items?: T[] | null }> {
  const { namespace, labels, fields, metadataOnly } = options;
  const query = { labelSelector: labels, fieldSelector: fields, limit: String(from.limit), continue: from.token };
  try {
    const { object, text } = await send<{ object: Page<T>; text: string }>({
      method: 'GET',
      path: collectionPath(type, namespace, query),
      accept: metadataOnly ? metadataOnlyAs('PartialObjectMetadataList') : undefined,
      what: inWords('list', type.resource, type.namespaced ? namespace : undefined),
      withText: true,
      // One object has to fit, whatever its size. So does the whole list, on a server that does not page.
      maxBytes: from.limit > 1 ? MOST_BYTES : undefined,
    });
    const itemsIn = (bytes: number): number => Math.floor((from.limit * bytes) / text.length);
    const fitting = Math.max(itemsIn(USUAL_BYTES), Math.min(itemsIn(MOST_BYTES / 2), FEW_ITEMS));
    return {
      items: object.items,
      token: object.metadata.continue,
      limit: Math.max(1, Math.min(fitting, from.limit * 4, MOST_ITEMS)),
      ended: !object.metadata.continue,
    };
  } catch (error) {
    // Only a count can be asked for, so a page that turns out too large is dropped and asked for again.
    if (error instanceof AnswerTooLarge) return { ...from, limit: Math.ceil(from.limit / 32) };
    // The type was uninstalled, and its objects went with it.
    if (hasStatus(error, 404) && !from.token) return { ...from, ended: true };
    throw error;
  }
}

async function listOnce<T, R>(
  send: Send,
  type: ResourceType,
  options: ListOptions,
  pick: (item: T) => R | undefined,
): Promise<R[]> {
  const picked: R[] = [];
  for (let reading = readPage<T>(send, type, options, { limit: MOST_ITEMS }); ; ) {
    const { items, ...next } = await reading;
    if (!next.ended) {
      // The server makes the next page while this one is looked at. Its error is met above, unless `pick` throws first.
      reading = readPage<T>(send, type, options, next);
      reading.catch(() => {});
      await setImmediate();
    }
    for (const item of items?.splice(0) ?? []) {
      const result = pick(item);
      if (result !== undefined) picked.push(result);
    }
    if (next.ended) return picked;
  }
}

export async function listAll<T, R>(
  send: Send,
  type: ResourceType,
  options: ListOptions,
  pick: (item: T) => R | undefined,
): Promise<R[]> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await listOnce(send, type, options, pick);
    } catch (error) {
      // 410: the snapshot that the pages come from has expired.
      if (!hasStatus(error, 410) || attempt === ATTEMPTS) throw error;
    }
  }
}

export type Watched = Omit<ListOptions, 'metadataOnly'> & { type: ResourceType };

/** The server ends each watch before a request's own time limit would. */
const WATCH_SECONDS = '15';

/**
 * Calls `onChange` once the watch stands, and at each change until it ends. The caller then reads for itself. So the
 * watch keeps no version and cannot expire, and another one simply takes over from it.
 */
export function watch(client: { request: Send }, watched: Watched, onChange: () => void): Promise<void> {
  const { type, namespace, labels, fields } = watched;
  const query = { watch: 'true', labelSelector: labels, fieldSelector: fields, timeoutSeconds: WATCH_SECONDS };
  return client.request({
    method: 'GET',
    path: collectionPath(type, namespace, query),
    // Never a body, which may be a Secret's.
    accept: metadataOnlyAs('PartialObjectMetadata'),
    what: inWords('watch', type.resource, namespace),
    onData: onChange,
  });
}
