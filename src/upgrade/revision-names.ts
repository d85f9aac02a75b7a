// `helm template` always renders `.Release.Revision` as 1. Charts name Jobs by it, so that each upgrade has a new one.
import type { Rendered } from '../helm/manifest.ts';
import type { ChartFile } from '../helm/record.ts';
import type { Document } from '../helm/rendered.ts';

const REVISION = '.Release.Revision';
const LAST_NUMBER_IS_ONE = /(?<!\d)1(?=\D*$)/;
/** An object's own name is indented least. */
const NAME_LINE = /^(?:metadata:.*\bname| {1,4}name):.*/gm;

/** The templates that name an object by the revision, themselves or through a named template. */
function namingByRevision(templates: ChartFile[]): string[] {
  const files = templates.map(({ name, data }) => ({ name, text: Buffer.from(data ?? '', 'base64').toString() }));
  const helpers = files
    .flatMap(({ text }) => text.split(/\bdefine\s+/).slice(1))
    .flatMap((body) => (body.includes(REVISION) && /^"[^"]+"/.exec(body)?.[0]) || []);
  const usesRevision = (line: string): boolean => [REVISION, ...helpers].some((it) => line.includes(it));
  return files.flatMap(({ name, text }) => (text.match(NAME_LINE)?.some(usesRevision) ? name : []));
}

/** Gives such Jobs and pods the names that Helm will give them. The deployed chart's templates tell which they are. */
export function withRevisionInNames(documents: Document[], revision: number, templates: () => ChartFile[]): Document[] {
  let naming: string[] | undefined;
  const files = (): string[] => (naming ??= namingByRevision(templates()));
  const isNamedSo = ({ kind, metadata }: Rendered, source = ''): boolean =>
    ['Job', 'Pod'].includes(kind) &&
    LAST_NUMBER_IS_ONE.test(metadata.name) &&
    files().includes(source.slice(source.indexOf('/') + 1));
  const renamed = (object: Rendered): Rendered => ({
    ...object,
    metadata: { ...object.metadata, name: object.metadata.name.replace(LAST_NUMBER_IS_ONE, String(revision)) },
  });
  return documents.map((document) => ({
    ...document,
    objects: document.objects.map((it) => (isNamedSo(it, document.source) ? renamed(it) : it)),
  }));
}
