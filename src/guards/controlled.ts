import { controllerOf } from '../kube/objects.ts';
import { type Guard, waiver } from './guard.ts';

export const controlled: Guard = ({ object, op, inferred }) => {
  if (inferred) {
    // Any owner counts here: OLM's references do not say `controller`.
    const owner = object.metadata.ownerReferences?.find(({ uid }) => uid !== inferred.ownerUid);
    const message = `${owner?.kind} ${owner?.name} owns it; to prune it anyway, ${waiver('controlled')}`;
    return owner && { outcome: 'kept', reason: 'controlled', message };
  }
  const controller = op === 'hold' ? controllerOf(object) : undefined;
  const message = `${controller?.kind} ${controller?.name} controls it and would scale it back up. Scale that down, or stop its operator and ${waiver('controlled')}.`;
  return controller && { outcome: 'refused', reason: 'controlled', message };
};
