// What the parts of the engine share while a run is under way.

import type { Logger } from 'pino';
import type { Journal } from '../backup/journal.ts';
import type { Change, Context } from '../change/change.ts';
import type { Install } from '../helm/history.ts';
import type { FirstLooks, Taken } from '../holds/holders.ts';
import type { Client, Reader, Server } from '../kube/client.ts';
import type { DeletedOwner } from '../kube/deleted-owners.ts';
import { holdStoreReader } from '../state/holds.ts';
import { formatDuration } from '../util/duration.ts';
import { limit } from '../util/signals.ts';
import type { RunListener } from './events.ts';
import type { Assumed } from './preflight/assumed.ts';
import type { Results } from './results.ts';
import type { Task } from './task.ts';

/** What a command gives a run. */
export interface Runtime {
  /** The run's own API server, or the one that a step's kubeconfig names. */
  server(kubeconfig?: string): Server;
  log: Logger;
  /** A person reads the log and the report together, so what the report says is logged only for debugging. */
  isBrief?: boolean;
  /** Besides the log, it gets every event of a run that is no dry run. */
  onEvent?: RunListener;
  /** Carries the deadline and SIGTERM. */
  stop: AbortSignal;
  dryRun: boolean;
  /** In a pod, RBAC that was applied with the Job may still be on its way. */
  inPod: boolean;
  /**
   * For a dry run that stands for a run still to come, under an account of its own, so that no permission is checked.
   * It gives the cluster as that run will find it.
   */
  ahead?(): Assumed;
}

/** What the steps of one run share. */
export interface Session extends Runtime {
  run: string;
  startedAt: string;
  emit: RunListener;
  /** Those of the run as a whole. */
  warnings: string[];
  /** Ends a little after `stop`. Releasing holds and leases runs on it. */
  tidying: AbortSignal;
  journal: Journal;
  firstLooks: FirstLooks;
  /** The places where holds were taken. */
  held: Taken[];
  /** The same for earlier runs. It is read once. */
  heldEarlier(): Promise<Taken[]>;
  /** Which install of the release this is. It is read once, if a `once` step asks. */
  install?: Promise<Install | undefined>;
  /** Objects whose new hold is recorded, and not yet written as asked. A failure releases these even if it keeps the rest. */
  halfHeld: Set<string>;
  /** Workloads whose scale-down got no answer and so may yet land. Their records must outlive this run. */
  unsettled: Set<string>;
  /** What earlier steps have deleted, and seen go. */
  deleted: DeletedOwner[];
  /** A step has written or waited, so what the preflight saw is out of date. */
  moved?: boolean;
  /** Each records a `once` step that took holds, when it is known whether the run keeps them. */
  unrecorded: ((stands: boolean) => Promise<void>)[];
}

export function contextFor(session: Session, task: Task, reader: Reader, done: Context['done']): Context {
  const { scope, kubeconfig } = task;
  return {
    ...scope,
    run: session.run,
    startedAt: session.startedAt,
    reader,
    kubeconfig,
    home: kubeconfig ? session.server().client(session.stop) : reader,
    stores: session.firstLooks.over(holdStoreReader(reader), kubeconfig),
    heldPlaces: async () =>
      [...(await session.heldEarlier()), ...session.held].filter((place) => place.kubeconfig === kubeconfig),
    done,
    ending: session.stop.aborted,
  };
}

/** One step while it runs. */
export interface Execution {
  session: Session;
  task: Task;
  client: Client;
  results: Results;
  done: Change[];
}

export const NOT_TAKEN_IN_TIME = 'The API server did not take it in time.';

/** A dead webhook may hold each attempt for 10 s. */
const BEST_EFFORT_MS = 5000;

/** For storing what the step can do without. */
export function bestEffortClient({ session, client }: Execution): Client {
  return session.server().client(limit(client.signal, BEST_EFFORT_MS, NOT_TAKEN_IN_TIME));
}

/** A step that releases holds goes on for a while after the run has been stopped. */
export const signalFor = ({ stop, tidying }: Session, { holds }: Task): AbortSignal =>
  holds === 'releases' ? tidying : stop;

/** After a step's timeout, the last look may take this long. */
const LAST_LOOK_MS = 3000;

/** The client for a step's requests. A timeout of 0 means one look, however long that takes. */
export function stepClient({ server }: Session, { kubeconfig, timeoutMs = 0 }: Task, signal: AbortSignal): Client {
  const late = `Timed out after ${formatDuration(timeoutMs)}.`;
  return server(kubeconfig).client(timeoutMs ? limit(signal, timeoutMs + LAST_LOOK_MS, late) : signal);
}
