// What a live CRD is to become, given a file's definition, and whether it is this release's to change.

import type { Context, Target } from '../change/change.ts';
import { describeRelease, isHelm, isSameRelease, markedRelease } from '../helm/marks.ts';
import { type KubeObject, type ManagedFields, ownersOfField } from '../kube/objects.ts';
import { findApplication, findDeployer, isArgoCd } from '../ownership/deployer.ts';
import { type Ownership, theirs, unproven } from '../ownership/index.ts';
import { trackerOf } from '../ownership/trackers.ts';
import { hasCertificate } from '../resources/certificates.ts';
import { CA_BUNDLE, type Definition, type DefinitionSpec } from '../resources/definition.ts';
import { isRollback } from '../util/events.ts';
import { valueAt, withValue } from '../util/paths.ts';
import { shellWord } from '../util/shell.ts';
import { isInRange, readVersion } from '../util/version.ts';
import { extraFields, type Wanted } from './definitions.ts';

const SERVICE = ['conversion', 'webhook', 'clientConfig', 'service'];

/**
 * chartsweep owns no field that it has written, by this step or by another. So this annotation lists those of the
 * `OPTIONAL` fields that came from a file, and go when the file drops them.
 */
const FROM_FILE = 'chartsweep/from-file';
const OPTIONAL = ['conversion', 'names.categories', 'names.shortNames'];

function withDefaults(spec: DefinitionSpec): DefinitionSpec {
  const { kind } = spec.names;
  const defaults: [string[], unknown][] = [
    [['names', 'singular'], kind.toLowerCase()],
    [['names', 'listKind'], `${kind}List`],
    [['conversion', 'strategy'], 'None'],
    [[...SERVICE, 'port'], valueAt(spec, SERVICE) ? 443 : undefined],
  ];
  return defaults.reduce(
    (all, [path, value]) => (value && !valueAt(all, path) ? withValue(all, path, value) : all),
    spec,
  );
}

/** An operator may change `versions` too, but these write a whole definition. */
const isInstaller = (entry: ManagedFields): boolean =>
  isHelm(entry) ||
  isArgoCd(entry) ||
  /^(kubectl(-client-side-apply|-replace)?|kustomize-controller)$/.test(entry.manager ?? '');

/** Whether someone has set this field of the spec who did not write the definition itself, such as an operator. */
function isInjected(live: Definition, path: string[]): boolean {
  const authors = [
    ...ownersOfField(live, 'spec', 'group'),
    ...ownersOfField(live, 'spec', 'versions').filter(isInstaller),
  ];
  return ownersOfField(live, 'spec', ...path).some((owner) => !authors.includes(owner));
}

/** Whether an injector, or a step such as `patch`, has added this field. `path` leads to the part that has an owner. */
function isAdded(live: Definition, field: string, path: string[]): boolean {
  if (ownersOfField(live, 'spec', ...path).length > 0) return isInjected(live, path);
  return OPTIONAL.includes(field) && !live.metadata.annotations?.[FROM_FILE]?.split(',').includes(field);
}

/** A placeholder such as `Cg==` would keep a new CRD from being established, and break a working one. */
function withBundle(spec: DefinitionSpec, live?: Definition): DefinitionSpec {
  if (!valueAt(spec, CA_BUNDLE.slice(0, -1))) return spec;
  const [own, present] = [spec, live?.spec].map((it) => valueAt(it, CA_BUNDLE));
  const isUsable = typeof own === 'string' && hasCertificate(own);
  return withValue(spec, CA_BUNDLE, isUsable && !(live && present && isInjected(live, CA_BUNDLE)) ? own : present);
}

function withInjected(spec: DefinitionSpec, live: Definition): DefinitionSpec {
  const saysHowToConvert = Boolean(spec.conversion?.strategy);
  const kept = extraFields(live.spec, spec).filter(([key = '', ...rest]) => {
    // Turning this off would drop fields from the stored objects, so only the file's own word does it.
    if (key === 'preserveUnknownFields') return true;
    if (key === 'conversion') return !saysHowToConvert && isAdded(live, key, ['conversion', 'strategy']);
    return isAdded(live, [key, ...rest].join('.'), [key, ...rest]);
  });
  return kept.reduce((all, path) => withValue(all, path, valueAt(live.spec, path)), spec);
}

function notesOn(spec: DefinitionSpec, live?: Definition): Wanted['notes'] {
  const fields = OPTIONAL.filter((it) =>
    it === 'conversion' ? spec.conversion?.webhook : valueAt(spec, it.split('.')),
  );
  if (fields.length > 0) return { [FROM_FILE]: fields.join() };
  return live?.metadata.annotations?.[FROM_FILE] ? { [FROM_FILE]: null } : undefined;
}

/** The file's definition, with the server's defaults and whatever others have added. */
export function wantedOf({ metadata: { name, labels, annotations }, spec }: Definition, live?: Definition): Wanted {
  const whole = withBundle(withDefaults(live ? withInjected(spec, live) : spec), live);
  return { name, labels, annotations, notes: notesOn(spec, live), spec: whole };
}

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

/**
 * Undefined unless another release or deployer has the CRD, or may have brought a newer one than the file's. One from a
 * chart's crds/, or from kubectl, has no mark, and is anybody's to upgrade, but not to downgrade.
 */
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
