// A dry run judges a claim by today's StorageClass and LimitRanges. This judges it by those that the operation writes first.
import type { V1LimitRangeSpec } from '@kubernetes/client-node';
import { describe, type KubeObject } from '../kube/objects.ts';
import { valueAt } from '../util/paths.ts';
import { amountOf } from '../util/values.ts';
import type { NewRule, Write } from './sequence.ts';
import { type Rejection, wordsOf } from './verdict.ts';

const sizeOf = (claim: KubeObject | undefined): number =>
  Number(amountOf(valueAt(claim, ['spec', 'resources', 'requests', 'storage'])));

function boundsOf(range: KubeObject | undefined, side: 'min' | 'max'): string[] {
  const limits = (range?.spec as V1LimitRangeSpec | undefined)?.limits;
  const own = Array.isArray(limits) ? limits.filter((it) => it?.type === 'PersistentVolumeClaim') : [];
  return own.flatMap((it) => it[side]?.storage ?? []);
}

/** The limits of a LimitRange that a size is beyond. */
const brokenBy = (size: number, range: KubeObject | undefined): string[] => [
  ...boundsOf(range, 'min').filter((it) => size < Number(amountOf(it))),
  ...boundsOf(range, 'max').filter((it) => size > Number(amountOf(it))),
];

/** Whether the denial comes from a rule that will have changed. */
export function isOfOldRule({ error }: Rejection, { next, newRules = [] }: Write): boolean {
  const words = wordsOf(error);
  return newRules.some(({ ref, live }) =>
    ref.kind === 'StorageClass'
      ? words.includes('must support resize')
      : brokenBy(sizeOf(next), live).some((it) => words.includes(`per PersistentVolumeClaim is ${it},`)),
  );
}

function causeOf({ ref, next: rule }: NewRule, { verb, next, found }: Write): string | undefined {
  if (ref.kind === 'LimitRange') {
    const [limit] = brokenBy(sizeOf(next), rule);
    return limit && `Its size would be beyond the limit of ${limit} in ${describe(ref)}, which is written first.`;
  }
  const grows = verb === 'update' && sizeOf(next) > sizeOf(found.live);
  if (!grows || valueAt(rule, ['allowVolumeExpansion'])) return undefined;
  return `It cannot grow, since ${describe(ref)} is written first, and would not allow it.`;
}

export const deniedByNewRules = (write: Write): Rejection[] =>
  (write.newRules ?? []).flatMap((rule) => {
    const message = causeOf(rule, write);
    return message ? { reason: 'denied', message, fields: [] } : [];
  });
