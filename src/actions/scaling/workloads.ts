// Reading what can be scaled: its count, who set it, and its pods.
import { Refusal } from '../../errors.ts';
import { builtIn, findBuiltIn } from '../../kube/built-in.ts';
import { addressOf, type Reader } from '../../kube/client.ts';
import { concurrently, groupBy } from '../../kube/concurrently.ts';
import {
  controllerOf,
  FIELD_MANAGER,
  type KubeObject,
  type ManagedFields,
  nameManagers,
  ownersOfField,
} from '../../kube/objects.ts';
import { missingPods, type Observed, type Shortfall, staleness } from '../../kube/readiness.ts';
import { labelMatcher } from '../../syntax/selector.ts';
import type { Scope, Target } from '../action.ts';
import { slim } from '../changes.ts';
import { type Selected, select } from '../select.ts';
import type { Selection } from '../selection.ts';

export interface Workload extends Target {
  replicas: number;
  /** The field managers, other than ours, that own the count. */
  setBy: ManagedFields[];
  /** Known for custom resources only. Built-in workloads' pods are found by their owner. */
  podSelector?: string;
  unready?: Shortfall;
}

type Scale = KubeObject<{ replicas?: number }, { replicas?: number; selector?: string }>;

export const DEFAULT_RESOURCES = ['deployments.apps', 'statefulsets.apps'];

const otherOwners = (object: KubeObject): ManagedFields[] =>
  ownersOfField(object, 'spec', 'replicas').filter(({ manager }) => manager !== FIELD_MANAGER);

/** Kubernetes records no manager when a count that nobody owns is raised through `/scale`. */
export function whoScaled({ setBy }: Workload): string {
  return setBy.length ? nameManagers(setBy) : 'a user of /scale, such as an autoscaler or "kubectl scale"';
}

function workloadOf(target: Target & { object: Observed }): Workload {
  const { type, object } = target;
  if (!type.scalable)
    throw new Refusal('not-scalable', `${type.resource} has no scale subresource. Take it out of "resources".`);
  const { status } = object;
  const reportsReadiness = findBuiltIn(type.resource) || status?.readyReplicas !== undefined;
  return {
    ...target,
    object: slim(object),
    replicas: object.spec?.replicas ?? 0,
    setBy: otherOwners(object).map(({ manager }) => ({ manager })),
    unready: staleness(object, status?.observedGeneration) ?? (reportsReadiness ? missingPods(object) : undefined),
  };
}

/** A custom resource may keep its count anywhere, so its scale subresource is asked. */
async function withScale(reader: Reader, workload: Workload): Promise<Workload[]> {
  if (findBuiltIn(workload.type.resource)) return [workload];
  const scale = await reader.get<Scale>(addressOf(workload.type, workload.object), { subresource: 'scale' });
  if (!scale) return [];
  return [
    {
      ...workload,
      replicas: scale.spec?.replicas ?? 0,
      setBy: otherOwners(scale),
      podSelector: scale.status?.selector,
    },
  ];
}

export async function selectWorkloads(
  context: Pick<Scope, 'namespace'> & { reader: Reader },
  resources: string[],
  selection: Selection,
  only: (object: KubeObject) => boolean = () => true,
): Promise<Selected<Workload>> {
  const pick = (target: Target & { object: Observed }): Workload | undefined =>
    only(target.object) ? workloadOf(target) : undefined;
  const selected = await select(context, { resources, selection, pick });
  if (resources.every(findBuiltIn)) return selected;
  return { ...selected, picked: (await concurrently(selected.picked, (it) => withScale(context.reader, it))).flat() };
}

/** A pod's owner is the workload, or a ReplicaSet named after its Deployment. Matching labels alone are not enough. */
function workloadFinder(workloads: Workload[]): (pod: KubeObject) => Workload | undefined {
  const byUid = new Map(workloads.map((it) => [it.object.metadata.uid, it]));
  const deployments = groupBy(
    workloads.filter(({ type }) => type.resource === 'deployments.apps'),
    ({ object: { metadata } }) => `${metadata.namespace}/${metadata.name}`,
  );
  const selecting = workloads.flatMap((workload) =>
    workload.podSelector ? [{ workload, matches: labelMatcher(workload.podSelector) }] : [],
  );
  return (pod) => {
    const { namespace, labels } = pod.metadata;
    const owner = controllerOf(pod);
    if (!owner || owner.kind === 'Job') return undefined;
    const parent = owner.kind === 'ReplicaSet' ? owner.name.replace(/-[^-]+$/, '') : '';
    return (
      byUid.get(owner.uid) ??
      deployments.get(`${namespace}/${parent}`)?.[0] ??
      selecting.find(({ workload, matches }) => workload.object.metadata.namespace === namespace && matches(labels))
        ?.workload
    );
  };
}

/** The names of the pods that each workload still has in a non-terminal phase. */
export async function livePods(
  reader: Reader,
  namespace: string | undefined,
  workloads: Workload[],
): Promise<Map<Workload, string[]>> {
  const find = workloadFinder(workloads);
  const options = { namespace, fields: 'status.phase!=Succeeded,status.phase!=Failed', metadataOnly: true };
  const pods = await reader.list(builtIn('pods'), options, (pod) => {
    const workload = find(pod);
    return (
      workload && { workload, name: `${pod.metadata.name}${pod.metadata.deletionTimestamp ? ' (terminating)' : ''}` }
    );
  });
  return new Map(
    [...groupBy(pods, ({ workload }) => workload)].map(([workload, own]) => [workload, own.map(({ name }) => name)]),
  );
}
