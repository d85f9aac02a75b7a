// A scan's result as text, as JSON, as Markdown and as a plan.

import { dump } from 'js-yaml';
import { groupBy } from '../../kube/concurrently.ts';
import { describe } from '../../kube/objects.ts';
import { MAX_PLAN_BYTES, MAX_STEPS } from '../../plan/plan.ts';
import { shellWord } from '../../util/shell.ts';
import { plural, printable } from '../../util/text.ts';
import { hasMoreValuesThan, MAX_VALUES } from '../../util/yaml.ts';
import { painter } from '../common/host.ts';
import { mdCode, mdDocument, mdItem, mdSection, mdText } from '../common/markdown.ts';
import { type Cluster, commandOn } from '../common/report.ts';
import { type Finding, type StepFields, TITLES } from './check.ts';

export interface ScanResult {
  /** Undefined means every namespace. */
  namespace?: string;
  findings: Finding[];
  warnings: string[];
  /** Something could not be checked. The warnings say what. */
  incomplete: boolean;
  releases: number;
  /** What ended the scan early. What it had found by then is still given. */
  failure?: unknown;
}

/** Names such as `no` and `1.10` get quotes. */
const yamlOf = (value: object, flowLevel: number): string =>
  dump(value, { flowLevel, lineWidth: -1, noRefs: true }).trim();

/** The command that fixes one finding, for a POSIX shell. */
export function commandFor({ fix, command }: Finding, cluster: Cluster): string | undefined {
  if (!fix) return command && commandOn(cluster, command);
  const { namespace, release } = fix.run;
  const run = ['chartsweep', 'run', '-n', namespace, ...(release ? ['--release', release] : [])];
  return `CHARTSWEEP_PLAN=${shellWord(`steps: [${yamlOf(fix.step, 0)}]`)} ${commandOn(cluster, run)}`;
}

export function scanAsJson(result: ScanResult, cluster: Cluster): object {
  const { namespace, releases, warnings, incomplete } = result;
  const findings = result.findings.map((finding) => {
    const { group, kind, namespace, name, reason, message, next, fix } = finding;
    const command = commandFor(finding, cluster);
    return { group, kind, namespace, name, reason, message, next, command, planned: fix?.planned ?? false };
  });
  return { kind: 'Scan', namespace, releases, findings, warnings, ...(incomplete && { incomplete }) };
}

function summaryOf(result: ScanResult, cluster: Cluster): string {
  const { namespace, findings, warnings, incomplete, releases, failure } = result;
  const place = `${namespace ? `namespace ${namespace}` : 'the cluster'} (${plural(releases, 'Helm release')})`;
  const caveat =
    warnings.length > 0 ? `, with ${plural(warnings.length, 'warning')}${failure ? ', before it stopped' : ''}` : '';
  const gap = 'The scan is incomplete: the warnings say what it left out.';
  if (findings.length === 0 && incomplete) return `${gap} There is no finding in the rest of ${place}.`;
  if (findings.length === 0)
    return `Found nothing in ${place}${caveat}.${namespace ? ' Add -A to look in all namespaces.' : ''}`;
  const planned = findings.filter(({ fix }) => fix?.planned).length;
  const scan = commandOn(cluster, ['chartsweep', 'scan', ...(namespace ? ['-n', namespace] : ['-A']), '-o', 'plan']);
  const shares = [
    ...(planned > 0 ? [`${planned} for the plan that "${scan}" prints`] : []),
    ...(planned < findings.length ? [`${findings.length - planned} for you to judge`] : []),
  ];
  return `${plural(findings.length, 'finding')} in ${place}${caveat}: ${shares.join(', and ')}.${incomplete ? ` ${gap}` : ''}`;
}

export function renderScan(result: ScanResult, cluster: Cluster, colour: boolean): string {
  const paint = painter(colour);
  const linesOf = (finding: Finding): string[] => {
    const command = commandFor(finding, cluster);
    return [
      `  ${paint('bold', describe(finding))}`,
      `    ${printable(finding.message)}`,
      `    ${printable(finding.next)}`,
      ...(command ? [`    $ ${paint('cyan', command)}`] : []),
    ];
  };
  const sections = [...groupBy(result.findings, ({ reason }) => reason)].map(([reason, findings]) => {
    const style = findings.some(({ urgent }) => urgent) ? 'red' : 'yellow';
    return [paint(style, `${TITLES[reason]} (${findings.length})`), ...findings.flatMap(linesOf)].join('\n');
  });
  const warnings = result.warnings.map((it) => `${paint('yellow', 'Warning:')} ${printable(it)}`);
  return [...sections, [...warnings, paint('bold', summaryOf(result, cluster))].join('\n')].join('\n\n');
}

export function scanAsMarkdown(result: ScanResult, cluster: Cluster): string {
  const itemOf = (finding: Finding): string => {
    const command = commandFor(finding, cluster);
    return mdItem(mdCode(describe(finding)), mdText(finding.message), mdText(finding.next), command && mdCode(command));
  };
  const groups = [...groupBy(result.findings, ({ reason }) => reason)];
  const warnings = result.warnings.map((it) => mdItem(mdText(it)));
  return mdDocument([
    `## chartsweep scan\n\n${mdText(summaryOf(result, cluster))}`,
    ...groups.flatMap(([reason, own]) => mdSection(`${TITLES[reason]} (${own.length})`, own.map(itemOf))),
    ...mdSection('Warnings', warnings),
  ]);
}

/** A dead webhook may reject the later steps' writes. A rollout comes last, since it is waited for. */
const STEP_ORDER = ['dead-webhook', 'dead-api', 'duplicate-webhook', 'leftover-hook', 'orphaned', 'stuck-rollout'];

const MOST_COMMENTS = 50;

const comment = (text: string): string => `# ${printable(text)}\n`;
const about = (it: Finding): string => `${it.reason}: ${describe(it)}. ${it.message}`;

function comments(lines: string[]): string {
  const rest = lines.length - MOST_COMMENTS;
  return [...lines.slice(0, MOST_COMMENTS), ...(rest > 0 ? [`And ${rest} more.`] : [])].map(comment).join('');
}

function commentedOut(finding: Finding, cluster: Cluster): string {
  const { fix, next } = finding;
  // A step that needs its own run would mean something else in this one.
  const lines = fix && !fix.run.release ? yamlOf([fix.step], 2).split('\n') : (commandFor(finding, cluster) ?? []);
  return `\n${[about(finding), next, lines].flat().map(comment).join('')}`;
}

/** What needs a person's judgement is in the plan only as a comment. */
export function planOf({ findings, warnings }: ScanResult, cluster: Cluster): string {
  const planned = findings
    .filter(({ fix }) => fix?.planned)
    .sort((a, b) => STEP_ORDER.indexOf(a.reason) - STEP_ORDER.indexOf(b.reason));
  const steps = [...groupBy(planned, ({ fix }) => (fix?.shared ?? fix?.step) as StepFields)].slice(0, MAX_STEPS);
  const left = findings.filter(({ fix }) => !fix?.planned);
  const blocks = [
    ...steps.map(([step, own]) => ({ text: `\n${comments(own.map(about))}${yamlOf([step], 2)}\n`, count: own.length })),
    ...left.map((it, index) => {
      const heading = index === 0 ? `\n${comment('The rest needs your judgement.')}` : '';
      return { text: heading + commentedOut(it, cluster), count: 1 };
    }),
  ];

  function textOf(shown: typeof blocks): string {
    const omitted = shown.reduce((rest, { count }) => rest - count, findings.length);
    const noRoom = `A plan has no room for ${plural(omitted, 'more finding')}. Run it, and scan again.`;
    return [
      comment('Written by "chartsweep scan". Read it, and try it with "chartsweep run FILE --dry-run".'),
      comments(warnings.map((it) => `Warning: ${it}`)),
      `apiVersion: chartsweep/v1\nkind: Plan\nname: scan\nsteps:${steps.length > 0 && shown.length > 0 ? '' : ' []'}\n`,
      ...shown.map(({ text }) => text),
      omitted > 0 ? `\n${comment(noRoom)}` : '',
    ].join('');
  }
  for (let count = blocks.length; ; count = Math.floor(count * 0.9)) {
    const text = textOf(blocks.slice(0, count));
    // Comments count towards the limits of a plan too.
    if (count === 0 || (Buffer.byteLength(text) <= MAX_PLAN_BYTES && !hasMoreValuesThan(text, MAX_VALUES))) return text;
  }
}
