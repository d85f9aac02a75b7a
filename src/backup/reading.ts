// Reads a run's backup. Damage to one part of it costs that part and no other.

import type { Reader } from '../kube/client.ts';
import { loadSlot, loadV1Slot, type Part, type Saved, unpackPart } from '../state/backups.ts';
import type { RunEntry } from '../state/history.ts';
import { unreadableState } from '../state/store.ts';
import { Failure, Refusal } from '../util/errors.ts';
import { parseExactly } from '../util/json.ts';

export interface ReadBackup {
  /** By the kubeconfig of the step that saved them, in the order in which they were saved. */
  items: Map<string | undefined, Saved[]>;
  damage: Error[];
}

function itemsOf(part: Part): Saved[] | undefined {
  try {
    const items = parseExactly<Saved[]>(unpackPart(part));
    const isWhole = (it: Saved): unknown =>
      it.resource &&
      ('deleted' in it
        ? it.deleted.metadata.name
        : it.name && ('redefined' in it ? it.redefined.version : it.before && it.after));
    return items.every(isWhole) ? items : undefined;
  } catch {
    return undefined;
  }
}

export async function readBackup(
  reader: Reader,
  namespace: string,
  { run, shares = [], slots = [], status }: RunEntry,
): Promise<ReadBackup> {
  const read: ReadBackup = { items: new Map(), damage: [] };
  const [medium, load] = shares.length > 0 ? (['Secret', loadSlot] as const) : (['ConfigMap', loadV1Slot] as const);
  for (const slot of shares.length > 0 ? shares.map((it) => it.slot) : slots) {
    const stored = await load(reader, namespace, slot).catch((error: unknown) => {
      if (!(error instanceof Refusal || (error instanceof Failure && error.reason === 'unreadable-state'))) throw error;
      read.damage.push(error);
    });
    if (!stored) continue;
    const own = stored.content.backups.find((backup) => backup.run === run);
    // A run that was killed may have taken a slot and stopped before filling it, and so before deleting anything.
    if (!own && status !== 'unfinished') {
      read.damage.push(
        new Failure(
          'unreadable-state',
          `${medium} ${namespace}/${stored.name} no longer holds the backup of run ${run}.`,
        ),
      );
    }
    for (const part of own?.parts ?? []) {
      const items = itemsOf(part);
      if (items) read.items.set(part.kubeconfig, [...(read.items.get(part.kubeconfig) ?? []), ...items]);
      else read.damage.push(unreadableState(stored, `a part of the backup of run ${run} is damaged`, medium));
    }
  }
  return read;
}
