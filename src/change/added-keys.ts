// A map that was set whole may have gained keys since. They are not ours to take back.

import type { KubeObject } from '../kube/objects.ts';
import { valueAt } from '../util/paths.ts';
import { isMapping } from '../util/yaml.ts';
import type { FieldEdit } from './writes/set-fields.ts';

/** Maps whose keys are the user's own, so that the server adds none. */
const FREE_MAPS = ['data', 'binaryData', 'labels', 'annotations', 'nodeSelector', 'matchLabels'];

type FieldSet = Record<string, unknown>;

/** The part of a manager's field set for one item of a list, which is named there by its keys. */
function setOfItem(fields: FieldSet, item: unknown): unknown {
  const isItem = (key: string): boolean =>
    key.startsWith('k:') &&
    Object.entries(JSON.parse(key.slice(2))).every(([name, it]) => valueAt(item, [name]) === it);
  return fields[Object.keys(fields).find(isItem) ?? ''];
}

/** Whether a field set has this field, or has whole something that it lies in. */
function owns(fields: unknown, node: unknown, [key, ...rest]: string[]): boolean {
  if (!isMapping(fields)) return false;
  if (key === undefined || Object.keys(fields).length === 0) return true;
  const child = valueAt(node, [key]);
  return owns(Array.isArray(node) ? setOfItem(fields, child) : fields[`f:${key}`], child, rest);
}

/** The defaults that the server added to our write went unowned when we gave up our fields. */
const isSomeones = (live: KubeObject, path: string[]): boolean =>
  live.metadata.managedFields?.some(({ fieldsV1 }) => owns(fieldsV1, live, path)) ?? true;

/** A field's earlier value, with the keys that others have added to the map that replaced it. */
export function withAddedKeys(live: KubeObject, { path, before, after }: FieldEdit): unknown {
  const now = valueAt(live, path);
  if (!isMapping(now) || !isMapping(after) || !(isMapping(before) || (before ?? null) === null)) return before;
  const isFree = FREE_MAPS.includes(path.at(-1) ?? '');
  const added = Object.entries(now).flatMap(([key, value]) => {
    const [inner, earlier] = [[...path, key], valueAt(before, [key])];
    if (Object.hasOwn(after, key)) {
      const merged = withAddedKeys(live, { path: inner, before: earlier, after: after[key] });
      return merged === earlier ? [] : [[key, merged]];
    }
    // A key that we removed is given back to its owner, so there a default cannot be told from a choice.
    return isFree || (earlier === undefined && isSomeones(live, inner)) ? [[key, value]] : [];
  });
  return added.length > 0 ? { ...(before as object), ...Object.fromEntries(added) } : before;
}
