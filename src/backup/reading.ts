// Reads a run's backup, and sums up what it says.

import { reversal } from '../change/field-edits.ts';
import { fieldsOf, SECTIONS } from '../change/metadata.ts';
import { withFields } from '../change/writes/set-fields.ts';
import { splitResource } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { sharingFields } from '../kube/managed-fields.ts';
import { idOf, type KubeObject, type Ref, refOf } from '../kube/objects.ts';
import {
  type Deleted,
  type Edited,
  loadSlot,
  loadV1Slot,
  type Part,
  REDEFINED_VERSION,
  REPLACEMENT_VERSION,
  type Redefined,
  type Replacement,
  type Saved,
  unpackPart,
} from '../state/backups.ts';
import type { RunEntry } from '../state/history.ts';
import { hasBackup } from '../state/history.ts';
import { unreadableState } from '../state/store.ts';
import { Failure, Refusal } from '../util/errors.ts';
import { parseExactly } from '../util/json.ts';

interface ReadBackup {
  /** By the kubeconfig of the step that saved them, in the order in which they were saved. */
  items: Map<string | undefined, Saved[]>;
  damage: Error[];
}

function itemsOf(part: Part, share: (object: KubeObject) => void): Saved[] | undefined {
  try {
    const items = parseExactly<Saved[]>(unpackPart(part));
    const isWhole = (it: Saved): unknown =>
      it.resource &&
      ('deleted' in it
        ? it.deleted.metadata.name
        : it.name && ('redefined' in it ? it.redefined.version : it.before && it.after));
    for (const item of items) if ('deleted' in item) share(item.deleted);
    return items.every(isWhole) ? items : undefined;
  } catch {
    return undefined;
  }
}

const unknownVersion = (run: string): Refusal =>
  new Refusal('unknown-format', `A part of the backup of run ${run} has a format that this chartsweep does not know.`, {
    hint: 'Use a newer chartsweep.',
  });

/** Damage to one part of a backup loses that part and no other. */
export async function readBackup(
  reader: Reader,
  namespace: string,
  { run, shares = [], slots = [], status }: RunEntry,
): Promise<ReadBackup> {
  const read: ReadBackup = { items: new Map(), damage: [] };
  const share = sharingFields();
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
      const message = `${medium} ${namespace}/${stored.name} no longer holds the backup of run ${run}.`;
      read.damage.push(new Failure('unreadable-state', message));
    }
    for (const part of own?.parts ?? []) {
      const items = itemsOf(part, share);
      const newer = items?.find((it) => isReplaced(it) && it.replaced.version !== REPLACEMENT_VERSION);
      if (newer) read.damage.push(unknownVersion(run));
      else if (items) read.items.set(part.kubeconfig, [...(read.items.get(part.kubeconfig) ?? []), ...items]);
      else read.damage.push(unreadableState(stored, `a part of the backup of run ${run} is damaged`, medium));
    }
  }
  return read;
}

/** An object that was deleted so that another could take its name. */
export type Replaced = Deleted & { replaced: Replacement };

export const isReplaced = (item: Saved): item is Replaced => 'deleted' in item && Boolean(item.replaced);

/** The replaced objects that these runs have saved from one API server, oldest first. */
export async function readReplaced(
  reader: Reader,
  namespace: string,
  runs: RunEntry[],
  kubeconfig: string | undefined,
): Promise<{ copies: (Replaced & Pick<RunEntry, 'run' | 'event'>)[]; damage: Error[] }> {
  const read = await concurrently(
    runs.filter((it) => hasBackup(it) && !it.editsOnly && !it.needless),
    async (entry) => {
      const { items, damage } = await readBackup(reader, namespace, entry);
      const own = (items.get(kubeconfig) ?? []).filter(isReplaced);
      return { copies: own.map((it) => ({ ...it, run: entry.run, event: entry.event })), damage };
    },
    1,
  );
  return { copies: read.flatMap(({ copies }) => copies), damage: read.flatMap(({ damage }) => damage) };
}

/** Two edits of one object, as one. A key goes back past the earlier edit only if nobody changed it in between. */
function chained(earlier: Edited, later: Edited): Edited {
  const edit: Pick<Edited, 'before' | 'after'> = { before: {}, after: {} };
  for (const section of SECTIONS) {
    const own = Object.entries(later.before[section] ?? {}).filter(
      ([key, value]) => earlier.before[section]?.[key] === undefined || earlier.after[section]?.[key] !== value,
    );
    edit.before[section] = { ...earlier.before[section], ...Object.fromEntries(own) };
    edit.after[section] = { ...earlier.after[section], ...later.after[section] };
  }
  return {
    ...later,
    ...edit,
    fields: earlier.fields || later.fields ? [earlier, later].flatMap(({ fields = [] }) => fields) : undefined,
    unsaved: earlier.unsaved || later.unsaved ? [earlier, later].flatMap(({ unsaved = [] }) => unsaved) : undefined,
  };
}

function chainedDefinitions(earlier: Redefined | undefined, later: Redefined): Redefined {
  if (!earlier || later.redefined.version !== REDEFINED_VERSION) return later;
  const [first, last] = [earlier.redefined, later.redefined];
  const { before, after } = chained({ ...earlier, ...first }, { ...later, ...last });
  return {
    ...later,
    redefined: { ...last, before: { ...first.before, ...before }, after: { ...last.after, ...after } },
  };
}

export function refOfSaved(item: Saved): Ref {
  const { group } = splitResource(item.resource);
  if ('deleted' in item) return refOf({ group, kind: item.deleted.kind ?? item.resource }, item.deleted);
  return { group, kind: item.kind, namespace: item.namespace, name: item.name };
}

/** What a backup says once its repeats are taken out. */
export interface Effect {
  /** The last copy of each deleted object. */
  deleted: Deleted[];
  /** By UID, all the edits of each object as one. */
  edited: Map<string, Edited>;
  /** The CRDs that got other definitions, each from before the first to after the last. */
  redefined: Redefined[];
}

export function netEffect(items: Saved[]): Effect {
  const deleted = new Map<string, Deleted>();
  const edited = new Map<string, Edited>();
  const redefined = new Map<string, Redefined>();
  for (const item of items) {
    if ('deleted' in item) deleted.set(idOf(refOfSaved(item)), item);
    else if ('redefined' in item) redefined.set(item.uid, chainedDefinitions(redefined.get(item.uid), item));
    else edited.set(item.uid, edited.has(item.uid) ? chained(edited.get(item.uid) as Edited, item) : item);
  }
  return { deleted: [...deleted.values()], edited, redefined: [...redefined.values()] };
}

/** A deleted object as it was before the run edited it. */
export function beforeEdit<D extends Deleted>(saved: D, edit: Edited | undefined): D {
  if (!edit) return saved;
  const fields = [...fieldsOf(edit.before), ...reversal(saved.deleted, edit.fields ?? []).edits];
  return { ...saved, deleted: withFields(saved.deleted, fields, undefined) };
}
