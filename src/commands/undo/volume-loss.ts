// An earlier value may cost a volume by now: a lower count, or a reclaim policy whose claim has gone since.

import type { V1PersistentVolumeSpec } from '@kubernetes/client-node';
import type { Target } from '../../change/change.ts';
import { type FieldEdit, withFields } from '../../change/writes/set-fields.ts';
import { removesPods } from '../../guards/volume-loss.ts';
import { builtIn } from '../../kube/built-in.ts';
import type { Reader } from '../../kube/client.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { hasStatus } from '../../kube/status.ts';
import { kindOf } from '../../resources/index.ts';
import { volumesLost } from '../../resources/volumes.ts';

type Volume = KubeObject<V1PersistentVolumeSpec, { phase?: string }>;

/** `settling` is a volume that has, or is about to get, a claim, and does not show that yet. */
type Standing = 'safe' | 'settling' | 'released';

/** A volume's driver goes by its phase alone. `returning` has the earlier UIDs of the claims that are coming back. */
async function standingOf(reader: Reader, { spec, status }: Volume, returning: Set<string>): Promise<Standing> {
  const { namespace, name = '', uid } = spec?.claimRef ?? {};
  if (uid) {
    const claim = await reader
      .get({ type: builtIn('persistentvolumeclaims'), namespace, name }, { metadataOnly: true })
      .catch((error: unknown) => {
        // A claim that cannot be seen counts as gone.
        if (!hasStatus(error, 403)) throw error;
      });
    if (claim?.metadata.uid !== uid || claim.metadata.deletionTimestamp)
      return returning.has(uid) ? 'settling' : 'released';
  }
  return ['Released', 'Failed'].includes(status?.phase ?? '') ? 'settling' : 'safe';
}

export interface VolumeLoss {
  /** The edits that would lose data, and why. */
  causes: Map<FieldEdit, string>;
  /** They will not, once the volume has its claim again. */
  isPassing?: boolean;
}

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
  if (causes.size === 0 || type.resource !== 'persistentvolumes') return { causes };
  const standing = await standingOf(reader, object as Volume, returning);
  return standing === 'safe' ? { causes: new Map() } : { causes, isPassing: standing === 'settling' };
}
