import type { Change, Context, Target } from '../change/change.ts';
import { metadataChange } from '../change/metadata.ts';
import type { Reader } from '../kube/client.ts';
import { groupOf, idOf, type KubeObject, type Ref } from '../kube/objects.ts';
import { hasStatus } from '../kube/status.ts';
import type { Grant } from '../rbac/permissions.ts';
import type { CountHold } from '../state/holds.ts';

type ScaledObject = KubeObject<{ scaleTargetRef?: { apiVersion?: string; kind?: string; name?: string } }>;

/** A workload, with the name of the ScaledObject that its hold has paused. */
export type ScaledRef = Ref & { scaler?: string };

export type ScalerFinder = (workload: Ref) => Target | undefined;

const RESOURCE = 'scaledobjects.keda.sh';
const PAUSED = 'autoscaling.keda.sh/paused-replicas';

export const KEDA_PERMISSION: Grant = { of: [RESOURCE], verbs: ['get', 'list', 'patch'], keda: true };

/** KEDA finds a kind in lower case too. */
const keyOf = (ref: Ref): string => idOf({ ...ref, kind: ref.kind.toLowerCase() });

/** With KEDA's own defaults. */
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
  const type = await reader.type(RESOURCE);
  if (!type) return () => undefined;
  const targets = new Set(workloads.filter(({ scaler }) => !scaler).map(keyOf));
  const named = new Map(
    workloads.filter(({ scaler }) => scaler).map((it) => [`${it.namespace}/${it.scaler}`, keyOf(it)]),
  );
  const entries = await reader.list(type, { namespace }, (object: ScaledObject): [string, Target] | undefined => {
    const { metadata } = object;
    const target = keyOf(targetOf(object));
    const key = targets.has(target) ? target : named.get(`${metadata.namespace}/${metadata.name}`);
    return key ? [key, { type, object: { metadata } }] : undefined;
  });
  const scalers = new Map(entries);
  return (workload) => scalers.get(keyOf(workload));
}

/** A run that was given no KEDA permissions on purpose still pauses what it may, and otherwise says that it cannot. */
export async function scalersToPause(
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

/** The state to come back to. As with a count, a repeat never records our own pause. */
export function stateOf(scaler: Target | undefined, recorded: CountHold['keda']): CountHold['keda'] {
  if (!scaler) return recorded;
  const { name } = scaler.object.metadata;
  return recorded?.name === name && pausedAt(scaler) === '0' ? recorded : { name, pausedReplicas: pausedAt(scaler) };
}

function setPause(scaler: Target, op: 'edit' | 'revert', value: string | null, message: string): Change | undefined {
  const reason = op === 'edit' ? 'keda-paused' : 'keda-resumed';
  const change = metadataChange(scaler, { annotations: { [PAUSED]: value } }, reason);
  return change && { ...change, op, message };
}

export function pause(scaler: Target | undefined): Change | undefined {
  return scaler && setPause(scaler, 'edit', '0', 'paused at 0');
}

export function resume(scaler: Target | undefined, recorded: CountHold['keda']): Change | undefined {
  if (!scaler || scaler.object.metadata.name !== recorded?.name) return undefined;
  // A value that someone has set since is theirs.
  const value = pausedAt(scaler) === '0' ? recorded.pausedReplicas : pausedAt(scaler);
  return setPause(scaler, 'revert', value, value === null ? 'no longer paused' : `paused at ${value} again`);
}
