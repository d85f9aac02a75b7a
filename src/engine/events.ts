// What a run tells of itself while it goes. The log, a terminal's progress and Kubernetes Events all read this stream.

import { forTheLog } from '../backup/saving.ts';
import { refOfTarget } from '../change/builders.ts';
import type { Change, Target } from '../change/change.ts';
import { isTrouble, type StepReport } from '../change/report.ts';
import { describe } from '../kube/objects.ts';
import type { Saved } from '../state/backups.ts';
import type { Runtime } from './session.ts';
import type { Task } from './task.ts';

export type RunEvent =
  | {
      type: 'run-started';
      run: string;
      plan: string;
      namespace: string;
      event?: string;
      dryRun: boolean;
      steps: number;
    }
  | { type: 'step-started'; task: Task }
  | { type: 'conditions-hold'; task: Task; evidence: string }
  /** A batch of this many changes is about to be written. */
  | { type: 'writing'; task: Task; count: number }
  /** `uid` is that of the object as the change has left it. */
  | { type: 'changed'; task: Task; change: Change; uid: string }
  /** The step has nothing more to write, unless its look at the result shows otherwise. */
  | { type: 'verifying'; task: Task }
  /** Someone else has made an object anew, for a step that deleted it. */
  | { type: 're-created'; task: Task; target: Target }
  /** Sent before every pause. `count` is that of the objects that are awaited. */
  | { type: 'waiting'; task: Task; what: string; count?: number }
  /** An object is about to be deleted, though its backup could not be stored. */
  | { type: 'unsaved'; task: Task; backup: Extract<Saved, { deleted: unknown }> }
  | { type: 'step-finished'; report: StepReport }
  | { type: 'warning'; message: string }
  | { type: 'run-finished' };

/** The run waits for the promise only at `run-finished`. It must not throw or reject. */
export type RunListener = (event: RunEvent) => Promise<void> | undefined;

const WAITING_EVERY_MS = 5000;
/** A brief log leaves out the waits that are shorter than this. */
const WORTH_TELLING_MS = 2000;

/** Writes one run's events to the log. */
export function eventLogger({ log, isBrief }: Runtime): (event: RunEvent) => void {
  /** The level of a line that the report will repeat. */
  const repeated = (level: 'info' | 'warn' | 'error') => (isBrief ? 'debug' : level);
  let wait: { task: Task; dueAt: number; told?: string } | undefined;

  function logWait(task: Task, what: string, waitingFor?: number): void {
    const now = performance.now();
    if (wait?.task !== task) wait = { task, dueAt: now + (isBrief ? WORTH_TELLING_MS : 0) };
    if (now < wait.dueAt || (isBrief && wait.told === what)) return;
    wait = { task, dueAt: now + WAITING_EVERY_MS, told: what };
    log.info({ step: task.name, waitingFor }, `waiting for ${what}`);
  }

  function logReport(report: StepReport): void {
    const { name: step, reason, message, warnings = [] } = report;
    if (isTrouble(report)) log[repeated('error')]({ step, reason }, message);
    for (const warning of warnings) log[repeated('warn')]({ step }, warning);
  }

  return (event) => {
    switch (event.type) {
      case 'run-started': {
        const { type: _, ...fields } = event;
        return log[repeated('info')](fields, 'run started');
      }
      case 'step-started':
        wait = undefined;
        return log[repeated('info')]({ step: event.task.name, action: event.task.action }, 'step started');
      case 'conditions-hold':
        return log[repeated('info')]({ step: event.task.name }, `its conditions hold: ${event.evidence}`);
      case 'changed': {
        const { write, outcome, reason } = event.change;
        const name = describe(refOfTarget(event.change));
        return write && log[repeated('info')]({ step: event.task.name, reason }, `${outcome} ${name}`);
      }
      case 'waiting':
        return logWait(event.task, event.what, event.count);
      case 'unsaved':
        // This is the only copy, so it is logged at any level.
        return log
          .child({ step: event.task.name }, { level: 'warn' })
          .warn({ backup: forTheLog(event.backup) }, 'backup');
      case 'step-finished':
        return logReport(event.report);
      case 'warning':
        return log[repeated('warn')](event.message);
    }
  };
}
