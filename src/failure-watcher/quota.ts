// Under a quota with room for one more pod, the watcher would keep out the very hook that waits for it.
import type { CoreV1Event } from '@kubernetes/client-node';
import { builtIn } from '../kube/built-in.ts';
import type { Client, Reader } from '../kube/client.ts';
import type { KubeObject } from '../kube/objects.ts';
import { createdAt } from './live-hooks.ts';
import { type Note, remember } from './note.ts';
import { gateNames, type Watcher } from './permissions.ts';

export const NO_ROOM =
  "The namespace's quota has no room for both the watcher's pod and the hook's. Raise it, or lower the chart's resources.";

/** Whether a quota has refused the pod of the watcher's pre hook, which has had none since `since`. */
async function isGateKeptOut(reader: Reader, watcher: Watcher, since: number): Promise<boolean> {
  const { namespace } = watcher;
  const options = { namespace, fields: 'involvedObject.kind=Job,reason=FailedCreate' };
  const [uid] = await reader.list(builtIn('events'), options, (event: KubeObject & CoreV1Event) => {
    const isGate = gateNames(watcher).includes(event.involvedObject.name ?? '') && createdAt(event) >= since;
    return isGate && event.message?.includes('exceeded quota') ? event.involvedObject.uid : undefined;
  });
  if (!uid) return false;
  const own = { namespace, labels: `batch.kubernetes.io/controller-uid=${uid}`, metadataOnly: true };
  return (await reader.list(builtIn('pods'), own, () => true)).length === 0;
}

/** Whether the watcher has to leave. Its note says so first, so that a pod which gets in just then does not count on it. */
export async function mustMakeRoom(client: Client, watcher: Watcher, note: Note, since: number): Promise<boolean> {
  if (!(await isGateKeptOut(client, watcher, since))) return false;
  const { problem } = note.memory;
  await remember(client, watcher, note, { problem: NO_ROOM });
  if (await isGateKeptOut(client, watcher, since)) return true;
  await remember(client, watcher, note, { problem });
  return false;
}
