// Reads an object's field managers: which program made it, and whether another deployer has taken it over.
// Operators copy labels to what they make, but cannot copy who wrote them.
import { isHelm, programOf } from '../helm/marks.ts';
import { FIELD_MANAGER, type KubeObject, type ManagedFields, ownersOfField } from '../kube/objects.ts';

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

export interface Rival {
  /** The same on every object that it manages. */
  id: string;
  evidence: string;
  /** False when it has changed the content, as a deployer would, but has not said that it manages the object. */
  certain: boolean;
  /** Undefined when only a label names it. */
  program?: string;
}

const MANAGED_BY = 'app.kubernetes.io/managed-by';
const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

/** Kubernetes' own controllers, and tools that adjust everybody's objects. Many operators' names begin like theirs. */
const BYSTANDERS = [
  /^(kube-(apiserver|controller-manager|scheduler)|kubelet|clusterrole-aggregation-controller)$/,
  /^(k3s|kubelite|openshift-(apiserver|controller-manager)|openshift\.io\/.*)$/,
  /^(reloader|admissionsenforcer|kube-webhook-certgen)$/,
];
/** kubectl's one-off commands. Some, such as `rollout undo`, write under its bare name. */
const ONE_OFF = /^kubectl(-(?!client-side-apply|replace|create).*)?$/;

function isBystander({ manager, operation }: ManagedFields): boolean {
  const program = programOf(manager);
  return BYSTANDERS.some((it) => it.test(program)) || (operation !== 'Apply' && ONE_OFF.test(program));
}

/** Fields that others write on an object that is not theirs, with everything below them. */
const INCIDENTAL = /^f:(metadata|status|replicas|suspend|paused|caBundle|(ca|ca-bundle|service-ca)\.crt)$/;

/** Whether a set of fields holds more than incidental ones and the keys that lead to them. */
function hasContent(fields: object, inItem = false): boolean {
  return Object.entries(fields).some(([key, below]: [string, object]) => {
    if (key === '.' || INCIDENTAL.test(key) || (inItem && key === 'f:name')) return false;
    return Object.keys(below).length === 0 || hasContent(below, key.startsWith('k:'));
  });
}

/** A `managed-by` label that is not Helm's. Helm 2 wrote `Tiller`. */
export function rivalByLabel(object: KubeObject, helms: readonly string[] = []): Rival[] {
  const label = object.metadata.labels?.[MANAGED_BY];
  if (!label || ['helm', 'tiller'].includes(label.toLowerCase())) return [];
  if (ownersOfField(object, 'metadata', 'labels', MANAGED_BY).some((it) => isHelm(it, helms))) return [];
  return [{ id: `label ${label}`, evidence: `it is labelled as managed by "${label}"`, certain: true }];
}

/** The field managers, other than Helm, that apply the object or have changed its content since Helm last did. */
export function rivalsByFields(object: KubeObject, helms: readonly string[] = []): Rival[] {
  const entries = (object.metadata.managedFields ?? []).filter(({ subresource }) => !subresource);
  const helmTimes = entries.filter((it) => isHelm(it, helms)).map(({ time = '' }) => time);
  const appliers = ownersOfField(object, 'metadata', 'annotations', LAST_APPLIED);
  return entries.flatMap((entry: ManagedFields): Rival[] => {
    const { manager = '', operation, time, fieldsV1 = {} } = entry;
    if (isHelm(entry, helms) || manager === FIELD_MANAGER || manager === 'before-first-apply') return [];
    // Helm has adopted what this one left. An apply that changes nothing keeps its old time, so it is never past.
    if (operation !== 'Apply' && time && helmTimes.some((it) => it > time)) return [];
    const hasWritten = !isBystander(entry) && hasContent(fieldsV1);
    const certain = appliers.includes(entry) || (hasWritten && operation === 'Apply');
    const evidence = `field manager "${manager}" has ${certain ? 'applied it' : 'changed its content'}`;
    const program = programOf(manager);
    return certain || hasWritten ? [{ id: `manager ${program}`, evidence, certain, program }] : [];
  });
}
