import type { V1StatefulSetSpec } from '@kubernetes/client-node';
import { pendingOf, resultOf } from '../change/builders.ts';
import type { Change, Context, Finding, PendingResource, Target } from '../change/change.ts';
import { fieldsChange } from '../change/field-edits.ts';
import { select, unmatched } from '../change/select.ts';
import type { Reader } from '../kube/client.ts';
import { describe, type KubeObject } from '../kube/objects.ts';
import { selectionPermissions, watchPermission } from '../rbac/permissions.ts';
import type { Observed } from '../resources/conditions.ts';
import { failed } from '../resources/conditions.ts';
import { unreadiness } from '../resources/index.ts';
import { checkSelection, selectionFields } from '../resources/selection.ts';
import { Refusal } from '../util/errors.ts';
import { isDelete } from '../util/events.ts';
import * as f from '../util/fields.ts';
import { valueAt } from '../util/paths.ts';
import type { Reason } from '../util/reasons.ts';
import type { Action } from './action.ts';

const WORKLOADS = ['deployments.apps', 'statefulsets.apps', 'daemonsets.apps'] as const;

/** kubectl's own annotation, which operators and deployers know to leave alone. */
const STAMP = ['spec', 'template', 'metadata', 'annotations', 'kubectl.kubernetes.io/restartedAt'];

const schema = f.object({
  resources: f.optional(f.list(f.oneOf(WORKLOADS)), 'The default is Deployments, StatefulSets and DaemonSets.'),
  ...selectionFields,
  wait: f.optional(f.boolean, 'Wait until the rollouts have ended. The default is true.'),
});

type Spec = f.Infer<typeof schema>;
type Workload = KubeObject<Pick<V1StatefulSetSpec, 'replicas' | 'updateStrategy'> & { paused?: boolean }>;

/** Why a change to its template would replace no pod. */
function withoutEffect(target: Target & { object: Workload }): Finding | undefined {
  const { paused, replicas, updateStrategy } = target.object.spec ?? {};
  const kept = (reason: Reason, message: string): Finding => ({
    ...resultOf(target, 'kept', reason, message),
    surprising: true,
  });
  if (target.object.metadata.deletionTimestamp) return resultOf(target, 'kept', 'terminating', 'it is being deleted');
  if (replicas === 0) return resultOf(target, 'unchanged', 'no-pods', 'it is scaled to zero');
  if (paused) return kept('paused', 'its rollouts are paused; resume it first');
  if (updateStrategy?.type === 'OnDelete')
    return kept('on-delete', 'its update strategy is OnDelete, so only deleting its pods restarts them');
  const partition = updateStrategy?.rollingUpdate?.partition ?? 0;
  return partition >= (replicas ?? 1)
    ? kept('partition', `its partition of ${partition} holds every pod back`)
    : undefined;
}

function restarting(target: Target & { object: Workload }, stamp: string): Change | undefined {
  const { object } = target;
  const change = fieldsChange(
    target,
    [{ path: STAMP, before: valueAt(object, STAMP) ?? null, after: stamp }],
    'restarted',
  );
  const partition = object.spec?.updateStrategy?.rollingUpdate?.partition;
  const message = partition
    ? `its pods are replaced, except the ${partition} below its partition`
    : 'its pods are replaced';
  return change && { ...change, op: 'edit', message };
}

const stampBefore = ({ write }: Change): unknown => (write?.verb === 'set' ? write.fields[0]?.before : null);

/** The rollouts that have not ended. `before` has each workload's UID, and the stamp that it had. */
async function unfinished(
  spec: Spec,
  context: Context,
  reader: Reader,
  before: Map<string, unknown>,
): Promise<PendingResource[]> {
  if (before.size === 0) return [];
  const { picked } = await select(
    { ...context, reader },
    {
      resources: spec.resources ?? [...WORKLOADS],
      selection: spec,
      pick(target) {
        const { type, object } = target;
        if (!before.has(object.metadata.uid)) return undefined;
        // Somebody else's later restart serves as well as ours.
        if ([null, before.get(object.metadata.uid)].includes(valueAt(object, STAMP) ?? null)) {
          const why = 'something has put its earlier template back, so some old pods may be left';
          return pendingOf(target, 'reverted', failed(why));
        }
        const unmet = unreadiness(type.resource, object as Observed);
        return unmet && pendingOf(target, 'not-ready', unmet);
      },
    },
  );
  return picked;
}

/** Before a first install and once a release is going, a workload may rightly be missing. Argo CD renders only revision 1. */
function mayBeMissing({ event, revision }: Context): boolean {
  return (
    ['pre-install', 'failure'].includes(event ?? '') || isDelete(event) || (event === 'pre-upgrade' && revision === 1)
  );
}

/** Whoever names a workload counts on its new pods. */
function refuseUnlessAllRestart(findings: Finding[], absent: Finding[], context: Context): void {
  const [unmoved] = findings.filter(({ surprising }) => surprising);
  if (unmoved) {
    const message = `${describe(unmoved)}: a restart would replace no pod, since ${unmoved.message}. To go on without it, take it out of "names".`;
    throw new Refusal(unmoved.reason, message);
  }
  if (absent.length === 0 || mayBeMissing(context)) return;
  const wayOut =
    'Correct the name, or give a workload that may be absent a step of its own, with "when: {exists: ...}".';
  throw new Refusal('not-found', `${unmatched(absent).join(' ')} ${wayOut}`);
}

export const restart: Action<Spec> = {
  description: 'Replace the pods of the selected workloads by a rolling restart.',
  schema,
  check: checkSelection,
  resources: [...WORKLOADS],
  needs: [...selectionPermissions(['patch']), watchPermission()],

  async decide(spec, context) {
    const stamp = context.startedAt;
    const { picked, absent, warnings } = await select<Workload, { change?: Change; finding?: Finding; uid?: string }>(
      context,
      {
        resources: spec.resources ?? [...WORKLOADS],
        selection: spec,
        pick(target) {
          if (valueAt(target.object, STAMP) === stamp) {
            const finding = resultOf(target, 'unchanged', 'already-restarted', 'this run has already restarted it');
            return { finding, uid: target.object.metadata.uid };
          }
          const finding = withoutEffect(target);
          return finding ? { finding } : { change: restarting(target, stamp) };
        },
      },
    );
    const findings = picked.flatMap(({ finding }) => finding ?? []);
    if (spec.names) refuseUnlessAllRestart(findings, absent, context);
    const earlier = picked.flatMap(({ uid }) => (uid ? [[uid, null] as const] : []));
    const verify = (reader: Reader, done: Change[]): Promise<PendingResource[]> =>
      unfinished(
        spec,
        context,
        reader,
        new Map([...earlier, ...done.map((it) => [it.object.metadata.uid, stampBefore(it)] as const)]),
      );
    return {
      changes: picked.flatMap(({ change }) => change ?? []),
      findings: [...findings, ...absent],
      warnings: [...warnings, ...unmatched(absent)],
      verify: spec.wait === false ? undefined : verify,
    };
  },
};
