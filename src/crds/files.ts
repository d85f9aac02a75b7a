// Finds the CRDs in a set of files.

import { brotliDecompressSync, gunzipSync } from 'node:zlib';
import * as v from 'valibot';
import { manifestsIn } from '../helm/manifest.ts';
import { groupOf } from '../kube/objects.ts';
import type { Definition } from '../resources/definition.ts';
import { pack } from '../state/store.ts';
import { codeOf, Refusal } from '../util/errors.ts';
import { stringifyExactly } from '../util/json.ts';
import { DNS_SUBDOMAIN } from '../util/names.ts';
import { isMapping } from '../util/yaml.ts';

export interface File {
  name: string;
  read(): Promise<Buffer>;
}

interface Found {
  /** Each CRD as gzipped JSON, by name. */
  definitions: Map<string, { packed: Buffer; file: string }>;
  /** The objects that are no CRDs. */
  others: string[];
}

/** For all of a step's files together, once unpacked. The largest real sets have half of this. */
export const MAX_BYTES = 10 * 1024 * 1024;
const TOO_LARGE = "it takes the step's files over the limit of 10 MiB, unpacked. Split them over several steps";

const UNPACKERS = [
  { ending: '.gz', format: 'gzip', unpack: gunzipSync },
  { ending: '.br', format: 'Brotli', unpack: brotliDecompressSync },
];

function unpacked(name: string, bytes: Buffer, room: number): Buffer {
  const { format, unpack } = UNPACKERS.find(({ ending }) => name.toLowerCase().endsWith(ending)) ?? {};
  let plain: Buffer | undefined;
  try {
    // One chunk, so that nothing is copied. The part of it that stays unused costs no memory.
    plain = unpack ? unpack(bytes, { maxOutputLength: room + 1, chunkSize: room + 64 }) : bytes;
  } catch (error) {
    if (codeOf(error) !== 'ERR_BUFFER_TOO_LARGE') throw new SyntaxError(`it is not valid ${format}`);
  }
  if (!plain || plain.length > room) throw new SyntaxError(TOO_LARGE);
  return plain;
}

/** What chartsweep itself relies on. The API server judges the rest. */
function checked(object: Record<string, unknown>): Definition {
  const strings = v.nullish(v.record(v.string(), v.string()));
  const shape = v.object({
    apiVersion: v.literal('apiextensions.k8s.io/v1'),
    metadata: v.object({ name: v.pipe(v.string(), v.regex(DNS_SUBDOMAIN)), labels: strings, annotations: strings }),
    spec: v.object({
      group: v.string(),
      scope: v.picklist(['Namespaced', 'Cluster']),
      names: v.object({ kind: v.string(), plural: v.string() }),
      versions: v.array(v.object({ name: v.string() })),
    }),
  });
  const [issue] = v.safeParse(shape, object, { abortEarly: true }).issues ?? [];
  if (!issue) return object as unknown as Definition;
  const { name = 'with no name' } = isMapping(object.metadata) ? object.metadata : {};
  const flaw = issue.input === undefined ? 'is missing' : `must be ${issue.expected}, not ${issue.received}`;
  throw new SyntaxError(`in the CRD ${name}, ${v.getDotPath(issue)} ${flaw}`);
}

function add(found: Found, file: string, object: unknown): void {
  if (!isMapping(object) || typeof object.kind !== 'string') {
    throw new SyntaxError('one of its documents is not a Kubernetes object, since it has no kind');
  }
  if (Array.isArray(object.items)) {
    const type = { apiVersion: object.apiVersion, kind: object.kind.replace(/List$/, '') || undefined };
    for (const item of object.items) add(found, file, isMapping(item) ? { ...type, ...item } : item);
    return;
  }
  const isOtherGroup = typeof object.apiVersion === 'string' && groupOf(object.apiVersion) !== 'apiextensions.k8s.io';
  if (object.kind !== 'CustomResourceDefinition' || isOtherGroup) {
    found.others.push(`a ${object.kind} in ${file}`);
    return;
  }
  const { metadata, spec } = checked(object);
  const { name, labels, annotations } = metadata;
  const packed = pack(
    stringifyExactly({ metadata: { name, labels: labels ?? undefined, annotations: annotations ?? undefined }, spec }),
  );
  const earlier = found.definitions.get(name);
  if (earlier && !earlier.packed.equals(packed))
    throw new SyntaxError(`${earlier.file} has another definition of ${name}`);
  found.definitions.set(name, { packed, file });
}

export async function findDefinitions(files: File[]): Promise<Found> {
  const found: Found = { definitions: new Map(), others: [] };
  let room = MAX_BYTES;
  for (const { name, read } of files) {
    try {
      const bytes = unpacked(name, await read(), room);
      room -= bytes.length;
      for (const object of manifestsIn(bytes)) add(found, name, object);
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      throw new Refusal('bad-file', `${name} cannot be used: ${error.message}.`);
    }
  }
  return found;
}
