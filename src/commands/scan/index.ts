// Looks for what past upgrades have left in a cluster. It is given a reader, so it cannot write.

import { builtIn } from '../../kube/built-in.ts';
import { idOf } from '../../kube/objects.ts';
import { messageOf } from '../../util/errors.ts';
import { findDeadApis } from './apis.ts';
import { type Finding, REASONS } from './finding.ts';
import { findStandingHolds } from './holds.ts';
import { findLeftoverHooks } from './hooks.ts';
import { createLook, isFatal, type Look, type Options } from './look.ts';
import { findOrphans } from './orphans.ts';
import { findReleases, pendingReleases } from './releases.ts';
import { findStuckRollouts } from './rollouts.ts';
import { judgeWebhooks, listConfigurations } from './webhooks.ts';

export interface Scan {
  /** The worst first. */
  findings: Finding[];
  warnings: string[];
  /** Something could not be checked. The warnings say what. */
  incomplete: boolean;
  releases: number;
  /** What ended the scan early. What it had found by then is still given. */
  failure?: unknown;
}

function sorted(findings: Finding[]): Finding[] {
  const keyOf = ({ reason, urgent, namespace = '', kind, name }: Finding): string =>
    [REASONS.indexOf(reason), urgent ? 0 : 1, namespace, kind, name].join(' ');
  const keyed = findings.map((finding) => ({ finding, key: keyOf(finding) }));
  return keyed.sort((a, b) => (a.key < b.key ? -1 : 1)).map(({ finding }) => finding);
}

/** Webhooks may still call a namespace that is gone, so a scan of one goes on. */
async function checkNamespace({ reader, namespace: name, note }: Look): Promise<void> {
  if (name === undefined) return;
  try {
    const found = await reader.get({ type: builtIn('namespaces'), name }, { metadataOnly: true });
    if (!found) note(`Namespace ${name} does not exist.`);
  } catch (error) {
    if (isFatal(error)) throw error;
  }
}

export async function scanCluster(options: Options): Promise<Scan> {
  const [warnings, notes] = [new Set<string>(), new Set<string>()];
  const look = createLook(options, warnings, notes);
  const found: Finding[][] = [];
  let releases = 0;
  let failure: unknown;
  // One check at a time, so that memory holds the pages of only one.
  try {
    look.progress('Checking APIs');
    await checkNamespace(look);
    const apis = await findDeadApis(look);
    found.push(apis.findings);
    const configurations = await listConfigurations(look);
    look.progress("Reading Helm's records");
    const recorded = await findReleases(look);
    const orphans = await findOrphans(look, recorded, apis.outageOf);
    const all = [...recorded.all, ...orphans.late];
    releases = all.length;
    found.push(orphans.findings, pendingReleases(look, all));
    look.progress('Checking webhooks');
    found.push(await judgeWebhooks(look, configurations, new Map(orphans.findings.map((it) => [idOf(it), it]))));
    look.progress('Checking StatefulSets');
    found.push(await findStuckRollouts(look));
    look.progress('Checking hooks');
    // Only a release's records tell whether Helm is between two of its hooks.
    if (recorded.complete) found.push(await findLeftoverHooks(look, all));
    look.progress('Checking holds');
    found.push(await findStandingHolds(look, all));
  } catch (error) {
    failure = error;
    warnings.add(`The scan did not finish. ${messageOf(error)}`);
  }
  return {
    findings: sorted(found.flat()),
    warnings: [...warnings, ...notes].sort(),
    incomplete: warnings.size > 0,
    releases,
    failure,
  };
}
