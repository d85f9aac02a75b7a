import { type Need, selectionNeeds } from '../../change/needs.ts';
import { UNHELD_NEEDS } from '../../holds/unheld.ts';
import { POD_REFERENCES } from '../../kinds/pod-references.ts';
import type { Action } from '../action.ts';
import { pruneByList, selectionOf } from './by-list.ts';
import { pruneByRelease } from './by-release.ts';
import { withUsers } from './in-use.ts';
import { check, DEFAULT_MAX_DELETES, type PruneSpec, resourcesOf, schema } from './spec.ts';

const usersNeed = (resource: string): Need => ({
  of: ['pods', 'replicasets.apps'],
  verbs: ['list'],
  if: [`resources=${resource}`],
  optional: true,
});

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
  needs: [
    ...selectionNeeds(['delete']),
    ...UNHELD_NEEDS,
    { case: 'records', unless: ['wanted'] },
    { of: ['$owner.resource'], verbs: ['get'], names: ['$owner.name'] },
    ...[...POD_REFERENCES.keys()].map(usersNeed),
  ],

  async decide(spec, context) {
    const decision = await (spec.wanted ? pruneByList(spec, spec.wanted, context) : pruneByRelease(spec, context));
    return withUsers(decision, context);
  },
};
