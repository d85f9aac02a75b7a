// A hold on a replica count. It also pauses the workload's KEDA ScaledObject, which would otherwise scale it up again.

import { refOfTarget } from '../change/builders.ts';
import type { Change, Context, Target } from '../change/change.ts';
import { metadataChange } from '../change/metadata.ts';
import type { Outcome } from '../change/report.ts';
import { isHelm } from '../helm/marks.ts';
import { findBuiltIn } from '../kube/built-in.ts';
import { addressOf, type Reader } from '../kube/client.ts';
import { describe, groupOf, idOf, type KubeObject, type Ref } from '../kube/objects.ts';
import { hasStatus } from '../kube/status.ts';
import { claimedRelease } from '../ownership/release.ts';
import { failed } from '../resources/conditions.ts';
import { namespaceOf } from '../resources/selection.ts';
import { COUNT_STORE, type CountHold, holdStoreReader } from '../state/holds.ts';
import type { Reason } from '../util/reasons.ts';
import type { Earlier, Ending, HoldKind, Stop, Wanted, WantedReader } from './kind.ts';
import { wantedBy } from './manifests.ts';
import { SCALED_OBJECTS } from './steps.ts';
import { otherOwners, selectWorkloads, type Workload, whoScaled } from './workloads.ts';

type Counted = KubeObject<{ replicas?: number }>;

type ScaledObject = KubeObject<{ scaleTargetRef?: { apiVersion?: string; kind?: string; name?: string } }>;

/** A workload, with the name of the ScaledObject that its hold has paused. */
type ScaledRef = Ref & { scaler?: string };

type ScalerFinder = (workload: Ref) => Target | undefined;

const PAUSED = 'autoscaling.keda.sh/paused-replicas';

/** KEDA finds a kind in lower case too. */
const workloadKey = (ref: Ref): string => idOf({ ...ref, kind: ref.kind.toLowerCase() });

/** The workload that a ScaledObject scales, with KEDA's defaults. */
function targetOf({ metadata: { namespace }, spec }: ScaledObject): Ref {
  const { apiVersion, kind, name = '' } = spec?.scaleTargetRef ?? {};
  return { group: groupOf(apiVersion || 'apps/v1'), kind: kind || 'Deployment', namespace, name };
}

/** Finds the ScaledObjects of these workloads. One that a hold names is found by that name, whatever it targets now. */
export async function findScalers(
  reader: Reader,
  namespace: string | undefined,
  workloads: ScaledRef[],
): Promise<ScalerFinder> {
  const type = await reader.type(SCALED_OBJECTS);
  if (!type) return () => undefined;
  const targets = new Set(workloads.filter(({ scaler }) => !scaler).map(workloadKey));
  const named = new Map(
    workloads.filter(({ scaler }) => scaler).map((it) => [`${it.namespace}/${it.scaler}`, workloadKey(it)]),
  );
  const entries = await reader.list(type, { namespace }, (object: ScaledObject): [string, Target] | undefined => {
    const { metadata } = object;
    const target = workloadKey(targetOf(object));
    const key = targets.has(target) ? target : named.get(`${metadata.namespace}/${metadata.name}`);
    return key ? [key, { type, object: { metadata } }] : undefined;
  });
  const scalers = new Map(entries);
  return (workload) => scalers.get(workloadKey(workload));
}

/** A run that was denied the KEDA permissions on purpose pauses what it may, and warns if it may not. */
async function scalersToPause(
  { reader, kedaRbac }: Context,
  namespace: string | undefined,
  workloads: Ref[],
): Promise<{ scalerOf: ScalerFinder; warnings?: string[] }> {
  try {
    return { scalerOf: await findScalers(reader, namespace, workloads) };
  } catch (error) {
    if (kedaRbac !== false || !hasStatus(error, 403)) throw error;
    const warning =
      'KEDA is installed, but this run may not read its ScaledObjects, so it pauses none and KEDA may scale a workload back up. ' +
      'To pause them, set the chart value rbac.keda to true.';
    return { scalerOf: () => undefined, warnings: [warning] };
  }
}

const pausedAt = ({ object }: Target): string | null => object.metadata.annotations?.[PAUSED] ?? null;

/** The pause to come back to. As with a count, a repeat never records chartsweep's own. */
function pauseToRecord(scaler: Target | undefined, recorded: CountHold['keda']): CountHold['keda'] {
  if (!scaler) return recorded;
  const { name } = scaler.object.metadata;
  return recorded?.name === name && pausedAt(scaler) === '0' ? recorded : { name, pausedReplicas: pausedAt(scaler) };
}

function setPause(scaler: Target, op: 'edit' | 'revert', value: string | null, message: string): Change | undefined {
  const reason = op === 'edit' ? 'keda-paused' : 'keda-resumed';
  const change = metadataChange(scaler, { annotations: { [PAUSED]: value } }, reason);
  return change && { ...change, op, message };
}

export function resume(scaler: Target | undefined, recorded: CountHold['keda']): Change | undefined {
  if (!scaler || scaler.object.metadata.name !== recorded?.name) return undefined;
  // A value that someone has set since is theirs.
  const value = pausedAt(scaler) === '0' ? recorded.pausedReplicas : pausedAt(scaler);
  return setPause(scaler, 'revert', value, value === null ? 'no longer paused' : `paused at ${value} again`);
}

/** The count to come back to. It is never our own 0, nor a default that nobody asked for. */
async function earlierCount(
  workload: Workload,
  { recorded, old }: Earlier<CountHold>,
  wanted: WantedReader,
): Promise<number> {
  const { replicas } = workload;
  if (recorded && mayHaveDefault(recorded, workload) && isUnasked(workload, await wanted(workload)))
    return recorded.replicas;
  return replicas > 0 && replicas !== old?.leftAt ? replicas : (old?.replicas ?? 0);
}

function stopCount(
  workload: Workload,
  { recorded, old }: Earlier<CountHold>,
  earlier: number,
  scaler?: Target,
): Stop<CountHold> {
  const { replicas } = workload;
  const isForgotten = recorded && !recorded.releasedBy && recorded.replicas > 0 && recorded.replicas !== earlier;
  const cause = old ? `${whoScaled(workload)} has set another count since` : 'it has been re-created since';
  const release = claimedRelease(workload);
  return {
    record: {
      replicas: earlier,
      // A count that is not the one to come back to must not become it when this write is decided again.
      leftAt: (replicas > 0 && replicas !== earlier) || replicas === old?.leftAt ? replicas : undefined,
      // The ScaledObject outlives a workload that is replaced, and so does our pause.
      keda: pauseToRecord(scaler, recorded?.keda),
    },
    stops: replicas > 0,
    outlivesObject: scaler && (!release || claimedRelease(scaler) !== release),
    change: {
      ...(replicas > 0
        ? { write: { verb: 'scale', replicas: 0 }, message: `from ${replicas} to 0` }
        : { message: `already at 0; it will come back to ${earlier}` }),
      first: scaler && setPause(scaler, 'edit', '0', 'paused at 0'),
      warning: isForgotten
        ? `${describe(refOfTarget(workload))} was held from ${recorded.replicas}, but ${cause}. It will come back to ${earlier}.`
        : undefined,
    },
  };
}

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
    return live?.metadata.uid === hold.uid && live.metadata.generation && otherOwners(live).length === 0
      ? live
      : undefined;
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

export const wantedCount = ({ object }: Wanted): number | undefined => (object as Counted).spec?.replicas ?? undefined;

const APPLIERS = ['kubectl-client-side-apply', 'argocd-controller'];

/** Whether a held workload may be at the server's default of 1: it was re-created, or its deployer removed its count. */
export function mayHaveDefault(hold: CountHold, { type, object, replicas, setBy }: Workload): boolean {
  if (replicas !== 1 || hold.replicas <= 1 || !findBuiltIn(type.resource)) return false;
  return object.metadata.uid !== hold.uid || (setBy.length > 0 && setBy.every((it) => isHelm(it, APPLIERS)));
}

/** Whether nobody asked for the 1. A client owns the defaults of what it writes, so only its manifest can tell. */
const isUnasked = ({ setBy }: Workload, wanted: Wanted | undefined): boolean =>
  wanted ? wantedCount(wanted) === undefined : setBy.length === 0;

export const replicaCount: HoldKind<CountHold, Workload> = {
  store: COUNT_STORE,

  select: selectWorkloads,

  async take(picked, spec, context) {
    const { scalerOf, warnings } = await scalersToPause(context, namespaceOf(spec, context), picked.map(refOfTarget));
    const { wanted } = wantedBy(context);
    return {
      warnings,
      stop: async (workload, earlier) =>
        stopCount(workload, earlier, await earlierCount(workload, earlier, wanted), scalerOf(refOfTarget(workload))),
    };
  },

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
    const write = { verb: 'scale', replicas: hold.replicas } as const;
    const restored = { outcome: 'restored', reason: 'released', awaited: true } as const;
    if (mayHaveDefault(hold, live) && isUnasked(live, wanted))
      return { ...restored, write, message: `its manifest has no count; from 1 to ${hold.replicas}` };
    if (live.object.metadata.uid !== hold.uid)
      return dropped('unchanged', 'replaced', `it was re-created with ${replicas}`);
    if (replicas === hold.replicas)
      return { outcome: 'unchanged', reason: 'released', message: `already at ${replicas}` };
    if (hold.replicas === 0 || replicaCount.observe(hold, live) !== 'held')
      return dropped('unchanged', 'changed-since', `left at ${replicas}, as set by ${whoScaled(live)}`);
    if (wanted?.isApplied && wantedCount(wanted) === 0)
      return dropped('unchanged', 'changed-since', `left at ${replicas}, as the release now sets 0`);
    const recheck = (reader: Reader) => stillAtOurZero(reader, hold, live);
    return { ...restored, write: { ...write, recheck }, message: `from ${replicas} to ${hold.replicas}` };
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
