// Tasks that release holds with no plan to go by: after a failure, and for the `restore` and `undo` commands.
import { kedaRule } from '../actions/scaling/keda.ts';
import { FEW, type Reach, release } from '../actions/scaling/release.ts';
import { scaleRule } from '../actions/scaling/scale-down.ts';
import type { Rule } from '../kube/access.ts';
import { groupBy } from '../kube/concurrently.ts';
import { claimsOn, type Ledger, ledgerRule } from '../state/holds.ts';
import { type Job, plainTask, type Task } from './task.ts';

export interface Releasing {
  namespaces: string[];
  matches: Reach['matches'];
  wait: boolean;
  kubeconfig?: string;
  rules?: Rule[];
}

export function releaseTask(
  name: string,
  job: Pick<Job, 'namespace' | 'plan'>,
  { namespaces, matches, wait, kubeconfig, rules = [] }: Releasing,
): Task {
  return plainTask(name, job, {
    action: 'restore',
    kubeconfig,
    rules,
    runsRegardless: true,
    async decide(context) {
      const reaches: Reach[] = [];
      for (const namespace of namespaces) {
        for (const ledger of await context.ledgers.read(namespace)) reaches.push({ ledger, matches });
      }
      return release(context, reaches, wait && !context.ending);
    },
  });
}

/** The namespaces and permissions for releasing the matching claims in these ledgers. */
export function reachOf(
  ledgers: Ledger[],
  matches: Reach['matches'],
): Pick<Releasing, 'namespaces' | 'matches' | 'rules'> {
  const reach = ledgers.flatMap(({ namespace, content }) => {
    const holds = content.holds.filter((hold) => claimsOn(hold).some((claim) => matches(hold, claim)));
    if (holds.length === 0) return [];
    const rules = [...groupBy(holds, ({ resource }) => resource)].flatMap(([resource, own]): Rule[] => {
      const names = own.map(({ name }) => name);
      const read: Rule =
        own.length > FEW ? { resource, verbs: ['list'], namespace } : { resource, verbs: ['get'], namespace, names };
      return [read, scaleRule(resource, namespace, names)];
    });
    return {
      namespace,
      rules: [...rules, ledgerRule(namespace), ...(holds.some(({ keda }) => keda) ? [kedaRule(namespace)] : [])],
    };
  });
  return {
    matches,
    namespaces: reach.map(({ namespace }) => namespace),
    rules: reach.flatMap(({ rules }) => rules),
  };
}
