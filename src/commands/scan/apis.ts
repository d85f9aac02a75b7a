// Aggregated APIs that are unavailable, and CRDs whose conversion webhook cannot be called.

import type {
  V1APIServiceSpec,
  V1CustomResourceDefinitionSpec,
  V1CustomResourceDefinitionStatus,
} from '@kubernetes/client-node';
import { deleteObjects } from '../../actions/delete.ts';
import { refOfTarget } from '../../change/builders.ts';
import { markedRelease } from '../../helm/marks.ts';
import { builtIn } from '../../kube/built-in.ts';
import { concurrently } from '../../kube/concurrently.ts';
import type { Configuration, KubeObject, Ref } from '../../kube/objects.ts';
import type { Observed } from '../../resources/conditions.ts';
import { CRDS, unreadiness } from '../../resources/index.ts';
import { obstaclesTo } from '../../resources/webhook.ts';
import { claimantOf, isMissing, type ServiceRef, undeleted, wayPastFinalizers, whileAsSeen } from './backends.ts';
import { type Finding, sentence } from './finding.ts';
import { isInScope, type Look } from './look.ts';
import type { Outages } from './searches.ts';
import { objectionToStep } from './trial.ts';

const API_SERVICES = 'apiservices.apiregistration.k8s.io';

type ApiService = KubeObject<V1APIServiceSpec>;
type Definition = KubeObject<V1CustomResourceDefinitionSpec, V1CustomResourceDefinitionStatus>;

interface Conversion {
  ref: Ref;
  group: string;
  kind: string;
  /** Its webhook in the form that admission has, so that one function judges both. */
  configuration: Configuration;
  service?: ServiceRef;
  isHere: boolean;
  /** With one version there is nothing to convert. */
  isCalled: boolean;
}

const endpointsOf = ({ namespace, name }: ServiceRef): Finding['command'] => [
  'kubectl',
  'describe',
  'service',
  name,
  '-n',
  namespace,
];

async function apiServiceFinding(look: Look, object: ApiService, why: string): Promise<Finding> {
  const target = { type: builtIn(API_SERVICES), object };
  const service = object.spec?.service as ServiceRef;
  const message = `It calls Service ${service.namespace}/${service.name}, and ${why}. Meanwhile discovery fails, and no namespace finishes being deleted.`;
  const finding = { ...refOfTarget(target), reason: 'dead-api', message, urgent: true } as const;
  const lingering = wayPastFinalizers(target);
  if (lingering) return { ...finding, ...lingering };
  if (!(await isMissing(look.reader, service)))
    return { ...finding, next: 'Its server may only be down, so mend that.', command: endpointsOf(service) };

  const spec = { resources: [API_SERVICES], names: [object.metadata.name] };
  const run = { namespace: 'default' };
  const claimant = claimantOf(target);
  const doubt = claimant
    ? `${sentence(claimant)} Deploy that again to bring the Service back. If it is no longer needed, delete it.`
    : await objectionToStep(look, deleteObjects, spec, run);
  const step = { ...whileAsSeen(target, { namespace: service.namespace, names: [service.name] }), delete: spec };
  return {
    ...finding,
    next: doubt ?? 'Its Service is gone and nobody claims it, so delete it.',
    mend: { step, run, planned: !doubt },
  };
}

/** Keeps nothing of a definition's schemas, which may be megabytes. */
function conversionOf(look: Look, object: Definition): Conversion | undefined {
  const { metadata, spec, status } = object;
  const clientConfig = spec?.conversion?.strategy === 'Webhook' && spec.conversion.webhook?.clientConfig;
  if (!spec || !clientConfig) return undefined;
  const annotations = Object.fromEntries(Object.keys(metadata.annotations ?? {}).map((key) => [key, '']));
  const webhook = { name: 'its conversion webhook', clientConfig, admissionReviewVersions: [], sideEffects: 'None' };
  const { name, uid, resourceVersion } = metadata;
  return {
    ref: refOfTarget({ type: builtIn(CRDS), object }),
    group: spec.group,
    kind: spec.names.kind,
    configuration: { metadata: { name, uid, resourceVersion, annotations }, webhooks: [webhook] },
    service: clientConfig.service,
    isHere: isInScope(look, clientConfig.service?.namespace, markedRelease(object)?.namespace),
    isCalled: new Set([...spec.versions.map((it) => it.name), ...(status?.storedVersions ?? [])]).size > 1,
  };
}

function conversionFinding({ ref, service, isCalled }: Conversion, why: string): Finding {
  const effect = isCalled
    ? 'Any request that needs another version of its objects fails.'
    : 'Nothing fails yet, since it has one version.';
  return {
    ...ref,
    reason: 'dead-api',
    message: `To convert between versions it ${why}. ${effect}`,
    urgent: isCalled,
    next: "Mend the webhook's server or its CA bundle. Deleting the CRD would delete every object of its type.",
    command: service ? endpointsOf(service) : ['kubectl', 'get', 'crd', ref.name, '-o', 'jsonpath={.spec.conversion}'],
  };
}

/** `outageOf` spares the search for orphans the wait for an API that will not answer. */
export async function findDeadApis(look: Look): Promise<{ findings: Finding[]; outageOf: Outages }> {
  const findings: Finding[] = [];
  const outages = new Map<string, string>();
  const aggregated = await look.attempt('APIServices were not checked', () =>
    look.reader.list(builtIn(API_SERVICES), {}, (it: ApiService) => (it.spec?.service ? it : undefined)),
  );
  const alive = new Set<string | undefined>();
  await concurrently(aggregated ?? [], async (object) => {
    const { name } = object.metadata;
    const unmet = unreadiness(API_SERVICES, undeleted(object) as Observed);
    if (!unmet) return void alive.add(object.spec?.group);
    outages.set(object.spec?.group ?? '', `APIService ${name} is unavailable`);
    if (!isInScope(look, object.spec?.service?.namespace, markedRelease(object)?.namespace)) return;
    const finding = await look.attempt(`APIService ${name} is unavailable, and was not checked further`, () =>
      apiServiceFinding(look, object, unmet.message),
    );
    if (finding) findings.push(finding);
  });
  for (const group of alive) outages.delete(group ?? '');

  const conversions = await look.attempt("CRDs' conversion webhooks were not checked", () =>
    look.reader.list(builtIn(CRDS), {}, (it: Definition) => conversionOf(look, it)),
  );
  await concurrently(
    (conversions ?? []).filter(({ isHere }) => isHere),
    (conversion) =>
      look.attempt(`The conversion webhook of ${conversion.ref.name} was not checked`, async () => {
        const obstacles = await obstaclesTo(look.reader, conversion.configuration);
        const obstacle = obstacles.find(({ unproven }) => !unproven);
        if (!obstacle) return;
        findings.push(conversionFinding(conversion, obstacle.why));
        if (conversion.isCalled)
          outages.set(`${conversion.group}/${conversion.kind}`, 'its conversion webhook is dead');
      }),
  );
  return { findings, outageOf: ({ group, kind }) => outages.get(group) ?? outages.get(`${group}/${kind}`) };
}
