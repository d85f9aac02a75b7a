import { type Guard, waiver } from './guard.ts';

export const noBackup: Guard = ({ unsaveable }) =>
  unsaveable
    ? {
        outcome: 'refused',
        reason: 'no-backup',
        message: `it cannot be saved first: ${unsaveable}. To go on with no undo, ${waiver('no-backup')}.`,
      }
    : undefined;
