// One Job's dry run, on the cluster as that Job would find it.
import type { Change, Decision } from '../../change/change.ts';
import { isTrouble, type StepReport, statusOf } from '../../change/report.ts';
import type { Assumed } from '../../engine/preflight/assumed.ts';
import { passedOver } from '../../engine/results.ts';
import { performRun } from '../../engine/run.ts';
import type { Runtime } from '../../engine/session.ts';
import { type Invocation, type RunSpec, rulesOf, runSpecOf, type Task } from '../../engine/task.ts';
import { type Access, accessesOf } from '../../kube/access.ts';
import type { Reader } from '../../kube/client.ts';
import { type OverlayEntry, withOverlay } from '../../kube/overlay.ts';
import { TRACKING_ID } from '../../ownership/trackers.ts';
import { isFailed } from '../../resources/conditions.ts';
import type { RenderedJob } from './jobs.ts';

/** The cluster at some moment still to come. */
export interface World extends Assumed {
  /** Helm's records, which a run also reads outside of its steps. */
  records: OverlayEntry[];
  /** The `once` steps that have been performed on the way there. */
  performed: string[];
}

export const TODAY: World = { overlay: [], stores: new Map(), records: [], performed: [] };

/** A hook passes only if its waits end, and then it makes these changes. A reviewer has to see them. */
function afterWaiting(decision: Decision): Decision {
  const due = (change: Change): Change => {
    const { blockedBy, message, object } = change;
    if (!blockedBy || isFailed(blockedBy) || object.metadata.deletionTimestamp) return change;
    const warning = `It would first wait, and fail if this stays so: ${object.metadata.name}: ${blockedBy.message}.`;
    return { ...change, blockedBy: undefined, message: `${message}, after a wait`, warning };
  };
  return { ...decision, changes: decision.changes?.map(due) };
}

/** The step with its files read from the rendered objects. `missed` gets the paths that are not there, by the step's order. */
function asRendered(task: Task, { fileAt }: RenderedJob, missed: Map<number, string>): Task {
  async function readFile(path: string): Promise<Buffer> {
    const content = fileAt(path);
    if (content) return content;
    missed.set(task.scope.order, `No rendered ConfigMap or Secret is mounted at ${path}.`);
    throw new Error(missed.get(task.scope.order));
  }
  return {
    ...task,
    async decide(context) {
      const decision = await task.decide({ ...context, readFile });
      return task.timeoutMs === 0 ? decision : afterWaiting(decision);
    },
  };
}

/** The Job's account has what the chart derives, whatever the previewer's has. */
function mayAs(job: RunSpec): Reader['may'] {
  const granted = rulesOf(job).flatMap(accessesOf);
  return async (access: Access) =>
    granted.some(
      ({ verb, resource, subresource, namespace = access.namespace, name = access.name }) =>
        verb === access.verb &&
        resource === access.resource &&
        subresource === access.subresource &&
        namespace === access.namespace &&
        name === access.name,
    );
}

/** The Job itself, with the mark by which a run knows that Argo CD has started it. */
function ownJob({ namespace, job: name = '', application }: Invocation): OverlayEntry[] {
  const annotations = { [TRACKING_ID]: `${application}:batch/Job:${namespace}/${name}` };
  const object = { metadata: { namespace, name, uid: name, resourceVersion: '', annotations } };
  return application ? [{ group: 'batch', kind: 'Job', namespace, name, ignoresLive: true, after: () => object }] : [];
}

const leftOut = (task: Task, why: string): StepReport => ({
  ...passedOver(task, 'skipped', 'unreadable', 'what it would do is not known'),
  warnings: [`It is left out of this preview. ${why}`],
});

const onceIdOf = ({ scope, name, onceKey }: Task): string => JSON.stringify([scope.plan, name, onceKey]);

function knownBeforehand(task: Task, { performed }: World): StepReport | undefined {
  if (task.kubeconfig) return leftOut(task, `Its kubeconfig ${task.kubeconfig} is a file of the Job's pod.`);
  const isDone = task.onceKey && performed.includes(onceIdOf(task));
  return isDone ? passedOver(task, 'skipped', 'once', 'an earlier hook would have done it') : undefined;
}

const NO_CRDS = 'The input has no file from crds/. Give "helm template" --include-crds.';

/** Why a step's trouble is the preview's own, and says nothing of the real run. */
function whyUnknown(task: Task, report: StepReport, hasCrds: boolean): string | undefined {
  if (!isTrouble(report)) return undefined;
  const hasNoAnswer = report.status === 'failed' && ['error', 'unreadable'].includes(report.reason ?? '');
  if (hasNoAnswer || report.reason === 'forbidden') return report.message;
  const lacksCrds = task.action === 'applyCRDs' && task.readsOwnRecords && report.reason === 'empty' && !hasCrds;
  return lacksCrds ? NO_CRDS : undefined;
}

interface Circumstances {
  world: World;
  runtime: Runtime;
  /** The input has some chart's `crds/`. */
  hasCrds: boolean;
}

export async function foresee(
  rendered: RenderedJob,
  invocation: Invocation,
  { world, runtime, hasCrds }: Circumstances,
): Promise<{ steps: StepReport[]; after: World }> {
  const job = runSpecOf(rendered.plan, { ...invocation, application: undefined });
  const missed = new Map<number, string>();
  const tasks = job.tasks.map((it) => asRendered(it, rendered, missed));
  const known = new Map(tasks.map((task) => [task, knownBeforehand(task, world)]));
  const [may, overlay] = [mayAs(job), [...world.records, ...ownJob(invocation)]];
  const server: Runtime['server'] = () => ({
    client: (signal) => ({ ...withOverlay(runtime.server().client(signal), overlay), may }),
  });

  // A step that cannot be read would halt the others, so the run is repeated without it.
  for (;;) {
    const open = tasks.filter((task) => !known.get(task));
    let after = world;
    function ahead(): World {
      after = { ...world, stores: new Map(world.stores) };
      return after;
    }
    const report = await performRun({ ...job, tasks: open }, { ...runtime, server, dryRun: true, ahead });
    runtime.stop.throwIfAborted();
    const reportOf = (task: Task): StepReport =>
      known.get(task) ?? (report.steps.at(open.indexOf(task) - open.length) as StepReport);
    const causeOf = (task: Task): string | undefined =>
      missed.get(task.scope.order) ?? whyUnknown(task, reportOf(task), hasCrds);
    const unknown = open.find(causeOf);
    if (unknown) {
      known.set(unknown, leftOut(unknown, causeOf(unknown) ?? ''));
      continue;
    }
    const steps = tasks.map(reportOf);
    if (rendered.flags.dryRun || statusOf(steps) !== 'succeeded') return { steps, after: world };
    const done = open.filter((task) => task.onceKey && reportOf(task).status === 'succeeded');
    return { steps, after: { ...after, performed: [...world.performed, ...done.map(onceIdOf)] } };
  }
}
