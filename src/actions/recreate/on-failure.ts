// What `recreate` does on `failure`: finds what the failed upgrade has deleted, and has it put back.
//
// A backup is input, since the editors of the run's namespace can write it. So only an object that the step itself could
// have deleted is put back: one of its types and names, in its namespace, with the marks of its release.

import { type Replaced, readReplaced, refOfSaved } from '../../backup/reading.ts';
import type { Context, Decision, Finding } from '../../change/change.ts';
import { isSameRelease, markedRelease } from '../../helm/marks.ts';
import { typesOf } from '../../holds/steps.ts';
import { concurrently, groupBy } from '../../kube/concurrently.ts';
import { beyondEditRole } from '../../kube/edit-role.ts';
import { describe, idOf, type ResourceType } from '../../kube/objects.ts';
import { RECREATED_TYPES } from '../../resources/re-creation.ts';
import { HISTORY_NAME, loadHistory, type RunEntry } from '../../state/history.ts';
import { withValue } from '../../util/paths.ts';
import { shellCommand } from '../../util/shell.ts';
import { combine } from '../action.ts';
import type { RecreateSpec } from './index.ts';
import { CLOCK_SLACK_MS } from './revisions.ts';
import { removeLeftovers } from './uninstalled.ts';
import { putAllBack, type Terms } from './way-back.ts';

/** The plan's runs since the failed upgrade began. With no watcher to say when, those since a post hook last ran. */
function runsSince(runs: RunEntry[], { plan, watched }: Context): RunEntry[] {
  const own = runs.filter((it) => it.plan === plan);
  if (watched)
    return own.filter(({ startedAt }) => Date.parse(startedAt) >= Date.parse(watched.since) - CLOCK_SLACK_MS);
  return own.slice(own.findLastIndex(({ event }) => event?.startsWith('post-')) + 1);
}

function isOfStep(
  { names, namespace }: RecreateSpec,
  type: ResourceType,
  { deleted }: Replaced,
  context: Context,
): boolean {
  const marked = markedRelease(deleted);
  return (
    (names?.includes(deleted.metadata.name) ?? true) &&
    deleted.metadata.namespace === (type.namespaced ? (namespace ?? context.namespace) : undefined) &&
    Boolean(marked && isSameRelease(marked, { name: context.release ?? '', namespace: context.namespace }))
  );
}

/** The watcher's account is in the run's namespace, and so at its editors' command anyway. Another account may not be. */
async function whyUnconfirmed(
  { reader, namespace, watched, kubeconfig }: Context,
  type: ResourceType,
  { deleted }: Replaced,
): Promise<string | undefined> {
  if (watched) return undefined;
  if (kubeconfig) return 'it is on another API server';
  return beyondEditRole(reader, namespace, { type, namespace: deleted.metadata.namespace, verb: 'create' });
}

/** A workload that was stopped for a migration must not start on what that has left half done. */
function stillStopped(saved: Replaced, migration: string): { saved: Replaced; warning: string } {
  const { resource, deleted, replaced } = saved;
  const start = shellCommand('kubectl scale', [`${resource}/${deleted.metadata.name}`], {
    '-n': deleted.metadata.namespace,
    '--replicas': replaced.heldFrom,
  });
  return {
    saved: { ...saved, heldFrom: undefined, deleted: withValue(deleted, ['spec', 'replicas'], 0) },
    warning: `The migration ${migration} did not succeed, so ${describe(refOfSaved(saved))} is not started if it is put back. Once the data is sound, upgrade again, or run: ${start}`,
  };
}

export async function decideOnFailure(spec: RecreateSpec, context: Context): Promise<Decision> {
  const { reader, home = reader, namespace, watched, failedMigration } = context;
  const runs = runsSince((await loadHistory(home, namespace)).content.runs, context);
  const { copies, damage } = await readReplaced(home, namespace, runs, context.kubeconfig);
  const types = new Map((await typesOf(reader, spec.resources ?? RECREATED_TYPES)).map((it) => [it.resource, it]));
  const findings = damage.map(
    ({ message }): Finding => ({
      group: '',
      kind: 'ConfigMap',
      namespace,
      name: HISTORY_NAME,
      outcome: 'failed',
      reason: 'unreadable-state',
      message,
    }),
  );
  const [due, warnings]: [Replaced[], string[]] = [[], []];
  const ofUpgrade = copies.filter(
    ({ event, replaced }) => event?.startsWith('pre-') && (replaced.revision ?? 0) >= (watched?.revision ?? 0),
  );
  // The first copy of an object is from before the upgrade and all its retries.
  for (const [saved] of groupBy(ofUpgrade, (it) => idOf(refOfSaved(it))).values()) {
    const type = types.get(saved.resource);
    if (!type || !isOfStep(spec, type, saved, context)) continue;
    const why = await whyUnconfirmed(context, type, saved);
    if (why) {
      const message = `it is not put back, since ${why}. Review it with: ${shellCommand('chartsweep undo', [saved.run], { '-n': namespace })}`;
      findings.push({ ...refOfSaved(saved), outcome: 'refused', reason: 'unconfirmed', message });
      continue;
    }
    const stopped = failedMigration && saved.replaced.heldFrom ? stillStopped(saved, failedMigration) : undefined;
    due.push(stopped?.saved ?? saved);
    if (stopped) warnings.push(stopped.warning);
  }
  if (watched?.afterwards === 'uninstalled')
    return combine([{ findings }, ...(await concurrently(due, (it) => removeLeftovers(reader, it)))]);
  const terms: Terms = {
    successor:
      watched?.afterwards === 'rollback-failed' ? 'replace' : watched?.afterwards ? 'keep' : 'replace-if-stuck',
    later: copies,
    wait: true,
  };
  const decision = await putAllBack(context, due, terms);
  return { ...decision, ...combine([decision, { findings, warnings }]) };
}
