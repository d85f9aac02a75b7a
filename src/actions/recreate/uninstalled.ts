// A release may be uninstalled while one of its workloads is deleted. Helm then misses the pods that it had left serving.

import type { Replaced } from '../../backup/reading.ts';
import { deletion } from '../../change/builders.ts';
import type { Decision, Target } from '../../change/change.ts';
import { builtIn, DEPLOYMENTS } from '../../kube/built-in.ts';
import { addressOf, type Reader } from '../../kube/client.ts';
import { controllerOf } from '../../kube/objects.ts';
import { POD_KEEPERS } from '../../resources/re-creation.ts';
import { HASH_LABELS, isHandedOver, orphanedHistory, podsMadeBy, selects } from './handover.ts';
import { removeRevisions } from './stale-revisions.ts';

/** Deletes what a saved workload has left ownerless, as the uninstall would have. Claims stay. */
export async function removeLeftovers(reader: Reader, { resource, deleted }: Replaced): Promise<Decision> {
  if (!POD_KEEPERS.includes(resource)) return {};
  const workload = { type: builtIn(resource), object: deleted };
  const live = await reader.get(addressOf(workload.type, deleted), { metadataOnly: true });
  if (live && !live.metadata.deletionTimestamp) return {};
  const history = await orphanedHistory(reader, workload);
  const pods = (await podsMadeBy(reader, workload))
    .filter((pod) => !controllerOf(pod) && (isHandedOver(pod) || selects(deleted, pod.metadata.labels)))
    .map((object) => ({ type: builtIn('pods'), object }));
  const remove = (it: Target) =>
    deletion({ ...it, found: { byName: true } }, 'handed-over', 'its release has been uninstalled');
  if (resource === DEPLOYMENTS) return { changes: [...history, ...pods].map(remove) };
  const revisions = history.map(({ object }) => object);
  return { changes: pods.map(remove), ...(await removeRevisions(reader, revisions, HASH_LABELS[resource] ?? '')) };
}
