import type { ManifestEntry } from './manifest.ts';
import { decodeRecord } from './record.ts';

export interface Placement {
  group: string;
  kind: string;
  namespace?: string;
}

export function createSurveyor() {
  return (
    encoded: string,
    withEntries: boolean,
  ): { namespace?: string; placements: Placement[]; entries: ManifestEntry[] } => {
    const content = decodeRecord(encoded);
    const entries = content.skim();
    const placements = new Map(
      entries.map(({ group = '', kind, namespace }) => [`${group}/${kind}/${namespace}`, { group, kind, namespace }]),
    );
    return {
      namespace: content.namespace(),
      placements: [...placements.values()],
      entries: withEntries ? entries : [],
    };
  };
}
