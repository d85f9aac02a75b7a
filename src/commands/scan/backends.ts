// What dead webhook configurations and dead APIs have in common: a Service, and perhaps somebody who still deploys them.

import type { Target } from '../../change/change.ts';
import { describeRelease, markedRelease } from '../../helm/marks.ts';
import { builtIn } from '../../kube/built-in.ts';
import type { Reader } from '../../kube/client.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { hasStatus } from '../../kube/status.ts';
import { rivalByLabel } from '../../ownership/takeover.ts';
import { trackerOf } from '../../ownership/trackers.ts';
import { listSome } from '../../util/text.ts';
import type { Finding, StepFields } from './finding.ts';

export interface ServiceRef {
  namespace: string;
  name: string;
}

/** False also when the account may not look. */
export function isMissing(reader: Reader, { namespace, name }: ServiceRef): Promise<boolean> {
  return reader.get({ type: builtIn('services'), namespace, name }, { metadataOnly: true }).then(
    (service) => !service,
    (error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      return false;
    },
  );
}

/** A step may be run long after its scan. With this condition it acts only while a field of the object is as it was. */
export function stillAsSeen({ type, object }: Target, field: 'uid' | 'generation' | 'resourceVersion'): StepFields {
  const { namespace, name, [field]: value } = object.metadata;
  const where = `jsonpath={.metadata.${field}}=${value}`;
  return { resources: [type.resource], ...(namespace && { namespace }), names: [name], where };
}

/** By then the object may call another Service, or its `missing` ones may be back. */
export function whileAsSeen(target: Target, missing?: { namespace: string; names: string[] }): StepFields {
  const exists = stillAsSeen(target, 'resourceVersion');
  return { when: { exists, ...(missing && { absent: { resources: ['services'], ...missing } }) } };
}

/** For a configuration whose Service is there, and whose server may come back. */
export function whileDead(target: Target): StepFields {
  const exists = stillAsSeen(target, 'resourceVersion');
  return { when: { exists, absent: { ...exists, where: 'ready' } } };
}

/** The API server goes on calling what is being deleted, and deleting it again changes nothing. */
export function wayPastFinalizers({ type, object }: Target): Pick<Finding, 'next' | 'command'> | undefined {
  const { name, deletionTimestamp, finalizers = [] } = object.metadata;
  if (!deletionTimestamp) return undefined;
  return {
    next: `It is being deleted, and stays in force until these finalizers go: ${listSome(finalizers)}. If nothing will remove them, do so by hand.`,
    command: ['kubectl', 'edit', `${type.resource}/${name}`],
  };
}

/** Readiness gives up on an object that is being deleted, but a scan asks whether it still works. */
export const undeleted = <T extends KubeObject>(object: T): T => ({
  ...object,
  metadata: { ...object.metadata, deletionTimestamp: undefined },
});

/** Whoever claims an object, and so may want it or make it again. */
export function claimantOf(target: Target): string | undefined {
  const { object } = target;
  const release = markedRelease(object);
  const [owner] = object.metadata.ownerReferences ?? [];
  if (release) return `it belongs to Helm ${describeRelease(release)}`;
  if (owner) return `${owner.kind} ${owner.name} owns it`;
  const tracker = trackerOf(target);
  return tracker ? `it belongs to ${tracker.title}` : rivalByLabel(object)[0]?.evidence;
}
