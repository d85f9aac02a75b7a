import type { V1ResourceRule, V1SelfSubjectAccessReview, V1SelfSubjectRulesReview } from '@kubernetes/client-node';
import type { Send } from './api.ts';
import { splitResource } from './built-in.ts';
import { concurrently } from './concurrently.ts';
import { inWords } from './paths.ts';

export type Verb = 'get' | 'list' | 'watch' | 'create' | 'patch' | 'delete';

/** Something that the job must be allowed to do. */
export interface Rule {
  resource: string;
  subresource?: 'scale' | 'status';
  verbs: Verb[];
  /** Undefined means the whole cluster. */
  namespace?: string;
  /** Undefined means every name. */
  names?: string[];
  /** Without it the job warns and goes on. */
  optional?: boolean;
}

/** One verb on one name. */
export interface Access extends Omit<Rule, 'verbs' | 'names'> {
  verb: Verb;
  name?: string;
}

/** No namespace can have this name, so its rules are those that hold in the whole cluster. */
const NO_NAMESPACE = '-';

export function accessesOf({ verbs, names, ...rest }: Rule): Access[] {
  return verbs.flatMap((verb) => (names ?? [undefined]).map((name) => ({ ...rest, verb, name })));
}

export function describeAccess({ verb, resource, subresource, namespace, name }: Access): string {
  const what = inWords(verb, subresource ? `${resource}/${subresource}` : resource, namespace, name);
  return namespace ? what : `${what} at cluster scope`;
}

export function grants(rule: V1ResourceRule, { verb, resource, subresource, name }: Access): boolean {
  const { plural, group } = splitResource(resource);
  const has = (list: string[] | undefined, item: string): boolean => !!list?.some((it) => it === '*' || it === item);
  return (
    has(rule.verbs, verb) &&
    has(rule.apiGroups, group) &&
    has(rule.resources, subresource ? `${plural}/${subresource}` : plural) &&
    (!rule.resourceNames?.length || (name !== undefined && rule.resourceNames.includes(name)))
  );
}

function review<T>(client: { request: Send }, kind: string, spec: object): Promise<T> {
  return client.request<T>({
    method: 'POST',
    path: `/apis/authorization.k8s.io/v1/${kind.toLowerCase()}s`,
    body: JSON.stringify({ apiVersion: 'authorization.k8s.io/v1', kind, spec }),
    what: 'check permissions',
  });
}

/**
 * Which of these the server would deny. Reviews store nothing. One rules review per namespace settles most of them;
 * it cannot see every authorizer, so whatever it does not grant is asked about on its own.
 */
export async function findDenied(client: { request: Send }, accesses: Access[]): Promise<Access[]> {
  const rulesIn = async (namespace: string): Promise<V1ResourceRule[]> =>
    (await review<V1SelfSubjectRulesReview>(client, 'SelfSubjectRulesReview', { namespace })).status?.resourceRules ??
    [];
  const without = (list: Access[], rules: V1ResourceRule[], namespace?: string): Access[] =>
    list.filter((it) => (namespace && it.namespace !== namespace) || !rules.some((rule) => grants(rule, it)));

  // A single access is quickest to ask about directly.
  const isSeveral = accesses.length > 1;
  let open = isSeveral ? without(accesses, await rulesIn(NO_NAMESPACE)) : accesses;
  await concurrently(new Set(isSeveral ? open.flatMap(({ namespace }) => namespace ?? []) : []), async (namespace) => {
    const rules = await rulesIn(namespace);
    open = without(open, rules, namespace);
  });
  const allowed = await concurrently(open, async ({ verb, resource, subresource, namespace, name }) => {
    const { plural, group } = splitResource(resource);
    const resourceAttributes = { verb, group, resource: plural, subresource, namespace, name };
    return (await review<V1SelfSubjectAccessReview>(client, 'SelfSubjectAccessReview', { resourceAttributes })).status
      ?.allowed;
  });
  return open.filter((_, index) => !allowed[index]);
}
