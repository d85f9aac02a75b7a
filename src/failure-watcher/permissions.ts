// A watcher's names, and what it may do besides its steps. The chart's `_watcher.tpl` reads WATCHER from facts.json.

import { type Driver, driversOf, recordName, resourceOf } from '../helm/storage.ts';
import { type Access, findDenied, type Rule } from '../kube/access.ts';
import type { Client } from '../kube/client.ts';
import { type Grant, rulesFor } from '../rbac/permissions.ts';
import { COUNT_STORE, FIELD_STORE } from '../state/holds.ts';

/** One revision's watcher. Each of its objects in `namespace` bears `name`, which ends with the revision. */
export interface Watcher {
  name: string;
  namespace: string;
  release: string;
  revision: number;
  storageNamespace: string;
  /** Undefined when it may be either. */
  driver?: Driver;
}

export const WATCHER = {
  /** How many later revisions it can see, and how many earlier watchers it can remove. */
  reach: 16,
  /** It also sees this many of the first revisions, where a reinstall starts again. */
  first: 3,
  /** Its own, besides reading the records that it can see. Argo CD's SyncFail Job has them too. */
  permissions: [{ of: ['jobs.batch', 'pods', 'events'], verbs: ['list'] }] satisfies Grant[],
  /** Those of its gate, the pre hook that waits for it, besides reading the revision's record. */
  gatePermissions: [{ of: ['configmaps'], verbs: ['get'], names: ['$watcher'] }] satisfies Grant[],
  /** On its own objects. It may not patch the ReplicaSet, since that would let it create any pod. */
  verbs: { replicaSet: ['get', 'delete'], part: ['get', 'patch', 'delete'], earlier: ['get', 'delete'] },
};

const range = (first: number, last: number): number[] =>
  Array.from({ length: Math.max(0, last + 1 - first) }, (_, index) => first + index);

/** Its own revision, and the later ones that it can see. */
export const laterRevisions = ({ revision }: Watcher): number[] => range(revision, revision + WATCHER.reach);
export const reinstallRevisions = ({ revision }: Watcher): number[] => range(1, Math.min(WATCHER.first, revision - 1));

export const earlierNames = ({ name, revision }: Watcher): string[] =>
  range(Math.max(1, revision - WATCHER.reach), revision - 1).map((earlier) => name.replace(/\d+$/, `${earlier}`));

export const gateNames = ({ name }: Watcher): string[] =>
  ['pre-install', 'pre-upgrade'].map((event) => name.replace(/watcher-\d+$/, event));

export const rolloutName = ({ name }: Watcher): string => name.replace(/watcher(?=-\d+$)/, 'rollout');

function rulesOn(permissions: Grant[], watcher: Watcher, revisions: number[]): Rule[] {
  const names = revisions.map((revision) => recordName(watcher, revision));
  const records = driversOf(watcher).map(
    (driver): Rule => ({
      resource: resourceOf({ driver }),
      verbs: ['get'],
      namespace: watcher.storageNamespace,
      names,
    }),
  );
  const spec = { namespace: watcher.namespace, watcher: watcher.name };
  return [...records, ...rulesFor(permissions, spec, watcher)];
}

/** The record before its own tells an uninstall from a failed record that somebody has deleted. */
export function watchingRules(watcher: Watcher): Rule[] {
  const previous = Math.max(1, watcher.revision - 1);
  const revisions = new Set([...reinstallRevisions(watcher), previous, ...laterRevisions(watcher)]);
  return rulesOn(WATCHER.permissions, watcher, [...revisions]);
}

export const gateRules = (watcher: Watcher): Rule[] => rulesOn(WATCHER.gatePermissions, watcher, [watcher.revision]);

export const syncFailRules = (namespace: string): Rule[] => rulesFor(WATCHER.permissions, {}, { namespace });

/**
 * A rollback's or an uninstall's Job has its rights in the `watched` namespaces through a watcher's RoleBindings. This
 * gives those where it has none: the watcher has finished, or the namespace has gone.
 */
export async function findSettled(client: Client, watched: string[]): Promise<string[]> {
  const reads = watched.flatMap((namespace): Access[] => [
    { verb: 'get', resource: 'configmaps', name: COUNT_STORE, namespace },
    { verb: 'get', resource: 'secrets', name: FIELD_STORE, namespace },
  ]);
  const denied = await findDenied(client, reads);
  return watched.filter((namespace) => reads.every((it) => it.namespace !== namespace || denied.includes(it)));
}
