// Finds what the API server calls a Service for: webhook configurations, APIServices and CRDs' conversions.

import type { V1APIServiceSpec, V1CustomResourceDefinitionSpec, V1ServicePort } from '@kubernetes/client-node';
import { builtIn } from '../../kube/built-in.ts';
import type { Reader } from '../../kube/client.ts';
import { concurrently, groupBy } from '../../kube/concurrently.ts';
import { type Configuration, type KubeObject, type Ref, refOf } from '../../kube/objects.ts';
import { backendOfHost } from '../../ownership/webhook.ts';
import { CRDS } from '../../resources/index.ts';
import { unlessForbidden } from './catalog.ts';

export const CALLER_TYPES = [
  'mutatingwebhookconfigurations.admissionregistration.k8s.io',
  'validatingwebhookconfigurations.admissionregistration.k8s.io',
  'apiservices.apiregistration.k8s.io',
  CRDS,
];

interface Call {
  caller: Ref;
  /** Its UID, and its owners'. */
  lineage: string[];
  /** `namespace/service` */
  backend: string;
}

export interface Calls {
  byBackend: Map<string, Call[]>;
  /** False if the account may not list every type of caller. */
  complete: boolean;
}

type Caller = Configuration & KubeObject<Partial<V1APIServiceSpec & V1CustomResourceDefinitionSpec>>;
type Endpoint = { service?: { namespace?: string; name?: string }; url?: string } | undefined;

function backendsOf({ webhooks, spec }: Caller): string[] {
  const endpoints: Endpoint[] = [
    ...(webhooks ?? []).map(({ clientConfig }) => clientConfig),
    spec?.conversion?.webhook?.clientConfig,
    { service: spec?.service },
  ];
  const backends = endpoints.flatMap((it) => {
    if (it?.service) return `${it.service.namespace}/${it.service.name}`;
    return it?.url && URL.canParse(it.url) ? backendOfHost(new URL(it.url).hostname) : [];
  });
  return [...new Set(backends)];
}

async function listCalls(reader: Reader): Promise<Calls> {
  const lists = await concurrently(CALLER_TYPES.map(builtIn), async (type) => {
    const callsOf = (it: Caller): Call[] =>
      backendsOf(it).map((backend) => ({
        caller: refOf(type, it),
        lineage: [it.metadata, ...(it.metadata.ownerReferences ?? [])].map(({ uid }) => uid),
        backend,
      }));
    // A preview reads with its user's account, but `may` answers for the hook's.
    const isAllowed = await reader.may({ verb: 'list', resource: type.resource });
    return isAllowed ? reader.list(type, {}, callsOf).catch(unlessForbidden) : undefined;
  });
  const calls = lists.flatMap((list) => list?.flat() ?? []);
  return { byBackend: groupBy(calls, ({ backend }) => backend), complete: lists.every(Boolean) };
}

/** Lists the cluster's callers when they are first asked for. */
export function callsIn(reader: Reader): () => Promise<Calls> {
  let calls: Promise<Calls> | undefined;
  return () => (calls ??= listCalls(reader));
}

/** The API server calls only over HTTPS. */
export const looksLikeHttps = ({ port, targetPort, name, appProtocol }: V1ServicePort): boolean =>
  /443\b|https|tls|webhook/.test([port, targetPort, name, appProtocol].join(' '));

/** Any TCP port may serve HTTPS, whatever its name. Only HTTP's own port is taken at its word. */
export const mayBeHttps = (port: V1ServicePort): boolean =>
  (port.protocol ?? 'TCP') === 'TCP' && (port.port !== 80 || looksLikeHttps(port));
