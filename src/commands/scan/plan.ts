// A scan as a plan. What needs a person's judgement is in it only as a comment.

import { dump } from 'js-yaml';
import { groupBy } from '../../kube/concurrently.ts';
import { describe } from '../../kube/objects.ts';
import { MAX_PLAN_BYTES, MAX_STEPS } from '../../plan/plan.ts';
import { plural, printable } from '../../util/text.ts';
import { hasMoreValuesThan, MAX_VALUES } from '../../util/yaml.ts';
import type { Finding, Reason, StepFields } from './finding.ts';

/** A dead webhook may reject the later steps' writes. A rollout comes last, since it is waited for. */
const ORDER: Reason[] = ['dead-webhook', 'dead-api', 'duplicate-webhook', 'leftover-hook', 'orphaned', 'stuck-rollout'];

const MOST_DESCRIBED = 50;

/** Names such as `no` and `1.10` get quotes. */
const yamlOf = (value: object, flowLevel: number): string =>
  dump(value, { flowLevel, lineWidth: -1, noRefs: true }).trim();

/** A step on one line. */
export const stepText = (step: StepFields): string => yamlOf(step, 0);

const comment = (text: string): string => `# ${printable(text)}\n`;
const about = (it: Finding): string => `${it.reason}: ${describe(it)}. ${it.message}`;

function fewOf(lines: string[]): string[] {
  const rest = lines.length - MOST_DESCRIBED;
  return [...lines.slice(0, MOST_DESCRIBED), ...(rest > 0 ? [`And ${rest} more.`] : [])].map(comment);
}

const plannedBlock = (step: StepFields, findings: Finding[]): string =>
  `\n${fewOf(findings.map(about)).join('')}${yamlOf([step], 2)}\n`;

function commentedBlock(finding: Finding, command: string | undefined): string {
  const { mend, next } = finding;
  // A step that needs its own run would mean something else in this one.
  const way = mend && !mend.run.release ? yamlOf([mend.step], 2).split('\n') : [command ?? []].flat();
  return `\n${[about(finding), next, ...way].map(comment).join('')}`;
}

export function planOf(
  findings: Finding[],
  warnings: string[],
  commandOf: (finding: Finding) => string | undefined,
): string {
  const planned = findings
    .filter(({ mend }) => mend?.planned)
    .sort((a, b) => ORDER.indexOf(a.reason) - ORDER.indexOf(b.reason));
  const steps = groupBy(planned, ({ mend }) => (mend?.shared ?? mend?.step) as StepFields);
  const left = findings.filter(({ mend }) => !mend?.planned);
  const blocks = [
    ...[...steps].slice(0, MAX_STEPS).map(([step, own]) => ({ text: plannedBlock(step, own), count: own.length })),
    ...left.map((it, index) => {
      const heading = index === 0 ? `\n${comment('The rest needs your judgement.')}` : '';
      return { text: heading + commentedBlock(it, commandOf(it)), count: 1 };
    }),
  ];

  function textOf(shown: typeof blocks): string {
    const omitted = shown.reduce((rest, { count }) => rest - count, findings.length);
    return [
      comment('Written by "chartsweep scan". Read it, and try it with "chartsweep run FILE --dry-run".'),
      ...fewOf(warnings.map((it) => `Warning: ${it}`)),
      `apiVersion: chartsweep/v1\nkind: Plan\nname: scan\nsteps:${steps.size > 0 && shown.length > 0 ? '' : ' []'}\n`,
      ...shown.map(({ text }) => text),
      omitted > 0
        ? `\n${comment(`A plan has no room for ${plural(omitted, 'more finding')}. Run it, and scan again.`)}`
        : '',
    ].join('');
  }
  for (let count = blocks.length; ; count = Math.floor(count * 0.9)) {
    const text = textOf(blocks.slice(0, count));
    // Comments count towards the limits of a plan too.
    if (count === 0 || (Buffer.byteLength(text) <= MAX_PLAN_BYTES && !hasMoreValuesThan(text, MAX_VALUES))) return text;
  }
}
