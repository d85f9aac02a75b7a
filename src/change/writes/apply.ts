import type { Client } from '../../kube/client.ts';
import { describe, FIELD_MANAGER, type KubeObject, type ManagedFields } from '../../kube/objects.ts';
import { type Address, addressInWords, objectPath } from '../../kube/paths.ts';
import { causesOf, hasStatus, isConflict, isUntyped, isWebhookDown } from '../../kube/status.ts';
import { asStored, type Definition, digestOf, outlineOf, storageVersionOf } from '../../resources/definition.ts';
import { unpack } from '../../state/store.ts';
import { messageOf, Refusal } from '../../util/errors.ts';
import { parseExactly, stringifyExactly } from '../../util/json.ts';
import { missingFrom, withValue } from '../../util/paths.ts';
import { listSome } from '../../util/text.ts';
import { handBack } from './hand-back.ts';
import { isOurEntry } from './set-fields.ts';
import { isSameObject, type WriteVerb } from './verb.ts';

/** Creates a CRD, or gives it another definition. */
export interface Apply {
  verb: 'apply';
  /** The definition as gzipped JSON, since a run may hold megabytes of them. */
  packed: Buffer;
  creates?: boolean;
  /** Fields to remove. An apply removes none that another manager wrote, so with any it is sent as a merge patch. */
  removes?: string[][];
}

export const definitionOf = ({ packed }: Pick<Apply, 'packed'>): Definition => parseExactly(unpack(packed));

function request(client: Client, address: Address, object: KubeObject, write: Apply, dryRun?: 'All') {
  const { creates, removes = [] } = write;
  const { uid, resourceVersion } = object.metadata;
  const definition = removes.reduce((rest, path) => withValue(rest, path, null), definitionOf(write));
  // No live object has version 1, so that apply creates or answers 409.
  // A trial names no version, since a conflict would hide what the server thinks of the definition.
  const seen = creates ? { resourceVersion: '1' } : { uid, resourceVersion: dryRun ? undefined : resourceVersion };
  const merges = removes.length > 0;
  const query = { fieldManager: FIELD_MANAGER, fieldValidation: 'Strict', force: merges ? undefined : 'true', dryRun };
  return client.request<Definition>({
    method: 'PATCH',
    path: objectPath(address, undefined, query),
    contentType: merges ? 'application/merge-patch+json' : 'application/apply-patch+yaml',
    body: stringifyExactly({ ...definition, metadata: { ...definition.metadata, ...seen } }),
    what: addressInWords('apply', address),
  });
}

/** The server's objection is to the definition itself, and no earlier step could take it away. */
const isInvalid = (error: unknown): boolean =>
  hasStatus(error, 400) ||
  isUntyped(error) ||
  (hasStatus(error, 422) && causesOf(error).some(({ field }) => field && !field.startsWith('status.')));

function differences(answer: KubeObject, wanted: object): string | undefined {
  const paths = missingFrom(answer, wanted).map((path) => path.join('.'));
  return paths.length ? `${listSome(paths, 3)} is not as it was written` : undefined;
}

/** With no entry left, the server would stop noting who sets what, and an injected CA bundle could not be told. */
const CREATOR = {
  manager: 'chartsweep-crds',
  operation: 'Update',
  apiVersion: 'apiextensions.k8s.io/v1',
  fieldsType: 'FieldsV1',
  fieldsV1: { 'f:spec': { 'f:group': {} } },
};

function withoutOurs(entries: ManagedFields[]): ManagedFields[] | undefined {
  if (!entries.some(isOurEntry)) return undefined;
  const others = entries.filter((it) => !isOurEntry(it));
  return others.some(({ subresource }) => !subresource) ? others : [...others, CREATOR];
}

export const applyVerb: WriteVerb<Apply> = {
  send: request,
  async trial(client, address, object, write) {
    try {
      await request(client, address, object, write, 'All');
    } catch (error) {
      if (isConflict(error) || isWebhookDown(error)) return;
      const name = describe({ kind: address.type.kind, name: address.name });
      if (isInvalid(error)) throw new Refusal('invalid', `${name} would not be accepted. ${messageOf(error)}`);
      if (!hasStatus(error, 403, 422)) throw error;
    }
  },
  read: (client, address) => client.get(address),
  hasLanded: (write, before, live) =>
    live !== undefined &&
    (write.creates || isSameObject(before, live)) &&
    digestOf((live as Definition).spec) === digestOf(definitionOf(write).spec) &&
    missingFrom(live.metadata, definitionOf(write).metadata).length === 0,
  unmet(write, _, answer) {
    const { metadata, spec } = definitionOf(write);
    const { names, versions } = asStored(outlineOf(spec));
    return differences(answer, { metadata, spec: { names, versions } });
  },
  // An older Kubernetes drops the parts of a schema whose features are off.
  remark: (write, _, answer) =>
    differences(answer, { spec: { versions: asStored(definitionOf(write).spec).versions } }),
  async finish(client, address, live) {
    if (!live) return;
    // A later step that asked for a version which is no longer served would find no objects.
    const versions = (live as Definition).spec.versions.flatMap(({ name, served, storage = false, subresources }) =>
      served ? { version: name, isStorage: storage, scalable: Boolean(subresources?.scale) } : [],
    );
    client.nowServed(address.name, versions);
    await handBack(client, address, live, withoutOurs);
  },
  assume(object, write) {
    const { metadata, status } = object as Definition;
    const wanted = definitionOf(write);
    const storedVersions = [...new Set([...(status?.storedVersions ?? []), storageVersionOf(wanted.spec)])];
    const labels = { ...metadata.labels, ...wanted.metadata.labels };
    const annotations = { ...metadata.annotations, ...wanted.metadata.annotations };
    const merged = { ...metadata, labels, annotations };
    return { ...object, metadata: merged, spec: wanted.spec, status: { ...status, storedVersions } };
  },
};
