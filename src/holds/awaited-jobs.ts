// An upgrade may fail on a migration's Job before the plan's wait for it has its turn.

import type { HoldSpec, Target } from '../change/change.ts';
import { select } from '../change/select.ts';
import { namespaceOf } from '../change/selection.ts';
import { conditionOf, type Observed } from '../kinds/conditions.ts';
import { builtIn } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { describe, refOf } from '../kube/objects.ts';
import { isChartsweep } from '../ownership/chartsweep.ts';

export type Wait = HoldSpec & { for: string };

const JOBS = builtIn('jobs.batch');

/** Among many Jobs that only have to finish, a failed one may be any old one. */
const isForSuccess = (wait: Wait): boolean =>
  Boolean(wait.resources?.includes(JOBS.resource)) &&
  !['absent', 'present'].includes(wait.for) &&
  (wait.for !== 'finished' || Boolean(wait.names));

function unlessSucceeded({ type, object }: Target): string | undefined {
  const job = object as Observed & { status?: { startTime?: string } };
  const has = (condition: string): boolean => conditionOf(job, condition)?.status === 'True';
  const isOpen = has('Failed') || (Boolean(job.status?.startTime) && !has('Complete'));
  return isOpen && !isChartsweep(object) ? describe(refOf(type, object)) : undefined;
}

/** A run on `failure` may list the Jobs of its namespace, and the account of the wait itself may get those that it names. */
async function unsuccessfulOf(reader: Reader, namespace: string, wait: Wait): Promise<string[]> {
  const { names } = wait;
  const find = async (selection: Wait): Promise<string[]> => {
    const pick = (target: Target): string | undefined =>
      (names?.includes(target.object.metadata.name) ?? true) ? unlessSucceeded(target) : undefined;
    return (await select({ reader, namespace }, { resources: [JOBS.resource], selection, pick })).picked;
  };
  const mayList = await reader.may({
    resource: JOBS.resource,
    verb: 'list',
    namespace: namespaceOf(wait, { namespace }),
  });
  return find(names && mayList ? { ...wait, names: undefined, all: true } : wait);
}

/** A Job that one of these waits is for, and that has begun and not succeeded. One out of sight is not known to. */
export async function unsuccessfulJob(reader: Reader, namespace: string, waits: Wait[]): Promise<string | undefined> {
  const found = await Promise.allSettled(waits.filter(isForSuccess).map((it) => unsuccessfulOf(reader, namespace, it)));
  return found.flatMap((it) => (it.status === 'fulfilled' ? it.value : []))[0];
}
