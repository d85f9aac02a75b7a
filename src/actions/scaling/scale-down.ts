import { claimedRelease } from '../../helm/marks.ts';
import type { Rule } from '../../kube/access.ts';
import { findBuiltIn } from '../../kube/built-in.ts';
import type { Reader } from '../../kube/client.ts';
import { emptyLedger, type Hold, type Ledger, ledgerRule } from '../../state/holds.ts';
import * as f from '../../syntax/fields.ts';
import { listSome } from '../../syntax/text.ts';
import type { Action, Change, Context, Scope, Straggler, Target } from '../action.ts';
import { stragglerOf } from '../changes.ts';
import {
  checkSelection,
  namespaceOf,
  resourceList,
  type Selection,
  selectionFields,
  selectionRules,
} from '../selection.ts';
import { findScalers, kedaRule, pause, stateOf } from './keda.ts';
import { isOurZero } from './release.ts';
import { DEFAULT_RESOURCES, livePods, selectWorkloads, type Workload, whoScaled } from './workloads.ts';

export const scalingFields = {
  resources: f.optional(resourceList, 'Types with a scale subresource. The default is Deployments and StatefulSets.'),
  ...selectionFields,
  holder: f.optional(
    f.text(),
    "Whose holds these are. The default is the run's namespace and the plan's name, as in shop/myapp.",
  ),
};

const schema = f.object(scalingFields);

export type ScaleDownSpec = f.Infer<typeof schema>;

export const holderOf = ({ holder }: ScaleDownSpec, { namespace, plan }: Scope): string =>
  holder ?? `${namespace}/${plan}`;

export function checkScalable({ resources = [] }: ScaleDownSpec): f.Problem[] {
  return resources.flatMap((resource, index) =>
    findBuiltIn(resource)?.scalable === false
      ? [{ path: ['resources', index], message: `${resource} has no scale subresource` }]
      : [],
  );
}

export function scaleRule(resource: string, namespace: string | undefined, names: string[] | undefined): Rule {
  return {
    resource,
    subresource: 'scale',
    verbs: findBuiltIn(resource) ? ['patch'] : ['get', 'patch'],
    namespace,
    names,
  };
}

/** What it takes to scale a selection either way, and to keep its holds. */
export function scalingRules(resources: string[], selection: Selection, scope: Scope): Rule[] {
  const namespace = namespaceOf(selection, scope);
  const scaling = resources.map((resource) => scaleRule(resource, namespace, selection.names));
  return [...selectionRules(resources, selection, scope), ...scaling, ledgerRule(namespace), kedaRule(namespace)];
}

interface Holding {
  workload: Workload;
  ledger: Ledger;
  /** The record under the workload's name, which may be that of a deleted predecessor. */
  recorded?: Hold;
  scaler?: Target;
}

function holdDown(
  { workload, ledger, recorded, scaler }: Holding,
  holder: string,
  { run, order, reader }: Context,
): Change {
  const { type, object, found, replicas } = workload;
  const { uid, name, labels } = object.metadata;
  const old = recorded?.uid === uid ? recorded : undefined;
  const since = old?.holders.find((claim) => claim.holder === holder)?.since ?? new Date(reader.now()).toISOString();
  const hold: Hold = {
    resource: type.resource,
    kind: type.kind,
    name,
    uid,
    replicas: replicas > 0 ? replicas : (old?.replicas ?? 0),
    labels,
    release: claimedRelease(object),
    holders: [...(old?.holders.filter((claim) => claim.holder !== holder) ?? []), { holder, run, since, order }],
    // The ScaledObject outlives a workload that is replaced, and so does our pause.
    keda: stateOf(scaler, recorded?.keda),
  };
  const change: Change = {
    type,
    object,
    found,
    intent: 'scale-down',
    outcome: 'scaled',
    reason: 'held',
    message: `from ${replicas} to 0`,
  };
  if (old?.releasedBy && old.replicas > 0 && isOurZero(workload)) {
    // The last holder may be about to scale it up. Doing that for it voids its write, which a 0 upon a 0 would not.
    const write = { verb: 'scale', replicas: old.replicas } as const;
    return { ...change, write, hold: { ledger, hold: old }, interim: true, message: `from ${old.replicas} to 0` };
  }
  const held = { ...change, hold: { ledger, hold, replaces: old ? undefined : recorded?.uid }, after: pause(scaler) };
  if (replicas > 0) return { ...held, write: { verb: 'scale', replicas: 0 } };
  // A ledger that was absent may have come and gone, with this 0 in it, so the count is read again once one exists.
  const interim = !ledger.seen;
  return { ...held, interim, outcome: 'unchanged', message: `already at 0; it will come back to ${hold.replicas}` };
}

async function stragglersOf(
  spec: ScaleDownSpec,
  context: Context,
  reader: Reader,
  workloads: Workload[],
): Promise<Straggler[]> {
  if (workloads.length === 0) return [];
  const pods = await livePods(reader, namespaceOf(spec, context), workloads);
  // The counts are read last, so that a workload that came back while its pods were ending is seen.
  const uids = new Set(workloads.map(({ object }) => object.metadata.uid));
  const resources = [...new Set(workloads.map(({ type }) => type.resource))];
  const latest = await selectWorkloads({ ...context, reader }, resources, spec, ({ metadata }) =>
    uids.has(metadata.uid),
  );
  const risen = latest.picked.filter(({ replicas }) => replicas > 0);
  if (risen.length === 0) {
    return [...pods].map(([workload, names]) =>
      stragglerOf(workload, 'pods-remain', { why: `its pods are left: ${listSome(names)}` }),
    );
  }
  return risen.map((workload) => {
    const why = `it was scaled back up to ${workload.replicas} by ${whoScaled(workload)}; stop or pause that first`;
    return stragglerOf(workload, 'scaled-back-up', { why, hopeless: true });
  });
}

export const scaleDown: Action<ScaleDownSpec> = {
  description: 'Record the counts of the selected workloads, scale them to zero, and wait for their pods to end.',
  schema,
  check: (spec) => [...checkSelection(spec), ...checkScalable(spec)],
  defaultEvents: () => ['pre-upgrade'],
  permissions: (spec, scope) => [
    ...scalingRules(spec.resources ?? DEFAULT_RESOURCES, spec, scope),
    { resource: 'pods', verbs: ['list'], namespace: namespaceOf(spec, scope) },
  ],

  async decide(spec, context) {
    const namespace = namespaceOf(spec, context);
    // The ledger is read before the workloads. Writing it then fails if any holder acted on a later count.
    const ledgers = new Map((await context.ledgers.read(namespace)).map((ledger) => [ledger.namespace, ledger]));
    const { picked, absent } = await selectWorkloads(context, spec.resources ?? DEFAULT_RESOURCES, spec);
    if (picked.length === 0) return { findings: absent, warnings: ['The selection matches nothing.'] };

    const scalerOf = await findScalers(context.reader, namespace);
    const records = new Map<string, Hold>();
    for (const { namespace: home, content } of ledgers.values()) {
      for (const hold of content.holds) records.set(`${home}/${hold.resource}/${hold.name}`, hold);
    }
    const scaled = new Set(
      context.done.filter(({ hold, write }) => hold && write).map(({ object }) => object.metadata.uid),
    );
    const changes = picked.flatMap((workload) => {
      const { namespace: home = context.namespace, name, uid } = workload.object.metadata;
      // Scaling it a second time would hide a fight with another controller, and record that controller's count.
      if (scaled.has(uid)) return [];
      const ledger = ledgers.get(home) ?? emptyLedger(home);
      if (ledger.unreadable) throw ledger.unreadable;
      const recorded = records.get(`${home}/${workload.type.resource}/${name}`);
      return holdDown(
        { workload, ledger, recorded, scaler: scalerOf(home, workload.type.kind, name) },
        holderOf(spec, context),
        context,
      );
    });
    return {
      changes,
      findings: absent,
      verify(reader, approved) {
        const held = new Set([...scaled, ...approved.map(({ object }) => object.metadata.uid)]);
        return stragglersOf(
          spec,
          context,
          reader,
          picked.filter(({ object }) => held.has(object.metadata.uid)),
        );
      },
    };
  },
};
