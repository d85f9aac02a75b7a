// The parts that the plan's schema is made of. Each checks a value, explains a mistake and carries its JSON Schema.
import * as v from 'valibot';
import { DURATION_PATTERN, parseDuration } from './duration.ts';
import * as names from './names.ts';
import { parseSelector, type Selector } from './selector.ts';
import { suggest } from './text.ts';
import { Ambiguous, isMapping, type Path } from './yaml.ts';

export type Field<T> = v.GenericSchema<unknown, T>;
export type Infer<Schema extends v.GenericSchema> = v.InferOutput<Schema>;

export interface Problem {
  path: Path;
  message: string;
}

type Json = Record<string, unknown>;

function mismatch(expected: string, value: unknown): string {
  if (value === null) return `must be ${expected}, but has no value`;
  if (Array.isArray(value)) return `must be ${expected}, not a list`;
  if (isMapping(value)) return `must be ${expected}, not a map`;
  return `must be ${expected}, not ${JSON.stringify(value instanceof Ambiguous ? value.written : value)}`;
}

const UNQUOTE = '. Remove the quotes';

const at = (key: string): [v.UnknownPathItem] => [{ type: 'unknown', origin: 'key', input: {}, key, value: key }];

/** Runs the check of one key of a map, so that a mistake is reported at that key. */
type Attempt = (key: string, part: () => void) => void;
type Read<T> = (input: unknown) => T;

/** A value that `read` converts, or rejects with a SyntaxError. */
export function field<T>(json: Json, read: (input: unknown, attempt: Attempt) => T): Field<T> {
  return v.pipe(
    v.unknown(),
    v.metadata(json),
    v.rawTransform(({ dataset, addIssue }) => {
      const attempt = <R>(key: string | undefined, part: () => R): R => {
        try {
          return part();
        } catch (error) {
          if (!(error instanceof SyntaxError)) throw error;
          addIssue({ message: error.message, path: key === undefined ? undefined : at(key) });
          return undefined as R;
        }
      };
      return attempt(undefined, () => read(dataset.value, attempt));
    }),
  );
}

export function readText(input: unknown): string {
  if (typeof input === 'string') return input;
  if (typeof input === 'number' || typeof input === 'boolean') return String(input);
  if (!(input instanceof Ambiguous)) throw new SyntaxError(mismatch('text', input));
  const { written, reading } = input;
  throw new SyntaxError(`${written} is ambiguous: without quotes, YAML reads it as ${reading}. Write "${written}"`);
}

function nonEmpty(value: string): string {
  if (value.trim() === '') throw new SyntaxError('must not be empty');
  return value;
}

export function text(parse: (value: string) => string = nonEmpty, json: Json = { minLength: 1 }): Field<string> {
  return field({ type: ['string', 'number'], ...json }, (input) => parse(readText(input)));
}

export function readBoolean(input: unknown): boolean | undefined {
  const value = input instanceof Ambiguous ? input.reading : input;
  return typeof value === 'boolean' ? value : undefined;
}

export const boolean = field({ type: 'boolean' }, (input) => {
  const value = readBoolean(input);
  if (value !== undefined) return value;
  throw new SyntaxError(mismatch('true or false', input) + (input === 'true' || input === 'false' ? UNQUOTE : ''));
});

export const count = field({ type: 'integer', minimum: 0 }, (input) => {
  if (typeof input === 'number' && Number.isSafeInteger(input) && input >= 0) return input;
  const quoted = typeof input === 'string' && /^\d+$/.test(input);
  throw new SyntaxError(mismatch('a whole number, 0 or more', input) + (quoted ? UNQUOTE : ''));
});

export function oneOf<const T extends string>(options: readonly T[]): Field<T> {
  return field({ enum: options }, (input) => {
    const word = readText(input);
    if (options.includes(word as T)) return word as T;
    throw new SyntaxError(`${JSON.stringify(word)} is not known. ${suggest(word, options)}`);
  });
}

export function list<T>(item: Field<T>, { mayBeEmpty = false } = {}): Field<T[]> {
  const items = v.array(item, ({ input }) => mismatch('a list, as in [a, b]', input));
  return mayBeEmpty ? items : v.pipe(items, v.minLength(1, 'must not be an empty list'));
}

// Not valibot's record, which drops keys such as "prototype" in silence: that would widen a selector.
function readMap<T>(
  input: unknown,
  attempt: Attempt,
  key: (text: string) => string,
  value: Read<T>,
): Record<string, T> {
  if (!isMapping(input)) throw new SyntaxError(mismatch('a map', input));
  const entries: [string, T][] = [];
  for (const [name, content] of Object.entries(input)) attempt(name, () => entries.push([key(name), value(content)]));
  return Object.fromEntries(entries);
}

export function map<T>(key: (text: string) => string, value: Read<T>, valueJson: Json): Field<Record<string, T>> {
  return field({ type: 'object', minProperties: 1, additionalProperties: valueJson }, (input, attempt) => {
    if (isMapping(input) && Object.keys(input).length === 0) throw new SyntaxError('must not be empty');
    return readMap(input, attempt, key, value);
  });
}

/** A map with these keys and no others, besides those that `ignored` matches. */
export function object<const Entries extends v.ObjectEntries>(
  entries: Entries,
  ignored?: RegExp,
): Field<v.InferOutput<v.ObjectSchema<Entries, undefined>>> {
  const known = Object.keys(entries);
  const unknownAmong = (suspect: (key: string) => boolean) =>
    v.rawCheck<Json>(({ dataset, addIssue }) => {
      for (const key of isMapping(dataset.value) ? Object.keys(dataset.value).filter(suspect) : []) {
        addIssue({ message: `is not a known field. ${suggest(key, known)}`, path: at(key) });
      }
    });
  return v.pipe(
    v.custom<Json>(isMapping, ({ input }) => mismatch('a map', input)),
    // valibot would drop these in silence.
    unknownAmong((key) => ['__proto__', 'prototype', 'constructor'].includes(key)),
    v.looseObject(entries, 'is missing') as unknown as v.GenericSchema<Json>,
    v.metadata({ additionalProperties: false, ...(ignored && { patternProperties: { [ignored.source]: {} } }) }),
    unknownAmong((key) => !known.includes(key) && !ignored?.test(key)),
  ) as unknown as Field<v.InferOutput<v.ObjectSchema<Entries, undefined>>>;
}

export function required<T>(schema: Field<T>, description: string): Field<T> {
  return v.pipe(schema, v.description(description));
}

export function optional<T>(schema: Field<T>, description: string): v.OptionalSchema<Field<T>, undefined> {
  return v.optional(required(schema, description));
}

export const namespaceName = text(names.parseNamespace, { pattern: names.DNS_LABEL.source });
export const releaseName = text(names.parseReleaseName, { pattern: names.DNS_SUBDOMAIN.source });
export const identifier = text(names.parseIdentifier, { pattern: names.IDENTIFIER.source });
export const OBJECT_NAME_JSON = { type: ['string', 'number'], pattern: '^[^/%*]+$' };
export const objectName = text(names.parseObjectName, OBJECT_NAME_JSON);

/** Kept as it is written; `parseDuration` gives its length. */
export const duration = text(
  (value) => {
    parseDuration(value);
    return value;
  },
  { pattern: DURATION_PATTERN, maximum: 0 },
);

export const LABEL_VALUE_JSON = { type: ['string', 'number', 'boolean'], pattern: names.LABEL_VALUE.source };
export const readLabelValue = (input: unknown): string => names.parseLabelValue(readText(input));

export const selector = field<Selector>(
  { type: ['string', 'object'], minLength: 1, minProperties: 1, additionalProperties: LABEL_VALUE_JSON },
  (input, attempt) => {
    if (typeof input !== 'string' && !isMapping(input))
      throw new SyntaxError(mismatch('text or a map of labels', input));
    if (typeof input === 'string' || Object.keys(input).length === 0) {
      parseSelector(input as Selector);
      return input as Selector;
    }
    if (isMapping(input.matchLabels) || Array.isArray(input.matchExpressions)) {
      throw new SyntaxError(
        'takes the labels themselves, or text such as "tier in (a,b)", with no matchLabels or matchExpressions',
      );
    }
    return readMap(input, attempt, names.parseLabelKey, readLabelValue);
  },
);

/** Checks a value, and gives either the result or every problem. */
export function check<T>(schema: Field<T>, input: unknown): { value?: T; problems: Problem[] } {
  const result = v.safeParse(schema, input);
  if (result.success) return { value: result.output, problems: [] };
  const pathOf = (issue: v.BaseIssue<unknown>): Path => issue.path?.map(({ key }) => key as string | number) ?? [];
  return { problems: result.issues.map((issue) => ({ path: pathOf(issue), message: issue.message })) };
}
