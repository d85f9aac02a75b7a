// Whether a release's manifests want an object.

import type { Target } from '../../change/change.ts';
import type { ManifestEntry } from '../../helm/manifest.ts';
import { groupBy } from '../../kube/concurrently.ts';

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
