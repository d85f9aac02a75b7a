import { Unreadable } from '../util/go-yaml.ts';
import { shellCommand } from '../util/shell.ts';
import { type ManifestEntry, objectsIn } from './document.ts';
import { checkObjectCount, documentsIn } from './record-bytes.ts';

export type { ManifestEntry };

/** A document whose objects are not known. Any object that it mentions may be one of them. */
export interface UnreadDocument {
  /** Its place in the manifest, from 1. */
  number: number;
  cause: string;
  mentions(name: string): boolean;
}

export interface Manifest {
  entries: ManifestEntry[];
  unread: UnreadDocument[];
}

/** Undoes the ways in which YAML can spell a name with other characters than its own. */
function spelledOut(text: string): string {
  return text
    .replace(/\\(?:x|u00|U000000)([0-7][\da-fA-F])/g, (_, hex) => String.fromCharCode(Number(`0x${hex}`)))
    .replace(/\\[\r\n\x85\u2028\u2029]\s*/g, '')
    .replace(/binary>?\s[^\w+/]{0,80}([\w+/]{2,400})/g, (all, word) => `${Buffer.from(word, 'base64')} ${all}`);
}

function unreadDocument(text: string, number: number, cause: string): UnreadDocument {
  const bytes = Buffer.from(spelledOut(text));
  return { number, cause, mentions: bytes.includes.bind(bytes) };
}

/**
 * The objects in a release record's manifest. `encoded` is Helm's own base64 text.
 * Records hold secrets, so no error or cause quotes their content.
 */
export function readManifest(encoded: string): Manifest {
  const manifest: Manifest = { entries: [], unread: [] };
  let [number, objects] = [0, 0];
  const count = (more: number): void => {
    objects += more;
    checkObjectCount(objects);
  };
  for (const text of documentsIn(encoded)) {
    try {
      for (const entry of objectsIn(text, ++number, count)) manifest.entries.push(entry);
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
      manifest.unread.push(unreadDocument(text, number, error.message));
    }
  }
  const [first] = manifest.unread;
  // With nothing to show that Helm wrote it, the record is more likely damaged than odd.
  if (first && manifest.entries.length === 0) {
    throw new SyntaxError(`its manifest has no readable object (document ${first.number}: ${first.cause})`);
  }
  return manifest;
}

/** One warning for all of a revision's unread documents. */
export function warningsOf(
  manifest: Manifest | undefined,
  { name: release, namespace }: { name: string; namespace?: string },
  revision: number,
): string[] {
  const [first, ...others] = manifest?.unread ?? [];
  if (!first) return [];
  const more = others.length ? ` Nor can ${others.length} more.` : '';
  return [
    `Document ${first.number} of revision ${revision} of release ${release} cannot be read: ${first.cause}.${more} ` +
      `Objects whose names appear there count as wanted. To see it, run: ${shellCommand('helm get manifest', [release], { '--revision': revision, '-n': namespace })}`,
  ];
}
