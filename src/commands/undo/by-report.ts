// What a run's stored report adds to its backup.

import { refOfSaved } from '../../backup/net-effect.ts';
import type { Finding } from '../../change/change.ts';
import type { ObjectResult, Outcome } from '../../change/report.ts';
import type { Reader } from '../../kube/client.ts';
import { idOf, type Ref } from '../../kube/objects.ts';
import type { Deleted, Saved } from '../../state/backups.ts';
import { claimsOn, type HoldStore, refOfHold } from '../../state/holds.ts';
import { listSome } from '../../util/text.ts';

/** A report that is older than the field has no group, and then stands for every group. */
const idsOf = (ref: Ref): string[] => [idOf(ref), idOf({ ...ref, group: '*' })];
const idIn = ({ group = '*', ...rest }: ObjectResult): string => idOf({ group, ...rest });

/** Kubernetes deletes a Service's Endpoints with it, though they have no owner reference. */
const serviceOf = (item: Deleted): string | undefined =>
  item.resource === 'endpoints' ? idOf({ ...refOfSaved(item), kind: 'Service' }) : undefined;

/** An object that was saved and then spared is not this run's to bring back, whoever has changed it since. */
export function touchedAmong(items: Saved[], results: ObjectResult[] | undefined): Saved[] {
  // A killed run left no report, and any change that it saved may have been made.
  if (!results) return items;
  const having = (made: Outcome): Set<string> =>
    new Set(results.filter(({ outcome }) => [made, 'failed', 'refused'].includes(outcome)).map(idIn));
  const [deleted, patched] = [having('deleted'), having('patched')];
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

/** What the run deleted with no backup. */
export function unsavedAmong(results: ObjectResult[], items: Saved[]): ObjectResult[] {
  const saved = new Set(
    items
      .filter((item) => 'deleted' in item)
      .map(refOfSaved)
      .flatMap(idsOf),
  );
  // A stuck pod is for its StatefulSet to make again.
  return results.filter(
    (result) => result.outcome === 'deleted' && result.reason !== 'stuck' && !saved.has(idIn(result)),
  );
}

/** An undo has not succeeded while such an object is missing. One that cannot be looked for counts as missing. */
export async function findingOnUnsaved(reader: Reader, result: ObjectResult): Promise<Finding> {
  const { group = '', kind, namespace, name } = result;
  const live = await reader
    .typeOfKind(group, kind)
    .then((type) => type && reader.get({ type, namespace, name }, { metadataOnly: true }))
    .catch(() => undefined);
  return live && !live.metadata.deletionTimestamp
    ? { ...result, outcome: 'unchanged', reason: 'exists', message: 'it was deleted with no backup, and exists again' }
    : {
        ...result,
        outcome: 'refused',
        reason: 'no-backup',
        message: 'it was deleted with no backup; make it again yourself',
      };
}

const NOT_TAKEN_BACK = new Map([
  // Taking a restart's annotation away would only restart the pods once more.
  ['restarted', 'it was restarted, and its earlier pods cannot be brought back'],
  ['migrated', 'its objects were migrated, and stay in the new storage version'],
]);

export function oneWayAmong(results: ObjectResult[]): Finding[] {
  return results.flatMap((result) => {
    const message = NOT_TAKEN_BACK.get(result.reason);
    return message ? { ...result, outcome: 'unchanged', message } : [];
  });
}

/** The CRDs that the run created. */
export function createdAmong(results: ObjectResult[]): Finding[] {
  const message = 'the run created it, and deleting a CRD would delete every object of its type';
  return results
    .filter(({ outcome }) => outcome === 'created')
    .map((result) => ({ ...result, outcome: 'kept', reason: 'irreversible', message, surprising: true }));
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
      const [ref, claims] = [refOfHold(store, hold), claimsOn(hold)];
      if (!idsOf(ref).some((id) => scaled.has(id)) || claims.some((claim) => claim.run === run)) return [];
      const message = `run ${listSome(claims.map((claim) => claim.run))} holds it now; undo that, or use "chartsweep restore"`;
      return [{ ...ref, outcome: 'kept', reason: 'held', message, surprising: true }];
    }),
  );
}
