// What a release record says of its hooks. Helm writes the record before each hook, and again when it marks the
// revision as failed. A migration is any hook Job or pod that is not chartsweep's.
import type { Content } from '../helm/content.ts';
import type { Revision } from '../helm/store.ts';
import type { KubeObject } from '../kube/objects.ts';
import { isChartsweep } from '../ownership/chartsweep.ts';
import { manifestsIn } from '../util/manifests.ts';

export interface RecordedHook {
  /** `KIND/NAME` */
  id: string;
  /** It is a Job or a pod, so Helm waits for it. */
  runs: boolean;
  isMigration: boolean;
  /** Where its manifest names one. */
  namespace?: string;
  events: string[];
  /** Undefined until Helm has come to it. */
  phase?: string;
}

export interface Summary {
  /** Its hook Jobs and pods, whatever their event. */
  hooks: string[];
  /** The hooks of the install, upgrade or rollback that wrote the record. */
  due: RecordedHook[];
  isRollback: boolean;
  /** Helm's description says that it failed, or was never finished. */
  unsuccessful: boolean;
  /** The API server rejected the hook at which it failed, so that hook never ran. */
  hookRejected: boolean;
}

function metadataIn(manifest: string): KubeObject['metadata'] | undefined {
  try {
    const [object] = manifestsIn(Buffer.from(manifest));
    return (object as KubeObject | undefined)?.metadata;
  } catch {
    // Helm's parser takes more than this one, but not in what chartsweep's chart renders.
    return undefined;
  }
}

export function summarize({ status }: Revision, content: Content): Summary {
  const { description, unsuccessful } = content.info();
  const isRollback = status === 'pending-rollback' || description.startsWith('Rollback ');
  const all = content.hooks().map(({ kind, name, events, manifest, last_run }): RecordedHook => {
    const runs = (kind === 'Job' || kind === 'Pod') && events.some((event) => event !== 'test');
    const metadata = runs ? metadataIn(manifest) : undefined;
    const isMigration = runs && !(metadata && isChartsweep({ metadata } as KubeObject));
    const phase = last_run?.phase || undefined;
    return { id: `${kind}/${name}`, runs, isMigration, namespace: metadata?.namespace, events, phase };
  });
  // A rollback's record has the phases of the revision that it goes back to.
  const operation = isRollback ? /-rollback$/ : /-(install|upgrade)$/;
  return {
    hooks: all.filter(({ runs }) => runs).map(({ id }) => id),
    due: all.filter(({ events }) => events.some((event) => operation.test(event))),
    isRollback,
    unsuccessful,
    hookRejected: /failed: warning: Hook \S+ /.test(description),
  };
}

/** The migrations that have begun and are not known to have succeeded, each with the time of its record. */
export type Unproven = Record<string, number>;

/** Takes in one more record. A release that is deployed again has left every earlier failure behind. */
export function withRecord(earlier: Unproven, record: Revision, { due, hookRejected }: Summary): Unproven {
  if (record.status === 'deployed') return {};
  const unproven = { ...earlier };
  const since = Date.parse(record.createdAt);
  for (const { id, phase } of due.filter(({ isMigration }) => isMigration)) {
    const neverRan = phase === 'Failed' && hookRejected;
    // The record may have been read before, while Helm was about to create the hook.
    if (phase === 'Succeeded' || (neverRan && unproven[id] === since)) delete unproven[id];
    else if (phase && !neverRan) unproven[id] = since;
  }
  return unproven;
}
