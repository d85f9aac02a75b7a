// The permissions that the look at a deletion's neighbours takes.

import { BUILT_IN_TYPES, builtIn } from '../../kube/built-in.ts';
import type { Conditions, Grant } from '../../rbac/permissions.ts';
import { CLAIMS, INGRESSES, POD_SOURCES, REFERRERS } from '../../resources/references.ts';
import { CALLER_TYPES, SERVER_TYPES } from './callers.ts';
import { ANCHOR_TYPES, CLUSTER_DEPENDENT_TYPES, DEPENDENT_TYPES } from './dependents.ts';
import { POLICY_TYPES } from './users.ts';

const anyOf = (resources: string[]): string => `resources=${resources.join('|')}`;

/** They are not checked before the run: with nothing to delete they are not used, and otherwise the preflight refuses. */
const listing = (of: string[], conditions: Partial<Grant>): Grant => ({
  of,
  verbs: ['list'],
  optional: true,
  ...conditions,
});

/** `unless` says when a step's objects count as unused, whatever refers to them. */
export function neighbourPermissions({ unless = [] }: Pick<Conditions, 'unless'> = {}): Grant[] {
  const owned = [...new Set([...DEPENDENT_TYPES, ...POD_SOURCES])];
  const cascades = { unless: ['cascade=orphan'] };
  const served = anyOf([...SERVER_TYPES, 'services', 'namespaces']);
  const clusterScoped = anyOf(BUILT_IN_TYPES.flatMap(({ resource, namespaced }) => (namespaced ? [] : resource)));
  return [
    listing(owned, { for: 'namespaced', ...cascades }),
    listing([...owned, ...CLUSTER_DEPENDENT_TYPES], { if: ['clusterScoped'], everywhere: true, ...cascades }),
    listing([INGRESSES, 'serviceaccounts'], { for: 'namespaced', unless: [...cascades.unless, ...unless] }),
    listing([INGRESSES], { if: ['clusterScoped'], everywhere: true, unless }),
    listing([CLAIMS, ...CLUSTER_DEPENDENT_TYPES], { if: [anyOf(ANCHOR_TYPES)], everywhere: true, ...cascades }),
    listing(['$resources'], { if: ['custom'], ...cascades }),
    ...[...REFERRERS].map(([used, of]) =>
      listing(of, { if: [anyOf([used])], unless, everywhere: !builtIn(used).namespaced || undefined }),
    ),
    // A namespace's admin cannot grant these, so only a step that has a ClusterRole anyway gets them.
    ...['across', clusterScoped].map((wide) => listing(CALLER_TYPES, { if: [served, wide], unless })),
    ...['across', clusterScoped].map((wide) => listing(POLICY_TYPES, { if: [anyOf(['configmaps']), wide], unless })),
  ];
}
