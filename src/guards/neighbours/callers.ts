// Finds the Services that the API server calls, for webhook configurations, APIServices and CRDs' conversions, and
// which deletions would leave those calls unanswered.

import type { V1APIServiceSpec, V1CustomResourceDefinitionSpec, V1ServicePort } from '@kubernetes/client-node';
import type { Change, User } from '../../change/change.ts';
import { WEBHOOK_TYPES } from '../../change/goals.ts';
import { orphans } from '../../change/writes/delete.ts';
import { builtIn, CRDS, findBuiltIn, INGRESSES } from '../../kube/built-in.ts';
import type { Reader } from '../../kube/client.ts';
import { concurrently, groupBy } from '../../kube/concurrently.ts';
import {
  type Configuration,
  describe,
  type KubeObject,
  type Ref,
  type ResourceType,
  refOf,
} from '../../kube/objects.ts';
import { unlessForbidden } from '../../kube/status.ts';
import { backendOfHost } from '../../ownership/webhook.ts';
import { POD_SOURCES } from '../../resources/references.ts';
import type { Near } from './catalog.ts';
import { type Active, activeAmong, byUid, type Search, soleOwnerAmong } from './users.ts';

export const CALLER_TYPES = [...WEBHOOK_TYPES, 'apiservices.apiregistration.k8s.io', CRDS];

export interface Call {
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

export const callsOf = (type: ResourceType, caller: KubeObject): Call[] =>
  backendsOf(caller as Caller).map((backend) => ({
    caller: refOf(type, caller),
    lineage: [caller.metadata, ...soleOwnerAmong(caller.metadata.ownerReferences)].map(({ uid }) => uid),
    backend,
  }));

/** The calls of one type of caller, if they need not be listed. */
type Known = (resource: string) => Call[] | undefined;

async function listCalls(reader: Reader, known?: Known): Promise<Calls> {
  const lists = await concurrently(CALLER_TYPES.map(builtIn), async (type) => {
    if (known?.(type.resource)) return known(type.resource);
    // A preview reads with its user's account, but `may` answers for the hook's.
    const isAllowed = await reader.may({ verb: 'list', resource: type.resource });
    return isAllowed ? reader.list(type, {}, (it) => callsOf(type, it)).catch(unlessForbidden) : undefined;
  });
  const calls = lists.flatMap((list) => list?.flat() ?? []);
  return { byBackend: groupBy(calls, ({ backend }) => backend), complete: lists.every(Boolean) };
}

/** Lists the cluster's callers when they are first asked for, but for the types that are `known` by then. */
export function callsIn(reader: Reader, known?: Known): () => Promise<Calls> {
  let calls: Promise<Calls> | undefined;
  return () => (calls ??= listCalls(reader, known));
}

/** The API server calls only over HTTPS. */
const looksLikeHttps = ({ port, targetPort, name, appProtocol }: V1ServicePort): boolean =>
  /443\b|https|tls|webhook/.test([port, targetPort, name, appProtocol].join(' '));

/** Any TCP port may serve HTTPS, whatever its name. Only HTTP's own port is taken at its word. */
const mayBeHttps = (port: V1ServicePort): boolean =>
  (port.protocol ?? 'TCP') === 'TCP' && (port.port !== 80 || looksLikeHttps(port));

/** The built-in types whose pods may answer for a Service. A custom resource may own one of them. */
export const SERVER_TYPES = POD_SOURCES.filter((it) => !it.endsWith('.batch'));

/** A Service that a change would leave without an answer. */
interface Outage {
  change: Change;
  service: Active;
}

const mayServe = (change: Change): boolean =>
  !orphans(change) && (SERVER_TYPES.includes(change.type.resource) || !findBuiltIn(change.type.resource));

/** Another backend counts only if it can take over: where pods are ready, it needs a ready one too. */
function lastBackendsOf({ ref, service }: Active, sources: Active[], going: Map<string, Change>): Change[] {
  const wanted = Object.entries(service?.selector ?? {});
  if (wanted.length === 0) return [];
  const backends = sources.filter(
    (it) => it.ref.namespace === ref.namespace && wanted.every(([key, value]) => it.podLabels?.[key] === value),
  );
  const ready = backends.filter((it) => it.ready);
  const deleters = (ready.length > 0 ? ready : backends).map(({ ancestry }) =>
    ancestry.flatMap((uid) => going.get(uid) ?? []),
  );
  return deleters.every((own) => own.length > 0) ? [...new Set(deleters.flat())] : [];
}

async function findOutages(search: Search, changes: Change[]): Promise<Outage[]> {
  const servers = byUid(changes.filter(mayServe));
  const deleted = byUid(changes.filter(({ type }) => type.resource === 'services'));
  if (servers.size + deleted.size === 0 || search.catalog.isUncalled?.()) return [];
  // What Helm is about to uninstall is called until then.
  const standing = { ...search, uninstalling: undefined };
  const services = await activeAmong(standing, ['services']);
  const selects = servers.size > 0 && services.some(({ service }) => Object.keys(service?.selector ?? {}).length > 0);
  const sources = selects ? await activeAmong(standing, SERVER_TYPES) : [];
  return services.flatMap((service) =>
    [deleted.get(service.uid) ?? [], lastBackendsOf(service, sources, servers)]
      .flat()
      .map((change) => ({ change, service })),
  );
}

const UNSEEN = 'this account may not list the webhooks, APIServices and CRDs that could call';

const asUser = ({ caller, lineage }: Call, what: string): User => ({
  why: `${describe(caller)} calls ${what}`,
  lineage,
  calls: true,
});

/** Where callers cannot be listed, an orphan that may serve HTTPS counts as called. A selected one must look like it. */
function doubtsAbout({ change, service }: Outage): User[] {
  const isCallable = service.service?.ports.some(change.inferred ? mayBeHttps : looksLikeHttps);
  if (change.object.metadata.uid === service.uid)
    return isCallable ? [{ why: `it may serve HTTPS, and ${UNSEEN} it`, lineage: [] }] : [];
  if (!isCallable && !change.inferred) return [];
  return [{ why: `it is the last backend of ${describe(service.ref)}, and ${UNSEEN} that`, lineage: service.lineage }];
}

/** Finds who would be left without an answer: the callers of a Service that goes, or whose last backend goes. */
export async function findCallers(search: Search, changes: Change[]): Promise<Near<User>[]> {
  const outages = await findOutages(search, changes);
  if (outages.length === 0) return [];
  const { byBackend, complete } = await search.calls();
  // A step that selects a workload outright may well mean to replace it, which an Ingress survives.
  const isRouted = ({ change }: Outage): boolean => complete && Boolean(change.inferred) && mayServe(change);
  const ingresses = outages.some(isRouted) ? await activeAmong(search, [INGRESSES]) : [];
  return outages.flatMap((outage) => {
    const { change, service } = outage;
    const { namespace, name } = service.ref;
    const what = mayServe(change) ? `${describe(service.ref)}, whose last backend it is` : 'it';
    const users: User[] = [
      ...(byBackend.get(`${namespace}/${name}`) ?? []).map((call) => asUser(call, what)),
      ...(isRouted(outage) ? ingresses : [])
        .filter(({ ref, references }) => ref.namespace === namespace && references.includes(`services/${name}`))
        .map(({ ref, lineage }) => ({ why: `${describe(ref)} routes to ${what}`, lineage })),
      ...(complete ? [] : doubtsAbout(outage)),
    ];
    return users.map((user) => ({ ...user, change }));
  });
}

/** The callers of any Service in a Namespace that is to be deleted, as far as the account can see them. */
export async function findCallersInto(changes: Change[], calls: Search['calls']): Promise<Near<User>[]> {
  const namespaces = changes.filter(({ type }) => type.resource === 'namespaces');
  const all = namespaces.length > 0 ? [...(await calls()).byBackend.values()].flat() : [];
  return namespaces.flatMap((change) =>
    all
      .filter(({ backend }) => backend.startsWith(`${change.object.metadata.name}/`))
      .map((call) => ({ ...asUser(call, `its Service ${call.backend}`), change })),
  );
}
