import { groupBy } from '../kube/concurrently.ts';
import type { Ref } from '../kube/objects.ts';
import { type History, type RunEntry, unpackReport } from '../state/history.ts';
import type { Reason } from '../util/reasons.ts';

export type Outcome =
  'created' | 'deleted' | 'scaled' | 'restored' | 'patched' | 'unchanged' | 'absent' | 'kept' | 'refused' | 'failed';
export type RunStatus = 'succeeded' | 'refused' | 'failed';
export type StepStatus = RunStatus | 'skipped' | 'not-run';

export interface ObjectResult extends Ref {
  outcome: Outcome;
  reason: Reason;
  message: string;
}

export interface StepReport {
  name: string;
  action: string;
  status: StepStatus;
  /** Why the step did not simply succeed. */
  reason?: Reason;
  message?: string;
  warnings?: string[];
  /** Something that is worth knowing, and is no cause for concern. */
  note?: string;
  objects: ObjectResult[];
}

export interface Report {
  apiVersion: 'chartsweep/v1';
  kind: 'Report';
  run: string;
  plan: string;
  namespace: string;
  event?: string;
  status: RunStatus;
  dryRun: boolean;
  startedAt: string;
  durationMs: number;
  warnings?: string[];
  /** The command that starts what a plan with no restore has stopped. */
  restoreCommand?: string;
  /** The command that reverses the run, if it has left anything to reverse. */
  undoCommand?: string;
  steps: StepReport[];
}

export function isChange({ outcome }: ObjectResult): boolean {
  return ['created', 'deleted', 'scaled', 'restored', 'patched'].includes(outcome);
}

export function isTrouble({ status }: StepReport): boolean {
  return status === 'failed' || status === 'refused';
}

/** A failure outranks a refusal, since a retry may still mend it. */
export function statusOf(steps: StepReport[]): RunStatus {
  if (steps.some(({ status }) => status === 'failed')) return 'failed';
  return steps.some(isTrouble) ? 'refused' : 'succeeded';
}

export function tally(objects: ObjectResult[]): string {
  return [...groupBy(objects, (it) => it.outcome)].map(([outcome, own]) => `${own.length} ${outcome}`).join(', ');
}

export const reportOf = (history: History, entry: RunEntry): Report | undefined =>
  unpackReport(history, entry) as Report | undefined;
