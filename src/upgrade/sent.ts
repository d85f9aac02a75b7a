// What Helm sends of a rendered object, and how it sends it.
import type { Rendered } from '../helm/manifest.ts';
import { marksOf, type Release } from '../helm/marks.ts';
import { BUILT_IN_TYPES } from '../kube/built-in.ts';
import type { KubeObject, ResourceType, Strings } from '../kube/objects.ts';
import type { Address } from '../kube/paths.ts';
import { isMapping } from '../util/yaml.ts';

/** How Helm applies a revision. */
export interface How {
  /** Whose marks the objects get. A hook gets none. */
  release?: Required<Release>;
  serverSide: boolean;
  /** Before a release's first server-side apply, Helm makes the fields of its earlier patches those of that apply. */
  migrates?: boolean;
  /** Helm's `--force-conflicts`. */
  forceConflicts?: boolean;
  /** Helm's `--force-replace`, which is `--force` in Helm 3. */
  replace?: boolean;
}

/** An object that exists, and that Helm is to update. */
export interface Update {
  type: ResourceType;
  live: KubeObject;
  /** As the deployed revision has it. */
  before?: Rendered;
  next: Rendered;
  /** What chartsweep's steps will have made of `live`, if they change it. */
  prepared?: KubeObject;
}

/** Helm goes through the version that the manifest names, and no other. */
export const inVersionOf = (type: ResourceType, { apiVersion }: Rendered): ResourceType => ({
  ...type,
  version: apiVersion.slice(apiVersion.lastIndexOf('/') + 1),
  storage: undefined,
});

const NATIVE_GROUPS = new Set([...BUILT_IN_TYPES.map(({ group }) => group), 'events.k8s.io', 'resource.k8s.io']);

/** Whether Helm has the type compiled in, and so patches it with a strategic merge. */
export const isNative = ({ group }: ResourceType): boolean =>
  NATIVE_GROUPS.has(group) && group !== 'apiregistration.k8s.io';

export function bodyOf(object: Rendered, { type, namespace }: Address, release?: Required<Release>): Rendered {
  const marks = release && marksOf(release);
  const { labels, annotations, name, generateName } = object.metadata;
  const metadata = {
    ...object.metadata,
    name: name === generateName ? undefined : name,
    namespace: type.namespaced ? namespace : undefined,
    labels: marks ? { ...labels, ...marks.labels } : labels,
    annotations: marks ? { ...annotations, ...marks.annotations } : annotations,
  };
  return {
    ...object,
    metadata: Object.fromEntries(Object.entries(metadata).filter(([, it]) => it !== undefined)),
  } as unknown as Rendered;
}

/** The object in the form that the server keeps: with no status of the chart's, and a Secret's `stringData` in its `data`. */
export function asStored<T extends KubeObject>(object: T): T {
  const { status: _, stringData, ...rest } = object as T & { stringData?: unknown; data?: Strings };
  if (object.kind !== 'Secret' || !isMapping(stringData))
    return { ...rest, ...(stringData ? { stringData } : {}) } as T;
  const encoded = Object.entries(stringData).map(([key, it]) => [
    key,
    Buffer.from(String(it ?? '')).toString('base64'),
  ]);
  return { ...rest, data: { ...(rest as { data?: Strings }).data, ...Object.fromEntries(encoded) } } as unknown as T;
}
