import { DNS_SUBDOMAIN } from '../util/names.ts';
import { nearest } from '../util/text.ts';
import type { ResourceType } from './objects.ts';

// Kubernetes' own types, by API version. They need no discovery, and their scope is known with no cluster.
// Each entry is `Kind[:plural][,short name]...`. A leading `!` means cluster-scoped; a trailing `+` means scalable.
// The version `?` differs between supported Kubernetes versions, so it is discovered.
const TABLE: Record<string, string> = {
  '/v1': `ConfigMap,cm Endpoints:endpoints,ep Event,ev LimitRange,limits !Namespace,ns !Node,no Pod,po PodTemplate
    PersistentVolumeClaim,pvc !PersistentVolume,pv ReplicationController,rc+ ResourceQuota,quota Secret
    ServiceAccount,sa Service,svc`,
  'apps/v1': 'ControllerRevision DaemonSet,ds Deployment,deploy+ ReplicaSet,rs+ StatefulSet,sts+',
  'batch/v1': 'CronJob,cj Job',
  'autoscaling/v2': 'HorizontalPodAutoscaler,hpa',
  'policy/v1': 'PodDisruptionBudget,pdb',
  'admissionregistration.k8s.io/v1': '!MutatingWebhookConfiguration !ValidatingWebhookConfiguration',
  'admissionregistration.k8s.io/?': `!ValidatingAdmissionPolicy:validatingadmissionpolicies
    !ValidatingAdmissionPolicyBinding !MutatingAdmissionPolicy:mutatingadmissionpolicies !MutatingAdmissionPolicyBinding`,
  'apiextensions.k8s.io/v1': '!CustomResourceDefinition,crd,crds',
  'apiregistration.k8s.io/v1': '!APIService',
  'certificates.k8s.io/v1': '!CertificateSigningRequest,csr',
  'coordination.k8s.io/v1': 'Lease',
  'discovery.k8s.io/v1': 'EndpointSlice',
  'flowcontrol.apiserver.k8s.io/v1': '!FlowSchema !PriorityLevelConfiguration',
  'networking.k8s.io/v1': 'Ingress:ingresses,ing !IngressClass:ingressclasses NetworkPolicy:networkpolicies,netpol',
  'node.k8s.io/v1': '!RuntimeClass:runtimeclasses',
  'rbac.authorization.k8s.io/v1': '!ClusterRole !ClusterRoleBinding Role RoleBinding',
  'scheduling.k8s.io/v1': '!PriorityClass:priorityclasses,pc',
  'storage.k8s.io/v1': '!CSIDriver !CSINode !StorageClass:storageclasses,sc !VolumeAttachment',
};

export const API_SERVICES = 'apiservices.apiregistration.k8s.io';
export const CLAIMS = 'persistentvolumeclaims';
export const CRDS = 'customresourcedefinitions.apiextensions.k8s.io';
export const DAEMON_SETS = 'daemonsets.apps';
export const DEPLOYMENTS = 'deployments.apps';
export const ENDPOINT_SLICES = 'endpointslices.discovery.k8s.io';
export const INGRESSES = 'ingresses.networking.k8s.io';
export const JOBS = 'jobs.batch';
export const REPLICA_SETS = 'replicasets.apps';
export const STATEFUL_SETS = 'statefulsets.apps';

interface BuiltInType extends ResourceType {
  /** The names that kubectl takes for it, in lower case. */
  aliases: string[];
}

export const BUILT_IN_TYPES: readonly BuiltInType[] = Object.entries(TABLE).flatMap(([apiVersion, entries]) => {
  const [group = '', version = ''] = apiVersion.split('/');
  return entries.split(/\s+/).map((entry) => {
    const [, clusterScoped, kind = '', irregular, shorts = '', scalable] =
      /^(!?)(\w+)(?::(\w+))?(?:,([\w,]+))?(\+?)$/.exec(entry) ?? [];
    const plural = irregular ?? `${kind.toLowerCase()}s`;
    return {
      resource: group ? `${plural}.${group}` : plural,
      plural,
      group,
      version,
      kind,
      namespaced: !clusterScoped,
      scalable: Boolean(scalable),
      aliases: [plural, kind.toLowerCase(), ...shorts.split(',').filter(Boolean)],
    };
  });
});

const BY_RESOURCE = new Map(BUILT_IN_TYPES.map((type) => [type.resource, type]));

export const findBuiltIn = (resource: string): ResourceType | undefined => BY_RESOURCE.get(resource);

export function builtIn(resource: string): ResourceType {
  const type = findBuiltIn(resource);
  if (!type) throw new Error(`${resource} is not a built-in type`);
  return type;
}

export const POD_TYPE = builtIn('pods');
export const SERVICE_TYPE = builtIn('services');

export function splitResource(resource: string): { plural: string; group: string } {
  const [plural = '', ...group] = resource.split('.');
  return { plural, group: group.join('.') };
}

/** As in kubectl, a name may have any case and may end in the group, and a built-in type comes before a custom one. */
export function builtInNamed(name: string): ResourceType | undefined {
  const { plural: alias, group } = splitResource(name.toLowerCase());
  return BUILT_IN_TYPES.find((type) => type.aliases.includes(alias) && (type.group === group || !name.includes('.')));
}

/** Drops the version from kubectl's `plural.version.group`. A group may begin with the same word, so it is only a guess. */
export const withoutVersion = (resource: string): string =>
  resource.replace(/^([^.]+)\.v\d+((alpha|beta)\d+)?(?=\.|$)/, '$1');

function builtInMeantBy(text: string): ResourceType | undefined {
  const { plural, group } = splitResource(withoutVersion(text.toLowerCase()));
  const sameGroup = BUILT_IN_TYPES.filter(
    (type) =>
      group === '' ||
      (group === 'core' && type.group === '') ||
      type.group.startsWith(`${group}.`) ||
      (type.group !== '' && nearest(group, [type.group], 1)),
  );
  const aliases = sameGroup.flatMap((type) => type.aliases);
  const alias = nearest(plural, aliases, plural.length > 4 ? 2 : 0) ?? plural.replace(/s$/, '');
  return sameGroup.find((type) => type.aliases.includes(alias));
}

/** A plural of 63 characters, a dot and a group of 253, with a little to spare. */
export const LONGEST_RESOURCE = 320;

/** Gives the full name. An unknown word is a mistake: taken for a type that is not installed, it would pass in silence. */
export function parseResource(text: string): string {
  const known = builtInNamed(text);
  if (known) return known.resource;
  if (text.length > LONGEST_RESOURCE)
    throw new SyntaxError(`is longer than the limit of ${LONGEST_RESOURCE} characters`);
  const meant = builtInMeantBy(text);
  if (meant) throw new SyntaxError(`${JSON.stringify(text)} is not a resource. Did you mean "${meant.resource}"?`);
  if (text.includes('.') && DNS_SUBDOMAIN.test(text)) return text;
  throw new SyntaxError(
    `${JSON.stringify(text)} is not a resource. Write its lower-case plural and its API group, with no version, as in "certificates.cert-manager.io". A custom type's short name works only in "chartsweep run", on a cluster that has the type`,
  );
}
