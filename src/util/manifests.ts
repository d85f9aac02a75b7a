// Reads a file of manifests as Helm does, one document at a time, so that only one is ever parsed in memory.
import * as yaml from 'js-yaml';
import { parseAsGo, Unreadable } from './go-yaml.ts';
import { decodeText } from './text.ts';
import { hasMoreValuesThan } from './yaml.ts';

/** The API server takes no object above 3 MiB. */
const MAX_CHARACTERS = 3 * 1024 * 1024;
const MAX_VALUES = 100_000;
const MAX_DOCUMENTS = 5000;

const SEPARATOR = /(?<=\n)(?=---(?:[ \t\n]|$))/;
const INTEGER = /^([-+]?)(0x[\da-f]+|0b[01]+|0o?[0-7]+|[1-9]\d*|0)$/i;

/** As in go-yaml: `0644` is octal, `1_000` is a number, and `12:30` is not. */
function readInteger(source: string): number | bigint | typeof yaml.NOT_RESOLVED {
  const [, sign, digits] = INTEGER.exec(source.replace(/(?<=.)_/g, '')) ?? [];
  if (!digits) return yaml.NOT_RESOLVED;
  const value = BigInt(digits.replace(/^0(?=\d)/, '0o')) * (sign === '-' ? -1n : 1n);
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

function load(text: string): unknown[] {
  const integer = yaml.defineScalarTag<unknown>(yaml.intCoreTag.tagName, { ...yaml.intCoreTag, resolve: readInteger });
  const schema = yaml.CORE_SCHEMA.withTags(yaml.mergeTag, yaml.boolYaml11Tag, integer);
  const options = { schema, json: true, maxDepth: 200, maxTotalMergeKeys: MAX_VALUES };
  try {
    return yaml.loadAll(text, options);
  } catch (error) {
    try {
      return yaml.loadAll(parseAsGo(text, true).text, options);
    } catch (again) {
      throw again instanceof Unreadable ? error : again;
    }
  }
}

/** A few aliases can stand for billions of values, or for a cycle. */
function expandsTooFar(documents: unknown[]): boolean {
  const queue = [...documents];
  let characters = 0;
  for (const value of queue) {
    if (typeof value === 'string') characters += value.length;
    for (const [key, child] of typeof value === 'object' && value ? Object.entries(value) : []) {
      characters += key.length;
      queue.push(child);
    }
    if (queue.length > MAX_VALUES || characters > MAX_CHARACTERS) return true;
  }
  return false;
}

/** The text of each document. A large file is not decoded whole, since text may take twice the memory of its bytes. */
function* documentsIn(bytes: Buffer): Generator<string> {
  for (let start = 0, end = 0; start < bytes.length; start = end) {
    end = bytes.indexOf('\n---', start) + 1 || bytes.length;
    // In UTF-16 the marker has other bytes, so such a file arrives here in one piece.
    yield* decodeText(bytes.subarray(start, end)).split(SEPARATOR);
  }
}

function valuesIn(document: string, line: number): unknown[] {
  const tooLarge = (): SyntaxError =>
    new SyntaxError(`the document at line ${line} is over the limit of 3 MiB or ${MAX_VALUES} values`);
  if (document.length > MAX_CHARACTERS || hasMoreValuesThan(document, MAX_VALUES)) throw tooLarge();
  let values: unknown[];
  try {
    values = load(document);
  } catch (error) {
    if (!(error instanceof yaml.YAMLException)) throw error;
    throw new SyntaxError(`line ${line + (error.mark?.line ?? 0)} is not valid YAML: ${error.reason}`);
  }
  if (expandsTooFar(values)) throw tooLarge();
  return values.filter((value) => value !== null && value !== undefined);
}

/** Each document that is not empty. A mistake is a SyntaxError that gives its line. */
export function* manifestsIn(bytes: Buffer): Generator<unknown> {
  let [line, count] = [1, 0];
  for (const document of documentsIn(bytes)) {
    if (++count > MAX_DOCUMENTS) throw new SyntaxError(`it has more than the limit of ${MAX_DOCUMENTS} documents`);
    yield* valuesIn(document, line);
    line += document.match(/\n/g)?.length ?? 0;
  }
}
