// The commands that work from stored state and need no plan: holds, restore, history, undo and forget.
import { reportOf } from '../change/report.ts';
import { valueInWords } from '../holds/held-fields.ts';
import { listHolds, type StandingHold } from '../holds/listing.ts';
import { describe } from '../kube/objects.ts';
import { findRun, hasBackup, isExpired, loadHistory, type RunEntry } from '../state/history.ts';
import { clearMarkers, loadMarkers, type SuccessFilter, successesOf } from '../state/markers.ts';
import { formatDuration } from '../util/duration.ts';
import { Failure, Refusal, UsageError } from '../util/errors.ts';
import { shellCommand, shellWord } from '../util/shell.ts';
import { meantBy } from '../util/spelling.ts';
import { listSome, printable } from '../util/text.ts';
import { type ConfirmFlags, runConfirmed } from './confirm.ts';
import { type Connected, connect } from './connect.ts';
import { EXIT, type Flags, type Host, print } from './host.ts';
import { renderReport, table } from './report-text.ts';
import { undoJob } from './undo/job.ts';
import { restoreJob } from './undo/restore-job.ts';

type HoldFlags = Flags & { allNamespaces?: boolean };

const toSeconds = (time: string): string => time.replace(/\.\d+Z$/, 'Z');

const placeOf = ({ namespace }: Connected, { allNamespaces }: HoldFlags): string | undefined =>
  allNamespaces ? undefined : namespace;

function liveInWords({ live, fields }: StandingHold): string {
  const inWords = fields?.map(
    (it) =>
      `${it.pointer}=${it.live === undefined ? '?' : valueInWords(it.live, 'set')} (was ${valueInWords(it.before, 'set')})`,
  );
  return inWords ? listSome(inWords, 3) : String(live ?? '-');
}

export async function holds(
  host: Host,
  flags: HoldFlags & { olderThan?: number; exitCode?: boolean },
): Promise<number> {
  const connected = connect(host, flags);
  const reader = connected.server().client(connected.stop);
  const listed = await listHolds(reader, placeOf(connected, flags));
  for (const warning of listed.warnings) connected.log.warn(warning);
  const { olderThan } = flags;
  // A hold of unknown age may be of any.
  const items = listed.holds.filter(({ since }) => !olderThan || !(reader.now() - Date.parse(since) < olderThan));
  const rows = items.map((it) => [
    describe(it),
    String(it.replicas ?? '-'),
    it.state,
    it.holder,
    toSeconds(it.since),
    it.run,
    liveInWords(it),
  ]);
  const nothing = olderThan ? `Nothing has been held for longer than ${formatDuration(olderThan)}` : 'Nothing is held';
  const none = flags.allNamespaces
    ? `${nothing}.`
    : `${nothing} in namespace ${connected.namespace}. Add -A to look in all.`;
  print(host, flags, { kind: 'HoldList', holds: items }, () =>
    rows.length || !listed.isWhole
      ? table(['WORKLOAD', 'REPLICAS', 'STATE', 'HOLDER', 'SINCE', 'RUN', 'LIVE'], rows)
      : none,
  );
  if (flags.exitCode && items.length > 0) return EXIT.found;
  return listed.isWhole ? EXIT.succeeded : EXIT.failed;
}

export async function restore(
  host: Host,
  flags: HoldFlags & ConfirmFlags & { holder?: string; all?: boolean; wait: boolean },
): Promise<number> {
  const { holder, all = false } = flags;
  if (all === Boolean(holder))
    throw new UsageError('Say whose holds to release: --holder NAME, or --all. "chartsweep holds" lists them.');
  const connected = connect(host, flags);
  return runConfirmed(host, flags, 'restore', await restoreJob(connected, connected.namespace, flags), connected);
}

function backupState(entry: RunEntry): string {
  return isExpired(entry) ? 'expired' : hasBackup(entry) ? 'stored' : 'none';
}

export async function history(host: Host, flags: Flags, run?: string): Promise<number> {
  const { server, stop, namespace } = connect(host, flags);
  const client = server().client(stop);
  const stored = await loadHistory(client, namespace);
  if (run !== undefined) {
    const entry = findRun(stored, run);
    const report = reportOf(stored, entry);
    const why =
      entry.status === 'unfinished' ? 'it is still running, or was killed' : 'newer reports have taken its place';
    if (!report)
      throw new Failure(
        'no-report',
        `Run ${run} has no stored report: ${why}. It can be undone without one: ${shellCommand('chartsweep undo', [run], { '-n': namespace, '--kubeconfig': flags.kubeconfig, '--context': flags.context })}`,
      );
    print(host, flags, report, () => renderReport(report));
    return EXIT.succeeded;
  }
  const runs = stored.content.runs.map((entry) => {
    const { plan, event, status, startedAt, summary } = entry;
    return { run: entry.run, plan, event, status, startedAt, summary, backup: backupState(entry) };
  });
  const markers = (await loadMarkers(client, namespace)).content.markers.flatMap((marker) =>
    successesOf(marker).map((done) => ({ plan: marker.plan, step: marker.step, ...done })),
  );
  const runRows = runs.map((it) => [it.run, it.plan, it.event ?? '-', it.status, it.backup, it.summary || '-']);
  const markerRows = markers.map((it) => [
    `${it.plan}/${it.step}`,
    it.key.startsWith('key:') ? it.key.slice(4) : '(content)',
    toSeconds(it.at),
    it.run,
  ]);
  print(host, flags, { kind: 'History', runs, markers }, () =>
    [
      runRows.length
        ? table(['RUN', 'PLAN', 'EVENT', 'STATUS', 'BACKUP', 'OBJECTS'], runRows)
        : `Namespace ${namespace} has no stored runs.`,
      ...(markerRows.length ? [table(['ONCE', 'KEY', 'DONE', 'RUN'], markerRows)] : []),
    ].join('\n\n'),
  );
  return EXIT.succeeded;
}

/**
 * Each of `given` is `STORED=FILE`, or a `FILE` that stands for every stored path. A stored path itself is never opened:
 * a kubeconfig can name a program to run.
 */
function locator(given: string[]): (stored: string) => string {
  return (stored) => {
    const path =
      given.find((it) => it.startsWith(`${stored}=`))?.slice(stored.length + 1) ??
      given.find((it) => !it.includes('='));
    if (path) return path;
    throw new UsageError(
      `A step of this run is stored as having used the kubeconfig ${shellWord(stored)}, and a stored path is never opened. ` +
        'Name the file to use with --step-kubeconfig FILE, or --step-kubeconfig STORED=FILE for each of several.',
    );
  };
}

export async function undo(
  host: Host,
  flags: ConfirmFlags & { wait: boolean; stepKubeconfig?: string[] },
  run = '',
): Promise<number> {
  const connected = connect(host, flags);
  const options = { wait: flags.wait, locate: locator(flags.stepKubeconfig ?? []) };
  return runConfirmed(host, flags, 'undo', await undoJob(connected, connected.namespace, run, options), connected);
}

export async function forget(host: Host, flags: Flags, marker = ''): Promise<number> {
  const [plan, step, extra] = marker.split('/');
  if (!plan || !step || extra !== undefined)
    throw new UsageError(`"${marker}" is not PLAN_NAME/STEP. "chartsweep history" lists the markers.`);
  const { server, stop, namespace, dryRun } = connect(host, flags);
  const client = server().client(stop);
  const matches: SuccessFilter = (it, { copy }) => it.step === step && [it.plan, copy].includes(plan);
  const { markers } = (await loadMarkers(client, namespace)).content;
  const found = markers.some((it) => successesOf(it).some((done) => matches(it, done)));
  if (found && !dryRun) await clearMarkers(client, namespace, matches);
  const meant = meantBy(marker, found ? [] : markers.map((it) => `${it.plan}/${it.step}`));
  if (meant) throw new Refusal('not-found', `Namespace ${namespace} has no marker ${marker}. Did you mean "${meant}"?`);
  const text = found
    ? `${dryRun ? 'Would forget' : 'Forgot'} ${marker}: the next run performs it.`
    : `Namespace ${namespace} has no marker ${marker}. "chartsweep history" lists those that it has.`;
  print(host, flags, { kind: 'Forgotten', plan, step, found, dryRun }, () => printable(text));
  return EXIT.succeeded;
}
