import { setTimeout as delay } from 'node:timers/promises';
import { beforeEdit, type Effect, refOfSaved } from '../../backup/net-effect.ts';
import type { Change, Context, Decision, Finding } from '../../change/change.ts';
import { DEFINITIONS_AT_ONCE, inTurns } from '../../crds/definitions.ts';
import type { Rule } from '../../kube/access.ts';
import type { Reader } from '../../kube/client.ts';
import { concurrently } from '../../kube/concurrently.ts';
import { describe, type Metadata } from '../../kube/objects.ts';
import type { Deleted } from '../../state/backups.ts';
import { FIELD_STORE, holdStoreReader, keyOfPlace, placeOfKey } from '../../state/holds.ts';
import { valueAt } from '../../util/paths.ts';
import { listSome } from '../../util/text.ts';
import { unboundClaims } from './claims.ts';
import { type Returning, recreate, whyLeftOut } from './recreate.ts';
import { redefine } from './redefine.ts';
import type { Reversal } from './reversal.ts';
import { revert } from './revert.ts';

export function undoRules({ deleted, edited, redefined }: Effect): Rule[] {
  const rule = (
    resource: string,
    verbs: Rule['verbs'],
    { namespace, name }: Pick<Metadata, 'namespace'> & { name?: string },
  ): Rule => ({
    resource,
    verbs,
    namespace,
    names: name ? [name] : undefined,
  });
  return [
    ...deleted.flatMap(({ resource, deleted: { metadata } }) => [
      rule(resource, ['get', 'patch'], metadata),
      rule(resource, ['create'], { namespace: metadata.namespace }),
    ]),
    ...[...edited.values(), ...redefined].map((edit) => rule(edit.resource, ['get', 'patch'], edit)),
  ];
}

/** By UID, who still holds these deleted objects, other than the run that is being undone. */
async function holdersOf(reader: Reader, deleted: Deleted[], run: string): Promise<Map<string, string[]>> {
  const places = new Set(
    deleted.flatMap((saved) => {
      const { namespace } = saved.deleted.metadata;
      if (!namespace || whyLeftOut(saved)) return [];
      const isCounted = saved.heldFrom || valueAt(saved.deleted, ['spec', 'replicas']);
      return [keyOfPlace({ namespace, ledger: FIELD_STORE }), ...(isCounted ? [keyOfPlace({ namespace })] : [])];
    }),
  );
  const stores = await concurrently([...places].map(placeOfKey), ({ namespace, ledger }) =>
    holdStoreReader(reader).read(namespace, ledger),
  );
  const holders = new Map<string, string[]>();
  for (const hold of stores.flat().flatMap(({ content }) => content.holds)) {
    const others = hold.holders.filter((claim) => claim.run !== run).map(({ holder }) => holder);
    holders.set(hold.uid, [...new Set([...(holders.get(hold.uid) ?? []), ...others])]);
  }
  return holders;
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
    othersHolding: await holdersOf(reader, deleted, run),
    has: (resource, name) =>
      deleted.some((saved) => saved.resource === resource && saved.deleted.metadata.name === name),
  };
  const unmerged = new Map(edited);
  const returns = await concurrently(deleted, async (saved) => {
    const { uid } = saved.deleted.metadata;
    const item = await recreate(reader, beforeEdit(saved, edited.get(uid)), all);
    if (item !== 'never-deleted') {
      unmerged.delete(uid);
      return [item];
    }
    // It is still there, so its edits are reverted like any others.
    const finding: Finding = {
      ...refOfSaved(saved),
      outcome: 'unchanged',
      reason: 'exists',
      message: 'it was never deleted',
    };
    return edited.has(uid) ? [] : [{ finding }];
  });
  const writes = returns.flat().map((item) => ('change' in item ? item.change.write : undefined));
  const claims = new Set(writes.flatMap((write) => (write?.verb === 'create' && write.saved?.metadata.uid) || []));
  const items: Reversal[] = [
    ...returns.flat(),
    ...(await concurrently(unmerged.values(), (edit) => revert(reader, edit, { claims, assumed: dryRun }))),
    ...(await concurrently(redefined, (saved) => redefine(reader, saved), DEFINITIONS_AT_ONCE)),
  ];
  const changes = items.flatMap((item) => ('change' in item ? item.change : []));
  const redefining = redefinedBy(dryRun ? [] : changes);
  const due = changes.filter(({ type }) => !redefining.has(type.resource));
  const justRedefined = redefinedBy(done);
  if (due.some(({ type }) => justRedefined.has(type.resource))) await delay(NEW_SCHEMA_MS);
  return {
    changes: inTurns(due),
    // Objects wait for their earlier schema. One that is refused for their sake may pass once they are as they were.
    next: redefined.length > 0 && deleted.length + edited.size > 0 ? 'decide-again' : undefined,
    findings: items.flatMap((item) => ('finding' in item ? item.finding : [])),
    pending: items.flatMap((item) => ('pendingResource' in item ? item.pendingResource : [])),
    warnings: [...edited.values()].flatMap((edit) =>
      edit.unsaved
        ? `${describe(edit)}: its annotation ${listSome(edit.unsaved)} was not saved, and cannot be put back.`
        : [],
    ),
    verify: unboundClaims,
  };
}
