// What a CRD is to become: the file's definition, with the server's defaults and whatever others have added.

import { isHelm } from '../helm/marks.ts';
import { type ManagedFields, ownersOfField } from '../kube/objects.ts';
import { isArgoCd } from '../ownership/deployer.ts';
import { hasCertificate } from '../resources/certificates.ts';
import { CA_BUNDLE, type Definition, type DefinitionSpec } from '../resources/definition.ts';
import { valueAt, withValue } from '../util/paths.ts';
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
  return fields.length > 0 || live?.metadata.annotations?.[FROM_FILE]
    ? { [FROM_FILE]: fields.join() || null }
    : undefined;
}

export function wantedOf({ metadata: { name, labels, annotations }, spec }: Definition, live?: Definition): Wanted {
  const whole = withBundle(withDefaults(live ? withInjected(spec, live) : spec), live);
  return { name, labels, annotations, notes: notesOn(spec, live), spec: whole };
}
