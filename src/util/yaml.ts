// The strict YAML reader for plans, which explains mistakes and finds where they are.
import * as yaml from 'js-yaml';

export type Path = (string | number)[];

export interface Place {
  line: number;
  column: number;
}

/** An unquoted word that Helm would not pass on as it is written, such as `1.10` or `yes`. */
export class Ambiguous {
  constructor(
    readonly written: string,
    readonly reading: number | boolean,
  ) {}
}

export class YamlError extends Error {
  constructor(
    message: string,
    readonly place?: Place,
  ) {
    super(message);
  }
}

const MAX_DEPTH = 20;
const MAX_ALIASES = 1000;
export const MAX_VALUES = 20_000;
const MOST_REPAIRS = 200;
/** Each repair parses the text again, so a long text gets fewer. */
const MOST_CHARACTERS_PARSED = 2_000_000;
export const INDENT = ' '.repeat(64);

function keepingSpelling(tag: yaml.ScalarTagDefinition<number | boolean>): yaml.ScalarTagDefinition {
  return yaml.defineScalarTag<unknown>(tag.tagName, {
    ...tag,
    resolve(source, explicit, name) {
      const value = tag.resolve(source, explicit, name);
      return value === yaml.NOT_RESOLVED || String(value) === source ? value : new Ambiguous(source, value);
    },
  });
}

const asKey = (key: unknown): unknown => (key instanceof Ambiguous ? key.written : key);

const SCHEMA = yaml.CORE_SCHEMA.withTags(
  yaml.mergeTag,
  [yaml.boolYaml11Tag, yaml.intCoreTag, yaml.floatCoreTag].map(keepingSpelling),
  yaml.defineMappingTag(yaml.mapTag.tagName, {
    ...yaml.mapTag,
    addPair: (map, key, value) => yaml.mapTag.addPair(map, asKey(key), value),
    has: (map, key) => yaml.mapTag.has(map, asKey(key)),
  }),
);

const OPTIONS = { schema: SCHEMA, maxDepth: MAX_DEPTH, maxAliases: MAX_ALIASES, maxTotalMergeKeys: MAX_VALUES };

export function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof Ambiguous);
}

/**
 * Counts the marks that can start a value, wherever they stand. It is asked before parsing, because the parser needs
 * hundreds of bytes for each value.
 */
export function hasMoreValuesThan(text: string, limit: number): boolean {
  const mark = /[,[{]|[-:?]\s|\n\.\.\./g;
  let marks = 0;
  while (marks <= limit && mark.test(text)) marks++;
  return marks > limit;
}

/** A few aliases can stand for billions of values, or for a cycle, so the limits apply after expansion too. */
export function checkExpansion(root: unknown, limit: { values: number; depth: number; mebibytes: number }): void {
  let [values, characters] = [0, 0];
  const visit = (value: unknown, depth: number): void => {
    if (++values > limit.values) throw new YamlError(`it expands to more than the limit of ${limit.values} values`);
    if (depth > limit.depth) throw new YamlError(`it is nested deeper than the limit of ${limit.depth} levels`);
    const written = value instanceof Ambiguous ? value.written : isMapping(value) ? Object.keys(value).join('') : value;
    characters += typeof written === 'string' ? written.length : 0;
    if (characters > limit.mebibytes * 2 ** 20)
      throw new YamlError(`it expands to more than the limit of ${limit.mebibytes} MiB of text`);
    if (Array.isArray(value) || isMapping(value)) for (const child of Object.values(value)) visit(child, depth + 1);
  };
  visit(root, 0);
}

/** Parses a text. For each error, `repair` may give a text to try instead. `effort` limits the characters parsed. */
export function parseWithRepairs<T>(
  written: string,
  parse: (text: string) => T,
  repair: (text: string, reason: string, position: number) => string | undefined,
  effort: number,
): T {
  const repairs = Math.min(MOST_REPAIRS, effort / written.length);
  let [text, first]: [string, unknown] = [written, undefined];
  for (let count = 0; ; count++) {
    try {
      return parse(text);
    } catch (error) {
      // When repairs do not help, a bracket or a quote is likely left open, and the first error is nearest to it.
      first ??= error;
      const mayRepair = error instanceof yaml.YAMLException && count < repairs;
      const repaired = mayRepair && error.mark && repair(text, error.reason, error.mark.position);
      if (!repaired || repaired === text) throw first;
      text = repaired;
    }
  }
}

/**
 * Helm and kubectl let brackets and quotes continue at any indentation, such as a `]` that is level with its key.
 * js-yaml does not, so each line that it objects to is indented. Inside brackets and quotes that changes no meaning.
 */
function withAnyIndentation<T>(written: string, parse: (text: string) => T): T {
  const indent = (text: string, reason: string, at: number): string | undefined =>
    reason === 'deficient indentation' ? text.slice(0, at) + INDENT + text.slice(at) : undefined;
  return parseWithRepairs(written, parse, indent, MOST_CHARACTERS_PARSED);
}

function explain({ reason }: yaml.YAMLException, text: string): string {
  if (reason.includes('maxDepth')) return `it is nested deeper than the limit of ${MAX_DEPTH} levels`;
  if (reason.includes('maxTotalMergeKeys')) return `it expands to more than the limit of ${MAX_VALUES} values`;
  if (reason.includes('maxAliases')) return `it has more than the limit of ${MAX_ALIASES} aliases`;
  if (/^ *```/m.test(text)) return `${reason}; remove the \`\`\` lines, which are Markdown`;
  if (/(^|[:-]) *\u00a0/m.test(text)) return `${reason}; it has a no-break space (U+00A0) where YAML needs a space`;
  if (/^\s*[\u2010-\u2015\u2022] /m.test(text)) return `${reason}; a list's items start with a plain "-"`;
  if (/(^|\s)\/[/*]/.test(text) && /^\s*\{/m.test(text))
    return `${reason}; a comment starts with "#", not "//" or "/*"`;
  if (/^[^#"'\n]*\{\{/m.test(text)) return `${reason}; "{{ }}" templates work only in the chart's values, in quotes`;
  if (/^ *\t/m.test(text) && !reason.includes('tab')) return `${reason}; YAML is indented with spaces, not tabs`;
  return reason === 'deficient indentation' ? `${reason}; a bracket or a quote before this may be left open` : reason;
}

/** Reads the one document in a text. */
export function readYaml(text: string): unknown {
  if (hasMoreValuesThan(text, MAX_VALUES)) throw new YamlError(`it has more than the limit of ${MAX_VALUES} values`);
  let documents: unknown[];
  try {
    documents = withAnyIndentation(text, (it) => yaml.loadAll(it, OPTIONS));
  } catch (error) {
    if (!(error instanceof yaml.YAMLException)) throw new YamlError('it is not valid YAML');
    const { mark } = error;
    throw new YamlError(explain(error, text), mark ? { line: mark.line + 1, column: mark.column + 1 } : undefined);
  }
  const [document, ...others] = documents.filter((content) => content !== null);
  if (document === undefined) throw new YamlError('it is empty');
  if (others.length) throw new YamlError(`it holds ${others.length + 1} YAML documents; put all the steps in one`);
  checkExpansion(document, { values: MAX_VALUES, depth: MAX_DEPTH, mebibytes: 1 });
  // In a comment it does no harm. In a value it would be written to the cluster.
  const garbled = text.includes('\ufffd') && /[^"]{0,20}\ufffd[^"]{0,20}/.exec(JSON.stringify(document));
  if (garbled) throw new YamlError(`it is not UTF-8, so "${garbled[0]}" has lost a character. Save it as UTF-8`);
  return document;
}

interface Frame {
  path: Path;
  mapping: boolean;
  count: number;
  key: string;
}

/** Keys are cut short, because a path is spelled out for each of their descendants. */
const keyOf = (path: Path): string => path.map((key) => String(key).slice(0, 320)).join('\0');

function offsetsIn(text: string, events: yaml.Event[], wanted: Set<string>): Map<string, number> {
  const offsets = new Map<string, number>();
  const frames: Frame[] = [];
  for (const event of events) {
    if (event.type === yaml.EVENT_ID.DOCUMENT) continue;
    if (event.type === yaml.EVENT_ID.POP) {
      frames.pop();
      continue;
    }
    const scalar = event.type === yaml.EVENT_ID.SCALAR;
    const parent = frames.at(-1);
    if (parent?.mapping && parent.count % 2 === 0) parent.key = scalar ? yaml.getScalarValue(text, event) : '';
    const path = parent ? [...parent.path, parent.mapping ? parent.key : parent.count] : [];
    if (parent) parent.count++;
    const offset = scalar ? event.valueStart : 'start' in event ? event.start : event.anchorStart;
    if (offset >= 0 && wanted.has(keyOf(path)) && !offsets.has(keyOf(path))) offsets.set(keyOf(path), offset);
    if ('start' in event) frames.push({ path, mapping: event.type === yaml.EVENT_ID.MAPPING, count: 0, key: '' });
  }
  return offsets;
}

/** Finds where each of these paths is written in a valid text or, failing that, its nearest ancestor. */
export function locator(written: string, paths: Path[]): (path: Path) => Place {
  const ancestors = paths.flatMap((path) => path.map((_, index) => keyOf(path.slice(0, index + 1))));
  const [text, events] = withAnyIndentation(written, (it) => [it, yaml.parseEvents(it, {})] as const);
  const offsets = offsetsIn(text, events, new Set(['', ...ancestors]));
  const offsetOf = (path: Path): number => offsets.get(keyOf(path)) ?? (path.length ? offsetOf(path.slice(0, -1)) : 0);
  return (path) => {
    const lines = text.slice(0, offsetOf(path)).split('\n');
    return { line: lines.length, column: (lines.at(-1)?.length ?? 0) + 1 };
  };
}
