import type { Scope } from '../resources/scope.ts';
import type { Selection } from '../resources/selection.ts';
import { Refusal } from '../util/errors.ts';
import { listSome } from '../util/text.ts';
import type { ObjectResult } from './report.ts';

/** Warnings for the names and types in a selection that found nothing. Either may be a slip of the pen. */
export function unmatched(absent: ObjectResult[], noun = 'workload'): string[] {
  const names = new Set(absent.filter(({ reason }) => reason === 'not-found').map(({ name }) => name));
  const types = absent.filter(({ reason }) => reason === 'not-installed').map(({ kind }) => kind);
  return [
    ...(names.size ? [`No selected ${noun} is named ${listSome([...names], 20)}.`] : []),
    ...(types.length ? [`Not installed, so nothing of it is selected: ${types.join(', ')}.`] : []),
  ];
}

/** Before Helm has applied a revision, its objects may be still to come, and those of an older chart long gone. */
const isApplied = ({ event }: Scope): boolean => !event || event === 'post-install' || event === 'post-upgrade';

/** Refuses a step that names an object which should be there by now, and is not. Otherwise it gives the warnings. */
export function checkNamesFound(
  absent: ObjectResult[],
  { resources = [], selector, release, namespaceSelector }: Selection & { resources?: string[] },
  scope: Scope,
): string[] {
  const missing = absent.filter(({ reason }) => reason === 'not-found');
  // An earlier run of the same plan may have made it stop matching, or have deleted it.
  const mayHaveGone =
    selector || release || namespaceSelector || scope.deletedLater?.some((it) => it === '*' || resources.includes(it));
  if (missing.length === 0 || mayHaveGone || !isApplied(scope)) return unmatched(absent, 'object');
  const wayOut =
    'Correct the name, or give an object that may be absent a step of its own, with "when: {exists: ...}".';
  throw new Refusal('not-found', `${unmatched(missing, 'object').join(' ')} ${wayOut}`);
}

/** The same for an edit. One that only removes fields has got its way with an object that is gone. */
export const checkEditedFound = (values: unknown[], ...rest: Parameters<typeof checkNamesFound>): string[] =>
  values.every((value) => value === null) ? [] : checkNamesFound(...rest);
