// Checks before any write that the run's account may do all that its steps need.

import { type Access, accessesOf, describeAccess, findDenied, type Rule } from '../../kube/access.ts';
import { sleep } from '../../kube/api.ts';
import { findBuiltIn } from '../../kube/built-in.ts';
import type { Client } from '../../kube/client.ts';
import { groupBy } from '../../kube/concurrently.ts';
import { RBAC_HINT } from '../../rbac/permissions.ts';
import { Refusal } from '../../util/errors.ts';
import { listSome } from '../../util/text.ts';
import type { Runtime } from '../session.ts';
import { type RunSpec, runRules, type Task } from '../task.ts';

interface Permissions {
  /** Why each task may not run. */
  obstacles: Map<Task, Refusal>;
  /** What the run can do without, and has to. */
  missing: Access[];
}

/** An access, and the task that needs it. */
type Wanted = Access & { task?: Task };

/** In a pod, RBAC that was applied with the Job may take this long to work. */
const LATE_RBAC_MS = 15_000;

/** A type that is not installed needs no permission, and discovery has the last word on scope. */
async function accessesFor(client: Client, rules: Rule[], task?: Task): Promise<Wanted[]> {
  const accesses: Access[][] = [];
  for (const rule of rules) {
    const type = await client.type(rule.resource);
    if (type) accesses.push(accessesOf(type.namespaced ? rule : { ...rule, namespace: undefined }));
  }
  return accesses.flat().map((access) => ({ ...access, task }));
}

const isRequired = ({ optional }: Rule | Access): boolean => !optional;

async function deniedOf(runtime: Runtime, client: Client, wanted: Wanted[]): Promise<Wanted[]> {
  const giveUpAt = performance.now() + (runtime.inPod ? LATE_RBAC_MS : 0);
  let open = await findDenied(client, wanted);
  const awaited = open.find(isRequired);
  if (awaited && runtime.inPod)
    runtime.log[runtime.isBrief ? 'debug' : 'info'](`waiting for permission to ${describeAccess(awaited)}`);
  try {
    while (open.some(isRequired) && performance.now() < giveUpAt) {
      await sleep(1000, runtime.stop);
      open = await findDenied(client, open);
    }
  } catch (error) {
    // What is missing is a better thing to report than the deadline.
    if (!runtime.stop.aborted) throw error;
  }
  return open;
}

const IN_A_JOB = ` Grant that to the Job's account, or in a chart set "rbac.create" to true.`;

function refusalFor(denied: Access[], isOwnJob = false): Refusal {
  const custom = denied.some(({ namespace, resource }) => !namespace && !findBuiltIn(resource));
  const more = custom ? ' For a cluster-scoped custom resource, add "clusterScoped: true" to the step.' : '';
  // This is a hook's last line, where a long list would bury the advice.
  const accesses = listSome([...new Set(denied.map(describeAccess))], isOwnJob ? 3 : 8);
  return new Refusal('forbidden', `Missing permission to ${accesses}.`, {
    hint: RBAC_HINT + (isOwnJob ? IN_A_JOB : '') + more,
  });
}

/** Checks what the run needs on its own API server. An action does without its optional rules by itself. */
export async function checkPermissions(runtime: Runtime, runSpec: RunSpec): Promise<Permissions> {
  const obstacles = new Map<Task, Refusal>();
  if (runtime.ahead) return { obstacles, missing: [] };
  const client = runtime.server().client(runtime.stop);
  const wanted = [await accessesFor(client, runRules(runSpec))];
  for (const task of runSpec.tasks) {
    try {
      const rules = [...(task.kubeconfig ? [] : task.rules.filter(isRequired)), ...task.stateRules];
      wanted.push(await accessesFor(client, rules, task));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      obstacles.set(task, error);
    }
  }
  const denied = await deniedOf(runtime, client, wanted.flat());
  for (const [task, own] of groupBy(denied.filter(isRequired), (it) => it.task))
    if (task) obstacles.set(task, refusalFor(own, runtime.inPod));
  return { obstacles, missing: denied.filter(({ optional }) => optional) };
}

/** Throws unless a step with its own kubeconfig may do its work there. */
export async function checkSecondServer(runtime: Runtime, { kubeconfig, rules }: Task): Promise<void> {
  if (!kubeconfig) return;
  const client = runtime.server(kubeconfig).client(runtime.stop);
  const denied = await deniedOf(runtime, client, await accessesFor(client, rules.filter(isRequired)));
  if (denied.length > 0) throw refusalFor(denied);
}
