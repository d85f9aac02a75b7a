// A watcher removes its own objects, and those of earlier watchers that never started.
import type { Client } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import type { Address } from '../kube/paths.ts';
import { checkNotReplaced, type Note, readNote } from './note.ts';
import { adoptParts, findParts, type Part, removePart, removeParts } from './parts.ts';
import { earlierNames, type Watcher } from './permissions.ts';

async function ownParts(client: Client, watcher: Watcher, note: Note): Promise<Part[]> {
  const parts = await findParts(client, watcher.namespace, note.parts);
  await checkNotReplaced(client, watcher, note);
  return parts;
}

export async function adoptOwn(client: Client, watcher: Watcher, note: Note): Promise<void> {
  await adoptParts(client, watcher.namespace, await ownParts(client, watcher, note));
}

export async function removeSelf(client: Client, watcher: Watcher, note: Note): Promise<void> {
  await removeParts(client, watcher.namespace, await ownParts(client, watcher, note));
}

/** Removes the earlier watchers that never started, and gives their names. One that has started removes itself. */
export async function removeUnstarted(client: Client, watcher: Watcher): Promise<string[]> {
  const { namespace } = watcher;
  const removed = await concurrently(earlierNames(watcher), async (name): Promise<string[]> => {
    const note = await readNote(client, { namespace, name });
    if (!note || note.memory.record) return [];
    // The note goes last, so that a removal that is cut short can be taken up again.
    const rank = ({ type }: Address): number => (type.kind === 'ReplicaSet' ? 0 : type.kind === 'ConfigMap' ? 2 : 1);
    const parts = await findParts(client, namespace, note.parts);
    for (const part of parts.sort((a, b) => rank(a) - rank(b))) await removePart(client, part);
    return [name];
  });
  return removed.flat();
}
