import { isChange, isTrouble, type RunStatus, tally } from '../../change/report.ts';
import { groupBy } from '../../kube/concurrently.ts';
import { printable } from '../../util/text.ts';
import type { Paint, Style } from '../common/host.ts';
import { rowsOf, table } from '../common/report.ts';
import type { ForeseenRun, Operation, Outlook } from './index.ts';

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

function headingOf(operation: Operation, outlook: Outlook): string {
  const { release, namespace, revision } = outlook;
  if (operation === 'failure') return `If the ${outlook.operation} fails after its pre hooks`;
  const own = release
    ? `On the ${operation} of release ${namespace}/${release}`
    : `When applied in namespace ${namespace}`;
  return LATER[operation] ?? `${own}${revision ? `, as revision ${revision}` : ''}`;
}

function linesOf({ event, job, dryRun, steps }: ForeseenRun, paint: Paint): string[] {
  const rows = steps.flatMap(rowsOf);
  const [header = '', ...lines] = table(['STEP', 'OBJECT', 'OUTCOME', 'REASON', 'MESSAGE'], rows).split('\n');
  const styled = (line: string, index: number): string => {
    const style = STYLES[rows[index]?.[2] ?? ''];
    return style ? paint(style, line) : line;
  };
  const body = [
    header,
    ...lines.map(styled),
    ...steps
      .filter(isTrouble)
      .map((it) => paint('red', `Step ${it.name} ${VERDICTS[it.status as RunStatus]}: ${it.message}`)),
    ...steps.flatMap(({ name, warnings = [] }) => warnings.map((it) => paint('yellow', `Warning: ${name}: ${it}`))),
  ];
  const title = `${event ? `${event}: ` : ''}${job}${dryRun ? ' (a dry run, which changes nothing)' : ''}`;
  return ['', printable(`  ${title}`), ...body.map((line) => `    ${line}`)];
}

function summaryOf({ operation }: Outlook, decisive: ForeseenRun[], status: RunStatus): string {
  const steps = decisive.flatMap((run) => (run.dryRun ? [] : run.steps));
  const changes = tally(steps.flatMap(({ objects }) => objects).filter(isChange)) || 'no change';
  const unknown = steps.filter(({ status, reason }) => status === 'skipped' && reason === 'unreadable').length;
  const [first] = decisive;
  const outcome = first
    ? `The ${first.operation} Jobs ${VERDICTS[status]}: ${changes}`
    : `No Job would run on the ${operation}`;
  return `${outcome}${unknown ? `, with ${unknown} of the steps left out` : ''}. Nothing was changed.`;
}

/** `decisive` has the runs that `status` is of. */
export function renderPreview(outlook: Outlook, decisive: ForeseenRun[], status: RunStatus, paint: Paint): string {
  const sections = [...groupBy(outlook.runs, ({ operation }) => operation)].flatMap(([operation, runs]) => [
    paint('bold', headingOf(operation, outlook)),
    ...runs.flatMap((run) => linesOf(run, paint)),
    '',
  ]);
  const warnings = outlook.warnings.map((warning) => paint('yellow', `Warning: ${warning}`));
  return [...sections, ...warnings, paint('bold', summaryOf(outlook, decisive, status))].join('\n');
}
