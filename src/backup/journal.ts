// What a run stores about itself: its backup, where it took holds, and its report.

import type { Change } from '../change/change.ts';
import { type Report, tally } from '../change/report.ts';
import type { Rule } from '../kube/access.ts';
import type { Client, Reader } from '../kube/client.ts';
import { isLeftToController } from '../resources/index.ts';
import { BACKUP, loadSlot, SLOT_CHARACTERS, SLOTS, slotName, V1_SLOTS } from '../state/backups.ts';
import { HISTORY, HISTORY_NAME, hasBackup, packReport, type RunEntry, trimmed, withEntry } from '../state/history.ts';
import { FIELD_STORE } from '../state/holds.ts';
import type { Document } from '../state/store.ts';
import { Refusal } from '../util/errors.ts';
import { fitsSlot, layOut, type Pack, type Sized, totalOf, without } from './packs.ts';
import { keyOf } from './saving.ts';
import { createEntry, createSlots, eraseExpired, type RunHead } from './slots.ts';
import { afterExpiry, noteErasable, withRoom } from './space.ts';

export interface Journal {
  /**
   * Throws if these could not be stored beside what the earlier steps will save. It writes nothing, and gives the
   * documents that may have to be created.
   */
  foresee(reader: Reader, packs: Pack[]): Promise<Document[]>;
  /** Packs that cannot be stored now are tried again with the next ones, and at the end. */
  backUp(client: Client, packs: Pack[]): Promise<void>;
  /** Says that a saved change was made, or may have been. */
  backupUsed(change: Change, order: number): void;
  /** Says that the server turned a saved change down, so its copy is not to be kept. */
  backupUnused(change: Change, order: number): void;
  noteHolds(client: Client, places: RunEntry['holds']): Promise<void>;
  finish(client: Client, report: Report): Promise<void>;
  /** Whether the finished run has a stored backup that `undo` has a use for. */
  hasBackup(): boolean;
  /** Removes the backups that have expired, or were never needed, from their objects. */
  erase(client: Client): Promise<void>;
}

/** After this many writes, each one also saves ahead. */
const WRITES_BEFORE_SAVING_AHEAD = 4;

function slotsFor<P extends Sized>(parts: P[]): P[][] {
  const slots = layOut(parts);
  if (slots) return slots;
  const cause = !parts.every(fitsSlot)
    ? 'One of the objects is larger than a Secret can hold.'
    : "The run's backup is larger than the 16 Secrets that one run may fill; split the work over several runs.";
  throw new Refusal('too-large', cause);
}

const contentsOf = (packs: Pack[]): Pack['contents'] => packs.flatMap(({ contents }) => contents);

export function createJournal(namespace: string, head: RunHead): Journal {
  const entry = createEntry(namespace, head);
  const slots = createSlots(entry);
  const foreseen: Sized[] = [];
  /** The small backups that the preflight has prepared, one for each step that has not saved yet. */
  let expected: Pack[][] = [];
  /** How many of those are in the slot already. */
  let ahead = 0;
  let saved: Pack[] = [];
  /** The keys of the copies whose changes the server turned down. */
  const unused = new Set<string>();
  /** Whether each slot that has been looked at exists. */
  const exists = new Map<number, boolean>();
  let writes = 0;
  let isKept = false;
  /** The kinds of saved change that were made. */
  const made = new Set<'needless' | 'edit' | 'deletion'>();

  /**
   * A slot can only be written whole, so a write for each of many steps would cost the square of their number. So a run
   * adds as much of the later steps' backups as fits in the slot. A step whose objects have changed by its turn saves again.
   */
  function stepsToSaveAhead(): number {
    const layout = slotsFor(saved);
    const held = totalOf(layout.at(-1) ?? []);
    let room = ++writes > WRITES_BEFORE_SAVING_AHEAD ? SLOT_CHARACTERS - held : 0;
    const beyond = expected.findIndex((packs) => {
      room -= totalOf(packs);
      return room < 0;
    });
    return beyond < 0 ? expected.length : beyond;
  }

  return {
    async foresee(reader, packs) {
      const sizes = packs.map(({ size }) => ({ size }));
      slotsFor([...foreseen, ...sizes]);
      foreseen.push(...sizes);
      if (totalOf(packs) < SLOT_CHARACTERS / 4) expected.push(packs);
      const { runs } = await entry.known(reader);
      for (const { slot } of withRoom(runs, entry.blank, foreseen).layout) {
        if (!exists.has(slot)) exists.set(slot, Boolean((await loadSlot(reader, namespace, slot)).seen));
      }
      const missing = [...exists].find(([, isThere]) => !isThere)?.[0];
      return [
        { format: BACKUP, namespace, name: slotName(missing ?? SLOTS.length - 1), spare: missing === undefined },
        ...(runs.length === 0 ? [{ format: HISTORY, namespace, name: HISTORY_NAME }] : []),
      ];
    },

    async backUp(client, packs) {
      const wanted = new Map(contentsOf(packs).map(({ key, version }) => [key, version]));
      const turn = expected.findIndex((own) => contentsOf(own).some(({ key }) => wanted.has(key)));
      const early = turn >= 0 && turn < ahead ? expected.slice(0, turn + 1).flat() : [];
      const isStored =
        contentsOf(early).filter(({ key, version }) => wanted.get(key) === version).length === wanted.size;
      const all = isStored ? [...saved, ...early] : [...without(saved, new Set(wanted.keys())), ...packs];
      slotsFor(all);
      [saved, expected] = [all, expected.slice(turn + 1)];
      ahead = isStored ? ahead - turn - 1 : stepsToSaveAhead();
      await slots.write(client, [...saved, ...expected.slice(0, ahead).flat()]);
    },

    backupUnused({ object }, order) {
      unused.add(keyOf(object, order));
    },

    backupUsed({ type, object, op }, order) {
      unused.delete(keyOf(object, order));
      made.add(op !== 'delete' ? 'edit' : isLeftToController(type, object) ? 'needless' : 'deletion');
    },

    async noteHolds(client, holds) {
      await entry.edit(client, (index) => ({
        ...index,
        runs: withEntry(index.runs, entry.blank, (own) => ({ ...own, holds })),
      }));
    },

    async finish(client, report) {
      // The step that could not store its backup has said so. The entry must then not promise one.
      if (made.size > 0) await slots.write(client, without(saved, unused)).catch(() => {});
      const ending = {
        status: report.status,
        summary: tally(report.steps.flatMap(({ objects }) => objects)),
        report: packReport(report),
        needless: (made.size === 1 && made.has('needless')) || undefined,
        editsOnly: (made.has('edit') && !made.has('deletion')) || undefined,
      };
      const ended = (own: RunEntry): RunEntry => ({
        ...own,
        ...ending,
        shares: made.size > 0 ? slots.filled(own.shares ?? []) : undefined,
      });
      await entry.edit(client, (index) => {
        const runs = withEntry(index.runs, entry.blank, ended);
        isKept = runs.some((it) => it.run === head.run && hasBackup(it));
        return noteErasable(index, trimmed(afterExpiry(runs, entry.blank.run, client.now())));
      });
    },

    hasBackup: () => isKept && (made.has('edit') || made.has('deletion')),

    erase: (client) => eraseExpired(client, entry),
  };
}

/** What a step that saves needs in the run's namespace, besides the history. */
export const backupRules = (namespace: string): Rule[] => [
  { resource: 'secrets', verbs: ['get', 'create', 'patch', 'delete'], namespace, names: SLOTS.map(slotName) },
  { resource: 'configmaps', verbs: ['get', 'delete'], namespace, names: V1_SLOTS.map(slotName) },
  // A held object is saved with its earlier values, and those of a cluster-scoped one are stored here.
  ...['secrets', 'configmaps'].map((resource): Rule => ({ resource, verbs: ['get'], namespace, names: [FIELD_STORE] })),
];
