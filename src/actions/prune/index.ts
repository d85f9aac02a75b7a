import { recordRules } from '../../helm/history.ts';
import type { Rule } from '../../kube/access.ts';
import type { Action } from '../action.ts';
import { ruleNamespace, selectionRules } from '../selection.ts';
import { pruneByList, selectionOf } from './by-list.ts';
import { pruneByRelease, storageOf } from './by-release.ts';
import { check, DEFAULT_MAX_DELETES, type PruneSpec, resourcesOf, schema } from './spec.ts';

export const prune: Action<PruneSpec> = {
  description: 'Delete what a release or an owner no longer wants.',
  schema,
  check,
  defaultEvents: () => ['post-install', 'post-upgrade'],
  backups: 'required',
  limits: ({ maxDeletes = DEFAULT_MAX_DELETES }) => ({ maxDeletes }),

  permissions(spec, scope) {
    const rules = selectionRules(resourcesOf(spec), selectionOf(spec, scope), scope, ['delete']);
    if (!spec.wanted) return [...rules, ...recordRules(storageOf(spec, scope))];
    if (!spec.owner) return rules;
    const { resource, name } = spec.owner;
    const ownerRule: Rule = {
      resource,
      verbs: ['get'],
      namespace: ruleNamespace(resource, spec, scope),
      names: [name],
    };
    return [...rules, ownerRule];
  },

  decide: (spec, context) => (spec.wanted ? pruneByList(spec, spec.wanted, context) : pruneByRelease(spec, context)),
};
