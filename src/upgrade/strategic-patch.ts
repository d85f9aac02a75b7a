// The three-way strategic merge patch that Helm sends for Kubernetes' own types. The server does the merging, and its
// OpenAPI document says which lists merge by which key.

import { isDeepStrictEqual } from 'node:util';
import { groupBy } from '../kube/concurrently.ts';
import { itemsOf } from '../util/paths.ts';
import { isMapping } from '../util/yaml.ts';

interface Schema {
  $ref?: string;
  allOf?: Schema[];
  properties?: Record<string, Schema>;
  items?: Schema;
  'x-kubernetes-patch-strategy'?: string;
  'x-kubernetes-patch-merge-key'?: string;
  'x-kubernetes-group-version-kind'?: { kind: string }[];
}

export interface OpenApi {
  components: { schemas: Record<string, Schema> };
}

type Fields = Record<string, unknown>;

/** The object in the cluster, in the deployed revision, and in the next one. */
interface Three<T> {
  live: T;
  before: T;
  next: T;
}

/** Where in the object the comparison is. */
interface Place {
  schemas: OpenApi['components']['schemas'];
  schema: Schema;
  path: string;
}

/** Helm gives up before it sends anything. */
export class Unpatchable extends Error {
  constructor(
    readonly path: string,
    why: string,
  ) {
    super(`Helm cannot build its patch: ${path} ${why}.`);
  }
}

const fieldsOf = (value: unknown): Fields => (isMapping(value) ? value : {});
const isEmpty = (fields: Fields): boolean => Object.keys(fields).length === 0;
const follows = ({ schema }: Place, strategy: string): boolean =>
  Boolean(schema['x-kubernetes-patch-strategy']?.includes(strategy));

function resolve({ schemas }: Place, schema: Schema = {}): Schema {
  const reference = schema.$ref ?? schema.allOf?.[0]?.$ref;
  return reference ? (schemas[reference.slice(reference.lastIndexOf('/') + 1)] ?? {}) : schema;
}

/** Items with the same key are paired from the end, as in Kubernetes. */
function partnersIn(list: unknown[], next: unknown[], keyOf: (item: unknown) => unknown) {
  const byKey = groupBy(list, keyOf);
  const partners = next.toReversed().map((item) => byKey.get(keyOf(item))?.pop());
  return { partners: partners.reverse(), unpaired: [...byKey.values()].flat() };
}

function keyedListPatch(name: string, lists: Three<unknown[]>, key: string, place: Place): Fields {
  const { live, before, next } = lists;
  const keyOf = (item: unknown): unknown => fieldsOf(item)[key];
  if (next.some((item) => keyOf(item) === undefined)) throw new Unpatchable(place.path, `has an item with no ${key}`);
  const [inLive, inBefore] = [partnersIn(live, next, keyOf), partnersIn(before, next, keyOf)];
  const changed = next.flatMap((item, index) => {
    const three = {
      live: fieldsOf(inLive.partners[index]),
      before: fieldsOf(inBefore.partners[index]),
      next: fieldsOf(item),
    };
    const patch = mapPatch(three, { ...place, path: `${place.path}[${index}]` }, resolve(place, place.schema.items));
    if (!inLive.partners[index]) return [item];
    return isEmpty(patch) ? [] : [{ ...patch, [key]: keyOf(item) }];
  });
  const order = next.map(keyOf);
  const items = [
    ...changed.sort((a, b) => order.indexOf(keyOf(a)) - order.indexOf(keyOf(b))),
    ...inBefore.unpaired.map((item) => ({ [key]: keyOf(item), $patch: 'delete' })),
  ];
  if (items.length === 0 && isDeepStrictEqual(live.map(keyOf), order)) return {};
  return {
    [`$setElementOrder/${name}`]: order.map((it) => ({ [key]: it })),
    ...(items.length > 0 && { [name]: items }),
  };
}

function listPatch(name: string, lists: Three<unknown[]>, place: Place): Fields {
  const { live, before, next } = lists;
  const whole = isDeepStrictEqual(live, next) ? {} : { [name]: next };
  if (!follows(place, 'merge') || live.length === 0) return whole;
  const key = place.schema['x-kubernetes-patch-merge-key'];
  if (key) return keyedListPatch(name, lists, key, place);
  const dropped = before.filter((item) => !next.includes(item));
  return { ...whole, ...(dropped.length > 0 && { [`$deleteFromPrimitiveList/${name}`]: dropped }) };
}

function fieldPatch(name: string, { live, before, next }: Three<unknown>, place: Place): Fields {
  if (Array.isArray(next) && Array.isArray(live))
    return listPatch(name, { live, before: itemsOf(before), next }, place);
  if (!isMapping(next)) return isDeepStrictEqual(live, next) ? {} : { [name]: next };
  const patch = mapPatch({ live: fieldsOf(live), before: fieldsOf(before), next }, place, resolve(place, place.schema));
  if (!isMapping(live) || follows(place, 'replace')) return { [name]: next };
  return isEmpty(patch) ? {} : { [name]: patch };
}

const hasChangedWithin = ({ before, next }: Three<unknown>): boolean =>
  ((isMapping(before) && isMapping(next)) || (Array.isArray(before) && Array.isArray(next))) &&
  !isDeepStrictEqual(before, next);

function mapPatch({ live, before, next }: Three<Fields>, place: Place, { properties }: Schema): Fields {
  const patch: Fields = {};
  for (const [name, value] of Object.entries(next)) {
    const three = { live: live[name], before: before[name], next: value };
    const path = place.path ? `${place.path}.${name}` : name;
    const schema = properties?.[name];
    if (properties && !schema && hasChangedWithin(three))
      throw new Unpatchable(path, 'has changed, and is no field of this type');
    Object.assign(patch, fieldPatch(name, three, { ...place, schema: schema ?? {}, path }));
  }
  for (const name of Object.keys(before)) if (!Object.hasOwn(next, name)) patch[name] = null;
  // Of such a map's fields, only those that are named stay. That is how `rollingUpdate` goes with `type: Recreate`.
  const retained = follows(place, 'retainKeys') ? Object.keys(next).filter((name) => next[name] !== null) : [];
  const hasOthers = Object.keys(live).some((name) => !Object.hasOwn(next, name));
  return retained.length > 0 && (hasOthers || !isEmpty(patch)) ? { ...patch, $retainKeys: retained } : patch;
}

/** It sets what the cluster lacks of `next`, and removes what only `before` has. Empty when there is nothing to do. */
export function strategicPatch(objects: Three<object>, kind: string, { components: { schemas } }: OpenApi): Fields {
  const isOwn = (schema: Schema): boolean => schema['x-kubernetes-group-version-kind']?.[0]?.kind === kind;
  return mapPatch(
    objects as Three<Fields>,
    { schemas, schema: {}, path: '' },
    Object.values(schemas).find(isOwn) ?? {},
  );
}
