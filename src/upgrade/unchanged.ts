// Which objects Helm's apply would leave as they are. It needs no request.
import { isDeepStrictEqual } from 'node:util';
import { isHelm, writersOfMark } from '../helm/marks.ts';
import { addressOf } from '../kube/client.ts';
import { type FieldSet, hasAll, ownedPart } from '../kube/managed-fields.ts';
import type { KubeObject } from '../kube/objects.ts';
import { isStoredForm } from '../util/values.ts';
import { asStored, bodyOf, type How, type Update } from './sent.ts';

/** The field manager that applies the release: `helm`, or the program that embeds it. */
export function managerOf(live: KubeObject | undefined): string {
  const appliers = (live ? writersOfMark(live) : []).filter((it) => isHelm(it) && it.operation === 'Apply');
  return (appliers.length === 1 && appliers[0]?.manager) || 'helm';
}

/** The fields of an object that Helm has got by one kind of write. */
export function helmsFields(live: KubeObject, operation: 'Apply' | 'Update'): FieldSet {
  const entry = live.metadata.managedFields?.find((it) => isHelm(it) && it.operation === operation && !it.subresource);
  return { ...entry?.fieldsV1 };
}

/** Without what says which object it is, since no manager owns that. */
function contentOf({ apiVersion: _version, kind: _kind, status: _status, metadata, ...rest }: KubeObject): object {
  const { name: _name, namespace: _namespace, ...others } = metadata;
  return { ...rest, metadata: others };
}

/** The chart renders it as before, and nobody has changed those fields in the cluster. */
export function isUnchanged({ type, live, before, next }: Update, how: How): boolean {
  if (how.replace || !before || !(before === next || isDeepStrictEqual(before, next))) return false;
  const body = bodyOf(next, addressOf(type, live), how.release);
  if (!isStoredForm(live, contentOf(asStored(body)), [])) return false;
  const content = contentOf(how.serverSide ? body : asStored(body));
  const owned = helmsFields(live, how.serverSide ? 'Apply' : 'Update');
  // An apply removes what a failed revision has left.
  if (how.serverSide && !hasAll(content, owned)) return false;
  // What someone adds to a list or a selector that is written whole takes all of it from Helm, which then writes it back.
  return isStoredForm(ownedPart(content, owned), content, []);
}
