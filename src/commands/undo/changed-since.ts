// A value that someone has changed since the run is theirs, and an undo leaves it.
import { pointerOf } from '../../change/field-edits.ts';
import { unmetFields } from '../../change/metadata.ts';
import type { KubeObject } from '../../kube/objects.ts';
import type { FieldEdit, MetadataEdit } from '../../state/backups.ts';
import { valueAt } from '../../util/paths.ts';

/** The labels and annotations that are not as before the run: `ours` are still as it left them. */
export function sinceThen(
  { before, after }: Record<'before' | 'after', MetadataEdit>,
  live: KubeObject,
): Record<'ours' | 'theirs', FieldEdit[]> {
  const differing = unmetFields(live, before);
  const ours = differing.filter((it) => it.before === valueAt({ metadata: after }, it.path));
  return { ours, theirs: differing.filter((it) => !ours.includes(it)) };
}

export const staysChanged = (field: FieldEdit): string =>
  `${pointerOf(field)} stays, since someone has changed it since`;
