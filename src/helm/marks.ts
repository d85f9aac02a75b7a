import { type KubeObject, type ManagedFields, ownersOfField, type Strings } from '../kube/objects.ts';
import { readVersion } from '../util/version.ts';

const RELEASE_NAME = 'meta.helm.sh/release-name';
const RELEASE_NAMESPACE = 'meta.helm.sh/release-namespace';

export interface Release {
  name: string;
  namespace?: string;
}

/** What Helm puts on each object of a manifest, and looks for on one that it is to adopt. */
export const marksOf = ({ name, namespace }: Required<Release>): { labels: Strings; annotations: Strings } => ({
  labels: { 'app.kubernetes.io/managed-by': 'Helm' },
  annotations: { [RELEASE_NAME]: name, [RELEASE_NAMESPACE]: namespace },
});

/** The release that Helm's ownership annotations name. */
export function markedRelease({ metadata: { annotations = {} } }: KubeObject): Release | undefined {
  const name = annotations[RELEASE_NAME];
  return name ? { name, namespace: annotations[RELEASE_NAMESPACE] } : undefined;
}

export function isSameRelease(marked: Release, release: Release): boolean {
  return marked.name === release.name && marked.namespace === release.namespace;
}

export function describeRelease({ name, namespace }: Release): string {
  return `release ${namespace ? `${namespace}/` : ''}${name}`;
}

/** A field manager is its program's file name, which may hold a version: `helm3`, `terraform-provider-helm_v2.17.0_x5`. */
export function programOf(manager = ''): string {
  return manager.toLowerCase().replace(/([-_.]?v?\d+(\.\d+)*([-_+].*)?)?(\.exe)?$/, '');
}

const HELMS = ['helm', 'helm-controller', 'terraform-provider-helm'];

/** `others` are programs that embed Helm under a name of their own. */
export function isHelm({ manager }: ManagedFields, others: readonly string[] = []): boolean {
  return HELMS.includes(programOf(manager)) || others.includes(programOf(manager));
}

/** Who wrote the release annotation. Operators copy it to the objects that they make, but cannot copy its writer. */
export const writersOfMark = (object: KubeObject): ManagedFields[] =>
  ownersOfField(object, 'metadata', 'annotations', RELEASE_NAME);

export const CHART_LABEL = 'helm.sh/chart';

/** The label is `NAME-VERSION`, with `_` for the version's `+`. A name may have digits and hyphens too. */
export function labelledVersion({ metadata }: KubeObject): string | undefined {
  const label = metadata.labels?.[CHART_LABEL] ?? '';
  const [, version] = /-(v?\d+\.\d+\.\d+.*)$/.exec(label) ?? /-(v?\d+\.\d+.*|v?\d+)$/.exec(label) ?? [];
  return version && readVersion(version.replace('_', '+'));
}
