// A run's backup: the objects that it deleted and the values that it replaced, in numbered Secrets (slots) that runs share.

import * as v from 'valibot';
import type { Reader } from '../kube/client.ts';
import type { KubeObject, Ref, Strings } from '../kube/objects.ts';
import { type Format, load, type Stored, unpack } from './store.ts';

/** Labels and annotations to set. `null` removes a key. */
export interface MetadataEdit {
  labels?: Record<string, string | null>;
  annotations?: Record<string, string | null>;
}

/** One field, by the keys that lead to it. `null` stands for its absence. */
export const fieldEditSchema = v.object({
  path: v.array(v.string()),
  before: v.unknown(),
  after: v.unknown(),
  /** How many of the keys led to something before, if some of the maps on the way were missing too. */
  existed: v.optional(v.number()),
  /** How many of the keys lead to the innermost list that it is in. */
  list: v.optional(v.number()),
  /** For each index in the path: its place there, its list's length, and a digest of the rest of its item. */
  items: v.optional(v.array(v.object({ at: v.number(), length: v.number(), digest: v.string() }))),
});

export type FieldEdit = v.InferOutput<typeof fieldEditSchema>;

export interface Deleted {
  resource: string;
  deleted: KubeObject;
  /** What Kubernetes deleted with it that could not be saved, in words. */
  along?: string;
  /** Its dependents were left, with no reference to it. */
  orphaning?: boolean;
  /** The count that it was held from, for a type that does not keep it in `spec.replicas`. */
  heldFrom?: number;
  /** Set if it was deleted so that another could take its name. */
  replaced?: Replacement;
}

export const REPLACEMENT_VERSION = 1;

/** What it takes to put back an object that `recreate` has deleted, besides its body. */
export interface Replacement {
  version: number;
  /** The revision that it made way for. */
  revision?: number;
  /** By name, the selectors of the Services that routed to its pods. */
  services?: Record<string, Strings>;
  /** The count that it was held from, if a hold had stopped it. */
  heldFrom?: number;
}

export interface Edited extends Omit<Ref, 'group'> {
  resource: string;
  uid: string;
  before: MetadataEdit;
  after: MetadataEdit;
  /** The annotations whose earlier values may not be stored. */
  unsaved?: string[];
  /** The edits outside its metadata, oldest first. */
  fields?: FieldEdit[];
}

export const REDEFINED_VERSION = 1;

/** A CRD that got another definition. Both sides have only the labels and annotations that changed. */
export interface Redefined extends Omit<Ref, 'group'> {
  resource: string;
  uid: string;
  redefined: {
    version: number;
    before: MetadataEdit & { spec: object };
    /** `digest` is that of the spec, without its CA bundle. */
    after: MetadataEdit & { digest: string; caBundle?: string };
  };
}

export type Saved = Deleted | Edited | Redefined;

const partSchema = v.object({
  /** The second API server that the objects were in. */
  kubeconfig: v.optional(v.string()),
  /** A JSON list of `Saved`, gzipped, in base64. */
  items: v.string(),
});

export type Part = v.InferOutput<typeof partSchema>;

const runSchema = v.object({ run: v.string(), parts: v.array(partSchema) });

export type RunBackup = v.InferOutput<typeof runSchema>;

export type Slot = Stored<{ backups: RunBackup[] }>;

export const BACKUP: Format<Slot['content']> = {
  kind: 'Backup',
  medium: 'Secret',
  version: 2,
  schema: v.object({ backups: v.array(runSchema) }),
  empty: { backups: [] },
  isEmpty: ({ backups }) => backups.length === 0,
};

/** Version 1 was kept in ConfigMaps. It is only read, and deleted. */
const BACKUP_V1: Format<RunBackup & { earlier?: RunBackup[] }> = {
  kind: 'Backup',
  medium: 'ConfigMap',
  version: 1,
  schema: v.object({ ...runSchema.entries, earlier: v.optional(v.array(runSchema)) }),
  empty: { run: '', parts: [] },
};

/** The most slots that one run's backup fills, and also the most that finished runs keep. */
export const SLOTS_PER_RUN = 16;

const numbers = (length: number): number[] => Array.from({ length }, (_, index) => index);

/** Half stay free between runs, so that a run can save its backup before it is known to change anything. */
export const SLOTS = numbers(2 * SLOTS_PER_RUN);
export const V1_SLOTS = numbers(16);

/** Base64 packs back to three quarters, so a full slot is a little under 1,000,000 bytes. */
export const SLOT_CHARACTERS = 1_250_000;

export const slotName = (slot: number): string => `chartsweep-backup-${slot}`;

/** Throws if the slot holds something that must not be overwritten. */
export const loadSlot = (reader: Reader, namespace: string, slot: number): Promise<Slot> =>
  load(reader, BACKUP, namespace, slotName(slot));

export async function loadV1Slot(reader: Reader, namespace: string, slot: number): Promise<Slot> {
  const stored = await load(reader, BACKUP_V1, namespace, slotName(slot));
  const { run, parts, earlier = [] } = stored.content;
  return { ...stored, content: { backups: [...earlier, { run, parts }] } };
}

export const unpackPart = ({ items }: Part): string => unpack(Buffer.from(items, 'base64'));
