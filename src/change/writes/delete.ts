// Deletes an object, or removes the finalizers that keep a deleted one.

import { sleep } from '../../kube/api.ts';
import type { Cascade } from '../../kube/client.ts';
import type { DeletedOwner } from '../../kube/deleted-owners.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { isConflict } from '../../kube/status.ts';
import { kindOf } from '../../resources/index.ts';
import type { Change } from '../change.ts';
import { isSameObject, type WriteVerb } from './verb.ts';

export interface Delete {
  verb: 'delete';
  cascade?: Cascade;
  /** Another object of its name comes next, and adopts what this one orphans. */
  isReplaced?: boolean;
  /** A controller may bring a part of the object back just afterwards. That is then deleted too. */
  clearsRemnant?: boolean;
}

export const orphans = ({ write }: Change): boolean => write?.verb === 'delete' && write.cascade === 'orphan';

export const deletedOwnerOf = (change: Change): DeletedOwner | undefined =>
  change.write?.verb === 'delete' && !change.write.isReplaced
    ? { uid: change.object.metadata.uid, orphans: orphans(change) }
    : undefined;

/** Long enough for a controller to have heard of the deletion. */
const REMNANT_MS = 1000;

export const deleteVerb: WriteVerb<Delete> = {
  async send(client, address, object, { cascade }) {
    await client.delete(address, object.metadata, cascade);
    return undefined;
  },
  hasLanded: (_, before, live) => !isSameObject(before, live) || live.metadata.deletionTimestamp !== undefined,
  async finish(client, address, _, { clearsRemnant }) {
    if (!clearsRemnant) return;
    await sleep(REMNANT_MS, client.signal);
    const live = await client.get(address, { metadataOnly: true });
    if (!live || !kindOf(address.type).isRemnant?.(live)) return;
    // After a conflict, the step's verification has the last word.
    await client.delete(address, live.metadata).catch((error: unknown) => {
      if (!isConflict(error)) throw error;
    });
  },
  assume: () => undefined,
};

/** Removes finalizers from an object that is being deleted. */
export interface Finalize {
  verb: 'finalize';
  finalizers: string[];
}

export const finalizersAmong = ({ metadata }: KubeObject, names: string[] = []): string[] =>
  metadata.finalizers?.filter((it) => names.includes(it)) ?? [];

export const finalizeVerb: WriteVerb<Finalize> = {
  send(client, address, { metadata }, { finalizers }) {
    const others = metadata.finalizers?.filter((it) => !finalizers.includes(it));
    return client.patch(address, metadata, { metadata: { finalizers: others } }, { metadataOnly: true });
  },
  hasLanded: ({ finalizers }, before, live) =>
    !isSameObject(before, live) || finalizersAmong(live, finalizers).length === 0,
  assume: () => undefined,
};
