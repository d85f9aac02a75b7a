// Gives what a deleted workload has left behind to the one that takes its name. A controller adopts whatever is
// ownerless and matches its selector, so this is a matter of labels. All is decided from the cluster, and can be resumed.

import type { V1DeploymentSpec, V1DeploymentStatus, V1ServiceSpec } from '@kubernetes/client-node';
import { deletion, pendingOf } from '../../change/builders.ts';
import type { Change, Context, Decision, Target } from '../../change/change.ts';
import { fieldsChange, leftToAppliers } from '../../change/field-edits.ts';
import { metadataChange } from '../../change/metadata.ts';
import { isSameRelease, markedRelease } from '../../helm/marks.ts';
import {
  builtIn,
  DAEMON_SETS,
  DEPLOYMENTS,
  POD_TYPE,
  REPLICA_SETS,
  SERVICE_TYPE,
  STATEFUL_SETS,
} from '../../kube/built-in.ts';
import type { Reader } from '../../kube/client.ts';
import { groupBy } from '../../kube/concurrently.ts';
import { controllerOf, idOf, type KubeObject, type ResourceType, refOf, type Strings } from '../../kube/objects.ts';
import { keepMarkOn } from '../../ownership/keep-marks.ts';
import type { Grant } from '../../rbac/permissions.ts';
import { inProgress, lingering, type Observed } from '../../resources/conditions.ts';
import { unreadiness } from '../../resources/index.ts';
import { formatLabelSelector } from '../../resources/own-pods.ts';
import { isServing, type Pod } from '../../resources/pod.ts';
import { POD_KEEPERS, type Workload } from '../../resources/re-creation.ts';
import { labelMatcher } from '../../util/selector.ts';
import { removeRevisions } from './stale-revisions.ts';

/** On a pod that was relabelled while it had no owner. Only such a pod is ever deleted for having none. */
export const HANDED_OVER = 'chartsweep/handed-over';

/** A DaemonSet never updates a pod that has its own number here, and a new DaemonSet counts from 1 again. */
const GENERATION = 'pod-template-generation';

const REVISIONS = 'controllerrevisions.apps';
export const HASH_LABELS: Record<string, string> = {
  [DEPLOYMENTS]: 'pod-template-hash',
  [STATEFUL_SETS]: 'controller.kubernetes.io/hash',
  [DAEMON_SETS]: 'controller-revision-hash',
};

export const forTypes = (...resources: string[]): { if: string[] } => ({ if: [`resources=${resources.join('|')}`] });

/** None of these objects has a name that the plan could give. */
export const HANDOVER_PERMISSIONS: Grant[] = [
  { of: ['pods', 'services'], verbs: ['get', 'list', 'patch'], ...forTypes(...POD_KEEPERS) },
  { of: [REPLICA_SETS], verbs: ['get', 'list', 'patch', 'delete'], ...forTypes(DEPLOYMENTS) },
  { of: [REVISIONS], verbs: ['list'], ...forTypes(STATEFUL_SETS, DAEMON_SETS) },
];

/** Labels to set. null removes one. */
type Relabelling = Record<string, string | null>;
type Service = KubeObject<V1ServiceSpec>;

export const templateLabelsOf = (workload: KubeObject): Strings =>
  (workload as Workload).spec?.template?.metadata?.labels ?? {};

export function selects(workload: KubeObject, labels: Strings | undefined): boolean {
  const selector = formatLabelSelector((workload as Workload).spec?.selector);
  return selector !== undefined && labelMatcher(selector)(labels);
}

const selectorOf = (service: KubeObject): Strings => (service as Service).spec?.selector ?? {};

export function routesTo(service: KubeObject, labels: Strings = {}): boolean {
  const terms = Object.entries(selectorOf(service));
  return terms.length > 0 && terms.every(([key, value]) => labels[key] === value);
}

const relabelled = (labels: Strings | undefined, edit: Relabelling): Strings =>
  Object.fromEntries(Object.entries({ ...labels, ...edit }).filter((it): it is [string, string] => it[1] !== null));

/** The template's values for these keys. The template matches the selector, so with its keys any object does. */
const asInTemplate = (workload: KubeObject, keys: string[]): Relabelling =>
  Object.fromEntries(keys.map((key) => [key, templateLabelsOf(workload)[key] ?? null]));

export function selectorKeysOf(workload: KubeObject): string[] {
  const { matchLabels, matchExpressions } = (workload as Workload).spec?.selector ?? {};
  return [...Object.keys(matchLabels ?? {}), ...(matchExpressions ?? []).map(({ key }) => key)];
}

function relabel(target: Target, labels: Relabelling, message: string, stage?: number): Change[] {
  const patch = metadataChange(target, { labels }, 'handed-over');
  return patch ? [{ ...patch, op: 'prepare', message, stage }] : [];
}

/** The selectors of the workloads that each step has deleted. The step's list of changes is all that outlasts a decision. */
const deletedBy = new WeakMap<Context['done'], Map<string, KubeObject>>();

export function rememberSelector({ done }: Context, { type, object }: Target): void {
  const outline = { metadata: object.metadata, spec: { selector: (object as Workload).spec?.selector } };
  deletedBy.set(done, (deletedBy.get(done) ?? new Map()).set(idOf(refOf(type, object)), outline));
}

/** A workload's ownerless ReplicaSets or ControllerRevisions, by the names that its controller gives them. */
export function orphanedHistory(reader: Reader, { type: owner, object: { metadata } }: Target): Promise<Target[]> {
  const type = builtIn(owner.resource === DEPLOYMENTS ? REPLICA_SETS : REVISIONS);
  const hash = HASH_LABELS[owner.resource] ?? '';
  return reader.list(type, { namespace: metadata.namespace, labels: hash }, (object) => {
    const isOwn = object.metadata.name === `${metadata.name}-${object.metadata.labels?.[hash]}`;
    return isOwn && !controllerOf(object) ? { type, object } : undefined;
  });
}

/** Whether a workload of this type and name has made a pod, going by the name that it generated. */
export function hasMade({ type, object }: Target, { metadata: { generateName, labels = {} } }: KubeObject): boolean {
  const { name } = object.metadata;
  if (type.resource === DEPLOYMENTS) return generateName === `${name}-${labels['pod-template-hash']}-`;
  const isOfSet = 'statefulset.kubernetes.io/pod-name' in labels;
  return (
    generateName === `${name}-` && 'controller-revision-hash' in labels && isOfSet === (type.resource === STATEFUL_SETS)
  );
}

/** Those that serve come first. */
export async function podsMadeBy(reader: Reader, workload: Target): Promise<Pod[]> {
  const pods = await reader.list(POD_TYPE, { namespace: workload.object.metadata.namespace }, (pod: Pod) =>
    hasMade(workload, pod) && !pod.metadata.deletionTimestamp ? pod : undefined,
  );
  return pods.sort((a, b) => Number(isServing(b)) - Number(isServing(a)));
}

export const isHandedOver = ({ metadata }: KubeObject): boolean => HANDED_OVER in (metadata.labels ?? {});

/** Whether a Deployment's own strategy runs old and new pods side by side. */
export function surges(deployment: KubeObject): boolean {
  const { strategy, paused } = deployment.spec as V1DeploymentSpec;
  return !paused && strategy?.type !== 'Recreate' && Number.parseInt(`${strategy?.rollingUpdate?.maxSurge}`, 10) !== 0;
}

export interface Handover {
  type: ResourceType;
  /** The workload that is to adopt. It need not exist yet. */
  wanted: KubeObject;
  /** Earlier forms of it. A pod that none of them selects was taken out of service by hand, and stays so. */
  from?: KubeObject[];
  /** The Services that come with `wanted`. */
  services?: KubeObject[];
  /** Other workloads of its type, which may get to adopt before it does. */
  others?: KubeObject[];
}

/** The release's live Services, but for those that are to stop routing to the workload. */
function servicesToKeep(
  { reader, release, namespace }: Context,
  { wanted, services = [] }: Handover,
): Promise<KubeObject[]> {
  const own = markedRelease(wanted) ?? { name: release ?? '', namespace };
  const parting = services.filter((it) => !routesTo(it, templateLabelsOf(wanted))).map(({ metadata }) => metadata.name);
  return reader.list(SERVICE_TYPE, { namespace: wanted.metadata.namespace }, (service) => {
    const marked = markedRelease(service);
    return marked && isSameRelease(marked, own) && !parting.includes(service.metadata.name) ? service : undefined;
  });
}

/** Has a Service select by the labels that its pods are getting. Helm then applies the new revision's selector over that. */
function follow(service: KubeObject, labels: Relabelling): Change[] {
  const before = selectorOf(service);
  const after = relabelled(before, Object.fromEntries(Object.entries(labels).filter(([key]) => key in before)));
  if (Object.keys(after).length === 0 || keepMarkOn(service, { ownOnly: true })) return [];
  const target = { type: SERVICE_TYPE, object: service };
  const patch = leftToAppliers(
    fieldsChange(target, [{ path: ['spec', 'selector'], before, after }], 'handed-over'),
    target,
  );
  return patch ? [{ ...patch, op: 'prepare', message: "selects by its pods' new labels", stage: 1 }] : [];
}

/** The labels that the workload's selector asks of a pod, and those that these Services do. */
function labelsFor(wanted: KubeObject, services: KubeObject[]): Relabelling {
  const routingKeys = services
    .flatMap((it) => Object.keys(selectorOf(it)))
    .filter((key) => key in templateLabelsOf(wanted));
  return asInTemplate(wanted, [...selectorKeysOf(wanted), ...routingKeys]);
}

/** Readies a ReplicaSet for adoption. `pods` are those of its own that the workload does not select. */
function handOverReplicaSet(
  { type, wanted, others = [] }: Handover,
  replicaSet: Target,
  pods: KubeObject[],
  services: KubeObject[],
): Change[] {
  const message = `relabelled for the new ${type.kind}`;
  const labels = labelsFor(wanted, services);
  const hasOtherValue = ({ metadata: { labels: own = {} } }: KubeObject): boolean =>
    services.some((it) =>
      Object.keys(selectorOf(it)).some((key) => labels[key] && key in own && own[key] !== labels[key]),
    );
  const { labels: own = {} } = replicaSet.object.metadata;
  const rival = others.find((it) => selects(it, selects(wanted, own) ? own : templateLabelsOf(wanted)));
  if (surges(wanted) && (rival || pods.some(hasOtherValue))) {
    const cause = rival
      ? `${type.kind} ${rival.metadata.name} could adopt it`
      : 'its pods need labels that it does not select';
    const why = `${cause}. The pods serve on until the new ones are ready`;
    return [deletion({ ...replicaSet, found: { byName: true } }, 'handed-over', why, 'orphan')];
  }
  const ofPods = pods.flatMap((object) => {
    const own = object.metadata.labels ?? {};
    // A pod only gains labels here, since its ReplicaSet must go on selecting it.
    const added = Object.fromEntries(Object.entries(labels).filter(([key]) => !(key in own)));
    return selects(replicaSet.object, relabelled(own, added))
      ? relabel({ type: POD_TYPE, object }, added, message)
      : [];
  });
  if (selects(wanted, own)) return ofPods;
  // Its old labels go, since another workload of the new revision may select by them.
  const keys = [...Object.keys(own), ...selectorKeysOf(wanted)].filter((key) => key !== HASH_LABELS[type.resource]);
  return [...ofPods, ...relabel(replicaSet, asInTemplate(wanted, keys), message)];
}

/**
 * Half of the pods that serve are relabelled before their Services and half after them, so that a Service always has
 * some. `pods` starts with those that serve, and `moved` more of them have been relabelled already.
 */
function handOverPods(
  { type }: Handover,
  pods: Pod[],
  moved: number,
  labels: Relabelling,
  services: KubeObject[],
): Change[] {
  const early = Math.ceil((pods.filter(isServing).length - moved) / 2);
  const [marked, message] = [
    { ...labels, [GENERATION]: null, [HANDED_OVER]: 'true' },
    `relabelled for the new ${type.kind}`,
  ];
  const losesPods = (service: KubeObject): boolean =>
    pods.some(
      ({ metadata }) => routesTo(service, metadata.labels) && !routesTo(service, relabelled(metadata.labels, labels)),
    );
  return [
    ...pods.flatMap((object, index) => relabel({ type: POD_TYPE, object }, marked, message, index < early ? 0 : 2)),
    ...services.filter(losesPods).flatMap((it) => follow(it, labels)),
  ];
}

/** The next writes of a handover, once the old workload has gone. It is done when it has no changes and nothing pending. */
export async function handOver(context: Context, handover: Handover): Promise<Decision> {
  const { reader, done } = context;
  const { type, wanted, from = [], services = [] } = handover;
  if (!POD_KEEPERS.includes(type.resource)) return {};
  const history = type.resource === DEPLOYMENTS ? await orphanedHistory(reader, { type, object: wanted }) : [];
  const leaving = history.filter(({ object }) => object.metadata.deletionTimestamp);
  if (leaving.length > 0)
    return { pending: leaving.map((it) => pendingOf(it, 'still-present', inProgress(lingering(it.object)))) };
  // The pods are read last: by the time that a ReplicaSet has gone, they no longer name it as their owner.
  const made = await podsMadeBy(reader, { type, object: wanted });
  // A Deployment's pod with no ReplicaSet needs the mark, whatever its other labels are.
  const isUnmarked = (pod: Pod): boolean => type.resource === DEPLOYMENTS && !controllerOf(pod) && !isHandedOver(pod);
  const pods = made.filter(
    (pod) => !selects(wanted, pod.metadata.labels) || GENERATION in (pod.metadata.labels ?? {}) || isUnmarked(pod),
  );
  const live = pods.length > 0 ? await servicesToKeep(context, handover) : [];
  const routing = [
    ...services.filter((it) => routesTo(it, templateLabelsOf(wanted))),
    ...live.filter((it) => pods.some(({ metadata }) => routesTo(it, metadata.labels))),
  ];
  const deleted = deletedBy.get(done)?.get(idOf(refOf(type, wanted)));
  const wasInService = (pod: KubeObject): boolean =>
    isHandedOver(pod) || [deleted, ...from].some((it) => it && selects(it, pod.metadata.labels));
  const byOwner = groupBy(pods, (pod) => controllerOf(pod)?.uid);
  const loose = byOwner.get(undefined)?.filter(wasInService) ?? [];
  const moved = made.filter(isHandedOver).filter(isServing).length - pods.filter(isHandedOver).filter(isServing).length;
  return {
    changes: [
      ...history.flatMap((it) => handOverReplicaSet(handover, it, byOwner.get(it.object.metadata.uid) ?? [], routing)),
      ...handOverPods(handover, loose, moved, labelsFor(wanted, routing), live),
    ],
  };
}

/** How many old pods must still serve, by a Deployment's own strategy. The new pods may need the others' room. */
function neededOldPods({ spec, status }: KubeObject): number {
  const { replicas = 1, strategy } = spec as V1DeploymentSpec;
  const limit = `${strategy?.rollingUpdate?.maxUnavailable ?? 0}`;
  const unavailable = Math.floor(Number.parseInt(limit, 10) * (limit.endsWith('%') ? replicas / 100 : 1));
  return Math.max(0, replicas - unavailable - ((status as V1DeploymentStatus)?.availableReplicas ?? 0));
}

/** Ends a handover to a workload that exists. What it cannot adopt is deleted: pods only as the new ones get ready. */
export async function finish({ reader }: Context, workload: Target): Promise<Decision> {
  const { type, object: live } = workload;
  if (!POD_KEEPERS.includes(type.resource)) return {};
  const [history, made] = await Promise.all([orphanedHistory(reader, workload), podsMadeBy(reader, workload)]);
  const pods = made.filter(isHandedOver).map((object) => ({ type: POD_TYPE, object, found: { byName: true } }));
  const ownerless = pods.filter(({ object }) => !controllerOf(object));
  const unmarking = pods
    .filter((it) => !ownerless.includes(it))
    .flatMap((it) => relabel(it, { [HANDED_OVER]: null }, `adopted by the new ${type.kind}`));
  // A Deployment owns its pods through a ReplicaSet, so it adopts none.
  const awaited = [...history, ...(type.resource === DEPLOYMENTS ? [] : ownerless)]
    .filter(({ object }) => selects(live, object.metadata.labels) && !object.metadata.deletionTimestamp)
    .map((it) => pendingOf(it, 'not-adopted', inProgress(`${type.kind} ${live.metadata.name} has not adopted it`)));
  if (awaited.length > 0) return { changes: unmarking, pending: awaited };
  if (type.resource !== DEPLOYMENTS) {
    const stale = history.map(({ object }) => object);
    return { changes: unmarking, ...(await removeRevisions(reader, stale, HASH_LABELS[type.resource] ?? '')) };
  }
  const unmet = ownerless.length > 0 && unreadiness(type.resource, live as Observed);
  const spare = ownerless.slice(unmet ? neededOldPods(live) : 0);
  const why = unmet ? 'the rollout can do without it' : 'the new pods are ready';
  return {
    changes: [...unmarking, ...spare.map((it) => deletion(it, 'handed-over', why))],
    pending: unmet ? [pendingOf(workload, 'not-ready', unmet)] : [],
  };
}
