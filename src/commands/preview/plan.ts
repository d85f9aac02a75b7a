// The steps that remove a forecast's blockers. What needs a person's judgement is in it only as a comment.
import { dump } from 'js-yaml';
import { groupBy } from '../../kube/concurrently.ts';
import { describe } from '../../kube/objects.ts';
import type { Blocker } from '../../upgrade/blockers.ts';
import { printable } from '../../util/text.ts';
import type { Preview } from './index.ts';

const comment = (text: string): string => `# ${printable(text)}`;
const about = (it: Blocker): string => comment(`${it.reason}: ${describe(it)}. ${it.message}`);

export function planOf({ blockers = [], unchecked = [] }: Preview): string {
  const planned = blockers.flatMap(({ step, ...blocker }) => (step ? { ...blocker, ...step } : []));
  const steps = [...groupBy(planned, ({ recreate }) => `${recreate.resources}/${recreate.namespace}`).values()].flatMap(
    (own) => {
      const recreate = { ...own[0].recreate, names: own.map(({ name }) => name) };
      return [...own.map(about), dump([{ recreate }], { flowLevel: 2, lineWidth: -1 }).trim()];
    },
  );
  const left = blockers.filter(({ step }) => !step).flatMap((it) => [about(it), comment(`  ${it.fix}`)]);
  return [
    comment('Written by "chartsweep preview". Add these to the steps in the chart\'s values, and preview again.'),
    `apiVersion: chartsweep/v1\nkind: Plan\nsteps:${steps.length > 0 ? '' : ' []'}`,
    ...steps,
    ...(left.length > 0 ? ['', comment('The rest needs your judgement.'), ...left] : []),
    ...unchecked.map((it) => comment(`unchecked: ${describe(it)}. ${it.message}`)),
  ].join('\n');
}
