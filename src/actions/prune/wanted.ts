// Whether a release's manifests want an object.

import type { Target } from '../../change/change.ts';
import type { ManifestEntry } from '../../helm/document.ts';
import type { Reader } from '../../kube/client.ts';
import { groupBy } from '../../kube/concurrently.ts';
import { unlessForbidden } from '../../kube/status.ts';

const keyOf = (kind: string, name: string): string => `${kind.toLowerCase()}/${name}`;

/** Finds the entries with an object's kind, namespace and name, in whichever API group. */
export function indexOf(entries: ManifestEntry[], releaseNamespace: string): (target: Target) => ManifestEntry[] {
  const byKey = groupBy(entries, ({ kind, name }) => keyOf(kind, name));
  // Helm 4 can install an object that has only a `generateName`.
  return ({ type, object: { metadata } }) =>
    [metadata.name, metadata.generateName]
      .flatMap((name) => (name ? (byKey.get(keyOf(type.kind, name)) ?? []) : []))
      // A manifest may give a namespace to a cluster-scoped object.
      .filter(({ namespace = releaseNamespace }) => !metadata.namespace || namespace === metadata.namespace);
}

/**
 * Two API groups may serve one object, so a namesake in another group leaves this one over only if it is seen to be
 * another object. Gives the doubt that remains.
 */
export async function doubtAbout(
  reader: Reader,
  { object }: Target,
  entry: ManifestEntry,
): Promise<string | undefined> {
  const { group = '', kind } = entry;
  const { namespace, name, uid, resourceVersion } = object.metadata;
  const wanted = `the manifest has it in ${group ? `API group ${group}` : 'the core API group'}`;
  const type = await reader.typeOfKind(group, kind);
  if (!type) return `${wanted}, which is not served`;
  const address = { type, namespace: type.namespaced ? namespace : undefined, name };
  try {
    const other = await reader.get(address, { metadataOnly: true });
    if (!other) return `${wanted}, where it does not exist yet`;
    // An aggregated API may give its view of an object a UID of its own, but it passes the version on.
    const isSame = other.metadata.uid === uid || other.metadata.resourceVersion === resourceVersion;
    return isSame ? `${wanted}, which serves the same object` : undefined;
  } catch (error) {
    unlessForbidden(error);
    return `${wanted}, which may serve the same object. Add ${type.resource} to "resources", so that they can be compared`;
  }
}
