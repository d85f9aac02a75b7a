// Finds who would be left without an answer: the callers of a Service that goes, or whose last backend goes.

import type { Change } from '../../change/change.ts';
import type { User } from '../../change/neighbours.ts';
import { findBuiltIn } from '../../kube/built-in.ts';
import { describe } from '../../kube/objects.ts';
import { INGRESSES, POD_SOURCES } from '../../resources/references.ts';
import { type Calls, looksLikeHttps, mayBeHttps } from './callers.ts';
import { type Active, activeAmong, orphans, type Search } from './users.ts';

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
  const deleters = (ready.length > 0 ? ready : backends).map(({ lineage }) =>
    lineage.flatMap((uid) => going.get(uid) ?? []),
  );
  return deleters.every((own) => own.length > 0) ? [...new Set(deleters.flat())] : [];
}

async function findOutages(search: Search, changes: Change[]): Promise<Outage[]> {
  const servers = new Map(changes.filter(mayServe).map((it) => [it.object.metadata.uid, it]));
  const deleted = new Map(
    changes.filter(({ type }) => type.resource === 'services').map((it) => [it.object.metadata.uid, it]),
  );
  if (servers.size + deleted.size === 0) return [];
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

/** Where the callers cannot be seen, a Service counts as called. A step that selects it outright needs a sign of that. */
function doubtsAbout({ change, service }: Outage): User[] {
  const isCallable = service.service?.ports.some(change.inferred ? mayBeHttps : looksLikeHttps);
  if (change.object.metadata.uid === service.uid)
    return isCallable ? [{ why: `it may serve HTTPS, and ${UNSEEN} it`, lineage: [] }] : [];
  if (!isCallable && !change.inferred) return [];
  return [{ why: `it is the last backend of ${describe(service.ref)}, and ${UNSEEN} that`, lineage: service.lineage }];
}

export async function findCallers(
  search: Search,
  changes: Change[],
  calls: () => Promise<Calls>,
): Promise<[Change, User][]> {
  const outages = await findOutages(search, changes);
  if (outages.length === 0) return [];
  const { byBackend, complete } = await calls();
  // A step that selects a workload outright may well mean to replace it, which an Ingress survives.
  const isRouted = ({ change }: Outage): boolean => complete && Boolean(change.inferred) && mayServe(change);
  const ingresses = outages.some(isRouted) ? await activeAmong(search, [INGRESSES]) : [];
  return outages.flatMap((outage) => {
    const { change, service } = outage;
    const { namespace, name } = service.ref;
    const what = mayServe(change) ? `${describe(service.ref)}, whose last backend it is` : 'it';
    const users: User[] = [
      ...(byBackend.get(`${namespace}/${name}`) ?? []).map(({ caller, lineage }) => ({
        why: `${describe(caller)} calls ${what}`,
        lineage,
        calls: true,
      })),
      ...(isRouted(outage) ? ingresses : [])
        .filter(({ ref, references }) => ref.namespace === namespace && references.includes(`services/${name}`))
        .map(({ ref, lineage }) => ({ why: `${describe(ref)} routes to ${what}`, lineage })),
      ...(complete ? [] : doubtsAbout(outage)),
    ];
    return users.map((user): [Change, User] => [change, user]);
  });
}

/** The callers of any Service in a Namespace that is to be deleted, as far as the account can see them. */
export async function findCallersInto(changes: Change[], calls: () => Promise<Calls>): Promise<[Change, User][]> {
  const namespaces = changes.filter(({ type }) => type.resource === 'namespaces');
  const all = namespaces.length > 0 ? [...(await calls()).byBackend.values()].flat() : [];
  return namespaces.flatMap((change) =>
    all
      .filter(({ backend }) => backend.startsWith(`${change.object.metadata.name}/`))
      .map(({ caller, lineage, backend }): [Change, User] => [
        change,
        { why: `${describe(caller)} calls its Service ${backend}`, lineage, calls: true },
      ]),
  );
}
