// Runs in different namespaces keep their holds on a cluster-scoped object in different ledgers. So each held field
// has an annotation that names the ledger's namespace. It is held like any field, and so comes and goes in one write.
import { createHash } from 'node:crypto';
import { pointerOf } from '../change/field-edits.ts';
import type { FieldEdit } from '../change/writes/set-fields.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { HeldField } from '../state/holds.ts';

const PREFIX = 'chartsweep/held-';

const keyOf = (pointer: string): string => PREFIX + createHash('sha256').update(pointer).digest('hex').slice(0, 10);

export const isMark = ({ path: [top, section, key], before }: FieldEdit): boolean =>
  top === 'metadata' && section === 'annotations' && Boolean(key?.startsWith(PREFIX)) && before === null;

export const overlaps = (one: string, other: string): boolean =>
  `${one}/`.startsWith(`${other}/`) || other.startsWith(`${one}/`);

/** A mark's value is the namespace, and then the pointer. */
export const marksFor = (edits: FieldEdit[], namespace: string): FieldEdit[] =>
  edits.map(pointerOf).map((pointer) => ({
    path: ['metadata', 'annotations', keyOf(pointer)],
    before: null,
    after: namespace + pointer,
  }));

/** The mark of another namespace on this field, or on one around or within it. */
export function foreignMark(
  { metadata }: KubeObject,
  pointer: string,
  own: string,
): { key: string; namespace: string } | undefined {
  for (const [key, value] of Object.entries(metadata.annotations ?? {})) {
    const [, namespace, held] = (key.startsWith(PREFIX) && /^([^/]+)(\/.*)$/s.exec(value)) || [];
    if (namespace && held && namespace !== own && overlaps(held, pointer)) return { key, namespace };
  }
  return undefined;
}

/** The namespaces whose ledgers hold fields of this object, by its marks. */
export const markingNamespaces = ({ metadata }: KubeObject): string[] =>
  Object.entries(metadata.annotations ?? {}).flatMap(
    ([key, value]) => (key.startsWith(PREFIX) && /^([a-z0-9-]+)\//.exec(value)?.[1]) || [],
  );

/** Two namespaces may record a hold at once. The field is then the one's whose write came first. */
export function withoutLostRaces(fields: HeldField[], live: KubeObject): HeldField[] {
  const own = fields.find(({ edit }) => isMark(edit))?.edit.after;
  const [namespace] = typeof own === 'string' ? own.split('/') : [];
  return namespace ? fields.filter(({ pointer }) => !foreignMark(live, pointer, namespace)) : fields;
}
