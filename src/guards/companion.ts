import { refOfTarget } from '../change/builders.ts';
import type { Change } from '../change/change.ts';
import { describe } from '../kube/objects.ts';
import type { Guard } from './guard.ts';
import { keep } from './keep.ts';

/**
 * A change that goes with another is judged with it, and neither is made without the other. It is an edit in the same
 * namespace, to an object that the step's selection did not choose, so only chartsweep's own mark speaks against it.
 */
export const companion: Guard = ({ first, op }, policy) => {
  const veto = first && keep({ ...first, op, found: { byName: true } } as Change, policy);
  return (
    veto && { ...veto, message: `its ${describe(refOfTarget(first))} would have to change, and is ${veto.message}` }
  );
};
