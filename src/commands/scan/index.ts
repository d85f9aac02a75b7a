// `scan` looks for what past upgrades have left in a cluster. Its checks are given a reader, so they cannot write.

import { callsIn } from '../../guards/neighbours/callers.ts';
import { builtIn } from '../../kube/built-in.ts';
import type { Reader } from '../../kube/client.ts';
import { idOf } from '../../kube/objects.ts';
import { messageOf } from '../../util/errors.ts';
import { limit } from '../../util/signals.ts';
import { printable } from '../../util/text.ts';
import { connect } from '../common/connect.ts';
import { EXIT, type Flags, type Host, isRich, print, usesColour } from '../common/host.ts';
import { findDeadApis } from './apis.ts';
import { attempt, type Finding, isFatal, type Scan, TITLES } from './check.ts';
import { findStandingHolds } from './holds.ts';
import { findLeftoverHooks } from './hooks.ts';
import { findMissing } from './missing.ts';
import { findOrphans } from './orphans.ts';
import { planOf, renderScan, type ScanResult, scanAsJson, scanAsMarkdown } from './output.ts';
import { findReleases, pendingReleases } from './releases.ts';
import { findStuckRollouts } from './rollouts.ts';
import { judgeWebhooks, listConfigurations } from './webhooks.ts';

type ScanFlags = Flags & { allNamespaces?: boolean; exitCode?: boolean; pendingFor: number };

/** A dead API's 503 would be tried again for half a minute. */
const DISCOVERY_MS = 15_000;
const CLEAR_LINE = '\r\u001b[K';
const PROGRESS_COLUMNS = 79;

function worstFirst(findings: Finding[]): Finding[] {
  const keyOf = ({ reason, urgent, namespace = '', kind, name }: Finding): string =>
    [Object.keys(TITLES).indexOf(reason), urgent ? 0 : 1, namespace, kind, name].join(' ');
  const keyed = findings.map((finding) => ({ finding, key: keyOf(finding) }));
  return keyed.sort((a, b) => (a.key < b.key ? -1 : 1)).map(({ finding }) => finding);
}

/** Webhooks may still call a namespace that is gone, so a scan of one goes on. */
async function checkNamespace({ reader, notes }: Scan, name: string): Promise<void> {
  const reading = reader.get({ type: builtIn('namespaces'), name }, { metadataOnly: true });
  const mayExist = await reading.catch((error: unknown) => (isFatal(error) ? Promise.reject(error) : true));
  if (!mayExist) notes.add(`Namespace ${name} does not exist.`);
}

/** One check at a time, so that memory holds the pages of only one. */
async function runChecks(scan: Scan): Promise<ScanResult> {
  const found: Finding[][] = [];
  let releases = 0;
  let failure: unknown;
  try {
    scan.progress('Checking APIs');
    if (scan.namespace) await checkNamespace(scan, scan.namespace);
    found.push(await findDeadApis(scan));
    const configurations = await listConfigurations(scan);
    scan.progress("Reading Helm's records");
    const recorded = await findReleases(scan);
    const orphans = await findOrphans(scan, recorded);
    const all = [...recorded.all, ...orphans.late];
    releases = all.length;
    found.push(orphans.findings, pendingReleases(scan, all));
    scan.progress('Checking for missing objects');
    found.push(await findMissing(scan, all));
    scan.progress('Checking webhooks');
    found.push(await judgeWebhooks(scan, configurations, new Map(orphans.findings.map((it) => [idOf(it), it]))));
    scan.progress('Checking StatefulSets');
    found.push((await attempt(scan, 'StatefulSets were not checked', findStuckRollouts(scan))) ?? []);
    scan.progress('Checking hooks');
    // Only a release's records tell whether Helm is between two of its hooks.
    if (recorded.complete) found.push(await findLeftoverHooks(scan, all));
    scan.progress('Checking holds');
    found.push(await findStandingHolds(scan, all));
  } catch (error) {
    failure = error;
    scan.gaps.add(`The scan did not finish. ${messageOf(error)}`);
  }
  const { namespace, gaps, notes } = scan;
  const warnings = [...gaps, ...notes].sort();
  return { namespace, findings: worstFirst(found.flat()), warnings, incomplete: gaps.size > 0, releases, failure };
}

export async function scan(host: Host, flags: ScanFlags): Promise<number> {
  const showsProgress = isRich(host, 'err');
  // Whatever else is written there takes the place of the progress line.
  const err = showsProgress ? { write: (text: string) => host.err.write(CLEAR_LINE + text) } : host.err;
  const { server, stop, namespace } = connect({ ...host, err }, flags);
  // A scan sends only GET requests, so it finds out what it may read by reading.
  const reader: Reader = { ...server().client(stop), may: async () => true };
  const result = await runChecks({
    reader,
    impatient: () => server().client(limit(stop, DISCOVERY_MS, 'Its API does not answer.')),
    namespace: flags.allNamespaces ? undefined : namespace,
    pendingForMs: flags.pendingFor,
    calls: callsIn(reader),
    progress: (doing) => showsProgress && err.write(printable(doing).slice(0, PROGRESS_COLUMNS)),
    catalogs: new Map(),
    outages: new Map(),
    seen: new Set(),
    unlisted: new Set(),
    gaps: new Set(),
    notes: new Set(),
  });
  if (showsProgress) err.write('');

  const { findings, incomplete, failure } = result;
  // A scan that could not look must not say that it found nothing.
  if (failure && findings.length === 0) throw failure;
  if (flags.output === 'plan') host.out(planOf(result, flags));
  else if (flags.output === 'markdown') host.out(`${scanAsMarkdown(result, flags)}\n`);
  else print(host, flags, scanAsJson(result, flags), () => renderScan(result, flags, usesColour(host)));
  if (failure) throw failure;
  if (!flags.exitCode) return EXIT.succeeded;
  if (findings.length > 0) return EXIT.found;
  return incomplete ? EXIT.refused : EXIT.succeeded;
}
