// Goes through a release's life as Helm would, and has each of chartsweep's Jobs preflight at its turn.
import { type RunStatus, type StepReport, statusOf } from '../../change/report.ts';
import { passedOver } from '../../engine/results.ts';
import type { Runtime } from '../../engine/session.ts';
import { runSpecOf } from '../../engine/task.ts';
import type { Rendered } from '../../helm/manifest.ts';
import type { Release } from '../../helm/marks.ts';
import { crdFileOf, deletesHookOn, hookEventsOf, inHooksOrder, isInManifest } from '../../helm/rendered.ts';
import { idOf } from '../../kube/objects.ts';
import type { OverlayEntry } from '../../kube/overlay.ts';
import { isChartsweep } from '../../ownership/keep-marks.ts';
import { apply, createIfAbsent, isKept, refOfRendered, remove, runHook } from '../../upgrade/applying.ts';
import { recordsOf, type Standing } from '../../upgrade/release.ts';
import { type HookEvent, isRollback } from '../../util/events.ts';
import { invocationOf } from '../common/options.ts';
import { foresee, TODAY, type World } from './foresee.ts';
import type { Input, RenderedJob } from './jobs.ts';

export type Operation = 'install' | 'upgrade' | 'failure' | 'rollback' | 'uninstall' | 'manual';

export interface ForeseenRun {
  operation: Operation;
  event?: HookEvent;
  job: string;
  plan: string;
  /** `not-run` after a hook that would stop Helm. */
  status: RunStatus | 'not-run';
  /** The Job itself would only report. */
  dryRun: boolean;
  steps: StepReport[];
}

/** The operation that is previewed. */
interface Scene {
  input: Input;
  namespace: string;
  release?: Required<Release>;
  standing?: Standing;
  operation: 'install' | 'upgrade';
  /** Undefined goes by the release's record. */
  serverSide?: boolean;
  /** False if Helm gets `--no-hooks`. */
  hasHooks: boolean;
}

interface Foreseen {
  runs: ForeseenRun[];
  /** What each Job of the install or upgrade would do. */
  steps: Map<Rendered, OverlayEntry[]>;
}

const after = (world: World, entries: OverlayEntry[]): World => ({ ...world, overlay: world.overlay.concat(entries) });

export async function foreseeJobs(scene: Scene, runtime: Runtime): Promise<Foreseen> {
  const {
    input: { documents, jobs },
    namespace,
    release,
    standing,
    operation,
  } = scene;
  const manifest = documents.filter(isInManifest).flatMap(({ objects }) => objects);
  const { application, objects: before = [] } = standing ?? {};
  const helms = standing && !application ? standing : undefined;
  const serverSide = scene.serverSide ?? standing?.serverSide ?? false;
  const records = helms && recordsOf(helms, documents, serverSide);
  const recorded = (world: World, status: string): World => ({ ...world, records: records?.(status) ?? [] });
  const otherHooks = documents.flatMap((it) => it.objects).filter((it) => hookEventsOf(it) && !isChartsweep(it));
  const hasCrds = documents.some(crdFileOf);
  const runs: ForeseenRun[] = [];
  const effects: Foreseen['steps'] = new Map();

  async function start(job: RenderedJob, within: Operation, on: HookEvent | undefined, world: World): Promise<World> {
    const { flags } = job;
    const { name, labels: { 'chartsweep/job': label } = {} } = job.object.metadata;
    // The chart gives a Job that serves both an install and an upgrade the event that it was rendered for.
    const event = label && flags.event && on ? on : flags.event;
    const revision = flags.revision && standing?.storage.revision;
    const own = { event, revision, olderRevisions: undefined, job: application && name, application };
    const invocation = { ...invocationOf(flags, namespace), ...own };
    const { plan, tasks } = runSpecOf(job.plan, invocation);
    const isStopped = runs.some((it) => it.operation === within && stopsHelm(it));
    const { steps, after } = isStopped
      ? {
          steps: tasks.map((task) => passedOver(task, 'not-run', 'halted', 'an earlier hook would fail')),
          after: world,
        }
      : await foresee(job, invocation, { world, runtime, hasCrds });
    const status = isStopped ? 'not-run' : statusOf(steps);
    // The watcher's names carry the revision that was rendered.
    const shown = label?.replace(/-watcher-\d+$/, '-watcher') ?? name;
    const dryRun = Boolean(flags.dryRun);
    if (steps.length > 0) runs.push({ operation: within, event, job: shown, plan, status, dryRun, steps });
    if (within === operation) effects.set(job.object, after.overlay.slice(world.overlay.length));
    return after;
  }

  async function goThrough(within: Operation, event: HookEvent, from: World): Promise<World> {
    if (!scene.hasHooks && (event.endsWith(`-${operation}`) || event === 'failure')) return from;
    const own = new Map(jobs.filter(({ startsOn }) => startsOn.includes(event)).map((job) => [job.object, job]));
    const others = otherHooks.filter((it) => !own.has(it) && hookEventsOf(it)?.includes(event));
    let world = from;
    for (const object of inHooksOrder([...own.keys(), ...others])) {
      const job = own.get(object);
      world = job ? await start(job, within, event, world) : after(world, runHook(object, namespace));
    }
    return after(
      world,
      remove(
        others.filter((it) => deletesHookOn(it, 'hook-succeeded')),
        namespace,
      ),
    );
  }

  const wanted = new Set(manifest.map((it) => idOf(refOfRendered(it, namespace))));
  const unread = documents.filter((it) => it.unread);
  const dropped = before.filter(
    (it) =>
      !wanted.has(idOf(refOfRendered(it, namespace))) && !unread.some(({ text }) => text.includes(it.metadata.name)),
  );
  const applying = { namespace, release: helms && release, serverSide };
  const crds = operation === 'upgrade' ? [] : documents.filter(crdFileOf).flatMap(({ objects }) => objects);

  const begun = recorded(after(TODAY, createIfAbsent(crds, namespace)), `pending-${operation}`);
  const prepared = await goThrough(operation, `pre-${operation}`, begun);
  const applied = after(prepared, [...remove(dropped, namespace, isKept), ...apply(manifest, { ...applying, before })]);
  const ended = await goThrough(operation, `post-${operation}`, await goThrough(operation, 'rollout', applied));
  await goThrough('failure', 'failure', recorded(prepared, 'failed'));

  const deployed = recorded(ended, 'deployed');
  if (!application && jobs.some(({ flags }) => isRollback(flags.event))) {
    const again = apply(manifest, { ...applying, before: manifest });
    const back = after(await goThrough('rollback', 'pre-rollback', recorded(ended, 'pending-rollback')), again);
    await goThrough('rollback', 'post-rollback', await goThrough('rollback', 'rollout', back));
  }
  const leaving = await goThrough('uninstall', 'pre-delete', recorded(deployed, 'uninstalling'));
  const removable = manifest.filter((it) => !isKept(it));
  await goThrough('uninstall', 'post-delete', after(leaving, remove(removable, namespace)));
  for (const job of jobs) if (job.startsOn.length === 0) await start(job, 'manual', undefined, TODAY);

  return { runs, steps: effects };
}

/** Helm does not wait for an ordinary Job, and a rollback's hooks always pass. */
const stopsHelm = ({ operation, event, status }: ForeseenRun): boolean =>
  ['install', 'upgrade', 'uninstall'].includes(operation) &&
  Boolean(event) &&
  event !== 'rollout' &&
  status !== 'succeeded';
