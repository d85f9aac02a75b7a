// Who takes a hold. A name alone is not enough: copies of the chart in one release, and plans with no name, share one.
import { createHash } from 'node:crypto';
import type { HoldSpec, Scope } from '../resources/scope.ts';
import type { Holder } from '../state/holds.ts';
import { formatSelector } from '../util/selector.ts';
import { shellCommand } from '../util/shell.ts';
import { holderOf } from './fields.ts';

export const isUnnamed = ({ plan, release }: Scope): boolean => plan === 'default' && !release;

/** A plan with no name is known by what it stops. Its other steps and fields may change while its holds stand. */
function digestOf({ takers, namespace: home }: Scope): string {
  const selections = takers.map(({ resources, names, selector, release, namespace = home, namespaceSelector }) =>
    JSON.stringify([
      ...[resources, names].map((list) => list?.toSorted()),
      ...[selector, namespaceSelector].map((it) => it && formatSelector(it)),
      release,
      namespace === home ? undefined : namespace,
    ]),
  );
  return createHash('sha256')
    .update([...new Set(selections)].sort().join())
    .digest('hex')
    .slice(0, 8);
}

/** A plan that holds nothing is there to end others' holds, so it stands for every copy. */
export function identityOf(spec: HoldSpec, scope: Scope): Holder {
  const holder = holderOf(spec, scope);
  if (spec.holder || scope.takers.length === 0) return { holder };
  const copy = isUnnamed(scope) ? digestOf(scope) : scope.copy;
  return copy ? { holder, copy } : { holder };
}

/** A holder with no copy is any copy of that name. Claims that were stored before there were copies are such. */
export const isSameHolder = (one: Holder, other: Holder): boolean =>
  one.holder === other.holder && (!one.copy || !other.copy || one.copy === other.copy);

export const labelOf = ({ holder, copy }: Holder): string => (copy ? `${holder}@${copy}` : holder);

/** Whether `--holder` means this one: by its name, or by its name and copy. */
export const isNamedBy = (given: string | undefined, claim: Holder): boolean =>
  given === claim.holder || given === labelOf(claim);

export const restoreCommand = (holder: Holder, namespace: string, allNamespaces = false): string =>
  shellCommand('chartsweep restore', [], { '-n': namespace, '-A': allNamespaces, '--holder': labelOf(holder) });
