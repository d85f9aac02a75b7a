// A step may select both an object and its owner. If a guard keeps the first, the owner has to stay too.

import { idOfChange } from '../../change/builders.ts';
import type { Change, Dependent } from '../../change/change.ts';
import { orphans } from '../../change/writes/delete.ts';
import type { Reader } from '../../kube/client.ts';
import { concurrently, groupBy } from '../../kube/concurrently.ts';
import { idOf } from '../../kube/objects.ts';
import { isLeftToController } from '../../resources/index.ts';
import type { Policy } from '../guard.ts';
import { judge } from '../index.ts';
import { type Catalog, entryIfOwned, type Near } from './catalog.ts';
import { causesFor } from './dependents.ts';

/** What is kept for another reason is only not the step's to choose, and goes with its owner like any dependent. */
const mustStay = (reason?: string): reason is NonNullable<Dependent['keptFor']> =>
  reason === 'keep' || reason === 'in-use';

/** It stays, though an earlier guard may refuse it instead. */
const isSettled = ({ neighbours }: Change): boolean => Boolean(neighbours?.dependents.some(({ keptFor }) => keptFor));

function withDependents(change: Change, more: Dependent[] | undefined): Change {
  if (!more || change.op !== 'delete') return change;
  const { neighbours = { users: [], dependents: [] } } = change;
  return { ...change, neighbours: { ...neighbours, dependents: [...neighbours.dependents, ...more] } };
}

/** Adds to each deletion the kept objects of the same step that would go with it. The changes have their other neighbours. */
export async function withKeptDependents(
  reader: Reader,
  changes: Change[],
  policy: Policy,
  catalogOf: (namespace?: string) => Catalog,
): Promise<Change[]> {
  const owned = changes.flatMap(({ op, type, object }) =>
    op === 'delete' && !isLeftToController(type, object) ? (entryIfOwned(type, object) ?? []) : [],
  );
  if (owned.length === 0) return changes;
  const vetoes = new Map(judge({ changes }, { ...policy, maxDeletes: undefined }).vetoed.map((it) => [idOf(it), it]));
  const going = changes.filter(
    (it) => it.op === 'delete' && !orphans(it) && !isSettled(it) && vetoes.get(idOfChange(it))?.outcome !== 'kept',
  );
  const kept = owned.flatMap((entry) => {
    const keptFor = vetoes.get(idOf(entry.ref))?.reason;
    return going.length > 0 && mustStay(keptFor) ? { ...entry, keptFor } : [];
  });
  const found = await concurrently(
    groupBy(kept, ({ ref }) => ref.namespace),
    async ([namespace, own]): Promise<Near<Dependent>[]> => {
      const causesOf = await causesFor(reader, catalogOf(namespace), own, going);
      return own.flatMap((it) =>
        causesOf(it).flatMap(({ change, unreadOwner }) =>
          unreadOwner ? [] : { ...it.ref, keptFor: it.keptFor, change },
        ),
      );
    },
  );
  const byChange = groupBy(found.flat(), ({ change }) => change);
  if (byChange.size === 0) return changes;
  // An owner that now stays may have a selected owner of its own, or use what was to go.
  const marked = changes.map((change) => withDependents(change, byChange.get(change)));
  return withKeptDependents(reader, marked, policy, catalogOf);
}
