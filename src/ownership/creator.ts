// Which program made an object. Operators copy labels to what they make, but cannot copy who wrote them.

import { isHelm, programOf } from '../helm/marks.ts';
import { FIELD_MANAGER, type KubeObject, type ManagedFields } from '../kube/objects.ts';

const sizeOf = (fields: object = {}): number =>
  Object.values(fields).reduce((sum: number, below: object) => sum + 1 + sizeOf(below), 0);

/** Kubernetes records no creator. But a create makes its writer the manager of every field, so that one has the most. */
export function creatorOf({ metadata: { managedFields = [] } }: KubeObject): ManagedFields | undefined {
  const entries = managedFields.filter(
    ({ manager, subresource }) => !subresource && manager !== FIELD_MANAGER && manager !== 'before-first-apply',
  );
  return entries.length > 1 ? entries.sort((a, b) => sizeOf(b.fieldsV1) - sizeOf(a.fieldsV1))[0] : entries[0];
}

const KUBECTL =
  /^kubectl(-(client-side-apply|last-applied|create|replace|run|expose|autoscale|edit|patch|set|rollout))?$/;

export const isKubectl = (program: string): boolean => KUBECTL.test(program);

/** Helm and kubectl make only what somebody hands them. */
export const isByHand = (entry: ManagedFields): boolean => isHelm(entry) || isKubectl(programOf(entry.manager));
