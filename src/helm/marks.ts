import { type KubeObject, ownersOfField } from '../kube/objects.ts';

const RELEASE_NAME = 'meta.helm.sh/release-name';
const RELEASE_NAMESPACE = 'meta.helm.sh/release-namespace';

export interface Release {
  name: string;
  namespace?: string;
}

/** The release that Helm's ownership annotations name. */
export function markedRelease({ metadata: { annotations = {} } }: KubeObject): Release | undefined {
  const name = annotations[RELEASE_NAME];
  return name ? { name, namespace: annotations[RELEASE_NAMESPACE] } : undefined;
}

/** The release that an object says it belongs to. Argo CD and kustomize leave only the label. */
export function claimedRelease(object: KubeObject): string | undefined {
  return markedRelease(object)?.name ?? object.metadata.labels?.['app.kubernetes.io/instance'];
}

export function isSameRelease(marked: Release, release: Release): boolean {
  return marked.name === release.name && marked.namespace === release.namespace;
}

export function describeRelease({ name, namespace }: Release): string {
  return `release ${namespace ? `${namespace}/` : ''}${name}`;
}

/**
 * Whether Helm itself wrote the release annotation. Operators copy it to the objects that they make, but they cannot
 * copy its field manager. A program that embeds Helm has its own name, which `otherManagers` gives.
 */
export function wasMarkedByHelm(object: KubeObject, otherManagers: readonly string[] = []): boolean {
  return ownersOfField(object, 'metadata', 'annotations', RELEASE_NAME).some(
    ({ manager = '' }) => /^helm(-controller|\.exe)?$/i.test(manager) || otherManagers.includes(manager),
  );
}
