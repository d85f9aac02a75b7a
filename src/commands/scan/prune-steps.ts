// Turns candidates for orphans into findings, each with the `prune` step that would delete it.

import { DEFAULT_MAX_DELETES, prune } from '../../actions/prune/index.ts';
import { idOfChange, refOfTarget } from '../../change/builders.ts';
import type { Change, Deletion } from '../../change/change.ts';
import type { Release } from '../../helm/marks.ts';
import { DRIVERS, resourceOf } from '../../helm/storage.ts';
import { check } from '../../util/fields.ts';
import { sentence } from '../../util/text.ts';
import { type Advice, type Finding, type Fix, propose, type Scan, type StepFields } from './check.ts';
import { decide, explainVeto, findNeighbours, objectionsTo, vetoesOf } from './objections.ts';
import { type Found, type Installed, keyOfRelease } from './releases.ts';

/** An object with a release's marks that the release does not seem to want. */
export interface Candidate {
  release: Required<Release>;
  change: Deletion;
  /** Helm made it, and nobody has plainly taken it over. */
  isHelms: boolean;
  /** Says which other release has it in its deployed manifest. */
  stillWanted?: string;
}

const UNCHECKED = 'What depends on it could not be checked.';

/** The fields that select these very objects, and no later ones of their names. */
function pinnedTo(changes: Change[]) {
  const resources = [...new Set(changes.map(({ type }) => type.resource))].sort();
  const names = [...new Set(changes.map(({ object }) => object.metadata.name))].sort();
  // A role's name may hold what no plan's names may, such as a `*`.
  const canName = check(prune.schema, { names }).problems.length === 0;
  return { resources, ...(canName && { names }), uids: changes.map(({ object }) => object.metadata.uid).sort() };
}

/** A step's `namespace` is also its release's, unless the run itself belongs to the release. */
const runFor = ({ name, namespace: home }: Required<Release>, namespace: string): Fix['run'] => ({
  namespace: home,
  release: namespace === home ? undefined : name,
});

/** Has `prune` judge candidates of one release that are all in `namespace`. Cluster-scoped ones count as in its own. */
export async function orphansOf(
  scan: Scan,
  release: Installed,
  namespace: string,
  candidates: Candidate[],
): Promise<Finding[]> {
  const { storage } = release;
  const specFor = (changes: Change[]) => ({
    release: release.name,
    namespace,
    ...pinnedTo(changes),
    ...(storage.namespace !== release.namespace && { storageNamespace: storage.namespace }),
    ...(storage.driver !== 'secret' && { driver: storage.driver }),
    ...(changes.length > DEFAULT_MAX_DELETES && { maxDeletes: changes.length }),
  });
  const run = runFor(release, namespace);
  const decision = await decide(scan, prune, specFor(candidates.map(({ change }) => change)), run);
  for (const warning of decision.warnings ?? []) scan.gaps.add(warning);
  const byUid = new Map(candidates.map((it) => [it.change.object.metadata.uid, it]));
  const candidateOf = ({ object }: Change): Candidate | undefined => byUid.get(object.metadata.uid);
  const orphans = (decision.changes ?? []).filter((change) => {
    const [candidate, whose] = [candidateOf(change), change.ownership?.whose];
    return candidate && (whose === 'ours' || (candidate.isHelms && whose === 'unknown'));
  });

  const unwanted = orphans.filter((it) => !candidateOf(it)?.stillWanted);
  const seen = await findNeighbours(scan, unwanted);
  const objections = await objectionsTo(scan, seen ?? unwanted);
  const used = new Set(seen?.filter(({ neighbours }) => neighbours?.users.length).map(idOfChange));
  const doubt =
    (decision.empty && `${decision.empty}, which may be a mistake. If it is not, add "allow: [empty]" to this step.`) ??
    (seen ? undefined : UNCHECKED) ??
    (run.release && "It is outside its release's namespace, so it needs a run of its own.");
  // In one step, a workload takes its ConfigMaps along, and a webhook configuration its server.
  const shared = { prune: specFor(unwanted.filter((it) => !objections.has(idOfChange(it)))) };

  function adviceOn(change: Change): Advice {
    const objection = candidateOf(change)?.stillWanted ?? objections.get(idOfChange(change));
    if (used.has(idOfChange(change)) && !objection)
      return propose('Prune it, with the orphan that uses it.', { step: shared, run }, doubt);
    return propose('Prune it.', { step: { prune: specFor([change]) }, shared, run }, objection ?? doubt);
  }
  return orphans.map((change) => ({
    ...refOfTarget(change),
    reason: 'orphaned',
    message: `${sentence(change.ownership?.evidence ?? '')} It is ${change.message}.`,
    ...adviceOn(change),
  }));
}

/** A new install adopts an object with its release's marks and need not change it, so the condition is on the records. */
function whileNotInstalled(release: Required<Release>, uninstalled?: Installed, anywhere = false): StepFields {
  const selector = `owner=helm,name=${release.name}`;
  if (uninstalled) {
    const { namespace, driver = 'secret' } = uninstalled.storage;
    const newest = `${selector},version=${uninstalled.head?.newest.number},status=uninstalled`;
    return { exists: { resources: [resourceOf({ driver })], namespace, selector: newest } };
  }
  const resources = DRIVERS.map((driver) => resourceOf({ driver }));
  return {
    absent: { resources, ...(anywhere ? { allNamespaces: true } : { namespace: release.namespace }), selector },
  };
}

function fixOfLeftover({ release, change }: Candidate, when: StepFields): Fix | undefined {
  const { namespace = release.namespace } = change.object.metadata;
  const spec = { release: release.name, namespace, ...pinnedTo([change]), wanted: [] };
  // An annotation can hold what no release's name could.
  if (check(prune.schema, spec).problems.length > 0) return undefined;
  // The release's namespace may be gone, and the run needs one for its backup.
  const run = change.type.namespaced ? runFor(release, namespace) : { namespace: 'default' };
  return { step: { when, prune: spec }, run, planned: false };
}

function guardOn(seen: Change | undefined): string {
  if (!seen) return ` ${UNCHECKED}`;
  const [veto] = vetoesOf([{ ...seen, ownership: undefined }]);
  return veto ? ` ${explainVeto(veto)}` : '';
}

/**
 * Objects of releases that were uninstalled, or that have no records left. Nothing says whether they are wanted.
 */
export async function leftoversOf(
  scan: Scan,
  leftovers: Candidate[],
  { records, names, everywhere }: Found,
): Promise<Finding[]> {
  const changes = leftovers.map(({ change }) => change);
  const seen = await findNeighbours(scan, changes);
  return leftovers.map((candidate, index) => {
    const { release, change, stillWanted } = candidate;
    const uninstalled = records.find((it) => keyOfRelease(it) === keyOfRelease(release));
    const state = uninstalled ? 'was uninstalled' : `has no records left${everywhere ? '' : ' in its namespace'}`;
    const doubt = uninstalled
      ? ''
      : `Helm may keep them in SQL${everywhere ? '' : ' or in another namespace'}, or they may have been lost. `;
    return {
      ...refOfTarget(change),
      reason: 'orphaned',
      message: `Helm made it for release ${keyOfRelease(release)}, which ${state}.`,
      next: change.blockedBy
        ? sentence(change.blockedBy.message)
        : (stillWanted ?? `${doubt}If nothing needs it, delete it.${guardOn(seen?.[index])}`),
      fix: fixOfLeftover(candidate, whileNotInstalled(release, uninstalled, everywhere && !names.has(release.name))),
    };
  });
}
