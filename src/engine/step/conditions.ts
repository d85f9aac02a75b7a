import type { StepReport } from '../../change/report.ts';
import type { Client, Reader } from '../../kube/client.ts';
import type { Results } from '../results.ts';
import type { Session } from '../session.ts';
import type { Task } from '../task.ts';
import { judgeWhen } from '../when.ts';

/** The report of a step whose `when` does not hold. A preflight gives its own view of the cluster as `reader`. */
export async function skippedByWhen(
  { session, task, client, results }: { session: Session; task: Task; client: Client; results: Results },
  reader: Reader = client,
): Promise<StepReport | undefined> {
  if (!task.when) return undefined;
  const home = task.kubeconfig ? session.server().client(client.signal) : reader;
  const { holds, evidence, warnings } = await judgeWhen(task.when, task.scope, { reader, home }, task.whenUndecided);
  results.warn(warnings);
  if (!holds) return { ...results.report(), status: 'skipped', reason: 'when', message: evidence };
  session.log.info({ step: task.name }, `its conditions hold: ${evidence}`);
  return undefined;
}
