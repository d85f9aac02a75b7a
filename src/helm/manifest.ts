// The one reader of manifests: those in Helm's records, what `helm template` prints, and files of CRDs.
// A manifest holds Secrets, so no message quotes it.
import { groupOf, type KubeObject, type Strings } from '../kube/objects.ts';
import { LIMITS, loadAsGo, Unreadable, withPlainBreaks } from '../util/go-yaml.ts';
import { shellCommand } from '../util/shell.ts';
import { decodeText } from '../util/text.ts';
import { isMapping } from '../util/yaml.ts';
import type { Release } from './marks.ts';

/** An object as a manifest has it. Its name is its `generateName`, if that is all it has. A huge integer is a bigint. */
export interface Rendered extends KubeObject {
  /** Empty when the document has none. */
  apiVersion: string;
  kind: string;
}

export interface ManifestDocument {
  text: string;
  objects: Rendered[];
  /** Why its objects are not known. */
  unread?: string;
}

/** Which object a manifest has. */
export interface ManifestEntry {
  /** Empty for the core group. Undefined when the document has no `apiVersion`. */
  group?: string;
  kind: string;
  name: string;
  namespace?: string;
}

export interface Manifest {
  entries: ManifestEntry[];
  /** The documents whose objects are not known, numbered from 1. Any object that one mentions may be in it. */
  unread: { number: number; cause: string; mentions(name: string): boolean }[];
}

const MAX_OBJECTS = 20_000;
const MAX_FILE_DOCUMENTS = 5000;
const MAX_CHARACTERS = LIMITS.mebibytes * 2 ** 20;
/** Longer than any kind or name that the API server takes, but for the name of a role. */
const LONGEST_NAME = 300;

/** Where a line that separates documents begins. Kubernetes looks for these before it parses. */
const SEPARATOR = /\n---(?![!"$-~])/g;

function* split(manifest: string): Generator<string> {
  let start = 0;
  for (const { index } of manifest.matchAll(SEPARATOR)) {
    yield manifest.slice(start, index + 1);
    start = index + 1;
  }
  if (start < manifest.length) yield manifest.slice(start);
}

function checkObjectCount(count: number): void {
  if (count > MAX_OBJECTS) throw new SyntaxError(`its manifest has more than the limit of ${MAX_OBJECTS} objects`);
}

/** The text of each document in a record's manifest. All are measured before any is parsed, so that a refusal is quick. */
export function documentsIn(manifest: string): string[] {
  const documents: string[] = [];
  for (const text of split(manifest)) {
    if (text.length > MAX_CHARACTERS)
      throw new SyntaxError('a document of its manifest is larger than the limit of 3 MiB');
    checkObjectCount(documents.push(text));
  }
  return documents;
}

/** Kubernetes drops the separator's whole line, which only a line feed ends. */
function withoutSeparator(text: string): string {
  const [line = ''] = /^---(?:[^\S\n]|\x85)*(?:#[^\n]*)?(?=\n|$)/.exec(text) ?? [];
  if (/\n\s*\S/.test(withPlainBreaks(line))) throw new Unreadable('YAML parsers disagree on where it begins');
  return text.slice(line.length);
}

function textOf(map: unknown, key: string): string | undefined {
  const value = isMapping(map) ? (map[key] ?? '') : '';
  if (typeof value !== 'string') throw new Unreadable(`its ${key} is not text`);
  if (value.length > LONGEST_NAME) throw new Unreadable(`its ${key} is very long`);
  return value || undefined;
}

const stringsOf = (map: unknown): Strings | undefined =>
  isMapping(map) ? Object.fromEntries(Object.entries(map).map(([key, it]) => [key, String(it ?? '')])) : undefined;

const notText = new WeakMap<Rendered, string[]>();

/** The labels and annotations that were written as numbers, booleans or the like. They are read as text, but Helm fails. */
export const notTextIn = (object: Rendered): string[] => notText.get(object) ?? [];

const lists = new WeakMap<KubeObject, { annotations?: Strings }>();

/** The metadata of the list that an object is an item of, if it is one. */
export const listAround = (object: KubeObject): { annotations?: Strings } | undefined => lists.get(object);

const pathsOfNotText = (metadata: Record<string, unknown>): string[] =>
  ['labels', 'annotations'].flatMap((field) => {
    const map = metadata[field] ?? {};
    if (!isMapping(map)) return `metadata.${field}`;
    return Object.keys(map).flatMap((key) => (typeof (map[key] ?? '') === 'string' ? [] : `metadata.${field}.${key}`));
  });

/** The value itself, if it is an object, and its items, if it is a list. An item with no type takes its list's. */
function objectsOf(value: unknown, inherited?: { apiVersion?: string; kind: string }): Rendered[] {
  if (value === null || (isMapping(value) && Object.keys(value).length === 0)) return [];
  const own = { apiVersion: textOf(value, 'apiVersion'), kind: textOf(value, 'kind') };
  const { apiVersion = '', kind } = own.apiVersion || own.kind ? own : (inherited ?? own);
  if (!kind || !isMapping(value)) throw new Unreadable('it is no Kubernetes object');

  // Whatever has `items` is a list to Helm, whichever kind it gives.
  const content = value.items ?? [];
  if (!Array.isArray(content)) throw new Unreadable('its items are not a list');
  const items = content.flatMap((item) => objectsOf(item, { apiVersion, kind: kind.replace(/List$/, '') }));

  const name = textOf(value.metadata, 'name') ?? textOf(value.metadata, 'generateName');
  if ('items' in value && (!name || kind === 'List')) {
    const annotations = isMapping(value.metadata) ? stringsOf(value.metadata.annotations) : undefined;
    for (const item of items) lists.set(item, { annotations });
    return items;
  }
  if (!name || !isMapping(value.metadata)) throw new Unreadable('it has no name');
  const metadata = {
    ...value.metadata,
    name,
    namespace: textOf(value.metadata, 'namespace'),
    labels: stringsOf(value.metadata.labels),
    annotations: stringsOf(value.metadata.annotations),
  };
  const object = { ...value, apiVersion, kind, metadata } as Rendered;
  const paths = pathsOfNotText(value.metadata);
  if (paths.length > 0) notText.set(object, paths);
  return [object, ...items];
}

/** The objects that Helm makes of one document. When in doubt it gives none, and says why. */
export function readDocument(text: string): ManifestDocument {
  try {
    const { values, isRespaced } = loadAsGo(withoutSeparator(text));
    const objects = values.flatMap((value) => objectsOf(value));
    // The name of a role may have white space.
    if (isRespaced && objects.some(({ metadata }) => /[\s\ufffd]/.test(metadata.name)))
      throw new Unreadable('the white space in its name is in doubt');
    return { text, objects };
  } catch (error) {
    if (!(error instanceof Unreadable)) throw error;
    return { text, objects: [], unread: error.message };
  }
}

export const objectsIn = (document: string): Rendered[] => readDocument(document).objects;

/** A copy that does not keep the whole manifest alive, as a slice of it would. */
const detach = (text: string): string => (text.length < 13 ? text : Buffer.from(text).toString());

const entryOf = ({ apiVersion, kind, metadata: { name, namespace } }: Rendered): ManifestEntry => ({
  group: apiVersion ? detach(groupOf(apiVersion)) : undefined,
  kind: detach(kind),
  name: detach(name),
  namespace: namespace && detach(namespace),
});

/** Undoes the ways in which YAML can spell a name with other characters than its own. */
function spelledOut(text: string): string {
  return text
    .replace(/\\(?:x|u00|U000000)([0-7][\da-fA-F])/g, (_, hex) => String.fromCharCode(Number(`0x${hex}`)))
    .replace(/\\[\r\n\x85\u2028\u2029]\s*/g, '')
    .replace(/binary>?\s[^\w+/]{0,80}([\w+/]{2,400})/g, (all, word) => `${Buffer.from(word, 'base64')} ${all}`);
}

/** Only an escape, a tag or a prefix gives a name that the text lacks, unless the name can be folded or quoted. */
const mayName = (document: string, names: string[]): boolean =>
  /[\\!]|generateName/.test(document) || names.some((it) => document.includes(it) || /[^\w.:-]/.test(it));

/**
 * Which objects a record's manifest has. One document is parsed at a time, and only names outlive it. For a caller that
 * asks only about some `names`, a document that cannot have them is skimmed, once another has proved readable.
 */
export function readManifest(text: string, names?: string[]): Manifest {
  const { entries, unread }: Manifest = { entries: [], unread: [] };
  for (const [index, document] of documentsIn(text).entries()) {
    const plain = names && entries.length > 0 && !mayName(document, names) && skimDocument(document);
    const { objects, unread: cause } = plain ? { objects: [plain], unread: undefined } : readDocument(document);
    for (const object of objects) checkObjectCount(entries.push(entryOf(object)));
    const bytes = cause && Buffer.from(spelledOut(document));
    if (bytes) unread.push({ number: index + 1, cause, mentions: bytes.includes.bind(bytes) });
  }
  // With nothing to show that Helm wrote it, the record is more likely damaged than odd.
  if (unread[0] && entries.length === 0)
    throw new SyntaxError(`its manifest has no readable object (document ${unread[0].number}: ${unread[0].cause})`);
  return { entries, unread };
}

/** One warning for all of a revision's unread documents. */
export function warningsOf(manifest: Manifest | undefined, { name, namespace }: Release, revision: number): string[] {
  const [first, ...others] = manifest?.unread ?? [];
  if (!first) return [];
  const more = others.length ? ` Nor can ${others.length} more.` : '';
  const command = shellCommand('helm get manifest', [name], { '--revision': revision, '-n': namespace });
  return [
    `Document ${first.number} of revision ${revision} of release ${name} cannot be read: ${first.cause}.${more} ` +
      `Objects whose names appear there count as wanted. To see it, run: ${command}`,
  ];
}

const TOP_LINE = /^(?:apiVersion|kind|metadata|items)\b.*/gm;
const METADATA = /^metadata: *\n(?: *(?:#.*)?\n)*( +)((?:.*\n?)(?:(?:[ #].*)?\n)*)/m;
/** With the start of the next line, if the value is folded onto that. It is then no plain field. */
const NAME_LINE = /^( +)["']?name(?:space)?\b.*(?:(?:\n *$)*\n\1 +\S)?/gm;
const PLAIN_FIELD = /^(\w+): +(["']?)(\w[\w./:-]*)\2 *$/;

/** Undefined unless each line is a key and a plain word, and no key is repeated. */
function fieldsOf(lines: string[]): Strings | undefined {
  const fields: Strings = {};
  for (const line of lines) {
    const [, key, , value] = PLAIN_FIELD.exec(line) ?? [];
    if (!key || !value || key in fields || /^null$/i.test(value)) return undefined;
    fields[key] = value;
  }
  return fields;
}

/** The type and name of a document in the usual layout, without parsing it. */
function skimDocument(document: string): Rendered | undefined {
  const top = document.match(TOP_LINE) ?? [];
  const { apiVersion, kind } = (top.length === 3 && fieldsOf(top.filter((it) => !it.startsWith('metadata')))) || {};
  const [, indent, block] = METADATA.exec(document) ?? [];
  if (!apiVersion || !kind || !indent || document.includes('<<')) return undefined;
  const own = `${indent}${block}`.match(NAME_LINE)?.filter((it) => it.search(/[^ ]/) === indent.length) ?? [];
  const { name, namespace } = fieldsOf(own.map((it) => it.slice(indent.length))) ?? {};
  return name ? ({ apiVersion, kind, metadata: { name, namespace } } as Rendered) : undefined;
}

/**
 * Many times quicker than `readManifest`, for those who read thousands of records. It says where to look, and what is
 * plainly wanted. Nothing may be deleted because it is missing here.
 */
export function skimManifest(text: string): ManifestEntry[] {
  const entries: ManifestEntry[] = [];
  for (const document of documentsIn(text)) {
    const plain = skimDocument(document);
    for (const object of plain ? [plain] : objectsIn(document)) checkObjectCount(entries.push(entryOf(object)));
  }
  return entries;
}

/** The words of a manifest that give its types and namespaces. Revisions that agree in these need only one skimming. */
export const outlineOf = (text: string): string => text.match(/(?:apiVersion|kind|namespace)\b.*/g)?.join() ?? '';

/** Each document of a user's file that is not empty, just as it is. A mistake is a SyntaxError that gives its line. */
export function* manifestsIn(bytes: Buffer): Generator<unknown> {
  let [line, count] = [1, 0];
  for (const document of split(decodeText(bytes))) {
    if (++count > MAX_FILE_DOCUMENTS)
      throw new SyntaxError(`it has more than the limit of ${MAX_FILE_DOCUMENTS} documents`);
    try {
      if (document.length > MAX_CHARACTERS) throw new Unreadable('it is larger than the limit of 3 MiB');
      yield* loadAsGo(withoutSeparator(document)).values;
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
      const { mistake, message } = error;
      if (mistake) throw new SyntaxError(`line ${line + mistake.line} is not valid YAML: ${mistake.reason}`);
      throw new SyntaxError(`the document at line ${line} cannot be read: ${message}`);
    }
    line += document.match(/\n/g)?.length ?? 0;
  }
}
