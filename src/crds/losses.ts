// What a CRD's objects would lose, since the API server drops every field that a version's schema lacks.

import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { Reader } from '../kube/client.ts';
import { describe, type KubeObject, refOf } from '../kube/objects.ts';
import { type Definition, type DefinitionSpec, type Schema, storageVersionOf } from '../resources/definition.ts';
import { writtenVersionsOf } from '../resources/version-users.ts';
import { formatPointer, parsePointer, withValue } from '../util/paths.ts';
import { listSome } from '../util/text.ts';
import { isMapping } from '../util/yaml.ts';
import { hasObjects, preferredVersionOf, servedTypeOf, servedVersionsOf, Unseen, unlessUnseen } from './versions.ts';

const KEEPS_UNKNOWN = 'x-kubernetes-preserve-unknown-fields';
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
function noLongerNullable(schema: Schema, next: Schema, path: string[] = []): string[] {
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

/** The objects that are stored as `from` are read or written through the schema of `to`, and lose what it lacks. */
interface Passage {
  from: string;
  to: string;
  before: Schema;
  after: Schema;
  /** The schema of `to` today, if the objects already pass through it. What it drops is no new loss. */
  already?: Schema;
  /** It is only for the objects that some program writes through `to`. */
  ifWritten?: boolean;
}

const hasWebhook = ({ conversion }: DefinitionSpec): boolean => conversion?.strategy === 'Webhook';

function schemaOf({ versions, preserveUnknownFields }: DefinitionSpec, version: string): Schema | undefined {
  if (preserveUnknownFields) return { [KEEPS_UNKNOWN]: true };
  return versions.find(({ name }) => name === version)?.schema?.openAPIV3Schema;
}

function passage(live: DefinitionSpec, from: string, wanted: DefinitionSpec, to: string): Passage[] {
  const [before, after] = [schemaOf(live, from), schemaOf(wanted, to)];
  return before && after && !isDeepStrictEqual(before, after) ? [{ from, to, before, after }] : [];
}

const isServed = ({ spec }: Definition, version: string): boolean => servedVersionsOf(spec).includes(version);

function lostFields(value: unknown, { after, already }: Passage): string[] {
  const known = already ? prunedFields(value, already) : [];
  return prunedFields(value, after).filter((field) => !known.some((it) => `${field}/`.startsWith(`${it}/`)));
}

function fieldsAtRisk(way: Passage): string[] {
  const { before, after, already } = way;
  const known = already ? noLongerNullable(before, already) : [];
  const nulls = noLongerNullable(before, after).filter((it) => !known.includes(it));
  return [...lostFields(fullestValue(before, after), way), ...nulls];
}

async function lossOfObjects(reader: Reader, live: Definition, way: Passage): Promise<string | undefined> {
  const type = { ...servedTypeOf(live), version: way.from };
  const losses = await reader.list(type, {}, (object) => {
    if (way.ifWritten && !writtenVersionsOf(object).includes(way.to)) return undefined;
    const fields = lostFields(withoutDefaults(object, way.before), way);
    return fields.length ? `${describe(refOf(type, object))} would lose ${listSome(fields, 3)}` : undefined;
  });
  return losses.length ? `${listSome(losses, 3, '; ')}, which ${way.to} lacks` : undefined;
}

async function lossUnseen(reader: Reader, live: Definition, way: Passage): Promise<string | undefined> {
  const fields = fieldsAtRisk(way);
  if (fields.length === 0 || !(await hasObjects(reader, live))) return undefined;
  return `${way.to} lacks ${listSome(fields, 3)}, and ${way.from} is not served, so it is not known whether an object has that`;
}

/** With no webhook, a conversion changes only the apiVersion. */
export async function lossInMigration(reader: Reader, live: Definition): Promise<string | undefined> {
  const { spec, status } = live;
  if (hasWebhook(spec)) return undefined;
  for (const to of new Set([storageVersionOf(spec) ?? '', servedTypeOf(live).version])) {
    for (const way of status?.storedVersions?.flatMap((from) => passage(spec, from, spec, to)) ?? []) {
      const loss = await (isServed(live, way.from) ? lossOfObjects : lossUnseen)(reader, live, way);
      if (loss) return loss;
    }
  }
  return undefined;
}

/** With no webhook to carry its fields over, a write takes an object through these versions' schemas. */
const writtenThrough = (spec: DefinitionSpec): string[] =>
  hasWebhook(spec) ? [] : [storageVersionOf(spec), preferredVersionOf(spec)].flatMap((it) => it ?? []);

/** An object is also read through the schema that it was stored with. */
function passagesOfStored(live: Definition, wanted: DefinitionSpec): Passage[] {
  const { spec, status } = live;
  // Only some writes pass through the preferred version. Once it is the storage version, all do.
  const becomesStorage = (to: string): boolean => to === storageVersionOf(wanted) && to !== storageVersionOf(spec);
  const passesAlready = ({ to }: Passage): boolean => writtenThrough(spec).includes(to) && !becomesStorage(to);
  return (status?.storedVersions ?? [])
    .flatMap((from) => [...new Set([from, ...writtenThrough(wanted)])].flatMap((to) => passage(spec, from, wanted, to)))
    .flatMap((way) => {
      if (!passesAlready(way)) return way;
      // What `to` keeps today can be seen through `to` itself.
      if (!isServed(live, way.from)) return passage(spec, way.to, wanted, way.to);
      return { ...way, already: schemaOf(spec, way.to) };
    })
    .filter(({ already, after }) => !isDeepStrictEqual(already, after));
}

function newPassages(live: Definition, wanted: DefinitionSpec): Passage[] {
  const ofStored = passagesOfStored(live, wanted);
  const ofOthers = servedVersionsOf(wanted)
    .filter((it) => isServed(live, it) && !ofStored.some(({ to }) => to === it))
    .flatMap((it) => passage(live.spec, it, wanted, it))
    .map((way) => ({ ...way, ifWritten: way.to !== preferredVersionOf(wanted) }));
  // A list may call the webhook, and the new definition may be what mends it.
  return [...ofStored, ...ofOthers].filter((way) => !hasWebhook(live.spec) || fieldsAtRisk(way).length > 0);
}

async function lossOnPassage(reader: Reader, live: Definition, way: Passage): Promise<string | undefined> {
  const loss = await unlessUnseen(reader, live, async () => {
    if (isServed(live, way.from)) return lossOfObjects(reader, live, way);
    const cause = `${way.from} is not served. First run migrateStoredVersions.`;
    return (await hasObjects(reader, live)) ? new Unseen(cause) : undefined;
  });
  if (!(loss instanceof Unseen)) return loss && `${loss}. No backup can bring that back.`;
  const fields = fieldsAtRisk(way);
  if (fields.length === 0) return undefined;
  return `${way.to} lacks ${listSome(fields, 3)}, and whether an object would lose that is not known: ${loss.cause}`;
}

/** A digest of what `schema` keeps of an object, whatever its version. */
function contentDigest({ apiVersion: _, metadata: __, ...body }: KubeObject, schema: Schema): string {
  const kept = prunedFields(body, schema).reduce((rest, it) => withValue(rest, parsePointer(it), undefined), body);
  return createHash('sha1').update(JSON.stringify(kept)).digest('base64');
}

/** The objects that the webhook gives another content in `other` than they would have without it. */
async function convertedObjects(reader: Reader, live: Definition, other: string): Promise<string[]> {
  const [type, schema] = [servedTypeOf(live), schemaOf(live.spec, other) ?? {}];
  const keyOf = ({ metadata }: KubeObject): string => `${metadata.uid} ${metadata.generation}`;
  const plain = new Map(await reader.list(type, {}, (it) => [keyOf(it), contentDigest(it, schema)] as const));
  return reader.list({ ...type, version: other }, {}, (it) =>
    plain.has(keyOf(it)) && plain.get(keyOf(it)) !== contentDigest(it, schema) ? describe(refOf(type, it)) : undefined,
  );
}

async function lossOfWebhook(reader: Reader, live: Definition, wanted: DefinitionSpec): Promise<string | undefined> {
  const versions = new Set([
    ...(live.status?.storedVersions ?? []),
    ...servedVersionsOf(wanted),
    storageVersionOf(wanted) ?? '',
  ]);
  if (!hasWebhook(live.spec) || hasWebhook(wanted) || versions.size < 2) return undefined;
  const removed = 'its conversion webhook would be removed';
  const exist = await unlessUnseen(reader, live, () => hasObjects(reader, live));
  if (exist instanceof Unseen) return `${removed}, and whether an object needs it is not known: ${exist.cause}`;
  if (!exist) return undefined;
  for (const other of [...versions].filter((it) => isServed(live, it) && it !== servedTypeOf(live).version)) {
    const converted = await unlessUnseen(reader, live, () => convertedObjects(reader, live, other));
    // The objects can be read as they are stored, and fit the schemas. A webhook that is down converts none of them.
    if (converted instanceof Unseen) return undefined;
    if (converted.length > 0)
      return `${removed}, and it converts ${listSome(converted, 3)} to and from ${other}. Keep it while that version is in use.`;
  }
  return undefined;
}

/** What the objects would lose by this definition, or why that is not known. */
export async function lossInRedefinition(
  reader: Reader,
  live: Definition,
  wanted: DefinitionSpec,
): Promise<string | undefined> {
  for (const way of newPassages(live, wanted)) {
    const loss = await lossOnPassage(reader, live, way);
    if (loss) return loss;
  }
  return lossOfWebhook(reader, live, wanted);
}
