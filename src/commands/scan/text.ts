// A scan for a person at a terminal.

import { describe } from '../../kube/objects.ts';
import { shellLine, shellWord } from '../../util/shell.ts';
import { plural, printable } from '../../util/text.ts';
import { painter } from '../colour.ts';
import type { Flags } from '../host.ts';
import type { Finding, Reason } from './finding.ts';
import type { Scan } from './index.ts';
import { stepText } from './plan.ts';

export interface Setting extends Pick<Flags, 'kubeconfig' | 'context'> {
  /** Undefined means every namespace. */
  namespace?: string;
  colour: boolean;
}

const TITLES: Record<Reason, string> = {
  'dead-webhook': 'Dead webhooks',
  'dead-api': 'Dead APIs',
  'pending-release': 'Stuck releases',
  'stuck-rollout': 'Stuck rollouts',
  'standing-hold': 'Standing holds',
  'duplicate-webhook': 'Duplicate webhooks',
  'leftover-hook': 'Leftover hooks',
  orphaned: 'Orphans',
};

/** A command that is pasted has to reach the cluster that was scanned. */
function commandLine(words: string[], { kubeconfig, context }: Pick<Setting, 'kubeconfig' | 'context'>): string {
  const contextFlag = words[0] === 'helm' ? '--kube-context' : '--context';
  const cluster = [...(kubeconfig ? ['--kubeconfig', kubeconfig] : []), ...(context ? [contextFlag, context] : [])];
  return shellLine([...words, ...cluster]);
}

/** What mends one finding, for a POSIX shell. */
export function commandFor({ mend, command }: Finding, setting: Setting): string | undefined {
  if (!mend) return command && commandLine(command, setting);
  const { namespace, release } = mend.run;
  const run = ['chartsweep', 'run', '-n', namespace, ...(release ? ['--release', release] : [])];
  return `CHARTSWEEP_PLAN=${shellWord(`steps: [${stepText(mend.step)}]`)} ${commandLine(run, setting)}`;
}

function summaryOf({ findings, warnings, incomplete, releases, failure }: Scan, setting: Setting): string {
  const { namespace } = setting;
  const place = `${namespace ? `namespace ${namespace}` : 'the cluster'} (${plural(releases, 'Helm release')})`;
  const caveat =
    warnings.length > 0 ? `, with ${plural(warnings.length, 'warning')}${failure ? ', before it stopped' : ''}` : '';
  const gap = 'The scan is incomplete: the warnings say what it left out.';
  if (findings.length === 0 && incomplete) return `${gap} There is no finding in the rest of ${place}.`;
  if (findings.length === 0)
    return `Found nothing in ${place}${caveat}.${namespace ? ' Add -A to look in all namespaces.' : ''}`;
  const planned = findings.filter(({ mend }) => mend?.planned).length;
  const scan = commandLine(['chartsweep', 'scan', ...(namespace ? ['-n', namespace] : ['-A']), '-o', 'plan'], setting);
  const shares = [
    ...(planned > 0 ? [`${planned} for the plan that "${scan}" prints`] : []),
    ...(planned < findings.length ? [`${findings.length - planned} for you to judge`] : []),
  ];
  return `${plural(findings.length, 'finding')} in ${place}${caveat}: ${shares.join(', and ')}.${incomplete ? ` ${gap}` : ''}`;
}

export function renderScan(scan: Scan, setting: Setting): string {
  const styled = painter(setting.colour);
  const linesOf = (finding: Finding): string[] => {
    const command = commandFor(finding, setting);
    return [
      `  ${styled('bold', describe(finding))}`,
      `    ${printable(finding.message)}`,
      `    ${printable(finding.next)}`,
      ...(command ? [`    $ ${styled('cyan', command)}`] : []),
    ];
  };
  const groups = [...new Set(scan.findings.map(({ reason }) => reason))].map((reason) => {
    const own = scan.findings.filter((it) => it.reason === reason);
    const title = styled(own.some(({ urgent }) => urgent) ? 'red' : 'yellow', `${TITLES[reason]} (${own.length})`);
    return [title, ...own.flatMap(linesOf)].join('\n');
  });
  const warnings = scan.warnings.map((it) => `${styled('yellow', 'Warning:')} ${printable(it)}`);
  return [...groups, [...warnings, styled('bold', summaryOf(scan, setting))].join('\n')].join('\n\n');
}
