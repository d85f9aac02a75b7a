// What a release record holds. It holds secrets too, so no error quotes it.
import * as v from 'valibot';
import { readVersion } from '../util/version.ts';
import { type Manifest, readManifest } from './record.ts';
import { chartFilesIn, chartVersionIn, documentsIn, fieldsIn } from './record-bytes.ts';

const infoSchema = v.object({
  info: v.nullish(v.object({ description: v.optional(v.string(), ''), first_deployed: v.nullish(v.string()) }), {}),
});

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
const hooksSchema = v.object({ hooks: v.nullish(v.array(hookSchema), []) });

/** `data` is in base64. An empty file has none. */
const filesSchema = v.array(v.object({ name: v.string(), data: v.nullish(v.string()) }));

export type Hook = v.InferOutput<typeof hookSchema>;
export type ChartFile = v.InferOutput<typeof filesSchema>[number];

export interface Info {
  description: string;
  /** When the release was installed, by Helm's clock. Upgrades and rollbacks keep it, so it tells one install from another. */
  firstDeployed?: string;
  /** The description says that it failed, or was never finished. A success may have any, since the user can give one. */
  unsuccessful: boolean;
  isFailedRollback: boolean;
}

/** Each member decodes its own part when it is called. */
export interface Content {
  info(): Info;
  /** Which objects the revision has. */
  manifest(): Manifest;
  /** The text of each document of the manifest. */
  documents(): string[];
  hooks(): Hook[];
  /** The top chart's. */
  chartVersion(): string;
  /** The top chart's, other than its templates and values. */
  files(): ChartFile[];
}

const UNSUCCESSFUL = /^((Upgrade|Release) ".*" failed: |Preparing upgrade$|Initial install underway$)/;
const FAILED_ROLLBACK = /^Rollback ".*" failed: /;

function parse<S extends v.GenericSchema>(schema: S, value: unknown): v.InferOutput<S> {
  const { success, output } = v.safeParse(schema, value);
  if (!success) throw new SyntaxError('it is not a Helm release');
  return output;
}

function infoIn(encoded: string): Info {
  const { description, first_deployed } = parse(infoSchema, fieldsIn(encoded, ['info'])).info;
  return {
    description,
    firstDeployed: first_deployed || undefined,
    unsuccessful: UNSUCCESSFUL.test(description),
    isFailedRollback: FAILED_ROLLBACK.test(description),
  };
}

function versionIn(encoded: string): string {
  const written = chartVersionIn(encoded);
  const version = typeof written === 'string' && readVersion(written);
  if (!version) throw new SyntaxError('it has no chart version');
  return version;
}

/** `encoded` is Helm's own base64 text. `damaged` makes the error for a part that cannot be decoded. */
export function contentOf(encoded: string, damaged: (cause: unknown) => Error): Content {
  const part =
    <T>(decode: (encoded: string) => T) =>
    (): T => {
      try {
        return decode(encoded);
      } catch (error) {
        throw damaged(error);
      }
    };
  return {
    info: part(infoIn),
    manifest: part(readManifest),
    documents: part((it) => [...documentsIn(it)]),
    hooks: part((it) => parse(hooksSchema, fieldsIn(it, ['hooks'])).hooks),
    chartVersion: part(versionIn),
    files: part((it) => parse(filesSchema, chartFilesIn(it))),
  };
}
