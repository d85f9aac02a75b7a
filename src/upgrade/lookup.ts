// Reads the objects that an upgrade is about, in as few requests as it can.
import type { Reader } from '../kube/client.ts';
import { concurrently, groupBy } from '../kube/concurrently.ts';
import { idOf, type KubeObject, type Ref, type ResourceType } from '../kube/objects.ts';
import { ApiError } from '../kube/status.ts';

/** An object to read. With no version, any will do. */
export interface Wanted extends Required<Ref> {
  version?: string;
}

export interface Found {
  /** With no namespace if its type has none. */
  ref: Ref;
  /** Undefined unless the cluster serves it in the wanted version. */
  type?: ResourceType;
  /** The version that the cluster prefers, if it has the type at all. */
  served?: string;
  live?: KubeObject;
  /** Why it is not known whether it exists. */
  trouble?: string;
}

/** From this many objects of one type in one namespace, a list is quicker. */
const WORTH_A_LIST = 6;

/** Helm's client refuses a name that cannot be a part of a path. */
export const isAddressable = ({ name, namespace = '' }: Ref): boolean =>
  ![name, namespace].some((it) => /^\.\.?$|[/%]/.test(it));

function troubleOf(error: unknown): Pick<Found, 'trouble'> {
  if (!(error instanceof ApiError)) throw error;
  return { trouble: error.message };
}

async function findType(reader: Reader, { group, kind, version }: Wanted): Promise<Omit<Found, 'ref'>> {
  const preferred = await reader.typeOfKind(group, kind);
  if (!preferred) return {};
  const type = { ...preferred, version: version ?? preferred.version, storage: undefined };
  const isServed = type.version === preferred.version || (/^\w+$/.test(type.version) && (await reader.serves(type)));
  return { type: isServed ? type : undefined, served: preferred.version };
}

/** Gives what is known of each. An object that is wanted twice is read in the first of its versions. */
export async function lookUp(reader: Reader, wanted: Wanted[]): Promise<(wanted: Wanted) => Found> {
  const typeKeyOf = ({ group, version, kind }: Wanted): string => `${group}/${version}/${kind}`;
  const types = new Map(
    await concurrently(groupBy(wanted, typeKeyOf), async ([key, [first]]) => {
      const found: Omit<Found, 'ref'> = await findType(reader, first).catch(troubleOf);
      return [key, found] as const;
    }),
  );
  function typed(it: Wanted): Found {
    const found = types.get(typeKeyOf(it));
    const namespace = found?.type?.namespaced === false ? undefined : it.namespace;
    return { ...found, ref: { group: it.group, kind: it.kind, namespace, name: it.name } };
  }
  const served = wanted.map(typed).flatMap(({ type, ref }) => (type && isAddressable(ref) ? { type, ...ref } : []));
  const addresses = [...groupBy(served, idOf).values()].map(([first]) => first);

  const objects = new Map<string, Pick<Found, 'live' | 'trouble'>>();
  const places = groupBy(addresses, ({ type, namespace }) => `${type.resource}/${type.version}/${namespace}`);
  await concurrently(places.values(), async (own) => {
    const [{ type, namespace }] = own;
    // Those of a type with no namespace are mostly others', and may be large.
    if (own.length < WORTH_A_LIST || !type.namespaced) return;
    const byName = new Map(own.map((it) => [it.name, idOf(it)]));
    await reader
      .list(type, { namespace, labels: 'app.kubernetes.io/managed-by=Helm' }, (live) => {
        const id = byName.get(live.metadata.name);
        if (id) objects.set(id, { live });
      })
      .catch(troubleOf);
  });
  await concurrently(
    addresses.filter((it) => !objects.has(idOf(it))),
    async (address) => objects.set(idOf(address), await reader.get(address).then((live) => ({ live }), troubleOf)),
  );

  return (it) => {
    const found = typed(it);
    return found.type ? { ...found, ...objects.get(idOf(found.ref)) } : found;
  };
}
