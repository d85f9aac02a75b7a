// Lets a later step of a preflight see the cluster as the earlier steps would leave it.

import { inOrder } from '../../change/builders.ts';
import type { Change, Context } from '../../change/change.ts';
import { verbOf, type Write } from '../../change/writes/index.ts';
import type { Reader } from '../../kube/client.ts';
import { groupBy } from '../../kube/concurrently.ts';
import type { ListOptions } from '../../kube/listing.ts';
import type { KubeObject, ResourceType } from '../../kube/objects.ts';
import { applyEdits, COUNT_STORE, dropReleased, type HoldStore, keyOfStore } from '../../state/holds.ts';
import { labelMatcher } from '../../util/selector.ts';

export interface Overlay {
  assume(changes: Change[]): void;
  over(context: Context): Context;
}

const afterWrite = <T extends KubeObject>(object: T | undefined, write: Write): T | undefined =>
  object && (verbOf(write).assume(object, write) as T | undefined);

const isCreation = (write: Write): boolean =>
  write.verb === 'create' ? !write.resumed : write.verb === 'apply' && Boolean(write.creates);

const setsLabels = (write: Write): boolean =>
  write.verb === 'set' && write.fields.some(({ path }) => path[1] === 'labels');

export function createOverlay(): Overlay {
  const writes = new Map<string, Write[]>();
  const stores = new Map<string, HoldStore>();
  /** What `undo` would bring back, and the CRDs that would be new. */
  const created: Change[] = [];
  const createdIn = <T extends KubeObject>({ resource }: ResourceType, namespace?: string): T[] =>
    created
      .filter(({ type, object }) => type.resource === resource && object.metadata.namespace === namespace)
      .map(({ object }) => ({ ...object, metadata: { ...object.metadata, uid: 'not-yet-known' } }) as T);
  const adjust = <T extends KubeObject>(object: T | undefined): T | undefined =>
    object && (writes.get(object.metadata.uid) ?? []).reduce<T | undefined>(afterWrite, object);

  const readerOver = (reader: Reader): Reader => ({
    ...reader,
    async get<T extends KubeObject>(...[address, options]: Parameters<Reader['get']>) {
      const live = adjust(await reader.get<T>(address, options));
      return live ?? createdIn<T>(address.type, address.namespace).find((it) => it.metadata.name === address.name);
    },
    async list<T extends KubeObject, R>(
      type: Parameters<Reader['list']>[0],
      options: ListOptions,
      pick: (item: T) => R | undefined,
    ) {
      // An assumed label may bring an object into a selection, so the server cannot be left to filter.
      const relabelled = [...writes.values()].some((own) => own.some(setsLabels));
      const hasLabels = labelMatcher(relabelled ? options.labels : undefined);
      const live = await reader.list(type, relabelled ? { ...options, labels: undefined } : options, (item: T) => {
        const adjusted = adjust(item);
        return adjusted && hasLabels(adjusted.metadata.labels) ? pick(adjusted) : undefined;
      });
      const added = createdIn<T>(type, options.namespace).filter((it) =>
        labelMatcher(options.labels)(it.metadata.labels),
      );
      return live.concat(added.flatMap((item) => pick(item) ?? []));
    },
  });

  return {
    assume(changes) {
      for (const change of changes.flatMap(inOrder)) {
        const { object, write } = change;
        if (write && isCreation(write)) created.push(change);
        else if (write) writes.set(object.metadata.uid, [...(writes.get(object.metadata.uid) ?? []), write]);
      }
      for (const [key, edits] of groupBy(
        changes.flatMap(({ hold }) => hold ?? []),
        ({ store }) => keyOfStore(store),
      )) {
        const [{ store }] = edits;
        stores.set(key, {
          ...store,
          content: dropReleased(
            applyEdits(store.content, edits),
            edits.map(({ hold }) => hold),
          ),
        });
      }
    },
    over: (context) => ({
      ...context,
      reader: readerOver(context.reader),
      stores: {
        async read(namespace, name = COUNT_STORE) {
          const assumed = [...stores.values()].filter(
            (store) => store.name === name && (namespace === undefined || store.namespace === namespace),
          );
          return [
            ...(await context.stores.read(namespace, name)).filter((store) => !stores.has(keyOfStore(store))),
            ...assumed,
          ];
        },
      },
    }),
  };
}
