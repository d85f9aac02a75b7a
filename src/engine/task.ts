// A task is a step made ready to run. The commands that work from stored state make theirs with no plan.
import { createHash } from 'node:crypto';
import type { Action } from '../actions/action.ts';
import { backupRules } from '../backup/rules.ts';
import type { Context, Decision } from '../change/change.ts';
import type { Policy } from '../guards/guard.ts';
import { hasOwnRecords, type Run, recordRules, storageOf } from '../helm/storage.ts';
import { coverageOf } from '../holds/fields.ts';
import { isGoodEnding } from '../holds/standing.ts';
import type { Rule } from '../kube/access.ts';
import { ownJobRule } from '../ownership/deployer.ts';
import { type Plan, runsOn, type Step } from '../plan/plan.ts';
import { actions } from '../plan/schema.ts';
import type { When } from '../plan/when.ts';
import { applies, needsOwnRecords, rulesFor } from '../rbac/permissions.ts';
import type { HoldSpec, Scope } from '../resources/scope.ts';
import { historyRule } from '../state/history.ts';
import { markerRule, type SuccessFilter } from '../state/markers.ts';
import { parseDuration } from '../util/duration.ts';
import { type HookEvent, isDelete } from '../util/events.ts';
import { isMapping } from '../util/yaml.ts';
import { mindingAwaitedJobs } from './awaited-jobs.ts';
import { successesOfPlan } from './once-identity.ts';
import { otherStepsOf } from './other-steps.ts';
import { lookupRules, versionRules } from './when.ts';

export interface Task {
  name: string;
  action: string;
  scope: Scope;
  policy: Policy;
  decide(context: Context): Promise<Decision>;
  /** What it needs on its own API server. */
  rules: Rule[];
  /** What it needs on the run's own API server, for backups, markers and the release's earlier version. */
  stateRules: Rule[];
  kubeconfig?: string;
  timeoutMs?: number;
  continueOnError?: boolean;
  holds?: 'takes' | 'releases';
  backups?: 'required' | 'best-effort';
  when?: When;
  /** The key under which it runs once. */
  onceKey?: string;
  /** Its plan has no name, and is no copy of the chart. */
  isAnonymous?: boolean;
  /** What a `when` that cannot be decided does to it. */
  whenUndecided?: Action<unknown>['whenUndecided'];
  /** It goes by Helm's records of the run's own release. */
  readsOwnRecords?: boolean;
  /** Why Argo CD has no use for it. */
  notUnderArgoCd?: string;
}

/** All that a run does. */
export interface RunSpec {
  namespace: string;
  plan: string;
  copy?: string;
  event?: HookEvent;
  tasks: Task[];
  restoreOnFailure?: boolean;
  /** The Kubernetes Job that this run is in, and the revision that it was rendered for. */
  startedBy?: { job: string; revision?: number };
  /** The plan's own `once` markers. */
  owns?: SuccessFilter;
  /** The `once` markers that success clears. */
  forgets?: SuccessFilter;
  /** The plan releases its holds once an upgrade has gone through. */
  expectsRelease?: boolean;
  /** The plan has no step that releases holds. */
  neverReleases?: boolean;
  /** It releases holds, and the plan has a `once` step that takes some. */
  endsOnceHolds?: boolean;
}

export interface Invocation extends Run {
  job?: string;
  kedaRbac?: boolean;
  copy?: string;
  failedMigration?: string;
  application?: string;
}

/** Stored markers hold this, so it must never change for the same step. Its timeout, events and conditions are not content. */
export function onceKeyOf({ once, action, spec, allow = [], kubeconfig }: Step): string | undefined {
  if (typeof once === 'string') return `key:${once}`;
  if (!once) return undefined;
  const sorted = (_: string, value: unknown): unknown =>
    isMapping(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  // The chart fills in `chartNames` for the step's permissions.
  const own = isMapping(spec) ? { ...spec, chartNames: undefined } : spec;
  const content = JSON.stringify({ action, spec: own, allow: allow.toSorted(), kubeconfig }, sorted);
  return `sha256:${createHash('sha256').update(content).digest('hex')}`;
}

function rulesOfStep(action: Action<unknown>, spec: HoldSpec, scope: Scope): Rule[] {
  action.checkRun?.(spec, scope);
  const places = action.holds === 'releases' ? coverageOf(spec, scope) : [spec];
  return places.flatMap((place) =>
    rulesFor(
      action.needs,
      { resources: action.resources, ...place, defaultResources: !place.resources } as HoldSpec,
      scope,
    ),
  );
}

const isOwnHolder = ({ holder }: HoldSpec, { takers }: Scope): boolean =>
  !holder || takers.some((taker) => taker.holder === holder);

function taskOf(step: Step, scope: Scope, plan: Plan, job?: string): Task {
  const { spec, when, allow = [], kubeconfig, continueOnError } = step;
  const action = actions[step.action];
  if (!action) throw new Error(`${step.action} is not an action`);
  const { maxDeletes, timeout = step.timeout } = action.limits?.(spec) ?? {};
  const backups = action.backups && allow.includes('no-backup') ? 'best-effort' : action.backups;
  const savingRules = backups ? [historyRule(scope.namespace), ...backupRules(scope.namespace)] : [];
  return {
    name: step.name ?? step.action,
    action: step.action,
    scope,
    policy: { allow, maxDeletes, protectedNamespaces: plan.protectedNamespaces ?? [] },
    decide: (context) => action.decide(spec, context),
    rules: [...rulesOfStep(action, spec as HoldSpec, scope), ...lookupRules(when, scope)],
    stateRules: [
      ...savingRules.map((rule) => ({ ...rule, optional: backups !== 'required' })),
      ...(step.once ? [markerRule(scope.namespace)] : []),
      ...(step.once && hasOwnRecords(scope) ? recordRules(storageOf({}, scope)) : []),
      ...versionRules(when, scope),
      ...(job ? [ownJobRule(scope.namespace, job)] : []),
    ],
    kubeconfig,
    timeoutMs: timeout === undefined ? undefined : parseDuration(timeout),
    continueOnError,
    holds: action.holds,
    backups,
    when,
    // Skipped, it would leave stopped what the plan has stopped again.
    onceKey: action.holds === 'releases' && isOwnHolder(spec as HoldSpec, scope) ? undefined : onceKeyOf(step),
    isAnonymous: !plan.name && !scope.copy,
    whenUndecided: action.whenUndecided ?? (action.holds && 'refuse'),
    readsOwnRecords: !kubeconfig && needsOwnRecords(action.needs, spec as HoldSpec, scope),
    notUnderArgoCd:
      !kubeconfig && action.notUnderArgoCd && applies(action.notUnderArgoCd, spec as object)
        ? action.notUnderArgoCd.why
        : undefined,
  };
}

export function jobOf(plan: Plan, invocation: Invocation): RunSpec {
  const { namespace, event, release } = invocation;
  const name = plan.name ?? release ?? 'default';
  const copy = plan.name ? undefined : invocation.copy;
  const tasks = plan.steps.flatMap((step, order) => {
    if (!runsOn(step, event)) return [];
    // Another API server has RBAC of its own, and does not have the run's Job.
    const { kedaRbac, job }: Partial<Invocation> = step.kubeconfig ? {} : invocation;
    const scope = { ...invocation, ...otherStepsOf(step, plan.steps, event), kedaRbac, job, plan: name, copy, order };
    return mindingAwaitedJobs(taskOf(step, scope, plan, invocation.job), step, plan);
  });
  const owns = successesOfPlan(name, copy, plan.name || copy ? undefined : plan.steps.map(onceKeyOf));
  const forgets = isDelete(event) ? owns : undefined;
  const needsRevision = ({ action, spec, events, when }: Step): boolean =>
    Boolean(when?.fromVersion) ||
    events?.includes('rollout') ||
    needsOwnRecords(actions[action]?.needs ?? [], spec as HoldSpec, invocation);
  const revision = invocation.job && plan.steps.some(needsRevision) ? invocation.revision : undefined;
  const startedBy = invocation.job ? { job: invocation.job, revision } : undefined;
  const stepsThat = (role: Task['holds']): Step[] => plan.steps.filter(({ action }) => actions[action]?.holds === role);
  const expectsRelease = stepsThat('releases').some(({ events }) => events?.some(isGoodEnding));
  const endsOnceHolds = tasks.some(({ holds }) => holds === 'releases') && stepsThat('takes').some(({ once }) => once);
  return {
    expectsRelease,
    neverReleases: stepsThat('releases').length === 0,
    endsOnceHolds,
    namespace,
    plan: name,
    copy,
    event,
    tasks,
    restoreOnFailure: plan.restoreOnFailure ?? true,
    owns,
    forgets,
    startedBy,
  };
}

/** What a run needs besides its tasks' rules. It can do without either. */
export function runRules({ namespace, forgets }: RunSpec): Rule[] {
  return [historyRule(namespace), ...(forgets ? [markerRule(namespace)] : [])].map((rule) => ({
    ...rule,
    optional: true,
  }));
}

/** Every rule that a job needs on the run's own API server. */
export function rulesOf(job: RunSpec): Rule[] {
  return [
    ...job.tasks.flatMap(({ kubeconfig, rules, stateRules }) => [...(kubeconfig ? [] : rules), ...stateRules]),
    ...runRules(job),
    ...(job.endsOnceHolds ? [markerRule(job.namespace)] : []),
    ...(job.startedBy ? [ownJobRule(job.namespace, job.startedBy.job)] : []),
  ];
}

/** A task that is no plan's step. */
export function plainTask(
  name: string,
  { namespace, plan }: Pick<RunSpec, 'namespace' | 'plan'>,
  rest: Pick<Task, 'decide'> & Partial<Task>,
): Task {
  const scope = { namespace, plan, order: 0, takers: [] };
  return {
    name,
    action: name,
    scope,
    policy: { allow: [], protectedNamespaces: [] },
    rules: [],
    stateRules: [],
    ...rest,
  };
}
