// Whose a live CRD is. One from a chart's crds/, or from kubectl, has no mark, and is anybody's to upgrade, but not to downgrade.

import type { Context, Target } from '../change/change.ts';
import { describeRelease, isSameRelease, markedRelease } from '../helm/marks.ts';
import { type KubeObject, ownersOfField } from '../kube/objects.ts';
import { findApplication, findDeployer, isArgoCd } from '../ownership/deployer.ts';
import { trackerOf } from '../ownership/trackers.ts';
import { type Ownership, theirs, unproven } from '../ownership/verdict.ts';
import { isRollback } from '../util/events.ts';
import { shellWord } from '../util/shell.ts';
import { isInRange, readVersion } from '../util/version.ts';

/** Installers that label their CRDs, and put their own definition back. */
const INSTALLERS = [
  { title: 'the Operator Lifecycle Manager', label: 'olm.managed', value: 'true' },
  { title: "the cluster's addon manager", label: 'addonmanager.kubernetes.io/mode', value: 'Reconcile' },
];

/** Labels and annotations that give the version of the software which a CRD came with. */
const EDITIONS = [
  'gateway.networking.k8s.io/bundle-version',
  'operator.prometheus.io/version',
  'app.kubernetes.io/version',
];

/** Whether the run's own release has had it in its templates. */
export function isInOwnManifest(live: KubeObject, { release, namespace }: Context): boolean {
  const marked = markedRelease(live);
  return Boolean(marked && release && isSameRelease(marked, { name: release, namespace }));
}

async function otherOwnerOf(target: Target, context: Context): Promise<string | undefined> {
  const { object } = target;
  const { reader, namespace, job, release } = context;
  const marked = markedRelease(object);
  if (marked && !isInOwnManifest(object, context)) {
    const hint = release ? '' : `; if this run is for that release, pass --release ${shellWord(marked.name)}`;
    return `Helm ${describeRelease(marked)}${hint}`;
  }
  const tracker = trackerOf(target);
  if (tracker) {
    const own = await findApplication(context, release);
    const isOwn = own ? own.title === tracker.title : release && tracker.application?.name === release;
    return isOwn ? undefined : tracker.title;
  }
  const installer = INSTALLERS.find(({ label, value }) => object.metadata.labels?.[label] === value);
  if (installer) return installer.title;
  const [owner] = object.metadata.ownerReferences ?? [];
  if (owner) return `${owner.kind} ${owner.name}`;
  // Argo CD may leave a CRD without its tracking mark. Which Application has applied it is then not known.
  if (marked || !ownersOfField(object, 'spec', 'versions').some(isArgoCd)) return undefined;
  return job && (await findDeployer(reader, namespace, job)) === 'argocd' ? undefined : 'Argo CD';
}

function newerEdition(live: KubeObject, file: KubeObject): string | undefined {
  for (const key of EDITIONS) {
    const [present, own] = [live, file].map(({ metadata: { annotations, labels } }) =>
      readVersion(annotations?.[key] ?? labels?.[key] ?? ''),
    );
    if (present && own && isInRange(present, `>${own}`)) return `its ${key} is ${present}, and the file's only ${own}`;
  }
  return undefined;
}

/** Undefined unless another release or deployer has it, or may have brought a newer one than the file's. */
export async function foreignOwnership(
  target: Target,
  file: KubeObject,
  context: Context,
): Promise<Ownership | undefined> {
  const owner = await otherOwnerOf(target, context);
  if (owner) return theirs(`it belongs to ${owner}`);
  const isMeant = isRollback(context.event) || isInOwnManifest(target.object, context);
  const newer = isMeant ? undefined : newerEdition(target.object, file);
  return newer ? unproven(`${newer}, so another release may need it`) : undefined;
}
