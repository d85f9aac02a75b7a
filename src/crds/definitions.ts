// What a CRD is to become, whether it is this release's to change, and the changes that applyCRDs and undo make of that.

import { slim } from '../change/builders.ts';
import type { Change, Context, Patch, Target } from '../change/change.ts';
import { metadataChange, unmetFields } from '../change/metadata.ts';
import { describeRelease, isHelm, isSameRelease, markedRelease } from '../helm/marks.ts';
import {
  apiVersionOf,
  type KubeObject,
  type ManagedFields,
  ownersOfField,
  type ResourceType,
} from '../kube/objects.ts';
import { findApplication, findDeployer, isArgoCd } from '../ownership/deployer.ts';
import { type Ownership, theirs, unproven } from '../ownership/index.ts';
import { trackerOf } from '../ownership/trackers.ts';
import { hasCertificate } from '../resources/certificates.ts';
import { CA_BUNDLE, type Definition, type DefinitionSpec, digestOf, outlineOf } from '../resources/definition.ts';
import type { MetadataEdit } from '../state/backups.ts';
import { pack } from '../state/store.ts';
import { isRollback } from '../util/events.ts';
import { stringifyExactly } from '../util/json.ts';
import { valueAt, withValue } from '../util/paths.ts';
import type { Reason } from '../util/reasons.ts';
import { shellWord } from '../util/shell.ts';
import { isInRange, readVersion } from '../util/version.ts';
import { isMapping } from '../util/yaml.ts';

/** A CRD's whole spec, with the server's defaults, and the labels and annotations to set. */
interface Wanted extends MetadataEdit {
  name: string;
  spec: DefinitionSpec;
  /** Annotations that go with any other change, and are no reason for one. */
  notes?: MetadataEdit['annotations'];
}

/** A definition may be a megabyte, and is several times that while it is parsed. */
export const DEFINITIONS_AT_ONCE = 2;
const PACKED_BYTES_AT_ONCE = 100_000;

/** The fields of `live` that `wanted` lacks. A list is replaced whole, so nothing in one counts. */
function extraFields(live: unknown, wanted: unknown, path: string[] = []): string[][] {
  if (!isMapping(live) || !isMapping(wanted)) return [];
  return Object.entries(live).flatMap(([key, value]) =>
    wanted[key] === undefined || wanted[key] === null
      ? [[...path, key]]
      : extraFields(value, wanted[key], [...path, key]),
  );
}

const withNotes = ({ notes, ...wanted }: Wanted): Wanted =>
  notes ? { ...wanted, annotations: { ...wanted.annotations, ...notes } } : wanted;

function packed(type: ResourceType, wanted: Wanted): Buffer {
  const { spec, ...metadata } = withNotes(wanted);
  return pack(stringifyExactly({ apiVersion: apiVersionOf(type), kind: type.kind, metadata, spec }));
}

export function creation(type: ResourceType, wanted: Wanted): Change {
  const metadata = { name: wanted.name, uid: `new/${wanted.name}`, resourceVersion: '' };
  return {
    op: 'create',
    type,
    object: { metadata, spec: outlineOf(wanted.spec) },
    write: { verb: 'apply', packed: packed(type, wanted), creates: true },
    outcome: 'created',
    reason: 'missing',
    message: `with ${wanted.spec.versions.map(({ name }) => name).join(', ')}`,
  };
}

function inWords(live: DefinitionSpec, wanted: DefinitionSpec): string {
  const versionsOf = ({ versions }: DefinitionSpec): string =>
    versions.map(({ name, storage }) => (storage && versions.length > 1 ? `${name} (storage)` : name)).join(', ');
  const [before, after] = [versionsOf(live), versionsOf(wanted)];
  return before === after ? `a new definition of ${after}` : `versions ${after}, in place of ${before}`;
}

/** The change that makes `live` as wanted, or that finishes an interrupted one. Undefined if none is due. */
export function redefinition(type: ResourceType, live: Definition, wanted: Wanted, reason: Reason): Patch | undefined {
  const fields = unmetFields(live, wanted);
  const isSameSpec = digestOf(live.spec) === digestOf(wanted.spec);
  if (isSameSpec && fields.length === 0) return metadataChange({ type, object: live }, {}, reason);
  const removes = [
    ...extraFields(live.spec, wanted.spec, ['spec']),
    ...unmetFields(live, withNotes(wanted)).flatMap(({ path, after }) => (after === null ? [path] : [])),
  ];
  return {
    type,
    object: slim(live),
    found: { byName: true },
    write: { verb: 'apply', packed: packed(type, wanted), removes },
    outcome: 'patched',
    reason,
    message: isSameSpec ? 'new labels or annotations' : inWords(live.spec, wanted.spec),
  };
}

/** Gives the definitions among these changes stages, so that only so much is in flight at once. */
export function inTurns(changes: Change[]): Change[] {
  let bytes = 0;
  return changes.map((change) => {
    if (change.write?.verb !== 'apply') return change;
    bytes += change.write.packed.length;
    return { ...change, stage: Math.floor(bytes / PACKED_BYTES_AT_ONCE) };
  });
}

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
