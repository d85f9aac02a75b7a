import { type Guard, WAIVABLE, waiver } from './guard.ts';

export const objection: Guard = ({ objections }, { allow }) => {
  const first = objections?.find(({ reason }) => !allow.some((it) => it === reason));
  if (!first) return undefined;
  const waivable = WAIVABLE.find((it) => it === first.reason);
  const message = waivable ? `${first.message} To apply it anyway, ${waiver(waivable)}.` : first.message;
  return { outcome: 'refused', reason: first.reason, message };
};
