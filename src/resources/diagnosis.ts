// Finds out why a workload, a Job or a pod has not become ready: from one of its pods, or else from its last Event.

import type { V1ContainerStatus, V1LabelSelector } from '@kubernetes/client-node';
import { builtIn } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { lastWarningAbout } from '../kube/events.ts';
import { controllerOf, type KubeObject, type Ref } from '../kube/objects.ts';
import { unlessForbidden, valuesIn } from '../kube/status.ts';
import { redact } from '../util/redact.ts';
import { shellLine } from '../util/shell.ts';
import { conditionOf } from './conditions.ts';
import { formatLabelSelector } from './own-pods.ts';
import { isBroken, isReady, type Pod } from './pod.ts';

const LONGEST_QUOTE = 200;
/** A container waits with these while all is well. */
const STARTING = ['ContainerCreating', 'PodInitializing'];
/** After their first words these repeat what a container has printed, unless they name a status or a connection. */
const WITH_OUTPUT = /^(Unhealthy|FailedP\w+Hook|\w*Probe\w*)$/;
const WITHOUT_OUTPUT = /HTTP probe failed with statuscode: \d+|connection refused|timed out|context deadline exceeded/;

/** These fields name things, which a cause has to be able to name too. */
const NAMING = /^(image|imagePullPolicy|\w+Name)$/;

function quoted(reason: string, message: string | undefined, object: KubeObject): string {
  const rest = JSON.parse(JSON.stringify(object, (key, value) => (NAMING.test(key) ? undefined : value)));
  const text = redact(message, valuesIn(rest)).replace(/\.$/, '');
  const short = text.length > LONGEST_QUOTE ? `${text.slice(0, LONGEST_QUOTE)}...` : text;
  return [redact(reason), short].filter(Boolean).join(': ');
}

async function lastEventOf(reader: Reader, object: KubeObject): Promise<string | undefined> {
  const event = await lastWarningAbout(reader, object).catch(unlessForbidden);
  if (!event) return undefined;
  const { reason, message } = event;
  const safe = [/^\w+ probe \w+/.exec(message)?.[0], WITHOUT_OUTPUT.exec(message)?.[0]].filter(Boolean).join(', ');
  return quoted(reason, WITH_OUTPUT.test(reason) ? safe : message, object);
}

function containerTrouble(pod: Pod, { name, state, lastState, ready }: V1ContainerStatus): string | undefined {
  const { reason = '', message } = state?.waiting ?? {};
  const isCrashing = reason === 'CrashLoopBackOff' || Boolean(state?.running && !ready);
  const ended = state?.terminated ?? (isCrashing ? lastState?.terminated : undefined);
  if (ended && (ended.exitCode !== 0 || reason)) {
    const how = [reason, ended.reason !== 'Error' && redact(ended.reason), `exit code ${ended.exitCode}`].filter(
      Boolean,
    );
    const earlier = state?.running ? ['--previous'] : [];
    const logs = ['kubectl', 'logs', pod.metadata.name, '-c', name, '-n', pod.metadata.namespace ?? '', ...earlier];
    return `has crashed (${how.join(', ')}), and "${shellLine(logs)}" shows why`;
  }
  return reason && !STARTING.includes(reason) ? `is waiting (${quoted(reason, message, pod)})` : undefined;
}

async function podTrouble(reader: Reader, pod: Pod): Promise<string> {
  const { phase = 'Pending', initContainerStatuses = [], containerStatuses = [] } = pod.status ?? {};
  const scheduled = conditionOf(pod, 'PodScheduled');
  if (scheduled?.status === 'False') return `has no node (${quoted(scheduled.reason ?? '', scheduled.message, pod)})`;
  const trouble = [...initContainerStatuses, ...containerStatuses].map((it) => containerTrouble(pod, it)).find(Boolean);
  if (trouble) return trouble;
  const event = await lastEventOf(reader, pod);
  return `is ${phase} and not ready${event ? ` (${event})` : ''}`;
}

/** The pod that says most: a broken one before one that is only slow, and the newest of those. */
async function worstPodOf(reader: Reader, { metadata, spec }: KubeObject): Promise<Pod | undefined> {
  const labels = formatLabelSelector((spec as { selector?: V1LabelSelector } | undefined)?.selector);
  if (!labels) return undefined;
  // A ReplicaSet is named after its owner, and a hash.
  const isOwn = (pod: Pod, owner = controllerOf(pod)): boolean =>
    owner?.uid === metadata.uid || (owner?.kind === 'ReplicaSet' && owner.name.replace(/-\w+$/, '') === metadata.name);
  const rank = (pod: Pod): string =>
    `${isBroken(pod) || pod.status?.phase === 'Failed'} ${pod.metadata.creationTimestamp}`;
  let worst: Pod | undefined;
  await reader.list(builtIn('pods'), { namespace: metadata.namespace, labels }, (pod: Pod) => {
    const isUnready = !isReady(pod) && pod.status?.phase !== 'Succeeded' && !pod.metadata.deletionTimestamp;
    if (isUnready && isOwn(pod) && (!worst || rank(pod) > rank(worst))) worst = pod;
    return undefined;
  });
  return worst;
}

/** Words to add to the message of an object that is not ready, if anything says why. */
export async function diagnose(reader: Reader, { group, kind, namespace, name }: Ref): Promise<string | undefined> {
  const type = await reader.typeOfKind(group, kind);
  const mayHavePods = type && namespace && (type.resource === 'pods' || group !== '');
  const object = mayHavePods ? await reader.get({ type, namespace, name }) : undefined;
  if (!object) return undefined;
  if (type?.resource === 'pods') return `it ${await podTrouble(reader, object as Pod)}`;
  const pod = await worstPodOf(reader, object).catch(unlessForbidden);
  if (pod) return `its pod ${pod.metadata.name} ${await podTrouble(reader, pod)}`;
  const event = await lastEventOf(reader, object);
  return event && `its last warning was ${event}`;
}
