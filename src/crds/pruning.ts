// The fields that the API server drops from a custom resource, because its version's schema does not have them.

import { isDeepStrictEqual } from 'node:util';
import type { Schema } from '../resources/definition.ts';
import { formatPointer } from '../util/pointer.ts';
import { isMapping } from '../util/yaml.ts';

export const KEEPS_UNKNOWN = 'x-kubernetes-preserve-unknown-fields';
const OF_EVERY_RESOURCE = ['apiVersion', 'kind', 'metadata'];

function schemaOfField({ properties = {}, additionalProperties: others }: Schema, key: string): Schema | undefined {
  if (Object.hasOwn(properties, key)) return properties[key];
  return others === true ? { nullable: true } : others || undefined;
}

/** The pointers of the fields of `value` that `schema` would not keep. */
export function prunedFields(value: unknown, schema: Schema, path: string[] = []): string[] {
  const { items, [KEEPS_UNKNOWN]: keepsUnknown } = schema;
  if (Array.isArray(value)) {
    const ofItems = { ...items, [KEEPS_UNKNOWN]: keepsUnknown || items?.[KEEPS_UNKNOWN] };
    return value.flatMap((item, index) => prunedFields(item, ofItems, [...path, String(index)]));
  }
  if (!isMapping(value)) return [];
  const isResource = path.length === 0 || schema['x-kubernetes-embedded-resource'];
  return Object.entries(value).flatMap(([key, field]) => {
    if (isResource && OF_EVERY_RESOURCE.includes(key)) return [];
    const own = schemaOfField(schema, key);
    if (own && field === null && !own.nullable) return formatPointer([...path, key]);
    if (own) return prunedFields(field, own, [...path, key]);
    return keepsUnknown ? [] : formatPointer([...path, key]);
  });
}

/** `value` without the fields that `schema` would fill in again just as they are. */
export function withoutDefaults(value: unknown, schema: Schema): unknown {
  if (Array.isArray(value)) return value.map((item) => withoutDefaults(item, schema.items ?? {}));
  if (!isMapping(value)) return value;
  return Object.fromEntries(
    Object.entries(value).flatMap(([key, field]) => {
      const own = schemaOfField(schema, key) ?? {};
      const rest = withoutDefaults(field, own);
      return 'default' in own && isDeepStrictEqual(rest, withoutDefaults(own.default, own)) ? [] : [[key, rest]];
    }),
  );
}

/** The pointers of the fields that may be null in `schema`, and not in `next`. */
export function noLongerNullable(schema: Schema, next: Schema, path: string[] = []): string[] {
  if (schema.items) return noLongerNullable(schema.items, next.items ?? {}, [...path, '0']);
  return [...Object.keys(schema.properties ?? {}), '*'].flatMap((key) => {
    const [own, after] = [schemaOfField(schema, key), schemaOfField(next, key)];
    if (!own || !after) return [];
    return own.nullable && !after.nullable
      ? formatPointer([...path, key])
      : noLongerNullable(own, after, [...path, key]);
  });
}

/** The schema of a field that could hold anything, given the shape that it is about to get. */
function anythingLike({ type, items }: Schema): Schema {
  if (items) return { items: anythingLike(items) };
  return type === 'object' ? { [KEEPS_UNKNOWN]: true } : {};
}

/** A value with every field that `schema` allows. The keys that it leaves open are `*`, and those that `next` names. */
export function fullestValue(schema: Schema, next: Schema = {}): unknown {
  const { properties = {}, additionalProperties: others, items, [KEEPS_UNKNOWN]: keepsUnknown } = schema;
  if (items) return [fullestValue(keepsUnknown ? { ...items, [KEEPS_UNKNOWN]: true } : items, next.items)];
  const keys = Object.keys({ ...properties, ...(others || keepsUnknown ? next.properties : {}) });
  const fullestAt = (key: string): unknown => {
    const after = schemaOfField(next, key) ?? {};
    return fullestValue(schemaOfField(schema, key) ?? anythingLike(after), after);
  };
  return {
    ...Object.fromEntries((others ? [...keys, '*'] : keys).map((key) => [key, fullestAt(key)])),
    ...(keepsUnknown && !others ? { '*': { '*': {} } } : {}),
    ...(schema['x-kubernetes-embedded-resource'] ? { apiVersion: {}, kind: {}, metadata: { '*': {} } } : {}),
  };
}
