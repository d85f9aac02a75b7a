// After Helm has applied a revision: sees each handover through.

import { isDeepStrictEqual } from 'node:util';
import { deletion, pendingOf } from '../../change/builders.ts';
import type { Context, Decision, Target } from '../../change/change.ts';
import { POD_TYPE } from '../../kube/built-in.ts';
import { addressOf, type Reader } from '../../kube/client.ts';
import { concurrently } from '../../kube/concurrently.ts';
import { describe, type KubeObject, refOf } from '../../kube/objects.ts';
import { inProgress, staleness } from '../../resources/conditions.ts';
import { isServing } from '../../resources/pod.ts';
import { POD_KEEPERS, RECREATED_TYPES, templatesBeyond } from '../../resources/re-creation.ts';
import { lackingTemplates, podNamesOf, podsOfSets, type StatefulSet } from '../../resources/stuck-pods.ts';
import { listSome } from '../../util/text.ts';
import { combine, isOpen } from '../action.ts';
import { finish, HANDED_OVER, handOver, hasMade } from './handover.ts';
import type { Entry, Revisions } from './revisions.ts';

/** No volume can be added to a pod, and a set updates nothing while a pod lacks one. So those go, the lowest first. */
export async function replacePodsWithoutClaims(reader: Reader, target: Target): Promise<Decision> {
  const set = target.object as StatefulSet;
  // A new set adopts its pods before it first reports.
  const stale = staleness(set, set.status?.observedGeneration ?? 0);
  if (stale) return { pending: [pendingOf(target, 'stale-status', stale)] };
  const own = (await podsOfSets(reader, set.metadata.namespace, [set])).get(set.metadata.uid) ?? [];
  const pods = podNamesOf(set).map((name) => ({ name, pod: own.find(({ metadata }) => metadata.name === name) }));
  const lowest = pods.find(({ pod }) => pod && lackingTemplates(set, pod).length > 0)?.pod;
  if (!lowest) return {};
  const { type, rollingUpdate } = set.spec?.updateStrategy ?? {};
  if (type === 'OnDelete' || rollingUpdate?.partition) {
    const title = describe(refOf(target.type, set));
    return {
      warnings: [
        `${title} holds its pods back from updates. To give them the new claim, delete them, the lowest first.`,
      ],
    };
  }
  const unready = pods.filter(
    ({ pod }) => !pod || !(isServing(pod) || (pod === lowest && !pod.metadata.deletionTimestamp)),
  );
  if (unready.length > 0) {
    const why = `${listSome(unready.map(({ name }) => name))} is not Ready`;
    return { pending: [pendingOf(target, 'not-ready', inProgress(why))] };
  }
  const message = `it lacks the claim ${listSome(lackingTemplates(set, lowest))}`;
  return {
    changes: [deletion({ type: POD_TYPE, object: lowest, found: { byName: true } }, 'stuck', message)],
    next: 'one-at-a-time',
  };
}

async function seeThrough(
  context: Context,
  live: Target,
  { before, next }: Entry,
  services: KubeObject[],
): Promise<Decision> {
  // The pre hook has left nothing, unless it was cut short in a rollback, which goes on regardless.
  const rest = await handOver(context, { type: live.type, wanted: live.object, from: before && [before], services });
  if (isOpen(rest)) return rest;
  const end = await finish(context, live);
  const hasNewClaim = before && templatesBeyond(next, before).length > 0;
  return isOpen(end) || !hasNewClaim ? end : { ...end, ...(await replacePodsWithoutClaims(context.reader, live)) };
}

export async function decideAfterApply(
  context: Context,
  { entries, services, createdAt }: Revisions,
): Promise<Decision> {
  const { reader } = context;
  const namespace = entries.find(({ type }) => POD_KEEPERS.includes(type.resource))?.next.metadata.namespace;
  const options = { namespace, labels: HANDED_OVER, metadataOnly: true };
  const marked = namespace ? await reader.list(POD_TYPE, options, (pod) => pod) : [];

  async function decideOne(entry: Entry): Promise<Decision> {
    const { type, next, before = next } = entry;
    const hasMarkedPods = marked.some((pod) => hasMade({ type, object: next }, pod));
    const object = (hasMarkedPods || !isDeepStrictEqual(before, next)) && (await reader.get(addressOf(type, next)));
    if (!object) return {};
    const isRecreated = entry.before && (object.metadata.creationTimestamp ?? '') >= createdAt;
    // An earlier attempt at this upgrade may have re-created it.
    const isDue = isRecreated || hasMarkedPods || templatesBeyond(next, before).length > 0;
    const decision = isDue ? await seeThrough(context, { type, object }, entry, services) : {};
    return { ...decision, recreated: isRecreated ? [{ type, object }] : [] };
  }
  const decisions = await concurrently(
    entries.filter(({ type }) => RECREATED_TYPES.includes(type.resource)),
    decideOne,
  );
  const recreated = decisions.flatMap((it) => it.recreated ?? []);
  return { ...combine(decisions), recreated, next: decisions.find(({ next }) => next)?.next ?? 'decide-again' };
}
