// What is true of each of Kubernetes' types, and of a few well-known custom ones.

import { API_SERVICES, CRDS, findBuiltIn } from '../kube/built-in.ts';
import { controllerOf, type KubeObject, type ResourceType } from '../kube/objects.ts';
import { plural } from '../util/text.ts';
import {
  conditionOf,
  failed,
  inProgress,
  inWords,
  missingCondition,
  type Observed,
  type ResourceStatus,
  staleness,
} from './conditions.ts';
import { job } from './job.ts';
import type { Kind } from './kind.ts';
import { pod } from './pod.ts';
import { service } from './service.ts';
import { claim, volume } from './volumes.ts';
import { ARGO_ROLLOUTS, unreadyCustom, unreadyRollout, WORKLOAD_KINDS } from './workloads.ts';

const ADMISSION = 'admissionregistration.k8s.io';
const policy: Kind = { creationStage: 1 };
// That a webhook configuration exists says nothing of whether its server answers.
const webhookConfiguration: Kind = { unready: unreadyCustom, creationStage: 1, loggable: true };
/** Admission turns down an object that names one of these before it exists. */
const namedByOthers: Kind = { creationStage: -1 };

const definition: Kind = {
  holdsData: 'deleting a CRD deletes every object of its type',
  creationStage: -2,
  unready(object) {
    const names = conditionOf(object, 'NamesAccepted');
    return names?.status === 'False' ? failed(inWords(names, object)) : missingCondition(object, 'Established');
  },
  async takesAlong(reader, { metadata }, saved) {
    const unsaved = (object: KubeObject): true | undefined => !saved.has(object.metadata.uid) || undefined;
    // Any failure to count, a dead conversion webhook above all, must not stand in the way of the deletion.
    const objects = await reader
      .type(metadata.name)
      .then((type) => type && reader.list(type, { metadataOnly: true }, unsaved))
      .catch(() => undefined);
    if (!objects) return 'its objects, which could not be counted,';
    return objects.length === 0 ? undefined : `its ${plural(objects.length, 'object')}`;
  },
};

/** The controller that fills in an aggregated role does so by server-side apply, which creates what is missing. */
const clusterRole: Kind = {
  ...namedByOthers,
  mayLeaveRemnant: (object) => 'aggregationRule' in object,
  isRemnant: ({ metadata: { managedFields = [] } }) =>
    managedFields.length > 0 && managedFields.every(({ manager }) => manager === 'clusterrole-aggregation-controller'),
};

const KINDS: Record<string, Kind> = {
  ...WORKLOAD_KINDS,
  'jobs.batch': job,
  pods: pod,
  services: service,
  persistentvolumeclaims: claim,
  persistentvolumes: volume,
  [CRDS]: definition,
  [ARGO_ROLLOUTS]: { unready: unreadyRollout },
  nodes: { unready: (object) => missingCondition(object, 'Ready') },
  [API_SERVICES]: { unready: (object) => missingCondition(object, 'Available') },
  'poddisruptionbudgets.policy': { unready: (object) => staleness(object, object.status?.observedGeneration ?? 0) },
  secrets: { secret: true },
  configmaps: { oneWay: ([key]) => (key === 'immutable' ? 'an immutable ConfigMap stays so' : undefined) },
  namespaces: {
    holdsData: 'deleting a Namespace deletes everything in it',
    creationStage: -2,
    takesAlong: async () => 'everything in it',
  },
  serviceaccounts: namedByOthers,
  'roles.rbac.authorization.k8s.io': namedByOthers,
  'clusterroles.rbac.authorization.k8s.io': clusterRole,
  'priorityclasses.scheduling.k8s.io': namedByOthers,
  'runtimeclasses.node.k8s.io': namedByOthers,
  [`mutatingwebhookconfigurations.${ADMISSION}`]: webhookConfiguration,
  [`validatingwebhookconfigurations.${ADMISSION}`]: webhookConfiguration,
  [`mutatingadmissionpolicies.${ADMISSION}`]: policy,
  [`mutatingadmissionpolicybindings.${ADMISSION}`]: policy,
  [`validatingadmissionpolicies.${ADMISSION}`]: policy,
  [`validatingadmissionpolicybindings.${ADMISSION}`]: policy,
};

export const kindOf = ({ resource }: Pick<ResourceType, 'resource'>): Kind => KINDS[resource] ?? {};

/** Whether its controller makes another in its place, so that nothing is to be brought back. */
export const isLeftToController = (type: Pick<ResourceType, 'resource'>, object: KubeObject): boolean =>
  Boolean(kindOf(type).replaceable && controllerOf(object));

/** Undefined when the object is ready. */
export function unreadiness(resource: string, object: Observed): ResourceStatus | undefined {
  if (object.metadata.deletionTimestamp) return inProgress('it is being deleted');
  const { unready } = kindOf({ resource });
  if (unready) return unready(object);
  // As in kstatus, Kubernetes' other types have nothing to wait for but a controller that has seen them.
  return findBuiltIn(resource) ? staleness(object, object.status?.observedGeneration) : unreadyCustom(object);
}
