import { gunzipSync } from 'node:zlib';
import { FAILSAFE_SCHEMA, loadAll, mergeTag, nullCoreTag, YAMLException } from 'js-yaml';
import { codeOf } from '../errors.ts';

/** Helm's storage holds 1 MiB packed, and real charts pack about tenfold. */
export const MAX_UNPACKED_BYTES = 16 * 1024 * 1024;

export interface ManifestEntry {
  kind: string;
  name: string;
  namespace?: string;
}

interface ManifestDocument {
  kind?: unknown;
  metadata?: { name?: unknown; namespace?: unknown; generateName?: unknown };
  items?: unknown;
}

function unpack(encoded: string): string {
  const packed = Buffer.from(encoded, 'base64');
  // Helm 3.0 also reads records that were never compressed.
  if (packed[0] !== 0x1f) return packed.toString();
  try {
    return gunzipSync(packed, { maxOutputLength: MAX_UNPACKED_BYTES }).toString();
  } catch (error) {
    const tooLarge = codeOf(error) === 'ERR_BUFFER_TOO_LARGE';
    throw new SyntaxError(tooLarge ? 'it unpacks to more than the limit of 16 MiB' : 'it is not valid gzip');
  }
}

function manifestOf(encoded: string): string {
  const json = unpack(encoded);
  let release: { name?: unknown; manifest?: unknown } | null;
  try {
    release = JSON.parse(json);
  } catch {
    throw new SyntaxError('it is not valid JSON');
  }
  // Helm leaves the field out when a chart renders nothing.
  const manifest = release?.manifest ?? (typeof release?.name === 'string' ? '' : undefined);
  if (typeof manifest !== 'string') throw new SyntaxError('it is not a Helm release');
  return manifest;
}

/** A copy that does not keep the whole manifest alive, as a slice of it would. */
const detach = (text: string): string => Buffer.from(text).toString();

function entriesOf(document: unknown, inheritedKind?: string): ManifestEntry[] {
  if (document === null || document === undefined || document === '') return [];
  const { kind = inheritedKind, metadata, items } = document as ManifestDocument;
  if (typeof kind === 'string' && kind.endsWith('List') && !metadata?.name) {
    return Array.isArray(items) ? items.flatMap((item) => entriesOf(item, kind.slice(0, -4))) : [];
  }
  const nested =
    Array.isArray(items) && !inheritedKind ? items.filter((item) => item?.kind && item.metadata?.name) : [];
  const name = metadata?.name ?? metadata?.generateName;
  if (typeof kind !== 'string' || typeof name !== 'string') {
    if (typeof document === 'object' && Object.keys(document).length === 0) return [];
    throw new SyntaxError('its manifest holds an object with no kind or no name');
  }
  const namespace =
    typeof metadata?.namespace === 'string' && metadata.namespace ? detach(metadata.namespace) : undefined;
  return [{ kind: detach(kind), name: detach(name), namespace }, ...nested.flatMap((item) => entriesOf(item, kind))];
}

/**
 * The objects in a release record's manifest. `encoded` is Helm's own base64 text.
 * Records hold secrets, so no error quotes their content.
 */
export function readManifest(encoded: string): ManifestEntry[] {
  const options = { schema: FAILSAFE_SCHEMA.withTags(nullCoreTag, mergeTag), json: true, maxAliases: 10_000 };
  // One document at a time, since the parser's working memory is many times its input.
  return manifestOf(encoded)
    .split(/^---(?=\s|$)/m)
    .flatMap((text, index) => {
      try {
        return loadAll(text, options).flatMap((document) => entriesOf(document));
      } catch (error) {
        if (error instanceof SyntaxError) throw error;
        const place = error instanceof YAMLException ? `, at line ${(error.mark?.line ?? 0) + 1}` : '';
        throw new SyntaxError(`document ${index} of its manifest is not valid YAML${place}`);
      }
    });
}
