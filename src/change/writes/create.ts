import { isDeepStrictEqual } from 'node:util';
import type { Client } from '../../kube/client.ts';
import { FIELD_MANAGER, type KubeObject, type ManagedFields } from '../../kube/objects.ts';
import type { Address } from '../../kube/paths.ts';
import { ApiError, hasStatus } from '../../kube/status.ts';
import type { Allocation } from '../../resources/kind.ts';
import { messageOf } from '../../util/errors.ts';
import { stringifyExactly } from '../../util/json.ts';
import { missingFrom, valueAt, withValue } from '../../util/paths.ts';
import { listSome } from '../../util/text.ts';
import { handBack, inPlaceOf } from './hand-back.ts';
import type { WriteVerb } from './verb.ts';
/** Creates an object from its backup. */
export interface Create {
  verb: 'create';
  /** Who owned its fields before it was deleted. */
  managedFields?: ManagedFields[];
  /** An earlier run created it, and stopped before it had handed the fields back. */
  resumed?: boolean;
  /** What it asks to have again, but comes back without if it is taken. */
  allocated?: Allocation[];
  /** The object as it was saved, to tell what admission has added. */
  saved?: KubeObject;
  /** The fields that were left out for admission to fill in again. */
  generated?: string[][];
  /** Its schema may have changed, and a field that it now lacks is to fail it. */
  strict?: boolean;
  /** A count to set through `/scale` afterwards. */
  replicas?: number;
}

/** Marks an object as created by us and not yet handed back, so that a rerun can finish the job. */
const UNDO_MANAGER = 'chartsweep-undo';

/** Annotations in which Kubernetes counts an object's templates. */
const COUNTERS = /^metadata\.annotations\.(deployment\.kubernetes\.io\/|deprecated\.daemonset\.)/;

const listPaths = (paths: string[][]): string => listSome(paths.map((path) => path.join('.')));

const isCreator = ({ manager }: ManagedFields): boolean => manager === UNDO_MANAGER;

export const awaitsHandBack = ({ metadata }: KubeObject): boolean => metadata.managedFields?.some(isCreator) ?? false;

const without = (object: KubeObject, allocations: Allocation[]): KubeObject =>
  allocations.flatMap(({ paths }) => paths).reduce((rest, path) => withValue(rest, path, undefined), object);

function contentOf({ metadata: { labels, annotations }, status: _, ...body }: KubeObject): object {
  return { ...body, metadata: { labels, annotations } };
}

/** The fields of an object to be created that another of its name lacks, or has otherwise. */
export function unlike(live: KubeObject, object: KubeObject, allocated: Allocation[] = []): string[] {
  const paths = missingFrom(live, contentOf(without(object, allocated))).map((path) => {
    const depth = path.findIndex((_, at) => valueAt(live, path.slice(0, at + 1)) === undefined);
    // Every map of labels and annotations has its keys named.
    return path.slice(0, depth < 0 || path[0] === 'metadata' ? undefined : depth + 1).join('.');
  });
  return [...new Set(paths)].filter((path) => !COUNTERS.test(path));
}

async function create(client: Client, address: Address, object: KubeObject, write: Create): Promise<KubeObject> {
  const { allocated = [], strict } = write;
  try {
    return await client.create(address, stringifyExactly(object), UNDO_MANAGER, strict);
  } catch (error) {
    // A status that no longer fits must not keep the rest from coming back.
    if (strict && object.status && hasStatus(error, 400))
      return create(client, address, { ...object, status: undefined }, write);
    const taken = allocated.filter(({ isTaken }) => isTaken(error));
    if (taken.length === 0) throw error;
    // A Service that exists already is also refused for its own address.
    if (await client.get(address, { metadataOnly: true }))
      throw Object.assign(new ApiError(409, messageOf(error)), { uncertain: (error as ApiError).uncertain });
    const left = allocated.filter((it) => !taken.includes(it));
    return create(client, address, without(object, taken), { ...write, allocated: left });
  }
}

/** Sets the count, unless someone has set one since an earlier run created the object. It gives the object's metadata. */
async function withCount(client: Client, address: Address, live: KubeObject, { replicas, resumed }: Create) {
  const { uid } = live.metadata;
  const scale = { subresource: 'scale' } as const;
  const now = resumed ? await client.get<KubeObject<{ replicas?: number }>>(address, scale) : undefined;
  if (!now?.spec?.replicas) await client.patch(address, { uid, resourceVersion: '' }, { spec: { replicas } }, scale);
  const latest = await client.get(address, { metadataOnly: true });
  return latest?.metadata.uid === uid ? latest : undefined;
}

/** The server drops a status that has a subresource. Written back, it would claim what no controller has seen. */
function statusLost({ status }: KubeObject, answer: KubeObject): string[] {
  const lost = Object.keys(status ?? {}).filter(
    (key) => !['conditions', 'observedGeneration'].includes(key) && valueAt(answer, ['status', key]) === undefined,
  );
  const fields = listSome(lost.map((key) => `status.${key}`));
  return lost.length > 0 ? [`it is back without ${fields}, which is for its controller to write`] : [];
}

export const createVerb: WriteVerb<Create> = {
  send: async (client, address, object, write) => (write.resumed ? object : create(client, address, object, write)),
  read: (client, address) => client.get(address),
  hasLanded: (_, __, live) => live !== undefined && awaitsHandBack(live),
  unmet({ allocated = [] }, before, answer) {
    const paths = missingFrom(answer, contentOf(without(before, allocated)));
    return paths.length ? `it is back, but ${listPaths(paths)} is not as it was` : undefined;
  },
  remark({ allocated = [], generated = [], saved }, before, answer) {
    const renewed = allocated.flatMap(({ name, paths: [path = []] }) => {
      const [old, now] = [valueAt(before, path), valueAt(answer, path)];
      return old === now ? [] : `its ${name} is now ${now}, since ${old} was taken`;
    });
    const added = missingFrom(contentOf(saved ?? answer), contentOf(answer)).filter(
      (path) => valueAt(saved, path) === undefined,
    );
    const additions = added.length ? [`the server has added ${listPaths(added)}`] : [];
    const other = generated.filter((path) => !isDeepStrictEqual(valueAt(saved, path), valueAt(answer, path)));
    const changes = other.length ? [`the server has set ${listPaths(other)} anew`] : [];
    return [...renewed, ...changes, ...additions, ...statusLost(before, answer)].join('; ') || undefined;
  },
  async finish(client, address, live, write) {
    const latest = live && write.replicas ? await withCount(client, address, live, write) : live;
    if (!latest) return;
    await handBack(client, address, latest, (entries) => {
      const creator = entries.find(isCreator);
      const others = entries.filter(({ manager, subresource }) => manager !== FIELD_MANAGER || !subresource);
      return creator && inPlaceOf(creator, others, write.managedFields ?? []);
    });
  },
  assume: (object) => object,
};
