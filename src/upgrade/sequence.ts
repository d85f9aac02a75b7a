// The writes of an install or an upgrade in Helm's order, each with what the earlier ones will have done by then.
import { isDeepStrictEqual } from 'node:util';
import type { V1PodSpec } from '@kubernetes/client-node';
import { listAround, notTextIn, type Rendered } from '../helm/manifest.ts';
import { deletesHookOn, hookEventsOf, inHooksOrder } from '../helm/rendered.ts';
import { JOBS } from '../kube/built-in.ts';
import { type Configuration, idOf, type KubeObject, type Ref, type ResourceType } from '../kube/objects.ts';
import { type OverlayEntry, typeDefinedBy } from '../kube/overlay.ts';
import type { Definition } from '../resources/definition.ts';
import { valueAt, withValue } from '../util/paths.ts';
import { isSameValue, isStoredForm } from '../util/values.ts';
import { isKept, refOfRendered } from './applying.ts';
import {
  alreadyThere,
  type Blocker,
  badlyNamed,
  notOwned,
  notText,
  removedApi,
  type Unchecked,
  unknownType,
} from './blockers.ts';
import type { Operation } from './forecast.ts';
import { type Found, isAddressable, type Wanted } from './lookup.ts';
import { merge } from './merge.ts';
import { RULES } from './rules.ts';
import { servedVersion } from './schema.ts';
import { type How, inVersionOf } from './sent.ts';

/** An object that the server's own admission reads, as it is and as it will be. */
export interface NewRule extends Pick<Found, 'ref' | 'live'> {
  next?: KubeObject;
}

export interface Write {
  verb: 'create' | 'update' | 'delete';
  found: Found;
  type: ResourceType;
  /** What is sent, or what is deleted. */
  next: Rendered;
  how: How;
  before?: Rendered;
  /** What chartsweep's steps will have made of the object, if they change it. */
  prepared?: KubeObject;
  isHook?: boolean;
  /** It is not sent as a dry run, and counts only for what it frees. */
  isAssumed?: boolean;
  /** The operation has made an object of this name already. */
  isRepeated?: boolean;
  /** What Helm has written under this name earlier in the operation. */
  namesake?: KubeObject;
  /** It is an item of a list. */
  isListed?: boolean;
  /** Its namespace is yet to be made. */
  lacksNamespace?: boolean;
  /** It binds a role that is yet to be made. */
  lacksRole?: boolean;
  /** What admission judges it by, where that will have changed. */
  newRules?: NewRule[];
  /** Its type's CRD, if that will be new or have another schema. */
  definition?: Definition;
  /** The webhook configurations that will have been changed or deleted. */
  altered?: { configuration: Configuration; isGone: boolean }[];
}

export interface Sequence {
  writes: Write[];
  blockers: Blocker[];
  unchecked: Unchecked[];
  warnings: string[];
}

const RBAC = 'rbac.authorization.k8s.io';

export const wantedOf = (object: Rendered, home: string): Wanted => ({
  ...refOfRendered(object, home),
  version: object.apiVersion.slice(object.apiVersion.lastIndexOf('/') + 1),
});

export const wantedNamespace = (name: string): Wanted => ({ group: '', kind: 'Namespace', namespace: name, name });

/** The account that a Job's pods need. */
export function accountOf(object: Rendered, home: string): Wanted | undefined {
  const name = object.kind === 'Job' && valueAt(object, ['spec', 'template', 'spec', 'serviceAccountName']);
  const isNamed = typeof name === 'string' && name !== '' && name !== 'default';
  return isNamed ? { ...refOfRendered(object, home), group: '', kind: 'ServiceAccount', name } : undefined;
}

const isNameless = ({ metadata }: Rendered): boolean => metadata.name === metadata.generateName;

/** `lacksHome` says that the release's namespace does not exist yet. */
export function sequenceOf(operation: Operation, find: (wanted: Wanted) => Found, lacksHome: boolean): Sequence {
  const { release, how, helm, isInstall } = operation;
  const home = release.namespace;
  const { writes, blockers, unchecked, warnings }: Sequence = { writes: [], blockers: [], unchecked: [], warnings: [] };
  /** The objects that will not be as they are today, by their ids. One that will have gone is undefined. */
  const written = new Map<string, KubeObject | undefined>();
  /** Those of them that will be new. */
  const made = new Set<string>();
  /** The CRDs that will have been written, by the group and kind that they define. */
  const definitions = new Map<string, { live?: KubeObject; next: KubeObject }>();
  let altered: NonNullable<Write['altered']> = [];
  /** The `RULES` that will have changed. */
  const newRules = new Map<string, NewRule>();

  const findObject = (object: Rendered): Found => find(wantedOf(object, home));
  const current = ({ ref, live }: Found): KubeObject | undefined =>
    written.has(idOf(ref)) ? written.get(idOf(ref)) : live;
  const isMade = (group: string, kind: string, name: unknown, namespace?: string): boolean =>
    made.has(idOf({ group, kind, name: String(name), namespace }));

  function note(found: Found, object: KubeObject | undefined): void {
    const { ref, live } = found;
    if (!object) made.delete(idOf(ref));
    else if (!current(found)) made.add(idOf(ref));
    written.set(idOf(ref), object);
    const differs = (path: string[], isSame = isSameValue): boolean =>
      !object || !isSame(valueAt(live, path), valueAt(object, path), []);
    if (live && ref.kind.endsWith('WebhookConfiguration') && differs(['webhooks'], isStoredForm))
      altered = [...altered, { configuration: { ...live, kind: ref.kind }, isGone: !object }];
    const rule = RULES[ref.kind];
    // A class that is new has no claim to grow.
    if (
      rule &&
      (live || ref.kind !== 'StorageClass') &&
      (rule.paths.some((it) => differs(it)) || newRules.has(idOf(ref)))
    )
      newRules.set(idOf(ref), { ref, live, next: object });
    const defined = object && typeDefinedBy({ ...object, kind: ref.kind });
    if (object && defined) definitions.set(`${defined.group}/${defined.kind}`, { live, next: object });
  }

  const definitionFor = (object: Rendered) => definitions.get(`${wantedOf(object, home).group}/${object.kind}`);
  const willBeServed = (object: Rendered): boolean =>
    Boolean(servedVersion(definitionFor(object)?.next, wantedOf(object, home).version));

  /** Admission looks up what a pod names. What is yet to be made is left out of the dry run. */
  function withoutWhatIsToCome(object: Rendered, namespace?: string): Rendered {
    if (object.kind !== 'Pod' || object.apiVersion !== 'v1') return object;
    const spec = (object.spec ?? {}) as V1PodSpec;
    const toCome = Object.entries({
      serviceAccountName: isMade('', 'ServiceAccount', spec.serviceAccountName, namespace),
      serviceAccount: isMade('', 'ServiceAccount', spec.serviceAccount, namespace),
      priorityClassName: isMade('scheduling.k8s.io', 'PriorityClass', spec.priorityClassName),
      runtimeClassName: isMade('node.k8s.io', 'RuntimeClass', spec.runtimeClassName),
    });
    return toCome.reduce(
      (rest, [field, isNew]) => (isNew ? withValue(rest, ['spec', field], undefined) : rest),
      object,
    );
  }

  function send(object: Rendered, found: Found, own: Pick<Write, 'how' | 'before' | 'isHook'>): void {
    const { ref, live, trouble } = found;
    const definition = definitionFor(object);
    const defined = definition && typeDefinedBy({ ...definition.next, kind: 'CustomResourceDefinition' });
    const type = found.type ?? (defined && inVersionOf(defined, object));
    if (notTextIn(object).length > 0) blockers.push(notText(found, notTextIn(object)));
    // Helm can only create such an object. To apply, read or delete one it needs the name.
    const isDeleted = deletesHookOn(object, 'before-hook-creation') || deletesHookOn(object, 'hook-succeeded');
    const isOnlyCreated = own.isHook ? !isDeleted : isInstall && helm === 4;
    if (!isAddressable(ref) || (isNameless(object) && (own.how.serverSide || !isOnlyCreated))) {
      blockers.push(badlyNamed(found, isAddressable(ref) ? 'generateName' : 'name'));
      return;
    }
    if (trouble || !type) {
      unchecked.push({ ...ref, message: trouble ?? 'Its type is not served.' });
      return;
    }
    const [then, isRepeated] = [current(found), made.has(idOf(ref))];
    const role = valueAt(object, ['roleRef']) as Partial<Ref> | undefined;
    const [oldSchema, newSchema] = [definition?.live, definition?.next].map(
      (it) => servedVersion(it, type.version)?.schema,
    );
    const isAsBefore = found.type && isStoredForm(oldSchema, newSchema, []) && isStoredForm(newSchema, oldSchema, []);
    // Helm waits for the pod of a hook's Job.
    const judged = own.isHook && type.resource === JOBS ? 'Pod' : ref.kind;
    const judges = ({ ref: { kind, name, namespace = name } }: NewRule): boolean =>
      Boolean(RULES[kind]?.kinds.includes(judged)) &&
      (kind === 'StorageClass' ? name === valueAt(live, ['spec', 'storageClassName']) : namespace === ref.namespace);
    // No dry run can update what is yet to be made, so another copy is tried as if it were the first.
    if (!isRepeated || !isDeepStrictEqual(then, object)) {
      const isUpdate = then && !isRepeated;
      writes.push({
        ...own,
        verb: isUpdate ? 'update' : 'create',
        found,
        type,
        next: isUpdate ? object : withoutWhatIsToCome(object, ref.namespace),
        prepared: then === live || then?.metadata.uid !== live?.metadata.uid ? undefined : then,
        lacksNamespace: isMade('', 'Namespace', ref.namespace) || (lacksHome && ref.namespace === home),
        lacksRole: role && isMade(RBAC, String(role.kind), role.name, role.kind === 'Role' ? ref.namespace : undefined),
        definition: isAsBefore ? undefined : (definition?.next as Definition | undefined),
        newRules: [...newRules.values()].filter(judges),
        isRepeated,
        namesake: then?.metadata.uid ? undefined : then,
        isListed: Boolean(listAround(object)),
        altered,
      });
    }
    // What others have set in a rule stays.
    note(found, then && RULES[ref.kind] ? (merge(then, own.before, object) as KubeObject) : object);
  }

  function remove(found: Found, isAssumed: boolean, isHook = false): void {
    const [{ type }, object] = [found, current(found)];
    if (!type || !object) return;
    writes.push({
      verb: 'delete',
      found,
      type,
      next: object as Rendered,
      how,
      altered,
      isHook,
      isAssumed: isAssumed || made.has(idOf(found.ref)),
    });
    note(found, undefined);
  }

  function takeStep(entry: OverlayEntry): void {
    const found = find({ ...entry, namespace: entry.namespace ?? home });
    const object = found.type && entry.after(current(found), found.type);
    if (object) note(found, object);
    else remove(found, true);
  }

  /** Helm creates such a Job, and then waits in vain for its pod. */
  function checkAccount(hook: Rendered, found: Found, couldBeMade: boolean): void {
    const wanted = accountOf(hook, home);
    const account = wanted && find(wanted);
    if (!account || account.trouble || current(account)) return;
    const message = `Its ServiceAccount ${account.ref.name} would not exist yet, so the hook would get no pod and time out.`;
    if (couldBeMade)
      warnings.push(`Job ${found.ref.name}: ${message} An earlier hook or a controller may still create it.`);
    else
      blockers.push({
        ...found.ref,
        reason: 'denied',
        message,
        fix: 'Make the account a hook too, with a lower weight.',
      });
  }

  function runHooks(event: string): void {
    const hooks = inHooksOrder(operation.hooks.filter((it) => hookEventsOf(it)?.includes(event)));
    let hasRunPods = event.startsWith('post-');
    for (const hook of hooks) {
      const found = findObject(hook);
      if (deletesHookOn(hook, 'before-hook-creation')) remove(found, false, true);
      if (!found.type && !found.trouble && !willBeServed(hook)) blockers.push(unknownType(found, hook, false));
      else if (current(found) && !how.serverSide) blockers.push(alreadyThere(found, true, made.has(idOf(found.ref))));
      else send(hook, found, { how: { serverSide: how.serverSide }, isHook: true });
      checkAccount(hook, found, hasRunPods);
      hasRunPods ||= ['Job', 'Pod'].includes(hook.kind) && !operation.steps.has(hook);
      for (const entry of operation.steps.get(hook) ?? []) takeStep(entry);
    }
    for (const hook of hooks) if (deletesHookOn(hook, 'hook-succeeded')) remove(findObject(hook), true);
  }

  for (const object of operation.crds) {
    const found = findObject(object);
    if (how.serverSide || !current(found))
      send(object, found, { how: { serverSide: how.serverSide, forceConflicts: how.forceConflicts } });
  }

  // Helm reads both manifests, and checks who owns each new object, before it runs any hook.
  const deployed = new Map(operation.deployed.map((object) => [idOf(findObject(object).ref), object]));
  for (const object of operation.deployed) {
    const found = findObject(object);
    if (!found.type && !found.trouble) blockers.push(removedApi(found, object, release));
  }
  const adopted = new Set<Rendered>();
  const known = operation.manifest.filter((object) => {
    const found = findObject(object);
    if (!found.type && !found.trouble && !willBeServed(object)) {
      const defines = (it: Rendered): boolean =>
        typeDefinedBy(it)?.kind === object.kind && Boolean(servedVersion(it, wantedOf(object, home).version));
      blockers.push(unknownType(found, object, operation.definitions.some(defines)));
      return false;
    }
    if (deployed.get(idOf(found.ref))?.apiVersion === object.apiVersion) return true;
    if (helm === 4 && object.metadata.generateName && !isNameless(object))
      blockers.push(badlyNamed(found, 'generateName'));
    if (!found.live) return true;
    const blocker = operation.takeOwnership ? undefined : notOwned(found, release);
    if (blocker) blockers.push(blocker);
    adopted.add(object);
    return true;
  });

  if (lacksHome && operation.createNamespace)
    note(find(wantedNamespace(home)), { metadata: { name: home } } as KubeObject);
  runHooks(isInstall ? 'pre-install' : 'pre-upgrade');

  // An install that adopts nothing only creates, and never forces.
  const own = isInstall ? { ...how, migrates: true, forceConflicts: how.forceConflicts && adopted.size > 0 } : how;
  for (const object of known) {
    const found = findObject(object);
    // What is adopted is compared with itself, unless an install takes it by force.
    const itself = adopted.has(object) && !(isInstall && operation.takeOwnership) ? object : undefined;
    const before = deployed.get(idOf(found.ref)) ?? itself;
    const isUnexpected = made.has(idOf(found.ref)) && !before && !adopted.has(object);
    if (isUnexpected && !how.serverSide && (helm === 3 || (isInstall && adopted.size === 0)))
      blockers.push(alreadyThere(found, false, true));
    else send(object, found, { how: own, before });
  }
  for (const object of operation.manifest) deployed.delete(idOf(findObject(object).ref));
  for (const found of [...deployed.values()].map(findObject)) {
    const object = current(found);
    if (object && !isKept(object)) remove(found, false);
  }

  runHooks(isInstall ? 'post-install' : 'post-upgrade');
  return { writes, blockers, unchecked, warnings };
}
