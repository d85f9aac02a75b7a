// Puts back what `recreate` has deleted: for the watcher, once an upgrade has failed, and for `undo`. Whatever Helm has
// created under the same name is the saved object's successor. All is decided from the cluster, and can be resumed.

import type { V1ServiceSpec } from '@kubernetes/client-node';
import { ALONE, bringBack, creatable, whyLeftOut } from '../../backup/bring-back.ts';
import { type Replaced, refOfSaved } from '../../backup/reading.ts';
import { pendingOf, resultOf } from '../../change/builders.ts';
import type { Change, Context, Decision, Target } from '../../change/change.ts';
import { fieldsChange, leftToAppliers } from '../../change/field-edits.ts';
import { awaitsHandBack } from '../../change/writes/create.ts';
import type { Rendered } from '../../helm/manifest.ts';
import { isSameRelease, markedRelease } from '../../helm/marks.ts';
import { builtIn, JOBS, STATEFUL_SETS } from '../../kube/built-in.ts';
import { addressOf, type Reader } from '../../kube/client.ts';
import { concurrently } from '../../kube/concurrently.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { unproven } from '../../ownership/index.ts';
import { inProgress, isFailed, type Observed, staleness, trueCondition } from '../../resources/conditions.ts';
import { unreadiness } from '../../resources/index.ts';
import { isBroken, type Pod, unreadySince } from '../../resources/pod.ts';
import { POD_KEEPERS, type Workload } from '../../resources/re-creation.ts';
import { findStuckPods, podsOfSets, type StatefulSet } from '../../resources/stuck-pods.ts';
import { needsRecreation, tryUpdate } from '../../upgrade/trial.ts';
import { withValue } from '../../util/paths.ts';
import { combine, isOpen, unchanged } from '../action.ts';
import { deletionsAmong } from '../unstick.ts';
import { finish, handOver, hasMade, routesTo, templateLabelsOf } from './handover.ts';
import { replacement } from './replace.ts';

export interface Terms {
  /** What becomes of a successor that no update could turn into the saved object. */
  successor: 'replace' | 'replace-if-stuck' | 'keep';
  /** What later runs have deleted under the same names. Their pods may be left too. */
  later: Replaced[];
  /** A dry run decides only once. */
  isDryRun?: boolean;
  /** Wait until each workload that is back is ready. */
  wait: boolean;
}

const [PODS, SERVICES] = [builtIn('pods'), builtIn('services')];

/** A rollout is stuck once a pod has been unable to start for this long, or nothing has moved for that long. */
const STUCK_MS = { broken: 30_000, still: 120_000 };

/** Handovers use the stages before this one. */
const AFTER_HANDOVER = 3;

const msSince = (reader: Reader, { metadata }: KubeObject): number =>
  reader.now() - Date.parse(metadata.creationTimestamp ?? '');

/** A rollout that is merely slow is not turned back, since its pods may already have changed their data. */
async function isStuck(reader: Reader, workload: Target): Promise<boolean> {
  const { namespace } = workload.object.metadata;
  const pods = await reader.list(PODS, { namespace }, (pod: Pod) => (hasMade(workload, pod) ? pod : undefined));
  if (pods.some((pod) => isBroken(pod) && msSince(reader, pod) >= STUCK_MS.broken)) return true;
  const stillFor = [msSince(reader, workload.object), ...pods.map((pod) => reader.now() - unreadySince(pod))];
  return stillFor.every((ms) => ms >= STUCK_MS.still);
}

/** The Services that routed to the saved workload, with the selectors that they had. */
const servicesOf = ({ replaced, deleted }: Replaced): KubeObject[] =>
  Object.entries(replaced.services ?? {})
    .map(([name, selector]) => ({ metadata: { ...deleted.metadata, name }, spec: { selector } }))
    .filter((service) => routesTo(service, templateLabelsOf(deleted)));

function isOfSameRelease(one: KubeObject, other: KubeObject): boolean {
  const [first, second] = [markedRelease(one), markedRelease(other)];
  return Boolean(first && second && isSameRelease(first, second));
}

/** Helm may have narrowed a Service to a label that the saved template lacks, so that it would lose each new pod. */
async function restoreSelectors(reader: Reader, saved: Replaced): Promise<Change[]> {
  const changes = await concurrently(servicesOf(saved), async (earlier): Promise<Change[]> => {
    const object = await reader.get(addressOf(SERVICES, earlier));
    if (!object || routesTo(object, templateLabelsOf(saved.deleted)) || !isOfSameRelease(object, saved.deleted))
      return [];
    const [before, after] = [object, earlier].map(({ spec }) => (spec as V1ServiceSpec).selector ?? null);
    const target = { type: SERVICES, object };
    const patch = leftToAppliers(
      fieldsChange(target, [{ path: ['spec', 'selector'], before, after }], 'handed-over'),
      target,
    );
    return patch ? [{ ...patch, op: 'revert', message: 'selects as it did before the upgrade' }] : [];
  });
  return changes.flat();
}

/** An ordered StatefulSet never replaces an unready pod, even one of the revision that has failed. */
async function freeRollout(reader: Reader, { type, object }: Target): Promise<Decision> {
  if (type.resource !== STATEFUL_SETS) return {};
  const set = object as StatefulSet;
  const stale = staleness(set, set.status?.updateRevision ? (set.status.observedGeneration ?? 0) : 0);
  if (stale) return { pending: [pendingOf({ type, object }, 'stale-status', stale)] };
  if (set.spec?.updateStrategy?.type === 'OnDelete') return {};
  const pods = (await podsOfSets(reader, set.metadata.namespace, [set])).get(set.metadata.uid) ?? [];
  const stuck = findStuckPods(set, pods, { now: reader.now(), patienceMs: 0 });
  return { changes: deletionsAmong(stuck, { type, object: set, found: { byName: true } }) };
}

function handOverTo(
  context: Context,
  { type, object }: Target,
  saved: Replaced,
  { later }: Terms,
  others?: KubeObject[],
): Promise<Decision> {
  const namesakes = later.filter(
    (it) => it.resource === saved.resource && it.deleted.metadata.name === object.metadata.name,
  );
  const from = [saved, ...namesakes].map(({ deleted }) => deleted);
  const services = servicesOf(saved).filter((it) => routesTo(it, templateLabelsOf(object)));
  return handOver(context, { type, wanted: object, from, services, others });
}

/** Sees that the workload which stays gets all that was left ownerless. `isBack` says that it is like the saved one. */
async function settle(
  context: Context,
  live: Target,
  saved: Replaced,
  terms: Terms,
  isBack: boolean,
): Promise<Decision> {
  const { reader } = context;
  if (!POD_KEEPERS.includes(live.type.resource)) return {};
  const handover = await handOverTo(context, live, saved, terms);
  if (isOpen(handover)) return handover;
  const ending = await finish(context, live);
  if (!isBack) return ending;
  // One that was not ready before the upgrade, as when it is paused, may never be.
  const wasReady = saved.replaced.heldFrom || !unreadiness(saved.resource, saved.deleted as Observed);
  const unready = terms.wait && wasReady ? unreadiness(live.type.resource, live.object as Observed) : undefined;
  const changes = terms.successor === 'keep' ? [] : await restoreSelectors(reader, saved);
  const pending = unready ? [pendingOf(live, 'not-ready', unready)] : [];
  return combine([ending, await freeRollout(reader, live), { changes, pending }]);
}

/** The deletion of a successor. The saved object is created once that has gone. */
function makeWay(context: Context, live: Target, saved: Replaced): Change {
  const isRunning =
    live.type.resource === JOBS && !trueCondition(live.object as Observed, 'Complete', 'Failed', 'Suspended');
  return {
    ...replacement(context, live, 'it cannot be updated to what it was before the upgrade'),
    ownership: isOfSameRelease(live.object, saved.deleted)
      ? undefined
      : unproven("it is not of the saved object's release"),
    blockedBy: isRunning ? { reason: 'jobs-remain', ...inProgress('it has not finished') } : undefined,
    entails: whyLeftOut(saved)
      ? []
      : [resultOf(live, 'restored', 're-created', 're-created from the backup, in place of the present one')],
  };
}

async function withSuccessor(context: Context, live: Target, saved: Replaced, terms: Terms): Promise<Decision> {
  const { reader, done } = context;
  const { type, object } = live;
  // An object whose creation was only finished here may be the one that a killed pre hook made.
  const isOwn = done.some(
    (it) =>
      it.write?.verb === 'create' &&
      !it.write.resumed &&
      it.type.resource === type.resource &&
      it.object.metadata.name === object.metadata.name,
  );
  if (isOwn) return settle(context, live, saved, terms, true);

  const [before, next] = [object, saved.deleted].map(
    (deleted) => creatable({ ...saved, deleted }, []).object as Rendered,
  );
  const verdict = await tryUpdate(
    reader,
    { type, live: object, before, next: next as Rendered },
    { serverSide: false },
  );
  const doubt = needsRecreation(verdict) ? undefined : (verdict.unchecked ?? verdict.rejections[0]?.message);
  if (doubt && terms.successor !== 'keep') {
    const finding = resultOf(
      live,
      'failed',
      'unchecked',
      `it stays, since the saved one may not be accepted. ${doubt}`,
    );
    return combine([{ findings: [finding] }, await settle(context, live, saved, terms, false)]);
  }
  if (!needsRecreation(verdict)) {
    const found = unchanged(live, 'exists', 'it exists again, with the fields that cannot change as they were');
    return combine([found, await settle(context, live, saved, terms, true)]);
  }
  if (terms.successor === 'replace') return { changes: [makeWay(context, live, saved)] };
  const isWatched = terms.successor === 'replace-if-stuck' && POD_KEEPERS.includes(type.resource);
  const unready = isWatched && unreadiness(type.resource, object as Observed);
  if (unready && (isFailed(unready) || (await isStuck(reader, live))))
    return { changes: [makeWay(context, live, saved)] };
  if (unready)
    return combine([
      await handOverTo(context, live, saved, terms),
      { pending: [pendingOf(live, 'not-ready', unready)] },
    ]);
  return combine([
    unchanged(live, 'exists', 'Helm has created it again, and it stays'),
    await settle(context, live, saved, terms, false),
  ]);
}

/** A StatefulSet that came back with fewer pods than its successor had might delete the other pods' claims. */
function keepingClaims(saved: Replaced, count: number | undefined): Replaced {
  const { replicas = 1, persistentVolumeClaimRetentionPolicy: policy } = (saved.deleted as Workload).spec ?? {};
  if (policy?.whenScaled !== 'Delete' || !count || count <= replicas) return saved;
  return { ...saved, deleted: withValue(saved.deleted, ['spec', 'replicas'], count) };
}

async function countOfPods(reader: Reader, set: Target): Promise<number> {
  const options = { namespace: set.object.metadata.namespace, metadataOnly: true };
  const first = (set.object as Workload).spec?.ordinals?.start ?? 0;
  const ordinals = await reader.list(PODS, options, (pod) =>
    hasMade(set, pod) ? Number(pod.metadata.name.split('-').at(-1)) : undefined,
  );
  return Math.max(0, ...ordinals.map((ordinal) => ordinal + 1 - first));
}

async function putBack(context: Context, saved: Replaced, terms: Terms, all: Replaced[]): Promise<Decision> {
  const { reader } = context;
  const type = await reader.type(saved.resource);
  const live = type && (await reader.get(addressOf(type, saved.deleted)));
  const isSettled = live && !live.metadata.deletionTimestamp && !awaitsHandBack(live);
  if (type && isSettled && live.metadata.uid !== saved.deleted.metadata.uid)
    return withSuccessor(context, { type, object: live }, saved, terms);
  // The release is deployed, and has no such object.
  if (!live && terms.successor === 'keep') return {};

  const target = type && { type, object: saved.deleted };
  const count = target?.type.resource === STATEFUL_SETS ? await countOfPods(reader, target) : undefined;
  const reversal = await bringBack(reader, keepingClaims(saved, count), ALONE);
  if (reversal === 'never-deleted')
    return {
      findings: [{ ...refOfSaved(saved), outcome: 'unchanged', reason: 'exists', message: 'it was never deleted' }],
    };
  const { change, finding, pending } = reversal;
  const own = {
    changes: change && [{ ...change, stage: AFTER_HANDOVER }],
    findings: finding && [finding],
    pending: pending && [pending],
  };
  const others = all.filter((it) => it !== saved && it.resource === saved.resource).map(({ deleted }) => deleted);
  // The object is created even if a part of the handover fails, which is then tried again.
  return combine([change && target && !live ? await handOverTo(context, target, saved, terms, others) : {}, own]);
}

/** The next steps towards having these objects back. */
export async function putAllBack(context: Context, saved: Replaced[], terms: Terms): Promise<Decision> {
  const { changes, pending, ...rest } = combine(await concurrently(saved, (it) => putBack(context, it, terms, saved)));
  // A guard that refuses a deletion stops the step, so what is missing comes back first.
  const creates = !terms.isDryRun && changes.some(({ write, blockedBy }) => write?.verb === 'create' && !blockedBy);
  const due = changes.filter(({ reason }) => !creates || reason !== 'immutable');
  const stuck = due.filter(({ reason, blockedBy }) => reason === 'stuck' && !blockedBy);
  // One workload that will never be ready must not end the step for the others.
  const isOver = due.length === 0 && pending.every(isFailed);
  return {
    ...rest,
    changes: [...new Set([...stuck, ...due])],
    pending: isOver ? pending : pending.map((it) => ({ ...it, ...inProgress(it.message) })),
    next: stuck.length > 0 ? 'one-at-a-time' : 'decide-again',
  };
}
