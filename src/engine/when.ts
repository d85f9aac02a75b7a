// `when`: whether a step's conditions hold, and what it takes to find out.

import { refOfTarget } from '../change/builders.ts';
import type { Target } from '../change/change.ts';
import { looksFurther, needsBody, ownStatusOf, resourceStatusOf } from '../change/goals.ts';
import type { ObjectResult, StepReport } from '../change/report.ts';
import { select } from '../change/select.ts';
import { findOwn, findPrevious, noRecord } from '../helm/history.ts';
import { CHART_LABEL, labelledVersion } from '../helm/marks.ts';
import { recordName, recordRules, storageOf } from '../helm/storage.ts';
import { releaseStore } from '../helm/store.ts';
import type { Rule } from '../kube/access.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { describe } from '../kube/objects.ts';
import { isChartsweep } from '../ownership/keep-marks.ts';
import { LOOKUP_PERMISSIONS, LOOKUPS, type Lookup, type When } from '../plan/schema.ts';
import { rulesFor } from '../rbac/permissions.ts';
import { isFailed, type ResourceStatus } from '../resources/conditions.ts';
import type { Scope } from '../resources/scope.ts';
import { Refusal, UsageError } from '../util/errors.ts';
import { listSome } from '../util/text.ts';
import { isInRange } from '../util/version.ts';
import type { Execution } from './session.ts';

interface Judgement {
  holds: boolean;
  /** What was seen. */
  evidence: string;
  warnings?: string[];
  /** Why it may be the other way. */
  doubt?: string;
}

export const lookupsOf = (when: When = {}): Lookup[] => LOOKUPS.flatMap((key) => when[key] ?? []);

export const lookupRules = (when: When | undefined, scope: Scope): Rule[] =>
  lookupsOf(when).flatMap((lookup) => rulesFor(LOOKUP_PERMISSIONS, lookup, scope));

export function versionRules(when: When | undefined, scope: Scope): Rule[] {
  if (!when?.fromVersion) return [];
  if (!scope.release) throw new UsageError('"fromVersion" does not know its release.', { hint: 'Pass --release.' });
  return recordRules(storageOf(when, scope));
}

function inWords({ resources, names, where, chartVersion }: Lookup, absent: ObjectResult[]): string {
  const missing = absent.filter(({ reason }) => reason === 'not-installed').map(({ kind }) => kind);
  const parts = [
    resources.join(', '),
    names && `named ${listSome(names, 3)}`,
    where && `where ${where}`,
    chartVersion && `of a chart version in "${chartVersion}"`,
    missing.length > 0 && `(not installed: ${missing.join(', ')})`,
  ];
  return parts.filter(Boolean).join(' ');
}

/** An object that matches, or that may. */
interface Match {
  name: string;
  /** Why its state is not certain. */
  doubt?: string;
  /** It has no version to compare with `chartVersion`. */
  unversioned?: boolean;
}

/** The match, if its object is in the state that `where` names or may be. It throws if that can never be told. */
function matchIn(where: string, target: Target, match: Match, unmet: ResourceStatus | undefined): Match | undefined {
  if (!unmet) return match;
  if (isFailed(unmet) && (where.startsWith('jsonpath') || looksFurther(where, target)))
    throw new Refusal('unknown', `"where" cannot be judged for ${match.name}: ${unmet.message}.`);
  return unmet.status === 'Unknown' ? { ...match, doubt: unmet.message } : undefined;
}

async function matchesFor(lookup: Lookup, scope: Scope, reader: Reader): Promise<[Match[], ObjectResult[]]> {
  const { resources, names, where, chartVersion } = lookup;
  function pick(target: Target): (Match & { later?: Target }) | undefined {
    // The run would otherwise always find its own pod.
    if (isChartsweep(target.object) && !names) return undefined;
    const version = chartVersion && labelledVersion(target.object);
    if (chartVersion && version && !isInRange(version, chartVersion)) return undefined;
    const match = { name: describe(refOfTarget(target)), unversioned: Boolean(chartVersion && !version) };
    if (!where) return match;
    if (looksFurther(where, target)) return { ...match, later: target };
    return matchIn(where, target, match, ownStatusOf(where, target));
  }
  const metadataOnly = !where || !needsBody(where);
  const { picked, absent } = await select({ ...scope, reader }, { resources, selection: lookup, metadataOnly, pick });
  const matches = await concurrently(picked, async ({ later, ...match }) =>
    where && later ? matchIn(where, later, match, await resourceStatusOf(where, later, reader)) : match,
  );
  return [matches.flatMap((it) => it ?? []), absent];
}

/** If objects only may match, neither condition holds, and both are in doubt. */
async function look(key: 'exists' | 'absent', lookup: Lookup, scope: Scope, reader: Reader): Promise<Judgement> {
  const [matches, absent] = await matchesFor(lookup, scope, reader);
  const found = matches.flatMap(({ name, doubt, unversioned }) => (doubt || unversioned ? [] : name));
  const unversioned = matches.flatMap((it) => (it.unversioned ? it.name : []));
  const doubts = matches.flatMap(({ name, doubt }) => (doubt ? `${name}: ${doubt}` : []));
  const causes = [...unversioned.map((name) => `${name}: it has no version in the label ${CHART_LABEL}`), ...doubts];
  const isInDoubt = found.length === 0 && matches.length > 0;
  const doubt = isInDoubt ? `"${key}" cannot be judged, since an object may match. ${listSome(causes, 3, '; ')}.` : '';
  const warnings = [
    unversioned.length > 0 &&
      `With no version in the label ${CHART_LABEL}, these match no chartVersion: ${listSome(unversioned, 3)}.`,
    doubts.length > 0 && found.length === 0 && `These may match, and are not counted. ${listSome(doubts, 3, '; ')}.`,
  ].flatMap((it) => it || []);
  const evidence = found.length > 0 ? `found ${listSome(found, 3)}` : `found no ${inWords(lookup, absent)}`;
  return { holds: !doubt && found.length > 0 === (key === 'exists'), evidence, warnings, doubt };
}

async function judgeVersion(range: string, when: When, scope: Scope, home: Reader): Promise<Judgement> {
  const storage = storageOf(when, scope);
  const store = releaseStore(home, storage);
  const own = await findOwn(store);
  // An install that fails may take all the records with it.
  if (!own && (scope.event !== 'failure' || !storage.revision)) {
    const { release, namespace, revision } = storage;
    if (!revision) throw noRecord(`release ${release} has none in ${namespace}`);
    throw noRecord(`there is no ${namespace}/${recordName(storage, revision)}`);
  }
  const previous = own && (await findPrevious(store, own));
  if (!previous) return { holds: false, evidence: 'the release has not been deployed before' };
  const version = previous.content.chartVersion();
  const holds = isInRange(version, range);
  const verdict = `which is ${holds ? '' : 'not '}in "${range}"`;
  return { holds, evidence: `revision ${previous.revision.number} had chart version ${version}, ${verdict}` };
}

/**
 * The report of a step whose `when` does not hold. A preflight gives its own view of the cluster as `reader`.
 * A condition that is in doubt takes the action's safe side. With none, a doubtful `exists` skips the step, and a
 * doubtful `absent` refuses it.
 */
export async function skippedByWhen(
  { session, task, client, results }: Pick<Execution, 'session' | 'task' | 'client' | 'results'>,
  reader: Reader = client,
): Promise<StepReport | undefined> {
  const { when, scope, whenUndecided } = task;
  if (!when) return undefined;
  // Helm's records are on the run's own API server.
  const home = task.kubeconfig ? session.server().client(client.signal) : reader;
  const { fromVersion, exists, absent } = when;
  const conditions = [
    fromVersion && { judge: () => judgeVersion(fromVersion, when, scope, home), inDoubt: whenUndecided },
    exists && { judge: () => look('exists', exists, scope, reader), inDoubt: whenUndecided },
    absent && { judge: () => look('absent', absent, scope, reader), inDoubt: whenUndecided ?? 'refuse' },
  ].flatMap((it) => it || []);
  const [seen, doubts]: [string[], string[]] = [[], []];
  for (const { judge, inDoubt } of conditions) {
    const { holds, evidence, warnings, doubt } = await judge();
    if (doubt && inDoubt) {
      doubts.push(doubt);
      continue;
    }
    results.warn(warnings);
    if (!holds) return { ...results.report(), status: 'skipped', reason: 'when', message: evidence };
    seen.push(evidence);
  }
  const hint = 'Narrow the condition, or try again when that has changed.';
  if (doubts.length > 0 && whenUndecided !== 'perform') throw new Refusal('unknown', doubts.join(' '), { hint });
  results.warn(doubts.map((it) => `${it} The step runs.`));
  session.emit({ type: 'conditions-hold', task, evidence: [...seen, ...doubts].join('; ') });
  return undefined;
}
