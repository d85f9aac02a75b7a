// Kubernetes Events, which `kubectl describe` shows below an object.

import type { CoreV1Event } from '@kubernetes/client-node';
import { builtIn } from './built-in.ts';
import type { Client, Reader } from './client.ts';
import { apiVersionOf, FIELD_MANAGER, type KubeObject, type ResourceType } from './objects.ts';

export interface Notice {
  /** The Event's own name, so that a request which is sent again makes no second one. */
  id: string;
  about: { type: ResourceType; namespace: string; name: string; uid: string };
  reason: string;
  message: string;
  /** When it happened, by the server's clock. */
  at: number;
}

/** The server takes no longer message from a newer client, and kubectl prints it on one line. */
const LONGEST_MESSAGE = 1024;

export async function createEvent(client: Client, { id, about, reason, message, at }: Notice): Promise<void> {
  const { type, ...object } = about;
  const [address, time] = [{ type: builtIn('events'), namespace: about.namespace, name: id }, new Date(at)];
  const event: CoreV1Event = {
    apiVersion: 'v1',
    kind: 'Event',
    metadata: { name: id },
    involvedObject: { apiVersion: apiVersionOf(type), kind: type.kind, ...object },
    type: 'Normal',
    reason,
    message: message.slice(0, LONGEST_MESSAGE),
    source: { component: FIELD_MANAGER },
    reportingComponent: FIELD_MANAGER,
    count: 1,
    firstTimestamp: time,
    lastTimestamp: time,
  };
  await client.create(address, JSON.stringify(event), FIELD_MANAGER);
}

/** The newest Event of type Warning about an object. */
export async function lastWarningAbout(reader: Reader, { metadata }: KubeObject) {
  const options = { namespace: metadata.namespace, fields: `involvedObject.uid=${metadata.uid},type=Warning` };
  const warnings = await reader.list(builtIn('events'), options, (item) => {
    const { reason = '', message = '', lastTimestamp, series, eventTime } = item as CoreV1Event;
    return { reason, message, at: String(series?.lastObservedTime ?? lastTimestamp ?? eventTime) };
  });
  return warnings.sort((a, b) => a.at.localeCompare(b.at)).at(-1);
}
