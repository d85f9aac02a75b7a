// Makes the copies that `undo` will need of what some changes delete or overwrite.

import { crc32 } from 'node:zlib';
import type { V1ValidatingWebhook } from '@kubernetes/client-node';
import { refOfTarget } from '../change/builders.ts';
import type { Change } from '../change/change.ts';
import { editOf, fieldsOf, isMetadata, mayBeSaved } from '../change/metadata.ts';
import { type Apply, definitionOf } from '../change/writes/apply.ts';
import { orphans } from '../change/writes/delete.ts';
import type { Reader, WithText } from '../kube/client.ts';
import { concurrently, groupBy } from '../kube/concurrently.ts';
import { describe, type KubeObject, type ResourceType } from '../kube/objects.ts';
import { CA_BUNDLE, type Definition, type DefinitionSpec, digestOf } from '../resources/definition.ts';
import { kindOf } from '../resources/index.ts';
import { volumeSpecOf } from '../resources/volumes.ts';
import {
  type Deleted,
  type Edited,
  type FieldEdit,
  REDEFINED_VERSION,
  REPLACEMENT_VERSION,
  type Redefined,
} from '../state/backups.ts';
import { COUNT_STORE, FIELD_STORE } from '../state/holds.ts';
import { parseExactly, stringifyExactly } from '../util/json.ts';
import { valueAt, withValue } from '../util/paths.ts';
import { listSome } from '../util/text.ts';
import { fetchAddresses, fetchBodies, fetchDependent, fetchSelectors, hasOwnAddresses } from './fetching.ts';
import { createPacker, type Pack } from './packs.ts';

interface Saving {
  /** The changes, with what their bodies have shown. The guards have to see them again. */
  changes: Change[];
  packs: Pack[];
}

/** Which step is saving, and on which API server. */
export interface Source {
  order: number;
  kubeconfig?: string;
  revision?: number;
  /** If given, the dependents are saved too, and this gets the error for any that cannot be read. */
  unreadable?(error: unknown): void;
  /** Gives the function that takes holds out of these objects' bodies, and knows the counts that they were held from. */
  unheld?(deletions: Change[]): Promise<(deletion: Change, body: WithText) => { body: WithText; count?: number }>;
}

/** What a handover deletes was generated from a workload that is saved, and would be ownerless if it came back. */
const needsBody = ({ op, unsaveable, reason }: Change): boolean =>
  op === 'delete' && !unsaveable && reason !== 'handed-over';

const isReplaced = ({ reason }: Change): boolean => reason === 'immutable';

const editedFields = ({ op, write }: Change): FieldEdit[] =>
  op === 'edit' && write?.verb === 'set' ? write.fields : [];

const redefines = ({ op, write }: Change): boolean => op === 'edit' && write?.verb === 'apply';

export const isSaved = (change: Change): boolean =>
  needsBody(change) || redefines(change) || editedFields(change).length > 0;

/** The key of one step's copy of one object. */
export const keyOf = ({ metadata }: KubeObject, order: number): string => `${order}/${metadata.uid}`;

/** Whether these changes delete the namespace that holds the backup, along with something that it does not contain. */
export function loseTheirBackup(changes: Change[], home: string): boolean {
  const isHome = ({ type, object }: Change): boolean => type.resource === 'namespaces' && object.metadata.name === home;
  const saved = changes.filter(isSaved);
  return (
    saved.some((it) => isHome(it) && it.op === 'delete') &&
    saved.some((it) => !isHome(it) && it.object.metadata.namespace !== home)
  );
}

function deletedText(
  { resource }: ResourceType,
  { object, text }: WithText,
  notes: Pick<Deleted, 'along' | 'orphaning' | 'replaced'> = {},
  held?: number,
): string {
  const { replicas } = (object.spec ?? {}) as { replicas?: number };
  if (held && replicas !== undefined) {
    const deleted = parseExactly<KubeObject<object>>(text);
    return stringifyExactly({
      resource,
      ...notes,
      deleted: { ...deleted, spec: { ...deleted.spec, replicas: held } },
    });
  }
  const head = JSON.stringify({ resource, ...notes, heldFrom: replicas === undefined ? held : undefined });
  return `${head.slice(0, -1)},"deleted":${text.trimEnd()}}`;
}

function editedText(change: Change): string {
  const { type, object } = change;
  const { namespace, name, uid } = object.metadata;
  const fields = editedFields(change).filter((field) => mayBeSaved(type, field));
  const unsaved = editedFields(change).flatMap((field) => (fields.includes(field) ? [] : (field.path.at(-1) ?? [])));
  const edit = {
    before: editOf(fields.filter(isMetadata), 'before'),
    after: editOf(fields.filter(isMetadata), 'after'),
    fields: fields.every(isMetadata) ? undefined : fields.filter((field) => !isMetadata(field)),
    unsaved: unsaved.length ? unsaved : undefined,
  };
  return JSON.stringify({ resource: type.resource, kind: type.kind, namespace, name, uid, ...edit } satisfies Edited);
}

/** Adds to a deletion what only its object's body shows. */
function withBody(change: Change, body: KubeObject, along: string | undefined): Change {
  const warning = along && `Deleting ${describe(refOfTarget(change))} takes ${along} along unsaved.`;
  const seen = { ...change, object: { ...change.object, spec: volumeSpecOf(body) }, ...(warning && { warning }) };
  if (!kindOf(change.type).mayLeaveRemnant?.(body) || change.write?.verb !== 'delete') return seen;
  // It goes first, before its controller has a reason to write it again.
  return { ...seen, stage: -1, write: { ...change.write, clearsRemnant: true } };
}

/** The deletions that the garbage collector will add to this one. A hold store that goes with its object is left out. */
function dependentsOf(change: Change): Change[] {
  return (change.neighbours?.uncontrolled ?? []).flatMap(({ type, ref: { namespace, name }, uid }) =>
    [COUNT_STORE, FIELD_STORE].includes(name)
      ? []
      : {
          ...change,
          reason: 'selected' as const,
          type,
          object: { metadata: { namespace, name, uid, resourceVersion: '' } },
        },
  );
}

const isSecret = ({ type }: Change): boolean => Boolean(kindOf(type).secret);

function secretsAlong(change: Change): string | undefined {
  return listSome(dependentsOf(change).filter(isSecret).map(refOfTarget).map(describe)) || undefined;
}

export async function prepareBackup(
  reader: Reader,
  changes: Change[],
  { order, kubeconfig, revision, unheld, unreadable }: Source,
): Promise<Saving> {
  const packer = createPacker(kubeconfig);
  // In a preflight an object keeps its resourceVersion, though it shows an earlier step's change that may never be made.
  const add = (object: KubeObject, text: string): void =>
    packer.add({ key: keyOf(object, order), version: `${object.metadata.resourceVersion}/${crc32(text)}`, text });
  for (const change of changes) if (editedFields(change).length > 0) add(change.object, editedText(change));

  await fetchBodies(reader, changes.filter(redefines), ({ type, write }, body) => {
    if (write?.verb === 'apply') add(body.object, redefinedText(type, body, write));
  });

  const deletions = changes.filter(needsBody);
  const dependents = unreadable ? deletions.flatMap(dependentsOf).filter((it) => !isSecret(it)) : [];
  const asUnheld = await unheld?.([...deletions, ...dependents]);
  const uids = new Set(deletions.map(({ object }) => object.metadata.uid));
  const alongs = new Map(
    await concurrently(
      deletions.filter(({ type }) => kindOf(type).takesAlong),
      async (change) => [change, await kindOf(change.type).takesAlong?.(reader, change.object, uids)] as const,
    ),
  );
  const selectorsOf = await fetchSelectors(reader, deletions.filter(isReplaced), unreadable);
  const seen = new Map<Change, Change>();
  function addDeleted(change: Change, body: WithText, along?: string): void {
    const { body: saved = body, count } = asUnheld?.(change, body) ?? {};
    const orphaning = orphans(change) || undefined;
    const replaced = isReplaced(change)
      ? { version: REPLACEMENT_VERSION, revision, services: selectorsOf(saved.object), heldFrom: count }
      : undefined;
    add(body.object, deletedText(change.type, saved, { along, orphaning, replaced }, count));
  }
  const services: Change[] = [];
  await fetchBodies(reader, deletions, (change, body) => {
    const secrets = secretsAlong(change);
    const along = alongs.get(change) ?? secrets;
    const loses = secrets && `${secrets} would go with it, and a Secret is never saved`;
    seen.set(change, { ...withBody(change, body.object, along), ...(loses && { loses }) } as Change);
    addDeleted(change, body, along);
    if (unreadable && hasOwnAddresses(change, body.object)) services.push(change);
  });
  await concurrently(dependents, async (change) => {
    const body = await fetchDependent(reader, change).catch(unreadable);
    if (body) addDeleted(change, body);
  });
  await concurrently(groupBy(services, ({ object }) => object.metadata.namespace).values(), async (own) => {
    for (const { type, body } of (await fetchAddresses(reader, own).catch(unreadable)) ?? [])
      if (!uids.has(body.object.metadata.uid)) add(body.object, deletedText(type, body));
  });
  return { changes: changes.map((change) => seen.get(change) ?? change), packs: packer.finish() };
}

export const bundleOf = (spec: object): string | undefined => valueAt(spec, CA_BUNDLE) as string | undefined;

/** A CA bundle may be renewed at any time, which is no change to the definition. */
export const digestBesidesBundle = (spec: DefinitionSpec): string =>
  digestOf(bundleOf(spec) ? withValue(spec, CA_BUNDLE, undefined) : spec);

/** What is saved of a CRD that is about to get another definition. */
export function redefinedText({ resource, kind }: ResourceType, { text }: WithText, write: Apply): string {
  const [live, { metadata, spec }] = [parseExactly<Definition>(text), definitionOf(write)];
  const fields = fieldsOf(metadata, live).filter(({ before, after }) => before !== after);
  const redefined = {
    version: REDEFINED_VERSION,
    before: { ...editOf(fields, 'before'), spec: live.spec },
    after: { ...editOf(fields, 'after'), digest: digestBesidesBundle(spec), caBundle: bundleOf(spec) },
  };
  return stringifyExactly({
    resource,
    kind,
    name: metadata.name,
    uid: live.metadata.uid,
    redefined,
  } satisfies Redefined);
}

/** A path may hold a token, an expression any value, and a bundle a key that was pasted with its certificate. */
function publicPart({ clientConfig: { url, service }, matchConditions, ...rest }: V1ValidatingWebhook): object {
  return {
    ...rest,
    clientConfig: {
      url: url && URL.canParse(url) ? new URL(url).origin : undefined,
      service: service && { namespace: service.namespace, name: service.name, port: service.port },
    },
    matchConditions: matchConditions?.map(({ name }) => ({ name })),
  };
}

/**
 * What the log says of a webhook configuration whose backup cannot be stored. Helm prints the log, so it is not private.
 * Annotations are left out, since tools keep copies of the whole object there.
 */
export function forTheLog({ resource, deleted }: Deleted): object {
  const { apiVersion, kind, metadata, webhooks } = deleted as Deleted['deleted'] & { webhooks?: V1ValidatingWebhook[] };
  const { name, labels } = metadata;
  return { resource, deleted: { apiVersion, kind, metadata: { name, labels }, webhooks: webhooks?.map(publicPart) } };
}
