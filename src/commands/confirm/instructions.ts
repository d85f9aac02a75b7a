// What stored state tells `undo` or `restore` to write, in the form that a person reviews and a digest covers.

import { createHash } from 'node:crypto';
import { beforeEdit, type Effect } from '../../backup/reading.ts';
import { volumeOf } from '../../backup/volumes.ts';
import { pointerOf } from '../../change/field-edits.ts';
import { CRDS, findBuiltIn } from '../../kube/built-in.ts';
import type { Writing } from '../../kube/edit-role.ts';
import { kindOf } from '../../resources/index.ts';
import type { Deleted, Edited, FieldEdit, Redefined } from '../../state/backups.ts';
import {
  entriesOn,
  type Hold,
  type HolderEntry,
  type HoldStore,
  isOnCount,
  keyOfStore,
  refOfHold,
} from '../../state/holds.ts';
import { stringifyExactly } from '../../util/json.ts';
import { withValue } from '../../util/paths.ts';

/** One stored record. It is known by its `resource`, which decides where a write goes, and never by its stated kind. */
export interface Instruction {
  action: 're-create' | 'revert' | 'redefine' | 'release';
  resource: string;
  namespace?: string;
  name: string;
  /** The path, as it was stored, of the kubeconfig of the step that it is from. */
  kubeconfig?: string;
  /** What would be written. */
  content: object;
  /** Of the whole record. */
  hash: string;
  /** The namespace whose editors may have written it. */
  home: string;
  /** The shared servers that a hold names. */
  servers?: HolderEntry['uses'];
  /** The writes that it may lead to, with their types by name. */
  writes: (Omit<Writing, 'type'> & { resource: string })[];
}

/** Where records are from. */
export type Source = Pick<Instruction, 'home' | 'kubeconfig'>;

type Particulars = Omit<Instruction, keyof Source | 'hash'>;

export const hashOf = (value: object): string => createHash('sha256').update(stringifyExactly(value)).digest('hex');

/** By pointer, the value that each field goes back to. A field may have been edited several times. */
function earlierValues(resource: string, edits: FieldEdit[]): object {
  const byPointer = new Map<string, unknown>();
  for (const edit of edits) {
    let key = pointerOf(edit);
    while (byPointer.has(key)) key += ' (or)';
    byPointer.set(key, kindOf({ resource }).secret ? '(not shown)' : (edit.before ?? null));
  }
  return Object.fromEntries(byPointer);
}

function ofDeleted(saved: Deleted): Particulars {
  const { resource, deleted, heldFrom, replaced } = saved;
  const { namespace, name } = deleted.metadata;
  const generated = ['uid', 'resourceVersion', 'generation', 'creationTimestamp', 'managedFields'];
  const hidden = kindOf(saved).secret ? [['data'], ['stringData'], ['metadata', 'annotations']] : [];
  const ignored = findBuiltIn(resource) ? [['status']] : [];
  const body = [...generated.map((key) => ['metadata', key]), ...hidden, ...ignored].reduce(
    (rest, path) => withValue(rest, path, undefined),
    deleted,
  );
  const writes: Instruction['writes'] = [
    { resource, namespace, verb: 'create' },
    { resource, namespace },
  ];
  if (replaced) writes.push({ resource, namespace, verb: 'delete' });
  if (heldFrom) writes.push({ resource, namespace, subresource: 'scale' });
  if (volumeOf(resource, deleted)) writes.push({ resource: 'persistentvolumes' });
  const content = { ...body, '/scale': heldFrom, '/services': replaced?.services };
  return { action: 're-create', resource, namespace, name, content, writes };
}

function ofEdited({ resource, namespace, name, before, fields = [] }: Edited): Particulars {
  const content = { labels: before.labels, annotations: before.annotations, ...earlierValues(resource, fields) };
  return { action: 'revert', resource, namespace, name, content, writes: [{ resource, namespace }] };
}

function ofRedefined({ name, redefined }: Redefined): Particulars {
  return { action: 'redefine', resource: CRDS, name, content: redefined.before, writes: [{ resource: CRDS }] };
}

export function instructionsIn({ deleted, edited, redefined }: Effect, source: Source): Instruction[] {
  const each = <T extends object>(records: T[], describe: (saved: T) => Particulars): Instruction[] =>
    records.map((saved) => ({ ...source, ...describe(saved), hash: hashOf([source, saved]) }));
  // An object comes back with the run's edits taken off, so that is how it has to be shown.
  const unedited = deleted.map((saved) => beforeEdit(saved, edited.get(saved.deleted.metadata.uid)));
  return [...each(unedited, ofDeleted), ...each([...edited.values()], ofEdited), ...each(redefined, ofRedefined)];
}

/** Who holds it, and what was noted along the way, change while it is released, and are no part of what is written. */
export function hashOfHold(store: HoldStore, hold: Hold): string {
  const passing = { holders: undefined, releasedBy: undefined, leftAt: undefined };
  const fields = isOnCount(hold) ? undefined : hold.fields.map(({ edit }) => edit);
  return hashOf([keyOfStore(store), { ...hold, ...passing, fields }]);
}

export function instructionOfHold(store: HoldStore, hold: Hold, source: Source): Instruction {
  const { resource, name } = hold;
  const { namespace } = refOfHold(store, hold);
  const head = { ...source, action: 'release', resource, namespace, name, hash: hashOfHold(store, hold) } as const;
  const ofStore = { resource: 'configmaps', namespace: store.namespace };
  if (!isOnCount(hold)) {
    const edits = hold.fields.map(({ edit }) => edit);
    return { ...head, content: earlierValues(resource, edits), writes: [{ resource, namespace }, ofStore] };
  }
  const { replicas, keda } = hold;
  const ofScaler = keda ? [{ resource: 'scaledobjects.keda.sh', namespace }] : [];
  return { ...head, content: { replicas, keda }, writes: [{ resource, namespace, subresource: 'scale' }, ...ofScaler] };
}

/** For the holds that have a matching holder entry. */
export function instructionsOfHolds(
  store: HoldStore,
  matches: (hold: Hold, entry: HolderEntry) => boolean,
  source: Source,
) {
  return store.content.holds.flatMap((hold) => {
    const entries = entriesOn(hold).filter((entry) => matches(hold, entry));
    const servers = entries.flatMap(({ uses = [] }) => uses);
    return entries.length > 0 ? { ...instructionOfHold(store, hold, source), hold, servers } : [];
  });
}
