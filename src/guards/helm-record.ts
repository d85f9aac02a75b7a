import { isRecord } from '../helm/storage.ts';
import { parseSelector } from '../util/selector.ts';
import type { Guard } from './guard.ts';

const OWN_STATUS = /^(superseded|uninstall(ing|ed)|pending-(install|upgrade|rollback))$/;

/** `name=shop` or `status=deployed` alone may well be meant for the user's own objects. */
function asksForRecords(selector: string | undefined): boolean {
  const wanted = selector === undefined ? [] : parseSelector(selector).filter(({ operator }) => operator === 'in');
  const valuesOf = (label: string): string[] => wanted.flatMap(({ key, values }) => (key === label ? values : []));
  const namesRelease = valuesOf('name').length > 0;
  return valuesOf('owner').length > 0 || valuesOf('status').some((it) => namesRelease || OWN_STATUS.test(it));
}

export const helmRecord: Guard = ({ type, object, op, found }) => {
  if (!isRecord(type, object) || found?.byName || asksForRecords(found?.listed?.options.labels)) return undefined;
  return {
    outcome: 'kept',
    reason: 'helm-record',
    message: 'it is Helm\'s record of a release; to include it, name it, or add "owner=helm" to the selector',
    surprising: op === 'delete',
  };
};
