// The guards for what a change would do beyond its own object, or beyond what a backup can bring back.

import { describe } from '../kube/objects.ts';
import { listSome } from '../util/text.ts';
import { type Guard, kept, refused, WAIVABLE, waiver } from './guard.ts';

export const inUse: Guard = ({ neighbours }) => {
  if (!neighbours?.users.length) return undefined;
  const reasons = listSome([...new Set(neighbours.users.map(({ why }) => why))], 3, '; ');
  const message = `${reasons}. To delete it anyway, name it in a delete step, or ${waiver('in-use')}.`;
  return kept('in-use', message, { surprising: true });
};

const ORPHAN = 'use a delete step with "cascade: orphan"';

export const keptDependent: Guard = ({ neighbours, type }) => {
  const marked = neighbours?.dependents.find(({ keepMark }) => keepMark);
  if (!marked) return undefined;
  const wayOut = type.namespaced ? `remove the mark, or ${ORPHAN}` : 'remove the mark';
  const message = `${describe(marked)} would go with it, and is marked ${marked.keepMark}; to delete it, ${wayOut}`;
  return kept('keep', message, { surprising: true });
};

export const keptSelected: Guard = ({ neighbours }) => {
  const dependent = neighbours?.dependents.find(({ keptFor }) => keptFor);
  if (!dependent?.keptFor) return undefined;
  const message = `${describe(dependent)} would go with it, and is kept; to delete this alone, ${ORPHAN}`;
  return kept(dependent.keptFor, message, { surprising: true });
};

export const dependentVolume: Guard = ({ neighbours }) => {
  const claims = neighbours?.dependents.filter(({ holdsData }) => holdsData) ?? [];
  const claim = claims.find(({ unreadOwner }) => !unreadOwner) ?? claims[0];
  if (!claim) return undefined;
  const { unreadOwner: owner } = claim;
  const loss = owner
    ? `may go with it, through ${owner.kind} ${owner.name}, which cannot be read. To tell, this account needs "list" on ${owner.resource ?? 'that type'}`
    : `would go with it, and undo cannot bring its data back. To keep it, ${ORPHAN}`;
  return refused('volume-loss', `${describe(claim)} ${loss}. If you mean to lose it, ${waiver('volume-loss')}.`);
};

export const objection: Guard = ({ objections }, { allow }) => {
  const first = objections?.find(({ reason }) => !allow.some((it) => it === reason));
  if (!first) return undefined;
  const waivable = WAIVABLE.find((it) => it === first.reason);
  return refused(first.reason, waivable ? `${first.message} To apply it anyway, ${waiver(waivable)}.` : first.message);
};

export const noBackup: Guard = ({ unsaveable, loses }) => {
  if (loses)
    return refused('no-backup', `${loses}. No backup can bring that back. To let it go, ${waiver('no-backup')}.`);
  if (!unsaveable) return undefined;
  return refused(
    'no-backup',
    `it cannot be saved first: ${unsaveable}. To go on with no undo, ${waiver('no-backup')}.`,
  );
};
