// A hold on a replica count.

import type { Outcome } from '../change/report.ts';
import type { Write } from '../change/writes/index.ts';
import { isHelm } from '../helm/marks.ts';
import { findBuiltIn } from '../kube/built-in.ts';
import { addressOf, type Reader } from '../kube/client.ts';
import { FIELD_MANAGER, type KubeObject, ownersOfField } from '../kube/objects.ts';
import { failed } from '../resources/conditions.ts';
import { COUNT_STORE, type CountHold, holdStoreReader } from '../state/holds.ts';
import type { Reason } from '../util/reasons.ts';
import type { Ending, HoldKind, Wanted } from './kind.ts';
import { selectWorkloads, type Workload, whoScaled } from './workloads.ts';

/**
 * After a conflict: the workload as it is now, if its count has not been touched since the decision. A new holder voids
 * a scale-up by scaling up and down again, so being at 0 once more is not enough.
 */
async function stillAtOurZero(
  reader: Reader,
  hold: CountHold,
  { type, object }: Workload,
): Promise<KubeObject | undefined> {
  async function look(): Promise<Counted | undefined> {
    const live = await reader.get<Counted>(addressOf(type, object));
    const isClaimed = live && ownersOfField(live, 'spec', 'replicas').some(({ manager }) => manager !== FIELD_MANAGER);
    return live?.metadata.uid === hold.uid && live.metadata.generation && !isClaimed ? live : undefined;
  }
  const first = await look();
  if (!first || first.metadata.generation === object.metadata.generation) return first;

  // A Deployment's generation also counts changes to its annotations. The hold store shows that no holder came before the
  // first look, and one step of the generation is too few for one to have come between the two looks.
  const [second, [store]] = await Promise.all([look(), holdStoreReader(reader).read(object.metadata.namespace)]);
  const isReleased = store?.content.holds.some(
    ({ uid, releasedBy }) => uid === hold.uid && releasedBy?.run === hold.releasedBy?.run,
  );
  const steps = Number(second?.metadata.generation) - Number(first.metadata.generation);
  return isReleased && steps <= 1 && first.spec?.replicas === 0 && second?.spec?.replicas === 0 ? second : undefined;
}

type Counted = KubeObject<{ replicas?: number }>;

/** The write that brings it back, unless someone has made that needless. */
export const scaleUp = (hold: CountHold, live: Workload): Write | undefined =>
  hold.replicas > 0 && replicaCount.observe(hold, live) === 'held'
    ? { verb: 'scale', replicas: hold.replicas }
    : undefined;

export const wantedCount = ({ object }: Wanted): number | undefined => (object as Counted).spec?.replicas ?? undefined;

const APPLIERS = ['kubectl-client-side-apply', 'argocd-controller'];

/** Whether a held workload may be at the server's default of 1: it was re-created, or its deployer removed its count. */
export function mayHaveDefault(hold: CountHold, { type, object, replicas, setBy }: Workload): boolean {
  if (replicas !== 1 || hold.replicas <= 1 || !findBuiltIn(type.resource)) return false;
  return object.metadata.uid !== hold.uid || (setBy.length > 0 && setBy.every((it) => isHelm(it, APPLIERS)));
}

/** A client owns the defaults of what it writes, so there only the manifest tells that nobody asked for the 1. */
export const isUnasked = ({ setBy }: Workload, wanted: Wanted | undefined): boolean =>
  wanted ? wantedCount(wanted) === undefined : setBy.length === 0;

export const replicaCount: HoldKind<CountHold, Workload> = {
  store: COUNT_STORE,

  select: selectWorkloads,

  observe(hold, live) {
    if (live?.object.metadata.uid !== hold.uid) return 'gone';
    // Scaling to 0 through `/scale` leaves the count with no owner. An owned 0 is one that somebody asked for.
    const isOurs = live.setBy.length === 0 && (live.replicas === 0 || live.replicas === hold.leftAt);
    return isOurs || live.replicas + hold.replicas === 0 ? 'held' : 'overridden';
  },

  release(hold, live, wanted) {
    const dropped = (outcome: Outcome, reason: Reason, what: string): Ending => {
      const message = `${what}; its count was ${hold.replicas}`;
      return { outcome, reason, message, lost: message };
    };
    if (!live) return dropped('absent', 'not-found', 'it no longer exists');
    const { replicas } = live;
    const isReplaced = live.object.metadata.uid !== hold.uid;
    if (mayHaveDefault(hold, live) && isUnasked(live, wanted)) {
      const message = `its manifest has no count; from 1 to ${hold.replicas}`;
      const write = { verb: 'scale', replicas: hold.replicas } as const;
      return { outcome: 'restored', reason: 'released', message, write, awaited: true };
    }
    if (isReplaced) return dropped('unchanged', 'replaced', `it was re-created with ${replicas}`);
    if (replicas === hold.replicas)
      return { outcome: 'unchanged', reason: 'released', message: `already at ${replicas}` };
    const write = scaleUp(hold, live);
    if (!write) return dropped('unchanged', 'changed-since', `left at ${replicas}, as set by ${whoScaled(live)}`);
    if (wanted?.isApplied && wantedCount(wanted) === 0)
      return dropped('unchanged', 'changed-since', `left at ${replicas}, as the release now sets 0`);
    return {
      outcome: 'restored',
      reason: 'released',
      message: `from ${replicas} to ${hold.replicas}`,
      write: { ...write, recheck: (reader) => stillAtOurZero(reader, hold, live) },
      awaited: true,
    };
  },

  async awaited(_, hold, live) {
    const { replicas, unready } = live;
    if (replicas > 0)
      return unready && { ...unready, reason: 'not-ready', message: `its count is back, but ${unready.message}` };
    // KEDA idles a workload that has nothing to do as soon as it is no longer paused.
    if (hold.keda && live.setBy.every(({ manager }) => manager?.includes('keda'))) return undefined;
    const why = `its count of ${hold.replicas} was back, but ${whoScaled(live)} has set it to 0 since`;
    return { reason: 'scaled-back-down', ...failed(why) };
  },

  values: ({ replicas }, live) => ({ replicas, live: live?.replicas }),
};
