// The commands that take a plan: run, validate and rbac.
import { dump } from 'js-yaml';
import { runJob } from '../engine/run.ts';
import type { Runtime } from '../engine/session.ts';
import { type Invocation, jobOf, type RunSpec, rulesOf } from '../engine/task.ts';
import type { UNWATCHED } from '../failure-watcher/gate.ts';
import { gateRules, syncFailRules, type Watcher } from '../failure-watcher/permissions.ts';
import { MAX_RENDERED_BYTES } from '../helm/rendered.ts';
import { findConnection } from '../kube/kubeconfig.ts';
import { rbacObjects } from '../rbac/objects.ts';
import { messageOf, UsageError } from '../util/errors.ts';
import { isRollback } from '../util/events.ts';
import { plural, printable, printableLines } from '../util/text.ts';
import { checkFile } from './check-file.ts';
import { connect } from './connect.ts';
import { forCluster } from './for-cluster.ts';
import { hookJob } from './hook-job.ts';
import { EXIT, type Flags, type Host, print } from './host.ts';
import { loadPlan, readInput } from './plan-input.ts';
import { renderReport, summarize } from './report-text.ts';

export type PlanFlags = Flags &
  Omit<Invocation, 'namespace'> & { watcher?: string; unwatched?: keyof typeof UNWATCHED };

export function invocationOf(flags: PlanFlags, namespace: string): Invocation {
  const { event, release, revision, job, copy, hook, kedaRbac, optionalNamespaces } = flags;
  const { storageNamespace, storageDriver, olderRevisions } = flags;
  const records = { storageNamespace, storageDriver, olderRevisions };
  return { namespace, event, release, revision, job, copy, hook, kedaRbac, optionalNamespaces, ...records };
}

export function watcherOf(flags: PlanFlags, namespace: string): Watcher | undefined {
  const { watcher: name, release, revision, storageNamespace = namespace, storageDriver: driver } = flags;
  return name && release && revision ? { name, namespace, release, revision, storageNamespace, driver } : undefined;
}

export async function runAndReport(host: Host, flags: Flags, job: RunSpec, runtime: Runtime): Promise<number> {
  // A step's kubeconfig that cannot be read is bad usage, and must be found before any request.
  for (const { kubeconfig } of job.tasks) runtime.server(kubeconfig);
  const report = forCluster(await runJob(job, runtime), flags, job.tasks);
  host.terminationMessage(summarize(report));
  print(host, flags, report, () => renderReport(report));
  return EXIT[report.status];
}

async function runPlan(host: Host, flags: PlanFlags, path?: string): Promise<number> {
  const plan = await loadPlan(host, path, flags.event);
  const connected = connect(host, flags);
  const watcher = watcherOf(flags, connected.namespace) ?? flags.unwatched;
  const job = await hookJob(plan, invocationOf(flags, connected.namespace), { ...flags, watcher }, connected);
  return await runAndReport(host, flags, job, connected);
}

/** Of the chart's Jobs on a rollback event, only hooks have a revision. */
const isRollbackHook = (host: Host, { event, hook, revision }: PlanFlags): boolean =>
  isRollback(event) && Boolean(hook || (revision && host.env.KUBERNETES_SERVICE_HOST));

export async function run(host: Host, flags: PlanFlags, path?: string): Promise<number> {
  if (!isRollbackHook(host, flags)) return runPlan(host, flags, path);
  // A failed rollback hook would leave the release pending, which blocks every later upgrade.
  try {
    await runPlan(host, flags, path);
    return EXIT.succeeded;
  } catch (error) {
    // Its plan is stored with its revision, so nobody can correct it.
    const text = printableLines(`Nothing was done, and the rollback goes on.\n${messageOf(error)}`);
    host.err.write(`${text}\n`);
    host.terminationMessage(text);
    return EXIT.succeeded;
  }
}

export async function validate(host: Host, flags: PlanFlags, path?: string): Promise<number> {
  const { bytes, source } = await readInput(host, path, MAX_RENDERED_BYTES);
  const { form, plans, warnings } = checkFile(bytes, source, flags);
  const steps = plans
    .flatMap((plan) => plan.steps)
    .map(({ name, action, events }) => ({ name: name ?? action, action, events: events ?? [] }));
  const subject = { plan: 'The plan is', values: 'The values are', rendered: 'The rendered Jobs are' }[form];
  const count = plural(steps.length, 'step') + (plans.length > 1 ? ` in ${plans.length} plans` : '');
  const lines = [...warnings.map((warning) => `Warning: ${printable(warning)}`), `${subject} valid: ${count}.`];
  const json = { kind: 'Validation', valid: true, steps, ...(warnings.length > 0 && { warnings }) };
  print(host, flags, json, () => lines.join('\n'));
  return EXIT.succeeded;
}

/** `rbac` needs no cluster, but follows the kubeconfig's namespace if there is one. */
function defaultNamespace(host: Host, flags: Flags): string {
  try {
    return findConnection(flags, host.env).namespace;
  } catch (error) {
    if (flags.kubeconfig || flags.context || !(error instanceof UsageError)) throw error;
    return 'default';
  }
}

export async function rbac(host: Host, flags: PlanFlags & { serviceAccount: string }, path?: string): Promise<number> {
  const plan = await loadPlan(host, path, flags.event);
  const namespace = flags.namespace ?? defaultNamespace(host, flags);
  // With no event, the account serves the plan on whichever event it is later run.
  const events = flags.event ? [flags.event] : [undefined, ...new Set(plan.steps.flatMap((step) => step.events ?? []))];
  const rules = events.flatMap((event) => rulesOf(jobOf(plan, { ...invocationOf(flags, namespace), event })));
  const watcher = watcherOf(flags, namespace);
  if (watcher) rules.push(...gateRules(watcher));
  if (flags.event === 'failure' && flags.job) rules.push(...syncFailRules(namespace));
  const items = rbacObjects(rules, { name: flags.serviceAccount, namespace });
  const asYaml = (): string =>
    items
      .map((item) => dump(item, { noRefs: true }))
      .join('---\n')
      .trimEnd();
  print(host, flags, { apiVersion: 'v1', kind: 'List', items }, asYaml);
  return EXIT.succeeded;
}
