import { ADDRESS_PERMISSIONS } from '../../backup/fetching.ts';
import { resultOf } from '../../change/builders.ts';
import type { Change, Decision } from '../../change/change.ts';
import { neighbourPermissions } from '../../guards/neighbours/index.ts';
import { UNHELD_PERMISSIONS } from '../../holds/unheld.ts';
import { selectionPermissions } from '../../rbac/permissions.ts';
import type { Action } from '../action.ts';
import { pruneByList, selectionOf } from './by-list.ts';
import { pruneByRelease } from './by-release.ts';
import { check, DEFAULT_MAX_DELETES, type PruneSpec, resourcesOf, schema } from './spec.ts';

/** Narrows a decision to `uids`. A program such as `scan` wrote those, so every keep mark counts, and `wanted` may be empty. */
function pinned(decision: Decision, { uids = [], wanted }: PruneSpec): Decision {
  const [changes, findings] = [[] as Change[], [...(decision.findings ?? [])]];
  const listed = new Set(uids);
  for (const change of decision.changes ?? []) {
    if (listed.has(change.object.metadata.uid)) changes.push({ ...change, found: { ...change.found, pinned: true } });
    else if (change.found?.byName) findings.push(resultOf(change, 'kept', 'other-uid', 'its UID is not in "uids"'));
  }
  return { ...decision, changes, findings, empty: wanted ? undefined : decision.empty };
}

export const prune: Action<PruneSpec> = {
  description: 'Delete what a release or an owner no longer wants.',
  schema,
  check,
  defaultEvents: { events: ['post-install', 'post-upgrade'] },
  neverOn: {
    events: ['pre-rollback', 'post-rollback', 'rollout'],
    why: "a rollback runs an old revision's job, which cannot know what is wanted now",
  },
  backups: 'required',
  limits: ({ maxDeletes = DEFAULT_MAX_DELETES }) => ({ maxDeletes }),

  checkRun: selectionOf,
  resources: resourcesOf({}),
  permissions: [
    ...selectionPermissions(['delete']),
    ...UNHELD_PERMISSIONS,
    ...ADDRESS_PERMISSIONS,
    { case: 'records', unless: ['wanted'] },
    { of: ['$owner.resource'], verbs: ['get'], names: ['$owner.name'] },
    ...neighbourPermissions(),
  ],

  async decide(spec, context) {
    const decision = await (spec.wanted ? pruneByList(spec, spec.wanted, context) : pruneByRelease(spec, context));
    return spec.uids ? pinned(decision, spec) : decision;
  },
};
