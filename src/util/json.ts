// JSON whose integers may be beyond JavaScript's numbers, as Kubernetes' 64-bit ones are.
import { parse, stringify } from 'lossless-json';
import { escaped } from './text.ts';

export function hasInexactNumber(value: unknown): boolean {
  if (typeof value === 'number') return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return typeof value === 'object' && value !== null && Object.values(value).some(hasInexactNumber);
}

const readNumber = (text: string): number | bigint =>
  /^-?\d+$/.test(text) && !Number.isSafeInteger(Number(text)) ? BigInt(text) : Number(text);

/** The exact parser needs some thirty bytes of memory for each character of a string, so it reads only what needs it. */
export function parseExactly<T>(text: string): T {
  const value: T = JSON.parse(text);
  return hasInexactNumber(value) ? (parse(text, null, readNumber) as T) : value;
}

export const stringifyExactly = (value: object): string => stringify(value) as string;

/** YAML forbids these characters, or takes them for line breaks, where JSON has them as they are. */
const NOT_PLAIN_IN_YAML = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;

/** JSON that a YAML parser reads as the same value. */
export const readableAsYaml = (json: string): string => json.replace(NOT_PLAIN_IN_YAML, escaped);
