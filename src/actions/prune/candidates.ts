// Whether one object is left over. These are pure; the guards then have the last word.

import { deletion } from '../../change/builders.ts';
import type { Deletion, Target } from '../../change/change.ts';
import { type Claimant, ownershipOf } from '../../ownership/index.ts';

export function orphan(target: Target, message: string, claimant: Claimant): Deletion {
  return { ...deletion(target, 'orphaned', message), inferred: {}, ownership: ownershipOf(target, claimant) };
}
