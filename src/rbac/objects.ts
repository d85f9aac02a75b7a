// Turns rules into the least RBAC objects that grant them. The chart's templates do the same, and a test compares them.
import type { RbacV1Subject, V1PolicyRule } from '@kubernetes/client-node';
import { type Access, accessesOf, type Rule } from '../kube/access.ts';
import { splitResource } from '../kube/built-in.ts';
import { groupBy } from '../kube/concurrently.ts';

const RBAC_GROUP = 'rbac.authorization.k8s.io';
const LABELS = { 'app.kubernetes.io/name': 'chartsweep' };

function keyOf({ namespace = '', resource, subresource, verb, name = '' }: Access): string {
  return JSON.stringify([namespace, resource, subresource, verb, name]);
}

/** Each access once, without those that a wider one covers. */
function leastAccesses(rules: Rule[]): Access[] {
  const all = new Map(rules.flatMap(accessesOf).map((access) => [keyOf(access), access]));
  const widenings = [{ name: undefined }, { namespace: undefined }, { name: undefined, namespace: undefined }];
  const isCovered = (it: Access): boolean =>
    widenings.map((wider) => keyOf({ ...it, ...wider })).some((key) => key !== keyOf(it) && all.has(key));
  return [...all.values()].filter((access) => !isCovered(access));
}

function policyRules(accesses: Access[]): V1PolicyRule[] {
  const byResource = groupBy(accesses, ({ resource, subresource }) => `${resource}/${subresource}`);
  return [...byResource.values()].flatMap((own) => {
    const { plural, group } = splitResource(own[0].resource);
    const resources = [own[0].subresource ? `${plural}/${own[0].subresource}` : plural];
    const perName = [...groupBy(own, ({ name }) => name)].map(([name, its]) => ({
      name,
      verbs: its.map(({ verb }) => verb).sort(),
    }));
    // An empty resourceNames would allow every name, so named and unnamed rules never mix.
    return [...groupBy(perName, ({ name, verbs }) => `${name === undefined} ${verbs}`).values()].map((names) => ({
      apiGroups: [group],
      resources,
      ...(names[0].name !== undefined && { resourceNames: names.flatMap(({ name }) => name ?? []) }),
      verbs: names[0].verbs,
    }));
  });
}

export function rbacObjects(rules: Rule[], account: { name: string; namespace: string }): object[] {
  const subjects: RbacV1Subject[] = [{ kind: 'ServiceAccount', ...account }];
  const roles = [...groupBy(leastAccesses(rules), ({ namespace }) => namespace)].flatMap(([namespace, accesses]) => {
    const kind = namespace ? 'Role' : 'ClusterRole';
    // Outside its own namespace, the name must not clash with that of an account elsewhere.
    const name = namespace === account.namespace ? account.name : `${account.name}:${account.namespace}`;
    const metadata = { name, ...(namespace && { namespace }), labels: LABELS };
    const head = { apiVersion: `${RBAC_GROUP}/v1`, kind, metadata };
    return [
      { ...head, rules: policyRules(accesses) },
      { ...head, kind: `${kind}Binding`, roleRef: { apiGroup: RBAC_GROUP, kind, name }, subjects },
    ];
  });
  return [{ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { ...account, labels: LABELS } }, ...roles];
}
