// Fields that cannot stay when another one changes.
import type { V1ServiceSpec } from '@kubernetes/client-node';
import type { KubeObject } from '../kube/objects.ts';

/** The server clears the fields that a Service's new type has no use for, and would later hand out other values. */
export function clearedInService(object: KubeObject, set: Record<string, unknown>): string[] {
  const spec = object.spec as V1ServiceSpec | undefined;
  const wanted = (key: keyof V1ServiceSpec): unknown => (`/spec/${key}` in set ? set[`/spec/${key}`] : spec?.[key]);
  if (!('/spec/type' in set || '/spec/externalTrafficPolicy' in set)) return [];
  const type = wanted('type');
  const hasNodePorts = type === 'LoadBalancer' || type === 'NodePort';
  const isExternal = hasNodePorts || (type !== 'ExternalName' && Boolean(wanted('externalIPs')));
  const unused: [boolean, (keyof V1ServiceSpec)[]][] = [
    [type !== 'LoadBalancer', ['allocateLoadBalancerNodePorts', 'loadBalancerClass']],
    [type !== 'LoadBalancer' || wanted('externalTrafficPolicy') !== 'Local', ['healthCheckNodePort']],
    [!isExternal, ['externalTrafficPolicy']],
    [type === 'ExternalName', ['clusterIP', 'clusterIPs', 'ipFamilies', 'ipFamilyPolicy', 'internalTrafficPolicy']],
  ];
  const keys = unused.flatMap(([isUnused, own]) => (isUnused ? own.filter((key) => spec?.[key] !== undefined) : []));
  const losesPorts = !hasNodePorts && spec?.ports?.some(({ nodePort }) => nodePort);
  return [...keys.map((key) => `/spec/${key}`), ...(losesPorts ? ['/spec/ports/*/nodePort'] : [])];
}

/** The server adds `rollingUpdate` by itself, and then rejects any other type beside it. */
export const clearedInStrategy =
  (key: string) =>
  (_: KubeObject, set: Record<string, unknown>): string[] =>
    (set[`/spec/${key}/type`] ?? 'RollingUpdate') === 'RollingUpdate' ? [] : [`/spec/${key}/rollingUpdate`];
