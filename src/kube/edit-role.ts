// What Kubernetes' `edit` role may write. Whoever has it in a namespace can also write the state that is stored there,
// so that state is no authority for anything more.

import type { V1PolicyRule } from '@kubernetes/client-node';
import { grants } from './access.ts';
import { builtIn } from './built-in.ts';
import type { Reader } from './client.ts';
import { remembered } from './concurrently.ts';
import type { KubeObject, ResourceType } from './objects.ts';
import { unlessForbidden } from './status.ts';

/** What the role may write in every supported version, with `/scale` where a type has it. */
export const EDITABLE = new Set([
  'configmaps',
  'persistentvolumeclaims',
  'pods',
  'replicationcontrollers',
  'secrets',
  'serviceaccounts',
  'services',
  'daemonsets.apps',
  'deployments.apps',
  'replicasets.apps',
  'statefulsets.apps',
  'horizontalpodautoscalers.autoscaling',
  'cronjobs.batch',
  'jobs.batch',
  'leases.coordination.k8s.io',
  'ingresses.networking.k8s.io',
  'networkpolicies.networking.k8s.io',
  'poddisruptionbudgets.policy',
]);

export interface Writing {
  type: Pick<ResourceType, 'resource' | 'plural' | 'group' | 'namespaced'>;
  /** The object's. */
  namespace?: string;
  /** The default is `patch`. */
  verb?: 'create' | 'patch' | 'delete';
  subresource?: 'scale';
}

const rulesByReader = new WeakMap<Reader, Promise<V1PolicyRule[]>>();

/** The role's rules in this cluster, which operators add their types to. An account that may not read them gets none. */
async function readRules(reader: Reader): Promise<V1PolicyRule[]> {
  const address = { type: builtIn('clusterroles.rbac.authorization.k8s.io'), name: 'edit' };
  return (await reader.get<KubeObject & { rules?: V1PolicyRule[] }>(address).catch(unlessForbidden))?.rules ?? [];
}

/** Why `edit` in the namespace `home` could not make this write. Undefined if it could. */
export async function beyondEditRole(
  reader: Reader,
  home: string,
  { type, namespace, verb = 'patch', subresource }: Writing,
): Promise<string | undefined> {
  if (!type.namespaced) return 'it is cluster-scoped';
  if (namespace !== home) return `it is outside namespace ${home}`;
  if (EDITABLE.has(type.resource)) return undefined;
  const rules = await remembered(rulesByReader, reader, () => readRules(reader));
  const isGranted = rules.some((rule) => grants(rule, { verb, resource: type.resource, subresource }));
  return isGranted ? undefined : `the edit role is not known to cover ${type.resource}`;
}
