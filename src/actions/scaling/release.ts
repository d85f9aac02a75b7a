// Releasing holds. `restore`, a failed run and `undo` all do it this way, and differ only in which claims they mean.
import { messageOf } from '../../errors.ts';
import type { Reader } from '../../kube/client.ts';
import { groupBy } from '../../kube/concurrently.ts';
import type { ResourceType } from '../../kube/objects.ts';
import type { ObjectResult } from '../../report/report.ts';
import { type Claim, claimsOn, type Hold, type Ledger } from '../../state/holds.ts';
import type { Change, Context, Decision, Straggler, Target } from '../action.ts';
import { stragglerOf } from '../changes.ts';
import { findScalers, resume } from './keda.ts';
import { selectWorkloads, type Workload, whoScaled } from './workloads.ts';

/** Some claims to release in one ledger. */
export interface Reach {
  ledger: Ledger;
  matches(hold: Hold, claim: Claim): boolean;
  /** Whether the workloads may be listed. If not, RBAC may allow them by name only. */
  mayList?: boolean;
}

interface Leaving {
  ledger: Ledger;
  hold: Hold;
  claims: [Claim, ...Claim[]];
  mayList: boolean;
}

/** Up to this many workloads are read one by one. */
export const FEW = 8;

/** Scaling to 0 through `/scale` leaves the count with no owner. An owned 0 is one that somebody asked for. */
export const isOurZero = ({ replicas, setBy }: Workload): boolean => replicas === 0 && setBy.length === 0;

function leavingIn(reaches: Reach[]): Leaving[] {
  return [...groupBy(reaches, ({ ledger }) => ledger.namespace).values()].flatMap((group) => {
    const [{ ledger }] = group;
    const mayList = group.some((reach) => reach.mayList);
    return ledger.content.holds.flatMap((hold): Leaving[] => {
      const [first, ...rest] = claimsOn(hold).filter((claim) => group.some(({ matches }) => matches(hold, claim)));
      return first ? [{ ledger, hold, claims: [first, ...rest], mayList }] : [];
    });
  });
}

/** Reads the workloads of one type in one namespace, by name and whatever their labels are now. */
async function readWorkloads(reader: Reader, group: [Leaving, ...Leaving[]]): Promise<Map<string, Workload>> {
  const [{ ledger, hold, mayList }] = group;
  const names = new Set(group.map((it) => it.hold.name));
  const selection = mayList && names.size > FEW ? { all: true } : { names: [...names] };
  const context = { namespace: ledger.namespace, reader };
  const { picked } = await selectWorkloads(context, [hold.resource], selection, ({ metadata }) =>
    names.has(metadata.name),
  );
  return new Map(picked.map((workload) => [workload.object.metadata.name, workload]));
}

function outcomeFor(
  hold: Hold,
  workload: Workload | undefined,
): Pick<Change, 'outcome' | 'reason' | 'message' | 'write'> {
  if (!workload)
    return { outcome: 'absent', reason: 'not-found', message: `it no longer exists; its count was ${hold.replicas}` };
  const { replicas, object } = workload;
  if (object.metadata.uid !== hold.uid)
    return {
      outcome: 'unchanged',
      reason: 'replaced',
      message: `it was re-created with ${replicas}; its count was ${hold.replicas}`,
    };
  if (replicas === hold.replicas)
    return { outcome: 'unchanged', reason: 'released', message: `already at ${replicas}` };
  if (!isOurZero(workload)) {
    return {
      outcome: 'unchanged',
      reason: 'changed-since',
      message: `left at ${replicas}, as set by ${whoScaled(workload)}`,
    };
  }
  return {
    outcome: 'restored',
    reason: 'released',
    message: `from 0 to ${hold.replicas}`,
    write: { verb: 'scale', replicas: hold.replicas },
  };
}

function changeFor(
  { ledger, hold, claims }: Leaving,
  workload: Workload | undefined,
  scaler: Target | undefined,
): Change {
  const { resource, kind, name, uid } = hold;
  // Only the kind of a vanished workload's type is ever looked at.
  const type = workload?.type ?? ({ resource, kind } as ResourceType);
  const object = workload?.object ?? { metadata: { namespace: ledger.namespace, name, uid, resourceVersion: '' } };
  const target = { type, object, stage: -claims[0].order };
  const holders = hold.holders.filter((claim) => !claims.includes(claim));
  if (holders.length > 0) {
    const message = `still held by ${holders.map(({ holder }) => holder).join(', ')}`;
    return { ...target, hold: { ledger, hold: { ...hold, holders } }, outcome: 'kept', reason: 'held', message };
  }
  const released = { ...hold, holders, releasedBy: claims[0] };
  return {
    ...target,
    ...outcomeFor(hold, workload),
    hold: { ledger, hold: released },
    after: resume(scaler, hold.keda),
  };
}

const byPlace = (leaving: Leaving[]): [Leaving, ...Leaving[]][] => [
  ...groupBy(leaving, ({ ledger, hold }) => `${ledger.namespace}/${hold.resource}`).values(),
];

async function unready(reader: Reader, changes: readonly Change[], mayList: boolean): Promise<Straggler[]> {
  const back = changes.flatMap(({ hold: edit, write }): Leaving[] =>
    edit?.hold.releasedBy && write ? [{ ...edit, claims: [edit.hold.releasedBy], mayList }] : [],
  );
  const stragglers: Straggler[] = [];
  for (const group of byPlace(back)) {
    for (const workload of (await readWorkloads(reader, group)).values()) {
      if (workload.unready)
        stragglers.push(stragglerOf(workload, 'not-ready', { why: `its count is back, but ${workload.unready.why}` }));
    }
  }
  return stragglers;
}

export async function release(context: Context, reaches: Reach[], waitForReadiness: boolean): Promise<Decision> {
  const { reader } = context;
  const leaving = leavingIn(reaches);
  let changes: Change[] = [];
  let findings: ObjectResult[] = [];
  for (const group of byPlace(leaving)) {
    const { namespace } = group[0].ledger;
    try {
      const workloads = await readWorkloads(reader, group);
      const scalerOf = group.some(({ hold }) => hold.keda) ? await findScalers(reader, namespace) : undefined;
      changes = changes.concat(
        group.map((it) =>
          changeFor(it, workloads.get(it.hold.name), scalerOf?.(namespace, it.hold.kind, it.hold.name)),
        ),
      );
    } catch (error) {
      // What cannot be read must not keep the rest at zero.
      const failure = {
        outcome: 'failed',
        reason: 'unreadable',
        message: `it stays held. ${messageOf(error)}`,
      } as const;
      findings = findings.concat(group.map(({ hold: { kind, name } }) => ({ kind, namespace, name, ...failure })));
    }
  }
  const mayList = reaches.every((reach) => reach.mayList);
  return {
    changes,
    findings,
    verify: waitForReadiness ? (latest) => unready(latest, context.done, mayList) : undefined,
  };
}
