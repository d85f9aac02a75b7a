// How the server stores a CustomResourceDefinition. The writes need this; the rest is in src/crds.

import { createHash } from 'node:crypto';
import type { KubeObject } from '../kube/objects.ts';
import { isMapping } from '../util/yaml.ts';

export interface Schema {
  type?: string;
  default?: unknown;
  nullable?: boolean;
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  items?: Schema;
  'x-kubernetes-preserve-unknown-fields'?: boolean;
  'x-kubernetes-embedded-resource'?: boolean;
}

interface Version {
  name: string;
  served?: boolean;
  storage?: boolean;
  schema?: { openAPIV3Schema?: Schema };
  subresources?: { scale?: object };
}

export interface DefinitionSpec {
  group: string;
  scope: string;
  names: { kind: string; plural: string };
  versions: Version[];
  conversion?: { strategy?: string; webhook?: object };
  preserveUnknownFields?: boolean;
}

interface DefinitionStatus {
  storedVersions?: string[];
  /** Only in a preflight, after a migration: the objects' managedFields would name no version but these. */
  preflightedMigration?: { kept: string[] };
}

export type Definition = KubeObject<DefinitionSpec, DefinitionStatus> & { spec: DefinitionSpec };

export const CA_BUNDLE = ['conversion', 'webhook', 'clientConfig', 'caBundle'];

/** Their values are users' data, not a part of the schema. */
const DATA = new Set(['default', 'example', 'enum']);
/** Their keys are users' names. */
const NAMED = new Set(['properties', 'patternProperties', 'definitions', 'dependencies']);
/** For these, 0 or false is not the same as absent. */
const ZERO_COUNTS = /^(m(in|ax)[a-zA-Z]+|multipleOf|additionalProperties|additionalItems|default|example)$/;

function isLeftOut(key: string, value: unknown): boolean {
  if (value === null || value === undefined) return true;
  if (ZERO_COUNTS.test(key)) return false;
  return Array.isArray(value) || NAMED.has(key) ? Object.keys(value).length === 0 : !value;
}

/** A value with its keys in order, and without the empty fields that the server does not store. */
function stored(value: unknown, part: 'schema' | 'names' | 'data' = 'schema'): unknown {
  if (typeof value === 'bigint') return Number(value);
  if (Array.isArray(value)) return value.map((item) => stored(item, part));
  if (!isMapping(value)) return value;
  const partAt = (key: string): typeof part => {
    if (part !== 'schema') return part === 'names' ? 'schema' : part;
    return DATA.has(key) ? 'data' : NAMED.has(key) ? 'names' : part;
  };
  const keys = Object.keys(value).filter((key) => part !== 'schema' || !isLeftOut(key, value[key]));
  return Object.fromEntries(keys.sort().map((key) => [key, stored(value[key], partAt(key))]));
}

export const asStored = (spec: DefinitionSpec): DefinitionSpec => stored(spec) as DefinitionSpec;

/** Two specs with the same digest mean the same to the server, provided that both have its defaults. */
export const digestOf = (spec: DefinitionSpec): string =>
  createHash('sha256')
    .update(JSON.stringify(stored(spec)))
    .digest('base64');

/** A spec without its schemas, which are nearly all of its size. */
export const outlineOf = (spec: DefinitionSpec): DefinitionSpec => ({
  ...spec,
  versions: spec.versions.map(({ name, served, storage }) => ({ name, served, storage })),
});

export const storageVersionOf = ({ versions }: DefinitionSpec): string | undefined =>
  versions.find(({ storage }) => storage)?.name;
