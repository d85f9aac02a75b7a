import type { Logger } from 'pino';
import type { Context } from '../actions/action.ts';
import type { Reader, Server } from '../kube/client.ts';
import { ledgerReader } from '../state/holds.ts';
import type { Journal } from './journal.ts';
import type { Task } from './task.ts';

/** What a run gets from its surroundings. */
export interface Surroundings {
  /** The run's own API server, or the one that a step's kubeconfig names. */
  server(kubeconfig?: string): Server;
  log: Logger;
  /** Carries the deadline and SIGTERM. */
  stop: AbortSignal;
  dryRun: boolean;
  /** In a pod, RBAC that was applied with the Job may still be on its way. */
  inPod: boolean;
}

/** What the steps of one run share. */
export interface Session extends Surroundings {
  run: string;
  /** Ends a little after `stop`. Releasing holds and leases runs on it. */
  tidying: AbortSignal;
  journal: Journal;
  /** Whether anything has been written or awaited since the rehearsal. */
  moved: boolean;
  /** The places where holds were taken. */
  held: { kubeconfig?: string; namespace: string; mayList: boolean }[];
  /** Workloads whose scale-down got no answer and so may yet land. Their records must outlive this run. */
  unsettled: Set<string>;
}

export function contextFor(session: Session, { scope }: Task, reader: Reader, done: Context['done']): Context {
  return { ...scope, run: session.run, reader, ledgers: ledgerReader(reader), done, ending: session.stop.aborted };
}
