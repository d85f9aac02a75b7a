// What a hold on a replica count records and writes.

import { refOfTarget } from '../change/builders.ts';
import type { Context, Target } from '../change/change.ts';
import { describe } from '../kube/objects.ts';
import { claimedRelease } from '../ownership/release.ts';
import type { HoldSpec } from '../resources/scope.ts';
import { namespaceOf } from '../resources/selection.ts';
import type { CountHold } from '../state/holds.ts';
import type { Taking } from './claims.ts';
import { pause, scalersToPause, stateOf } from './keda.ts';
import type { WantedReader } from './kind.ts';
import { isUnasked, mayHaveDefault, replicaCount, scaleUp } from './replica-count.ts';
import { type Earlier, type Stop, take } from './taking.ts';
import { wantedBy } from './wanted.ts';
import { type Workload, whoScaled } from './workloads.ts';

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
      keda: stateOf(scaler, recorded?.keda),
    },
    stops: replicas > 0,
    outlivesObject: scaler && (!release || claimedRelease(scaler) !== release),
    change: {
      ...(replicas > 0
        ? { write: { verb: 'scale', replicas: 0 }, message: `from ${replicas} to 0` }
        : { message: `already at 0; it will come back to ${earlier}` }),
      first: pause(scaler),
      warning: isForgotten
        ? `${describe(refOfTarget(workload))} was held from ${recorded.replicas}, but ${cause}. It will come back to ${earlier}.`
        : undefined,
    },
  };
}

export function takeCounts(resources: string[], spec: HoldSpec, context: Context): Promise<Taking<Workload>> {
  return take(replicaCount, resources, spec, context, async (picked) => {
    const { scalerOf, warnings } = await scalersToPause(context, namespaceOf(spec, context), picked.map(refOfTarget));
    const { wanted } = wantedBy(context);
    return {
      warnings,
      base: ({ type, object, found }) => ({
        type,
        object,
        found,
        op: 'hold',
        outcome: 'scaled',
        reason: 'held',
      }),
      unfinished(old, workload) {
        const write = scaleUp(old, workload);
        return write && { write, message: `from ${old.replicas} to 0` };
      },
      stop: async (workload, earlier) =>
        stopCount(workload, earlier, await earlierCount(workload, earlier, wanted), scalerOf(refOfTarget(workload))),
    };
  });
}
