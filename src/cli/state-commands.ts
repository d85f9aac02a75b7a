// The commands that work from stored state and need no plan: holds, restore, history, undo and forget.
import { existsSync } from 'node:fs';

import { reportOf } from '../change/report.ts';
import { Failure, UsageError } from '../errors.ts';
import { valueInWords } from '../holds/held-fields.ts';
import { listHolds, readLedgers, type StandingHold } from '../holds/listing.ts';
import { reachOf } from '../holds/reach.ts';
import { describe } from '../kube/objects.ts';
import { releaseTask } from '../run/release-task.ts';
import { findRun, isExpired, loadHistory, type RunEntry } from '../state/history.ts';
import { claimsOn, NOBODY } from '../state/holds.ts';
import { clearMarkers, findMarker, loadMarkers } from '../state/markers.ts';
import { formatDuration } from '../syntax/duration.ts';
import { shellCommand } from '../syntax/shell.ts';
import { listSome, printable } from '../syntax/text.ts';
import { undoJob } from '../undo/job.ts';
import { type Connected, connect } from './connect.ts';
import { EXIT, type Flags, type Host, print } from './host.ts';
import { runAndReport } from './plan-commands.ts';
import { renderReport, table } from './report-text.ts';

type HoldFlags = Flags & { allNamespaces?: boolean };

const toSeconds = (time: string): string => time.replace(/\.\d+Z$/, 'Z');

const placeOf = ({ namespace }: Connected, { allNamespaces }: HoldFlags): string | undefined =>
  allNamespaces ? undefined : namespace;

function liveInWords({ live, fields }: StandingHold): string {
  const inWords = fields?.map(
    (it) => `${it.pointer}=${it.live === undefined ? '?' : valueInWords(it.live)} (was ${valueInWords(it.before)})`,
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
    rows.length ? table(['WORKLOAD', 'REPLICAS', 'STATE', 'HOLDER', 'SINCE', 'RUN', 'LIVE'], rows) : none,
  );
  return flags.exitCode && items.length > 0 ? EXIT.found : EXIT.succeeded;
}

export async function restore(
  host: Host,
  flags: HoldFlags & { holder?: string; all?: boolean; wait: boolean },
): Promise<number> {
  const { holder, all = false, wait } = flags;
  if (all === Boolean(holder))
    throw new UsageError('Say whose holds to release: --holder NAME, or --all. "chartsweep holds" lists them.');
  const connected = connect(host, flags);
  const { ledgers, warnings } = await readLedgers(connected.server().client(connected.stop), placeOf(connected, flags));
  for (const warning of warnings) connected.log.warn(warning);
  const reach = reachOf(ledgers, (_, claim) => all || claim.holder === holder || claim === NOBODY);
  const job = { namespace: connected.namespace, plan: 'restore' };
  const task = releaseTask('restore', job, { ...reach, wait });
  if (reach.places.length === 0) {
    const others = [
      ...new Set(ledgers.flatMap(({ content }) => content.holds.flatMap(claimsOn)).map((claim) => claim.holder)),
    ];
    const hint = others.length
      ? ` The holders here are: ${listSome(others)}.`
      : flags.allNamespaces
        ? ''
        : ' Add -A to look in all namespaces.';
    task.decide = async () => ({ warnings: [`No holds were found.${hint}`] });
  }
  return runAndReport(host, flags, { ...job, tasks: [task] }, connected);
}

function backupState(entry: RunEntry): string {
  return isExpired(entry) ? 'expired' : entry.slots.length ? 'stored' : 'none';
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
        `Run ${run} has no stored report: ${why}. It can be undone without one: ${shellCommand('chartsweep undo', [run], { '-n': namespace })}`,
      );
    print(host, flags, report, () => renderReport(report));
    return EXIT.succeeded;
  }
  const runs = stored.content.runs.map((entry) => {
    const { plan, event, status, startedAt, summary } = entry;
    return { run: entry.run, plan, event, status, startedAt, summary, backup: backupState(entry) };
  });
  const markers = (await loadMarkers(client, namespace)).content.markers.flatMap(({ plan, step, done }) =>
    done ? { plan, step, ...done } : [],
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

/** Each of `given` is `STORED=FILE`, or a `FILE` that stands for every stored path. */
function locator(given: string[]): (stored: string) => string {
  return (stored) => {
    const path =
      given.find((it) => it.startsWith(`${stored}=`))?.slice(stored.length + 1) ??
      given.find((it) => !it.includes('=')) ??
      stored;
    if (existsSync(path)) return path;
    throw new UsageError(
      `A step of this run used the kubeconfig ${stored}, and there is no file ${path}. Give its path here with --step-kubeconfig.`,
    );
  };
}

export async function undo(
  host: Host,
  flags: Flags & { wait: boolean; stepKubeconfig?: string[] },
  run = '',
): Promise<number> {
  const connected = connect(host, flags);
  const options = { wait: flags.wait, locate: locator(flags.stepKubeconfig ?? []) };
  return runAndReport(host, flags, await undoJob(connected, connected.namespace, run, options), connected);
}

export async function forget(host: Host, flags: Flags, marker = ''): Promise<number> {
  const [plan, step, extra] = marker.split('/');
  if (!plan || !step || extra !== undefined)
    throw new UsageError(`"${marker}" is not PLAN_NAME/STEP. "chartsweep history" lists the markers.`);
  const { server, stop, namespace, dryRun } = connect(host, flags);
  const client = server().client(stop);
  const found = dryRun
    ? Boolean(findMarker((await loadMarkers(client, namespace)).content, { plan, step })?.done)
    : (await clearMarkers(client, namespace, (it) => it.plan === plan && it.step === step)).length > 0;
  const text = found
    ? `${dryRun ? 'Would forget' : 'Forgot'} ${marker}: the next run performs it.`
    : `Namespace ${namespace} has no marker ${marker}. "chartsweep history" lists those that it has.`;
  print(host, flags, { kind: 'Forgotten', plan, step, found, dryRun }, () => printable(text));
  return EXIT.succeeded;
}
