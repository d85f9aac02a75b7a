// What their markers say of the `once` steps.

import type { StepReport } from '../../change/report.ts';
import { hasEndedWell, isStillHeld } from '../../holds/standing.ts';
import { concurrently } from '../../kube/concurrently.ts';
import { findMarker, loadMarkers, type Marker } from '../../state/markers.ts';
import { skippedReport } from '../once.ts';
import { installOf, successOf } from '../once-identity.ts';
import type { Session } from '../session.ts';
import type { RunSpec, Task } from '../task.ts';

export interface ByMarker {
  /** The step is not to be performed, for this reason. */
  skipped?: StepReport;
  /** Its success can be made final. */
  confirmed?: boolean;
  /** The run whose success has fallen with its holds. */
  fallen?: string;
  error?: unknown;
}

async function judgeMarker(session: Session, job: RunSpec, task: Task, marker: Marker | undefined): Promise<ByMarker> {
  const done = successOf(task, marker, await installOf(session, task));
  if (!marker || !done) return {};
  const skipped = skippedReport(marker, task, done);
  if (!done.held) return { skipped };
  if (await hasEndedWell(session.server().client(session.stop), task.scope, done)) return { skipped, confirmed: true };
  // The hook that would have released them never passed, so this is a retry, and Helm may have raised the counts since.
  const isRetry = job.expectsRelease && job.event?.startsWith('pre-');
  return !isRetry && (await isStillHeld(session.server(task.kubeconfig).client(session.stop), done))
    ? { skipped }
    : { fallen: done.run };
}

export async function readMarkers(session: Session, job: RunSpec): Promise<Map<Task, ByMarker>> {
  const once = job.tasks.filter(({ onceKey }) => onceKey);
  if (once.length === 0) return new Map();
  const markers = loadMarkers(session.server().client(session.stop), job.namespace);
  const judged = async (task: Task): Promise<ByMarker> =>
    judgeMarker(session, job, task, findMarker((await markers).content, { plan: job.plan, step: task.name }));
  return new Map(
    await concurrently(
      once,
      async (task) => [task, await judged(task).catch((error: unknown) => ({ error }))] as const,
    ),
  );
}
