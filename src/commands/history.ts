// `history` lists a namespace's stored runs and `once` markers, or prints one run's report.
import { type Report, reportOf } from '../change/report.ts';
import { findRun, type History, hasBackup, isExpired, loadHistory } from '../state/history.ts';
import { loadMarkers, successesOf } from '../state/markers.ts';
import { Failure } from '../util/errors.ts';
import { connect } from './common/connect.ts';
import { EXIT, type Flags, type Host, print } from './common/host.ts';
import { commandOn, renderReport, table, toSeconds } from './common/report.ts';

function storedReport(stored: History, run: string, namespace: string, flags: Flags): Report {
  const entry = findRun(stored, run);
  const report = reportOf(stored, entry);
  const undo = commandOn(flags, ['chartsweep', 'undo', run, '-n', namespace]);
  // The command is not stored, since a backup expires.
  if (report) return hasBackup(entry) && !entry.needless ? { ...report, undoCommand: undo } : report;
  const why =
    entry.status === 'unfinished' ? 'it is still running, or was killed' : 'newer reports have taken its place';
  const hint = `It can be undone without one: ${undo}`;
  throw new Failure('no-report', `Run ${run} has no stored report: ${why}.`, { hint });
}

export async function history(host: Host, flags: Flags, run?: string): Promise<number> {
  const { server, stop, namespace } = connect(host, flags);
  const client = server().client(stop);
  const stored = await loadHistory(client, namespace);
  if (run !== undefined) {
    const report = storedReport(stored, run, namespace, flags);
    print(host, flags, report, () => renderReport(report, flags));
    return EXIT.succeeded;
  }
  const runs = stored.content.runs.map((entry) => {
    const { plan, event, status, startedAt, summary } = entry;
    const backup = isExpired(entry) ? 'expired' : hasBackup(entry) ? 'stored' : 'none';
    return { run: entry.run, plan, event, status, startedAt, summary, backup };
  });
  const markers = (await loadMarkers(client, namespace)).content.markers.flatMap((marker) =>
    successesOf(marker).map((done) => ({ plan: marker.plan, step: marker.step, ...done })),
  );
  const runRows = runs.map((it) => [it.run, it.plan, it.event ?? '-', it.status, it.backup, it.summary || '-']);
  const keyOf = (key: string): string => (key.startsWith('key:') ? key.slice(4) : '(content)');
  const markerRows = markers.map((it) => [`${it.plan}/${it.step}`, keyOf(it.key), toSeconds(it.at), it.run]);
  const ofRuns = runs.length
    ? table(['RUN', 'PLAN', 'EVENT', 'STATUS', 'BACKUP', 'OBJECTS'], runRows)
    : `Namespace ${namespace} has no stored runs.`;
  const ofMarkers = markers.length ? `\n\n${table(['ONCE', 'KEY', 'DONE', 'RUN'], markerRows)}` : '';
  print(host, flags, { kind: 'History', runs, markers }, () => ofRuns + ofMarkers);
  return EXIT.succeeded;
}
