// A run may edit a field and then hold it. The hold hides the edit, which can be taken back only after the release.

import type { Effect } from '../../backup/net-effect.ts';
import { pointerOf } from '../../change/field-edits.ts';
import { fieldsOf } from '../../change/metadata.ts';
import type { Edited } from '../../state/backups.ts';
import { type Hold, isOnCount } from '../../state/holds.ts';
import { valueAt } from '../../util/paths.ts';
import { isSameValue } from '../../util/values.ts';

/** Whether a hold comes back to a value that the edit had set. An edit from the held value came after the hold. */
function isUnder({ before, after, fields = [] }: Edited, hold: Hold): boolean {
  const held = isOnCount(hold)
    ? [{ path: ['spec', 'replicas'], before: hold.replicas, after: 0 }]
    : hold.fields.map(({ edit }) => edit);
  const ofMetadata = fieldsOf(after).map((edit) => ({ ...edit, before: valueAt({ metadata: before }, edit.path) }));
  return [...ofMetadata, ...fields].some((edit) =>
    held.some(
      (it) =>
        pointerOf(it) === pointerOf(edit) &&
        isSameValue(it.before, edit.after, edit.path) &&
        !isSameValue(it.after, edit.before, edit.path),
    ),
  );
}

/** What is to be undone before these holds are released, and what after. */
export function splitAround(effect: Effect, holds: Hold[]): Record<'before' | 'after', Effect> {
  const deleted = new Set(effect.deleted.map((saved) => saved.deleted.metadata.uid));
  const hidden = new Map(
    holds.flatMap((hold): [string, Edited][] => {
      const edit = effect.edited.get(hold.uid);
      return edit && !deleted.has(hold.uid) && isUnder(edit, hold) ? [[hold.uid, edit]] : [];
    }),
  );
  return {
    before: { ...effect, edited: new Map([...effect.edited].filter(([uid]) => !hidden.has(uid))) },
    after: { deleted: [], redefined: [], edited: hidden },
  };
}
