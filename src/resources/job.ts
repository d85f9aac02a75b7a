import { causeIn, conditionOf } from './conditions.ts';
import type { Kind } from './kind.ts';

export const job: Kind = {
  unready(object) {
    const [failed, failing, complete, suspended] = ['Failed', 'FailureTarget', 'Complete', 'Suspended']
      .map((type) => conditionOf(object, type))
      .map((condition) => (condition?.status === 'True' ? condition : undefined));
    // `Failed` is set only once the last pod has ended.
    const failure = failed ?? failing;
    if (failure) return { why: `it has failed (${causeIn(failure, object)})`, hopeless: true };
    return complete ? undefined : { why: suspended ? 'it is suspended' : 'it has not completed' };
  },
};
