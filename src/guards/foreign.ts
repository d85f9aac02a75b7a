import { type Guard, waiver } from './guard.ts';
export const foreign: Guard = ({ ownership, intent }) =>
  ownership && ownership.whose !== 'ours'
    ? {
        outcome: 'kept',
        reason: 'foreign',
        message: `${ownership.evidence}. To ${intent === 'edit' ? 'change' : 'delete'} it anyway, ${waiver('foreign')}.`,
        surprising: true,
      }
    : undefined;
