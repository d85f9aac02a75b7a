// The changes that take back what a run's backup has.
import { setTimeout as delay } from 'node:timers/promises';
import { bringBack, holdersOf, type Returning, type Reversal, whyLeftOut } from '../../backup/bring-back.ts';
import { beforeEdit, type Effect, refOfSaved } from '../../backup/reading.ts';
import { unboundClaims } from '../../backup/volumes.ts';
import type { Change, Context, Decision } from '../../change/change.ts';
import { DEFINITIONS_AT_ONCE, inTurns } from '../../crds/definitions.ts';
import type { Rule } from '../../kube/access.ts';
import { concurrently } from '../../kube/concurrently.ts';
import { describe } from '../../kube/objects.ts';
import { listSome } from '../../util/text.ts';
import { redefine, revert } from './revert.ts';

export function undoRules({ deleted, edited, redefined }: Effect): Rule[] {
  const patching = (resource: string, { namespace, name }: { namespace?: string; name: string }): Rule => {
    return { resource, verbs: ['get', 'patch'], namespace, names: [name] };
  };
  return [
    ...deleted.flatMap(({ resource, deleted: { metadata } }): Rule[] => [
      patching(resource, metadata),
      { resource, verbs: ['create'], namespace: metadata.namespace },
    ]),
    ...[...edited.values(), ...redefined].map((edit) => patching(edit.resource, edit)),
  ];
}

/** Nothing shows when the API servers have taken up a CRD's new schema, which they do within moments. */
const NEW_SCHEMA_MS = 1000;

const redefinedBy = (changes: readonly Change[]): Set<string> =>
  new Set(changes.flatMap(({ write, object }) => (write?.verb === 'apply' ? object.metadata.name : [])));

export async function decideUndo(
  { deleted, edited, redefined }: Effect,
  { reader, done }: Context,
  { run, dryRun }: { run: string; dryRun: boolean },
): Promise<Decision> {
  const all: Returning = {
    assumed: dryRun,
    uids: new Set(deleted.filter((saved) => !whyLeftOut(saved)).map((saved) => saved.deleted.metadata.uid)),
    othersHolding: await holdersOf(reader, deleted, (entry) => entry.run !== run),
    has: (resource, name) =>
      deleted.some((saved) => saved.resource === resource && saved.deleted.metadata.name === name),
  };
  // The edits of an object that comes back are taken off its saved body. The others are reverted on the live object.
  const toRevert = new Map(edited);
  const returns = await concurrently(deleted, async (saved): Promise<Reversal> => {
    const { uid } = saved.deleted.metadata;
    const reversal = await bringBack(reader, beforeEdit(saved, edited.get(uid)), all);
    if (reversal !== 'never-deleted') {
      toRevert.delete(uid);
      return reversal;
    }
    if (edited.has(uid)) return {};
    return {
      finding: { ...refOfSaved(saved), outcome: 'unchanged', reason: 'exists', message: 'it was never deleted' },
    };
  });
  const writes = returns.map(({ change }) => change?.write);
  const created = new Set(writes.flatMap((write) => (write?.verb === 'create' && write.saved?.metadata.uid) || []));
  const items = [
    ...returns,
    ...(await concurrently(toRevert.values(), (edit) => revert(reader, edit, { ...all, created }))),
    ...(await concurrently(redefined, (saved) => redefine(reader, saved), DEFINITIONS_AT_ONCE)),
  ];
  const changes = items.flatMap(({ change }) => change ?? []);
  const redefining = redefinedBy(dryRun ? [] : changes);
  const due = changes.filter(({ type }) => !redefining.has(type.resource));
  const justRedefined = redefinedBy(done);
  if (due.some(({ type }) => justRedefined.has(type.resource))) await delay(NEW_SCHEMA_MS);
  return {
    changes: inTurns(due),
    // Objects wait for their earlier schema. One that is refused for their sake may pass once they are as they were.
    next: redefined.length > 0 && deleted.length + edited.size > 0 ? 'decide-again' : undefined,
    findings: items.flatMap(({ finding }) => finding ?? []),
    pending: items.flatMap(({ pending }) => pending ?? []),
    warnings: [...edited.values()].flatMap((edit) =>
      edit.unsaved
        ? `${describe(edit)}: its annotation ${listSome(edit.unsaved)} was not saved, and cannot be put back.`
        : [],
    ),
    verify: unboundClaims,
  };
}
