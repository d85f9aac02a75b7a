// Finds the manifest's documents in a release record without parsing the rest of it. The chart and its values are most
// of a record, and as objects they would take many times its size.
import { constants, gunzipSync } from 'node:zlib';
import { codeOf } from '../util/errors.ts';

/** Helm's storage holds 1 MiB packed, and real charts pack about tenfold. */
const MAX_UNPACKED_BYTES = 16 * 1024 * 1024;
/** The API server takes no object above 3 MiB. */
const MAX_DOCUMENT_BYTES = 3 * 1024 * 1024;
const MAX_OBJECTS = 20_000;
const PIECE_BYTES = 16_384;

const [QUOTE, BACKSLASH, COLON, COMMA, OPEN_MAP, CLOSE_MAP, OPEN_LIST, CLOSE_LIST] = Buffer.from('"\\:,{}[]');
const SEPARATOR = Buffer.from('\\n---');

const notJson = (): SyntaxError => new SyntaxError('it is not valid JSON');

export function checkObjectCount(count: number): void {
  if (count > MAX_OBJECTS) throw new SyntaxError(`its manifest has more than the limit of ${MAX_OBJECTS} objects`);
}

function unpack(encoded: string): Buffer {
  const packed = Buffer.from(encoded, 'base64');
  // Helm 3.0 also reads records that were never compressed.
  if (packed[0] !== 0x1f) return packed;
  try {
    // One chunk, so that nothing is copied. gzip ends with the size, and `maxOutputLength` holds if that is false.
    const size = Math.min(
      Math.max(packed.readUInt32LE(packed.length - 4), constants.Z_DEFAULT_CHUNK),
      MAX_UNPACKED_BYTES,
    );
    return gunzipSync(packed, { maxOutputLength: MAX_UNPACKED_BYTES, chunkSize: size + 1 });
  } catch (error) {
    const tooLarge = codeOf(error) === 'ERR_BUFFER_TOO_LARGE';
    throw new SyntaxError(tooLarge ? 'it unpacks to more than the limit of 16 MiB' : 'it is not valid gzip');
  }
}

function isEscaped(text: Buffer, at: number): boolean {
  let backslashes = 0;
  while (text[at - backslashes - 1] === BACKSLASH) backslashes++;
  return backslashes % 2 === 1;
}

function closingQuote(json: Buffer, opening: number): number {
  for (let at = json.indexOf(QUOTE as number, opening + 1); at >= 0; at = json.indexOf(QUOTE as number, at + 1)) {
    if (!isEscaped(json, at)) return at;
  }
  throw notJson();
}

/** The values of these top-level keys, as they are written. */
function valuesOf(json: Buffer, keys: string[]): Map<string, Buffer> {
  const values = new Map<string, Buffer>();
  let [depth, key, start] = [0, '', 0];
  for (let at = 0; at < json.length; at++) {
    const byte = json[at] as number;
    if (depth === 0 && byte > 0x20 && (byte !== OPEN_MAP || key !== '')) throw notJson();
    if (byte === QUOTE) {
      const end = closingQuote(json, at);
      if (depth === 1 && start === 0) key = json.toString('latin1', at + 1, Math.min(end, at + 32));
      at = end;
    } else if (depth === 1 && byte === COLON) {
      start = at + 1;
    } else if (depth === 1 && (byte === COMMA || byte === CLOSE_MAP)) {
      if (keys.includes(key)) values.set(key, json.subarray(start, at));
      start = 0;
    }
    if (byte === OPEN_MAP || byte === OPEN_LIST) depth++;
    if (byte === CLOSE_MAP || byte === CLOSE_LIST) depth--;
  }
  if (depth !== 0) throw notJson();
  return values;
}

/** What stands between a JSON string's quotes. Undefined for any other value. */
function escapedText(value: Buffer | undefined): Buffer | undefined {
  const opening = value?.findIndex((byte) => byte > 0x20) ?? -1;
  return value?.[opening] === QUOTE ? value?.subarray(opening + 1, closingQuote(value, opening)) : undefined;
}

/** Where the next line that separates documents begins, or the end. Kubernetes looks for it before it parses. */
function nextMarker(text: Buffer, from: number): number {
  for (let at = text.indexOf(SEPARATOR, from); at >= 0; at = text.indexOf(SEPARATOR, at + 1)) {
    const after = at + SEPARATOR.length;
    if (!isEscaped(text, at) && /^([ #\x80-\xff]|\\[nrtfu]|$)/.test(text.toString('latin1', after, after + 2)))
      return at + 2;
  }
  return text.length;
}

/** All are measured before any is parsed, so that a refusal is quick. */
function split(manifest: Buffer): Buffer[] {
  const documents: Buffer[] = [];
  for (let start = 0, end = 0; start < manifest.length; start = end) {
    end = nextMarker(manifest, start);
    if (end - start > MAX_DOCUMENT_BYTES) {
      throw new SyntaxError('a document of its manifest is larger than the limit of 3 MiB');
    }
    checkObjectCount(documents.push(manifest.subarray(start, end)));
  }
  return documents;
}

/** The top chart's version. */
export function chartVersionIn(encoded: string): unknown {
  const within = (json: Buffer | undefined, key: string): Buffer | undefined => json && valuesOf(json, [key]).get(key);
  const version = within(within(within(unpack(encoded), 'chart'), 'metadata'), 'version');
  try {
    return version && JSON.parse(version.toString());
  } catch {
    throw notJson();
  }
}

/** The top chart's files, other than its templates and values. */
export function chartFilesIn(encoded: string): unknown {
  const chart = valuesOf(unpack(encoded), ['chart']).get('chart');
  const files = chart && valuesOf(chart, ['files']).get('files');
  try {
    return JSON.parse(files?.toString() ?? 'null') ?? [];
  } catch {
    throw notJson();
  }
}

/** Some of a record's top-level fields. `encoded` is Helm's own base64 text. */
export function fieldsIn(encoded: string, keys: string[]): Record<string, unknown> {
  const values = [...valuesOf(unpack(encoded), keys)];
  try {
    return Object.fromEntries(values.map(([key, value]) => [key, JSON.parse(value.toString())]));
  } catch {
    throw notJson();
  }
}

/** Decodes a few lines at a time. Whole, a long document would be in memory three times over. */
function unescaped(escaped: Buffer): string {
  const pieces: string[] = [];
  for (let start = 0, end = 0; start < escaped.length; start = end) {
    end = escaped.indexOf('\\n', start + PIECE_BYTES);
    if (end < 0) end = escaped.length;
    else if (isEscaped(escaped, end)) end--;
    try {
      pieces.push(JSON.parse(`"${escaped.toString('utf8', start, end)}"`));
    } catch {
      throw notJson();
    }
  }
  return pieces.join('');
}

function* documentsOf(values: Map<string, Buffer>): Generator<string> {
  // Helm leaves the field out when a chart renders nothing.
  if (!values.has('manifest') && escapedText(values.get('name'))) return;
  const manifest = escapedText(values.get('manifest'));
  if (!manifest) throw new SyntaxError('it is not a Helm release');
  for (const document of split(manifest)) yield unescaped(document);
}

/** A record's release namespace, and the text of each document in its manifest. `encoded` is Helm's own base64 text. */
export function openRecord(encoded: string): { namespace?: string; documents: Generator<string> } {
  const values = valuesOf(unpack(encoded), ['name', 'namespace', 'manifest']);
  return { namespace: escapedText(values.get('namespace'))?.toString(), documents: documentsOf(values) };
}

export const documentsIn = (encoded: string): Generator<string> => openRecord(encoded).documents;
