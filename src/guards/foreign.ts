import { type Guard, waiver } from './guard.ts';

export const foreign: Guard = ({ ownership, op }, { allow }) => {
  // A step that finds nothing of what it wants is refused as empty, which says more.
  if (!ownership || ownership.whose === 'ours' || (ownership.uncompared && !allow.includes('empty'))) return undefined;
  const message = `${ownership.evidence}. To ${op === 'edit' ? 'change' : 'delete'} it anyway, ${waiver('foreign')}.`;
  return { outcome: 'kept', reason: 'foreign', message, surprising: true };
};
