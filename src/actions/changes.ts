// Builders for the changes and results that several actions make.
import type { Cascade } from '../kube/client.ts';
import { apiVersionOf, FIELD_MANAGER, type KubeObject, type ManagedFields, refOf } from '../kube/objects.ts';
import { lingering, type Shortfall } from '../kube/readiness.ts';
import type { ObjectResult, Outcome } from '../report/report.ts';
import type { MetadataEdit, Saved } from '../state/backups.ts';
import type { Change, Straggler, Target } from './action.ts';

export function resultOf({ type, object }: Target, outcome: Outcome, reason: string, message: string): ObjectResult {
  return { ...refOf(type, object), outcome, reason, message };
}

export function stragglerOf({ type, object }: Target, reason: string, { why, hopeless }: Shortfall): Straggler {
  return { ...refOf(type, object), reason, message: why, hopeless };
}

/** A change and the one that goes before it, in the order of their writes. */
export const inOrder = (change: Change): Change[] => (change.after ? [change.after, change] : [change]);

/** Only what the guards and the write need, so that thousands of changes fit in memory. */
export function slim({ metadata, spec }: KubeObject): KubeObject {
  const { persistentVolumeClaimRetentionPolicy } = (spec ?? {}) as Record<string, unknown>;
  const { 'kubectl.kubernetes.io/last-applied-configuration': _, ...annotations } = metadata.annotations ?? {};
  return {
    metadata: { ...metadata, annotations, managedFields: undefined },
    spec: { persistentVolumeClaimRetentionPolicy },
  };
}

const SECRET = "a Secret's data never goes into a ConfigMap";

export function deletion(target: Target, reason: string, message: string, cascade?: Cascade): Change {
  const { type, object } = target;
  const deleted = { ...object, apiVersion: apiVersionOf(type), kind: type.kind, status: undefined };
  const saved: Saved = { resource: type.resource, deleted };
  return {
    ...target,
    object: slim(object),
    intent: 'delete',
    write: { verb: 'delete', cascade },
    outcome: 'deleted',
    reason,
    message,
    // A second deletion would replace the first one's cascade, and every retry's backup would push out an older one.
    ...(object.metadata.deletionTimestamp && { notYet: { reason: 'still-present', message: lingering(object) } }),
    ...(type.resource === 'secrets' ? { unsaveable: SECRET } : { backup: JSON.stringify(saved) }),
  };
}

export const SECTIONS = ['labels', 'annotations'] as const;

/** The keys of an edit that `choose` gives a value for. It gets each key's live value, or null. */
export function mapEdit(
  { metadata }: KubeObject,
  edit: MetadataEdit,
  choose: (
    live: string | null,
    wanted: string | null,
    section: keyof MetadataEdit,
    key: string,
  ) => string | null | undefined,
): MetadataEdit {
  const result: MetadataEdit = {};
  for (const section of SECTIONS) {
    const live = new Map(Object.entries(metadata[section] ?? {}));
    for (const [key, wanted] of Object.entries(edit[section] ?? {})) {
      const value = choose(live.get(key) ?? null, wanted, section, key);
      if (value !== undefined) result[section] = { ...result[section], [key]: value };
    }
  }
  return result;
}

/** The part of an edit that an object does not have yet. */
export function unmetEdit(object: KubeObject, edit: MetadataEdit): MetadataEdit {
  return mapEdit(object, edit, (live, wanted) => (live === wanted ? undefined : wanted));
}

/** An entry that one of our patches left. It would make Helm 4's next apply conflict. */
export function isOurEntry({ manager, subresource }: ManagedFields): boolean {
  return manager === FIELD_MANAGER && !subresource;
}

function describeEdit(edit: MetadataEdit): string {
  const describeSection = (section: keyof MetadataEdit): string[] =>
    Object.entries(edit[section] ?? {}).map(
      ([key, value]) => `${value === null ? 'removed' : 'set'} ${section.slice(0, -1)} ${key}`,
    );
  return SECTIONS.flatMap(describeSection).join(', ');
}

/** The patch that brings an object's metadata to `wanted`, or that finishes an interrupted one. Undefined if none is due. */
export function metadataChange(target: Target, wanted: MetadataEdit, reason: string): Change | undefined {
  const edit = unmetEdit(target.object, wanted);
  if (Object.keys(edit).length === 0 && !target.object.metadata.managedFields?.some(isOurEntry)) return undefined;
  const message = describeEdit(edit) || 'finished an interrupted change';
  return {
    ...target,
    object: slim(target.object),
    write: { verb: 'patch', ...edit },
    outcome: 'patched',
    reason,
    message,
  };
}

/** What `undo` needs to reverse a metadata edit. */
export function metadataBackup({ type, object }: Target, wanted: MetadataEdit): Pick<Change, 'backup' | 'unsaveable'> {
  const before = mapEdit(object, wanted, (live, value) => (live === value ? undefined : live));
  if (Object.keys(before).length === 0) return {};
  // kubectl and kapp keep a copy of the whole Secret in an annotation.
  const copies = Object.values(before.annotations ?? {}).some((value) => /\b(data|stringData)"?\s*:/.test(value ?? ''));
  if (type.resource === 'secrets' && copies) return { unsaveable: `an annotation holds its data, and ${SECRET}` };
  const saved: Saved = {
    resource: type.resource,
    ...refOf(type, object),
    uid: object.metadata.uid,
    before,
    after: wanted,
  };
  return { backup: JSON.stringify(saved) };
}
