// What the watcher may do besides its steps, as data. The chart's `_watcher.tpl` reads the same from facts.json.

import { type Driver, driversOf, recordName, resourceOf } from '../helm/storage.ts';
import type { Rule } from '../kube/access.ts';
import { type Grant, rulesFor } from '../rbac/permissions.ts';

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

const RECORDS: Grant = { of: ['$stores'], verbs: ['get'], names: ['$records'], in: 'storage' };

const HOOKS: Grant = { of: ['jobs.batch', 'pods', 'events'], verbs: ['list'] };

export const WATCHER = {
  /** How many later revisions it can see, and how many earlier watchers it can remove. */
  reach: 16,
  /** It also sees this many of the first revisions, where a reinstall starts again. */
  first: 3,
  needs: [RECORDS, HOOKS],
  /** Those of Argo CD's SyncFail Job. */
  syncFailPermissions: [HOOKS],
  /** Those of the pre hook that waits for it. */
  gatePermissions: [RECORDS, { of: ['configmaps'], verbs: ['get'], names: ['$note'] }] satisfies Grant[],
  /** On its objects, as a Job has on its own. To patch the ReplicaSet would be to create pods. */
  verbs: { replicaSet: ['get', 'delete'], part: ['get', 'patch', 'delete'], earlier: ['get', 'delete'] },
};

const range = (first: number, last: number): number[] =>
  Array.from({ length: Math.max(0, last + 1 - first) }, (_, index) => first + index);

export const fromOwn = ({ revision }: Watcher): number[] => range(revision, revision + WATCHER.reach);
export const reinstalled = ({ revision }: Watcher): number[] => range(1, Math.min(WATCHER.first, revision - 1));

export const earlierNames = ({ name, revision }: Watcher): string[] =>
  range(Math.max(1, revision - WATCHER.reach), revision - 1).map((earlier) => name.replace(/\d+$/, `${earlier}`));

export const gateNames = ({ name }: Watcher): string[] =>
  ['pre-install', 'pre-upgrade'].map((event) => name.replace(/watcher-\d+$/, event));

export const rolloutName = ({ name }: Watcher): string => name.replace(/watcher(?=-\d+$)/, 'rollout');

function rulesOn(needs: Grant[], watcher: Watcher, revisions: number[]): Rule[] {
  const { name: note, namespace, storageNamespace } = watcher;
  const records = revisions.map((revision) => recordName(watcher, revision));
  const stores = driversOf(watcher).map((driver) => resourceOf({ driver }));
  const spec = { namespace, note, records, stores, storage: `${storageNamespace}/` };
  return rulesFor(needs, spec, watcher);
}

export const watchingRules = (watcher: Watcher): Rule[] =>
  rulesOn(WATCHER.needs, watcher, [...reinstalled(watcher), ...fromOwn(watcher)]);

export const gateRules = (watcher: Watcher): Rule[] => rulesOn(WATCHER.gatePermissions, watcher, [watcher.revision]);

export const syncFailRules = (namespace: string): Rule[] => rulesFor(WATCHER.syncFailPermissions, {}, { namespace });
