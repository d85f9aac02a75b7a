import type { Change } from '../change/change.ts';
import { listSome } from '../util/text.ts';
import { type Guard, waiver } from './guard.ts';

export function withoutUsersIn(gone: ReadonlySet<string>, change: Change): Change {
  const { neighbours } = change;
  if (!neighbours) return change;
  const users = neighbours.users.filter(({ lineage }) => !lineage.some((uid) => gone.has(uid)));
  return { ...change, neighbours: { ...neighbours, users } };
}

export const inUse: Guard = ({ neighbours }) => {
  if (!neighbours?.users.length) return undefined;
  const reasons = listSome([...new Set(neighbours.users.map(({ why }) => why))], 3, '; ');
  return {
    outcome: 'kept',
    reason: 'in-use',
    message: `${reasons}. To delete it anyway, name it in a delete step, or ${waiver('in-use')}.`,
    surprising: true,
  };
};
