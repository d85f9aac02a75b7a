// The marks by which deployers other than Helm track their objects.

import { isHelm } from '../helm/marks.ts';
import { type KubeObject, ownersOfField, type ResourceType } from '../kube/objects.ts';

export interface Typed {
  type: Pick<ResourceType, 'group' | 'kind'>;
  object: KubeObject;
}

export interface Tracker {
  /** Who tracks the object, such as `Argo CD Application shop`. */
  title: string;
  /** Only an Application stands for a release. Its `home` is where it deploys to, if the mark says. */
  application?: { name: string; home?: string; elsewhere: boolean };
}

export const TRACKING_ID = 'argocd.argoproj.io/tracking-id';

/** Before version 3, Argo CD tracks by a label, and its Helm chart chooses this one. */
export const ARGO_CD_LABEL = 'argocd.argoproj.io/instance';

const FLUX = 'kustomize.toolkit.fluxcd.io';

/** These do not name their object, so they may be copies. The last key of each holds the name. */
const NAMELESS: [title: string, place: 'labels' | 'annotations', ...keys: string[]][] = [
  ['Flux Kustomization', 'labels', `${FLUX}/namespace`, `${FLUX}/name`],
  ['kapp app', 'labels', 'kapp.k14s.io/app'],
  ['kubectl ApplySet', 'labels', 'applyset.kubernetes.io/part-of'],
  ['inventory', 'annotations', 'config.k8s.io/owning-inventory'],
];

const titleOfApplication = (id: string): string => `Argo CD Application ${id.replace('_', '/')}`;

/** As in Argo CD, the annotation counts only on the object that it names. Anywhere else it is a copy. */
export function applicationOf({ type, object: { metadata } }: Typed): Tracker | undefined {
  const [, id, group, kind, home, name] =
    /^([^:]+):([^:/]*)\/([^:/]+):([^:/]*)\/(.+)$/.exec(metadata.annotations?.[TRACKING_ID] ?? '') ?? [];
  const isItself = group === type.group && kind === type.kind && name === metadata.name;
  // On a cluster-scoped object the namespace is the Application's destination.
  if (!id || !isItself || (metadata.namespace && home !== metadata.namespace)) return undefined;
  // An Application outside Argo CD's own namespace is `NAMESPACE_NAME`.
  const application = { name: id.replace(/^.*_/, ''), home: home || undefined, elsewhere: id.includes('_') };
  return { title: titleOfApplication(id), application };
}

/** The deployer whose marks the object has. `helms` are programs that count as Helm, besides the known ones. */
export function trackerOf(target: Typed, helms: readonly string[] = []): Tracker | undefined {
  const { object } = target;
  const application = applicationOf(target);
  if (application || object.metadata.ownerReferences?.length) return application;
  // A chart may render the mark itself.
  const isRendered = (place: string, key: string): boolean => {
    const writers = ownersOfField(object, 'metadata', place, key);
    return writers.length > 0 && writers.every((it) => isHelm(it, helms));
  };
  for (const [title, place, ...keys] of NAMELESS) {
    const values = keys.map((key) => object.metadata[place]?.[key]);
    if (!values.at(-1)) continue;
    if (!isRendered(place, keys.at(-1) ?? '')) return { title: `${title} ${values.filter(Boolean).join('/')}` };
  }
  const id = object.metadata.labels?.[ARGO_CD_LABEL];
  // Beside an annotation that names another object, the label is a copy too.
  const isCopy = object.metadata.annotations?.[TRACKING_ID] !== undefined;
  return id && !isCopy && !isRendered('labels', ARGO_CD_LABEL) ? { title: titleOfApplication(id) } : undefined;
}
