// Lets a later step of a preflight see the cluster as the earlier steps would leave it.

import { inOrder, refOfTarget } from '../../change/builders.ts';
import type { Change, Context } from '../../change/change.ts';
import { deletedOwnerOf } from '../../change/writes/delete.ts';
import { verbOf } from '../../change/writes/index.ts';
import { groupBy } from '../../kube/concurrently.ts';
import { type OverlayEntry, withOverlay } from '../../kube/overlay.ts';
import { applyEdits, COUNT_STORE, dropReleased, type HoldStore, keyOfStore } from '../../state/holds.ts';

/** What is taken to have happened, though nothing has been written. */
export interface Assumed {
  overlay: OverlayEntry[];
  /** The hold stores that would have changed, by their keys. */
  stores: Map<string, HoldStore>;
}

export const nothingAssumed = (): Assumed => ({ overlay: [], stores: new Map() });

function entriesOf(change: Change): OverlayEntry[] {
  const { object, write } = change;
  if (!write) return [];
  const ref = refOfTarget(change);
  // What `undo` would bring back, and a CRD that would be new.
  if (write.verb === 'create' ? !write.resumed : write.verb === 'apply' && write.creates)
    return [{ ...ref, after: (live) => live ?? { ...object, metadata: { ...object.metadata, uid: 'not-yet-known' } } }];
  const setsLabels = write.verb === 'set' && write.fields.some(({ path }) => path[1] === 'labels');
  const after: OverlayEntry['after'] = (live) =>
    live && live.metadata.uid === object.metadata.uid ? verbOf(write).assume(live, write) : live;
  return [{ ...ref, setsLabels, after, deleted: deletedOwnerOf(change) }];
}

/** What the garbage collector would delete after these changes, as far as the guards have seen it. */
function collected(changes: Change[]): OverlayEntry[] {
  const deleted = new Set(changes.flatMap(({ op, object }) => (op === 'delete' ? object.metadata.uid : [])));
  return changes
    .flatMap(({ neighbours }) => neighbours?.along ?? [])
    .filter(({ causes }) => causes.every((uid) => deleted.has(uid)))
    .map(({ ref, uid }) => ({ ...ref, after: (live) => (live?.metadata.uid === uid ? undefined : live) }));
}

export function assume(assumed: Assumed, changes: Change[]): void {
  assumed.overlay = assumed.overlay.concat(changes.flatMap(inOrder).flatMap(entriesOf), collected(changes));
  const allEdits = changes.flatMap(({ hold }) => hold ?? []);
  for (const [key, edits] of groupBy(allEdits, ({ store }) => keyOfStore(store))) {
    const [{ store }] = edits;
    const holds = edits.map(({ hold }) => hold);
    assumed.stores.set(key, { ...store, content: dropReleased(applyEdits(store.content, edits), holds) });
  }
}

export const assuming = ({ overlay, stores }: Assumed, context: Context): Context => ({
  ...context,
  reader: withOverlay(context.reader, overlay),
  stores: {
    async read(namespace, name = COUNT_STORE) {
      const changed = [...stores.values()].filter(
        (store) => store.name === name && (namespace === undefined || store.namespace === namespace),
      );
      const live = await context.stores.read(namespace, name);
      return [...live.filter((store) => !stores.has(keyOfStore(store))), ...changed];
    },
  },
});
