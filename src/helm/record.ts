import { FAILSAFE_SCHEMA, loadAll, mergeTag, nullCoreTag, YAMLException } from 'js-yaml';
import { withAnyIndentation } from '../syntax/indentation.ts';
import { hasMoreValuesThan } from '../syntax/yaml.ts';
import { checkObjectCount, documentsIn } from './record-bytes.ts';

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

const MAX_VALUES = 50_000;
/** Longer than any kind or name that the API server takes. */
const LONGEST_NAME = 300;

const OPTIONS = { schema: FAILSAFE_SCHEMA.withTags(nullCoreTag, mergeTag), json: true, maxAliases: 10_000 };
/** A top-level section that says nothing of which object this is, up to the next line that is not indented. */
const BODY = /(?<=^|\n)(?:spec|data|binaryData|stringData):\s.*?(?=(?<=\n)[^\s#\]}]|$)/gs;
const ALIAS = /[\s[{,]\*[\w-]/;

/** A copy that does not keep the whole document alive, as a slice of it would. */
const detach = (text: string): string => Buffer.from(text.slice(0, LONGEST_NAME)).toString();

function parse(text: string, index: number): unknown[] {
  if (hasMoreValuesThan(text, MAX_VALUES)) {
    throw new SyntaxError(`document ${index} of its manifest has more than the limit of ${MAX_VALUES} values`);
  }
  try {
    return withAnyIndentation(text, (it) => loadAll(it, OPTIONS));
  } catch (error) {
    const place = error instanceof YAMLException ? `, at line ${(error.mark?.line ?? 0) + 1}` : '';
    throw new SyntaxError(`document ${index} of its manifest is not valid YAML${place}`);
  }
}

/** The body is skipped where it can be: it is most of the text, and parsing takes many times its size. */
function parseHead(text: string, index: number): unknown[] {
  const head = text.replace(BODY, '');
  if (head.length === text.length || ALIAS.test(head)) return parse(text, index);
  try {
    return parse(head, index);
  } catch {
    return parse(text, index);
  }
}

/** Gives the object itself, if it is one, and the objects in it, if it is a list. */
function open(document: unknown, inheritedKind?: string): { entry?: ManifestEntry; items: unknown[]; kind?: string } {
  if (document === null || document === undefined || document === '') return { items: [] };
  const { kind = inheritedKind, metadata, items: content } = document as ManifestDocument;
  const items = Array.isArray(content) ? content : [];
  if (typeof kind === 'string' && kind.endsWith('List') && !metadata?.name) return { items, kind: kind.slice(0, -4) };
  const name = metadata?.name ?? metadata?.generateName;
  if (typeof kind !== 'string' || typeof name !== 'string') {
    if (typeof document === 'object' && Object.keys(document).length === 0) return { items: [] };
    throw new SyntaxError('its manifest holds an object with no kind or no name');
  }
  const namespace =
    typeof metadata?.namespace === 'string' && metadata.namespace ? detach(metadata.namespace) : undefined;
  const nested = inheritedKind ? [] : items.filter((item) => item?.kind && item.metadata?.name);
  return { entry: { kind: detach(kind), name: detach(name), namespace }, items: nested, kind };
}

/**
 * The objects in a release record's manifest. `encoded` is Helm's own base64 text.
 * Records hold secrets, so no error quotes their content.
 */
export function readManifest(encoded: string): ManifestEntry[] {
  const entries: ManifestEntry[] = [];
  let [documents, objects] = [0, 0];
  for (const text of documentsIn(encoded)) {
    const queue = parseHead(text, ++documents).map((content): [unknown, string?] => [content]);
    objects += queue.length;
    for (const [content, inheritedKind] of queue) {
      const { entry, items, kind } = open(content, inheritedKind);
      if (entry) entries.push(entry);
      // Counted as they are met, since aliases can make a short list endless.
      objects += items.length;
      checkObjectCount(objects);
      for (const item of items) queue.push([item, kind]);
    }
  }
  return entries;
}
