// What a run's stored report adds to its backup.

import { refOfSaved } from '../../backup/reading.ts';
import type { Finding } from '../../change/change.ts';
import type { ObjectResult, Outcome } from '../../change/report.ts';
import type { Reader } from '../../kube/client.ts';
import { concurrently } from '../../kube/concurrently.ts';
import { idOf, type Ref } from '../../kube/objects.ts';
import type { Deleted, Saved } from '../../state/backups.ts';
import { entriesOn, type HoldStore, refOfHold } from '../../state/holds.ts';
import { listSome } from '../../util/text.ts';

/** Early versions stored results with no `group`. Such a result stands for every group. */
const idsOf = (ref: Ref): string[] => [idOf(ref), idOf({ ...ref, group: '*' })];
const idIn = ({ group = '*', ...rest }: ObjectResult): string => idOf({ group, ...rest });

/** Kubernetes deletes a Service's Endpoints with it, though they have no owner reference. */
const serviceOf = (item: Deleted): string | undefined =>
  item.resource === 'endpoints' ? idOf({ ...refOfSaved(item), kind: 'Service' }) : undefined;

/** An object that was saved and then spared is not this run's to bring back, whoever has changed it since. */
export function touchedAmong(items: Saved[], results: ObjectResult[] | undefined): Saved[] {
  // A killed run left no report, and any change that it saved may have been made.
  if (!results) return items;
  const having = (...made: Outcome[]): Set<string> =>
    new Set(results.filter(({ outcome }) => [...made, 'failed', 'refused'].includes(outcome)).map(idIn));
  // An object that made way for an earlier one is reported as restored.
  const [deleted, patched] = [having('deleted', 'restored'), having('patched')];
  const touched = new Set(
    items.filter((item) => idsOf(refOfSaved(item)).some((id) => ('deleted' in item ? deleted : patched).has(id))),
  );

  // What went with its owner, before the run got to it, was still deleted by the run.
  const deletions = items.filter((item) => 'deleted' in item);
  for (let before = 0; before < touched.size; ) {
    before = touched.size;
    const gone = new Set(
      deletions.filter((it) => touched.has(it)).flatMap((it) => [it.deleted.metadata.uid, idOf(refOfSaved(it))]),
    );
    for (const item of deletions) {
      const owners = [...(item.deleted.metadata.ownerReferences ?? []).map(({ uid }) => uid), serviceOf(item) ?? ''];
      if (owners.some((owner) => gone.has(owner))) touched.add(item);
    }
  }
  return items.filter((item) => touched.has(item));
}

/** An undo has not succeeded while such an object is missing. One that cannot be looked for counts as missing. */
async function findingOnUnsaved(reader: Reader, result: ObjectResult): Promise<Finding> {
  const { group = '', kind, namespace, name } = result;
  const live = await reader
    .typeOfKind(group, kind)
    .then((type) => type && reader.get({ type, namespace, name }, { metadataOnly: true }))
    .catch(() => undefined);
  if (live && !live.metadata.deletionTimestamp)
    return {
      ...result,
      outcome: 'unchanged',
      reason: 'exists',
      message: 'it was deleted with no backup, and exists again',
    };
  const message = 'it was deleted with no backup; make it again yourself';
  return { ...result, outcome: 'refused', reason: 'no-backup', message };
}

const NOT_TAKEN_BACK = new Map([
  // Taking a restart's annotation away would only restart the pods once more.
  ['restarted', 'it was restarted, and its earlier pods cannot be brought back'],
  ['migrated', 'its objects were migrated, and stay in the new storage version'],
  ['grown', 'it has grown, and a claim cannot shrink'],
]);

const CREATED = 'the run created it, and deleting a CRD would delete every object of its type';

/** What the run did, and no undo takes back. `items` are those of its backup, unless that is damaged. */
export async function notReversed(reader: Reader, results: ObjectResult[], items?: Saved[]): Promise<Finding[]> {
  const saved = new Set(items?.flatMap((item) => ('deleted' in item ? idsOf(refOfSaved(item)) : [])));
  // A stuck pod, like whatever a handover has deleted, is for its workload to make again.
  const deleted = results.filter(
    ({ outcome, reason }) => outcome === 'deleted' && !['stuck', 'handed-over'].includes(reason),
  );
  const unsaved = items ? deleted.filter((it) => !saved.has(idIn(it))) : [];
  const oneWay = results.flatMap((result): Finding[] => {
    const message = NOT_TAKEN_BACK.get(result.reason);
    return message ? [{ ...result, outcome: 'unchanged', message }] : [];
  });
  const created = results
    .filter(({ outcome }) => outcome === 'created')
    .map((it): Finding => ({ ...it, outcome: 'kept', reason: 'irreversible', message: CREATED, surprising: true }));
  return [...(await concurrently(unsaved, (it) => findingOnUnsaved(reader, it))), ...oneWay, ...created];
}

/** The objects that the run stopped, and that only other runs hold by now. */
export function takenOverAmong(results: ObjectResult[], stores: HoldStore[], run: string): Finding[] {
  const scaled = new Set(
    results
      .filter(({ outcome, reason }) => outcome === 'scaled' || (outcome === 'patched' && reason === 'held'))
      .map(idIn),
  );
  return stores.flatMap((store) =>
    store.content.holds.flatMap((hold): Finding[] => {
      const [ref, entries] = [refOfHold(store, hold), entriesOn(hold)];
      if (!idsOf(ref).some((id) => scaled.has(id)) || entries.some((entry) => entry.run === run)) return [];
      const message = `run ${listSome(entries.map((entry) => entry.run))} holds it now; undo that, or use "chartsweep restore"`;
      return [{ ...ref, outcome: 'kept', reason: 'held', message, surprising: true }];
    }),
  );
}
