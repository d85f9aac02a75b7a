// Leaves a Kubernetes Event on each workload that a run stops, restores or re-creates. A failure to write one fails nothing.

import { type Change, type Target, takesHold } from '../change/change.ts';
import { labelOf, restoreCommand } from '../holds/holders.ts';
import { concurrently } from '../kube/concurrently.ts';
import { createEvent, type Notice } from '../kube/events.ts';
import { hasStatus } from '../kube/status.ts';
import { POD_SOURCES } from '../resources/references.ts';
import { messageOf } from '../util/errors.ts';
import { follow, limit } from '../util/signals.ts';
import { printable } from '../util/text.ts';
import type { RunEvent, RunListener } from './events.ts';
import type { Runtime } from './session.ts';
import type { Task } from './task.ts';

type Run = Extract<RunEvent, { type: 'run-started' }>;
type Wording = Pick<Notice, 'reason' | 'message'>;

/** Each Event is a request, so one for each of 500 workloads would double their step's requests. */
const MOST_PER_STEP = 50;
/** Half of the connections stay free for the steps. */
const AT_ONCE = 8;
/** How long one Event may take. After one that takes longer, the run sends no more. */
const PATIENCE_MS = 2000;

function inWords({ run, namespace, event }: Run, { name }: Task): string {
  return `chartsweep run ${run} of namespace ${namespace} (step ${name}${event ? `, on ${event}` : ''})`;
}

const recreated = (by: string): Wording => ({ reason: 'Recreated', message: `Re-created by ${by}.` });

function getsEvent(change: Change): boolean {
  if (!change.object.metadata.namespace) return false;
  if (change.write?.verb === 'create') return POD_SOURCES.includes(change.type.resource);
  return takesHold(change) || (change.op === 'release' && change.outcome === 'restored');
}

/** What the report of a step with these changes has to say of its Events. */
export const noteOnEvents = (done: Change[]): string | undefined =>
  done.filter(getsEvent).length > MOST_PER_STEP
    ? `Only the first ${MOST_PER_STEP} workloads of a step get a Kubernetes Event.`
    : undefined;

function wordingOf(change: Change, by: string, run: string): Wording {
  if (!change.hold) return recreated(by);
  const { hold, store } = change.hold;
  const holder = hold.holders.findLast((it) => it.run === run) ?? hold.holders.at(-1);
  if (takesHold(change) && holder) {
    const command = restoreCommand(holder, store.namespace);
    const message = `Stopped for holder ${labelOf(holder)} by ${by}: ${change.message}. To start it, run: ${command}`;
    return { reason: 'Stopped', message };
  }
  const whose = hold.releasedBy ? ` for holder ${labelOf(hold.releasedBy)}` : '';
  return { reason: 'Restored', message: `Restored${whose} by ${by}: ${change.message}.` };
}

/** Events wait until their step pauses or has written all, so that they hold up no write. */
export function kubernetesEvents(
  { server, log }: Pick<Runtime, 'server' | 'log'>,
  interrupted: AbortSignal,
): RunListener {
  const ending = follow(interrupted, PATIENCE_MS).signal;
  const queue: (Notice & { kubeconfig?: string })[] = [];
  /** Where no more are tried: a namespace that has turned one down, or a server that has not answered. */
  const closed = new Set<string>();
  let inStep: { task: Task; count: number } | undefined;
  let sending: Promise<unknown> = Promise.resolve();
  let [run, count]: [Run | undefined, number] = [undefined, 0];

  function add(task: Task, { type, object }: Target, uid: string, describe: () => Wording): void {
    const [{ kubeconfig }, { namespace, name }] = [task, object.metadata];
    inStep = { task, count: inStep?.task === task ? inStep.count + 1 : 1 };
    if (!namespace || inStep.count > MOST_PER_STEP) return;
    const [id, at] = [`chartsweep.${run?.run}.${++count}`, server(kubeconfig).client(ending).now()];
    const [about, { reason, message }] = [{ type, namespace, name, uid }, describe()];
    queue.push({ id, about, reason, message: printable(message), at, kubeconfig });
  }

  async function send({ kubeconfig, ...notice }: (typeof queue)[number]): Promise<void> {
    const [onServer, inNamespace] = [
      JSON.stringify([kubeconfig]),
      JSON.stringify([kubeconfig, notice.about.namespace]),
    ];
    if (closed.has(onServer) || closed.has(inNamespace)) return;
    const client = server(kubeconfig).client(limit(ending, PATIENCE_MS, 'The API server did not take it in time.'));
    await createEvent(client, notice).catch((error: unknown) => {
      // The first attempt has landed, and its answer was lost.
      if (hasStatus(error, 409)) return;
      closed.add(hasStatus(error, 400, 403, 404, 422) ? inNamespace : onServer);
      log.debug(`A Kubernetes Event was not written. ${messageOf(error)}`);
    });
  }

  async function flush(): Promise<void> {
    const due = queue.splice(0);
    if (due.length > 0) sending = sending.then(() => concurrently(due, send, AT_ONCE));
    await sending;
  }

  return (event) => {
    if (event.type === 'run-started') run = event;
    const own = run;
    if (!own) return undefined;
    if (event.type === 'changed' && getsEvent(event.change))
      add(event.task, event.change, event.uid, () => wordingOf(event.change, inWords(own, event.task), own.run));
    if (event.type === 're-created')
      add(event.task, event.target, event.target.object.metadata.uid, () => recreated(inWords(own, event.task)));
    return ['waiting', 'verifying', 'step-finished', 'run-finished'].includes(event.type) ? flush() : undefined;
  };
}
