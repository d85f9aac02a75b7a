// What dead webhook configurations and dead APIs have in common: a Service, and perhaps somebody who still deploys them.

import type { Target } from '../../change/change.ts';
import { describeRelease, markedRelease } from '../../helm/marks.ts';
import { builtIn } from '../../kube/built-in.ts';
import type { Reader } from '../../kube/client.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { unlessForbidden } from '../../kube/status.ts';
import { rivalByLabel } from '../../ownership/managers.ts';
import { trackerOf } from '../../ownership/trackers.ts';
import { listSome, sentence } from '../../util/text.ts';
import { type Advice, asSeen, type StepFields } from './check.ts';

export interface ServiceRef {
  namespace: string;
  name: string;
}

/** False also when the account may not scan. */
export function isMissing(reader: Reader, { namespace, name }: ServiceRef): Promise<boolean | undefined> {
  const reading = reader.get({ type: builtIn('services'), namespace, name }, { metadataOnly: true });
  return reading.then((service) => !service, unlessForbidden);
}

/** The condition of a step for Services that are gone: by its run they may be back, or the object may call others. */
export function whileMissing(target: Target, namespace: string, names: string[]): StepFields {
  return { exists: asSeen(target, 'resourceVersion'), absent: { resources: ['services'], namespace, names } };
}

/** The API server goes on calling what is being deleted, and deleting it again changes nothing. */
export function adviceIfDeleting({ type, object }: Target): Advice | undefined {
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

/** Says who deploys or owns an object, and so may want it or make it again. */
export function deployerOf(target: Target): string | undefined {
  const { object } = target;
  const release = markedRelease(object);
  const [owner] = object.metadata.ownerReferences ?? [];
  if (release) return `it belongs to Helm ${describeRelease(release)}`;
  if (owner) return `${owner.kind} ${owner.name} owns it`;
  const tracker = trackerOf(target);
  return tracker ? `it belongs to ${tracker.title}` : rivalByLabel(object)[0]?.evidence;
}

export const DELETE_DEAD = 'Its Service is gone and nobody claims it, so delete it.';

/** Why an object whose Service is gone is still not simply to be deleted. */
export function stillDeployed(target: Target): string | undefined {
  const deployer = deployerOf(target);
  const advice = 'Deploy that again to bring the Service back. If it is no longer needed, delete it.';
  return deployer && `${sentence(deployer)} ${advice}`;
}
