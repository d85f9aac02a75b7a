// Saved objects, gzipped in bunches as they arrive, so that no body has to stay in memory.

import { type Part, SLOT_CHARACTERS, SLOTS_PER_RUN, unpackPart } from '../state/backups.ts';
import { pack } from '../state/store.ts';

interface Item {
  /** Whose copy this is. A step that saves the same object again replaces its earlier copy. */
  key: string;
  /** Two copies with the same key and version are the same. */
  version: string;
  /** A `Saved`, as JSON. */
  text: string;
}

export interface Pack {
  part: Part;
  size: number;
  /** The items in `part`, in order, each with the length of its text. */
  contents: (Omit<Item, 'text'> & { length: number })[];
}

const BUNCH_CHARACTERS = 250_000;

/** Packs items into parts of at most half a slot, which waste little of one. An item that is too large stays too large. */
export function packItems(items: Item[], kubeconfig?: string): Pack[] {
  if (items.length === 0) return [];
  const part = { kubeconfig, items: pack(`[${items.map(({ text }) => text).join(',')}]`).toString('base64') };
  const size = sizeOf(part);
  if (size <= SLOT_CHARACTERS / 2 || items.length === 1) {
    const contents = items.map(({ key, version, text }) => ({ key, version, length: text.length }));
    // An item that no slot can hold is dropped here, and only its size is kept, for the refusal.
    return [{ part: size > SLOT_CHARACTERS ? { items: '' } : part, size, contents }];
  }
  const half = Math.ceil(items.length / 2);
  return [items.slice(0, half), items.slice(half)].flatMap((some) => packItems(some, kubeconfig));
}

export function itemsIn({ part, contents }: Pack): Item[] {
  const all = unpackPart(part);
  let end = 0;
  return contents.map(({ key, version, length }) => {
    end += length + 1;
    return { key, version, text: all.slice(end - length, end) };
  });
}

export function without(packs: Pack[], keys: ReadonlySet<string>): Pack[] {
  const stays = ({ key }: { key: string }): boolean => !keys.has(key);
  return packs.flatMap((it) =>
    it.contents.every(stays) ? it : packItems(itemsIn(it).filter(stays), it.part.kubeconfig),
  );
}

interface Packer {
  /** Once there is more than a run's slots can hold, the rest is dropped. That bounds the memory. */
  add(item: Item): void;
  finish(): Pack[];
}

export function createPacker(kubeconfig: string | undefined): Packer {
  const packs: Pack[] = [];
  let [bunch, characters, overflows]: [Item[], number, boolean] = [[], 0, false];
  function close(): void {
    packs.push(...packItems(bunch, kubeconfig));
    [bunch, characters, overflows] = [[], 0, !layOut(packs.filter(fitsSlot))];
  }
  return {
    add(item) {
      if (overflows) return;
      bunch.push(item);
      characters += item.text.length;
      if (characters >= BUNCH_CHARACTERS) close();
    },
    finish() {
      close();
      return packs;
    },
  };
}

export interface Sized {
  size: number;
}

export const totalOf = (parts: Sized[]): number => parts.reduce((sum, { size }) => sum + size, 0);

export const fitsSlot = ({ size }: Sized): boolean => size <= SLOT_CHARACTERS;

/** Lays parts out over empty slots, in order. Undefined when they are more than one run may save. */
export function layOut<P extends Sized>(parts: P[]): P[][] | undefined {
  const slots: P[][] = [];
  let room = 0;
  for (const part of parts) {
    if (part.size > SLOT_CHARACTERS) return undefined;
    if (part.size > room || slots.length === 0) {
      slots.push([]);
      room = SLOT_CHARACTERS;
    }
    slots.at(-1)?.push(part);
    room -= part.size;
  }
  return slots.length <= SLOTS_PER_RUN ? slots : undefined;
}

const sizeOf = ({ items, kubeconfig = '' }: Part): number => items.length + kubeconfig.length + 32;
