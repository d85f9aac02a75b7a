import { type Guard, waiver } from './guard.ts';

export const noBackup: Guard = ({ unsaveable, loses }) => {
  if (!unsaveable && !loses) return undefined;
  const message = loses
    ? `${loses}. No backup can bring that back. To let it go, ${waiver('no-backup')}.`
    : `it cannot be saved first: ${unsaveable}. To go on with no undo, ${waiver('no-backup')}.`;
  return { outcome: 'refused', reason: 'no-backup', message };
};
