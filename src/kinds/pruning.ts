// The fields that the API server drops from a custom resource, because its version's schema does not have them.
import { formatPointer } from '../syntax/pointer.ts';
import { isMapping } from '../syntax/yaml.ts';

export interface Schema {
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  items?: Schema;
  'x-kubernetes-preserve-unknown-fields'?: boolean;
  'x-kubernetes-embedded-resource'?: boolean;
}

export const KEEPS_UNKNOWN = 'x-kubernetes-preserve-unknown-fields';
const OF_EVERY_RESOURCE = ['apiVersion', 'kind', 'metadata'];

/** The pointers of the fields of `value` that `schema` would not keep. */
export function prunedFields(value: unknown, schema: Schema, path: string[] = []): string[] {
  const { properties = {}, additionalProperties: others, items, [KEEPS_UNKNOWN]: keepsUnknown } = schema;
  if (Array.isArray(value)) {
    const ofItems = { ...items, [KEEPS_UNKNOWN]: keepsUnknown || items?.[KEEPS_UNKNOWN] };
    return value.flatMap((item, index) => prunedFields(item, ofItems, [...path, String(index)]));
  }
  if (!isMapping(value)) return [];
  const isResource = path.length === 0 || schema['x-kubernetes-embedded-resource'];
  return Object.entries(value).flatMap(([key, field]) => {
    if (isResource && OF_EVERY_RESOURCE.includes(key)) return [];
    const own = Object.hasOwn(properties, key) ? properties[key] : others;
    if (own) return prunedFields(field, own === true ? {} : own, [...path, key]);
    return keepsUnknown ? [] : formatPointer([...path, key]);
  });
}

/** A value with every field that `schema` allows. `*` stands for the keys that it leaves open. */
export function fullestValue(schema: Schema): unknown {
  const { properties = {}, additionalProperties: others, items, [KEEPS_UNKNOWN]: keepsUnknown } = schema;
  if (items) return [fullestValue(keepsUnknown ? { ...items, [KEEPS_UNKNOWN]: true } : items)];
  const fields = Object.fromEntries(Object.entries(properties).map(([key, it]) => [key, fullestValue(it)]));
  if (others) return { ...fields, '*': others === true ? {} : fullestValue(others) };
  return keepsUnknown ? { ...fields, '*': { '*': {} } } : fields;
}
