// A dry run sees the node ports of today. This follows them from one Service of an operation to the next.
import type { V1ServiceSpec } from '@kubernetes/client-node';
import type { Rendered } from '../helm/manifest.ts';
import { describe, type KubeObject } from '../kube/objects.ts';
import { valueAt } from '../util/paths.ts';
import type { Write } from './sequence.ts';
import type { Rejection } from './verdict.ts';

const portsOf = (object: KubeObject | undefined): NonNullable<V1ServiceSpec['ports']> => {
  const ports = valueAt(object, ['spec', 'ports']);
  return Array.isArray(ports) ? ports.filter(Boolean) : [];
};

/** A Service keeps the node port of a port that stays, unless it is given another or its type has none. */
function freedPorts({ verb, found, next }: Write): unknown[] {
  const kept =
    verb === 'update' && ['NodePort', 'LoadBalancer'].includes(String(valueAt(next, ['spec', 'type'])))
      ? portsOf(next)
      : [];
  const stays = ({ name, nodePort }: (typeof kept)[number]): boolean =>
    kept.some((it) => (it.nodePort ? it.nodePort === nodePort : it.name === name));
  return verb === 'create'
    ? []
    : portsOf(found.live).flatMap((port) => (port.nodePort && !stays(port) ? port.nodePort : []));
}

/** Gives, for each Service, what to try in its place, and the node ports that an earlier one will have taken. */
export function shareNodePorts(writes: Write[]): Map<Write, { next: Rendered; clashes: Rejection[] }> {
  const [freed, taken] = [new Set<unknown>(), new Map<unknown, Write>()];
  const services = writes.filter(({ type, isRepeated }) => type.resource === 'services' && !isRepeated);
  return new Map(
    services.map((write) => {
      const ports = write.verb === 'delete' ? [] : portsOf(write.next);
      const clashes = ports.flatMap(({ nodePort }, index): Rejection[] => {
        const other = taken.get(nodePort);
        const message = `Node port ${nodePort} would already be that of ${other && describe(other.found.ref)}.`;
        return other ? [{ reason: 'invalid', message, fields: [{ path: `spec.ports[${index}].nodePort` }] }] : [];
      });
      const free = ports.map(({ nodePort, ...port }) => (freed.has(nodePort) ? port : { ...port, nodePort }));
      const next = ports.some(({ nodePort }) => freed.has(nodePort))
        ? { ...write.next, spec: { ...(write.next.spec as object), ports: free } }
        : write.next;
      for (const port of freedPorts(write)) freed.add(port);
      if (write.verb === 'delete') for (const { nodePort } of portsOf(write.next)) taken.delete(nodePort);
      const held = portsOf(write.found.live).map(({ nodePort }) => nodePort);
      for (const { nodePort } of ports) if (nodePort && !held.includes(nodePort)) taken.set(nodePort, write);
      return [write, { next, clashes }];
    }),
  );
}
