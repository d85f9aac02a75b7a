import { isMetadata } from '../change/metadata.ts';
import { keepMarkOn, OWN_MARK } from '../ownership/keep-marks.ts';
import type { Guard } from './guard.ts';

export const keep: Guard = ({ object, op, found, write }) => {
  // A mark is itself metadata, which a step must be able to change.
  const editsBody = write?.verb === 'apply' || (write?.verb === 'set' && !write.fields.every(isMetadata));
  if (op === 'edit' && !editsBody) return undefined;
  const mark = keepMarkOn(object, {
    ownOnly: (found?.byName && !found.pinned) || op === 'edit',
    scaling: op === 'hold',
  });
  if (!mark) return undefined;
  const next = mark.startsWith(OWN_MARK.key) ? 'remove the mark' : 'remove the mark, or list the object in "names"';
  return {
    outcome: 'kept',
    reason: 'keep',
    message: `marked ${mark}; to include it, ${next}`,
    surprising: op !== 'delete',
  };
};
