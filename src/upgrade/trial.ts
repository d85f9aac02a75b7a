// Asks the API server whether it would take Helm's write of one object, and if not, why. It sends only dry runs.
import type { V1ServiceSpec } from '@kubernetes/client-node';
import type { Rendered } from '../helm/manifest.ts';
import { addressOf, type Reader } from '../kube/client.ts';
import { groupBy } from '../kube/concurrently.ts';
import { ownedPart } from '../kube/managed-fields.ts';
import { type KubeObject, ownersOfField, type ResourceType } from '../kube/objects.ts';
import { ApiError, causesOf, hasStatus, isUntyped } from '../kube/status.ts';
import { valueAt, withValue } from '../util/paths.ts';
import { listSome } from '../util/text.ts';
import { isSameValue, mergePatch } from '../util/values.ts';
import { changedFields, type Field, isWithin, shown, valueOfConflict } from './fields.ts';
import { merge } from './merge.ts';
import { type Answer, apply, create, patch, patchBetween, replace, type Sending } from './requests.ts';
import { asStored, bodyOf, type How, inVersionOf, isNative, type Update } from './sent.ts';
import { Unpatchable } from './strategic-patch.ts';
import { helmsFields, managerOf } from './unchanged.ts';
import {
  failsValidation,
  isOverQuota,
  misfitsIn,
  misfitting,
  type Rejection,
  type Verdict,
  verdictOn,
} from './verdict.ts';

export { needsRecreation, type Verdict } from './verdict.ts';

const verdictOf = (answer: Answer, { body }: Sending): Verdict =>
  answer instanceof ApiError ? verdictOn(answer, body) : { rejections: [], result: answer };

/** Of a value of the wrong form, the server names the field only when it is applied. */
async function withFieldsNamed(verdict: Verdict, sending: Sending, how: How): Promise<Verdict> {
  const [first, ...others] = verdict.rejections;
  if (how.serverSide || first?.reason !== 'invalid' || first.fields.length > 0) return verdict;
  const answer = await apply(sending, true);
  // A patch drops an unknown field, so that is not the cause.
  const misfits =
    answer instanceof ApiError ? misfitsIn(answer).filter(({ why }) => !why.includes('not declared')) : [];
  return misfits.length > 0 ? { ...verdict, rejections: [{ ...first, ...misfitting(misfits) }, ...others] } : verdict;
}

/** A Service without the address and ports that the one which it replaces would give up. */
function withoutAllocations(body: Rendered, old: KubeObject): Rendered {
  if (body.kind !== 'Service') return body;
  const [spec, held] = [body.spec ?? {}, old.spec] as [V1ServiceSpec, V1ServiceSpec];
  const taken: unknown[] = [held.healthCheckNodePort, ...(held.ports ?? []).map(({ nodePort }) => nodePort)];
  const free = (port: number | undefined): number | undefined => (taken.includes(port) ? undefined : port);
  const ports = Array.isArray(spec.ports)
    ? spec.ports.map((it) => ({ ...it, nodePort: free(it?.nodePort) }))
    : spec.ports;
  const address = spec.clusterIP !== 'None' &&
    spec.clusterIP === held.clusterIP && { clusterIP: undefined, clusterIPs: undefined };
  return { ...body, spec: { ...spec, ...address, ports, healthCheckNodePort: free(spec.healthCheckNodePort) } };
}

/** The server validates and admits a new object before it finds the name taken. It counts the old one's quota too. */
async function createInPlaceOf(old: KubeObject, sending: Sending, strict: boolean): Promise<Verdict> {
  const answer = await create({ ...sending, body: withoutAllocations(sending.body, old) }, strict);
  const isAccepted =
    answer instanceof ApiError && (answer.details.said?.reason === 'AlreadyExists' || isOverQuota(answer));
  return isAccepted ? { rejections: [] } : verdictOf(answer, sending);
}

export interface Creation {
  type: ResourceType;
  namespace: string;
  next: Rendered;
  /** What has its name now, and will have been deleted. */
  replaces?: KubeObject;
}

export async function tryCreate(
  reader: Reader,
  { type, namespace, next, replaces }: Creation,
  how: How,
): Promise<Verdict> {
  const address = { type: inVersionOf(type, next), namespace, name: next.metadata.name };
  const sending = { reader, address, manager: managerOf(replaces), body: bodyOf(next, address, how.release) };
  if (!replaces)
    return withFieldsNamed(verdictOf(await (how.serverSide ? apply(sending) : create(sending)), sending), sending, how);
  // An apply would update the old object. But it first checks the new one's form, more strictly than a create does.
  const applied = how.serverSide ? await apply(sending, true) : undefined;
  return applied && isUntyped(applied)
    ? verdictOf(applied, sending)
    : createInPlaceOf(replaces, sending, how.serverSide);
}

/** An update, with both revisions as the server would store them. */
interface Trial extends Sending {
  live: KubeObject;
  before?: object;
  next: Rendered;
  isSecret: boolean;
}

/** One for each field manager that would still stand in the way when Helm applies. */
function conflictsIn(error: ApiError, trial: Trial, { prepared }: Update, how: How): Rejection[] {
  const { live, next, isSecret } = trial;
  const fields = causesOf(error).flatMap(({ field = '', message = '' }): Field[] => {
    const [, manager = 'another'] = /^conflict with "([^"]*)"/.exec(message) ?? [];
    if (how.migrates && manager === trial.manager) return [];
    const [from, to, keys] = [valueOfConflict(live, field), valueOfConflict(next, field), field.split('.').slice(1)];
    const isOwned = (object: KubeObject): boolean =>
      ownersOfField(object, ...keys).some((it) => it.manager === manager);
    const then = prepared && valueOfConflict(prepared, field);
    const isMended = prepared && !isSameValue(then, from, keys) && (then === undefined || isSameValue(then, to, keys));
    const isGivenUp = prepared && isOwned(live) && !isOwned(prepared);
    return isMended || isGivenUp ? [] : [shown({ path: field.slice(1), from, to, manager }, isSecret)];
  });
  return [...groupBy(fields, ({ manager }) => manager)].map(([manager, own]) => ({
    reason: 'conflict',
    message: `Field manager "${manager}" owns ${listSome(own.map(({ path }) => path))}, with another value than the chart's.`,
    fields: own,
  }));
}

/** Some types say only that `spec` cannot change. Then each changed field of it is tried alone. */
async function fieldsBehind(cause: string, trial: Trial, changes: Field[]): Promise<Field[]> {
  const named = changes.filter(({ path }) => isWithin(path, cause) || isWithin(cause, path));
  if (named.length > 0 && cause !== 'spec') return named;
  const { live, before, next } = trial;
  const merged = merge(live, before, next);
  // A null also removes what a controller has set, such as a claim's volumeName.
  const nulled = Object.keys(live.spec ?? {}).filter((key) => valueAt(next, ['spec', key]) === null);
  const inSpec = changes.filter(({ path }) => path.startsWith('spec.'));
  for (const key of nulled.filter((it) => !inSpec.some(({ path }) => path === `spec.${it}`)))
    inSpec.push({ path: `spec.${key}`, from: valueAt(live, ['spec', key]) });
  const guilty = await Promise.all(
    [...groupBy(inSpec, ({ path }) => path.split(/[.[]/)[1] ?? '')].map(async ([key, fields]) => {
      const value = nulled.includes(key) ? undefined : valueAt(merged, ['spec', key]);
      const answer = await patchBetween(trial, live, withValue(live, ['spec', key], value));
      return causesOf(answer).some(({ field }) => field === cause) ? fields : [];
    }),
  );
  return guilty.some((fields) => fields.length > 0) ? guilty.flat() : [{ path: cause }];
}

async function immutable(causes: string[], trial: Trial, invalid: Field[] = []): Promise<Rejection[]> {
  const { live, before, next, isSecret } = trial;
  const changes = changedFields(live, before, next);
  const behind = await Promise.all([...new Set(causes)].map((cause) => fieldsBehind(cause, trial, changes)));
  const fields = [...new Set(behind.flat())]
    .filter(({ path }) => !invalid.some((it) => isWithin(path, it.path)))
    .map((field) => shown(field, isSecret));
  const message = `${listSome(fields.map(({ path }) => path))} cannot change.`;
  return fields.length > 0 ? [{ reason: 'immutable', message, fields }] : [];
}

/** A default comes back if it is removed alone, as `rollingUpdate` does. So the patch sets the whole map around it. */
async function patchPast(paths: string[], trial: Trial): Promise<object | undefined> {
  const { live, next } = trial;
  const maps = paths.map((path) => path.split('.').slice(0, -1));
  if (paths.some((path) => !/^spec(\.\w+){2,}$/.test(path)) || maps.some((it) => !valueAt(next, it))) return undefined;
  const wanted = maps.reduce((object, path) => withValue(object, path, valueAt(next, path)), live);
  const body = mergePatch(live, wanted) as object | undefined;
  return (await patchBetween(trial, live, wanted)) instanceof ApiError ? undefined : body;
}

const SAYS_IMMUTABLE = /immutable|may not change|cannot change|updates to .* are forbidden/;

/** An update fails validation because the object is invalid, because of what is left of the old one, or because it is an update. */
async function explain(error: ApiError, trial: Trial, how: How): Promise<Verdict> {
  const rejected = verdictOn(error, trial.body);
  const causes = causesOf(error).filter(({ field }) => field && !/^(patch$|metadata\.|status\.)/.test(field));
  if (causes.length === 0) return rejected;
  const pathsOf = (some: typeof causes): string[] => some.map(({ field = '' }) => field);
  const anew = await createInPlaceOf(trial.live, trial, how.serverSide);
  if (anew.unchecked || anew.rejections.length > 0) {
    const invalid = anew.rejections.flatMap(({ fields }) => fields);
    const plain = await immutable(
      pathsOf(causes.filter(({ message = '' }) => SAYS_IMMUTABLE.test(message))),
      trial,
      invalid,
    );
    const isExplained = plain.length > 0 || invalid.length > 0;
    return { ...anew, rejections: [...(isExplained ? plain : rejected.rejections), ...anew.rejections] };
  }
  // A create drops a custom resource's nulls, but an apply keeps them. So these are the chart's own fault.
  if (causes.some(({ message = '' }) => /must be of type \w+: "null"/.test(message))) return rejected;
  const { metadata, status } = trial.live;
  const exactly = await patchBetween(trial, trial.live, { ...trial.next, metadata, status });
  if (!failsValidation(exactly)) {
    const past = await patchPast(pathsOf(causes), trial);
    return { rejections: rejected.rejections.map((it) => ({ ...it, patchable: true, patch: past })) };
  }
  const lasting = pathsOf(causes).filter((path) => pathsOf(causesOf(exactly)).includes(path));
  return { rejections: await immutable(lasting.length > 0 ? lasting : pathsOf(causes), trial) };
}

/** Helm's own request. After a conflict it is forced, to find what else is wrong. */
async function sendUpdate(trial: Trial, update: Update, how: How): Promise<[Answer, Rejection[]]> {
  if (how.replace) return [await replace(trial, trial.live), []];
  if (!how.serverSide)
    return [await patch(trial, trial.live, update.before ? bodyOf(update.before, trial.address) : {}), []];
  const answer = await apply(trial, how.forceConflicts);
  if (!hasStatus(answer, 409) || causesOf(answer).length === 0) return [answer, []];
  return [await apply(trial, true), conflictsIn(answer, trial, update, how)];
}

/** A dry run cannot follow another. So where a write comes before Helm's, one patch stands for the two. */
function afterEarlierWrites(
  answer: Answer,
  trial: Trial,
  { prepared, type }: Update,
  how: How,
): Answer | Promise<Answer> {
  const { live, before, next } = trial;
  const isRejected = failsValidation(answer);
  if (answer instanceof ApiError && !isRejected) return answer;
  const patched = how.serverSide && how.migrates ? ownedPart(live, helmsFields(live, 'Update')) : undefined;
  if (!patched && !(prepared && isRejected)) return answer;
  const onlyChanges = !how.serverSide && !isNative(type);
  return patchBetween(trial, live, merge(prepared ?? live, patched ?? before, next, onlyChanges) as object);
}

/** Every reason for which the server would reject Helm's update. `needsRecreation` reads it. */
export async function tryUpdate(reader: Reader, update: Update, how: How): Promise<Verdict> {
  const address = addressOf(inVersionOf(update.type, update.next), update.live);
  const body = bodyOf(update.next, address, how.release);
  const trial: Trial = {
    reader,
    address,
    manager: managerOf(update.live),
    body,
    // The items of a list come without their type.
    live: { ...update.live, apiVersion: body.apiVersion, kind: body.kind },
    before: update.before && asStored(bodyOf(update.before, address)),
    next: asStored(body),
    isSecret: body.kind === 'Secret',
  };
  try {
    const [first, conflicts] = await sendUpdate(trial, update, how);
    const answer = await afterEarlierWrites(first, trial, update, how);
    const judged = failsValidation(answer) ? await explain(answer, trial, how) : verdictOf(answer, trial);
    const verdict = await withFieldsNamed(judged, trial, how);
    return { ...verdict, rejections: [...verdict.rejections, ...conflicts] };
  } catch (error) {
    if (error instanceof ApiError) return { rejections: [], unchecked: error.message };
    if (!(error instanceof Unpatchable)) throw error;
    return { rejections: [{ reason: 'invalid', message: error.message, fields: [{ path: error.path }] }] };
  }
}
