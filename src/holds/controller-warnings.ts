// Warnings of what may start a held workload too early: an autoscaler, a deployer that heals drift, or Helm's own apply.

import type { V2HorizontalPodAutoscalerSpec } from '@kubernetes/client-node';
import { refOfTarget } from '../change/builders.ts';
import type { Context, Target } from '../change/change.ts';
import { isSameRelease, markedRelease } from '../helm/marks.ts';
import { builtIn } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { groupBy } from '../kube/concurrently.ts';
import { describe, groupOf, idOf, type KubeObject } from '../kube/objects.ts';
import { claimedRelease, instanceOf } from '../ownership/release.ts';
import { ARGO_CD_LABEL, applicationOf } from '../ownership/trackers.ts';
import type { Grant } from '../rbac/permissions.ts';
import { conditionOf, type Observed } from '../resources/conditions.ts';
import type { Scope } from '../resources/scope.ts';
import { listSome } from '../util/text.ts';
import { wantedCount } from './counts.ts';
import { unlessUnreadable, wantedBy } from './manifests.ts';
import { upgradeHooks } from './migration.ts';
import type { Workload } from './workloads.ts';

type Autoscaler = KubeObject<V2HorizontalPodAutoscalerSpec, Observed['status']>;
type Held = Target & Partial<Pick<Workload, 'setBy'>>;
type Deploying = Pick<Scope, 'namespace' | 'release'>;

const AUTOSCALERS = 'horizontalpodautoscalers.autoscaling';

export const AUTOSCALER_PERMISSION: Grant = { of: [AUTOSCALERS], verbs: ['list'] };

/** An HPA leaves alone a 0 that it did not set. One from before the `ScaledToZero` condition cannot tell. */
function canWake(autoscaler: Autoscaler): boolean {
  const idled = conditionOf(autoscaler, 'ScaledToZero');
  return idled ? idled.status === 'True' : autoscaler.spec?.minReplicas === 0;
}

export async function autoscalerWarnings(
  reader: Reader,
  namespace: string | undefined,
  workloads: Workload[],
): Promise<string[]> {
  if (workloads.length === 0) return [];
  const refs = new Map(workloads.map(refOfTarget).map((ref) => [idOf(ref), ref]));
  return reader.list(builtIn(AUTOSCALERS), { namespace }, (autoscaler: Autoscaler) => {
    const { apiVersion, kind = '', name = '' } = autoscaler.spec?.scaleTargetRef ?? {};
    const ref = refs.get(idOf({ group: groupOf(apiVersion), kind, namespace: autoscaler.metadata.namespace, name }));
    if (!ref || !canWake(autoscaler)) return undefined;
    return `${describe(ref)} can wake while it is held, because its HorizontalPodAutoscaler ${autoscaler.metadata.name} scales from zero. To prevent that, set its minReplicas to 1, and let it scale up before this step.`;
  });
}

/** The Argo CD Application that tracks a workload. Before Argo CD 3, the default was to track by a label. */
function applicationNameOf(workload: Held): string | undefined {
  const { labels = {} } = workload.object.metadata;
  const applied = workload.setBy?.some(({ manager }) => manager === 'argocd-controller');
  return (
    applicationOf(workload)?.application?.name ??
    labels[ARGO_CD_LABEL] ??
    (applied ? instanceOf(workload.object) : undefined)
  );
}

/** Who would undo a scale-down, and the setting that stops it. A deployer does not heal what it is deploying. */
function healerOf(
  workload: Held,
  { namespace, release }: Deploying,
  pointers: string[] | undefined,
): string | undefined {
  const [undo, fields] = pointers ? ['undo the hold', pointers.join(', ')] : ['scale it back up', '/spec/replicas'];
  const { object } = workload;
  const { labels = {}, annotations = {} } = object.metadata;
  const says = (key: string, value: RegExp): boolean => value.test(annotations[key] ?? labels[key] ?? '');

  const application = applicationNameOf(workload);
  if (application) {
    const inRelease =
      (workload.found?.release ?? claimedRelease(workload)) === release && object.metadata.namespace === namespace;
    if (release && (inRelease || application === release)) return undefined;
    return `Argo CD's Application ${application} would ${undo} if it self-heals. Give that Application both ignoreDifferences on ${fields} and the sync option RespectIgnoreDifferences=true`;
  }
  const helmRelease = labels['helm.toolkit.fluxcd.io/name'];
  if (helmRelease) {
    const marked = markedRelease(object);
    const isOurs = marked && release && isSameRelease(marked, { name: release, namespace });
    if (isOurs || says('helm.toolkit.fluxcd.io/driftDetection', /^disabled$/i)) return undefined;
    return `Flux's HelmRelease ${helmRelease} would ${undo} if it corrects drift. Add ${fields} to the paths in its driftDetection.ignore`;
  }
  const kustomization = labels['kustomize.toolkit.fluxcd.io/name'];
  const unreconciled =
    says('kustomize.toolkit.fluxcd.io/reconcile', /^disabled$/i) ||
    says('kustomize.toolkit.fluxcd.io/ssa', /^(Ignore|IfNotPresent)$/i);
  if (!kustomization || unreconciled) return undefined;
  const named = pointers ? fields : 'replicas';
  return `Flux's Kustomization ${kustomization} would ${undo} if its manifest sets ${named}. Leave ${named} out of the manifest, or suspend the Kustomization`;
}

/** `pointers` are the fields that are held, if it is not the count. */
export function deployerWarnings(workloads: Held[], run: Deploying, pointers?: string[]): string[] {
  return [...groupBy(workloads, (workload) => healerOf(workload, run, pointers))].flatMap(([healer, own]) =>
    healer
      ? `${listSome(own.map(refOfTarget).map(describe))} may not stay ${pointers ? 'held' : 'at zero'}: ${healer}.`
      : [],
  );
}

/** Helm applies a manifest's count before the post hooks. Such a hook may be a test that needs the pods, so this only warns. */
export async function earlyStartWarnings(context: Context, workloads: Workload[]): Promise<string[]> {
  const { reader, release, event } = context;
  if (event !== 'pre-upgrade' || !release) return [];
  const { wanted } = wantedBy(context);
  const counted: Workload[] = [];
  for (const workload of workloads.filter(({ object }) => markedRelease(object))) {
    const asked = await wanted(workload);
    if (asked && wantedCount(asked)) counted.push(workload);
  }
  const hooks = counted.length > 0 ? await upgradeHooks(reader, context).catch(unlessUnreadable) : [];
  const post = hooks === 'unreadable' ? [] : hooks.filter(({ events }) => events.includes('post-upgrade'));
  const restoredAt = post.find(({ isMigration }) => !isMigration)?.weight ?? Number.POSITIVE_INFINITY;
  const early = post.filter((it) => it.isMigration && it.weight <= restoredAt).map(({ name }) => name);
  if (early.length === 0) return [];
  return [
    `The new manifest has a count for ${listSome(counted.map(refOfTarget).map(describe))}, so Helm starts the pods before the post-upgrade hook ${listSome(early)}. If that is a migration, leave "replicas" out of the manifest, or make it a pre-upgrade hook. If it needs the pods, give it a weight above that of chartsweep's post hook.`,
  ];
}
