// Argo's Rollout. It has no `Ready` condition, and its counts stay full on the stable revision while an update fails.

import { failed, inProgress, type Observed, type ResourceStatus, staleness } from './conditions.ts';
import type { Kind } from './kind.ts';

export const ARGO_ROLLOUTS = 'rollouts.argoproj.io';

function unreadyRollout(object: Observed): ResourceStatus | undefined {
  const { phase, observedGeneration = 0, abort } = object.status ?? {};
  // It gives the generation as text.
  const stale = staleness(object, Number(observedGeneration));
  if (stale || phase === 'Healthy') return stale;
  if (!phase) return inProgress('it has no phase');
  // One that is Degraded by a missed deadline may still recover.
  return abort ? failed(`it is ${phase}, and its update was aborted`) : inProgress(`it is ${phase}`);
}

export const argoRollout: Kind = { unready: unreadyRollout };
