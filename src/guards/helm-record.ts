import { isRecord } from '../helm/history.ts';
import { parseSelector } from '../syntax/selector.ts';
import type { Guard } from './guard.ts';

/** A record also has the labels `name` and `version`, but so do many other objects. */
const asksForRecords = (selector: string | undefined): boolean =>
  selector !== undefined &&
  parseSelector(selector).some(({ key, operator }) => operator === 'in' && ['owner', 'status'].includes(key));

export const helmRecord: Guard = ({ type, object, intent, found }) => {
  if (!isRecord(type, object) || found?.byName || asksForRecords(found?.listed?.options.labels)) return undefined;
  return {
    outcome: 'kept',
    reason: 'helm-record',
    message: 'it is Helm\'s record of a release; to include it, name it, or add "owner=helm" to the selector',
    surprising: intent === 'delete',
  };
};
