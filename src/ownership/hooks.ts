// The hooks in one of Helm's records, and which of them are not chartsweep's.

import { objectsIn } from '../helm/manifest.ts';
import type { Content } from '../helm/record.ts';
import { isChartsweep } from './keep-marks.ts';

export interface RecordedHook {
  /** `KIND/NAME` */
  id: string;
  name: string;
  /** It is a Job or a pod, so Helm waits for it. */
  runs: boolean;
  /** It is a Job or a pod, and not chartsweep's. */
  isMigration: boolean;
  /** Where its manifest names one. */
  namespace?: string;
  weight: number;
  events: string[];
  /** Undefined until Helm has come to it. */
  phase?: string;
}

export const recordedHooks = (content: Content): RecordedHook[] =>
  content.hooks().map(({ kind, name = '', events, manifest, last_run }) => {
    const runs = (kind === 'Job' || kind === 'Pod') && events.some((event) => event !== 'test');
    const [object] = runs ? objectsIn(manifest) : [];
    const { namespace, annotations } = object?.metadata ?? {};
    const isMigration = runs && !(object && isChartsweep(object));
    const weight = Number(annotations?.['helm.sh/hook-weight']) || 0;
    return {
      id: `${kind}/${name}`,
      name,
      runs,
      isMigration,
      namespace,
      weight,
      events,
      phase: last_run?.phase || undefined,
    };
  });
