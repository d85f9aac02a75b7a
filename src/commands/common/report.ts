// A run's report, as it is printed.
import { isChange, isTrouble, type ObjectResult, type Report, type StepReport, tally } from '../../change/report.ts';
import { LEFT_ALONE, nameEach } from '../../engine/results.ts';
import { performRun } from '../../engine/run.ts';
import type { Runtime } from '../../engine/session.ts';
import type { RunSpec, Task } from '../../engine/task.ts';
import { groupBy } from '../../kube/concurrently.ts';
import { describe } from '../../kube/objects.ts';
import { formatDuration } from '../../util/duration.ts';
import { shellLine } from '../../util/shell.ts';
import { listSome, plural, printable } from '../../util/text.ts';
import { adviceFor, leftStopped } from './advice.ts';
import { EXIT, type Flags, type Host, print } from './host.ts';

const TERMINATION_MESSAGE_BYTES = 4096;

/** Aligned columns, as kubectl prints them. */
export function table(header: string[], rows: string[][]): string {
  const lines = [header, ...rows].map((row) => row.map(printable));
  const widths = header.map((_, column) => lines.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0));
  const format = (row: string[]): string => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join('  ');
  return lines.map((row) => format(row).trimEnd()).join('\n');
}

function headline({ run, status, dryRun, durationMs, steps, undoCommand }: Report): string {
  const objects = steps.flatMap((step) => step.objects);
  const notRun = steps.filter((step) => step.status === 'not-run').length;
  const counts = [tally(objects), notRun && `${plural(notRun, 'step')} not run`].filter(Boolean).join(', ');
  const summary = counts || (status === 'succeeded' ? 'nothing to do' : '');
  const ending = `${status === 'refused' ? 'was refused' : status} in ${formatDuration(durationMs)}${summary && `: ${summary}`}.`;
  if (dryRun) return `Dry run ${ending} Nothing was changed.`;
  return `Run ${run} ${ending}${undoCommand ? ` To undo it, run: ${undoCommand}` : ''}`;
}

/** Each warning once, with all the steps that gave it. The rows of the kept objects say what was left alone. */
function warningsOf({ steps, warnings = [] }: Report): string[] {
  const ofSteps = steps.flatMap(({ name, warnings = [] }) => warnings.map((text) => ({ name, text })));
  const byText = groupBy(
    ofSteps.filter(({ text }) => !text.startsWith(LEFT_ALONE)),
    ({ text }) => text,
  );
  const lines = [...byText].map(([text, own]) => `${listSome([...new Set(own.map(({ name }) => name))])}: ${text}`);
  return [...lines, ...warnings].map((line) => `Warning: ${line}`);
}

const OPERATIONS: Record<string, string> = {
  'pre-install': 'install',
  'pre-upgrade': 'upgrade',
  'pre-delete': 'uninstall',
};

/** Joins sentences. Another program's message may have no full stop. */
function sentences(...parts: (string | undefined)[]): string {
  const given = parts.flatMap((it) => it || []);
  return given.map((it, index) => (index < given.length - 1 && !/[.?!]"?$/.test(it) ? `${it}.` : it)).join(' ');
}

/** A `fail` step's message is its author's own, so nothing is added to it. */
function causeOf({ event = '' }: Report, step: StepReport, when = ''): string {
  const operation = step.reason === 'fail' && OPERATIONS[event];
  if (operation) return `This ${operation} cannot go ahead: ${step.message}`;
  return sentences(`Step ${step.name} ${step.status}${when}: ${step.message}`, adviceFor(step));
}

/** The lines below the table. The last is enough by itself: the result, or else the cause and what to do. */
function closingLines(report: Report): string[] {
  const { steps, event, dryRun, status, restoreCommand } = report;
  const [cause, ...others] = steps.filter(isTrouble);
  const notes = [...warningsOf(report), ...steps.flatMap(({ name, note }) => (note ? `Note: ${name}: ${note}` : []))];
  const restore = restoreCommand && `What it stopped stays stopped. To start it again, run: ${restoreCommand}`;
  if (!cause) return [...notes, [headline(report), restore].filter(Boolean).join(' ')];
  const lines = [...notes, ...others.map((it) => causeOf(report, it))];
  const stopped = leftStopped(report, cause);
  // Helm 4 prints a hook's whole log as one line, so a hook that has done nothing says no more than why.
  const isUntouched = status === 'refused' && !report.undoCommand && !steps.some((it) => it.objects.some(isChange));
  if (event && !dryRun && isUntouched)
    return [...lines, sentences(stopped, causeOf(report, cause, ' before any change'))];
  return [...lines, headline(report), '', sentences(stopped, causeOf(report, cause), restore)];
}

/** Times are stored to the millisecond, and shown to the second. */
export const toSeconds = (time: string): string => time.replace(/\.\d+Z$/, 'Z');

export function rowsOf(step: StepReport): string[][] {
  const { name, status, objects, reason = '-', message = '' } = step;
  if (objects.length) return objects.map((it) => [name, describe(it), it.outcome, it.reason, it.message]);
  if (status === 'succeeded') return [[name, '-', status, '-', 'nothing to do']];
  return [[name, '-', status, reason, isTrouble(step) ? 'see below' : message]];
}

/** The same without what needed no change, and without what the step's own message says. */
export function briefRowsOf(step: StepReport): string[][] {
  const isTold = (it: ObjectResult): boolean =>
    it.outcome === 'unchanged' || it.outcome === 'absent' || Boolean(step.message?.includes(nameEach([it])));
  const objects = step.objects.filter((it) => !isTold(it));
  return objects.length > 0 || step.status === 'skipped' ? rowsOf({ ...step, objects }) : [];
}

/** A hook has no `--verbose`, so its log level stands in. */
export const isVerbose = ({ verbose, logLevel }: Partial<Flags> = {}): boolean =>
  Boolean(verbose) || logLevel === 'debug' || logLevel === 'trace';

export function renderReport(report: Report, flags?: Flags): string {
  const rows = report.steps.flatMap(isVerbose(flags) ? rowsOf : briefRowsOf);
  const summary = closingLines(report).map(printable).join('\n');
  return rows.length ? `${table(['STEP', 'OBJECT', 'OUTCOME', 'REASON', 'MESSAGE'], rows)}\n\n${summary}` : summary;
}

/** Cuts a text, between characters, to what Kubernetes keeps of a termination message. */
export function fitTerminationMessage(text: string): string {
  const bytes = Buffer.from(text);
  if (bytes.length <= TERMINATION_MESSAGE_BYTES) return text;
  const ending = '\n[cut short; the log has the whole report]';
  const kept = bytes.subarray(0, TERMINATION_MESSAGE_BYTES - ending.length);
  return new TextDecoder().decode(kept, { stream: true }) + ending;
}

/** The report with what matters most first, since its end may be cut. */
export function summarize(report: Report): string {
  const objects = report.steps.flatMap((step) => step.objects).slice(0, 200);
  const lines = objects.map((it) => `${describe(it)}: ${it.outcome} (${it.reason})`);
  return [...closingLines(report).filter(Boolean).toReversed(), ...lines].map(printable).join('\n');
}

export type Cluster = Pick<Flags, 'kubeconfig' | 'context' | 'overrides'>;

/** A command that is pasted has to reach the cluster that this one did. Who has only Helm's plugin has no `chartsweep`. */
export function commandOn({ kubeconfig, context, overrides }: Cluster, given: string[]): string {
  const words = overrides && given[0] === 'chartsweep' ? ['helm', ...given] : given;
  const [contextFlag, serverFlag] =
    words[0] === 'helm' ? ['--kube-context', '--kube-apiserver'] : ['--context', '--server'];
  const flags = Object.entries({ '--kubeconfig': kubeconfig, [contextFlag]: context, [serverFlag]: overrides?.server });
  return shellLine([...words, ...flags.flatMap(([flag, value]) => (value ? [flag, value] : []))]);
}

/** The start of a whole command, which always has `-n`, unless it has a `--kubeconfig` already. */
const COMMAND =
  /\b(?:chartsweep (?:restore|holds|forget|undo)|kubectl scale|helm get manifest)(?= (?:.*? )?-n )(?!(?:(?! && ).)* --kubeconfig )/g;

/** Markers and runs are stored in the run's own cluster, whichever one a step works in. */
const OF_STATE = /forget|undo/;

/** The engine writes the commands in a report with no knowledge of the command line. What is stored stays so. */
function forCluster(report: Report, own: Cluster, tasks: Task[]): Report {
  if (!own.kubeconfig && !own.context && !own.overrides && !tasks.some(({ kubeconfig }) => kubeconfig)) return report;
  function within<T>(part: T, ofStep: Cluster): T {
    const address = (start: string): string => commandOn(OF_STATE.test(start) ? own : ofStep, start.split(' '));
    return JSON.parse(JSON.stringify(part), (_, it) => (typeof it === 'string' ? it.replace(COMMAND, address) : it));
  }
  const steps = report.steps.map((step, index) => {
    const task = tasks[index]?.name === step.name ? tasks[index] : tasks.find(({ name }) => name === step.name);
    return within(step, task?.kubeconfig ? { kubeconfig: task.kubeconfig } : own);
  });
  return { ...within({ ...report, steps: [] }, own), steps };
}

export async function runAndReport(host: Host, flags: Flags, spec: RunSpec, runtime: Runtime): Promise<number> {
  // A step's kubeconfig that cannot be read is bad usage, and must be found before any request.
  for (const { kubeconfig } of spec.tasks) runtime.server(kubeconfig);
  const report = forCluster(await performRun(spec, runtime), flags, spec.tasks);
  host.terminationMessage(summarize(report));
  print(host, flags, report, () => renderReport(report, flags));
  return EXIT[report.status];
}
