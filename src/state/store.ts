// How a versioned document is kept in one named ConfigMap or Secret.

import { gunzipSync, gzipSync } from 'node:zlib';
import type { Rule } from '../kube/access.ts';
import { sleep } from '../kube/api.ts';
import { builtIn } from '../kube/built-in.ts';
import type { Client, Preconditions, Reader } from '../kube/client.ts';
import { FIELD_MANAGER, type KubeObject, type ResourceType, type Strings } from '../kube/objects.ts';
import { addressInWords, objectPath } from '../kube/paths.ts';
import { isConflict, isMissingNamespace, REWRITTEN } from '../kube/status.ts';
import { Failure, Refusal } from '../util/errors.ts';
import { check, type Field } from '../util/fields.ts';

/** The kind of object that holds a document. Whatever has other objects' content goes in a Secret. */
type Medium = 'ConfigMap' | 'Secret';

export interface Format<T> {
  kind: string;
  medium: Medium;
  version: number;
  /** The oldest version that still fits the schema. Such a document is read, and is saved as `version`. */
  oldestVersion?: number;
  /** Checked on every read: a document that does not fit is never overwritten. */
  schema: Field<T>;
  empty: T;
  /** The size in bytes above which it is gzipped, if that is less than usual. */
  plainUpTo?: number;
  /** An empty document's object is deleted. */
  isEmpty?(content: T): boolean;
  /** Its object's ownerReferences. */
  ownersOf?(content: T): object[];
}

export interface Stored<T> {
  namespace: string;
  name: string;
  content: T;
  /** Undefined while its object does not exist. */
  seen?: Preconditions;
}

/** A Secret has the same shape, with base64 in `data` and no `binaryData`. */
export type ConfigMap = KubeObject & { data?: Strings; binaryData?: Strings };

export const CONFIG_MAPS = builtIn('configmaps');
const SECRETS = builtIn('secrets');

export const typeOfMedium = (medium: Medium): ResourceType => (medium === 'Secret' ? SECRETS : CONFIG_MAPS);

/** A ConfigMap or Secret holds 1 MiB. */
const MAX_STORED_BYTES = 1_000_000;

const PLAIN_KEY = 'state.json';
const PACKED_KEY = 'state.json.gz';
/** Small documents stay readable with kubectl. */
const PLAIN_UP_TO_BYTES = 64 * 1024;
const MAX_UNPACKED_BYTES = 64 * 1024 * 1024;
const ATTEMPTS = 20;

/** A Secret's type cannot be changed, so one of ours never becomes an account's token. */
const SECRET_TYPE = 'chartsweep/state';

const MANAGED_BY = 'app.kubernetes.io/managed-by';
const LABELS = { [MANAGED_BY]: 'chartsweep', 'chartsweep/keep': 'true' };

/** Whoever may create and get a Secret can make it an account's token, so only a step that saves gets this rule for one. */
export function storeRule(namespace: string | undefined, names: string[], medium: Medium = 'ConfigMap'): Rule {
  return { resource: typeOfMedium(medium).resource, verbs: ['get', 'create', 'patch'], namespace, names };
}

export const pack = (text: string): Buffer => gzipSync(text, { level: 4 });
export const unpack = (packed: Buffer): string =>
  gunzipSync(packed, { maxOutputLength: MAX_UNPACKED_BYTES }).toString();

export function unreadableState(
  { namespace, name }: { namespace: string; name: string },
  cause: string,
  medium: Medium = 'ConfigMap',
): Failure {
  return new Failure(
    'unreadable-state',
    `${medium} ${namespace}/${name} cannot be read (${cause}), so it is left as it is. Repair it, or delete it if its content is not needed.`,
  );
}

type Fields = Pick<ConfigMap, 'data' | 'binaryData'>;

function jsonIn(medium: Medium, { data, binaryData }: Fields): string {
  const packed = (medium === 'Secret' ? data : binaryData)?.[PACKED_KEY];
  if (packed) return unpack(Buffer.from(packed, 'base64'));
  const plain = data?.[PLAIN_KEY] ?? '';
  return medium === 'Secret' ? Buffer.from(plain, 'base64').toString() : plain;
}

export function decode<T>(format: Format<T>, object: ConfigMap): Stored<T> {
  const { medium, version, oldestVersion = version } = format;
  const { namespace = '', name, uid, resourceVersion } = object.metadata;
  const unreadable = (cause: string): Failure => unreadableState({ namespace, name }, cause, medium);
  let document: { kind?: unknown; formatVersion?: unknown };
  try {
    document = JSON.parse(jsonIn(medium, object)) ?? {};
  } catch {
    throw unreadable(`it has no valid ${PLAIN_KEY}`);
  }
  const { kind, formatVersion, ...content } = document;
  if (kind !== format.kind || formatVersion === undefined) throw unreadable(`it is not chartsweep's ${format.kind}`);
  if (!Number.isInteger(formatVersion) || Number(formatVersion) < oldestVersion || Number(formatVersion) > version) {
    throw new Refusal(
      'unknown-format',
      `${medium} ${namespace}/${name} has format version ${JSON.stringify(formatVersion)}, and this chartsweep knows ${version}. It is left as it is; use a newer chartsweep.`,
    );
  }
  const [problem] = check(format.schema, content).problems;
  if (problem) throw unreadable(`${problem.path.join('.')} is not valid`);
  return { namespace, name, content: content as T, seen: { uid, resourceVersion } };
}

export async function load<T>(reader: Reader, format: Format<T>, namespace: string, name: string): Promise<Stored<T>> {
  const object = await reader.get<ConfigMap>({ type: typeOfMedium(format.medium), namespace, name });
  return object ? decode(format, object) : { namespace, name, content: format.empty };
}

/** Loads a document again, unless it has not changed. */
export async function refresh<T>(reader: Reader, format: Format<T>, stored: Stored<T>): Promise<Stored<T>> {
  const { namespace, name, seen } = stored;
  const live = await reader.get({ type: typeOfMedium(format.medium), namespace, name }, { metadataOnly: true });
  return live?.metadata.resourceVersion === seen?.resourceVersion ? stored : load(reader, format, namespace, name);
}

function encode<T>(format: Format<T>, content: T): Fields {
  const isSecret = format.medium === 'Secret';
  const json = JSON.stringify({ kind: format.kind, formatVersion: format.version, ...content });
  if (Buffer.byteLength(json) <= (format.plainUpTo ?? PLAIN_UP_TO_BYTES)) {
    return { data: { [PLAIN_KEY]: isSecret ? Buffer.from(json).toString('base64') : json } };
  }
  const packed = pack(json);
  if (packed.length > MAX_STORED_BYTES) {
    throw new Refusal(
      'too-large',
      `The ${format.kind} record would be ${packed.length} bytes, and a ${format.medium} holds 1 MiB.`,
    );
  }
  return { [isSecret ? 'data' : 'binaryData']: { [PACKED_KEY]: packed.toString('base64') } };
}

const newObject = (medium: Medium, metadata: object): object => ({
  apiVersion: 'v1',
  kind: medium,
  metadata: { ...metadata, labels: LABELS },
  ...(medium === 'Secret' && { type: SECRET_TYPE }),
});

/** Replaces the content, provided that its object is still as it was loaded. Otherwise it throws a conflict. */
export async function save<T>(client: Client, format: Format<T>, stored: Stored<T>, content: T): Promise<Stored<T>> {
  const { namespace, name, seen } = stored;
  const { medium } = format;
  const address = { type: typeOfMedium(medium), namespace, name };
  if (format.isEmpty?.(content)) {
    if (seen) await client.delete(address, seen);
    return { namespace, name, content };
  }
  const fields = encode(format, content);
  const isSecret = medium === 'Secret';
  const owners = format.ownersOf?.(content);
  const ownerReferences = owners?.length ? owners : undefined;
  const written = await (seen
    ? client.patch<ConfigMap>(address, seen, {
        ...(owners && { metadata: { ownerReferences: ownerReferences ?? null } }),
        data: { [PLAIN_KEY]: null, ...(isSecret && { [PACKED_KEY]: null }), ...fields.data },
        ...(!isSecret && { binaryData: { [PACKED_KEY]: null, ...fields.binaryData } }),
      })
    : client.createByName<ConfigMap>(address, { ...newObject(medium, { name, ownerReferences }), ...fields }));
  const isAsSent = (key: string): boolean =>
    written.data?.[key] === fields.data?.[key] && written.binaryData?.[key] === fields.binaryData?.[key];
  if (![PLAIN_KEY, PACKED_KEY].every(isAsSent)) {
    throw new Failure('rewritten', `${medium} ${namespace}/${name} does not hold what was written to it. ${REWRITTEN}`);
  }
  const { uid, resourceVersion } = written.metadata;
  return { namespace, name, content, seen: { uid, resourceVersion } };
}

/** Where a document would be stored. */
export interface Document {
  format: Pick<Format<unknown>, 'medium'>;
  namespace: string;
  name: string;
  /** The run will not create it. Its dry run only shows whether the namespace takes new objects. */
  spare?: boolean;
}

/** Creates the document's object as a dry run, and throws what a real create would meet. That is a conflict if it exists. */
export async function tryCreating(client: Client, { format: { medium }, namespace, name }: Document): Promise<void> {
  const address = { type: typeOfMedium(medium), namespace, name };
  await client.request({
    method: 'PATCH',
    path: objectPath(address, undefined, { fieldManager: FIELD_MANAGER, dryRun: 'All' }),
    contentType: 'application/apply-patch+yaml',
    body: JSON.stringify(newObject(medium, { name, resourceVersion: '1' })),
    what: addressInWords('create', address),
  });
}

/** The first conflict is retried at once. Later ones are spread out, so that rivals stop colliding. */
export function pauseAfterConflict(conflicts: number, signal: AbortSignal): Promise<void> {
  return conflicts < 2 ? Promise.resolve() : sleep(Math.random() * Math.min(25 * 2 ** conflicts, 500), signal);
}

/** Calls `attempt` again while the server reports a conflict, or `attempt` itself fails for that reason. */
export async function retryOnConflict<T>({ signal }: Client, attempt: (isRetry: boolean) => Promise<T>): Promise<T> {
  for (let attempts = 1; ; attempts++) {
    try {
      return await attempt(attempts > 1);
    } catch (error) {
      const lostRace = error instanceof Failure ? error.reason === 'conflict' : isConflict(error);
      if (!lostRace || isMissingNamespace(error) || attempts === ATTEMPTS) throw error;
    }
    await pauseAfterConflict(attempts, signal);
  }
}

/**
 * Applies an edit to the latest content. `edit` returns undefined to leave it. It is called again after a conflict,
 * also when its own earlier write was made and only the answer was lost.
 */
export function update<T>(
  client: Client,
  format: Format<T>,
  start: Stored<T>,
  edit: (content: T) => T | undefined,
): Promise<Stored<T>> {
  return retryOnConflict(client, async (isRetry) => {
    const stored = isRetry ? await load(client, format, start.namespace, start.name) : start;
    const content = edit(stored.content);
    return content === undefined ? stored : save(client, format, stored, content);
  });
}

/** Whether an object is one of chartsweep's own documents, which no step may select. */
export const isStoredState = (type: ResourceType, { metadata }: KubeObject): boolean =>
  [CONFIG_MAPS.resource, SECRETS.resource].includes(type.resource) &&
  metadata.labels?.[MANAGED_BY] === LABELS[MANAGED_BY];
