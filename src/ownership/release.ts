// Which release an object says it is in. That is what `release` selects by; `ownershipOf` says whether it is true.

import { markedRelease } from '../helm/marks.ts';
import type { KubeObject } from '../kube/objects.ts';
import { ARGO_CD_LABEL, applicationOf, type Tracker, type Typed } from './trackers.ts';

export const INSTANCE = 'app.kubernetes.io/instance';

export const instanceOf = ({ metadata }: KubeObject): string | undefined => metadata.labels?.[INSTANCE];

/** The label comes before the Application, which may have another name than its release, or hold several. */
export function claimedRelease(target: Typed): string | undefined {
  const { object } = target;
  return markedRelease(object)?.name ?? instanceOf(object) ?? applicationOf(target)?.application?.name;
}

/** The namespace of the release that an object's marks name, if they say. */
export const homeOf = (target: Typed): string | undefined =>
  markedRelease(target.object)?.namespace ?? applicationOf(target)?.application?.home;

/** `namespace` is where the selection looks, if it looks in one. `application` is known to deploy the release. */
export function isInRelease(target: Typed, release: string, namespace?: string, application?: Tracker): boolean {
  if (application && !markedRelease(target.object) && !instanceOf(target.object)) {
    return applicationOf(target)?.title === application.title;
  }
  if (claimedRelease(target) !== release) return false;
  if (target.object.metadata.namespace || !namespace) return true;
  // No namespace tells apart the cluster-scoped objects of two releases with one name, so their marks must.
  return (homeOf(target) || namespace) === namespace;
}

/** A key that is the same for all objects of one Argo CD Application, by whichever mark that Argo CD tracks. */
export const applicationKey = (target: Typed): string | undefined =>
  applicationOf(target)?.title ?? target.object.metadata.labels?.[ARGO_CD_LABEL] ?? instanceOf(target.object);
