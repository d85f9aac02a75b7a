// Has the server judge an object by a schema that it does not have yet. It checks a CRD's defaults against that CRD's
// own schema, so the object is sent as a default, in a dry run of the CRD.
import type { Rendered } from '../helm/manifest.ts';
import { builtIn, CRDS } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import type { KubeObject } from '../kube/objects.ts';
import { ApiError, causesOf } from '../kube/status.ts';
import type { Definition, Schema } from '../resources/definition.ts';
import { redact } from '../util/redact.ts';
import { listSome } from '../util/text.ts';
import { isMapping } from '../util/yaml.ts';
import { changedFields, isWithin } from './fields.ts';
import { merge } from './merge.ts';
import { create } from './requests.ts';
import { asStored } from './sent.ts';
import type { Write } from './sequence.ts';
import { type Verdict, verdictOn } from './verdict.ts';

/** Undefined unless the CRD serves that version. */
export function servedVersion(definition: KubeObject | undefined, version: string | undefined) {
  const versions = (definition as Definition | undefined)?.spec?.versions;
  return Array.isArray(versions) ? versions.find((it) => it?.name === version && it.served) : undefined;
}

/** A default is checked as it is, where an object first gets its defaults and loses its nulls and unknown fields. */
function asDecoded(value: unknown, schema: Schema | undefined, path: string, unknown: string[]): unknown {
  if (Array.isArray(value))
    return value.map((item, index) => asDecoded(item, schema?.items, `${path}[${index}]`, unknown));
  if (!isMapping(value) || !schema) return value;
  const [properties, others] = [schema.properties ?? {}, schema.additionalProperties];
  const fields = Object.keys({ ...properties, ...value }).flatMap((key) => {
    const inner = path ? `${path}.${key}` : key;
    if (schema['x-kubernetes-embedded-resource'] && ['apiVersion', 'kind', 'metadata'].includes(key))
      return [[key, value[key]]];
    const own = properties[key] ?? (isMapping(others) ? others : undefined);
    if (!own && (others || schema['x-kubernetes-preserve-unknown-fields'])) return [[key, value[key]]];
    if (!own) unknown.push(inner);
    const given = value[key] === null && own?.nullable ? null : (value[key] ?? own?.default);
    return own ? [[key, asDecoded(given, own, inner, unknown)]] : [];
  });
  return Object.fromEntries(fields);
}

const DEFAULT = /^.*?properties\[object\]\.default\.?/;

function invalid(paths: string[], causes: string[]): Verdict {
  const message = `The new schema of its CRD rejects it: ${listSome(causes, 5, '; ')}.`;
  return {
    rejections: paths.length > 0 ? [{ reason: 'invalid', message, fields: paths.map((path) => ({ path })) }] : [],
  };
}

export async function tryBySchema(reader: Reader, write: Write, definition: Definition): Promise<Verdict> {
  const { type, before, next, how, verb, found } = write;
  const live = verb === 'update' ? found.live : undefined;
  const written = asStored((live ? merge(live, before, next, !how.serverSide) : next) as Rendered);
  const object = { ...written, apiVersion: next.apiVersion, kind: next.kind, metadata: { name: next.metadata.name } };
  const root = servedVersion(definition, type.version)?.schema?.openAPIV3Schema;
  if (!root) return { rejections: [], unchecked: 'Its CRD is yet to be written, and its schema is not known.' };
  const schema = { ...root, 'x-kubernetes-embedded-resource': true };
  const unknown: string[] = [];
  asDecoded(asStored(next), schema, '', unknown);
  if (how.serverSide && unknown.length > 0)
    return invalid(
      unknown,
      unknown.map((path) => `${path} is not declared`),
    );

  const openAPIV3Schema = {
    type: 'object',
    properties: { object: { ...schema, default: asDecoded(object, schema, '', []) } },
  };
  const { group, names, scope } = definition.spec;
  const { name, labels, annotations } = definition.metadata;
  const body = {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name, labels, annotations },
    spec: {
      group,
      names,
      scope,
      versions: [{ name: type.version, served: true, storage: true, schema: { openAPIV3Schema } }],
    },
  } as Rendered;
  const answer = await create({ reader, address: { type: builtIn(CRDS), name }, manager: 'helm', body });
  if (!(answer instanceof ApiError) || answer.details.said?.reason === 'AlreadyExists') return { rejections: [] };
  const causes = causesOf(answer).flatMap(({ field = '', message }) =>
    DEFAULT.test(field) ? { path: field.replace(DEFAULT, ''), message } : [],
  );
  if (causes.length === 0) {
    const { unchecked, rejections } = verdictOn(answer, body);
    return {
      rejections: [],
      unchecked: `Its CRD is yet to be written, and cannot be tried. ${unchecked ?? rejections[0]?.message}`,
    };
  }
  // The server lets an update keep an invalid value that it does not change.
  const changes = live && changedFields(live, before, next);
  const counted = causes.filter(
    ({ path }) => changes?.some((it) => !path || isWithin(it.path, path) || isWithin(path, it.path)) ?? true,
  );
  return invalid(
    counted.map(({ path }) => path),
    counted.map(({ path, message }) => `${redact(path)}: ${redact(message)}`),
  );
}
