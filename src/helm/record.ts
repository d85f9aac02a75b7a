// The one decoder of Helm's release records. They hold secrets, so no error quotes them.
import { gunzipSync } from 'node:zlib';
import * as v from 'valibot';
import { codeOf, messageOf } from '../util/errors.ts';
import { readVersion } from '../util/version.ts';
import {
  documentsIn,
  type Manifest,
  type ManifestEntry,
  objectsIn,
  outlineOf,
  type Rendered,
  readManifest,
  skimManifest,
} from './manifest.ts';

/** Helm's storage holds 1 MiB packed, and real charts pack about tenfold. */
export const MAX_RECORD_BYTES = 16 * 1024 * 1024;
/** Parsed, an empty map takes twenty times the memory of its text. */
const MAX_BRACKETS = 1_000_000;

const hookSchema = v.object({
  kind: v.optional(v.string()),
  name: v.optional(v.string()),
  events: v.nullish(v.array(v.string()), []),
  manifest: v.optional(v.string(), ''),
  /** Helm's `phase` is `Running`, `Succeeded`, `Failed`, `Unknown` or empty. A rollback copies it from its target. */
  last_run: v.nullish(
    v.object({ phase: v.nullish(v.string()), started_at: v.nullish(v.string()), completed_at: v.nullish(v.string()) }),
  ),
});

/** `data` is in base64. An empty file has none. */
const fileSchema = v.object({ name: v.string(), data: v.nullish(v.string()) });

/** Whatever is not named here, such as the chart's templates and values, is dropped as soon as it is parsed. */
const recordSchema = v.object({
  name: v.optional(v.string()),
  namespace: v.optional(v.string()),
  apply_method: v.nullish(v.string()),
  info: v.nullish(v.object({ description: v.optional(v.string(), ''), first_deployed: v.nullish(v.string()) }), {}),
  chart: v.nullish(
    v.object({
      metadata: v.nullish(v.object({ version: v.optional(v.string()) })),
      files: v.nullish(v.array(fileSchema)),
    }),
  ),
  hooks: v.nullish(v.array(hookSchema), []),
  manifest: v.optional(v.string()),
});

const templatesSchema = v.object({ chart: v.object({ templates: v.array(fileSchema) }) });

type Decoded = v.InferOutput<typeof recordSchema>;
export type Hook = v.InferOutput<typeof hookSchema>;
export type ChartFile = v.InferOutput<typeof fileSchema>;

interface Info {
  description: string;
  /** When the release was installed, by Helm's clock. Upgrades and rollbacks keep it, so it tells one install from another. */
  firstDeployed?: string;
  /** The description says that it failed, or was never finished. A success may have any, since the user can give one. */
  unsuccessful: boolean;
  isFailedRollback: boolean;
}

/** What a record holds. It is decoded at the first call of any member. */
export interface Content {
  /** The release's, which need not be the record's. */
  namespace(): string | undefined;
  info(): Info;
  /** Whether Helm applied the revision on the server's side, or on the client's, as Helm 3 always does. */
  applyMethod(): 'ssa' | 'csa';
  /** Which objects the revision has. See `readManifest`. */
  manifest(names?: string[]): Manifest;
  /** The same, quickly. See `skimManifest`. */
  skim(): ManifestEntry[];
  /** See `outlineOf`. */
  outline(): string;
  /** The text of each document of the manifest. */
  documents(): string[];
  /** The manifest's whole objects. `filter` saves parsing the documents that cannot matter. */
  objects(filter?: (document: string) => boolean): Rendered[];
  hooks(): Hook[];
  /** The top chart's. */
  chartVersion(): string;
  /** The top chart's, other than its templates and values. */
  files(): ChartFile[];
  /** The top chart's. They are large and seldom needed, so each call decodes the record again. */
  templates(): ChartFile[];
}

function unpack(encoded: string): string {
  const packed = Buffer.from(encoded, 'base64');
  // Helm 3.0 also reads records that were never compressed.
  if (packed[0] !== 0x1f) return packed.toString();
  try {
    return gunzipSync(packed, { maxOutputLength: MAX_RECORD_BYTES }).toString();
  } catch (error) {
    const tooLarge = codeOf(error) === 'ERR_BUFFER_TOO_LARGE';
    throw new SyntaxError(tooLarge ? 'it unpacks to more than the limit of 16 MiB' : 'it is not valid gzip');
  }
}

function parseJson(json: string): unknown {
  const bracket = /[[{]/g;
  for (let count = 1; json.length > MAX_BRACKETS && bracket.test(json); count++) {
    if (count > MAX_BRACKETS) throw new SyntaxError(`it has more than the limit of ${MAX_BRACKETS} maps and lists`);
  }
  try {
    return JSON.parse(json);
  } catch {
    throw new SyntaxError('it is not valid JSON');
  }
}

function decode(encoded: string): Decoded {
  const { success, output } = v.safeParse(recordSchema, parseJson(unpack(encoded)));
  if (!success) throw new SyntaxError('it is not a Helm release');
  return output;
}

function manifestOf({ name, manifest }: Decoded): string {
  // Helm leaves the field out when a chart renders nothing.
  if (manifest === undefined && name === undefined) throw new SyntaxError('it is not a Helm release');
  return manifest ?? '';
}

const infoOf = ({ info: { description, first_deployed } }: Decoded): Info => ({
  description,
  firstDeployed: first_deployed || undefined,
  unsuccessful: /^((Upgrade|Release) ".*" failed: |Preparing upgrade$|Initial install underway$)/.test(description),
  isFailedRollback: /^Rollback ".*" failed: /.test(description),
});

function versionOf({ chart }: Decoded): string {
  const version = readVersion(chart?.metadata?.version ?? '');
  if (!version) throw new SyntaxError('it has no chart version');
  return version;
}

/** `encoded` is Helm's own base64 text. `damaged` makes the error for a record that cannot be decoded. */
export function decodeRecord(encoded: string, damaged = (cause: string): Error => new SyntaxError(cause)): Content {
  let decoded: Decoded | undefined;
  const part =
    <T>(read: (record: Decoded) => T) =>
    (): T => {
      try {
        decoded ??= decode(encoded);
        return read(decoded);
      } catch (error) {
        throw damaged(messageOf(error));
      }
    };
  const documents = part((it) => documentsIn(manifestOf(it)));
  return {
    namespace: part((it) => it.namespace),
    info: part(infoOf),
    applyMethod: part((it) => (it.apply_method === 'ssa' ? 'ssa' : 'csa')),
    manifest: (names) => part((it) => readManifest(manifestOf(it), names))(),
    skim: part((it) => skimManifest(manifestOf(it))),
    outline: part((it) => outlineOf(manifestOf(it))),
    documents,
    objects: (filter = () => true) => documents().filter(filter).flatMap(objectsIn),
    hooks: part((it) => it.hooks),
    chartVersion: part(versionOf),
    files: part((it) => it.chart?.files ?? []),
    templates: part(() => {
      const { success, output } = v.safeParse(templatesSchema, parseJson(unpack(encoded)));
      return success ? output.chart.templates : [];
    }),
  };
}
