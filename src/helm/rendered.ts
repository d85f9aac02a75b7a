// What Helm has rendered, as whole objects. It holds Secrets, so no message quotes it.
import { boolYaml11Tag, CORE_SCHEMA, constructFromEvents, mergeTag } from 'js-yaml';
import { groupOf, type KubeObject, type Strings } from '../kube/objects.ts';
import { firstDocument, parseAsGo, Unreadable, withPlainBreaks } from '../util/go-yaml.ts';
import { isMapping } from '../util/yaml.ts';

export interface Rendered extends KubeObject {
  apiVersion: string;
  kind: string;
}

export interface Document {
  text: string;
  /** Where it starts, from 1. */
  line: number;
  /** The chart's file that it came from. */
  source?: string;
  objects: Rendered[];
  /** Why its objects are not known. */
  unread?: string;
}

/** A release record unpacks to no more than this. */
export const MAX_RENDERED_BYTES = 16 * 1024 * 1024;
const MAX_VALUES = 1_000_000;
const MAX_DEPTH = 200;

/** Aliases can make a short document endless. */
function checkSize(root: unknown): void {
  let values = 0;
  const visit = (value: unknown, depth: number): void => {
    if (++values > MAX_VALUES || depth > MAX_DEPTH)
      throw new Unreadable(`it expands to more than the limit of ${MAX_VALUES} values`);
    if (typeof value === 'object' && value) for (const child of Object.values(value)) visit(child, depth + 1);
  };
  visit(root, 0);
}

function parse(written: string): unknown[] {
  const { text, events } = parseAsGo(firstDocument(withPlainBreaks(written)));
  try {
    return constructFromEvents(events, {
      source: text,
      schema: CORE_SCHEMA.withTags(mergeTag, boolYaml11Tag),
      json: true,
    });
  } catch {
    throw new Unreadable('it is not standard YAML');
  }
}

const stringsOf = (map: unknown): Strings | undefined =>
  isMapping(map) ? Object.fromEntries(Object.entries(map).map(([key, it]) => [key, String(it ?? '')])) : undefined;

function objectsOf(value: unknown, inherited: object = {}): Rendered[] {
  if (value === null || (isMapping(value) && Object.keys(value).length === 0)) return [];
  const object: Record<string, unknown> = isMapping(value) ? { ...inherited, ...value } : {};
  const { apiVersion, kind, metadata, items } = object;
  if (typeof kind !== 'string' || typeof apiVersion !== 'string') throw new Unreadable('it is no Kubernetes object');
  if (Array.isArray(items))
    return items.flatMap((item) => objectsOf(item, { apiVersion, kind: kind.replace(/List$/, '') }));
  if (!isMapping(metadata) || !(metadata.name ?? metadata.generateName)) throw new Unreadable('it has no name');
  const { name, generateName, namespace, labels, annotations } = metadata;
  const known = {
    name: String(name ?? generateName),
    namespace: namespace ? String(namespace) : undefined,
    labels: stringsOf(labels),
    annotations: stringsOf(annotations),
  };
  return [{ ...object, metadata: { ...metadata, ...known } } as Rendered];
}

export function readDocument(text: string): Pick<Document, 'text' | 'objects' | 'unread'> {
  try {
    const values = parse(text);
    checkSize(values);
    return { text, objects: values.flatMap((value) => objectsOf(value)) };
  } catch (error) {
    if (!(error instanceof Unreadable)) throw error;
    return { text, objects: [], unread: error.message };
  }
}

/** `helm upgrade --dry-run` prints the same documents under headings. Their lines are blanked, so that numbers stay. */
function withoutHeadings(text: string): string {
  const start = text.search(/^(HOOKS|MANIFEST):\n/m);
  if (start < 0) return text;
  const [documents = ''] = text.slice(start).split(/^NOTES:$/m, 1);
  return text.slice(0, start).replace(/.+/g, '') + documents.replace(/^(HOOKS|MANIFEST):$/gm, '');
}

export function readRendered(text: string): Document[] {
  let [line, source]: [number, string | undefined] = [1, undefined];
  return withoutHeadings(text)
    .split(/^---(?:[ \t]+#.*|[ \t]*)$/m)
    .map((part) => {
      // A file in `crds/` is printed whole, so only its first document says where it is from.
      source = /^# Source: (.+)$/m.exec(part)?.[1] ?? source;
      const document = { ...readDocument(part), line, source };
      line += part.split('\n').length - 1;
      return document;
    })
    .filter(({ objects, unread }) => objects.length > 0 || unread);
}

/** A plan or a chart's values may have a `kind` and `metadata` too. */
export function looksRendered(text: string): boolean {
  const documents = withoutHeadings(text);
  const has = (key: string): boolean => new RegExp(`^["']?${key}["']?:`, 'm').test(documents);
  return ['apiVersion', 'kind', 'metadata'].every(has) && !has('steps');
}

export const groupOfRendered = ({ apiVersion }: Rendered): string => groupOf(apiVersion);

/** The events of a Helm hook. Undefined for an ordinary object. */
export const hookEventsOf = ({ metadata }: KubeObject): string[] | undefined =>
  metadata.annotations?.['helm.sh/hook']?.split(',').map((event) => event.trim().toLowerCase());

/** For a document from a `crds/` folder: its path in its chart, and whether that chart is the top one. */
export function crdFileOf({ source = '' }: Document): { path: string; top: boolean } | undefined {
  // Some Helms leave the chart's name out, but a chart may be named `crds` too.
  const [, subcharts, path] =
    /^(?:[^/]+\/((?:charts\/[^/]+\/)*)|(?!crds\/(?:templates|charts)\/))(crds\/.+)$/.exec(source) ?? [];
  return path ? { path, top: !subcharts } : undefined;
}

/** Whether Helm stores it in the release's manifest. */
export const isInManifest = (document: Document): boolean =>
  !crdFileOf(document) && !document.objects.some(hookEventsOf);
