// The hook Jobs and pods of the run's revision, any of which may be a migration.

import { refOfTarget } from '../change/builders.ts';
import type { Context } from '../change/change.ts';
import { findOwn } from '../helm/history.ts';
import { markedRelease } from '../helm/marks.ts';
import { type Run, storageOf } from '../helm/storage.ts';
import { releaseStore } from '../helm/store.ts';
import type { Reader } from '../kube/client.ts';
import { describe, type KubeObject } from '../kube/objects.ts';
import { isChartsweep } from '../ownership/chartsweep.ts';
import { listSome } from '../util/text.ts';
import { unlessUnreadable } from './deployed.ts';
import { wantedCount } from './replica-count.ts';
import { objectsIn, wantedBy } from './wanted.ts';
import type { Workload } from './workloads.ts';

interface HookJob {
  name: string;
  isOurs: boolean;
  isPost: boolean;
  weight: number;
  hasSucceeded: boolean;
}

/** Those of an upgrade. A rollback's record has the phases of its target, so it has none. */
async function upgradeHooks(reader: Reader, run: Run): Promise<HookJob[]> {
  const store = releaseStore(reader, storageOf({}, run));
  const own = await findOwn(store);
  const content = own && (await store.read(own.newest));
  if (!content || content.info().description.startsWith('Rollback ')) return [];
  return content.hooks().flatMap(({ kind = '', name = '', events, manifest, last_run }) => {
    if (!['Job', 'Pod'].includes(kind) || !events.some((event) => event.endsWith('-upgrade'))) return [];
    const [object] = objectsIn(manifest);
    return {
      name,
      isOurs: Boolean(object?.metadata) && isChartsweep(object as KubeObject),
      isPost: events.includes('post-upgrade'),
      weight: Number(object?.metadata?.annotations?.['helm.sh/hook-weight']) || 0,
      hasSucceeded: last_run?.phase === 'Succeeded',
    };
  });
}

/** The names of the hooks that have succeeded in this revision. With `*`, all have, whatever an earlier one called them. */
export async function passedHooks(reader: Reader, run: Run): Promise<string[]> {
  const hooks = run.release ? (await upgradeHooks(reader, run)).filter(({ isOurs }) => !isOurs) : [];
  const passed = hooks.flatMap(({ name, hasSucceeded }) => (hasSucceeded ? name : []));
  return passed.length > 0 && passed.length === hooks.length ? ['*'] : passed;
}

/** Helm applies the manifest between the hooks. Many a post hook is a test that needs the pods, so this is no refusal. */
export async function earlyStartWarnings(context: Context, workloads: Workload[]): Promise<string[]> {
  const { reader, release, event } = context;
  if (event !== 'pre-upgrade' || !release) return [];
  const { wanted } = wantedBy(context);
  const counted: Workload[] = [];
  for (const workload of workloads.filter(({ object }) => markedRelease(object))) {
    const asked = await wanted(workload);
    if (asked && wantedCount(asked)) counted.push(workload);
  }
  const hooks = counted.length > 0 ? await upgradeHooks(reader, context).catch(unlessUnreadable) : [];
  const post = hooks === 'unreadable' ? [] : hooks.filter(({ isPost }) => isPost);
  const restoredAt = post.find(({ isOurs }) => isOurs)?.weight ?? Number.POSITIVE_INFINITY;
  const early = post.filter(({ isOurs, weight }) => !isOurs && weight <= restoredAt).map(({ name }) => name);
  if (early.length === 0) return [];
  return [
    `The new manifest has a count for ${listSome(counted.map(refOfTarget).map(describe))}, so Helm starts the pods before the post-upgrade hook ${listSome(early)}. If that is a migration, leave "replicas" out of the manifest, or make it a pre-upgrade hook. If it needs the pods, give it a weight above that of chartsweep's post hook.`,
  ];
}
