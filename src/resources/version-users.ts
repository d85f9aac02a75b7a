// Through which API versions a custom resource is written, as its managedFields tell.
import { isHelm, markedRelease, writersOfMark } from '../helm/marks.ts';
import { movedTo } from '../kube/managed-fields.ts';
import type { KubeObject, ManagedFields } from '../kube/objects.ts';

/** A migration moves Helm's entry to the storage version, but not Helm's manifest. An entry of this name remembers that. */
const REMINDER = 'chartsweep-helm-uses-';

const versionOf = ({ apiVersion = '' }: ManagedFields): string => apiVersion.replace(/^.*\//, '');
const isReminder = ({ manager = '' }: ManagedFields): boolean => manager.startsWith(REMINDER);

export const writtenVersionsOf = ({ metadata }: KubeObject): string[] => metadata.managedFields?.map(versionOf) ?? [];

/** Helm's entries, or those of a program that embeds it. An operator copies the release's marks to what it owns. */
function helmsEntries(object: KubeObject): ManagedFields[] {
  const { managedFields = [], ownerReferences = [] } = object.metadata;
  if (!markedRelease(object)) return [];
  const entries = managedFields.filter(({ subresource }) => !subresource);
  if (entries.some((it) => isHelm(it)) || ownerReferences.length > 0) return entries.filter((it) => isHelm(it));
  const writers = writersOfMark(object).filter((it) => !isReminder(it) && !it.manager?.startsWith('kubectl'));
  return entries.filter(({ manager }) => writers.some((it) => it.manager === manager));
}

/** The version of Helm's last write, and its time. Times are in seconds, so there may be several. */
export function helmsLastWrites(object: KubeObject): { version: string; time?: string }[] {
  const entries = helmsEntries(object);
  const last = entries.reduce((latest, { time = '' }) => (time > latest ? time : latest), '');
  const reminders = entries.length > 0 ? (object.metadata.managedFields?.filter(isReminder) ?? []) : [];
  return [
    ...entries.map((it) => ({ version: versionOf(it), time: it.time })),
    ...reminders.map(({ manager = '', time }) => ({ version: manager.slice(REMINDER.length), time })),
  ].filter(({ time = '' }) => time >= last);
}

/** The object's entries, with those of every version but the `kept` ones moved to `apiVersion`. Undefined if none moves. */
export function migratedEntries(object: KubeObject, apiVersion: string, kept: string[]): ManagedFields[] | undefined {
  const entries = object.metadata.managedFields ?? [];
  const earlier = entries.flatMap((it) => (kept.includes(versionOf(it)) ? [] : (it.apiVersion ?? [])));
  const moved = movedTo(apiVersion, earlier, entries);
  if (!moved) return undefined;
  const times = new Map(helmsLastWrites(object).map(({ version, time }) => [version, time]));
  // The server drops an entry that owns nothing.
  const fieldsV1 = { 'f:metadata': { 'f:annotations': { 'f:meta.helm.sh/release-name': {} } } };
  const reminders = [...times]
    .filter(([version]) => !kept.includes(version))
    .map(([version, time]) => ({ manager: `${REMINDER}${version}`, time }))
    .map((it) => ({ ...it, operation: 'Update', apiVersion, fieldsType: 'FieldsV1', fieldsV1 }));
  return [...moved.filter((it) => !isReminder(it)), ...reminders];
}
