// The guards against the loss of a volume's data.

import type { Change } from '../change/change.ts';
import type { FieldEdit } from '../change/writes/set-fields.ts';
import { kindOf } from '../resources/index.ts';
import { type Moment, volumesLost } from '../resources/volumes.ts';
import { type Guard, refused, waiver } from './guard.ts';

const COUNTS = ['replicas', 'instances'];

/** Pods outside the new ordinals are removed as in a scale-down. */
const ORDINALS = ['ordinals', 'reserveOrdinals'];

/** A count that is removed becomes 1, unless what it counted goes too. A map or a list may have counts within it. */
function lowersCount(key: string | undefined, before: unknown, after: unknown, unset = 1): boolean {
  if (typeof before !== 'object' || before === null)
    return COUNTS.includes(key ?? '') && Number(after ?? unset) < Number(before);
  const now = after as Record<string, unknown> | null | undefined;
  return Object.entries(before).some(([inner, value]) => lowersCount(inner, value, now?.[inner], now ? 1 : 0));
}

export const removesPods = ({ path, before, after }: FieldEdit): boolean =>
  path[0] === 'spec' && (ORDINALS.includes(path[1] ?? '') || lowersCount(path.at(-1), before, after));

function retentionAtStake({ write, op }: Change): Moment | undefined {
  if (write?.verb === 'scale' || (write?.verb === 'set' && write.fields.some(removesPods))) return 'whenScaled';
  // An earlier deletion's cascade is not known.
  if (write?.verb === 'finalize' && op === 'delete') return 'whenDeleted';
  return write?.verb === 'delete' && write.cascade !== 'orphan' ? 'whenDeleted' : undefined;
}

/** What a change could lose, and the way out. */
function lossFrom(change: Change): string | undefined {
  const { holdsData, losesData } = kindOf(change.type);
  const edited = change.write?.verb === 'set' ? change.write.fields : [];
  const consequence =
    change.op === 'delete' ? holdsData : edited.map(({ path, after }) => losesData?.(path, after)).find(Boolean);
  if (consequence) return `${consequence}, and undo cannot bring that back. If you mean it, ${waiver('volume-loss')}.`;
  const moment = retentionAtStake(change);
  const loss = moment && volumesLost(change.type, change.object, moment);
  return loss ? `${loss}, or ${waiver('volume-loss')}.` : undefined;
}

/** No guard stands in the way of a release, so it is judged when the hold is taken. */
function lossFromRelease(change: Change): string | undefined {
  const { hold, write } = change;
  if (!hold || write?.verb !== 'set') return undefined;
  const fields = write.fields.map((edit) => ({ ...edit, before: edit.after, after: edit.before }));
  const loss = lossFrom({ ...change, write: { ...write, fields } });
  return loss && `restore would put back its earlier values. Then ${loss}`;
}

export const volumeLoss: Guard = (change) => {
  const message = lossFrom(change) ?? lossFromRelease(change);
  return message ? refused('volume-loss', message) : undefined;
};

/** The finalizers of Kubernetes' own storage controllers, and of the CSI sidecars. */
const PROTECTS_VOLUME =
  /^(kubernetes\.io\/(pvc?-protection|pv-controller|vac-protection)$|([^/]+\.)?(storage|volume)\.kubernetes\.io\/|external-attacher\/)/;

export const volumeProtection: Guard = ({ finalizers }) => {
  const finalizer = finalizers?.find((it) => PROTECTS_VOLUME.test(it));
  if (!finalizer) return undefined;
  const message = `its finalizer ${finalizer} protects a volume that may be in use. If you mean it, ${waiver('volume-loss')}.`;
  return refused('volume-loss', message);
};
