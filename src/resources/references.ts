// Which objects another one cannot work without.

import type * as k8s from '@kubernetes/client-node';
import { CLAIMS, INGRESSES, STATEFUL_SETS } from '../kube/built-in.ts';
import type { KubeObject } from '../kube/objects.ts';

const PRIORITY_CLASSES = 'priorityclasses.scheduling.k8s.io';
const STORAGE_CLASSES = 'storageclasses.storage.k8s.io';
const RUNTIME_CLASSES = 'runtimeclasses.node.k8s.io';
const INGRESS_CLASSES = 'ingressclasses.networking.k8s.io';
const rbac = (plural: string): string => `${plural}.rbac.authorization.k8s.io`;

/** Pods, and the built-in types that make them. */
export const POD_SOURCES = [
  'pods',
  'deployments.apps',
  STATEFUL_SETS,
  'daemonsets.apps',
  'replicasets.apps',
  'jobs.batch',
  'cronjobs.batch',
];

/** For each type that objects refer to, the types of those objects. */
export const REFERRERS = new Map<string, string[]>([
  ['configmaps', POD_SOURCES],
  ['secrets', [...POD_SOURCES, 'serviceaccounts', INGRESSES]],
  [CLAIMS, POD_SOURCES],
  ['serviceaccounts', POD_SOURCES],
  ['services', [STATEFUL_SETS, INGRESSES]],
  [rbac('roles'), [rbac('rolebindings')]],
  [rbac('clusterroles'), [rbac('rolebindings'), rbac('clusterrolebindings')]],
  [PRIORITY_CLASSES, POD_SOURCES],
  [RUNTIME_CLASSES, POD_SOURCES],
  [STORAGE_CLASSES, [STATEFUL_SETS, CLAIMS]],
  [INGRESS_CLASSES, [INGRESSES]],
]);

/** Names, by the type that they refer to. */
type References = Record<string, (string | undefined)[]>;

type Reference = { name?: string; optional?: boolean } | undefined;

/** A rendered chart may have null for a list, or for an item. */
const itemsOf = <T>(list: T[] | undefined): T[] => (Array.isArray(list) ? list.filter(Boolean) : []);

const required = (references: Reference[]): (string | undefined)[] =>
  references.filter((it) => !it?.optional).map((it) => it?.name);

/** Besides a Secret's own volume, a storage driver may take its credentials from one. */
function secretsOfVolume(volume: k8s.V1Volume): Reference[] {
  const { secret, csi, azureFile, cephfs, cinder, flexVolume, iscsi, rbd } = volume;
  return [
    { name: secret?.secretName, optional: secret?.optional },
    { name: azureFile?.secretName },
    csi?.nodePublishSecretRef,
    ...[cephfs, cinder, flexVolume, iscsi, rbd].map((it) => it?.secretRef),
  ];
}

function referencesOfPod(spec: k8s.V1PodSpec): References {
  const containers = [...itemsOf(spec.initContainers), ...itemsOf(spec.containers)];
  const volumes = itemsOf(spec.volumes);
  const projected = volumes.flatMap((it) => itemsOf(it.projected?.sources));
  const env = containers.flatMap((it) => itemsOf(it.env)).flatMap(({ valueFrom }) => valueFrom ?? []);
  const envFrom = containers.flatMap((it) => itemsOf(it.envFrom));
  return {
    configmaps: required([
      ...[...volumes, ...projected].map(({ configMap }) => configMap),
      ...env.map(({ configMapKeyRef }) => configMapKeyRef),
      ...envFrom.map(({ configMapRef }) => configMapRef),
    ]),
    secrets: required([
      ...volumes.flatMap(secretsOfVolume),
      ...projected.map(({ secret }) => secret),
      ...env.map(({ secretKeyRef }) => secretKeyRef),
      ...envFrom.map(({ secretRef }) => secretRef),
      ...itemsOf(spec.imagePullSecrets),
    ]),
    [CLAIMS]: volumes.map((it) => it.persistentVolumeClaim?.claimName),
    serviceaccounts: [spec.serviceAccountName],
    [PRIORITY_CLASSES]: [spec.priorityClassName],
    [RUNTIME_CLASSES]: [spec.runtimeClassName],
  };
}

function referencesOfSet({ metadata, spec }: KubeObject<k8s.V1StatefulSetSpec>): References {
  const [count, start] = [spec?.replicas ?? 1, spec?.ordinals?.start ?? 0];
  // At zero the set may be held from any count, so the `*` stands for every ordinal.
  const ordinals = count === 0 ? ['*'] : Array.from({ length: count }, (_, index) => start + index);
  const templates = itemsOf(spec?.volumeClaimTemplates);
  return {
    services: [spec?.serviceName],
    [CLAIMS]: templates.flatMap((it) => ordinals.map((ordinal) => `${it.metadata?.name}-${metadata.name}-${ordinal}`)),
    [STORAGE_CLASSES]: templates.map((it) => it.spec?.storageClassName),
  };
}

function referencesOfIngress({ spec }: KubeObject<k8s.V1IngressSpec>): References {
  const paths = itemsOf(spec?.rules).flatMap(({ http }) => itemsOf(http?.paths));
  return {
    services: [spec?.defaultBackend, ...paths.map(({ backend }) => backend)].map((it) => it?.service?.name),
    secrets: itemsOf(spec?.tls).map(({ secretName }) => secretName),
    [INGRESS_CLASSES]: [spec?.ingressClassName],
  };
}

/** A pod itself, or the template of the pods that a workload makes. */
export function podOf(resource: string, object: KubeObject): k8s.V1PodTemplateSpec | undefined {
  if (resource === 'pods') return object as k8s.V1PodTemplateSpec;
  if (resource === 'cronjobs.batch') return (object.spec as k8s.V1CronJobSpec | undefined)?.jobTemplate?.spec?.template;
  return POD_SOURCES.includes(resource) ? (object.spec as k8s.V1StatefulSetSpec | undefined)?.template : undefined;
}

/** Those besides the references of its pods. */
function ownReferences(resource: string, object: KubeObject): References {
  const { roleRef, imagePullSecrets, spec } = object as Partial<
    k8s.V1RoleBinding & k8s.V1ServiceAccount & k8s.V1PersistentVolumeClaim
  >;
  if (resource === INGRESSES) return referencesOfIngress(object as KubeObject<k8s.V1IngressSpec>);
  if (resource === STATEFUL_SETS) return referencesOfSet(object as KubeObject<k8s.V1StatefulSetSpec>);
  if (resource === 'serviceaccounts') return { secrets: required(itemsOf(imagePullSecrets)) };
  if (resource === CLAIMS) return { [STORAGE_CLASSES]: [spec?.storageClassName] };
  return roleRef ? { [rbac(roleRef.kind === 'Role' ? 'roles' : 'clusterroles')]: [roleRef.name] } : {};
}

/** What an object refers to, each as `RESOURCE/NAME`. */
export function referencesOf(resource: string, object: KubeObject): string[] {
  const pod = podOf(resource, object)?.spec;
  const all = [pod ? referencesOfPod(pod) : {}, ownReferences(resource, object)].flatMap((it) => Object.entries(it));
  return [...new Set(all.flatMap(([used, names]) => names.flatMap((name) => (name ? `${used}/${name}` : []))))];
}

/** The forms in which `referencesOf` gives an object. */
export const referencesTo = (resource: string, name: string): string[] => [
  ...new Set([`${resource}/${name}`, `${resource}/${name.replace(/-\d+$/, '-*')}`]),
];
