// What an undo has to mind about volumes: a claim that comes back is bound again, and no earlier value may cost data.

import type { V1PersistentVolumeClaimSpec, V1PersistentVolumeSpec } from '@kubernetes/client-node';
import { pendingOf, slim } from '../change/builders.ts';
import type { Change, PendingResource, Target } from '../change/change.ts';
import { type FieldEdit, withFields } from '../change/writes/set-fields.ts';
import { removesPods } from '../guards/volume-loss.ts';
import { builtIn, CLAIMS } from '../kube/built-in.ts';
import { addressOf, type Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import type { KubeObject } from '../kube/objects.ts';
import { unlessForbidden } from '../kube/status.ts';
import type { Observed } from '../resources/conditions.ts';
import { kindOf } from '../resources/index.ts';
import { volumesLost } from '../resources/volumes.ts';
import type { Deleted } from '../state/backups.ts';
import type { Returning } from './bring-back.ts';

const VOLUMES = builtIn('persistentvolumes');

type Volume = KubeObject<V1PersistentVolumeSpec, { phase?: string }>;

interface Binding {
  /** The write that frees the volume for it. */
  first?: Change;
  /** What has to come back before it. */
  awaited?: string;
  /** Why it cannot be bound again, and the way out. */
  obstacle?: string;
}

export const volumeOf = (resource: string, { spec }: KubeObject): string | undefined =>
  resource === CLAIMS ? (spec as V1PersistentVolumeClaimSpec).volumeName : undefined;

export async function bindingOf(reader: Reader, { resource, deleted }: Deleted, all: Returning): Promise<Binding> {
  const name = volumeOf(resource, deleted);
  // One that was never bound may name a volume that is still to be made.
  if (!name || !deleted.metadata.annotations?.['pv.kubernetes.io/bind-completed']) return {};
  let volume: Volume | undefined;
  try {
    volume = await reader.get<Volume>({ type: VOLUMES, name });
  } catch (error) {
    unlessForbidden(error);
    return {
      obstacle: `it would come back Lost, since this account may not see its volume ${name}. Run undo as one that may get and patch PersistentVolumes`,
    };
  }
  if (!volume && all.has(VOLUMES.resource, name)) return all.assumed ? {} : { awaited: `its volume ${name}` };
  const { claimRef, persistentVolumeReclaimPolicy } = volume?.spec ?? {};
  const wasOurs = claimRef?.uid === deleted.metadata.uid;
  if (!volume || volume.metadata.deletionTimestamp || (wasOurs && persistentVolumeReclaimPolicy !== 'Retain')) {
    return {
      obstacle: `its volume ${name} is deleted with it, and so is the data. Make a new claim, and restore the data from a backup of the volume`,
    };
  }
  const namesIt = claimRef?.name === deleted.metadata.name && claimRef.namespace === deleted.metadata.namespace;
  if (!claimRef || (namesIt && !claimRef.uid)) return {};
  if (!wasOurs) {
    return {
      obstacle: `its volume ${name} now belongs to the claim ${claimRef.namespace}/${claimRef.name}. If that is a mistake, clear the volume's claimRef and undo again`,
    };
  }
  // With the name left in it, no other claim can take the volume meanwhile.
  const fields = (['uid', 'resourceVersion'] as const).map((key) => ({
    path: ['spec', 'claimRef', key],
    before: claimRef[key] ?? null,
    after: null,
  }));
  const result = { outcome: 'patched', reason: 'rebound', message: 'reserved for its claim again' } as const;
  return { first: { op: 'revert', type: VOLUMES, object: slim(volume), write: { verb: 'set', fields }, ...result } };
}

export async function unboundClaims(reader: Reader, done: Change[]): Promise<PendingResource[]> {
  const claims = done.filter(({ type, object }) => volumeOf(type.resource, object));
  const pending = await concurrently(claims, async (claim) => {
    const phase = (await reader.get<Observed>(addressOf(claim.type, claim.object)))?.status?.phase;
    if (phase === 'Bound') return [];
    const message = `it is back, but is ${phase ?? 'gone again'}`;
    return pendingOf(claim, 'unbound', { status: phase === 'Pending' ? 'InProgress' : 'Failed', message });
  });
  return pending.flat();
}

/** `settling` is a volume that has, or is about to get, a claim, and does not show that yet. */
type Standing = 'safe' | 'settling' | 'released';

/** A volume's driver goes by its phase alone. `returning` has the earlier UIDs of the claims that are coming back. */
async function standingOf(reader: Reader, { spec, status }: Volume, returning: Set<string>): Promise<Standing> {
  const { namespace, name = '', uid } = spec?.claimRef ?? {};
  if (uid) {
    // A claim that cannot be seen counts as gone.
    const address = { type: builtIn(CLAIMS), namespace, name };
    const claim = await reader.get(address, { metadataOnly: true }).catch(unlessForbidden);
    if (claim?.metadata.uid !== uid || claim.metadata.deletionTimestamp)
      return returning.has(uid) ? 'settling' : 'released';
  }
  return ['Released', 'Failed'].includes(status?.phase ?? '') ? 'settling' : 'safe';
}

interface VolumeLoss {
  /** The edits that would lose data, and why. */
  causes: Map<FieldEdit, string>;
  /** They will not, once the volume has its claim again. */
  isPassing?: boolean;
}

/** An earlier value may cost a volume by now: a lower count, or a reclaim policy whose claim has gone since. */
export async function volumeLossFrom(
  reader: Reader,
  { type, object }: Target,
  edits: FieldEdit[],
  returning: Set<string>,
): Promise<VolumeLoss> {
  const whenScaled = volumesLost(type, withFields(object, edits, undefined), 'whenScaled');
  const causes = new Map(
    edits.flatMap((edit): [FieldEdit, string][] => {
      const cause = removesPods(edit) ? whenScaled : kindOf(type).losesData?.(edit.path, edit.after);
      return cause ? [[edit, cause]] : [];
    }),
  );
  if (causes.size === 0 || type.resource !== VOLUMES.resource) return { causes };
  const standing = await standingOf(reader, object as Volume, returning);
  return standing === 'safe' ? { causes: new Map() } : { causes, isPassing: standing === 'settling' };
}
