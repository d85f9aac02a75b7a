// Has `prune` judge one release's suspects, and turns its answer into findings and steps.

import { prune } from '../../actions/prune/index.ts';
import { DEFAULT_MAX_DELETES } from '../../actions/prune/spec.ts';
import { refOfTarget } from '../../change/builders.ts';
import type { Change } from '../../change/change.ts';
import type { Release } from '../../helm/marks.ts';
import { check } from '../../util/fields.ts';
import { type Finding, sentence } from './finding.ts';
import type { Look } from './look.ts';
import type { Installed } from './releases.ts';
import { decisionOf, idOfChange, lookAround, objectionsTo, UNCHECKED } from './trial.ts';

/** An object with a release's marks that the release does not seem to want. */
export interface Suspect {
  release: Required<Release>;
  change: Change;
  /** Helm made it, and nobody has plainly taken it over. */
  isHelms: boolean;
  /** Another release that has it in its deployed manifest. */
  sharedWith?: string;
}

export const doubtAboutSharing = ({ sharedWith }: Suspect): string | undefined =>
  sharedWith && `Release ${sharedWith} has it in its manifest, and may still need it.`;

const namesOf = (changes: Change[]): string[] => [...new Set(changes.map(({ object }) => object.metadata.name))].sort();
const resourcesOf = (changes: Change[]): string[] => [...new Set(changes.map(({ type }) => type.resource))].sort();

/** The fields that select these very objects, and no later ones of their names. */
export function pinnedTo(changes: Change[]) {
  const [resources, names] = [resourcesOf(changes), namesOf(changes)];
  // A role's name may hold what no plan's names may, such as a `*`.
  const canName = check(prune.schema, { names }).problems.length === 0;
  return { resources, ...(canName && { names }), uids: changes.map(({ object }) => object.metadata.uid).sort() };
}

function pruneSpecFor({ name, namespace: home, storage }: Installed, namespace: string, changes: Change[]) {
  return {
    release: name,
    namespace,
    ...pinnedTo(changes),
    ...(storage.namespace !== home && { storageNamespace: storage.namespace }),
    ...(storage.driver !== 'secret' && { driver: storage.driver }),
    ...(changes.length > DEFAULT_MAX_DELETES && { maxDeletes: changes.length }),
  };
}

/** The suspects are all in `namespace`. Cluster-scoped ones count as in the release's own. */
export async function confirm(
  look: Look,
  release: Installed,
  namespace: string,
  suspects: Suspect[],
): Promise<Finding[]> {
  const specFor = (some: Change[]) => pruneSpecFor(release, namespace, some);
  const isAtHome = namespace === release.namespace;
  // A step's `namespace` is also its release's, unless the run itself belongs to the release.
  const run = { namespace: release.namespace, release: isAtHome ? undefined : release.name };
  const decision = await decisionOf(look.reader, prune, specFor(suspects.map(({ change }) => change)), run);
  const { changes: candidates = [], empty, warnings = [] } = decision;
  for (const warning of warnings) look.warn(warning);
  const byUid = new Map(suspects.map((it) => [it.change.object.metadata.uid, it]));
  const changes = candidates.filter(({ object, ownership }) => {
    const suspect = byUid.get(object.metadata.uid);
    return suspect && (ownership?.whose === 'ours' || (suspect.isHelms && ownership?.whose === 'unknown'));
  });

  const objections = new Map<string, string>();
  for (const suspect of suspects) {
    const sharing = doubtAboutSharing(suspect);
    if (sharing) objections.set(idOfChange(suspect.change), sharing);
  }
  const unshared = changes.filter((it) => !objections.has(idOfChange(it)));
  const seen = await lookAround(look, unshared);
  for (const [id, objection] of await objectionsTo(look, seen ?? unshared)) objections.set(id, objection);
  const used = new Set(seen?.filter(({ neighbours }) => neighbours?.users.length).map(idOfChange));
  const doubt =
    (empty && `${empty}, which may be a mistake. If it is not, add "allow: [empty]" to this step.`) ??
    (seen ? undefined : UNCHECKED) ??
    (isAtHome ? undefined : "It is outside its release's namespace, so it needs a run of its own.");
  // In one step, a workload takes its ConfigMaps along, and a webhook configuration its server.
  const shared = { prune: specFor(unshared.filter((it) => !objections.has(idOfChange(it)))) };

  function wayOut(change: Change): Pick<Finding, 'next' | 'mend'> {
    const [objection, isUsed] = [objections.get(idOfChange(change)), used.has(idOfChange(change))];
    const step = isUsed && !objection ? shared : { prune: specFor([change]) };
    const next = objection ?? doubt;
    if (next) return { next, mend: { step, run, planned: false } };
    return {
      next: isUsed ? 'Prune it, with the orphan that uses it.' : 'Prune it.',
      mend: { step, shared, run, planned: true },
    };
  }
  return changes.map((change) => ({
    ...refOfTarget(change),
    reason: 'orphaned',
    message: `${sentence(change.ownership?.evidence ?? '')} It is ${change.message}.`,
    ...wayOut(change),
  }));
}
