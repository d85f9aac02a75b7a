import { type Guard, waiver } from './guard.ts';

export const foreign: Guard = (change) =>
  change.foreign
    ? { outcome: 'kept', reason: 'foreign', message: `${change.foreign}. To delete it anyway, ${waiver('foreign')}.` }
    : undefined;
