// Verifies deletions. Gone means that this UID is gone, and that nothing has taken its name.
import type { Change, Straggler } from '../actions/action.ts';
import { stragglerOf } from '../actions/changes.ts';
import { addressOf, type Reader } from '../kube/client.ts';
import { concurrently, groupBy } from '../kube/concurrently.ts';
import { type KubeObject, nameManagers } from '../kube/objects.ts';
import { lingering } from '../kube/readiness.ts';

/** Up to this many objects are read one by one, which spares a list of all their neighbours. */
const FEW = 16;

const keyOf = ({ metadata }: KubeObject): string => `${metadata.namespace}/${metadata.name}`;

function judge(change: Change, live: KubeObject | undefined): Straggler | undefined {
  if (!live) return undefined;
  if (live.metadata.uid === change.object.metadata.uid)
    return stragglerOf(change, 'still-present', { why: lingering(live) });
  // A pod is deleted so that it is replaced.
  if (change.type.resource === 'pods') return undefined;
  const why = `it was deleted, and re-created by ${nameManagers(live.metadata.managedFields)}; stop that controller first, with a scaleDown step`;
  return stragglerOf(change, 're-created', { why, hopeless: true });
}

async function stragglersOfType(reader: Reader, changes: [Change, ...Change[]]): Promise<Straggler[]> {
  const [{ type, object, found }] = changes;
  if (changes.length <= FEW || found?.byName) {
    const look = async (change: Change) =>
      judge(change, await reader.get(addressOf(type, change.object), { metadataOnly: true }));
    return (await concurrently(changes, look)).flatMap((straggler) => straggler ?? []);
  }
  const byKey = new Map(changes.map((change) => [keyOf(change.object), change]));
  const namespace = found?.acrossNamespaces ? undefined : object.metadata.namespace;
  return reader.list(type, { namespace, metadataOnly: true }, (live) => {
    const change = byKey.get(keyOf(live));
    return change && judge(change, live);
  });
}

export async function undeleted(reader: Reader, deletions: Change[]): Promise<Straggler[]> {
  const byType = groupBy(deletions, ({ type }) => type.resource);
  return (await Promise.all([...byType.values()].map((changes) => stragglersOfType(reader, changes)))).flat();
}
