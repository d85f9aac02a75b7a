// What the deployer settles before any step is preflighted. Argo CD and helmfile both render every revision as the first.

import { FROZEN_REVISION } from '../../helm/history.ts';
import { noRecord } from '../../helm/previous.ts';
import { findDeployer } from '../../ownership/deployer.ts';
import { Refusal } from '../../util/errors.ts';
import { createResults, passedOver, troubleOf } from '../results.ts';
import type { Session } from '../session.ts';
import { plainTask, type RunSpec, type Task } from '../task.ts';
import type { PreflightResult } from './index.ts';

const NO_RECORD = 'which leaves no Helm record. Turn on its own pruning, or give the step "selector" and "wanted"';

function skippedUnderArgoCd(task: Task): PreflightResult {
  const warning = `Skipped under Argo CD, ${task.notUnderArgoCd ?? NO_RECORD}.`;
  return {
    task,
    report: { ...passedOver(task, 'skipped', 'argocd', 'Argo CD deploys this release'), warnings: [warning] },
  };
}

const refused = (task: Task, refusal: Refusal): PreflightResult => ({
  task,
  report: createResults(task).report(troubleOf(refusal)),
  barred: true,
});

function underArgoCd(task: Task): PreflightResult[] {
  if (task.readsOwnRecords || task.notUnderArgoCd) return [skippedUnderArgoCd(task)];
  return task.when?.fromVersion ? [refused(task, noRecord('Argo CD leaves none'))] : [];
}

function frozen(job: RunSpec): PreflightResult {
  const task = plainTask('revision', job, { decide: async () => ({}) });
  const message = `Helm is upgrading, but this hook was rendered for revision 1, so prune, fromVersion, rollout and failure steps cannot work. ${FROZEN_REVISION}`;
  return refused(task, new Refusal('stale-revision', message));
}

/** The preflightResults of the steps that cannot run under this deployer. One that is none of the job's bars the whole run. */
export async function settledByDeployer(session: Session, job: RunSpec): Promise<PreflightResult[]> {
  const { namespace, event, tasks, startedBy } = job;
  if (!startedBy) return [];
  const deployer = await findDeployer(session.server().client(session.stop), namespace, startedBy.job);
  // Records from before Argo CD took the release over would be out of date, so they are not even looked for.
  if (deployer === 'argocd') return tasks.flatMap(underArgoCd);
  return deployer === 'helm' && event === 'pre-upgrade' && startedBy.revision === 1 ? [frozen(job)] : [];
}
