// What every check of a scan is given, and what it gives back.

import type { Target } from '../../change/change.ts';
import type { ManifestEntry } from '../../helm/manifest.ts';
import type { Client } from '../../kube/client.ts';
import { concurrently } from '../../kube/concurrently.ts';
import type { KubeObject, Ref } from '../../kube/objects.ts';
import { hasStatus } from '../../kube/status.ts';
import { Failure, messageOf } from '../../util/errors.ts';
import type { Survey } from './survey.ts';

export interface Scan extends Survey {
  /** A reader that gives up sooner, for asking an API that may be dead. */
  impatient(ms?: number): Client;
  /** Undefined means every namespace. */
  namespace?: string;
  /** How long a release must have been pending to count as stuck. */
  pendingForMs: number;
  /** The storage version of each CRD, once they have been listed. */
  storedIn?: Map<string, string | undefined>;
  /** In one namespace: the names of its releases, and the lists of those names' records elsewhere, which they share. */
  namesakes: { names: string[]; lists: Map<string, Promise<KubeObject[]>> };
  /** Why an API is known not to answer, by `GROUP` or `GROUP/KIND`. It spares the search for orphans the wait. */
  outages: Map<string, string>;
  /** The entries of deployed manifests whose objects a list has shown. */
  seen: Set<ManifestEntry>;
  /** Each `GROUP/KIND` that could not be listed. */
  unlisted: Set<string>;
  progress(doing: string): void;
  /** Warnings of what was left out. Any of them makes the scan incomplete. */
  gaps: Set<string>;
  /** Warnings about something that the scan has seen. */
  notes: Set<string>;
}

/** The revision that made an orphan may have been trimmed, so these are looked in whatever the records name. */
export const COMMON_RESOURCES = [
  'deployments.apps',
  'statefulsets.apps',
  'daemonsets.apps',
  'cronjobs.batch',
  'jobs.batch',
  'services',
  'ingresses.networking.k8s.io',
  'networkpolicies.networking.k8s.io',
  'configmaps',
  'secrets',
  'persistentvolumeclaims',
  'horizontalpodautoscalers.autoscaling',
  'poddisruptionbudgets.policy',
  'serviceaccounts',
  'roles.rbac.authorization.k8s.io',
  'rolebindings.rbac.authorization.k8s.io',
  'clusterroles.rbac.authorization.k8s.io',
  'clusterrolebindings.rbac.authorization.k8s.io',
  'mutatingwebhookconfigurations.admissionregistration.k8s.io',
  'validatingwebhookconfigurations.admissionregistration.k8s.io',
  'apiservices.apiregistration.k8s.io',
];

/** The title of each kind of finding, by its reason. The worst come first. */
export const TITLES = {
  'dead-webhook': 'Dead webhooks',
  'dead-api': 'Dead APIs',
  'pending-release': 'Stuck releases',
  missing: 'Missing objects',
  'stuck-rollout': 'Stuck rollouts',
  'standing-hold': 'Standing holds',
  'duplicate-webhook': 'Duplicate webhooks',
  'leftover-hook': 'Leftover hooks',
  orphaned: 'Orphans',
};

/** A step as a plan writes it. */
export type StepFields = Record<string, unknown>;

export interface Fix {
  step: StepFields;
  /** A step that fixes other findings too. The plan has it once, in place of their own. */
  shared?: StepFields;
  /** The run that the step belongs in. One that needs a release cannot be part of the plan. */
  run: { namespace: string; release?: string };
  /** The guards pass it, and it needs nobody's judgement. */
  planned: boolean;
}

export interface Advice {
  /** What to do next, in words. */
  next: string;
  fix?: Fix;
  /** Where no step helps: a command that does, or that shows more. */
  command?: ['chartsweep' | 'helm' | 'kubectl', ...string[]];
}

export interface Finding extends Ref, Advice {
  reason: keyof typeof TITLES;
  /** The evidence. */
  message: string;
  /** Something is failing because of it right now. */
  urgent?: boolean;
}

/** Advises a step. With a doubt, that is said in place of `next`, and the step is left to a person. */
export function propose(next: string, fix: Omit<Fix, 'planned'>, doubt: string | undefined): Advice {
  return { next: doubt ?? next, fix: { ...fix, planned: !doubt } };
}

/** A step may be run long after its scan. With this condition it acts only while a field of the object is as it was. */
export function asSeen({ type, object }: Target, field: 'uid' | 'generation' | 'resourceVersion'): StepFields {
  const { namespace, name, [field]: value } = object.metadata;
  const where = `jsonpath={.metadata.${field}}=${value}`;
  return { resources: [type.resource], ...(namespace && { namespace }), names: [name], where };
}

export const isInScope = ({ namespace }: Scan, ...namespaces: (string | undefined)[]): boolean =>
  namespace === undefined || namespaces.includes(namespace);

/** The cluster is out of reach or the time is up, so no later read would fare better. */
export const isFatal = (error: unknown): boolean =>
  hasStatus(error, 0, 401) || (error instanceof Failure && error.reason !== 'unreadable-state');

/** When the read fails, it gives undefined, and a warning that begins with `leftOut`. */
export function attempt<T>(scan: Scan, leftOut: string, read: Promise<T>): Promise<T | undefined> {
  return read.catch((error: unknown) => {
    if (isFatal(error)) throw error;
    scan.gaps.add(`${leftOut}. ${messageOf(error)}`);
    return undefined;
  });
}

/** For work that is begun before its result is needed. Its error waits for whoever awaits it. */
export function early<T>(work: Promise<T>): Promise<T> {
  work.catch(() => {});
  return work;
}

/** Joins the lists that the calls give. An attempt that has failed gives none. */
export async function collect<T, R>(
  items: Iterable<T>,
  call: (item: T) => Promise<R[] | undefined>,
  concurrency?: number,
): Promise<R[]> {
  return (await concurrently(items, call, concurrency)).flatMap((found) => found ?? []);
}

const UNIT_MS = { d: 86_400_000, h: 3_600_000, m: 60_000 };

/** To the largest unit of which there are at least two. */
export function formatAge(ms: number): string {
  const [unit, size] = Object.entries(UNIT_MS).find(([, size]) => ms >= 2 * size) ?? ['s', 1000];
  return `${Math.floor(Math.max(0, ms) / size)}${unit}`;
}
