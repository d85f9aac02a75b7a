import { findBuiltIn } from '../kube/built-in.ts';
import { controllerOf, type KubeObject, type ResourceType } from '../kube/objects.ts';
import { ARGO_ROLLOUTS, argoRollout } from './argo-rollout.ts';
import { clearedInService, clearedInStrategy } from './cleared.ts';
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
import { unreadyCustom } from './custom.ts';
import { job } from './job.ts';
import type { Kind } from './kind.ts';
import { pod } from './pod.ts';
import {
  claimReturn,
  clusterRole,
  definitionReturn,
  jobReturn,
  namedByOthers,
  namespaceReturn,
  podReturn,
  service,
  volumeReturn,
} from './re-creation.ts';
import { claimGrowth, reclaiming } from './volumes.ts';
import { daemonSet, deployment, replicaSet, statefulSet } from './workloads.ts';
export const CRDS = 'customresourcedefinitions.apiextensions.k8s.io';

const ADMISSION = 'admissionregistration.k8s.io';
const policy: Kind = { creationStage: 1 };
// That a webhook configuration exists says nothing of whether its server answers.
const webhookConfiguration: Kind = { unready: unreadyCustom, creationStage: 1, loggable: true };

const inPhase =
  (...phases: string[]): Kind['unready'] =>
  ({ status }) =>
    phases.includes(status?.phase ?? '')
      ? undefined
      : inProgress(`it is ${status?.phase ?? 'Pending'}, not ${phases[0]}`);

function unreadyDefinition(object: Observed): ResourceStatus | undefined {
  const names = conditionOf(object, 'NamesAccepted');
  return names?.status === 'False' ? failed(inWords(names, object)) : missingCondition(object, 'Established');
}

const KINDS = new Map<string, Kind>(
  Object.entries({
    'deployments.apps': { ...deployment, clearedBy: clearedInStrategy('strategy') },
    'statefulsets.apps': { ...statefulSet, clearedBy: clearedInStrategy('updateStrategy') },
    'daemonsets.apps': daemonSet,
    'replicasets.apps': replicaSet,
    replicationcontrollers: replicaSet,
    [ARGO_ROLLOUTS]: argoRollout,
    'jobs.batch': job,
    pods: pod,
    nodes: { unready: (object) => missingCondition(object, 'Ready') },
    'poddisruptionbudgets.policy': { unready: (object) => staleness(object, object.status?.observedGeneration ?? 0) },
    secrets: { secret: true },
    services: { clearedBy: clearedInService },
    configmaps: { oneWay: ([key]) => (key === 'immutable' ? 'an immutable ConfigMap stays so' : undefined) },
    persistentvolumeclaims: {
      unready: inPhase('Bound'),
      holdsData: 'deleting a claim may delete its volume',
      oneWay: claimGrowth,
    },
    persistentvolumes: {
      unready: inPhase('Available', 'Bound'),
      holdsData: 'deleting a volume may delete its data',
      losesData: reclaiming,
    },
    namespaces: { holdsData: 'deleting a Namespace deletes everything in it', creationStage: -2 },
    [CRDS]: {
      unready: unreadyDefinition,
      holdsData: 'deleting a CRD deletes every object of its type',
      creationStage: -2,
    },
    'apiservices.apiregistration.k8s.io': { unready: (object) => missingCondition(object, 'Available') },
    [`mutatingwebhookconfigurations.${ADMISSION}`]: webhookConfiguration,
    [`validatingwebhookconfigurations.${ADMISSION}`]: webhookConfiguration,
    [`mutatingadmissionpolicies.${ADMISSION}`]: policy,
    [`mutatingadmissionpolicybindings.${ADMISSION}`]: policy,
    [`validatingadmissionpolicies.${ADMISSION}`]: policy,
    [`validatingadmissionpolicybindings.${ADMISSION}`]: policy,
  } satisfies Record<string, Kind>),
);

for (const [resource, facts] of Object.entries({
  'jobs.batch': jobReturn,
  pods: podReturn,
  services: service,
  persistentvolumeclaims: claimReturn,
  persistentvolumes: volumeReturn,
  namespaces: namespaceReturn,
  [CRDS]: definitionReturn,
  'clusterroles.rbac.authorization.k8s.io': { ...clusterRole, ...namedByOthers },
  'roles.rbac.authorization.k8s.io': namedByOthers,
  serviceaccounts: namedByOthers,
  'priorityclasses.scheduling.k8s.io': namedByOthers,
  'runtimeclasses.node.k8s.io': namedByOthers,
})) {
  KINDS.set(resource, { ...KINDS.get(resource), ...facts });
}

export const kindOf = ({ resource }: Pick<ResourceType, 'resource'>): Kind => KINDS.get(resource) ?? {};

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
