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
const MAX_VALUES = 100_000;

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

export function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof Ambiguous);
}

/** A few aliases can stand for billions of values, or for a cycle, so the limits apply after expansion too. */
function checkExpansion(root: unknown): void {
  let values = 0;
  const visit = (value: unknown, depth: number): void => {
    if (++values > MAX_VALUES) throw new YamlError(`it expands to more than the limit of ${MAX_VALUES} values`);
    if (depth > MAX_DEPTH) throw new YamlError(`it is nested deeper than the limit of ${MAX_DEPTH} levels`);
    if (Array.isArray(value) || isMapping(value)) for (const child of Object.values(value)) visit(child, depth + 1);
  };
  visit(root, 0);
}

function explain({ reason }: yaml.YAMLException, text: string): string {
  if (reason.includes('maxDepth')) return `it is nested deeper than the limit of ${MAX_DEPTH} levels`;
  if (reason.includes('maxAliases')) return `it has more than the limit of ${MAX_ALIASES} aliases`;
  if (/^[^#"'\n]*\{\{/m.test(text)) return `${reason}; "{{ }}" templates work only in the chart's values, in quotes`;
  return /^ *\t/m.test(text) && !reason.includes('tab') ? `${reason}; YAML is indented with spaces, not tabs` : reason;
}

/** Reads the one document in a text. */
export function readYaml(text: string): unknown {
  let documents: unknown[];
  try {
    documents = yaml.loadAll(text, { schema: SCHEMA, maxDepth: MAX_DEPTH, maxAliases: MAX_ALIASES });
  } catch (error) {
    if (!(error instanceof yaml.YAMLException)) throw new YamlError('it is not valid YAML');
    const { mark } = error;
    throw new YamlError(explain(error, text), mark ? { line: mark.line + 1, column: mark.column + 1 } : undefined);
  }
  const [document, ...others] = documents.filter((content) => content !== null);
  if (document === undefined) throw new YamlError('it is empty');
  if (others.length) throw new YamlError(`it holds ${others.length + 1} YAML documents; put all the steps in one`);
  checkExpansion(document);
  return document;
}

interface Frame {
  path: Path;
  mapping: boolean;
  count: number;
  key: string;
}

function offsetsIn(text: string): Map<string, number> {
  const offsets = new Map<string, number>();
  const frames: Frame[] = [];
  for (const event of yaml.parseEvents(text, {})) {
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
    if (offset >= 0 && !offsets.has(path.join('\0'))) offsets.set(path.join('\0'), offset);
    if ('start' in event) frames.push({ path, mapping: event.type === yaml.EVENT_ID.MAPPING, count: 0, key: '' });
  }
  return offsets;
}

/** Finds where a path is written in a valid text or, failing that, its nearest ancestor. */
export function locator(text: string): (path: Path) => Place {
  const offsets = offsetsIn(text);
  const offsetOf = (path: Path): number =>
    offsets.get(path.join('\0')) ?? (path.length ? offsetOf(path.slice(0, -1)) : 0);
  return (path) => {
    const lines = text.slice(0, offsetOf(path)).split('\n');
    return { line: lines.length, column: (lines.at(-1)?.length ?? 0) + 1 };
  };
}
