import { ownersOfField } from '../kube/objects.ts';
import { valueAt } from '../util/paths.ts';
import { causeIn, failed, inProgress, type Observed, trueCondition } from './conditions.ts';
import { type Kind, WOULD_RUN_AGAIN, withoutPaths } from './kind.ts';

/** The server accepts only a selector that it generates itself, and a saved Job's holds its old UID. */
const GENERATED = [
  ['spec', 'selector'],
  ...['controller-uid', 'batch.kubernetes.io/controller-uid'].flatMap((label) => [
    ['metadata', 'labels', label],
    ['spec', 'template', 'metadata', 'labels', label],
  ]),
];

export const job: Kind = {
  unready(object) {
    // `Failed` is set only once the last pod has ended.
    const failure = trueCondition(object, 'Failed', 'FailureTarget');
    if (failure) return failed(`it has failed (${causeIn(failure, object)})`);
    if (trueCondition(object, 'Complete')) return undefined;
    return inProgress(trueCondition(object, 'Suspended') ? 'it is suspended' : 'it has not completed');
  },
  creatable: (saved) => ({ object: withoutPaths(saved, valueAt(saved, ['spec', 'manualSelector']) ? [] : GENERATED) }),
  spent(saved) {
    // A backup with no status still shows which of its fields had been written.
    const completed = !saved.status && ownersOfField(saved, 'status', 'completionTime').length > 0;
    return completed || trueCondition(saved as Observed, 'Complete', 'Failed') ? WOULD_RUN_AGAIN : undefined;
  },
};
