import { causeIn, conditionOf, failed, inProgress } from './conditions.ts';
import type { Kind } from './kind.ts';

export const job: Kind = {
  unready(object) {
    const [ended, failing, complete, suspended] = ['Failed', 'FailureTarget', 'Complete', 'Suspended']
      .map((type) => conditionOf(object, type))
      .map((condition) => (condition?.status === 'True' ? condition : undefined));
    // `Failed` is set only once the last pod has ended.
    const failure = ended ?? failing;
    if (failure) return failed(`it has failed (${causeIn(failure, object)})`);
    return complete ? undefined : inProgress(suspended ? 'it is suspended' : 'it has not completed');
  },
};
