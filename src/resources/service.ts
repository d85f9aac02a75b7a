// What the server hands out to a Service, and what it takes away when the Service's type changes.

import type { V1ServiceSpec } from '@kubernetes/client-node';
import { type KubeObject, ownersOfField } from '../kube/objects.ts';
import { causesOf, isHealthPortTaken } from '../kube/status.ts';
import { valueAt } from '../util/paths.ts';
import { type Allocation, isServerSet, type Kind } from './kind.ts';

function allocation(name: string, field: string, ...paths: string[][]): Allocation {
  const isNamedIn = (error: unknown): boolean => causesOf(error).some((cause) => cause.field?.startsWith(field));
  const isHealthPort = field === 'spec.healthCheckNodePort';
  return { name, paths, isTaken: (error) => isNamedIn(error) || (isHealthPort && isHealthPortTaken(error)) };
}

const CLUSTER_IP = allocation('cluster IP', 'spec.clusterIP', ['spec', 'clusterIP'], ['spec', 'clusterIPs']);
const HEALTH_PORT = allocation('health check node port', 'spec.healthCheckNodePort', ['spec', 'healthCheckNodePort']);

function allocated(saved: KubeObject): Allocation[] {
  const { ports = [], clusterIP = 'None', healthCheckNodePort } = saved.spec as V1ServiceSpec;
  const nodePorts = ports.flatMap(({ port, protocol, nodePort }, index) => {
    const key = `k:${JSON.stringify({ port, protocol })}`;
    const isChosen = ownersOfField(saved, 'spec', 'ports').some(({ fieldsV1 }) =>
      valueAt(fieldsV1, ['f:spec', 'f:ports', key, 'f:nodePort']),
    );
    if (!nodePort || isChosen) return [];
    return allocation(`node port for ${port}`, `spec.ports[${index}].nodePort`, [
      'spec',
      'ports',
      `${index}`,
      'nodePort',
    ]);
  });
  return [
    ...(clusterIP !== 'None' && isServerSet(saved, 'clusterIP') && isServerSet(saved, 'clusterIPs')
      ? [CLUSTER_IP]
      : []),
    ...nodePorts,
    ...(healthCheckNodePort && isServerSet(saved, 'healthCheckNodePort') ? [HEALTH_PORT] : []),
  ];
}

/** The server clears the fields that a Service's new type has no use for, and would later hand out other values. */
function clearedBy(object: KubeObject, set: Record<string, unknown>): string[] {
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

export const service: Kind = { allocated, clearedBy };
