// Helm may write one name twice, as a hook and as an ordinary object. No dry run can update what is yet to be written, so
// the fields that Kubernetes' own types keep fixed are compared here.
import { valueAt } from '../util/paths.ts';
import { listSome } from '../util/text.ts';
import { changedFields, type Field, isWithin, shown } from './fields.ts';
import { asStored } from './sent.ts';
import type { Write } from './sequence.ts';
import type { Rejection } from './verdict.ts';

const FIXED: Record<string, string[]> = {
  secrets: ['type'],
  services: ['spec.clusterIP'],
  persistentvolumeclaims: ['spec.accessModes', 'spec.storageClassName', 'spec.volumeMode', 'spec.selector'],
  pods: ['spec'],
  'deployments.apps': ['spec.selector'],
  'daemonsets.apps': ['spec.selector'],
  'replicasets.apps': ['spec.selector'],
  'statefulsets.apps': ['spec.selector', 'spec.serviceName', 'spec.volumeClaimTemplates', 'spec.podManagementPolicy'],
  'jobs.batch': ['spec.selector', 'spec.template', 'spec.completionMode'],
  'rolebindings.rbac.authorization.k8s.io': ['roleRef'],
  'clusterrolebindings.rbac.authorization.k8s.io': ['roleRef'],
  'priorityclasses.scheduling.k8s.io': ['value'],
  'storageclasses.storage.k8s.io': ['provisioner', 'parameters', 'reclaimPolicy', 'volumeBindingMode'],
};
const FROZEN = ['data', 'binaryData', 'immutable'];

/** What may change within those. */
const FREE = /^spec\.((initC|c)ontainers\[\d+\]\.image$|activeDeadlineSeconds|tolerations|schedulingGates)/;
const DEFAULTS: unknown[] = `Opaque Filesystem OrderedReady NonIndexed Delete Immediate TCP rbac.authorization.k8s.io
  IfNotPresent ClusterFirst default-scheduler`.split(/\s+/);

const isUnset = (value: unknown): boolean => (value ?? '') === '' || DEFAULTS.includes(value);

/** A default that one of the two spells out, or an address that the server keeps. */
const isNoChange = ({ path, from, to }: Field): boolean => isUnset(to) && (isUnset(from) || path === 'spec.clusterIP');

export function clashesWithNamesake({ type, namesake, before, next, how }: Write): Rejection[] {
  if (!namesake) return [];
  const isFrozen = ['configmaps', 'secrets'].includes(type.resource) && valueAt(namesake, ['immutable']) === true;
  const fixed = [...(FIXED[type.resource] ?? []), ...(isFrozen ? FROZEN : [])];
  // A patch removes only what the deployed revision has.
  const dropsFrom = (!how.serverSide && !how.replace && before) || namesake;
  const fields = changedFields(asStored(namesake), asStored(dropsFrom), asStored(next))
    .filter((it) => fixed.some((path) => isWithin(it.path, path)) && !FREE.test(it.path) && !isNoChange(it))
    .map((it) => shown(it, type.resource === 'secrets'));
  const message = `${listSome(fields.map(({ path }) => path))} cannot change.`;
  return fields.length > 0 ? [{ reason: 'immutable', message, fields }] : [];
}
