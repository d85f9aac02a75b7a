import type { V1StatefulSetSpec } from '@kubernetes/client-node';
import type { Change } from '../actions/action.ts';
import { type Guard, waiver } from './guard.ts';

const HOLDS_DATA: Record<string, string> = {
  persistentvolumeclaims: 'deleting a claim may delete its volume',
  persistentvolumes: 'deleting a volume may delete its data',
  namespaces: 'deleting a Namespace deletes everything in it',
  'customresourcedefinitions.apiextensions.k8s.io': 'deleting a CRD deletes every object of its type',
};

function retentionAtStake({ write }: Change): 'whenScaled' | 'whenDeleted' | undefined {
  if (write?.verb === 'scale') return 'whenScaled';
  return write?.verb === 'delete' && write.cascade !== 'orphan' ? 'whenDeleted' : undefined;
}

export const volumeLoss: Guard = (change) => {
  const refuse = (message: string): ReturnType<Guard> => ({ outcome: 'refused', reason: 'volume-loss', message });
  const consequence = change.intent === 'delete' ? HOLDS_DATA[change.type.resource] : undefined;
  if (consequence)
    return refuse(`${consequence}, and undo cannot bring that back. If you mean it, ${waiver('volume-loss')}.`);
  const moment = retentionAtStake(change);
  const policy = (change.object.spec as V1StatefulSetSpec | undefined)?.persistentVolumeClaimRetentionPolicy;
  if (!moment || policy?.[moment] !== 'Delete') return undefined;
  return refuse(
    `it would lose its volumes (${moment}: Delete). Set the policy to Retain, or ${waiver('volume-loss')}.`,
  );
};
