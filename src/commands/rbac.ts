// `rbac` prints the ServiceAccount and the least RBAC that a plan needs.
import { dump } from 'js-yaml';
import { rulesOf, runSpecOf } from '../engine/task.ts';
import { gateRules, syncFailRules } from '../failure-watcher/permissions.ts';
import { findConnection } from '../kube/kubeconfig.ts';
import { rbacObjects } from '../rbac/objects.ts';
import { UsageError } from '../util/errors.ts';
import { EXIT, type Flags, type Host, print } from './common/host.ts';
import { loadPlan } from './common/input.ts';
import { invocationOf, type PlanFlags, watcherOf } from './common/options.ts';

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
  const rules = events.flatMap((event) => rulesOf(runSpecOf(plan, { ...invocationOf(flags, namespace), event })));
  const watcher = watcherOf(flags, namespace);
  if (watcher) rules.push(...gateRules(watcher));
  if (flags.event === 'failure' && flags.job) rules.push(...syncFailRules(namespace));
  const items = rbacObjects(rules, { name: flags.serviceAccount, namespace });
  const documents = items.map((item) => dump(item, { noRefs: true }));
  print(host, flags, { apiVersion: 'v1', kind: 'List', items }, () => documents.join('---\n').trimEnd());
  return EXIT.succeeded;
}
