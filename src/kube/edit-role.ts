// What Kubernetes' `edit` role may write. Whoever has it in a namespace can also write the state that is stored there,
// so that state is no authority for anything more.

import type { V1PolicyRule } from '@kubernetes/client-node';
import { builtIn } from './built-in.ts';
import type { Reader } from './client.ts';
import type { KubeObject, ResourceType } from './objects.ts';
import { hasStatus } from './status.ts';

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
function liveRules(reader: Reader): Promise<V1PolicyRule[]> {
  const address = { type: builtIn('clusterroles.rbac.authorization.k8s.io'), name: 'edit' };
  const rules =
    rulesByReader.get(reader) ??
    reader.get<KubeObject & { rules?: V1PolicyRule[] }>(address).then(
      (role) => role?.rules ?? [],
      (error: unknown) => {
        if (hasStatus(error, 403)) return [];
        rulesByReader.delete(reader);
        throw error;
      },
    );
  rulesByReader.set(reader, rules);
  return rules;
}

const covers = (given: string[] | undefined, wanted: string): boolean =>
  Boolean(given?.includes(wanted) || given?.includes('*'));

/** Why `edit` in the namespace `home` could not make this write. Undefined if it could. */
export async function beyondEditRole(
  reader: Reader,
  home: string,
  { type, namespace, verb = 'patch', subresource }: Writing,
): Promise<string | undefined> {
  if (!type.namespaced) return 'it is cluster-scoped';
  if (namespace !== home) return `it is outside namespace ${home}`;
  if (EDITABLE.has(type.resource)) return undefined;
  const resource = subresource ? `${type.plural}/${subresource}` : type.plural;
  const isGranted = (await liveRules(reader)).some(
    ({ apiGroups, resources, verbs, resourceNames }) =>
      !resourceNames?.length && covers(apiGroups, type.group) && covers(resources, resource) && covers(verbs, verb),
  );
  return isGranted ? undefined : `the edit role is not known to cover ${type.resource}`;
}
