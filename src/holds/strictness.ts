// Whether a step stops all that it should. On an upgrade it must find all that it selects, unless the release accounts for it.

import { refOfTarget, resultOf } from '../change/builders.ts';
import type { Context, Finding, Target } from '../change/change.ts';
import { reportOf } from '../change/report.ts';
import { select } from '../change/select.ts';
import { splitResource } from '../kube/built-in.ts';
import { addressOf } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { describe, groupOf, idOf, type KubeObject, type ResourceType } from '../kube/objects.ts';
import { unlessForbidden } from '../kube/status.ts';
import { isChartsweep } from '../ownership/keep-marks.ts';
import { isInRelease } from '../ownership/release.ts';
import { type Permission, selectionPermissions } from '../rbac/permissions.ts';
import type { HoldSpec } from '../resources/scope.ts';
import { namespaceOf } from '../resources/selection.ts';
import { type History, loadHistory } from '../state/history.ts';
import type { HoldStore } from '../state/holds.ts';
import { Refusal } from '../util/errors.ts';
import type { HookEvent } from '../util/events.ts';
import { formatSelector, labelMatcher } from '../util/selector.ts';
import { listSome } from '../util/text.ts';
import { isPaused, settingOf } from './fields.ts';
import { findDeployed, unlessUnreadable, withoutRecords } from './manifests.ts';
import { DEFAULT_RESOURCES, holdMatcher, isExempt, PAUSABLE, typesOf } from './steps.ts';

const UPGRADES: HookEvent[] = ['pre-upgrade', 'post-upgrade'];

/** Helm's records can excuse what a step misses. A step that may not read them is refused instead. */
export const STRICT_PERMISSION: Permission = { case: 'records', on: UPGRADES };

/** An object of a manifest, with the namespace that Helm gives it. */
type Declared = Target & { object: KubeObject<{ replicas?: number; suspend?: boolean }> };

function declaredIn(types: ResourceType[], objects: KubeObject[], { namespace: home }: Context): Declared[] {
  return objects.flatMap(({ apiVersion, kind, metadata, spec }) => {
    const type = types.find((it) => it.kind === kind && it.group === groupOf(apiVersion));
    const namespace = type?.namespaced ? (metadata.namespace ?? home) : undefined;
    return type ? [{ type, object: { metadata: { ...metadata, namespace }, spec } } as Declared] : [];
  });
}

const isInPlace = (spec: HoldSpec, { object: { metadata } }: Target, context: Context): boolean =>
  !metadata.namespace || (namespaceOf(spec, context) ?? metadata.namespace) === metadata.namespace;

/** Whether a step selects an object, leaving its `release` aside. */
const covers = (spec: HoldSpec, it: Target, context: Context): boolean =>
  (spec.resources ?? DEFAULT_RESOURCES).includes(it.type.resource) &&
  isInPlace(spec, it, context) &&
  (spec.names?.includes(it.object.metadata.name) ?? true) &&
  labelMatcher(spec.selector)(it.object.metadata.labels);

const wouldSelect = (spec: HoldSpec, it: Declared, context: Context): boolean =>
  covers(spec, it, context) && (spec.release ?? context.release) === context.release;

const idOfDeclared = (it: Declared): string => idOf(refOfTarget(it));

/** The release's objects that the selection would match, if only they existed. */
async function findToCome(spec: HoldSpec, rendered: Declared[], context: Context): Promise<Declared[]> {
  const selected = rendered.filter((it) => wouldSelect(spec, it, context));
  const live = await concurrently(selected, (it) =>
    context.reader.get(addressOf(it.type, it.object), { metadataOnly: true }),
  );
  // One that exists and is not selected would keep running, as when only the new revision gives it the label.
  return !spec.names && live.some(Boolean) ? [] : selected.filter((_, index) => !live[index]);
}

/** What the new revision drops, and no step stops. Beside a target that is new, it may be that target under its old name. */
async function findDropped(
  spec: HoldSpec,
  next: Declared[],
  deployed: Declared[],
  context: Context,
): Promise<Finding[]> {
  const staying = new Set(next.map(idOfDeclared));
  const steps = [spec, ...(context.stoppedToo ?? [])];
  const dropped = deployed.filter(
    (it) =>
      !staying.has(idOfDeclared(it)) &&
      !isChartsweep(it.object) &&
      isInPlace(spec, it, context) &&
      !steps.some((step) => wouldSelect(step, it, context)),
  );
  const findings = await concurrently(dropped, async (it) => {
    // Permissions by name do not cover it. Its manifest then stands in for it.
    const live = await context.reader
      .get<Declared['object']>(addressOf(it.type, it.object))
      .catch((error) => unlessForbidden(error) ?? it.object);
    if (!live || live.spec?.replicas === 0 || live.spec?.suspend) return [];
    const { name, namespace } = it.object.metadata;
    const place = namespace && namespace !== context.namespace ? `, namespace: ${namespace}` : '';
    const step = spec.set
      ? 'a hold step for it with "strict: false"'
      : `the step "scaleDown: {resources: [${it.type.resource}], names: [${name}]${place}, strict: false}"`;
    const message = `the new revision drops it, perhaps for a new name, and it would run on until then; to stop it, add ${step}`;
    return [resultOf(it, 'kept', 'dropped', message)];
  });
  return findings.flat();
}

const earlierResults = (history: History, { plan, event }: Context): Finding[] =>
  history.content.runs
    .filter((run) => run.plan === plan && run.event === event)
    .flatMap((run) => reportOf(history, run)?.steps.flatMap(({ objects }) => objects) ?? []);

/**
 * Excuses what the release has switched off: an earlier revision had it, and the next had neither it nor a newcomer that
 * could be it under another name. `revisions` starts with the deployed one. Helm trims those, so an earlier report counts too.
 */
async function excuseRetired(
  findings: Finding[],
  spec: HoldSpec,
  revisions: Declared[][],
  context: Context,
): Promise<Finding[]> {
  const removed = revisions.slice(1).flatMap((before, index) => {
    const [had, has] = [before, revisions[index] ?? []].map((all) => new Set(all.map(idOfDeclared)));
    const hasNewcomer = [...(has ?? [])].some((id) => !had?.has(id));
    return hasNewcomer ? [] : before.filter((it) => !has?.has(idOfDeclared(it)));
  });
  const names = (await findToCome(spec, removed, context)).map(({ object }) => object.metadata.name);
  const history = await loadHistory(context.reader, context.namespace).catch(unlessUnreadable);
  const reported = history === 'unreadable' ? [] : earlierResults(history, context);
  const filters = [spec.selector && formatSelector(spec.selector), spec.release && `release ${spec.release}`];
  const message = `the release no longer has it${filters.some(Boolean) ? ` (${filters.filter(Boolean).join(', ')})` : ''}`;
  return findings.map((it) => {
    const isRetired =
      names.some((name) => it.name === name || it.name === '*') ||
      reported.some((earlier) => earlier.message === message && idOf(earlier) === idOf(it));
    return it.reason === 'not-found' && isRetired ? { ...it, reason: 'not-deployed', message } : it;
  });
}

/** A hold on a label takes an object out of the selection that found it, and a retry then misses it. */
function namesHeld(spec: HoldSpec, stores: HoldStore[]): string[] {
  return stores
    .flatMap(({ content }) => content.holds)
    .filter((it) => 'fields' in it && it.fields.some(({ pointer }) => pointer.startsWith('/metadata/')))
    .filter(holdMatcher({ resources: DEFAULT_RESOURCES, ...spec, release: undefined }))
    .map(({ name }) => name);
}

const nothingMatches = (resources: string[], namespace: string | undefined): Finding => ({
  group: '',
  kind: resources.join(','),
  namespace,
  name: '*',
  outcome: 'absent',
  reason: 'not-found',
  message: 'the selection matches nothing',
});

/**
 * Whether the step is strict. `absent` has the names and types that found nothing; those that are no mistake become
 * `not-deployed`.
 */
export async function strictnessOf(
  { picked, stores }: { picked: Target[]; stores: HoldStore[] },
  absent: Finding[],
  spec: HoldSpec,
  context: Context,
): Promise<{ strict: boolean; findings: Finding[] }> {
  const isUpgrade = Boolean(context.release) && UPGRADES.some((it) => it === context.event);
  if (!(spec.strict ?? isUpgrade)) return { strict: false, findings: absent };
  const { resources = DEFAULT_RESOURCES } = spec;
  const isOptional = picked.length === 0 && context.optionalNamespaces?.includes(spec.namespace ?? '');
  if (isOptional && !spec.strict) return { strict: false, findings: absent };
  const missing =
    picked.length > 0 || spec.names ? absent : [...absent, nothingMatches(resources, namespaceOf(spec, context))];
  const mayBeKept = picked.some((it) => it.found?.acrossNamespaces || isExempt(it));
  // A step that has found everything reads none of Helm's records.
  if (missing.length === 0 && (spec.strict || !mayBeKept)) return { strict: true, findings: [] };

  const types = await typesOf(context.reader, resources);
  const release = isUpgrade ? await findDeployed(spec, types, context) : withoutRecords(false);
  if (!(spec.strict ?? release.isDeployed)) return { strict: false, findings: absent };
  const groups = missing.flatMap(({ reason, kind }) => (reason === 'not-installed' ? splitResource(kind).group : []));
  const manifests = missing.length > 0 ? await release.objectsWith([...types.map(({ kind }) => kind), ...groups]) : [];
  const [next = [], deployed = []] = manifests.map((objects) => declaredIn(types, objects, context));
  const toCome = await findToCome(spec, [...next, ...deployed], context);
  const held = namesHeld(spec, stores);
  const findings = missing.flatMap((it): Finding | [] => {
    const message = "it is in the release's manifest, and does not exist";
    const excused: Finding = { ...it, reason: 'not-deployed', message };
    if (it.reason === 'not-installed')
      return manifests.flat().some(({ apiVersion }) => groupOf(apiVersion) === it.group) ? excused : it;
    const isIt = (name: string): boolean => it.name === name || it.name === '*';
    if (held.some(isIt))
      return { ...it, outcome: 'unchanged', reason: 'held', message: 'a hold has taken it out of the selection' };
    const named = toCome.filter(({ object }) => isIt(object.metadata.name));
    if (named.length === 0) return it;
    // A name needs to be in only one of the step's types.
    return it.name === '*' || named.some(({ type }) => type.kind === it.kind) ? excused : [];
  });
  const earlier = new Set(deployed.map(idOfDeclared));
  const awaitsNew =
    findings.some(({ reason }) => reason === 'not-deployed') && toCome.some((it) => !earlier.has(idOfDeclared(it)));
  const dropped = awaitsNew && context.event === 'pre-upgrade' ? await findDropped(spec, next, deployed, context) : [];
  if (!isUpgrade || !findings.some(({ reason }) => reason === 'not-found'))
    return { strict: true, findings: [...findings, ...dropped] };
  const older = (await release.olderWith(types.map(({ kind }) => kind))).map((it) => declaredIn(types, it, context));
  const judged = await excuseRetired(findings, spec, [deployed, ...older], context);
  return { strict: true, findings: [...judged, ...dropped] };
}

/** On an upgrade, an `unlessUsedBy` that matches nothing is more likely misspelt than the server is unused. */
export async function checkNoUsers(users: HoldSpec, { strict }: HoldSpec, context: Context): Promise<void> {
  if (strict === false) return;
  const absent = users.names ? [nothingMatches(users.resources ?? DEFAULT_RESOURCES, namespaceOf(users, context))] : [];
  const judged = await strictnessOf({ picked: [], stores: [] }, absent, users, context);
  if (!judged.strict || !judged.findings.some(({ reason }) => reason === 'not-found')) return;
  throw new Refusal(
    'strict',
    'unlessUsedBy matches nothing, so the server may well be in use. Correct it, or give the step "strict: false" to go on regardless.',
  );
}

export const LEFT_RUNNING_PERMISSIONS: Permission[] = selectionPermissions([], PAUSABLE).map((it) => ({
  ...it,
  if: [...(it.if ?? []), 'defaultResources'],
}));

const isTakenBy = (taker: HoldSpec, target: Target, context: Context): boolean =>
  covers(taker, target, context) &&
  (!taker.release || isInRelease(target, taker.release)) &&
  // A hold on some other field stops nothing.
  Object.keys(settingOf({}, target).set).every((pointer) => pointer in settingOf(taker, target).set);

/**
 * A scale-down's default types leave out CronJobs and DaemonSets, so a step with no `resources` that matches one is refused.
 * A rollback or an uninstall runs a stored plan, which cannot be corrected, and only gets a warning.
 */
export async function checkLeftRunning(spec: HoldSpec, context: Context): Promise<string[]> {
  if (spec.resources || context.done.length > 0) return [];
  const { picked } = await select(context, {
    resources: PAUSABLE,
    selection: spec,
    pick(target) {
      const { type, object } = target;
      const isSettled =
        isChartsweep(object) ||
        isPaused(target) ||
        isExempt(target) ||
        context.stoppedToo?.some((taker) => isTakenBy(taker, target, context));
      return isSettled ? undefined : { resource: type.resource, name: describe(refOfTarget(target)) };
    },
  });
  if (picked.length === 0) return [];
  const line = (resources: string[]): string => `"resources: [${resources.join(', ')}]"`;
  const including = [...DEFAULT_RESOURCES, ...new Set(picked.map(({ resource }) => resource))];
  const message =
    `The selection also matches ${listSome(picked.map(({ name }) => name))}, which would keep running. ` +
    `To stop that too, add ${line(including)} to the step. To leave it running, add ${line(DEFAULT_RESOURCES)}.`;
  if (/-(rollback|delete)$|^failure$/.test(context.event ?? '')) return [message];
  throw new Refusal('left-running', message);
}
