import { type Access, accessesOf, describeAccess, findDenied, type Rule } from '../../kube/access.ts';
import { sleep } from '../../kube/api.ts';
import { findBuiltIn } from '../../kube/built-in.ts';
import type { Client } from '../../kube/client.ts';
import { groupBy } from '../../kube/concurrently.ts';
import { Refusal } from '../../util/errors.ts';
import { listSome } from '../../util/text.ts';
import type { Runtime, Session } from '../session.ts';
import { type RunSpec, runRules, type Task } from '../task.ts';

export interface Permissions {
  /** Why each task may not run. */
  obstacles: Map<Task, unknown>;
  /** What the run can do without, and has to. */
  missing: Access[];
}

interface Wanted {
  task?: Task;
  access: Access;
}

const LATE_RBAC_MS = 15_000;

/** A type that is not installed needs no permission, and discovery has the last word on scope. */
async function accessesFor(client: Client, rules: Rule[]): Promise<Access[]> {
  let accesses: Access[] = [];
  for (const rule of rules) {
    const type = await client.type(rule.resource);
    if (type) accesses = accesses.concat(accessesOf(type.namespaced ? rule : { ...rule, namespace: undefined }));
  }
  return accesses;
}

const isRequired = ({ access }: Wanted): boolean => !access.optional;

async function deniedOf(session: Runtime, client: Client, needs: Wanted[]): Promise<Wanted[]> {
  const giveUpAt = performance.now() + (session.inPod ? LATE_RBAC_MS : 0);
  for (let open = needs; ; ) {
    const denied = new Set(
      await findDenied(
        client,
        open.map(({ access }) => access),
      ),
    );
    open = open.filter(({ access }) => denied.has(access));
    const awaited = open.find(isRequired);
    if (!awaited || performance.now() >= giveUpAt) return open;
    session.log.info(`waiting for permission to ${describeAccess(awaited.access)}`);
    // What is missing is a better thing to report than the deadline.
    if (await sleep(1000, session.stop).catch(() => true)) return open;
  }
}

/** An action does without its optional needs by itself. */
const ownRules = ({ rules }: Task): Rule[] => rules.filter(({ optional }) => !optional);

function refusalFor(needs: Wanted[]): Refusal {
  const accesses = [...new Set(needs.map(({ access }) => describeAccess(access)))];
  const custom = needs.some(({ access }) => !access.namespace && !findBuiltIn(access.resource));
  const hint = custom ? ' For a cluster-scoped custom resource, add "clusterScoped: true" to the step.' : '';
  return new Refusal(
    'forbidden',
    `Missing permission to ${listSome(accesses, 8)}. "chartsweep rbac" prints all that the plan needs.${hint}`,
  );
}

/** Checks what the run needs on its own API server. */
export async function checkPermissions(session: Runtime, job: RunSpec): Promise<Permissions> {
  if (session.ahead) return { obstacles: new Map(), missing: [] };
  const client = session.server().client(session.stop);
  const obstacles = new Map<Task, unknown>();
  const needs: Wanted[] = (await accessesFor(client, runRules(job))).map((access) => ({ access }));
  for (const task of job.tasks) {
    try {
      const rules = [...(task.kubeconfig ? [] : ownRules(task)), ...task.stateRules];
      for (const access of await accessesFor(client, rules)) needs.push({ task, access });
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      obstacles.set(task, error);
    }
  }
  const denied = await deniedOf(session, client, needs);
  for (const [task, own] of groupBy(denied.filter(isRequired), (need) => need.task)) {
    if (task) obstacles.set(task, refusalFor(own));
  }
  return { obstacles, missing: denied.filter((need) => !isRequired(need)).map(({ access }) => access) };
}

/** Throws unless a step with its own kubeconfig may do its work there. */
export async function checkSecondServer(session: Session, task: Task): Promise<void> {
  if (!task.kubeconfig) return;
  const client = session.server(task.kubeconfig).client(session.stop);
  const needs = (await accessesFor(client, ownRules(task))).map((access) => ({ access }));
  const denied = await deniedOf(session, client, needs);
  if (denied.length > 0) throw refusalFor(denied);
}
