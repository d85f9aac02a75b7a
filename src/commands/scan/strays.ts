// Objects of a release that was uninstalled, or that has no records left. Nothing says whether they are wanted.

import { prune } from '../../actions/prune/index.ts';
import { refOfTarget } from '../../change/builders.ts';
import type { Change } from '../../change/change.ts';
import type { Release } from '../../helm/marks.ts';
import { DRIVERS, resourceOf } from '../../helm/storage.ts';
import { check } from '../../util/fields.ts';
import { type Finding, type Mend, type StepFields, sentence } from './finding.ts';
import type { Look } from './look.ts';
import { doubtAboutSharing, pinnedTo, type Suspect } from './pruning.ts';
import { type Installed, keyOfRelease } from './releases.ts';
import { lookAround, objectionIn, UNCHECKED, vetoesOf } from './trial.ts';

/** A new install adopts an object with its release's marks and need not change it, so the condition is on the records. */
function whileNotInstalled(
  { name, namespace }: Required<Release>,
  uninstalled: Installed | undefined,
  isOnlyOne: boolean,
): StepFields {
  const selector = `owner=helm,name=${name}`;
  if (uninstalled) {
    const { storage, head } = uninstalled;
    const { driver = 'secret' } = storage;
    const newest = `${selector},version=${head?.newest.number},status=uninstalled`;
    return { exists: { resources: [resourceOf({ driver })], namespace: storage.namespace, selector: newest } };
  }
  const resources = DRIVERS.map((driver) => resourceOf({ driver }));
  return { absent: { resources, ...(isOnlyOne ? { allNamespaces: true } : { namespace }), selector } };
}

function mendOf({ release, change }: Suspect, when: StepFields): Mend | undefined {
  const { namespace = release.namespace } = change.object.metadata;
  const spec = { release: release.name, namespace, ...pinnedTo([change]), wanted: [] };
  // An annotation can hold what no release's name could.
  if (check(prune.schema, spec).problems.length > 0) return undefined;
  // A step's `namespace` is also its release's, unless the run itself belongs to the release.
  const run =
    namespace === release.namespace
      ? { namespace: change.object.metadata.namespace ?? 'default' }
      : { namespace: release.namespace, release: release.name };
  return { step: { when, prune: spec }, run, planned: false };
}

function guardOn(seen: Change | undefined): string {
  if (!seen) return ` ${UNCHECKED}`;
  const [veto] = vetoesOf([{ ...seen, ownership: undefined }]);
  return veto ? ` ${objectionIn(veto)}` : '';
}

/** `records` are those of every release with one of their names, in the whole cluster if `everywhere`. */
export async function strayFindings(
  look: Look,
  strays: Suspect[],
  records: Installed[],
  everywhere: boolean,
): Promise<Finding[]> {
  const seen = await lookAround(
    look,
    strays.map(({ change }) => change),
  );
  return strays.map((suspect, index) => {
    const { release, change } = suspect;
    const namesakes = records.filter(({ name }) => name === release.name);
    const uninstalled = namesakes.find(({ namespace }) => namespace === release.namespace);
    const fate = uninstalled ? 'was uninstalled' : `has no records left${everywhere ? '' : ' in its namespace'}`;
    const doubt = uninstalled
      ? ''
      : `Helm may keep them in SQL${everywhere ? '' : ' or in another namespace'}, or they may have been lost. `;
    return {
      ...refOfTarget(change),
      reason: 'orphaned',
      message: `Helm made it for release ${keyOfRelease(release)}, which ${fate}.`,
      next: change.blockedBy
        ? sentence(change.blockedBy.message)
        : (doubtAboutSharing(suspect) ?? `${doubt}If nothing needs it, delete it.${guardOn(seen?.[index])}`),
      mend: mendOf(suspect, whileNotInstalled(release, uninstalled, everywhere && namesakes.length === 0)),
    };
  });
}
