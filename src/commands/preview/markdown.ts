// A preview for a pull request: the verdict, what stands in the way, and then what the hooks would do.
import { isTrouble, type StepReport } from '../../change/report.ts';
import { describe } from '../../kube/objects.ts';
import { mdCode, mdDocument, mdItem, mdSection, mdText } from '../common/markdown.ts';
import type { ForeseenRun } from './hooks.ts';
import type { Preview } from './index.ts';
import { headingOf, summaryOf } from './text.ts';

function itemsOf(step: StepReport): string[] {
  const { name, status, message = '', objects, warnings = [] } = step;
  const notable = objects.filter(({ outcome }) => outcome !== 'unchanged' && outcome !== 'absent');
  const lines = [
    ...(isTrouble(step) || status === 'skipped' ? [`**${status}**: ${mdText(message)}`] : []),
    ...notable.map((it) => `${mdCode(describe(it))} **${it.outcome}**: ${mdText(it.message)}`),
    ...warnings.map((it) => `Warning: ${mdText(it)}`),
  ];
  return (lines.length > 0 ? lines : ['nothing to do']).map((line) => mdItem(`Step ${mdCode(name)}: ${line}`));
}

function sectionOf({ operation, event, job, dryRun, steps }: ForeseenRun, preview: Preview): string[] {
  const title = `${headingOf(operation, preview)}: ${event ?? job}${dryRun ? ' (a dry run)' : ''}`;
  return mdSection(title, steps.flatMap(itemsOf));
}

/** `decisive` has the runs that count for the verdict. */
export function previewAsMarkdown(preview: Preview, decisive: ForeseenRun[]): string {
  const { blockers = [], unchecked = [], warnings, runs } = preview;
  const ofBlockers = blockers.map((it) =>
    mdItem(`${mdCode(describe(it))}: **${it.reason}**`, mdText(it.message), `Fix: ${mdText(it.fix)}`),
  );
  const ofUnchecked = unchecked.map((it) => mdItem(mdCode(describe(it)), mdText(it.message)));
  const ofWarnings = warnings.map((it) => mdItem(mdText(it)));
  return mdDocument([
    `## chartsweep preview\n\n${mdText(summaryOf(preview, decisive))}`,
    ...mdSection('Blockers', ofBlockers),
    ...mdSection('Unchecked', ofUnchecked),
    ...mdSection('Warnings', ofWarnings),
    ...runs.flatMap((run) => sectionOf(run, preview)),
  ]);
}
