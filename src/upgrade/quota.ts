// A dry run holds one object against a quota. This adds up what the whole operation takes and frees, in its order.
import type {
  V1Container,
  V1PersistentVolumeClaimSpec,
  V1PodSpec,
  V1ResourceQuotaSpec,
  V1ResourceQuotaStatus,
  V1ServiceSpec,
} from '@kubernetes/client-node';
import { builtIn } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import type { KubeObject, ResourceType } from '../kube/objects.ts';
import { unlessForbidden } from '../kube/status.ts';
import { valueAt } from '../util/paths.ts';
import { amountOf } from '../util/values.ts';

/** By the names that a quota has for them. */
export type Usage = Record<string, number>;
type Quota = KubeObject<V1ResourceQuotaSpec, V1ResourceQuotaStatus>;

export const numberOf = (quantity: unknown): number => Number(amountOf(quantity) ?? 0);

/** A chart may render any list as null. */
export const listOf = <T>(list: T[] | undefined): T[] => (Array.isArray(list) ? list.filter(Boolean) : []);

const isSidecar = ({ restartPolicy }: V1Container): boolean => restartPolicy === 'Always';

/** Init containers run one at a time, but a sidecar among them runs beside those after it. A pod's own resources win. */
export function podUsage(spec: V1PodSpec): Usage {
  const [containers, initContainers] = [listOf(spec.containers), listOf(spec.initContainers)];
  const stages = [
    [...containers, ...initContainers.filter(isSidecar)],
    ...initContainers.map((it, index) => [it, ...initContainers.slice(0, index).filter(isSidecar)]),
  ];
  const usage: Usage = { pods: 1 };
  for (const side of ['requests', 'limits'] as const) {
    const names = stages.flat().flatMap((it) => Object.keys(it.resources?.[side] ?? {}));
    const own = spec.resources?.[side] ?? {};
    for (const name of new Set([...names, ...Object.keys({ ...spec.resources?.limits, ...own })])) {
      const sumOf = (some: V1Container[]): number =>
        some.reduce((sum, it) => sum + numberOf(it.resources?.[side]?.[name]), 0);
      // A request that nothing gives is the pod's limit.
      const amount = numberOf(
        own[name] ?? (names.includes(name) ? Math.max(...stages.map(sumOf)) : spec.resources?.limits?.[name]),
      );
      Object.assign(usage, { [`${side}.${name}`]: amount }, side === 'requests' && { [name]: amount });
    }
  }
  return usage;
}

function claimUsage({ resources, storageClassName }: V1PersistentVolumeClaimSpec): Usage {
  const storage = numberOf(resources?.requests?.storage);
  const ofClass = `${storageClassName}.storageclass.storage.k8s.io`;
  return {
    'requests.storage': storage,
    [`${ofClass}/requests.storage`]: storage,
    [`${ofClass}/persistentvolumeclaims`]: 1,
  };
}

function serviceUsage({ type, ports, allocateLoadBalancerNodePorts }: V1ServiceSpec): Usage {
  const isBalanced = type === 'LoadBalancer';
  const onNodes = listOf(ports).filter(
    (it) => type === 'NodePort' || (isBalanced && (allocateLoadBalancerNodePorts !== false || it.nodePort)),
  );
  return { 'services.loadbalancers': Number(isBalanced), 'services.nodeports': onNodes.length };
}

export function usageOf({ resource }: ResourceType, object: KubeObject | undefined): Usage {
  if (!object) return {};
  const count = { [`count/${resource}`]: 1 };
  const spec = object.spec ?? {};
  const hasEnded = ['Succeeded', 'Failed'].includes(String(valueAt(object, ['status', 'phase'])));
  if (resource === 'pods') return hasEnded ? count : { ...count, ...podUsage(spec as V1PodSpec) };
  const more =
    resource === 'services' ? serviceUsage(spec) : resource === 'persistentvolumeclaims' ? claimUsage(spec) : {};
  return { ...count, [resource]: 1, ...more };
}

export interface Quotas {
  /** Adds the difference between two usages, and says which limits that exceeds. */
  charge(from: Usage, to: Usage): string[];
  /** Takes a ResourceQuota that the operation writes, or the name of one that it deletes. */
  set(name: string, quota: KubeObject | undefined): void;
  /** There may be more room than the server sees today. */
  hasChanged: boolean;
}

/** A quota with scopes is left to the server. So are all, for an account that may not list them. */
export async function readQuotas(reader: Reader, namespace: string): Promise<Quotas> {
  const listed = await reader.list(builtIn('resourcequotas'), { namespace }, (it: Quota) => it).catch(unlessForbidden);
  const quotas = new Map(listed?.map((it) => [it.metadata.name, it]));
  const added: Usage = {};
  const self: Quotas = {
    hasChanged: false,
    set(name, quota) {
      self.hasChanged = true;
      if (quota) quotas.set(name, { ...(quota as Quota), status: quotas.get(name)?.status });
      else quotas.delete(name);
    },
    charge(from, to) {
      return Object.keys({ ...from, ...to }).flatMap((key) => {
        const more = (to[key] ?? 0) - (from[key] ?? 0);
        const total = (added[key] ?? 0) + more;
        added[key] = total;
        return [...quotas].flatMap(([name, { spec = {}, status }]) => {
          const hard = spec.hard?.[key];
          if (hard === undefined || spec.scopes || spec.scopeSelector) return [];
          self.hasChanged ||= more < 0;
          const isOver = more > 0 && numberOf(status?.used?.[key]) + total > numberOf(hard) * (1 + 1e-12);
          return isOver ? `${key} would exceed the limit of ${hard} in quota ${name}` : [];
        });
      });
    },
  };
  return self;
}
