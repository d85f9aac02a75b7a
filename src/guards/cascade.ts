// The guards for what the garbage collector deletes with an object.

import { describe } from '../kube/objects.ts';
import { type Guard, waiver } from './guard.ts';

const ORPHAN = 'use a delete step with "cascade: orphan"';

export const keptDependent: Guard = ({ neighbours, type }) => {
  const marked = neighbours?.dependents.find(({ keepMark }) => keepMark);
  if (!marked) return undefined;
  const wayOut = type.namespaced ? `remove the mark, or ${ORPHAN}` : 'remove the mark';
  const message = `${describe(marked)} would go with it, and is marked ${marked.keepMark}; to delete it, ${wayOut}`;
  return { outcome: 'kept', reason: 'keep', message, surprising: true };
};

export const dependentVolume: Guard = ({ neighbours }) => {
  const claims = neighbours?.dependents.filter(({ holdsData }) => holdsData) ?? [];
  const claim = claims.find(({ unreadOwner }) => !unreadOwner) ?? claims[0];
  if (!claim) return undefined;
  const { unreadOwner: owner } = claim;
  const loss = owner
    ? `may go with it, through ${owner.kind} ${owner.name}, which cannot be read. To tell, this account needs "list" on ${owner.resource ?? 'that type'}`
    : `would go with it, and undo cannot bring its data back. To keep it, ${ORPHAN}`;
  const message = `${describe(claim)} ${loss}. If you mean to lose it, ${waiver('volume-loss')}.`;
  return { outcome: 'refused', reason: 'volume-loss', message };
};
