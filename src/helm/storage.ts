// Which release a step means, where its records are, and which of them a hook may read.

import type { Rule } from '../kube/access.ts';
import type { KubeObject, ResourceType } from '../kube/objects.ts';
import { UsageError } from '../util/errors.ts';
import type { HookEvent } from '../util/events.ts';
import type { Release } from './marks.ts';

export const DRIVERS = ['secret', 'configmap'] as const;
export type Driver = (typeof DRIVERS)[number];

/** Where a release's records are, and what the run knows of its own place among them. */
export interface Storage {
  release: string;
  namespace: string;
  /** Undefined when it may be either. */
  driver?: Driver;
  /** The revision that the hook was rendered for. `findOwn` gives the one that it runs in. */
  revision?: number;
  event?: HookEvent;
  /** The revisions that may be the last deployed one, however old. Undefined when the chart did not look. */
  olderRevisions?: number[];
}

/** What a run knows of its own release. */
export interface Run extends Pick<Storage, 'revision' | 'event' | 'olderRevisions'> {
  namespace: string;
  release?: string;
  storageNamespace?: string;
  storageDriver?: Driver;
  /** Namespaces that steps name, and that may not exist. */
  optionalNamespaces?: string[];
  /** The run is a Helm hook, though it has no `revision`. */
  hook?: boolean;
}

/** The fields with which a step names another release, or another place for its records. */
export interface ReleaseFields {
  release?: string;
  namespace?: string;
  storageNamespace?: string;
  driver?: Driver;
}

/** How far from its rendered revision a hook reads records by name. The chart's RBAC has the same reach. */
export const REACH = {
  back: 32,
  ahead: 64,
  /** The chart names at most this many older revisions. */
  older: 64,
  /** Helm runs these Jobs as an earlier revision stored them, so only they look further ahead than the next record. */
  replayed: ['pre-rollback', 'post-rollback', 'pre-delete', 'post-delete', 'rollout'] as HookEvent[],
};

export const isReplayed = ({ event }: Pick<Storage, 'event'>): boolean => REACH.replayed.some((it) => it === event);

/** Whether the run is one of a release's own Jobs, whose permissions include its records. */
export const hasOwnRecords = ({ release, revision, hook }: Run): boolean => Boolean(release && (revision || hook));

export function releaseOf(spec: ReleaseFields, scope: Run): Required<Release> {
  const name = spec.release ?? scope.release;
  if (!name) {
    const hint = 'Pass --release, or give the step "release", or "selector" and "wanted".';
    throw new UsageError('prune does not know its release.', { hint });
  }
  return { name, namespace: name === scope.release ? scope.namespace : (spec.namespace ?? scope.namespace) };
}

export function storageOf(spec: ReleaseFields, scope: Run): Storage {
  const { name, namespace } = releaseOf(spec, scope);
  const own = name === scope.release ? scope : undefined;
  return {
    release: name,
    namespace: spec.storageNamespace ?? own?.storageNamespace ?? namespace,
    driver: spec.driver ?? own?.storageDriver,
    revision: own?.revision,
    event: own?.event,
    olderRevisions: own?.olderRevisions,
  };
}

export const driversOf = ({ driver }: Pick<Storage, 'driver'>): readonly Driver[] => (driver ? [driver] : DRIVERS);

export const resourceOf = ({ driver }: { driver: Driver }): string => (driver === 'secret' ? 'secrets' : 'configmaps');

const RECORD_PREFIX = 'sh.helm.release.v1.';

export const recordName = ({ release }: Pick<Storage, 'release'>, revision: number): string =>
  `${RECORD_PREFIX}${release}.v${revision}`;

export const isRecord = ({ resource }: ResourceType, { metadata }: KubeObject): boolean =>
  ['secrets', 'configmaps'].includes(resource) && metadata.name.startsWith(RECORD_PREFIX);

/** The revisions that a hook rendered for `revision` may read by name, newest first. */
export function reachOf(storage: Storage, revision: number): number[] {
  const [first, last] = [Math.max(1, revision - REACH.back), revision + (isReplayed(storage) ? REACH.ahead : 1)];
  const older = (storage.olderRevisions ?? []).filter((it) => it < first).sort((a, b) => b - a);
  return [...Array.from({ length: last + 1 - first }, (_, index) => last - index), ...older];
}

export function recordRules(storage: Storage): Rule[] {
  const { namespace, revision } = storage;
  return driversOf(storage).map((driver) => {
    const resource = resourceOf({ driver });
    if (revision === undefined) return { resource, verbs: ['get', 'list'], namespace };
    const names = reachOf(storage, revision).map((number) => recordName(storage, number));
    return { resource, verbs: ['get'], namespace, names: names.reverse() };
  });
}
