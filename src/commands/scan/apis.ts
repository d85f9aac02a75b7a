// Aggregated APIs that are unavailable, and CRDs whose conversion webhook cannot be called.

import type { V1APIServiceSpec, V1CustomResourceDefinition } from '@kubernetes/client-node';
import { deleteObjects } from '../../actions/delete.ts';
import { refOfTarget } from '../../change/builders.ts';
import type { Target } from '../../change/change.ts';
import { markedRelease } from '../../helm/marks.ts';
import { API_SERVICES, builtIn, CRDS } from '../../kube/built-in.ts';
import type { KubeObject } from '../../kube/objects.ts';
import type { Observed } from '../../resources/conditions.ts';
import { unreadiness } from '../../resources/index.ts';
import { obstaclesTo } from '../../resources/webhook.ts';
import * as backends from './backends.ts';
import { type Advice, attempt, collect, early, type Finding, isInScope, propose, type Scan } from './check.ts';
import { objectionToStep } from './objections.ts';

type ApiService = KubeObject<V1APIServiceSpec>;

function describing({ namespace, name }: backends.ServiceRef): Advice['command'] {
  return ['kubectl', 'describe', 'service', name, '-n', namespace];
}

async function adviceOnApiService(scan: Scan, target: Target, service: backends.ServiceRef): Promise<Advice> {
  if (!(await backends.isMissing(scan.reader, service)))
    return { next: 'Its server may only be down, so mend that.', command: describing(service) };
  const spec = { resources: [API_SERVICES], names: [target.object.metadata.name] };
  const run = { namespace: 'default' };
  const doubt = backends.stillDeployed(target) ?? (await objectionToStep(scan, deleteObjects, spec, run));
  const step = { when: backends.whileMissing(target, service.namespace, [service.name]), delete: spec };
  return propose(backends.DELETE_DEAD, { step, run }, doubt);
}

async function apiServiceFindings(scan: Scan, object: ApiService, why: string): Promise<Finding[]> {
  const service = object.spec?.service as backends.ServiceRef;
  if (!isInScope(scan, service.namespace, markedRelease(object)?.namespace)) return [];
  const target = { type: builtIn(API_SERVICES), object };
  const message = `It calls Service ${service.namespace}/${service.name}, and ${why}. Meanwhile discovery fails, and no namespace finishes being deleted.`;
  const advice = backends.adviceIfDeleting(target) ?? (await adviceOnApiService(scan, target, service));
  return [{ ...refOfTarget(target), reason: 'dead-api', message, urgent: true, ...advice }];
}

/** Keeps nothing of a definition's schemas, which may be megabytes. */
function conversionOf(scan: Scan, object: KubeObject) {
  const { spec, status } = object as V1CustomResourceDefinition;
  const clientConfig = spec.conversion?.strategy === 'Webhook' && spec.conversion.webhook?.clientConfig;
  if (!clientConfig || !isInScope(scan, clientConfig.service?.namespace, markedRelease(object)?.namespace))
    return undefined;
  const { name, uid, resourceVersion } = object.metadata;
  const annotations = Object.fromEntries(Object.keys(object.metadata.annotations ?? {}).map((key) => [key, '']));
  const webhook = { name: 'its conversion webhook', clientConfig, admissionReviewVersions: [], sideEffects: 'None' };
  return {
    ref: refOfTarget({ type: builtIn(CRDS), object }),
    type: `${spec.group}/${spec.names.kind}`,
    /** Its webhook in the form that admission has, so that one function judges both. */
    configuration: { metadata: { name, uid, resourceVersion, annotations }, webhooks: [webhook] },
    service: clientConfig.service,
    /** With one version there is nothing to convert. */
    isCalled: new Set([...spec.versions.map((it) => it.name), ...(status?.storedVersions ?? [])]).size > 1,
  };
}

type Conversion = NonNullable<ReturnType<typeof conversionOf>>;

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
    command: service ? describing(service) : ['kubectl', 'get', 'crd', ref.name, '-o', 'jsonpath={.spec.conversion}'],
  };
}

export async function findDeadApis(scan: Scan): Promise<Finding[]> {
  const { reader, outages } = scan;
  const listing = reader.list(builtIn(API_SERVICES), {}, (it: ApiService) => (it.spec?.service ? it : undefined));
  const storedIn: Scan['storedIn'] = new Map();
  const converted = early(
    reader.list(builtIn(CRDS), {}, (it: KubeObject<V1CustomResourceDefinition['spec']>) => {
      storedIn.set(it.metadata.name, it.spec?.versions.find(({ storage }) => storage)?.name);
      return conversionOf(scan, it);
    }),
  );
  const aggregated = (await attempt(scan, 'APIServices were not checked', listing)) ?? [];
  const troubleWith = (object: ApiService) => unreadiness(API_SERVICES, backends.undeleted(object) as Observed);
  const alive = new Set(aggregated.filter((it) => !troubleWith(it)).map(({ spec }) => spec?.group));
  const ofServices = await collect(aggregated, async (object) => {
    const [trouble, outage] = [troubleWith(object), `APIService ${object.metadata.name} is unavailable`];
    if (!trouble) return [];
    if (!alive.has(object.spec?.group)) outages.set(object.spec?.group ?? '', outage);
    return attempt(scan, `${outage}, and was not checked further`, apiServiceFindings(scan, object, trouble.message));
  });

  const conversions = await attempt(scan, "CRDs' conversion webhooks were not checked", converted);
  if (conversions) scan.storedIn = storedIn;
  const ofConversions = await collect(conversions ?? [], async (conversion) => {
    const leftOut = `The conversion webhook of ${conversion.ref.name} was not checked`;
    const obstacles = await attempt(scan, leftOut, obstaclesTo(reader, conversion.configuration));
    const obstacle = obstacles?.find(({ unproven }) => !unproven);
    if (obstacle && conversion.isCalled) outages.set(conversion.type, 'its conversion webhook is dead');
    return obstacle && [conversionFinding(conversion, obstacle.why)];
  });
  return [...ofServices, ...ofConversions];
}
