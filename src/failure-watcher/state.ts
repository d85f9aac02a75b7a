// The watcher's ConfigMap. The chart lists the watcher's parts in it. The watcher saves its state there, so that a
// replacement pod can go on, and so that the pre hook sees that it is ready.
import type { Logger } from 'pino';
import * as v from 'valibot';
import { DRIVERS } from '../helm/storage.ts';
import { builtIn } from '../kube/built-in.ts';
import type { Client, Reader } from '../kube/client.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { Address } from '../kube/paths.ts';
import { partsSchema } from './own-objects.ts';
import type { Watcher } from './permissions.ts';

const stateSchema = v.object({
  /** The UID of its revision's record. */
  record: v.optional(v.string()),
  /** Where that record is, so that the other driver need not be asked. */
  driver: v.optional(v.picklist(DRIVERS)),
  /** Why it could not do its work. The pre hook then stops the upgrade. */
  problem: v.optional(v.string()),
  /** The hook Jobs and pods of the records that it has seen. Helm may delete a record while those still run. */
  hooks: v.optional(v.array(v.string())),
  /** The migrations that have begun and are not known to have succeeded, each with the time of its record. */
  unproven: v.optional(v.record(v.string(), v.number())),
  /** The migration that had failed when this revision began. If the pre hook fails, its workloads must stay stopped. */
  failedBefore: v.optional(v.string()),
  /** Its revision did not succeed. */
  failed: v.optional(v.boolean()),
  /** The positions of the steps that are not to run again. */
  finished: v.optional(v.array(v.number())),
  /** Only its removal is left. */
  done: v.optional(v.boolean()),
});

export type State = v.InferOutput<typeof stateSchema>;

export interface StateMap {
  object: KubeObject;
  parts: Address[];
  state: State;
}

/** A running watcher. Its client has no deadline. */
export interface Watch extends StateMap {
  watcher: Watcher;
  client: Client;
  log: Logger;
}

const addressOf = ({ namespace, name }: Watcher): Address => ({ type: builtIn('configmaps'), namespace, name });

export async function readState(reader: Reader, watcher: Watcher): Promise<StateMap | undefined> {
  const object = await reader.get<KubeObject & { data?: { parts?: string; memory?: string } }>(addressOf(watcher));
  if (!object) return undefined;
  return {
    object,
    parts: v.parse(partsSchema, JSON.parse(object.data?.parts ?? '[]')),
    state: v.parse(stateSchema, JSON.parse(object.data?.memory ?? '{}')),
  };
}

/** A reinstall, or a retry after a record was deleted by hand, uses the same revision and so the same names. */
export class Replaced extends Error {}

/** Helm replaces the ConfigMap before the other parts, so whatever was read before this passes is the watcher's own. */
export async function checkNotReplaced({ client, watcher, object }: Watch): Promise<KubeObject | undefined> {
  const live = (await readState(client, watcher))?.object;
  if (live && live.metadata.uid !== object.metadata.uid) throw new Replaced();
  return live;
}

/** If somebody has deleted the ConfigMap, the state is kept in the process only. */
export async function saveState(watch: Watch, changes: State): Promise<void> {
  const memory = JSON.stringify({ ...watch.state, ...changes });
  if (memory === JSON.stringify(watch.state)) return;
  const live = await checkNotReplaced(watch);
  if (live) await watch.client.patch(addressOf(watch.watcher), live.metadata, { data: { memory } });
  Object.assign(watch.state, changes);
}
