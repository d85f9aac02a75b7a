import { isDeepStrictEqual } from 'node:util';
import type { GetOptions, Patch } from '../../kube/client.ts';
import { FIELD_MANAGER, type KubeObject, type ManagedFields } from '../../kube/objects.ts';
import { addressInWords, objectPath } from '../../kube/paths.ts';
import { isUnknownField } from '../../kube/status.ts';
import type { FieldEdit } from '../../state/backups.ts';
import { valueAt, withValue } from '../../util/paths.ts';
import { listSome } from '../../util/text.ts';
import { isSameValue, isStoredForm } from '../../util/values.ts';
import { handBack, withEarlierOwners } from './hand-back.ts';
import { isSameObject, type WriteVerb } from './verb.ts';

export type { FieldEdit };

export interface SetFields {
  verb: 'set';
  fields: FieldEdit[];
  /** The merge patch, where the fields alone do not give it: a list is sent whole, and a map without its old keys. */
  patch?: Patch;
  /** The object's field managers, if they are to keep the fields. Helm 4 removes only a field that it owns. */
  owners?: ManagedFields[];
  /** A field that the server leaves out is remarked on, and the others are still written. */
  mayBePruned?: boolean;
  /** The object differs only by keys that may be the server's defaults, or by empty values that it may not store. */
  mayBeNoOp?: boolean;
}

export const withFields = <T>(start: T, fields: FieldEdit[], absent: null | undefined): T =>
  fields.reduce((node, { path, after }) => withValue(node, path, after ?? absent), start);

const viewOf = (fields: FieldEdit[]): GetOptions => ({
  metadataOnly: fields.every(({ path }) => path[0] === 'metadata'),
});

/** Empty text is a value like any other for a label or an annotation. */
const lacksKey = (live: KubeObject, path: string[], after: unknown): boolean =>
  path[0] === 'metadata' && after !== null && valueAt(live, path) === undefined;

/** Whether an object has a field as an edit would leave it, once stored. */
export const stillHas = (live: KubeObject, { path, after }: FieldEdit): boolean =>
  isStoredForm(valueAt(live, path), after, path) && !lacksKey(live, path, after);

/** An absent field may be a stored `false`, but it does not show that a write was made. */
const hasMoved = (live: KubeObject, { path, before }: FieldEdit): boolean =>
  !isSameValue(valueAt(live, path), before, path);

const prunedOf = ({ fields, mayBePruned }: SetFields, live: KubeObject): FieldEdit[] =>
  fields.filter((field) => mayBePruned && !stillHas(live, field) && valueAt(live, field.path) === undefined);

function unmetFields(write: SetFields, _: KubeObject, live: KubeObject): string | undefined {
  const pruned = prunedOf(write, live);
  const unmet = write.fields.filter((field) => !stillHas(live, field) && !pruned.includes(field));
  // The values stay out of it, since they may be a Secret's.
  return unmet.length ? `${listSome(unmet.map(({ path }) => path.join('.')))} is not as it was written` : undefined;
}

/** An entry that one of our patches left. It would make Helm 4's next apply conflict. */
export const isOurEntry = ({ manager, subresource }: ManagedFields): boolean =>
  manager === FIELD_MANAGER && !subresource;

export const setFieldsVerb: WriteVerb<SetFields> = {
  send(client, address, object, { fields, patch, mayBePruned }) {
    const send = (strict: boolean): Promise<KubeObject> =>
      client.patch(address, object.metadata, patch ?? withFields({}, fields, null), { ...viewOf(fields), strict });
    // Strict comes first even so, since that is how the client finds a version that has the field.
    return send(Boolean(patch)).catch((error: unknown) => {
      if (!mayBePruned || !isUnknownField(error)) throw error;
      return send(false);
    });
  },

  async isNoOp(client, address, { metadata: { uid } }, { fields, patch, mayBeNoOp }) {
    if (!mayBeNoOp) return false;
    const answer = await client.request<KubeObject>({
      method: 'PATCH',
      path: objectPath(address, undefined, { fieldManager: FIELD_MANAGER, fieldValidation: 'Strict', dryRun: 'All' }),
      contentType: 'application/merge-patch+json',
      // It names no version, since a controller's write would then leave the question unanswered.
      body: JSON.stringify({ ...patch, metadata: { ...patch?.metadata, uid } }),
      what: addressInWords('patch', address),
    });
    return !fields.some((field) => hasMoved(answer, field));
  },

  read: (client, address, { fields }) => client.get(address, viewOf(fields)),
  hasLanded: ({ fields }, before, live) =>
    isSameObject(before, live) && fields.every((field) => stillHas(live, field) && hasMoved(live, field)),
  unmet: unmetFields,
  remark(write, _, live) {
    const pruned = prunedOf(write, live).map(({ path }) => path.join('.'));
    return pruned.length ? `the server left out ${listSome(pruned)}, which its type may no longer have` : undefined;
  },
  finish: async (client, address, live, { owners = [] }) =>
    live &&
    handBack(client, address, live, (entries) => {
      const wanted = withEarlierOwners(entries, owners).filter((it) => !isOurEntry(it));
      return isDeepStrictEqual(wanted, entries) ? undefined : wanted;
    }),
  assume: (object, { fields }) => withFields(object, fields, undefined),
};
