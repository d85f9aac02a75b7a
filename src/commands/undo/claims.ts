// Binds a claim that comes back to the volume that it had.

import type { V1PersistentVolumeClaimSpec, V1PersistentVolumeSpec } from '@kubernetes/client-node';
import { pendingOf, slim } from '../../change/builders.ts';
import type { Change, PendingResource } from '../../change/change.ts';
import { builtIn } from '../../kube/built-in.ts';
import { addressOf, type Reader } from '../../kube/client.ts';
import { concurrently } from '../../kube/concurrently.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { hasStatus } from '../../kube/status.ts';
import type { Observed } from '../../resources/conditions.ts';
import type { Deleted } from '../../state/backups.ts';
import type { Returning } from './recreate.ts';

const CLAIMS = 'persistentvolumeclaims';
const VOLUMES = builtIn('persistentvolumes');

type Volume = KubeObject<V1PersistentVolumeSpec>;

export interface Binding {
  /** The write that frees the volume for it. */
  first?: Change;
  /** What has to come back before it. */
  awaited?: string;
  /** Why it cannot be bound again, and the way out. */
  obstacle?: string;
}

export const volumeOf = (resource: string, { spec }: KubeObject): string | undefined =>
  resource === CLAIMS ? (spec as V1PersistentVolumeClaimSpec).volumeName : undefined;

export async function bindingOf(
  reader: Reader,
  { resource, deleted }: Deleted,
  all: Pick<Returning, 'has' | 'assumed'>,
): Promise<Binding> {
  const name = volumeOf(resource, deleted);
  // One that was never bound may name a volume that is still to be made.
  if (!name || !deleted.metadata.annotations?.['pv.kubernetes.io/bind-completed']) return {};
  let volume: Volume | undefined;
  try {
    volume = await reader.get<Volume>({ type: VOLUMES, name });
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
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
  if (
    !claimRef ||
    (!claimRef.uid && claimRef.name === deleted.metadata.name && claimRef.namespace === deleted.metadata.namespace)
  )
    return {};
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
  return {
    first: {
      op: 'revert',
      type: VOLUMES,
      object: slim(volume),
      write: { verb: 'set', fields },
      outcome: 'patched',
      reason: 'rebound',
      message: 'reserved for its claim again',
    },
  };
}

export async function unboundClaims(reader: Reader, done: Change[]): Promise<PendingResource[]> {
  const claims = done.filter(({ type, object }) => volumeOf(type.resource, object));
  const pendingResources = await concurrently(claims, async (claim) => {
    const phase = (await reader.get<Observed>(addressOf(claim.type, claim.object)))?.status?.phase;
    return phase === 'Bound'
      ? []
      : [
          pendingOf(claim, 'unbound', {
            message: `it is back, but is ${phase ?? 'gone again'}`,
            status: phase === 'Pending' ? 'InProgress' : 'Failed',
          }),
        ];
  });
  return pendingResources.flat();
}
