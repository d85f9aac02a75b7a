// A quick look at a release record, for those who read thousands. It says where to look and what needs no second look.
// Nothing may be deleted on its word: `readManifest` says what is wanted.
import { groupOf } from '../kube/objects.ts';
import { Unreadable } from '../util/go-yaml.ts';
import { detach, type ManifestEntry, objectsIn } from './document.ts';
import { checkObjectCount, openRecord } from './record-bytes.ts';

export interface Placement {
  group: string;
  kind: string;
  /** Undefined when the manifest leaves it to the release. */
  namespace?: string;
}

export interface Survey {
  /** The release's namespace. */
  namespace?: string;
  /** Equal placements are one object, for as long as the surveyor lives. */
  placements: Placement[];
  /** Empty unless they were asked for. */
  entries: ManifestEntry[];
}

const TOP_LINE = /^(?:apiVersion|kind|metadata|items)\b.*/gm;
const METADATA = /^metadata: *\n(?: *(?:#.*)?\n)*( +)((?:.*\n?)(?:(?:[ #].*)?\n)*)/m;
const PLAIN_FIELD = /^(\w+): +(["']?)(\w[\w./:-]*)\2 *$/;

/** Undefined unless each line is a key and a plain word, and no key is repeated. */
function fieldsOf(lines: string[]): Record<string, string> | undefined {
  const fields: Record<string, string> = {};
  for (const line of lines) {
    const [, key, , value] = PLAIN_FIELD.exec(line) ?? [];
    if (!key || !value || key in fields || /^null$/i.test(value)) return undefined;
    fields[key] = value;
  }
  return fields;
}

/** The object of a document in the usual layout, which is many times quicker than parsing it. */
function plainEntryIn(document: string): ManifestEntry | undefined {
  const top = document.match(TOP_LINE) ?? [];
  const { apiVersion, kind } = (top.length === 3 && fieldsOf(top.filter((it) => !it.startsWith('metadata')))) || {};
  const [, indent, block] = METADATA.exec(document) ?? [];
  if (!apiVersion || !kind || !indent || document.includes('<<')) return undefined;
  const own = `${indent}${block}`
    .split('\n')
    .filter((it) => it.startsWith(indent))
    .map((it) => it.slice(indent.length));
  const { name, namespace } = fieldsOf(own.filter((it) => /^["']?name(space)?\b/.test(it))) ?? {};
  return name ? { group: groupOf(apiVersion), kind, name, namespace } : undefined;
}

function entriesIn(document: string, number: number, count: (objects: number) => void): ManifestEntry[] {
  const plain = plainEntryIn(document);
  try {
    return plain ? [plain] : objectsIn(document, number, count);
  } catch (error) {
    if (error instanceof Unreadable) return [];
    throw error;
  }
}

/** `encoded` is Helm's own base64 text. */
export function createSurveyor(): (encoded: string, withEntries: boolean) => Survey {
  const known = new Map<string, Placement>();

  function placementOf({ group = '', kind, namespace }: ManifestEntry): Placement {
    const key = `${group}/${kind}/${namespace}`;
    let placement = known.get(key);
    if (!placement) {
      placement = { group: detach(group), kind: detach(kind), namespace: namespace && detach(namespace) };
      known.set(detach(key), placement);
    }
    return placement;
  }

  return (encoded, withEntries) => {
    const { namespace, documents } = openRecord(encoded);
    const placements = new Set<Placement>();
    const entries: ManifestEntry[] = [];
    let [number, objects] = [0, 0];
    const count = (more: number): void => {
      objects += more;
      checkObjectCount(objects);
    };
    for (const document of documents) {
      for (const entry of entriesIn(document, ++number, count)) {
        const placement = placementOf(entry);
        placements.add(placement);
        if (withEntries) entries.push({ ...placement, name: detach(entry.name) });
      }
    }
    return { namespace, placements: [...placements], entries };
  };
}
