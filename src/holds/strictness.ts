// Whether a step that stops things must find them all. On an upgrade it must, unless the release accounts for them.

import { refOfTarget, resultOf } from '../change/builders.ts';
import type { Context, Finding, Target } from '../change/change.ts';
import { reportOf } from '../change/report.ts';
import { splitResource } from '../kube/built-in.ts';
import { addressOf } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { groupOf, idOf, type KubeObject, type ResourceType } from '../kube/objects.ts';
import { hasStatus } from '../kube/status.ts';
import { isChartsweep } from '../ownership/chartsweep.ts';
import { keepMarkOn } from '../ownership/keep-marks.ts';
import type { Permission } from '../rbac/permissions.ts';
import type { HoldSpec } from '../resources/scope.ts';
import { namespaceOf } from '../resources/selection.ts';
import { loadHistory } from '../state/history.ts';
import { Refusal } from '../util/errors.ts';
import type { HookEvent } from '../util/events.ts';
import { formatSelector, labelMatcher } from '../util/selector.ts';
import type { Taking } from './claims.ts';
import { findDeployment, unlessUnreadable, withoutRecords } from './deployed.ts';
import { DEFAULT_RESOURCES } from './workloads.ts';

const UPGRADES: HookEvent[] = ['pre-upgrade', 'post-upgrade'];

/** The records can only excuse what a step misses, so without them it is refused. */
export const STRICT_PERMISSION: Permission = { case: 'records', on: UPGRADES };

/** An object of a manifest, with the namespace that Helm gives it. */
type Rendered = Target & { object: KubeObject<{ replicas?: number; suspend?: boolean }> };

function renderedOf(types: ResourceType[], objects: KubeObject[], { namespace: home }: Context): Rendered[] {
  return objects.flatMap(({ apiVersion, kind, metadata, spec }) => {
    const type = types.find((it) => it.kind === kind && it.group === groupOf(apiVersion));
    const namespace = type?.namespaced ? (metadata.namespace ?? home) : undefined;
    return type ? [{ type, object: { metadata: { ...metadata, namespace }, spec } } as Rendered] : [];
  });
}

const isInPlace = (spec: HoldSpec, { object: { metadata } }: Rendered, context: Context): boolean =>
  !metadata.namespace || (namespaceOf(spec, context) ?? metadata.namespace) === metadata.namespace;

const wouldSelect = (spec: HoldSpec, it: Rendered, context: Context): boolean =>
  (spec.resources ?? DEFAULT_RESOURCES).includes(it.type.resource) &&
  isInPlace(spec, it, context) &&
  (spec.names?.includes(it.object.metadata.name) ?? true) &&
  (spec.release ?? context.release) === context.release &&
  labelMatcher(spec.selector)(it.object.metadata.labels);

const idOfRendered = (it: Rendered): string => idOf(refOfTarget(it));

/** The release's objects that the selection would match, if only they existed. */
async function findToCome(spec: HoldSpec, rendered: Rendered[], context: Context): Promise<Rendered[]> {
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
  next: Rendered[],
  deployed: Rendered[],
  context: Context,
): Promise<Finding[]> {
  const staying = new Set(next.map(idOfRendered));
  const steps = [spec, ...(context.stoppedToo ?? [])];
  const dropped = deployed.filter(
    (it) =>
      !staying.has(idOfRendered(it)) &&
      !isChartsweep(it.object) &&
      isInPlace(spec, it, context) &&
      !steps.some((step) => wouldSelect(step, it, context)),
  );
  const findings = await concurrently(dropped, async (it) => {
    // Permissions by name do not cover it, and then its manifest must do.
    const live = await context.reader.get<Rendered['object']>(addressOf(it.type, it.object)).catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      return it.object;
    });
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

/**
 * Excuses what the release has switched off: an earlier revision had it, and the next had neither it nor a newcomer that
 * could be it under another name. `revisions` starts with the deployed one. Helm trims those, so an earlier report counts too.
 */
async function excuseRetired(
  findings: Finding[],
  spec: HoldSpec,
  revisions: Rendered[][],
  context: Context,
): Promise<Finding[]> {
  const removed = revisions.slice(1).flatMap((before, index) => {
    const [had, has] = [before, revisions[index] ?? []].map((all) => new Set(all.map(idOfRendered)));
    const hasNewcomer = [...(has ?? [])].some((id) => !had?.has(id));
    return hasNewcomer ? [] : before.filter((it) => !has?.has(idOfRendered(it)));
  });
  const names = (await findToCome(spec, removed, context)).map(({ object }) => object.metadata.name);
  const history = await loadHistory(context.reader, context.namespace).catch(unlessUnreadable);
  const reported =
    history === 'unreadable'
      ? []
      : history.content.runs
          .filter(({ plan, event }) => plan === context.plan && event === context.event)
          .flatMap((entry) => reportOf(history, entry)?.steps.flatMap(({ objects }) => objects) ?? []);
  const filters = [spec.selector && formatSelector(spec.selector), spec.release && `release ${spec.release}`].filter(
    Boolean,
  );
  const message = `the release no longer has it${filters.length > 0 ? ` (${filters.join(', ')})` : ''}`;
  return findings.map((it) => {
    const isRetired =
      names.some((name) => it.name === name || it.name === '*') ||
      reported.some((earlier) => earlier.message === message && idOf(earlier) === idOf(it));
    return it.reason === 'not-found' && isRetired ? { ...it, reason: 'not-deployed', message } : it;
  });
}

/** A hold on a label takes an object out of the selection that found it, and a retry then misses it. */
function namesHeld(spec: HoldSpec, resources: string[], takings: Taking[]): string[] {
  const hasLabels = labelMatcher(spec.selector);
  const holds = takings.flatMap(({ stores }) => stores.flatMap(({ content }) => content.holds));
  return holds
    .filter((it) => 'fields' in it && it.fields.some(({ pointer }) => pointer.startsWith('/metadata/')))
    .filter((it) => resources.includes(it.resource) && (spec.names?.includes(it.name) ?? true) && hasLabels(it.labels))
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

/** `absent` has the names and types that found nothing. In the findings, those that are no mistake are `not-deployed`. */
export async function strictnessOf(
  takings: Taking[],
  absent: Finding[],
  spec: HoldSpec,
  context: Context,
): Promise<{ strict: boolean; findings: Finding[] }> {
  const isUpgrade = Boolean(context.release) && UPGRADES.some((it) => it === context.event);
  if (!(spec.strict ?? isUpgrade)) return { strict: false, findings: absent };
  const { resources = DEFAULT_RESOURCES } = spec;
  const picked = takings.flatMap((it) => it.picked);
  const isOptional = picked.length === 0 && context.optionalNamespaces?.includes(spec.namespace ?? '');
  if (isOptional && !spec.strict) return { strict: false, findings: absent };
  const missing =
    picked.length > 0 || spec.names ? absent : [...absent, nothingMatches(resources, namespaceOf(spec, context))];
  const mayBeKept = picked.some(
    ({ object, found }) => found?.acrossNamespaces || keepMarkOn(object, { ownOnly: found?.byName, scaling: true }),
  );
  // A healthy step reads no record.
  if (missing.length === 0 && (spec.strict || !mayBeKept)) return { strict: true, findings: [] };

  const types = (await concurrently(resources, (it) => context.reader.type(it))).flatMap((it) => it ?? []);
  const deployment = isUpgrade ? await findDeployment(spec, types, context) : withoutRecords(false);
  if (!(spec.strict ?? deployment.isDeployed)) return { strict: false, findings: absent };
  const groups = missing.flatMap(({ reason, kind }) => (reason === 'not-installed' ? splitResource(kind).group : []));
  const manifests =
    missing.length > 0 ? await deployment.objectsWith([...types.map(({ kind }) => kind), ...groups]) : [];
  const [next = [], deployed = []] = manifests.map((objects) => renderedOf(types, objects, context));
  const toCome = await findToCome(spec, [...next, ...deployed], context);
  const held = namesHeld(spec, resources, takings);
  const findings = missing.flatMap((it): Finding | [] => {
    const excused: Finding = {
      ...it,
      reason: 'not-deployed',
      message: "it is in the release's manifest, and does not exist",
    };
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
  const earlier = new Set(deployed.map(idOfRendered));
  const awaitsNew =
    findings.some(({ reason }) => reason === 'not-deployed') && toCome.some((it) => !earlier.has(idOfRendered(it)));
  const dropped = awaitsNew && context.event === 'pre-upgrade' ? await findDropped(spec, next, deployed, context) : [];
  if (!isUpgrade || !findings.some(({ reason }) => reason === 'not-found'))
    return { strict: true, findings: [...findings, ...dropped] };
  const older = (await deployment.olderWith(types.map(({ kind }) => kind))).map((it) => renderedOf(types, it, context));
  return {
    strict: true,
    findings: [...(await excuseRetired(findings, spec, [deployed, ...older], context)), ...dropped],
  };
}

/** On an upgrade, an `unlessUsedBy` that matches nothing is more likely misspelt than the server is unused. */
export async function checkNoUsers(users: HoldSpec, { strict }: HoldSpec, context: Context): Promise<void> {
  if (strict === false) return;
  const absent = users.names ? [nothingMatches(users.resources ?? DEFAULT_RESOURCES, namespaceOf(users, context))] : [];
  const judged = await strictnessOf([], absent, users, context);
  if (!judged.strict || !judged.findings.some(({ reason }) => reason === 'not-found')) return;
  throw new Refusal(
    'strict',
    'unlessUsedBy matches nothing, so the server may well be in use. Correct it, or give the step "strict: false" to go on regardless.',
  );
}
