// Goes through a release's life as Helm would, and has each of chartsweep's Jobs preflight at its turn.
import { type RunStatus, type StepReport, statusOf } from '../../change/report.ts';
import { passedOver } from '../../engine/results.ts';
import type { Runtime } from '../../engine/session.ts';
import { jobOf } from '../../engine/task.ts';
import type { Rendered } from '../../helm/manifest.ts';
import type { Release } from '../../helm/marks.ts';
import { crdFileOf, hookEventsOf, isInManifest } from '../../helm/rendered.ts';
import type { ReleaseFields, Storage } from '../../helm/storage.ts';
import { idOf } from '../../kube/objects.ts';
import type { OverlayEntry } from '../../kube/overlay.ts';
import { isChartsweep } from '../../ownership/keep-marks.ts';
import { apply, createIfAbsent, isKept, refOfRendered, remove, runHook } from '../../upgrade/applying.ts';
import { findStanding, recordsOf, type Standing } from '../../upgrade/release.ts';
import { UsageError } from '../../util/errors.ts';
import { type HookEvent, isRollback } from '../../util/events.ts';
import { listSome } from '../../util/text.ts';
import { invocationOf } from '../common/options.ts';
import { missingNamespaces, neverRestored } from './advice.ts';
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

export interface Outlook {
  release?: string;
  namespace: string;
  operation: 'install' | 'upgrade';
  revision?: number;
  warnings: string[];
  runs: ForeseenRun[];
}

/** The one release that the file was rendered for. `given` is the namespace that was asked for. */
export function releaseIn({ source, jobs }: Input, given?: string): Partial<Release> {
  const [name, ...names] = new Set(jobs.flatMap(({ release }) => release ?? []));
  const [namespace, ...namespaces] = new Set(jobs.flatMap((job) => job.namespace ?? []));
  if (names.length + namespaces.length > 0) {
    const all = new Set(jobs.map((job) => `${job.namespace}/${job.release}`));
    throw new UsageError(`${source} holds several releases: ${listSome([...all])}. Preview one at a time.`);
  }
  if (given && namespace && given !== namespace) {
    throw new UsageError(
      `${source} was rendered for namespace ${namespace}, not ${given}. Give "helm template" the same -n.`,
    );
  }
  return { name, namespace };
}

function storageIn(jobs: RenderedJob[], { name, namespace }: Required<Release>): Storage {
  const specs = jobs
    .flatMap(({ plan }) =>
      plan.steps.flatMap(({ spec, when = {}, kubeconfig }) => (kubeconfig ? [when] : [when, spec]) as ReleaseFields[]),
    )
    .filter(({ release = name }) => release === name);
  return {
    release: name,
    namespace:
      [...jobs.map(({ flags }) => flags), ...specs].find((it) => it.storageNamespace)?.storageNamespace ?? namespace,
    driver: specs.find((it) => it.driver)?.driver ?? 'secret',
  };
}

function warningsAbout({ jobs }: Input, operation: Operation, standing?: Standing): string[] {
  const warnings: string[] = [];
  if (standing?.storage.release === 'release-name' && !standing.isInstalled)
    warnings.push('"release-name" is what Helm makes up. Give "helm template" the name of your release.');
  // Only an install renders a Job for a failure, or gives an upgrade's hook the install's event.
  const isForInstall = ({ object, flags: { event }, startsOn }: RenderedJob): boolean =>
    (object.kind === 'Job' && event === 'failure') || Boolean(event?.endsWith('-install') && startsOn.length > 1);
  if (operation === 'upgrade' && !standing?.application && jobs.some(isForInstall))
    warnings.push('This is an upgrade, but the chart was rendered for an install. Give "helm template" --is-upgrade.');
  return warnings;
}

const weightOf = ({ metadata }: Rendered): number => Number(metadata.annotations?.['helm.sh/hook-weight']) || 0;

const inHelmsOrder = (a: Rendered, b: Rendered): number =>
  weightOf(a) - weightOf(b) || Number(a.metadata.name > b.metadata.name) - Number(a.metadata.name < b.metadata.name);

const goesOnSuccess = ({ metadata }: Rendered): boolean =>
  Boolean(metadata.annotations?.['helm.sh/hook-delete-policy']?.includes('hook-succeeded'));

const after = (world: World, entries: OverlayEntry[]): World => ({ ...world, overlay: world.overlay.concat(entries) });

/** `only` is the one event to report. The others are still gone through, since it has to see what they do. */
export async function lookAhead(
  input: Input,
  namespace: string,
  only: HookEvent | undefined,
  runtime: Runtime,
): Promise<Outlook> {
  const { documents, jobs } = input;
  const { name } = releaseIn(input);
  const manifest = documents.filter(isInManifest).flatMap(({ objects }) => objects);
  const reader = runtime.server().client(runtime.stop);
  // With no cluster at all, every step would be left out and the preview would pass.
  await reader.request({ method: 'GET', path: '/api', what: 'reach the API server' });
  const release = name ? { name, namespace } : undefined;
  const standing = release && (await findStanding(reader, release, storageIn(jobs, release), manifest));
  const { application, objects: before = [] } = standing ?? {};
  const helms = standing && !application ? standing : undefined;
  const isUpgrade = only?.endsWith('-upgrade') || (standing?.isInstalled && !only?.endsWith('-install'));
  const operation = isUpgrade ? 'upgrade' : 'install';
  const records = helms && recordsOf(helms, documents);
  const recorded = (world: World, status: string): World => ({ ...world, records: records?.(status) ?? [] });
  const objects = documents.flatMap((it) => it.objects);
  const otherHooks = objects.filter((it) => hookEventsOf(it) && !isChartsweep(it));
  const hasCrds = documents.some(crdFileOf);
  const runs: ForeseenRun[] = [];

  async function start(job: RenderedJob, within: Operation, on: HookEvent | undefined, world: World): Promise<World> {
    const { flags } = job;
    const { name, labels: { 'chartsweep/job': label } = {} } = job.object.metadata;
    // The chart gives a Job that serves both an install and an upgrade the event that it was rendered for.
    const event = label && flags.event && on ? on : flags.event;
    const revision = flags.revision && standing?.storage.revision;
    const own = { event, revision, olderRevisions: undefined, job: application && name, application };
    const invocation = { ...invocationOf(flags, namespace), ...own };
    const { plan, tasks } = jobOf(job.plan, invocation);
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
    return after;
  }

  async function goThrough(within: Operation, event: HookEvent, from: World): Promise<World> {
    const own = new Map(jobs.filter(({ startsOn }) => startsOn.includes(event)).map((job) => [job.object, job]));
    const others = otherHooks.filter((it) => !own.has(it) && hookEventsOf(it)?.includes(event));
    let world = from;
    for (const object of [...own.keys(), ...others].sort(inHelmsOrder)) {
      const job = own.get(object);
      world = job ? await start(job, within, event, world) : after(world, runHook(object, namespace));
    }
    return after(world, remove(others.filter(goesOnSuccess), namespace));
  }

  const wanted = new Set(manifest.map((it) => idOf(refOfRendered(it, namespace))));
  const unread = documents.filter((it) => it.unread);
  const dropped = before.filter(
    (it) =>
      !wanted.has(idOf(refOfRendered(it, namespace))) && !unread.some(({ text }) => text.includes(it.metadata.name)),
  );
  const applying = { namespace, release: helms && release };
  const crds = isUpgrade ? [] : documents.filter(crdFileOf).flatMap(({ objects }) => objects);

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

  return {
    release: name,
    namespace,
    operation,
    // Without the records, the number is only a guess.
    revision: helms && (helms.base || !helms.isInstalled) ? helms.storage.revision : undefined,
    warnings: [
      ...input.warnings,
      ...warningsAbout(input, operation, standing),
      ...(standing?.warnings ?? []),
      ...neverRestored(jobs),
      ...(await missingNamespaces(reader, objects, namespace)),
    ],
    runs: runs.filter(({ event }) => !only || event === only),
  };
}

/** Helm does not wait for an ordinary Job, and a rollback's hooks always pass. */
const stopsHelm = ({ operation, event, status }: ForeseenRun): boolean =>
  ['install', 'upgrade', 'uninstall'].includes(operation) &&
  Boolean(event) &&
  event !== 'rollout' &&
  status !== 'succeeded';
