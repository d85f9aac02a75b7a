import { pendingOf, refOfTarget } from '../change/builders.ts';
import type { Change, Context, PendingResource } from '../change/change.ts';
import {
  AUTOSCALER_PERMISSION,
  autoscalerWarnings,
  deployerWarnings,
  earlyStartWarnings,
} from '../holds/controller-warnings.ts';
import { settingOf } from '../holds/fields.ts';
import { unlessUsed } from '../holds/shared-servers.ts';
import {
  checkStoppable,
  DEFAULT_RESOURCES,
  holderField,
  isExempt,
  SCALING_PERMISSIONS,
  strictField,
  takenIn,
  uidOf,
} from '../holds/steps.ts';
import { findJams, podsLeft, stillRunning } from '../holds/stopping.ts';
import { checkLeftRunning, LEFT_RUNNING_PERMISSIONS, STRICT_PERMISSION } from '../holds/strictness.ts';
import { takeHolds } from '../holds/take.ts';
import { POD_OWNER_PERMISSION, selectWorkloads, type Workload, whoScaled } from '../holds/workloads.ts';
import { findBuiltIn } from '../kube/built-in.ts';
import { groupBy } from '../kube/concurrently.ts';
import { idOf } from '../kube/objects.ts';
import { EVENT_PERMISSION, type Permission, selectionPermissions, watchPermission } from '../rbac/permissions.ts';
import { failed, inProgress, type Observed } from '../resources/conditions.ts';
import { checkSelection, namespaceOf, resourceList, selectionFields } from '../resources/selection.ts';
import { isOnCount } from '../state/holds.ts';
import * as f from '../util/fields.ts';
import type { Action } from './action.ts';

const workloadFields = {
  resources: f.optional(
    resourceList,
    'Types with a scale subresource, cronjobs.batch or daemonsets.apps. The default is Deployments and StatefulSets.',
  ),
  ...selectionFields,
};

const schema = f.object({
  ...workloadFields,
  ...holderField,
  ...strictField,
  unlessUsedBy: f.optional(
    f.object(workloadFields),
    'The workloads that use the selected ones. While any of them is running, nothing is stopped.',
  ),
  deleteStuckPods: f.optional(
    f.boolean,
    'Delete the unready pods that an ordered StatefulSet will not remove. true derives the permission. The default is to do so only if the account already may.',
  ),
});

type Spec = f.Infer<typeof schema>;

/** Why the workloads that the step has scaled down have not stopped yet. */
async function notStoppedYet(spec: Spec, context: Context, workloads: Workload[]): Promise<PendingResource[]> {
  if (workloads.length === 0) return [];
  const namespace = namespaceOf(spec, context);
  const left = await podsLeft(context.reader, namespace, workloads);
  // The counts are read last, so that a workload that came back while its pods were ending is seen.
  const uids = new Set(workloads.map(uidOf));
  const resources = [...new Set(workloads.map(({ type }) => type.resource))];
  // Only a custom resource may keep its count elsewhere. Any other that shows no count and no pod needs no closer look.
  const areBuiltIn = resources.every(findBuiltIn);
  const isInDoubt = ({ metadata, spec, status }: Observed): boolean =>
    uids.has(metadata.uid) && (!areBuiltIn || Boolean(spec?.replicas || status?.replicas));
  const { picked } = await selectWorkloads(context, resources, spec, isInDoubt);
  const risen = picked.flatMap((workload) => {
    const why = `it was scaled back up to ${workload.replicas} by ${whoScaled(workload)}; stop or pause that first`;
    return workload.replicas > 0 ? pendingOf(workload, 'scaled-back-up', failed(why)) : [];
  });
  if (risen.length > 0) return risen;
  // Pods that need a quorum stop being Ready as their peers go, so a jam may form at any time.
  const jams = await findJams(context.reader, namespace, picked, spec.deleteStuckPods);
  const jammed = jams.flatMap(({ workload, obstacle, deletion, delay }): PendingResource[] => {
    // A pod that has ended writes nothing, so it matters only while others are left.
    const hasPods = left.some((it) => idOf(it) === idOf(refOfTarget(workload)));
    if (delay) return hasPods ? [pendingOf(workload, 'pods-remain', inProgress(delay))] : [];
    if (obstacle) return [pendingOf(workload, 'pods-stuck', failed(obstacle))];
    const stuck = deletion && inProgress(`${deletion.object.metadata.name} is stuck`);
    return stuck ? [{ ...pendingOf(workload, 'pods-stuck', stuck), mendable: true }] : [];
  });
  return [...left, ...jammed];
}

async function warningsAbout(spec: Spec, context: Context, workloads: Workload[]): Promise<string[]> {
  const stopping = workloads.filter((it) => !isExempt(it));
  return [
    ...deployerWarnings(stopping, context),
    ...(await earlyStartWarnings(context, stopping)),
    ...(await autoscalerWarnings(context.reader, namespaceOf(spec, context), stopping)),
  ];
}

function checkWorkloads(spec: Omit<Spec, 'unlessUsedBy'>, ...path: string[]): f.Problem[] {
  return [...checkSelection(spec), ...checkStoppable(spec)].map((it) => ({ ...it, path: [...path, ...it.path] }));
}

const USER_PERMISSIONS: Permission[] = [
  ...selectionPermissions(),
  { of: ['$resources'], subresource: 'scale', verbs: ['get'], names: ['$names'], if: ['custom'] },
];

export const scaleDown: Action<Spec> = {
  description: 'Record how the selected workloads run, stop them, and wait for their pods to end.',
  schema,
  check: (spec) => [
    ...checkWorkloads(spec),
    ...(spec.unlessUsedBy ? checkWorkloads(spec.unlessUsedBy, 'unlessUsedBy') : []),
  ],
  defaultEvents: { events: ['pre-upgrade'] },
  holds: 'takes',
  resources: DEFAULT_RESOURCES,
  permissions: [
    ...SCALING_PERMISSIONS,
    ...LEFT_RUNNING_PERMISSIONS,
    STRICT_PERMISSION,
    EVENT_PERMISSION,
    { of: ['pods'], verbs: ['list'], for: 'counts' },
    { of: ['pods'], verbs: ['list'], if: ['resources=daemonsets.apps'] },
    { of: ['jobs.batch'], verbs: ['list'], if: ['resources=cronjobs.batch'] },
    { ...watchPermission(['pods'], []), for: 'counts' },
    { ...watchPermission(['pods'], []), if: ['resources=daemonsets.apps'] },
    { ...watchPermission(['jobs.batch'], []), if: ['resources=cronjobs.batch'] },
    { of: ['pods'], verbs: ['get', 'delete'], if: ['deleteStuckPods'] },
    { ...POD_OWNER_PERMISSION, for: 'counts' },
    { ...AUTOSCALER_PERMISSION, for: 'counts' },
    ...USER_PERMISSIONS.map((it) => ({ ...it, within: { field: 'unlessUsedBy', resources: DEFAULT_RESOURCES } })),
  ],

  async decide(spec, context) {
    const namespace = namespaceOf(spec, context);
    const [holding, leftRunning] = await Promise.all([takeHolds(spec, context), checkLeftRunning(spec, context)]);
    const { changes, warnings, ...decision } = holding.decision;
    const heldOf = (made: readonly Change[]): Workload[] => {
      const { held } = takenIn(made);
      return holding.workloads.filter((workload) => held.has(uidOf(workload)));
    };
    const { held } = takenIn(context.done);
    const jams = await findJams(context.reader, namespace, heldOf([...context.done, ...changes]), spec.deleteStuckPods);
    const jamOf = new Map(jams.map((jam) => [uidOf(jam.workload), jam]));
    // A set that cannot reach zero fails the step before anything is stopped, unless a guard passes over it.
    const unlessJammed = (change: Change): Change => {
      const { obstacle: message, foreseen } = jamOf.get(uidOf(change)) ?? {};
      if (message) return { ...change, blockedBy: { reason: 'pods-stuck', ...failed(message) } };
      return { ...change, entails: foreseen };
    };
    const pausing = groupBy(
      changes.filter((it) => it.op === 'hold' && !isOnCount(it.hold.hold) && !isExempt(it)),
      (it) => settingOf(spec, it),
    );
    return unlessUsed(spec, context, holding, {
      ...decision,
      changes: [
        ...changes.map(unlessJammed),
        ...jams.flatMap(({ workload, deletion }) => (held.has(uidOf(workload)) && deletion) || []),
      ],
      warnings: [
        ...warnings,
        ...leftRunning,
        ...(await warningsAbout(spec, context, heldOf(changes))),
        ...[...pausing].flatMap(([{ set }, own]) => deployerWarnings(own, context, Object.keys(set))),
      ],
      verify: async (reader, done) => [
        ...(await notStoppedYet(spec, { ...context, reader }, heldOf(done))),
        ...(await stillRunning(reader, namespace, done)),
      ],
    });
  },
};
