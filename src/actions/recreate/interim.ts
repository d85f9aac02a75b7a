// Where Helm cannot be left to create a workload, the step creates one that Helm then only updates. It has the new
// values of the fields that cannot change, and is otherwise the saved one, so nothing of the new revision runs early.

import { ALONE, bringBack, creatable } from '../../backup/bring-back.ts';
import { type Replaced, readReplaced, refOfSaved } from '../../backup/reading.ts';
import type { Context, Decision } from '../../change/change.ts';
import { addressOf } from '../../kube/client.ts';
import { idOf, type KubeObject, refOf } from '../../kube/objects.ts';
import { POD_KEEPERS, templatesBeyond, type Workload } from '../../resources/re-creation.ts';
import { loadHistory } from '../../state/history.ts';
import { valueAt, withValue } from '../../util/paths.ts';
import { selectorKeysOf, selects, templateLabelsOf } from './handover.ts';
import { CLOCK_SLACK_MS, type Entry, type Revisions } from './revisions.ts';

const IMMUTABLE = ['selector', 'serviceName', 'podManagementPolicy', 'revisionHistoryLimit', 'volumeClaimTemplates'];

/** Helm's workload would have one pod if the chart gives no count, and could not update pods that lack a claim. */
function whyNeeded(old: KubeObject, next: KubeObject): string | undefined {
  const [count = 1, given] = [old, next].map((it) => (it as Workload).spec?.replicas ?? undefined);
  if (count !== 1 && given === undefined) return `to keep its count of ${count}`;
  return count > 0 && templatesBeyond(next, old).length > 0 ? 'to give its pods their new claim' : undefined;
}

function interimOf(old: KubeObject, next: KubeObject): KubeObject {
  const take = (object: KubeObject, path: string[]): KubeObject =>
    withValue(object, path, valueAt(next, path) ?? undefined);
  const labels = [...Object.keys(templateLabelsOf(next)), ...selectorKeysOf(next)];
  // Other labels would restart the pods, so they change only where the selector does.
  const labelPaths = selects(next, templateLabelsOf(old))
    ? []
    : labels.map((key) => ['spec', 'template', 'metadata', 'labels', key]);
  return [...IMMUTABLE.map((key) => ['spec', key]), ...labelPaths].reduce(take, old);
}

/** What the plan's runs for this revision have saved of an object. A retry thus finds what a killed run has deleted. */
async function savedCopyOf(context: Context, { type, next }: Entry, since: string): Promise<Replaced | undefined> {
  const { reader, home = reader, namespace, plan, kubeconfig } = context;
  const runs = (await loadHistory(home, namespace)).content.runs.filter(
    (it) => it.plan === plan && Date.parse(it.startedAt) >= Date.parse(since) - CLOCK_SLACK_MS,
  );
  const { copies } = await readReplaced(home, namespace, runs, kubeconfig);
  return copies.findLast((it) => it.resource === type.resource && idOf(refOfSaved(it)) === idOf(refOf(type, next)));
}

/** Creates it, if one is needed. With `exists`, it finishes a creation that was cut short. */
export async function createInterim(
  context: Context,
  entry: Entry,
  { createdAt }: Revisions,
  exists: boolean,
): Promise<Decision> {
  const { reader } = context;
  const { type, next } = entry;
  const saved = POD_KEEPERS.includes(type.resource) ? await savedCopyOf(context, entry, createdAt) : undefined;
  // A held workload has no pods, and must not start before its time.
  const why = saved && !saved.replaced.heldFrom && whyNeeded(saved.deleted, next);
  if (!why) return {};
  const deleted = interimOf(saved.deleted, next);
  if (!exists) {
    // What is created is compared with the server's answer, so it must be in the server's spelling.
    const body = creatable({ ...saved, deleted }, []).object;
    deleted.spec = (await reader.dryRun(addressOf(type, next), { verb: 'create', body })).spec;
  }
  const reversal = await bringBack(reader, { ...saved, deleted }, ALONE);
  const change = reversal !== 'never-deleted' && reversal.change;
  const message = `created again with the new immutable fields, ${why}. Helm updates the rest`;
  return change ? { changes: [{ ...change, outcome: 'created', reason: 'immutable', message }] } : {};
}
