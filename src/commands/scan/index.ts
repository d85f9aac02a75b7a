// `scan` looks for what past upgrades have left in a cluster. Its checks are given a reader, so they cannot write.

import { builtIn } from '../../kube/built-in.ts';
import { idOf } from '../../kube/objects.ts';
import { Failure, messageOf } from '../../util/errors.ts';
import { follow, limit } from '../../util/signals.ts';
import { printable } from '../../util/text.ts';
import { connect } from '../common/connect.ts';
import { EXIT, type Flags, type Host, isRich, print, usesColour } from '../common/host.ts';
import { findDeadApis } from './apis.ts';
import { attempt, early, type Finding, isFatal, type Scan, TITLES } from './check.ts';
import { findStandingHolds } from './holds.ts';
import { findLeftoverHooks } from './hooks.ts';
import { findMissing } from './missing.ts';
import { findOrphans, lookAhead } from './orphans.ts';
import { planOf, renderScan, type ScanResult, scanAsJson, scanAsMarkdown } from './output.ts';
import { findReleases, pendingReleases } from './releases.ts';
import { findStuckRollouts } from './rollouts.ts';
import { survey } from './survey.ts';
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

/** Each check reads as soon as it can, so that the server works while the scan does. They end in a fixed order. */
async function runChecks(scan: Scan): Promise<ScanResult> {
  const found: Finding[][] = [];
  let releases = 0;
  let failure: unknown;
  try {
    scan.progress('Checking APIs');
    const apis = early(findDeadApis(scan));
    const reading = early(findReleases(scan, apis));
    const configurations = early(listConfigurations(scan));
    void lookAhead(scan);
    if (scan.namespace) await checkNamespace(scan, scan.namespace);
    found.push(await apis);
    scan.progress("Reading Helm's records");
    const recorded = await reading;
    const searching = findOrphans(scan, recorded);
    const known = early(searching.then(({ late }) => [...recorded.all, ...late]));
    const rollouts = early(attempt(scan, 'StatefulSets were not checked', findStuckRollouts(scan)));
    // Only a release's records tell whether Helm is between two of its hooks.
    const hooks = recorded.complete ? early(findLeftoverHooks(scan, known)) : [];
    const holds = early(findStandingHolds(scan, known));
    const [all, orphans] = [await known, (await searching).findings];
    releases = all.length;
    found.push(orphans, pendingReleases(scan, all));
    scan.progress('Checking for missing objects');
    found.push(await findMissing(scan, all));
    scan.progress('Checking webhooks');
    found.push(await judgeWebhooks(scan, await configurations, new Map(orphans.map((it) => [idOf(it), it]))));
    scan.progress('Checking StatefulSets');
    found.push((await rollouts) ?? []);
    scan.progress('Checking hooks');
    found.push(await hooks);
    scan.progress('Checking holds');
    found.push(await holds);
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
  const { server, ...connected } = connect({ ...host, err }, flags);
  const { signal: stop, abort } = follow(connected.stop);
  const namespace = flags.allNamespaces ? undefined : connected.namespace;
  const result = await runChecks({
    // A scan sends only GET requests, so it finds out what it may read by reading.
    ...survey({ ...server().client(stop), may: async () => true }, namespace),
    impatient: (ms = DISCOVERY_MS) => server().client(limit(stop, ms, 'Its API does not answer.')),
    namespace,
    pendingForMs: flags.pendingFor,
    progress: (doing) => showsProgress && err.write(printable(doing).slice(0, PROGRESS_COLUMNS)),
    namesakes: { names: [], lists: new Map() },
    outages: new Map(),
    seen: new Set(),
    unlisted: new Set(),
    gaps: new Set(),
    notes: new Set(),
  });
  // After a failure, other checks may still be reading.
  abort(new Failure('terminated', 'The scan has ended.'));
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
