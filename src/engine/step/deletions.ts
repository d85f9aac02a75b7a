// Verifies deletions. Gone means that this UID is gone, and that nothing has taken its name.

import { pendingOf, refOfTarget } from '../../change/builders.ts';
import type { Change, PendingResource } from '../../change/change.ts';
import { STOP_ITS_CONTROLLER } from '../../holds/reach.ts';
import { addressOf, type Reader } from '../../kube/client.ts';
import { concurrently, groupBy } from '../../kube/concurrently.ts';
import { idOf, type KubeObject, nameManagers, refOf } from '../../kube/objects.ts';
import { failed, inProgress, lingering } from '../../resources/conditions.ts';
import { kindOf } from '../../resources/index.ts';

/** Up to this many objects are read one by one, which spares a list of all their neighbours. */
const FEW = 16;

function judge(change: Change, live: KubeObject | undefined): PendingResource | undefined {
  if (!live) return undefined;
  if (live.metadata.uid === change.object.metadata.uid)
    return pendingOf(change, 'still-present', inProgress(lingering(live)));
  if (kindOf(change.type).replaceable) return undefined;
  const why = `it was deleted, and re-created by ${nameManagers(live.metadata.managedFields)}; ${STOP_ITS_CONTROLLER}`;
  return pendingOf(change, 're-created', failed(why));
}

async function pendingOfType(reader: Reader, changes: [Change, ...Change[]]): Promise<PendingResource[]> {
  const [{ type, object, found }] = changes;
  if (changes.length <= FEW || found?.byName) {
    const look = async (change: Change) =>
      judge(change, await reader.get(addressOf(type, change.object), { metadataOnly: true }));
    return (await concurrently(changes, look)).flatMap((pendingResource) => pendingResource ?? []);
  }
  const byKey = new Map(changes.map((change) => [idOf(refOfTarget(change)), change]));
  const namespace = found?.acrossNamespaces ? undefined : object.metadata.namespace;
  return reader.list(type, { namespace, metadataOnly: true }, (live) => {
    const change = byKey.get(idOf(refOf(type, live)));
    return change && judge(change, live);
  });
}

export async function undeleted(reader: Reader, deletions: Change[]): Promise<PendingResource[]> {
  const byType = groupBy(deletions, ({ type }) => type.resource);
  return (await Promise.all([...byType.values()].map((changes) => pendingOfType(reader, changes)))).flat();
}
