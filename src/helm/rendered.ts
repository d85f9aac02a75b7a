// The output of `helm template`: its documents, where each came from, and which of them are hooks or CRD files.
import { groupOf, type KubeObject } from '../kube/objects.ts';
import { listAround, type ManifestDocument, type Rendered, readDocument } from './manifest.ts';

export { MAX_RECORD_BYTES as MAX_RENDERED_BYTES } from './record.ts';

export interface Document extends ManifestDocument {
  /** Where it starts, from 1. */
  line: number;
  /** The chart's file that it came from. */
  source?: string;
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
  const hasSources = /^---\r?\n# Source: /m.test(text);
  return withoutHeadings(text)
    .split(/^---(?:[ \t]+#.*|[ \t]*)$/m)
    .map((part, index) => {
      // A file in `crds/` is printed whole, so only its first document says where it is from.
      source = /^# Source: (.+)$/m.exec(part)?.[1] ?? source;
      const document = { ...readDocument(part), line, source };
      line += part.split('\n').length - 1;
      // Helm prints what it has to say about a pulled chart above the first document.
      if (index === 0 && hasSources && !source && document.unread) return { ...document, unread: undefined };
      const isUntyped = document.objects.some(({ apiVersion }) => !apiVersion);
      return isUntyped ? { ...document, objects: [], unread: 'it is no Kubernetes object' } : document;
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

/** Helm reads these from the document, so those of a list's items mean nothing. */
const hookAnnotation = (object: KubeObject, key: string): string | undefined =>
  (listAround(object) ?? object.metadata).annotations?.[key];

/** The events of a Helm hook. Undefined for an ordinary object. */
export const hookEventsOf = (object: KubeObject): string[] | undefined =>
  hookAnnotation(object, 'helm.sh/hook')
    ?.split(',')
    .map((event) => event.trim().toLowerCase());

/** What is no plain integer counts as 0. */
const weightOf = (hook: Rendered): number =>
  Number(/^[+-]?\d+$/.exec(hookAnnotation(hook, 'helm.sh/hook-weight') ?? '')?.[0] ?? 0);

/** By weight, then by name. */
export const inHooksOrder = (hooks: Rendered[]): Rendered[] =>
  hooks.toSorted(
    (a, b) =>
      weightOf(a) - weightOf(b) ||
      Number(a.metadata.name > b.metadata.name) - Number(a.metadata.name < b.metadata.name),
  );

/** With no policy, a hook is deleted before it is created again. A CRD never is. */
export function deletesHookOn(hook: Rendered, policy: 'before-hook-creation' | 'hook-succeeded'): boolean {
  const policies = hookAnnotation(hook, 'helm.sh/hook-delete-policy') ?? 'before-hook-creation';
  return (
    hook.kind !== 'CustomResourceDefinition' && policies.split(',').some((it) => it.trim().toLowerCase() === policy)
  );
}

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
