import type { Hold } from '../../state/holds.ts';
import { isRollback } from '../../syntax/events.ts';
import * as f from '../../syntax/fields.ts';
import { labelMatcher } from '../../syntax/selector.ts';
import type { Action, Context, Scope } from '../action.ts';
import { namespaceMatcher } from '../select.ts';
import { checkPlace, hasFilter, namespaceOf } from '../selection.ts';
import { type Reach, release } from './release.ts';
import { checkScalable, holderOf, type ScaleDownSpec, scalingFields, scalingRules } from './scale-down.ts';
import { DEFAULT_RESOURCES } from './workloads.ts';

const schema = f.object({
  ...scalingFields,
  wait: f.optional(
    f.boolean,
    'Wait until the restored workloads are ready. The default is true, except on a rollback.',
  ),
});

type Spec = f.Infer<typeof schema>;

const scaleDownsOf = ({ siblings }: Scope): ScaleDownSpec[] =>
  siblings.filter(({ action }) => action === 'scaleDown').map(({ spec }) => spec as ScaleDownSpec);

/** Where to look, for which holder, and what may be there: the step's own place, or else those of the plan's scale-downs. */
function coverageOf(spec: Spec, scope: Scope): ScaleDownSpec[] {
  const scaleDowns = scaleDownsOf(scope);
  if (hasFilter(spec) || spec.namespace || spec.namespaceSelector || spec.allNamespaces || scaleDowns.length === 0) {
    const used = scaleDowns.flatMap(({ resources }) => resources ?? []);
    return [{ ...spec, resources: spec.resources ?? [...new Set([...DEFAULT_RESOURCES, ...used])] }];
  }
  // A namespace's labels may have changed since, so a namespaceSelector is not asked again.
  return scaleDowns.map(({ namespaceSelector, ...scaleDown }) => ({
    ...scaleDown,
    allNamespaces: scaleDown.allNamespaces || Boolean(namespaceSelector),
    holder: spec.holder ?? scaleDown.holder,
  }));
}

/** Filters go by what was recorded when the hold was taken. */
function holdMatcher({ resources, names, release: inRelease, selector }: Spec): (hold: Hold) => boolean {
  const hasLabels = labelMatcher(selector);
  return (hold) =>
    (resources?.includes(hold.resource) ?? true) &&
    (names?.includes(hold.name) ?? true) &&
    (!inRelease || hold.release === inRelease) &&
    hasLabels(hold.labels);
}

async function reachesOf(spec: Spec, place: ScaleDownSpec, context: Context): Promise<Reach[]> {
  const inNamespace = await namespaceMatcher(context.reader, place);
  const ledgers = await context.ledgers.read(namespaceOf(place, context));
  // A step that names no holder means the plan's own, whichever its scale-downs use.
  const holders = (spec.holder ? [spec] : [place, ...scaleDownsOf(context)]).map((it) => holderOf(it, context));
  const isSelected = holdMatcher(spec);
  // Run IDs sort by time. A run that is being stopped leaves alone what its own retry has taken since.
  const isRetrys = (run: string): boolean => context.ending && run > context.run;
  const matches: Reach['matches'] = (hold, claim) =>
    holders.includes(claim.holder) && !isRetrys(claim.run) && isSelected(hold);
  return ledgers.filter(({ namespace }) => inNamespace(namespace)).map((ledger) => ({ ledger, matches }));
}

export const restore: Action<Spec> = {
  description: "Release a holder's holds. The last holder to leave brings the workloads back.",
  schema,
  check: (spec) => [...checkPlace(spec), ...checkScalable(spec)],
  defaultEvents: () => ['post-upgrade', 'post-rollback'],
  runsRegardless: true,
  permissions: (spec, scope) =>
    coverageOf(spec, scope).flatMap((place) => scalingRules(place.resources ?? DEFAULT_RESOURCES, place, scope)),

  async decide(spec, context) {
    const reaches: Reach[] = [];
    for (const place of coverageOf(spec, context)) reaches.push(...(await reachesOf(spec, place, context)));
    return release(context, reaches, spec.wait !== false && !isRollback(context.event) && !context.ending);
  },
};
