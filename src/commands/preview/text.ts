import { isChange, isTrouble, type RunStatus, statusOf, tally } from '../../change/report.ts';
import { groupBy } from '../../kube/concurrently.ts';
import { describe } from '../../kube/objects.ts';
import { plural, printable } from '../../util/text.ts';
import type { Paint, Style } from '../common/host.ts';
import { briefRowsOf, rowsOf, table } from '../common/report.ts';
import type { ForeseenRun, Operation } from './hooks.ts';
import type { Preview } from './index.ts';

const LATER: Partial<Record<Operation, string>> = {
  rollback: 'On a later rollback to this revision',
  uninstall: 'On a later uninstall',
  manual: 'When started by hand, on the cluster as it is now',
};

const VERDICTS = { succeeded: 'would pass', refused: 'would be refused', failed: 'would fail' };

const STYLES: Record<string, Style> = {
  deleted: 'red',
  failed: 'red',
  refused: 'red',
  scaled: 'yellow',
  patched: 'yellow',
  restored: 'green',
};

export function headingOf(operation: Operation, preview: Preview): string {
  const { release, namespace, revision } = preview;
  if (operation === 'failure') return `If the ${preview.operation} fails after its pre hooks`;
  const own = release
    ? `On the ${operation} of release ${namespace}/${release}`
    : `When applied in namespace ${namespace}`;
  return LATER[operation] ?? `${own}${revision ? `, as revision ${revision}` : ''}`;
}

function linesOf({ event, job, dryRun, steps }: ForeseenRun, paint: Paint, verbose: boolean): string[] {
  const rows = steps.flatMap(verbose ? rowsOf : briefRowsOf);
  const [header = '', ...lines] = table(['STEP', 'OBJECT', 'OUTCOME', 'REASON', 'MESSAGE'], rows).split('\n');
  const styled = (line: string, index: number): string => {
    const style = STYLES[rows[index]?.[2] ?? ''];
    return style ? paint(style, line) : line;
  };
  const body = [
    ...(rows.length > 0 ? [header, ...lines.map(styled)] : steps.some(isTrouble) ? [] : ['nothing to do']),
    ...steps
      .filter(isTrouble)
      .map((it) => paint('red', `Step ${it.name} ${VERDICTS[it.status as RunStatus]}: ${it.message}`)),
    ...steps.flatMap(({ name, warnings = [] }) => warnings.map((it) => paint('yellow', `Warning: ${name}: ${it}`))),
  ];
  const title = `${event ? `${event}: ` : ''}${job}${dryRun ? ' (a dry run, which changes nothing)' : ''}`;
  return ['', printable(`  ${title}`), ...body.map((line) => `    ${line}`)];
}

function summaryOfJobs({ operation }: Preview, decisive: ForeseenRun[]): string {
  const status = statusOf(decisive.flatMap(({ steps }) => steps));
  const steps = decisive.flatMap((run) => (run.dryRun ? [] : run.steps));
  const changes = tally(steps.flatMap(({ objects }) => objects).filter(isChange)) || 'no change';
  const unknown = steps.filter(({ status, reason }) => status === 'skipped' && reason === 'unreadable').length;
  const [first] = decisive;
  const outcome = first
    ? `The ${first.operation} Jobs ${VERDICTS[status]}: ${changes}`
    : `No Job would run on the ${operation}`;
  return `${outcome}${unknown ? `, with ${unknown} of the steps left out` : ''}.`;
}

/** The verdict in a sentence or two. `decisive` has the runs that count for it. */
export function summaryOf(preview: Preview, decisive: ForeseenRun[]): string {
  const { operation, namespace, release, serverSide, blockers, unchecked = [], objects = 0, tried } = preview;
  const ofJobs = summaryOfJobs(preview, decisive);
  if (!blockers) return `${ofJobs} Nothing was changed.`;
  const subject = `The ${operation} of ${namespace}/${release}${serverSide ? ', by server-side apply,' : ''}`;
  const doubt = `${plural(unchecked.length, 'object')} could not be checked`;
  const jobsFail = decisive.some(({ steps }) => steps.some(isTrouble));
  const verdict = (): string => {
    if (blockers.length > 0)
      return `${subject} would fail: ${plural(blockers.length, 'blocker')}${unchecked.length > 0 ? `, and ${doubt}` : ''}.`;
    if (jobsFail) return `${subject} would fail.`;
    if (unchecked.length > 0) return `${subject} may fail: no blocker was found, but ${doubt}.`;
    if (tried === 0) return `${subject} would pass, and changes no object.`;
    return `${subject} would pass: ${tried} of its ${plural(objects, 'object')} needed a dry run.`;
  };
  const showsJobs = jobsFail || (decisive.length > 0 && preview.status === 'succeeded');
  return [verdict(), ...(showsJobs ? [ofJobs] : []), 'Nothing was changed.'].join(' ');
}

function forecastLines({ blockers = [], unchecked = [] }: Preview, paint: Paint): string[] {
  const blocked = blockers.flatMap((it) => [
    `  ${paint('red', `${describe(it)}: ${it.reason}`)}`,
    printable(`    ${it.message}`),
    printable(`    Fix: ${it.fix}`),
    '',
  ]);
  const rows = unchecked.map((it) => printable(`  ${describe(it)}: ${it.message}`));
  return [
    ...(blocked.length > 0 ? [paint('bold', 'Blockers'), '', ...blocked] : []),
    ...(rows.length > 0 ? [paint('bold', 'Unchecked'), '', ...rows, ''] : []),
  ];
}

export function renderPreview(preview: Preview, decisive: ForeseenRun[], paint: Paint, verbose = false): string {
  const sections = [...groupBy(preview.runs, ({ operation }) => operation)].flatMap(([operation, runs]) => [
    paint('bold', headingOf(operation, preview)),
    ...runs.flatMap((run) => linesOf(run, paint, verbose)),
    '',
  ]);
  const warnings = preview.warnings.map((warning) => paint('yellow', `Warning: ${warning}`));
  return [...sections, ...forecastLines(preview, paint), ...warnings, paint('bold', summaryOf(preview, decisive))].join(
    '\n',
  );
}
