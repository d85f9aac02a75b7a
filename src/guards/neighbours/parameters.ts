// Finds the admission policies that read an object as their parameters. Without it they deny, or stop checking.

import type { V1ParamKind, V1ParamRef } from '@kubernetes/client-node';
import type { Change } from '../../change/change.ts';
import type { User } from '../../change/neighbours.ts';
import { builtIn, findBuiltIn } from '../../kube/built-in.ts';
import type { Reader } from '../../kube/client.ts';
import { describe, groupOf, type KubeObject, refOf } from '../../kube/objects.ts';
import { formatLabelSelector } from '../../resources/own-pods.ts';
import { labelMatcher } from '../../util/selector.ts';
import { unlessForbidden } from './catalog.ts';

export const POLICY_TYPES = ['validatingadmissionpolicies', 'validatingadmissionpolicybindings'].map(
  (plural) => `${plural}.admissionregistration.k8s.io`,
);

type PolicyObject = KubeObject<{ paramKind?: V1ParamKind; policyName?: string; paramRef?: V1ParamRef }>;

const mayBeParameters = ({ type }: Change): boolean => type.resource === 'configmaps' || !findBuiltIn(type.resource);

/** Those that have to do with parameters. None if the type is not served, or the account may not list it. */
async function listWithParameters(reader: Reader, resource: string) {
  const { group, kind } = builtIn(resource);
  const type = (await reader.may({ verb: 'list', resource })) && (await reader.typeOfKind(group, kind));
  if (!type) return [];
  const pick = (object: PolicyObject) => {
    const { paramKind, paramRef, policyName } = object.spec ?? {};
    return (
      (paramKind || paramRef) && { ref: refOf(type, object), uid: object.metadata.uid, paramKind, paramRef, policyName }
    );
  };
  return (await reader.list(type, {}, pick).catch(unlessForbidden)) ?? [];
}

/** With no namespace, it is that of each request. */
function isSelected({ name, namespace, selector }: V1ParamRef, { metadata }: KubeObject): boolean {
  if (namespace && namespace !== metadata.namespace) return false;
  return name ? name === metadata.name : labelMatcher(formatLabelSelector(selector))(metadata.labels);
}

export async function findPolicies(reader: Reader, changes: Change[]): Promise<[Change, User][]> {
  const candidates = changes.filter(mayBeParameters);
  const [policyType = '', bindingType = ''] = POLICY_TYPES;
  const bindings = candidates.length > 0 ? await listWithParameters(reader, bindingType) : [];
  const policies = bindings.length > 0 ? await listWithParameters(reader, policyType) : [];
  return bindings.flatMap(({ ref, uid, paramRef, policyName }) => {
    const policy = policies.find((it) => it.ref.name === policyName);
    if (!policy || !paramRef) return [];
    const { apiVersion, kind } = policy.paramKind ?? {};
    const user = { why: `${describe(ref)} has it as its parameters`, lineage: [uid, policy.uid], calls: true };
    return candidates
      .filter(
        ({ type, object }) => type.group === groupOf(apiVersion) && type.kind === kind && isSelected(paramRef, object),
      )
      .map((change): [Change, User] => [change, user]);
  });
}
