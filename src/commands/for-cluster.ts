// The commands in a report are made with no knowledge of the command line. Pasted, they must reach the same cluster.
import type { Report } from '../change/report.ts';
import type { Task } from '../engine/task.ts';
import { shellCommand } from '../util/shell.ts';
import type { Flags } from './host.ts';

type Cluster = Pick<Flags, 'kubeconfig' | 'context'>;

/** The start of a whole command, which always has `-n`, unless it has a `--kubeconfig` already. */
const COMMAND =
  /\b(?:chartsweep (?:restore|holds|forget|undo)|kubectl scale|helm get manifest)(?= (?:.*? )?-n )(?!(?:(?! && ).)* --kubeconfig )/g;

/** Markers and runs are stored in the run's own cluster, whichever one a step works in. */
const OF_STATE = /forget|undo/;

function addressed(text: string, own: Cluster, ofStep = own): string {
  return text.replace(COMMAND, (program) => {
    const { kubeconfig, context } = OF_STATE.test(program) ? own : ofStep;
    const contextFlag = program.startsWith('helm') ? '--kube-context' : '--context';
    return shellCommand(program, [], { '--kubeconfig': kubeconfig, [contextFlag]: context });
  });
}

/** The report as it is printed. What is stored has no path from the command line. */
export function forCluster(report: Report, own: Cluster, tasks: Task[] = []): Report {
  if (!own.kubeconfig && !own.context && !tasks.some(({ kubeconfig }) => kubeconfig)) return report;
  const within = <T>(part: T, ofStep?: Cluster): T =>
    JSON.parse(JSON.stringify(part), (_, value) => (typeof value === 'string' ? addressed(value, own, ofStep) : value));
  const steps = report.steps.map((step, index) => {
    const task = tasks[index]?.name === step.name ? tasks[index] : tasks.find(({ name }) => name === step.name);
    return within(step, task?.kubeconfig ? { kubeconfig: task.kubeconfig } : undefined);
  });
  return { ...within({ ...report, steps: [] }), steps };
}
