// The watcher's ConfigMap. The chart lists the watcher's objects in it. The watcher adds what its pod's replacement
// would need to know, and that is also how the pre hook sees that it is ready.
import * as v from 'valibot';
import { DRIVERS } from '../helm/storage.ts';
import { builtIn } from '../kube/built-in.ts';
import type { Client, Reader } from '../kube/client.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { Address } from '../kube/paths.ts';
import { partsSchema } from './parts.ts';
import type { Watcher } from './permissions.ts';

const memorySchema = v.object({
  /** The UID of its revision's record. */
  record: v.optional(v.string()),
  /** Where that record is, so that the other driver need not be asked. */
  driver: v.optional(v.picklist(DRIVERS)),
  /** Why it could not do its work. The pre hook then stops the upgrade. */
  problem: v.optional(v.string()),
  /** The hook Jobs and pods of the records that it has seen, which Helm may delete while those still run. */
  hooks: v.optional(v.array(v.string())),
  /** The migrations that are not known to have succeeded, each with the time of the record that began it. */
  unproven: v.optional(v.record(v.string(), v.number())),
  /** The migration that had failed when this revision began. The pre hook's own failure must not start the writers. */
  failedBefore: v.optional(v.string()),
  failed: v.optional(v.boolean()),
  /** The positions of the steps that are not to run again. */
  finished: v.optional(v.array(v.number())),
  /** Only its removal is left. */
  done: v.optional(v.boolean()),
});

export type Memory = v.InferOutput<typeof memorySchema>;

export interface Note {
  object: KubeObject;
  parts: Address[];
  memory: Memory;
}

type Place = Pick<Watcher, 'namespace' | 'name'>;

const addressOf = ({ namespace, name }: Place): Address => ({ type: builtIn('configmaps'), namespace, name });

export async function readNote(reader: Reader, place: Place): Promise<Note | undefined> {
  const object = await reader.get<KubeObject & { data?: { parts?: string; memory?: string } }>(addressOf(place));
  if (!object) return undefined;
  return {
    object,
    parts: v.parse(partsSchema, JSON.parse(object.data?.parts ?? '[]')),
    memory: v.parse(memorySchema, JSON.parse(object.data?.memory ?? '{}')),
  };
}

/** A reinstall, or a retry after a record was deleted by hand, uses the same revision and so the same names. */
export class Replaced extends Error {}

/** Helm replaces the note before the other objects, so whatever was read before this passes is the watcher's own. */
export async function checkNotReplaced(reader: Reader, place: Place, own: Note): Promise<Note | undefined> {
  const live = await readNote(reader, place);
  if (live && live.object.metadata.uid !== own.object.metadata.uid) throw new Replaced();
  return live;
}

/** A watcher whose note somebody has deleted goes on from memory. */
export async function remember(client: Client, place: Place, note: Note, news: Memory): Promise<void> {
  const memory = { ...note.memory, ...news };
  if (JSON.stringify(memory) === JSON.stringify(note.memory)) return;
  const live = await checkNotReplaced(client, place, note);
  if (live) await client.patch(addressOf(place), live.object.metadata, { data: { memory: JSON.stringify(memory) } });
  note.memory = memory;
}
