// A task is a step made ready to run. The commands that work from stored state make theirs with no plan.

import type { Action } from '../actions/action.ts';
import { backupRules } from '../backup/journal.ts';
import type { Context, Decision } from '../change/change.ts';
import type { StepReport } from '../change/report.ts';
import type { Policy } from '../guards/guard.ts';
import { hasOwnRecords, type Run, recordRules, storageOf } from '../helm/storage.ts';
import { isGoodEnding, RELEASING } from '../holds/holders.ts';
import { findUnfinished, scopeAfter, waitsForJobs } from '../holds/migration.ts';
import { type Releasing, releaseIn } from '../holds/restore.ts';
import { coverageOf } from '../holds/steps.ts';
import type { Rule } from '../kube/access.ts';
import { ownJobRule } from '../ownership/deployer.ts';
import { type Plan, runsOn, type Step } from '../plan/plan.ts';
import { actions, LOOKUP_PERMISSIONS, type When } from '../plan/schema.ts';
import { applies, needsOwnRecords, rulesFor } from '../rbac/permissions.ts';
import type { HoldSpec, Scope } from '../resources/scope.ts';
import { historyRule } from '../state/history.ts';
import { markerRule, type SuccessFilter } from '../state/markers.ts';
import { digestOf } from '../util/digest.ts';
import { parseDuration } from '../util/duration.ts';
import { type HookEvent, isDelete } from '../util/events.ts';
import { isMapping } from '../util/yaml.ts';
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
  /** It runs whatever else has failed, and the watcher tries it again. */
  repairs?: boolean;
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

/** What the command line says of a run. */
export type Invocation = Run &
  Pick<Scope, 'job' | 'kedaRbac' | 'copy' | 'failedMigration' | 'application' | 'settledNamespaces'>;

/** Stored markers hold this, so it must never change for the same step. Its timeout, events and conditions are not content. */
export function onceKeyOf({ once, action, spec, allow = [], kubeconfig }: Step): string | undefined {
  if (typeof once === 'string') return `key:${once}`;
  if (!once) return undefined;
  // The chart fills in `chartNames` for the step's permissions.
  const own = isMapping(spec) ? { ...spec, chartNames: undefined } : spec;
  return `sha256:${digestOf({ action, spec: own, allow: allow.toSorted(), kubeconfig })}`;
}

const holdSpecOf = ({ spec }: Step): HoldSpec => spec as HoldSpec;

const stepsThat = (role: Task['holds'], steps: Step[]): Step[] =>
  steps.filter(({ action }) => actions[action]?.holds === role);

const deletes = ({ action, spec }: Step): boolean => 'maxDeletes' in (actions[action]?.limits?.(spec) ?? {});

/** What a step has to know of its plan's other steps. */
function otherStepsOf(step: Step, steps: Step[], event?: HookEvent) {
  const onItsServer = steps.filter(({ kubeconfig }) => kubeconfig === step.kubeconfig);
  const conditionsOf = ({ when, once }: Step): string => JSON.stringify([when, once]);
  const runsWithIt = (other: Step): boolean =>
    runsOn(other, event) && (!(other.when || other.once) || conditionsOf(other) === conditionsOf(step));
  const runsIfAllGoesWell = ({ events = [] }: Step): boolean =>
    !event || events.some(isGoodEnding) || events.includes(event);
  const takers = stepsThat('takes', onItsServer);
  const laterDeletions = steps.slice(steps.indexOf(step) + 1).filter((it) => runsOn(it, event) && deletes(it));
  return {
    takers: takers.map(holdSpecOf),
    stoppedToo: takers.filter(runsWithIt).map(holdSpecOf),
    deletedLater: laterDeletions.flatMap((it) => holdSpecOf(it).resources ?? '*'),
    restores: stepsThat('releases', onItsServer).filter(runsIfAllGoesWell).map(holdSpecOf),
  };
}

function rulesOfStep({ permissions, holds, resources }: Action<unknown>, spec: HoldSpec, scope: Scope): Rule[] {
  const places = holds === 'releases' ? coverageOf(spec, scope) : [spec];
  const withDefaults = places.map((place) => ({ resources, ...place, defaultResources: !place.resources }));
  return withDefaults.flatMap((place) => rulesFor(permissions, place, scope));
}

/** On `failure`, a restore first looks at the Jobs that the plan waits for. The chart's RBAC picks the same steps. */
function checkingAwaitedJobs(task: Task, step: Step, { steps }: Plan): Task {
  // A step that puts deleted objects back starts them only if the plan's restores would.
  const restores = task.holds
    ? [step]
    : stepsThat('releases', steps).filter((it) => runsOn(it, 'failure') && !it.kubeconfig);
  if (task.scope.event !== 'failure' || !task.repairs || task.kubeconfig || restores.length === 0) return task;
  if (restores.some(({ spec }) => (spec as { always?: boolean }).always))
    return { ...task, decide: (context) => task.decide({ ...context, failedMigration: undefined }) };
  const waits = waitsForJobs(steps.filter((step) => !step.kubeconfig && runsOn(step, undefined)));
  return {
    ...task,
    rules: [...task.rules, ...waits.flatMap((wait) => rulesFor(LOOKUP_PERMISSIONS, wait, task.scope))],
    async decide(context) {
      // The watcher gives another event once the release is deployed again.
      if (waits.length === 0 || context.failedMigration || context.event !== 'failure') return task.decide(context);
      return task.decide({ ...context, failedMigration: await findUnfinished(context, waits) });
    },
  };
}

function taskOf(step: Step, scope: Scope, plan: Plan, job?: string): Task {
  const { allow = [], kubeconfig, continueOnError } = step;
  const [action, spec] = [actions[step.action], holdSpecOf(step)];
  if (!action) throw new Error(`${step.action} is not an action`);
  action.checkRun?.(spec, scope);
  const { holds, notUnderArgoCd } = action;
  const isFollowUp = action.followsUp && action.extraEvents?.events.some((it) => it === scope.event);
  const { when, once } = isFollowUp ? { when: undefined, once: undefined } : step;
  const { maxDeletes, timeout = step.timeout } = action.limits?.(spec) ?? {};
  const backups = action.backups && allow.includes('no-backup') ? 'best-effort' : action.backups;
  const savingRules = backups ? [historyRule(scope.namespace), ...backupRules(scope.namespace)] : [];
  const isOwnHolder = !spec.holder || scope.takers.some(({ holder }) => holder === spec.holder);
  return {
    name: step.name ?? step.action,
    action: step.action,
    scope,
    policy: { allow, maxDeletes, protectedNamespaces: plan.protectedNamespaces ?? [] },
    decide: (context) => action.decide(spec, context),
    rules: [...rulesOfStep(action, spec, scope), ...lookupRules(when, scope)],
    stateRules: [
      ...savingRules.map((rule) => ({ ...rule, optional: backups !== 'required' })),
      ...(once ? [markerRule(scope.namespace)] : []),
      ...(once && hasOwnRecords(scope) ? recordRules(storageOf({}, scope)) : []),
      ...versionRules(when, scope),
      ...(job ? [ownJobRule(scope.namespace, job)] : []),
    ],
    kubeconfig,
    timeoutMs: timeout === undefined ? undefined : parseDuration(timeout),
    continueOnError,
    holds,
    repairs: holds === 'releases' || isFollowUp,
    backups,
    when,
    // A restore that was skipped would leave stopped what the plan has stopped again.
    onceKey: !once || (holds === 'releases' && isOwnHolder) ? undefined : onceKeyOf(step),
    isAnonymous: !plan.name && !scope.copy,
    whenUndecided: action.whenUndecided ?? (holds && 'refuse'),
    readsOwnRecords: !kubeconfig && needsOwnRecords(action.permissions, spec, scope),
    notUnderArgoCd: !kubeconfig && notUnderArgoCd && applies(notUnderArgoCd, spec) ? notUnderArgoCd.why : undefined,
  };
}

/** The run that a plan makes on an invocation's event. */
export function runSpecOf(plan: Plan, invocation: Invocation): RunSpec {
  const { namespace, event, release, job } = invocation;
  const name = plan.name ?? release ?? 'default';
  const copy = plan.name ? undefined : invocation.copy;
  const tasks = plan.steps.flatMap((step, order) => {
    if (!runsOn(step, event)) return [];
    // Another API server has RBAC of its own, and does not have the run's Job.
    const elsewhere = step.kubeconfig ? { kedaRbac: undefined, job: undefined } : {};
    const scope = { ...invocation, ...otherStepsOf(step, plan.steps, event), ...elsewhere, plan: name, copy, order };
    return checkingAwaitedJobs(taskOf(step, scope, plan, job), step, plan);
  });
  // A plan with no name and no copy is known by its steps' keys.
  const keys = plan.name || copy ? undefined : plan.steps.map(onceKeyOf);
  const owns: SuccessFilter = (marker, success) =>
    marker.plan === name && (keys ? keys.includes(success.key) : !copy || !success.copy || success.copy === copy);
  const needsRevision = (step: Step): unknown =>
    step.when?.fromVersion ||
    step.events?.includes('rollout') ||
    needsOwnRecords(actions[step.action]?.permissions ?? [], holdSpecOf(step), invocation);
  const [takers, restores] = [stepsThat('takes', plan.steps), stepsThat('releases', plan.steps)];
  return {
    namespace,
    plan: name,
    copy,
    event,
    tasks,
    restoreOnFailure: plan.restoreOnFailure ?? true,
    startedBy: job ? { job, revision: plan.steps.some(needsRevision) ? invocation.revision : undefined } : undefined,
    owns,
    forgets: isDelete(event) ? owns : undefined,
    expectsRelease: restores.some(({ events }) => events?.some(isGoodEnding)),
    neverReleases: restores.length === 0,
    endsOnceHolds: tasks.some(({ holds }) => holds === 'releases') && takers.some(({ once }) => once),
  };
}

/** What a run needs besides its tasks' rules. It can do without either. */
export function runRules({ namespace, forgets }: RunSpec): Rule[] {
  const rules = [historyRule(namespace), ...(forgets ? [markerRule(namespace)] : [])];
  return rules.map((rule) => ({ ...rule, optional: true }));
}

/** Every rule that a run needs on the run's own API server. */
export function rulesOf(runSpec: RunSpec): Rule[] {
  return [
    ...runSpec.tasks.flatMap(({ kubeconfig, rules, stateRules }) => [...(kubeconfig ? [] : rules), ...stateRules]),
    ...runRules(runSpec),
    ...(runSpec.endsOnceHolds ? [markerRule(runSpec.namespace)] : []),
    ...(runSpec.startedBy ? [ownJobRule(runSpec.namespace, runSpec.startedBy.job)] : []),
  ];
}

/** A task that is no plan's step. */
export function plainTask(
  name: string,
  { namespace, plan }: Pick<RunSpec, 'namespace' | 'plan'>,
  rest: Pick<Task, 'decide'> & Partial<Task>,
): Task {
  const scope = { namespace, plan, order: 0, takers: [] };
  const policy = { allow: [], protectedNamespaces: [] };
  return { name, action: name, scope, policy, rules: [], stateRules: [], ...rest };
}

export function releaseTask(name: string, runSpec: Pick<RunSpec, 'namespace' | 'plan'>, releasing: Releasing): Task {
  const { kubeconfig, rules = [] } = releasing;
  const decide: Task['decide'] = (context) => releaseIn(releasing, context);
  return plainTask(name, runSpec, { action: RELEASING, holds: 'releases', repairs: true, kubeconfig, rules, decide });
}

/** A step that releases holds has to know how the steps before it went. It is the same task if all have passed. */
export function taskAfter(task: Task, reports: StepReport[]): Task {
  const scope = task.holds === 'releases' ? scopeAfter(task.scope, reports) : task.scope;
  return scope === task.scope ? task : { ...task, scope };
}
