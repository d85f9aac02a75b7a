// `once`: a lease lets one run at a time perform a step, and a marker records its verified success.

import type { StepReport } from '../change/report.ts';
import type { Install } from '../helm/install.ts';
import { sleep } from '../kube/api.ts';
import { isWebhookDown } from '../kube/status.ts';
import { type Marker, type Success, updateMarker } from '../state/markers.ts';
import { Failure } from '../util/errors.ts';
import { shellCommand } from '../util/shell.ts';
import { follow, limit } from '../util/signals.ts';
import { installOf, successOf, withSuccess } from './once-identity.ts';
import { passedOver } from './results.ts';
import { type Session, signalFor } from './session.ts';
import type { Task } from './task.ts';

export interface Lease {
  /** Ends the step if the lease is lost. */
  signal: AbortSignal;
  end(succeeded: boolean, held?: string[]): Promise<void>;
}

const BEAT_MS = 2000;
/** A lease that has not beaten for this long, by the watcher's own clock, is that of a dead run. */
const DEAD_AFTER_MS = 15_000;
/** Its holder gives up sooner, so that its writes in flight end before another run's start. */
const GIVE_UP_AFTER_MS = 8000;
const POLL_MS = 500;

export function skippedReport({ plan, step, others }: Marker, task: Task, done: Success): StepReport {
  // The plan's name would also forget the other copies' successes.
  const owner = (others && done.copy) || plan;
  const forget = shellCommand('chartsweep forget', [`${owner}/${step}`], { '-n': task.scope.namespace });
  const message = `done by run ${done.run}; to repeat it, run: ${forget}`;
  return passedOver(task, 'skipped', 'once', message);
}

function edit(
  session: Session,
  { scope, name }: Task,
  signal: AbortSignal,
  change: (marker: Marker) => Marker | undefined,
): Promise<Marker> {
  return updateMarker(session.server().client(signal), scope.namespace, { plan: scope.plan, step: name }, change);
}

function hold(session: Session, task: Task, install: Install | undefined): Lease {
  const { run } = session;
  const step = follow(signalFor(session, task));
  const beating = follow(session.tidying);
  const lost = `The lease on once step "${task.name}" was lost, so another run may be performing it.`;

  async function beat(): Promise<never> {
    for (;;) {
      const deadline = limit(beating.signal, GIVE_UP_AFTER_MS, lost);
      await sleep(BEAT_MS, deadline);
      const { lease } = await edit(session, task, deadline, (marker) =>
        marker.lease?.run === run ? { ...marker, lease: { run, beat: marker.lease.beat + 1 } } : undefined,
      );
      if (lease?.run !== run) throw new Failure('lease-lost', lost);
    }
  }
  const beats = beat().catch(step.abort);

  return {
    signal: step.signal,
    async end(succeeded, held) {
      beating.abort(new Error('the step has ended'));
      await beats;
      const whose = { copy: task.scope.copy, install: install?.firstDeployed };
      const done = { key: task.onceKey ?? '', run, at: new Date().toISOString(), held, ...whose };
      await edit(session, task, session.tidying, (marker) => {
        const lease = marker.lease?.run === run ? undefined : marker.lease;
        if (succeeded) return withSuccess(task, { ...marker, lease }, done);
        return lease === marker.lease ? undefined : { ...marker, lease };
      });
    },
  };
}

/** Edits the marker, and tries again for the step's time while an admission webhook is not up. */
async function untilAdmitted(
  session: Session,
  task: Task,
  change: (marker: Marker) => Marker | undefined,
): Promise<Marker> {
  const signal = signalFor(session, task);
  const deadline = performance.now() + (task.timeoutMs ?? Number.POSITIVE_INFINITY);
  for (;;) {
    try {
      return await edit(session, task, signal, change);
    } catch (error) {
      if (!isWebhookDown(error) || performance.now() > deadline || (await sleep(POLL_MS, signal).catch(() => true)))
        throw error;
    }
  }
}

/** Waits for the step's lease. If another run completes the step meanwhile, it gives the report of a skip. */
export async function acquire(session: Session, task: Task, fallen?: string): Promise<Lease | StepReport> {
  const { run, log } = session;
  const signal = signalFor(session, task);
  const install = await installOf(session, task);
  function skip(marker: Marker): StepReport | undefined {
    const done = successOf(task, marker, install);
    return done && done.run !== fallen ? skippedReport(marker, task, done) : undefined;
  }
  let seen = { lease: '', at: 0 };
  const isDead = (marker: Marker): boolean =>
    JSON.stringify(marker.lease) === seen.lease && performance.now() - seen.at > DEAD_AFTER_MS;
  for (let polls = 0; ; polls++) {
    const marker = await untilAdmitted(session, task, (current) => {
      const free = !current.lease || isDead(current);
      return free && !skip(current) ? { ...current, lease: { run, beat: 0 } } : undefined;
    });
    if (marker.lease?.run === run) return hold(session, task, install);
    const skipped = skip(marker);
    if (skipped) return skipped;
    if (JSON.stringify(marker.lease) !== seen.lease)
      seen = { lease: JSON.stringify(marker.lease), at: performance.now() };
    if (polls % 10 === 0)
      log.info({ step: task.name }, `waiting for run ${marker.lease?.run}, which is performing this step`);
    await sleep(POLL_MS, signal);
  }
}
