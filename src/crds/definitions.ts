// Changes that give CRDs another definition. applyCRDs and undo both make them.

import { slim } from '../change/builders.ts';
import type { Change, Patch } from '../change/change.ts';
import { metadataChange, unmetFields } from '../change/metadata.ts';
import { apiVersionOf, type ResourceType } from '../kube/objects.ts';
import { type Definition, type DefinitionSpec, digestOf, outlineOf } from '../resources/definition.ts';
import type { MetadataEdit } from '../state/backups.ts';
import { pack } from '../state/store.ts';
import { stringifyExactly } from '../util/json.ts';
import type { Reason } from '../util/reasons.ts';
import { isMapping } from '../util/yaml.ts';

/** A CRD's whole spec, with the server's defaults, and the labels and annotations to set. */
export interface Wanted extends MetadataEdit {
  name: string;
  spec: DefinitionSpec;
  /** Annotations that go with any other change, and are no reason for one. */
  notes?: MetadataEdit['annotations'];
}

/** A definition may be a megabyte, and is several times that while it is parsed. */
export const DEFINITIONS_AT_ONCE = 2;
const PACKED_BYTES_AT_ONCE = 100_000;

/** The fields of `live` that `wanted` lacks. A list is replaced whole, so nothing in one counts. */
export function extraFields(live: unknown, wanted: unknown, path: string[] = []): string[][] {
  if (!isMapping(live) || !isMapping(wanted)) return [];
  return Object.entries(live).flatMap(([key, value]) =>
    wanted[key] === undefined || wanted[key] === null
      ? [[...path, key]]
      : extraFields(value, wanted[key], [...path, key]),
  );
}

const withNotes = ({ notes, ...wanted }: Wanted): Wanted =>
  notes ? { ...wanted, annotations: { ...wanted.annotations, ...notes } } : wanted;

function packed(type: ResourceType, wanted: Wanted): Buffer {
  const { spec, ...metadata } = withNotes(wanted);
  return pack(stringifyExactly({ apiVersion: apiVersionOf(type), kind: type.kind, metadata, spec }));
}

export function creation(type: ResourceType, wanted: Wanted): Change {
  const metadata = { name: wanted.name, uid: `new/${wanted.name}`, resourceVersion: '' };
  return {
    op: 'create',
    type,
    object: { metadata, spec: outlineOf(wanted.spec) },
    write: { verb: 'apply', packed: packed(type, wanted), creates: true },
    outcome: 'created',
    reason: 'missing',
    message: `with ${wanted.spec.versions.map(({ name }) => name).join(', ')}`,
  };
}

function inWords(live: DefinitionSpec, wanted: DefinitionSpec): string {
  const versionsOf = ({ versions }: DefinitionSpec): string =>
    versions.map(({ name, storage }) => (storage && versions.length > 1 ? `${name} (storage)` : name)).join(', ');
  const [before, after] = [versionsOf(live), versionsOf(wanted)];
  return before === after ? `a new definition of ${after}` : `versions ${after}, in place of ${before}`;
}

/** The change that makes `live` as wanted, or that finishes an interrupted one. Undefined if none is due. */
export function redefinition(type: ResourceType, live: Definition, wanted: Wanted, reason: Reason): Patch | undefined {
  const fields = unmetFields(live, wanted);
  const isSameSpec = digestOf(live.spec) === digestOf(wanted.spec);
  if (isSameSpec && fields.length === 0) return metadataChange({ type, object: live }, {}, reason);
  const removes = [
    ...extraFields(live.spec, wanted.spec, ['spec']),
    ...unmetFields(live, withNotes(wanted)).flatMap(({ path, after }) => (after === null ? [path] : [])),
  ];
  return {
    type,
    object: slim(live),
    found: { byName: true },
    write: { verb: 'apply', packed: packed(type, wanted), removes },
    outcome: 'patched',
    reason,
    message: isSameSpec ? 'new labels or annotations' : inWords(live.spec, wanted.spec),
  };
}

/** Gives the definitions among these changes stages, so that only so much is in flight at once. */
export function inTurns(changes: Change[]): Change[] {
  let bytes = 0;
  return changes.map((change) => {
    if (change.write?.verb !== 'apply') return change;
    bytes += change.write.packed.length;
    return { ...change, stage: Math.floor(bytes / PACKED_BYTES_AT_ONCE) };
  });
}
