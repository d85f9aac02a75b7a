import { isChartsweep } from '../ownership/chartsweep.ts';
import type { Guard } from './guard.ts';

const HOOK_ANNOTATIONS = ['helm.sh/hook', 'argocd.argoproj.io/hook'];

export const hook: Guard = ({ object, op, inferred, found }) => {
  // A broad step would otherwise remove the running job or its permissions, or stop the watcher.
  if ((op === 'delete' || op === 'hold') && isChartsweep(object) && (inferred || !found?.byName)) {
    return {
      outcome: 'kept',
      reason: 'hook',
      message: `it is part of chartsweep${op === 'delete' ? '; to remove it, name it in a delete step' : ''}`,
    };
  }
  const annotation = inferred && HOOK_ANNOTATIONS.find((key) => object.metadata.annotations?.[key] !== undefined);
  if (!annotation) return undefined;
  return {
    outcome: 'kept',
    reason: 'hook',
    message: `it is a hook (${annotation}), so no manifest lists it; to remove it, use a delete step`,
  };
};
