// Performs a run that is made from stored state, once a person has confirmed whatever in it needs that.
import { createInterface } from 'node:readline';
import { dump } from 'js-yaml';
import type { Report } from '../../change/report.ts';
import { nameEach } from '../../engine/results.ts';
import { withHostsOnly } from '../../util/redact.ts';
import { printable, printableLines } from '../../util/text.ts';
import { type Connected, connect, deadline } from '../common/connect.ts';
import { EXIT, type Flags, type Host, print } from '../common/host.ts';
import { renderReport, runAndReport, summarize } from '../common/report.ts';
import { confined, type Exceeding, mayExceed, type Review, review, type StoredRun } from './review.ts';

export type ConfirmFlags = Flags & { confirm?: string };

const INTRODUCTION =
  'Whoever may edit a namespace may have changed the state that is stored there. They could not write this themselves:';

/** A reviewer has to see the host that will be called. The rest of a URL may hold a token. */
const originOf = (url: string): string => (/^https?:/.test(url) && URL.canParse(url) ? new URL(url).origin : url);

/** Content as plain JSON. A schema is too long to read among the rest. */
function shown(content: object, withSchemas: boolean): object {
  const text = JSON.stringify(content, (key, value) => {
    if (typeof value === 'bigint') return String(value);
    if (key === 'openAPIV3Schema' && !withSchemas) return '(-o json shows it)';
    if (/clientConfig$/.test(key) && typeof value?.url === 'string') return { ...value, url: originOf(value.url) };
    if (typeof value !== 'string') return value;
    if (/clientConfig\/url$/.test(key)) return originOf(value);
    return /last-applied-configuration$/.test(key) ? withHostsOnly(value) : value;
  });
  return JSON.parse(text);
}

function inJson({ action, resource, namespace, name, kubeconfig, reason, content }: Exceeding): object {
  return { action, resource, namespace, name, kubeconfig, reason, content: shown(content, true) };
}

function renderReview(exceeding: Exceeding[]): string {
  const sections = exceeding.map(({ action, resource, namespace, name, reason, content }) => {
    const title = `${action} ${resource} ${namespace ? `${namespace}/` : ''}${name} (${reason})`;
    const body = dump(shown(content, false), { noRefs: true, lineWidth: -1 }).trimEnd();
    return `${printable(title)}\n${printableLines(body).replace(/^/gm, '    ')}`;
  });
  return [INTRODUCTION, ...sections].join('\n\n');
}

/** Anything but a yes is a no: an empty line, the end of the input, or Ctrl-C. */
async function ask(host: Host, exceeding: Exceeding[]): Promise<boolean> {
  host.err.write(`${renderReview(exceeding)}\n\nWrite this? [y/N] `);
  const lines = createInterface({ input: host.stdin(), signal: host.interrupted });
  for await (const line of lines) return /^y(es)?$/i.test(line.trim());
  return false;
}

const howToConfirm = (digest: string): string => `If that is right, repeat the command with --confirm ${digest}`;

function refusalOf({ report, unconfirmed, digest }: Review, action: string, flags: ConfirmFlags): Report {
  const cause = flags.confirm
    ? 'The stored state is not that of the digest that was given. Look at it again with --dry-run.'
    : `It would write more than the edit role could: ${nameEach(unconfirmed)}.`;
  const message = `${cause} Nothing was changed. ${howToConfirm(digest)}`;
  const step = { name: action, action, status: 'refused', reason: 'unconfirmed', message } as const;
  return { ...report, status: 'refused', dryRun: flags.dryRun ?? false, steps: [{ ...step, objects: unconfirmed }] };
}

/** The review holds objects' content, so it goes to standard output and nowhere else. */
function printReviewed(host: Host, flags: Flags, report: Report, { digest, exceeding }: Review): number {
  host.terminationMessage(summarize(report));
  const needed = exceeding.length > 0;
  print(host, flags, { ...report, digest, review: needed ? exceeding.map(inJson) : undefined }, () => {
    const isTold = report.steps.some(({ reason }) => reason === 'unconfirmed');
    return [needed && renderReview(exceeding), renderReport(report, flags), needed && !isTold && howToConfirm(digest)]
      .filter(Boolean)
      .join('\n\n');
  });
  return EXIT[report.status];
}

export async function runConfirmed(
  host: Host,
  flags: ConfirmFlags,
  command: 'undo' | 'restore',
  prepare: (runtime: Connected) => Promise<StoredRun>,
): Promise<number> {
  const runtime = connect(host, flags);
  const stored = await prepare(runtime);
  const { confirm, dryRun } = flags;
  const run = (confirmed: Exceeding[], given = runtime): Promise<number> =>
    runAndReport(host, flags, confined(stored, given, confirmed), given);
  if (!dryRun && confirm === undefined && !(await mayExceed(stored, runtime))) return run([]);

  const log = dryRun ? runtime.log : runtime.log.child({}, { level: 'silent' });
  const reviewed = await review(stored, { ...runtime, log });
  const { report, digest, exceeding, changesAnything } = reviewed;
  const refusal = refusalOf(reviewed, command, flags);
  if (confirm !== undefined && confirm !== digest && changesAnything)
    return printReviewed(host, flags, refusal, reviewed);
  if (dryRun) return printReviewed(host, flags, report, reviewed);
  if (confirm === digest || exceeding.length === 0) return run(exceeding);
  if (!host.isTerminal('in') || !host.isTerminal('err')) return printReviewed(host, flags, refusal, reviewed);
  // The time that a person takes to read is not the run's.
  if (await ask(host, exceeding)) return run(exceeding, { ...runtime, stop: deadline(host, flags) });
  return printReviewed(host, flags, refusal, { ...reviewed, exceeding: [] });
}
