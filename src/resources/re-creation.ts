// Which objects may be deleted so that Helm creates them again, and what a StatefulSet's volumes would suffer by it.

import type { V1PersistentVolumeClaim, V1StatefulSetSpec } from '@kubernetes/client-node';
import { DAEMON_SETS, DEPLOYMENTS, JOBS, STATEFUL_SETS } from '../kube/built-in.ts';
import type { KubeObject } from '../kube/objects.ts';
import { listSome } from '../util/text.ts';
import { kindOf } from './index.ts';

/** The types whose pods outlive a re-creation. */
export const POD_KEEPERS = [STATEFUL_SETS, DEPLOYMENTS, DAEMON_SETS];

/** The types that `recreate` takes without `names`. */
export const RECREATED_TYPES = [...POD_KEEPERS, JOBS];

/** Why no object of this type is ever re-created. */
export function whyNeverRecreated(resource: string): string | undefined {
  const { holdsData, secret } = kindOf({ resource });
  return secret ? 'a Secret cannot be saved first' : holdsData;
}

/** Any of the `POD_KEEPERS`. A rendered one may have null for any field. */
export type Workload = KubeObject<Partial<V1StatefulSetSpec>>;

/** By name. */
export const claimTemplatesOf = (set: KubeObject | undefined): Map<string, V1PersistentVolumeClaim> =>
  new Map(((set as Workload)?.spec?.volumeClaimTemplates ?? []).map((it) => [it?.metadata?.name ?? '', it]));

/** The names of the claim templates that `set` has and `other` lacks. */
export const templatesBeyond = (set: KubeObject, other: KubeObject): string[] =>
  [...claimTemplatesOf(set).keys()].filter((name) => !claimTemplatesOf(other).has(name));

/** Why the pods of a StatefulSet would lose their data if `next` took its place, and what to do. */
export function claimLoss(live: KubeObject, next: KubeObject): string | undefined {
  const lost = templatesBeyond(live, next);
  if (lost.length > 0)
    return `its claim template ${listSome(lost)} would be renamed or removed, so its pods would start without their data. Keep the name.`;
  for (const { name, persistentVolumeClaim: mounted } of (live as Workload).spec?.template?.spec?.volumes ?? []) {
    const own = `${name}-${next.metadata.name}-${(next as Workload).spec?.ordinals?.start ?? 0}`;
    if (mounted && mounted.claimName !== own && templatesBeyond(next, live).includes(name))
      return `its new claim template ${name} would take the place of the claim ${mounted.claimName}, so its pods would start without their data. Mount that claim as before.`;
  }
  const [{ replicas = 1 } = {}, wanted] = [(live as Workload).spec, (next as Workload).spec];
  const shrinks = (wanted?.replicas ?? undefined) === undefined && replicas > 1 && claimTemplatesOf(live).size > 0;
  if (!shrinks || wanted?.persistentVolumeClaimRetentionPolicy?.whenScaled !== 'Delete') return undefined;
  return `the chart gives it no count, so if Helm created it, it would shrink from ${replicas} pods to 1, and delete the others' claims. Render the count.`;
}
