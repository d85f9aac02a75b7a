// One document of a manifest, as the objects that Helm makes of it.
import { firstDocument, parseAsGo, Unreadable, withPlainBreaks } from '../util/go-yaml.ts';
import { type Shortened, shorten } from '../util/long-yaml.ts';
import { Fields, outline, type Value } from '../util/outline.ts';
import { hasMoreValuesThan } from '../util/yaml.ts';

export interface ManifestEntry {
  /** Empty for the core group. Undefined when the document has no `apiVersion`. */
  group?: string;
  kind: string;
  /** The `generateName`, if that is all it has. */
  name: string;
  namespace?: string;
}

interface Item {
  value: Value;
  /** What an item with no type of its own takes from its list. */
  inherited?: { apiVersion?: string; kind?: string };
}

const MAX_VALUES = 50_000;
/** Longer than any kind or name that the API server takes, but for the name of a role. */
const LONGEST_NAME = 300;

const KEYS = new Set(['apiVersion', 'kind', 'metadata', 'name', 'generateName', 'namespace', 'items']);
/** The top-level sections that say nothing of which object this is. */
const BODIES = new Set(['spec', 'data', 'binaryData', 'stringData']);
const LIKELY_BODY = new RegExp(`(?<=^|\\n)(?:${[...BODIES].join('|')}):\\s.*?(?=(?<=\\n)[^\\s#\\]}]|$)`, 'gs');

/** A copy that does not keep the whole document alive, as a slice of it would. */
export const detach = (text: string): string => Buffer.from(text).toString();

/** Kubernetes drops the separator's whole line, which only a line feed ends. */
function withoutSeparator(text: string): string {
  const [line = ''] = /^---(?:[^\S\n]|\x85)*(?:#[^\n]*)?(?=\n|$)/.exec(text) ?? [];
  if (/\n\s*\S/.test(withPlainBreaks(line))) throw new Unreadable('YAML parsers disagree on where it begins');
  return text.slice(line.length);
}

function withinLimit(text: string, number: number): Partial<Shortened> {
  const shortened = hasMoreValuesThan(text, MAX_VALUES) ? shorten(text, BODIES, MAX_VALUES) : {};
  if (shortened) return shortened;
  // The pattern only chooses between two ways of not reading the document, and both keep its objects.
  if (!hasMoreValuesThan(text.replace(LIKELY_BODY, ''), MAX_VALUES)) throw new Unreadable('it is too dense to parse');
  throw new SyntaxError(`document ${number} of its manifest has more than the limit of ${MAX_VALUES} values`);
}

function textOf(fields: Value | undefined, key: string): string | undefined {
  const value = fields instanceof Fields ? fields.get(key) : fields;
  if (value === undefined || value === null) return undefined;
  if (typeof value !== 'string' || !(fields instanceof Fields)) throw new Unreadable(`its ${key} is not known`);
  if (value.length > LONGEST_NAME) throw new Unreadable(`its ${key} is very long`);
  return detach(value) || undefined;
}

/** Gives the object itself, if it is one, and the objects in it, if it is a list. */
function open({ value, inherited }: Item): { entry?: ManifestEntry; items: Item[] } {
  if (value === null || (value instanceof Fields && value.isBlank)) return { items: [] };
  const own = { apiVersion: textOf(value, 'apiVersion'), kind: textOf(value, 'kind') };
  const { apiVersion, kind } = own.apiVersion || own.kind ? own : (inherited ?? own);
  if (!kind || !(value instanceof Fields)) throw new Unreadable('it holds an object with no kind');

  // Whatever has `items` is a list to Helm, whichever kind it gives.
  const content = value.get('items') ?? [];
  if (!Array.isArray(content)) throw new Unreadable('its items are not a list');
  const type = { apiVersion, kind: kind.replace(/List$/, '') };
  const items = content.map((item): Item => ({ value: item, inherited: type }));

  const metadata = value.get('metadata');
  const name = textOf(metadata, 'name') ?? textOf(metadata, 'generateName');
  if (value.has('items') && (!name || kind === 'List')) return { items };
  if (!name) throw new Unreadable('it holds an object with no name');
  const group = apiVersion?.slice(0, Math.max(0, apiVersion.indexOf('/')));
  return { entry: { group, kind, name, namespace: textOf(metadata, 'namespace') }, items };
}

/**
 * Throws `Unreadable` when in doubt, and a SyntaxError past a limit. `count` hears of objects as they are met, since
 * aliases can make a short list endless.
 */
export function objectsIn(document: string, number: number, count: (objects: number) => void): ManifestEntry[] {
  // A post-renderer may give JSON objects in a row.
  const isStream = number === 1 && document.trimStart().startsWith('{');
  const written = withoutSeparator(document);
  const plain = firstDocument(withPlainBreaks(written));
  const { text = plain, lost } = withinLimit(plain, number);
  const parsed = parseAsGo(text, isStream);
  const queue = outline(parsed, KEYS, lost).map((value): Item => ({ value }));
  count(queue.length);

  const entries: ManifestEntry[] = [];
  for (const item of queue) {
    const { entry, items } = open(item);
    if (entry) entries.push(entry);
    count(items.length);
    for (const next of items) queue.push(next);
  }
  // Repairs keep everything but white space, which the name of a role may have.
  if (entries.some(({ name }) => /[\s\ufffd]/.test(name)) && parsed.text !== written) {
    throw new Unreadable('the white space in its name is in doubt');
  }
  return entries;
}
