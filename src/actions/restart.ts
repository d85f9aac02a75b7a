import { pendingOf, resultOf } from '../change/builders.ts';
import type { Change, Context, Decision, Finding, PendingResource, Target } from '../change/change.ts';
import { fieldsChange } from '../change/field-edits.ts';
import { select, unmatched } from '../change/select.ts';
import type { Reader } from '../kube/client.ts';
import { describe, type KubeObject } from '../kube/objects.ts';
import { DIAGNOSIS_PERMISSION, selectionPermissions, watchPermission } from '../rbac/permissions.ts';
import { failed, type Observed } from '../resources/conditions.ts';
import { unreadiness } from '../resources/index.ts';
import { checkSelection, resourceList, selectionFields } from '../resources/selection.ts';
import { Refusal } from '../util/errors.ts';
import { isDelete } from '../util/events.ts';
import * as f from '../util/fields.ts';
import { valueAt } from '../util/paths.ts';
import type { Reason } from '../util/reasons.ts';
import { type Action, combine, unchanged } from './action.ts';

const WORKLOADS = ['deployments.apps', 'statefulsets.apps', 'daemonsets.apps'];

/** kubectl's own annotation, which operators and deployers know to leave alone. */
const STAMP = ['spec', 'template', 'metadata', 'annotations', 'kubectl.kubernetes.io/restartedAt'];

const stampOf = (object: KubeObject): unknown => valueAt(object, STAMP) ?? null;

const schema = f.object({
  resources: f.optional(resourceList, 'Any of Deployments, StatefulSets and DaemonSets. The default is all three.'),
  ...selectionFields,
  wait: f.optional(f.boolean, 'Wait until the rollouts have ended. The default is true.'),
});

/** Restarts a workload, unless a change to its template would replace no pod. */
function decideOne(target: Target, stamp: string): Decision {
  const { object } = target;
  const { paused, replicas = 1, updateStrategy } = (object as Observed).spec ?? {};
  const partition = updateStrategy?.rollingUpdate?.partition ?? 0;
  const kept = (reason: Reason, message: string, surprising = true): Decision => ({
    findings: [{ ...resultOf(target, 'kept', reason, message), surprising }],
  });
  if (stampOf(object) === stamp) return unchanged(target, 'already-restarted', 'this run has already restarted it');
  if (object.metadata.deletionTimestamp) return kept('terminating', 'it is being deleted', false);
  if (replicas === 0) return unchanged(target, 'no-pods', 'it is scaled to zero');
  if (paused) return kept('paused', 'its rollouts are paused; resume it first');
  if (updateStrategy?.type === 'OnDelete')
    return kept('on-delete', 'its update strategy is OnDelete, so only deleting its pods restarts them');
  if (partition >= replicas) return kept('partition', `its partition of ${partition} holds every pod back`);
  const patch = fieldsChange(target, [{ path: STAMP, before: stampOf(object), after: stamp }], 'restarted');
  const message = `its pods are replaced${partition ? `, except the ${partition} below its partition` : ''}`;
  return { changes: patch && [{ ...patch, op: 'edit', message }] };
}

/** Why the rollout of a restarted workload has not ended. Somebody else's later restart serves as well as ours. */
function unfinished(target: Target, stampBefore: unknown): PendingResource | undefined {
  if ([null, stampBefore].includes(stampOf(target.object))) {
    const why = 'something has put its earlier template back, so some old pods may be left';
    return pendingOf(target, 'reverted', failed(why));
  }
  const unmet = unreadiness(target.type.resource, target.object as Observed);
  return unmet && pendingOf(target, 'not-ready', unmet);
}

/** Whoever names a workload counts on its new pods. */
function refuseUnlessAllRestart(findings: Finding[], absent: Finding[], { event, revision }: Context): void {
  const unmoved = findings.find(({ surprising }) => surprising);
  if (unmoved) {
    const message = `${describe(unmoved)}: a restart would replace no pod, since ${unmoved.message}.`;
    throw new Refusal(unmoved.reason, message, { hint: 'To go on without it, take it out of "names".' });
  }
  // Before a first install and once a release is going, a workload may rightly be missing. Argo CD renders only revision 1.
  const isFirst = event === 'pre-install' || (event === 'pre-upgrade' && revision === 1);
  if (absent.length === 0 || isFirst || event === 'failure' || isDelete(event)) return;
  const hint = 'Correct the name, or give a workload that may be absent a step of its own, with "when: {exists: ...}".';
  throw new Refusal('not-found', unmatched(absent).join(' '), { hint });
}

export const restart: Action<f.Infer<typeof schema>> = {
  description: 'Replace the pods of the selected workloads by a rolling restart.',
  schema,
  check: (spec) => [
    ...checkSelection(spec),
    ...(spec.resources ?? []).flatMap((it, index) =>
      WORKLOADS.includes(it) ? [] : { path: ['resources', index], message: `must be one of ${WORKLOADS.join(', ')}` },
    ),
  ],
  resources: WORKLOADS,
  permissions: [...selectionPermissions(['patch']), watchPermission(), DIAGNOSIS_PERMISSION],

  async decide(spec, context) {
    const search = { resources: spec.resources ?? WORKLOADS, selection: spec };
    // The workloads that this run has restarted, by UID, with the stamp that each had before.
    const restarted = new Map<string, unknown>();
    const { picked, absent, warnings } = await select(context, {
      ...search,
      pick(target) {
        if (stampOf(target.object) === context.startedAt) restarted.set(target.object.metadata.uid, null);
        return decideOne(target, context.startedAt);
      },
    });
    const decision = combine([...picked, { findings: absent, warnings: [...warnings, ...unmatched(absent)] }]);
    if (spec.names) refuseUnlessAllRestart(decision.findings, absent, context);

    async function verify(reader: Reader, done: Change[]): Promise<PendingResource[]> {
      for (const { object, write } of done)
        restarted.set(object.metadata.uid, write?.verb === 'set' ? write.fields[0]?.before : null);
      if (restarted.size === 0) return [];
      const pick = (target: Target): PendingResource | undefined => {
        const { uid } = target.object.metadata;
        return restarted.has(uid) ? unfinished(target, restarted.get(uid)) : undefined;
      };
      return (await select({ ...context, reader }, { ...search, pick })).picked;
    }
    return spec.wait === false ? decision : { ...decision, verify };
  },
};
