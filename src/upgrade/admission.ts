// Which updates a webhook or a policy looks at. Helm sends unchanged objects too, and those may be denied like any other.
import type { V1LabelSelector, V1MatchResources, V1RuleWithOperations } from '@kubernetes/client-node';
import { builtIn } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { remembered } from '../kube/concurrently.ts';
import type { Configuration, KubeObject, ResourceType, Strings } from '../kube/objects.ts';
import { unlessForbidden } from '../kube/status.ts';
import { formatLabelSelector } from '../resources/own-pods.ts';
import { labelMatcher } from '../util/selector.ts';

interface Match extends Pick<V1MatchResources, 'namespaceSelector' | 'objectSelector'> {
  /** Undefined matches every type. */
  resourceRules?: V1RuleWithOperations[];
}

type Policy = KubeObject<{ matchConstraints?: Match }>;
type Binding = KubeObject<{ policyName?: string; validationActions?: string[]; matchResources?: Match }>;

async function listAll<T extends KubeObject>(reader: Reader, plural: string): Promise<T[]> {
  const type = await reader.type(`${plural}.admissionregistration.k8s.io`);
  return (type && (await reader.list(type, {}, (it: T) => it).catch(unlessForbidden))) ?? [];
}

/** For each webhook and each policy that can deny, what must all match. */
async function readMatches(reader: Reader): Promise<Match[][]> {
  const [validating, mutating, bindings] = await Promise.all([
    listAll<Configuration>(reader, 'validatingwebhookconfigurations'),
    listAll<Configuration>(reader, 'mutatingwebhookconfigurations'),
    listAll<Binding>(reader, 'validatingadmissionpolicybindings'),
  ]);
  const denying = bindings.filter(({ spec }) => spec?.validationActions?.includes('Deny'));
  const policies = denying.length > 0 ? await listAll<Policy>(reader, 'validatingadmissionpolicies') : [];
  const webhooks = [...validating, ...mutating].flatMap((it) => it.webhooks ?? []);
  return [
    ...webhooks.map((webhook) => [{ ...webhook, resourceRules: webhook.rules ?? [] }]),
    ...denying.flatMap(({ spec = {} }) => {
      const constraints = policies.find(({ metadata }) => metadata.name === spec.policyName)?.spec?.matchConstraints;
      return constraints ? [[constraints, spec.matchResources ?? {}]] : [];
    }),
  ];
}

const has = (list: string[] = [], item: string): boolean => list.some((it) => ['*', '*/*', item].includes(it));

const coversUpdates = ({ resourceRules }: Match, { group, plural }: ResourceType): boolean =>
  resourceRules?.some((it) => has(it.operations, 'UPDATE') && has(it.apiGroups, group) && has(it.resources, plural)) ??
  true;

/** Labels that are not known may match. */
const selects = (selector: V1LabelSelector | undefined, labels: Strings | undefined): boolean =>
  !labels || labelMatcher(formatLabelSelector(selector))(labels);

export type IsInspected = (type: ResourceType, object: KubeObject) => Promise<boolean>;

/** An account that may not list webhooks and policies sees none. */
export async function readAdmission(reader: Reader): Promise<IsInspected> {
  const all = await readMatches(reader);
  const namespaces = new Map<string, Promise<KubeObject | undefined>>();
  const readNamespace = (name: string): Promise<KubeObject | undefined> =>
    remembered(namespaces, name, () =>
      reader.get({ type: builtIn('namespaces'), name }, { metadataOnly: true }).catch(unlessForbidden),
    );
  return async (type, { metadata: { namespace, labels = {} } }) => {
    const matching = all.filter((parts) =>
      parts.every((it) => coversUpdates(it, type) && selects(it.objectSelector, labels)),
    );
    const around = matching.length > 0 && namespace ? (await readNamespace(namespace))?.metadata.labels : undefined;
    return matching.some((parts) => parts.every((it) => selects(it.namespaceSelector, around)));
  };
}
