import type { StepReport } from '../change/report.ts';
import { RELEASING } from '../holds/holders.ts';
import { scopeAfter } from '../holds/migration.ts';
import { type Releasing, releaseIn } from '../holds/restore.ts';
import { plainTask, type RunSpec, type Task } from './task.ts';

export function releaseTask(name: string, runSpec: Pick<RunSpec, 'namespace' | 'plan'>, releasing: Releasing): Task {
  const { kubeconfig, rules = [] } = releasing;
  const decide: Task['decide'] = (context) => releaseIn(releasing, context);
  return plainTask(name, runSpec, { action: RELEASING, holds: 'releases', kubeconfig, rules, decide });
}

/** A step that releases holds has to know how the steps before it went. It is the same task if all have passed. */
export function taskAfter(task: Task, reports: StepReport[]): Task {
  const scope = task.holds === 'releases' ? scopeAfter(task.scope, reports) : task.scope;
  return scope === task.scope ? task : { ...task, scope };
}
