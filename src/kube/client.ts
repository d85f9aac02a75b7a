import { Refusal } from '../util/errors.ts';
import { listSome } from '../util/text.ts';
import { type Access, findDenied } from './access.ts';
import type { Api, ApiRequest, Send } from './api.ts';
import { remembered } from './concurrently.ts';
import { createDiscovery, type Discovery } from './discovery.ts';
import { type DryRun, dryRunRequest } from './dry-run.ts';
import { type ListOptions, listAll, metadataOnlyAs } from './listing.ts';
import { apiVersionOf, FIELD_MANAGER, type KubeObject, type ResourceType } from './objects.ts';
import { type Address, addressInWords, collectionPath, objectPath, type Query } from './paths.ts';
import { isUnknownField, unlessAbsent } from './status.ts';
import { droppedFields, fullerView, hasTwoViews, inStorageVersion, pagesInBothViews } from './versions.ts';

export interface GetOptions {
  metadataOnly?: boolean;
  subresource?: 'scale' | 'status';
}

interface PatchOptions extends GetOptions {
  /** A field that the type does not have makes the server reject the whole patch, where it would drop that field. */
  strict?: boolean;
}

/** An object, and its JSON as the server wrote it. JavaScript's numbers cannot hold every integer that the text can. */
export interface WithText {
  object: KubeObject;
  text: string;
}

/** What an action gets: it can look, and cannot write. */
export interface Reader {
  /** Undefined when the type is not installed. */
  type(resource: string): Promise<ResourceType | undefined>;
  typeOfKind(group: string, kind: string): Promise<ResourceType | undefined>;
  /** Whether a type is served in this very version. */
  serves(type: ResourceType): Promise<boolean>;
  get<T extends KubeObject>(address: Address, options?: GetOptions): Promise<T | undefined>;
  /** In the storage version, so that it has all that is stored. */
  getWithText(address: Address): Promise<WithText | undefined>;
  /** Lists everything or fails. Only what `pick` returns outlives its page, which keeps memory flat. */
  list<T extends KubeObject, R>(
    type: ResourceType,
    options: ListOptions,
    pick: (item: T) => R | undefined,
  ): Promise<R[]>;
  now(): number;
  /** Whether the account has a permission. Asking stores nothing. */
  may(access: Access): Promise<boolean>;
  /** Gives the object as the server would store it, or throws the server's objection. Nothing is stored. */
  dryRun<T extends KubeObject>(address: Address, write: DryRun): Promise<T>;
  /** The OpenAPI document of a type's group and version. */
  openApi<T>(type: ResourceType): Promise<T>;
  /** Set when the run is in a pod: of this API server's cluster, or of another. */
  network?: 'same' | 'other';
}

export type Cascade = 'background' | 'foreground' | 'orphan';

export interface Preconditions {
  uid: string;
  resourceVersion: string;
}

export interface Client extends Reader {
  signal: AbortSignal;
  request: Send;
  nowServed: Discovery['nowServed'];
  delete(address: Address, seen: Preconditions, cascade?: Cascade): Promise<void>;
  /** A merge patch that holds only while the object is as it was seen. */
  patch<T extends KubeObject>(address: Address, seen: Preconditions, patch: Patch, options?: PatchOptions): Promise<T>;
  create<T extends KubeObject>(address: Address, json: string, fieldManager: string, strict?: boolean): Promise<T>;
  /** Creates through server-side apply, the one way that RBAC can limit to a name. */
  createByName<T extends KubeObject>(address: Address, object: Patch): Promise<T>;
}

export type Patch = { metadata?: object; [field: string]: unknown };

/** One API server and what is known of it. `client` ties it to a deadline. */
export interface Server {
  client(signal: AbortSignal): Client;
}

const METADATA = metadataOnlyAs('PartialObjectMetadata');
const PROPAGATION: Record<Cascade, string> = { background: 'Background', foreground: 'Foreground', orphan: 'Orphan' };

const asStored = (address: Address): Address => ({ ...address, type: inStorageVersion(address.type) });

/** Metadata and a count mean the same in every version that has them. */
const isSameInStorage = ({ storage }: ResourceType, { metadataOnly, subresource }: GetOptions): boolean =>
  Boolean(subresource ? subresource === 'scale' && storage?.scalable : metadataOnly);

const writeQuery = (fieldManager: string, strict?: boolean): Query => ({
  fieldManager,
  fieldValidation: strict ? 'Strict' : undefined,
});

function createClient(api: Api, discovery: Discovery, signal: AbortSignal): Client {
  const request: Send = (details) => api.request(details, signal);
  const documents = new Map<string, Promise<unknown>>();

  const getRequest = (address: Address, { metadataOnly, subresource }: GetOptions = {}): ApiRequest => ({
    method: 'GET',
    path: objectPath(address, subresource),
    accept: metadataOnly ? METADATA : undefined,
    what: addressInWords('get', address, subresource),
  });

  const getAsAsked = <T>(address: Address, options?: GetOptions): Promise<T | undefined> =>
    request<T>(getRequest(address, options)).catch(unlessAbsent);

  async function get<T extends KubeObject>(address: Address, options: GetOptions = {}): Promise<T | undefined> {
    if (isSameInStorage(address.type, options)) return getAsAsked(asStored(address), options);
    const object = await getAsAsked<T>(address, options);
    if (!object || options.subresource || !hasTwoViews(address.type)) return object;
    return fullerView(object, await getAsAsked<T>(asStored(address)));
  }

  /** Sends a patch through a version that drops none of the object's fields. */
  async function losingNothing<T>(
    address: Address,
    options: GetOptions,
    send: (to: Address) => Promise<T>,
  ): Promise<T> {
    const { type } = address;
    if (!hasTwoViews(type) || isSameInStorage(type, options)) return send(asStored(address));
    const preferred = await getAsAsked<KubeObject>(address);
    const stored = await getAsAsked<KubeObject>(asStored(address));
    const dropped = preferred && stored ? droppedFields(preferred, stored) : [];
    if (dropped.length === 0) {
      // What is put back may be the only field that the preferred version lacks.
      return send(address).catch((error: unknown) => {
        if (!isUnknownField(error) || options.subresource) throw error;
        return send(asStored(address));
      });
    }
    if (!options.subresource) return send(asStored(address));
    throw new Refusal(
      'no-backup',
      `Cannot ${addressInWords('patch', address, options.subresource)}: ${type.version} lacks ${listSome(dropped, 3)}, which would be lost. ` +
        `Give the CRD's storage version that subresource, or use a "hold" step.`,
    );
  }

  return {
    signal,
    request,
    now: api.now,
    dryRun: (address, write) => request(dryRunRequest(address, write)),
    openApi<T>(type: ResourceType) {
      const path = `/openapi/v3/${type.group ? 'apis' : 'api'}/${apiVersionOf(type)}`;
      return remembered(documents, path, () => request({ method: 'GET', path, what: `read ${path}` })) as Promise<T>;
    },
    nowServed: discovery.nowServed,
    may: async (access) => (await findDenied({ request }, [access])).length === 0,
    type: (resource) => discovery.byResource(resource, signal),
    serves: (type) => discovery.serves(type, signal),
    typeOfKind: (group, kind) => discovery.byKind(group, kind, signal),

    get,
    getWithText: (address) =>
      request<WithText>({ ...getRequest(asStored(address)), withText: true }).catch(unlessAbsent),
    list: (type, options, pick) =>
      hasTwoViews(type) && !options.metadataOnly
        ? listAll(pagesInBothViews(request, type, options.namespace), type, options, pick)
        : listAll(request, inStorageVersion(type), options, pick),

    async delete(address, { uid, resourceVersion }, cascade = 'background') {
      await request({
        method: 'DELETE',
        // The answer is the whole object if a finalizer holds it.
        accept: METADATA,
        path: objectPath(asStored(address)),
        body: JSON.stringify({ preconditions: { uid, resourceVersion }, propagationPolicy: PROPAGATION[cascade] }),
        what: addressInWords('delete', address),
      });
    },

    patch: (address, { uid, resourceVersion }, patch, { subresource, metadataOnly, strict } = {}) =>
      losingNothing(address, { subresource, metadataOnly }, (to) =>
        request({
          method: 'PATCH',
          path: objectPath(to, subresource, writeQuery(FIELD_MANAGER, strict)),
          contentType: 'application/merge-patch+json',
          accept: metadataOnly ? METADATA : undefined,
          body: JSON.stringify({ ...patch, metadata: { ...patch.metadata, uid, resourceVersion } }),
          what: addressInWords('patch', address, subresource),
        }),
      ),

    create: (address, json, fieldManager, strict) =>
      request({
        method: 'POST',
        path: collectionPath(address.type, address.namespace, writeQuery(fieldManager, strict)),
        body: json,
        what: addressInWords('create', address),
      }),

    createByName: (address, object) =>
      request({
        method: 'PATCH',
        path: objectPath(address, undefined, { fieldManager: FIELD_MANAGER }),
        contentType: 'application/apply-patch+yaml',
        // No live object has this version, so the apply creates or answers 409.
        body: JSON.stringify({ ...object, metadata: { ...object.metadata, resourceVersion: '1' } }),
        what: addressInWords('create', address),
      }),
  };
}

export function createServer(api: Api, network?: Reader['network']): Server {
  const discovery = createDiscovery(api);
  return { client: (signal) => ({ ...createClient(api, discovery, signal), network }) };
}

export function addressOf(type: ResourceType, { metadata }: KubeObject): Address {
  return { type, namespace: metadata.namespace, name: metadata.name };
}
